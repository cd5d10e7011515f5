//! The boundary that every fallible function's body runs inside.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::error::{Result, tallybook_error, tallybook_result};

/// Runs a closure that may read C's pointers, and turns its outcome or panic into a result code.
macro_rules! boundary {
    ($error:ident, $body:expr) => {{
        // SAFETY: the header requires every pointer to be NULL or valid for the whole call.
        unsafe { $crate::panic::run($error, $body) }
    }};
}
pub(crate) use boundary;

/// `error` stays a raw pointer until the body ends, since a callback may use the same object.
pub(crate) unsafe fn run(
    error: *mut tallybook_error,
    body: impl FnOnce() -> Result,
) -> tallybook_result {
    let outcome = catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let cause = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("unknown cause");
        Err(tallybook_error::new(tallybook_result::Panic, &format!("a bug in tallybook: {cause}")))
    });
    let result = outcome.as_ref().err().map_or(tallybook_result::Ok, |failure| failure.result);
    // SAFETY: the caller passes NULL or a live object from `tallybook_error_new`.
    if let Some(error) = unsafe { error.as_mut() } {
        *error = outcome.err().unwrap_or_else(tallybook_error::none);
    }
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_a_code_and_a_message() {
        let mut details = tallybook_error::none();
        let error = &raw mut details;
        assert_eq!(boundary!(error, || panic!("boom")), tallybook_result::Panic);
        assert!(format!("{details:?}").contains("boom"));
    }
}
