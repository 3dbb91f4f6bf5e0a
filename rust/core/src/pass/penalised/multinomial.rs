//! The symmetric multinomial model on a block: every level has an equation, and `p = softmax(X b_1, ..., X b_K)`.
//!
//! A row's Hessian in its linear predictors is `w (diag(p) - p p')`, which is also the sum over pairs of levels of
//! `w p_k p_l (e_k - e_l)(e_k - e_l)'`. Vectors of coefficients go equation by equation.

use super::scores::QuerySums;
use super::{Response, Split};
use crate::Result;
use crate::design::{Block, GramSums};
use crate::kernel::dense::{add_products, dot, sum};
use crate::kernel::levels::softmax;
use crate::kernel::margins::greatest_ratio;
use crate::kernel::{Panel, padded};

/// The pairs of levels, in the order in which their `X'WX` are summed.
pub fn pairs(levels: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..levels).flat_map(|k| (0..k).map(move |l| (k, l)))
}

/// A block at some coefficients.
pub struct Softmax {
    levels: usize,
    probabilities: Panel,
    /// The probabilities times the rows' weights in the training set.
    expected: Panel,
    pub scores: Panel,
    /// The diagonal of each row's Hessian.
    pub weights: Panel,
    pub sums: QuerySums,
}

impl Softmax {
    pub fn new(block: &Block, split: &Split, response: Response, coefficients: &[f64]) -> Result<Self> {
        let observed = &block.levels[response.factor];
        let panel = || Panel::new(block.len, response.levels);
        let mut probabilities = panel()?;
        for (k, coefficients) in coefficients.chunks(block.problem().design.size()).enumerate() {
            block.centred_product(coefficients, probabilities.column_mut(k));
        }
        let observed_predictors: Vec<f64> =
            (0..block.len).map(|i| probabilities.column(observed[i] as usize)[i]).collect();
        let mut ln_totals = vec![0.0; padded(block.len)];
        softmax(&mut probabilities, &mut ln_totals);

        // Without successes, a block counts all of each row's weight as failures.
        let all_weights = block.counts().failure;
        let row_weights = &split.training.failure;
        let mut evaluated = Self {
            levels: response.levels,
            probabilities,
            expected: panel()?,
            scores: panel()?,
            weights: panel()?,
            sums: QuerySums::default(),
        };
        for k in 0..response.levels {
            let probabilities = evaluated.probabilities.column(k);
            add_products(evaluated.expected.column_mut(k), row_weights, probabilities);
            let derivatives = evaluated.scores.column_mut(k).iter_mut().zip(evaluated.weights.column_mut(k));
            for (((score, weight), expected), p) in derivatives.zip(evaluated.expected.column(k)).zip(probabilities) {
                *score = -expected;
                *weight = expected * (1.0 - p);
            }
            evaluated.sums.weight += sum(evaluated.weights.column(k));
        }
        for (i, &level) in observed.iter().enumerate() {
            evaluated.scores.column_mut(level as usize)[i] += row_weights[i];
            ln_totals[i] -= observed_predictors[i];
            evaluated.sums.held_log_likelihood -= (all_weights[i] - row_weights[i]) * ln_totals[i];
        }
        evaluated.sums.log_likelihood = -dot(row_weights, &ln_totals);
        Ok(evaluated)
    }

    /// See [`QuerySums::greatest_fall`]. A row's Hessian is a variance under `p`, so it falls no more than `p` does.
    pub fn greatest_fall(&self, reference: &Self) -> f64 {
        let falls = (0..self.levels).map(|k| greatest_ratio(reference.expected.column(k), self.expected.column(k)));
        falls.fold(0.0, f64::max)
    }

    pub fn add_scores(&self, block: &Block, sums: &mut [f64]) {
        for (k, sums) in sums.chunks_mut(block.problem().design.size()).enumerate() {
            block.add_transposed_product(self.scores.column(k), sums);
        }
    }

    /// Adds `X' diag(w p_k p_l) X` for each of the [`pairs`].
    pub fn add_grams(&self, block: &mut Block, grams: &mut [GramSums]) -> Result<()> {
        let mut unused = vec![0.0; block.problem().design.size()];
        for ((k, l), gram) in pairs(self.levels).zip(grams) {
            let mut weight = vec![0.0; padded(block.len)];
            add_products(&mut weight, self.expected.column(k), self.probabilities.column(l));
            block.add_gram(&weight, gram, &weight, &mut unused)?;
        }
        Ok(())
    }

    /// Adds the product of minus the Hessian with a `direction`.
    pub fn add_hessian_product(mut self, block: &Block, direction: &[f64], sums: &mut [f64]) {
        let mut mean_moves = vec![0.0; padded(block.len)];
        for (k, direction) in direction.chunks(block.problem().design.size()).enumerate() {
            block.centred_product(direction, self.scores.column_mut(k));
            add_products(&mut mean_moves, self.scores.column(k), self.probabilities.column(k));
        }
        for k in 0..self.levels {
            let moves = self.scores.column_mut(k).iter_mut().zip(&mean_moves);
            for ((moved, mean), expected) in moves.zip(self.expected.column(k)) {
                *moved = expected * (*moved - mean);
            }
        }
        self.add_scores(block, sums);
    }
}
