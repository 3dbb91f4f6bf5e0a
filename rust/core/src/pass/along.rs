//! Differences of the score along a line, which tell how it bends there.

use serde::{Deserialize, Serialize};

use super::{Local, Pass, Plan};
use crate::Result;
use crate::design::Problem;
use crate::kernel::dense::add_multiple;
use crate::kernel::link::{Information, derivatives};
use crate::workers::Merge;

/// The scores at multiples of a working `step` from some `coefficients`, each times a factor.
#[derive(Serialize, Deserialize)]
pub struct Along {
    pub coefficients: Vec<f64>,
    pub step: Vec<f64>,
    /// The multiples, with their factors.
    pub terms: Vec<(f64, f64)>,
}

#[derive(Serialize, Deserialize)]
pub struct AlongSums {
    pub score: Vec<f64>,
    /// The sum of the rows' information at the coefficients themselves, if they are among the terms.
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
        let plan = Plan { cycles: 8.0 * self.terms.len() as f64, ..Plan::default() };
        rows.fold(problem, plan, zero, |block, [eta, score, weight, moves], sums| {
            block.linear_predictor(&coefficients, eta)?;
            block.product(&step, moves);
            let (mut total, mut reached) = (vec![0.0; eta.len()], 0.0);
            for &(length, factor) in &self.terms {
                add_multiple(eta, length - std::mem::replace(&mut reached, length), moves);
                let totals = derivatives(problem.link, Information::Observed, eta, block.counts(), score, weight);
                sums.weight += if length == 0.0 { totals.weight } else { 0.0 };
                add_multiple(&mut total, factor, score);
            }
            block.add_transposed_product(&total, &mut sums.score);
            Ok(())
        })
    }
}
