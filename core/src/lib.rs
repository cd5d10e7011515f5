//! Imports coding agents' logs into one SQLite file and keeps an exact cost ledger.

#![cfg_attr(not(test), warn(clippy::unwrap_used))]

pub mod absorb;
mod amount;
#[cfg(feature = "arrow")]
pub mod arrow;
mod book;
mod dates;
mod environment;
mod error;
pub mod guard;
pub mod history;
pub mod host;
mod json;
mod key;
pub mod ledger;
mod operations;
pub mod pricing;
mod problem;
mod sources;
pub mod sql;
pub mod terminal;

pub use amount::Amount;
pub use book::{Book, SharedBook};
pub use environment::Environment;
pub use error::{Error, ErrorKind, Result};
pub use problem::{Problem, ProblemKind};
/// The version of rusqlite that [`Book::from_connection`] takes.
pub use rusqlite;
pub use sources::record::{Role, UsageKind};
