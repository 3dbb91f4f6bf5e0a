//! The fits of many groups, which become Python objects only on request.

use std::sync::Arc;

use logitfast_core::design::Problem;
use logitfast_core::groups::Group;
use logitfast_core::table::Label;
use numpy::IntoPyArray;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::convert::{Vector, fault, to_python, unzipped};
use crate::estimate::Estimate;

#[pyclass(frozen, module = "logitfast._core")]
pub struct Groups {
    pub problem: Arc<Problem>,
    pub groups: Vec<Group>,
}

#[pymethods]
impl Groups {
    fn __len__(&self) -> usize {
        self.groups.len()
    }

    /// The labels of one key column, as numbers and text.
    fn keys<'py>(&self, py: Python<'py>, column: usize) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let plain = |label: &Label| match label {
            Label::Integer(x) => {
                i64::try_from(*x).map_or_else(|_| x.into_bound_py_any(py), |x| x.into_bound_py_any(py))
            }
            Label::Real(x) => x.into_bound_py_any(py),
            Label::Text(text) => text.into_bound_py_any(py),
        };
        self.groups.iter().filter_map(|group| group.key.get(column)).map(plain).collect()
    }

    /// One group's estimate, if it has one, and its dropped rows.
    fn get<'py>(&self, py: Python<'py>, index: usize) -> PyResult<(Option<Estimate>, Bound<'py, PyAny>)> {
        let group = self.groups.get(index).ok_or_else(|| pyo3::exceptions::PyIndexError::new_err(index))?;
        let estimate = group.fit.as_ref().ok().map(|fit| fit.estimate(&self.problem)).transpose();
        Ok((estimate.map_err(|error| fault(py, error))?.map(Estimate), to_python(py, &group.dropped)?))
    }

    /// The index and the fault of each group that has no estimate.
    fn failures<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let failures = self.groups.iter().enumerate().filter_map(|(k, group)| Some((k, group.fit.as_ref().err()?)));
        to_python(py, &failures.collect::<Vec<_>>())
    }

    /// For each group: its observations, deviance, and numbers of aliased and of separated coefficients.
    fn figures<'py>(&self, py: Python<'py>) -> Vector<'py> {
        let figures = |Group { outline: own, .. }: &Group| {
            [own.observations, own.deviance, own.aliased as f64, own.separated as f64]
        };
        self.groups.iter().flat_map(figures).collect::<Vec<_>>().into_pyarray(py)
    }

    /// Each group's coefficients, and their standard errors. A group without an estimate has NaN.
    fn coefficients<'py>(&self, py: Python<'py>) -> (Vector<'py>, Vector<'py>) {
        let count = self.problem.design.columns.len();
        let own = self.groups.iter().flat_map(|group| (0..count).map(|k| group.outline.coefficients.get(k).copied()));
        unzipped(py, own.map(|pair| pair.unwrap_or((f64::NAN, f64::NAN))))
    }
}
