//! Products of a block with several vectors of coefficients at once. The basis must have no replaced columns.

use super::Block;
use crate::kernel::{Panel, matrix, sparse};

impl Block<'_> {
    /// Column `k` of `eta` becomes the linear predictor of the `k`th vector of `coefficients`. There may be up to
    /// [`matrix::SIDE_BY_SIDE`].
    pub fn linear_predictors(&self, coefficients: &[f64], eta: &mut Panel) {
        let size = self.problem().design.size();
        matrix::products(&self.dense, coefficients, size, eta);
        for (k, coefficients) in coefficients.chunks(size).enumerate() {
            self.add_entries(coefficients, eta.column_mut(k));
            self.add_offset(eta.column_mut(k));
        }
    }

    /// Adds `X'` times column `k` of `v` to the `k`th vector of `sums`.
    pub fn add_transposed_products(&self, v: &Panel, sums: &mut [f64]) {
        let size = self.problem().design.size();
        matrix::transposed_products(&self.dense, v, size, sums);
        for (k, sums) in sums.chunks_mut(size).enumerate() {
            self.add_other_products(v.column(k), sums);
        }
    }

    /// Calls `visit` with the row, the column and the centred value of every entry outside the dense columns.
    #[inline(always)]
    pub fn for_each_sparse_entry(&self, mut visit: impl FnMut(usize, usize, f64)) {
        for cells in &self.cells {
            let values = cells.values();
            for (i, &column) in cells.columns.iter().enumerate() {
                visit(i, column as usize, values.map_or(1.0, |values| values[i]));
            }
        }
        let first = self.dense.width();
        for (i, row) in self.sparse.rows().enumerate() {
            sparse::for_each_entry(row, |j, x| visit(i, first + j, x));
        }
    }

    /// Where row `i` lies in the whole source, counting the rows that are not used.
    #[inline]
    pub fn position(&self, i: usize) -> u64 {
        self.reader.frame.first_row + self.row(i) as u64
    }
}
