//! Which of the columns that a design reads hold only zeros and ones.

use serde::{Deserialize, Serialize};

use crate::design::Block;
use crate::kernel::inspect::all_among;
use crate::kernel::padded;
use crate::table::Expr;
use crate::workers::Merge;

/// Most columns show another value in their first row, and are never looked at again.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct BinaryColumns {
    started: bool,
    /// The frame's columns that have held nothing else, ascending. Each has the dense column that copies it, if any.
    candidates: Vec<(usize, Option<usize>)>,
    /// For each column of a sparse matrix, whether it has held nothing else.
    sparse: Vec<bool>,
}

fn is_binary(x: f64) -> bool {
    x == 0.0 || x == 1.0
}

impl BinaryColumns {
    pub fn add(&mut self, block: &Block) {
        if !self.started {
            self.start(block);
        }
        self.candidates.retain(|&(column, dense)| match dense {
            Some(dense) => all_among(&block.dense.raw(dense)[..block.len], 0.0, 1.0),
            None => {
                let mut values = vec![0.0; padded(block.span.len())];
                block.evaluate(&Expr::Column(column), &mut values).is_ok() && all_among(&values[..block.len], 0.0, 1.0)
            }
        });
        let rows = &block.sparse;
        if self.sparse.contains(&true) && !all_among(&rows.values, 0.0, 1.0) {
            for (&j, &x) in rows.columns.iter().zip(&*rows.values) {
                self.sparse[j as usize] &= is_binary(x);
            }
        }
    }

    fn start(&mut self, block: &Block) {
        let design = &block.problem().design;
        let mut others = Vec::new();
        for (dense, expr) in design.dense.iter().enumerate() {
            match expr.column() {
                Some(column) if is_binary(block.dense.raw(dense)[0]) => self.candidates.push((column, Some(dense))),
                Some(_) => {}
                None => expr.list_columns(&mut others),
            }
        }
        let values = design.cells.iter().filter_map(|(_, cells)| cells.value.as_ref());
        let derived = design.factors.iter().map(|factor| &factor.source).filter(|source| source.column().is_none());
        for expr in values.chain(derived).chain(&design.offset) {
            expr.list_columns(&mut others);
        }
        self.candidates.extend(others.into_iter().filter(|&j| block.holds_numbers(j)).map(|column| (column, None)));
        self.candidates.sort_by_key(|&(column, _)| column);
        self.candidates.dedup_by_key(|&mut (column, _)| column);
        self.sparse = vec![true; design.sparse];
        self.started = true;
    }

    /// Their places in the frame or, for a sparse matrix, in that.
    pub fn found(&self) -> Vec<usize> {
        if self.sparse.is_empty() {
            return self.candidates.iter().map(|&(column, _)| column).collect();
        }
        (0..self.sparse.len()).filter(|&j| self.sparse[j]).collect()
    }
}

impl Merge for BinaryColumns {
    fn merge(&mut self, other: Self) {
        if !self.started {
            *self = other;
        } else if other.started {
            self.candidates
                .retain(|candidate| other.candidates.binary_search_by_key(&candidate.0, |entry| entry.0).is_ok());
            for (all_binary, other) in self.sparse.iter_mut().zip(other.sparse) {
                *all_binary &= other;
            }
        }
    }
}
