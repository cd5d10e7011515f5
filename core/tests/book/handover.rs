use serde_json::json;
use tallybook::absorb::AbsorbOptions;
use tallybook::ledger::LedgerExportOptions;
use tallybook::rusqlite::Connection;
use tallybook::{Book, ErrorKind};

use crate::support::Scratch;
use crate::support::claude::{reply, user};

#[test]
fn a_hosts_connection_gives_the_same_book() {
    let mut scratch = Scratch::new();
    let image = json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}});
    scratch.claude("s1", &[user(0, json!([image])), reply(1, "a picture")]);
    let (added, report) = (scratch.absorb().added, scratch.cost(&[]));
    assert_eq!(added.payloads, 1);

    let file = scratch.path("host.db");
    for connection in [Connection::open(&file), Connection::open_in_memory()] {
        let environment = scratch.book.environment().clone();
        let mut book = Book::from_connection(connection.unwrap(), environment).unwrap();
        assert_eq!(book.absorb(&AbsorbOptions::new("all")).unwrap().added, added);
        assert_eq!(book.cost(&Default::default()).unwrap().totals, report.totals);
        let export = LedgerExportOptions { path: scratch.path("ledger.db"), refresh: false };
        assert_eq!(Some(book.export_ledger(&export).unwrap().cost_usd), report.totals.cost_usd);
        let path = book.path().to_owned();
        assert_eq!(path.exists(), path == file);
        drop(book);
        assert_eq!(path.with_added_extension("payloads").exists(), path == file);
    }
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&file.metadata().unwrap()) & 0o777, 0o600);
}

#[test]
fn a_connection_that_is_in_use_for_something_else_is_refused() {
    for (earlier, kind) in [
        ("CREATE TABLE theirs (x)", ErrorKind::UnsupportedBook),
        ("BEGIN", ErrorKind::InvalidArgument),
    ] {
        let connection = Connection::open_in_memory().unwrap();
        connection.execute_batch(earlier).unwrap();
        let environment = tallybook::Environment::isolated("/nowhere");
        assert_eq!(Book::from_connection(connection, environment).unwrap_err().kind(), kind);
    }
}
