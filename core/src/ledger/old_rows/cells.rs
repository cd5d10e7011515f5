//! Makes a row of cells as people and spreadsheets write them.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use serde::Deserialize;
use unicode_normalization::UnicodeNormalization;

use super::OldRow;
use crate::key::Key;
use crate::{Amount, Error, Result, UsageKind};

/// A column that means something.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Column {
    RequestId,
    /// A book's own key, or else the request's id unless there is a `RequestId`.
    Key,
    Source,
    Session,
    Project,
    Branch,
    Time,
    Model,
    Speed,
    Region,
    Kind,
    Input,
    Output,
    CacheRead,
    CacheWrite,
    CacheWrite1h,
    WebSearches,
    Amount,
    /// The amount, unless there is an `Amount`.
    Dollars,
    Unit,
}

impl Column {
    /// Case, spaces, punctuation and a last word `tokens` do not count.
    pub fn named(name: &str) -> Option<Self> {
        let name: String =
            name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect();
        Some(match name.strip_suffix("tokens").unwrap_or(&name) {
            "requestid" | "messageid" | "responseid" => Self::RequestId,
            "key" | "id" => Self::Key,
            "source" | "agent" => Self::Source,
            "sessionid" | "session" => Self::Session,
            "project" => Self::Project,
            "branch" => Self::Branch,
            "time" | "timestamp" | "date" | "createdat" => Self::Time,
            "model" => Self::Model,
            "speed" => Self::Speed,
            "region" => Self::Region,
            "kind" => Self::Kind,
            "input" => Self::Input,
            "output" => Self::Output,
            "cacheread" | "cachereadinput" => Self::CacheRead,
            "cachewrite" | "cachecreation" | "cachecreationinput" => Self::CacheWrite,
            "cachewrite1h" => Self::CacheWrite1h,
            "websearches" => Self::WebSearches,
            "amount" => Self::Amount,
            "costusd" | "cost" => Self::Dollars,
            "unit" => Self::Unit,
            _ => return None,
        })
    }
}

/// How a file spells its values.
#[derive(Clone, Copy)]
pub(super) struct Spelling<'a> {
    /// The zone of times that name none.
    pub zone: &'a TimeZone,
    /// Whether a comma in an amount may be the decimal mark, as it is in files whose cells no comma separates.
    pub decimal_comma: bool,
}

impl Spelling<'_> {
    /// Sets one field of a row. An empty cell sets nothing.
    pub fn set(self, row: &mut OldRow, column: Column, cell: &str) -> Result<()> {
        // Numbers and times may be typed in full-width digits.
        let is_numeric = column == Column::Time || (Column::Input..Column::Unit).contains(&column);
        let narrow = (is_numeric && !cell.is_ascii()).then(|| cell.nfkc().collect::<String>());
        let cell = narrow.as_deref().unwrap_or(cell).trim();
        if ["", "null", "none", "nan", "na", "n/a"]
            .iter()
            .any(|empty| cell.eq_ignore_ascii_case(empty))
        {
            return Ok(());
        }
        let text = || cell.to_owned();
        match column {
            Column::RequestId => row.request_id = text(),
            Column::Key if Key::from_hex(cell).is_some() => row.key = text(),
            Column::Key if row.request_id.is_empty() => row.request_id = text(),
            Column::Source => row.source = text(),
            Column::Session => row.session_id = text(),
            Column::Project => row.project = text(),
            Column::Branch => row.branch = text(),
            Column::Time => row.time = Some(self.time(cell)?),
            Column::Model => row.model = text(),
            Column::Speed => row.speed = text(),
            Column::Region => row.region = text(),
            Column::Kind => row.kind = Some(kind(cell)?),
            Column::Input => row.input = count(cell)?,
            Column::Output => row.output = count(cell)?,
            Column::CacheRead => row.cache_read = count(cell)?,
            Column::CacheWrite => row.cache_write = count(cell)?,
            Column::CacheWrite1h => row.cache_write_1h = Some(count(cell)?),
            Column::WebSearches => row.web_searches = count(cell)?,
            Column::Amount => row.amount = Some(self.amount(cell)?),
            Column::Dollars if row.amount.is_none() => row.amount = Some(self.amount(cell)?),
            Column::Unit => row.unit = text(),
            Column::Key | Column::Dollars => {}
        }
        Ok(())
    }

    /// Year first, with the month's name, or seconds or milliseconds since 1970. Day-first and month-first dates cannot be told apart.
    fn time(self, cell: &str) -> Result<Timestamp> {
        const SECOND: i128 = 1_000_000_000_000_000_000;
        let since_1970 =
            cell.parse::<Amount>().ok().and_then(|number| match number.attos() / SECOND {
                1_000_000_000..10_000_000_000 => Some(number.attos() / (SECOND / 1000)),
                ms @ 1_000_000_000_000..10_000_000_000_000 => Some(ms),
                _ => None,
            });
        let iso = cell.replace('/', "-").replace(" UTC", "Z");
        let spelt = || {
            let forms = ["%d %b %Y %H:%M:%S", "%d %b %Y", "%b %d, %Y %H:%M:%S", "%b %d, %Y"];
            forms.iter().find_map(|form| DateTime::strptime(form, cell).ok())
        };
        let civil = || self.zone.to_timestamp(iso.parse().ok().or_else(spelt)?).ok();
        let time = match since_1970 {
            Some(ms) => Timestamp::from_millisecond(ms as i64).ok(),
            None => iso.parse().ok().or_else(civil),
        };
        time.ok_or_else(|| refuse(cell, "a time with the year first, such as 2026-06-01 10:00:00"))
    }

    fn amount(self, cell: &str) -> Result<Amount> {
        let number = &cell.trim_matches('$').replace([' ', '\'', '’'], "");
        let plain = match (number.rfind(','), number.rfind('.')) {
            (None, _) => Some(number.to_owned()),
            (Some(comma), Some(point)) => {
                let (whole, fraction) = number.split_at(comma.max(point));
                ungrouped(whole).map(|whole| format!("{whole}.{}", &fraction[1..]))
            }
            // `1,234` is either of two numbers, unless the file's separator says which.
            (Some(_), None) if ungrouped(number).is_some() && !self.decimal_comma => None,
            (Some(_), None) => Some(number.replacen(',', ".", 1)),
        };
        plain
            .and_then(|plain| plain.parse().ok())
            .ok_or_else(|| refuse(cell, "a plain amount such as 1234.56"))
    }
}

/// A whole number, perhaps in groups of three or with a fraction of zero.
fn count(cell: &str) -> Result<u64> {
    let whole = |text: &str| {
        let number = text.parse::<Amount>().ok()?;
        number.to_string().parse().ok()
    };
    let count = cell.parse().ok().or_else(|| ungrouped(cell)?.parse().ok());
    let count = count.or_else(|| whole(&cell.replace(',', ".")));
    count.ok_or_else(|| refuse(cell, "a whole number, zero or more"))
}

/// The digits of a number that is written in groups of three.
fn ungrouped(number: &str) -> Option<String> {
    let groups: Vec<_> = number.split([',', '.', ' ', '\'', '’']).collect();
    let (first, rest) = groups.split_first()?;
    let is_grouped = (1..=3).contains(&first.len())
        && !first.starts_with('0')
        && rest.iter().all(|group| group.len() == 3);
    Some(groups.concat())
        .filter(|digits| is_grouped && digits.bytes().all(|byte| byte.is_ascii_digit()))
}

fn kind(cell: &str) -> Result<UsageKind> {
    let name = cell.to_lowercase().replace([' ', '-'], "_");
    UsageKind::deserialize(serde::de::value::StrDeserializer::<serde::de::value::Error>::new(&name))
        .map_err(|_| refuse(cell, "request, charge or high_water"))
}

fn refuse(cell: &str, wanted: &str) -> Error {
    Error::data(format!("{:?} is not {wanted}", &cell[..cell.floor_char_boundary(60)]))
}
