//! Copies the write-ahead log into the book on another thread, so that a long import does not wait for the disk.

use std::path::{Path, PathBuf};
use std::thread::JoinHandle;

use rusqlite::Connection;

use super::{Book, Origin, connect};
use crate::Result;

/// The log can only start over while nobody writes, so past this size the writer waits for it.
const LARGEST_LOG: u64 = 512 << 20;
const CHECKPOINT: &str = "PRAGMA wal_checkpoint(PASSIVE)";

/// Takes over a connection's checkpoints until it is dropped.
pub(crate) struct Checkpoints<'a> {
    connection: &'a Connection,
    /// `None` for a host's connection, which keeps its own checkpoints.
    book: Option<PathBuf>,
    /// The connection's own setting.
    automatic_at: i64,
    running: Option<JoinHandle<()>>,
}

impl<'a> Checkpoints<'a> {
    pub fn take_over(book: &'a Book) -> Result<Self> {
        let connection = &book.connection;
        let automatic_at =
            connection.pragma_query_value(None, "wal_autocheckpoint", |row| row.get(0))?;
        let book = matches!(book.origin, Origin::Library).then(|| book.path().to_owned());
        if book.is_some() {
            connection.pragma_update(None, "wal_autocheckpoint", 0)?;
        }
        Ok(Self { connection, book, automatic_at, running: None })
    }

    pub fn after_commit(&mut self) -> Result<()> {
        let Some(book) = self.book.clone() else { return Ok(()) };
        let mut log = book.clone().into_os_string();
        log.push("-wal");
        if Path::new(&log).metadata().is_ok_and(|log| log.len() > LARGEST_LOG) {
            self.wait();
            self.connection.execute_batch(CHECKPOINT)?;
        } else if self.running.as_ref().is_none_or(JoinHandle::is_finished) {
            // A checkpoint that fails loses nothing. The log keeps the pages for the next.
            let checkpoint = move || {
                drop(connect::open(&book).map(|connection| connection.execute_batch(CHECKPOINT)))
            };
            self.running = std::thread::Builder::new().spawn(checkpoint).ok();
        }
        Ok(())
    }

    fn wait(&mut self) {
        self.running.take().map(JoinHandle::join);
    }
}

impl Drop for Checkpoints<'_> {
    fn drop(&mut self) {
        self.wait();
        let _ = self.connection.pragma_update(None, "wal_autocheckpoint", self.automatic_at);
    }
}
