//! Products of a block with coefficients and with weights, each assembled from the dense, cell and sparse columns.

use serde::{Deserialize, Serialize};

use super::block::CellRows;
use super::{Block, Combination, Problem};
use crate::Result;
use crate::algebra::{Gram, Square};
use crate::kernel::cells::{Cells, WeightedRows, add_cell_rows};
use crate::kernel::combine::combine;
use crate::kernel::dense::{Scaled, Target, add_multiple, add_products, dot, dots, weighted_rows};
use crate::kernel::gram::{Precision, Tiled, add_gram};
use crate::kernel::inspect::all_finite;
use crate::kernel::quadratic::quadratic_form;
use crate::kernel::scatter::{gather_add, scatter_add};
use crate::kernel::sparse_gram::Sorter;
use crate::kernel::{Buffer, narrow, padded, sparse};
use crate::workers::Merge;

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
    /// The dense columns row by row; scaled by the root weights; and those roots.
    by_row: Buffer,
    scaled: Tiled,
    roots: Buffer,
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
        let (dense, others) = coefficients.split_at(self.dense.width());
        combine(&self.dense, dense, out);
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
        coefficients.replaced.iter().enumerate().for_each(|(k, &b)| add_multiple(out, b, self.replaced.column(k)));
    }

    pub fn add_offset(&self, eta: &mut [f64]) {
        if let Some(offset) = self.offset() {
            add_multiple(eta, 1.0, offset);
        }
    }

    /// Fails if a value in the design is not finite.
    pub fn linear_predictor(&self, coefficients: &Combination, eta: &mut [f64]) -> Result<()> {
        self.product(coefficients, eta);
        self.finish_predictor(eta)
    }

    /// [`Self::linear_predictor`] and [`Self::quadratic_form`], in one reading if the columns are plain.
    pub fn predictor_and_form(
        &self,
        coefficients: &Combination,
        eta: &mut [f64],
        matrix: &Square,
        form: &mut [f64],
    ) -> Result<()> {
        if self.is_plain() {
            quadratic_form(&self.dense, &matrix.values, form, Some((&coefficients.centred, eta)));
        } else {
            self.product(coefficients, eta);
            self.quadratic_form(matrix, form);
        }
        self.finish_predictor(eta)
    }

    /// Whether all the columns are dense, and none is replaced.
    fn is_plain(&self) -> bool {
        self.dense.width() == self.problem().design.size() && self.problem().basis.replaced.is_empty()
    }

    fn finish_predictor(&self, eta: &mut [f64]) -> Result<()> {
        self.add_offset(eta);
        if all_finite(eta) { Ok(()) } else { self.check() }
    }

    /// `sums += X' v`, laid out as [`super::Basis::settle`] expects.
    pub fn add_transposed_product(&self, v: &[f64], sums: &mut [f64]) {
        dots(&self.dense, v, sums, None);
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

    /// Lays the dense columns out by row, each row times its `v`, and returns the width of a row.
    fn arrange_by_row(&mut self, v: &[f64]) -> Result<usize> {
        let width = padded(self.dense.width());
        if self.room.by_row.is_empty() {
            self.room.by_row = Buffer::new(width * self.room.capacity)?;
        }
        weighted_rows(&self.dense, v, &mut self.room.by_row);
        Ok(width)
    }

    /// Adds row `i` of the working columns, times `v[i]`, to row `targets[i]` of a matrix with padded rows.
    pub fn scatter(&mut self, v: &[f64], targets: &[u32], values: &mut [f64]) -> Result<()> {
        let (width, problem) = (self.arrange_by_row(v)?, self.problem());
        let (size, stride) = (problem.design.size(), padded(problem.basis.sums_len(&problem.design)));
        let rows = WeightedRows { values: &self.room.by_row, width, weights: &v[..self.len] };
        add_cell_rows(rows, &[Cells { slots: targets, values: None }], Target { values, stride });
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
        for (k, sums) in sums.replaced.chunks_mut(products.len().max(1)).enumerate() {
            let weighted: Vec<f64> = self.replaced.column(k).iter().zip(weight).map(|(x, w)| x * w).collect();
            self.add_transposed_product(&weighted, sums);
        }
        let (gram, room) = (&mut sums.gram, &mut self.room);
        let target = Target { values: &mut gram.values, stride: gram.stride };
        if self.dense.width() <= narrow::WIDEST {
            narrow::add_narrow_gram(&self.dense, weight, v, products, target);
        } else {
            if room.roots.is_empty() {
                room.roots = Buffer::new(room.capacity)?;
                room.scaled = Tiled::new(room.capacity, self.dense.width(), sums.precision)?;
            }
            let scaled = Scaled { weights: weight, roots: &mut room.roots, panel: &mut room.scaled };
            dots(&self.dense, v, products, Some(scaled));
            add_gram(&room.scaled, &self.dense, target);
        }
        self.add_other_products(v, products);
        if !self.cells.is_empty() {
            self.add_cell_rows(weight, gram)?;
        } else if self.dense.width() < gram.size {
            self.add_sparse_rows(weight, gram);
        }
        Ok(())
    }

    /// A cell against the dense columns is a row added per code, and against other cells a weighted cross-table.
    fn add_cell_rows(&mut self, weight: &[f64], gram: &mut Gram) -> Result<()> {
        let (width, weights) = (self.arrange_by_row(weight)?, &weight[..self.len]);
        let blocks: Vec<Cells> =
            self.cells.iter().map(|cells| Cells { slots: &cells.slots, values: cells.values() }).collect();
        let rows = WeightedRows { values: &self.room.by_row, width, weights };
        add_cell_rows(rows, &blocks, Target { values: &mut gram.values, stride: gram.stride });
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

    /// `out[i] = x_i' M x_i` for the working columns.
    pub fn quadratic_form(&self, matrix: &Square, out: &mut [f64]) {
        let (basis, first) = (&self.problem().basis, self.dense.width());
        if self.is_plain() {
            return quadratic_form(&self.dense, &matrix.values, out, None);
        }
        let mut live = vec![1.0; matrix.size];
        basis.replaced.iter().for_each(|(slot, _)| live[*slot] = 0.0);
        let entry = |at: usize| matrix.row(at / first)[at % first] * live[at / first] * live[at % first];
        quadratic_form(&self.dense, &(0..first * first).map(entry).collect::<Vec<_>>(), out, None);
        let (mut partial, mut row) = (vec![0.0; out.len()], Vec::with_capacity(first));
        for (i, out) in out.iter_mut().enumerate().take(if first < matrix.size { self.len } else { 0 }) {
            row.clear();
            row.extend((0..first).map(|j| 2.0 * live[j] * self.dense.centred(j, i)));
            self.for_each_entry(i, |slot, x| {
                let entries = matrix.row(slot);
                let mut sum = row.iter().zip(entries).map(|(x, m)| x * m).sum::<f64>();
                self.for_each_entry(i, |other, y| sum += entries[other] * live[other] * y);
                *out += x * live[slot] * sum;
            });
        }
        for (k, (slot, _)) in basis.replaced.iter().enumerate() {
            let mut row = basis.combination(matrix.row(*slot));
            row.centred.iter_mut().for_each(|m| *m *= 2.0);
            self.product(&row, &mut partial);
            add_products(out, &partial, self.replaced.column(k));
        }
    }
}
