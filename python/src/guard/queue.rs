use std::path::PathBuf;

use pyo3::prelude::*;
use tallybook::guard::{self, Edit, Wait};

use crate::convert;
use crate::error::Result;
use crate::interrupt::interruptible;

#[pyclass(frozen, module = "tallybook._native")]
pub(super) struct WriteQueue(guard::WriteQueue);

#[pyclass(module = "tallybook._native")]
pub(super) struct Turn(Option<guard::Turn>);

fn waiting<T: Send>(
    py: Python<'_>,
    seconds: Option<f64>,
    work: impl Send + FnOnce(Wait<'_>) -> tallybook::Result<T>,
) -> Result<T> {
    let timeout = convert::timeout(seconds)?;
    interruptible(py, |cancelled| work(Wait { timeout, cancelled: Some(cancelled) }))
}

#[pymethods]
impl WriteQueue {
    #[new]
    fn new() -> Self {
        Self(guard::WriteQueue::new())
    }

    fn acquire(&self, py: Python<'_>, key: &str, timeout: Option<f64>) -> Result<Turn> {
        waiting(py, timeout, |wait| self.0.acquire(key, wait)).map(|turn| Turn(Some(turn)))
    }

    fn write_file(
        &self,
        py: Python<'_>,
        path: PathBuf,
        content: &[u8],
        timeout: Option<f64>,
    ) -> Result<()> {
        waiting(py, timeout, |wait| self.0.write_file(path, content, wait))
    }

    fn edit_file(
        &self,
        py: Python<'_>,
        path: PathBuf,
        anchor: &str,
        replacement: &str,
        replace_all: bool,
        timeout: Option<f64>,
    ) -> Result<usize> {
        let edit = Edit { anchor, replacement, replace_all };
        waiting(py, timeout, |wait| self.0.edit_file(path, edit, wait))
    }

    fn active_keys(&self) -> usize {
        self.0.active_keys()
    }

    fn waiting(&self, key: &str) -> usize {
        self.0.waiting(key)
    }
}

#[pymethods]
impl Turn {
    fn release(&mut self) {
        self.0 = None;
    }
}

#[pyfunction]
pub(super) fn file_key(path: PathBuf) -> Result<String> {
    Ok(guard::file_key(path)?)
}
