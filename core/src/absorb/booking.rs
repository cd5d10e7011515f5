//! What every reading of a log writes, whether or not text is kept: its session, its usage and its cursor.

use rusqlite::Connection;

use super::cursors::{Cursors, Scope};
use super::pipeline::Job;
use crate::book::sessions;
use crate::ledger::Ledger;
use crate::pricing::PriceTable;
use crate::sources::batch::Batch;
use crate::{Book, Result};

/// Writes inside the caller's transaction. Call [`Booking::flush`] before committing.
pub(super) struct Booking<'a> {
    connection: &'a Connection,
    pub ledger: Ledger<'a>,
    cursors: Cursors,
    /// How many ledger rows are new.
    pub added: u64,
}

impl<'a> Booking<'a> {
    pub fn new(book: &'a Book, prices: &'a PriceTable) -> Self {
        let (ledger, cursors) = (Ledger::new(book, prices), Cursors::default());
        Self { connection: &book.connection, ledger, cursors, added: 0 }
    }

    /// Books a batch's usage, and returns the row of its session unless it has none.
    pub fn take(&mut self, job: &Job<'_>, batch: &Batch) -> Result<Option<i64>> {
        let Batch { session, items, usage, meters, .. } = batch;
        if session.id.is_empty() && items.is_empty() && usage.is_empty() && meters.is_empty() {
            return Ok(None);
        }
        let session = sessions::save(self.connection, job.source.name(), session)?;
        self.added += self.ledger.observe(job.source.name(), session, batch)?;
        Ok(Some(session))
    }

    /// Notes that a log has been read to its end.
    pub fn end(
        &mut self,
        job: &Job<'_>,
        scope: Scope,
        session: Option<i64>,
        resume: Option<&str>,
    ) -> Result<()> {
        self.cursors.save(self.connection, scope, job.source, job.log, session, resume)
    }

    pub fn flush(&mut self) -> Result<()> {
        self.cursors.flush(self.connection)?;
        self.ledger.flush()
    }
}
