//! `b' (R B R')^-1 b` for many rows `R` and an inverse information `B = G'G + D`, in time that grows with the rows.
//!
//! `R B R' = C + U'U`, where `C = R D R'` has a small block for each level, and `U = G R'` has few rows. By Woodbury's
//! identity the form is the least value of `z'z + (b - U'z)' C^-1 (b - U'z)`. As a sum of squares it suffers no
//! cancellation, and an error in `z` enters only by its square.

use faer::MatMut;

use super::cholesky::Cholesky;
use super::components::sharing;
use super::{Root, Sparse, Square, dot};
use crate::Result;
use crate::kernel::dense::add_multiple;

/// `C` serves only if at least this share of each row's part in it is left after the earlier rows.
const MIN_PIVOT: f64 = 1e-6;

impl Root {
    /// The form for these `rows` and their `values`. None if `C` is singular, as it is for a row outside the tail.
    pub fn inverse_form(&self, rows: &[&Sparse], values: &[f64]) -> Result<Option<f64>> {
        // With `C = L L'`, the rows of `L^-1 [U', b]`.
        let width = self.rows + 1;
        let mut whitened = Vec::with_capacity(rows.len() * width);
        for members in self.blocks_among(rows) {
            let entry = |i: usize, j: usize| rows[i].between(rows[j], |k, l| self.blocks.get(k, l));
            let block = members.iter().flat_map(|&j| members.iter().map(move |&i| entry(i, j))).collect();
            let floors: Vec<f64> = members.iter().map(|&i| MIN_PIVOT * entry(i, i)).collect();
            let factor = Cholesky::new(block, &floors);
            if factor.skipped.contains(&true) {
                return Ok(None);
            }
            let first = whitened.len();
            for &i in &members {
                whitened.extend(self.project(rows[i]));
                whitened.push(values[i]);
            }
            let block_rows = MatMut::from_row_major_slice_mut(&mut whitened[first..], members.len(), width);
            factor.divide(block_rows, 0);
        }

        // That is a ridge regression of the last column on the others.
        let mut normal = Square::from_outer_products(self.rows, &whitened, width)?;
        for entry in normal.values.iter_mut().step_by(width) {
            *entry += 1.0;
        }
        let mut z = vec![0.0; self.rows];
        for row in whitened.chunks(width) {
            add_multiple(&mut z, row[self.rows], &row[..self.rows]);
        }
        let factor = Cholesky::new(normal.values, &vec![0.0; self.rows]);
        factor.solve(&mut z);
        let residuals: Vec<f64> = whitened.chunks(width).map(|row| row[self.rows] - dot(row, &z)).collect();
        Ok(Some(dot(&z, &z) + dot(&residuals, &residuals)))
    }

    /// The places among `rows` of each block of `C`. Rows are in one block if they read one block of `D`.
    fn blocks_among(&self, rows: &[&Sparse]) -> Vec<Vec<usize>> {
        let reads = rows.iter().map(|row| {
            let entries = row.iter().flat_map(|(column, _)| self.blocks.row(column));
            entries.filter(|&(_, value)| value != 0.0).map(|(column, _)| column)
        });
        sharing(reads, self.blocks.size())
    }
}
