//! A Cholesky factorisation that passes over doubtful columns instead of failing on them.
//!
//! A column whose pivot is at or under its floor becomes a column of the identity, so that the rest is the factor of
//! the matrix without it. Large matrices go by panels, with faer doing the products.

use faer::linalg::matmul::matmul;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::linalg::triangular_solve::solve_lower_triangular_in_place;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, MatMut, MatRef, Par};

use super::square::{PANEL, Square};
use crate::Result;
use crate::kernel::dense::{add_multiple, dot};
use crate::kernel::zeros;
use crate::workers;

/// Below this size, plain loops beat the set-up of a blocked product.
const SMALL: usize = 24;

pub struct Cholesky {
    pub size: usize,
    /// Column-major. The upper triangle is arbitrary.
    lower: Vec<f64>,
    /// What was left of each diagonal entry after the earlier columns.
    pub pivots: Vec<f64>,
    pub skipped: Vec<bool>,
}

impl Cholesky {
    /// Factors the column-major lower triangle `lower`.
    pub fn new(mut lower: Vec<f64>, floors: &[f64]) -> Self {
        let size = floors.len();
        let (mut pivots, mut skipped) = (vec![0.0; size], vec![false; size]);
        for first in (0..size).step_by(PANEL) {
            let end = size.min(first + PANEL);
            let (panel, later) = lower[first * size..].split_at_mut((end - first) * size);
            for j in first..end {
                let (column, others) = panel[(j - first) * size..].split_at_mut(size);
                pivots[j] = column[j];
                skipped[j] = pivots[j].is_nan() || pivots[j] <= floors[j];
                if skipped[j] {
                    column[j..end].fill(0.0);
                    column[j] = 1.0;
                    continue;
                }
                let root = pivots[j].sqrt();
                column[j..end].iter_mut().for_each(|x| *x /= root);
                for (k, other) in (j + 1..).zip(others.chunks_mut(size)) {
                    other[k..end].iter_mut().zip(&column[k..end]).for_each(|(x, below)| *x -= column[k] * below);
                }
            }
            if end < size {
                update_later_columns(panel, later, size, first, &skipped[first..end]);
            }
        }
        Self { size, lower, pivots, skipped }
    }

    fn column(&self, j: usize) -> &[f64] {
        &self.lower[j * self.size..][..self.size]
    }

    /// Solves the system without the skipped columns, whose entries become zero.
    pub fn solve(&self, x: &mut [f64]) {
        for j in 0..self.size {
            let (column, (own, later)) = (self.column(j), x.split_at_mut(j + 1));
            own[j] = if self.skipped[j] { 0.0 } else { own[j] / column[j] };
            if later.len() < SMALL {
                later.iter_mut().zip(&column[j + 1..]).for_each(|(x, below)| *x -= own[j] * below);
            } else {
                add_multiple(later, -own[j], &column[j + 1..]);
            }
        }
        self.solve_transposed(x);
    }

    /// Back-substitution over as many leading columns as `x` has entries.
    fn solve_transposed(&self, x: &mut [f64]) {
        for j in (0..x.len()).rev() {
            let (later, below) = (&x[j + 1..], &self.column(j)[j + 1..x.len()]);
            let known =
                if later.len() < SMALL { later.iter().zip(below).map(|(a, b)| a * b).sum() } else { dot(later, below) };
            x[j] = if self.skipped[j] { 0.0 } else { (x[j] - known) / self.column(j)[j] };
        }
    }

    /// The regression of column `j` on the columns kept before it.
    pub fn regression(&self, j: usize) -> Vec<f64> {
        let mut coefficients: Vec<f64> = (0..j).map(|k| self.column(k)[j]).collect();
        self.solve_transposed(&mut coefficients);
        coefficients
    }

    /// The inverse, exactly symmetric. No column may have been skipped.
    pub fn inverse(&self) -> Result<Square> {
        let size = self.size;
        let mut inverse = Square::zeros(size)?;
        if size <= SMALL {
            for (j, column) in inverse.values.chunks_mut(size.max(1)).enumerate() {
                column[j] = 1.0;
                self.solve(column);
            }
        } else {
            let lower = MatRef::from_column_major_slice(&self.lower, size, size);
            let mut root: Vec<f64> = zeros(size * size)?;
            for_each_panel(&mut root, size, 0, |first, mut panel| {
                (0..panel.ncols()).for_each(|j| panel[(j, j)] = 1.0);
                solve_lower_triangular_in_place(lower.get(first.., first..), panel, Par::Seq);
            });
            let root = MatRef::from_column_major_slice(&root, size, size);
            for_each_panel(&mut inverse.values, size, 0, |first, panel| {
                use BlockStructure::{Rectangular, TriangularUpper};
                let (left, right) =
                    (root.get(first.., first..).transpose(), root.get(first.., first..first + panel.ncols()));
                triangular::matmul(
                    panel,
                    Rectangular,
                    Accum::Replace,
                    left,
                    TriangularUpper,
                    right,
                    Rectangular,
                    1.0,
                    Par::Seq,
                );
            });
        }
        for first in (0..size).step_by(32) {
            for j in first..size {
                (first..j.min(first + 32)).for_each(|i| inverse.values[j * size + i] = inverse.values[i * size + j]);
            }
        }
        Ok(inverse)
    }
}

/// Visits panels of `columns`, which start at column `offset`, each from its diagonal down.
pub(super) fn for_each_panel(
    columns: &mut [f64],
    size: usize,
    offset: usize,
    visit: impl Fn(usize, MatMut<f64>) + Sync + Send,
) {
    workers::map(columns.chunks_mut((PANEL * size).max(1)).enumerate(), |(k, panel)| {
        let (first, width) = (offset + k * PANEL, panel.len() / size);
        visit(first, MatMut::from_column_major_slice_mut(panel, size, width).get_mut(first.., ..));
    });
}

/// Finishes the panel below its diagonal block, and takes its outer product from the later columns.
fn update_later_columns(panel: &mut [f64], later: &mut [f64], size: usize, first: usize, skipped: &[bool]) {
    let (width, end) = (skipped.len(), first + skipped.len());
    let (top, mut below) =
        MatMut::from_column_major_slice_mut(panel, size, width).get_mut(first.., ..).split_at_row_mut(width);
    let (mut rest, mut parts) = (below.rb_mut(), Vec::new());
    while rest.nrows() > 0 {
        let rows = rest.nrows().min(4 * PANEL);
        let part;
        (part, rest) = rest.split_at_row_mut(rows);
        parts.push(part);
    }
    workers::map(parts, |part| solve_lower_triangular_in_place(top.rb(), part.transpose_mut(), Par::Seq));
    (0..width).filter(|&j| skipped[j]).for_each(|j| below.rb_mut().col_mut(j).fill(0.0));
    let below = below.rb();
    for_each_panel(later, size, end, |first, panel| {
        let (left, right) = (below.get(first - end.., ..), below.subrows(first - end, panel.ncols()));
        matmul(panel, Accum::Add, left, right.transpose(), -1.0, Par::Seq);
    });
}
