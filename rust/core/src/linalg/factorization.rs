//! Solves with a [`Gram`]: its diagonal tail is eliminated first, and what remains of the head goes to Cholesky.

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};

use super::cholesky::Cholesky;
use super::inverse::Root;
use super::square::{PANEL, for_each_panel};
use super::{Gram, Sparse};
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
    /// Each tail column in use, with one over the root of its diagonal entry.
    tail: Vec<(usize, f64)>,
    /// A row for each of `tail`: its entries in the head, times that number.
    cross: Vec<f64>,
    cholesky: Cholesky,
    /// The columns that were passed over, with their pivots.
    pub skipped: Vec<(usize, f64)>,
}

impl Factorization {
    /// About how many cycles a factorisation takes.
    pub fn cycles(size: usize, head: usize) -> f64 {
        let tail = (size - head) as f64;
        let head = head as f64;
        head * head * (head / 50.0 + tail / 16.0 + 2.0) + 3.0 * head * tail
    }

    pub fn new(gram: &Gram, pivoting: Pivoting, workers: &Workers) -> Result<Self> {
        let diagonal = |j: usize| gram.get(j, j) + pivoting.ridge.get(j).unwrap_or(&0.0);
        let floor =
            |j: usize| (pivoting.tolerance * diagonal(j)).max(*pivoting.floors.get(j).unwrap_or(&0.0)).max(1e-300);
        let head: Vec<usize> = (0..gram.head).filter(|&j| !pivoting.dropped[j]).collect();
        let mut tail = Vec::new();
        let mut skipped = Vec::new();
        for j in (gram.head..gram.size).filter(|&j| !pivoting.dropped[j]) {
            if diagonal(j) > floor(j) {
                tail.push((j, diagonal(j).sqrt().recip()))
            } else {
                skipped.push((j, diagonal(j)))
            }
        }
        workers.run(Self::cycles(gram.size, gram.head), || {
            let width = head.len();
            let values = &*gram.values;
            let mut cross = zeros(tail.len() * width)?;
            let mut lower = zeros(width * width)?;
            for (row, &(j, scale)) in cross.chunks_mut(width.max(1)).zip(&tail) {
                for (x, &k) in row.iter_mut().zip(&head) {
                    *x = values[j * gram.stride + k] * scale;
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
                if !tail.is_empty() {
                    let right = columns.subrows(first, panel.ncols()).transpose();
                    matmul(panel, Accum::Add, columns.get(first.., ..), right, -1.0, Par::Seq);
                }
            });
            let cholesky = Cholesky::new(lower, &head.iter().map(|&j| floor(j)).collect::<Vec<_>>());
            skipped.extend((0..width).filter(|&k| cholesky.skipped[k]).map(|k| (head[k], cholesky.pivots[k])));
            Ok(Self { size: gram.size, head, tail, cross, cholesky, skipped })
        })
    }

    fn tail_rows(&self) -> impl Iterator<Item = (usize, f64, &[f64])> {
        let width = self.head.len();
        self.tail.iter().enumerate().map(move |(t, &(j, scale))| (j, scale, &self.cross[t * width..][..width]))
    }

    /// The solution, which is zero in the dropped and the skipped columns.
    pub fn solve(&self, right: &[f64]) -> Vec<f64> {
        let mut head: Vec<f64> = self.head.iter().map(|&j| right[j]).collect();
        for (j, scale, row) in self.tail_rows() {
            add_multiple(&mut head, -right[j] * scale, row);
        }
        self.cholesky.solve(&mut head);
        let mut solution = vec![0.0; self.size];
        for (&j, &x) in self.head.iter().zip(&head) {
            solution[j] = x;
        }
        for (j, scale, row) in self.tail_rows() {
            solution[j] = (right[j] * scale - dot(row, &head)) * scale;
        }
        solution
    }

    /// Column `j` less its regression on the columns eliminated before it, as a combination of columns.
    pub fn residual(&self, j: usize) -> Sparse {
        let Ok(k) = self.head.binary_search(&j) else { return Sparse::unit(j) };
        let mut head: Vec<f64> = self.cholesky.regression(k).iter().map(|c| -c).collect();
        head.push(1.0);
        let tail = self.tail_rows().map(|(j, scale, row)| (j, -dot(&row[..=k], &head) * scale));
        self.head.iter().copied().zip(head.iter().copied()).chain(tail).collect()
    }

    pub fn log_determinant(&self) -> f64 {
        self.cholesky.pivots.iter().map(|pivot| pivot.ln()).sum::<f64>()
            - 2.0 * self.tail.iter().map(|t| t.1.ln()).sum::<f64>()
    }

    /// The root of the inverse, which is zero in the dropped columns. No column may have been skipped.
    pub fn root(&self, workers: &Workers) -> Result<Root> {
        let rows = self.head.len();
        let mut diagonal = vec![0.0; self.size];
        let mut starts = vec![rows; self.size];
        let mut crosses = vec![None; self.size];
        for (k, &j) in self.head.iter().enumerate() {
            starts[j] = k;
        }
        for (j, scale, cross) in self.tail_rows() {
            starts[j] = 0;
            diagonal[j] = scale * scale;
            crosses[j] = Some((scale, cross));
        }
        let mut values = zeros(rows * self.size)?;
        let fill = |(k, panel): (usize, &mut [f64])| {
            let panel_columns = k * PANEL..k * PANEL + panel.len() / rows;
            for (j, column) in panel_columns.clone().zip(panel.chunks_mut(rows)) {
                if let Some((scale, cross)) = crosses[j] {
                    add_multiple(column, -scale, cross);
                } else if let Some(unit) = column.get_mut(starts[j]) {
                    *unit = 1.0;
                }
            }
            let columns = MatMut::from_column_major_slice_mut(panel, rows, panel_columns.len());
            self.cholesky.divide(columns, starts[panel_columns].iter().copied().min().unwrap_or(0));
        };
        let cycles = Self::cycles(self.size, rows);
        workers.run(cycles, || Ok(workers::map(values.chunks_mut((PANEL * rows).max(1)).enumerate(), fill)))?;
        Ok(Root { rows, values, starts, diagonal })
    }
}
