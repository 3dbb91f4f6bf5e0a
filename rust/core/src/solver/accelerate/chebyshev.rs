//! Chebyshev's method: a Newton step plus the next term of the series, which a sample estimates.
//!
//! Newton's step `d` leaves a gradient of `g(b + d) - (g(b) - H d)`. That is of second order in `d`, so the noise of a
//! sample in it is too, and solving for it often saves a pass over all the rows.

use crate::Result;
use crate::linalg::{dot, plus};
use crate::pass::remainder::Remainder;
use crate::solver::likelihood::Likelihood;
use crate::solver::objective::{Curvature, Point, Step};

/// The series is trusted for typical moves up to this, and where it changes the step's gain by less than this share.
const MAX_CHANGE: f64 = 0.1;
/// A refined step leaves `error <= NOISE |step| typical sqrt(columns / sample rows)`, as measured on skewed columns.
const NOISE: f64 = 6.0;
/// The rows that a sample needs for each dense column, and in all. Rare levels need ten times as many.
const ROWS_PER_COLUMN: usize = 150;
const MIN_ROWS: usize = 6000;
/// The share of the rows that a sample usually takes, and the bounds on one that may make the next pass the last.
/// Long tails make small samples far noisier than [`NOISE`] says, and the smallest share costs next to nothing.
const USUAL_SHARE: usize = 24;
const SMALLEST_SHARE: usize = 40;
const LARGEST_SHARE: usize = 8;

/// The refined step, if that is worth its sample. `curvature` must have been summed at the point.
pub fn refine(likelihood: &Likelihood, at: &Point, curvature: &dyn Curvature, step: &Step) -> Result<Option<Vec<f64>>> {
    let runner = likelihood.runner;
    let Some(sample) = sample_rows(likelihood, at, step).and_then(|rows| runner.source.sample(rows)) else {
        return Ok(None);
    };
    let pass = Remainder { coefficients: at.coefficients.clone(), step: step.direction.clone() };
    let sums = runner.ask_sample(&sample, &likelihood.problem, pass)?;
    let remainder = likelihood.problem.basis.settle(sums.gradient);
    let refined = plus(&step.direction, at.weight / sums.weight, &curvature.solve(&remainder)?);
    let is_credible = (dot(&refined, &at.gradient) / step.decrement - 1.0).abs() < MAX_CHANGE;
    Ok(is_credible.then_some(refined))
}

fn sample_rows(likelihood: &Likelihood, at: &Point, step: &Step) -> Option<usize> {
    let source = likelihood.runner.source;
    let design = &likelihood.problem.design;
    let ample = 10 * ROWS_PER_COLUMN * design.size();
    let least = if design.is_dense() { (ROWS_PER_COLUMN * design.size()).max(MIN_ROWS) } else { ample };
    let usual = (source.rows() / USUAL_SHARE).min(ample);
    let typical = step.typical_move(at);
    if usual < least || !(likelihood.tolerance..MAX_CHANGE).contains(&typical) {
        return None;
    }
    if source.resident().is_none() {
        // Any sample costs less than another reading of the rows.
        return Some(source.rows());
    }
    let excess = NOISE * typical * likelihood.move_bound(&step.direction) / likelihood.tolerance;
    let enough = (design.size() as f64 * excess.powi(2)) as usize;
    let may_be_last = enough < source.rows() / 2;
    Some(if may_be_last {
        enough.min(source.rows() / LARGEST_SHARE).max(least).max(source.rows() / SMALLEST_SHARE)
    } else {
        usual
    })
}
