//! The database: `sessions`, `messages`, and since schema 15 `usage_ledger`.

use foldhash::HashMap;

use super::content::Content;
use super::{ACCUMULATED, ledger_key, session, tokens, total};
use crate::Amount;
use crate::json::Parser;
use crate::key::Key;
use crate::sources::database::{Database, Listed, Result, Row};
use crate::sources::record::{Meter, Session, TitleRank, Usage};
use crate::sources::sink::{Sink, Want};

const COUNTS: [&str; 4] =
    ["input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"];
/// A prompt can be dated this many milliseconds before the session that it opens.
const OPENING: i64 = 5000;

/// A session's row.
struct Facts {
    session: Session,
    title: Option<String>,
    rank: TitleRank,
    model: String,
    accumulated: [u64; 4],
}

/// Rows are numbered in the order of writing and replaced rather than changed, so an index tells all.
pub(super) fn list(database: &Database) -> Result<Vec<Listed>> {
    let mut children: HashMap<String, (u64, Key)> = HashMap::default();
    for table in ["messages", "usage_ledger"] {
        database.select(
            ["session_id, count(*) AS rows, max(id)", table, "GROUP BY 1"],
            [],
            |row| {
                let (rows, digest) = children.entry(row.text("session_id").into()).or_default();
                (*rows, *digest) = (*rows + row.count("rows"), digest.and(row.digest()));
                Ok(())
            },
        )?;
    }
    database.collect(["*", "sessions", ""], [], |row| {
        let id: String = row.text("id").into();
        let (rows, digest) = children.remove(&id).unwrap_or_default();
        let active = row.time("updated_at").max(row.time("created_at")).unwrap_or(0);
        Listed { id, rows, active, signature: digest.and(row.digest()) }
    })
}

pub(super) fn read(database: &Database, id: &str, out: &mut Sink<'_>) -> Result<()> {
    let Some(mut facts) = database.collect(["*", "sessions", "WHERE id = ?"], [id], facts)?.pop()
    else {
        return Ok(());
    };
    let order = order(database, id)?;
    let [first, last] =
        [order.first(), order.last()].map(|message| message.and_then(|(time, _)| *time));
    facts.session.began = facts.session.began.or(first);
    out.session(&facts.session);
    if matches!(out.want(), Want::Head | Want::Project) {
        return Ok(());
    }
    out.title(facts.rank, facts.title.as_deref().unwrap_or_default());
    usage(database, &facts, [first, last], out)?;
    if !out.wants_text() {
        return Ok(());
    }
    let (mut content, mut parser, mut metadata_parser) =
        (Content::default(), Parser::default(), Parser::default());
    for (time, number) in order {
        database.select(["*", "messages", "WHERE id = ?"], [number], |row| {
            let metadata = metadata_parser.parse(row.bytes("metadata_json")).unwrap_or_default();
            match parser.parse(row.bytes("content_json")) {
                Ok(blocks) => {
                    content.message(&facts.session, &row.text("role"), time, blocks, metadata, out)
                }
                Err(flaw) => out.damaged(format_args!("message {number} of session {id}: {flaw}")),
            }
            Ok(())
        })?;
        if out.is_done() {
            break;
        }
    }
    Ok(())
}

fn facts(row: Row<'_>) -> Facts {
    let settings = row.bytes("model_config_json");
    Facts {
        session: Session {
            parent: row.string("parent_session_id"),
            project: row.string("working_dir"),
            archived: row.time("archived_at").is_some(),
            ..session(&row.text("id"), row.time("created_at"))
        },
        title: row.string("name").or(row.string("description")),
        rank: if row.count("user_set_name") > 0 { TitleRank::Chosen } else { TitleRank::Generated },
        model: Parser::default()
            .parse(settings)
            .unwrap_or_default()
            .get("model_name")
            .text()
            .into(),
        accumulated: ACCUMULATED.map(|column| row.count(column)),
    }
}

/// The second and the number of each message, oldest first. Some rows hold milliseconds, so SQL cannot sort them.
fn order(database: &Database, id: &str) -> Result<Vec<(Option<i64>, i64)>> {
    let mut order = database.collect(
        ["id, created_timestamp", "messages", "WHERE session_id = ?"],
        [id],
        |row| (row.time("created_timestamp"), row.count("id") as i64),
    )?;
    order.sort_unstable_by_key(|(time, number)| (time.map(|ms| ms / 1000), *number));
    Ok(order)
}

/// Books each request, and what the session's total has beyond them.
///
/// That rest is what was spent before the ledger existed. It does not change when the ledger appears, so it keeps its key.
fn usage(
    database: &Database,
    facts: &Facts,
    [first, last]: [Option<i64>; 2],
    out: &mut Sink<'_>,
) -> Result<()> {
    let session = &facts.session;
    let (scope, mut itemised, mut carried) = (ledger_key(session), [0u64; 4], [0u64; 4]);
    let mut latest = last.unwrap_or(0);
    database.select(
        ["*", "usage_ledger", "WHERE session_id = ? ORDER BY id"],
        [&session.id],
        |row| {
            let (counts, origin) =
                (COUNTS.map(|column| row.count(column)), row.text("cost_source"));
            let sum = if origin == "carried_forward" { &mut carried } else { &mut itemised };
            *sum = std::array::from_fn(|at| sum[at].saturating_add(counts[at]));
            if origin != "carried_forward" {
                latest = latest.max(row.time("created_timestamp").unwrap_or(0));
                let billed = row
                    .amount("cost")
                    .filter(|cost| origin == "provider_reported" && *cost > Amount::ZERO);
                out.usage(Usage {
                    key: scope
                        .and_number(row.count("id"))
                        .and_number(row.count("created_timestamp")),
                    time: row.time("created_timestamp"),
                    model: &row.string("model").unwrap_or_else(|| facts.model.clone()),
                    tokens: tokens(counts),
                    stated: billed.map(|cost| (cost, "USD")),
                    ..Usage::default()
                });
            }
            Ok(())
        },
    )?;
    let rest: [u64; 4] = std::array::from_fn(|at| {
        facts.accumulated[at].saturating_sub(itemised[at]).max(carried[at])
    });

    let imported = match session.began.zip(first) {
        Some((began, first)) if first < began - OPENING && rest != [0; 4] => {
            (last < Some(began) || was_imported(database, began, first, rest[0])?).then_some(began)
        }
        _ => None,
    };
    if imported.is_none() {
        out.usage(total(session, first, &facts.model, rest));
    }
    // An import brings its original's total along. As a reading of the meter that they share, it counts only where
    // the original's spending is not in the book. Every other session joins that meter with an empty reading.
    if let Some(started) = first {
        let whole = tokens(std::array::from_fn(|at| rest[at].saturating_add(itemised[at])));
        let models = Vec::from_iter(imported.map(|_| (facts.model.clone(), whole)));
        let time = imported.map_or(started, |began| began.max(latest));
        out.meter(Meter { started, time, models, ancestors: Vec::new() });
    }
    Ok(())
}

/// Whether a session that starts with another's messages, and has gone on since, also started with its total.
///
/// A plain copy starts at zero. With a ledger it would have no total beyond its rows. Without one, all that can be said
/// is that an import's total is no less than its original's.
fn was_imported(database: &Database, began: i64, first: i64, input: u64) -> Result<bool> {
    let ledger = database.collect(["*", "schema_version", "WHERE version >= 15"], [], |row| {
        row.time("applied_at")
    })?;
    if ledger.into_iter().flatten().any(|since| since <= began) {
        return Ok(true);
    }
    let mut earlier = database.collect(["*", "sessions", ""], [], facts)?;
    earlier.retain(|other| {
        other.session.began.is_some_and(|other| (first - OPENING..began).contains(&other))
    });
    earlier.sort_by_key(|other| other.session.began);
    for other in earlier {
        if order(database, &other.session.id)?.first().is_some_and(|(time, _)| *time == Some(first))
        {
            return Ok((1..=input).contains(&other.accumulated[0]));
        }
    }
    Ok(false)
}
