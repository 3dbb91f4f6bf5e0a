//! A stand-in for the information of sparse columns, from their margins alone.
//!
//! Columns are taken to be independent, except in *runs*: neighbours that never share a row, as the dummies of a factor
//! do not. Their weighted covariance is then block-diagonal, and each block is a diagonal less an outer product, so a
//! solve costs next to nothing. Where the columns are far from independent, steps are slow and the true information
//! takes over.

use std::ops::Range;

use super::fitting::Fitting;
use super::step::Point;
use crate::algebra::dot;

/// A run that covers nearly all rows is all but aliased with the constant.
const LEAST_UNCOVERED: f64 = 1e-4;

pub struct Margins {
    /// Whether the constant has a column, which comes first, and a coefficient that is free.
    intercept: Option<bool>,
    weight: f64,
    /// For each sparse column, its weighted sum, and one over its weighted sum of squares or zero if it is dropped.
    sums: Vec<f64>,
    inverses: Vec<f64>,
    runs: Vec<Range<usize>>,
}

impl Margins {
    /// `margins` holds the two sums of each column in turn.
    pub fn new(fit: &Fitting, at: &Point, margins: &[f64], iteration: usize) -> Self {
        let (first, overlaps) = (fit.problem.design.dense.len(), &fit.census.overlaps);
        let column = |(slot, own): (usize, &[f64])| match fit.braked(slot, at, own[1], iteration) {
            squares if squares > 1e-250 && !fit.dropped[slot] => (own[0], squares.recip()),
            _ => (0.0, 0.0),
        };
        let (sums, inverses) = (first..).zip(margins.chunks(2)).map(column).unzip();
        let mut runs: Vec<Range<usize>> = Vec::new();
        for (j, &overlap) in overlaps.iter().enumerate() {
            match runs.last_mut() {
                Some(run) if overlap as usize <= run.start => run.end += 1,
                _ => runs.push(j..j + 1),
            }
        }
        Self { intercept: (first > 0).then(|| !fit.dropped[0]), weight: at.weight, sums, inverses, runs }
    }

    /// Solves with the sums of squares and products about the means, by Sherman and Morrison's formula in each run.
    fn solve_centred(&self, right: &[f64]) -> Vec<f64> {
        let scaled = |values: &[f64]| values.iter().zip(&self.inverses).map(|(x, by)| x * by).collect::<Vec<_>>();
        let (mut solution, means) = (scaled(right), scaled(&self.sums));
        for run in &self.runs {
            let (sums, means, own) = (&self.sums[run.clone()], &means[run.clone()], &mut solution[run.clone()]);
            let share = dot(sums, own) / (self.weight - dot(sums, means)).max(LEAST_UNCOVERED * self.weight);
            own.iter_mut().zip(means).for_each(|(x, mean)| *x += share * mean);
        }
        solution
    }

    pub fn solve(&self, right: &[f64]) -> Vec<f64> {
        let (constant, right) = right.split_at(usize::from(self.intercept.is_some()));
        let (free, response) = (self.solve_centred(right), self.solve_centred(&self.sums));
        // The mean move of the rows. An intercept settles it, and otherwise the columns do.
        let mean = match self.intercept {
            Some(true) => constant[0] / self.weight,
            _ => dot(&self.sums, &free) / (self.weight + dot(&self.sums, &response)),
        };
        let solution = crate::algebra::plus(&free, -mean, &response);
        let intercept =
            self.intercept.map(|free| if free { mean - dot(&self.sums, &solution) / self.weight } else { 0.0 });
        intercept.into_iter().chain(solution).collect()
    }
}
