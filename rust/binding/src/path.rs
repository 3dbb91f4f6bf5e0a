//! The penalised fits of one call.

use logitfast_core::penalised::{self, Solution};
use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;

use crate::convert::{Vector, to_python};

#[pyclass(frozen, module = "logitfast._core")]
pub struct Path(pub penalised::Path);

/// Compressed sparse rows: the start of each, the positions and the values.
type Rows<'py> = (Bound<'py, PyArray1<i64>>, Bound<'py, PyArray1<u32>>, Vector<'py>);

fn rows<'py>(py: Python<'py>, solutions: &[Solution]) -> Rows<'py> {
    let mut starts = vec![0];
    let mut positions = Vec::new();
    let mut values = Vec::new();
    for solution in solutions {
        positions.extend(&solution.positions);
        values.extend(&solution.values);
        starts.push(values.len() as i64);
    }
    (starts.into_pyarray(py), positions.into_pyarray(py), values.into_pyarray(py))
}

#[pymethods]
impl Path {
    fn __len__(&self) -> usize {
        self.0.penalties.len()
    }

    fn penalties<'py>(&self, py: Python<'py>) -> Vector<'py> {
        PyArray1::from_slice(py, &self.0.penalties)
    }

    /// A row for each penalty, with the coefficients that are not zero.
    fn coefficients<'py>(&self, py: Python<'py>) -> Rows<'py> {
        rows(py, &self.0.solutions)
    }

    /// Facts about the rows, and the log-likelihood at each penalty.
    fn statistics<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let penalised::Path { statistics, solutions, rows, .. } = &self.0;
        let fields = to_python(py, statistics)?;
        fields.set_item("rows", rows)?;
        fields.set_item("loglik", solutions.iter().map(|fit| fit.log_likelihood).collect::<Vec<_>>())?;
        Ok(fields)
    }

    fn validation<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        to_python(py, &self.0.validation)
    }

    /// Which free columns have no finite coefficient.
    fn separation<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        to_python(py, &self.0.separation)
    }

    fn trace<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        to_python(py, &self.0.trace)
    }
}
