//! A home folder as one input.
//!
//! A line `==> path` starts a file. In a `.db` file each line is a row, as `{"table": {"column": value}}`.

use std::fs;
use std::path::{Component, Path};

use serde_json::{Map, Value};
use tallybook::rusqlite::types::Value as Cell;
use tallybook::rusqlite::{Connection, params_from_iter};

/// Writes the files of `input` under `home`. Those whose path would leave it are dropped.
pub fn write(home: &Path, input: &[u8]) {
    let mut files: Vec<(String, Vec<u8>)> = Vec::new();
    for line in input.split_inclusive(|&byte| byte == b'\n') {
        match (line.strip_prefix(b"==> "), files.last_mut()) {
            (Some(path), _) => files.push((String::from_utf8_lossy(path).trim().into(), vec![])),
            (None, Some((_, content))) => content.extend(line),
            (None, None) => {}
        }
    }
    for (name, content) in files {
        if !Path::new(&name).components().all(|part| matches!(part, Component::Normal(_))) {
            continue;
        }
        // A file that cannot be written only makes a smaller home.
        let path = home.join(&name);
        let _ = path.parent().map(fs::create_dir_all);
        if name.ends_with(".db") {
            database(&path, &content);
        } else {
            let _ = fs::write(path, content);
        }
    }
}

fn database(path: &Path, content: &[u8]) -> Option<()> {
    let connection = Connection::open(path).ok()?;
    connection.execute_batch("PRAGMA synchronous = OFF; BEGIN").ok()?;
    for line in content.split(|&byte| byte == b'\n') {
        for (table, row) in serde_json::from_slice::<Map<_, _>>(line).unwrap_or_default() {
            let Value::Object(row) = row else { continue };
            let table = quoted(&table);
            let columns = row.keys().map(|name| quoted(name)).collect::<Vec<_>>().join(",");
            let _ =
                connection.execute(&format!("CREATE TABLE IF NOT EXISTS {table} ({columns})"), []);
            let holes = vec!["?"; row.len()].join(",");
            let insert = format!("INSERT INTO {table} ({columns}) VALUES ({holes})");
            let _ = connection.execute(&insert, params_from_iter(row.values().map(cell)));
        }
    }
    connection.execute_batch("COMMIT").ok()
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

fn cell(value: &Value) -> Cell {
    match value {
        Value::Null => Cell::Null,
        Value::Number(number) => {
            number.as_i64().map_or_else(|| number.as_f64().into(), Cell::Integer)
        }
        Value::String(text) => Cell::Text(text.clone()),
        other => Cell::Text(other.to_string()),
    }
}
