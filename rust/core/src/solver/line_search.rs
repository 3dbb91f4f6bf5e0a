//! Backtracking by Armijo's rule (Nocedal and Wright, section 3.1), made safe against rounding.

use super::objective::{Point, Step};
use crate::Result;
use crate::linalg::{dot, plus};

/// The share of the promised gain that a step must bring. This usual value accepts any whole step near the top.
const ARMIJO: f64 = 1e-4;
/// The share of the slope that may be left after a step, as in the strong Wolfe condition for Newton's method.
const SLOPE_LEFT: f64 = 0.9;
/// The relative rounding in a sum over many rows. A smaller loss is no evidence against a step.
pub const ROUNDING: f64 = 1e-12;
/// No weight changes by a noticeable share over a move this small, so a Newton step cannot overshoot.
const HARMLESS_MOVE: f64 = 1e-6;
/// Probabilities are 0 or 1 long before a move this large. It comes from weights that have all but underflowed.
const ABSURD_MOVE: f64 = 1e3;
/// Enough halvings to take any step that is not absurd down to rounding.
const MAX_TRIALS: usize = 100;

/// Shortens `direction` until it gains enough, and returns what `evaluate` gave there. `bound` limits how far the
/// whole step moves any linear predictor.
pub fn line_search<T>(
    from: &Point,
    direction: &[f64],
    bound: f64,
    mut evaluate: impl FnMut(Vec<f64>) -> Result<(Point, T)>,
) -> Result<Option<(Point, T)>> {
    let slope = dot(&from.gradient, direction);
    let mut length = 1.0;
    for _ in 0..MAX_TRIALS {
        let (to, rest) = evaluate(plus(&from.coefficients, length, direction))?;
        if is_acceptable(from, &to, length * slope, length * dot(&to.gradient, direction), length * bound) {
            return Ok(Some((to, rest)));
        }
        // Halving an absurd step could take a thousand trials, so its largest move is cut to its square root.
        length *= if length * bound > ABSURD_MOVE { (length * bound).sqrt().recip() } else { 0.5 };
    }
    Ok(None)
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
    let rounding = ROUNDING * (from.value.abs() + to.weight * bound);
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
