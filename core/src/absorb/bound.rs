//! Finds the logs of a few named sessions, and reads just those for usage.

use foldhash::{HashMap, HashSet};
use rusqlite::{OptionalExtension, params};

use super::booking::Booking;
use super::classify::{self, Status};
use super::cursors::{self, Cursor, Scope};
use super::pipeline::{self, Job};
use super::progress::{Observer, Progress};
use crate::key::Key;
use crate::sources::sink::Want;
use crate::sources::{Holds, Log, Source};
use crate::{Book, Problem, Result};

/// Deeper than subagents ever nest, and so only reached by logs that name each other.
const MAX_DEPTH: usize = 100;

/// A log of a session that was asked for, or of one of its subagents.
pub(crate) struct BoundLog {
    source: &'static dyn Source,
    status: Status,
    pub log: Log,
    /// The session that was asked for.
    pub session: String,
    pub is_subagent: bool,
}

impl BoundLog {
    /// Whether the ledger has yet to read some of it.
    pub fn is_stale(&self) -> bool {
        self.status != Status::Unchanged
    }
}

/// A log's session, and the one that started it.
type Lineage = (String, Option<String>);

/// Remembers whose the logs that the book has never read are, so that each is looked into once.
#[derive(Debug, Default)]
pub(crate) struct Finder(HashMap<Key, (i64, Lineage)>);

impl Finder {
    /// The logs of these sessions and their subagents, by session and then shortest first.
    pub fn find(
        &mut self,
        book: &Book,
        source: &'static dyn Source,
        wanted: &HashSet<&str>,
        problems: &mut Vec<Problem>,
    ) -> Result<HashMap<String, Vec<BoundLog>>> {
        let mut near = Vec::new();
        for root in source.roots(&book.environment).into_iter().filter(|root| root.exists()) {
            let logs = source.logs_near(&root, wanted, problems);
            for log in logs.into_iter().filter(|log| log.holds == Holds::Session) {
                near.push(self.identify(book, source, log)?);
            }
        }
        near.sort_unstable_by_key(|(log, ..)| (log.stamp.size, log.key));
        let parents: HashMap<_, _> = near
            .iter()
            .filter_map(|(.., (id, parent))| Some((id.clone(), parent.clone()?)))
            .collect();
        let mut found: HashMap<_, Vec<_>> = HashMap::default();
        for (log, status, (id, _)) in near {
            let mut line = std::iter::successors(Some(&id), |id| parents.get(*id)).take(MAX_DEPTH);
            if let Some(session) = line.find(|id| wanted.contains(id.as_str())) {
                let (session, is_subagent) = (session.clone(), *session != id);
                found.entry(session.clone()).or_default().push(BoundLog {
                    source,
                    status,
                    log,
                    session,
                    is_subagent,
                });
            }
        }
        Ok(found)
    }

    fn identify(
        &mut self,
        book: &Book,
        source: &dyn Source,
        log: Log,
    ) -> Result<(Log, Status, Lineage)> {
        let key = cursors::key(source, &log);
        let held = book
            .connection
            .prepare_cached(
                "SELECT c.version, c.parser, s.name, r.name FROM cursor c LEFT JOIN session s ON s.id = c.session
                 LEFT JOIN session r ON r.id = s.root WHERE c.scope = ? AND c.log = ?",
            )?
            .query_row(params![Scope::USAGE.0, key], |row| {
                let (version, parser, id, root) = row.try_into()?;
                Ok((Cursor { version, parser, session: None }, Option::map(id, |id| (id, root))))
            })
            .optional()?;
        let (cursor, lineage) = held.unzip();
        let lineage = lineage.flatten().unwrap_or_else(|| {
            let known = self.0.remove(&key).filter(|(version, _)| *version == log.stamp.version);
            let known = known.unwrap_or_else(|| {
                let mut session = pipeline::session_of(source, &log, Want::Head);
                if session.id.is_empty() {
                    // Its first record is longer than a head.
                    session = pipeline::session_of(source, &log, Want::Project);
                }
                (log.stamp.version, (session.id, session.parent))
            });
            self.0.entry(key).or_insert(known).1.clone()
        });
        let status = classify::status(source, &log, cursor.as_ref());
        Ok((log, status, lineage))
    }
}

/// Reads `logs` in order inside the caller's transaction, and says how many ledger rows each added.
pub(crate) fn read(
    book: &Book,
    logs: &[&BoundLog],
    problems: &mut Vec<Problem>,
    observer: &mut Observer<'_>,
) -> Result<Vec<u64>> {
    let (connection, prices) = (&book.connection, book.prices()?);
    let mut jobs = Vec::with_capacity(logs.len());
    for &&BoundLog { source, ref log, status, .. } in logs {
        let resume = cursors::resume(connection, Scope::USAGE, source, log, status)?;
        jobs.push(Job { source, log, want: Want::Usage, resume, destination: None });
    }
    let (mut booking, mut added) = (Booking::new(book, &prices), Vec::with_capacity(logs.len()));
    pipeline::read(&jobs, &mut Progress::new(observer), |job, mut delivery| {
        delivery.report(job.log, problems);
        let session = booking.take(job, &delivery.batch)?;
        let Some(end) = delivery.end else { return Ok(()) };
        added.push(std::mem::take(&mut booking.added));
        end.map_or(Ok(()), |resume| booking.end(job, Scope::USAGE, session, resume.as_deref()))
    })?;
    booking.flush()?;
    Ok(added)
}
