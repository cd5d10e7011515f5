//! Folds text for the search index, which then only has to split it at ASCII blanks and punctuation.
//!
//! Doing this here rather than in a tokenizer lets every core share the work, and leaves a book that any SQLite can check.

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
    while let Some(start) = rest.bytes().position(|byte| !byte.is_ascii()) {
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

/// Thai, kana, Han and Hangul, in which a word cannot be told by the blanks around it.
fn is_unspaced(character: char) -> bool {
    character.is_alphabetic()
        && matches!(character as u32, 0xE00..=0xE7F | 0x3005..=0x30FF | 0x3400..=0x9FFF | 0xAC00..=0xD7AF | 0x20000..=0x323AF)
}
