//! Requests, web searches and meter readings.

use serde::{Deserialize, Serialize};

use super::transcript::message_key;
use crate::json::Json;
use crate::key::Key;
use crate::pricing::Tokens;
use crate::sources::record::{Meter, Origin, Usage, UsageKind};
use crate::sources::sink::Sink;
use crate::sources::{looks_unique, request_key};

/// One line of a response.
pub(super) struct Response<'a> {
    pub message: Json<'a>,
    /// The line's own key.
    pub record: Key,
    pub uuid: Json<'a>,
    pub timestamp: Json<'a>,
    pub parent: Json<'a>,
    pub request: Json<'a>,
    pub branch: Json<'a>,
    pub time: Option<i64>,
    pub origin: Origin<'a>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Requests {
    /// The last line of the latest response, after those of a few others whose ids are not unique.
    open: Vec<LastLine>,
    /// Calls of the WebSearch tool that have no result yet.
    searches: Vec<Search>,
    ancestors: Vec<(String, i64)>,
    /// The time of the latest request. Timestamps can step back, and a meter must not be dated before what it counts.
    latest: Option<i64>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct LastLine {
    /// The key that the line was counted under.
    key: Key,
    id: Key,
    unique: bool,
    request: Option<Key>,
    record: Key,
    tokens: Tokens,
    finished: bool,
}

#[derive(Serialize, Deserialize)]
struct Search {
    call: String,
    model: String,
    branch: String,
    made_by: Option<String>,
}

/// More calls than this are never open at once, so an older one was abandoned.
const OPEN_SEARCHES: usize = 64;
/// How many responses can have their lines mixed, as inline subagents do.
const OPEN_RESPONSES: usize = 8;

impl Requests {
    /// Whether `user` records matter: for a search's result, or for the prompt that ends a response with no id of its own.
    pub fn awaits_user(&self) -> bool {
        !self.searches.is_empty() || self.open.iter().any(|last| !last.unique)
    }

    pub fn user(&mut self, record: Json<'_>, time: Option<i64>, out: &mut Sink<'_>) {
        if !self.awaits_user() {
            return;
        }
        let [message, meta, sidechain] = record.pick(["message", "isMeta", "isSidechain"]);
        let has_result =
            message.get("content").items().any(|block| block.get("type").is("tool_result"));
        if !has_result && !meta.is_true() && !sidechain.is_true() {
            self.open.retain(|last| last.unique);
        }
        self.searches(record, time, out);
    }

    pub fn response(&mut self, line: &Response<'_>, out: &mut Sink<'_>) {
        let [id, model, usage, stop_reason, content] =
            line.message.pick(["id", "model", "usage", "stop_reason", "content"]);
        let (model, branch) = (model.text(), line.branch.text());
        let made_by = match line.origin {
            Origin::Named(session) => Some(session),
            _ => None,
        };
        if let Some(session) = made_by {
            self.ancestors.retain(|(ancestor, _)| ancestor != session);
            self.ancestors.push((session.to_owned(), line.time.unwrap_or(0)));
        }
        for block in content.items().filter(|block| block.get("name").is("WebSearch")) {
            if self.searches.len() == OPEN_SEARCHES {
                self.searches.remove(0);
            }
            let (call, made_by) = (block.get("id").text().into_owned(), made_by.map(str::to_owned));
            self.searches.push(Search {
                call,
                model: model.to_string(),
                branch: branch.to_string(),
                made_by,
            });
        }

        let (tokens, split_known) = tokens_of(usage);
        if tokens == Tokens::default() {
            return;
        }
        self.latest = self.latest.max(line.time);
        let finished = stop_reason.exists();
        let key = self.key_of(line, &id.bytes(), tokens, finished);
        let [speed, tier, region, iterations] =
            usage.pick(["speed", "service_tier", "inference_geo", "iterations"]);
        // Anthropic's priority tier is a capacity commitment with no list price of its own.
        let speed = if tier.is("batch") { tier.text() } else { speed.text() };
        let request = Usage {
            key,
            time: line.time,
            model: &model,
            speed: &speed,
            region: &region.text(),
            branch: &branch,
            tokens,
            split_known,
            lower_bound: !finished,
            origin: line.origin,
            ..Usage::default()
        };
        out.usage(request);
        for (place, advice) in
            iterations.items().filter(|step| step.get("type").is("advisor_message")).enumerate()
        {
            let (tokens, split_known) = tokens_of(advice);
            let (key, model) =
                (key.and("advisor").and_number(place as u64), advice.get("model").text());
            out.usage(Usage {
                key,
                model: &model,
                speed: "",
                tokens,
                split_known,
                lower_bound: false,
                ..request
            });
        }
    }

    /// A response is known by its id, unless a relay gave many responses the same one. Then its first line names it.
    fn key_of(&mut self, line: &Response<'_>, id: &[u8], tokens: Tokens, finished: bool) -> Key {
        let (unique, id) = (looks_unique(id), request_key(id));
        let request = line.request.exists().then(|| Key::of(line.request.bytes()));
        // A fork keeps a line's time, which sets apart sessions that both count their records from one.
        let first = || match looks_unique(&line.uuid.bytes()) {
            true => id.and(line.record),
            false => id.and(line.record).and(line.timestamp.bytes()),
        };
        let key = match self.open.iter().find(|last| last.id == id) {
            Some(last) if !unique && request.zip(last.request).is_some_and(|(a, b)| a != b) => {
                first()
            }
            Some(last) => {
                let prompt = |tokens: Tokens| (tokens.input, tokens.cache_read, tokens.cache_write);
                let same_prompt = prompt(last.tokens) == prompt(tokens);
                let continues = (request.is_some() && request == last.request)
                    || (line.parent.exists() && message_key(line.parent) == last.record)
                    || (unique && (same_prompt || !last.finished))
                    || (same_prompt && (!last.finished || last.tokens.output == tokens.output));
                if continues { last.key } else { first() }
            }
            None if unique => id,
            None => first(),
        };
        self.open.retain(|last| !last.unique && last.id != id);
        if self.open.len() == OPEN_RESPONSES {
            self.open.remove(0);
        }
        let record = line.record;
        self.open.push(LastLine { key, id, unique, request, record, tokens, finished });
        key
    }

    /// The WebSearch tool's searches are in no `usage`, only in the copy of its result.
    fn searches(&mut self, record: Json<'_>, time: Option<i64>, out: &mut Sink<'_>) {
        for block in record.get("message").get("content").items() {
            let Some(place) =
                self.searches.iter().position(|search| block.get("tool_use_id").is(&search.call))
            else {
                continue;
            };
            let search = self.searches.remove(place);
            self.latest = self.latest.max(time);
            out.usage(Usage {
                key: request_key(search.call.as_bytes()).and(record.get("uuid").bytes()),
                kind: UsageKind::Charge,
                time,
                model: &search.model,
                branch: &search.branch,
                tokens: Tokens {
                    web_searches: record.get("toolUseResult").get("searchCount").count(),
                    ..Tokens::default()
                },
                split_known: true,
                origin: search.made_by.as_deref().map_or(Origin::Unsaid, Origin::Named),
                ..Usage::default()
            });
        }
    }

    pub fn meter(&self, record: Json<'_>, clock: Option<i64>, out: &mut Sink<'_>) {
        let Some(started) = record.get("startTime").time() else { return };
        let time = clock.max(self.latest).unwrap_or(started).max(started);
        out.meter(Meter {
            started,
            time,
            models: metered(record.get("modelUsage")),
            ancestors: self.ancestors.clone(),
        });
    }
}

/// The counts of a `usage` object, and whether it splits its cache writes by retention.
fn tokens_of(usage: Json<'_>) -> (Tokens, bool) {
    let [input, output, read, write, split, tools] = usage.pick([
        "input_tokens",
        "output_tokens",
        "cache_read_input_tokens",
        "cache_creation_input_tokens",
        "cache_creation",
        "server_tool_use",
    ]);
    let [short, long] =
        split.pick(["ephemeral_5m_input_tokens", "ephemeral_1h_input_tokens"]).map(Json::count);
    // A fork's zeroed copy keeps its split, so the split counts only within the total.
    let cache_write = if write.exists() { write.count() } else { short + long };
    let tokens = Tokens {
        input: input.count(),
        output: output.count(),
        cache_read: read.count(),
        cache_write,
        cache_write_1h: long.min(cache_write),
        web_searches: tools.get("web_search_requests").count(),
    };
    (tokens, split.exists())
}

/// The running totals of a `modelUsage` object.
pub(super) fn metered(by_model: Json<'_>) -> Vec<(String, Tokens)> {
    let models = by_model.fields().map(|(model, counts)| {
        let [input, output, cache_read, cache_write, cache_write_1h, web_searches] = counts
            .pick([
                "inputTokens",
                "outputTokens",
                "cacheReadInputTokens",
                "cacheCreationInputTokens",
                "cacheCreationEphemeral1hInputTokens",
                "webSearchRequests",
            ])
            .map(Json::count);
        let tokens =
            Tokens { input, output, cache_read, cache_write, cache_write_1h, web_searches };
        // A tag such as `[1m]` is on the meter's name for a model and not on the response's.
        (model.text().split('[').next().unwrap_or_default().to_owned(), tokens)
    });
    models.collect()
}
