//! What standardising needs: each column's weighted mean and variance in some training sets.

use serde::{Deserialize, Serialize};

use super::{Split, TrainingSet};
use crate::Result;
use crate::design::{Block, Problem};
use crate::kernel::dense::sum;
use crate::kernel::inspect::mix;
use crate::kernel::margins::shifted_margins;
use crate::pass::summary::DataSummary;
use crate::pass::{Local, Pass, Plan};
use crate::workers::Merge;

/// A sparse matrix with more columns has no marginal effects, so nothing asks which of them are binary.
const MAX_BINARY_COLUMNS: usize = 1 << 14;

#[derive(Serialize, Deserialize)]
pub struct Moments {
    pub sets: Vec<TrainingSet>,
}

/// Weighted sums of `x - pilot`.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct ColumnMoments {
    /// For a dense column one of its values, so that little cancels and a constant has sums of exactly zero. For any
    /// other, its centre.
    pub pilot: f64,
    pub sum: f64,
    pub squares: f64,
    /// The sum with a pseudo-random number as each row's further weight. Copies of a column have the same.
    pub probe: f64,
}

#[derive(Serialize, Deserialize)]
pub struct SetMoments {
    pub successes: f64,
    pub failures: f64,
    /// The weight of each level of a multinomial response. All its rows count as failures.
    pub levels: Vec<f64>,
    /// The `probe` of a column of ones.
    pub probe: f64,
    pub held_weight: f64,
    /// The log-likelihood of the saturated model on the held-out rows, which is zero without trials.
    pub held_saturated: f64,
    pub columns: Vec<ColumnMoments>,
}

impl SetMoments {
    pub fn weight(&self) -> f64 {
        self.successes + self.failures
    }

    fn add(&mut self, block: &Block, split: &Split, probes: &[f64], [weights, probed]: [&mut [f64]; 2]) {
        for (&success, &failure) in split.held.success.iter().zip(&split.held.failure) {
            let trials = success + failure;
            self.held_weight += trials;
            if success > 0.0 && failure > 0.0 {
                self.held_saturated += success * (success / trials).ln() + failure * (failure / trials).ln();
            }
        }
        for i in 0..weights.len() {
            weights[i] = split.training.success[i] + split.training.failure[i];
            probed[i] = weights[i] * probes[i];
        }
        let Some(first) = weights.iter().position(|&weight| weight > 0.0) else { return };
        let is_first_block = self.weight() == 0.0;
        for (j, column) in self.columns[..block.dense.width()].iter_mut().enumerate() {
            let values = block.dense.raw(j);
            if is_first_block {
                column.pilot = values[first];
            }
            column.add(shifted_margins(values, column.pilot, probed, weights));
        }
        block.for_each_sparse_entry(|i, j, x| self.columns[j].add([probed[i] * x, weights[i] * x, weights[i] * x * x]));
        self.successes += sum(&split.training.success);
        self.failures += sum(&split.training.failure);
        self.probe += sum(probed);
    }
}

impl ColumnMoments {
    fn add(&mut self, [probe, sum, squares]: [f64; 3]) {
        self.probe += probe;
        self.sum += sum;
        self.squares += squares;
    }
}

impl Merge for SetMoments {
    fn merge(&mut self, other: Self) {
        let weight = other.weight();
        if self.weight() == 0.0 {
            self.columns = other.columns;
        } else if weight > 0.0 {
            for (column, more) in self.columns.iter_mut().zip(other.columns) {
                let shift = more.pilot - column.pilot;
                let squares = more.squares + shift * (2.0 * more.sum + shift * weight);
                column.add([more.probe + shift * other.probe, more.sum + shift * weight, squares]);
            }
        }
        self.successes += other.successes;
        self.failures += other.failures;
        self.levels.merge(other.levels);
        self.probe += other.probe;
        self.held_weight += other.held_weight;
        self.held_saturated += other.held_saturated;
    }
}

#[derive(Serialize, Deserialize)]
pub struct MomentSums {
    pub sets: Vec<SetMoments>,
    /// Of all the rows, with only the totals and the binary columns.
    pub summary: DataSummary,
}

impl Merge for MomentSums {
    fn merge(&mut self, other: Self) {
        self.summary.merge(other.summary);
        for (set, more) in self.sets.iter_mut().zip(other.sets) {
            set.merge(more);
        }
    }
}

impl Pass for Moments {
    type Sums = MomentSums;

    fn run(&self, problem: &Problem, rows: &Local) -> Result<Self::Sums> {
        let size = problem.design.size();
        let empty = |set: &TrainingSet| SetMoments {
            levels: vec![0.0; set.response.map_or(0, |response| response.levels)],
            successes: 0.0,
            failures: 0.0,
            probe: 0.0,
            held_weight: 0.0,
            held_saturated: 0.0,
            columns: problem.basis.centre.iter().map(|&pilot| ColumnMoments { pilot, ..Default::default() }).collect(),
        };
        let sets = self.sets.len();
        let plan =
            Plan { cycles: (3 * sets) as f64 * rows.cycles(problem).0, sums: 4 * sets * size, ..Plan::default() };
        let zero = || Ok(MomentSums { sets: self.sets.iter().map(empty).collect(), summary: DataSummary::default() });
        rows.fold(problem, plan, zero, |block, [probes, weights, probed, _], sums| {
            block.check()?;
            sums.summary.add_totals(block);
            if problem.design.sparse <= MAX_BINARY_COLUMNS {
                sums.summary.binary.add(block);
            }
            for (i, probe) in probes[..block.len].iter_mut().enumerate() {
                *probe = mix(!block.position(i)) as i64 as f64 / i64::MAX as f64;
            }
            let mut split = Split::default();
            for (&set, sums) in self.sets.iter().zip(&mut sums.sets) {
                split.divide(block, set);
                sums.add(block, &split, probes, [weights, probed]);
                if let Some(response) = set.response {
                    for (&level, weight) in block.levels[response.factor].iter().zip(&split.training.failure) {
                        sums.levels[level as usize] += weight;
                    }
                }
            }
            Ok(())
        })
    }
}
