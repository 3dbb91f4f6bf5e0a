//! Products of a block with coefficients and with weights, each assembled from the dense, cell and sparse columns.

use serde::{Deserialize, Serialize};

use super::{Block, Combination, Problem};
use crate::Result;
use crate::algebra::{Gram, Square};
use crate::kernel::dense::{Target, add_multiple, combine, dots, scale_by_root, scatter_rows, weighted_rows};
use crate::kernel::gram::add_gram;
use crate::kernel::{Buffer, padded};
use crate::workers::Merge;

/// `X'WX` of the centred columns, and beside it the product of each replaced column with all the others.
#[derive(Serialize, Deserialize)]
pub struct GramSums {
    gram: Gram,
    replaced: Vec<f64>,
}

impl GramSums {
    pub fn zeros(Problem { design, basis, .. }: &Problem) -> Result<Self> {
        Ok(Self {
            gram: Gram::zeros(design.size(), design.head())?,
            replaced: vec![0.0; basis.replaced.len() * basis.sums_len(design)],
        })
    }

    /// `X'WX` of the working columns.
    pub fn settle(mut self, Problem { design, basis, .. }: &Problem) -> Gram {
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

impl Block<'_> {
    /// `out = X b` for the centred columns.
    pub fn centred_product(&self, coefficients: &[f64], out: &mut [f64]) {
        let (dense, sparse) = coefficients.split_at(self.problem().design.dense.len());
        combine(&self.dense, dense, out);
        for cells in &self.cells {
            let rows = out.iter_mut().zip(cells.slots.iter().map(|&slot| coefficients[slot as usize]));
            match &cells.values {
                Some(values) => rows.zip(values.iter()).for_each(|((out, b), x)| *out += b * x),
                None => rows.for_each(|(out, b)| *out += b),
            }
        }
        for (out, (columns, values)) in out.iter_mut().zip(self.sparse.rows()) {
            *out += columns.iter().zip(values).map(|(&j, x)| sparse[j as usize] * x).sum::<f64>();
        }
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

    pub fn linear_predictor(&self, coefficients: &Combination, eta: &mut [f64]) {
        self.product(coefficients, eta);
        self.add_offset(eta);
    }

    /// `sums += X' v`, laid out as [`super::Basis::settle`] expects.
    pub fn add_transposed_product(&self, v: &[f64], sums: &mut [f64]) {
        let design = &self.problem().design;
        dots(&self.dense, v, sums);
        for cells in &self.cells {
            let rows = cells.slots.iter().zip(v);
            match &cells.values {
                Some(values) => rows.zip(values.iter()).for_each(|((&slot, v), x)| sums[slot as usize] += v * x),
                None => rows.for_each(|(&slot, v)| sums[slot as usize] += v),
            }
        }
        let sparse = &mut sums[design.dense.len()..];
        for (v, (columns, values)) in v.iter().zip(self.sparse.rows()) {
            columns.iter().zip(values).for_each(|(&j, x)| sparse[j as usize] += v * x);
        }
        if design.size() < sums.len() {
            dots(&self.replaced, v, &mut sums[design.size()..]);
        }
    }

    /// Lays the dense columns out by row, each row times its `v`, and returns the width of a row.
    fn arrange_by_row(&mut self, v: &[f64]) -> Result<usize> {
        let width = padded(self.problem().design.dense.len());
        if self.by_row.len() < width * padded(self.len) {
            self.by_row = Buffer::new(width * padded(self.span.len()))?;
        }
        weighted_rows(&self.dense, v, &mut self.by_row);
        Ok(width)
    }

    /// Adds row `i` of the working columns, times `v[i]`, to row `targets[i]` of a matrix with padded rows.
    pub fn scatter(&mut self, v: &[f64], targets: &[u32], values: &mut [f64]) -> Result<()> {
        let (width, problem) = (self.arrange_by_row(v)?, self.problem());
        let (size, stride) = (problem.design.size(), padded(problem.basis.sums_len(&problem.design)));
        scatter_rows(&self.by_row, width, targets, None, Target { values, stride });
        if problem.design.dense.len() < problem.basis.sums_len(&problem.design) {
            for (i, &target) in targets.iter().enumerate() {
                let row = &mut values[target as usize * stride..][..stride];
                self.for_each_entry(i, |slot, x| row[slot] += v[i] * x);
                (0..problem.basis.replaced.len()).for_each(|k| row[size + k] += v[i] * self.replaced.column(k)[i]);
            }
        }
        Ok(())
    }

    /// `sums += X'WX`. This must be the block's last use: the dense columns are scaled in place.
    pub fn add_gram(&mut self, weight: &[f64], sums: &mut GramSums) -> Result<()> {
        let problem = self.problem();
        for (k, sums) in sums.replaced.chunks_mut(problem.basis.sums_len(&problem.design).max(1)).enumerate() {
            let weighted: Vec<f64> = self.replaced.column(k).iter().zip(weight).map(|(x, w)| x * w).collect();
            self.add_transposed_product(&weighted, sums);
        }
        let gram = &mut sums.gram;
        if !self.cells.is_empty() {
            self.add_cell_rows(weight, gram)?;
        }
        self.add_sparse_rows(weight, gram);
        scale_by_root(&mut self.dense, weight);
        add_gram(&self.dense, Target { values: &mut gram.values, stride: gram.stride });
        Ok(())
    }

    /// A cell against the dense columns is a row added per code, and against other cells a weighted cross-table.
    fn add_cell_rows(&mut self, weight: &[f64], gram: &mut Gram) -> Result<()> {
        let (width, stride, head) = (self.arrange_by_row(weight)?, gram.stride, gram.head);
        for (k, cells) in self.cells.iter().enumerate() {
            scatter_rows(
                &self.by_row,
                width,
                &cells.slots,
                cells.values.as_deref(),
                Target { values: &mut gram.values, stride },
            );
            let scaled: Option<Vec<f64>> =
                cells.values.as_ref().map(|values| values.iter().zip(weight).map(|(x, w)| x * w).collect());
            for other in &self.cells[..=k] {
                let places =
                    cells.slots.iter().zip(&other.slots).map(|(&i, &j)| i as usize * stride + head.min(j as usize));
                let rows = places.zip(scaled.as_deref().unwrap_or(weight));
                match &other.values {
                    Some(values) => rows.zip(values.iter()).for_each(|((at, w), x)| gram.values[at] += w * x),
                    None => rows.for_each(|(at, w)| gram.values[at] += w),
                }
            }
        }
        Ok(())
    }

    fn add_sparse_rows(&self, weight: &[f64], gram: &mut Gram) {
        let first = self.problem().design.dense.len();
        for (i, (w, (columns, values))) in weight.iter().zip(self.sparse.rows()).enumerate() {
            for (k, (&j, x)) in columns.iter().zip(values).enumerate() {
                let (dense, sparse) =
                    gram.values[(first + j as usize) * gram.stride..][..gram.stride].split_at_mut(first);
                dense.iter_mut().enumerate().for_each(|(slot, entry)| *entry += w * x * self.dense.column(slot)[i]);
                columns[..=k].iter().zip(values).for_each(|(&other, y)| sparse[other as usize] += w * x * y);
            }
        }
    }

    /// `out[i] = x_i' M x_i` for the working columns.
    pub fn quadratic_form(&self, matrix: &Square, out: &mut [f64]) {
        let (basis, first) = (&self.problem().basis, self.problem().design.dense.len());
        let mut live = vec![1.0; matrix.size];
        basis.replaced.iter().for_each(|(slot, _)| live[*slot] = 0.0);
        let mut partial = vec![0.0; out.len()];
        let add_product = |out: &mut [f64], a: &[f64], b: &[f64]| {
            out.iter_mut().zip(a).zip(b).for_each(|((out, a), b)| *out += a * b)
        };
        out.fill(0.0);
        for j in (0..first).filter(|&j| live[j] > 0.0) {
            let mut row: Vec<f64> = matrix.row(j)[..=j].iter().zip(&live).map(|(m, live)| 2.0 * m * live).collect();
            row[j] /= 2.0;
            combine(&self.dense, &row, &mut partial);
            add_product(out, &partial, self.dense.column(j));
        }
        for i in 0..if first < matrix.size { self.len } else { 0 } {
            self.for_each_entry(i, |slot, x| {
                let row = matrix.row(slot);
                let mut sum = 2.0 * (0..first).map(|j| row[j] * live[j] * self.dense.column(j)[i]).sum::<f64>();
                self.for_each_entry(i, |other, y| sum += row[other] * live[other] * y);
                out[i] += x * live[slot] * sum;
            });
        }
        for (k, (slot, _)) in basis.replaced.iter().enumerate() {
            let mut row = basis.combination(matrix.row(*slot));
            row.centred.iter_mut().for_each(|m| *m *= 2.0);
            self.product(&row, &mut partial);
            add_product(out, &partial, self.replaced.column(k));
        }
    }
}
