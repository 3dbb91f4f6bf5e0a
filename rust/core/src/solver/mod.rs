//! From a source of passes to an optimum. Nothing here sees a row, except the shortcut in [`small`].
//!
//! | Part | Files |
//! |---|---|
//! | The loop, for any model | [`objective`], [`newton`], [`line_search`], [`convergence`] |
//! | The binary likelihood | [`evaluation`], [`likelihood`], [`rank`], [`information`], [`start`] |
//! | Its objectives | [`plain`] with [`separation`], [`firth`], [`restricted`], and the [`null`] model |
//! | What only saves time | [`accelerate`], [`small`] |

pub mod accelerate;
pub mod convergence;
pub mod evaluation;
pub mod firth;
pub mod information;
pub mod likelihood;
pub mod line_search;
pub mod newton;
pub mod null;
pub mod objective;
pub mod plain;
pub mod rank;
pub mod restricted;
pub mod separation;
pub mod small;
pub mod start;

use self::likelihood::Likelihood;
use crate::design::Problem;
use crate::inference::absent::rank_without_absent;
use crate::kernel::link::Information;
use crate::linalg::{Factorization, Sparse};
use crate::pass::{Runner, Source};
use crate::predictor::Limits;
use crate::workers::Workers;
use crate::{Error, Result};

pub struct Settings<'a> {
    pub firth: bool,
    /// Raw coefficients, in term order.
    pub start: Option<&'a [f64]>,
    /// Whether the information is wanted for a sandwich, which has its inverse twice and so twice its error.
    pub sandwich: bool,
    /// Without accelerators the solver is its own naive twin.
    pub accelerated: bool,
}

/// The maximum of the likelihood, its limit under separation, or Firth's estimate.
pub struct Solution<'a> {
    pub likelihood: Likelihood<'a>,
    /// In working coordinates.
    pub coefficients: Vec<f64>,
    pub log_likelihood: f64,
    /// The same with Firth's penalty.
    pub penalised: Option<f64>,
    /// The expected information.
    pub information: Factorization,
    /// Raw coefficients that give every row the linear predictor one, if there are any.
    pub constant: Option<Sparse>,
    pub limits: Limits,
    /// The rows that separation predicts perfectly.
    pub separated_rows: usize,
    pub iterations: usize,
}

pub fn solve<'a>(runner: &'a Runner<'a>, problem: Problem, settings: &Settings) -> Result<Solution<'a>> {
    let (mut likelihood, start) = start::begin(runner, problem, settings.start, settings.accelerated)?;
    if settings.sandwich {
        likelihood.tolerance /= 2.0;
    }

    let mut separation = separation::Separation::default();
    let mut penalised = None;
    let (point, information) = if settings.firth {
        let peak = firth::maximise(&mut likelihood, start)?;
        penalised = Some(peak.penalised);
        (peak.point, peak.information)
    } else {
        let optimum;
        (optimum, separation) = separation::maximise(&mut likelihood, start)?;
        let point =
            objective::Point { coefficients: optimum.coefficients(), value: optimum.value(), ..optimum.at.point };
        (point, optimum.at.curvature)
    };

    let constant = null::constant(&likelihood, &point, &information)?;
    let mut information = information.factorization;
    // An ordinal model keeps the observed information, as R and Stata do.
    if !likelihood.problem.link.is_canonical() && likelihood.problem.design.stack.is_none() {
        let (_, expected) = likelihood.evaluate_exactly(point.coefficients.clone(), Information::Expected)?;
        information = likelihood.factor_strictly(&expected)?.ok_or(Error::Convergence)?;
    }
    rank::note_inestimable(&likelihood, &mut separation.limits);
    Ok(Solution {
        iterations: likelihood.steps(),
        likelihood,
        coefficients: point.coefficients,
        log_likelihood: point.value,
        penalised,
        information,
        constant,
        limits: separation.limits,
        separated_rows: separation.rows,
    })
}

/// The largest log-likelihood of a model, and its rank.
pub fn maximum(source: &dyn Source, workers: &Workers, problem: Problem) -> Result<(f64, usize)> {
    let runner = Runner::new(source, workers);
    let (mut likelihood, start) = start::begin(&runner, problem, None, true)?;
    let (optimum, _) = separation::maximise(&mut likelihood, start)?;
    let totals = &likelihood.summary.levels.totals;
    Ok((optimum.value(), rank_without_absent(&likelihood.problem.design, totals, likelihood.rank())))
}
