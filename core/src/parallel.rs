//! Sharing work between the cores, on threads that end with the call.

use std::num::NonZero;
use std::sync::mpsc;
use std::thread::Scope;

use parking_lot::Mutex;

/// More threads than this only wait for the disk or the writer, and each holds memory.
const MOST_THREADS: usize = 8;
/// Less work than this is done before a thread would have started.
const FEWEST_ITEMS: usize = 16;

/// How many threads are worth running.
pub(crate) fn threads() -> usize {
    std::thread::available_parallelism().map_or(1, NonZero::get).min(MOST_THREADS)
}

/// Has `count` new threads call `work`, and returns once they are all running.
///
/// Linux often queues a new thread behind its parent for milliseconds, but it wakes a parent that waits on an idle core.
pub(crate) fn start<'a>(scope: &'a Scope<'a, '_>, count: usize, work: &'a (impl Fn() + Sync)) {
    let (starting, all_started) = mpsc::channel::<()>();
    for starting in std::iter::repeat_n(starting, count) {
        scope.spawn(move || {
            drop(starting);
            work();
        });
    }
    let _ = all_started.recv();
}

/// Calls `work` on each item, in no set order.
pub(crate) fn for_each<T: Send>(items: &mut [T], work: impl Fn(&mut T) + Sync) {
    let helpers = if items.len() < FEWEST_ITEMS { 0 } else { threads() - 1 };
    let shares = Mutex::new(items.chunks_mut((items.len() / 64).clamp(1, 32)));
    let work_through = || std::iter::from_fn(|| shares.lock().next()).flatten().for_each(&work);
    std::thread::scope(|scope| {
        start(scope, helpers, &work_through);
        work_through();
    });
}
