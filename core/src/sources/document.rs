//! Reads a log that is one JSON document, which its harness rewrites whole.

use std::io::{self, Read};
use std::path::Path;

use super::files;
use super::sink::{HEAD_BYTES, Sink, Want};
use crate::json::{Flaw, Json, Parser, without_bom};

/// A larger document is refused and reported.
pub(super) const MAX_DOCUMENT: u64 = 512 << 20;

/// Hands `take` the document at `path`, which is the sink's log or a file that goes with it.
///
/// Of a file that is half-written or broken, `take` gets the records that are whole, and the damage is reported. The
/// rest is read once the file changes. A survey gets those in the first [`HEAD_BYTES`].
pub(super) fn read<'s>(
    path: &Path,
    out: &mut Sink<'s>,
    take: impl FnOnce(Json<'_>, &mut Sink<'s>),
) -> io::Result<()> {
    let (file, metadata) = files::open(path)?;
    let limit = if out.want() == Want::Head { HEAD_BYTES } else { MAX_DOCUMENT };
    if out.want() != Want::Head && metadata.len() > limit {
        return Err(io::Error::other(format!("larger than the limit of {MAX_DOCUMENT} bytes")));
    }
    let mut bytes = Vec::with_capacity(metadata.len().min(limit) as usize);
    file.take(limit).read_to_end(&mut bytes)?;

    let (text, mut parser) = (without_bom(&bytes), Parser::default());
    let (flaw, sound) = match parser.parse(text) {
        Ok(document) => {
            take(document, out);
            return Ok(());
        }
        Err(flaw @ Flaw::Unfinished) => (flaw, text),
        Err(flaw @ Flaw::Unexpected(offset)) => (flaw, &text[..offset]),
        Err(flaw) => return Err(io::Error::other(flaw.to_string())),
    };
    let place = if *path == *out.log().path { "the file" } else { files::file_name(path) };
    out.damaged(format_args!("{flaw}: the rest is read when {place} changes"));
    take(parser.parse(&whole_records(sound)).unwrap_or_default(), out);
    Ok(())
}

/// Like [`read`], for a file that need not exist.
pub(super) fn read_if_present<'s>(
    path: &Path,
    out: &mut Sink<'s>,
    take: impl FnOnce(Json<'_>, &mut Sink<'s>),
) -> io::Result<()> {
    match read(path, out, take) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}

/// Makes a document of the start of one. An item of an outermost array is a record, and is kept whole or not at all.
fn whole_records(text: &[u8]) -> Vec<u8> {
    let (mut closers, mut arrays) = (Vec::new(), 0);
    let (mut end, mut to_close) = (0, Vec::new());
    let (mut in_string, mut escaped) = (false, false);
    for (at, &byte) in text.iter().enumerate() {
        let boundary = match byte {
            _ if in_string => {
                (in_string, escaped) = (escaped || byte != b'"', !escaped && byte == b'\\');
                continue;
            }
            b'"' => {
                in_string = true;
                continue;
            }
            b'{' | b'[' => {
                closers.push(if byte == b'[' { b']' } else { b'}' });
                arrays += usize::from(byte == b'[');
                at + 1
            }
            b'}' | b']' => {
                arrays -= usize::from(closers.pop() == Some(b']'));
                at + 1
            }
            b',' => at,
            _ => continue,
        };
        if arrays == usize::from(closers.last() == Some(&b']')) {
            end = boundary;
            to_close.clone_from(&closers);
        }
    }
    text[..end].iter().chain(to_close.iter().rev()).copied().collect()
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[test]
    fn a_document_cut_anywhere_keeps_exactly_its_whole_records() {
        let records = [r#"{"a":[1,{"b":"],\"}"}],"c":"\\"}"#, r#"{"d":[]}"#];
        let text = format!(r#"{{"id":"x","messages":[{}],"title":"t"}}"#, records.join(" , "));
        for length in 1..=text.len() {
            let kept = whole_records(&text.as_bytes()[..length]);
            let kept: Value = serde_json::from_slice(&kept).unwrap();
            let whole = records.iter().filter(|record| text[..length].contains(**record));
            let whole: Vec<Value> = whole.map(|one| serde_json::from_str(one).unwrap()).collect();
            assert_eq!(kept["messages"].as_array().cloned().unwrap_or_default(), whole);
        }
    }
}
