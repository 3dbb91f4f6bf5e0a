//! A block's dense columns. Packed `f64` stays where the caller has it; anything else is converted into a panel.
//!
//! A block is a short run of each of many columns, which the processor's prefetcher follows badly, and memory would
//! idle while the block is worked on. So the kernels take turns to prefetch the next block, a cache line for each vector
//! that they handle, column by column.

use super::Panel;
use crate::Result;

/// The kernel that prefetches a column.
#[derive(Clone, Copy, PartialEq)]
pub enum Turn {
    Combine,
    Dots,
    Digest,
    Gram,
    /// Whatever works on the linear predictor: the link, or the bins.
    Link,
    Quadratic,
    Rows,
}

/// Column `j` takes entry `j % 4`. Only odd entries may be `Dots` or `Rows`.
pub type Turns = [Turn; 4];

/// The values are raw; kernels take each column's shift off as they load it. The padding is finite but otherwise
/// arbitrary, so it must be given no weight.
pub struct Columns<'a> {
    pub own: Panel,
    /// Empty for a column that is in the panel.
    lent: Vec<&'a [f64]>,
    pub shifts: Vec<f64>,
    /// Where each column goes on. These are only hints, and need not be valid.
    pub ahead: Vec<*const f64>,
    pub turns: Turns,
}

impl<'a> Columns<'a> {
    pub fn new(capacity: usize, shifts: &[f64]) -> Result<Self> {
        let (own, width) = (Panel::new(capacity, shifts.len())?, shifts.len());
        Ok(Self {
            ahead: vec![own.values.as_ptr(); width],
            own,
            lent: vec![&[]; width],
            shifts: shifts.to_vec(),
            turns: [Turn::Combine; 4],
        })
    }

    #[inline]
    pub fn width(&self) -> usize {
        self.shifts.len()
    }

    #[inline]
    pub(super) fn rows(&self) -> usize {
        self.own.rows
    }

    /// Has column `j` read from `values`, or from the panel if they are empty.
    #[inline]
    pub fn lend(&mut self, j: usize, values: &'a [f64]) {
        self.lent[j] = values;
    }

    #[inline(always)]
    pub fn raw(&self, j: usize) -> &[f64] {
        if self.lent[j].is_empty() { self.own.column(j) } else { &self.lent[j][..self.own.rows] }
    }

    #[inline]
    pub fn centred(&self, j: usize, i: usize) -> f64 {
        self.raw(j)[i] - self.shifts[j]
    }

    /// Where those columns go on that the link prefetches.
    pub fn ahead_for_link(&self) -> impl Iterator<Item = *const f64> {
        let turns = self.turns.iter().enumerate().filter(|turn| *turn.1 == Turn::Link);
        turns.flat_map(|(first, _)| self.ahead.iter().copied().skip(first).step_by(4))
    }

    /// As [`Self::ahead_for`]. But the linear predictor is the first to read a lent column, so one that is still
    /// `to_come` in its sweep is fetched just in time.
    #[inline(always)]
    pub(super) fn ahead_for_combine(&self, j: usize, to_come: bool) -> Option<*const f64> {
        let ahead = self.ahead_for(j, Turn::Combine)?;
        Some(if to_come && !self.lent[j].is_empty() { self.lent[j].as_ptr() } else { ahead })
    }

    /// Where column `j` goes on, if it is this kernel's turn to prefetch that.
    #[inline(always)]
    pub(super) fn ahead_for(&self, j: usize, turn: Turn) -> Option<*const f64> {
        if self.turns[j % 4] == turn { self.ahead.get(j).copied() } else { None }
    }
}

/// Prefetches row `at` of each column.
#[inline(always)]
pub fn prefetch_row(ahead: &[*const f64], at: usize) {
    ahead.iter().for_each(|column| prefetch(column.wrapping_add(at)));
}

/// Prefetches `len` bytes at once.
#[inline]
pub fn prefetch_bytes<T>(start: *const T, len: usize) {
    (0..len).step_by(64).for_each(|at| prefetch(start.wrapping_byte_add(at)));
}

#[inline(always)]
pub(super) fn prefetch<T>(address: *const T) {
    prefetch_to::<T, true>(address);
}

/// Fetches only as far as an outer cache, where more requests can wait at once.
#[inline(always)]
pub(super) fn prefetch_far<T>(address: *const T) {
    prefetch_to::<T, false>(address);
}

#[inline(always)]
#[allow(unused_variables)]
fn prefetch_to<T, const NEAR: bool>(address: *const T) {
    // SAFETY: a prefetch reads nothing and cannot fault, and every x86-64 processor has it.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _MM_HINT_T2, _mm_prefetch};
        if NEAR { _mm_prefetch::<_MM_HINT_T0>(address.cast()) } else { _mm_prefetch::<_MM_HINT_T2>(address.cast()) }
    }
    // SAFETY: as above.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        if NEAR {
            std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
        } else {
            std::arch::asm!("prfm pldl2keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
        }
    }
}
