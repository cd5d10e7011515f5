//! Titles that say nothing of their own, because they quote a message or were inherited by a fork.

use rusqlite::{Connection, params};

use crate::Result;
use crate::key::Key;

/// A title that quotes a message quotes one of the first few.
const OPENING_MESSAGES: u32 = 10;

/// A title without what harnesses add to a quotation: dots where it was cut, and a mark such as `(Branch 2)`.
pub(super) fn quoted_part(title: &str) -> &str {
    let unmarked = title.strip_suffix(')').and_then(|title| title.rsplit_once(" ("));
    unmarked.map_or(title, |(quoted, _)| quoted).trim_end_matches(['.', '…', ' '])
}

/// Whether `text` is among the first messages of a conversation, or of those that it was forked from.
pub(super) fn opens_with(connection: &Connection, conversation: i64, text: &str) -> Result<bool> {
    let mut query = connection.prepare_cached(
        "WITH RECURSIVE line (id) AS (
            SELECT ?1 UNION SELECT r.conversation FROM line
            JOIN message m ON m.conversation = line.id AND m.seq = 1 JOIN message r ON r.key = m.re)
         SELECT 1 FROM line CROSS JOIN message m ON m.conversation = line.id AND m.seq <= ?2 WHERE instr(m.body, ?3)",
    )?;
    Ok(query.exists(params![conversation, OPENING_MESSAGES, text])?)
}

/// The tombstone that stops a fork's log from giving it a forgotten conversation's title again.
pub(crate) fn tombstone(conversation: i64, title: &str) -> Key {
    Key::of("title").and_number(conversation as u64).and(title)
}
