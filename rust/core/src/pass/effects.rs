//! Sums for average marginal effects, each with its gradient in the working coefficients.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Local, Pass, Plan};
use crate::design::{Block, Problem};
use crate::kernel::dense::dot;
use crate::kernel::link::{Counts, Curve, curve};
use crate::kernel::padded;
use crate::model::Model;
use crate::table::Expr;
use crate::workers::Merge;
use crate::{Error, Result};

/// The derivatives of the columns that hold one variable, each with its column; for a block of cells, its first column.
pub type Slope = Vec<(usize, Expr)>;

#[derive(Serialize, Deserialize)]
pub struct Effects {
    pub model: Arc<Model>,
    pub slopes: Vec<Slope>,
    /// Counterfactuals, each a list of factors with the level that every row is given.
    pub settings: Vec<Vec<(usize, u32)>>,
}

/// A sum over the trials. Its gradient is the sum of two parts, as [`Block::add_transposed_product`] lays it out and in
/// centred coordinates.
#[derive(Clone, Serialize, Deserialize)]
pub struct Effect {
    pub value: f64,
    pub working: Vec<f64>,
    pub centred: Vec<f64>,
}

#[derive(Serialize, Deserialize)]
pub struct EffectSums {
    pub trials: f64,
    /// The density, which serves every variable that enters linearly; then each slope; then each setting's probability.
    pub effects: Vec<Effect>,
}

impl Merge for EffectSums {
    fn merge(&mut self, other: Self) {
        self.trials += other.trials;
        for (own, other) in self.effects.iter_mut().zip(other.effects) {
            own.value += other.value;
            own.working.merge(other.working);
            own.centred.merge(other.centred);
        }
    }
}

/// Calls `visit` with each row of the block, the column that `column` stands for in it, and the derivative there.
fn for_each_derivative(block: &Block, slope: &Slope, mut visit: impl FnMut(usize, usize, f64)) -> Result<()> {
    let mut values = vec![0.0; padded(block.span.len())];
    for (column, expr) in slope {
        match block.evaluate(expr, &mut values) {
            // A column can be finite where its derivative is not, as a root is at zero. That slope has no average.
            Err(Error::NotFinite { .. }) => values.fill(f64::NAN),
            other => other?,
        }
        match block.problem().design.block_of(*column) {
            Some(k) => {
                block.cells[k].columns.iter().enumerate().for_each(|(i, &column)| visit(i, column as usize, values[i]))
            }
            None => (0..block.len).for_each(|i| visit(i, *column, values[i])),
        }
    }
    Ok(())
}

impl Pass for Effects {
    type Sums = EffectSums;

    fn run(&self, problem: &Problem, rows: &Local) -> Result<EffectSums> {
        let (scorer, centred) = (
            self.model.scorer(problem, true, rows.workers),
            problem.basis.working_to_centred(&self.model.coefficients),
        );
        let (len, count) = (problem.basis.sums_len(&problem.design), 1 + self.slopes.len() + self.settings.len());
        let effect = |k| Effect {
            value: 0.0,
            working: vec![0.0; len],
            centred: vec![0.0; if (1..=self.slopes.len()).contains(&k) { len } else { 0 }],
        };
        let zero = || Ok(EffectSums { trials: 0.0, effects: (0..count).map(effect).collect() });
        let plan = Plan { cycles: (count - 1) as f64 * rows.cycles(problem).0, sums: count * len, ..Plan::default() };
        rows.fold(problem, plan, zero, |block, [eta, level, rise, spare], sums| {
            let Counts { success, failure, .. } = block.counts();
            let trials: Vec<f64> = success.iter().zip(failure).map(|(a, b)| a + b).collect();
            sums.trials += trials.iter().sum::<f64>();
            // Adds a curve to the effect, and its derivative, left in `rise` and weighted, to the gradient.
            let mut add =
                |block: &Block, curves: [Curve; 2], level: &mut [f64], rise: &mut [f64], effect: &mut Effect| {
                    scorer.score(block, eta)?;
                    curve(problem.link, curves[0], eta, &block.dense.prefetcher, level);
                    curve(problem.link, curves[1], eta, &block.dense.prefetcher, rise);
                    rise.iter_mut().zip(&trials).for_each(|(x, trials)| *x *= trials);
                    effect.value += dot(level, &trials);
                    block.add_transposed_product(rise, &mut effect.working);
                    Ok(())
                };
            let mut effects = sums.effects.iter_mut();
            effects
                .next()
                .map(|density| add(block, [Curve::Density, Curve::Bend], level, rise, density))
                .transpose()?;
            for (slope, effect) in self.slopes.iter().zip(&mut effects) {
                spare.fill(0.0);
                for_each_derivative(block, slope, |i, column, derivative| {
                    let weighted = trials[i] * level[i] * derivative;
                    effect.value += weighted * centred[column];
                    effect.centred[column] += weighted;
                    spare[i] += rise[i] * derivative * centred[column];
                })?;
                block.add_transposed_product(spare, &mut effect.working);
            }
            let actual = if self.settings.is_empty() { Vec::new() } else { block.levels.clone() };
            for (setting, effect) in self.settings.iter().zip(effects) {
                setting.iter().for_each(|&(f, level)| block.levels[f].fill(level));
                block.derive();
                add(block, [Curve::Probability, Curve::Density], level, rise, effect)?;
                setting.iter().for_each(|&(f, _)| block.levels[f].clone_from(&actual[f]));
            }
            Ok(())
        })
    }
}
