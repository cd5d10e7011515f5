//! Images and other files, kept beside the book and named by their content.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use rusqlite::{Connection, params};

use super::private;
use crate::key::Key;
use crate::sources::record::Attachment;
use crate::{Error, Result};

/// The types that get their own extension. Any other is `.bin`, so that no log can choose how a file is opened.
const EXTENSIONS: [(&str, &str); 9] = [
    ("image/png", "png"),
    ("image/jpeg", "jpg"),
    ("image/gif", "gif"),
    ("image/webp", "webp"),
    ("application/pdf", "pdf"),
    ("text/plain", "txt"),
    ("audio/wav", "wav"),
    ("audio/mpeg", "mp3"),
    ("video/mp4", "mp4"),
];

/// What a payload belongs to.
#[derive(Clone, Copy)]
pub(crate) enum Owner {
    Message(i64),
    Call(i64),
}

/// The folder `<book>.payloads`.
pub(crate) struct Payloads {
    folder: PathBuf,
    /// Written, and perhaps not on the disk yet.
    unsynced: Vec<PathBuf>,
}

impl Payloads {
    pub(super) fn beside(book: &Path) -> Self {
        Self { folder: book.with_added_extension("payloads"), unsynced: Vec::new() }
    }

    /// Writes the file, unless the conversation has it, and adds its row. Call [`Payloads::sync`] before committing.
    pub fn add(
        &mut self,
        connection: &Connection,
        conversation: i64,
        owner: Owner,
        file: &Attachment,
    ) -> Result<()> {
        let extension = EXTENSIONS
            .iter()
            .find(|(media_type, _)| media_type.eq_ignore_ascii_case(&file.media_type));
        let name = format!(
            "{}.{}",
            Key::of(&file.bytes),
            extension.map_or("bin", |(_, extension)| extension)
        );
        let (public_id, held): (String, bool) = connection
            .prepare_cached(
                "SELECT public_id, EXISTS (SELECT 1 FROM payload WHERE conversation = ?1 AND name = ?2)
                 FROM conversation WHERE id = ?1",
            )?
            .query_row(params![conversation, name], |row| row.try_into())?;
        if !held {
            let path = self.folder.join(public_id).join(&name);
            // Not truncated first: a rebuild writes the same bytes over a file that committed rows still point to.
            let opened =
                private::open(&path, File::options().write(true).create(true).truncate(false));
            opened
                .and_then(|mut opened| opened.write_all(&file.bytes))
                .map_err(|cause| Error::io(&path, cause))?;
            self.unsynced.push(path);
        }
        let (message, call) = match owner {
            Owner::Message(id) => (Some(id), None),
            Owner::Call(id) => (None, Some(id)),
        };
        connection
            .prepare_cached("INSERT INTO payload (conversation, message, call, name, media_type, size) VALUES (?, ?, ?, ?, ?, ?)")?
            .execute(params![conversation, message, call, name, file.media_type, file.bytes.len() as i64])?;
        Ok(())
    }

    /// Puts what was written on the disk, so that no committed row points to a file that a power cut could take.
    pub fn sync(&mut self) -> Result<()> {
        for path in self.unsynced.drain(..) {
            File::options()
                .write(true)
                .open(&path)
                .and_then(|file| file.sync_all())
                .map_err(|cause| Error::io(&path, cause))?;
        }
        Ok(())
    }
}
