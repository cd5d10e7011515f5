//! The guards. A `tallybook_check_…` function allows only by returning `TALLYBOOK_RESULT_OK`.

mod activity;
mod command;
mod paths;
mod queue;
mod settings;
mod shell;

use std::ffi::c_char;

use tallybook::guard::{Refusal, Variables};

use crate::convert::texts;
use crate::error::Result;

fn verdict(refusal: Option<Refusal>) -> Result {
    refusal.map_or(Ok(()), |refusal| Err(refusal.into()))
}

/// A list of `NAME=value`, as in `environ`.
unsafe fn variables(list: *const *const c_char, name: &str) -> Result<Variables> {
    // SAFETY: as for `texts`.
    let entries = unsafe { texts(list, name) }?;
    // Of two entries with one name, `getenv` finds the first.
    let pairs = entries.iter().rev().filter_map(|entry| entry.split_once('='));
    Ok(pairs
        .filter(|(name, _)| !name.is_empty())
        .map(|(name, value)| (name.into(), value.into()))
        .collect())
}
