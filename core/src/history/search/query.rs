//! What a person typed, as phrases that must all be there. No character in it is an operator to SQLite.

use std::ops::Range;

use memchr::memmem::Finder;

use crate::history::terms;
use crate::{Error, Result};

const MAX_BYTES: usize = 4096;
const QUOTES: [char; 3] = ['"', '“', '”'];

pub(in crate::history) struct Query {
    phrases: Vec<Phrase>,
}

/// Folded words that must come one after another.
pub(super) struct Phrase {
    words: Vec<String>,
    /// Whether the last word may go on.
    open: bool,
    first: Finder<'static>,
}

impl Query {
    pub fn parse(typed: &str) -> Result<Self> {
        if typed.trim().is_empty() {
            return Err(Error::argument("there is nothing to search for"));
        }
        if typed.len() > MAX_BYTES {
            return Err(Error::argument(format!("a search takes at most {MAX_BYTES} bytes")));
        }
        let parts: Vec<_> = typed.split(QUOTES).collect();
        let mut phrases = Vec::new();
        for (place, part) in parts.iter().enumerate() {
            // What follows an unmatched quote is plain words.
            if place % 2 == 1 && place + 1 < parts.len() {
                phrases.extend(Phrase::of(part));
            } else {
                phrases.extend(part.split_whitespace().filter_map(Phrase::of));
            }
        }
        phrases.sort_by(|a, b| (&a.words, a.open).cmp(&(&b.words, b.open)));
        phrases.dedup_by(|a, b| a.words == b.words);
        Ok(Self { phrases })
    }

    pub(super) fn phrases(&self) -> &[Phrase] {
        &self.phrases
    }

    /// How often the phrases occur in `text`, or 0 unless they all do. It agrees with the index.
    pub fn count(&self, text: &str) -> usize {
        let folded = terms::comparable(text);
        let counts = self.phrases.iter().map(|phrase| phrase.places(&folded).count());
        counts.map(|count| (count > 0).then_some(count)).sum::<Option<_>>().unwrap_or(0)
    }
}

impl Phrase {
    fn of(typed: &str) -> Option<Self> {
        let words: Vec<_> = terms::comparable(typed)
            .split(|character: char| character.is_ascii() && !character.is_ascii_alphanumeric())
            .filter(|word| !word.is_empty())
            .map(str::to_owned)
            .collect();
        let first = Finder::new(words.first()?).into_owned();
        Some(Self { words, open: typed.ends_with('*'), first })
    }

    /// The phrase as FTS5 spells it. Its words hold no quote, since folding leaves no punctuation in them.
    pub fn expression(&self) -> String {
        format!("\"{}\"{}", self.words.join(" "), if self.open { "*" } else { "" })
    }

    /// Where the phrase is in text made by [`terms::comparable`].
    pub fn places<'a>(&'a self, folded: &'a str) -> impl Iterator<Item = Range<usize>> + 'a {
        let bytes = folded.as_bytes();
        self.first
            .find_iter(bytes)
            .filter(move |&start| start == 0 || !is_in_word(bytes[start - 1]))
            .filter_map(move |start| Some(start..self.end(bytes, start)?))
    }

    fn end(&self, bytes: &[u8], mut at: usize) -> Option<usize> {
        for (place, word) in self.words.iter().enumerate() {
            at += bytes[at..].iter().position(|&byte| is_in_word(byte))?;
            let rest = bytes[at..].strip_prefix(word.as_bytes())?;
            let may_go_on = self.open && place + 1 == self.words.len();
            if !may_go_on && rest.first().is_some_and(|&byte| is_in_word(byte)) {
                return None;
            }
            at += word.len();
        }
        Some(at)
    }
}

/// As FTS5's `ascii` tokenizer has it.
fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || !byte.is_ascii()
}
