//! Tests of a whole book, through the public API, on stores that each test writes in a scratch home.

mod amp;
mod cached_totals;
mod cline;
mod codex;
mod copilot;
mod cost;
mod desktop;
mod exports;
mod formats;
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
