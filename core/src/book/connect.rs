//! Opening a connection, and bringing a book's format up to date.

use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};

use super::private;
use crate::{Error, ErrorKind, Result};

/// "Taly", in the file's header.
const APPLICATION_ID: i32 = 0x5461_6C79;
/// Step `n` takes a book from format `n` to `n + 1`. A released step is never edited.
const MIGRATIONS: &[&str] = &[include_str!("schema.sql")];
/// Room for the indexes of keys, which an import reaches at random.
const CACHE_KIB: i64 = 40 << 10;
/// A writer looks for its turn this often, which is short enough to slip in between an import's commits.
const LOCK_POLL: Duration = Duration::from_millis(2);
/// Ten minutes' worth.
const LOCK_POLLS: i32 = 300_000;

pub(crate) fn open(path: &Path) -> Result<Connection> {
    private::create_file(path).map_err(|cause| Error::io(path, cause))?;
    connect(path).map_err(|error| error.context(path.display()))
}

/// Opens someone else's book, which must have this release's format.
pub(crate) fn open_read_only(path: &Path) -> Result<Connection> {
    if !path.metadata().map_err(|cause| Error::data(cause.to_string()))?.is_file() {
        return Err(Error::data("not a regular file"));
    }
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut connection = Connection::open_with_flags(path, flags)?;
    connection.busy_handler(Some(wait_for_lock))?;
    connection.execute_batch("PRAGMA trusted_schema = OFF")?;
    if format_of(&connection)? < MIGRATIONS.len() {
        return Err(Error::new(ErrorKind::UnsupportedBook, "this file holds no ledger"));
    }
    Ok(connection)
}

fn connect(path: &Path) -> Result<Connection> {
    let mut connection = Connection::open_with_flags(
        path,
        OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX,
    )?;
    prepare(&mut connection)?;
    Ok(connection)
}

/// Prepares a connection that a host opened on `path`, which need not exist.
pub(super) fn adopt(connection: &mut Connection, path: &Path) -> Result<()> {
    connection.busy_handler(Some(wait_for_lock))?;
    if format_of(connection)? == 0 {
        private::restrict(path)?;
    }
    prepare(connection)
}

fn prepare(connection: &mut Connection) -> Result<()> {
    connection.busy_handler(Some(wait_for_lock))?;
    connection.set_prepared_statement_cache_capacity(64);
    let format = format_of(connection)?;
    // References are declared for readers and for `foreign_key_check`. Enforcing them would slow every insert.
    connection.execute_batch(
        "PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = OFF;
         PRAGMA journal_size_limit = 8388608; PRAGMA trusted_schema = OFF",
    )?;
    if format < MIGRATIONS.len() {
        use_write_ahead_log(connection)?;
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        // Another process may have got here first.
        for step in &MIGRATIONS[format_of(&transaction)?..] {
            transaction.execute_batch(step)?;
        }
        transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
        transaction.pragma_update(None, "user_version", MIGRATIONS.len() as i64)?;
        transaction.commit()?;
    }
    crate::history::search::rank::register(connection)?;
    // SQLite turns this into a number of pages at once, so the page size must be settled first.
    connection.pragma_update(None, "cache_size", -CACHE_KIB)?;
    Ok(())
}

/// The book's format version, which is 0 for an empty file.
fn format_of(connection: &Connection) -> Result<usize> {
    let query = "SELECT application_id, user_version, EXISTS (SELECT 1 FROM sqlite_schema)
                 FROM pragma_application_id, pragma_user_version";
    let header: (i32, u32, bool) = connection.query_row(query, [], |row| row.try_into())?;
    let refusal = match header {
        (0, 0, false) => return Ok(0),
        (APPLICATION_ID, format, _) if format as usize <= MIGRATIONS.len() => {
            return Ok(format as usize);
        }
        (APPLICATION_ID, format, _) => {
            format!("this book has format {format}, from a newer release: upgrade Tallybook")
        }
        _ => "this is another program's database, not a book".to_owned(),
    };
    Err(Error::new(ErrorKind::UnsupportedBook, refusal))
}

/// SQLite does not call the busy handler for this switch when two processes create one book at once.
fn use_write_ahead_log(connection: &Connection) -> Result<()> {
    let mut polls = 0;
    loop {
        match connection.execute_batch("PRAGMA page_size = 16384; PRAGMA journal_mode = WAL") {
            Err(cause)
                if cause.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                    && wait_for_lock(polls) =>
            {
                polls += 1
            }
            outcome => return Ok(outcome?),
        }
    }
}

/// Runs `work`, for which a lock that is taken is an error at once.
pub(super) fn without_waiting(
    connection: &mut Connection,
    work: impl FnOnce(&Connection) -> Result<()>,
) -> Result<()> {
    connection.busy_handler(Some(|_| false))?;
    let outcome = work(connection);
    connection.busy_handler(Some(wait_for_lock))?;
    outcome
}

fn wait_for_lock(polls: i32) -> bool {
    std::thread::sleep(LOCK_POLL);
    polls < LOCK_POLLS
}
