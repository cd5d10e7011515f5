//! Importing and reporting: `TALLYBOOK_BENCH_STORE=DIR cargo bench -p tallybook-benches --bench import`.
//!
//! `DIR` is a store written by `make_store.py`. Every book is a scratch one.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use criterion::{BatchSize, Criterion, SamplingMode, criterion_group, criterion_main};
use tallybook::absorb::AbsorbOptions;
use tallybook::ledger::CostOptions;
use tallybook::{Book, Environment};
use tempfile::TempDir;

fn new_book(home: &Path) -> (Book, TempDir) {
    let scratch = tempfile::tempdir().unwrap();
    (Book::open(scratch.path().join("book.db"), Environment::isolated(home)).unwrap(), scratch)
}

fn home() -> PathBuf {
    let store = std::env::var_os("TALLYBOOK_BENCH_STORE");
    PathBuf::from(store.expect("TALLYBOOK_BENCH_STORE names a store written by make_store.py"))
        .join("home")
}

fn first_runs(c: &mut Criterion) {
    let (home, all) = (home(), AbsorbOptions::new("all"));
    let mut group = c.benchmark_group("first");
    group.sample_size(10).sampling_mode(SamplingMode::Flat).warm_up_time(Duration::from_millis(1));
    let mut time = |name: &str, work: &dyn Fn(&mut Book)| {
        // Closing the book is timed, since its last checkpoint happens then.
        let run = |(mut book, scratch): (Book, TempDir)| {
            work(&mut book);
            scratch
        };
        group.bench_function(name, |b| {
            b.iter_batched(|| new_book(&home), run, BatchSize::PerIteration)
        });
    };
    time("survey", &|book| drop(book.survey().unwrap()));
    time("cost", &|book| drop(book.cost(&CostOptions::default()).unwrap()));
    time("dry_run", &|book| {
        drop(book.absorb(&AbsorbOptions { dry_run: true, ..all.clone() }).unwrap())
    });
    time("absorb", &|book| drop(book.absorb(&all).unwrap()));
}

fn later_runs(c: &mut Criterion) {
    let ((mut book, _scratch), all) = (new_book(&home()), AbsorbOptions::new("all"));
    book.absorb(&all).unwrap();
    let mut group = c.benchmark_group("repeat");
    group.sample_size(10).sampling_mode(SamplingMode::Flat);
    group.warm_up_time(Duration::from_millis(100)).measurement_time(Duration::from_secs(1));
    group.bench_function("survey", |b| b.iter(|| book.survey().unwrap()));
    group.bench_function("absorb", |b| b.iter(|| book.absorb(&all).unwrap()));
    group.bench_function("cost", |b| b.iter(|| book.cost(&CostOptions::default()).unwrap()));
    for by in [
        "day", "week", "month", "block", "model", "source", "project", "branch", "session",
        "machine",
    ] {
        let options =
            CostOptions { by: vec![by.parse().unwrap()], refresh: false, ..CostOptions::default() };
        group
            .bench_function(format!("report_by_{by}"), |b| b.iter(|| book.cost(&options).unwrap()));
    }
    let rebuild = AbsorbOptions { rebuild: true, ..all };
    group.bench_function("rebuild", |b| b.iter(|| book.absorb(&rebuild).unwrap()));
}

/// A reply of about 4 KB, with its usage.
fn reply(number: u64) -> String {
    let id = format!(
        "{:032x}",
        u128::from(number + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15_F39C_C060_5CED_C835)
    );
    let time = jiff::Timestamp::from_second(1_780_000_000 + number as i64).unwrap();
    let text = format!("Line {number} of the log. ").repeat(160);
    let message = format!(
        r#"{{"id":"msg_{id}","model":"claude-sonnet-4-6","content":[{{"type":"text","text":"{text}"}}],"usage":{{"input_tokens":9,"output_tokens":90}}}}"#
    );
    format!(
        r#"{{"type":"assistant","uuid":"{id}","timestamp":"{time}","cwd":"/work","message":{message}}}"#
    ) + "\n"
}

fn one_line_appended(c: &mut Criterion) {
    let home = tempfile::tempdir().unwrap();
    let folder = home.path().join(".claude/projects/-work");
    fs::create_dir_all(&folder).unwrap();
    let mut log = File::create(folder.join("long.jsonl")).unwrap();
    let mut replies = (0..).map(reply);
    while log.metadata().unwrap().len() < 100_000_000 {
        log.write_all(replies.next().unwrap().as_bytes()).unwrap();
    }
    let ((mut book, _scratch), all) = (new_book(home.path()), AbsorbOptions::new("all"));
    book.absorb(&all).unwrap();

    let mut time = |name: &str, added: &dyn Fn(&mut Book) -> u64| {
        let mut once = || {
            log.write_all(replies.next().unwrap().as_bytes()).unwrap();
            let start = Instant::now();
            assert_eq!(added(&mut book), 1);
            start.elapsed()
        };
        c.bench_function(name, |b| b.iter_custom(|times| (0..times).map(|_| once()).sum()));
    };
    time("append/absorb", &|book| book.absorb(&all).unwrap().added.messages);
    time("append/cost", &|book| book.cost(&CostOptions::default()).unwrap().refresh.unwrap().added);
}

criterion_group!(benches, first_runs, later_runs, one_line_appended);
criterion_main!(benches);
