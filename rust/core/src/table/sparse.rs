//! A compressed sparse row matrix, read a block of rows at a time.

use std::borrow::Cow;
use std::ops::Range;

use crate::kernel::SparseRows;
use crate::kernel::sparse::falls;
use crate::kernel::strided::Strided;
use crate::workers::{self, Workers};
use crate::{Error, Result};

/// The rows whose indices are checked, or prefetched, at a time. They stay in the cache.
const BLOCK_ROWS: usize = 1024;
/// Enough tasks to share among many threads, each long enough to be worth starting.
const MAX_TASKS: usize = 256;
const MIN_TASK_ROWS: usize = 8 * BLOCK_ROWS;

pub struct Csr {
    pub starts: Strided,
    pub columns: Strided,
    pub values: Strided,
    pub width: usize,
}

impl Csr {
    pub fn rows(&self) -> usize {
        self.starts.len().saturating_sub(1)
    }

    pub fn entries_per_row(&self) -> f64 {
        self.values.len() as f64 / self.rows().max(1) as f64
    }

    /// Fails unless each row's columns ascend and are in range.
    pub(super) fn check(&self, workers: &Workers) -> Result<()> {
        let task_rows = (self.rows() / MAX_TASKS).max(MIN_TASK_ROWS).next_multiple_of(BLOCK_ROWS);
        let check = |first: usize| {
            let mut block = SparseRows::default();
            for row in (first..self.rows().min(first + task_rows)).step_by(BLOCK_ROWS) {
                self.read_indices(row..self.rows().min(row + BLOCK_ROWS), &mut block)?;
                block.check(self.width, row)?;
                workers.check()?;
            }
            Ok(())
        };
        let firsts = (0..self.rows()).step_by(task_rows);
        workers.run(self.values.len() as f64, || workers::map(firsts, check).into_iter().collect())
    }

    /// Reads all but the values of `rows`, and returns their entries.
    fn read_indices<'a>(&'a self, rows: Range<usize>, out: &mut SparseRows<'a>) -> Result<Range<usize>> {
        out.starts.resize(rows.len() + 1, 0);
        self.starts.read_integers(rows.start, &mut out.starts);
        self.starts.prefetch(rows.end..rows.end + rows.len().min(BLOCK_ROWS));
        let first = out.starts[0];
        let end = out.starts[rows.len()];
        if first < 0 || end < first || end as usize > self.values.len().min(self.columns.len()) {
            return Err(Error::SparseIndices { row: rows.start });
        }
        for start in &mut out.starts {
            *start = start.wrapping_sub(first);
        }
        let entries = first as usize..end as usize;
        let columns = &self.columns;
        load(&mut out.columns, columns.as_indices(), entries.clone(), |first, out| columns.read_indices(first, out));
        Ok(entries)
    }

    pub fn read<'a>(&'a self, rows: Range<usize>, out: &mut SparseRows<'a>) -> Result<()> {
        let entries = self.read_indices(rows, out)?;
        load(&mut out.values, self.values.as_slice(), entries, |first, out| self.values.read(first, out));
        Ok(())
    }
}

/// Borrows `entries` of the values `in_place`, if there are any, and otherwise has `read` convert them.
fn load<'a, T: Clone + Default>(
    out: &mut Cow<'a, [T]>,
    in_place: Option<&'a [T]>,
    entries: Range<usize>,
    read: impl FnOnce(usize, &mut [T]),
) {
    match in_place {
        Some(values) => *out = values[entries].into(),
        None => {
            out.to_mut().resize(entries.len(), T::default());
            read(entries.start, out.to_mut());
        }
    }
}

impl SparseRows<'_> {
    /// Fails unless each row's columns ascend and are below `width`. The block begins at `row`.
    fn check(&self, width: usize, row: usize) -> Result<()> {
        let (falls, greatest) = falls(&self.columns);
        if !self.starts.is_sorted() || (!self.columns.is_empty() && greatest as usize >= width) {
            return Err(Error::SparseIndices { row });
        }
        // Indices may fall only where a row begins. Counting falls over the whole block vectorises.
        let beginnings = self.starts.windows(2).filter(|w| 0 < w[0] && w[0] < w[1]).map(|w| w[0] as usize);
        let allowed = beginnings.filter(|&at| self.columns[at] <= self.columns[at - 1]).count();
        if falls == allowed { Ok(()) } else { Err(Error::UnsortedIndices) }
    }
}
