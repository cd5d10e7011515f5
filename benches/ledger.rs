//! A ledger of a million rows: `cargo bench -p tallybook-benches --bench ledger`.

use std::fs;
use std::ops::ControlFlow;
use std::time::Duration;

use criterion::{Criterion, SamplingMode, criterion_group, criterion_main};
use tallybook::ledger::{
    By, CostOptions, ImportOptions, OldRow, RepriceOptions, UsageOptions, WhatIfOptions,
};
use tallybook::{Book, Environment};

const ROWS: u64 = 1_000_000;
const SESSION_ROWS: u64 = 100;
const MODELS: [&str; 3] = ["claude-opus-4-5", "claude-sonnet-4-5", "claude-haiku-4-5"];

/// A year of 10,000 sessions. Each makes a request every 30 s, and a tenth of those go to a second model.
fn row(number: u64) -> OldRow {
    let (session, request) = (number / SESSION_ROWS, number % SESSION_ROWS);
    let noise = (number + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let second = 1_767_225_600 + session * 3_150 + request * 30;
    OldRow {
        request_id: format!("msg_01{noise:016x}"),
        source: "claude".to_owned(),
        session_id: format!("session-{session}"),
        project: format!("/work/project-{}", session % 40),
        time: jiff::Timestamp::from_second(second as i64).ok(),
        model: MODELS[if request % 10 == 9 { 2 } else { session as usize % 2 }].to_owned(),
        input: 1 + noise % 50,
        output: (noise >> 8) % 2_000,
        cache_read: (noise >> 20) % 150_000,
        cache_write: (noise >> 40) % 5_000,
        cache_write_1h: Some(0),
        ..OldRow::default()
    }
}

fn ledger(c: &mut Criterion) {
    let folder = tempfile::tempdir().unwrap();
    let open = |name: &str| {
        Book::open(folder.path().join(name), Environment::isolated(folder.path())).unwrap()
    };
    let mut book = open("book.db");
    for first in (0..ROWS).step_by(50_000) {
        let rows = (first..first + 50_000).map(row).collect();
        let added =
            book.import_rows(&ImportOptions { rows, ..ImportOptions::default() }).unwrap().added;
        assert_eq!(added, 50_000);
    }

    let mut group = c.benchmark_group("ledger");
    group.sample_size(10).sampling_mode(SamplingMode::Flat);
    group.warm_up_time(Duration::from_millis(1)).measurement_time(Duration::from_secs(1));
    let report =
        CostOptions { by: vec![By::Day, By::Model], refresh: false, ..CostOptions::default() };
    group.bench_function("report_by_day_and_model", |b| b.iter(|| book.cost(&report).unwrap()));
    group.bench_function("usage_rows", |b| {
        let options = UsageOptions { refresh: false, ..UsageOptions::default() };
        b.iter(|| book.usage_in_batches(&options, |_| ControlFlow::Continue(())).unwrap())
    });
    group.bench_function("what_if", |b| {
        let options = WhatIfOptions { prices: None, report: report.clone() };
        b.iter(|| book.what_if(&options).unwrap())
    });
    group.bench_function("verify", |b| b.iter(|| assert_eq!(book.verify().unwrap().damaged, 0)));
    let mut runs = 0;
    group.bench_function("reprice_every_row", |b| {
        b.iter(|| {
            runs += 1;
            let percent = [5, 15][runs % 2];
            let prices =
                format!(r#"{{"models": [{{"match": "*", "discount_percent": {percent}}}]}}"#);
            fs::write(folder.path().join("pricing.json"), prices).unwrap();
            assert_eq!(book.reprice(&RepriceOptions::default()).unwrap().changed.entries, ROWS);
        })
    });
    group.finish();
}

criterion_group!(benches, ledger);
criterion_main!(benches);
