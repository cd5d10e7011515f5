//! Gives entries that had no price the one that has since become known.

use super::entry::Entry;
use super::versions;
use super::writer::Ledger;
use crate::pricing::PriceTable;
use crate::{Book, Result};

impl Book {
    /// Does nothing, and takes no lock, unless the prices differ from those last tried and some entry is unpriced.
    pub(crate) fn price_the_unpriced(&self, prices: &PriceTable) -> Result<()> {
        let due = "SELECT 1 FROM tally WHERE unpriced > 0 AND NOT EXISTS (SELECT 1 FROM setting WHERE name = 'prices_tried' AND value = ?)";
        if !self.connection.prepare_cached(due)?.exists([prices.fingerprint()])?
            || self.connection.is_readonly(rusqlite::MAIN_DB)?
        {
            return Ok(());
        }
        let transaction = self.write()?;
        let mut ledger = Ledger::new(self, prices);
        let sessions = transaction
            .prepare("SELECT DISTINCT session FROM tally WHERE unpriced > 0")?
            .query_map([], |row| row.get(0))?
            .collect::<rusqlite::Result<Vec<i64>>>()?;
        for session in sessions {
            for held in Entry::all(&transaction, "session = ? AND amount IS NULL", [session])? {
                let priced = Entry { price: ledger.current_price(&held)?, ..held };
                ledger.change(Some(&held), Some(&priced), None)?;
            }
        }
        versions::revise(&transaction, |held| {
            held.price.amount.is_none().then(|| ledger.priced_if_not(*held)).transpose()
        })?;
        ledger.flush()?;
        transaction.execute(
            "INSERT OR REPLACE INTO setting (name, value) VALUES ('prices_tried', ?)",
            [prices.fingerprint()],
        )?;
        Ok(transaction.commit()?)
    }
}
