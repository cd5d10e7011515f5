//! Parses logs on every core, and hands their batches to one writer in a fixed order.

use std::io;
use std::ops::Range;
use std::sync::mpsc;

use parking_lot::Mutex;

use super::cursors::Resume;
use super::progress::Progress;
use super::stores::Destination;
use crate::Result;
use crate::book::blocks;
use crate::history::terms;
use crate::sources::batch::{Batch, Item};
use crate::sources::record::Session;
use crate::sources::sink::{BATCH_BYTES, Sink, Want};
use crate::sources::{Log, Source};

/// Small logs are taken this many bytes at a time, so that threads rarely wake each other.
const GROUP_BYTES: u64 = 2 << 20;
/// What opening a log costs, in the bytes that could be read meanwhile.
const OPENING_BYTES: u64 = 8 << 10;
/// How many full batches of one group may wait for the writer.
const QUEUED: usize = 6;

/// A log to read, and how.
pub(super) struct Job<'a> {
    pub source: &'static dyn Source,
    pub log: &'a Log,
    pub want: Want,
    pub resume: Option<Box<str>>,
    /// Where text goes, if it is wanted.
    pub destination: Option<&'a Destination>,
}

/// A batch, with the work done that does not need the book.
pub(super) struct Delivery {
    job: usize,
    /// Its `bodies` have moved to `block`.
    pub batch: Batch,
    pub block: Vec<u8>,
    /// For each item, its search terms if they differ from its text.
    pub terms: Vec<Option<String>>,
    /// On a log's last batch: where to resume, or why it could not be read to its end.
    pub end: Option<io::Result<Option<String>>>,
}

impl Delivery {
    fn new(job: usize, mut batch: Batch, end: Option<io::Result<Option<String>>>) -> Self {
        let block = if batch.items.is_empty() {
            Vec::new()
        } else {
            blocks::pack(&std::mem::take(&mut batch.bodies))
        };
        let terms = batch.items.iter().map(|item| match item {
            Item::Message(message) => terms::fold(&message.body),
            Item::Call { call, .. } => terms::fold(&call.subject),
            Item::Finish(_) => None,
        });
        Self { job, terms: terms.collect(), batch, block, end }
    }
}

/// Reads `jobs` and calls `take` with each batch, in order, on this thread.
pub(super) fn read<'a>(
    jobs: &'a [Job<'a>],
    progress: &mut Progress<'_, '_>,
    mut take: impl FnMut(&'a Job<'a>, Delivery) -> Result<()>,
) -> Result<()> {
    let total = jobs.iter().map(|job| job.log.stamp.size).sum();
    let mut done = 0;
    progress.advance(done, total)?;
    let groups = groups(jobs);
    if groups.is_empty() {
        return Ok(());
    }
    let workers = crate::parallel::threads().min(groups.len());
    let (announce, announced) = mpsc::sync_channel(4 * workers);
    // Taking a group and announcing its queue are one step, so the queues reach the writer in order.
    let next = Mutex::new((groups.into_iter(), Some(announce)));
    let work = || {
        loop {
            let (send, queue) = mpsc::sync_channel(QUEUED);
            let mut next = next.lock();
            let (groups, announce) = &mut *next;
            let Some(group) = groups
                .next()
                .filter(|_| announce.as_ref().is_some_and(|announce| announce.send(queue).is_ok()))
            else {
                return *announce = None;
            };
            drop(next);
            read_group(jobs, group, &send);
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..workers {
            scope.spawn(work);
        }
        for delivery in announced.into_iter().flatten().flatten() {
            let job = &jobs[delivery.job];
            let reached = done + delivery.batch.progress.min(job.log.stamp.size);
            done += if delivery.end.is_some() { job.log.stamp.size } else { 0 };
            take(job, delivery)?;
            progress.advance(reached.max(done), total)?;
        }
        Ok(())
    })
}

/// The session that a log starts with.
pub(super) fn session_of(source: &dyn Source, log: &Log, want: Want) -> Session {
    let mut first = None;
    let mut keep_first = |batch: Batch| first.get_or_insert(batch.session).id.is_empty();
    let mut sink = Sink::new(want, log, &mut keep_first);
    let _ = source.read(log, None, &mut sink);
    let (last, _) = sink.finish();
    first.unwrap_or(last.session)
}

fn groups(jobs: &[Job<'_>]) -> Vec<Range<usize>> {
    let (mut groups, mut start, mut bytes) = (Vec::new(), 0, 0);
    for (index, job) in jobs.iter().enumerate() {
        bytes += job.log.stamp.size + OPENING_BYTES;
        if bytes >= GROUP_BYTES || index + 1 == jobs.len() {
            groups.push(start..index + 1);
            (start, bytes) = (index + 1, 0);
        }
    }
    groups
}

fn read_group(jobs: &[Job<'_>], group: Range<usize>, queue: &mpsc::SyncSender<Vec<Delivery>>) {
    let (mut ready, mut weight) = (Vec::new(), 0);
    for index in group {
        let job = &jobs[index];
        let mut listening = true;
        let mut deliver = |batch: Batch| {
            weight += batch.weight();
            ready.push(Delivery::new(index, batch, None));
            if weight >= BATCH_BYTES {
                weight = 0;
                listening &= queue.send(std::mem::take(&mut ready)).is_ok();
            }
            listening
        };
        let mut sink = Sink::new(job.want, job.log, &mut deliver);
        let resume = job.resume.as_ref().and_then(|text| serde_json::from_str::<Resume>(text).ok());
        sink.last_messages
            .extend(resume.iter().flat_map(|resume| resume.last_messages.iter().copied()));
        let place =
            job.source.read(job.log, resume.as_ref().map(|resume| resume.place.get()), &mut sink);
        let (batch, last_messages) = sink.finish();
        if !listening {
            return;
        }
        let resume = |place: String| {
            let place = serde_json::value::RawValue::from_string(place)?;
            serde_json::to_string(&Resume {
                place,
                last_messages: last_messages.into_iter().collect(),
            })
        };
        let end = place.and_then(|place| Ok(place.map(resume).transpose()?));
        ready.push(Delivery::new(index, batch, Some(end)));
    }
    // The writer has gone only if it failed or was cancelled.
    let _ = queue.send(ready);
}
