//! What a solver that holds no matrix asks for: the Hessian's diagonal, and its product with a vector.

use serde::{Deserialize, Serialize};

use super::{Split, TrainingSet};
use crate::Result;
use crate::design::Problem;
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
        let len = 3 * problem.design.size();
        let coefficients = problem.basis.combination(&self.coefficients);
        let width = problem.design.dense.len();
        let gram_len = if width <= MAX_SMALL_GRAM { width * width } else { 0 };
        let zero = || {
            Ok(MarginSums {
                log_likelihood: 0.0,
                held_log_likelihood: 0.0,
                weight: 0.0,
                columns: zeros(len)?,
                dense_gram: zeros(gram_len)?,
            })
        };
        let plan = Plan { cycles: 2.0 * rows.cycles(problem).0, sums: len, ..Plan::default() };
        rows.fold(problem, plan, zero, |block, [eta, score, weight, _], sums| {
            block.linear_predictor(&coefficients, eta)?;
            let mut split = Split::new(block, self.set);
            let totals = split.derivatives(block, eta, score, weight);
            sums.log_likelihood += totals.log_likelihood;
            sums.held_log_likelihood += split.held_log_likelihood(problem.link, eta);
            sums.weight += totals.weight;
            let columns = sums.columns.as_chunks_mut::<3>().0;
            let mut add = |j: usize, more: [f64; 3]| columns[j] = std::array::from_fn(|k| columns[j][k] + more[k]);
            for j in 0..block.dense.width() {
                add(j, shifted_margins(block.dense.raw(j), block.dense.shifts[j], score, weight));
            }
            block.for_each_sparse_entry(|i, j, x| add(j, [score[i] * x, weight[i] * x, weight[i] * x * x]));
            if gram_len > 0 {
                let dense: Vec<_> = (0..width).map(|j| (block.dense.raw(j), block.dense.shifts[j])).collect();
                add_small_gram(&dense, weight, &mut sums.dense_gram);
            }
            Ok(())
        })
    }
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
        let coefficients = problem.basis.combination(&self.coefficients);
        let plan = Plan { cycles: rows.cycles(problem).0, ..Plan::default() };
        rows.fold(
            problem,
            plan,
            || zeros(problem.design.size()),
            |block, [eta, score, weight, moves], sums| {
                block.linear_predictor(&coefficients, eta)?;
                Split::new(block, self.set).derivatives(block, eta, score, weight);
                block.centred_product(&self.direction, moves);
                for (moved, weight) in moves.iter_mut().zip(weight) {
                    *moved *= *weight;
                }
                block.add_transposed_product(moves, sums);
                Ok(())
            },
        )
    }
}
