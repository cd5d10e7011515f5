//! Finds a conversation by what a person would paste.

use rusqlite::Connection;

use crate::{Error, Result};

/// How many candidates an error names.
const SHOWN: usize = 5;

/// A conversation's row.
#[derive(Clone, Debug)]
pub(crate) struct Found {
    pub row: i64,
    /// The id by which people cite it.
    pub id: String,
    pub forgotten: bool,
    collection: String,
}

/// The one conversation with this id, else this session id, else an id or session id that starts so.
pub(crate) fn find(connection: &Connection, name: &str) -> Result<Found> {
    let mut found = candidates(connection, name)?;
    if found.iter().all(|one| one.forgotten) {
        return Err(Error::not_found(format!("the conversation {name:?} was forgotten")));
    }
    found.retain(|one| !one.forgotten);
    if found.len() > 1 { Err(ambiguous(name, &found)) } else { Ok(found.remove(0)) }
}

/// Whatever `name` could mean, forgotten or not. There is at least one.
pub(super) fn candidates(connection: &Connection, name: &str) -> Result<Vec<Found>> {
    macro_rules! select {
        ($condition:expr) => {
            concat!(
                "SELECT c.id, c.public_id, c.forgotten, k.name
                 FROM conversation c JOIN collection k ON k.id = c.collection WHERE ",
                $condition,
                " ORDER BY c.public_id"
            )
        };
    }
    let name = name.trim();
    if name.is_empty() {
        return Err(Error::argument("the conversation's id is empty"));
    }
    // A session that an import holds means that conversation, and otherwise the host's that ran it.
    let ways = [
        select!("c.public_id = ?1"),
        select!("c.session IN (SELECT id FROM session WHERE name = ?1)"),
        select!(
            "c.id IN (SELECT conversation FROM binding WHERE session IN (SELECT id FROM session WHERE name = ?1))"
        ),
        select!(
            "c.id IN (
                WITH named AS (SELECT id FROM session WHERE name >= ?1 AND name < ?1 || char(1114111))
                SELECT id FROM conversation WHERE public_id >= ?1 AND public_id < ?1 || char(1114111)
                UNION SELECT id FROM conversation WHERE session IN named
                UNION SELECT conversation FROM binding WHERE session IN named)"
        ),
    ];
    for spelling in [name, &name.to_ascii_lowercase()] {
        for sql in ways {
            let found: Vec<_> = connection
                .prepare_cached(sql)?
                .query_map([spelling], |row| {
                    let (row, id, forgotten, collection) = row.try_into()?;
                    Ok(Found { row, id, forgotten, collection })
                })?
                .collect::<rusqlite::Result<_>>()?;
            if !found.is_empty() {
                return Ok(found);
            }
        }
    }
    Err(Error::not_found(format!("no conversation or session has the id {name:?}")))
}

pub(super) fn ambiguous(name: &str, found: &[Found]) -> Error {
    let shown: Vec<_> =
        found.iter().take(SHOWN).map(|one| format!("{} in {}", one.id, one.collection)).collect();
    let more = if found.len() > SHOWN { ", …" } else { "" };
    Error::argument(format!(
        "{name:?} fits {} conversations: {}{more}",
        found.len(),
        shown.join(", ")
    ))
}
