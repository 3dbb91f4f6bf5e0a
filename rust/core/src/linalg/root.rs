//! Products with an inverse information `B = G'G + D`, taken from its [`Root`] without forming it.

use faer::linalg::matmul::matmul;
use faer::{Accum, MatRef, Par};

use super::square::{for_each_panel, product};
use super::{Root, Sparse, Square, dot};
use crate::Result;
use crate::workers::Workers;

impl Root {
    fn whole_column(&self, j: usize) -> &[f64] {
        &self.values[j * self.rows..][..self.rows]
    }

    /// `G x`.
    pub(super) fn project(&self, vector: &Sparse) -> Vec<f64> {
        let mut projected = vec![0.0; self.rows];
        for (j, weight) in vector.iter() {
            for (total, x) in projected.iter_mut().zip(self.whole_column(j)) {
                *total += weight * x;
            }
        }
        projected
    }

    /// `x'B x`.
    pub fn variance(&self, vector: &Sparse) -> f64 {
        let projected = self.project(vector);
        dot(&projected, &projected) + self.blocks.quadratic_form(vector)
    }

    /// `B x`.
    pub fn times(&self, vector: &Sparse) -> Vec<f64> {
        let projected = self.project(vector);
        let mut result: Vec<f64> = (0..self.blocks.size()).map(|j| dot(self.whole_column(j), &projected)).collect();
        for (j, x) in vector.iter() {
            for (i, value) in self.blocks.row(j) {
                result[i] += value * x;
            }
        }
        result
    }

    /// `factor * (unit B) M (unit B)` for the `filling` `M`, exactly symmetric.
    pub fn sandwich(&self, unit: f64, filling: Square, factor: f64, workers: &Workers) -> Result<Square> {
        let size = filling.size;
        let cycles = (size * size) as f64 * (self.rows + 8) as f64 / 4.0;
        // The triangular products of the whole take 4 size^3 operations, and those below at least 4 size^2 rows.
        if 2 * self.rows > size {
            let whole = self.inverse(workers)?;
            return workers.run(cycles, || whole.sandwich(unit, filling, factor));
        }
        workers.run(cycles, || self.low_rank_sandwich(unit * factor.sqrt(), filling))
    }

    /// `B M B = D M D + G'W + W'G`, where `W = (G M G') G / 2 + G M D`. `B` is first multiplied by `scale`.
    fn low_rank_sandwich(&self, scale: f64, filling: Square) -> Result<Square> {
        let rows = self.rows;
        let size = filling.size;
        let scaled: Vec<f64> = self.values.iter().map(|x| scale.sqrt() * x).collect();
        let g = MatRef::from_column_major_slice(&scaled, rows, size);
        let gm = product(g, MatRef::from_column_major_slice(&filling.values, size, size), |_| 0..size)?;
        let gmg = product(MatRef::from_column_major_slice(&gm, rows, size), g.transpose(), |_| 0..size)?;
        let mut w = product(MatRef::from_column_major_slice(&gmg, rows, rows), g, |_| 0..rows)?;
        for (k, entry) in w.iter_mut().enumerate() {
            let through_blocks = self.blocks.row(k / rows).map(|(j, value)| gm[j * rows + k % rows] * (scale * value));
            *entry = *entry / 2.0 + through_blocks.sum::<f64>();
        }
        let w = MatRef::from_column_major_slice(&w, rows, size);
        let mut sandwich = self.blocks.sandwich(scale, filling)?;
        for_each_panel(&mut sandwich.values, size, |first, mut panel| {
            let columns = first..first + panel.ncols();
            for (left, right) in [(g, w), (w, g)] {
                let left = left.get(.., first..).transpose();
                matmul(panel.as_mut(), Accum::Add, left, right.get(.., columns.clone()), 1.0, Par::Seq);
            }
        });
        sandwich.mirror();
        Ok(sandwich)
    }
}
