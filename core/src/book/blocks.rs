//! Tool inputs and outputs. They are most of a store, so they are kept many to a compressed block.

use std::borrow::Cow;

use rusqlite::{Connection, params};

use crate::{Error, Result};

pub(crate) fn pack(bodies: &[u8]) -> Vec<u8> {
    lz4_flex::block::compress_prepend_size(bodies)
}

pub(crate) fn unpack(block: &[u8]) -> Result<Vec<u8>> {
    lz4_flex::block::decompress_size_prepended(block)
        .map_err(|cause| Error::data(format!("a block of tool output is damaged: {cause}")))
}

/// Stores a packed block, and returns its id.
pub(crate) fn insert(connection: &Connection, conversation: i64, block: &[u8]) -> Result<i64> {
    connection
        .prepare_cached("INSERT INTO block (conversation, data) VALUES (?, ?)")?
        .execute(params![conversation, block])?;
    Ok(connection.last_insert_rowid())
}

/// A block as it is stored.
pub(crate) fn packed(connection: &Connection, block: i64) -> Result<Vec<u8>> {
    let mut query = connection.prepare_cached("SELECT data FROM block WHERE id = ?")?;
    Ok(query.query_row([block], |row| row.get(0))?)
}

/// One body of an unpacked block.
pub(crate) fn text_at(block: &[u8], start: u32, length: u32) -> Result<Cow<'_, str>> {
    let bytes = block
        .get(start as usize..start as usize + length as usize)
        .ok_or_else(|| Error::data("a block of tool output is shorter than its calls say"))?;
    // The strict check is much the faster, and nearly always passes.
    Ok(str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed))
}

/// Reads bodies in the order of their calls, and keeps the last two blocks: an input's and a late output's.
pub(crate) struct Reader<'c> {
    connection: &'c Connection,
    recent: [(Option<i64>, Vec<u8>); 2],
}

impl<'c> Reader<'c> {
    pub fn new(connection: &'c Connection) -> Self {
        Self { connection, recent: Default::default() }
    }

    pub fn text(&mut self, block: i64, start: u32, length: u32) -> Result<String> {
        if self.recent[0].0 != Some(block) {
            self.recent.swap(0, 1);
        }
        if self.recent[0].0 != Some(block) {
            self.recent[0] = (Some(block), unpack(&packed(self.connection, block)?)?);
        }
        text_at(&self.recent[0].1, start, length).map(Cow::into_owned)
    }
}
