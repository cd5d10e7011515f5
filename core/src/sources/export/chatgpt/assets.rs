//! Finds the file that an asset pointer stands for.

use std::path::{Path, PathBuf};

use super::super::archive::{Archive, Entry};
use crate::sources::record::Attachment;
use crate::sources::sink::Sink;

/// How many of the files that could not be had are named. Real exports lack thousands.
const NAMED: usize = 10;

pub(in crate::sources::export) struct Assets {
    path: PathBuf,
    /// The export and its files by name, once a pointer has been met.
    index: Option<(Archive, Vec<Entry>)>,
    lacking: usize,
    causes: Vec<String>,
}

impl Assets {
    /// Those of the export that this ZIP or shard belongs to.
    pub fn beside(path: &Path) -> Self {
        Self { path: path.to_owned(), index: None, lacking: 0, causes: Vec::new() }
    }

    /// The file whose name is `id` followed by `-` or `.`. Its type is read from its first bytes, or else is `declared`.
    pub fn find(&mut self, id: &str, declared: Option<String>) -> Option<Attachment> {
        let bytes = self.content(id).inspect_err(|cause| {
            self.lacking += 1;
            if self.causes.len() < NAMED {
                self.causes.push(format!("{:?} ({cause})", &id[..id.floor_char_boundary(100)]));
            }
        });
        let bytes = bytes.ok()?;
        let sniffed = infer::get(&bytes).map(|kind| kind.mime_type().replace("/x-wav", "/wav"));
        let media_type =
            sniffed.or(declared).unwrap_or_else(|| "application/octet-stream".to_owned());
        Some(Attachment { media_type, bytes })
    }

    fn content(&mut self, id: &str) -> std::io::Result<Vec<u8>> {
        let (archive, entries) = match &mut self.index {
            Some(index) => index,
            unread => {
                let archive = Archive::open(&self.path)?;
                let mut entries = archive.entries();
                entries.sort_by(|a, b| a.file_name().cmp(b.file_name()));
                unread.insert((archive, entries))
            }
        };
        let found = ['-', '.'].into_iter().find_map(|separator| {
            let start = format!("{id}{separator}");
            let first =
                entries.get(entries.partition_point(|entry| entry.file_name() < start.as_str()));
            first.filter(|entry| entry.file_name().starts_with(&start))
        });
        archive.content(found.ok_or_else(|| std::io::Error::other("not in the export"))?)
    }

    /// Reports what was lacking as one problem, so that it crowds out no other.
    pub fn report(&self, out: &mut Sink<'_>) {
        let more = if self.lacking > NAMED { ", …" } else { "" };
        if self.lacking > 0 {
            out.damaged(format_args!(
                "attached files left out ({}): {}{more}",
                self.lacking,
                self.causes.join(", ")
            ));
        }
    }
}
