//! Every source. No input fails an import, strays from its dry run or damages the ledger.

#![no_main]

use std::cell::RefCell;
use std::ops::ControlFlow::Continue;

use libfuzzer_sys::{fuzz_mutator, fuzz_target};
use tallybook::absorb::{AbsorbOptions, Added};
use tallybook::{Book, Environment, ErrorKind};
use tempfile::TempDir;

/// Making a book costs far more than parsing, so only one input in this many is really imported.
const WRITTEN: usize = 16;

fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    tallybook_fuzz::mutate::json(data, size, max_size, seed)
});

fn empty_book() -> (Book, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let environment = Environment::isolated(folder.path().join("home"));
    (Book::open(folder.path().join("book.db"), environment).unwrap(), folder)
}

fn check(input: &[u8], empty: &mut Book) {
    let home = empty.environment().home.clone();
    let _ = std::fs::remove_dir_all(&home);
    tallybook_fuzz::home::write(&home, input);

    // An export is a folder named after its source.
    let options = match ["chatgpt", "claude-ai"].into_iter().find(|name| home.join(name).is_dir()) {
        None => AbsorbOptions::new("all"),
        Some(name) => AbsorbOptions {
            path: Some(home.join(name)),
            project: Some(home.join(name)),
            ..AbsorbOptions::new(name)
        },
    };
    let predicted = match empty.absorb(&AbsorbOptions { dry_run: true, ..options.clone() }) {
        Err(error) if options.path.is_some() || error.kind() == ErrorKind::NotFound => return,
        report => report.unwrap().added,
    };
    if predicted == Added::default() || !input.len().is_multiple_of(WRITTEN) {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let mut book = Book::open(folder.path().join("book.db"), Environment::isolated(&home)).unwrap();
    assert_eq!(book.absorb(&options).unwrap().added, predicted);
    assert_eq!(book.verify().unwrap().differences, []);
    let by_everything = r#"{"by": ["week", "block", "model"], "tz": "Pacific/Kiritimati"}"#;
    book.call("cost", by_everything, &mut |_| Continue(())).unwrap();
    book.call("list", "{}", &mut |_| Continue(())).unwrap();
}

fuzz_target!(|input: &[u8]| {
    thread_local!(static EMPTY: RefCell<(Book, TempDir)> = RefCell::new(empty_book()));
    EMPTY.with_borrow_mut(|(book, _)| check(input, book));
});
