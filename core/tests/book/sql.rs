use std::ops::ControlFlow;

use serde_json::{Value, json};
use tallybook::ErrorKind;
use tallybook::sql::SqlOptions;

use crate::support::claude::{reply, user};
use crate::support::{Scratch, with};

/// Three requests, of $0.0045, $9.0015 and $12.0015.
fn scratch() -> Scratch {
    let mut scratch = Scratch::new();
    scratch.pricing(&json!({"models": [{"match": "big", "input": 3, "output": 15}]}));
    let long = |second, input: u64| {
        with(
            reply(second, "a"),
            json!({"message": {"model": "big", "usage": {"input_tokens": input}}}),
        )
    };
    scratch
        .claude("s1", &[user(0, "hello"), reply(1, "hi"), long(2, 3_000_000), long(3, 4_000_000)]);
    scratch.absorb();
    scratch
}

fn options(query: &str) -> SqlOptions {
    SqlOptions { query: query.into(), ..SqlOptions::default() }
}

/// The first column's type and values.
fn first(scratch: &mut Scratch, query: &str) -> Value {
    let column = json!(scratch.book.sql(&options(query)).unwrap().columns[0]);
    json!([column["type"], column["values"]])
}

#[test]
fn amounts_compare_as_numbers_and_add_up_exactly() {
    let scratch = &mut scratch();
    for (query, expected) in [
        (
            "SELECT cost_usd FROM usage ORDER BY cost_usd DESC",
            json!(["amount", ["12.0015", "9.0015", "0.0045"]]),
        ),
        ("SELECT count(*) FROM Usage WHERE cost_usd > 9.5", json!(["integer", [1]])),
        ("SELECT max(cost_usd) AS top_usd FROM usage", json!(["amount", ["12.0015"]])),
        ("SELECT decimal_sum(cost_usd) AS total FROM usage", json!(["amount", ["21.0075"]])),
        ("SELECT decimal_sum(cost_usd) FROM usage WHERE 0", json!(["amount", [null]])),
        (
            "SELECT decimal_sum(amount) s FROM usage GROUP BY key ORDER BY s",
            json!(["amount", ["0.0045", "9.0015", "12.0015"]]),
        ),
        (
            "SELECT decimal_sum(cost_usd) OVER (ORDER BY time ROWS 1 PRECEDING) FROM usage",
            json!(["amount", ["0.0045", "9.006", "21.003"]]),
        ),
        ("SELECT decimal_sum(-1.5) AS owed", json!(["amount", ["-1.5"]])),
        ("SELECT min(time) AS time FROM usage", json!(["time", ["2026-06-01T10:00:01Z"]])),
        (
            "SELECT body FROM messages JOIN conversations ON id = conversation_id WHERE seq = 1",
            json!(["text", ["hello"]]),
        ),
        ("SELECT 1 UNION ALL SELECT 2.5", json!(["real", [1.0, 2.5]])),
        ("SELECT 1 UNION ALL SELECT x'ff'", json!(["text", ["1", "ff"]])),
    ] {
        assert_eq!(first(scratch, query), expected, "{query}");
    }
}

#[test]
fn a_query_can_only_read_the_views() {
    let scratch = &mut scratch();
    let copy = scratch.path("copy.db");
    for query in [
        "SELECT * FROM entry",
        "WITH usage AS (SELECT body FROM message) SELECT * FROM usage",
        "DELETE FROM entry",
        "DELETE FROM entry RETURNING 1",
        "DROP VIEW usage",
        "PRAGMA user_version = 9",
        "BEGIN",
        &format!("ATTACH '{}' AS other", copy.display()),
        &format!("VACUUM INTO '{}'", copy.display()),
    ] {
        let error = scratch.book.sql(&options(query)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Refused, "{query}: {error}");
    }
    for query in [
        "",
        "SELEC 1",
        "SELECT nothing FROM usage",
        "SELECT ?",
        "SELECT 1; SELECT 2",
        "SELECT decimal_sum('x')",
    ] {
        let error = scratch.book.sql(&options(query)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidArgument, "{query}: {error}");
    }
    assert!(!copy.exists());
    scratch.claude("s2", &[reply(9, "the handle still writes")]);
    assert_eq!(scratch.dollars(), "21.012");
}

#[test]
fn an_endless_query_can_be_stopped() {
    let scratch = &mut scratch();
    let endless = options(
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT max(i) FROM n",
    );
    let error = scratch.book.sql_with(&endless, &mut |_| ControlFlow::Break(())).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Cancelled);
    assert_eq!(first(scratch, "SELECT count(*) FROM usage"), json!(["integer", [3]]));
}
