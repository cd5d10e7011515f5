use std::ffi::{c_char, c_int, c_void};
use std::time::Duration;

use tallybook::guard::{self, Edit, Turn, Wait, WriteQueue};

use crate::convert::{self, array, c_string, output, required, text};
use crate::error::{tallybook_error, tallybook_result};
use crate::panic::boundary;

/// A `timeout_ms` that waits for as long as it takes, as any negative one does.
#[allow(dead_code, reason = "only C callers name it")]
pub const TALLYBOOK_WAIT_FOREVER: i64 = -1;

/// Runs tasks with one key one at a time, in arrival order. Threads may share it.
pub struct tallybook_queue(WriteQueue);

/// The hold on a key. Any one thread may release it, even after its queue is freed.
pub struct tallybook_turn {
    _held: Turn,
}

/// Work to do in a key's turn.
pub type tallybook_task_callback = Option<unsafe extern "C" fn(user_data: *mut c_void) -> c_int>;

fn wait(timeout_ms: i64) -> Wait<'static> {
    Wait { timeout: u64::try_from(timeout_ms).ok().map(Duration::from_millis), cancelled: None }
}

/// Makes a queue. Free it with `tallybook_queue_free`.
#[unsafe(no_mangle)]
pub extern "C" fn tallybook_queue_new() -> Box<tallybook_queue> {
    Box::new(tallybook_queue(WriteQueue::new()))
}

/// Frees a queue. No other call on it may be in progress.
#[unsafe(no_mangle)]
pub extern "C" fn tallybook_queue_free(queue: Option<Box<tallybook_queue>>) {
    drop(queue);
}

/// Waits for the turn on `key`. End it with `tallybook_turn_release`.
///
/// CONFLICT if this thread already holds the key; TIMEOUT after `timeout_ms`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tallybook_queue_acquire(
    queue: Option<&tallybook_queue>,
    key: *const c_char,
    timeout_ms: i64,
    turn: *mut *mut tallybook_turn,
    error: *mut tallybook_error,
) -> tallybook_result {
    boundary!(error, || {
        let turn = output(turn, "turn")?;
        let held = required(queue, "queue")?.0.acquire(text(key, "key")?, wait(timeout_ms))?;
        turn.write(Box::into_raw(Box::new(tallybook_turn { _held: held })));
        Ok(())
    })
}

/// Ends a turn and frees it.
#[unsafe(no_mangle)]
pub extern "C" fn tallybook_turn_release(turn: Option<Box<tallybook_turn>>) {
    drop(turn);
}

/// Calls `task` in the turn on `key`, and stores what it returns in `task_result`, which may be NULL.
///
/// Fails as `tallybook_queue_acquire` does; the task has then not run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tallybook_queue_run(
    queue: Option<&tallybook_queue>,
    key: *const c_char,
    timeout_ms: i64,
    task: tallybook_task_callback,
    user_data: *mut c_void,
    task_result: *mut c_int,
    error: *mut tallybook_error,
) -> tallybook_result {
    boundary!(error, || {
        let (queue, task) = (required(queue, "queue")?, required(task, "task")?);
        let returned = queue.0.run(text(key, "key")?, wait(timeout_ms), || task(user_data))?;
        if !task_result.is_null() {
            task_result.write(returned);
        }
        Ok(())
    })
}

/// Counts the keys that are held.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tallybook_queue_active_keys(
    queue: Option<&tallybook_queue>,
    count: *mut usize,
    error: *mut tallybook_error,
) -> tallybook_result {
    boundary!(error, || {
        output(count, "count")?.write(required(queue, "queue")?.0.active_keys());
        Ok(())
    })
}

/// Counts the threads that are waiting for `key`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tallybook_queue_waiting(
    queue: Option<&tallybook_queue>,
    key: *const c_char,
    count: *mut usize,
    error: *mut tallybook_error,
) -> tallybook_result {
    boundary!(error, || {
        output(count, "count")?.write(required(queue, "queue")?.0.waiting(text(key, "key")?));
        Ok(())
    })
}

/// Replaces a file with `length` bytes, atomically and in its turn. Makes missing folders.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tallybook_queue_write_file(
    queue: Option<&tallybook_queue>,
    path: *const c_char,
    content: *const c_void,
    length: usize,
    timeout_ms: i64,
    error: *mut tallybook_error,
) -> tallybook_result {
    boundary!(error, || {
        let (path, content) =
            (convert::path(path, "path")?, array(content.cast(), length, "content")?);
        Ok(required(queue, "queue")?.0.write_file(path, content, wait(timeout_ms))?)
    })
}

/// Replaces `anchor` in a file, in its turn. `count`, which may be NULL, receives how many times.
///
/// CONFLICT if the anchor is gone or, without `replace_all`, occurs more than once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tallybook_queue_edit_file(
    queue: Option<&tallybook_queue>,
    path: *const c_char,
    anchor: *const c_char,
    replacement: *const c_char,
    replace_all: bool,
    timeout_ms: i64,
    count: *mut usize,
    error: *mut tallybook_error,
) -> tallybook_result {
    boundary!(error, || {
        let (queue, path) = (required(queue, "queue")?, convert::path(path, "path")?);
        let (anchor, replacement) = (text(anchor, "anchor")?, text(replacement, "replacement")?);
        let edit = Edit { anchor, replacement, replace_all };
        let replaced = queue.0.edit_file(path, edit, wait(timeout_ms))?;
        if !count.is_null() {
            count.write(replaced);
        }
        Ok(())
    })
}

/// The key that the file functions take for `path`. Free it with `tallybook_string_free`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tallybook_file_key(
    path: *const c_char,
    key: *mut *mut c_char,
    error: *mut tallybook_error,
) -> tallybook_result {
    boundary!(error, || {
        output(key, "key")?
            .write(c_string(guard::file_key(convert::path(path, "path")?)?)?.into_raw());
        Ok(())
    })
}

/// What to tell a model about parallel writes. Free it with `tallybook_string_free`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tallybook_parallel_writes_rule(
    rule: *mut *mut c_char,
    error: *mut tallybook_error,
) -> tallybook_result {
    boundary!(error, || {
        output(rule, "rule")?.write(c_string(guard::PARALLEL_WRITES_RULE)?.into_raw());
        Ok(())
    })
}
