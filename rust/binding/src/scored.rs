//! A linear predictor, and what can be asked of its values on some rows.

use std::sync::Arc;

use logitfast_core::analysis::evaluation::{evaluate, scored_rows};
use logitfast_core::analysis::ranks::Ranks;
use logitfast_core::design;
use logitfast_core::kernel::link::Curve;
use logitfast_core::pass::Local;
use logitfast_core::pass::histogram::Bin;
use logitfast_core::pass::rows::PerRow;
use logitfast_core::predictor::Predictor;
use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use crate::convert::{Plain, filled, to_python};
use crate::fitting::Problem;
use crate::frame::Frame;
use crate::source::{with_source, with_workers};

#[pyclass(frozen, module = "logitfast._core")]
pub struct Scored {
    pub problem: Arc<design::Problem>,
    pub predictor: Arc<Predictor>,
}

/// Each bin's successes, failures, expected successes and sum of the values.
fn figures(bins: Vec<Bin>) -> Vec<[f64; 4]> {
    bins.iter().map(|bin| [bin.successes, bin.failures, bin.expected, bin.total]).collect()
}

impl Scored {
    pub fn per_row<'py>(
        &self,
        py: Python<'py>,
        frame: &Frame,
        what: PerRow,
        lenient: bool,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        filled(py, what.outputs() * frame.frame.rows, |out| {
            with_workers(py, frame.threads, |workers| {
                what.fill(&self.problem, &self.predictor, lenient, &Local::new(&frame.frame, workers), out)
            })
        })
    }

    fn rank<T: Send>(
        &self,
        source: &Bound<PyAny>,
        budget: usize,
        job: impl FnOnce(Ranks) -> logitfast_core::Result<T> + Send,
    ) -> PyResult<T> {
        with_source(source, |source, workers| {
            job(Ranks { source, workers, problem: self.problem.clone(), predictor: self.predictor.clone(), budget })
        })
    }
}

#[pymethods]
impl Scored {
    #[new]
    fn new(problem: &Problem, coefficients: Vec<f64>) -> Self {
        Self { predictor: Predictor::finite(problem.0.design.to_columns(&coefficients)), problem: problem.0.clone() }
    }

    /// With coefficients under which an unseen level of a fully coded factor adds nothing.
    #[staticmethod]
    fn penalised(problem: &Problem, values: PyReadonlyArray1<f64>) -> PyResult<Self> {
        let predictor = Predictor::finite(problem.0.design.to_columns(values.as_slice()?));
        Ok(Self { predictor, problem: Arc::new(design::Problem { unseen_adds_nothing: true, ..(*problem.0).clone() }) })
    }

    fn predict<'py>(
        &self,
        py: Python<'py>,
        frame: &Frame,
        curve: Plain<Curve>,
        lenient: bool,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        self.per_row(py, frame, PerRow::Curve(curve.0), lenient)
    }

    /// The [`figures`] between each pair of edges and beyond them, with nothing expected.
    fn bins(&self, source: &Bound<PyAny>, edges: Vec<f64>) -> PyResult<Vec<[f64; 4]>> {
        self.rank(source, 0, |ranks| ranks.bins(&edges).map(figures))
    }

    /// The [`figures`] of `groups` of about equal size.
    fn groups(&self, source: &Bound<PyAny>, groups: usize, budget: usize) -> PyResult<Vec<[f64; 4]>> {
        self.rank(source, budget, |ranks| Ok(figures(ranks.groups(groups, false)?.bins)))
    }

    /// The same, with the rows' fingerprint from the same pass.
    fn groups_with_fingerprint(
        &self,
        source: &Bound<PyAny>,
        groups: usize,
        budget: usize,
    ) -> PyResult<(Vec<[f64; 4]>, Option<u64>)> {
        let found = self.rank(source, budget, |ranks| ranks.groups(groups, true))?;
        Ok((figures(found.bins), found.fingerprint))
    }

    /// Up to `most` values that cut the rows about evenly.
    fn edges(&self, source: &Bound<PyAny>, most: usize) -> PyResult<Vec<f64>> {
        self.rank(source, 0, |ranks| ranks.edges(most, false))
    }

    fn quantiles(&self, source: &Bound<PyAny>, shares: Vec<f64>, budget: usize) -> PyResult<Vec<f64>> {
        self.rank(source, budget, |ranks| ranks.quantiles(&shares))
    }

    fn evaluate<'py>(&self, source: &Bound<'py, PyAny>, budget: usize) -> PyResult<Bound<'py, PyAny>> {
        to_python(source.py(), &self.rank(source, budget, |ranks| evaluate(&ranks))?)
    }

    /// How many rows have a prediction.
    fn count(&self, source: &Bound<PyAny>) -> PyResult<usize> {
        self.rank(source, 0, |ranks| scored_rows(&ranks))
    }

    fn auc(&self, source: &Bound<PyAny>, budget: usize) -> PyResult<f64> {
        self.rank(source, budget, |ranks| ranks.auc())
    }
}
