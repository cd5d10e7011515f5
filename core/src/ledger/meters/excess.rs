//! The arithmetic of one family of meters: a session, its resumes and its forks, which all inherit one running total.
//!
//! Where the evidence is incomplete, the answer errs low. It then rises as the rest arrives.

use std::collections::BTreeMap;

use crate::key::Key;
use crate::pricing::Tokens;

/// Tokens by model.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Spend(BTreeMap<usize, Tokens>);

pub(super) struct Reading {
    pub key: Key,
    pub session: i64,
    pub time: i64,
    pub total: Spend,
    /// The sessions that this one copied requests from, and the time of the last.
    pub ancestors: Vec<i64>,
    pub copied_until: Option<i64>,
}

/// An itemised entry of the family.
pub(super) struct Record {
    /// The session, or for a subagent the one that started it.
    pub session: i64,
    pub is_main: bool,
    pub time: i64,
    pub model: usize,
    pub tokens: Tokens,
}

/// For each reading, what it shows that no record, earlier reading or ancestor accounts for.
pub(super) fn of_family(readings: &[Reading], records: &[Record]) -> Vec<Spend> {
    let mut order: Vec<_> = (0..readings.len()).collect();
    order
        .sort_by_cached_key(|&at| (readings[at].time, readings[at].total.size(), readings[at].key));
    let covered: Vec<_> = readings.iter().map(|reading| own_records(reading, records)).collect();

    let mut excess = vec![Spend::default(); readings.len()];
    // For each session: what its meter started from, and the most excess that it has shown.
    let mut sessions: BTreeMap<i64, (Spend, Spend)> = BTreeMap::new();
    for (place, &at) in order.iter().enumerate() {
        let reading = &readings[at];
        let unrecorded = reading.total.less(&covered[at]);
        let (inherited, shown) = sessions.entry(reading.session).or_insert_with(|| {
            // A fork starts from a reading of its original, or of a fork in between that made no recorded request.
            let origins = (0..readings.len()).filter(|&other| {
                let is_silent =
                    order[..place].contains(&other) && covered[other] == Spend::default();
                (reading.ancestors.contains(&readings[other].session) || is_silent)
                    && reading.copied_until.is_some_and(|until| until <= readings[other].time)
                    && readings[other].total.fits_in(&unrecorded)
            });
            let inherited = origins
                .map(|other| &readings[other].total)
                .max_by_key(|total| total.size())
                .cloned()
                .unwrap_or_else(|| {
                    // That reading is unknown, so anything that the family had spent by then may be part of this one.
                    let mut spent = Spend::of(records.iter().filter(|record| {
                        record.session != reading.session && record.time <= reading.time
                    }));
                    order[..place]
                        .iter()
                        .flat_map(|&earlier| &excess[earlier].0)
                        .for_each(|(model, tokens)| spent.add(*model, *tokens));
                    unrecorded.less(&unrecorded.less(&spent))
                });
            (inherited, Spend::default())
        });
        // A crash can leave records that no reading counts, so the excess may seem to fall. What was shown stays.
        for (model, more) in unrecorded.less(inherited).less(shown).0 {
            shown.add(model, more);
            excess[at].add(model, more);
        }
    }
    excess
}

/// The session's own requests that a reading counts. A subagent can outlast the main thread's last record, so they are
/// all those before the main thread next spoke.
fn own_records(reading: &Reading, records: &[Record]) -> Spend {
    let own = || records.iter().filter(|record| record.session == reading.session);
    let resumed = own()
        .filter(|record| record.is_main && record.time > reading.time)
        .map(|record| record.time)
        .min();
    Spend::of(own().filter(|record| resumed.is_none_or(|resumed| record.time < resumed)))
}

impl Spend {
    pub fn add(&mut self, model: usize, tokens: Tokens) {
        let sum = self.0.entry(model).or_default();
        *sum = sum.zip(tokens, u64::saturating_add);
    }

    pub fn take(&mut self, model: usize) -> Tokens {
        self.0.remove(&model).unwrap_or_default()
    }

    fn of<'a>(records: impl Iterator<Item = &'a Record>) -> Self {
        let mut spend = Self::default();
        records.for_each(|record| spend.add(record.model, record.tokens));
        spend
    }

    /// What is left after `other`. Tokens of a model that this lacks may be here under another name, such as a
    /// gateway's alias, so they are taken from the rest, largest first.
    fn less(&self, other: &Self) -> Self {
        let strangers = other.0.iter().filter(|(model, _)| !self.0.contains_key(model));
        let mut unplaced = strangers
            .fold(Tokens::default(), |sum, (_, tokens)| sum.zip(*tokens, u64::saturating_add));
        let left = |(model, tokens): (&usize, &Tokens)| {
            (
                *model,
                tokens.zip(other.0.get(model).copied().unwrap_or_default(), u64::saturating_sub),
            )
        };
        let mut left: Vec<_> = self.0.iter().map(left).collect();
        left.sort_by_key(|(_, tokens)| std::cmp::Reverse(size(tokens)));
        for (_, tokens) in &mut left {
            (*tokens, unplaced) = (
                tokens.zip(unplaced, u64::saturating_sub),
                unplaced.zip(*tokens, u64::saturating_sub),
            );
        }
        Self(left.into_iter().collect())
    }

    fn fits_in(&self, other: &Self) -> bool {
        self.0.iter().all(|(model, tokens)| {
            tokens.zip(other.0.get(model).copied().unwrap_or_default(), u64::min) == *tokens
        })
    }

    fn size(&self) -> u128 {
        self.0.values().map(size).sum()
    }
}

fn size(tokens: &Tokens) -> u128 {
    [tokens.input, tokens.output, tokens.cache_read, tokens.cache_write, tokens.web_searches]
        .map(u128::from)
        .iter()
        .sum()
}
