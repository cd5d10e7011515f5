//! Keeps the search indexes in step with the rows, in the same transaction.

use rusqlite::{Connection, params};
use serde::{Deserialize, Serialize};

use super::terms;
use crate::{Book, Result};

/// FTS5 writes out a segment whenever another statement opens a savepoint, so its rows go in together.
const BUFFER_BYTES: usize = 4 << 20;

/// Index rows that wait to be written. Call [`Indexer::flush`] before committing.
#[derive(Default)]
pub(crate) struct Indexer {
    messages: Vec<(i64, String)>,
    calls: Vec<(i64, String)>,
    bytes: usize,
}

impl Indexer {
    /// Indexes a message by its folded body.
    pub fn message(&mut self, id: i64, terms: String) {
        self.bytes += terms.len();
        self.messages.push((id, terms));
    }

    /// Indexes a call by its folded subject.
    pub fn call(&mut self, id: i64, terms: String) {
        if !terms.is_empty() {
            self.bytes += terms.len();
            self.calls.push((id, terms));
        }
    }

    pub fn flush_if_full(&mut self, connection: &Connection) -> Result<()> {
        if self.bytes < BUFFER_BYTES { Ok(()) } else { self.flush(connection) }
    }

    pub fn flush(&mut self, connection: &Connection) -> Result<()> {
        for (sql, rows) in [
            ("INSERT INTO message_index (rowid, terms) VALUES (?, ?)", &mut self.messages),
            ("INSERT INTO call_index (rowid, terms) VALUES (?, ?)", &mut self.calls),
        ] {
            if !rows.is_empty() {
                let mut insert = connection.prepare_cached(sql)?;
                rows.drain(..)
                    .try_for_each(|(id, terms)| insert.execute(params![id, terms]).map(drop))?;
            }
        }
        self.bytes = 0;
        Ok(())
    }
}

/// Replaces a conversation's title in the index.
pub(crate) fn title(connection: &Connection, conversation: i64, title: &str) -> Result<()> {
    connection
        .prepare_cached("INSERT OR REPLACE INTO title_index (rowid, terms) VALUES (?, ?)")?
        .execute(params![conversation, terms::fold(title).as_deref().unwrap_or(title)])?;
    Ok(())
}

/// Takes a conversation's messages and calls out of the index, before their rows are deleted.
pub(crate) fn remove_contents(connection: &Connection, conversation: i64) -> Result<()> {
    for sql in [
        "DELETE FROM message_index WHERE rowid IN (SELECT id FROM message WHERE conversation = ?)",
        "DELETE FROM call_index WHERE rowid IN (SELECT id FROM call WHERE conversation = ?)",
    ] {
        connection.prepare_cached(sql)?.execute([conversation])?;
    }
    Ok(())
}

/// What a new index covers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reindexed {
    /// How many messages.
    pub messages: u64,
    /// How many tool calls.
    pub tool_calls: u64,
    /// How many titles.
    pub titles: u64,
}

impl Book {
    /// Builds the search index again from the book's own text. Imports keep it current, so this is only a repair.
    ///
    /// # Errors
    ///
    /// Fails only if the book cannot be written, and then the old index stays.
    pub fn reindex(&mut self) -> Result<Reindexed> {
        let transaction = self.write()?;
        let counts = rebuild(&transaction)?;
        transaction.commit()?;
        Ok(counts)
    }
}

/// Drops every segment of the indexes, with whatever deleted words they still held, and fills them again.
pub(super) fn rebuild(connection: &Connection) -> Result<Reindexed> {
    let fill = |index: &str, rows: &str| {
        connection.execute(&format!("INSERT INTO {index} ({index}) VALUES ('delete-all')"), [])?;
        let mut insert =
            connection.prepare(&format!("INSERT INTO {index} (rowid, terms) VALUES (?, ?)"))?;
        let mut count = 0;
        for row in connection.prepare(rows)?.query_map([], |row| <(i64, String)>::try_from(row))? {
            let (id, text) = row?;
            count += insert.execute(params![id, terms::fold(&text).unwrap_or(text)])? as u64;
        }
        Ok::<_, crate::Error>(count)
    };
    Ok(Reindexed {
        messages: fill("message_index", "SELECT id, body FROM message ORDER BY id")?,
        tool_calls: fill(
            "call_index",
            "SELECT id, subject FROM call WHERE subject != '' ORDER BY id",
        )?,
        titles: fill(
            "title_index",
            "SELECT id, title FROM conversation WHERE title_rank > 0 AND title IS NOT NULL ORDER BY id",
        )?,
    })
}
