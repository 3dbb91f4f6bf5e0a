//! The covariances between the scores of binary logits at several cuts of one ordered response.

use serde::{Deserialize, Serialize};

use super::{Local, Pass, Plan};
use crate::Result;
use crate::design::{GramSums, Problem};
use crate::kernel::gram::Precision;
use crate::kernel::link::Curve;
use crate::workers::Merge;

/// With `p_j` the probability of a level above cut `j`, sums `X' diag(w p_j (1 - p_l)) X` for each `j` and `l <= j`.
#[derive(Serialize, Deserialize)]
pub struct CutCovariances {
    /// The working coefficients of each cut, from the lowest.
    pub coefficients: Vec<Vec<f64>>,
}

#[derive(Serialize, Deserialize)]
pub struct CutSums(pub Vec<GramSums>);

impl Merge for CutSums {
    fn merge(&mut self, other: Self) {
        for (gram, other) in self.0.iter_mut().zip(other.0) {
            gram.merge(other);
        }
    }
}

impl Pass for CutCovariances {
    type Sums = CutSums;

    fn run(&self, problem: &Problem, rows: &Local) -> Result<CutSums> {
        let Problem { design, basis, link, .. } = problem;
        let cuts: Vec<_> = self.coefficients.iter().map(|cut| basis.combination(cut)).collect();
        let pairs = cuts.len() * (cuts.len() + 1) / 2;
        let zero =
            || (0..pairs).map(|_| GramSums::zeros(problem, Precision::Exact)).collect::<Result<_>>().map(CutSums);
        let (score_cycles, gram_cycles) = rows.cycles(problem);
        let cycles = cuts.len() as f64 * score_cycles + pairs as f64 * gram_cycles;
        let plan = Plan { gram: true, cycles, sums: pairs * design.size() * problem.pattern().head, ..Plan::default() };
        rows.fold(problem, plan, zero, |block, [eta, weights, ..], CutSums(sums)| {
            let mut sums = sums.iter_mut();
            let mut unused = vec![0.0; basis.sums_len(design)];
            let mut weighted_below: Vec<Vec<f64>> = Vec::new();
            for coefficients in &cuts {
                block.linear_predictor(coefficients, eta)?;
                let above = link.evaluate(Curve::Probability, eta);
                let below = link.evaluate(Curve::Probability, &eta.iter().map(|eta| -eta).collect::<Vec<_>>());
                let counts = block.counts();
                let trials = counts.success.iter().zip(counts.failure).map(|(success, failure)| success + failure);
                weighted_below.push(trials.zip(below).map(|(trials, below)| trials * below).collect());
                for (below, sums) in weighted_below.iter().zip(&mut sums) {
                    for ((weight, above), below) in weights.iter_mut().zip(&above).zip(below) {
                        *weight = above * below;
                    }
                    block.add_gram(weights, sums, weights, &mut unused)?;
                }
            }
            Ok(())
        })
    }
}
