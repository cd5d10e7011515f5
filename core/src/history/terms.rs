//! Folds text for the search index, which then only has to split it at ASCII blanks and punctuation.
//!
//! Doing this here rather than in a tokenizer lets every core share the work, and leaves a book that any SQLite can check.
//! A row leaves the index by its folded text, so a change to folding needs a migration that builds the index again.

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

/// `text` without accents or case beyond ASCII, and with each character of an unspaced script as a word.
/// `None` if there is nothing to fold.
pub(crate) fn fold(text: &str) -> Option<String> {
    if text.is_ascii() {
        return None;
    }
    let mut folded = String::with_capacity(text.len());
    let mut rest = text;
    while let Some(start) = first_beyond_ascii(rest.as_bytes()) {
        let end = rest[start..]
            .find(|character: char| character.is_ascii())
            .map_or(rest.len(), |length| start + length);
        folded.push_str(&rest[..start]);
        let unaccented = rest[start..end]
            .nfkd()
            .filter(|character| !('\u{300}'..='\u{36F}').contains(character));
        for character in unaccented.nfc().flat_map(char::to_lowercase) {
            if is_unspaced(character) {
                folded.extend([' ', character, ' ']);
            } else if let Some(plain) = plain_letters(character) {
                folded.push_str(plain);
            } else {
                folded.push(if character.is_alphanumeric() || is_combining_mark(character) {
                    character
                } else {
                    ' '
                });
            }
        }
        rest = &rest[end..];
    }
    folded.push_str(rest);
    Some(folded)
}

/// `text` as the index sees it: folded, and in lower case throughout.
pub(super) fn comparable(text: &str) -> String {
    let mut folded = fold(text).unwrap_or_else(|| text.to_owned());
    folded.make_ascii_lowercase();
    folded
}

/// Where in `text` the character is that ends up at `offset` once it is folded.
pub(super) fn unfolded_offset(text: &str, offset: usize) -> usize {
    // These fold together with the character before: marks, Hangul vowels and finals, and half-width voicing.
    let joins = |next: char| {
        is_combining_mark(next) || matches!(next as u32, 0x1160..=0x11FF | 0xFF9E..=0xFF9F)
    };
    let starts = text.char_indices().skip(1).filter(|&(_, next)| next.is_ascii() || !joins(next));
    let (mut start, mut folded) = (0, 0);
    for (end, _) in starts {
        folded += fold(&text[start..end]).map_or(end - start, |letter| letter.len());
        if folded > offset {
            break;
        }
        start = end;
    }
    start
}

fn first_beyond_ascii(bytes: &[u8]) -> Option<usize> {
    let skipped =
        bytes.as_chunks::<32>().0.iter().take_while(|chunk| chunk.is_ascii()).count() * 32;
    Some(skipped + bytes[skipped..].iter().position(|byte| !byte.is_ascii())?)
}

/// What people type for the letters that Unicode does not take apart.
fn plain_letters(character: char) -> Option<&'static str> {
    Some(match character {
        'ß' => "ss",
        'æ' => "ae",
        'œ' => "oe",
        'ø' => "o",
        'ł' => "l",
        'đ' => "d",
        'ı' => "i",
        'ς' => "σ",
        _ => return None,
    })
}

/// Thai, kana, Han and Hangul, in which a word cannot be told by the blanks around it.
fn is_unspaced(character: char) -> bool {
    character.is_alphabetic()
        && matches!(character as u32, 0xE00..=0xE7F | 0x3005..=0x30FF | 0x3400..=0x9FFF | 0xAC00..=0xD7AF | 0x20000..=0x323AF)
}
