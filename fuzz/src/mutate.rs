//! Most changes to bytes only break JSON. This changes a value and keeps the text well formed.

use fastrand::Rng;
use serde_json::{Value, json};

/// For `fuzz_mutator!`. Three times in four it changes the input as JSON, or else one of its lines.
pub fn json(data: &mut [u8], size: usize, max_size: usize, seed: u32) -> usize {
    let mut rng = Rng::with_seed(seed.into());
    let changed = (rng.u8(..4) > 0).then(|| change(&data[..size], &mut rng)).flatten();
    match changed.filter(|text| text.len() <= max_size) {
        Some(text) => {
            data[..text.len()].copy_from_slice(text.as_bytes());
            text.len()
        }
        None => libfuzzer_sys::fuzzer_mutate(data, size, max_size),
    }
}

fn change(input: &[u8], rng: &mut Rng) -> Option<String> {
    let text = String::from_utf8_lossy(input);
    let mut lines: Vec<String> = match serde_json::from_str::<Value>(&text) {
        Ok(document) => vec![document.to_string()],
        Err(_) => text.lines().map(str::to_owned).collect(),
    };
    let (at, other) = (rng.choice(0..lines.len())?, rng.usize(..lines.len()));
    match rng.u8(..12) {
        0 => lines.insert(at, lines[other].clone()),
        1 => lines.swap(at, other),
        _ => {
            let mut record: Value = serde_json::from_str(&lines[at]).ok()?;
            let mut donor = serde_json::from_str(&lines[other]).unwrap_or_default();
            for _ in 0..rng.u8(1..4) {
                let value = if rng.u8(..4) == 0 { pick(&mut donor, rng).clone() } else { odd(rng) };
                *pick(&mut record, rng) = value;
            }
            lines[at] = record.to_string();
        }
    }
    Some(lines.join("\n") + "\n")
}

/// A random value inside `value`, usually a leaf.
fn pick<'a>(value: &'a mut Value, rng: &mut Rng) -> &'a mut Value {
    fn paths(value: &Value, path: String, rng: &mut Rng, found: &mut Vec<String>) {
        match value {
            Value::Array(items) => (items.iter().enumerate())
                .for_each(|(at, item)| paths(item, format!("{path}/{at}"), rng, found)),
            Value::Object(fields) => fields.iter().for_each(|(name, field)| {
                let name = name.replace('~', "~0").replace('/', "~1");
                paths(field, format!("{path}/{name}"), rng, found);
            }),
            _ => return found.push(path),
        }
        if path.is_empty() || rng.u8(..3) == 0 {
            found.push(path);
        }
    }
    let mut found = Vec::new();
    paths(value, String::new(), rng, &mut found);
    value.pointer_mut(&found[rng.usize(..found.len())]).expect("a path that was just found")
}

fn odd(rng: &mut Rng) -> Value {
    let odd = json!([
        null,
        true,
        false,
        0,
        1,
        -1,
        0.5,
        1e-18,
        1e308,
        -1e308,
        100_000,
        1_000_000_000_000_u64,
        1_000_000_000_001_u64,
        253_402_300_799_999_u64,
        1e19,
        1e20,
        i64::MAX,
        i64::MIN,
        u64::MAX,
        "",
        " ",
        "é",
        "日本語日本語日本語",
        "\u{0}",
        "*",
        "..",
        "1e30",
        "9999-12-31T23:59:59Z",
        "-009999-01-02T01:59:59Z",
        "0001-01-01T00:00:00Z",
        "9999-12-31",
        "0000-01-01",
        [],
        [[]],
        [null],
        {},
    ]);
    odd[rng.usize(..odd.as_array().map_or(0, Vec::len))].clone()
}
