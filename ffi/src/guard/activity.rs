use std::ffi::c_char;

use tallybook::guard::{self, Activity, Console, Task};

use super::verdict;
use crate::convert::{array, choice, required, text};
use crate::error::{Result, tallybook_error, tallybook_result};
use crate::panic::boundary;

/// A conversation with an agent, open on a folder.
#[repr(C)]
pub struct tallybook_console {
    /// The project's folder.
    root: *const c_char,
    /// A background task drives it, not a person.
    for_task: bool,
    /// It has been closed, though its last turn may still be running.
    closed: bool,
    /// The agent is in the middle of a turn.
    turn_in_flight: bool,
}

/// A job in the host's background queue.
#[repr(C)]
pub struct tallybook_task {
    /// The project's folder.
    root: *const c_char,
    /// "queued", "running", "needs_attention", "done", "failed" or "cancelled".
    state: *const c_char,
}

/// What is going on in the host now. An empty array may be NULL.
#[repr(C)]
pub struct tallybook_activity {
    consoles: *const tallybook_console,
    console_count: usize,
    tasks: *const tallybook_task,
    task_count: usize,
}

unsafe fn activity(now: Option<&tallybook_activity>) -> Result<Activity> {
    let now = required(now, "now")?;
    let mut activity = Activity::default();
    // SAFETY: the caller's struct points at valid arrays and texts.
    unsafe {
        for &tallybook_console { root, for_task, closed, turn_in_flight } in
            array(now.consoles, now.console_count, "consoles")?
        {
            let root = text(root, "root")?.into();
            activity.consoles.push(Console { root, for_task, closed, turn_in_flight });
        }
        for task in array(now.tasks, now.task_count, "tasks")? {
            let state = choice(text(task.state, "state")?, "state")?;
            activity.tasks.push(Task { root: text(task.root, "root")?.into(), state });
        }
    }
    Ok(activity)
}

/// REFUSED while a console or an unfinished task uses one of the environment's copies.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tallybook_check_forget_environment(
    id: *const c_char,
    workspace: *const c_char,
    now: Option<&tallybook_activity>,
    error: *mut tallybook_error,
) -> tallybook_result {
    boundary!(error, || {
        verdict(guard::forget_environment_refusal(
            text(id, "id")?,
            text(workspace, "workspace")?,
            &activity(now)?,
        ))
    })
}

/// REFUSED while the copy at `root` is being written or has an unfinished task.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tallybook_check_delete_copy(
    root: *const c_char,
    now: Option<&tallybook_activity>,
    error: *mut tallybook_error,
) -> tallybook_result {
    boundary!(error, || {
        verdict(guard::delete_copy_refusal(text(root, "root")?, &activity(now)?))
    })
}

/// REFUSED while an agent may be writing in the project at `root`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tallybook_check_edit_file(
    root: *const c_char,
    now: Option<&tallybook_activity>,
    error: *mut tallybook_error,
) -> tallybook_result {
    boundary!(error, || { verdict(guard::edit_file_refusal(text(root, "root")?, &activity(now)?)) })
}

/// REFUSED while the workspace `base` is being written or has an unfinished task.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tallybook_check_move_workspace(
    base: *const c_char,
    now: Option<&tallybook_activity>,
    error: *mut tallybook_error,
) -> tallybook_result {
    boundary!(error, || {
        verdict(guard::move_workspace_refusal(text(base, "base")?, &activity(now)?))
    })
}
