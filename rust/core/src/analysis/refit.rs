//! Fits again on the same rows with some coefficients held fixed: profile limits, and tests under Firth's penalty.

use std::sync::Arc;

use crate::design::{CoefficientIndex, Problem};
use crate::estimate::Estimate;
use crate::inference::wald::{Restriction, each_zero, working_restrictions};
use crate::kernel::link::Link;
use crate::linalg::{Sparse, plus};
use crate::pass::Runner;
use crate::pass::summary::Summarise;
use crate::solver::likelihood::Likelihood;
use crate::solver::objective::Objective;
use crate::solver::restricted::{Penalty, Restricted};
use crate::{Error, Result};

/// Doubling and then halving a bracket this often covers any range of numbers that a fit can have.
const MAX_TRIALS: usize = 100;
/// The search ends within this share of `z`. A last Newton step follows, which about squares the error.
const ROOT_TOLERANCE: f64 = 2e-4;
/// How often one search may halve a move that went too far. This many reach a thousandth of a standard error.
const MAX_RETREATS: usize = 12;
/// A start may lie this far below the last maximum. Newton's method regains that in some `ln(MAX_FALL)` steps.
const MAX_FALL: f64 = 1e3;

pub struct Refit<'a> {
    estimate: &'a Estimate,
    likelihood: Likelihood<'a>,
}

impl<'a> Refit<'a> {
    /// None if these are not the rows that the estimate came from.
    pub fn new(runner: &'a Runner<'a>, problem: Arc<Problem>, estimate: &'a Estimate) -> Result<Option<Self>> {
        let summary = match runner.ask("summary", &problem, Summarise) {
            Ok(summary) if summary.fingerprint == estimate.statistics.fingerprint.rows => summary,
            Ok(_) | Err(Error::Unseen { .. } | Error::UnseenEffect { .. }) => return Ok(None),
            Err(error) => return Err(error),
        };
        let mut likelihood = Likelihood::new(runner, problem, summary);
        likelihood.null = estimate.aliased.clone();
        likelihood.rank_known = true;
        Ok(Some(Self { estimate, likelihood }))
    }

    fn penalty(&self) -> Penalty {
        if self.estimate.statistics.penalised.is_some() { Penalty::Firth } else { Penalty::None }
    }

    /// Readies the likelihood as the fit left it, or with the separated rows and their columns brought back.
    fn prepare(&mut self, with_separated: bool) {
        let estimate = self.estimate;
        if with_separated {
            self.likelihood.problem_mut().exclusions.clear();
            self.likelihood.dropped = estimate.problem.design.reference_columns();
            for pivot in estimate.aliased.pivots() {
                self.likelihood.dropped[pivot] = true;
            }
        } else {
            self.likelihood.problem_mut().exclusions = estimate.predictor.limits.exclusions();
            self.likelihood.dropped = estimate.dropped.clone();
        }
    }

    /// The maximum of the fit's own objective with these columns' raw coefficients at zero.
    pub fn maximum_without(&mut self, columns: &[usize]) -> Result<f64> {
        self.maximum_under(&each_zero(columns.iter().copied()))
    }

    /// The same under any hypothesis.
    pub fn maximum_under(&mut self, restrictions: &[Restriction]) -> Result<f64> {
        self.prepare(!self.estimate.predictor.limits.separation.is_empty());
        let problem = &self.likelihood.problem;
        let back_transform = problem.basis.back_transform(&problem.design, &self.likelihood.null);
        let zeros = working_restrictions(restrictions, &back_transform);
        let mut restricted = Restricted::at_zero(&self.likelihood, self.penalty(), zeros);
        Ok(restricted.maximise(self.likelihood.cold_start())?.value)
    }

    /// The values of a coefficient at which the deviance has risen by `z` squared. Its estimate is `value`.
    pub fn profile(&mut self, index: CoefficientIndex, value: f64, separated: bool, z: f64) -> Result<[f64; 2]> {
        let mut limits = if separated { [f64::NEG_INFINITY, f64::INFINITY] } else { [f64::NAN; 2] };
        if value.is_nan() {
            return Ok(limits);
        }
        self.prepare(separated);
        let estimate = self.estimate;
        let inverse = &estimate.whole_inference()?.inverse;
        let column = estimate.problem.design.column(index);
        let size = self.likelihood.dropped.len();
        let functional = estimate.back_transform(column);

        // The other coefficients follow a finite one along its column of the covariance.
        let (start, guide, first_stride) = if value.is_finite() {
            let guide = inverse.whole()?.times(&functional.to_dense(size));
            (estimate.predictor.coefficients.clone(), guide, z * inverse.variance(functional).sqrt())
        } else {
            (self.likelihood.cold_start(), Sparse::unit(column).to_dense(size), 2.0 / self.likelihood.max_abs[column])
        };
        let mut profile = Profile {
            restricted: Restricted::holding(&self.likelihood, self.penalty(), functional.clone()),
            functional,
            guide,
            top: estimate.statistics.penalised.unwrap_or(estimate.statistics.log_likelihood),
            first_stride,
            z,
            link: estimate.problem.link,
        };
        for (limit, side) in limits.iter_mut().zip([-1.0, 1.0]) {
            if value != side * f64::INFINITY {
                *limit = profile.limit(start.clone(), value, side)?;
            }
        }
        Ok(limits)
    }
}

/// The likelihood as a function of one coefficient, with the others at their best.
struct Profile<'a> {
    restricted: Restricted<'a>,
    /// The coefficient, as a working functional, and the direction in which a start follows it.
    functional: &'a Sparse,
    guide: Vec<f64>,
    top: f64,
    first_stride: f64,
    z: f64,
    link: Link,
}

impl Profile<'_> {
    /// A start in which the coefficient has this `value`.
    fn moved_to(&self, coefficients: &[f64], value: f64) -> Vec<f64> {
        let distance = (value - self.functional.dot(coefficients)) / self.functional.dot(&self.guide);
        plus(coefficients, distance, &self.guide)
    }

    /// `value`, or one nearer to that of the `coefficients` if no maximum could be reached from its start. Under the
    /// complementary log-log link a failure costs `exp(eta)`, which soon drowns all other rows, and then overflows.
    fn cap_move(&self, coefficients: &[f64], mut value: f64) -> Result<f64> {
        if self.link != Link::Cloglog {
            return Ok(value);
        }
        let floor = self.restricted.evaluate(coefficients.to_vec())?.0.value - MAX_FALL;
        for _ in 0..MAX_TRIALS {
            if self.restricted.evaluate(self.moved_to(coefficients, value))?.0.value >= floor {
                break;
            }
            value = (value + self.functional.dot(coefficients)) / 2.0;
        }
        Ok(value)
    }

    /// Newton's method on the root of the deviance, which is nearly straight, kept in a bracket. `inside` is a value
    /// within the limits, perhaps infinite, and `side` is minus one for the lower limit.
    fn limit(&mut self, mut coefficients: Vec<f64>, mut inside: f64, side: f64) -> Result<f64> {
        let mut outside = side * f64::INFINITY;
        let mut stride = self.first_stride;
        let mut value = if inside.is_finite() { inside + side * stride } else { 0.0 };
        let mut retreats = 0;
        for _ in 0..MAX_TRIALS {
            value = self.cap_move(&coefficients, value)?;
            let start = self.moved_to(&coefficients, value);
            let maximum = match self.restricted.maximise(start) {
                // Far beyond the limit, the weights of a complementary log-log or probit fit overflow or vanish.
                Err(Error::Convergence) if retreats < MAX_RETREATS => {
                    retreats += 1;
                    value = (value + self.functional.dot(&coefficients)) / 2.0;
                    stride /= 2.0;
                    continue;
                }
                outcome => outcome?,
            };

            // root = sqrt(2 (top - maximum)) has the slope -multiplier / root.
            let root = (2.0 * (self.top - maximum.value)).max(0.0).sqrt();
            let newton = value + (root - self.z) * root / maximum.multipliers[0];
            if (root - self.z).abs() < ROOT_TOLERANCE * self.z {
                return Ok(newton);
            }
            if root < self.z {
                inside = value;
            } else {
                outside = value;
            }
            stride *= 2.0;
            let is_bracketed = (newton - inside) * (outside - newton) > 0.0;
            value = if is_bracketed && (newton - value).abs() < stride {
                newton
            } else if (outside - inside).is_finite() {
                (inside + outside) / 2.0
            } else {
                value + stride.copysign(side * (self.z - root))
            };
            coefficients = maximum.coefficients;
        }
        Err(Error::Convergence)
    }
}
