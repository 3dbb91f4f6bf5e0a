//! Backtracking by Armijo's rule (Nocedal and Wright, section 3.1), made safe against rounding.

use super::objective::{Point, Step};
use crate::Result;
use crate::linalg::{dot, plus};

/// The share of the promised gain that a step must bring. This usual value accepts any whole step near the top.
const ARMIJO: f64 = 1e-4;
/// The share of the slope that may be left after a step, as in the strong Wolfe condition for Newton's method.
const SLOPE_LEFT: f64 = 0.9;
/// A shortened step is too short if this share of the slope is left, the usual value for an accurate line search.
const STILL_RISING: f64 = 0.1;
/// The relative rounding in a sum over many rows. A smaller loss is no evidence against a step.
pub const ROUNDING: f64 = 1e-12;
/// No weight changes by a noticeable share over a move this small, so a Newton step cannot overshoot.
const HARMLESS_MOVE: f64 = 1e-6;
/// Probabilities are 0 or 1 long before a move this large. It comes from weights that have all but underflowed.
const ABSURD_MOVE: f64 = 1e3;
/// A row's weight rises from nothing to its peak over a move of about this, so a wall need be found no more closely.
const WALL_WIDTH: f64 = 10.0;
/// Enough halvings to take any step that is not absurd down to rounding.
const MAX_TRIALS: usize = 100;

/// Shortens `direction` until it gains enough, and returns what `evaluate` gave there. `bound` limits how far the
/// whole step moves any linear predictor.
///
/// An outlying row is a wall: the objective is straight until that row nears the wrong side, and then plunges. Steps
/// that stop well short of it would only creep. So a shortened step at whose end the objective still rises is
/// lengthened again, by bisection (the curvature condition of Wolfe).
pub fn line_search<T>(
    from: &Point,
    direction: &[f64],
    bound: f64,
    mut evaluate: impl FnMut(Vec<f64>) -> Result<(Point, T)>,
) -> Result<Option<(Point, T)>> {
    let slope = dot(&from.gradient, direction);
    let mut too_short = 0.0;
    let mut too_long = 1.0;
    let mut length = 1.0;
    for _ in 0..MAX_TRIALS {
        let (to, rest) = evaluate(plus(&from.coefficients, length, direction))?;
        let slope_at_end = dot(&to.gradient, direction);
        if !is_acceptable(from, &to, length * slope, length * slope_at_end, length * bound) {
            too_long = length;
        } else if slope_at_end > STILL_RISING * slope && (too_long - length) * bound > WALL_WIDTH {
            too_short = length;
        } else {
            return Ok(Some((to, rest)));
        }
        length = next_length(too_short, too_long, bound);
    }
    (too_short > 0.0).then(|| evaluate(plus(&from.coefficients, too_short, direction))).transpose()
}

/// The next length to try between two others. Either may be wrong by orders of magnitude.
fn next_length(too_short: f64, too_long: f64, bound: f64) -> f64 {
    if too_short > 0.0 {
        (too_short * too_long).sqrt()
    } else if too_long * bound > ABSURD_MOVE {
        // Halving an absurd step could take a thousand trials, so its largest move is cut to its square root.
        too_long / (too_long * bound).sqrt()
    } else {
        too_long / 2.0
    }
}

/// Whether a trial step from `from` to `to` may be taken. It `promised` a first-order gain, has `slope_at_end` in the
/// same units, and moves no row by more than `bound`.
pub fn is_acceptable(from: &Point, to: &Point, promised: f64, slope_at_end: f64, bound: f64) -> bool {
    if !to.value.is_finite() {
        return false;
    }
    let gain = to.value - from.value;
    if gain >= ARMIJO * promised {
        return true;
    }
    // Near the top the gain is lost in the rounding of the values, but the slope at the far end still tells: on a
    // parabola the step gains if that is above minus the slope at the start (Hager and Zhang's approximate test).
    // The lesser weight counts, since that of a complementary log-log has no bound at an absurd point.
    let rounding = ROUNDING * (from.value.abs() + from.weight.min(to.weight) * bound);
    let slopes_are_rounding = promised < 1e-8 * rounding;
    gain >= -rounding && (bound < HARMLESS_MOVE || slopes_are_rounding || slope_at_end >= -promised)
}

/// Whether `to`, which may lie anywhere, is worth taking in place of the Newton `step`: it gains as much as the line
/// search would ask or, where gains are lost in rounding, the slope along the step has fallen.
pub fn replaces_step(from: &Point, to: &Point, step: &Step) -> bool {
    let gain = to.value - from.value;
    let rounding = ROUNDING * from.value.abs();
    if gain.abs() > rounding {
        return to.value.is_finite() && gain >= ARMIJO * step.decrement;
    }
    dot(&to.gradient, &step.direction).abs() < SLOPE_LEFT * step.decrement
}
