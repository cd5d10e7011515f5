//! The guards, through their public names.

mod cases;
mod commands;
mod files;
mod queue;
mod settings;
mod shell;
