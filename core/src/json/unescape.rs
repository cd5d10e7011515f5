//! The text of a JSON string.

use std::borrow::Cow;

use wide::u8x32;

/// The text of a string's inside.
pub(super) fn unescaped(inside: &[u8]) -> Cow<'_, [u8]> {
    if memchr::memchr(b'\\', inside).is_none() {
        return Cow::Borrowed(inside);
    }
    let mut text = Vec::new();
    unescape(inside, &mut text);
    Cow::Owned(text)
}

/// Appends the text of a string's inside. Half of a surrogate pair becomes U+FFFD, and an unknown escape stays as written.
pub(super) fn unescape(mut rest: &[u8], out: &mut Vec<u8>) {
    out.reserve(rest.len());
    while copy_to_backslash(&mut rest, out) {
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
}

/// Moves bytes to `out` up to the next backslash, and answers whether there is one.
///
/// Source code has one on every line, so a whole block is copied and the excess taken back. That beats a search and a copy.
#[inline(always)]
fn copy_to_backslash(rest: &mut &[u8], out: &mut Vec<u8>) -> bool {
    while let Some(block) = rest.first_chunk::<32>() {
        let plain =
            u8x32::from_array(*block).simd_eq(u8x32::splat(b'\\')).to_bitmask().trailing_zeros()
                as usize;
        out.extend_from_slice(block);
        out.truncate(out.len() - (32 - plain));
        *rest = &rest[plain..];
        if plain < 32 {
            return true;
        }
    }
    let plain;
    (plain, *rest) =
        rest.split_at(rest.iter().position(|&byte| byte == b'\\').unwrap_or(rest.len()));
    out.extend_from_slice(plain);
    !rest.is_empty()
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
