//! One pass over JSON text that notes where each value lies, and decodes nothing.

use wide::u8x16;

use super::Json;

/// Objects and arrays may nest this deep.
pub(crate) const MAX_DEPTH: usize = 256;
/// One document may hold this many values and keys.
pub(crate) const MAX_VALUES: usize = 8_000_000;
/// Room for most records, so that a short log does not spend its time growing.
const USUAL_VALUES: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Object,
    Array,
    /// A string with no backslash, whose bytes are its text.
    Plain,
    /// A string that may hold escapes.
    Escaped,
    /// A number, `true`, `false` or `null`.
    Scalar,
}

/// A value or key. Its descendants follow it directly.
#[derive(Clone, Copy, Debug)]
pub(super) struct Node {
    pub kind: Kind,
    pub start: u32,
    pub end: u32,
    /// How many nodes this one and its descendants take.
    pub size: u32,
}

/// Why some text is not a JSON value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flaw {
    /// The text ends before the value does.
    Unfinished,
    /// The byte at this offset cannot stand there.
    Unexpected(usize),
    TooDeep,
    TooLarge,
}

impl std::fmt::Display for Flaw {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Unfinished => write!(f, "the JSON is cut short"),
            Self::Unexpected(offset) => write!(f, "not valid JSON at byte {}", offset + 1),
            Self::TooDeep => write!(f, "the JSON nests deeper than {MAX_DEPTH} levels"),
            Self::TooLarge => write!(f, "the JSON holds more than {MAX_VALUES} values or 4 GB"),
        }
    }
}

/// Reusable room for the nodes of one document at a time.
#[derive(Default)]
pub(crate) struct Parser {
    nodes: Vec<Node>,
}

impl Parser {
    /// Reads the value that `text` starts with, and says where the text after it and its blanks begins.
    pub fn parse_first<'a>(&'a mut self, text: &'a [u8]) -> Result<(Json<'a>, usize), Flaw> {
        if u32::try_from(text.len()).is_err() {
            return Err(Flaw::TooLarge);
        }
        self.nodes.clear();
        self.nodes.reserve(USUAL_VALUES);
        let end = self.value(text, 0, 0)?;
        Ok((Json { text, nodes: &self.nodes }, skip_blanks(text, end)))
    }

    /// Reads a whole document, which may start with a byte-order mark.
    pub fn parse<'a>(&'a mut self, text: &'a [u8]) -> Result<Json<'a>, Flaw> {
        let text = without_bom(text);
        match self.parse_first(text)? {
            (value, end) if end == text.len() => Ok(value),
            (_, end) => Err(Flaw::Unexpected(end)),
        }
    }

    #[inline(always)]
    fn value(&mut self, text: &[u8], at: usize, depth: usize) -> Result<usize, Flaw> {
        match token(text, at)? {
            (b'"', start) => self.string(text, start),
            (b'{', start) => self.container::<true>(text, start, depth),
            (b'[', start) => self.container::<false>(text, start, depth),
            (_, start) => Ok(self.leaf(Kind::Scalar, start, scalar_end(text, start)?)),
        }
    }

    fn container<const OBJECT: bool>(
        &mut self,
        text: &[u8],
        start: usize,
        depth: usize,
    ) -> Result<usize, Flaw> {
        if depth == MAX_DEPTH {
            return Err(Flaw::TooDeep);
        }
        let (kind, close) = if OBJECT { (Kind::Object, b'}') } else { (Kind::Array, b']') };
        let index = self.nodes.len();
        self.leaf(kind, start, start);
        let (first, mut at) = token(text, start + 1)?;
        if first != close {
            loop {
                if OBJECT {
                    at = self.string(text, expect(text, at, b'"')?)?;
                    at = expect(text, at, b':')? + 1;
                }
                at = self.value(text, at, depth + 1)?;
                if self.nodes.len() > MAX_VALUES {
                    return Err(Flaw::TooLarge);
                }
                let separator;
                (separator, at) = token(text, at)?;
                match separator {
                    b',' => at += 1,
                    _ if separator == close => break,
                    _ => return Err(Flaw::Unexpected(at)),
                }
            }
        }
        let size = (self.nodes.len() - index) as u32;
        self.nodes[index] = Node { kind, start: start as u32, end: at as u32 + 1, size };
        Ok(at + 1)
    }

    /// Most strings are short keys and ids, for which a call to `memchr` costs more than the search.
    #[inline(always)]
    fn string(&mut self, text: &[u8], start: usize) -> Result<usize, Flaw> {
        let mut at = start + 1;
        for _ in 0..4 {
            let Some(block) = text.get(at..).and_then(<[u8]>::first_chunk::<16>) else { break };
            let block = u8x16::from_array(*block);
            let stops = (block.simd_eq(u8x16::splat(b'"')) | block.simd_eq(u8x16::splat(b'\\')))
                .to_bitmask();
            if stops != 0 {
                at += stops.trailing_zeros() as usize;
                if text[at] == b'"' {
                    return Ok(self.leaf(Kind::Plain, start, at + 1));
                }
                break;
            }
            at += 16;
        }
        Ok(self.leaf(Kind::Escaped, start, long_string_end(text, at)?))
    }

    #[inline(always)]
    fn leaf(&mut self, kind: Kind, start: usize, end: usize) -> usize {
        self.nodes.push(Node { kind, start: start as u32, end: end as u32, size: 1 });
        end
    }
}

/// Drops a UTF-8 byte-order mark.
pub(crate) fn without_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(text)
}

/// A quote closes the string unless an odd number of backslashes stands before it.
fn long_string_end(text: &[u8], from: usize) -> Result<usize, Flaw> {
    memchr::memchr_iter(b'"', &text[from..])
        .map(|offset| from + offset)
        .find(|&quote| {
            text[..quote].iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 0
        })
        .map(|quote| quote + 1)
        .ok_or(Flaw::Unfinished)
}

#[inline]
fn scalar_end(text: &[u8], start: usize) -> Result<usize, Flaw> {
    let rest = &text[start..];
    let word: &[u8] = match rest[0] {
        b'n' => b"null",
        b't' => b"true",
        b'f' => b"false",
        b'-' | b'0'..=b'9' => {
            let in_number =
                |byte: &&u8| matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E');
            return Ok(start + rest.iter().take_while(in_number).count());
        }
        _ => return Err(Flaw::Unexpected(start)),
    };
    match rest.starts_with(word) {
        true => Ok(start + word.len()),
        false if word.starts_with(rest) => Err(Flaw::Unfinished),
        false => Err(Flaw::Unexpected(start)),
    }
}

/// The next byte that is not blank, and its offset.
#[inline(always)]
fn token(text: &[u8], at: usize) -> Result<(u8, usize), Flaw> {
    match text.get(at) {
        Some(&byte) if byte > b' ' => Ok((byte, at)),
        _ => {
            let at = skip_blanks(text, at);
            text.get(at).map(|&byte| (byte, at)).ok_or(Flaw::Unfinished)
        }
    }
}

#[inline(always)]
fn expect(text: &[u8], at: usize, wanted: u8) -> Result<usize, Flaw> {
    let (byte, at) = token(text, at)?;
    if byte == wanted { Ok(at) } else { Err(Flaw::Unexpected(at)) }
}

/// NUL counts as blank because a crash can leave a file padded with it.
fn skip_blanks(text: &[u8], at: usize) -> usize {
    at + text[at..]
        .iter()
        .take_while(|byte| matches!(byte, b' ' | b'\t' | b'\r' | b'\n' | 0))
        .count()
}
