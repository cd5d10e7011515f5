//! Any text is a search: it finds what it finds, or is refused as a mistake. It never reaches SQLite as syntax.

#![no_main]

use libfuzzer_sys::fuzz_target;
use tallybook::absorb::AbsorbOptions;
use tallybook::history::SearchOptions;
use tallybook::{Book, Environment, ErrorKind};
use tempfile::TempDir;

const LOG: &str = r#"==> .claude/projects/app/one.jsonl
{"type":"user","uuid":"1","message":{"content":"Fix the flaky test in café_menu.rs, İstanbul Straße ﬁn 日本語のテスト 🙂 a b c"}}
{"type":"assistant","uuid":"2","message":{"content":[{"type":"tool_use","id":"t","name":"Bash","input":{"command":"cargo test --all"}}]}}
{"type":"user","uuid":"3","message":{"content":[{"type":"tool_result","tool_use_id":"t","content":"error[E0308]: ΣΊΣΥΦΟΣ not OR near é"}]}}
"#;

fn book() -> (Book, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    tallybook_fuzz::home::write(folder.path(), LOG.as_bytes());
    let environment = Environment::isolated(folder.path());
    let mut book = Book::open(folder.path().join("book.db"), environment).unwrap();
    assert_eq!(book.absorb(&AbsorbOptions::new("claude")).unwrap().added.tool_calls, 1);
    (book, folder)
}

fuzz_target!(|query: &str| {
    thread_local!(static BOOK: (Book, TempDir) = book());
    let options = SearchOptions { tool_output: true, ..SearchOptions::new(query) };
    if let Err(error) = BOOK.with(|(book, _)| book.search(&options)) {
        assert_eq!(error.kind(), ErrorKind::InvalidArgument, "{error}");
    }
});
