//! Arrow tables, as a stream for data frame libraries and as plain rows for everyone else.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use tallybook::Amount;
use tallybook::arrow::arrow_array::cast::AsArray;
use tallybook::arrow::arrow_array::types::{
    Decimal128Type, Float64Type, Int64Type, TimestampMillisecondType,
};
use tallybook::arrow::arrow_array::{ArrayRef, RecordBatch};
use tallybook::arrow::arrow_schema::DataType;
use tallybook::ledger::CostReport;

use crate::convert::In;
use crate::error::Result;

#[pyclass(frozen, module = "tallybook._native")]
pub(crate) struct Frame(pub tallybook::arrow::Frame);

#[pymethods]
impl Frame {
    #[staticmethod]
    fn of_report(report: In<CostReport>) -> Result<Self> {
        Ok(Self(report.0.to_arrow()?))
    }

    fn stream<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        PyCapsule::new_with_value(py, self.0.to_stream(), c"arrow_array_stream")
    }

    /// Each column's name, and how Python is to read its plain values.
    fn columns(&self) -> Vec<(String, &'static str)> {
        let kind = |data_type: &DataType| match data_type {
            DataType::Decimal128(..) => "decimal",
            DataType::Timestamp(..) => "milliseconds",
            _ => "plain",
        };
        self.0
            .schema()
            .fields()
            .iter()
            .map(|field| (field.name().clone(), kind(field.data_type())))
            .collect()
    }

    fn __len__(&self) -> usize {
        self.0.batches().iter().map(RecordBatch::num_rows).sum()
    }

    /// The columns of up to `limit` rows from `start`, and no further than the end of their batch.
    /// A report has typed rows of its own, so dates never come this way.
    fn page(&self, py: Python<'_>, mut start: usize, limit: usize) -> PyResult<Vec<Py<PyAny>>> {
        for batch in self.0.batches() {
            if start < batch.num_rows() {
                let page = batch.slice(start, limit.min(batch.num_rows() - start));
                return page.columns().iter().map(|column| values(py, column)).collect();
            }
            start -= batch.num_rows();
        }
        Ok(Vec::new())
    }
}

fn values(py: Python<'_>, column: &ArrayRef) -> PyResult<Py<PyAny>> {
    match column.data_type() {
        DataType::Boolean => Vec::from_iter(column.as_boolean()).into_py_any(py),
        DataType::Int64 => Vec::from_iter(column.as_primitive::<Int64Type>()).into_py_any(py),
        DataType::Float64 => Vec::from_iter(column.as_primitive::<Float64Type>()).into_py_any(py),
        DataType::Timestamp(..) => {
            Vec::from_iter(column.as_primitive::<TimestampMillisecondType>()).into_py_any(py)
        }
        DataType::Decimal128(..) => {
            let attos = column.as_primitive::<Decimal128Type>().iter();
            Vec::from_iter(attos.map(|attos| Some(Amount::from_attos(attos?).to_string())))
                .into_py_any(py)
        }
        _ => Vec::from_iter(column.as_string::<i32>()).into_py_any(py),
    }
}
