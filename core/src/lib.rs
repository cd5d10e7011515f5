//! Imports coding agents' logs into one SQLite file and keeps an exact cost ledger.

#![cfg_attr(not(test), warn(clippy::unwrap_used))]

mod error;
pub mod guard;

pub use error::{Error, ErrorKind, Result};
