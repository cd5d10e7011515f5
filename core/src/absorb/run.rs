//! One pass over some logs: each batch is planned, and unless the run is dry, written with its log's cursor.

use std::time::{Duration, Instant};

use foldhash::HashSet;
use rusqlite::Transaction;

use super::Added;
use super::apply::{Applier, Target};
use super::cursors::{self, Scope};
use super::pipeline::{self, Delivery, Job};
use super::plan::Planner;
use super::progress::Progress;
use super::request::Filter;
use super::stores::Destination;
use super::titles::Titles;
use crate::book::checkpoints::Checkpoints;
use crate::book::sessions;
use crate::key::Key;
use crate::ledger::Ledger;
use crate::pricing::PriceTable;
use crate::sources::batch::Batch;
use crate::{Book, Error, ErrorKind, Problem, Result};

/// Each commit writes the indexes of keys again, so commits grow rarer as a run goes on. Other writers wait for one.
const SHORTEST_TRANSACTION: Duration = Duration::from_millis(150);
const LONGEST_TRANSACTION: Duration = Duration::from_secs(2);

pub(super) struct Run<'a> {
    book: &'a Book,
    filter: &'a Filter,
    /// In a dry run, the requests that would be new.
    unwritten: Option<HashSet<Key>>,
    planner: Planner,
    applier: Applier<'a>,
    titles: Titles,
    ledger: Ledger<'a>,
    /// The destination last written to, and its collection.
    established: Option<(&'a Destination, Scope)>,
    /// The transaction in progress, and when it is due to end.
    open: Option<(Transaction<'a>, Instant)>,
    began: Instant,
    checkpoints: Option<Checkpoints<'a>>,
}

impl<'a> Run<'a> {
    pub fn new(book: &'a Book, prices: &'a PriceTable, dry_run: bool, filter: &'a Filter) -> Self {
        Self {
            book,
            filter,
            unwritten: dry_run.then(HashSet::default),
            planner: Planner::default(),
            applier: Applier::new(&book.connection, book.payloads()),
            titles: Titles::default(),
            ledger: Ledger::new(book, prices),
            established: None,
            open: None,
            began: Instant::now(),
            checkpoints: None,
        }
    }

    /// Has these conversations emptied as the run reaches them.
    pub fn rebuild(&mut self, conversations: HashSet<String>) {
        self.planner.to_reset = conversations;
    }

    pub fn read(
        mut self,
        jobs: &'a [Job<'a>],
        problems: &mut Vec<Problem>,
        progress: &mut Progress<'_, '_>,
    ) -> Result<Added> {
        let _snapshot = self.unwritten.is_some().then(|| self.book.snapshot()).transpose()?;
        let outcome = pipeline::read(jobs, progress, |job, mut delivery| {
            problems.append(&mut delivery.batch.problems);
            match &delivery.end {
                // A harness may purge a log at any moment.
                Some(Err(cause)) if cause.kind() != std::io::ErrorKind::NotFound => {
                    problems.push(Problem::unreadable(&job.log.path, cause))
                }
                _ => {}
            }
            if !self.filter.admits(job.log, &delivery.batch.session) {
                return Ok(());
            }
            let project = &mut delivery.batch.session.project;
            *project = project.take().or_else(|| self.filter.filed_under.clone());
            if self.unwritten.is_some() {
                self.predict(job, &delivery.batch)
            } else {
                self.write(job, delivery)
            }
        });
        match outcome {
            Ok(()) if !self.applier.is_whole() => Err(Error::new(
                ErrorKind::Conflict,
                "a conversation changed while it was being rebuilt, so it was left as it was",
            )),
            Ok(()) => self.commit().map(|()| self.planner.added),
            Err(error) if error.kind() == ErrorKind::Cancelled && self.applier.is_whole() => {
                self.commit().and(Err(error))
            }
            Err(error) => Err(error),
        }
    }

    fn predict(&mut self, job: &Job<'_>, batch: &Batch) -> Result<()> {
        for request in &batch.usage {
            let is_new = !self.ledger.holds(request)?
                && self.unwritten.as_mut().is_some_and(|keys| keys.insert(request.key));
            self.planner.added.usage += u64::from(is_new);
        }
        if let Some(destination) = job.destination.filter(|_| !batch.items.is_empty()) {
            self.planner.plan(&self.book.connection, destination, batch)?;
        }
        Ok(())
    }

    fn write(&mut self, job: &Job<'a>, mut delivery: Delivery) -> Result<()> {
        let (connection, source) = (&self.book.connection, job.source.name());
        if self.open.is_none() {
            let length =
                (self.began.elapsed() / 4).clamp(SHORTEST_TRANSACTION, LONGEST_TRANSACTION);
            self.open = Some((self.book.write()?, Instant::now() + length));
        }
        let batch = &mut delivery.batch;
        let has_records =
            !batch.items.is_empty() || !batch.usage.is_empty() || !batch.meters.is_empty();
        let session = (has_records || !batch.session.id.is_empty())
            .then(|| sessions::save(connection, source, &batch.session))
            .transpose()?;
        if let Some(session) = session {
            self.planner.added.usage += self.ledger.observe(source, session, batch)?;
        }

        let mut text_cursor = None;
        if let Some(destination) = job.destination {
            let collection = self.establish(destination)?;
            batch.titles.drain(..).for_each(|title| self.titles.add(destination, title));
            if let Some(session) = session.filter(|_| !batch.items.is_empty()) {
                let plan = self.planner.plan(connection, destination, batch)?;
                self.applier.apply(
                    &plan,
                    Target { destination, collection, session, undated: job.log.stamp.modified },
                    &mut delivery,
                )?;
                self.planner.applied();
            }
            text_cursor = Some((destination, collection));
        }

        if let Some(Ok(resume)) = delivery.end.filter(|_| !self.filter.splits(job.log)) {
            cursors::save(
                connection,
                Scope::USAGE,
                job.source,
                job.log,
                session,
                resume.as_deref(),
            )?;
            if let Some((destination, collection)) = text_cursor {
                // Until a log has a conversation, its title is only in the log, which must be read from the start again.
                let mut find =
                    connection.prepare_cached("SELECT 1 FROM conversation WHERE public_id = ?")?;
                let keep = resume.is_some()
                    && find.exists([
                        destination.conversation_id(&delivery.batch.session.unique_name())
                    ])?;
                cursors::save(
                    connection,
                    collection,
                    job.source,
                    job.log,
                    session,
                    resume.as_deref().filter(|_| keep),
                )?;
            }
        }
        if self.open.as_ref().is_some_and(|(_, due)| Instant::now() >= *due)
            && self.applier.is_whole()
        {
            let mut checkpoints =
                self.checkpoints.take().map_or_else(|| Checkpoints::take_over(self.book), Ok)?;
            self.commit()?;
            checkpoints.after_commit()?;
            self.checkpoints = Some(checkpoints);
            crate::book::let_others_write();
        }
        Ok(())
    }

    fn establish(&mut self, destination: &'a Destination) -> Result<Scope> {
        let known = self.established.filter(|(last, _)| std::ptr::eq(*last, destination));
        let collection = known.map_or_else(
            || destination.establish(&self.book.connection),
            |(_, collection)| Ok(collection),
        )?;
        self.established = Some((destination, collection));
        Ok(collection)
    }

    fn commit(&mut self) -> Result<()> {
        let Some((transaction, _)) = self.open.take() else { return Ok(()) };
        self.applier.flush()?;
        self.titles.flush(&transaction)?;
        self.ledger.flush()?;
        Ok(transaction.commit()?)
    }
}
