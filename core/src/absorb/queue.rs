//! Shares out numbered tasks, and hands what they yield to the calling thread in order and in bounded memory.
//!
//! That thread takes a task itself whenever it would otherwise wait. So there are only as many threads as cores, and the
//! one that all the others depend on never has to share its own.

use std::collections::VecDeque;

use parking_lot::{Condvar, Mutex};

/// Takes an item and its size in bytes, and answers whether anyone is still listening.
pub(super) type Yield<'a, T> = dyn FnMut(T, usize) -> bool + 'a;

/// The work to share out.
pub(super) struct Tasks<'a, T> {
    pub count: usize,
    pub run: &'a (dyn Fn(usize, &mut Yield<'_, T>) + Sync),
    /// Whether the calling thread may take a task. Nobody can take one over, so a long one would keep it from its own work.
    pub is_short: &'a dyn Fn(usize) -> bool,
    /// The bytes that may wait. The task in front may have as many again, so that those behind cannot starve it.
    pub budget: usize,
}

impl<T: Send> Tasks<'_, T> {
    /// Runs every task on up to `threads` threads, this one among them, until `each` fails.
    pub fn for_each<E>(
        &self,
        threads: usize,
        mut each: impl FnMut(T) -> Result<(), E>,
    ) -> Result<(), E> {
        let (queue, run) = (Queue::new(self.count, self.budget), self.run);
        let helpers = match self.count {
            1 if (self.is_short)(0) => 0,
            count => count.min(threads - 1),
        };
        let help = || {
            while let Some(lane) = queue.claim(|_| true) {
                run(lane.number, &mut |item, bytes| {
                    lane.push(item, bytes);
                    lane.wait_for_room()
                });
            }
        };
        std::thread::scope(|scope| {
            let reader = Reader(&queue);
            crate::parallel::start(scope, helpers, &help);
            loop {
                if let Some(item) = reader.pop(false) {
                    each(item)?;
                } else if let Some(lane) = queue.claim(|task| helpers == 0 || (self.is_short)(task))
                {
                    let mut outcome = Ok(());
                    run(lane.number, &mut |item, bytes| {
                        lane.push(item, bytes);
                        if outcome.is_ok() {
                            let mut ready = std::iter::from_fn(|| reader.pop(lane.is_full()));
                            outcome = ready.try_for_each(&mut each);
                        }
                        outcome.is_ok()
                    });
                    outcome?;
                } else if let Some(item) = reader.pop(true) {
                    each(item)?;
                } else {
                    return Ok(());
                }
            }
        })
    }
}

/// A lane for each task, filled by one thread and emptied after those before it.
struct Queue<T> {
    state: Mutex<State<T>>,
    has_item: Condvar,
    has_room: Condvar,
    lanes: usize,
    budget: usize,
}

struct State<T> {
    open: VecDeque<Waiting<T>>,
    /// The number of the first open lane.
    first: usize,
    bytes: usize,
    is_abandoned: bool,
}

struct Waiting<T> {
    items: VecDeque<(T, usize)>,
    bytes: usize,
    is_complete: bool,
}

/// The filling end of a lane, which is complete once this is dropped.
struct Lane<'a, T> {
    queue: &'a Queue<T>,
    number: usize,
}

/// The emptying end of every lane. Dropping it sends the other threads home.
struct Reader<'a, T>(&'a Queue<T>);

impl<T> Queue<T> {
    fn new(lanes: usize, budget: usize) -> Self {
        let state = State { open: VecDeque::new(), first: 0, bytes: 0, is_abandoned: false };
        let (has_item, has_room) = Default::default();
        Self { state: Mutex::new(state), has_item, has_room, lanes, budget }
    }

    /// The next lane that nobody has taken, if it suits.
    fn claim(&self, suits: impl Fn(usize) -> bool) -> Option<Lane<'_, T>> {
        let mut state = self.state.lock();
        let number = state.first + state.open.len();
        (number < self.lanes && !state.is_abandoned && suits(number)).then(|| {
            state.open.push_back(Waiting { items: VecDeque::new(), bytes: 0, is_complete: false });
            Lane { queue: self, number }
        })
    }
}

impl<T> State<T> {
    /// The bytes that count against a lane's budget.
    fn held(&self, lane: usize) -> usize {
        if lane == self.first { self.open[0].bytes } else { self.bytes }
    }
}

impl<T> Lane<'_, T> {
    fn push(&self, item: T, bytes: usize) {
        let mut state = self.queue.state.lock();
        let place = self.number - state.first;
        state.open[place].items.push_back((item, bytes));
        state.open[place].bytes += bytes;
        state.bytes += bytes;
        self.queue.has_item.notify_one();
    }

    fn is_full(&self) -> bool {
        self.queue.state.lock().held(self.number) > self.queue.budget
    }

    /// Answers whether anyone is still listening.
    fn wait_for_room(&self) -> bool {
        let mut state = self.queue.state.lock();
        self.queue.has_room.wait_while(&mut state, |state| {
            state.held(self.number) > self.queue.budget && !state.is_abandoned
        });
        !state.is_abandoned
    }
}

impl<T> Drop for Lane<'_, T> {
    fn drop(&mut self) {
        let mut state = self.queue.state.lock();
        let place = self.number - state.first;
        state.open[place].is_complete = true;
        state.is_abandoned |= std::thread::panicking();
        self.queue.has_item.notify_one();
    }
}

impl<T> Reader<'_, T> {
    /// The next item. Without `wait`, only if it is there already.
    fn pop(&self, wait: bool) -> Option<T> {
        let Queue { state, has_item, has_room, lanes, budget } = self.0;
        let mut guard = state.lock();
        while guard.first < *lanes && !guard.is_abandoned {
            let state = &mut *guard;
            if let Some(lane) = state.open.front_mut() {
                if let Some((item, bytes)) = lane.items.pop_front() {
                    lane.bytes -= bytes;
                    state.bytes -= bytes;
                    // Waking a thread for each item that is taken would cost more than the item.
                    if (if lane.is_complete { state.bytes } else { lane.bytes }) <= budget / 8 * 7 {
                        has_room.notify_all();
                    }
                    return Some(item);
                } else if lane.is_complete {
                    state.open.pop_front();
                    state.first += 1;
                    continue;
                }
            }
            has_room.notify_all();
            if !wait {
                break;
            }
            has_item.wait(&mut guard);
        }
        None
    }
}

impl<T> Drop for Reader<'_, T> {
    fn drop(&mut self) {
        self.0.state.lock().is_abandoned = true;
        self.0.has_room.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    use super::*;

    #[test]
    fn items_come_in_order_within_the_budget_until_the_reader_fails() {
        let all: Vec<_> = (0..200).flat_map(|task| (0..task % 9).map(move |n| (task, n))).collect();
        for threads in [1, 2, 4] {
            for (budget, limit) in [(0, 9999), (5, 9999), (9999, 500), (5, 3)] {
                let (made, mut taken) = (AtomicUsize::new(0), Vec::new());
                let run = |task: usize, send: &mut Yield<'_, _>| {
                    (0..task % 9).all(|n| {
                        made.fetch_add(1, SeqCst);
                        send((task, n), 1)
                    });
                };
                let tasks = Tasks { count: 200, run: &run, is_short: &|task| task % 5 > 0, budget };
                let outcome = tasks.for_each(threads, |item| {
                    taken.push(item);
                    assert!(made.load(SeqCst) - taken.len() <= 2 * (budget + threads));
                    if taken.len() < limit { Ok(()) } else { Err(()) }
                });
                assert_eq!(outcome.is_ok(), limit > all.len());
                assert_eq!(taken, all[..limit.min(all.len())]);
            }
        }
    }
}
