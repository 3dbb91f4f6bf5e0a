//! Cheap passes between the exact ones, for rows in memory, where `X'WX` is a large part of a pass.
//!
//! Most sum only the score, and step by L-BFGS on the last Hessian. The climb ends with the coefficients at which the
//! next exact pass should be the last.

use super::chebyshev;
use super::diagonal::{Diagonal, Intercept, Runs, single_runs};
use super::lbfgs::Lbfgs;
use super::sampled::SampleHessian;
use super::schedule::{COSTLY, Forecast, MIN_SMALL_COST, STALENESS, cheap_passes_pay, cheapest_kind, next_kind};
use crate::Result;
use crate::linalg::{Factorization, Pivoting};
use crate::pass::newton::HessianKind;
use crate::solver::convergence::Scale;
use crate::solver::evaluation::{Evaluation, Hessian};
use crate::solver::likelihood::{FIRST_DAMPED_MOVE, Likelihood, damped_curvature};
use crate::solver::line_search::{ROUNDING, line_search};
use crate::solver::objective::{Conditioning, Curvature, ExactCurvature, Iterate, Point, Step};

/// Single precision has about seven digits, so a pivot must keep this share of its diagonal entry.
const SINGLE_PIVOT: f64 = 1e-4;
/// The share of Newton's error that a step with Chebyshev's term leaves, and of its own size that a diagonal one does.
const REFINED_SHARE: f64 = 1.0 / 6.0;
const DIAGONAL_RATE: f64 = 0.15;
/// The diagonal is summed afresh while steps typically move the rows by more than this.
const STALE_DIAGONAL: f64 = 0.1;
/// The bound on the largest move is loose, so it is taken to be at most so many typical moves: on dense columns, and
/// where rare levels move furthest.
const DENSE_SPREAD: f64 = 30.0;
const RARE_SPREAD: f64 = 500.0;

/// Coefficients to evaluate exactly in place of a start.
pub struct Proposal {
    pub coefficients: Vec<f64>,
    /// The log-likelihood of the start, less its rounding.
    pub value_to_beat: f64,
}

pub struct QuasiNewton {
    scale: Scale,
    /// What it may sum in place of the exact Hessian. That is the exact one itself once any other has failed.
    cheapest: HessianKind,
    /// What a diagonal assumes of the sparse columns.
    runs: Runs,
}

/// Where the Hessian behind a step comes from.
#[derive(Clone, Copy)]
enum Origin {
    /// All the rows, at the point of the step.
    Fresh,
    /// Other rows, another point or only the diagonal: a step leaves about this share of itself.
    Inexact(f64),
}

impl QuasiNewton {
    /// None if accelerators are off.
    pub fn new(likelihood: &Likelihood) -> Option<Self> {
        let cheapest = cheapest_kind(likelihood.runner.source, &likelihood.problem);
        let runs = single_runs(likelihood.problem.design.sparse);
        likelihood.accelerated.then(|| Self { scale: likelihood.scale(), cheapest, runs })
    }

    /// One that keeps to the curvature that it is given, and so to any constraints in that. Only the maximum is wanted
    /// there, which takes few passes, so it is used only for a costly Hessian.
    pub fn constrained(likelihood: &Likelihood) -> Option<Self> {
        let unconstrained =
            Self::new(likelihood).filter(|accelerator| accelerator.scale.hessian_cost > MIN_SMALL_COST)?;
        Some(Self { cheapest: HessianKind::Exact, ..unconstrained })
    }

    fn cheap_passes_pay(&self) -> bool {
        cheap_passes_pay(self.scale.hessian_cost, self.scale.is_small())
    }

    /// Climbs from a start, with whatever is known there.
    pub fn begin(
        &mut self,
        likelihood: &Likelihood,
        start: &[f64],
        evaluation: Option<Evaluation>,
        sample_hessian: Option<SampleHessian>,
    ) -> Result<Option<Proposal>> {
        match sample_hessian.as_ref().map(SampleHessian::runs) {
            Some(Some(runs)) => self.runs = runs,
            // The sample has found that a diagonal will not do.
            Some(None) if self.cheapest == HessianKind::Diagonal => self.cheapest = HessianKind::Exact,
            _ => {}
        }
        let Evaluation { point, hessian, .. } = match evaluation {
            Some(evaluation) => evaluation,
            None if self.cheap_passes_pay() && self.cheapest != HessianKind::Exact => {
                likelihood.evaluate(start.to_vec(), self.cheapest)?
            }
            None => return Ok(None),
        };
        let (curvature, origin) = match (self.approximate(likelihood, &point, hessian)?, sample_hessian) {
            (Some(approximation), _) => approximation,
            (None, Some(sample)) => {
                let error = sample.relative_error(likelihood.rank());
                (sample.for_all_rows(likelihood, &point)?, Origin::Inexact(error))
            }
            (None, None) => return Ok(None),
        };
        self.propose_from(likelihood, point, &*curvature, origin)
    }

    /// Climbs from a start with the `curvature` of a nearby point.
    pub fn resume(
        &mut self,
        likelihood: &Likelihood,
        start: &[f64],
        curvature: &dyn Curvature,
    ) -> Result<Option<Proposal>> {
        let point = likelihood.evaluate(start.to_vec(), HessianKind::None)?.point;
        self.propose_from(likelihood, point, curvature, Origin::Inexact(DIAGONAL_RATE))
    }

    fn propose_from(
        &mut self,
        likelihood: &Likelihood,
        point: Point,
        curvature: &dyn Curvature,
        origin: Origin,
    ) -> Result<Option<Proposal>> {
        let value_to_beat = point.value - ROUNDING * point.value.abs();
        let step = Step::new(&point, curvature)?;
        likelihood.record_step(step.decrement);
        let coefficients = self.climb(likelihood, point, curvature, origin, step)?;
        Ok(Some(Proposal { coefficients, value_to_beat }))
    }

    /// Climbs on from an exact pass that was not the last. None means that the Newton step is as good as any.
    pub fn follow<C: ExactCurvature>(
        &mut self,
        likelihood: &Likelihood,
        at: &Iterate<C>,
        step: &Step,
    ) -> Result<Option<Vec<f64>>> {
        // Corrections would undo damping, and within the tolerance only rounding is left to gain.
        let is_sound = at.curvature.conditioning() == Conditioning::Sound;
        if !is_sound || likelihood.move_bound(&step.direction) <= self.scale.tolerance {
            return Ok(None);
        }
        if self.cheapest == HessianKind::Diagonal {
            self.cheapest = HessianKind::Exact;
        }
        let coefficients = self.climb(likelihood, at.point.clone(), &at.curvature, Origin::Fresh, step.clone())?;
        Ok((coefficients != step.destination(&at.point) && coefficients != at.point.coefficients)
            .then_some(coefficients))
    }

    /// Takes `step`, and more until the schedule asks for an exact pass.
    fn climb(
        &mut self,
        likelihood: &Likelihood,
        mut at: Point,
        first_curvature: &dyn Curvature,
        mut origin: Origin,
        mut step: Step,
    ) -> Result<Vec<f64>> {
        let mut renewed_curvature: Option<Box<dyn Curvature>> = None;
        let mut history = Lbfgs::default();
        let mut rate = 0.0;
        let mut last_move = None;
        // Beyond this, an exact pass would have been cheaper, and only that can tell whether some rows are running off.
        let max_passes = 4.0 + 2.0 * self.scale.hessian_cost;
        for passes in 0..max_passes as usize {
            let typical_move = step.typical_move(&at);
            if !typical_move.is_finite() {
                break;
            }
            let mut share = 1.0;
            if let Origin::Fresh = origin {
                let curvature = renewed_curvature.as_deref().unwrap_or(first_curvature);
                if let Some(refined) = chebyshev::refine(likelihood, &at, curvature, &step)? {
                    step.direction = refined;
                    share = REFINED_SHARE;
                }
            }
            rate = match (origin, last_move) {
                (Origin::Fresh, _) => share * STALENESS * typical_move,
                (Origin::Inexact(error), None) => error.max(STALENESS * typical_move),
                // One slow step says little where a wrong choice is costly.
                (Origin::Inexact(_), Some(last)) if self.scale.hessian_cost >= COSTLY => {
                    f64::sqrt(rate * typical_move / last)
                }
                (Origin::Inexact(error), Some(last)) => error.max(typical_move / last),
            };

            let bound = likelihood.move_bound(&step.direction);
            let kind = self.next_kind(likelihood, typical_move, bound, rate, passes);
            if kind == HessianKind::Exact {
                return Ok(step.destination(&at));
            }
            let evaluate = |coefficients| {
                let evaluation = likelihood.evaluate(coefficients, kind)?;
                Ok((evaluation.point, evaluation.hessian))
            };
            let Some((to, hessian)) = line_search(&at, &step.direction, bound, evaluate)? else { break };

            history.learn(&at, &to);
            if self.cheapest == HessianKind::Diagonal {
                history.conjugate_last();
            }
            last_move = Some(typical_move);
            match self.approximate(likelihood, &to, hessian)? {
                Some((curvature, new_origin)) => {
                    // A new diagonal misses the same correlations as the last.
                    if kind != HessianKind::Diagonal {
                        history.forget();
                    }
                    renewed_curvature = Some(curvature);
                    origin = new_origin;
                    last_move = None;
                }
                None if kind != HessianKind::None => return Ok(to.coefficients),
                None if matches!(origin, Origin::Fresh) => origin = Origin::Inexact(STALENESS * typical_move),
                None => {}
            }
            at = to;
            step = history.step(renewed_curvature.as_deref().unwrap_or(first_curvature), &at)?;
            likelihood.record_step(step.decrement);

            // Steps on a fresh Hessian that fail to shrink may be running off.
            if matches!(origin, Origin::Fresh) && step.typical_move(&at) > typical_move / 2.0 {
                self.cheapest = HessianKind::Exact;
            }
        }
        Ok(at.coefficients)
    }

    fn next_kind(
        &self,
        likelihood: &Likelihood,
        typical_move: f64,
        bound: f64,
        rate: f64,
        passes: usize,
    ) -> HessianKind {
        if !self.cheap_passes_pay() {
            return HessianKind::Exact;
        }
        if self.cheapest == HessianKind::Diagonal && typical_move > STALE_DIAGONAL {
            return HessianKind::Diagonal;
        }
        let is_plain = likelihood.problem.design.is_dense() && !self.scale.is_small();
        let spread = (bound / typical_move).min(if is_plain { DENSE_SPREAD } else { RARE_SPREAD });
        // L-BFGS takes some passes to find where a diagonal is far off. It may spend up to the price of the true
        // Hessian.
        let is_learning = self.cheapest == HessianKind::Diagonal && (passes as f64) < self.scale.hessian_cost;
        next_kind(&self.scale, self.cheapest, &Forecast { typical_move, spread, rate, is_learning })
    }

    /// The curvature from a Hessian that is not exact, if there is one and it has digits left.
    fn approximate(
        &mut self,
        likelihood: &Likelihood,
        point: &Point,
        hessian: Hessian,
    ) -> Result<Option<(Box<dyn Curvature>, Origin)>> {
        Ok(match hessian {
            Hessian::None | Hessian::Exact(_) => None,
            Hessian::Diagonal(columns) => {
                let diagonal = damped_diagonal(likelihood, point, &columns, self.runs.clone());
                Some((Box::new(diagonal), Origin::Inexact(DIAGONAL_RATE)))
            }
            Hessian::Approximate(gram) => {
                let pivoting = Pivoting::new(&likelihood.dropped, SINGLE_PIVOT);
                let factorization = Factorization::new(&gram, pivoting, likelihood.runner.workers)?;
                if factorization.skipped.is_empty() {
                    Some((Box::new(factorization), Origin::Fresh))
                } else {
                    self.cheapest = HessianKind::Exact;
                    None
                }
            }
        })
    }
}

fn damped_diagonal(likelihood: &Likelihood, point: &Point, columns: &[[f64; 2]], runs: Runs) -> Diagonal {
    let first = likelihood.problem.design.dense.len();
    let intercept = match first {
        0 => Intercept::Absent,
        _ if likelihood.dropped[0] => Intercept::Dropped,
        _ => Intercept::Free,
    };
    let damp = |(column, &[sum, squares]): (usize, &[f64; 2])| {
        let least = damped_curvature(point.gradient[column], likelihood.max_abs[column], FIRST_DAMPED_MOVE);
        if likelihood.dropped[column] { [0.0; 2] } else { [sum, squares.max(least)] }
    };
    Diagonal::new(intercept, point.weight, (first..).zip(columns).map(damp), runs)
}
