//! From a source of passes to an [`Estimate`]. Nothing here sees a row, except the shortcut in [`small`].

pub(crate) mod climb;
mod envelope;
pub(crate) mod fitting;
mod margins;
mod newton;
mod null;
mod outlook;
mod pace;
mod rank;
mod samples;
mod sandwich;
mod separation;
pub mod small;
mod stages;
pub(crate) mod start;
mod step;

use std::sync::Arc;

pub use fitting::Step;
use serde::Deserialize;

use self::climb::Climber;
use self::fitting::{Fitting, Runner};
use self::newton::Optimum;
use crate::design::Problem;
use crate::estimate::{Estimate, Statistics};
use crate::kernel::link::{Information, Link};
use crate::linalg::Inverse;
use crate::model::{Limits, Model};
use crate::pass::Source;
use crate::pass::newton::Detail;
use crate::table::Expr;
use crate::workers::Workers;
use crate::{Error, Result};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Covariance {
    #[default]
    Nonrobust,
    /// HC0 to HC3.
    Robust(u8),
    Clustered(Expr),
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Options {
    pub firth: bool,
    pub covariance: Covariance,
    /// Raw coefficients, in term order.
    pub start: Option<Vec<f64>>,
    /// The bytes that sums which grow with the rows may take.
    pub budget: usize,
}

/// The maximum of the likelihood, or its limit under separation.
fn maximise<'a>(runner: Runner<'a>, problem: Problem, start: Option<&[f64]>) -> Result<(Fitting<'a>, Optimum, Limits)> {
    let (mut fit, start) = start::begin(runner, problem, start)?;
    let (optimum, limits) = separation::maximise(&mut fit, start)?;
    Ok((fit, optimum, limits))
}

/// The same for a model that cannot be separated.
fn maximise_finite(runner: Runner, problem: Problem) -> Result<(Fitting, Optimum)> {
    let (mut fit, start) = start::begin(runner, problem, None)?;
    match newton::maximise(&mut fit, start, true)? {
        newton::Ending::Optimum(optimum) => Ok((fit, *optimum)),
        newton::Ending::Drifting { .. } => Err(Error::Convergence),
    }
}

/// The largest log-likelihood of a model, and its rank.
pub fn maximum(source: &dyn Source, workers: &Workers, problem: Problem) -> Result<(f64, usize)> {
    let (fit, optimum, _) = maximise(Runner::new(source, workers), problem, None)?;
    Ok((optimum.point.value, fit.rank()))
}

pub fn fit(source: &dyn Source, workers: &Workers, problem: Problem, options: &Options) -> Result<Estimate> {
    match source.resident().and_then(|rows| small::fit_whole(&rows, &problem, options)) {
        Some(settled) => Ok(settled.into_estimate(problem)),
        None => fit_by_passes(source, workers, problem, options),
    }
}

pub fn fit_by_passes(source: &dyn Source, workers: &Workers, problem: Problem, options: &Options) -> Result<Estimate> {
    let (mut runner, start) = (Runner::new(source, workers), options.start.as_deref());
    // A sandwich has the inverse information twice, and so twice its error.
    if !matches!(options.covariance, Covariance::Nonrobust) {
        runner.tolerance /= 2.0;
    }
    let (mut fit, mut optimum, mut limits, penalised) = if options.firth {
        let (mut fit, start) = start::begin(runner, problem, start)?;
        let (optimum, penalised) = climb::firth(&mut fit, start)?;
        (fit, optimum, Limits::default(), Some(penalised))
    } else {
        let (fit, optimum, limits) = maximise(runner, problem, start)?;
        (fit, optimum, limits, None)
    };
    let iterations = fit.iterations;
    let constant = null::constant(&mut fit, &optimum)?;
    if fit.problem.link == Link::Probit {
        let point = fit.evaluate_with(optimum.point.coefficients.clone(), Detail::Exact, Information::Expected)?;
        optimum.factor = fit.strict_factor(point.information.as_ref())?.ok_or(Error::Convergence)?;
    }
    let root = { optimum.factor }.root(workers)?;
    let inverse = match options.covariance {
        Covariance::Nonrobust => {
            Inverse::new(root, || fit.problem.basis.back_transform(&fit.problem.design, &fit.null), workers)?
        }
        _ => { root }.inverse(workers)?.into(),
    };
    let coefficients = optimum.point.coefficients;
    let (sandwich, clusters) = sandwich::covariance(&mut fit, &coefficients, &inverse, options)?;
    let (null_log_likelihood, null_coefficients) = null::fit(&mut fit, constant.as_ref())?;
    let by_wald = clusters.is_some() || fit.problem.outcome.sampling.is_some();
    let restrictions = if by_wald || options.firth { null::restrictions(&fit, constant.as_ref()) } else { Vec::new() };
    let penalised_null =
        penalised.map(|_| Climber::restricted(&mut fit, true, &restrictions).climb_from(null_coefficients));
    rank::note_inestimable(&fit, &mut limits);

    let statistics = Statistics {
        rank: fit.rank(),
        has_constant: constant.is_some(),
        iterations,
        log_likelihood: optimum.point.value,
        null_log_likelihood,
        penalised,
        penalised_null: penalised_null.transpose()?.map(|point| point.value),
        clusters,
        ..Statistics::of_rows(&fit.problem.design, &fit.summary)
    };
    let (problem, model) = (Arc::unwrap_or_clone(fit.problem), Model { coefficients, limits });
    let mut estimate = Estimate::new(problem, model, fit.null, fit.dropped, inverse, sandwich, statistics);
    estimate.trace = fit.runner.trace;
    if by_wald {
        estimate.statistics.wald = Some(estimate.wald(&restrictions, workers)?);
    }
    Ok(estimate)
}
