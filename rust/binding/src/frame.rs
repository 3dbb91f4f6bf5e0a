//! Rows in memory, and the requests and sums that travel to and from them.

use std::sync::Arc;

use logitfast_core::design::Problem;
use logitfast_core::kernel::padded;
use logitfast_core::pass::scan::Scan;
use logitfast_core::pass::{self, Listed};
use logitfast_core::table::{self, Csr, Expr};
use logitfast_core::workers::{self, WORTH_A_POOL, Workers};
use logitfast_core::{Error, groups};
use numpy::{IntoPyArray, PyArray1, PyUntypedArray};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyType};

use crate::convert::{Labels, Plain, fault, to_python};
use crate::input::{array_columns, columns};
use crate::source::{with_frame, with_workers};

type Reduced<'py> = (Bound<'py, PyType>, (Bound<'py, PyAny>,));

#[pyclass(frozen, module = "logitfast._core")]
pub struct Screen(Arc<table::Screen>);

#[pymethods]
impl Screen {
    #[new]
    fn new(fields: Plain<table::Screen>) -> Self {
        Self(Arc::new(fields.0))
    }

    /// The same screen for rows that it has been through, and in which it found nothing missing.
    fn trusting(&self) -> Self {
        Self(Arc::new(table::Screen { trusted: self.0.required.clone(), ..(*self.0).clone() }))
    }

    /// The same screen, but looking at every value.
    fn thorough(&self) -> Self {
        Self(Arc::new(self.0.thorough()))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Reduced<'py>> {
        Ok((py.get_type::<Self>(), (to_python(py, &self.0)?,)))
    }
}

#[pyclass(frozen, module = "logitfast._core")]
pub struct Frame {
    pub frame: table::Frame,
    #[pyo3(get)]
    pub threads: usize,
}

impl Drop for Frame {
    /// Thousands of chunks are handed back in parallel. Their owners may need the GIL for that.
    fn drop(&mut self) {
        let cycles = self.frame.release_cycles();
        if cycles >= WORTH_A_POOL {
            let columns = std::mem::take(&mut self.frame.columns);
            let release = || Workers::uninterrupted(self.threads).run(cycles, || Ok(workers::map(columns, drop)));
            Python::try_attach(|py| py.detach(release));
        }
    }
}

type Array<'py> = Bound<'py, PyUntypedArray>;

#[pymethods]
impl Frame {
    /// Each part is a NumPy array or an Arrow column, and supplies the next columns. A `sparse` matrix is its row
    /// starts, column indices, values and width. `first_row` counts the rows of the source before these.
    #[new]
    #[pyo3(signature = (rows, parts, screen, threads, sparse = None, first_row = 0))]
    fn new(
        py: Python,
        rows: usize,
        parts: Vec<Bound<PyAny>>,
        screen: &Screen,
        threads: usize,
        sparse: Option<(Array, Array, Array, usize)>,
        first_row: u64,
    ) -> PyResult<Self> {
        let mut inputs = Vec::new();
        for part in &parts {
            inputs.extend(columns(part)?);
        }
        let vector =
            |array| array_columns(&array)?.pop().ok_or_else(|| PyValueError::new_err("an index array has no columns"));
        let matrix = |(starts, columns, values, width)| {
            PyResult::Ok(Csr { starts: vector(starts)?, columns: vector(columns)?, values: vector(values)?, width })
        };
        let sparse = sparse.map(matrix).transpose()?;
        let mut frame =
            with_workers(py, threads, |workers| table::Frame::new(rows, inputs, sparse, screen.0.clone(), workers))?;
        frame.first_row = first_row;
        Ok(Self { frame, threads })
    }

    fn run(&self, py: Python, request: &Request) -> PyResult<Sums> {
        with_frame(py, self, |rows, _| request.0.execute(rows)).map(|sums| Sums(Some(sums)))
    }

    /// The value of an expression on every row, used or not.
    fn evaluate<'py>(&self, py: Python<'py>, expr: Plain<Expr>) -> Bound<'py, PyArray1<f64>> {
        let mut values = vec![0.0; padded(self.frame.rows)];
        expr.0.evaluate(&self.frame.columns, 0..self.frame.rows, &mut values);
        values.truncate(self.frame.rows);
        values.into_pyarray(py)
    }

    /// Which of `parts` each row's group belongs to.
    fn group_parts<'py>(&self, py: Python<'py>, by: Plain<Vec<Expr>>, parts: u64) -> Bound<'py, PyArray1<u64>> {
        py.detach(|| groups::parts(&self.frame, &by.0, parts)).into_pyarray(py)
    }
}

#[pyclass(frozen, module = "logitfast._core")]
pub struct Request(pub pass::Request);

#[pymethods]
impl Request {
    #[new]
    fn new(py: Python, encoded: &[u8]) -> PyResult<Self> {
        pass::decode(encoded).map(Self).map_err(|error| fault(py, error))
    }

    /// Counts the rows, and lists up to so many labels of each variable and the spellings of `quoted` labels.
    #[staticmethod]
    #[pyo3(signature = (variables, quoted=None))]
    fn scan(variables: Plain<Vec<(Expr, usize)>>, quoted: Option<Vec<(usize, Vec<String>)>>) -> Self {
        let scan = Scan { variables: variables.0, quoted: quoted.unwrap_or_default() };
        Self(pass::Request { problem: Arc::new(Problem::bare()), task: scan.into() })
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Reduced<'py>> {
        reduce::<Self>(py, &self.0)
    }
}

/// Emptied when it is merged into other sums or handed to the solver.
#[pyclass(module = "logitfast._core")]
pub struct Sums(Option<pass::Sums>);

fn spent() -> PyErr {
    PyValueError::new_err("these sums have already been used")
}

impl Sums {
    pub fn take(&mut self) -> PyResult<pass::Sums> {
        self.0.take().ok_or_else(spent)
    }
}

#[pymethods]
impl Sums {
    #[new]
    fn new(py: Python, encoded: &[u8]) -> PyResult<Self> {
        pass::decode(encoded).map(Self).map_err(|error| fault(py, error))
    }

    /// Adds `other` to these, and returns them.
    fn merge<'py>(mut slf: PyRefMut<'py, Self>, other: &mut Self) -> PyResult<PyRefMut<'py, Self>> {
        let py = slf.py();
        let sums = slf.0.as_mut().ok_or_else(spent)?;
        let other = other.take()?;
        py.detach(|| sums.merge(other)).map_err(|error| fault(py, error))?;
        Ok(slf)
    }

    /// The answer to a scan.
    fn scanned<'py>(&mut self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let mut scanned = Scan::answer(self.take()?).map_err(|error| fault(py, error))?;
        let labels: Vec<_> = scanned.tallies.iter_mut().map(|tally| std::mem::take(&mut tally.labels)).collect();
        let fields = to_python(py, &scanned)?;
        for (tally, labels) in fields.get_item("tallies")?.try_iter()?.zip(labels) {
            tally?.set_item("labels", Labels(labels))?;
        }
        Ok(fields)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Reduced<'py>> {
        reduce::<Self>(py, &self.0)
    }
}

fn reduce<'py, T: pyo3::PyTypeInfo>(py: Python<'py>, value: &impl serde::Serialize) -> PyResult<Reduced<'py>> {
    let bytes = pass::encode(value).map_err(|error: Error| fault(py, error))?;
    Ok((py.get_type::<T>(), (PyBytes::new(py, &bytes).into_any(),)))
}
