//! A request can have two keys: the one that a log's copies share, and its provider's id, which a host would use.
//! Whichever arrives first names the entry, and the other is kept as an alias of it.

use rusqlite::{Connection, OptionalExtension};

use crate::Result;
use crate::key::Key;

pub(super) fn any(connection: &Connection) -> Result<bool> {
    Ok(connection.prepare_cached("SELECT 1 FROM alias")?.exists([])?)
}

/// The key of the entry that `key` stands for.
pub(super) fn resolve(connection: &Connection, key: Key) -> Result<Key> {
    let mut query = connection.prepare_cached("SELECT entry FROM alias WHERE key = ?")?;
    Ok(query.query_row([key], |row| row.get(0)).optional()?.unwrap_or(key))
}

/// Notes that two keys name one request, and returns that of its entry.
pub(super) fn join(connection: &Connection, key: Key, other: Key) -> Result<Key> {
    let is_held =
        |key| connection.prepare_cached("SELECT 1 FROM entry WHERE key = ?")?.exists([key]);
    let (alias, entry) =
        if is_held(other)? && !is_held(key)? { (key, other) } else { (other, key) };
    connection
        .prepare_cached("INSERT OR REPLACE INTO alias (key, entry) VALUES (?, ?)")?
        .execute([alias, entry])?;
    Ok(entry)
}
