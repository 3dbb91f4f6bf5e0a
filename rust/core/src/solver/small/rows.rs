//! The rows of a small problem as one centred matrix, with a dense column for each coefficient.
//!
//! With few levels, products with written-out dummies cost less than sums by cell, which go a row at a time.

use std::mem::swap;
use std::ops::Range;

use crate::design::{Block, Design, Reader};
use crate::kernel::inspect::all_finite;
use crate::kernel::link::Counts;
use crate::kernel::small::{centre, indicate, is_apart, is_separated};
use crate::kernel::{Columns, Panel};
use crate::pass::summary::{DataSummary, Support, level_keys, middle};
use crate::{Error, Result};

/// Stricter than what makes the general solver look twice: a column's spread against its size, and that spread itself.
const MIN_SPREAD: f64 = 1e-6;
const MAGNITUDES: Range<f64> = 1e-100..1e100;
/// A linear predictor this far from zero has its sign beyond any doubt from rounding.
const CLEAR_MARGIN: f64 = 1e-2;

/// The storage column of each column of the matrix: all but the reference columns.
pub fn storage_columns(design: &Design) -> Vec<usize> {
    (0..design.size()).filter(|&column| design.positions[column].is_some()).collect()
}

/// Room for one span of rows after another.
pub struct SmallRows<'a> {
    block: Block<'a>,
    level_keys: Vec<Vec<u64>>,
    scratch: Panel,
    pub summary: DataSummary,
    pub matrix: Columns<'a>,
    /// Of the dense columns.
    pub centres: Vec<f64>,
    /// Of each column of the matrix.
    pub max_abs: Vec<f64>,
}

impl<'a> SmallRows<'a> {
    pub fn new(reader: &'a Reader<'a>, capacity: usize) -> Result<Self> {
        let design = &reader.problem.design;
        let width = design.columns.len();
        let mut matrix = Columns::new(capacity, &vec![0.0; width])?;
        matrix.panel.column_mut(0).fill(1.0);
        Ok(Self {
            block: Block::new(reader, capacity)?,
            level_keys: level_keys(reader.problem),
            scratch: Panel::new(capacity, 1)?,
            summary: DataSummary::zero(reader.problem),
            matrix,
            centres: vec![0.0; design.dense.len()],
            max_abs: vec![1.0; width],
        })
    }

    pub fn design(&self) -> &'a Design {
        &self.block.problem().design
    }

    pub fn counts(&self) -> Counts<'_> {
        Counts { prefetcher: &self.matrix.prefetcher, ..self.block.counts() }
    }

    /// Reads and summarises the used rows, and returns their number. None if there are none, or one has a fault.
    pub fn read(&mut self, span: Range<usize>) -> Option<usize> {
        // The block lists the rows that follow, and the kernels that work on the matrix fetch them.
        swap(&mut self.block.dense.prefetcher, &mut self.matrix.prefetcher);
        let outcome = self.block.read(span.clone(), span.end);
        swap(&mut self.block.dense.prefetcher, &mut self.matrix.prefetcher);
        outcome.ok().filter(|()| self.block.len > 0)?;
        self.scratch.resize(self.block.len);
        self.summary.renew();
        self.summary.add(&self.block, &self.level_keys, self.scratch.column_mut(0));
        Some(self.block.len)
    }

    pub fn are_finite(&self) -> bool {
        (0..self.centres.len()).all(|column| all_finite(self.raw(column)))
    }

    /// Writes the matrix, unless a column is out of the ordinary.
    pub fn write_matrix(&mut self) -> Option<()> {
        let design = self.design();
        // A level that is absent or has one outcome has no finite coefficient.
        if (design.dense.len()..design.size()).any(|column| self.summary.support(column) != Support::TwoSided) {
            return None;
        }
        self.matrix.panel.resize(self.block.len);
        for column in 1..design.dense.len() {
            let middle = middle(self.raw(column));
            let max_abs = self.summary.max_abs(column, middle);
            if !(MAGNITUDES.contains(&max_abs) && max_abs >= MIN_SPREAD * middle.abs()) {
                return None;
            }
            self.centres[column] = middle;
            self.max_abs[column] = max_abs;
            centre(self.block.dense.raw(column), middle, self.matrix.panel.column_mut(column));
        }
        let mut place = design.dense.len();
        for ((first, block), rows) in design.cells.iter().zip(&self.block.cells) {
            for column in *first..first + block.positions.len() {
                indicate(&rows.columns, column as u32, self.matrix.panel.column_mut(place));
                place += 1;
            }
        }
        Some(())
    }

    /// Whether a linear predictor puts every row on the side of its outcome, which proves complete separation
    /// (Albert and Anderson, 1984).
    pub fn are_separated_by(&self, eta: &[f64]) -> bool {
        let Counts { success, failure, .. } = self.counts();
        is_separated(eta, success, failure, CLEAR_MARGIN)
    }

    /// Names the first number that separates alone. No factor does, since each of its levels has both outcomes.
    pub fn complete_separation(&self) -> Error {
        let Counts { success, failure, .. } = self.counts();
        let separates = |&column: &usize| is_apart(self.block.dense.raw(column), success, failure);
        let dense = &self.design().dense;
        Error::Separation { expr: (1..dense.len()).find(separates).map(|column| dense[column].clone()) }
    }

    fn raw(&self, column: usize) -> &[f64] {
        &self.block.dense.raw(column)[..self.block.len]
    }
}
