//! The rows that say which prices gave an amount.

use foldhash::HashMap;
use rusqlite::{Connection, params};

use crate::Result;

/// A price table as the book knows it.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Provenance {
    pub fingerprint: String,
    /// When a reprice applied it. 0 where it priced entries as they arrived.
    pub repriced: i64,
    /// The text of an old table that came with imported rows, from which their splits are recovered.
    pub rules: Option<String>,
}

impl Provenance {
    /// Stands for no one table: an amount that rose under newer prices than those that first gave it.
    pub fn mixed() -> Self {
        Self { fingerprint: "mixed".to_owned(), ..Self::default() }
    }

    /// Its row, which is created if need be.
    pub fn id(&self, connection: &Connection) -> Result<i64> {
        let mut upsert = connection.prepare_cached(
            "INSERT INTO price_table (fingerprint, repriced, rules) VALUES (?, ?, ?)
             ON CONFLICT DO UPDATE SET repriced = repriced RETURNING id",
        )?;
        let values = params![self.fingerprint, self.repriced, self.rules];
        Ok(upsert.query_row(values, |row| row.get(0))?)
    }

    /// That of an entry's amount. A stated amount has the default.
    pub fn of(connection: &Connection, id: Option<i64>) -> Result<Self> {
        let Some(id) = id else { return Ok(Self::default()) };
        let mut query = connection
            .prepare_cached("SELECT fingerprint, repriced, rules FROM price_table WHERE id = ?")?;
        Ok(query.query_row([id], Self::read)?)
    }

    /// Every table in a book, by id.
    pub fn all(connection: &Connection) -> Result<HashMap<i64, Self>> {
        let mut query = connection
            .prepare_cached("SELECT fingerprint, repriced, rules, id FROM price_table")?;
        let rows = query.query_map([], |row| Ok((row.get(3)?, Self::read(row)?)))?;
        Ok(rows.collect::<rusqlite::Result<_>>()?)
    }

    fn read(row: &rusqlite::Row<'_>) -> rusqlite::Result<Self> {
        Ok(Self { fingerprint: row.get(0)?, repriced: row.get(1)?, rules: row.get(2)? })
    }
}
