//! The three tables, and the order in which their rules apply to an id.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::card::Card;
use super::ids::{self, Decoration, Spelling};
use super::limits::Precision;
use super::litellm::Catalogue;
use super::model::{ModelPrices, Period};
use super::rules::{INPUT, OUTPUT, PriceFile, Rule};
use crate::Result;

const BUILTIN: &str = include_str!("prices.json");

/// Prices for every known model: the user's overrides, then the built-in list prices, then
/// LiteLLM's for models that neither has. Cloning it is cheap.
///
/// ```
/// use tallybook::pricing::{PriceTable, Request, Tokens};
///
/// let table = PriceTable::builtin()
///     .with_overrides(r#"{"models": [{"match": "claude-*", "discount_percent": 10}]}"#)?;
/// let tokens = Tokens { input: 1_000_000, ..Tokens::default() };
/// let cost = table.model("claude-opus-5.5").price(&Request { tokens, ..Request::default() });
/// assert_eq!(cost, Some("3.6".parse()?));
/// # Ok::<(), tallybook::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct PriceTable {
    overrides: Arc<PriceFile>,
    builtin: Arc<PriceFile>,
    litellm: Arc<Catalogue>,
}

/// The table that a rule is in. A later one is matched before an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TableKind {
    /// LiteLLM's price file.
    Litellm,
    /// The list prices that come with the library.
    Builtin,
    /// The user's `pricing.json`.
    Overrides,
}

/// A rule that matches an id.
pub(super) struct Match<'a> {
    pub rule: &'a Rule,
    pub table: TableKind,
    /// Its place in its file, from 0.
    pub index: usize,
    /// The id or pattern that matched.
    pub key: &'a str,
    /// Which of the id's spellings it matched.
    spelling: usize,
}

/// An id's spellings, and the rules that match them with the weakest first.
pub(super) struct Resolved<'a> {
    spellings: Vec<Spelling>,
    matches: Vec<Match<'a>>,
}

impl PriceTable {
    /// The list prices that come with the library.
    pub fn builtin() -> Self {
        let builtin = PriceFile::parse(BUILTIN).expect("the tests load the built-in prices");
        Self { builtin: Arc::new(builtin), ..Self::empty() }
    }

    /// A table that prices nothing, so that overrides can stand alone.
    pub fn empty() -> Self {
        Self { overrides: Arc::default(), builtin: Arc::default(), litellm: Arc::default() }
    }

    /// Takes the text of a `pricing.json` as the overrides, in place of any before.
    ///
    /// # Errors
    ///
    /// `InvalidData`, with the line and column or the entry and field, if the text has a mistake
    /// or so many decimals that an amount could need rounding.
    pub fn with_overrides(self, json: &str) -> Result<Self> {
        Self { overrides: Arc::new(PriceFile::parse(json)?), ..self }.checked()
    }

    /// Takes the text of LiteLLM's `model_prices_and_context_window.json` for the models that
    /// nothing else prices. Its rates are rounded, half to even, to six decimals per million.
    ///
    /// # Errors
    ///
    /// `InvalidData`, with the line and column or the entry and field, if the text has a mistake.
    pub fn with_litellm(self, json: &str) -> Result<Self> {
        Self { litellm: Arc::new(Catalogue::parse(json)?), ..self }.checked()
    }

    /// Sixteen hex digits that change when any price does. Layout and notes do not count.
    pub fn fingerprint(&self) -> String {
        let prices = (&*self.overrides, &*self.builtin, &self.litellm.rules);
        let json = serde_json::to_vec(&prices).expect("every map here has text keys");
        format!("{:016x}", xxh3_64(&json))
    }

    /// Every price of the model that `id` names. An unknown id gives prices that price nothing.
    pub fn model(&self, id: &str) -> ModelPrices {
        let resolved = self.resolve(id);
        let spans = resolved.matches.iter().map(|found| found.rule.span_ms());
        let mut changes: BTreeSet<_> = spans.flat_map(|span| [span.start, span.end]).collect();
        changes.remove(&i64::MAX);
        let period = |start| Period::new(start, &resolved.card(&resolved.in_force(start)));
        ModelPrices::new(changes.into_iter().map(period).collect())
    }

    /// The id with its aliases followed and its wrappers off.
    pub(crate) fn bare_id(&self, id: &str) -> String {
        self.resolve(id).bare_id().to_owned()
    }

    fn checked(self) -> Result<Self> {
        let overrides = Precision::of_file(&self.overrides)?;
        let mut builtin = Precision::default();
        self.builtin
            .models
            .iter()
            .try_for_each(|rule| builtin.admit("the built-in table", rule))?;
        overrides.check_with(&builtin)?;
        overrides.check_with(&self.litellm.precision)?;
        Ok(self)
    }

    pub(super) fn resolve(&self, id: &str) -> Resolved<'_> {
        let mut spellings = ids::spellings(id);
        follow_alias(&self.overrides, &mut spellings);
        follow_alias(&self.builtin, &mut spellings);

        let mut matches = matches_in(&self.builtin, TableKind::Builtin, &spellings);
        if matches.is_empty() {
            matches.extend(spellings.iter().enumerate().find_map(|(spelling, name)| {
                let (key, rule) = self.litellm.find(&name.text)?;
                Some(Match { rule, table: TableKind::Litellm, index: 0, key, spelling })
            }));
        }
        matches.extend(matches_in(&self.overrides, TableKind::Overrides, &spellings));
        Resolved { spellings, matches }
    }
}

impl<'a> Resolved<'a> {
    /// The id with its aliases followed and its wrappers off.
    pub fn bare_id(&self) -> &str {
        self.spellings.last().map_or("", |spelling| &spelling.text)
    }

    /// The rules that apply at an instant, the weakest first.
    pub fn in_force(&self, time_ms: i64) -> Vec<&Match<'a>> {
        let mut found: Vec<_> =
            self.matches.iter().filter(|found| found.rule.span_ms().contains(&time_ms)).collect();
        let overridden = |kind: usize| {
            found.iter().any(|m| m.table == TableKind::Overrides && m.rule.rates()[kind].is_some())
        };
        if overridden(INPUT) && overridden(OUTPUT) {
            found.retain(|found| found.table != TableKind::Litellm);
        }
        // A rule for `us.model` lies over the surcharged rates of `model`.
        found.sort_by_key(|found| self.decorations(found.spelling).count());
        found
    }

    pub fn card(&self, in_force: &[&Match<'a>]) -> Card<'a> {
        let mut card = Card::default();
        let mut applied = 0;
        for found in in_force {
            for decoration in self.decorations(found.spelling).skip(applied) {
                card.decorate(decoration);
                applied += 1;
            }
            card.apply(found.rule);
        }
        self.decorations(0).skip(applied).for_each(|decoration| card.decorate(decoration));
        card
    }

    /// The price-changing wrappers in one spelling, the innermost first.
    fn decorations(&self, spelling: usize) -> impl Iterator<Item = Decoration> {
        self.spellings[spelling..].iter().rev().filter_map(|spelling| spelling.decoration)
    }
}

/// Replaces what follows the first spelling that is an alias with the spellings of its target.
fn follow_alias(file: &PriceFile, spellings: &mut Vec<Spelling>) {
    let hit = spellings.iter().enumerate().find_map(|(at, spelling)| {
        let (_, target) = file.aliases.iter().find(|(id, _)| ids::same(id, &spelling.text))?;
        Some((at, target))
    });
    if let Some((at, target)) = hit {
        spellings.truncate(at + 1);
        spellings[at].decoration = None;
        spellings.extend(ids::spellings(target));
    }
}

/// A file's rules that match, the weakest first. An exact id beats a pattern, a fuller spelling
/// beats a barer one, and an earlier pattern beats a later one. Among rules for the same id or
/// pattern the latest `from` wins, then the earliest `until`, then the first in the file.
fn matches_in<'a>(file: &'a PriceFile, table: TableKind, names: &[Spelling]) -> Vec<Match<'a>> {
    let mut patterns: Vec<&str> = Vec::new();
    let mut ranked = Vec::new();
    for (index, rule) in file.models.iter().enumerate() {
        for key in &rule.ids {
            let Some(spelling) = matching_spelling(key, names) else { continue };
            let rank = if key.contains('*') {
                let first_use = patterns.iter().position(|seen| seen == key);
                patterns.push(key);
                names.len() + first_use.unwrap_or(patterns.len() - 1)
            } else {
                spelling
            };
            let span = rule.span_ms();
            let strength = (Reverse(rank), span.start, Reverse(span.end), Reverse(index));
            ranked.push((strength, Match { rule, table, index, key, spelling }));
        }
    }
    ranked.sort_by_key(|(strength, _)| *strength);
    ranked.into_iter().map(|(_, found)| found).collect()
}

/// The barest spelling that an id or pattern matches.
fn matching_spelling(key: &str, spellings: &[Spelling]) -> Option<usize> {
    if !key.contains('*') {
        return spellings.iter().rposition(|spelling| ids::same(key, &spelling.text));
    }
    // A dot is a dash only in the bare id, or `gpt-5.2*` would catch `gpt-5-2025-08-07`.
    let bare = spellings.last()?.text.replace('.', "-");
    if ids::fits(&key.replace('.', "-"), &bare) {
        return Some(spellings.len() - 1);
    }
    spellings.iter().rposition(|spelling| ids::fits(key, &spelling.text))
}
