//! The rows of `X'WX` that belong to cells.
//!
//! Plainly, each data row adds its weighted dense values to the start of each of its cells' rows, and its weight where
//! two of its cells cross. The last block's rows outgrow the cache, so all blocks go in one loop, which fetches those
//! rows ahead while it works on the others.

use fearless_simd::prelude::*;

use super::ahead::prefetch;
use super::dense::Target;
use super::{Ahead, LANES, load_raw, store_raw, vectors};

const AHEAD: usize = 12;

/// One block of cells: each row's slot and, unless they are dummies, its number.
#[derive(Clone, Copy)]
pub struct Cells<'a> {
    pub slots: &'a [u32],
    pub values: Option<&'a [f64]>,
}

/// The dense columns row by row, already weighted, and the weights.
#[derive(Clone, Copy)]
pub struct WeightedRows<'a> {
    pub values: &'a [f64],
    pub width: usize,
    pub weights: &'a [f64],
    pub ahead: &'a Ahead,
}

kernel! {
    /// Adds everything left of the diagonal. The slots of every block but the last must be columns of the target.
    pub fn add_cell_rows(simd, rows: WeightedRows, blocks: &[Cells], target: Target) {
        let len = rows.weights.len();
        assert!(rows.width.is_multiple_of(LANES) && rows.width <= target.stride && len * rows.width <= rows.values.len());
        for (k, block) in blocks.iter().enumerate() {
            let greatest = super::scatter::extremes(&block.slots[..len]).1;
            assert!((greatest as usize + 1) * target.stride <= target.values.len());
            assert!((k + 1 == blocks.len() || (greatest as usize) < target.stride) && block.values.is_none_or(|x| len <= x.len()));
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
    let share = rows.ahead.share::<12>(len, count * (rows.width + 4 * count + 16), rows.weights);
    for (i, &weight) in rows.weights.iter().enumerate().filter(|_| count > 0) {
        if i % LANES == 0 {
            share.fetch(i);
        }
        // SAFETY: the caller's promise; the row ahead is clamped to the last.
        unsafe {
            let later = (i + AHEAD).min(len - 1);
            let ahead = matrix.add(*blocks[count - 1].slots.get_unchecked(later) as usize * target.stride);
            for line in 0..(rows.width / LANES).min(4) {
                prefetch(ahead.add(line * LANES));
            }
            for other in &blocks[..count - 1] {
                prefetch(ahead.add(*other.slots.get_unchecked(later) as usize));
            }
            let from = rows.values.as_ptr().add(i * rows.width);
            for at in vectors::<S>(rows.width) {
                let vector = load_raw(simd, from.add(at));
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
