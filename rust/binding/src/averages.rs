//! Averages of a fit's predictions under scenarios, and weighted sums of them.

use std::sync::Arc;

use logitfast_core::analysis::averages::average;
use logitfast_core::analysis::delta::Answers;
use logitfast_core::analysis::query::Query;
use logitfast_core::design::Outcome;
use logitfast_core::linalg::sparse::Echelon;
use logitfast_core::linalg::{Sparse, Square};
use logitfast_core::predictor::Predictor;
use logitfast_core::{absorbed, estimate};
use numpy::IntoPyArray;
use pyo3::prelude::*;

use crate::convert::{Plain, Vector, unzipped};
use crate::estimate::Estimate;
use crate::scored::Scored;
use crate::source::{with_source, with_workers};

#[pyclass(frozen, module = "logitfast._core")]
pub struct Averages {
    predictor: Arc<Predictor>,
    /// The fit whose covariance gives the errors, if there is one.
    estimate: Option<Arc<estimate::Estimate>>,
    /// With absorbed effects, the covariance that takes its place once it is known.
    joint: Option<Square>,
    answers: Answers,
}

#[pymethods]
impl Averages {
    /// The query names columns by their coefficients' positions.
    #[new]
    fn new(
        estimate: &Estimate,
        source: &Bound<PyAny>,
        outcome: Plain<Outcome>,
        query: Plain<Query>,
        budget: usize,
    ) -> PyResult<Self> {
        let estimate = estimate.0.clone();
        let problem = estimate.problem_for(outcome.0);
        let query = query.0.in_columns(problem.design.base());
        let answers = with_source(source, |source, workers| {
            average(source, &problem, &estimate.predictor, &estimate.aliased, query, budget, workers)
        })?;
        Ok(Self { predictor: estimate.predictor.clone(), estimate: Some(estimate), joint: None, answers })
    }

    /// The same for coefficients without a covariance. Every standard error is NaN.
    #[staticmethod]
    fn of_scored(scored: &Scored, source: &Bound<PyAny>, query: Plain<Query>, budget: usize) -> PyResult<Self> {
        let Scored { problem, predictor } = scored;
        let query = query.0.in_columns(&problem.design);
        let answers = with_source(source, |source, workers| {
            average(source, problem, predictor, &Echelon::default(), query, budget, workers)
        })?;
        Ok(Self { predictor: predictor.clone(), estimate: None, joint: None, answers })
    }

    /// With absorbed effects, the same averages with standard errors. None unless `source` holds the rows of the fit.
    fn with_effect_errors(
        &self,
        source: &Bound<PyAny>,
        outcome: Plain<Outcome>,
        options: Plain<absorbed::Options>,
    ) -> PyResult<Option<Self>> {
        let Some(estimate) = &self.estimate else { return Ok(None) };
        let joint = with_source(source, |source, workers| {
            absorbed::joint_covariance(source, workers, estimate, outcome.0, &options.0, &self.answers.by_level)
        })?;
        let answers = self.answers.with_levels_as_coefficients();
        Ok(joint.map(|joint| Self { predictor: self.predictor.clone(), estimate: None, joint: Some(joint), answers }))
    }

    /// Whether the errors are NaN for want of that.
    #[getter]
    fn lacks_effect_errors(&self) -> bool {
        !self.answers.by_level.is_empty()
    }

    #[getter]
    fn rows(&self) -> usize {
        self.answers.rows
    }

    /// The place of each subgroup that holds rows among the combinations of the grouping factors' levels.
    #[getter]
    fn groups(&self) -> Vec<usize> {
        self.answers.subgroups.iter().map(|subgroup| subgroup.index).collect()
    }

    /// One subgroup's answer to each question.
    fn values<'py>(&self, py: Python<'py>, group: usize) -> Vector<'py> {
        let averages = &self.answers.subgroups[group].averages;
        averages.iter().map(|average| average.value).collect::<Vec<_>>().into_pyarray(py)
    }

    /// The values and the standard errors of weighted sums of one subgroup's answers.
    fn combine<'py>(
        &self,
        py: Python<'py>,
        group: usize,
        sums: Vec<Vec<(usize, f64)>>,
    ) -> PyResult<(Vector<'py>, Vector<'py>)> {
        let sums: Vec<Sparse> = sums.into_iter().map(Sparse::from_iter).collect();
        let Self { predictor, estimate, joint, answers } = self;
        let estimate = estimate.as_ref().filter(|_| !self.lacks_effect_errors());
        let results = with_workers(py, 1, |workers| {
            let covariance = estimate.map(|estimate| estimate.covariance()).transpose()?.or(joint.as_ref());
            answers.subgroups[group].combine(&sums, predictor, answers.aliased, covariance, workers)
        })?;
        Ok(unzipped(py, results))
    }
}
