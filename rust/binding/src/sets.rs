//! Rows as matched sets, and conditional logit on them.

use std::sync::Arc;

use logitfast_core::fit::Options;
use logitfast_core::matched;
use pyo3::prelude::*;

use crate::convert::{Plain, to_python};
use crate::estimate::Estimate;
use crate::fitting::Problem;
use crate::source::{Sets, with_source};

#[pymethods]
impl Sets {
    /// Every frame of the `rows` must hold whole sets.
    #[new]
    fn new(rows: Py<PyAny>, matching: Plain<logitfast_core::pass::sets::Matching>) -> Self {
        Self { rows, matching: matching.0 }
    }

    /// The estimate, and the numbers of sets and rows that were used and dropped.
    fn fit<'py>(
        &self,
        py: Python<'py>,
        problem: &Problem,
        options: Plain<Options>,
    ) -> PyResult<(Estimate, Bound<'py, PyAny>)> {
        let (estimate, counts) = with_source(self.rows.bind(py), |source, workers| {
            matched::fit(source, workers, &problem.0, &self.matching, &options.0)
        })?;
        Ok((Estimate(Arc::new(estimate)), to_python(py, &counts)?))
    }
}
