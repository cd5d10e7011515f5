//! Finding and reading conversations.

pub(crate) mod index;
pub(crate) mod terms;
