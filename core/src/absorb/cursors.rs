//! How far each log has been read: once for the ledger, and once for each collection's text.

use foldhash::HashMap;
use rusqlite::{Connection, OptionalExtension, params};
use serde::{Deserialize, Serialize};

use super::classify::Status;
use crate::Result;
use crate::key::Key;
use crate::sources::{Log, Source};

/// The ledger, or a collection by its id.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Scope(pub i64);

impl Scope {
    pub const USAGE: Self = Self(0);
}

/// A log as it was when last read to its end.
#[derive(Clone, Copy)]
pub(super) struct Cursor {
    pub version: i64,
    pub parser: u32,
    pub session: Option<i64>,
}

/// What it takes to go on from the end of the last reading.
#[derive(Serialize, Deserialize)]
pub(super) struct Resume {
    /// The source's own place and memory.
    pub place: Box<serde_json::value::RawValue>,
    pub last_messages: Vec<(Key, Key)>,
}

pub(super) fn key(source: &dyn Source, log: &Log) -> Key {
    log.key.and(source.name())
}

pub(super) fn load(connection: &Connection, scope: Scope) -> Result<HashMap<Key, Cursor>> {
    let mut query = connection
        .prepare_cached("SELECT log, version, parser, session FROM cursor WHERE +scope = ?")?;
    let rows = query.query_map([scope.0], |row| {
        Ok((
            row.get(0)?,
            Cursor { version: row.get(1)?, parser: row.get(2)?, session: row.get(3)? },
        ))
    })?;
    Ok(rows.collect::<rusqlite::Result<_>>()?)
}

/// Where to go on from, if the log has only changed since this same parser read it.
pub(super) fn resume(
    connection: &Connection,
    scope: Scope,
    source: &dyn Source,
    log: &Log,
    status: Status,
) -> Result<Option<Box<str>>> {
    if status != Status::Changed {
        return Ok(None);
    }
    let mut query = connection
        .prepare_cached("SELECT resume FROM cursor WHERE scope = ? AND log = ? AND parser = ?")?;
    Ok(query
        .query_row(params![scope.0, key(source, log), source.parser_version()], |row| row.get(0))
        .optional()?
        .flatten())
}

pub(super) fn save(
    connection: &Connection,
    scope: Scope,
    source: &dyn Source,
    log: &Log,
    session: Option<i64>,
    resume: Option<&str>,
) -> Result<()> {
    connection
        .prepare_cached("INSERT OR REPLACE INTO cursor (scope, log, version, parser, session, resume)
             VALUES (?1, ?2, ?3, ?4, ?5, iif(?5 IN (SELECT session FROM forgotten_session), NULL, ?6))")?
        .execute(params![scope.0, key(source, log), log.stamp.version, source.parser_version(), session, resume])?;
    Ok(())
}
