//! The design matrix, described once and built a block of rows at a time.
//!
//! *Storage columns* are grouped by how they are held: dense columns, then categorical blocks, then a sparse matrix.
//! A categorical block is the dummies of some factors, perhaps times a number, held as one column index for each row.
//! Its last column, the *reference column*, takes the rows at a baseline and is no coefficient. Vectors in this crate
//! are indexed by storage column; callers see coefficients in term order.

mod basis;
mod block;
mod directions;
mod effects;
mod form;
mod gram;
mod joints;
mod matrix_products;
mod outcome;
mod problem;
mod products;
mod reader;
mod scenario;
mod sparse_columns;
mod stack;

use std::ops::Range;
use std::sync::Arc;

pub use basis::{Basis, Combination, Shifter};
pub use block::Block;
pub use directions::{Directions, Projector};
pub use effects::{Direction, Effect, EffectLimits, Effects, FittedEffects, Partition};
pub use form::Form;
pub use gram::GramSums;
pub use joints::Joints;
pub use problem::{Exclusion, Outcome, Problem};
pub use reader::Reader;
pub use scenario::{Adjustment, Level, Scenario};
use serde::{Deserialize, Serialize};
pub use stack::Stack;

use crate::linalg::{Pattern, Sparse};
pub use crate::names::CoefficientIndex;
use crate::table::{Expr, Label};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Factor {
    pub source: Expr,
    /// The baseline comes first.
    pub levels: Vec<Label>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CategoricalBlock {
    /// Each factor's index, and whether its baseline is left out. The first varies fastest.
    pub factors: Vec<(usize, bool)>,
    pub value: Option<Expr>,
    /// The coefficient of each cell.
    pub positions: Vec<CoefficientIndex>,
}

/// A design as the caller writes it. Every coefficient's position must appear once.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Blueprint {
    pub dense: Vec<(CoefficientIndex, Expr)>,
    pub cells: Vec<CategoricalBlock>,
    /// The columns of the frame's sparse matrix, which come last and exclude cells.
    pub sparse: usize,
    pub factors: Vec<Factor>,
    pub offset: Option<Expr>,
    /// Whether the columns are those of a matrix, which only their values identify.
    pub anonymous: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Design {
    pub dense: Vec<Expr>,
    /// Each block with its first column; the widest is last.
    pub cells: Vec<(usize, CategoricalBlock)>,
    /// The small blocks that the passes take together.
    pub joints: Joints,
    pub sparse: usize,
    pub factors: Vec<Factor>,
    pub offset: Option<Expr>,
    /// Whether the columns are those of a matrix, which only their values identify.
    pub anonymous: bool,
    /// The coefficient in each column; none for a reference column.
    pub positions: Vec<Option<CoefficientIndex>>,
    /// The column of each coefficient.
    pub columns: Vec<usize>,
    /// Columns whose columns add up to one: the intercept, or a full set of dummies. May be empty.
    pub constant: Range<usize>,
    /// Absorbed effects, once they are fitted. They are part of every linear predictor, like the offset.
    pub effects: Option<Arc<FittedEffects>>,
    /// For a model with several linear predictors. Its constants are those of the base design.
    pub stack: Option<Arc<Stack>>,
}

impl From<Blueprint> for Design {
    fn from(Blueprint { dense, mut cells, sparse, factors, offset, anonymous }: Blueprint) -> Self {
        let (mut positions, dense): (Vec<_>, Vec<_>) =
            dense.into_iter().map(|(position, expr)| (Some(position), expr)).unzip();
        cells.sort_by_key(|block| block.positions.len());
        let place = |block: CategoricalBlock| {
            let first = positions.len();
            positions.extend(block.positions.iter().copied().map(Some).chain([None]));
            (first, block)
        };
        let cells: Vec<_> = cells.into_iter().map(place).collect();
        positions.extend((dense.len()..dense.len() + sparse).map(CoefficientIndex).map(Some));
        let mut columns = vec![0; positions.len() - cells.len()];
        for (column, index) in positions.iter().enumerate() {
            if let Some(CoefficientIndex(index)) = index {
                columns[*index] = column;
            }
        }
        let intercept = dense.iter().position(|expr| *expr == Expr::Number(1.0)).map(|column| column..column + 1);
        let full =
            cells.iter().filter(|(_, block)| block.value.is_none() && block.factors.iter().all(|factor| !factor.1));
        let dummies = full
            .min_by_key(|(_, block)| block.positions.last())
            .map(|(first, block)| *first..first + block.positions.len());
        let constant = intercept.or(dummies).unwrap_or(0..0);
        Self {
            joints: Joints::new(&cells, positions.len()),
            dense,
            cells,
            sparse,
            factors,
            offset,
            anonymous,
            positions,
            columns,
            effects: None,
            constant,
            stack: None,
        }
    }
}

impl Design {
    /// The number of columns.
    pub fn size(&self) -> usize {
        self.positions.len()
    }

    /// Every coefficient, in term order.
    pub fn indices(&self) -> impl Iterator<Item = CoefficientIndex> + use<> {
        (0..self.columns.len()).map(CoefficientIndex)
    }

    /// The storage column of a coefficient.
    pub fn column(&self, index: CoefficientIndex) -> usize {
        self.columns[index.0]
    }

    /// The number of levels of the absorbed effects.
    pub fn absorbed_levels(&self) -> usize {
        self.effects.as_ref().map_or(0, |fitted| fitted.values.len())
    }

    /// The columns before the widest block of cells.
    pub fn head(&self) -> usize {
        self.cells.last().map_or(self.size(), |block| block.0)
    }

    /// The entries of `X'WX` that can be other than zero. The last blocks that have the same cells are its layers.
    pub fn pattern(&self) -> Pattern {
        let Some((_, widest)) = self.cells.last() else { return Pattern::dense(self.size()) };
        let alike = self.cells.iter().rev().take_while(|(_, block)| block.factors == widest.factors);
        // A narrow block may be in a joint, and costs little in the head.
        let layers = if widest.positions.len() < joints::MAX_COMBINATIONS { 1 } else { alike.count() };
        Pattern { size: self.size(), head: self.cells[self.cells.len() - layers].0, layers }
    }

    /// Whether there are no categorical or sparse columns.
    pub fn is_dense(&self) -> bool {
        self.dense.len() == self.size()
    }

    pub fn has_intercept(&self) -> bool {
        !self.constant.is_empty() && self.constant.start < self.dense.len()
    }

    pub fn reference_columns(&self) -> Vec<bool> {
        self.positions.iter().map(Option::is_none).collect()
    }

    /// The index of the block of cells that holds `column`.
    pub fn block_of(&self, column: usize) -> Option<usize> {
        self.cells.iter().rposition(|block| block.0 <= column)
    }

    /// Whether the column holds only zeros and ones by construction.
    pub fn is_indicator(&self, column: usize) -> bool {
        if let Some(stack) = &self.stack {
            return stack.base.is_indicator(stack.sources[column]);
        }
        self.constant.contains(&column) || self.block_of(column).is_some_and(|k| self.cells[k].1.value.is_none())
    }

    /// For block `k` of numbers by cell, the block of dummies of the same factors, if that and the constant come first.
    pub fn twin(&self, k: usize) -> Option<usize> {
        let block = &self.cells[k].1;
        let last = self.constant.clone().filter_map(|column| self.positions[column]).max()?;
        let alike = |other: &CategoricalBlock| match (&block.factors[..], &other.factors[..]) {
            ([a], [b]) => a.0 == b.0,
            (a, b) => a == b,
        };
        let first = block.positions.iter().min().filter(|&&first| block.value.is_some() && last < first);
        self.cells
            .iter()
            .position(|(_, other)| other.value.is_none() && alike(other) && other.positions.iter().max() < first)
    }

    /// Columns and weights that add up to the dummy of the cell in `column`, given its block `k` and the block's
    /// `twin`.
    pub fn dummy(&self, column: usize, k: usize, twin: usize) -> Vec<(usize, f64)> {
        let (block_first, block) = &self.cells[k];
        let (first, other) = &self.cells[twin];
        let level = column - block_first + usize::from(block.factors[0].1);
        match level.checked_sub(usize::from(other.factors[0].1)) {
            Some(cell) => vec![(first + cell, 1.0)],
            None => {
                let others = (*first..first + other.positions.len()).map(|column| (column, -1.0));
                self.constant.clone().map(|column| (column, 1.0)).chain(others).collect()
            }
        }
    }

    pub fn to_columns(&self, by_position: &[f64]) -> Vec<f64> {
        self.positions.iter().map(|position| position.map_or(0.0, |index| by_position[index.0])).collect()
    }

    pub fn to_positions(&self, by_column: &[f64]) -> Vec<f64> {
        self.columns.iter().map(|&column| by_column[column]).collect()
    }

    pub fn sparse_to_columns(&self, by_position: &Sparse) -> Sparse {
        by_position.iter().map(|(position, value)| (self.columns[position], value)).collect()
    }

    pub fn sparse_to_positions(&self, by_column: &Sparse) -> Sparse {
        by_column.iter().filter_map(|(column, value)| Some((self.positions[column]?.0, value))).collect()
    }

    /// About how many cycles a row costs in a pass for the score, and how many more for `X'WX`, given the entries in a
    /// row of the sparse matrix. These steer choices of method, so they depend on the shape alone.
    pub fn cycles(&self, entries: f64) -> (f64, f64) {
        if let Some(stack) = &self.stack {
            return stack.cycles(entries);
        }
        let dense = self.dense.len() as f64;
        let cells = self.joints.blocks() as f64;
        let reading = self.dense.iter().map(Expr::size).sum::<usize>() as f64;
        let score = 8.0 + 1.2 * reading + 4.0 * cells + 2.5 * entries;
        (score, dense * dense / 28.0 + cells * (dense / 2.0 + 2.0 + cells) + entries * (10.0 + entries))
    }
}
