//! Solves with a [`Gram`]: its tail is eliminated first, and what remains of the head goes to Cholesky.

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};

use super::cholesky::Cholesky;
use super::inverse::Root;
use super::square::{PANEL, for_each_panel};
use super::tail::Tail;
use super::{BlockDiagonal, Gram, Pattern, Sparse};
use crate::Result;
use crate::kernel::dense::{add_multiple, dot};
use crate::kernel::{LANES, zeros};
use crate::workers::{self, Workers};

/// Which columns take part, and when one is passed over.
#[derive(Clone, Copy)]
pub struct Pivoting<'a> {
    pub dropped: &'a [bool],
    /// A column is skipped if less than this share of its diagonal entry is left after the earlier ones.
    pub tolerance: f64,
    /// Or if no more than this is left. Empty means zero.
    pub floors: &'a [f64],
    /// Added to the diagonal. Empty means zero.
    pub ridge: &'a [f64],
}

impl<'a> Pivoting<'a> {
    pub fn new(dropped: &'a [bool], tolerance: f64) -> Self {
        Self { dropped, tolerance, floors: &[], ridge: &[] }
    }
}

pub struct Factorization {
    size: usize,
    head: Vec<usize>,
    tail: Tail,
    /// `T` times the tail's entries in the head, row by row.
    cross: Vec<f64>,
    cholesky: Cholesky,
    /// The columns that were passed over, with their pivots.
    pub skipped: Vec<(usize, f64)>,
}

impl Factorization {
    /// About how many cycles a factorisation takes.
    pub fn cycles(pattern: Pattern) -> f64 {
        let tail = (pattern.size - pattern.head) as f64;
        let head = pattern.head as f64;
        head * head * (head / 50.0 + tail / 16.0 + 2.0) + 3.0 * head * tail * pattern.layers as f64
    }

    pub fn new(gram: &Gram, pivoting: Pivoting, workers: &Workers) -> Result<Self> {
        let diagonal = |j: usize| gram.get(j, j) + pivoting.ridge.get(j).unwrap_or(&0.0);
        let floor =
            |j: usize| (pivoting.tolerance * diagonal(j)).max(*pivoting.floors.get(j).unwrap_or(&0.0)).max(1e-300);
        let head: Vec<usize> = (0..gram.pattern.head).filter(|&j| !pivoting.dropped[j]).collect();
        let mut skipped = Vec::new();
        let tail = Tail::new(gram, pivoting.dropped, diagonal, floor, &mut skipped);
        workers.run(Self::cycles(gram.pattern), || {
            let width = head.len();
            let values = &*gram.values;
            let mut cross = zeros(tail.len() * width)?;
            let mut lower = zeros(width * width)?;
            for (t, row) in cross.chunks_mut(width.max(1)).enumerate() {
                for (s, scale) in tail.row(t) {
                    let entries = &values[tail.columns[s] * gram.stride..];
                    for (x, &k) in row.iter_mut().zip(&head) {
                        *x += entries[k] * scale;
                    }
                }
            }
            let columns = MatRef::from_column_major_slice(&cross, width, tail.len());
            for_each_panel(&mut lower, width, |first, mut panel| {
                // This transposes, so it goes a cache line of each column at a time.
                for (top, rows) in (0..).step_by(LANES).zip(head[first..].chunks(LANES)) {
                    for (j, &column) in head[first..].iter().enumerate().take(panel.ncols().min(top + LANES)) {
                        for (i, &row) in (top..).zip(rows).skip(j.saturating_sub(top)) {
                            panel[(i, j)] = if i == j { diagonal(row) } else { values[row * gram.stride + column] };
                        }
                    }
                }
                if tail.len() > 0 {
                    let right = columns.subrows(first, panel.ncols()).transpose();
                    matmul(panel, Accum::Add, columns.get(first.., ..), right, -1.0, Par::Seq);
                }
            });
            let cholesky = Cholesky::new(lower, &head.iter().map(|&j| floor(j)).collect::<Vec<_>>());
            skipped.extend((0..width).filter(|&k| cholesky.skipped[k]).map(|k| (head[k], cholesky.pivots[k])));
            Ok(Self { size: gram.size(), head, tail, cross, cholesky, skipped })
        })
    }

    fn cross_row(&self, t: usize) -> &[f64] {
        &self.cross[t * self.head.len()..][..self.head.len()]
    }

    /// The solution, which is zero in the dropped and the skipped columns.
    pub fn solve(&self, right: &[f64]) -> Vec<f64> {
        let columns = &self.tail.columns;
        let mut head: Vec<f64> = self.head.iter().map(|&j| right[j]).collect();
        let mut tail: Vec<f64> = (0..columns.len()).map(|t| self.tail.times(t, |s| right[columns[s]])).collect();
        for (t, x) in tail.iter().enumerate() {
            add_multiple(&mut head, -x, self.cross_row(t));
        }
        self.cholesky.solve(&mut head);
        for (t, x) in tail.iter_mut().enumerate() {
            *x -= dot(self.cross_row(t), &head);
        }
        let mut solution = vec![0.0; self.size];
        for (&j, &x) in self.head.iter().zip(&head) {
            solution[j] = x;
        }
        for (s, &j) in columns.iter().enumerate() {
            solution[j] = self.tail.transposed_times(s, |t| tail[t]);
        }
        solution
    }

    /// Column `j` less its regression on the columns eliminated before it, as a combination of columns. If `j` is in the
    /// tail, that must have one layer.
    pub fn residual(&self, j: usize) -> Sparse {
        let Ok(k) = self.head.binary_search(&j) else { return Sparse::unit(j) };
        let mut head: Vec<f64> = self.cholesky.regression(k).iter().map(|c| -c).collect();
        head.push(1.0);
        let weight = |s: usize| -self.tail.transposed_times(s, |t| dot(&self.cross_row(t)[..=k], &head));
        let tail = self.tail.columns.iter().enumerate().map(|(s, &j)| (j, weight(s)));
        self.head.iter().copied().zip(head.iter().copied()).chain(tail).collect()
    }

    pub fn log_determinant(&self) -> f64 {
        self.cholesky.pivots.iter().map(|pivot| pivot.ln()).sum::<f64>() + self.tail.log_determinant()
    }

    /// The root of the inverse, which is zero in the dropped columns. No column may have been skipped.
    pub fn root(&self, workers: &Workers) -> Result<Root> {
        let rows = self.head.len();
        let mut blocks = BlockDiagonal::zeros(self.size);
        let mut starts = vec![rows; self.size];
        let mut places_in_tail = vec![None; self.size];
        for (k, &j) in self.head.iter().enumerate() {
            starts[j] = k;
        }
        for (t, &j) in self.tail.columns.iter().enumerate() {
            starts[j] = 0;
            places_in_tail[j] = Some(t);
            for (s, value) in self.tail.inverse_row(t) {
                blocks.insert(j, self.tail.columns[s], value);
            }
        }
        let mut values = zeros(rows * self.size)?;
        let fill = |(k, panel): (usize, &mut [f64])| {
            let panel_columns = k * PANEL..k * PANEL + panel.len() / rows;
            for (j, column) in panel_columns.clone().zip(panel.chunks_mut(rows)) {
                if let Some(s) = places_in_tail[j] {
                    for (t, scale) in self.tail.column(s) {
                        add_multiple(column, -scale, self.cross_row(t));
                    }
                } else if let Some(unit) = column.get_mut(starts[j]) {
                    *unit = 1.0;
                }
            }
            let columns = MatMut::from_column_major_slice_mut(panel, rows, panel_columns.len());
            self.cholesky.divide(columns, starts[panel_columns].iter().copied().min().unwrap_or(0));
        };
        let cycles = Self::cycles(Pattern { size: self.size, head: rows, layers: 1 });
        workers.run(cycles, || Ok(workers::map(values.chunks_mut((PANEL * rows).max(1)).enumerate(), fill)))?;
        Ok(Root { rows, values, starts, blocks })
    }
}
