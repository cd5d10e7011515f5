//! `cost backfill`.

use std::collections::BTreeMap;

use tallybook::host::{BackfillOptions, BackfillReport};
use tallybook::{Amount, Book};

use crate::Outcome;
use crate::console::Console;
use crate::table::{count, dollars, table};

pub fn run(book: &mut Book, dry_run: bool, console: &mut Console) -> Outcome {
    let report =
        console.watching(|observer| book.backfill_with(&BackfillOptions { dry_run }, observer))?;
    console.problems(&report.problems);
    console.show(&report, text)
}

fn text(report: &BackfillReport) -> String {
    if report.conversations.is_empty() {
        return "No host has bound a session to a conversation. `tallybook cost` reads every other session.".to_owned();
    }
    let rows = report.conversations.iter().map(|line| {
        let (name, agent) = (line.conversation.clone(), line.agent.clone());
        let sessions = format!("{}/{}", line.readable, line.bound);
        vec![
            name,
            agent,
            sessions,
            count(line.rows),
            amounts(&line.added),
            amounts(&line.before),
            amounts(&line.after),
        ]
    });
    let header = ["Conversation", "Agent", "Readable/bound", "Rows", "Added", "Before", "After"];
    let verb = if report.dry_run { "would change" } else { "changed" };
    format!(
        "{}\n\n{} of {} {verb}.",
        table(&header, 2, rows),
        count(report.changed),
        report.conversations.len()
    )
}

fn amounts(by_unit: &BTreeMap<String, Amount>) -> String {
    let shown = by_unit.iter().map(|(unit, &amount)| {
        if unit == "USD" { dollars(amount) } else { format!("{amount} {unit}") }
    });
    shown.reduce(|all, one| format!("{all}, {one}")).unwrap_or_else(|| "-".to_owned())
}
