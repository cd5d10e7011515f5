//! One handle for many threads, as the C and Python bindings hand out.

use std::cell::RefCell;
use std::time::Duration;

use parking_lot::ReentrantMutex;

use super::Book;
use crate::{Error, ErrorKind, Result};

/// How often a caller that waits for its turn is asked whether to go on.
const POLL: Duration = Duration::from_millis(50);

/// A [`Book`] that threads may share. Calls take turns, and a misuse that would hang or corrupt is an error.
///
/// ```
/// use tallybook::{Book, Environment, SharedBook};
///
/// let folder = tempfile::tempdir()?;
/// let book = Book::open(folder.path().join("book.db"), Environment::isolated(folder.path()))?;
/// let shared = SharedBook::new(book);
/// std::thread::scope(|scope| {
///     scope.spawn(|| shared.with(&|| false, |book| book.survey()));
/// });
/// shared.close()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct SharedBook {
    book: ReentrantMutex<RefCell<Option<Book>>>,
    process: u32,
}

impl SharedBook {
    /// Takes over an open book.
    pub fn new(book: Book) -> Self {
        Self { book: ReentrantMutex::new(RefCell::new(Some(book))), process: std::process::id() }
    }

    /// Runs `work` in its turn. While it waits, it gives up once `cancelled` is true.
    ///
    /// # Errors
    ///
    /// Fails as `work` does, and with [`Conflict`](ErrorKind::Conflict) if the book is closed, if this thread is
    /// already inside a call on it, or if it was opened before a `fork`.
    pub fn with<T>(
        &self,
        cancelled: &dyn Fn() -> bool,
        work: impl FnOnce(&mut Book) -> Result<T>,
    ) -> Result<T> {
        self.turn(cancelled, |book| {
            work(book.as_mut().ok_or_else(|| conflict("the book is closed"))?)
        })
    }

    /// Waits for the call in progress, and closes the book. Closing it again does nothing.
    ///
    /// # Errors
    ///
    /// Fails inside a call on the same book.
    pub fn close(&self) -> Result<()> {
        if self.inherited() {
            return Ok(());
        }
        self.turn(&|| false, |book| Ok(book.take())).map(drop)
    }

    fn turn<T>(
        &self,
        cancelled: &dyn Fn() -> bool,
        work: impl FnOnce(&mut Option<Book>) -> Result<T>,
    ) -> Result<T> {
        if self.inherited() {
            return Err(conflict("the book was opened before a fork: open it in this process"));
        }
        loop {
            if let Some(turn) = self.book.try_lock_for(POLL) {
                let mut book = turn
                    .try_borrow_mut()
                    .map_err(|_| conflict("a callback cannot use the handle that is calling it"))?;
                return work(&mut book);
            }
            if cancelled() {
                return Err(Error::new(ErrorKind::Cancelled, "cancelled"));
            }
        }
    }

    fn inherited(&self) -> bool {
        self.process != std::process::id()
    }
}

impl Drop for SharedBook {
    fn drop(&mut self) {
        // SQLite forbids even closing a connection in a forked child.
        if self.inherited() {
            std::mem::forget(self.book.get_mut().get_mut().take());
        }
    }
}

fn conflict(message: &str) -> Error {
    Error::new(ErrorKind::Conflict, message)
}
