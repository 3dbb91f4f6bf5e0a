//! A compressed sparse row matrix, and a block of its rows.

use std::ops::Range;

use crate::kernel::scatter::falls;
use crate::kernel::strided::Strided;
use crate::{Error, Result};

pub struct Csr {
    pub starts: Strided,
    pub columns: Strided,
    pub values: Strided,
    pub width: usize,
}

/// Consecutive rows, checked: each row's columns ascend and are in range.
#[derive(Default)]
pub struct SparseRows {
    starts: Vec<i64>,
    pub columns: Vec<u32>,
    pub values: Vec<f64>,
}

impl Csr {
    pub fn rows(&self) -> usize {
        self.starts.len().saturating_sub(1)
    }

    pub fn entries_per_row(&self) -> f64 {
        self.values.len() as f64 / self.rows().max(1) as f64
    }

    pub fn read(&self, rows: Range<usize>, out: &mut SparseRows) -> Result<()> {
        out.starts.resize(rows.len() + 1, 0);
        self.starts.read_integers(rows.start, &mut out.starts);
        let (first, end) = (out.starts[0], out.starts[rows.len()]);
        if first < 0 || !out.starts.is_sorted() || end as usize > self.values.len().min(self.columns.len()) {
            return Err(Error::SparseIndices { row: rows.start });
        }
        out.starts.iter_mut().for_each(|start| *start -= first);
        out.columns.resize((end - first) as usize, 0);
        out.values.resize((end - first) as usize, 0.0);
        self.columns.read_indices(first as usize, &mut out.columns);
        self.values.read(first as usize, &mut out.values);
        // Indices may fall only where a row begins. Counting falls over the whole block vectorises.
        let (falls, greatest) = falls(&out.columns);
        let beginnings = out.starts.windows(2).filter(|w| 0 < w[0] && w[0] < w[1]).map(|w| w[0] as usize);
        let allowed = beginnings.filter(|&at| out.columns[at] <= out.columns[at - 1]).count();
        if greatest as usize >= self.width || falls != allowed {
            Err(Error::SparseIndices { row: rows.start })
        } else {
            Ok(())
        }
    }
}

impl SparseRows {
    /// The columns and the values of each row.
    #[inline]
    pub fn rows(&self) -> impl Iterator<Item = (&[u32], &[f64])> {
        (0..self.starts.len().saturating_sub(1)).map(|i| self.row(i))
    }

    #[inline]
    pub fn entries(&self, i: usize) -> Range<usize> {
        self.starts[i] as usize..self.starts[i + 1] as usize
    }

    #[inline]
    pub fn row(&self, i: usize) -> (&[u32], &[f64]) {
        (&self.columns[self.entries(i)], &self.values[self.entries(i)])
    }

    /// Keeps the rows at `positions`, which ascend.
    pub fn keep(&mut self, positions: &[u32]) {
        let mut end = 0;
        for (kept, &i) in positions.iter().enumerate() {
            let entries = self.entries(i as usize);
            self.columns.copy_within(entries.clone(), end);
            self.values.copy_within(entries.clone(), end);
            self.starts[kept] = end as i64;
            end += entries.len();
        }
        self.starts[positions.len()] = end as i64;
        self.starts.truncate(positions.len() + 1);
        self.columns.truncate(end);
        self.values.truncate(end);
    }
}
