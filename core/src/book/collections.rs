//! The rows that stand for collections.

use rusqlite::{Connection, OptionalExtension};

use crate::Result;

/// The row of the collection with this name, if there is one.
pub(crate) fn find(connection: &Connection, name: &str) -> Result<Option<i64>> {
    let mut query = connection.prepare_cached("SELECT id FROM collection WHERE name = ?")?;
    Ok(query.query_row([name], |row| row.get(0)).optional()?)
}

/// The row of the collection with this name, which is created if need be.
pub(crate) fn find_or_create(connection: &Connection, name: &str) -> Result<i64> {
    connection
        .prepare_cached("INSERT OR IGNORE INTO collection (name) VALUES (?)")?
        .execute([name])?;
    find(connection, name)?.ok_or_else(|| rusqlite::Error::QueryReturnedNoRows.into())
}
