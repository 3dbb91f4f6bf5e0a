//! What Newton's method misses of the gradient along a step.

use serde::{Deserialize, Serialize};

use super::{Local, Pass, Plan};
use crate::Result;
use crate::design::Problem;
use crate::kernel::dense::{add_multiple, add_products};
use crate::kernel::link::{Information, derivatives};
use crate::workers::Merge;

/// `g(b + d) - g(b) + H(b) d`, for working `coefficients` `b` and a `step` `d`.
#[derive(Serialize, Deserialize)]
pub struct Remainder {
    pub coefficients: Vec<f64>,
    pub step: Vec<f64>,
}

#[derive(Serialize, Deserialize)]
pub struct RemainderSums {
    pub gradient: Vec<f64>,
    /// The sum of the rows' information at the coefficients.
    pub weight: f64,
}

impl Merge for RemainderSums {
    fn merge(&mut self, other: Self) {
        self.gradient.merge(other.gradient);
        self.weight += other.weight;
    }
}

impl Pass for Remainder {
    type Sums = RemainderSums;

    fn run(&self, problem: &Problem, rows: &Local) -> Result<RemainderSums> {
        let coefficients = problem.basis.combination(&self.coefficients);
        let step = problem.basis.combination(&self.step);
        let zero = || Ok(RemainderSums { gradient: vec![0.0; problem.basis.sums_len(&problem.design)], weight: 0.0 });
        let plan = Plan { cycles: 8.0, ..Plan::default() };
        rows.fold(problem, plan, zero, |block, [eta, expected, weight, moves], sums| {
            block.linear_predictor(&coefficients, eta)?;
            block.product(&step, moves);
            let totals = derivatives(problem.link, Information::Observed, eta, block.counts(), expected, weight);
            sums.weight += totals.weight;

            // The score that Newton's method expects at the far end: score - weight * move.
            add_multiple(eta, 1.0, moves);
            for change in moves.iter_mut() {
                *change = -*change;
            }
            add_products(expected, weight, moves);

            let missed = moves;
            derivatives(problem.link, Information::Observed, eta, block.counts(), missed, weight);
            add_multiple(missed, -1.0, expected);
            block.add_transposed_product(missed, &mut sums.gradient);
            Ok(())
        })
    }
}
