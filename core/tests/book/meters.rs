//! What a harness's own meter adds to the per-request records.

use std::fs;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use tallybook::ledger::{By, CostOptions};

use crate::support::claude::{meter, reply, user};
use crate::support::{START_MS, Scratch, append, lines, with};

fn copied(from: &str, record: Value) -> Value {
    with(record, json!({"requestSessionId": from}))
}

/// Each session's meter has input beyond its records: 1, 20, 300 and 4 more, and 50 after the original's resume.
fn family() -> Vec<(&'static str, Vec<Value>)> {
    vec![
        ("o", vec![reply(1, "a"), meter(2001, 200), reply(40, "resumed"), meter(3051, 300)]),
        (
            "o/subagents/agent-a",
            vec![with(reply(2, "outlasts the main thread"), json!({"sessionId": "o"}))],
        ),
        ("f1", vec![copied("o", reply(1, "a")), reply(10, "b"), meter(3021, 300)]),
        (
            "f2",
            vec![copied("o", reply(1, "a")), reply(20, "c"), meter(3301, 300), meter(3301, 300)],
        ),
        ("compacted-f1", vec![copied("f1", reply(10, "b")), reply(30, "d"), meter(4025, 400)]),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_family_reaches_its_bill_in_any_order_and_never_passes_it(logs in Just(family()).prop_shuffle()) {
        let mut scratch = Scratch::new();
        let (mut before, mut original_is_named) = (0, false);
        for (name, records) in logs {
            let path = scratch.claude(name, &records);
            let input = scratch.cost(&[]).totals.input;
            fs::remove_file(path).unwrap();
            // Until some log ties the original to this meter, nothing says that its subagent's records are on it.
            original_is_named |= matches!(name, "o" | "f1" | "f2");
            if original_is_named {
                prop_assert!((before..=6375).contains(&input), "{before} then {input}");
                before = input;
            }
        }
        let inputs: Vec<_> = scratch.cost(&[By::Session]).rows.iter().map(|row| row.totals.input).collect();
        prop_assert_eq!(inputs, [1004, 1020, 1300, 3051]);
    }
}

#[test]
fn the_excess_is_dated_at_the_record_before_and_gives_way_to_records() {
    let mut scratch = Scratch::new();
    let path = scratch.claude(
        "s",
        &[reply(1, "a"), user(7, "/compact"), json!({"type": "ai-title"}), meter(2500, 200)],
    );
    assert_eq!(scratch.dollars(), "0.0105");
    assert_eq!(
        scratch.sql("SELECT time, input FROM usage WHERE NOT itemised"),
        ["2026-06-01T10:00:07.000Z|1500"]
    );

    scratch.claude("s/subagents/agent-a", &[reply(3, "read later")]);
    let totals = scratch.cost(&[]).totals;
    assert_eq!(
        [totals.cost_usd.unwrap(), totals.unitemised_usd].map(|amount| amount.to_string()),
        ["0.0105", "0.0015"]
    );
    assert_eq!(scratch.sql("SELECT reason FROM trail"), ["itemised"]);

    append(&path, lines(&[reply(100, "resumed, with no reading yet")]));
    assert_eq!(scratch.dollars(), "0.015");
    assert_eq!(
        scratch
            .book
            .cost(&CostOptions { itemised: true, ..CostOptions::default() })
            .unwrap()
            .totals
            .input,
        3000
    );
}

#[test]
fn a_meter_may_spell_a_model_differently() {
    for name in ["us.anthropic.claude-sonnet-4-5-20250929-v1:0[1m]", "team-alias"] {
        let mut scratch = Scratch::new();
        let reading = json!({"type": "cost-state", "startTime": START_MS, "modelUsage": {name: {"inputTokens": 1007, "outputTokens": 100}}});
        scratch.claude("s", &[reply(1, "a"), reading]);
        assert_eq!(scratch.cost(&[]).totals.input, 1007, "{name}");
    }
}
