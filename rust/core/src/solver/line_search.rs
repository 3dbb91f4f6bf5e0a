//! Backtracking by Armijo's rule (Nocedal and Wright, section 3.1), made safe against rounding.

use super::objective::Point;
use crate::Result;
use crate::linalg::{dot, plus};

/// The share of the promised gain that a step must bring. This usual value accepts any whole step near the top.
const ARMIJO: f64 = 1e-4;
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
        let trial = Trial {
            promised: length * slope,
            slope_at_end: length * dot(&to.gradient, direction),
            bound: length * bound,
        };
        if trial.is_acceptable(from, &to) {
            return Ok(Some((to, rest)));
        }
        // Halving an absurd step could take a thousand trials, so its largest move is cut to its square root.
        length *= if trial.bound > ABSURD_MOVE { trial.bound.sqrt().recip() } else { 0.5 };
    }
    Ok(None)
}

/// Whether `to` is as good as the line search would ask of a step that `promised` this first-order gain.
pub fn gains_enough(from: &Point, to: &Point, promised: f64, move_bound: impl Fn(&[f64]) -> f64) -> bool {
    let step = plus(&to.coefficients, -1.0, &from.coefficients);
    let trial = Trial { promised, slope_at_end: dot(&to.gradient, &step), bound: move_bound(&step) };
    trial.is_acceptable(from, to)
}

/// A step that has been tried. Slopes are per whole trial step.
struct Trial {
    promised: f64,
    slope_at_end: f64,
    bound: f64,
}

impl Trial {
    fn is_acceptable(&self, from: &Point, to: &Point) -> bool {
        if !to.value.is_finite() {
            return false;
        }
        let gain = to.value - from.value;
        if gain >= ARMIJO * self.promised {
            return true;
        }
        // Near the top the gain is lost in the rounding of the values, but the slope at the far end still tells: on a
        // parabola the step gains if that is above minus the slope at the start (Hager and Zhang's approximate test).
        let rounding = ROUNDING * (from.value.abs() + to.weight * self.bound);
        let slopes_are_rounding = self.promised < 1e-8 * rounding;
        let is_safe = self.bound < HARMLESS_MOVE || slopes_are_rounding || self.slope_at_end >= -self.promised;
        gain >= -rounding && is_safe
    }
}
