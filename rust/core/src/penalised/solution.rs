//! A finished fit, in the caller's coordinates.

use std::ops::Range;

use super::penalty::Penalty;
use super::training::Training;
use crate::design::{Design, Problem};
use crate::linalg::dot;

/// Two sums of scales that differ by less than this share are equal but for rounding.
const TIE: f64 = 1e-9;

#[derive(Clone, Default)]
pub struct Solution {
    /// The coefficients that are not zero, by ascending position. Both are empty if they were not asked for.
    pub positions: Vec<u32>,
    pub values: Vec<f64>,
    /// How many there are apart from the intercept.
    pub nonzero: usize,
    pub log_likelihood: f64,
    /// Minus the log-likelihood plus the penalty, over the sum of the weights.
    pub objective: f64,
    pub held_log_likelihood: f64,
}

/// What a solver found, in centred columns.
pub struct Minimum {
    pub coefficients: Vec<f64>,
    pub log_likelihood: f64,
    pub held_log_likelihood: f64,
}

/// Turns minima into solutions.
#[derive(Clone, Copy)]
pub struct Finisher<'a> {
    pub problem: &'a Problem,
    /// Whether the coefficients of a fit that leaves out a fold are wanted.
    pub keep_folds: bool,
}

impl Finisher<'_> {
    pub fn finish(&self, training: &Training, penalty: Penalty, minimum: Minimum) -> Solution {
        let Minimum { mut coefficients, log_likelihood, held_log_likelihood } = minimum;
        let design = &self.problem.design;
        if design.has_intercept() {
            if penalty.ridge == 0.0 {
                for levels in complete_dummies(design) {
                    let shift = shift_to_median(&mut coefficients[levels.clone()], &training.scales[levels]);
                    coefficients[design.constant.start] += shift;
                }
            }
            coefficients[design.constant.start] -= dot(&self.problem.basis.centre[..design.dense.len()], &coefficients);
        }
        let total: f64 = coefficients.iter().zip(&training.scales).map(|(&b, &scale)| penalty.on(scale).value(b)).sum();
        let objective = (total - log_likelihood) / training.weight();
        let mut solution = Solution { log_likelihood, objective, held_log_likelihood, ..Solution::default() };
        let is_slope = |j: usize| !(design.has_intercept() && j == design.constant.start);
        solution.nonzero = (0..coefficients.len()).filter(|&j| coefficients[j] != 0.0 && is_slope(j)).count();
        if self.keep_folds || training.set.held_out.is_none() {
            for (position, &column) in design.columns.iter().enumerate() {
                if coefficients[column] != 0.0 {
                    solution.positions.push(position as u32);
                    solution.values.push(coefficients[column]);
                }
            }
        }
        solution
    }
}

/// The blocks of dummies that add up to one in every row.
fn complete_dummies(design: &Design) -> impl Iterator<Item = Range<usize>> {
    let blocks = design.cells.iter();
    let complete = blocks.filter(|(_, block)| block.value.is_none() && block.factors.iter().all(|factor| !factor.1));
    complete.map(|(first, block)| *first..first + block.positions.len())
}

/// Takes from the coefficients of a complete set of dummies their weighted median, which the intercept must gain.
///
/// That changes no prediction, and makes the lasso's penalty least. Where a whole interval of shifts does so, its lower
/// end is taken: this leaves a zero, and does not depend on where in the interval the solver stopped.
fn shift_to_median(coefficients: &mut [f64], scales: &[f64]) -> f64 {
    let levels = || coefficients.iter().copied().zip(scales.iter().copied()).filter(|level| level.1.is_finite());
    let half = levels().map(|level| level.1).sum::<f64>() / 2.0 * (1.0 - TIE);
    let weight_where = |test: fn(f64) -> bool| levels().filter(|level| test(level.0)).map(|level| level.1).sum::<f64>();
    if half == 0.0 || weight_where(|b| b < 0.0) < half && weight_where(|b| b <= 0.0) >= half {
        return 0.0;
    }
    let mut sorted: Vec<(f64, f64)> = levels().collect();
    sorted.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut weight_so_far = 0.0;
    let median = sorted.into_iter().find_map(|(b, scale)| {
        weight_so_far += scale;
        (weight_so_far >= half).then_some(b)
    });
    let median = median.unwrap_or(0.0);
    for (b, scale) in coefficients.iter_mut().zip(scales) {
        if scale.is_finite() {
            *b -= median;
        }
    }
    median
}
