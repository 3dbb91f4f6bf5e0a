//! When a fit is done. Each test here takes only an [`ExactCurvature`]:
//!
//! ```compile_fail,E0277
//! use logitfast_core::solver::accelerate::SampleHessian;
//! fn exact<C: logitfast_core::solver::objective::ExactCurvature>() {}
//! exact::<SampleHessian>();
//! ```

use super::newton::{ConvergenceTest, Divergence, Verdict};
use super::objective::{Conditioning, ExactCurvature, Iterate, Objective, Point, Step};
use crate::Result;
use crate::family::Link;
use crate::pass::probe::Probed;

/// A fit is done when the Newton step moves no linear predictor by more than this.
///
/// Logit weights then change by at most this share and standard errors by half of it, within the promised 1e-6, so the
/// last pass supplies the covariance. So small a step also proves that the estimate is finite: Newton's equations say
/// `sum((r - w m) x) = 0` for scores `r`, weights `w` and moves `m`, and if `|w m| < |r|` in every row, the signed rows
/// cancel with positive weights and cannot be separated (Albert and Anderson, 1984).
pub const TOLERANCE: f64 = 1.8e-6;
/// A move this small is rounding.
pub const POLISHED: f64 = 1e-11;
/// Below this many rows, and this many values in the dense columns, passes are cheap, and a fit goes on until only
/// rounding is left.
pub const MIN_LARGE_ROWS: usize = 100_000;
const MIN_LARGE_VALUES: usize = 20_000_000;

/// Separation is suspected below this decrement, in units of the lightest row's weight: rows that run off have
/// probabilities of about the decrement. A false alarm costs only time.
pub const FLAT_DECREMENT: f64 = 1e-4;
/// Under separation the decrement falls by about `1 / e` a step. Near a finite optimum it falls by far more than this.
const SLOW_FALL: f64 = 0.05;
/// No finite fit of ordinary data takes this many steps.
const SUSPICIOUS_ITERATIONS: usize = 200;
/// A row is on the side of its outcome, beyond any rounding, from this margin on.
const CLEAR_MARGIN: f64 = 1e-3;
/// A pass that only measures a step pays if the Hessian costs this many passes for the score.
const WORTH_A_PROBE: f64 = 0.5;

/// What the tests need to know about the rows.
#[derive(Clone, Copy)]
pub struct Scale {
    pub rows: usize,
    pub dense_columns: usize,
    /// The weight of the lightest row that counts, and the mean sampling weight.
    pub least_weight: f64,
    pub mean_weight: f64,
    pub link: Link,
    /// [`TOLERANCE`], or less.
    pub tolerance: f64,
    /// What the Hessian adds to a pass, in passes for the score.
    pub hessian_cost: f64,
}

impl Scale {
    pub fn is_small(&self) -> bool {
        self.rows < MIN_LARGE_ROWS && self.rows * self.dense_columns < MIN_LARGE_VALUES
    }
}

/// An objective that can measure, with a pass, what a step does to the rows.
pub trait Measurable: Objective {
    /// With `margins`, also how well the point's own coefficients fit them.
    fn probe(&self, point: &Point, step: &[f64], margins: bool) -> Result<Probed>;
}

/// Whether a Newton step that moves the rows so far is the last. Within the tolerance, it is if that is `enough`.
pub fn is_last_step(largest_move: f64, tolerance: f64, enough: bool) -> bool {
    largest_move <= POLISHED || largest_move <= tolerance && enough
}

/// The test for a maximum-likelihood estimate: the step moves no row by more than the tolerance.
pub struct MoveTest {
    scale: Scale,
    /// If the estimate is known to be finite, a flat likelihood is only slow progress.
    is_finite: bool,
    iterations: usize,
    last_decrement: f64,
    last_within_tolerance: bool,
}

impl MoveTest {
    pub fn new(scale: Scale, is_finite: bool) -> Self {
        Self { scale, is_finite, iterations: 0, last_decrement: f64::INFINITY, last_within_tolerance: false }
    }

    fn flat_decrement(&self) -> f64 {
        FLAT_DECREMENT * self.scale.least_weight
    }

    fn suspects_separation(&self, decrement: f64, is_sound: bool) -> bool {
        let falls_slowly = decrement > SLOW_FALL * self.last_decrement;
        let is_stalling = decrement < self.flat_decrement() && (falls_slowly || !is_sound);
        !self.is_finite && (is_stalling || self.iterations > SUSPICIOUS_ITERATIONS)
    }

    /// Whether a pass that measures the moves may well show convergence where their bound does not, and costs less
    /// than simply taking another step.
    fn is_worth_a_probe(&self, point: &Point, step: &Step) -> bool {
        // The largest move is rarely under three times the typical one.
        let may_be_within = !self.scale.is_small() && step.typical_move(point) < self.scale.tolerance / 3.0;
        let is_rounding = step.decrement < f64::EPSILON / 2.0 * self.flat_decrement();
        let steps_no_longer_help = self.last_decrement < 1e-6 * self.flat_decrement();
        (may_be_within || is_rounding) && (self.scale.hessian_cost > WORTH_A_PROBE || steps_no_longer_help)
    }

    /// Whether the point after a step within the tolerance is accurate enough without one more.
    fn is_enough(&self, decrement: f64, largest_move: f64) -> bool {
        // The weights change by a share of `sensitivity * move`, and the step misses by that share of its own length,
        // which is `sqrt(decrement)` standard errors. Great weights can make that many.
        let miss = self.scale.link.weight_sensitivity() * largest_move * decrement.abs().sqrt();
        self.last_within_tolerance || !self.scale.is_small() && miss <= self.scale.tolerance / 2.0
    }
}

impl<O: Measurable<Curvature: ExactCurvature>> ConvergenceTest<O> for MoveTest {
    fn verdict(&mut self, objective: &O, at: &Iterate<O::Curvature>, step: &Step) -> Result<Verdict> {
        let conditioning = at.curvature.conditioning();
        let is_sound = conditioning == Conditioning::Sound;
        let tolerance = self.scale.tolerance;
        self.iterations += 1;

        // The columns' ranges bound the moves for nothing. A pass measures them where that may change the verdict.
        let mut largest_move = objective.move_bound(&step.direction);
        let is_suspect = self.suspects_separation(step.decrement, is_sound);
        let needs_probe = if is_suspect {
            largest_move > tolerance || !is_sound
        } else {
            largest_move > tolerance && self.is_worth_a_probe(&at.point, step)
        };
        if needs_probe {
            let probed = objective.probe(&at.point, &step.direction, is_suspect)?;
            largest_move = probed.moves.max_abs();
            let separates_all = probed.margins.low > CLEAR_MARGIN;
            let is_drifting = largest_move > self.scale.link.least_drift();
            if is_suspect && (is_drifting || separates_all || probed.perfect && !is_sound) {
                return Ok(Verdict::Diverging(Divergence { largest_move, separates_all }));
            }
        }

        let is_last = is_last_step(largest_move, tolerance, self.is_enough(step.decrement, largest_move));
        self.last_decrement = step.decrement;
        self.last_within_tolerance = largest_move <= tolerance;
        Ok(match conditioning {
            Conditioning::Sound | Conditioning::Fragile if is_last => Verdict::Converged,
            Conditioning::Singular if is_last => Verdict::Stalled,
            _ => Verdict::Continue,
        })
    }
}

/// The test for a fit of which only the maximum is wanted. That converges even where the coefficients do not.
pub struct ValueTest {
    scale: Scale,
    /// Whether the curvature is the whole Hessian, as it is without Firth's penalty.
    is_whole_hessian: bool,
}

impl ValueTest {
    /// The error that is allowed in the maximum, in units of the mean sampling weight.
    const TOLERANCE: f64 = 1e-10;

    pub fn new(scale: Scale, is_whole_hessian: bool) -> Self {
        Self { scale, is_whole_hessian }
    }
}

impl<O: Objective<Curvature: ExactCurvature>> ConvergenceTest<O> for ValueTest {
    fn verdict(&mut self, objective: &O, at: &Iterate<O::Curvature>, step: &Step) -> Result<Verdict> {
        // Half the decrement is added to the value. If the weights change by a share `c` along the step, the cubic term
        // that this leaves out is at most `c decrement / 6`.
        let change = self.scale.link.weight_sensitivity() * objective.move_bound(&step.direction);
        let is_quadratic = self.is_whole_hessian && at.curvature.conditioning() == Conditioning::Sound && change < 0.1;
        let error = if is_quadratic { change * step.decrement / 6.0 } else { step.decrement };
        Ok(if error < Self::TOLERANCE * self.scale.mean_weight { Verdict::Converged } else { Verdict::Continue })
    }
}

/// The test for an estimate that is known to be finite, where the curvature is only part of the Hessian, as Firth's is.
/// Steps then shrink by a steady ratio, so the last one must itself be negligible.
pub struct DecrementTest {
    scale: Scale,
    last_decrement: f64,
    stalls: usize,
}

impl DecrementTest {
    /// A step of 1e-7 standard errors, which is within the promise, and one of 1e-12, which is rounding.
    const ENOUGH: f64 = 1e-14;
    const ROUNDING: f64 = 1e-24;
    /// Progress is uneven, so it takes several steps without any to show that only rounding is left.
    const MAX_STALLS: usize = 6;

    pub fn new(scale: Scale) -> Self {
        Self { scale, last_decrement: f64::INFINITY, stalls: 0 }
    }
}

impl<O: Objective<Curvature: ExactCurvature>> ConvergenceTest<O> for DecrementTest {
    fn verdict(&mut self, objective: &O, at: &Iterate<O::Curvature>, step: &Step) -> Result<Verdict> {
        let decrement = step.decrement / self.scale.mean_weight;
        let is_close = decrement < Self::ENOUGH;
        if is_close && decrement > self.last_decrement / 2.0 {
            self.stalls += 1;
        }
        self.last_decrement = decrement;

        let is_rounding = decrement < Self::ROUNDING || self.stalls > Self::MAX_STALLS;
        let is_enough = is_close && !self.scale.is_small() && objective.move_bound(&step.direction) < TOLERANCE;
        Ok(match at.curvature.conditioning() {
            _ if !(is_rounding || is_enough) => Verdict::Continue,
            Conditioning::Sound | Conditioning::Fragile => Verdict::Converged,
            Conditioning::Damped | Conditioning::Singular => Verdict::Stalled,
        })
    }
}
