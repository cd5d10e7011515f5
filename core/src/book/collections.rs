//! The rows that stand for collections.

use rusqlite::Connection;

use crate::Result;

/// The row of the collection with this name, which is created if need be.
pub(crate) fn named(connection: &Connection, name: &str) -> Result<i64> {
    connection
        .prepare_cached("INSERT OR IGNORE INTO collection (name) VALUES (?)")?
        .execute([name])?;
    Ok(connection
        .prepare_cached("SELECT id FROM collection WHERE name = ?")?
        .query_row([name], |row| row.get(0))?)
}
