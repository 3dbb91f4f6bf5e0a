//! Directions in which the rows of a fit say nothing, and the products of other rows with them.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::Block;
use crate::linalg::Sparse;

/// A row's product with a direction is zero if it is this much smaller than its terms.
const ROUNDING: f64 = 1e-10;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Directions {
    /// In centred coordinates.
    pub vectors: Vec<Sparse>,
    /// The size of each one's terms on a typical row, which bounds the rounding in the vector itself.
    pub typical: Vec<f64>,
}

impl Directions {
    /// `scales` holds the root mean square of each centred column. What was taken from it in centring counts too, since
    /// the data was rounded before that.
    pub fn new(vectors: Vec<Sparse>, scales: &[f64], centre: &[f64]) -> Self {
        let size = |(column, x): (usize, f64)| x.abs() * (scales[column] + 1e-4 * centre[column].abs());
        Self { typical: vectors.iter().map(|vector| vector.iter().map(size).sum()).collect(), vectors }
    }

    pub fn is_empty(&self) -> bool {
        self.vectors.is_empty()
    }

    /// The directions with these indices, in that order.
    pub fn select(&self, indices: &[usize]) -> Self {
        Self {
            vectors: indices.iter().map(|&k| self.vectors[k].clone()).collect(),
            typical: indices.iter().map(|&k| self.typical[k]).collect(),
        }
    }

    pub fn projector(&self, columns: usize) -> Projector<'_> {
        let mut by_column = vec![Vec::new(); if self.is_empty() { 0 } else { columns }];
        for (k, vector) in self.vectors.iter().enumerate() {
            for (column, value) in vector.iter() {
                by_column[column].push((k, value));
            }
        }
        Projector { typical: Cow::Borrowed(&self.typical), by_column }
    }

    /// The same, to be kept without the directions.
    pub fn into_projector(self, columns: usize) -> Projector<'static> {
        let by_column = self.projector(columns).by_column;
        Projector { typical: Cow::Owned(self.typical), by_column }
    }
}

pub struct Projector<'a> {
    /// As in [`Directions`].
    typical: Cow<'a, [f64]>,
    by_column: Vec<Vec<(usize, f64)>>,
}

impl Projector<'_> {
    /// Calls `visit` with each wanted row that some direction moves, and its products with the directions.
    pub fn for_each_moved(&self, block: &Block, wanted: impl Fn(usize) -> bool, mut visit: impl FnMut(usize, Sparse)) {
        if self.typical.is_empty() {
            return;
        }
        let dense: Vec<usize> =
            (0..block.problem().design.dense.len()).filter(|&column| !self.by_column[column].is_empty()).collect();
        let mut sums = vec![(0.0, 0.0); self.typical.len()];
        let mut touched = Vec::new();
        for i in (0..block.len).filter(|&i| wanted(i)) {
            let mut add = |column: usize, x: f64| {
                for &(k, value) in &self.by_column[column] {
                    let (sum, size) = &mut sums[k];
                    *sum += x * value;
                    *size += f64::abs(x * value);
                    touched.push(k);
                }
            };
            for &column in &dense {
                add(column, block.dense.centred(column, i));
            }
            block.for_each_entry(i, add);
            if touched.is_empty() {
                continue;
            }
            let moved = touched.drain(..).filter_map(|k| {
                let (sum, size) = std::mem::take(&mut sums[k]);
                (f64::abs(sum) > ROUNDING * (size + self.typical[k])).then_some((k, sum))
            });
            let products: Sparse = moved.collect();
            if !products.is_empty() {
                visit(i, products);
            }
        }
    }
}
