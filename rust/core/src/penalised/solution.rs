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
    /// The coefficients that are not zero, by ascending position and equation by equation. Both are empty if they were
    /// not asked for.
    pub positions: Vec<u32>,
    pub values: Vec<f64>,
    /// How many columns have any, apart from the intercept.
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
        let size = design.size();
        if design.has_intercept() && penalty.ridge == 0.0 {
            for (coefficients, scales) in coefficients.chunks_mut(size).zip(training.scales.chunks(size)) {
                for levels in complete_dummies(design) {
                    let shift = shift_to_median(&mut coefficients[levels.clone()], &scales[levels]);
                    coefficients[design.constant.start] += shift;
                }
            }
        }
        if training.set.response.is_some() {
            balance_equations(&mut coefficients, &training.scales[size..2 * size], penalty);
        }

        let penalised = coefficients.iter().zip(&training.scales).filter(|entry| entry.1.is_finite());
        let total: f64 = penalised.map(|(&b, &scale)| penalty.on(scale).value(b)).sum();
        let objective = (total - log_likelihood) / training.weight();
        let mut solution = Solution { log_likelihood, objective, held_log_likelihood, ..Solution::default() };
        let is_slope = |j: usize| !(design.has_intercept() && j == design.constant.start);
        let is_used = |j: usize| coefficients.chunks(size).any(|equation| equation[j] != 0.0);
        solution.nonzero = (0..size).filter(|&j| is_slope(j) && is_used(j)).count();
        if self.keep_folds || training.set.held_out.is_none() {
            self.uncentre(&mut coefficients);
            for (equation, coefficients) in coefficients.chunks(size).enumerate() {
                for (position, &column) in design.columns.iter().enumerate() {
                    if coefficients[column] != 0.0 {
                        solution.positions.push((equation * design.columns.len() + position) as u32);
                        solution.values.push(coefficients[column]);
                    }
                }
            }
        }
        solution
    }

    /// Takes the columns' centres out of the intercepts. Those of a multinomial model then add up to zero.
    fn uncentre(&self, coefficients: &mut [f64]) {
        let Problem { design, basis, .. } = self.problem;
        if !design.has_intercept() {
            return;
        }
        let intercept = |equation: &[f64]| equation[design.constant.start] - dot(&basis.centre, equation);
        let mut intercepts: Vec<f64> = coefficients.chunks(design.size()).map(intercept).collect();
        if intercepts.len() > 1 {
            shift_to_mean(&mut intercepts);
        }
        for (equation, intercept) in coefficients.chunks_mut(design.size()).zip(intercepts) {
            equation[design.constant.start] = intercept;
        }
    }
}

/// Adding one number to a column's coefficients in all the equations changes no probability. This takes the number that
/// makes the penalty least, and for a free column the one that makes them add up to zero.
fn balance_equations(coefficients: &mut [f64], scales: &[f64], penalty: Penalty) {
    let size = scales.len();
    let equal_scales = vec![1.0; coefficients.len() / size];
    let mut column = equal_scales.clone();
    for (j, &scale) in scales.iter().enumerate() {
        for (k, b) in column.iter_mut().enumerate() {
            *b = coefficients[k * size + j];
        }
        let strength = penalty.on(scale);
        if strength.l1 == 0.0 {
            shift_to_mean(&mut column);
        } else if strength.l2 == 0.0 {
            shift_to_median(&mut column, &equal_scales);
        }
        for (k, &b) in column.iter().enumerate() {
            coefficients[k * size + j] = b;
        }
    }
}

fn shift_to_mean(values: &mut [f64]) {
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    for value in values {
        *value -= mean;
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
