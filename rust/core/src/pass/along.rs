//! How the score changes along a step.

use serde::{Deserialize, Serialize};

use super::{Local, Pass, Plan};
use crate::Result;
use crate::design::Problem;
use crate::kernel::dense::{add_multiple, add_products};
use crate::kernel::link::{Information, derivatives};
use crate::workers::Merge;

/// The information at some `coefficients` times a working `step`, which is the fall in the score that Newton's method
/// expects over it.
#[derive(Serialize, Deserialize)]
pub struct Along {
    pub coefficients: Vec<f64>,
    pub step: Vec<f64>,
    /// Takes off the true fall, which leaves what that method misses.
    pub bend: bool,
}

#[derive(Serialize, Deserialize)]
pub struct AlongSums {
    pub score: Vec<f64>,
    /// The sum of the rows' information at the coefficients.
    pub weight: f64,
}

impl Merge for AlongSums {
    fn merge(&mut self, other: Self) {
        self.score.merge(other.score);
        self.weight += other.weight;
    }
}

impl Pass for Along {
    type Sums = AlongSums;

    fn run(&self, problem: &Problem, rows: &Local) -> Result<AlongSums> {
        let [coefficients, step] = [&self.coefficients, &self.step].map(|vector| problem.basis.combination(vector));
        let zero = || Ok(AlongSums { score: vec![0.0; problem.basis.sums_len(&problem.design)], weight: 0.0 });
        let plan = Plan { cycles: 8.0, ..Plan::default() };
        rows.fold(problem, plan, zero, |block, [eta, score, weight, moves], sums| {
            block.linear_predictor(&coefficients, eta)?;
            block.product(&step, moves);
            let weigh = |eta: &[f64], score: &mut [f64], weight: &mut [f64]| {
                derivatives(problem.link, Information::Observed, eta, block.counts(), score, weight).weight
            };
            sums.weight += weigh(eta, score, weight);
            if self.bend {
                add_multiple(eta, 1.0, moves);
                // From here on, `score` holds the row's expected score at the far end.
                moves.iter_mut().for_each(|x| *x = -*x);
                add_products(score, weight, moves);
                weigh(eta, moves, weight);
                add_multiple(moves, -1.0, score);
            } else {
                moves.iter_mut().zip(&*weight).for_each(|(x, w)| *x *= w);
            }
            block.add_transposed_product(moves, &mut sums.score);
            Ok(())
        })
    }
}
