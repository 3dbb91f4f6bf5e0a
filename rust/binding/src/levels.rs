//! What can be asked of a multinomial or an ordinal model on some rows.

use std::sync::Arc;

use logitfast_core::analysis::brant::brant;
use logitfast_core::design::{self, CoefficientIndex, Outcome};
use logitfast_core::family::levels::Family;
use logitfast_core::pass::Local;
use logitfast_core::pass::stacked::confusion::{Confusion, ConfusionSums};
use logitfast_core::pass::stacked::predictions::PerLevel;
use logitfast_core::predictor::Predictor;
use logitfast_core::{Error, estimate};
use numpy::PyReadonlyArray1;
use pyo3::prelude::*;
use serde::Serialize;

use crate::convert::{Plain, Vector, fault, filled, to_python};
use crate::estimate::Estimate;
use crate::fitting::Problem;
use crate::frame::Frame;
use crate::source::{with_source, with_workers};

#[pyclass(frozen, module = "logitfast._core")]
pub struct Levels {
    family: Family,
    /// Without an outcome.
    problem: design::Problem,
    predictor: Arc<Predictor>,
    /// None for bare coefficients.
    estimate: Option<Arc<estimate::Estimate>>,
}

#[derive(Serialize)]
struct Scores {
    rows: usize,
    weight: f64,
    log_loss: f64,
    brier: f64,
}

impl Levels {
    fn bare(py: Python, problem: &design::Problem, predictor: Arc<Predictor>) -> PyResult<Self> {
        let family = problem.stack().map_err(|error| fault(py, error))?.family;
        Ok(Self {
            family,
            problem: design::Problem { outcome: Arc::default(), ..problem.clone() },
            predictor,
            estimate: None,
        })
    }

    fn compare(&self, source: &Bound<PyAny>, outcome: Outcome) -> PyResult<ConfusionSums> {
        let problem = Arc::new(design::Problem { outcome: Arc::new(outcome), ..self.problem.clone() });
        with_source(source, |source, _| source.ask(&problem, Confusion(self.predictor.clone())))
    }

    fn per_row<'py>(&self, py: Python<'py>, frame: &Frame, what: PerLevel, lenient: bool) -> PyResult<Vector<'py>> {
        filled(py, what.outputs(self.family) * frame.frame.rows, |out| {
            with_workers(py, frame.threads, |workers| {
                what.fill(&self.problem, &self.predictor, lenient, &Local::new(&frame.frame, workers), out)
            })
        })
    }
}

#[pymethods]
impl Levels {
    #[new]
    fn new(py: Python, estimate: &Estimate) -> PyResult<Self> {
        let Estimate(estimate) = estimate;
        Ok(Self { estimate: Some(estimate.clone()), ..Self::bare(py, &estimate.problem, estimate.predictor.clone())? })
    }

    /// From the symmetric coefficients of a penalised fit, level by level. An unseen level of a factor adds nothing.
    #[staticmethod]
    fn penalised(py: Python, problem: &Problem, values: PyReadonlyArray1<f64>) -> PyResult<Self> {
        let design = &problem.0.design;
        let values = values.as_slice()?;
        let (first, others) = values.split_at(design.base().columns.len().min(values.len()));
        let contrasts: Vec<f64> =
            others.iter().zip(first.iter().cycle()).map(|(coefficient, first)| coefficient - first).collect();
        if contrasts.len() != design.columns.len() {
            return Err(fault(py, Error::malformed("the coefficients do not match their terms")));
        }
        let mut levels = Self::bare(py, &problem.0, Predictor::finite(design.to_columns(&contrasts)))?;
        levels.problem.unseen_adds_nothing = true;
        Ok(levels)
    }

    /// The rows' probabilities, one level after another.
    fn probabilities<'py>(&self, py: Python<'py>, frame: &Frame, lenient: bool) -> PyResult<Vector<'py>> {
        self.per_row(py, frame, PerLevel::Probabilities, lenient)
    }

    /// The rows' linear predictors, one after another.
    fn predictors<'py>(&self, py: Python<'py>, frame: &Frame, lenient: bool) -> PyResult<Vector<'py>> {
        self.per_row(py, frame, PerLevel::Predictors, lenient)
    }

    /// The probabilities, then the lower limits, then the upper.
    fn intervals<'py>(&self, py: Python<'py>, frame: &Frame, z: f64, lenient: bool) -> PyResult<Vector<'py>> {
        let estimate = self.estimate.as_ref().ok_or_else(|| Error::malformed("this model has no covariance"));
        let covariance = py.detach(|| estimate?.covariance()).map_err(|error| fault(py, error))?;
        self.per_row(py, frame, PerLevel::Intervals(covariance, z), lenient)
    }

    /// For each observed level, the weight of the rows in which each level is the most probable.
    fn confusion(&self, source: &Bound<PyAny>, outcome: Plain<Outcome>) -> PyResult<Vec<Vec<f64>>> {
        Ok(self.compare(source, outcome.0)?.table.chunks(self.family.levels).map(<[f64]>::to_vec).collect())
    }

    /// The rows that were scored, their weight, and their mean log loss and Brier score.
    fn evaluate<'py>(&self, source: &Bound<'py, PyAny>, outcome: Plain<Outcome>) -> PyResult<Bound<'py, PyAny>> {
        let sums = self.compare(source, outcome.0)?;
        let weight: f64 = sums.table.iter().sum();
        let scores = Scores { rows: sums.rows, weight, log_loss: sums.log_loss / weight, brier: sums.brier / weight };
        to_python(source.py(), &scores)
    }

    /// Brant's chi-square and its degrees of freedom for each set of slopes, given the binary outcome at each cut.
    fn brant(
        &self,
        source: &Bound<PyAny>,
        cuts: Plain<Vec<Outcome>>,
        sets: Plain<Vec<Vec<CoefficientIndex>>>,
    ) -> PyResult<Vec<(f64, usize)>> {
        with_source(source, |source, workers| brant(source, workers, &self.problem, cuts.0, &sets.0))
    }
}
