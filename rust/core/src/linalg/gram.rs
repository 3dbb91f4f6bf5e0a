//! `X'WX`, stored as an arrowhead.
//!
//! No row has two cells of one factor, so a factor against itself is diagonal. The widest factor comes last, as the
//! *tail*, and its rows hold only the `head` columns before it and one diagonal entry: 5,000 levels beside 10 numbers
//! take 5,000 x 11 entries. The head is a lower triangle.
//!
//! The same factor may give several runs of columns, or *layers*: `g` and `x:g`, or `g` in each equation of a
//! multinomial model. Only columns of one level meet, so the tail is then block diagonal, with a small block for each
//! level, and its rows hold one entry for each layer.

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::kernel::{Buffer, padded};
use crate::workers::{Merge, add};

/// Which entries of a [`Gram`] are stored.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Pattern {
    pub size: usize,
    pub head: usize,
    /// The tail is so many runs of equal length, one or more.
    pub layers: usize,
}

impl Pattern {
    /// A whole triangle.
    pub fn dense(size: usize) -> Self {
        Self { size, head: size, layers: 1 }
    }

    /// The length of a layer.
    pub fn levels(self) -> usize {
        (self.size - self.head) / self.layers
    }

    /// The tail's columns of one level.
    pub fn of_level(self, level: usize) -> impl Iterator<Item = usize> {
        (self.head + level..self.size).step_by(self.levels())
    }

    /// The same with all layers but the last in the head.
    pub fn with_one_layer(self) -> Self {
        Self { size: self.size, head: self.size - self.levels(), layers: 1 }
    }

    /// The same with `added` more columns in the head.
    pub fn widened(self, added: usize) -> Self {
        Self { size: self.size + added, head: self.head + added, ..self }
    }

    /// The columns before `i` that row `i` stores, ascending.
    pub fn left_of(self, i: usize) -> impl Iterator<Item = usize> {
        let level = i.checked_sub(self.head).map(|place| place % self.levels());
        let in_tail = level.into_iter().flat_map(move |level| self.of_level(level));
        (0..i.min(self.head)).chain(in_tail.take_while(move |&j| j < i))
    }

    /// Where a row keeps its entry in column `j`.
    #[inline]
    pub fn place(self, j: usize) -> usize {
        if j < self.head || self.layers == 1 { j.min(self.head) } else { self.head + (j - self.head) / self.levels() }
    }

    /// For `j <= i`.
    #[inline]
    fn stores(self, i: usize, j: usize) -> bool {
        j < self.head || i == j || (self.layers > 1 && (i - j).is_multiple_of(self.levels()))
    }
}

#[derive(Serialize, Deserialize)]
pub struct Gram {
    pub pattern: Pattern,
    pub stride: usize,
    pub values: Buffer,
    /// The diagonal entries that [`Self::overwrite`] covered.
    covered: Vec<(usize, f64)>,
}

impl Gram {
    pub fn zeros(pattern: Pattern) -> Result<Self> {
        let stride = padded(pattern.head + pattern.layers);
        Ok(Self { pattern, stride, values: Buffer::new(pattern.size * stride)?, covered: Vec::new() })
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.pattern.size
    }

    /// Where entry `(i, j)` is, for `j <= i`. It must be one that the pattern stores.
    #[inline]
    pub fn index(&self, i: usize, j: usize) -> usize {
        i * self.stride + self.pattern.place(j)
    }

    #[inline]
    pub fn get(&self, i: usize, j: usize) -> f64 {
        let row = i.max(j);
        let column = i.min(j);
        if self.pattern.stores(row, column) { self.values[self.index(row, column)] } else { 0.0 }
    }

    pub fn times(&self, vector: &[f64]) -> Vec<f64> {
        (0..self.size()).map(|i| vector.iter().enumerate().map(|(j, x)| self.get(i, j) * x).sum()).collect()
    }

    /// The same matrix in [`Pattern::with_one_layer`].
    pub fn with_one_layer(&self) -> Result<Self> {
        let mut wide = Self { covered: self.covered.clone(), ..Self::zeros(self.pattern.with_one_layer())? };
        for i in 0..self.size() {
            for j in self.pattern.left_of(i).chain([i]) {
                let at = wide.index(i, j);
                wide.values[at] = self.get(i, j);
            }
        }
        Ok(wide)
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
        let mut diagonal: Vec<f64> = (0..self.size()).map(|j| self.get(j, j)).collect();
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
