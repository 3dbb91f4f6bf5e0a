//! A block's `X'WX`, assembled from the dense, cell and sparse columns.

use serde::{Deserialize, Serialize};

use super::block::STRIP;
use super::{Block, Combination, Design, Problem};
use crate::Result;
use crate::kernel::cells::add_cell_rows;
use crate::kernel::combine::stage;
use crate::kernel::dense::{Target, Weighted, dots_and_scale};
use crate::kernel::gram::{Precision, Tiled, add_gram};
use crate::kernel::integer_gram::{self, DEPTH, Packed};
use crate::kernel::watch::Watch;
use crate::kernel::{WIDE, narrow, padded, sparse};
use crate::linalg::{Gram, Pattern};
use crate::workers::Merge;

/// `X'WX` of the centred columns, and beside it the product of each replaced column with all the others.
#[derive(Serialize, Deserialize)]
pub struct GramSums {
    gram: Gram,
    /// If the design has joints, the rows of its cells are summed here, with a column for each combination.
    joined: Option<Gram>,
    replaced: Vec<f64>,
    precision: Precision,
}

impl GramSums {
    pub fn zeros(problem: &Problem, precision: Precision) -> Result<Self> {
        let Problem { design, basis, .. } = problem;
        Ok(Self {
            gram: Gram::zeros(problem.pattern())?,
            joined: None,
            replaced: vec![0.0; basis.replaced.len() * basis.sums_len(design)],
            precision,
        })
    }

    /// From the whole lower triangle of the columns and then their replacements. No block of it need be diagonal.
    pub fn of_extended(Problem { design, .. }: &Problem, extended: &Gram) -> Result<Self> {
        let size = design.size();
        let mut gram = Gram::zeros(Pattern::dense(size))?;
        for i in 0..size {
            gram.values[i * gram.stride..][..=i].copy_from_slice(&extended.values[i * extended.stride..][..=i]);
        }
        let row = |i: usize| (0..extended.size()).map(move |j| extended.get(i, j));
        Ok(Self {
            gram,
            joined: None,
            replaced: (size..extended.size()).flat_map(row).collect(),
            precision: Precision::Exact,
        })
    }

    /// The sums so far, which are `X'WX` itself if all columns are dense and none is replaced.
    pub fn gram_mut(&mut self) -> &mut Gram {
        &mut self.gram
    }

    /// The products of each replaced column in turn.
    pub fn replaced_mut(&mut self) -> &mut [f64] {
        &mut self.replaced
    }

    /// Where the rows of cells are summed.
    fn for_cells(&mut self, design: &Design) -> Result<&mut Gram> {
        let added = design.joints.combinations();
        if added > 0 && self.joined.is_none() {
            self.joined = Some(Gram::zeros(self.gram.pattern.widened(added))?);
        }
        Ok(self.joined.as_mut().unwrap_or(&mut self.gram))
    }

    fn target(&mut self) -> Target<'_> {
        Target { values: &mut self.gram.values, stride: self.gram.stride }
    }

    /// `X'WX` of the working columns.
    pub fn settle(mut self, Problem { design, basis, .. }: &Problem) -> Gram {
        if let Some(mut joined) = self.joined.take() {
            if design.has_intercept() {
                for combination in self.gram.pattern.head..joined.pattern.head {
                    let at = joined.index(combination, combination);
                    joined.values[at] = joined.get(combination, design.constant.start);
                }
            }
            design.joints.share_out(&joined, &mut self.gram);
        }
        if design.has_intercept() {
            for column in (design.dense.len()..design.size()).filter(|&column| design.is_indicator(column)) {
                let at = self.gram.index(column, column);
                self.gram.values[at] = self.gram.get(column, design.constant.start);
            }
        }
        for ((column, _), sums) in basis.replaced.iter().zip(self.replaced.chunks(basis.sums_len(design).max(1))) {
            self.gram.overwrite(*column, &basis.settle(sums.to_vec()));
        }
        self.gram
    }
}

impl Merge for GramSums {
    fn merge(&mut self, other: Self) {
        self.gram.merge(other.gram);
        self.joined.merge(other.joined);
        self.replaced.merge(other.replaced);
    }
}

impl Block<'_> {
    /// `sums += X'WX` and, in the same reading of the dense columns, `products += X' v`.
    pub fn add_gram(&mut self, weight: &[f64], sums: &mut GramSums, v: &[f64], products: &mut [f64]) -> Result<()> {
        if self.dense.width() <= narrow::WIDEST {
            narrow::add_narrow_gram(&self.dense, weight, v, products, sums.target());
        } else if self.sums_in_integers(sums) {
            self.add_integer_gram(weight, sums, v, products)?;
        } else {
            let strip = self.strip_rows()?;
            for (k, (vector, weights)) in v.chunks(strip).zip(weight.chunks(strip)).enumerate() {
                self.add_strip(&Weighted { first: k * strip, staged: false, vector, weights }, sums, products);
            }
        }
        self.add_other_gram(weight, sums, v, products)
    }

    /// [`Self::add_gram`], where `weigh` finds `v` and the weights of some rows from their first row and their
    /// linear predictor, which is not yet known to be finite. Taking a strip of rows through all those steps saves a
    /// reading of the dense columns.
    pub fn add_gram_at(
        &mut self,
        coefficients: &Combination,
        [eta, v, weight]: [&mut [f64]; 3],
        (sums, products): (&mut GramSums, &mut [f64]),
        mut watch: Option<&mut Watch>,
        mut weigh: impl FnMut(&Self, usize, &[f64], &mut [f64], &mut [f64]),
    ) -> Result<()> {
        if self.dense.width() <= narrow::WIDEST || self.sums_in_integers(sums) {
            self.watched_predictor(coefficients, eta, watch)?;
            weigh(self, 0, eta, v, weight);
            return self.add_gram(weight, sums, v, products);
        }
        eta.fill(0.0);
        self.add_to_predictor(coefficients, eta);
        let strip = self.strip_rows()?;
        let strips = eta.chunks_mut(strip).zip(v.chunks_mut(strip)).zip(weight.chunks_mut(strip));
        for (first, ((eta, vector), weights)) in (0..).step_by(strip).zip(strips) {
            stage(&self.dense, first, &coefficients.centred, eta, &mut self.room.scaled, watch.as_deref_mut());
            weigh(self, first, eta, vector, weights);
            self.add_strip(&Weighted { first, staged: true, vector, weights }, sums, products);
        }
        self.check_through(eta)?;
        self.add_other_gram(weight, sums, v, products)
    }

    fn sums_in_integers(&self, sums: &GramSums) -> bool {
        sums.precision == Precision::Rough && integer_gram::serves(self.dense.width())
    }

    fn add_integer_gram(&mut self, weight: &[f64], sums: &mut GramSums, v: &[f64], products: &mut [f64]) -> Result<()> {
        let packed = match &mut self.room.packed {
            Some(packed) => packed,
            room => room.insert(Packed::new(self.dense.width())?),
        };
        for (k, (vector, weights)) in v.chunks(DEPTH).zip(weight.chunks(DEPTH)).enumerate() {
            let rows = Weighted { first: k * DEPTH, staged: false, vector, weights };
            packed.add_gram(&self.dense, &rows, products, sums.target());
        }
        Ok(())
    }

    /// Makes room for a strip. That of a few columns stays in the first-level cache, and that of many in the second.
    fn strip_rows(&mut self) -> Result<usize> {
        if self.room.scaled.capacity() == 0 {
            let rows = if self.dense.width() < WIDE { STRIP } else { 2 * STRIP };
            self.room.scaled = Tiled::new(self.room.capacity.min(rows), self.dense.width())?;
        }
        Ok(self.room.scaled.capacity())
    }

    fn add_strip(&mut self, rows: &Weighted, sums: &mut GramSums, products: &mut [f64]) {
        dots_and_scale(&self.dense, rows, products, &mut self.room.scaled, sums.precision);
        add_gram(&self.room.scaled, &self.dense.prefetcher, sums.target());
    }

    /// The part of [`Self::add_gram`] that has a column that is not dense.
    fn add_other_gram(&mut self, weight: &[f64], sums: &mut GramSums, v: &[f64], products: &mut [f64]) -> Result<()> {
        for (k, sums) in sums.replaced.chunks_mut(products.len().max(1)).enumerate() {
            let weighted: Vec<f64> = self.replaced.column(k).iter().zip(weight).map(|(x, w)| x * w).collect();
            self.add_transposed_product(&weighted, sums);
        }
        self.add_other_products(v, products);
        if !self.cells.is_empty() {
            let gram = sums.for_cells(&self.problem().design)?;
            self.add_cell_rows(weight, gram)?;
        } else if self.dense.width() < sums.gram.size() {
            self.add_sparse_rows(weight, &mut sums.gram);
        }
        Ok(())
    }

    /// A cell against the dense columns is a row added per code, and against other cells a weighted cross-table.
    fn add_cell_rows(&mut self, weight: &[f64], gram: &mut Gram) -> Result<()> {
        let weights = &weight[..self.len];
        let design = &self.problem().design;
        let by_row = &mut self.room.by_row;
        let mut shifted = Vec::new();
        let blocks = design.joints.indicators(&self.cells, &self.combinations, gram.pattern, &mut shifted);
        for (k, weights) in weights.chunks(STRIP).enumerate() {
            by_row.arrange(&self.dense, k * STRIP, &[], &mut [0.0; STRIP][..padded(weights.len())])?;
            let target = Target { values: &mut gram.values, stride: gram.stride };
            add_cell_rows(by_row, weights, &blocks, &self.dense.prefetcher, target);
        }
        // Given an intercept, a dummy's diagonal entry is copied from that column at the end.
        for block in blocks.iter().filter(|block| block.values.is_some() || !design.has_intercept()) {
            for (i, (&column, weight)) in block.columns.iter().zip(weights).enumerate() {
                let at = gram.index(column as usize, column as usize);
                gram.values[at] += weight * block.values.map_or(1.0, |x| x[i] * x[i]);
            }
        }
        Ok(())
    }

    fn add_sparse_rows(&mut self, weight: &[f64], gram: &mut Gram) {
        let first = self.dense.width();
        let width = gram.size() - first;
        let stride = gram.stride;
        for column in 0..first {
            let weighted: Vec<f64> = (0..self.len).map(|i| weight[i] * self.dense.centred(column, i)).collect();
            let mut sums = vec![0.0; width];
            sparse::transposed_product(&self.sparse, &weighted, &mut sums);
            for (j, sum) in sums.into_iter().enumerate() {
                gram.values[(first + j) * stride + column] += sum;
            }
        }
        let target = Target { values: &mut gram.values[first * stride + first..], stride };
        self.room.sorter.add_gram(&self.sparse, width, weight, target);
    }
}
