//! Books what a harness's own meter shows beyond the per-request records, as `unitemised` entries.
//!
//! Readings are kept, and the entries are derived from them again whenever a reading or a record of the meter's family
//! arrives. So the result does not depend on the order of arrival, and an amount gives way when its records turn up.

mod excess;

use std::collections::{BTreeMap, BTreeSet};

use rusqlite::{Connection, OptionalExtension, params};

use super::entry::{Entry, Price};
use super::labels::{Stored, THIS_MACHINE};
use super::trail::Reason;
use super::versions;
use super::writer::Ledger;
use crate::book::sessions;
use crate::key::Key;
use crate::pricing::Tokens;
use crate::sources::batch::{Claim, Counts, Label};
use crate::sources::record::{Meter, Session};
use crate::{Error, Result, UsageKind};
use excess::{Reading, Record, Spend};

/// The families, by the start of their meter, that have new readings.
#[derive(Default)]
pub(crate) struct Meters(BTreeSet<i64>);

impl Meters {
    pub fn add(
        &mut self,
        connection: &Connection,
        machine: &str,
        source: &str,
        id: i64,
        session: &Session,
        meter: &Meter,
    ) -> Result<()> {
        let mut meter = meter.clone();
        meter.models.sort_by(|(a, _), (b, _)| a.cmp(b));
        // What was copied from before the meter started is not on it.
        meter.ancestors.retain(|(_, time)| *time >= meter.started);
        let key = Key::of(source)
            .and(&session.id)
            .and_number(meter.started as u64)
            .and(to_json(&meter.models)?);
        meter.started = join_undated(connection, id, meter.started)?;
        let mut insert = connection.prepare_cached(
            "INSERT OR IGNORE INTO meter (key, machine, session, started, reading) VALUES (?, ?, ?, ?, ?)",
        )?;
        if insert.execute(params![key, machine, id, meter.started, to_json(&meter)?])? == 0 {
            return Ok(());
        }
        let mut link = connection
            .prepare_cached("INSERT OR IGNORE INTO metered (session, started) VALUES (?, ?)")?;
        link.execute([id, meter.started])?;
        for (ancestor, _) in &meter.ancestors {
            link.execute([
                sessions::mentioned(connection, source, ancestor, session.project.as_deref())?,
                meter.started,
            ])?;
        }
        self.unsettle(meter.started);
        Ok(())
    }

    /// Has the next flush derive a family's entries again.
    pub fn unsettle(&mut self, started: i64) {
        self.0.insert(started);
    }
}

impl Meter {
    /// Reads a stored reading.
    pub(super) fn from_json(reading: &str) -> Result<Self> {
        let damaged = |cause: &dyn std::fmt::Display| {
            Error::data(format!("a meter reading is damaged: {cause}"))
        };
        let meter: Self = serde_json::from_str(reading).map_err(|cause| damaged(&cause))?;
        let is_plausible = meter.models.iter().all(|(_, tokens)| tokens.is_plausible());
        if is_plausible { Ok(meter) } else { Err(damaged(&"a count is above a trillion")) }
    }
}

/// Keeps a session's readings of an [unknown start](Meter::unknown_start) with its dated ones, whichever come first.
/// Gives the start to file this reading under.
fn join_undated(connection: &Connection, session: i64, started: i64) -> Result<i64> {
    let mut query = connection.prepare_cached(
        "SELECT started FROM metered d WHERE session = ?1 AND (started < 0) != (?2 < 0)
            AND EXISTS (SELECT 1 FROM meter m WHERE m.started = d.started AND m.session = ?1)",
    )?;
    let Some(other) = query.query_row([session, started], |row| row.get(0)).optional()? else {
        return Ok(started);
    };
    if started >= 0 {
        connection.execute("UPDATE meter SET started = ? WHERE started = ?", [started, other])?;
        connection
            .execute("DELETE FROM metered WHERE session = ? AND started = ?", [session, other])?;
    }
    Ok(started.max(other))
}

/// A stored reading.
struct Held {
    key: Key,
    machine: String,
    session: i64,
    source: String,
    meter: Meter,
}

impl Ledger<'_> {
    /// Derives again the entries of each family that has a new reading, or a session in `touched`.
    pub(super) fn settle_meters(&mut self, touched: &[i64]) -> Result<()> {
        let mut families = std::mem::take(&mut self.meters.0);
        if self.connection.prepare_cached("SELECT 1 FROM metered")?.exists([])? {
            let mut query = self
                .connection
                .prepare_cached("SELECT started FROM metered WHERE session = (SELECT coalesce(root, id) FROM session WHERE id = ?)")?;
            for session in touched {
                for started in query.query_map([session], |row| row.get::<_, i64>(0))? {
                    families.insert(started?);
                }
            }
        }
        let mut names = ModelNames::default();
        families.into_iter().try_for_each(|started| self.settle(started, &mut names))
    }

    /// Drops a machine's readings, and the entries of those that no other machine has.
    pub(super) fn forget_readings(&mut self, machine: &str) -> Result<()> {
        let mut delete = self
            .connection
            .prepare("DELETE FROM meter WHERE machine = ? RETURNING key, reading")?;
        let dropped: Vec<(Key, String)> =
            delete.query_map([machine], |row| row.try_into())?.collect::<rusqlite::Result<_>>()?;
        for (key, reading) in dropped {
            let meter = Meter::from_json(&reading)?;
            self.meters.unsettle(meter.started);
            if !self
                .connection
                .prepare_cached("SELECT 1 FROM meter WHERE key = ?")?
                .exists([key])?
            {
                for (model, _) in &meter.models {
                    let held = Entry::find(self.connection, key.and(model))?;
                    self.change(held.as_ref(), None, Some(Reason::Forgotten))?;
                }
            }
        }
        Ok(())
    }

    fn settle(&mut self, started: i64, names: &mut ModelNames) -> Result<()> {
        let held = readings(self.connection, started)?;
        let mut readings = Vec::new();
        let mut members = BTreeSet::new();
        for Held { key, session, source, meter, .. } in &held {
            let mut ancestors = Vec::new();
            for (name, _) in &meter.ancestors {
                ancestors.extend(sessions::find(self.connection, source, name)?);
            }
            members.extend(ancestors.iter().chain([session]));
            let mut total = Spend::default();
            meter
                .models
                .iter()
                .for_each(|(model, tokens)| total.add(names.bare(self, model), *tokens));
            let copied_until = meter.ancestors.iter().map(|(_, time)| *time).max();
            readings.push(Reading {
                key: *key,
                session: *session,
                time: meter.time,
                total,
                ancestors,
                copied_until,
            });
        }

        let mut records = Vec::new();
        let mut branches = BTreeMap::new();
        for member in members {
            let condition = "session IN (SELECT ?1 UNION ALL SELECT id FROM session WHERE root = ?1) AND time >= ?2";
            for entry in Entry::all(self.connection, condition, [member, started])? {
                let stored = self.labels.get(entry.label)?;
                if stored.label.kind != UsageKind::Unitemised {
                    let (model, is_main) =
                        (names.bare(self, &stored.label.model), entry.session == member);
                    records.push(Record {
                        session: member,
                        is_main,
                        time: entry.time,
                        model,
                        tokens: entry.counts.tokens,
                    });
                    branches.insert((member, entry.time), stored);
                }
            }
        }

        for (Held { key, machine, session, meter, .. }, mut excess) in
            held.iter().zip(excess::of_family(&readings, &records))
        {
            let before = branches
                .range((*session, i64::MIN)..=(*session, meter.time))
                .next_back()
                .map(|(_, stored)| stored);
            for (model, _) in &meter.models {
                let tokens = excess.take(names.bare(self, model));
                let branch = before.map(|stored| stored.label.branch.clone()).unwrap_or_default();
                let label = Label {
                    kind: UsageKind::Unitemised,
                    model: model.clone(),
                    branch,
                    ..Label::default()
                };
                let stored = Stored { machine: machine.clone(), label };
                self.book_excess(key.and(model), *session, meter.time, stored, tokens)?;
            }
        }
        Ok(())
    }

    fn book_excess(
        &mut self,
        key: Key,
        session: i64,
        time: i64,
        stored: Stored,
        mut tokens: Tokens,
    ) -> Result<()> {
        tokens.cache_write_1h = tokens.cache_write_1h.min(tokens.cache_write);
        let held = Entry::find(self.connection, key)?;
        if tokens == Tokens::default() {
            return self.change(held.as_ref(), None, Some(Reason::Itemised));
        }
        let counts = Counts { tokens, split_known: true, lower_bound: false };
        let label = self.labels.id_of(stored)?;
        let mut entry =
            Entry { key, session, claim: Claim::Own, label, time, counts, price: Price::default() };
        let quotes = versions::of(self.connection, key)?;
        entry.price = match &held {
            _ if !quotes.is_empty() => self.quoted_price(quotes, &entry, held)?,
            Some(held) if held.counts == counts => held.price,
            Some(held) => self.price_after(held, &entry)?,
            None => self.current_price(&entry)?,
        };
        let fell = held.is_some_and(|held| entry.price.amount < held.price.amount);
        self.change(held.as_ref(), Some(&entry), fell.then_some(Reason::Itemised))
    }
}

/// A meter and a response can spell one model differently, as on Bedrock. Each model gets one number here.
#[derive(Default)]
struct ModelNames {
    by_spelling: foldhash::HashMap<String, usize>,
    bare: Vec<String>,
}

impl ModelNames {
    fn bare(&mut self, ledger: &Ledger<'_>, spelling: &str) -> usize {
        if let Some(&number) = self.by_spelling.get(spelling) {
            return number;
        }
        let bare = ledger.prices.bare_id(spelling);
        let number = self.bare.iter().position(|known| *known == bare).unwrap_or(self.bare.len());
        self.bare.extend((number == self.bare.len()).then_some(bare));
        self.by_spelling.insert(spelling.to_owned(), number);
        number
    }
}

/// A family's readings. One that several machines have is this machine's, or else the first's by name.
fn readings(connection: &Connection, started: i64) -> Result<Vec<Held>> {
    let mut query = connection.prepare_cached(
        "SELECT m.key, m.machine, m.session, s.source, m.reading FROM meter m JOIN session s ON s.id = m.session
         WHERE m.started = ? ORDER BY m.key, m.machine != ?, m.machine",
    )?;
    let mut held = Vec::new();
    for row in query.query_map((started, THIS_MACHINE), |row| row.try_into())? {
        let (key, machine, session, source, reading): (_, _, _, _, String) = row?;
        held.push(Held { key, machine, session, source, meter: Meter::from_json(&reading)? });
    }
    held.dedup_by_key(|reading| reading.key);
    Ok(held)
}

fn to_json(value: &impl serde::Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(|cause| Error::data(cause.to_string()))
}
