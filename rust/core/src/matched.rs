//! Conditional logit from start to finish. The solver is the binary model's, on a source of matched sets.

use std::sync::Arc;

use crate::design::{Design, Problem};
use crate::error::SetFault;
use crate::estimate::{Estimate, Statistics};
use crate::fit::{Options, infer};
use crate::pass::newton::HessianKind;
use crate::pass::sets::{Description, Matching, SetCounts, Sets};
use crate::pass::{Runner, Source};
use crate::predictor::Predictor;
use crate::solver::likelihood::Likelihood;
use crate::solver::newton::Ending;
use crate::solver::start::{self, Start};
use crate::solver::{null, plain, rank, separation};
use crate::workers::Workers;
use crate::{Error, Result};

/// A start comes from one set in so many. That costs about half a pass over all, and saves two or three.
const THINNING: usize = 8;
/// A sample with fewer sets for each coefficient gives no useful start.
const MIN_SAMPLE_SETS: usize = 100;
/// The fit of a sample ends with a step that moves no row by more than this.
const SAMPLE_TOLERANCE: f64 = 0.3;

/// Every frame of the `source` must hold whole sets.
pub fn fit(
    source: &dyn Source,
    workers: &Workers,
    problem: &Problem,
    matching: &Matching,
    options: &Options,
) -> Result<(Estimate, SetCounts)> {
    // A constant column is no intercept here, but merely aliased.
    let design = Arc::new(Design { constant: 0..0, ..(*problem.design).clone() });
    let problem = Arc::new(Problem::new(design, problem.outcome.clone(), problem.link));
    let sets = Sets::new(source, matching);
    let runner = Runner::new(&sets, workers);
    let description = sets.describe(&problem)?;
    let mut likelihood = likelihood_of(&runner, problem, &description)?;
    if options.has_sandwich() {
        likelihood.tolerance /= 2.0;
    }

    let zeros = vec![0.0; likelihood.dropped.len()];
    let null_log_likelihood = match likelihood.problem.design.offset {
        Some(_) => likelihood.evaluate(zeros.clone(), HessianKind::Exact)?.point.value,
        None => description.uniform_log_likelihood,
    };
    let proposal = match &options.start {
        Some(raw) => Some(likelihood.problem.design.to_columns(raw)),
        None if options.naive => None,
        None => sample_estimate(&sets, &likelihood, &description)?,
    };
    let mut start = Start::from(zeros);
    if let Some(coefficients) = proposal {
        let evaluation = likelihood.evaluate(coefficients.clone(), HessianKind::Exact)?;
        if evaluation.point.value > null_log_likelihood {
            start = Start { coefficients, evaluation: Some(evaluation), sample_hessian: None };
        }
    }

    let (optimum, mut separation) = separation::maximise(&mut likelihood, start)?;
    if likelihood.rank() == 0 {
        return Err(Error::Sets { fault: SetFault::NoVariation });
    }
    rank::note_inestimable(&likelihood, &mut separation.limits);
    let statistics = Statistics {
        iterations: likelihood.steps(),
        separated_rows: Some(separation.rows),
        log_likelihood: optimum.value().min(0.0),
        null_log_likelihood,
        ..Statistics::of_rows(&likelihood.problem.design, &likelihood.summary)
    };
    let predictor = Predictor { coefficients: optimum.coefficients(), limits: separation.limits };
    let omnibus = null::restrictions(&likelihood, None);
    let estimate = infer(likelihood, predictor, optimum.at.curvature.factorization, statistics, &omnibus, options)?;
    Ok((estimate, description.totals.sets))
}

/// The solver's view of the sets, in which a column's size is how far it varies within one.
fn likelihood_of<'a>(runner: &'a Runner<'a>, problem: Arc<Problem>, sets: &Description) -> Result<Likelihood<'a>> {
    if sets.totals.sets.used == 0 {
        return Err(Error::Sets { fault: SetFault::NoMixedSet });
    }
    let mut likelihood = start::checked(Likelihood::new(runner, problem, sets.summary()))?;
    likelihood.accelerated = false;
    likelihood.max_abs = sets.spreads.clone();
    likelihood.cancelled = sets.sizes();
    Ok(likelihood)
}

/// Rough raw coefficients from a sample of the sets, if they are many and in memory.
fn sample_estimate(sets: &Sets, all: &Likelihood, description: &Description) -> Result<Option<Vec<f64>>> {
    let size = all.dropped.len();
    let is_ample = !all.scale().is_small() && description.totals.sets.used / THINNING >= MIN_SAMPLE_SETS * size;
    let Some(sample) = sets.thinned(THINNING).filter(|_| is_ample) else { return Ok(None) };
    let runner = Runner::new(&sample, all.runner.workers);
    let mut likelihood = likelihood_of(&runner, all.problem.clone(), description)?;
    likelihood.tolerance = SAMPLE_TOLERANCE;
    Ok(match plain::maximise(&mut likelihood, vec![0.0; size].into(), false)? {
        Ending::Converged(optimum) => Some(likelihood.problem.basis.working_to_centred(&optimum.coefficients())),
        Ending::Diverging(..) | Ending::Stalled => None,
    })
}
