//! What a host calls often: `cargo bench -p tallybook-benches --bench host`.

use std::fs;

use criterion::{Criterion, criterion_group, criterion_main};
use jiff::Timestamp;
use tallybook::host::{Caller, Sampler, StartOptions};
use tallybook::ledger::{RecordOptions, UsageEntry};
use tallybook::pricing::Tokens;
use tallybook::{Book, Environment};

const WATCHED: usize = 100;

fn host(c: &mut Criterion) {
    let home = tempfile::tempdir().unwrap();
    let logs = home.path().join(".claude/projects/app");
    fs::create_dir_all(&logs).unwrap();
    let mut book = Book::open("~/book.db", Environment::isolated(home.path())).unwrap();
    let (mut sampler, mut conversation) = (Sampler::new(), String::new());
    for number in 0..WATCHED {
        fs::write(logs.join(format!("s{number}.jsonl")), "{}\n").unwrap();
        let session = Some(format!("s{number}"));
        let start = StartOptions {
            agent: "claude".into(),
            project: "~".into(),
            session,
            ..StartOptions::default()
        };
        conversation = book.start_conversation(&Caller::local(), &start).unwrap().id;
        sampler.connect(&conversation);
    }

    let mut group = c.benchmark_group("host");
    group.sample_size(20);
    let at = |second| Timestamp::from_second(second).unwrap();
    group.bench_function("tick_100_recently_active", |b| {
        b.iter(|| assert_eq!(sampler.tick(&mut book, at(0)).unwrap().idle, 0))
    });
    sampler.tick(&mut book, at(0)).unwrap();
    group.bench_function("tick_100_idle", |b| {
        b.iter(|| assert_eq!(sampler.tick(&mut book, at(200)).unwrap().idle, WATCHED as u64))
    });

    let tokens = Tokens { input: 1000, output: 100, ..Tokens::default() };
    let entry = UsageEntry { model: "claude-sonnet-4-5".into(), tokens, ..UsageEntry::default() };
    let (mut options, mut number) =
        (RecordOptions { conversation, session: None, entries: vec![entry] }, 0u64);
    group.bench_function("record_one_request", |b| {
        b.iter(|| {
            number += 1;
            options.entries[0].id = Some(number.to_string());
            assert_eq!(book.record(&options).unwrap().added, 1);
        })
    });
}

criterion_group!(benches, host);
criterion_main!(benches);
