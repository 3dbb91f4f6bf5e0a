//! Which fold each row is in, and a block's outcomes split into training rows and held-out rows.

use serde::{Deserialize, Serialize};

use crate::design::Block;
use crate::kernel::inspect::mix;
use crate::kernel::link::{Counts, Information, Link, Totals, derivatives};
use crate::kernel::{Prefetcher, padded};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Folds {
    /// Each run of `count` consecutive rows of the source is dealt to the folds in turn, from one chosen at random.
    Drawn { count: u32, seed: u64 },
    /// The levels of this factor of the design, which need not be in any term.
    Levels(usize),
}

impl Folds {
    /// The fold of each of the block's rows.
    pub fn assign(self, block: &Block, folds: &mut Vec<u32>) {
        folds.clear();
        let (count, seed) = match self {
            Self::Levels(factor) => return folds.extend(&block.levels[factor]),
            Self::Drawn { count, seed } => (u64::from(count), mix(seed)),
        };
        let mut run = 0..0;
        let mut first_fold = 0;
        for i in 0..block.len {
            let position = block.position(i);
            if !run.contains(&position) {
                let index = position / count;
                run = index * count..(index + 1) * count;
                first_fold = mix(seed ^ mix(index)) % count;
            }
            let fold = first_fold + position - run.start;
            folds.push(if fold < count { fold } else { fold - count } as u32);
        }
    }
}

/// A multinomial outcome: the levels of this factor of the design.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Response {
    pub factor: usize,
    pub levels: usize,
}

/// All the rows, or all but one fold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TrainingSet {
    pub held_out: Option<(Folds, u32)>,
    /// None for successes and failures.
    pub response: Option<Response>,
}

impl TrainingSet {
    /// The linear predictors of a row, each with a coefficient for every column.
    pub fn equations(self) -> usize {
        self.response.map_or(1, |response| response.levels)
    }
}

/// Weighted successes and failures, padded with zeros.
#[derive(Default)]
pub struct Outcomes {
    pub success: Vec<f64>,
    pub failure: Vec<f64>,
}

impl Outcomes {
    fn counts<'a>(&'a self, single: bool, prefetcher: &'a Prefetcher) -> Counts<'a> {
        Counts { success: &self.success, failure: &self.failure, single, prefetcher }
    }
}

/// One block's outcomes. It is made anew for each block, and then divided for one training set after another.
#[derive(Default)]
pub struct Split {
    folds: Vec<u32>,
    /// For every row of the block, and zero on those that are held out.
    pub training: Outcomes,
    /// For the `held_rows` alone.
    pub held: Outcomes,
    held_rows: Vec<usize>,
    single: bool,
    /// The linear predictors of the held-out rows, and room for their derivatives.
    scratch: [Vec<f64>; 3],
}

impl Split {
    pub fn new(block: &Block, set: TrainingSet) -> Self {
        let mut split = Self::default();
        split.divide(block, set);
        split
    }

    pub fn divide(&mut self, block: &Block, set: TrainingSet) {
        self.held_rows.clear();
        if let Some((folds, held_out)) = set.held_out {
            if self.folds.is_empty() {
                folds.assign(block, &mut self.folds);
            }
            self.held_rows.extend((0..block.len).filter(|&i| self.folds[i] == held_out));
        }
        let counts = block.counts();
        self.single = counts.single;
        let sides = [
            (counts.success, &mut self.training.success, &mut self.held.success),
            (counts.failure, &mut self.training.failure, &mut self.held.failure),
        ];
        for (all, training, held) in sides {
            all.clone_into(training);
            held.clear();
            held.extend(self.held_rows.iter().map(|&i| std::mem::take(&mut training[i])));
            held.resize(padded(held.len()), 0.0);
        }
        for scratch in &mut self.scratch {
            scratch.resize(padded(self.held_rows.len()), 0.0);
        }
    }

    /// Each training row's score and observed information. Both are zero on the held-out rows.
    pub fn derivatives(&self, block: &Block, eta: &[f64], score: &mut [f64], weight: &mut [f64]) -> Totals {
        let counts = self.training.counts(self.single, &block.dense.prefetcher);
        derivatives(block.problem().link, Information::Observed, eta, counts, score, weight)
    }

    /// The log-likelihood of the held-out rows, given the linear predictor of the whole block.
    pub fn held_log_likelihood(&mut self, link: Link, eta: &[f64]) -> f64 {
        if self.held_rows.is_empty() {
            return 0.0;
        }
        let [held_eta, score, weight] = &mut self.scratch;
        for (held_eta, &i) in held_eta.iter_mut().zip(&self.held_rows) {
            *held_eta = eta[i];
        }
        let prefetcher = Prefetcher::default();
        let counts = self.held.counts(self.single, &prefetcher);
        derivatives(link, Information::Observed, held_eta, counts, score, weight).log_likelihood
    }
}
