//! How well a stacked model predicts the observed levels.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::margins::{response, weights};
use super::scorer::LevelScorer;
use crate::Result;
use crate::design::Problem;
use crate::pass::{Local, Pass, Plan};
use crate::predictor::Predictor;
use crate::workers::Merge;

/// Compares each row's level with its probabilities. A row for which the fit does not determine them is left out.
#[derive(Serialize, Deserialize)]
pub struct Confusion(pub Arc<Predictor>);

/// All but `rows` are weighted sums.
#[derive(Default, Serialize, Deserialize)]
pub struct ConfusionSums {
    pub rows: usize,
    /// For each observed level in turn, the rows in which each level is the most probable. The earlier wins a tie.
    pub table: Vec<f64>,
    pub log_loss: f64,
    /// Each row's squared errors, added over the levels (Brier, 1950).
    pub brier: f64,
}

impl Merge for ConfusionSums {
    fn merge(&mut self, other: Self) {
        self.rows += other.rows;
        self.table.merge(other.table);
        self.log_loss += other.log_loss;
        self.brier += other.brier;
    }
}

impl Pass for Confusion {
    type Sums = ConfusionSums;

    fn run(&self, problem: &Problem, rows: &Local) -> Result<ConfusionSums> {
        problem.require_response()?;
        let scorer = LevelScorer::new(problem, &self.0, problem.outcome.drop_unseen, rows.workers)?;
        let levels = scorer.stack.family.levels;
        let plan = Plan { cycles: 2.0 * rows.cycles(problem).0, sums: levels * levels, ..Plan::default() };
        let zero = || Ok(ConfusionSums { table: vec![0.0; levels * levels], ..ConfusionSums::default() });
        rows.fold(&problem.base(), plan, zero, |block, _, sums| {
            let probabilities = scorer.probabilities(block, scorer.finite_predictors(block)?)?.values;
            for (i, (&observed, weight)) in response(block).iter().zip(weights(block)).enumerate() {
                let observed = observed as usize;
                let of = |level: usize| probabilities.column(level)[i];
                let squares: f64 = (0..levels).map(|level| (of(level) - f64::from(level == observed)).powi(2)).sum();
                if squares.is_nan() {
                    continue;
                }
                let likeliest = (1..levels).fold(0, |best, level| if of(level) > of(best) { level } else { best });
                sums.rows += 1;
                sums.table[observed * levels + likeliest] += weight;
                sums.log_loss -= weight * of(observed).ln();
                sums.brier += weight * squares;
            }
            Ok(())
        })
    }
}
