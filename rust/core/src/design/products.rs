//! Products of a block with coefficients and with weights, each assembled from the dense, cell and sparse columns.

use std::cell::Cell;

use serde::{Deserialize, Serialize};

use super::block::CellRows;
use super::{Block, Combination, Problem};
use crate::Result;
use crate::algebra::Gram;
use crate::kernel::cells::{Cells, WeightedRows, add_cell_rows, arrange};
use crate::kernel::combine::{combine, stage};
use crate::kernel::dense::{Target, Weighted, add_multiple, dot, dots, dots_and_scale};
use crate::kernel::gram::{Precision, Tiled, add_gram};
use crate::kernel::inspect::all_finite;
use crate::kernel::scatter::{gather_add, scatter_add};
use crate::kernel::sparse_gram::Sorter;
use crate::kernel::{Buffer, WIDE, narrow, padded, sparse};
use crate::workers::Merge;

/// The rows of a few columns that stay in the first-level cache together.
const SHORT_STRIP: usize = 128;

/// `X'WX` of the centred columns, and beside it the product of each replaced column with all the others.
#[derive(Serialize, Deserialize)]
pub struct GramSums {
    gram: Gram,
    replaced: Vec<f64>,
    precision: Precision,
}

impl GramSums {
    pub fn zeros(Problem { design, basis, .. }: &Problem, precision: Precision) -> Result<Self> {
        Ok(Self {
            gram: Gram::zeros(design.size(), design.head())?,
            replaced: vec![0.0; basis.replaced.len() * basis.sums_len(design)],
            precision,
        })
    }

    /// The sums so far, which are `X'WX` itself if all columns are dense and none is replaced.
    pub fn gram_mut(&mut self) -> &mut Gram {
        &mut self.gram
    }

    fn target(&mut self) -> Target<'_> {
        Target { values: &mut self.gram.values, stride: self.gram.stride }
    }

    /// `X'WX` of the working columns.
    pub fn settle(mut self, Problem { design, basis, .. }: &Problem) -> Gram {
        if design.has_intercept() {
            for slot in (design.dense.len()..design.size()).filter(|&slot| design.is_indicator(slot)) {
                let at = self.gram.index(slot, slot);
                self.gram.values[at] = self.gram.get(slot, design.constant.start);
            }
        }
        for ((slot, _), sums) in basis.replaced.iter().zip(self.replaced.chunks(basis.sums_len(design).max(1))) {
            self.gram.overwrite(*slot, &basis.settle(sums.to_vec()));
        }
        self.gram
    }
}

impl Merge for GramSums {
    fn merge(&mut self, other: Self) {
        self.gram.merge(other.gram);
        self.replaced.merge(other.replaced);
    }
}

/// Scratch for the products. Each part is allocated when it is first needed.
#[derive(Default)]
pub(super) struct Room {
    capacity: usize,
    /// The dense columns row by row, and a strip of them scaled by the root weights.
    by_row: Cell<Buffer>,
    scaled: Tiled,
    sorter: Sorter,
}

impl Room {
    pub(super) fn new(capacity: usize) -> Self {
        Self { capacity: padded(capacity), ..Self::default() }
    }
}

/// The slots of those blocks of cells that are plain dummies.
fn dummies(cells: &[CellRows]) -> impl Iterator<Item = &[u32]> {
    cells.iter().filter(|cells| cells.values().is_none()).map(|cells| &cells.slots[..])
}

impl Block<'_> {
    /// `out = X b` for the centred columns.
    pub fn centred_product(&self, coefficients: &[f64], out: &mut [f64]) {
        combine(&self.dense, &coefficients[..self.dense.width()], out);
        self.add_entries(coefficients, out);
    }

    /// Adds the part of that product that is not dense.
    fn add_entries(&self, coefficients: &[f64], out: &mut [f64]) {
        let others = &coefficients[self.dense.width()..];
        if others.is_empty() {
            return;
        }
        gather_add(coefficients, dummies(&self.cells), &mut out[..self.len]);
        for (slots, values) in self.cells.iter().filter_map(|cells| Some((&cells.slots, cells.values()?))) {
            out.iter_mut().zip(slots).zip(values).for_each(|((out, &slot), x)| *out += coefficients[slot as usize] * x);
        }
        sparse::product(&self.sparse, others, out);
    }

    /// `out = X b` for the working columns.
    pub fn product(&self, coefficients: &Combination, out: &mut [f64]) {
        self.centred_product(&coefficients.centred, out);
        self.add_replaced(coefficients, out);
    }

    fn add_replaced(&self, coefficients: &Combination, out: &mut [f64]) {
        coefficients.replaced.iter().enumerate().for_each(|(k, &b)| add_multiple(out, b, self.replaced.column(k)));
    }

    pub fn add_offset(&self, eta: &mut [f64]) {
        if let Some(offset) = self.offset() {
            add_multiple(eta, 1.0, offset);
        }
    }

    /// Fails if a value in the design is not finite.
    pub fn linear_predictor(&self, coefficients: &Combination, eta: &mut [f64]) -> Result<()> {
        combine(&self.dense, &coefficients.centred[..self.dense.width()], eta);
        self.add_to_predictor(coefficients, eta);
        self.check_through(eta)
    }

    /// Adds all of the linear predictor but the dense columns.
    pub(super) fn add_to_predictor(&self, coefficients: &Combination, eta: &mut [f64]) {
        self.add_entries(&coefficients.centred, eta);
        self.add_replaced(coefficients, eta);
        self.add_offset(eta);
    }

    /// Fails if a value in the design is not finite, which shows in the linear predictor.
    pub(super) fn check_through(&self, eta: &[f64]) -> Result<()> {
        if all_finite(eta) { Ok(()) } else { self.check() }
    }

    /// `sums += X' v`, laid out as [`super::Basis::settle`] expects.
    pub fn add_transposed_product(&self, v: &[f64], sums: &mut [f64]) {
        dots(&self.dense, v, sums);
        self.add_other_products(v, sums);
    }

    /// The same for the columns that are not dense.
    fn add_other_products(&self, v: &[f64], sums: &mut [f64]) {
        if sums.len() == self.dense.width() {
            return;
        }
        let (plain, replaced) = sums.split_at_mut(self.problem().design.size());
        scatter_add(dummies(&self.cells), &v[..self.len], plain);
        for (slots, values) in self.cells.iter().filter_map(|cells| Some((&cells.slots, cells.values()?))) {
            slots.iter().zip(v).zip(values).for_each(|((&slot, v), x)| plain[slot as usize] += v * x);
        }
        sparse::transposed_product(&self.sparse, v, &mut plain[self.dense.width()..]);
        replaced.iter_mut().enumerate().for_each(|(k, sum)| *sum += dot(self.replaced.column(k), v));
    }

    /// [`add_cell_rows`], a strip at a time. `weigh` finds a strip's weights once its dense columns times `b` have been
    /// added to `eta`.
    fn add_rows(
        &self,
        (b, eta, weight): (&[f64], &mut [f64], &mut [f64]),
        mut weigh: impl FnMut(usize, &[f64], &mut [f64]),
        blocks: &[Cells],
        target: Target,
    ) -> Result<()> {
        let (width, strip, mut by_row) = (padded(self.dense.width()), SHORT_STRIP, self.room.by_row.take());
        by_row.resize(width * strip)?;
        for (first, (eta, weights)) in (0..).step_by(strip).zip(eta.chunks_mut(strip).zip(weight.chunks_mut(strip))) {
            arrange(&self.dense, first, b, eta, &mut by_row);
            weigh(first, eta, weights);
            let weights = &weights[..weights.len().min(self.len - first)];
            let rows = WeightedRows { values: &by_row, width, first, weights, ahead: &self.dense.ahead };
            add_cell_rows(rows, blocks, Target { values: target.values, ..target });
        }
        self.room.by_row.set(by_row);
        Ok(())
    }

    /// Adds row `i` of the working columns, times `v[i]`, to row `targets[i]` of a matrix with padded rows. `weigh` finds
    /// `v` as for [`Self::add_gram_at`].
    pub fn scatter_at(
        &self,
        coefficients: &Combination,
        [eta, v]: [&mut [f64]; 2],
        (targets, values): (&[u32], &mut [f64]),
        weigh: impl FnMut(usize, &[f64], &mut [f64]),
    ) -> Result<()> {
        let problem = self.problem();
        let (size, stride) = (problem.design.size(), padded(problem.basis.sums_len(&problem.design)));
        eta.fill(0.0);
        self.add_to_predictor(coefficients, eta);
        let blocks = [Cells { slots: targets, values: None }];
        self.add_rows((&coefficients.centred, eta, v), weigh, &blocks, Target { values, stride })?;
        self.check_through(eta)?;
        if self.dense.width() < problem.basis.sums_len(&problem.design) {
            for (i, &target) in targets.iter().enumerate() {
                let row = &mut values[target as usize * stride..][..stride];
                self.for_each_entry(i, |slot, x| row[slot] += v[i] * x);
                (0..problem.basis.replaced.len()).for_each(|k| row[size + k] += v[i] * self.replaced.column(k)[i]);
            }
        }
        Ok(())
    }

    /// `sums += X'WX` and, in the same reading of the dense columns, `products += X' v`.
    pub fn add_gram(&mut self, weight: &[f64], sums: &mut GramSums, v: &[f64], products: &mut [f64]) -> Result<()> {
        if self.dense.width() <= narrow::WIDEST {
            narrow::add_narrow_gram(&self.dense, weight, v, products, sums.target());
        } else {
            let strip = self.strip_rows()?;
            for (k, (vector, weights)) in v.chunks(strip).zip(weight.chunks(strip)).enumerate() {
                self.add_strip(&Weighted { first: k * strip, staged: false, vector, weights }, sums, products);
            }
        }
        self.add_other_gram(weight, sums, v, products)
    }

    /// [`Self::add_gram`], where `weigh` finds `v` and the weights of some rows from their counts and their linear
    /// predictor. Taking a strip of rows through all those steps saves a reading of the dense columns.
    pub fn add_gram_at(
        &mut self,
        coefficients: &Combination,
        [eta, v, weight]: [&mut [f64]; 3],
        (sums, products): (&mut GramSums, &mut [f64]),
        mut weigh: impl FnMut(&Self, usize, &[f64], &mut [f64], &mut [f64]),
    ) -> Result<()> {
        if self.dense.width() <= narrow::WIDEST {
            self.linear_predictor(coefficients, eta)?;
            weigh(self, 0, eta, v, weight);
            return self.add_gram(weight, sums, v, products);
        }
        eta.fill(0.0);
        self.add_to_predictor(coefficients, eta);
        let strip = self.strip_rows()?;
        let strips = eta.chunks_mut(strip).zip(v.chunks_mut(strip)).zip(weight.chunks_mut(strip));
        for (first, ((eta, vector), weights)) in (0..).step_by(strip).zip(strips) {
            stage(&self.dense, first, &coefficients.centred, eta, &mut self.room.scaled);
            weigh(self, first, eta, vector, weights);
            self.add_strip(&Weighted { first, staged: true, vector, weights }, sums, products);
        }
        self.check_through(eta)?;
        self.add_other_gram(weight, sums, v, products)
    }

    /// Makes room for a strip. That of a few columns stays in the first-level cache, and that of many in the second.
    fn strip_rows(&mut self) -> Result<usize> {
        if self.room.scaled.capacity() == 0 {
            let rows = if self.dense.width() < WIDE { SHORT_STRIP } else { 2 * SHORT_STRIP };
            self.room.scaled = Tiled::new(self.room.capacity.min(rows), self.dense.width())?;
        }
        Ok(self.room.scaled.capacity())
    }

    fn add_strip(&mut self, rows: &Weighted, sums: &mut GramSums, products: &mut [f64]) {
        dots_and_scale(&self.dense, rows, products, &mut self.room.scaled, sums.precision);
        add_gram(&self.room.scaled, &self.dense.ahead, sums.target());
    }

    /// The part of [`Self::add_gram`] that has a column that is not dense.
    fn add_other_gram(&mut self, weight: &[f64], sums: &mut GramSums, v: &[f64], products: &mut [f64]) -> Result<()> {
        for (k, sums) in sums.replaced.chunks_mut(products.len().max(1)).enumerate() {
            let weighted: Vec<f64> = self.replaced.column(k).iter().zip(weight).map(|(x, w)| x * w).collect();
            self.add_transposed_product(&weighted, sums);
        }
        self.add_other_products(v, products);
        let gram = &mut sums.gram;
        if !self.cells.is_empty() {
            self.add_cell_rows(weight, gram)?;
        } else if self.dense.width() < gram.size {
            self.add_sparse_rows(weight, gram);
        }
        Ok(())
    }

    /// A cell against the dense columns is a row added per code, and against other cells a weighted cross-table.
    fn add_cell_rows(&mut self, weight: &[f64], gram: &mut Gram) -> Result<()> {
        let (weights, mut unused) = (&weight[..self.len], vec![0.0; weight.len()]);
        let blocks: Vec<Cells> =
            self.cells.iter().map(|cells| Cells { slots: &cells.slots, values: cells.values() }).collect();
        let target = Target { values: &mut gram.values, stride: gram.stride };
        self.add_rows((&[], &mut unused, &mut weight.to_vec()), |_, _, _| {}, &blocks, target)?;
        // Given an intercept, a dummy's diagonal entry is copied from that column at the end.
        for block in blocks.iter().filter(|block| block.values.is_some() || !self.problem().design.has_intercept()) {
            for (i, (&slot, weight)) in block.slots.iter().zip(weights).enumerate() {
                let at = gram.index(slot as usize, slot as usize);
                gram.values[at] += weight * block.values.map_or(1.0, |x| x[i] * x[i]);
            }
        }
        Ok(())
    }

    fn add_sparse_rows(&mut self, weight: &[f64], gram: &mut Gram) {
        let (first, stride) = (self.dense.width(), gram.stride);
        for slot in 0..first {
            let weighted: Vec<f64> = (0..self.len).map(|i| weight[i] * self.dense.centred(slot, i)).collect();
            let mut sums = vec![0.0; gram.size - first];
            sparse::transposed_product(&self.sparse, &weighted, &mut sums);
            sums.into_iter().enumerate().for_each(|(j, sum)| gram.values[(first + j) * stride + slot] += sum);
        }
        let target = Target { values: &mut gram.values[first * stride + first..], stride };
        self.room.sorter.add_gram(&self.sparse, gram.size - first, weight, target);
    }
}
