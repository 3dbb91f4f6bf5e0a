//! A symmetric matrix with few entries off its diagonal, such as the inverse of a [`Gram`](super::Gram)'s tail.

use super::{Sparse, Square};
use crate::Result;
use crate::workers;

pub struct BlockDiagonal {
    pub diagonal: Vec<f64>,
    /// Each row's other entries, with their columns. It has no rows if there are none.
    off_diagonal: Vec<Vec<(usize, f64)>>,
}

impl BlockDiagonal {
    pub fn zeros(size: usize) -> Self {
        Self { diagonal: vec![0.0; size], off_diagonal: Vec::new() }
    }

    pub fn size(&self) -> usize {
        self.diagonal.len()
    }

    /// Sets entry `(i, j)` and its mirror image, which must not have been set before.
    pub fn insert(&mut self, i: usize, j: usize, value: f64) {
        if i == j {
            self.diagonal[i] = value;
            return;
        }
        self.off_diagonal.resize(self.size(), Vec::new());
        for (row, column) in [(i, j), (j, i)] {
            let entries = &mut self.off_diagonal[row];
            entries.insert(entries.partition_point(|&(other, _)| other < column), (column, value));
        }
    }

    /// The entries of row `i` that are off the diagonal, by ascending column.
    pub fn off_diagonal(&self, i: usize) -> &[(usize, f64)] {
        self.off_diagonal.get(i).map_or(&[], Vec::as_slice)
    }

    /// All the entries of row `i`, each with its column.
    pub fn row(&self, i: usize) -> impl Iterator<Item = (usize, f64)> {
        [(i, self.diagonal[i])].into_iter().chain(self.off_diagonal(i).iter().copied())
    }

    pub fn get(&self, i: usize, j: usize) -> f64 {
        self.row(i).find(|&(column, _)| column == j).map_or(0.0, |(_, value)| value)
    }

    /// `x'D x`.
    pub fn quadratic_form(&self, vector: &Sparse) -> f64 {
        let of_row = |(i, x): (usize, f64)| {
            let others: f64 = self.off_diagonal(i).iter().map(|&(j, value)| value * vector.get(j)).sum();
            x * (self.diagonal[i] * x + others)
        };
        vector.iter().map(of_row).sum()
    }

    /// `(scale D) M (scale D)`.
    pub fn sandwich(&self, scale: f64, mut filling: Square) -> Result<Square> {
        let size = self.size();
        if self.off_diagonal.is_empty() {
            workers::map(filling.values.chunks_mut(size).zip(&self.diagonal), |(row, left)| {
                for (entry, right) in row.iter_mut().zip(&self.diagonal) {
                    *entry *= (scale * left) * (scale * right);
                }
            });
            return Ok(filling);
        }
        Square::from_rows(size, |i, row| {
            for (k, left) in self.row(i) {
                let middle = filling.row(k);
                for (j, entry) in row.iter_mut().enumerate() {
                    *entry += scale * left * self.row(j).map(|(l, right)| middle[l] * (scale * right)).sum::<f64>();
                }
            }
        })
    }
}
