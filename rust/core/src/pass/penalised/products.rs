//! What a solver that holds no matrix asks for: the Hessian's diagonal, and its product with a vector.

use serde::{Deserialize, Serialize};

use super::multinomial::Softmax;
use super::{Split, TrainingSet};
use crate::Result;
use crate::design::{Block, Problem};
use crate::kernel::margins::{add_small_gram, shifted_margins};
use crate::kernel::zeros;
use crate::pass::{Local, Pass, Plan};
use crate::workers::Merge;

/// `X'WX` of so many dense columns costs about as much as the products of one Newton step.
pub const MAX_SMALL_GRAM: usize = 64;

/// The log-likelihood, with its first and second derivative in each coefficient.
#[derive(Serialize, Deserialize)]
pub struct Margins {
    pub set: TrainingSet,
    pub coefficients: Vec<f64>,
}

#[derive(Serialize, Deserialize)]
pub struct MarginSums {
    pub log_likelihood: f64,
    pub held_log_likelihood: f64,
    /// The sum of the rows' information `w`.
    pub weight: f64,
    /// Three numbers for each column: its score, `x'w` and `x'Wx`.
    pub columns: Vec<f64>,
    /// The lower triangle of `X'WX` for the dense columns, or nothing if there are many.
    pub dense_gram: Vec<f64>,
}

impl Merge for MarginSums {
    fn merge(&mut self, other: Self) {
        self.log_likelihood += other.log_likelihood;
        self.held_log_likelihood += other.held_log_likelihood;
        self.weight += other.weight;
        self.columns.merge(other.columns);
        self.dense_gram.merge(other.dense_gram);
    }
}

impl Pass for Margins {
    type Sums = MarginSums;

    fn run(&self, problem: &Problem, rows: &Local) -> Result<MarginSums> {
        let size = problem.design.size();
        let len = 3 * self.coefficients.len();
        let width = problem.design.dense.len();
        let gram_len = if width <= MAX_SMALL_GRAM && self.set.response.is_none() { width * width } else { 0 };
        let zero = || {
            Ok(MarginSums {
                log_likelihood: 0.0,
                held_log_likelihood: 0.0,
                weight: 0.0,
                columns: zeros(len)?,
                dense_gram: zeros(gram_len)?,
            })
        };
        let cycles = (2 * self.set.equations()) as f64 * rows.cycles(problem).0;
        rows.fold(
            problem,
            Plan { cycles, sums: len, ..Plan::default() },
            zero,
            |block, [eta, score, weight, _], sums| {
                let mut split = Split::new(block, self.set);
                if let Some(response) = self.set.response {
                    let here = Softmax::new(block, &split, response, &self.coefficients)?;
                    sums.log_likelihood += here.sums.log_likelihood;
                    sums.held_log_likelihood += here.sums.held_log_likelihood;
                    sums.weight += here.sums.weight;
                    for (k, sums) in sums.columns.chunks_mut(3 * size).enumerate() {
                        add_margins(block, here.scores.column(k), here.weights.column(k), sums);
                    }
                    return Ok(());
                }
                block.centred_product(&self.coefficients, eta);
                block.add_offset(eta);
                let totals = split.derivatives(block, eta, score, weight);
                sums.log_likelihood += totals.log_likelihood;
                sums.held_log_likelihood += split.held_log_likelihood(problem.link, eta);
                sums.weight += totals.weight;
                add_margins(block, score, weight, &mut sums.columns);
                if gram_len > 0 {
                    let dense: Vec<_> = (0..width).map(|j| (block.dense.raw(j), block.dense.shifts[j])).collect();
                    add_small_gram(&dense, weight, &mut sums.dense_gram);
                }
                Ok(())
            },
        )
    }
}

fn add_margins(block: &Block, score: &[f64], weight: &[f64], sums: &mut [f64]) {
    let columns = sums.as_chunks_mut::<3>().0;
    let mut add =
        |j: usize, [a, b, c]: [f64; 3]| columns[j] = [columns[j][0] + a, columns[j][1] + b, columns[j][2] + c];
    for j in 0..block.dense.width() {
        add(j, shifted_margins(block.dense.raw(j), block.dense.shifts[j], score, weight));
    }
    block.for_each_sparse_entry(|i, j, x| add(j, [score[i] * x, weight[i] * x, weight[i] * x * x]));
}

/// `X'WX direction`, with the weights at `coefficients`.
#[derive(Serialize, Deserialize)]
pub struct HessianProduct {
    pub set: TrainingSet,
    pub coefficients: Vec<f64>,
    pub direction: Vec<f64>,
}

impl Pass for HessianProduct {
    type Sums = Vec<f64>;

    fn run(&self, problem: &Problem, rows: &Local) -> Result<Vec<f64>> {
        let cycles = (2 * self.set.equations() - 1) as f64 * rows.cycles(problem).0;
        let plan = Plan { cycles, sums: self.direction.len() - problem.design.size(), ..Plan::default() };
        let zero = || zeros(self.direction.len());
        rows.fold(problem, plan, zero, |block, [eta, score, weight, moves], sums| {
            let split = Split::new(block, self.set);
            if let Some(response) = self.set.response {
                let here = Softmax::new(block, &split, response, &self.coefficients)?;
                here.add_hessian_product(block, &self.direction, sums);
                return Ok(());
            }
            block.centred_product(&self.coefficients, eta);
            block.add_offset(eta);
            split.derivatives(block, eta, score, weight);
            block.centred_product(&self.direction, moves);
            for (moved, weight) in moves.iter_mut().zip(weight) {
                *moved *= *weight;
            }
            block.add_transposed_product(moves, sums);
            Ok(())
        })
    }
}
