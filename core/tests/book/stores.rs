//! What the tests of several sources ask of a book.

use std::path::Path;

use rusqlite::Connection;
use tallybook::absorb::AbsorbOptions;
use tallybook::{Book, Environment, ProblemKind};

use crate::support::Scratch;

impl Scratch {
    /// A harness's database, as it is while the harness runs.
    pub fn database(&self, relative: &str, schema: &str) -> Connection {
        let connection = Connection::open(self.write(relative, "")).unwrap();
        connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF").unwrap();
        connection.execute_batch(schema).unwrap();
        connection
    }

    /// Each message's session, role and words.
    pub fn said(&self) -> Vec<String> {
        self.sql("SELECT session_id, role, body FROM messages JOIN conversations ON id = conversation_id ORDER BY 1, seq")
    }

    /// Each session's input, output, cache reads and cache writes.
    pub fn spent(&self) -> Vec<String> {
        self.sql("SELECT session_id, sum(input), sum(output), sum(cache_read), sum(cache_write) FROM usage GROUP BY 1")
    }

    /// A log is found from its own path, from its harness's folders and from the home folder.
    pub fn assert_found_from(&self, source: &str, log: &str) {
        for path in Path::new(log).ancestors() {
            let options =
                AbsorbOptions { path: Some(self.path(path)), ..AbsorbOptions::new(source) };
            assert!(messages(&options, |_| {}) > 0, "{path:?}");
        }
    }

    /// A store is found when only `variable` says where it is.
    pub fn assert_located(&self, source: &str, variable: &str, relative: &str) {
        let set = |environment: &mut Environment| {
            environment.variables.insert(variable.to_owned(), self.path(relative).into());
        };
        assert!(messages(&AbsorbOptions::new(source), set) > 0, "{variable}");
    }
}

/// How many messages an import adds to a new book, on a machine with an empty home folder.
fn messages(options: &AbsorbOptions, prepare: impl Fn(&mut Environment)) -> u64 {
    let folder = tempfile::tempdir().unwrap();
    let mut environment = Environment::isolated(folder.path());
    prepare(&mut environment);
    let mut book = Book::open(folder.path().join("book.db"), environment).unwrap();
    let report = book.absorb(options).unwrap();
    assert!(report.problems.iter().all(|problem| problem.kind != ProblemKind::Unreadable));
    report.added.messages
}
