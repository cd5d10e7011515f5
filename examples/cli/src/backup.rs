//! `backup`.

use std::path::PathBuf;

use clap::Args;
use tallybook::{BackupOptions, Book};

use crate::Outcome;
use crate::console::Console;
use crate::table::count;

#[derive(Args)]
pub struct Arguments {
    /// The new book, which must not exist. Its payloads go to DEST.payloads
    #[arg(value_name = "DEST")]
    path: PathBuf,
}

pub fn run(book: &Book, arguments: Arguments, console: &mut Console) -> Outcome {
    let backup = book.backup(&BackupOptions { path: arguments.path })?;
    console.problems(&backup.problems);
    console.show(&backup, |backup| {
        let (payloads, bytes) = (count(backup.payloads), count(backup.bytes));
        format!("Wrote {}. Payloads: {payloads}. Bytes in all: {bytes}.", backup.path.display())
    })
}
