//! A symmetric matrix stored whole, such as a covariance.

use std::ops::Range;

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};
use serde::{Deserialize, Serialize};

use super::Sparse;
use super::cholesky::Cholesky;
use super::sparse::CANCELLED;
use crate::Result;
use crate::kernel::dense::dot;
use crate::kernel::zeros;
use crate::workers::{self, Merge};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Square {
    pub size: usize,
    pub values: Vec<f64>,
}

/// The columns that one thread takes of a product. It is fixed, so that the bits do not depend on the threads.
pub(super) const PANEL: usize = 96;

/// Visits panels of a square matrix's `columns`, each from its diagonal down.
pub(super) fn for_each_panel(columns: &mut [f64], size: usize, visit: impl Fn(usize, MatMut<f64>) + Sync + Send) {
    workers::map(columns.chunks_mut((PANEL * size).max(1)).enumerate(), |(k, panel)| {
        let first = k * PANEL;
        let width = panel.len() / size;
        visit(first, MatMut::from_column_major_slice_mut(panel, size, width).get_mut(first.., ..));
    });
}

/// Visits strips of `matrix`, each with its first row.
pub(super) fn for_each_strip(mut matrix: MatMut<f64>, visit: impl Fn(usize, MatMut<f64>) + Sync + Send) {
    let mut strips = Vec::new();
    for first in (0..matrix.nrows()).step_by(PANEL) {
        let rows = matrix.nrows().min(PANEL);
        let (strip, rest) = matrix.split_at_row_mut(rows);
        strips.push((first, strip));
        matrix = rest;
    }
    workers::map(strips, |(first, strip)| visit(first, strip));
}

/// `a * b`, column-major. Some columns of `b` are zero outside their `rows`.
pub(super) fn product(
    a: MatRef<f64>,
    b: MatRef<f64>,
    rows: impl Fn(Range<usize>) -> Range<usize> + Sync + Send,
) -> Result<Vec<f64>> {
    let height = a.nrows();
    let mut out = zeros(height * b.ncols())?;
    workers::map(out.chunks_mut((PANEL * height).max(1)).enumerate(), |(k, out)| {
        let columns = k * PANEL..k * PANEL + out.len() / height;
        let out = MatMut::from_column_major_slice_mut(out, height, columns.len());
        let rows = rows(columns.clone());
        matmul(out, Accum::Replace, a.get(.., rows.clone()), b.get(rows, columns), 1.0, Par::Seq);
    });
    Ok(out)
}

impl Square {
    pub fn zeros(size: usize) -> Result<Self> {
        Ok(Self { size, values: zeros(size * size)? })
    }

    /// Fills each row, in parallel.
    pub fn from_rows(size: usize, fill: impl Fn(usize, &mut [f64]) + Sync + Send) -> Result<Self> {
        let mut square = Self::zeros(size)?;
        workers::map(square.values.chunks_mut((PANEL * size).max(1)).enumerate(), |(k, rows)| {
            for (i, row) in rows.chunks_mut(size).enumerate() {
                fill(k * PANEL + i, row);
            }
        });
        Ok(square)
    }

    /// `X'X` for the first `size` columns of a row-major `X` with rows of `width`.
    pub fn from_outer_products(size: usize, rows: &[f64], width: usize) -> Result<Self> {
        let columns = MatRef::from_column_major_slice(rows, width, rows.len() / width).subrows(0, size);
        Ok(Self { size, values: product(columns, columns.transpose(), |_| 0..columns.ncols())? })
    }

    /// Adds `factor * other` to as many leading rows and columns as it has.
    pub fn add_leading(&mut self, factor: f64, other: &Self) {
        for i in 0..other.size {
            for (total, x) in self.values[i * self.size..].iter_mut().zip(other.row(i)) {
                *total += factor * x;
            }
        }
    }

    /// Whether no eigenvalue is negative beyond rounding, on the scale of the diagonal.
    pub fn is_semidefinite(&self) -> bool {
        let mut values = self.values.clone();
        for entry in values.iter_mut().step_by(self.size + 1) {
            *entry = if *entry == 0.0 { 1.0 } else { *entry * (1.0 + CANCELLED) };
        }
        !Cholesky::new(values, &vec![0.0; self.size]).skipped.contains(&true)
    }

    /// Copies the upper triangle over the lower.
    pub fn mirror(&mut self) {
        let size = self.size;
        if size <= 32 {
            for i in 0..size {
                for j in 0..i {
                    self.values[i * size + j] = self.values[j * size + i];
                }
            }
            return;
        }
        let rows = self.values.chunks_mut(size).enumerate().map(|(i, row)| row.split_at_mut(i));
        let (mut lower, upper): (Vec<&mut [f64]>, Vec<&mut [f64]>) = rows.unzip();
        workers::map(lower.chunks_mut(32), |rows| {
            for (j, column) in upper.iter().enumerate().take(rows[rows.len() - 1].len()) {
                for row in rows.iter_mut().filter(|row| j < row.len()) {
                    row[j] = column[row.len() - j];
                }
            }
        });
    }

    #[inline]
    pub fn row(&self, i: usize) -> &[f64] {
        &self.values[i * self.size..][..self.size]
    }

    pub fn times(&self, vector: &[f64]) -> Vec<f64> {
        (0..self.size).map(|i| dot(self.row(i), vector)).collect()
    }

    /// `a' M b`.
    pub fn between(&self, a: &Sparse, b: &Sparse) -> f64 {
        a.between(b, |i, j| self.values[i * self.size + j])
    }

    /// `factor * B * filling * B` for `B = unit * self`, exactly symmetric. It is taken as `L (L' filling L) L'` for
    /// `B = L L'`, since the plain product would lose twice the digits on nearly dependent columns.
    pub fn sandwich(&self, unit: f64, filling: Self, factor: f64) -> Result<Self> {
        let size = self.size;
        let mut values = filling.values;
        let mut copy = zeros(size * size)?;
        for (to, x) in copy.iter_mut().zip(&self.values) {
            *to = unit * x;
        }
        let lower = Cholesky::new(copy, &vec![0.0; size]).into_lower();
        let root = MatRef::from_column_major_slice(&lower, size, size);
        // Transposing and multiplying twice puts the root on both sides.
        for inner in [true, true, false, false] {
            let transposed = MatRef::from_row_major_slice(&values, size, size);
            values = match inner {
                true => product(transposed, root, |columns| columns.start..size)?,
                false => product(transposed, root.transpose(), |columns| 0..columns.end)?,
            };
        }
        // The mean of the two triangles keeps each quadratic form, as neither would alone.
        let entry = |i: usize, j: usize| 0.5 * factor * (values[i * size + j] + values[j * size + i]);
        Self::from_rows(size, |i, row| {
            for (j, x) in row.iter_mut().enumerate() {
                *x = entry(i, j);
            }
        })
    }
}

impl Merge for Square {
    fn merge(&mut self, other: Self) {
        self.values.merge(other.values);
    }
}
