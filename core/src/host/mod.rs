//! What a program that runs agents needs: live conversations, projects, launch decisions and access rules.

mod caller;
pub(crate) mod projects;

pub use caller::{Caller, CallerKind};
pub use projects::{ArchiveProjectOptions, Project, ProjectOptions, ProjectsOptions, Registered};

use crate::{Error, ErrorKind};

fn refused(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Refused, message)
}
