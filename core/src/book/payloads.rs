//! Images and other files, kept beside the book and named by their content.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread::JoinHandle;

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

/// How many written files may be waiting for the disk.
const OPEN_FILES: usize = 32;

type Syncer = (mpsc::SyncSender<(PathBuf, File)>, JoinHandle<Result<()>>);

/// The type that a payload's extension stands for.
pub(crate) fn safe_media_type(name: &str) -> &'static str {
    let known = EXTENSIONS.iter().find(|(_, extension)| name.rsplit('.').next() == Some(extension));
    known.map_or("application/octet-stream", |(media_type, _)| media_type)
}

/// What a payload belongs to.
#[derive(Clone, Copy)]
pub(crate) enum Owner {
    Message(i64),
    Call(i64),
}

/// The folder `<book>.payloads`.
pub(crate) struct Payloads {
    pub(super) folder: PathBuf,
    /// Takes written files, and waits for each to reach the disk while the caller goes on.
    syncer: Option<Syncer>,
}

impl Payloads {
    pub(super) fn beside(book: &Path) -> Self {
        Self { folder: book.with_added_extension("payloads"), syncer: None }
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
            let written =
                opened.and_then(|mut opened| opened.write_all(&file.bytes).map(|()| opened));
            let written = written.map_err(|cause| Error::io(&path, cause))?;
            let (files, _) = self.syncer.get_or_insert_with(|| {
                let (files, queue) = mpsc::sync_channel::<(PathBuf, File)>(OPEN_FILES);
                let sync = |(path, file): (PathBuf, File)| {
                    file.sync_all().map_err(|cause| Error::io(&path, cause))
                };
                (files, std::thread::spawn(move || queue.into_iter().try_for_each(sync)))
            });
            // The queue closes only on a failure, which `sync` reports.
            let _ = files.send((path, written));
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

    /// The real path of a payload, which no link or `..` can take out of the folder.
    pub fn file(&self, conversation: &str, name: &str) -> Result<PathBuf> {
        let real = |path: &Path| path.canonicalize().map_err(|cause| Error::io(path, cause));
        let file = real(&self.folder.join(conversation).join(name))?;
        if file.starts_with(real(&self.folder)?) {
            return Ok(file);
        }
        let cause = format!("the payload {name:?} leads out of the payload folder");
        Err(Error::new(crate::ErrorKind::Refused, cause))
    }

    /// Deletes a conversation's files, if it has any.
    pub fn remove(&self, conversation: &str) -> Result<()> {
        let folder = self.folder.join(conversation);
        match std::fs::remove_dir_all(&folder) {
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => Ok(()),
            outcome => outcome.map_err(|cause| Error::io(&folder, cause)),
        }
    }

    /// Puts what was written on the disk, so that no committed row points to a file that a power cut could take.
    pub fn sync(&mut self) -> Result<()> {
        let Some((files, syncer)) = self.syncer.take() else { return Ok(()) };
        drop(files);
        syncer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

impl Drop for Payloads {
    fn drop(&mut self) {
        // No thread outlives a call. Nothing was committed if there is still something to wait for.
        let _ = self.sync();
    }
}
