//! A block of a sparse matrix, as the kernels take it.

use std::borrow::Cow;
use std::ops::Range;

/// Consecutive rows, read in place if they can be.
#[derive(Default)]
pub struct SparseRows<'a> {
    /// The entries before each row, and after the last.
    pub starts: Vec<i64>,
    pub columns: Cow<'a, [u32]>,
    pub values: Cow<'a, [f64]>,
}

impl SparseRows<'_> {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.starts.len().saturating_sub(1)
    }

    /// The entries before row `i`.
    #[inline]
    pub fn start(&self, i: usize) -> usize {
        self.starts[i] as usize
    }

    /// The columns and the values of each row.
    #[inline]
    pub fn rows(&self) -> impl Iterator<Item = (&[u32], &[f64])> {
        let columns = &self.columns[..];
        let values = &self.values[..columns.len()];
        let entries = self.starts.windows(2).map(|ends| ends[0] as usize..ends[1] as usize);
        entries.map(|entries| (&columns[entries.clone()], &values[entries]))
    }

    #[inline]
    fn entries(&self, i: usize) -> Range<usize> {
        self.start(i)..self.start(i + 1)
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
            self.columns.to_mut().copy_within(entries.clone(), end);
            self.values.to_mut().copy_within(entries.clone(), end);
            self.starts[kept] = end as i64;
            end += entries.len();
        }
        self.starts[positions.len()] = end as i64;
        self.starts.truncate(positions.len() + 1);
        self.columns.to_mut().truncate(end);
        self.values.to_mut().truncate(end);
    }
}
