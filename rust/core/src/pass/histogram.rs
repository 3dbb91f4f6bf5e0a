//! Successes and failures by the size of the linear predictor.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Local, Pass, Plan};
use crate::Result;
use crate::design::Problem;
use crate::kernel::link::{Counts, Curve, curve};
use crate::model::Model;
use crate::workers::Merge;

/// Bin `k` holds the values from `edges[k - 1]` up to but not including `edges[k]`. Rows with no value are left out.
#[derive(Serialize, Deserialize)]
pub struct Histogram {
    pub model: Arc<Model>,
    pub edges: Vec<f64>,
    /// The bins whose rows are wanted one by one. Empty means none.
    pub listed: Vec<bool>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Bin {
    pub rows: usize,
    pub successes: f64,
    pub failures: f64,
    /// Over the trials, the sums of the probability and of the value.
    pub expected: f64,
    pub total: f64,
}

impl Bin {
    pub fn weight(&self) -> f64 {
        self.successes + self.failures
    }
}

/// A value with its weight: positive for successes, negative for failures.
pub type Point = (f64, f64);

#[derive(Serialize, Deserialize)]
pub struct Binned {
    pub bins: Vec<Bin>,
    /// For each bin, runs of points in no order.
    pub points: Vec<Vec<Vec<Point>>>,
}

impl Merge for Binned {
    fn merge(&mut self, other: Self) {
        for (own, other) in self.bins.iter_mut().zip(other.bins) {
            own.rows += other.rows;
            own.successes += other.successes;
            own.failures += other.failures;
            own.expected += other.expected;
            own.total += other.total;
        }
        self.points
            .iter_mut()
            .zip(other.points)
            .for_each(|(own, other)| own.extend(other.into_iter().filter(|run| !run.is_empty())));
    }
}

/// Finds each value's bin. All the searches advance a level at a time, so that none waits for its own last comparison.
fn locate(tree: &[f64], values: &[f64], bins: &mut [usize]) {
    bins.fill(0);
    for level in (0..(tree.len() + 1).ilog2()).rev() {
        let half = 1 << level;
        bins.iter_mut().zip(values).for_each(|(bin, x)| *bin += half * usize::from(tree[*bin + half - 1] <= *x));
    }
}

impl Pass for Histogram {
    type Sums = Binned;

    fn run(&self, problem: &Problem, rows: &Local) -> Result<Binned> {
        let (scorer, count) = (self.model.scorer(problem, false), self.edges.len() + 1);
        // No value is at or above NaN, so it pads the edges to a complete tree.
        let mut tree = self.edges.clone();
        tree.resize(count.next_power_of_two() - 1, f64::NAN);
        let zero =
            || Ok(Binned { bins: vec![Bin::default(); count], points: vec![vec![Vec::new()]; self.listed.len()] });
        let sums = count * if self.listed.is_empty() { 5 } else { 100 };
        rows.fold(
            problem,
            Plan { cycles: 20.0, sums, ..Plan::default() },
            zero,
            |block, [eta, probability, ..], sums| {
                scorer.score(block, eta)?;
                curve(problem.link, Curve::Probability, eta, probability);
                let (Counts { success, failure }, mut places) = (block.counts(), vec![0; block.len]);
                locate(&tree, eta, &mut places);
                for (i, k) in places.into_iter().enumerate().filter(|place| !eta[place.0].is_nan()) {
                    let (bin, trials) = (&mut sums.bins[k], success[i] + failure[i]);
                    bin.rows += 1;
                    bin.successes += success[i];
                    bin.failures += failure[i];
                    bin.expected += trials * probability[i];
                    bin.total += trials * eta[i];
                    if self.listed.get(k) == Some(&true) {
                        let (run, value) = (&mut sums.points[k][0], eta[i] + 0.0);
                        if success[i] * failure[i] > 0.0 {
                            run.extend([(value, success[i]), (value, -failure[i])]);
                        } else {
                            run.push((value, success[i] - failure[i]));
                        }
                    }
                }
                Ok(())
            },
        )
    }
}
