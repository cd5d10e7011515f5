//! Judges a shell command without running it.
//!
//! `script` walks the syntax tree, `words` expands what can be known, and `launch` looks through
//! wrappers to the program that would really start. `search` and `devices` judge each such program.

mod braces;
mod devices;
mod launch;
mod options;
mod scope;
mod script;
mod search;
mod words;

use serde::Deserialize;

use super::{Device, Refusal, RefusalCode, Variables};
use scope::Scope;
use script::Reader;

/// The longest command that is judged. A longer one is refused.
pub const MAX_COMMAND_BYTES: usize = 256 * 1024;

/// What is known about the shell that would run a command. Every part is optional.
// No `Debug`: the variables may hold credentials.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CommandContext {
    /// The session's device. With none, no command is aimed at the wrong one.
    pub device: Option<Device>,
    /// The home folder, if it is not `HOME` in `environment` or in a usual place.
    pub home: Option<String>,
    /// What the host's variables start with, such as `ACME`.
    pub prefix: Option<String>,
    /// The variables that the shell starts with.
    pub environment: Variables,
}

/// A program that the command would start.
struct Invocation<'a> {
    /// In lower case, without its folder or `.exe`.
    program: &'a str,
    args: &'a [String],
    /// Its standard input is a pipe or a here-document.
    piped: bool,
    scope: &'a Scope<'a>,
}

type Rule = fn(&Invocation<'_>) -> Option<Refusal>;

/// Applies both [`search_refusal`] and [`device_refusal`] in one reading of the command.
pub fn command_refusal(command: &str, context: &CommandContext) -> Option<Refusal> {
    judge(command, context, |call| search::refusal(call).or_else(|| devices::refusal(call)))
}

/// Refuses a recursive search that starts at the root, a home folder or a system folder.
///
/// ```
/// use tallybook::guard::{CommandContext, search_refusal};
///
/// let context = CommandContext::default();
/// assert!(search_refusal("cd / && timeout 60 grep -rn needle .", &context).is_some());
/// assert!(search_refusal(r#"echo "find /" && find . -name '*.rs'"#, &context).is_none());
/// ```
pub fn search_refusal(command: &str, context: &CommandContext) -> Option<Refusal> {
    judge(command, context, search::refusal)
}

/// Refuses a command that could act on another device than the session's.
pub fn device_refusal(command: &str, context: &CommandContext) -> Option<Refusal> {
    context.device.as_ref()?;
    judge(command, context, devices::refusal)
}

fn judge(command: &str, context: &CommandContext, rule: Rule) -> Option<Refusal> {
    Reader::new(context, rule).script(command).err()
}

fn too_complex() -> Refusal {
    RefusalCode::CommandTooComplex.because(
        "This command is too long or too deeply nested to check. Split it into smaller ones, and \
         write long content to a file with a file tool.",
    )
}
