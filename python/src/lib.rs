//! `tallybook._native`. It converts arguments and results; the package around it adds the types.

#![warn(clippy::unwrap_used)]

mod convert;
mod error;
mod guard;
mod interrupt;

use pyo3::prelude::*;

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    guard::register(module)?;
    // The module is private, and its stub should not have to repeat every name.
    module.delattr("__all__")
}
