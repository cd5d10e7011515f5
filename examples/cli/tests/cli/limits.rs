//! Both sides of each limit on a log or an export, under a cap on memory and time. The large ones run with `--ignored`.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use serde_json::{Value, json};

use crate::support::{BOOK, Ended, LOGS, Machine, Resource, reply, turn, turn_with_output};

const MIB: u64 = 1 << 20;

fn capped(machine: &Machine, memory_mib: u64, words: &str) -> Ended {
    let limits = [(Resource::MemoryBytes, memory_mib * MIB), (Resource::CpuSeconds, 120)];
    machine.run_within(&limits, &format!("{words} --json"))
}

/// Imports a prompt with a field that `extra` makes of the limit, and then of one more. Only that line may be lost.
fn both_sides(limit: u64, memory_mib: u64, said: &str, extra: impl Fn(u64) -> String) {
    for (size, messages, words) in [(limit, 3, &[][..]), (limit + 1, 2, &["s.jsonl:4", said])] {
        let machine = Machine::new();
        machine.write(
            format!("{LOGS}/s.jsonl"),
            [&turn(1), PROMPT, &extra(size), "}\n", &turn(2)].concat(),
        );
        let ended = capped(&machine, memory_mib, "absorb claude").expect(0, words);
        assert_eq!(ended.json()["added"]["messages"], messages, "{ended:?}");
    }
}

/// Five values and two levels, before the extra field.
const PROMPT: &str = r#"{"type":"user","uuid":"1","message":{"content":"hello"},"extra":"#;

#[test]
fn nesting() {
    both_sides(256, 128, "256", |levels| {
        "[".repeat(levels as usize - 1) + &"]".repeat(levels as usize - 1)
    });
}

#[test]
#[ignore = "large"]
fn values_in_a_line() {
    both_sides(8_000_000, 512, "8000000", |values| {
        format!("[{}0]", "0,".repeat(values as usize - 12))
    });
}

#[test]
#[ignore = "large"]
fn line_length() {
    both_sides(256 * MIB, 1200, "longer", |bytes| {
        format!("\"{}\"", "x".repeat(bytes as usize - PROMPT.len() - 3))
    });
}

#[test]
fn token_counts_and_their_totals() {
    let machine = Machine::new();
    let most = 1_000_000_000_000;
    let counts = [most + 1, u64::MAX].into_iter().chain([most; 1000]);
    let log: String = (0..).zip(counts).map(|(at, input)| reply(at, json!([]), input)).collect();
    machine.write(format!("{LOGS}/s.jsonl"), log);
    let report = capped(&machine, 128, "cost").expect(0, &["s.jsonl:1:", "s.jsonl:2:"]).json();
    assert_eq!([&report["totals"]["input"], &report["totals"]["responses"]], [1000 * most, 1000]);
    machine.checked(BOOK);
}

#[test]
fn tool_output_that_is_cut_says_so() {
    for (bytes, is_whole) in [(4 * MIB as usize, true), (4 * MIB as usize + 1, false)] {
        let machine = Machine::new();
        let output = "x".repeat(bytes - 3) + "END";
        machine.write(format!("{LOGS}/s0.jsonl"), turn_with_output(1, &output));
        capped(&machine, 128, "absorb claude").expect(0, &[]);
        let export = machine.run("export s0 --json").expect(0, &[]).out;
        assert_eq!([export.contains("xEND"), !export.contains("cut")], [is_whole; 2]);
    }
}

#[test]
#[ignore = "large"]
fn unpacked_size() {
    // Blank lines of 1 MiB pack to almost nothing, so the limit is 256 MiB and a little.
    for (mib, status, words) in
        [(255, 0, &[][..]), (1000, 1, &["rollout-1.jsonl.zst", "1000 times"])]
    {
        let machine = Machine::new();
        let path = machine.write("home/.codex/sessions/rollout-1.jsonl.zst", "");
        let mut packed = zstd::Encoder::new(File::create(path).unwrap(), 1).unwrap();
        let line = " ".repeat(MIB as usize - 1) + "\n";
        (0..mib).for_each(|_| packed.write_all(line.as_bytes()).unwrap());
        packed.finish().unwrap();
        capped(&machine, 128, "absorb codex").expect(status, words);
    }
}

#[test]
#[ignore = "large"]
fn document_size() {
    for (bytes, memory_mib, status, words) in
        [(512 * MIB, 700, 0, &[][..]), (512 * MIB + 1, 128, 1, &["T-1.json", "limit"])]
    {
        let machine = Machine::new();
        let path = machine.write("home/.local/share/amp/threads/T-1.json", "");
        let mut document = br#"{"id":"T-1","messages":[]}"#.chain(io::repeat(b' ')).take(bytes);
        io::copy(&mut document, &mut File::create(path).unwrap()).unwrap();
        capped(&machine, memory_mib, "absorb amp").expect(status, words);
    }
}

/// A ChatGPT conversation of one message, followed by blanks up to `bytes`.
fn chat(name: &str, part: Value, bytes: u64) -> impl Read + use<> {
    let content = json!({"content_type": "text", "parts": [part]});
    let node = json!({"id": name, "message": {"author": {"role": "user"}, "content": content}});
    let whole =
        json!({"conversation_id": name, "current_node": name, "mapping": {name: node}}).to_string();
    let blanks = io::repeat(b' ').take(bytes.saturating_sub(whole.len() as u64));
    io::Cursor::new(whole.strip_suffix('}').unwrap().to_owned()).chain(blanks).chain(&b"}"[..])
}

fn import_export(machine: &Machine, memory_mib: u64, path: &Path) -> Ended {
    capped(machine, memory_mib, &format!("absorb chatgpt {} --project chats", path.display()))
}

#[test]
#[ignore = "large"]
fn conversation_of_an_export() {
    for (bytes, kept, words) in
        [(256 * MIB, 2, &[][..]), (256 * MIB + 1, 1, &["conversations.json", "limit"])]
    {
        let machine = Machine::new();
        let path = machine.write("export/conversations.json", "");
        let (large, next) = (chat("large", "hello".into(), bytes), chat("next", "again".into(), 0));
        let mut export = b"[".chain(large).chain(&b","[..]).chain(next).chain(&b"]"[..]);
        io::copy(&mut export, &mut File::create(&path).unwrap()).unwrap();
        let report = import_export(&machine, 512, &path).expect(0, words).json();
        assert_eq!(report["added"]["conversations"], kept);
    }
}

#[test]
#[ignore = "large"]
fn asset_of_an_export() {
    for (bytes, memory_mib, kept, words) in
        [(128 * MIB, 400, 1, &[][..]), (128 * MIB + 1, 128, 0, &["file_1", "limit"])]
    {
        let machine = Machine::new();
        let pointer =
            json!({"content_type": "image_asset_pointer", "asset_pointer": "sediment://file_1"});
        let path = machine
            .write("export/conversations.json", io::read_to_string(chat("c", pointer, 0)).unwrap());
        File::create(path.with_file_name("file_1.dat")).unwrap().set_len(bytes).unwrap();
        let report = import_export(&machine, memory_mib, &path).expect(0, words).json();
        assert_eq!(report["added"]["payloads"], kept);
    }
}

#[test]
#[ignore = "large"]
fn unpacked_size_of_a_zip() {
    // Blanks pack to a thousandth, so the limit of 500 times and 16 MiB more is reached at about 32 MiB.
    for (mib, status, words) in [(28, 0, &[][..]), (36, 1, &["export.zip", "500 times"])] {
        let machine = Machine::new();
        let path = machine.write("export.zip", "");
        let mut zip = zip::ZipWriter::new(File::create(&path).unwrap());
        zip.start_file("conversations.json", zip::write::SimpleFileOptions::default()).unwrap();
        io::copy(&mut chat("c", "hello".into(), mib * MIB), &mut zip).unwrap();
        zip.finish().unwrap();
        import_export(&machine, 128, &path).expect(status, words);
    }
}

#[test]
#[ignore = "large"]
fn price_file_size() {
    for (bytes, status, words) in
        [(64 * MIB, 0, &[][..]), (64 * MIB + 1, 1, &["pricing.json", "limit"])]
    {
        let machine = Machine::new();
        machine.write("data/pricing.json", " ".repeat(bytes as usize - 2) + "{}");
        capped(&machine, 256, "cost").expect(status, words);
    }
}
