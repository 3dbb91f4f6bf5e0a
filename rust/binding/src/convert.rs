//! Plain data and errors across the boundary.

use logitfast_core::Error;
use logitfast_core::table::Label;
use numpy::{IntoPyArray, PyArray1, PyArrayMethods};
use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;

pyo3::create_exception!(
    logitfast._core,
    Fault,
    pyo3::exceptions::PyException,
    "A core error, as a dict of its fields."
);

pub type Vector<'py> = Bound<'py, PyArray1<f64>>;

/// The first and the second of each pair.
pub fn unzipped(py: Python, pairs: impl IntoIterator<Item = (f64, f64)>) -> (Vector, Vector) {
    let (first, second): (Vec<f64>, Vec<f64>) = pairs.into_iter().unzip();
    (first.into_pyarray(py), second.into_pyarray(py))
}

pub fn fault(py: Python, error: Error) -> PyErr {
    to_python(py, &error).map_or_else(|other| other, |fields| Fault::new_err((fields.unbind(),)))
}

pub fn to_python<'py>(py: Python<'py>, value: &impl Serialize) -> PyResult<Bound<'py, PyAny>> {
    Ok(pythonize::pythonize(py, value)?)
}

/// A sequence of labels. There may be millions, so each becomes a dict only when it is asked for.
#[pyclass(frozen, sequence, module = "logitfast._core")]
pub struct Labels(pub Vec<Label>);

#[pymethods]
impl Labels {
    fn __len__(&self) -> usize {
        self.0.len()
    }

    fn __getitem__<'py>(&self, py: Python<'py>, index: usize) -> PyResult<Bound<'py, PyAny>> {
        to_python(py, self.0.get(index).ok_or_else(|| PyIndexError::new_err("there is no such label"))?)
    }
}

/// An argument that is read from dicts, lists and scalars.
pub struct Plain<T>(pub T);

impl<'py, T: DeserializeOwned> FromPyObject<'_, 'py> for Plain<T> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        Ok(Self(pythonize::depythonize(&object)?))
    }
}

/// A new array, which `fill` writes. NumPy allocates it, and so raises if there is no room.
pub fn filled<'py>(
    py: Python<'py>,
    len: usize,
    fill: impl FnOnce(&mut [f64]) -> PyResult<()>,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let array = py.import("numpy")?.call_method1("empty", (len,))?.cast_into::<PyArray1<f64>>()?;
    fill(array.readwrite().as_slice_mut()?)?;
    Ok(array)
}
