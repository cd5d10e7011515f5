//! The cost ledger: one entry for each request, and reports that add them up.

pub(crate) mod cached_totals;
mod entry;
mod grouping;
mod labels;
mod meters;
mod report;
mod spreadsheet;
mod tally;
mod unpriced;
mod writer;

pub use grouping::{By, Group};
pub use report::{CostOptions, CostReport, CostRow, Totals, Unpriced};
pub(crate) use writer::Ledger;
