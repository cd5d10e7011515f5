//! What a host does with a book.

mod projects;

use serde_json::{Value, json};
use tallybook::host::Caller;
use tallybook::{ErrorKind, Result};

/// Options, from their JSON.
fn of<T: serde::de::DeserializeOwned>(options: Value) -> T {
    serde_json::from_value(options).unwrap()
}

fn kind<T: std::fmt::Debug>(outcome: Result<T>) -> ErrorKind {
    outcome.unwrap_err().kind()
}

fn remote() -> Caller {
    of(json!({"id": "local", "kind": "local", "remote": true}))
}
