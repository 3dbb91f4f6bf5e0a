//! A block's dense columns. Packed `f64` stays where the caller has it; anything else is converted into a panel.

use super::{Panel, Prefetcher};
use crate::Result;

/// The values are raw; kernels take each column's shift off as they load it. The padding is finite but otherwise
/// arbitrary, so it must be given no weight.
pub struct Columns<'a> {
    pub panel: Panel,
    /// Empty for a column that is in the panel.
    lent: Vec<&'a [f64]>,
    pub shifts: Vec<f64>,
    pub prefetcher: Prefetcher,
}

impl<'a> Columns<'a> {
    pub fn new(capacity: usize, shifts: &[f64]) -> Result<Self> {
        let width = shifts.len();
        let panel = Panel::new(capacity, width)?;
        Ok(Self { panel, lent: vec![&[]; width], shifts: shifts.to_vec(), prefetcher: Prefetcher::default() })
    }

    #[inline]
    pub fn width(&self) -> usize {
        self.shifts.len()
    }

    #[inline]
    pub(super) fn rows(&self) -> usize {
        self.panel.rows
    }

    /// Has column `j` read from `values`, or from the panel if they are empty.
    #[inline]
    pub fn lend(&mut self, j: usize, values: &'a [f64]) {
        self.lent[j] = values;
    }

    /// Has column `j` read from the panel, and returns where its values are now and where they must go.
    #[inline(always)]
    pub(super) fn reclaim(&mut self, j: usize) -> (*const f64, *mut f64) {
        let lent = std::mem::take(&mut self.lent[j]);
        let in_panel = self.panel.place_mut(j);
        (if lent.is_empty() { in_panel.cast_const() } else { lent[..self.panel.rows].as_ptr() }, in_panel)
    }

    #[inline(always)]
    pub fn raw(&self, j: usize) -> &[f64] {
        if self.lent[j].is_empty() { self.panel.column(j) } else { &self.lent[j][..self.panel.rows] }
    }

    #[inline]
    pub fn centred(&self, j: usize, i: usize) -> f64 {
        self.raw(j)[i] - self.shifts[j]
    }
}
