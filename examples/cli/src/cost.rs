//! `cost`.

use std::path::PathBuf;

use clap::Args;
use tallybook::ledger::{By, CostOptions, CostReport, Totals};
use tallybook::{Amount, Book};

use crate::Outcome;
use crate::console::Console;
use crate::table::{count, dollars, table};

#[derive(Args)]
pub struct Arguments {
    /// Group by day, week, month, block, model, source, project, branch, session or machine
    #[arg(long, value_delimiter = ',', default_value = "day", value_name = "KEYS")]
    by: Vec<By>,
    /// The first day to count: a date (2026-06-01), today, or an age (2w)
    #[arg(long, value_name = "WHEN")]
    since: Option<String>,
    /// The last day to count
    #[arg(long, value_name = "WHEN")]
    until: Option<String>,
    /// An IANA time zone, such as Europe/Madrid [default: the machine's]
    #[arg(long, value_name = "ZONE")]
    tz: Option<String>,
    /// Only this harness
    #[arg(long)]
    source: Option<String>,
    /// Only sessions that ran in this directory or beneath it
    #[arg(long, value_name = "DIR")]
    project: Option<PathBuf>,
    /// Leave out what only a harness's meter shows
    #[arg(long)]
    itemised: bool,
    /// Report what the book holds, without reading the stores
    #[arg(long)]
    no_refresh: bool,
    /// Print the rows as CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
}

pub fn run(book: &mut Book, arguments: Arguments, console: &mut Console) -> Outcome {
    let Arguments { by, since, until, tz, source, project, itemised, no_refresh, csv } = arguments;
    let options =
        CostOptions { by, since, until, tz, source, project, itemised, refresh: !no_refresh };
    let report = console.watching(|observer| book.cost_with(&options, observer))?;
    if let Some(refresh) = &report.refresh {
        console.problems(&refresh.problems);
        if refresh.stores.is_empty() {
            console.warn(nowhere(&refresh.looked_in));
        }
    }
    let csv = csv.then(|| report.to_csv()).transpose()?;
    console.show(&report, |report| csv.unwrap_or_else(|| text(report)))
}

pub fn nowhere<'a>(places: impl IntoIterator<Item = &'a PathBuf>) -> String {
    places.into_iter().fold("No store was found. Looked in:".to_owned(), |text, place| {
        format!("{text}\n  {}", place.display())
    })
}

fn text(report: &CostReport) -> String {
    let totals = &report.totals;
    let cells = |mut row: Vec<String>, sums: &Totals| {
        row.extend(
            [sums.responses, sums.input, sums.output, sums.cache_read, sums.cache_write].map(count),
        );
        let partly = if sums.unpriced > 0 && sums.cost_usd.is_some() { "at least " } else { "" };
        row.push(format!("{partly}{}", dollars(sums.cost_usd)));
        row.extend(
            totals.other_units.keys().map(|unit| {
                sums.other_units.get(unit).map(ToString::to_string).unwrap_or_default()
            }),
        );
        row
    };
    let name = |text: String| if text.is_empty() { "(unknown)".to_owned() } else { text };
    let rows = report.rows.iter().map(|row| {
        cells(report.by.iter().map(|&by| name(row.group.text(by))).collect(), &row.totals)
    });
    let mut last = vec![String::new(); report.by.len()];
    last[0] = "Total".to_owned();
    let groups =
        report.by.iter().map(|by| by.to_string()).map(|name| name[..1].to_uppercase() + &name[1..]);
    let sums =
        ["Responses", "Input", "Output", "Cache read", "Cache write", "Cost"].map(str::to_owned);
    let header: Vec<_> = groups.chain(sums).chain(totals.other_units.keys().cloned()).collect();

    let mut lines =
        vec![table(&header, report.by.len(), rows.chain([cells(last, totals)])), String::new()];
    if let Some(rate) = totals.cache_hit_rate {
        lines.push(format!(
            "Caching saved {}, at a hit rate of {:.0}%.",
            dollars(Some(totals.cache_savings_usd)),
            rate * 100.0
        ));
    }
    if totals.unitemised_usd != Amount::ZERO {
        lines.push(format!(
            "Unitemised, from the harness's own meter: {} of the total.",
            dollars(Some(totals.unitemised_usd))
        ));
    }
    if totals.lower_bounds > 0 {
        lines.push(format!(
            "Lower bounds, whose final count never landed: {} of the responses.",
            count(totals.lower_bounds)
        ));
    }
    for model in &report.unpriced {
        let model_name = tallybook::terminal::one_line(&name(model.model.clone()));
        lines.push(format!(
            "No price is known for {model_name}: {} of the responses.",
            count(model.responses)
        ));
    }
    lines.join("\n")
}
