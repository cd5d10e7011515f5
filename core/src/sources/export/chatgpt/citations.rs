//! Turns the citation markers in a reply into Markdown.

use foldhash::HashMap;

use crate::json::{Json, Parser};

/// A marker is private-use characters around fields. Older replies have `【7†source】`.
const OPEN: char = '\u{E200}';
const CLOSE: char = '\u{E201}';
const SEPARATOR: char = '\u{E202}';
const LAST_MARK: char = '\u{E206}';
/// No marker is longer, in bytes.
const MAX_MARKER: usize = 4000;

pub(super) fn resolved(text: String, metadata: Json<'_>) -> String {
    // Each of the characters that matter starts with one of these bytes.
    if memchr::memchr2(0xEE, 0xE3, text.as_bytes()).is_none() {
        return text;
    }
    let [references, citations] = metadata.pick(["content_references", "citations"]);
    let by_marker: HashMap<_, _> =
        references.items().map(|one| (one.get("matched_text").text(), one)).collect();
    let by_place: HashMap<_, _> =
        citations.items().map(|one| (one.get("start_ix").natural(), one.get("metadata"))).collect();

    let mut clean = String::with_capacity(text.len());
    let mut skip_to = 0;
    for (place, (at, character)) in (0..).zip(text.char_indices()) {
        if at < skip_to {
            continue;
        }
        if let Some(marker) = marker_at(&text[at..], character) {
            let source = by_marker.get(marker).or(by_place.get(&place)).copied();
            clean.push_str(&replacement(marker, source.unwrap_or_default()));
            skip_to = at + marker.len();
        } else if !(OPEN..=LAST_MARK).contains(&character) {
            clean.push(character);
        }
    }
    clean
}

fn marker_at(text: &str, first: char) -> Option<&str> {
    let close = match first {
        OPEN => CLOSE,
        '【' => '】',
        _ => return None,
    };
    let end = text[..text.floor_char_boundary(MAX_MARKER)].find(close)? + close.len_utf8();
    // These brackets are also ordinary punctuation in Chinese and Japanese.
    Some(&text[..end]).filter(|marker| first == OPEN || marker.contains('†'))
}

fn replacement(marker: &str, source: Json<'_>) -> String {
    let [shown, title, url] = source.pick(["alt", "title", "url"]).map(Json::string);
    let entity = || {
        let fields = marker.strip_prefix(OPEN)?.strip_prefix("entity")?.strip_prefix(SEPARATOR)?;
        Parser::default()
            .parse(fields.strip_suffix(CLOSE)?.as_bytes())
            .ok()?
            .items()
            .nth(1)?
            .string()
    };
    let link = || {
        Some(format!(
            " ([{}](<{}>))",
            title.as_ref().or(url.as_ref())?.replace(['[', ']'], ""),
            url.as_ref()?
        ))
    };
    shown.or_else(link).or_else(entity).unwrap_or_default()
}
