//! Takes conversations one at a time from an array of any length, and finds the next after a broken one.

use std::io::{self, Read};
use std::ops::ControlFlow;

use memchr::memmem;

use super::Export;
use crate::json::{Flaw, Json, Parser, without_bom};

/// A larger conversation is skipped and reported.
const MAX_CONVERSATION: usize = 256 << 20;
/// The conversation that a refill cuts is parsed again, so this is far above a usual one's size.
const CHUNK: usize = 2 << 20;

/// Calls `take` with each conversation, or with why one cannot be read, and with its offset.
///
/// The input is an array, an object with the array under `conversations`, or one conversation.
pub(super) fn each(
    input: impl Read,
    mut take: impl FnMut(Result<Json<'_>, String>, u64) -> ControlFlow<()>,
) -> io::Result<()> {
    let mut window = Window { input, bytes: Vec::new(), at: 0, dropped: 0 };
    window.extend()?;
    let (start, in_array) = opening(&window.bytes)?;
    window.at = start;
    let mut parser = Parser::default();
    // After damage, every `{` is tried until one starts a conversation.
    let mut lost = false;
    loop {
        let is_start = |byte: &u8| if lost { *byte == b'{' } else { *byte > b' ' && *byte != b',' };
        let Some(skipped) = window.rest().iter().position(is_start) else {
            let is_closed = lost && window.rest().trim_ascii_end().ends_with(b"]");
            window.at = window.bytes.len();
            match window.extend()? {
                true => continue,
                false if is_closed || !in_array => return Ok(()),
                false => {
                    return Err(io::Error::other(
                        "the file is cut short: what came before the cut was read",
                    ));
                }
            }
        };
        window.at += skipped;
        if window.rest()[0] == b']' {
            return Ok(());
        }
        let offset = window.dropped + window.at as u64;
        let (cause, length) = match parser.parse_first(window.rest()) {
            Ok((value, length)) if Export::of(value).is_some() => {
                if take(Ok(value), offset).is_break() {
                    return Ok(());
                }
                (window.at, lost) = (window.at + length, false);
                continue;
            }
            Ok((_, length)) => (None, length),
            Err(Flaw::Unfinished) if window.rest().len() >= MAX_CONVERSATION => (
                Some(format!("it is larger than the limit of {MAX_CONVERSATION} bytes")),
                window.rest().len(),
            ),
            Err(Flaw::Unexpected(_)) => (Some("it is not valid JSON".to_owned()), 1),
            Err(flaw) => {
                if flaw == Flaw::Unfinished && window.extend()? {
                    continue;
                }
                (Some(flaw.to_string()), 1)
            }
        };
        let is_reported = lost;
        lost |= cause.is_some();
        if !is_reported
            && take(Err(cause.unwrap_or_else(|| "it has no messages".to_owned())), offset)
                .is_break()
        {
            return Ok(());
        }
        window.at += length;
    }
}

/// Where the first conversation starts, and whether it is in an array.
fn opening(head: &[u8]) -> io::Result<(usize, bool)> {
    let text = without_bom(head).trim_ascii_start();
    let offset = |rest: &[u8]| head.len() - rest.len();
    let wrapped = memmem::find_iter(text, b"\"conversations\"").find_map(|at| {
        let value =
            text[at + b"\"conversations\"".len()..].trim_ascii_start().strip_prefix(b":")?;
        let is_inside = ["\"mapping\"", "\"chat_messages\""]
            .iter()
            .any(|key| memmem::find(&text[..at], key.as_bytes()).is_some());
        value.trim_ascii_start().strip_prefix(b"[").filter(|_| !is_inside)
    });
    match (text, wrapped) {
        ([b'[', items @ ..], _) | ([b'{', ..], Some(items)) => Ok((offset(items), true)),
        ([b'{', ..], None) => Ok((offset(text), false)),
        ([], _) => Err(io::Error::other("the file is empty")),
        ([0xFF, 0xFE, ..] | [0xFE, 0xFF, ..], _) => {
            Err(io::Error::other("the file is UTF-16, and must be UTF-8"))
        }
        _ => Err(io::Error::other("the file is not a JSON array of conversations")),
    }
}

/// The part of the input that is in memory.
struct Window<R> {
    input: R,
    bytes: Vec<u8>,
    at: usize,
    /// How many bytes came before these.
    dropped: u64,
}

impl<R: Read> Window<R> {
    fn rest(&self) -> &[u8] {
        &self.bytes[self.at..]
    }

    /// Drops what has been read, doubles the rest as far as the limit, and answers whether the input had more.
    fn extend(&mut self) -> io::Result<bool> {
        self.bytes.drain(..self.at);
        self.dropped += std::mem::take(&mut self.at) as u64;
        let more = self.bytes.len().max(CHUNK).min(MAX_CONVERSATION - self.bytes.len());
        self.bytes.reserve_exact(more);
        Ok(self.input.by_ref().take(more as u64).read_to_end(&mut self.bytes)? > 0)
    }
}
