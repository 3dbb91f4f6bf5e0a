//! NumPy arrays and Arrow streams, as columns that are read in place.

use std::sync::Arc;

use arrow_array::ffi_stream::{ArrayStreamReader, FFI_ArrowArrayStream};
use logitfast_core::Error;
use logitfast_core::kernel::strided::{Scalar, Strided};
use logitfast_core::table::Input;
use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::convert::fault;

fn scalar(array: &Bound<PyUntypedArray>) -> PyResult<Scalar> {
    let dtype = array.dtype();
    Ok(match (dtype.kind(), dtype.itemsize()) {
        _ if dtype.is_native_byteorder() == Some(false) => {
            return Err(PyTypeError::new_err("the array is byte-swapped"));
        }
        (b'f', 8) => Scalar::F64,
        (b'f', 4) => Scalar::F32,
        (b'i', 1) => Scalar::I8,
        (b'i', 2) => Scalar::I16,
        (b'i', 4) => Scalar::I32,
        (b'i', 8) => Scalar::I64,
        (b'u' | b'b', 1) => Scalar::U8,
        (b'u', 2) => Scalar::U16,
        (b'u', 4) => Scalar::U32,
        (b'u', 8) => Scalar::U64,
        _ => return Err(PyTypeError::new_err(format!("cannot read an array of {dtype}"))),
    })
}

/// The columns of an array of one or two dimensions.
pub fn array_columns(array: &Bound<PyUntypedArray>) -> PyResult<Vec<Strided>> {
    if !matches!(array.ndim(), 1 | 2) {
        return Err(PyTypeError::new_err("an array must have one or two dimensions"));
    }
    let rows = array.shape()[0];
    let columns = array.shape().get(1).copied().unwrap_or(1);
    let row_stride = array.strides()[0];
    let column_stride = array.strides().get(1).copied().unwrap_or(0);
    let scalar = scalar(array)?;
    let owner: Arc<dyn Send + Sync> = Arc::new(array.clone().unbind());
    // SAFETY: the pointer is to a live array object.
    let start =
        unsafe { (*numpy::npyffi::_PyArray_GET_ITEM_DATA(array.as_array_ptr())).data }.cast::<u8>().cast_const();
    // SAFETY: the shape and strides are NumPy's own, and NumPy does not move the data of an array that is referred to.
    let column = |j: usize| unsafe {
        Strided::new(start.wrapping_offset(j as isize * column_stride), rows, row_stride, scalar, owner.clone())
    };
    Ok((0..columns).map(column).collect())
}

/// The columns of a NumPy array, or a pyarrow ChunkedArray.
pub fn columns(part: &Bound<PyAny>) -> PyResult<Vec<Input>> {
    if let Ok(array) = part.cast::<PyUntypedArray>() {
        return Ok(array_columns(array)?.into_iter().map(Input::Strided).collect());
    }
    let capsule = part.call_method0("__arrow_c_stream__")?.cast_into::<PyCapsule>()?;
    let pointer = capsule.pointer_checked(Some(c"arrow_array_stream"))?;
    // SAFETY: by the capsule protocol, a capsule of this name holds a stream that its consumer may move out.
    let stream = unsafe { FFI_ArrowArrayStream::from_raw(pointer.as_ptr().cast()) };
    let chunks = ArrayStreamReader::try_new(stream).map_err(|error| fault(part.py(), Error::malformed(error)))?;
    let chunks = Box::new(chunks.map(|chunk| chunk.map_err(Error::malformed)));
    Ok(vec![Input::Arrow(part.getattr("num_chunks")?.extract()?, chunks)])
}
