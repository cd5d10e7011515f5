//! `forget`.

use clap::Args;
use tallybook::Book;

use crate::console::Console;
use crate::{Outcome, exchange};

#[derive(Args)]
pub struct Arguments {
    /// The label of a merged machine, whose ledger rows are to go
    #[arg(long, value_name = "LABEL")]
    machine: String,
    /// Report what would go, and remove nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn run(book: &mut Book, arguments: Arguments, console: &Console) -> Outcome {
    exchange::forget(book, arguments.machine, arguments.dry_run, console)
}
