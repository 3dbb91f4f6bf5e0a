//! Coordinate descent on columns, with each row's residual kept up to date (Friedman, Hastie and Tibshirani, 2010).

use super::columns::Part;
use super::on_columns::OnColumns;
use super::subproblem::Subproblem;
use crate::Result;
use crate::kernel::dense::dot;
use crate::kernel::margins::add_weighted;

/// Once a sweep gains more than this share of what the one before did, conjugate gradients are faster.
const SLOW: f64 = 0.3;
const MAX_SWEEPS: usize = 10;
/// The columns that a sweep passes over had, between them, less than this share of the goal to gain when last seen.
const NEGLIGIBLE: f64 = 0.3;

/// See [`super::likelihood::Likelihood::descend`].
pub fn descend(subproblem: &Subproblem<OnColumns>, coefficients: &mut [f64], goal: f64) -> Result<bool> {
    let mut residuals = Residuals { rows: subproblem.state.score.clone(), total: subproblem.intercept_score };
    let negligible = NEGLIGIBLE * goal / subproblem.columns.len() as f64;
    let mut places: Vec<usize> = subproblem.movable().collect();
    let mut last_gain = f64::INFINITY;
    for _ in 0..MAX_SWEEPS {
        subproblem.likelihood.workers.check()?;
        let mut gain = 0.0;
        places.retain(|&k| {
            let coordinate_gain = update(subproblem, k, &mut coefficients[k], &mut residuals);
            gain += coordinate_gain;
            coordinate_gain >= negligible
        });
        if gain > SLOW * last_gain {
            break;
        }
        // If gains keep falling at this rate or at the slow one, this much is left.
        let rate = if last_gain.is_finite() { gain / last_gain } else { SLOW };
        if gain * rate / (1.0 - rate) <= goal {
            return Ok(true);
        }
        last_gain = gain;
    }
    Ok(false)
}

/// Each row's score in the quadratic model while the intercept stays where it was, and their sum.
struct Residuals {
    rows: Vec<f64>,
    total: f64,
}

/// Moves the coefficient at place `k` to its best value, and returns the gain.
#[inline]
fn update(subproblem: &Subproblem<OnColumns>, k: usize, coefficient: &mut f64, residuals: &mut Residuals) -> f64 {
    let copy = subproblem.likelihood.copy;
    let weight = &subproblem.state.weight[..];
    let column = subproblem.columns[k] as usize;
    let product = if column < copy.width {
        dot(copy.dense(column), &residuals.rows)
    } else {
        let in_part = |part: &Part| {
            let rows = &residuals.rows[part.rows.clone()];
            part.by_column.sums(column, |i, x| [x * rows[i]])[0]
        };
        copy.parts.iter().map(in_part).sum()
    };
    let score = product - subproblem.means[k] * residuals.total;
    let strength = subproblem.strengths[k];
    let curvature = subproblem.diagonal[k];
    let old = *coefficient;
    let new = strength.best(old, score, curvature);
    let change = new - old;
    if change == 0.0 {
        return 0.0;
    }
    *coefficient = new;
    residuals.total -= change * subproblem.means[k] * subproblem.weight;
    if column < copy.width {
        add_weighted(&mut residuals.rows, -change, weight, copy.dense(column));
    } else {
        for part in &copy.parts {
            let rows = &mut residuals.rows[part.rows.clone()];
            let weight = &weight[part.rows.clone()];
            part.by_column.for_each(column, |i, x| rows[i] -= change * x * weight[i]);
        }
    }
    strength.gain(old, new, score - 0.5 * curvature * change)
}
