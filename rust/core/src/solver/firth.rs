//! Firth's (1993) penalised likelihood, `l(b) + ln det I(b) / 2`, for the logit link.
//!
//! Its gradient is the score of data in which each row has gained half its leverage in successes and in failures
//! (Heinze and Schemper, 2002), and the information of that data serves as the curvature. The estimate is always
//! finite, but the objective is not concave and can have several peaks.

use std::sync::Arc;

use super::accelerate::{QuasiNewton, Secant};
use super::convergence::DecrementTest;
use super::evaluation::{ExactInformation, on_all_rows};
use super::information::{FactoredInformation, condition};
use super::likelihood::{Likelihood, SINGULAR_PIVOT};
use super::newton::{self, Ending};
use super::objective::{Conditioning, Curvature, ExactCurvature, Iterate, Objective, Point};
use super::separation::{Overlap, fit_overlap};
use super::start::Start;
use super::{plain, rank};
use crate::kernel::link::Information;
use crate::linalg::{Factorization, Pivoting, SelectedInverse, dot};
use crate::pass::newton::{HessianKind, Newton, Variances};
use crate::pass::summary::Support;
use crate::{Error, Result};

/// A start is tried only if no row's linear predictor has a variance above this, since only such a peak can be shown
/// to be the highest. See [`is_highest`].
const PROMISING_VARIANCE: f64 = 0.5;
/// Two climbs have reached one peak if their values differ by less than this share.
const SAME_PEAK: f64 = 1e-11;
/// Enough halvings to bring any separating coefficients down to rounding.
const MAX_HALVINGS: usize = 60;

/// A local maximum.
pub struct Peak {
    pub penalised: f64,
    /// The log-likelihood without the penalty there, and the information.
    pub point: Point,
    pub information: FactoredInformation,
    variances: Variances,
}

/// The higher of the peaks that are reached from zero and from the plain estimate or, under complete separation, from
/// the way to it. A climb is spared where a peak is proved to be the highest of all, so the `start` changes only the
/// time.
pub fn maximise(likelihood: &mut Likelihood, start: Start) -> Result<Peak> {
    rank::drop_zero_columns(likelihood, |summary, column| summary.support(column) == Support::Empty);
    if rank::has_flat_column(likelihood) {
        rank::survey(likelihood)?;
    }
    if likelihood.accelerated
        && !likelihood.scale().is_small()
        && let Some(peak) = climb_if_promising(likelihood, start)?
        && is_highest(likelihood, &peak)
    {
        return Ok(peak);
    }

    let first = evaluate(likelihood, vec![0.0; likelihood.dropped.len()])?;
    let from_zero = climb(likelihood, first)?;
    if from_zero.as_ref().is_some_and(|peak| is_highest(likelihood, peak)) {
        return from_zero.ok_or(Error::Convergence);
    }

    // A climb may change the basis, so the second has a likelihood of its own.
    let mut other = likelihood.clone();
    let first = if let Some(estimate) = plain_estimate(likelihood)? {
        evaluate(&other, other.working_from_centred(estimate))?
    } else if let Some(diverged) = diverged_estimate(likelihood)? {
        shrink(&other, other.working_from_centred(diverged))?
    } else {
        return from_zero.ok_or(Error::Convergence);
    };
    let floor = first.0.value;
    let is_below = |peak: &Peak, value: f64| peak.penalised < value - SAME_PEAK * value.abs();
    match climb(&mut other, first)? {
        Some(peak) if from_zero.as_ref().is_none_or(|earlier| is_below(earlier, peak.penalised)) => {
            *likelihood = other;
            Ok(peak)
        }
        _ => from_zero.filter(|peak| !is_below(peak, floor)).ok_or(Error::Convergence),
    }
}

/// The centred plain estimate on the rows that overlap, unless there are none.
fn plain_estimate(likelihood: &Likelihood) -> Result<Option<Vec<f64>>> {
    let mut plain = likelihood.clone();
    plain.problem_mut().basis.replaced.clear();
    let start = plain.cold_start().into();
    Ok(match fit_overlap(&mut plain, start)? {
        Overlap::Fitted(optimum) => Some(plain.problem.basis.working_to_centred(&optimum.coefficients())),
        Overlap::Empty | Overlap::Undecided => None,
    })
}

/// The centred coefficients at which the plain fit is seen to diverge.
fn diverged_estimate(likelihood: &Likelihood) -> Result<Option<Vec<f64>>> {
    let mut plain = likelihood.clone();
    plain.problem_mut().basis.replaced.clear();
    let start = plain.cold_start().into();
    Ok(match plain::maximise(&mut plain, start, false)? {
        Ending::Diverging(last, _) => Some(plain.problem.basis.working_to_centred(&last.at.point.coefficients)),
        Ending::Converged(_) | Ending::Stalled => None,
    })
}

/// Halves separating coefficients for as long as the penalised likelihood gains. Coming from afar, this stops before
/// the peak near zero that a far-out row makes.
fn shrink(likelihood: &Likelihood, coefficients: Vec<f64>) -> Result<(Point, FirthHessian)> {
    let mut best = evaluate(likelihood, coefficients)?;
    for _ in 0..MAX_HALVINGS {
        let halved = evaluate(likelihood, best.0.coefficients.iter().map(|x| x / 2.0).collect())?;
        if best.0.value.is_finite() && halved.0.value <= best.0.value {
            break;
        }
        best = halved;
    }
    Ok(best)
}

fn climb_if_promising(likelihood: &mut Likelihood, mut start: Start) -> Result<Option<Peak>> {
    if !likelihood.null.0.is_empty() || !likelihood.problem.basis.replaced.is_empty() {
        start = likelihood.working_from_centred(start.coefficients).into();
    }
    // On so many rows the plain estimate is close to Firth's, and its passes cost far less.
    let mut accelerator = QuasiNewton::new(likelihood);
    let plain = plain::first_exact_point(likelihood, start, accelerator.as_mut())?;
    let first = penalise(likelihood, plain)?;
    let is_promising = first.1.adjusted.as_ref().is_none_or(|adjusted| adjusted.1.largest < PROMISING_VARIANCE);
    if is_promising { climb(likelihood, first) } else { Ok(None) }
}

fn climb(likelihood: &mut Likelihood, first: (Point, FirthHessian)) -> Result<Option<Peak>> {
    let mut first = first;
    if first.1.adjusted.is_none() {
        // The information is singular, which may only mean that some column is aliased.
        let conditioned = condition(likelihood, first.1.plain, |_, _, _| Vec::new(), evaluate_plain)?;
        first = evaluate(likelihood, conditioned.point.coefficients)?;
    }
    let mut accelerator = likelihood.accelerated.then(Secant::default);
    let mut test = DecrementTest::new(likelihood.scale());
    Ok(match newton::maximise(&mut Firth { likelihood }, first, &mut accelerator, &mut test)? {
        Ending::Converged(last) => Some(last.at.curvature.here),
        Ending::Diverging(..) | Ending::Stalled => None,
    })
}

/// Whether no point anywhere is higher than this peak.
///
/// Let `q` be the largest variance `x' I^-1 x` of a row there, and let a step be `t` standard errors long, so that it
/// moves no row by more than `s = t sqrt(q)`.
///
/// - The penalty is greatest where every probability is 1/2. By the inequality of the means, it can rise by at most
///   `G = (k / 2) ln(sum(trials x' I^-1 x) / 4k)` for `k` coefficients.
/// - Since `|d ln w| <= |d eta|`, the log-likelihood rises by at most `g t - (s - 1) / q`, where `g` is the length of
///   its own Newton step (Bach, 2010). So a higher point has `s <= (1 + q G) / (1 - g sqrt(q))`.
/// - Within that ball no variance exceeds `q exp(s)`, and the objective is concave wherever all are below 2.
fn is_highest(likelihood: &Likelihood, peak: &Peak) -> bool {
    let rank = likelihood.rank() as f64;
    let variance = peak.variances.largest;
    let penalty_rise = (rank / 2.0 * (peak.variances.total / (4.0 * rank)).ln()).max(0.0);
    let plain_step = peak.information.factorization.solve(&peak.point.gradient);
    let room = 1.0 - (dot(&plain_step, &peak.point.gradient) * variance).sqrt();
    let largest_move = (1.0 + variance * penalty_rise) / room;
    room > 0.0 && variance * largest_move.exp() < 2.0
}

/// What the two passes of an evaluation sum.
pub struct FirthHessian {
    plain: (Point, ExactInformation),
    /// The information of the adjusted data, unless the plain one is singular.
    pub adjusted: Option<(ExactInformation, Variances)>,
}

fn evaluate_plain(likelihood: &Likelihood, coefficients: Vec<f64>) -> Result<(Point, ExactInformation)> {
    likelihood.evaluate_exactly(coefficients, Information::Observed)
}

/// The penalised likelihood, which is minus infinity where the information is singular.
pub fn evaluate(likelihood: &Likelihood, coefficients: Vec<f64>) -> Result<(Point, FirthHessian)> {
    penalise(likelihood, evaluate_plain(likelihood, coefficients)?)
}

fn penalise(likelihood: &Likelihood, plain: (Point, ExactInformation)) -> Result<(Point, FirthHessian)> {
    let Some(factorization) = likelihood.factor_strictly(&plain.1)? else {
        let point = Point { value: f64::NEG_INFINITY, ..plain.0.clone() };
        return Ok((point, FirthHessian { plain, adjusted: None }));
    };
    let (point, information, variances) = adjust(likelihood, &plain.0, &factorization)?;
    Ok((point, FirthHessian { plain, adjusted: Some((information, variances)) }))
}

/// The pass over the adjusted data, given the plain point and its information.
fn adjust(
    likelihood: &Likelihood,
    plain: &Point,
    information: &Factorization,
) -> Result<(Point, ExactInformation, Variances)> {
    let workers = likelihood.runner.workers;
    let inverse = SelectedInverse::new(&information.root(workers)?, likelihood.problem.design.head(), workers)?;
    let pass = Newton {
        coefficients: plain.coefficients.clone(),
        hessian: HessianKind::Exact,
        penalty: Some(Arc::new(inverse)),
        ..Newton::default()
    };
    let evaluation = on_all_rows(likelihood.runner, &likelihood.problem, pass)?;
    let variances = evaluation.variances;
    let (mut point, adjusted) = evaluation.into_exact();
    point.value = plain.value + information.log_determinant() / 2.0;
    Ok((point, adjusted, variances))
}

struct Firth<'a, 'b> {
    likelihood: &'a mut Likelihood<'b>,
}

/// The information of the adjusted data, with all that a fit keeps if it ends here.
struct FirthCurvature {
    adjusted: FactoredInformation,
    here: Peak,
}

impl Curvature for FirthCurvature {
    fn solve(&self, right: &[f64]) -> Result<Vec<f64>> {
        self.adjusted.solve(right)
    }
}

impl ExactCurvature for FirthCurvature {
    fn conditioning(&self) -> Conditioning {
        self.here.information.conditioning()
    }
}

impl Objective for Firth<'_, '_> {
    type Hessian = FirthHessian;
    type Curvature = FirthCurvature;

    fn evaluate(&self, coefficients: Vec<f64>) -> Result<(Point, FirthHessian)> {
        evaluate(self.likelihood, coefficients)
    }

    /// The weights can gather on a few rows, as they do near the boundary of separated data, and the columns are then
    /// nearly dependent. The basis follows them. Its changes are unit triangular, and leave the determinant alone.
    fn factor(&mut self, mut point: Point, hessian: FirthHessian) -> Result<Iterate<FirthCurvature>> {
        let plain = condition(self.likelihood, hessian.plain, |_, _, _| Vec::new(), evaluate_plain)?;
        let (adjusted, variances) = match hessian.adjusted {
            Some(adjusted) if !plain.rebased => adjusted,
            _ => {
                let (moved, adjusted, variances) =
                    adjust(self.likelihood, &plain.point, &plain.information.factorization)?;
                point = moved;
                (adjusted, variances)
            }
        };
        let pivoting = Pivoting::new(&self.likelihood.dropped, SINGULAR_PIVOT);
        let curvature = FirthCurvature {
            adjusted: FactoredInformation::as_it_is(self.likelihood, adjusted, pivoting)?,
            here: Peak { penalised: point.value, point: plain.point, information: plain.information, variances },
        };
        Ok(Iterate { point, curvature, rebased: plain.rebased })
    }

    fn move_bound(&self, step: &[f64]) -> f64 {
        self.likelihood.move_bound(step)
    }

    fn record_step(&self, decrement: f64) {
        self.likelihood.record_step(decrement);
    }
}
