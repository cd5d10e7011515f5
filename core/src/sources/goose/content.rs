//! A message's blocks.
//!
//! A row's number changes when its conversation is rewritten, and a message may get its id only then. So a message is
//! known by its role, its second and its words, which every copy keeps.

use foldhash::HashMap;

use crate::json::Json;
use crate::key::Key;
use crate::sources::record::{Attachment, Message, Role, Session, ToolCall, ToolResult};
use crate::sources::sink::Sink;
use crate::sources::{looks_unique, markdown};

#[derive(Default)]
pub(super) struct Content {
    /// How often each key has been met, which tells apart the same words said twice in a second.
    met: HashMap<Key, u64>,
    /// The calls that have no result yet, by the key of their id.
    open_calls: HashMap<Key, Key>,
}

impl Content {
    pub fn message(
        &mut self,
        session: &Session,
        role: &str,
        time: Option<i64>,
        blocks: Json<'_>,
        metadata: Json<'_>,
        out: &mut Sink<'_>,
    ) {
        if !out.wants_text() {
            return;
        }
        let mut scope = Key::of(role).and_number(time.unwrap_or(0) as u64 / 1000);
        // Subagents can start in the same second with the same brief.
        if session.parent.is_some() || time.is_none() {
            scope = scope.and(&*session.unique_name());
        }
        let role = match role {
            _ if metadata.get("userVisible").raw() == b"false" => Role::Harness,
            "user" => Role::Operator,
            _ => Role::Assistant,
        };
        let mut message = Message { role, time, ..Message::default() };
        let mut notices = String::new();
        for block in blocks.items() {
            match &*block.get("type").bytes() {
                b"text" => markdown::append(&mut message.body, &block.get("text").text()),
                b"image" => message.attachments.extend(image(block)),
                b"systemNotification" => markdown::append(&mut notices, &block.get("msg").text()),
                _ => {}
            }
        }
        for mut message in [message, Message { body: notices, time, ..Message::default() }] {
            if !message.body.is_empty() || !message.attachments.is_empty() {
                message.key = self.numbered(scope.and(&message.body));
                out.message(message);
            }
        }
        for block in blocks.items() {
            match &*block.get("type").bytes() {
                b"toolRequest" | b"frontendToolRequest" => self.call(block, scope, time, out),
                b"toolResponse" => self.result(block, time, out),
                _ => {}
            }
        }
    }

    fn call(&mut self, block: Json<'_>, scope: Key, time: Option<i64>, out: &mut Sink<'_>) {
        let id = block.get("id").bytes();
        let key = if looks_unique(&id) {
            Key::of(&id)
        } else {
            self.numbered(scope.and("call").and(&id))
        };
        let [value, error] = block.get("toolCall").pick(["value", "error"]);
        let name = value.get("name").string().unwrap_or_else(|| "invalid".to_owned());
        out.call(ToolCall { key, name, time, ..ToolCall::default() }, value.get("arguments"));
        if error.exists() {
            out.result(ToolResult { call: key, failed: true, ..ToolResult::default() }, |body| {
                error.append_to(body)
            });
        } else {
            self.open_calls.insert(Key::of(&id), key);
        }
    }

    fn result(&mut self, block: Json<'_>, time: Option<i64>, out: &mut Sink<'_>) {
        let Some(call) = self.open_calls.remove(&Key::of(block.get("id").bytes())) else { return };
        let [status, value, error] = block.get("toolResult").pick(["status", "value", "error"]);
        let [content, is_error, structured] =
            value.pick(["content", "isError", "structuredContent"]);
        // A tool may give its output twice: once for the model, and once for the screen.
        let items = || {
            content.or(value).items().filter(|item| {
                let audience = item.get("annotations").get("audience");
                !audience.exists() || audience.items().any(|who| who.is("assistant"))
            })
        };
        let exits_badly = structured.get("exit_code").integer().is_some_and(|code| code != 0);
        let failed = status.is("error") || is_error.is_true() || exits_badly;
        out.result(
            ToolResult { call, time, failed, attachments: items().filter_map(image).collect() },
            |body| {
                let start = body.len();
                let texts = items()
                    .map(|item| item.get("text").or(item.get("resource").get("text")))
                    .chain([error]);
                for text in texts.filter(|text| text.exists()) {
                    body.extend((body.len() > start).then_some(b'\n'));
                    text.append_to(body);
                }
            },
        );
    }

    fn numbered(&mut self, key: Key) -> Key {
        let met = self.met.entry(key).or_default();
        *met += 1;
        key.and_number(*met)
    }
}

fn image(block: Json<'_>) -> Option<Attachment> {
    Attachment::from_base64(&block.get("mimeType").text(), &block.get("data").bytes())
}
