//! The text of a JSON string.

/// Appends the text of a string's inside. Half of a surrogate pair becomes U+FFFD, and an unknown escape stays as written.
pub(super) fn unescape(mut rest: &[u8], out: &mut Vec<u8>) {
    out.reserve(rest.len());
    while let Some(backslash) = memchr::memchr(b'\\', rest) {
        out.extend_from_slice(&rest[..backslash]);
        rest = &rest[backslash..];
        let (byte, length) = match rest.get(1) {
            Some(b'n') => (b'\n', 2),
            Some(b't') => (b'\t', 2),
            Some(b'r') => (b'\r', 2),
            Some(b'b') => (0x08, 2),
            Some(b'f') => (0x0C, 2),
            Some(&byte @ (b'"' | b'\\' | b'/')) => (byte, 2),
            _ => match character(rest) {
                Some((character, length)) => {
                    out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
                    rest = &rest[length..];
                    continue;
                }
                None => (b'\\', 1),
            },
        };
        out.push(byte);
        rest = &rest[length..];
    }
    out.extend_from_slice(rest);
}

/// The character that one or two `\u` escapes spell, and how many bytes they take.
fn character(text: &[u8]) -> Option<(char, usize)> {
    let units = [Some(unit(text)?), text.get(6..).and_then(unit)];
    Some(match char::decode_utf16(units.into_iter().flatten()).next()? {
        Ok(character) => (character, 6 * character.len_utf16()),
        Err(_) => (char::REPLACEMENT_CHARACTER, 6),
    })
}

fn unit(text: &[u8]) -> Option<u16> {
    let digits = text.strip_prefix(b"\\u")?.get(..4)?;
    digits
        .iter()
        .try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16))
}
