//! Tests of a whole book, through the public API, on stores that each test writes in a scratch home.

mod cached_totals;
mod codex;
mod copilot;
mod cost;
mod gemini;
mod goose;
mod handover;
mod history;
mod host;
mod import;
mod meters;
mod old_rows;
mod opencode;
mod reprice;
mod sql;
mod stores;
mod support;
mod team;
