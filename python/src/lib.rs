//! `tallybook._native`. It converts arguments and results; the package around it adds the types.

#![warn(clippy::unwrap_used)]

mod book;
mod convert;
mod error;
mod guard;
mod interrupt;

use pyo3::prelude::*;

#[pyfunction]
fn run_command(py: Python<'_>, arguments: Vec<std::ffi::OsString>) -> u8 {
    py.detach(|| tallybook_cli::run(arguments))
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<book::Book>()?;
    module.add_function(wrap_pyfunction!(run_command, module)?)?;
    guard::register(module)?;
    // The module is private, and its stub should not have to repeat every name.
    module.delattr("__all__")
}
