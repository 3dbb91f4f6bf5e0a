//! The block diagonal tail `A` of a [`Gram`], inverted level by level as `A^-1 = T'T`.
//!
//! `T` is the inverse of the Cholesky factor, so it is lower triangular within each level. With one layer it is one over
//! the root of the diagonal.

use super::Gram;

/// The tail's columns that are in use, level by level. Rows and columns of `T` are numbered in that order.
#[derive(Default)]
pub(super) struct Tail {
    pub columns: Vec<usize>,
    /// For each, the number of the first of its level.
    starts: Vec<usize>,
    layers: usize,
    /// `layers` values for each row of `T`, which begin at its start.
    values: Vec<f64>,
}

impl Tail {
    /// Passes over the `dropped` columns, and lists in `skipped` those whose pivot is not above their `floor`.
    pub fn new(
        gram: &Gram,
        dropped: &[bool],
        diagonal: impl Fn(usize) -> f64,
        floor: impl Fn(usize) -> f64,
        skipped: &mut Vec<(usize, f64)>,
    ) -> Self {
        let mut tail = Self { layers: gram.pattern.layers, ..Self::default() };
        let mut factor_row = Vec::new();
        for level in 0..gram.pattern.levels() {
            let start = tail.len();
            for column in gram.pattern.of_level(level).filter(|&column| !dropped[column]) {
                // With `a` the column's entries against the earlier ones, its row of the Cholesky factor is `l = T a`.
                factor_row.clear();
                factor_row.extend((start..tail.len()).map(|t| tail.times(t, |s| gram.get(column, tail.columns[s]))));
                let pivot = diagonal(column) - super::dot(&factor_row, &factor_row);
                if pivot > floor(column) {
                    tail.append(column, &factor_row, pivot);
                } else {
                    skipped.push((column, pivot));
                }
            }
        }
        tail
    }

    /// Borders `T` with the row `[-l'T, 1] / sqrt(pivot)`, where `l` is the `factor_row`.
    fn append(&mut self, column: usize, factor_row: &[f64], pivot: f64) {
        let start = self.len() - factor_row.len();
        let scale = pivot.sqrt().recip();
        for s in start..self.len() {
            self.values.push(-scale * self.transposed_times(s, |t| factor_row[t - start]));
        }
        self.values.push(scale);
        self.columns.push(column);
        self.starts.push(start);
        self.values.resize(self.len() * self.layers, 0.0);
    }

    pub fn len(&self) -> usize {
        self.columns.len()
    }

    fn entry(&self, t: usize, s: usize) -> f64 {
        self.values[t * self.layers + s - self.starts[t]]
    }

    /// The entries of row `t` of `T`, each with its column.
    pub fn row(&self, t: usize) -> impl Iterator<Item = (usize, f64)> {
        (self.starts[t]..=t).map(move |s| (s, self.entry(t, s)))
    }

    /// The entries of column `s` of `T`, each with its row.
    pub fn column(&self, s: usize) -> impl Iterator<Item = (usize, f64)> {
        (s..self.len()).take_while(move |&t| self.starts[t] == self.starts[s]).map(move |t| (t, self.entry(t, s)))
    }

    /// Entry `t` of `T x`.
    pub fn times(&self, t: usize, x: impl Fn(usize) -> f64) -> f64 {
        self.row(t).map(|(s, entry)| entry * x(s)).sum()
    }

    /// Entry `s` of `T'x`.
    pub fn transposed_times(&self, s: usize, x: impl Fn(usize) -> f64) -> f64 {
        self.column(s).map(|(t, entry)| entry * x(t)).sum()
    }

    /// The entries of row `t` of `A^-1` up to its diagonal, each with its column.
    pub fn inverse_row(&self, t: usize) -> impl Iterator<Item = (usize, f64)> {
        (self.starts[t]..=t).map(move |s| (s, self.transposed_times(t, |u| self.entry(u, s))))
    }

    pub fn log_determinant(&self) -> f64 {
        -2.0 * (0..self.len()).map(|t| self.entry(t, t).ln()).sum::<f64>()
    }
}
