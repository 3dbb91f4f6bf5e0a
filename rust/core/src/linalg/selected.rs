//! The entries of an inverse information that leverages need.
//!
//! No row has two cells of the widest factor, so `x'B x` reads `B` only where `X'WX` has entries: in the leading columns
//! and on the diagonal. Those grow with the levels, and the whole inverse with their square.

use faer::MatRef;
use serde::{Deserialize, Serialize};

use super::square::product;
use super::{Root, Sparse};
use crate::Result;
use crate::kernel::zeros;
use crate::workers::{self, Workers};

#[derive(Serialize, Deserialize)]
pub struct SelectedInverse {
    pub head: usize,
    /// The first `head` entries of each row.
    pub leading: Vec<f64>,
    /// The diagonal entries that come after those.
    pub tail: Vec<f64>,
}

impl SelectedInverse {
    /// Of a symmetric matrix with `size` columns and each `entry`.
    pub fn from_entries(size: usize, head: usize, entry: impl Fn(usize, usize) -> f64 + Sync) -> Result<Self> {
        let mut leading = zeros(size * head)?;
        workers::map(leading.chunks_mut(head.max(1)).enumerate(), |(i, row)| {
            for (j, value) in row.iter_mut().enumerate() {
                *value = entry(i, j);
            }
        });
        Ok(Self { head, leading, tail: (head..size).map(|j| entry(j, j)).collect() })
    }

    /// `head` is the number of columns before the widest block of cells.
    pub fn new(root: &Root, head: usize, workers: &Workers) -> Result<Self> {
        let size = root.blocks.size();
        // The whole is summed by triangles, so it costs no more than half of its columns do.
        if 2 * head >= size {
            return Ok(Self { head: size, leading: root.inverse(workers)?.values, tail: Vec::new() });
        }
        let g = MatRef::from_column_major_slice(&root.values, root.rows, size);
        let cycles = (size * head) as f64 * (4.0 + root.rows as f64 / 16.0);
        let mut leading = workers.run(cycles, || product(g.get(.., ..head).transpose(), g, |_| 0..root.rows))?;
        for j in 0..head {
            for (i, value) in root.blocks.row(j) {
                leading[i * head + j] += value;
            }
        }
        Ok(Self { head, leading, tail: (head..size).map(|j| root.variance(&Sparse::unit(j))).collect() })
    }
}
