use jiff::Timestamp;
use parking_lot::Mutex;
use pyo3::prelude::*;
use tallybook::host::{self, Sampled};

use crate::book::Book;
use crate::convert::{In, Out};
use crate::error::Result;

#[pyclass(frozen, module = "tallybook._native")]
pub(crate) struct Sampler(Mutex<host::Sampler>);

#[pymethods]
impl Sampler {
    #[new]
    fn new() -> Self {
        Self(Mutex::new(host::Sampler::new()))
    }

    fn connect(&self, py: Python<'_>, conversation: &str) {
        py.detach(|| self.0.lock().connect(conversation));
    }

    fn disconnect(&self, py: Python<'_>, conversation: &str, now: In<Option<Timestamp>>) {
        py.detach(|| self.0.lock().disconnect(conversation, now.0.unwrap_or_else(Timestamp::now)));
    }

    fn tick(
        &self,
        py: Python<'_>,
        book: &Book,
        now: In<Option<Timestamp>>,
    ) -> Result<Out<Sampled>> {
        let now = now.0.unwrap_or_else(Timestamp::now);
        book.observed(py, None, |book, _| self.0.lock().tick(book, now)).map(Out)
    }
}
