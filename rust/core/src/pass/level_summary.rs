//! How a response's levels are spread over the rows, for a data summary.

use serde::{Deserialize, Serialize};

use crate::design::{Block, Problem, Stack};
use crate::kernel::inspect::mix;
use crate::workers::Merge;

/// Empty for a binary outcome.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LevelSummary {
    /// The weight of each level.
    pub totals: Vec<f64>,
    /// For each column of the categorical blocks, whether each level occurs in its rows.
    occurs: Vec<bool>,
}

impl LevelSummary {
    pub fn zero(Problem { design, outcome, .. }: &Problem) -> Self {
        let levels = outcome.levels.as_ref().map_or(0, |response| response.levels.len());
        let cells = design.size() - design.dense.len() - design.sparse;
        Self { totals: vec![0.0; levels], occurs: vec![false; cells * levels] }
    }

    /// Each row's level of the response, which is the block's last factor. None for a binary outcome.
    fn response<'a>(&self, block: &'a Block) -> Option<&'a [u32]> {
        block.levels.last().filter(|_| !self.totals.is_empty()).map(|levels| &levels[..])
    }

    /// Makes each row's key depend on its level, so that a column's hash says which values went with which outcomes.
    pub fn mix_into(&self, block: &Block, keys: &mut [u64]) {
        let Some(levels) = self.response(block) else { return };
        for (key, &level) in keys.iter_mut().zip(levels) {
            *key = mix(key.wrapping_add(level.into()));
        }
    }

    pub fn add(&mut self, block: &Block) {
        let Some(levels) = self.response(block) else { return };
        for (&level, weight) in levels.iter().zip(block.weights()) {
            self.totals[level as usize] += weight;
        }
        for cells in &block.cells {
            for (&column, &level) in cells.columns.iter().zip(levels) {
                self.occurs[(column as usize - block.dense.width()) * self.totals.len() + level as usize] = true;
            }
        }
    }

    /// How many levels occur in a column of the categorical blocks, counted from the first. None for a binary outcome.
    pub fn occurring(&self, cell: usize) -> Option<usize> {
        let occurs = self.occurs.chunks(self.totals.len().max(1)).nth(cell)?;
        Some(occurs.iter().filter(|&&occurs| occurs).count())
    }

    /// For each base column in turn, whether it is a dummy that separates each margin of its rows.
    pub fn separated_margins(&self, stack: &Stack) -> Vec<bool> {
        let Stack { family, base, .. } = stack;
        let mut separated = vec![false; base.size() * family.margins()];
        for (column, occurs) in (base.dense.len()..).zip(self.occurs.chunks(family.levels)) {
            // A baseline can run off only if the constant can make up for it.
            if base.is_indicator(column) && (base.positions[column].is_some() || !base.constant.is_empty()) {
                for margin in 0..family.margins() {
                    separated[column * family.margins() + margin] = family.is_separated(margin, occurs);
                }
            }
        }
        separated
    }
}

impl Merge for LevelSummary {
    fn merge(&mut self, other: Self) {
        self.totals.merge(other.totals);
        for (occurs, other) in self.occurs.iter_mut().zip(other.occurs) {
            *occurs |= other;
        }
    }
}
