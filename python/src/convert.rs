//! Serde types to and from Python. `tallybook._convert` is the other half, which knows the classes.

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tallybook::{Error, ErrorKind};

use crate::error::{Failure, Result};

/// An argument of any serde type. Python may pass dataclasses, `Decimal`, dates and paths in it.
pub(crate) struct In<T>(pub T);

impl<T: DeserializeOwned> FromPyObject<'_, '_> for In<T> {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        static DUMP: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let plain = DUMP.import(value.py(), "tallybook._convert", "dump")?.call1((value,))?;
        // Read straight into `T`, a lone string would pass for a list of its letters.
        let json: serde_json::Value = pythonize::depythonize(&plain).map_err(invalid)?;
        Ok(Self(serde_json::from_value(json).map_err(invalid)?))
    }
}

/// A result of any serde type. It arrives as plain data, for `tallybook._convert.load`.
pub(crate) struct Out<T>(pub T);

impl<'py, T: Serialize> IntoPyObject<'py> for Out<T> {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        Ok(pythonize::pythonize(py, &self.0)?)
    }
}

pub(crate) fn invalid(cause: impl ToString) -> Failure {
    Error::new(ErrorKind::InvalidArgument, cause.to_string()).into()
}

/// Seconds as Python gives them. `None` and infinity both mean no limit.
pub(crate) fn timeout(seconds: Option<f64>) -> Result<Option<std::time::Duration>> {
    match seconds {
        Some(seconds) if seconds.is_nan() || seconds < 0.0 => {
            Err(invalid("the timeout must be zero or more seconds"))
        }
        _ => Ok(seconds.and_then(|seconds| std::time::Duration::try_from_secs_f64(seconds).ok())),
    }
}
