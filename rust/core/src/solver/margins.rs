//! A stand-in for the information of sparse columns, from their margins alone.
//!
//! Columns are taken to be independent, except in *runs*: neighbours that never share a row, as the dummies of a factor
//! do not. Their weighted covariance is then block-diagonal, and each block is a diagonal less an outer product, so a
//! solve costs next to nothing.
//!
//! Independence fails most in two directions, and there a sample measures the curvature. A row's total varies far less
//! if rows are of one length, and far more if they are documents. The linear predictor varies less under the weights,
//! which fall where it is large. If the columns are still far from independent, the true information takes over.

use std::ops::Range;

use super::fitting::Fitting;
use super::step::Point;
use crate::Result;
use crate::linalg::{dot, plus};
use crate::pass::along::Along;

/// A run that covers nearly all rows is all but aliased with the constant.
const MIN_UNCOVERED: f64 = 1e-4;
const SAMPLE: usize = 8192;

pub struct Margins {
    /// Whether the constant has a column, which comes first, and a coefficient that is free.
    intercept: Option<bool>,
    weight: f64,
    /// For each sparse column, its weighted sum and sum of squares. Both are zero if it is dropped.
    sums: Vec<f64>,
    squares: Vec<f64>,
    runs: Vec<Range<usize>>,
    /// Directions, each with the multiple of its outer product that is added to the inverse.
    corrections: Vec<(Vec<f64>, f64)>,
    /// Whether a sum of squares was raised to hold its coefficient back.
    pub braked: bool,
}

impl Margins {
    pub fn new(fit: &mut Fitting, at: &Point, margins: &[[f64; 2]], loosened: usize) -> Result<Self> {
        let first = fit.problem.design.dense.len();
        let one = |(column, &[sum, squares]): (usize, &[f64; 2])| match fit.braked(column, at, squares, loosened) {
            squares if squares > 1e-250 && !fit.dropped[column] => (sum, squares),
            _ => (0.0, 0.0),
        };
        let (sums, squares): (_, Vec<f64>) = (first..).zip(margins).map(one).unzip();
        let braked = squares.iter().zip(margins).any(|(squares, own)| *squares > own[1]);
        let (intercept, runs) = ((first > 0).then(|| !fit.dropped[0]), runs(&fit.summary.overlaps));
        let mut own = Self { intercept, weight: at.weight, sums, squares, runs, corrections: Vec::new(), braked };
        if intercept == Some(true) {
            let (total, slopes) = (own.solve_centred(&own.sums), &at.coefficients[1..]);
            // Taking out the total lets each direction be corrected on its own.
            let predictor = plus(slopes, -dot(&own.sums, slopes) / dot(&own.sums, &total), &total);
            [total, predictor].into_iter().try_for_each(|direction| own.correct(fit, at, direction))?;
        }
        Ok(own)
    }

    /// Gives a direction the curvature that a sample has along it.
    fn correct(&mut self, fit: &mut Fitting, at: &Point, direction: Vec<f64>) -> Result<()> {
        let centred = [&[-dot(&self.sums, &direction) / self.weight], &direction[..]].concat();
        let source = fit.runner.source;
        let Some(sample) = source.sample(SAMPLE).filter(|_| fit.bound(&centred).is_normal()) else { return Ok(()) };
        let pass = Along { coefficients: at.coefficients.clone(), step: centred.clone(), bend: false };
        let fall = fit.runner.along(&sample, &fit.problem, pass, at.weight)?;
        let found = dot(&fall, &centred);
        let means = self.runs.iter().map(|run| dot(&self.sums[run.clone()], &direction[run.clone()]).powi(2));
        let squares = direction.iter().zip(&self.squares).map(|(x, squares)| x * x * squares);
        let assumed = squares.sum::<f64>() - means.sum::<f64>() / self.weight;
        let change = found.max(1e-3 * assumed).recip() - assumed.recip();
        self.corrections.extend((assumed > 0.0 && change.is_finite()).then_some((direction, change)));
        Ok(())
    }

    /// Solves with the sums of squares and products about the means, by Sherman and Morrison's formula in each run.
    fn solve_centred(&self, right: &[f64]) -> Vec<f64> {
        let divide = |(x, &squares): (&f64, &f64)| if squares > 0.0 { x / squares } else { 0.0 };
        let [mut solution, means] =
            [right, &self.sums].map(|values| Vec::from_iter(values.iter().zip(&self.squares).map(divide)));
        for run in &self.runs {
            let (sums, means, own) = (&self.sums[run.clone()], &means[run.clone()], &mut solution[run.clone()]);
            let share = dot(sums, own) / (self.weight - dot(sums, means)).max(MIN_UNCOVERED * self.weight);
            own.iter_mut().zip(means).for_each(|(x, mean)| *x += share * mean);
        }
        self.corrections
            .iter()
            .fold(solution, |solution, (direction, change)| plus(&solution, change * dot(direction, right), direction))
    }

    pub fn solve(&self, right: &[f64]) -> Vec<f64> {
        let (constant, right) = right.split_at(usize::from(self.intercept.is_some()));
        let (free, response) = (self.solve_centred(right), self.solve_centred(&self.sums));
        // The mean move of the rows. An intercept settles it, and otherwise the columns do.
        let mean = match self.intercept {
            Some(true) => constant[0] / self.weight,
            _ => dot(&self.sums, &free) / (self.weight + dot(&self.sums, &response)),
        };
        let solution = plus(&free, -mean, &response);
        let intercept =
            self.intercept.map(|free| if free { mean - dot(&self.sums, &solution) / self.weight } else { 0.0 });
        intercept.into_iter().chain(solution).collect()
    }
}

/// From the data summary's overlaps.
fn runs(overlaps: &[u32]) -> Vec<Range<usize>> {
    let mut runs: Vec<Range<usize>> = Vec::new();
    for (j, &overlap) in overlaps.iter().enumerate() {
        match runs.last_mut() {
            Some(run) if overlap as usize <= run.start => run.end += 1,
            _ => runs.push(j..j + 1),
        }
    }
    runs
}
