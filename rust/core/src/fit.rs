//! A binary model from start to finish: its optimum, its covariance and its null model, gathered in an [`Estimate`].

use std::sync::Arc;

use serde::Deserialize;

use crate::Result;
use crate::design::Problem;
use crate::estimate::{Estimate, Statistics};
use crate::inference::absent::{rank_without_absent, test_without_absent};
use crate::inference::covariance::Covariance;
use crate::inference::sandwich::{self, Scores};
use crate::inference::variances::{Coverage, Inference};
use crate::inference::wald::Restriction;
use crate::linalg::{Factorization, Inverse};
use crate::pass::{Runner, Source};
use crate::predictor::Predictor;
use crate::solver::likelihood::Likelihood;
use crate::solver::{self, Solution, null, small};
use crate::workers::Workers;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Options {
    pub firth: bool,
    pub covariance: Covariance,
    /// Raw coefficients, in term order.
    pub start: Option<Vec<f64>>,
    /// The bytes that sums which grow with the rows may take.
    pub budget: usize,
    /// Plain Newton steps from the overall odds, with no accelerator: the solver's naive twin.
    pub naive: bool,
}

impl Options {
    /// Likelihood ratios do not hold under clusters or sampling weights, so the omnibus test is Wald's there.
    fn tests_by_wald(&self, problem: &Problem) -> bool {
        matches!(self.covariance, Covariance::Clustered(_)) || problem.outcome.sampling.is_some()
    }

    pub fn has_sandwich(&self) -> bool {
        !matches!(self.covariance, Covariance::Nonrobust)
    }

    /// Whether the small-fit route can take this kind of fit.
    pub fn may_be_small(&self, problem: &Problem) -> bool {
        !self.naive && !self.firth && self.start.is_none() && !self.has_sandwich() && small::serves(problem)
    }
}

pub fn fit(source: &dyn Source, workers: &Workers, problem: Problem, options: &Options) -> Result<Estimate> {
    if options.may_be_small(&problem)
        && let Some(rows) = source.resident()
        && let Some(fit) = small::fit_whole(&rows, &problem)
    {
        return fit.into_estimate(problem);
    }
    fit_by_passes(source, workers, problem, options)
}

pub fn fit_by_passes(source: &dyn Source, workers: &Workers, problem: Problem, options: &Options) -> Result<Estimate> {
    let runner = Runner::new(source, workers);
    let settings = solver::Settings {
        firth: options.firth,
        start: options.start.as_deref(),
        sandwich: options.has_sandwich(),
        accelerated: !options.naive,
    };
    let Solution {
        likelihood,
        coefficients,
        log_likelihood,
        penalised,
        information,
        constant,
        limits,
        separated_rows,
        iterations,
    } = solver::solve(&runner, problem, &settings)?;

    let null = null::fit(&likelihood, constant.as_ref())?;
    let by_wald = options.tests_by_wald(&likelihood.problem);
    let restrictions =
        if by_wald || options.firth { null::restrictions(&likelihood, constant.as_ref()) } else { Vec::new() };
    let penalised_null = match penalised {
        Some(_) => Some(null::penalised(&likelihood, &restrictions, null.coefficients)?),
        None => None,
    };

    let statistics = Statistics {
        has_constant: constant.is_some(),
        iterations,
        separated_rows: Some(separated_rows),
        log_likelihood,
        null_log_likelihood: null.log_likelihood,
        penalised,
        penalised_null,
        ..Statistics::of_rows(&likelihood.problem.design, &likelihood.summary)
    };
    infer(likelihood, Predictor { coefficients, limits }, information, statistics, &restrictions, options)
}

/// Completes an optimum with its rank and covariances, and with Wald's test of the `omnibus` hypothesis if that is due.
pub fn infer(
    likelihood: Likelihood,
    predictor: Predictor,
    information: Factorization,
    statistics: Statistics,
    omnibus: &[Restriction],
    options: &Options,
) -> Result<Estimate> {
    let runner = likelihood.runner;
    let workers = runner.workers;
    let root = { information }.root(workers)?;
    let rank = rank_without_absent(&likelihood.problem.design, &statistics.levels, likelihood.rank());
    let scores = Scores {
        runner,
        problem: &likelihood.problem,
        summary: &likelihood.summary,
        rank,
        aliased: &likelihood.null,
        coefficients: &predictor.coefficients,
    };
    let (sandwich, clustering) = sandwich::covariance(&scores, &root, &options.covariance, options.budget)?;
    let coverage = Coverage::all(&likelihood.problem, &likelihood.null);
    let inverse = Inverse::new(root, coverage.back_transform(), workers)?;

    let clusters = clustering.counts.iter().copied().min();
    let statistics = Statistics { rank, clusters, clustering, ..statistics };
    let by_wald = options.tests_by_wald(&likelihood.problem);
    let problem = Arc::unwrap_or_clone(likelihood.problem);
    let inference = Inference { coverage, inverse, sandwich };
    let mut estimate =
        Estimate::new(problem, predictor, likelihood.null, likelihood.dropped, Some(inference), statistics);
    estimate.trace = runner.take_trace();
    if by_wald {
        let omnibus = test_without_absent(&estimate.problem.design, &estimate.statistics.levels, omnibus.to_vec());
        // The clusters' scores add up to zero, so they span fewer directions than there are clusters.
        let is_testable = clusters.is_none_or(|clusters| omnibus.len() < clusters);
        estimate.statistics.wald = Some(if is_testable { estimate.wald(&omnibus, workers)? } else { f64::NAN });
    }
    Ok(estimate)
}
