//! A Cholesky factorisation that passes over doubtful columns instead of failing on them.
//!
//! A column whose pivot is at or under its floor becomes a column of the identity, so that the rest is the factor of
//! the matrix without it. Large matrices go by panels, with faer doing the products.

use faer::linalg::matmul::matmul;
use faer::linalg::triangular_solve::solve_lower_triangular_in_place;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, MatMut, MatRef, Par};

use super::Gram;
use super::square::{PANEL, for_each_strip};
use crate::kernel::dense::{add_multiple, dot};

/// Below this size, plain loops beat the set-up of a blocked product.
const SMALL: usize = 24;

pub struct Cholesky {
    pub size: usize,
    /// Column-major. The upper triangle is arbitrary.
    lower: Vec<f64>,
    /// What was left of each diagonal entry after the earlier columns.
    pub pivots: Vec<f64>,
    /// One over each diagonal entry of the factor.
    reciprocals: Vec<f64>,
    pub skipped: Vec<bool>,
}

impl Cholesky {
    /// Factors the column-major lower triangle `lower`.
    pub fn new(lower: Vec<f64>, floors: &[f64]) -> Self {
        let mut factor = Self { lower, ..Self::empty(floors.len()) };
        factor.eliminate(floors.len(), |j| floors[j]);
        factor
    }

    /// For [`Self::renew_and_solve`].
    pub fn empty(size: usize) -> Self {
        Self {
            size,
            lower: Vec::new(),
            pivots: vec![0.0; size],
            reciprocals: vec![0.0; size],
            skipped: vec![false; size],
        }
    }

    /// Factors another matrix of this size in the same memory, and solves with it. Each floor is a `share` of its
    /// diagonal entry.
    pub fn renew_and_solve(&mut self, gram: &Gram, share: f64, x: &mut [f64]) {
        self.lower.resize(self.size * self.size, 0.0);
        unrolled(
            self.size,
            #[inline(always)]
            |size| {
                let values = &*gram.values;
                let lower = &mut self.lower[..size * size];
                for j in 0..size {
                    for i in j..size {
                        lower[j * size + i] = values[i * gram.stride + j];
                    }
                }
                self.eliminate(size, |j| share * values[j * gram.stride + j]);
                self.substitute(size, &mut x[..size]);
            },
        );
    }

    #[inline(always)]
    fn eliminate(&mut self, size: usize, floor: impl Fn(usize) -> f64) {
        let lower = &mut self.lower[..size * size];
        let pivots = &mut self.pivots[..size];
        let reciprocals = &mut self.reciprocals[..size];
        let skipped = &mut self.skipped[..size];
        for first in (0..size).step_by(PANEL) {
            let end = size.min(first + PANEL);
            let (earlier, panel) = lower[..end * size].split_at_mut(first * size);
            if first > 0 {
                take_off_earlier(earlier, panel, size);
            }
            for j in first..end {
                let (column, others) = panel[(j - first) * size..].split_at_mut(size);
                pivots[j] = column[j];
                skipped[j] = pivots[j].is_nan() || pivots[j] <= floor(j);
                if skipped[j] {
                    column[j..end].fill(0.0);
                    column[j] = 1.0;
                    reciprocals[j] = 0.0;
                    continue;
                }
                // The next pivot waits only for this division, and not for the root.
                let inverse = pivots[j].recip();
                for k in j + 1..end {
                    let other = &mut others[(k - j - 1) * size..][k..end];
                    let share = column[k] * inverse;
                    for (x, below) in other.iter_mut().zip(&column[k..end]) {
                        *x -= share * below;
                    }
                }
                reciprocals[j] = pivots[j].sqrt() * inverse;
                for x in &mut column[j..end] {
                    *x *= reciprocals[j];
                }
            }
            if end < size {
                finish_below(panel, size, first, &skipped[first..end]);
            }
        }
    }

    /// Solves the system without the skipped columns, whose entries become zero.
    pub fn solve(&self, x: &mut [f64]) {
        self.substitute(self.size, x);
    }

    #[inline(always)]
    fn substitute(&self, size: usize, x: &mut [f64]) {
        for j in 0..size {
            let column = &self.lower[j * size..][..size];
            let (solved, later) = x.split_at_mut(j + 1);
            solved[j] = if self.skipped[j] { 0.0 } else { solved[j] * self.reciprocals[j] };
            if later.len() < SMALL {
                for (x, below) in later.iter_mut().zip(&column[j + 1..]) {
                    *x -= solved[j] * below;
                }
            } else {
                add_multiple(later, -solved[j], &column[j + 1..]);
            }
        }
        self.substitute_back(size, x);
    }

    /// Over as many leading columns as `x` has entries.
    #[inline(always)]
    fn substitute_back(&self, size: usize, x: &mut [f64]) {
        for j in (0..x.len()).rev() {
            let later = &x[j + 1..];
            let below = &self.lower[j * size..][j + 1..x.len()];
            let known = if later.len() < SMALL {
                later.iter().zip(below).rev().map(|(a, b)| a * b).sum()
            } else {
                dot(later, below)
            };
            x[j] = if self.skipped[j] { 0.0 } else { (x[j] - known) * self.reciprocals[j] };
        }
    }

    /// The regression of column `j` on the columns kept before it.
    pub fn regression(&self, j: usize) -> Vec<f64> {
        let mut coefficients: Vec<f64> = (0..j).map(|k| self.lower[k * self.size + j]).collect();
        self.substitute_back(self.size, &mut coefficients);
        coefficients
    }

    /// Writes the lower triangle of the inverse `Z` of a small matrix, row by row. No column may have been skipped.
    ///
    /// `Z L` is upper triangular with the diagonal `1 / L_jj`, so each column of `Z` follows from the later ones
    /// (Takahashi's equations).
    pub fn invert_to_triangle(&self, inverse: &mut [f64]) {
        let place = |i: usize, j: usize| i.max(j) * (i.max(j) + 1) / 2 + i.min(j);
        unrolled(
            self.size,
            #[inline(always)]
            |size| {
                for j in (0..size).rev() {
                    let column = &self.lower[j * size..][..size];
                    for i in (j..size).rev() {
                        let mut rest = if i == j { self.reciprocals[j] } else { 0.0 };
                        for k in j + 1..size {
                            rest -= inverse[place(i, k)] * column[k];
                        }
                        inverse[place(i, j)] = rest * self.reciprocals[j];
                    }
                }
            },
        );
    }

    /// The factor, column-major, with zeros above the diagonal and in the skipped columns.
    pub(super) fn into_lower(mut self) -> Vec<f64> {
        for (j, column) in self.lower.chunks_mut(self.size.max(1)).enumerate() {
            column[..if self.skipped[j] { self.size } else { j }].fill(0.0);
        }
        self.lower
    }

    /// Divides by the factor, on the left, some `columns` that are zero above row `start`.
    pub(super) fn divide(&self, columns: MatMut<f64>, start: usize) {
        let lower = MatRef::from_column_major_slice(&self.lower, self.size, self.size);
        solve_lower_triangular_in_place(lower.get(start.., start..), columns.get_mut(start.., ..), Par::Seq);
    }
}

/// A size that the compiler knows unrolls the loops, which is most of the time on the smallest matrices.
#[inline(always)]
fn unrolled(size: usize, work: impl FnOnce(usize)) {
    match size {
        2 => work(2),
        3 => work(3),
        4 => work(4),
        5 => work(5),
        6 => work(6),
        7 => work(7),
        8 => work(8),
        size => work(size),
    }
}

/// Takes the outer products of the `earlier` columns from a panel.
fn take_off_earlier(earlier: &[f64], panel: &mut [f64], size: usize) {
    let first = earlier.len() / size;
    let width = panel.len() / size;
    let earlier = MatRef::from_column_major_slice(earlier, size, first).get(first.., ..);
    for_each_strip(MatMut::from_column_major_slice_mut(panel, size, width).get_mut(first.., ..), |top, strip| {
        let left = earlier.subrows(top, strip.nrows());
        matmul(strip, Accum::Add, left, earlier.subrows(0, width).transpose(), -1.0, Par::Seq);
    });
}

/// Finishes a panel below its diagonal block.
fn finish_below(panel: &mut [f64], size: usize, first: usize, skipped: &[bool]) {
    let width = skipped.len();
    let (top, below) =
        MatMut::from_column_major_slice_mut(panel, size, width).get_mut(first.., ..).split_at_row_mut(width);
    for_each_strip(below, |_, mut strip| {
        solve_lower_triangular_in_place(top.rb(), strip.rb_mut().transpose_mut(), Par::Seq);
        for j in (0..width).filter(|&j| skipped[j]) {
            strip.rb_mut().col_mut(j).fill(0.0);
        }
    });
}
