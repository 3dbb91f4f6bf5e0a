//! A finished fit. Coefficients are named by their indices in term order.

use std::collections::BTreeMap;
use std::sync::Arc;

use logitfast_core::analysis::refit::Refit;
use logitfast_core::analysis::terms;
use logitfast_core::design::{CoefficientIndex, Outcome};
use logitfast_core::estimate;
use logitfast_core::format::format2;
use logitfast_core::linalg::Square;
use logitfast_core::pass::Runner;
use logitfast_core::pass::rows::PerRow;
use numpy::{IntoPyArray, PyReadonlyArray1};
use pyo3::prelude::*;

use crate::convert::{Plain, Vector, fault, filled, to_python, unzipped};
use crate::fitting::Problem;
use crate::frame::Frame;
use crate::scored::Scored;
use crate::source::{with_source, with_workers};

#[pyclass(frozen, module = "logitfast._core")]
pub struct Estimate(pub Arc<estimate::Estimate>);

impl Estimate {
    fn columns(&self, indices: &[CoefficientIndex]) -> Vec<usize> {
        indices.iter().map(|&index| self.0.problem.design.column(index)).collect()
    }

    /// The covariance in use or, if not `robust`, the inverse information. It may still have to be worked out.
    fn working(&self, py: Python, robust: bool) -> PyResult<&Square> {
        let matrix = || {
            let inference = self.0.inference()?;
            if robust { inference.covariance() } else { Ok(&**inference.inverse.whole()?) }
        };
        py.detach(matrix).map_err(|error| fault(py, error))
    }

    /// The same, for a job that needs the covariance of every coefficient.
    fn whole(&self, py: Python, robust: bool) -> PyResult<&Square> {
        self.0.whole_inference().map_err(|error| fault(py, error))?;
        self.working(py, robust)
    }

    /// Runs `job` if `source` holds the rows of the fit.
    fn refit<T: Send>(
        &self,
        source: &Bound<PyAny>,
        outcome: Outcome,
        job: impl FnOnce(Refit) -> logitfast_core::Result<T> + Send,
    ) -> PyResult<Option<T>> {
        with_source(source, |source, workers| {
            Refit::new(&Runner::new(source, workers), self.0.problem_for(outcome), &self.0)?.map(job).transpose()
        })
    }
}

fn plain(indices: Vec<CoefficientIndex>) -> Vec<usize> {
    indices.into_iter().map(|index| index.0).collect()
}

#[pymethods]
impl Estimate {
    /// The coefficients and their standard errors.
    fn coefficients<'py>(&self, py: Python<'py>) -> PyResult<(Vector<'py>, Vector<'py>)> {
        Ok(unzipped(py, with_workers(py, 1, |workers| self.0.coefficients(workers))?))
    }

    /// Works out the whole covariance, which a large fit leaves until it is wanted.
    fn complete(&self, py: Python) -> PyResult<()> {
        self.working(py, false).map(drop)
    }

    /// The aliased coefficients, and the separated ones.
    fn faults(&self) -> (Vec<usize>, Vec<usize>) {
        let (aliased, separated) = self.0.faults();
        (plain(aliased), plain(separated))
    }

    /// The coefficients that have a covariance.
    fn covered(&self) -> Vec<usize> {
        plain(self.0.covered())
    }

    fn statistics<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        to_python(py, &self.0.statistics)
    }

    fn deviance(&self) -> f64 {
        self.0.statistics.deviance()
    }

    fn trace<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        to_python(py, &self.0.trace)
    }

    /// Row by row, for the `covered` coefficients: the covariance in use or, if not `robust`, the inverse information.
    fn covariance<'py>(&self, py: Python<'py>, robust: bool, threads: usize) -> PyResult<Vector<'py>> {
        let count = self.0.covered().len();
        let working = self.working(py, robust)?;
        filled(py, count * count, |out| {
            with_workers(py, threads, |workers| {
                workers.run(10.0 * out.len() as f64, || self.0.raw_covariance(working, out))
            })
        })
    }

    /// The value and the standard error of a weighted sum of coefficients.
    fn combination(&self, py: Python, weights: Vec<(usize, f64)>) -> PyResult<(f64, f64)> {
        let raw = self.0.problem.design.sparse_to_columns(&weights.into_iter().collect());
        let working = self.working(py, true)?;
        with_workers(py, 1, |workers| self.0.combination(&raw, working, workers))
    }

    /// The Wald chi-square for leaving out the columns of these coefficients, and its degrees of freedom.
    fn wald(&self, py: Python, positions: Plain<Vec<CoefficientIndex>>, threads: usize) -> PyResult<(f64, usize)> {
        let columns = self.columns(&positions.0);
        with_workers(py, threads, |workers| terms::wald(&self.0, &columns, workers))
    }

    /// The estimate in the newest model format: its plain fields, and its arrays by name.
    fn save<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyAny>, BTreeMap<String, Vector<'py>>)> {
        let (fields, arrays) = with_workers(py, 1, |workers| format2::save(&self.0, workers))?;
        let arrays = arrays.into_iter().map(|(name, values)| (name, values.into_pyarray(py)));
        Ok((to_python(py, &fields)?, arrays.collect()))
    }

    /// The inverse of `save`, for the design of this `problem`.
    #[staticmethod]
    fn restore(
        py: Python,
        problem: &Problem,
        fields: Plain<format2::Fields>,
        arrays: BTreeMap<String, PyReadonlyArray1<f64>>,
        threads: usize,
    ) -> PyResult<Self> {
        let arrays = arrays.into_iter().map(|(name, values)| (name, values.as_array().to_vec())).collect();
        let estimate = format2::restore(problem.0.design.clone(), fields.0, arrays, threads);
        Ok(Self(Arc::new(estimate.map_err(|error| fault(py, error))?)))
    }

    /// The linear predictor, for rows with this outcome.
    fn scored(&self, outcome: Plain<Outcome>) -> Scored {
        Scored { problem: self.0.problem_for(outcome.0), predictor: self.0.predictor.clone() }
    }

    /// Each row's probability, then the lower limits, then the upper.
    fn intervals<'py>(&self, py: Python<'py>, frame: &Frame, z: f64, lenient: bool) -> PyResult<Vector<'py>> {
        self.scored(Plain(Outcome::default())).per_row(py, frame, PerRow::Interval(self.whole(py, true)?, z), lenient)
    }

    /// The rows' Pearson residuals, deviance residuals, leverages and Cook's distances, one after another.
    fn influence<'py>(&self, py: Python<'py>, frame: &Frame, outcome: Plain<Outcome>) -> PyResult<Vector<'py>> {
        let statistics = &self.0.statistics;
        let lenient = outcome.0.drop_unseen;
        let influence = PerRow::Influence(self.whole(py, false)?, statistics.rank, statistics.mean_weight);
        self.scored(outcome).per_row(py, frame, influence, lenient)
    }

    /// Profile limits, or None if `source` does not hold the rows of the fit.
    fn profile(
        &self,
        source: &Bound<PyAny>,
        outcome: Plain<Outcome>,
        positions: Plain<Vec<CoefficientIndex>>,
        z: f64,
    ) -> PyResult<Option<Vec<[f64; 2]>>> {
        let values = with_workers(source.py(), 1, |workers| self.0.coefficients(workers))?;
        let separated = self.0.faults().1;
        self.refit(source, outcome.0, |mut refit| {
            positions.0.iter().map(|&k| refit.profile(k, values[k.0].0, separated.contains(&k), z)).collect()
        })
    }

    /// The fit's own objective with each set of coefficients at zero, or None as for `profile`.
    fn maxima_without(
        &self,
        source: &Bound<PyAny>,
        outcome: Plain<Outcome>,
        sets: Plain<Vec<Vec<CoefficientIndex>>>,
    ) -> PyResult<Option<Vec<f64>>> {
        self.refit(source, outcome.0, |mut refit| {
            sets.0.iter().map(|positions| refit.maximum_without(&self.columns(positions))).collect()
        })
    }

    /// The same with each set of columns left out, so that aliased ones may take their place, and the rank lost.
    fn maxima_leaving_out(
        &self,
        source: &Bound<PyAny>,
        outcome: Plain<Outcome>,
        sets: Plain<Vec<Vec<CoefficientIndex>>>,
    ) -> PyResult<Option<Vec<(f64, usize)>>> {
        self.refit(source, outcome.0, |mut refit| {
            let hypotheses = sets.0.iter().map(|positions| terms::restrictions(&self.0, &self.columns(positions)));
            hypotheses.map(|restrictions| Ok((refit.maximum_under(&restrictions)?, restrictions.len()))).collect()
        })
    }
}
