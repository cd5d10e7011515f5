//! One row for each request: from `session.usage_record`, else from a reply and the database row that matches it.

use serde::{Deserialize, Serialize};

use super::events::Event;
use super::store::{Row, SKEW};
use crate::json::Json;
use crate::key::Key;
use crate::pricing::Tokens;
use crate::sources::record::Usage;
use crate::sources::sink::Sink;
use crate::sources::{looks_unique, request_key};

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Requests {
    /// The model in use, which older replies do not name.
    pub model: String,
    pub branch: String,
    /// Whether this run writes usage records, which say all that its other events do.
    pub has_records: bool,
    /// The last reply. One that comes in chunks is one request.
    last: Option<Key>,
    /// The database's rows, oldest first. Those that a reply has matched are taken out.
    #[serde(skip)]
    pub rows: Vec<(i64, Option<Row>)>,
}

/// From input, output, cache reads and cache writes, as logged: the first includes the last two.
pub(super) fn tokens([input, output, cache_read, cache_write]: [u64; 4]) -> Tokens {
    let input = input.saturating_sub(cache_read).saturating_sub(cache_write);
    Tokens { input, output, cache_read, cache_write, ..Tokens::default() }
}

pub(super) fn tokens_of(usage: Json<'_>) -> Tokens {
    tokens(
        usage
            .pick(["inputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens"])
            .map(Json::count),
    )
}

impl Requests {
    /// Books a usage record, and says what its output was.
    pub fn record(&mut self, event: &Event<'_>, out: &mut Sink<'_>) -> u64 {
        let usage = event.data.get("usage");
        self.has_records = true;
        let (key, tokens) = (key_of(usage).unwrap_or(event.key), tokens_of(usage));
        out.usage(self.usage(key, &usage.get("model").text(), tokens, event));
        tokens.output
    }

    /// Books a reply that has no usage record. Says what its output was, if it is another request than the last.
    pub fn reply(&mut self, event: &Event<'_>, out: &mut Sink<'_>) -> Option<u64> {
        if self.has_records {
            return None;
        }
        let [model, output, chunk] = event.data.pick(["model", "outputTokens", "chunkIndex"]);
        let key =
            key_of(event.data).or(self.last.filter(|_| chunk.natural() > 0)).unwrap_or(event.key);
        let is_new = self.last.replace(key) != Some(key);
        let (model, output) = (model.text(), output.count());
        match event.time.filter(|_| is_new).and_then(|time| self.take_row(time, output)) {
            Some(row) => out.usage(self.usage(key, &row.model, row.tokens, event)),
            None => {
                let tokens = Tokens { output, ..Tokens::default() };
                out.usage(Usage { lower_bound: true, ..self.usage(key, &model, tokens, event) });
            }
        }
        is_new.then_some(output)
    }

    pub fn compaction(&self, event: &Event<'_>, out: &mut Sink<'_>) {
        let used = event.data.get("compactionTokensUsed");
        if !self.has_records {
            let [input, output, cached] =
                used.pick(["input", "output", "cachedInput"]).map(Json::count);
            let counts = tokens_of(used).zip(tokens([input, output, cached, 0]), u64::max);
            out.usage(self.usage(event.key, &used.get("model").text(), counts, event));
        }
    }

    /// The nearest row in time that has this output, or any output if the reply states none.
    fn take_row(&mut self, time: i64, output: u64) -> Option<Row> {
        let first = self.rows.partition_point(|(written, _)| *written < time - SKEW);
        self.rows[first..]
            .iter_mut()
            .take_while(|(written, _)| *written <= time + SKEW)
            .filter(|(_, row)| {
                row.as_ref().is_some_and(|row| output == 0 || row.tokens.output == output)
            })
            .min_by_key(|(written, _)| written.abs_diff(time))?
            .1
            .take()
    }

    fn usage<'a>(
        &'a self,
        key: Key,
        model: &'a str,
        tokens: Tokens,
        event: &Event<'_>,
    ) -> Usage<'a> {
        let model = if model.is_empty() { &self.model } else { model };
        Usage { key, time: event.time, model, branch: &self.branch, tokens, ..Usage::default() }
    }
}

fn key_of(holder: Json<'_>) -> Option<Key> {
    let id = holder.get("apiCallId").bytes();
    looks_unique(&id).then(|| request_key(&id))
}
