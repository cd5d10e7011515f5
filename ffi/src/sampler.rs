use std::ffi::c_char;

use parking_lot::Mutex;
use tallybook::host::Sampler;

use crate::book::{observed, tallybook_book};
use crate::convert::{instant, required, text, to_json};
use crate::error::{tallybook_error, tallybook_result};
use crate::panic::boundary;

/// Reads the logs of the conversations that are connected to a host. It has no thread of its own:
/// call `tallybook_sampler_tick` every so often. Threads may share it.
pub struct tallybook_sampler(Mutex<Sampler>);

/// Makes a sampler that watches nothing yet. Free it with `tallybook_sampler_free`.
#[unsafe(no_mangle)]
pub extern "C" fn tallybook_sampler_new() -> Box<tallybook_sampler> {
    Box::new(tallybook_sampler(Mutex::new(Sampler::new())))
}

/// Frees a sampler. No other call on it may be in progress.
#[unsafe(no_mangle)]
pub extern "C" fn tallybook_sampler_free(sampler: Option<Box<tallybook_sampler>>) {
    drop(sampler);
}

/// Counts one more connection from a conversation's agent.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tallybook_sampler_connect(
    sampler: Option<&tallybook_sampler>,
    conversation: *const c_char,
    error: *mut tallybook_error,
) -> tallybook_result {
    boundary!(error, || {
        required(sampler, "sampler")?.0.lock().connect(text(conversation, "conversation")?);
        Ok(())
    })
}

/// Counts one less. After the last, the conversation is watched for 120 seconds more.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tallybook_sampler_disconnect(
    sampler: Option<&tallybook_sampler>,
    conversation: *const c_char,
    now_ms: i64,
    error: *mut tallybook_error,
) -> tallybook_result {
    boundary!(error, || {
        let (conversation, now) = (text(conversation, "conversation")?, instant(now_ms, "now_ms")?);
        required(sampler, "sampler")?.0.lock().disconnect(conversation, now);
        Ok(())
    })
}

/// Follows each watched conversation to its present session, and books what its logs have gained.
///
/// `result` receives JSON, to free with `tallybook_string_free`; pass NULL to discard it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tallybook_sampler_tick(
    sampler: Option<&tallybook_sampler>,
    book: Option<&tallybook_book>,
    now_ms: i64,
    result: *mut *mut c_char,
    error: *mut tallybook_error,
) -> tallybook_result {
    boundary!(error, || {
        let (sampler, now) = (required(sampler, "sampler")?, instant(now_ms, "now_ms")?);
        let sampled = observed(book, None, |book, _| sampler.0.lock().tick(book, now))?;
        if !result.is_null() {
            result.write(to_json(&sampled)?.into_raw());
        }
        Ok(())
    })
}
