//! Long calls release the GIL and still heed Ctrl-C.

use std::cell::OnceCell;

use pyo3::prelude::*;

use crate::error::Result;

/// Runs `work` without the GIL. It is given a function to poll, which is true once a signal's
/// handler has raised; that exception then takes the place of the result.
pub(crate) fn interruptible<T: Send>(
    py: Python<'_>,
    work: impl Send + FnOnce(&dyn Fn() -> bool) -> tallybook::Result<T>,
) -> Result<T> {
    py.detach(|| {
        let raised = OnceCell::new();
        let result = work(&|| {
            // A daemon thread cannot attach once the interpreter is shutting down.
            if let Some(Err(error)) = Python::try_attach(|py| py.check_signals()) {
                raised.get_or_init(|| error);
            }
            raised.get().is_some()
        });
        match raised.into_inner() {
            Some(error) => Err(error.into()),
            None => Ok(result?),
        }
    })
}
