//! The rows of `X'WX` that belong to cells.
//!
//! Plainly, each data row adds its weighted dense values to the start of each of its cells' rows, and its weight where
//! two of its cells cross. The last block's rows outgrow the cache, so all blocks go in one loop, which fetches those
//! rows ahead while it works on the others.

use fearless_simd::prelude::*;

use super::ahead::prefetch;
use super::dense::Target;
use super::{Ahead, Columns, LANES, load_raw, padded, splat, store_raw, transposed, vectors};

const AHEAD: usize = 12;

/// One block of cells: each row's slot and, unless they are dummies, its number.
#[derive(Clone, Copy)]
pub struct Cells<'a> {
    pub slots: &'a [u32],
    pub values: Option<&'a [f64]>,
}

/// The dense columns as [`arrange`] lays them out, and the weights.
#[derive(Clone, Copy)]
pub struct WeightedRows<'a> {
    pub values: &'a [f64],
    pub width: usize,
    /// Where these rows start among the cells'.
    pub first: usize,
    pub weights: &'a [f64],
    pub ahead: &'a Ahead,
}

kernel! {
    /// Writes the centred columns row by row from row `start` on, padded with zeros, and adds `X b` to `eta`.
    pub fn arrange(simd, x: &Columns, start: usize, b: &[f64], eta: &mut [f64], rows: &mut [f64]) {
        let (width, len) = (padded(x.width()), eta.len());
        assert!(len.is_multiple_of(LANES) && len * width <= rows.len());
        for first in vectors::<S>(width) {
            let live = x.width().saturating_sub(first).min(S::f64s::LEN);
            let mut columns = [(eta.as_ptr(), 0.0, 0.0); LANES];
            for (j, column) in (first..first + live).zip(&mut columns) {
                *column = (x.raw(j)[start..][..len].as_ptr(), x.shifts[j], b.get(j).copied().unwrap_or(0.0));
            }
            let ahead = x.ahead.share::<3>(len, 4 * S::f64s::LEN, eta.as_ptr());
            for at in vectors::<S>(len) {
                ahead.fetch(at);
                // SAFETY: each column has `len` values, and the assertion covers the other slices.
                unsafe {
                    let (mut sum, mut square) = (load_raw(simd, eta.as_ptr().add(at)), [splat(simd, 0.0); LANES]);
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
    /// Adds everything left of the diagonal. The slots of every block but the last must be columns of the target.
    pub fn add_cell_rows(simd, rows: WeightedRows, blocks: &[Cells], target: Target) {
        let len = rows.weights.len();
        assert!(rows.width.is_multiple_of(LANES) && rows.width <= target.stride && len * rows.width <= rows.values.len());
        for (k, block) in blocks.iter().enumerate() {
            let greatest = super::scatter::extremes(&block.slots[rows.first..][..len]).1;
            assert!((greatest as usize + 1) * target.stride <= target.values.len());
            assert!((k + 1 == blocks.len() || (greatest as usize) < target.stride) && block.values.is_none_or(|x| rows.first + len <= x.len()));
        }
        // SAFETY: those are the conditions.
        unsafe {
            match if blocks.iter().all(|block| block.values.is_none()) { blocks.len() } else { 0 } {
                1 => add::<S, 1>(simd, rows, blocks, target),
                2 => add::<S, 2>(simd, rows, blocks, target),
                3 => add::<S, 3>(simd, rows, blocks, target),
                4 => add::<S, 4>(simd, rows, blocks, target),
                5 => add::<S, 5>(simd, rows, blocks, target),
                6 => add::<S, 6>(simd, rows, blocks, target),
                _ => add::<S, 0>(simd, rows, blocks, target),
            }
        }
    }
}

/// For `N` blocks of dummies, or for any blocks if `N` is zero.
///
/// # Safety
/// The blocks and the rows must cover the weights, and the target must have the rows and columns that they name.
#[inline(always)]
unsafe fn add<S: Simd, const N: usize>(simd: S, rows: WeightedRows, blocks: &[Cells], target: Target) {
    let (count, len, matrix) = (if N == 0 { blocks.len() } else { N }, rows.weights.len(), target.values.as_mut_ptr());
    let mut copy = [Cells { slots: &[], values: None }; N];
    copy.copy_from_slice(&blocks[..N]);
    let blocks = if N == 0 { blocks } else { &copy };
    let share = rows.ahead.share::<8>(len, count * (rows.width + 4 * count + 16), rows.weights.as_ptr());
    let end = blocks.iter().map(|block| block.slots.len()).min().unwrap_or(0);
    for (i, &weight) in (rows.first..).zip(rows.weights).filter(|_| count > 0) {
        if i % LANES == 0 {
            share.fetch(i - rows.first);
        }
        // SAFETY: the caller's promise; the row ahead is clamped to the last.
        unsafe {
            let later = (i + AHEAD).min(end - 1);
            let ahead = matrix.wrapping_add(*blocks[count - 1].slots.get_unchecked(later) as usize * target.stride);
            for line in 0..(rows.width / LANES).min(4) {
                prefetch(ahead.wrapping_add(line * LANES));
            }
            for other in &blocks[..count - 1] {
                prefetch(ahead.wrapping_add(*other.slots.get_unchecked(later) as usize));
            }
            let from = rows.values.as_ptr().add((i - rows.first) * rows.width);
            for at in vectors::<S>(rows.width) {
                let vector = load_raw(simd, from.add(at)) * weight;
                for block in blocks {
                    let to = matrix.add(*block.slots.get_unchecked(i) as usize * target.stride + at);
                    store_raw::<S>(load_raw(simd, to) + vector * value::<N>(block, i), to);
                }
            }
            for k in 1..count {
                let (to, own) =
                    (matrix.add(*blocks[k].slots.get_unchecked(i) as usize * target.stride), value::<N>(&blocks[k], i));
                for other in &blocks[..k] {
                    *to.add(*other.slots.get_unchecked(i) as usize) += weight * own * value::<N>(other, i);
                }
            }
        }
    }
}

#[inline(always)]
fn value<const N: usize>(block: &Cells, i: usize) -> f64 {
    match block.values {
        Some(values) if N == 0 => values[i],
        _ => 1.0,
    }
}
