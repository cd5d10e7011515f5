//! One line per key: tasks that share a key take turns, and the others run at once.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::{Error, ErrorKind, Result};

const CANCEL_POLL: Duration = Duration::from_millis(50);

type Lines = Mutex<HashMap<Arc<str>, Line>>;

#[derive(Debug)]
struct Line {
    holder: ThreadId,
    /// Each waiter has a signal of its own, so a release wakes only the next in line.
    waiting: VecDeque<(ThreadId, Arc<Condvar>)>,
}

/// How long to wait for a turn. The default waits for as long as it takes.
#[derive(Clone, Copy, Default)]
pub struct Wait<'a> {
    /// Give up after this long. Zero takes the turn only if it is free.
    pub timeout: Option<Duration>,
    /// Asked every 50 ms of waiting, without losing the place in line; `true` gives up.
    pub cancelled: Option<&'a dyn Fn() -> bool>,
}

impl Wait<'_> {
    /// Waits for as long as it takes.
    pub const FOREVER: Self = Self { timeout: None, cancelled: None };

    /// Gives up after `timeout`.
    pub fn at_most(timeout: Duration) -> Self {
        Self { timeout: Some(timeout), cancelled: None }
    }
}

/// Runs tasks with the same key one at a time, in the order in which they arrived.
///
/// A task that fails or panics passes the turn on like any other. Clones share the same lines.
///
/// ```
/// use tallybook::guard::{Wait, WriteQueue};
///
/// let queue = WriteQueue::new();
/// assert_eq!(queue.run("index", Wait::FOREVER, || 6 * 7)?, 42);
/// assert_eq!(queue.active_keys(), 0);
/// # Ok::<(), tallybook::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct WriteQueue {
    lines: Arc<Lines>,
}

impl WriteQueue {
    /// Makes a queue in which every key is free.
    pub fn new() -> Self {
        Self::default()
    }

    /// Runs `task` in its turn and hands back whatever it returns.
    ///
    /// # Errors
    ///
    /// As for [`acquire`](Self::acquire); the task has then not run.
    pub fn run<T>(&self, key: &str, wait: Wait<'_>, task: impl FnOnce() -> T) -> Result<T> {
        let _turn = self.acquire(key, wait)?;
        Ok(task())
    }

    /// Waits for the turn on `key`, which lasts until the result is dropped.
    ///
    /// # Errors
    ///
    /// `Conflict` if this thread already holds the key, and `Timeout` or `Cancelled` as `wait` says.
    pub fn acquire(&self, key: &str, wait: Wait<'_>) -> Result<Turn> {
        let thread = thread::current().id();
        let key = Arc::<str>::from(key);
        let signal = match self.lines.lock().entry(Arc::clone(&key)) {
            Entry::Vacant(free) => {
                free.insert(Line { holder: thread, waiting: VecDeque::new() });
                None
            }
            Entry::Occupied(taken) => {
                let line = taken.into_mut();
                if line.holder == thread || line.waiting.iter().any(|(other, _)| *other == thread) {
                    let message = format!("this thread already holds the key {key:?}");
                    return Err(Error::new(ErrorKind::Conflict, message));
                }
                let signal = Arc::new(Condvar::new());
                line.waiting.push_back((thread, Arc::clone(&signal)));
                Some(signal)
            }
        };
        // Made before the wait, so that giving up in any way leaves the line by dropping it.
        let turn = Turn { lines: Arc::clone(&self.lines), key, thread };
        if let Some(signal) = signal {
            turn.reach_front(&signal, wait)?;
        }
        Ok(turn)
    }

    /// How many keys are held. A key that nobody holds or awaits takes no memory.
    pub fn active_keys(&self) -> usize {
        self.lines.lock().len()
    }

    /// How many threads are waiting for `key`, not counting its holder.
    pub fn waiting(&self, key: &str) -> usize {
        self.lines.lock().get(key).map_or(0, |line| line.waiting.len())
    }
}

/// The hold on a key. Any thread may drop it; until then it counts as the acquiring thread's.
#[derive(Debug)]
#[must_use = "the turn ends when this is dropped"]
pub struct Turn {
    lines: Arc<Lines>,
    key: Arc<str>,
    thread: ThreadId,
}

impl Turn {
    fn reach_front(&self, signal: &Condvar, wait: Wait<'_>) -> Result<()> {
        let deadline = wait.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let gave_up = |kind, how| Error::new(kind, format!("the wait for {:?} {how}", self.key));
        let mut lines = self.lines.lock();
        while lines.get(&self.key).is_some_and(|line| line.holder != self.thread) {
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return Err(gave_up(ErrorKind::Timeout, "timed out"));
            }
            let poll = wait.cancelled.map(|_| Instant::now() + CANCEL_POLL);
            let Some(wake) = deadline.into_iter().chain(poll).min() else {
                signal.wait(&mut lines);
                continue;
            };
            if signal.wait_until(&mut lines, wake).timed_out()
                && let Some(cancelled) = wait.cancelled
                && MutexGuard::unlocked(&mut lines, cancelled)
            {
                return Err(gave_up(ErrorKind::Cancelled, "was cancelled"));
            }
        }
        Ok(())
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let mut lines = self.lines.lock();
        let Entry::Occupied(mut entry) = lines.entry(Arc::clone(&self.key)) else { return };
        let line = entry.get_mut();
        if line.holder != self.thread {
            line.waiting.retain(|(thread, _)| *thread != self.thread);
        } else if let Some((next, signal)) = line.waiting.pop_front() {
            // Handing the key over, rather than freeing it, stops a newcomer from jumping the line.
            line.holder = next;
            drop(lines);
            signal.notify_one();
        } else {
            entry.remove();
        }
    }
}
