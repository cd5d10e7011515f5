//! Every operation on a book by name, with its options and its result as JSON. The bindings are built on this.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::absorb::Observer;
use crate::{Book, Error, Result};

/// The options of an operation that has none.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct NoOptions {}

impl Book {
    /// Runs the method called `operation`. `options` is the JSON of its options type, and so is the result of its own.
    ///
    /// # Errors
    ///
    /// Fails as the method does, and on an unknown operation or option.
    pub fn call(
        &mut self,
        operation: &str,
        options: &str,
        observer: &mut Observer<'_>,
    ) -> Result<String> {
        match operation {
            "survey" => with(options, |NoOptions {}| self.survey()),
            "absorb" => with(options, |options| self.absorb_with(&options, observer)),
            "refresh" => with(options, |NoOptions {}| self.refresh(observer)),
            "cost" => with(options, |options| self.cost_with(&options, observer)),
            "cost_line" => {
                with(options, |options| Ok(self.cost_with(&options, observer)?.to_line()))
            }
            "usage" => with(options, |options| self.usage(&options)),
            "what_if" => with(options, |options| self.what_if(&options)),
            "price" => with(options, |options| self.price(&options)),
            "reprice" => with(options, |options| self.reprice(&options)),
            "trail" => with(options, |options| self.trail(&options)),
            "import_rows" => with(options, |options| self.import_rows(&options)),
            "verify" => with(options, |NoOptions {}| self.verify()),
            "export_ledger" => with(options, |options| self.export_ledger(&options)),
            "merge" => with(options, |options| self.merge(&options)),
            "forget_machine" => with(options, |options| self.forget_machine(&options)),
            "sql" => with(options, |options| self.sql_with(&options, observer)),
            "search" => with(options, |options| self.search(&options)),
            "reindex" => with(options, |NoOptions {}| self.reindex()),
            "list" => with(options, |options| self.list(&options)),
            "conversation" => with(options, |options| self.conversation(&options)),
            "archive" => with(options, |options| self.archive(&options)),
            "collections" => with(options, |NoOptions {}| self.collections()),
            "read" => with(options, |options| self.read(&options)),
            "payload" => with(options, |options| self.payload(&options)),
            _ => Err(Error::argument(format!("unknown operation {operation:?}"))),
        }
    }
}

fn with<O: DeserializeOwned, R: Serialize>(
    options: &str,
    run: impl FnOnce(O) -> Result<R>,
) -> Result<String> {
    let options = serde_json::from_str(options)
        .map_err(|cause| Error::argument(format!("options: {cause}")))?;
    serde_json::to_string(&run(options)?)
        .map_err(|cause| Error::data(format!("the result cannot be written as JSON: {cause}")))
}
