//! `X'WX`, stored as an arrowhead.
//!
//! No row has two cells of one factor, so a factor against itself is diagonal. The widest factor comes last, and its
//! rows hold only the `head` columns before it and one diagonal entry: 5,000 levels beside 10 numbers take 5,000 x 11
//! entries. The head is a lower triangle.

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::kernel::{Buffer, padded};
use crate::workers::{Merge, add};

#[derive(Serialize, Deserialize)]
pub struct Gram {
    pub size: usize,
    pub head: usize,
    pub stride: usize,
    pub values: Buffer,
    /// The diagonal entries that [`Self::overwrite`] covered.
    covered: Vec<(usize, f64)>,
}

impl Gram {
    pub fn zeros(size: usize, head: usize) -> Result<Self> {
        let stride = padded(head + 1);
        Ok(Self { size, head, stride, values: Buffer::new(size * stride)?, covered: Vec::new() })
    }

    /// Where entry `(i, j)` is stored, for `j <= i` and either `j < head` or `j == i`.
    #[inline]
    pub fn index(&self, i: usize, j: usize) -> usize {
        i * self.stride + j.min(self.head)
    }

    #[inline]
    pub fn get(&self, i: usize, j: usize) -> f64 {
        let row = i.max(j);
        let column = i.min(j);
        if column >= self.head && row != column { 0.0 } else { self.values[self.index(row, column)] }
    }

    pub fn times(&self, vector: &[f64]) -> Vec<f64> {
        (0..self.size).map(|i| vector.iter().enumerate().map(|(j, x)| self.get(i, j) * x).sum()).collect()
    }

    /// Replaces row and column `j` of the head.
    pub fn overwrite(&mut self, j: usize, values: &[f64]) {
        self.covered.push((j, self.get(j, j)));
        for (i, &value) in values.iter().enumerate() {
            let at = self.index(i.max(j), i.min(j));
            self.values[at] = value;
        }
    }

    /// The diagonal as it was before any column was overwritten.
    pub fn original_diagonal(&self) -> Vec<f64> {
        let mut diagonal: Vec<f64> = (0..self.size).map(|j| self.get(j, j)).collect();
        for &(j, value) in &self.covered {
            diagonal[j] = value;
        }
        diagonal
    }
}

impl Merge for Gram {
    fn merge(&mut self, other: Self) {
        add(&mut self.values, &other.values);
        for (covered, other) in self.covered.iter_mut().zip(other.covered) {
            covered.1 += other.1;
        }
    }
}
