//! The lower triangle of `X'X` for a panel.
//!
//! Plainly, entry `(i, j)` is the dot product of columns `i` and `j`. The tricks:
//!
//! - A tile of up to 4 x 4 entries is summed at once, so each vector loaded is used four times. Tiles on the diagonal
//!   and at the edge compute only the entries that exist.
//! - A tile's sixteen vectors are summed across their lanes together, by a transposing tree.
//! - Columns go in bands that stay in the second-level cache while all later columns stream past them.
//! - A very wide panel is cut into strips of output rows, which threads share without a copy of the matrix each.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::columns::prefetch;
use super::dense::Target;
use super::{Columns, Panel, Turn, load_raw, splat, vectors};
use crate::workers;

const TILE: usize = 4;
const BAND_BYTES: usize = 256 << 10;
const STRIP: usize = 64;
const WORTH_STRIPS: usize = 384;

/// Adds the lower triangle of `panel' * panel` to the target, and takes its turn to prefetch `source`.
pub fn add_gram(panel: &Panel, source: &Columns, target: Target) {
    let (columns, stride) = (panel.columns, target.stride);
    if columns < WORTH_STRIPS {
        return add_strip(panel, Some(source), 0..columns, target);
    }
    workers::map(target.values[..columns * stride].chunks_mut(STRIP * stride).enumerate().rev(), |(k, values)| {
        add_strip(panel, None, k * STRIP..columns.min((k + 1) * STRIP), Target { values, stride });
    });
}

kernel! {
    /// The target holds output rows `strip` only, which starts at a multiple of the tile.
    fn add_strip(simd, panel: &Panel, source: Option<&Columns>, strip: Range<usize>, target: Target) {
        let band = (BAND_BYTES / (8 * panel.stride)).next_multiple_of(TILE).max(TILE);
        let mut next = Next { source, column: 0 };
        for first in (0..strip.end).step_by(band) {
            for i in (strip.start.max(first)..strip.end).step_by(TILE) {
                let mut out = Target { values: &mut target.values[(i - strip.start) * target.stride..], ..target };
                let across = first..(first + band).min(i + 1);
                match strip.end - i {
                    1 => add_tile_row::<S, 1>(simd, panel, i, across, &mut next, &mut out),
                    2 => add_tile_row::<S, 2>(simd, panel, i, across, &mut next, &mut out),
                    3 => add_tile_row::<S, 3>(simd, panel, i, across, &mut next, &mut out),
                    _ => add_tile_row::<S, 4>(simd, panel, i, across, &mut next, &mut out),
                }
            }
        }
    }
}

/// Hands each tile one column to prefetch.
struct Next<'a> {
    source: Option<&'a Columns<'a>>,
    column: usize,
}

impl Next<'_> {
    #[inline(always)]
    fn take(&mut self) -> Option<*const f64> {
        let source = self.source?;
        while self.column < source.ahead.len() {
            self.column += 1;
            if let Some(ahead) = source.ahead_for(self.column - 1, Turn::Gram) {
                return Some(ahead);
            }
        }
        None
    }
}

#[inline(always)]
fn add_tile_row<S: Simd, const ROWS: usize>(
    simd: S,
    panel: &Panel,
    i: usize,
    across: Range<usize>,
    next: &mut Next,
    out: &mut Target,
) {
    // Sixteen sums and their operands need 32 registers, which x86 has only with AVX-512.
    let roomy = S::f64s::LEN == 8 || cfg!(target_arch = "aarch64");
    for j in across.step_by(TILE) {
        let ahead = next.take().unwrap_or(panel.values.as_ptr());
        if j == i {
            add_tile::<S, ROWS, ROWS, true>(simd, panel, i, j, ahead, out);
        } else if roomy || ROWS < 4 {
            add_tile::<S, ROWS, TILE, false>(simd, panel, i, j, ahead, out);
        } else {
            add_tile::<S, ROWS, 2, false>(simd, panel, i, j, ahead, out);
            add_tile::<S, ROWS, 2, false>(simd, panel, i, j + 2, ahead, out);
        }
    }
}

#[inline(always)]
fn add_tile<S: Simd, const ROWS: usize, const COLUMNS: usize, const DIAGONAL: bool>(
    simd: S,
    panel: &Panel,
    i: usize,
    j: usize,
    ahead: *const f64,
    out: &mut Target,
) {
    assert!(i + ROWS <= panel.columns && j + COLUMNS <= panel.columns);
    let values = panel.values.as_ptr();
    let mut sums = [splat(simd, 0.0); TILE * TILE];
    for at in vectors::<S>(panel.rows) {
        prefetch(ahead.wrapping_add(at));
        let mut right = [splat(simd, 0.0); COLUMNS];
        for (c, vector) in right.iter_mut().enumerate() {
            // SAFETY: the assertion keeps the column inside the panel, and `at` is one of its rows.
            *vector = unsafe { load_raw(simd, values.add((j + c) * panel.stride + at)) };
        }
        for r in 0..ROWS {
            // SAFETY: as above.
            let left =
                if DIAGONAL { right[r] } else { unsafe { load_raw(simd, values.add((i + r) * panel.stride + at)) } };
            for c in 0..if DIAGONAL { r + 1 } else { COLUMNS } {
                sums[r * TILE + c] = left.mul_add(right[c], sums[r * TILE + c]);
            }
        }
    }
    let totals = sum_lanes::<S>(sums);
    for r in 0..ROWS {
        let row = &mut out.values[r * out.stride + j..][..if DIAGONAL { r + 1 } else { COLUMNS }];
        for (entry, total) in row.iter_mut().zip(&totals[r * TILE..]) {
            *entry += total;
        }
    }
}

#[inline(always)]
fn sum_lanes<S: Simd>(mut sums: [S::f64s; TILE * TILE]) -> [f64; TILE * TILE] {
    let mut count = sums.len();
    for _ in 0..S::f64s::LEN.ilog2() {
        count /= 2;
        for k in 0..count {
            let (even, odd) = sums[2 * k].deinterleave(sums[2 * k + 1]);
            sums[k] = even + odd;
        }
    }
    let mut totals = [0.0; TILE * TILE];
    for (to, vector) in totals.chunks_exact_mut(S::f64s::LEN).zip(sums) {
        vector.store_slice(to);
    }
    totals
}
