//! Tool inputs and outputs. They are most of a store, so they are kept many to a compressed block.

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
