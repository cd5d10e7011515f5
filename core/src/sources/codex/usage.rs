//! One row for each request, from `token_usage_record`, from `token_count`, or from both.
//!
//! A fork may copy either form without the other, and restamps what it copies. So both forms get the same key: the
//! turn and the request's counts. Without a turn id, a record is known by its response id and a count by its running total.

use serde::{Deserialize, Serialize};

use super::rollout::Line;
use crate::json::Json;
use crate::key::Key;
use crate::pricing::Tokens;
use crate::sources::record::{Origin, Usage};
use crate::sources::sink::Sink;
use crate::sources::{looks_unique, request_key};

/// How many requests back a twin or a look-alike is remembered.
const MEMORY: usize = 8;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Requests {
    model: String,
    tier: String,
    branch: String,
    turn: Option<Key>,
    /// The id of the turn, where that is too plain to be unique.
    plain_turn: String,
    /// The running totals of the last few `token_count` events.
    totals: Vec<Vector>,
    opening: Opening,
    responses: Vec<Key>,
    /// Requests seen in one form only, and whether that was the record.
    unpaired: Vec<(Key, bool)>,
    /// Recent keys, each with how often it was used.
    used: Vec<(Key, u64)>,
}

/// What a `token_count` that comes before any answer can be.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) enum Opening {
    /// A request. Every file comes to this once something has been answered in it.
    #[default]
    Own,
    /// The first request of a copy, or the original's last one restated.
    Fork,
    /// Only a restatement, since the history is in another file.
    Reference,
}

/// Input, cached input, cache writes and output, as logged: the first includes the next two.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct Vector([u64; 4]);

impl Vector {
    fn of(usage: Json<'_>) -> Self {
        Self(
            usage
                .pick([
                    "input_tokens",
                    "cached_input_tokens",
                    "cache_write_input_tokens",
                    "output_tokens",
                ])
                .map(Json::count),
        )
    }

    /// Cache writes are left out, since an older version drops them when it copies a line.
    fn digest(self) -> Key {
        let [input, cached, _, output] = self.0;
        Key::default().and_number(input).and_number(cached).and_number(output)
    }

    /// What was added since `earlier`. A total that fell has started again.
    fn since(self, earlier: Self) -> Self {
        if self.0[0] < earlier.0[0] {
            self
        } else {
            Self(std::array::from_fn(|at| self.0[at].saturating_sub(earlier.0[at])))
        }
    }

    fn tokens(self) -> Tokens {
        let [input, cache_read, cache_write, output] = self.0;
        let input = input.saturating_sub(cache_read).saturating_sub(cache_write);
        Tokens { input, output, cache_read, cache_write, ..Tokens::default() }
    }
}

impl Requests {
    pub fn new(branch: String, opening: Opening) -> Self {
        Self { branch, opening, ..Self::default() }
    }

    pub fn may_restate(&self) -> bool {
        self.opening != Opening::Own
    }

    pub fn note_response(&mut self) {
        self.opening = Opening::Own;
    }

    /// Answers whether this is another turn than the last.
    pub fn enter_turn(&mut self, turn: Key) -> bool {
        self.turn.replace(turn) != Some(turn)
    }

    pub fn context(&mut self, context: Json<'_>) {
        if self.turn.is_none() {
            self.plain_turn = context.get("turn_id").text().into();
        }
        self.take_named(context);
    }

    /// Settings with no tier mean the default one, whereas a turn's context may just not mention it.
    pub fn settings(&mut self, settings: Json<'_>) {
        self.tier.clear();
        self.take_named(settings);
    }

    fn take_named(&mut self, settings: Json<'_>) {
        let [model, tier] = settings.pick(["model", "service_tier"]);
        self.model = model.string().unwrap_or_else(|| self.model.clone());
        if tier.exists() {
            self.tier = tier.text().into();
        }
    }

    pub fn record(&mut self, line: &Line<'_>, out: &mut Sink<'_>) {
        let [response, turn, thread, model, tier, usage] = line.payload.pick([
            "response_id",
            "turn_id",
            "thread_id",
            "model",
            "service_tier",
            "usage",
        ]);
        let (vector, turn) = (Vector::of(usage), turn.bytes());
        let identity = request_key(&response.bytes()).and(vector.digest());
        self.note_response();
        if response.exists() && self.responses.contains(&identity) {
            return;
        }
        remember(&mut self.responses, identity);
        if self.pairs(vector, true) {
            return;
        }
        let provided = looks_unique(&response.bytes()).then(|| request_key(&response.bytes()));
        let key = match (looks_unique(&turn).then(|| Key::of(&turn)).or(self.turn), provided) {
            (Some(turn), _) => self.numbered(turn.and(vector.digest())),
            (None, Some(key)) => key,
            (None, None) => self.numbered(line.family.and(&turn).and(identity)),
        };
        let (thread, model, tier) = (thread.text(), model.text(), tier.text());
        let mut usage = self.usage(key, vector, line);
        usage.alias = provided.filter(|&provided| provided != key);
        usage.origin = if thread.is_empty() { usage.origin } else { Origin::Named(&thread) };
        usage.model = if model.is_empty() { usage.model } else { &model };
        usage.speed = if tier.is_empty() { usage.speed } else { &tier };
        out.usage(usage);
    }

    pub fn count(&mut self, line: &Line<'_>, out: &mut Sink<'_>) {
        let [logged_total, last] =
            line.payload.get("info").pick(["total_token_usage", "last_token_usage"]);
        if !logged_total.exists() && !last.exists() {
            return;
        }
        let total = Vector::of(logged_total.or(last));
        let earlier = self.totals.last().copied();
        let vector =
            if last.exists() { Vector::of(last) } else { total.since(earlier.unwrap_or_default()) };
        let restated = match std::mem::take(&mut self.opening) {
            Opening::Own => false,
            Opening::Fork => total != vector,
            Opening::Reference => true,
        };
        let is_same = |seen: &Vector| seen.digest() == total.digest();
        if earlier.as_ref().is_some_and(is_same) {
            return;
        }
        // Two programs that resumed one thread take turns in its file, and each repeats its own total.
        if total == vector {
            self.totals.clear();
        } else if self.totals.iter().any(is_same) {
            return;
        }
        remember(&mut self.totals, total);
        if restated || self.pairs(vector, false) {
            return;
        }
        let scope =
            self.turn.unwrap_or_else(|| line.family.and(&self.plain_turn).and(total.digest()));
        let key = self.numbered(scope.and(vector.digest()));
        out.usage(self.usage(key, vector, line));
    }

    /// Takes only the running total of a copied `token_count` that has lost its turn, and so its key.
    pub fn pass(&mut self, line: &Line<'_>) {
        let total = line.payload.get("info").get("total_token_usage");
        if total.exists() {
            remember(&mut self.totals, Vector::of(total));
            self.note_response();
        }
    }

    /// Whether the other form of this request has been counted.
    fn pairs(&mut self, vector: Vector, is_record: bool) -> bool {
        let twin = self.unpaired.iter().rposition(|&seen| seen == (vector.digest(), !is_record));
        match twin {
            Some(place) => drop(self.unpaired.remove(place)),
            None => remember(&mut self.unpaired, (vector.digest(), is_record)),
        }
        twin.is_some()
    }

    /// Tells apart two requests of one turn that have the same counts.
    fn numbered(&mut self, key: Key) -> Key {
        let uses = self.used.iter().rfind(|(used, _)| *used == key).map_or(0, |(_, uses)| uses + 1);
        remember(&mut self.used, (key, uses));
        key.and_number(uses)
    }

    fn usage(&self, key: Key, vector: Vector, line: &Line<'_>) -> Usage<'_> {
        Usage {
            key,
            time: line.time,
            model: &self.model,
            speed: &self.tier,
            branch: &self.branch,
            tokens: vector.tokens(),
            split_known: true,
            origin: if line.inherited { Origin::Copied(None) } else { Origin::Unsaid },
            ..Usage::default()
        }
    }
}

fn remember<T>(recent: &mut Vec<T>, item: T) {
    if recent.len() == MEMORY {
        recent.remove(0);
    }
    recent.push(item);
}
