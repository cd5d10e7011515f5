//! What many entries have in common, stored once, with the prices that go with it.

use std::rc::Rc;

use foldhash::HashMap;
use rusqlite::{Connection, params};

use super::entry::Entry;
use crate::pricing::{ModelPrices, PriceTable, Request};
use crate::sources::batch::Label;
use crate::{Result, UsageKind};

/// The machine of every entry that was not merged in.
pub(crate) const THIS_MACHINE: &str = "local";
/// The unit of every amount that a price table gives.
pub(crate) const DOLLARS: &str = "USD";

/// A label as the book has it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Stored {
    pub machine: String,
    pub label: Label,
}

impl Stored {
    pub fn unit(&self) -> &str {
        if self.label.unit.is_empty() { DOLLARS } else { &self.label.unit }
    }

    /// What decides the price of an entry with this label.
    pub fn request(&self, entry: &Entry) -> Request<'_> {
        let Label { kind, speed, region, .. } = &self.label;
        let aggregate = matches!(kind, UsageKind::HighWater | UsageKind::Unitemised);
        Request { time_ms: entry.time, tokens: entry.counts.tokens, speed, region, aggregate }
    }
}

/// Every label in the book, by id.
pub(super) fn load(connection: &Connection) -> Result<HashMap<i64, Rc<Stored>>> {
    let mut query = connection.prepare_cached(
        "SELECT id, machine, kind, model, speed, region, branch, unit FROM label",
    )?;
    let rows = query.query_map([], |row| {
        let (id, machine, kind, model, speed, region, branch, unit) = row.try_into()?;
        Ok((
            id,
            Rc::new(Stored { machine, label: Label { kind, model, speed, region, branch, unit } }),
        ))
    })?;
    Ok(rows.collect::<rusqlite::Result<_>>()?)
}

/// Labels are never changed or deleted, so what is remembered here holds across commits.
pub(super) struct Labels<'a> {
    connection: &'a Connection,
    table: &'a PriceTable,
    by_id: HashMap<i64, Rc<Stored>>,
    ids: HashMap<Stored, i64>,
    /// Those of this machine, which an import asks for with every log.
    local: HashMap<Label, i64>,
    prices: HashMap<String, Rc<ModelPrices>>,
    priced: HashMap<i64, (Rc<Stored>, Rc<ModelPrices>)>,
}

impl<'a> Labels<'a> {
    pub fn new(connection: &'a Connection, table: &'a PriceTable) -> Self {
        let (by_id, ids, local, prices, priced) = Default::default();
        Self { connection, table, by_id, ids, local, prices, priced }
    }

    pub fn id_of(&mut self, stored: Stored) -> Result<i64> {
        if let Some(&id) = self.ids.get(&stored) {
            return Ok(id);
        }
        let Stored { machine, label: Label { kind, model, speed, region, branch, unit } } = &stored;
        let id = self
            .connection
            .prepare_cached(
                "INSERT INTO label (machine, kind, model, speed, region, branch, unit) VALUES (?, ?, ?, ?, ?, ?, ?)
                 ON CONFLICT DO UPDATE SET unit = unit RETURNING id",
            )?
            .query_row(params![machine, kind, model, speed, region, branch, unit], |row| row.get(0))?;
        self.by_id.insert(id, Rc::new(stored.clone()));
        self.ids.insert(stored, id);
        Ok(id)
    }

    pub fn local_id_of(&mut self, label: &Label) -> Result<i64> {
        if let Some(&id) = self.local.get(label) {
            return Ok(id);
        }
        let id = self.id_of(Stored { machine: THIS_MACHINE.to_owned(), label: label.clone() })?;
        self.local.insert(label.clone(), id);
        Ok(id)
    }

    pub fn get(&mut self, id: i64) -> Result<Rc<Stored>> {
        if !self.by_id.contains_key(&id) {
            self.by_id = load(self.connection)?;
        }
        self.by_id.get(&id).cloned().ok_or_else(|| rusqlite::Error::QueryReturnedNoRows.into())
    }

    /// A label with its model's prices.
    pub fn priced(&mut self, id: i64) -> Result<&(Rc<Stored>, Rc<ModelPrices>)> {
        if !self.priced.contains_key(&id) {
            let stored = self.get(id)?;
            let model = &stored.label.model;
            let prices = Rc::clone(
                self.prices
                    .entry(model.clone())
                    .or_insert_with(|| Rc::new(self.table.model(model))),
            );
            self.priced.insert(id, (stored, prices));
        }
        Ok(&self.priced[&id])
    }
}
