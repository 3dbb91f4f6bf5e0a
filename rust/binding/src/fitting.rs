//! A design with its outcome, and the fits that are made from it.

use std::sync::Arc;

use logitfast_core::analysis::moments;
use logitfast_core::design::{self, Blueprint, Outcome};
use logitfast_core::groups::{Group, fit_groups};
use logitfast_core::kernel::link::Link;
use logitfast_core::saved::Saved;
use logitfast_core::solver::{self, Options};
use logitfast_core::table::Expr;
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use crate::convert::{Plain, fault, to_python};
use crate::estimate::Estimate;
use crate::frame::Frame;
use crate::source::{with_source, with_workers};

#[pyclass(frozen, module = "logitfast._core")]
pub struct Problem(pub Arc<design::Problem>);

#[pymethods]
impl Problem {
    #[new]
    fn new(blueprint: Plain<Blueprint>, outcome: Plain<Outcome>, link: Plain<Link>) -> Self {
        Self(Arc::new(design::Problem::new(Arc::new(blueprint.0.into()), Arc::new(outcome.0), link.0)))
    }

    fn fit(&self, source: &Bound<PyAny>, options: Plain<Options>) -> PyResult<Estimate> {
        let estimate =
            with_source(source, |source, workers| solver::fit(source, workers, (*self.0).clone(), &options.0))?;
        Ok(Estimate(Arc::new(estimate)))
    }

    /// The largest log-likelihood, and the rank.
    fn maximum(&self, source: &Bound<PyAny>) -> PyResult<(f64, usize)> {
        with_source(source, |source, workers| solver::maximum(source, workers, (*self.0).clone()))
    }

    /// Each of the `frames` must hold whole groups.
    fn fit_groups(&self, frames: &Bound<PyAny>, by: Plain<Vec<Expr>>, options: Plain<Options>) -> PyResult<Groups> {
        let mut groups = Vec::new();
        for frame in frames.try_iter()? {
            let frame = frame?.cast_into::<Frame>()?;
            let Frame { frame, threads } = frame.get();
            groups.extend(with_workers(frames.py(), *threads, |workers| {
                fit_groups(frame, workers, &self.0, &by.0, &options.0)
            })?);
        }
        groups.sort_unstable_by(|a, b| a.key.cmp(&b.key));
        Ok(Groups(groups))
    }

    /// The least value, a rough median and the greatest value of each dense column.
    fn ranges(&self, source: &Bound<PyAny>) -> PyResult<Vec<[f64; 3]>> {
        with_source(source, |source, _| moments::ranges(source, &self.0))
    }

    /// `X'X`, with each row counted by its frequency.
    fn cross_products(&self, source: &Bound<PyAny>) -> PyResult<Vec<Vec<f64>>> {
        with_source(source, |source, _| moments::cross_products(source, &self.0))
    }

    /// The inverse of `Estimate.save`.
    fn restore(
        &self,
        py: Python,
        saved: Plain<Saved>,
        inverse: PyReadonlyArray1<f64>,
        sandwich: Option<PyReadonlyArray1<f64>>,
    ) -> PyResult<Estimate> {
        let sandwich = sandwich.as_ref().map(|triangle| triangle.as_slice()).transpose()?;
        let estimate =
            saved.0.restore(self.0.design.clone(), inverse.as_slice()?, sandwich).map_err(|error| fault(py, error))?;
        Ok(Estimate(Arc::new(estimate)))
    }
}

#[pyclass(frozen, module = "logitfast._core")]
pub struct Groups(Vec<Group>);

type Vector<'py> = Bound<'py, PyArray1<f64>>;

#[pymethods]
impl Groups {
    fn __len__(&self) -> usize {
        self.0.len()
    }

    /// The labels of one key column.
    fn keys<'py>(&self, py: Python<'py>, column: usize) -> PyResult<Bound<'py, PyAny>> {
        to_python(py, &self.0.iter().map(|group| group.key.get(column)).collect::<Vec<_>>())
    }

    /// One group's estimate, if it has one, and its dropped rows.
    fn get<'py>(&self, py: Python<'py>, index: usize) -> PyResult<(Option<Estimate>, Bound<'py, PyAny>)> {
        let group = self.0.get(index).ok_or_else(|| pyo3::exceptions::PyIndexError::new_err(index))?;
        Ok((group.fit.as_ref().ok().cloned().map(Estimate), to_python(py, &group.dropped)?))
    }

    /// The index and the fault of each group that has no estimate.
    fn failures<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        to_python(
            py,
            &self
                .0
                .iter()
                .enumerate()
                .filter_map(|(k, group)| Some((k, group.fit.as_ref().err()?)))
                .collect::<Vec<_>>(),
        )
    }

    /// For each group: its observations, deviance, and numbers of aliased and of separated coefficients.
    fn figures<'py>(&self, py: Python<'py>) -> Vector<'py> {
        let figures = |group: &Group| match &group.fit {
            Ok(estimate) => {
                let (aliased, separated) = estimate.faults();
                [group.observations, estimate.statistics.deviance(), aliased.len() as f64, separated.len() as f64]
            }
            Err(_) => [group.observations, f64::NAN, 0.0, 0.0],
        };
        self.0.iter().flat_map(figures).collect::<Vec<_>>().into_pyarray(py)
    }

    /// Each group's `count` coefficients, and their standard errors.
    fn coefficients<'py>(&self, py: Python<'py>, count: usize) -> (Vector<'py>, Vector<'py>) {
        let (mut values, mut errors) = (Vec::new(), Vec::new());
        for group in &self.0 {
            let own = group
                .fit
                .as_ref()
                .map_or_else(|_| (vec![f64::NAN; count], vec![f64::NAN; count]), |estimate| estimate.coefficients());
            values.extend(own.0);
            errors.extend(own.1);
        }
        (values.into_pyarray(py), errors.into_pyarray(py))
    }
}
