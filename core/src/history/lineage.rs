//! The history that a fork continues. It is stored once, in the conversations that it was first said in.

use foldhash::HashSet;
use rusqlite::{Connection, OptionalExtension, params};

use super::entries::{Entry, Stretch};
use crate::Result;

/// What led up to a conversation's first message, oldest first, without the branches that were abandoned on the way.
pub(super) fn history(
    connection: &Connection,
    conversation: i64,
    tool_bodies: bool,
) -> Result<Vec<Entry>> {
    let mut followed = connection.prepare_cached(
        "SELECT r.conversation, c.public_id, r.seq, m.time,
            (SELECT seq FROM message WHERE conversation = r.conversation AND seq <= r.seq AND re IS NOT NULL ORDER BY seq DESC)
         FROM message m JOIN message r ON r.key = m.re JOIN conversation c ON c.id = r.conversation
         WHERE m.conversation = ? AND m.seq = ?",
    )?;
    let (mut stretches, mut seen) = (Vec::new(), HashSet::default());
    let mut start = (conversation, 1);
    // Logs can make messages follow each other in a ring.
    while seen.insert(start) {
        let link = followed.query_row(params![start.0, start.1], |row| {
            <(i64, String, u32, Option<i64>, Option<u32>)>::try_from(row)
        });
        let Some((row, id, last, forked, first)) = link.optional()? else { break };
        let first = first.unwrap_or(1);
        if row == conversation {
            break;
        }
        let calls = if first == 1 { 0..=last } else { first..=last };
        let mut entries =
            Stretch { row, id, messages: first..=last, calls }.load(connection, tool_bodies)?;
        // The original may have gone on to make calls after the fork left it.
        entries.retain(|entry| match entry {
            Entry::ToolCall(call) if call.after_seq == last => {
                call.time.zip(forked).is_none_or(|(time, forked)| time.as_millisecond() <= forked)
            }
            _ => true,
        });
        stretches.push(entries);
        start = (row, first);
    }
    Ok(stretches.into_iter().rev().flatten().collect())
}
