//! A design with its outcome, and the fits that are made from it.

use std::sync::Arc;

use logitfast_core::analysis::moments;
use logitfast_core::design::{self, Blueprint, Design, Outcome};
use logitfast_core::family::levels::Family;
use logitfast_core::fit::{Options, fit};
use logitfast_core::format::format1::Saved;
use logitfast_core::groups;
use logitfast_core::kernel::link::Link;
use logitfast_core::table::Expr;
use logitfast_core::{penalised, solver};
use numpy::PyReadonlyArray1;
use pyo3::prelude::*;

use crate::convert::{Plain, fault};
use crate::estimate::Estimate;
use crate::frame::Frame;
use crate::groups::Groups;
use crate::path::Path;
use crate::source::{with_source, with_workers};

#[pyclass(frozen, module = "logitfast._core")]
pub struct Problem(pub Arc<design::Problem>);

#[pymethods]
impl Problem {
    #[new]
    #[pyo3(signature = (blueprint, outcome, link, family = None))]
    fn new(
        py: Python,
        blueprint: Plain<Blueprint>,
        outcome: Plain<Outcome>,
        link: Plain<Link>,
        family: Option<Plain<Family>>,
    ) -> PyResult<Self> {
        let mut design = Design::from(blueprint.0);
        if let Some(Plain(family)) = family {
            let stacked = family.require_link(link.0).and_then(|()| Design::stacked(design, family));
            design = stacked.map_err(|error| fault(py, error))?;
        }
        Ok(Self(Arc::new(design::Problem::new(Arc::new(design), Arc::new(outcome.0), link.0))))
    }

    fn fit(&self, source: &Bound<PyAny>, options: Plain<Options>) -> PyResult<Estimate> {
        let estimate = with_source(source, |source, workers| fit(source, workers, (*self.0).clone(), &options.0))?;
        Ok(Estimate(Arc::new(estimate)))
    }

    /// Penalised fits, for one penalty or many.
    fn fit_path(&self, source: &Bound<PyAny>, options: Plain<penalised::Options>) -> PyResult<Path> {
        with_source(source, |source, workers| penalised::fit_path(source, workers, (*self.0).clone(), &options.0))
            .map(Path)
    }

    /// The largest log-likelihood, and the rank.
    fn maximum(&self, source: &Bound<PyAny>) -> PyResult<(f64, usize)> {
        with_source(source, |source, workers| solver::maximum(source, workers, (*self.0).clone()))
    }

    /// The frame must hold whole groups.
    fn fit_groups(&self, py: Python, frame: &Frame, by: Plain<Vec<Expr>>, options: Plain<Options>) -> PyResult<Groups> {
        let groups = with_workers(py, frame.threads, |workers| {
            groups::Groups::fit(&frame.frame, workers, &self.0, &by.0, &options.0)
        })?;
        Ok(Groups { problem: self.0.clone(), groups })
    }

    /// The least value, a rough median and the greatest value of each dense column.
    fn ranges(&self, source: &Bound<PyAny>) -> PyResult<Vec<[f64; 3]>> {
        with_source(source, |source, _| moments::ranges(source, &self.0))
    }

    /// `X'X`, with each row counted by its frequency.
    fn cross_products(&self, source: &Bound<PyAny>) -> PyResult<Vec<Vec<f64>>> {
        with_source(source, |source, _| moments::cross_products(source, &self.0))
    }

    /// The estimate in a file of model format 1.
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
