//! The words and files of one message.

use foldhash::HashSet;

use super::{Assets, Node};
use crate::json::Json;
use crate::sources::markdown;
use crate::sources::record::Attachment;

#[derive(Default)]
pub(super) struct Content {
    pub text: String,
    pub files: Vec<Attachment>,
    /// The files that the export lacks, and whether the name is the one that a person uploaded.
    pub absent: Vec<(String, bool)>,
}

impl Content {
    pub fn of(node: Node<'_>, assets: &mut Assets) -> Self {
        let [kind, parts, text, result, title, url] =
            node.content.pick(["content_type", "parts", "text", "result", "title", "url"]);
        let mut content = Self::default();
        // Reasoning, custom instructions and memory are not things said.
        if matches!(
            &*kind.bytes(),
            b"thoughts" | b"reasoning_recap" | b"user_editable_context" | b"model_editable_context"
        ) {
            return content;
        }
        let [uploads, run] = node.metadata.pick(["attachments", "aggregate_result"]);
        let mut pointers: Vec<_> =
            uploads.items().map(|upload| (upload.get("id"), upload)).collect();
        pointers.extend(
            run.get("messages").items().map(|output| (output.get("image_url"), Json::default())),
        );
        for words in [title, url, text, result] {
            markdown::append(&mut content.text, &words.text());
        }
        for part in parts.items() {
            // A voice turn's only words are the `text` of its transcription.
            let [words, pointer, audio] =
                part.pick(["text", "asset_pointer", "audio_asset_pointer"]);
            markdown::append(&mut content.text, &words.or(part).text());
            pointers.push((pointer.or(audio.get("asset_pointer")), Json::default()));
        }

        // An uploaded image is both a part and an attachment.
        let mut seen = HashSet::default();
        for (pointer, upload) in pointers.into_iter().filter(|(pointer, _)| pointer.is_string()) {
            let pointer = pointer.text();
            let id = pointer.split_once("://").map_or(&*pointer, |(_, id)| id);
            if id.is_empty() || !seen.insert(id.to_owned()) {
                continue;
            }
            let [name, media_type] = upload.pick(["name", "mime_type"]).map(Json::string);
            match (assets.find(id, media_type), name) {
                (Some(file), _) => content.files.push(file),
                (None, Some(name)) => content.absent.push((name, true)),
                (None, None) => content.absent.push((id.to_owned(), false)),
            }
        }
        content
    }
}
