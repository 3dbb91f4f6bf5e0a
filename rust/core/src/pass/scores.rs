//! Sums that score predictions against outcomes: log-loss, Brier's score, and a Newton step of logistic recalibration.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Local, Pass, Plan};
use crate::Result;
use crate::design::Problem;
use crate::kernel::dense::{dot, sum};
use crate::kernel::inspect::all_finite;
use crate::kernel::link::{Counts, Curve, Information, Link, curve, derivatives};
use crate::predictor::Predictor;
use crate::workers::Merge;

/// About what one evaluation of a link costs for each row.
const LINK_CYCLES: f64 = 8.0;

#[derive(Serialize, Deserialize)]
pub struct Scores {
    pub predictor: Arc<Predictor>,
    /// Whether the log-likelihood and the squared errors are summed.
    pub losses: bool,
    /// Each an intercept `a` and a slope `b` of the model `logit P(y = 1) = a + b z`, for the predicted log odds `z`.
    pub lines: Vec<[f64; 2]>,
}

/// The log-likelihood of one line, with its derivatives in `a` and `b`.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct LineSums {
    pub log_likelihood: f64,
    pub score: [f64; 2],
    /// In `a` twice, in both, and in `b` twice.
    pub information: [f64; 3],
}

#[derive(Default, Serialize, Deserialize)]
pub struct ScoreSums {
    /// Those that have a prediction, and their trials.
    pub rows: usize,
    pub trials: f64,
    /// The trials whose outcome separation had ruled out.
    pub impossible: f64,
    /// Of the other trials.
    pub log_likelihood: f64,
    pub squared_error: f64,
    pub lines: Vec<LineSums>,
}

impl Merge for LineSums {
    fn merge(&mut self, other: Self) {
        self.log_likelihood += other.log_likelihood;
        crate::workers::add(&mut self.score, &other.score);
        crate::workers::add(&mut self.information, &other.information);
    }
}

impl Merge for ScoreSums {
    fn merge(&mut self, other: Self) {
        self.rows += other.rows;
        self.trials += other.trials;
        self.impossible += other.impossible;
        self.log_likelihood += other.log_likelihood;
        self.squared_error += other.squared_error;
        for (line, other) in self.lines.iter_mut().zip(other.lines) {
            line.merge(other);
        }
    }
}

impl LineSums {
    /// `counts` are the outcomes of the rows whose log odds are `z`. The rest is scratch.
    pub fn of([a, b]: [f64; 2], z: &[f64], counts: Counts, [eta, score, weight]: [&mut [f64]; 3]) -> Self {
        for (eta, z) in eta.iter_mut().zip(z) {
            *eta = a + b * z;
        }
        let totals = derivatives(Link::Logit, Information::Expected, eta, counts, score, weight);
        for (weight, z) in weight.iter_mut().zip(z) {
            *weight *= z;
        }
        Self {
            log_likelihood: totals.log_likelihood,
            score: [sum(score), dot(score, z)],
            information: [totals.weight, sum(weight), dot(weight, z)],
        }
    }
}

impl ScoreSums {
    /// Counts the rows whose linear predictor is not finite, and takes away their weight.
    fn set_aside(&mut self, eta: &mut [f64], [successes, failures]: [&mut [f64]; 2]) {
        for (i, eta) in eta.iter_mut().enumerate().filter(|(_, eta)| !eta.is_finite()) {
            let success = std::mem::take(&mut successes[i]);
            let failure = std::mem::take(&mut failures[i]);
            if eta.is_nan() {
                self.rows -= usize::from(success + failure > 0.0);
            } else {
                self.trials += success + failure;
                self.impossible += if *eta > 0.0 { failure } else { success };
            }
            *eta = 0.0;
        }
    }
}

impl Pass for Scores {
    type Sums = ScoreSums;

    fn run(&self, problem: &Problem, rows: &Local) -> Result<ScoreSums> {
        let scorer = self.predictor.scorer(problem, problem.outcome.drop_unseen, rows.workers);
        let plan = Plan { cycles: LINK_CYCLES * (2 + self.lines.len()) as f64, ..Plan::default() };
        let zero = || Ok(ScoreSums { lines: vec![LineSums::default(); self.lines.len()], ..ScoreSums::default() });
        rows.fold(problem, plan, zero, |block, [eta, z, first, second], sums| {
            scorer.score(block, eta)?;
            sums.rows += block.len;
            if !all_finite(eta) {
                sums.set_aside(eta, block.counts_mut());
            }
            let counts = block.counts();
            sums.trials += sum(counts.success) + sum(counts.failure);
            if self.losses {
                let totals = derivatives(problem.link, Information::Expected, eta, counts, first, second);
                sums.log_likelihood += totals.log_likelihood;
                curve(problem.link, Curve::Probability, eta, counts.prefetcher, first);
                for ((p, success), failure) in first.iter_mut().zip(counts.success).zip(counts.failure) {
                    *p = success * (1.0 - *p).powi(2) + failure * p.powi(2);
                }
                sums.squared_error += sum(first);
            }
            if problem.link == Link::Logit {
                z.copy_from_slice(eta);
            } else {
                curve(problem.link, Curve::Logit, eta, counts.prefetcher, z);
            }
            for (line, sums) in self.lines.iter().zip(&mut sums.lines) {
                sums.merge(LineSums::of(*line, z, counts, [eta, first, second]));
            }
            Ok(())
        })
    }
}
