//! What a harness does on every request, on plain arguments, and the presence gate.

use std::ffi::{c_char, c_void};

use tallybook::history::ConversationOptions;
use tallybook::host::{Caller, Presence, StartOptions};
use tallybook::ledger::{RecordOptions, UsageEntry};
use tallybook::{Error, ErrorKind, UsageKind};

use crate::book::{call, observed, tallybook_book};
use crate::convert::{
    self, c_string, instant, optional_string, optional_text, output, required, text,
};
use crate::error::{tallybook_error, tallybook_result};
use crate::panic::boundary;
use crate::pricing::{self, tallybook_amount, tallybook_request};

/// A gate's answer: the person said no, or nobody answered. Any unknown value means this too.
#[allow(dead_code, reason = "only C callers name it")]
pub const TALLYBOOK_PRESENCE_DECLINED: u32 = 0;
/// A gate's answer: a person said yes.
pub const TALLYBOOK_PRESENCE_CONFIRMED: u32 = 1;
/// A gate's answer: another question is open. The call fails with CONFLICT.
pub const TALLYBOOK_PRESENCE_BUSY: u32 = 2;
/// A gate's answer: they have been asked too often. The call fails with TIMEOUT.
pub const TALLYBOOK_PRESENCE_THROTTLED: u32 = 3;

/// Puts a question to the person at this machine, and returns a `TALLYBOOK_PRESENCE_` value.
pub type tallybook_gate_callback =
    Option<unsafe extern "C" fn(user_data: *mut c_void, question: *const c_char) -> u32>;

/// As `tallybook_book_call`, with a gate for the operations that ask whether a person is there.
///
/// The question lasts until the gate returns. Other calls on this handle wait meanwhile.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tallybook_book_call_with_gate(
    book: Option<&tallybook_book>,
    operation: *const c_char,
    options: *const c_char,
    gate: tallybook_gate_callback,
    user_data: *mut c_void,
    result: *mut *mut c_char,
    error: *mut tallybook_error,
) -> tallybook_result {
    boundary!(error, || {
        let gate = required(gate, "gate")?;
        let mut ask =
            |question: &str| match c_string(question).map(|text| gate(user_data, text.as_ptr())) {
                Ok(TALLYBOOK_PRESENCE_CONFIRMED) => Presence::Confirmed,
                Ok(TALLYBOOK_PRESENCE_BUSY) => Presence::Busy,
                Ok(TALLYBOOK_PRESENCE_THROTTLED) => Presence::Throttled,
                _ => Presence::Declined,
            };
        call(book, operation, options, None, Some(&mut ask), result)
    })
}

/// Opens a live conversation for `agent` in the directory `project`. Free its id with
/// `tallybook_string_free`. The `start_conversation` operation has more options.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tallybook_book_start_conversation(
    book: Option<&tallybook_book>,
    agent: *const c_char,
    project: *const c_char,
    conversation: *mut *mut c_char,
    error: *mut tallybook_error,
) -> tallybook_result {
    boundary!(error, || {
        let conversation = output(conversation, "conversation")?;
        let (agent, project) =
            (text(agent, "agent")?.into(), convert::path(project, "project")?.into());
        let options = StartOptions { agent, project, ..StartOptions::default() };
        let started =
            observed(book, None, |book, _| book.start_conversation(&Caller::local(), &options))?;
        conversation.write(c_string(started.id)?.into_raw());
        Ok(())
    })
}

/// Books one response to a conversation. `response_id` is the provider's, so neither a repeat nor
/// a log of the same response adds anything. An `aggregate` request is a running total, and needs
/// no id. The `record` operation also takes batches, charges, stated amounts and other units.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tallybook_book_record(
    book: Option<&tallybook_book>,
    conversation: *const c_char,
    response_id: *const c_char,
    model: *const c_char,
    request: Option<&tallybook_request>,
    error: *mut tallybook_error,
) -> tallybook_result {
    boundary!(error, || {
        let request = pricing::request(request)?;
        let entry = UsageEntry {
            response_id: optional_string(response_id, "response_id")?,
            kind: if request.aggregate { UsageKind::HighWater } else { UsageKind::Request },
            time: Some(instant(request.time_ms, "time_ms")?),
            model: text(model, "model")?.into(),
            speed: request.speed.into(),
            region: request.region.into(),
            tokens: request.tokens,
            ..UsageEntry::default()
        };
        let conversation = text(conversation, "conversation")?.into();
        let options =
            RecordOptions { conversation, entries: vec![entry], ..RecordOptions::default() };
        observed(book, None, |book, _| book.record(&options)).map(drop)
    })
}

/// A conversation's running total in `unit`, or with NULL in USD. NOT_FOUND if it has none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tallybook_book_total(
    book: Option<&tallybook_book>,
    conversation: *const c_char,
    unit: *const c_char,
    total: *mut tallybook_amount,
    error: *mut tallybook_error,
) -> tallybook_result {
    boundary!(error, || {
        let (total, unit) =
            (output(total, "total")?, optional_text(unit, "unit")?.unwrap_or("USD"));
        let options =
            ConversationOptions { conversation: text(conversation, "conversation")?.into() };
        let state = observed(book, None, |book, _| book.conversation_state(&options))?;
        let none =
            || Error::new(ErrorKind::NotFound, format!("{} has no amount in {unit}", state.id));
        total.write((*state.totals.get(unit).ok_or_else(none)?).into());
        Ok(())
    })
}
