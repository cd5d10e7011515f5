//! For hosts: which session a process is in, and where a few sessions' logs are.

use std::fs;
use std::path::{Path, PathBuf};

use foldhash::HashSet;

use crate::json::Parser;
use crate::sources::Running;
use crate::sources::files::{self, file_name};
use crate::sources::sink::HEAD_BYTES;

/// Reads `sessions/<pid>.json`, which a process rewrites when `/clear` or `/resume` moves it.
pub(super) fn record(projects: &Path, pid: u32) -> Option<Running> {
    let path = projects.with_file_name("sessions").join(format!("{pid}.json"));
    let (bytes, mut parser) = (files::read_start(&path, HEAD_BYTES).ok()?, Parser::default());
    let [pid, session, directory, started, pane] =
        parser.parse(&bytes).ok()?.pick(["pid", "sessionId", "cwd", "startedAt", "tmux"]);
    Some(Running {
        pid: pid.integer()?,
        session: session.string()?,
        directory: directory.string()?,
        started: started.integer()?,
        // A pane is written `session:@window.%pane`.
        terminal: pane.string().and_then(|pane| pane.split(':').next().map(str::to_owned)),
    })
}

/// The files and folders that can hold these sessions and their subagents, found by name alone.
///
/// A folder that cannot be listed is returned whole, so that walking it reports why.
pub(super) fn places(projects: &Path, sessions: &HashSet<&str>) -> Vec<PathBuf> {
    let list = |folder: &Path| -> std::io::Result<Vec<PathBuf>> {
        fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect()
    };
    let Ok(folders) = list(projects) else { return vec![projects.to_owned()] };
    let named = |path: &PathBuf| sessions.contains(file_name(path).trim_end_matches(".jsonl"));
    let mut places = Vec::new();
    for folder in folders {
        match list(&folder) {
            // Early releases kept a subagent beside its session.
            Ok(paths) if paths.iter().any(named) => places.extend(
                paths
                    .into_iter()
                    .filter(|path| named(path) || file_name(path).starts_with("agent-")),
            ),
            Ok(_) => {}
            Err(_) => places.push(folder),
        }
    }
    places
}
