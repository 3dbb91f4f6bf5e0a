//! The rows of `X'WX` that belong to cells.
//!
//! Plainly, each data row adds its weighted dense values to the start of each of its cells' rows, and its weight where
//! two of its cells cross. The last block's rows outgrow the cache, so all blocks go in one loop, which fetches those
//! rows ahead while it works on the others.

use fearless_simd::prelude::*;

use super::dense::Target;
use super::prefetcher::prefetch;
use super::scatter::extremes;
use super::{Buffer, Columns, LANES, Prefetcher, load_raw, padded, splat, store_raw, transposed, vectors};
use crate::Result;

const AHEAD: usize = 12;

/// One block of cells: each row's column and, unless they are dummies, its number.
#[derive(Clone, Copy)]
pub struct Indicators<'a> {
    pub columns: &'a [u32],
    pub values: Option<&'a [f64]>,
    /// Where the later blocks' rows keep their entry against this block, if that is not at the cell's column.
    pub place: Option<usize>,
}

/// A strip of the centred dense columns, row by row and padded with zeros.
#[derive(Default)]
pub struct ByRow {
    values: Buffer,
    width: usize,
    /// Its place among the block's rows.
    first: usize,
}

impl ByRow {
    /// Takes as many rows from `first` on as `eta` has, and adds their `X b` to that. An empty `b` counts as zeros.
    pub fn arrange(&mut self, x: &Columns, first: usize, b: &[f64], eta: &mut [f64]) -> Result<()> {
        self.width = padded(x.width());
        self.first = first;
        self.values.resize(self.values.len().max(self.width * eta.len()))?;
        arrange(x, first, b, eta, &mut self.values);
        Ok(())
    }
}

kernel! {
    fn arrange(simd, x: &Columns, start: usize, b: &[f64], eta: &mut [f64], rows: &mut [f64]) {
        let width = padded(x.width());
        let len = eta.len();
        assert!(len.is_multiple_of(LANES) && len * width <= rows.len());
        for first in vectors::<S>(width) {
            let live = x.width().saturating_sub(first).min(S::f64s::LEN);
            let mut columns = [(eta.as_ptr(), 0.0, 0.0); LANES];
            for (j, column) in (first..first + live).zip(&mut columns) {
                *column = (x.raw(j)[start..][..len].as_ptr(), x.shifts[j], b.get(j).copied().unwrap_or(0.0));
            }
            let prefetcher = x.prefetcher.share::<3>(len, 4 * S::f64s::LEN, eta.as_ptr());
            for at in vectors::<S>(len) {
                prefetcher.fetch(at);
                // SAFETY: each column has `len` values, and the assertion covers the other slices.
                unsafe {
                    let mut sum = load_raw(simd, eta.as_ptr().add(at));
                    let mut square = [splat(simd, 0.0); LANES];
                    for (k, (values, shift, coefficient)) in columns.into_iter().enumerate().take(S::f64s::LEN) {
                        if k < live {
                            square[k] = load_raw(simd, values.add(at)) - shift;
                            sum = square[k].mul_add(coefficient, sum);
                        }
                    }
                    store_raw::<S>(sum, eta.as_mut_ptr().add(at));
                    for (k, &row) in transposed::<S>(square)[..S::f64s::LEN].iter().enumerate() {
                        store_raw::<S>(row, rows.as_mut_ptr().add((at + k) * width + first));
                    }
                }
            }
        }
    }
}

kernel! {
    /// Adds everything left of the diagonal. The places of every block but the last must be columns of the target.
    pub fn add_cell_rows(
        simd, rows: &ByRow, weights: &[f64], blocks: &[Indicators], prefetcher: &Prefetcher, target: Target
    ) {
        let len = weights.len();
        assert!(rows.width <= target.stride && len * rows.width <= rows.values.len());
        for (k, block) in blocks.iter().enumerate() {
            let greatest = extremes(&block.columns[rows.first..][..len]).1 as usize;
            assert!((greatest + 1) * target.stride <= target.values.len());
            assert!(k + 1 == blocks.len() || block.place.unwrap_or(greatest) < target.stride);
            assert!(block.values.is_none_or(|values| rows.first + len <= values.len()));
        }
        let strip = Strip { rows, weights, prefetcher };
        // SAFETY: those are the conditions.
        unsafe {
            if blocks.iter().any(|block| block.values.is_some() || block.place.is_some()) {
                add_unrolled::<S, true>(simd, strip, blocks, target)
            } else {
                add_unrolled::<S, false>(simd, strip, blocks, target)
            }
        }
    }
}

#[derive(Clone, Copy)]
struct Strip<'a> {
    rows: &'a ByRow,
    weights: &'a [f64],
    prefetcher: &'a Prefetcher,
}

/// With a known number of blocks, their addresses stay in registers.
///
/// # Safety
/// As for [`add`].
#[inline(always)]
unsafe fn add_unrolled<S: Simd, const VALUED: bool>(simd: S, strip: Strip, blocks: &[Indicators], target: Target) {
    // SAFETY: the caller's promise.
    unsafe {
        match blocks.len() {
            0 => {}
            1 => add::<S, 1, VALUED>(simd, strip, blocks, target),
            2 => add::<S, 2, VALUED>(simd, strip, blocks, target),
            3 => add::<S, 3, VALUED>(simd, strip, blocks, target),
            4 => add::<S, 4, VALUED>(simd, strip, blocks, target),
            5 => add::<S, 5, VALUED>(simd, strip, blocks, target),
            6 => add::<S, 6, VALUED>(simd, strip, blocks, target),
            _ => add::<S, 0, VALUED>(simd, strip, blocks, target),
        }
    }
}

/// For `N` blocks, or for any number if `N` is zero. Unless they are `VALUED`, all are dummies, and none has a place.
///
/// # Safety
/// The blocks and the rows must cover the weights, and the target must have the rows and columns that they name.
#[inline(always)]
unsafe fn add<S: Simd, const N: usize, const VALUED: bool>(
    simd: S,
    Strip { rows, weights, prefetcher }: Strip,
    blocks: &[Indicators],
    target: Target,
) {
    let count = if N == 0 { blocks.len() } else { N };
    let mut copy = [Indicators::new(&[], None); N];
    copy.copy_from_slice(&blocks[..N]);
    let blocks = if N == 0 { blocks } else { &copy };

    let matrix = target.values.as_mut_ptr();
    let values = rows.values.as_ptr();
    let ByRow { width, first, .. } = *rows;
    let share = prefetcher.share::<8>(weights.len(), count * (width + 4 * count + 16), weights.as_ptr());
    let end = blocks.iter().map(|block| block.columns.len()).min().unwrap_or(0);
    for (i, &weight) in (first..).zip(weights) {
        if i % LANES == 0 {
            share.fetch(i - first);
        }
        // SAFETY: the caller's promise; the row ahead is clamped to the last.
        unsafe {
            let later = (i + AHEAD).min(end - 1);
            let later_row = matrix.wrapping_add(blocks[count - 1].column(later) * target.stride);
            for line in 0..(width / LANES).min(4) {
                prefetch(later_row.wrapping_add(line * LANES));
            }
            for other in &blocks[..count - 1] {
                prefetch(later_row.wrapping_add(other.place::<VALUED>(later)));
            }

            let from = values.add((i - first) * width);
            let row = |block: &Indicators| matrix.add(block.column(i) * target.stride);
            // Each vector is loaded once for all the blocks.
            for at in vectors::<S>(width) {
                let weighted = load_raw(simd, from.add(at)) * weight;
                for block in blocks {
                    let to = row(block).add(at);
                    store_raw::<S>(load_raw(simd, to) + weighted * block.value::<VALUED>(i), to);
                }
            }
            for k in 1..count {
                let block_row = row(&blocks[k]);
                let weighted_value = weight * blocks[k].value::<VALUED>(i);
                for other in &blocks[..k] {
                    *block_row.add(other.place::<VALUED>(i)) += weighted_value * other.value::<VALUED>(i);
                }
            }
        }
    }
}

impl<'a> Indicators<'a> {
    pub fn new(columns: &'a [u32], values: Option<&'a [f64]>) -> Self {
        Self { columns, values, place: None }
    }

    /// # Safety
    /// The block must have row `i`.
    #[inline(always)]
    unsafe fn column(&self, i: usize) -> usize {
        // SAFETY: the caller's promise.
        unsafe { *self.columns.get_unchecked(i) as usize }
    }

    /// # Safety
    /// The block must have row `i`.
    #[inline(always)]
    unsafe fn place<const VALUED: bool>(&self, i: usize) -> usize {
        match self.place {
            Some(place) if VALUED => place,
            // SAFETY: the caller's promise.
            _ => unsafe { self.column(i) },
        }
    }

    /// # Safety
    /// The block must have row `i`.
    #[inline(always)]
    unsafe fn value<const VALUED: bool>(&self, i: usize) -> f64 {
        match self.values {
            // SAFETY: the caller's promise.
            Some(values) if VALUED => unsafe { *values.get_unchecked(i) },
            _ => 1.0,
        }
    }
}
