//! Text from logs, made safe to print. It cannot move the cursor, recolour the screen or reorder a line.

/// `text` with its line ends and tabs, and with every other control character spelt out, as in `\u{1b}`.
pub fn safe(text: &str) -> String {
    spell_out(&text.replace("\r\n", "\n"), |character| matches!(character, '\n' | '\t'))
}

/// Like [`safe`], with line ends and tabs spelt out too.
pub fn one_line(text: &str) -> String {
    spell_out(text, |_| false)
}

/// JSON text with the same value, in which the control characters that JSON lets through are escaped as well.
pub fn json(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if character > '~' && is_unsafe(character) {
            shown += &format!("\\u{:04x}", u32::from(character));
        } else {
            shown.push(character);
        }
    }
    shown
}

fn is_unsafe(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
}

fn spell_out(text: &str, allowed: fn(char) -> bool) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if is_unsafe(character) && !allowed(character) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}
