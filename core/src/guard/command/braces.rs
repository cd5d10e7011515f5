//! Keeps the parser's search for brace expansions from taking cubic time.
//!
//! From each `{` of a word it scans for the `}`, and at each byte it goes through all the word's quoted parts. No rule
//! reads a brace expansion, so in a text where that could take long, such braces are made ordinary characters.

use std::borrow::Cow;

/// How many of those steps take as long as parsing one byte.
const STEPS_A_BYTE: usize = 512;

/// The text to parse, and what its braces still cost, in bytes read.
pub(super) fn tamed(text: &str) -> (Cow<'_, str>, usize) {
    let quoted_parts = 1 + text.bytes().filter(|byte| b"'\"\\$`([".contains(byte)).count();
    let cost = |bytes_scanned: usize| bytes_scanned.saturating_mul(quoted_parts) / STEPS_A_BYTE;
    let braces = || text.match_indices('{').map(|(at, _)| (at, scan_length(text, at)));
    let scanned = |open: usize| {
        braces().fold(0_usize, |sum, (_, length)| sum.saturating_add(length.unwrap_or(open)))
    };
    let as_it_is = cost(scanned(text.len()));
    if as_it_is <= text.len() {
        return (text.into(), as_it_is);
    }
    let mut tamed = text.to_owned();
    for (at, _) in braces().filter(|(_, length)| length.is_none()) {
        tamed.replace_range(at..=at, "^");
    }
    (tamed.into(), cost(scanned(0)))
}

/// How far the parser scans from the `{` at `at`, if that is syntax: `${`, a group, `{}` or `{fd}`.
fn scan_length(text: &str, at: usize) -> Option<usize> {
    if text[..at].ends_with('$') {
        return Some(0);
    }
    let rest = &text.as_bytes()[at + 1..];
    let name =
        rest.iter().take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'_').count();
    match (name, rest.get(name)) {
        (0, Some(b' ' | b'\t' | b'\n' | b'(')) | (_, Some(b'}')) => Some(name + 1),
        _ => None,
    }
}
