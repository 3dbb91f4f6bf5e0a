//! The fits of many groups, which become Python objects only on request.

use std::sync::Arc;

use logitfast_core::design::Problem;
use logitfast_core::fit::Options;
use logitfast_core::groups::{self, Group};
use logitfast_core::pass::{decode, encode};
use logitfast_core::table::{Expr, Label};
use numpy::{IntoPyArray, PyArray1};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyTuple};

use crate::convert::{Plain, Vector, fault, to_python, unzipped};
use crate::estimate::Estimate;
use crate::fitting;
use crate::frame::Frame;
use crate::source::{with_source, with_workers};

#[pyclass(frozen, module = "logitfast._core")]
pub struct Groups {
    pub problem: Arc<Problem>,
    pub groups: groups::Groups,
}

#[pymethods]
impl Groups {
    fn __len__(&self) -> usize {
        self.groups.iter().len()
    }

    /// The labels of one key column, as numbers and text.
    fn keys<'py>(&self, py: Python<'py>, column: usize) -> PyResult<Vec<Bound<'py, PyAny>>> {
        self.groups.iter().filter_map(|group| group.key().get(column)).map(|label| plain(py, label)).collect()
    }

    /// One group's estimate, if it has one, and its dropped rows.
    fn get<'py>(&self, py: Python<'py>, index: usize) -> PyResult<(Option<Estimate>, Bound<'py, PyAny>)> {
        let group = self.groups.get(index).ok_or_else(|| pyo3::exceptions::PyIndexError::new_err(index))?;
        let estimate = group.estimate(&self.problem).map_err(|error| fault(py, error))?;
        Ok((estimate.map(Estimate), to_python(py, &group.dropped())?))
    }

    /// The different faults of the groups that have no estimate, and each group's place among them, or -1.
    fn failures<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyAny>, Bound<'py, PyArray1<i32>>)> {
        let (faults, places) = self.groups.faults().map_err(|error| fault(py, error))?;
        let places: Vec<i32> = places.into_iter().map(|place| place.map_or(-1, |place| place as i32)).collect();
        Ok((to_python(py, &faults)?, places.into_pyarray(py)))
    }

    /// Roughly the memory that the fits take.
    fn nbytes(&self) -> usize {
        self.groups.memory()
    }

    /// The bytes of every group end to end, and the edges between them.
    fn pack<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyBytes>, Bound<'py, PyArray1<usize>>)> {
        let mut bytes = Vec::new();
        let mut edges = vec![0];
        for group in self.groups.iter() {
            bytes.extend(group.pack().map_err(|error| fault(py, error))?);
            edges.push(bytes.len());
        }
        Ok((PyBytes::new(py, &bytes), edges.into_pyarray(py)))
    }

    /// The same as `get`, from one group's bytes.
    #[staticmethod]
    fn unpack<'py>(
        py: Python<'py>,
        problem: &fitting::Problem,
        bytes: &[u8],
    ) -> PyResult<(Option<Estimate>, Bound<'py, PyAny>)> {
        let (estimate, dropped) = groups::unpack(bytes, &problem.0).map_err(|error| fault(py, error))?;
        Ok((estimate.map(Estimate), to_python(py, &dropped)?))
    }

    /// The bytes in which a problem goes to the workers that fit its groups.
    #[staticmethod]
    fn pack_problem<'py>(py: Python<'py>, problem: &fitting::Problem) -> PyResult<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, &encode(&problem.0).map_err(|error| fault(py, error))?))
    }

    #[staticmethod]
    fn unpack_problem(py: Python, bytes: &[u8]) -> PyResult<fitting::Problem> {
        decode(bytes).map(fitting::Problem).map_err(|error| fault(py, error))
    }

    /// Fits all the rows of `source` as the one group `key`.
    #[staticmethod]
    fn fit_large(
        problem: &fitting::Problem,
        source: &Bound<PyAny>,
        key: Plain<Vec<Label>>,
        options: Plain<Options>,
    ) -> PyResult<Self> {
        let problem = problem.0.clone();
        let groups = with_source(source, |source, workers| {
            groups::Groups::fit_large(source, workers, &problem, key.0, &options.0)
        })?;
        Ok(Self { problem, groups })
    }

    /// Calls `visit` with the key, the used rows and a frame of those rows, for each group of `frame`.
    #[staticmethod]
    fn for_each_in(py: Python, frame: &Frame, by: Plain<Vec<Expr>>, visit: &Bound<PyAny>) -> PyResult<()> {
        let members = with_workers(py, frame.threads, |workers| groups::members(&frame.frame, &by.0, workers))?;
        let columns: Vec<usize> = (0..frame.frame.columns.len()).collect();
        for (key, rows) in members {
            let key = key.iter().map(|label| plain(py, label)).collect::<PyResult<Vec<_>>>()?;
            let copy = Frame { frame: frame.frame.take(&rows, &columns, &[]), threads: frame.threads };
            visit.call1((PyTuple::new(py, key)?, rows.into_pyarray(py), copy))?;
        }
        Ok(())
    }

    /// The key and the dropped rows of each group of `frame` in which some row misses a value.
    #[staticmethod]
    fn missing_in<'py>(
        py: Python<'py>,
        frame: &Frame,
        by: Plain<Vec<Expr>>,
    ) -> PyResult<Vec<(Bound<'py, PyTuple>, Bound<'py, PyAny>)>> {
        let missing = with_workers(py, frame.threads, |workers| groups::missing(&frame.frame, &by.0, workers))?;
        let mut found = Vec::with_capacity(missing.len());
        for (key, dropped) in missing {
            let key = key.iter().map(|label| plain(py, label)).collect::<PyResult<Vec<_>>>()?;
            found.push((PyTuple::new(py, key)?, to_python(py, &dropped)?));
        }
        Ok(found)
    }

    /// For each group: its observations, deviance, numbers of aliased and of separated coefficients, and t's degrees.
    fn figures<'py>(&self, py: Python<'py>) -> Vector<'py> {
        let figures = |group: Group| {
            let outline = group.outline();
            let df = outline.clusters.map_or(f64::INFINITY, |clusters| clusters as f64 - 1.0);
            [outline.observations, outline.deviance, outline.aliased as f64, outline.separated as f64, df]
        };
        self.groups.iter().flat_map(figures).collect::<Vec<_>>().into_pyarray(py)
    }

    /// Each group's coefficients, and their standard errors. A group without an estimate has NaN.
    fn coefficients<'py>(&self, py: Python<'py>) -> (Vector<'py>, Vector<'py>) {
        unzipped(py, self.groups.iter().flat_map(Group::coefficients).copied())
    }
}

/// A label as a number or as text.
fn plain<'py>(py: Python<'py>, label: &Label) -> PyResult<Bound<'py, PyAny>> {
    match label {
        Label::Integer(x) => i64::try_from(*x).map_or_else(|_| x.into_bound_py_any(py), |x| x.into_bound_py_any(py)),
        Label::Real(x) => x.into_bound_py_any(py),
        Label::Text(text) => text.into_bound_py_any(py),
    }
}
