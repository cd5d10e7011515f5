//! What stands between each log of a store and the book. The survey and the import both ask here.

use foldhash::HashSet;
use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use super::cursors::{self, Cursor};
use super::pipeline;
use super::stores::Destination;
use crate::sources::record::Session;
use crate::sources::sink::Want;
use crate::sources::{Holds, Log, Source};
use crate::{Problem, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Status {
    Managed,
    Unchanged,
    Changed,
    ToReread,
    New,
}

/// How many logs stand in each way towards a collection.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SessionCounts {
    /// Never imported.
    pub new: u64,
    /// Changed since they were imported.
    pub changed: u64,
    /// Unchanged, and last read by an older parser.
    pub to_reread: u64,
    /// Nothing to do.
    pub unchanged: u64,
    /// Owned by a host's live conversation, so only their cost is read.
    pub managed: u64,
}

impl SessionCounts {
    pub(super) fn count(&mut self, candidate: &Candidate) {
        *match candidate.status {
            Status::New => &mut self.new,
            Status::Changed => &mut self.changed,
            Status::ToReread => &mut self.to_reread,
            Status::Unchanged => &mut self.unchanged,
            Status::Managed => &mut self.managed,
        } += u64::from(candidate.log.holds != Holds::Titles);
    }
}

impl std::fmt::Display for SessionCounts {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { new, changed, to_reread, unchanged, managed } = self;
        write!(
            f,
            "{new} new, {changed} changed, {to_reread} to re-read, {unchanged} unchanged, {managed} managed"
        )
    }
}

/// A log, and what can be known of it cheaply.
pub(super) struct Candidate {
    pub log: Log,
    pub status: Status,
    /// From the book if the log is unchanged, else from its first 64 KB. Empty where neither says.
    pub session: Session,
}

pub(super) fn status(
    source: &dyn Source,
    log: &Log,
    cursor: Option<&Cursor>,
    managed: bool,
) -> Status {
    match cursor {
        _ if managed => Status::Managed,
        None => Status::New,
        Some(cursor) if cursor.version != log.stamp.version => Status::Changed,
        Some(cursor) if cursor.parser < source.parser_version() => Status::ToReread,
        Some(_) => Status::Unchanged,
    }
}

/// Lists and classifies a store. With `every_head`, unchanged logs are looked into as well.
pub(super) fn store(
    connection: &Connection,
    destination: &Destination,
    every_head: bool,
    problems: &mut Vec<Problem>,
) -> Result<Vec<Candidate>> {
    let source = destination.source;
    let cursors = destination
        .scope(connection)?
        .map(|scope| cursors::load(connection, scope))
        .transpose()?
        .unwrap_or_default();
    let cursor = |log: &Log| cursors.get(&cursors::key(source, log));
    let mut candidates = Vec::new();
    for log in source.logs(&destination.root, problems) {
        let status = status(source, &log, cursor(&log), false);
        let held = cursor(&log)
            .and_then(|cursor| cursor.session)
            .filter(|_| status == Status::Unchanged && !every_head);
        let session = held.map(|id| held_session(connection, id)).transpose()?.unwrap_or_default();
        candidates.push(Candidate { log, status, session });
    }
    let unknown = |candidate: &Candidate| every_head || candidate.status != Status::Unchanged;
    look_into(source, candidates.iter_mut().filter(|candidate| unknown(candidate)), Want::Head);

    let managed = managed_sessions(connection, source.name(), &candidates)?;
    for candidate in
        candidates.iter_mut().filter(|candidate| managed.contains(&candidate.session.id))
    {
        candidate.status = status(source, &candidate.log, cursor(&candidate.log), true);
    }
    Ok(candidates)
}

/// Fills in sessions from their logs. A log that cannot be read is reported when it is imported.
pub(super) fn look_into<'a>(
    source: &dyn Source,
    candidates: impl Iterator<Item = &'a mut Candidate>,
    want: Want,
) {
    let mut candidates: Vec<_> =
        candidates.filter(|candidate| candidate.log.holds == Holds::Session).collect();
    crate::parallel::for_each(&mut candidates, |candidate| {
        candidate.session = pipeline::session_of(source, &candidate.log, want)
    });
}

fn held_session(connection: &Connection, id: i64) -> Result<Session> {
    let mut query = connection
        .prepare_cached("SELECT s.name, p.name, s.project FROM session s LEFT JOIN session p ON p.id = s.parent WHERE s.id = ?")?;
    let (id, parent, project) = query.query_row([id], |row| row.try_into())?;
    Ok(Session { id, parent, project, ..Session::default() })
}

/// The sessions of live conversations of this agent type, with their subagents.
///
/// An external participant's are not among them: it narrates little, so its log is the only copy of what was said.
fn managed_sessions(
    connection: &Connection,
    source: &str,
    candidates: &[Candidate],
) -> Result<HashSet<String>> {
    let mut query = connection.prepare_cached(
        "SELECT s.name FROM binding b JOIN conversation c ON c.id = b.conversation JOIN session s ON s.id = b.session
         WHERE c.kind = 'live' AND c.source = ?1 AND s.source = ?1",
    )?;
    let bound = query.query_map([source], |row| row.get(0))?.collect::<rusqlite::Result<_>>()?;
    Ok(with_subagents(bound, candidates))
}

/// Adds the sessions that any of `sessions` started, however deep.
pub(super) fn with_subagents(
    mut sessions: HashSet<String>,
    candidates: &[Candidate],
) -> HashSet<String> {
    let mut known = 0;
    while sessions.len() > known {
        known = sessions.len();
        for Candidate { session, .. } in candidates {
            if session.parent.as_ref().is_some_and(|parent| sessions.contains(parent)) {
                sessions.insert(session.id.clone());
            }
        }
    }
    sessions
}
