//! The inverse of an information matrix, worked out only as far as it is wanted.
//!
//! The inverse is `G'G` plus a block diagonal `D`, and standard errors need few entries of it. For a large matrix those are found
//! at once and the rest on first use: a factor of 5,000 levels has a `G` of under 1 MB, and an inverse of 200 MB.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use faer::linalg::matmul::matmul;
use faer::{Accum, MatRef, Par};

use super::square::{for_each_panel, for_each_strip};
use super::{BlockDiagonal, Sparse, Square};
use crate::Result;
use crate::kernel::dense::dot;
use crate::kernel::zeros;
use crate::workers::{self, Workers};

/// Smaller matrices are inverted whole.
const WORTH_WAITING: usize = 256;
/// An entry found on its own costs about as much as this many of the whole.
const ENTRY_COST: usize = 64;

/// `G`, and the `D` that is added to `G'G`.
pub struct Root {
    pub rows: usize,
    /// Column-major.
    pub(super) values: Vec<f64>,
    /// Each column is zero above this row.
    pub starts: Vec<usize>,
    pub blocks: BlockDiagonal,
}

impl Root {
    pub fn zeros(rows: usize, size: usize) -> Result<Self> {
        Ok(Self { rows, values: zeros(rows * size)?, starts: vec![rows; size], blocks: BlockDiagonal::zeros(size) })
    }

    /// Column `j`, from its start down.
    pub fn column(&self, j: usize) -> &[f64] {
        &self.values[j * self.rows..][self.starts[j]..self.rows]
    }

    /// The inverse of [`Self::column`].
    pub fn set_column(&mut self, j: usize, column: &[f64]) {
        self.starts[j] = self.rows - column.len();
        self.values[j * self.rows..][self.starts[j]..self.rows].copy_from_slice(column);
    }

    /// Whether it has fewer entries than a triangle of the inverse.
    fn is_compact(&self) -> bool {
        2 * self.rows < self.starts.len()
    }

    fn entry(&self, i: usize, j: usize) -> f64 {
        let column = |k: usize| &self.values[k * self.rows..][self.starts[i].max(self.starts[j])..self.rows];
        dot(column(i), column(j)) + self.blocks.get(i, j)
    }

    /// Exactly symmetric.
    pub fn inverse(&self, workers: &Workers) -> Result<Square> {
        let size = self.starts.len();
        let root = MatRef::from_column_major_slice(&self.values, self.rows, size);
        let start = |columns: &Range<usize>| self.starts[columns.clone()].iter().copied().min().unwrap_or(0);
        workers.run((size * size) as f64 * (4.0 + self.rows as f64 / 40.0), || {
            let mut inverse = Square::zeros(size)?;
            for_each_panel(&mut inverse.values, size, |first, panel| {
                let right = first..first + panel.ncols();
                for_each_strip(panel, |top, strip| {
                    let left = first + top..first + top + strip.nrows();
                    let root = root.get(start(&left).max(start(&right)).., ..);
                    let left = root.get(.., left).transpose();
                    let right = root.get(.., right.clone());
                    matmul(strip, Accum::Replace, left, right, 1.0, Par::Seq);
                });
            });
            for i in 0..size {
                for (j, value) in self.blocks.row(i) {
                    inverse.values[i * size + j] += value;
                }
            }
            inverse.mirror();
            Ok(inverse)
        })
    }
}

#[derive(Default)]
pub struct Inverse {
    /// Row by row, the entries that were found at once. The whole takes them over, so that the two agree in every bit.
    early: Vec<BTreeMap<usize, f64>>,
    /// Until the whole is known: its root, and the threads that may work on it.
    waiting: Mutex<Option<(Arc<Root>, usize)>>,
    whole: OnceLock<Arc<Square>>,
    /// The root, if it is the smaller form to save.
    compact: Option<Arc<Root>>,
}

impl From<Square> for Inverse {
    fn from(whole: Square) -> Self {
        Self { whole: Arc::new(whole).into(), ..Self::default() }
    }
}

impl Inverse {
    /// [`Self::variance`] will be asked only about the `wanted` functionals.
    pub fn new(root: Root, wanted: &[Sparse], workers: &Workers) -> Result<Self> {
        let size = root.starts.len();
        let root = Arc::new(root);
        let compact = root.is_compact().then(|| root.clone());
        let entries: usize = wanted.iter().map(|row| row.len().pow(2)).sum();
        if size < WORTH_WAITING || entries > size * size / ENTRY_COST {
            return Ok(Self { compact, ..root.inverse(workers)?.into() });
        }
        let mut early = vec![BTreeMap::new(); size];
        for row in wanted {
            for (i, _) in row.iter() {
                early[i].extend(row.iter().map(|(j, _)| (j, 0.0)));
            }
        }
        let fill = |(i, row): (usize, &mut BTreeMap<usize, f64>)| {
            for (&j, x) in row {
                *x = root.entry(i, j);
            }
        };
        workers.run(root.values.len() as f64, || Ok(workers::map(early.iter_mut().enumerate(), fill)))?;
        Ok(Self { early, waiting: Mutex::new(Some((root, workers.threads))), whole: OnceLock::new(), compact })
    }

    /// The root, if it is smaller than a triangle of the whole. [`Self::new`] makes the same bits from it again.
    pub fn root(&self) -> Option<&Root> {
        self.compact.as_deref()
    }

    pub fn variance(&self, wanted: &Sparse) -> f64 {
        match self.whole.get() {
            Some(whole) => whole.between(wanted, wanted),
            None => wanted.between(wanted, |i, j| self.early[i][&j]),
        }
    }

    /// No lock is held during the work, since a thread of the pool might wait for itself. Callers who race all do it.
    pub fn whole(&self) -> Result<&Arc<Square>> {
        let waiting = || self.waiting.lock().unwrap_or_else(PoisonError::into_inner);
        let pending = if self.whole.get().is_none() { waiting().clone() } else { None };
        if let Some((root, threads)) = pending {
            let mut whole = root.inverse(&Workers::uninterrupted(threads))?;
            for (row, early) in whole.values.chunks_mut(whole.size).zip(&self.early) {
                for (&j, &x) in early {
                    row[j] = x;
                }
            }
            self.whole.get_or_init(|| Arc::new(whole));
            *waiting() = None;
        }
        Ok(self.whole.get().expect("the root is kept until the whole is known"))
    }
}
