//! The lower triangle of `X'X` for a block's scaled columns.
//!
//! Plainly, entry `(i, j)` is the dot product of columns `i` and `j`. The tricks:
//!
//! - A tile of up to 4 x 4 entries is summed at once, so each vector loaded is used four times. Tiles on the diagonal
//!   and at the edge compute only the entries that exist.
//! - The four columns of a tile take turns in memory, a vector each, so a tile reads two plain streams.
//! - A tile's sixteen vectors are summed across their lanes together, by a transposing tree.
//! - Columns go in bands that stay in the second-level cache while all later columns stream past them.
//! - A very wide panel is cut into strips of output rows, which threads share without a copy of the matrix each.
//! - A rough panel holds two single-precision rows in each cell. Only the arithmetic differs, and it is twice as fast.

use std::ops::Range;

use fearless_simd::prelude::*;
use serde::{Deserialize, Serialize};

use super::dense::Target;
use super::{Buffer, LANES, Prefetcher, load_raw, padded, splat, vectors};
use crate::{Result, workers};

pub(super) const TILE: usize = 4;
/// A quarter of a second-level cache.
const BAND_BYTES: usize = 256 << 10;
/// The output rows that one thread takes, and the columns from which each strip is worth a task.
const STRIP: usize = 64;
pub const WORTH_STRIPS: usize = 384;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Precision {
    #[default]
    Exact,
    /// Good to five digits or more, unless it overflows. It may steer a step, but no result rests on it.
    Rough,
}

/// Columns as [`super::dense::dots_and_scale`] writes them and [`add_gram`] reads them.
#[derive(Default)]
pub struct Tiled {
    pub(super) values: Buffer,
    pub(super) roots: Buffer,
    columns: usize,
    pub(super) precision: Precision,
    /// The cells of one column.
    pub(super) rows: usize,
}

impl Tiled {
    pub fn new(capacity: usize, columns: usize) -> Result<Self> {
        let values = Buffer::new(padded(capacity) * columns.next_multiple_of(TILE))?;
        Ok(Self { values, roots: Buffer::new(padded(capacity))?, columns, ..Self::default() })
    }

    /// The most rows that it holds.
    pub fn capacity(&self) -> usize {
        self.roots.len()
    }

    /// Makes room for `rows`, a multiple of [`LANES`].
    pub(super) fn resize(&mut self, rows: usize, precision: Precision) {
        self.precision = precision;
        self.rows = if precision == Precision::Rough { padded(rows / 2) } else { rows };
        assert!(rows <= self.capacity());
    }

    /// Zeroes what follows `rows` in the last cells, which have room for more only if they are rough.
    #[inline(always)]
    pub(super) fn clear_padding<S: Simd>(&mut self, rows: usize) {
        if self.precision == Precision::Exact {
            return;
        }
        let lanes = S::f64s::LEN;
        let used = self.rows * self.columns.next_multiple_of(TILE);
        for at in (rows..2 * self.rows).step_by(lanes) {
            // A vector of rows takes one half of a vector of cells.
            let vector = at / (2 * lanes);
            let half = (at & lanes) / 2;
            for tile in self.values[..used].chunks_mut(TILE * self.rows) {
                for cells in tile[TILE * lanes * vector..][..TILE * lanes].chunks_mut(lanes) {
                    cells[half..][..lanes / 2].fill(0.0);
                }
            }
        }
    }
}

/// Adds the lower triangle of `panel' * panel` to the target.
pub fn add_gram(panel: &Tiled, prefetcher: &Prefetcher, target: Target) {
    share_strips(panel.columns, panel.rows / LANES, prefetcher, target, |prefetcher, strip, target| {
        add_strip(panel, prefetcher, strip, target);
    });
}

/// Has `add` sum a triangle of so many `columns`, in strips if it is very wide. Each entry takes so many `vectors` of
/// products, and a strip's target begins at its first row.
pub(super) fn share_strips(
    columns: usize,
    vectors: usize,
    prefetcher: &Prefetcher,
    target: Target,
    add: impl Fn(&Prefetcher, Range<usize>, Target) + Sync,
) {
    if columns < WORTH_STRIPS {
        return add(prefetcher, 0..columns, target);
    }
    let stride = target.stride;
    // The longest strips go first.
    let strips = target.values[..columns * stride].chunks_mut(STRIP * stride).enumerate().rev().map(|(k, values)| {
        let strip = k * STRIP..columns.min((k + 1) * STRIP);
        let entries = strip.len() * (strip.start + strip.end) / 2;
        // Two vectors are multiplied in a cycle.
        let prefetcher = prefetcher.split_off(LANES * entries * vectors / 2);
        (strip, prefetcher, values)
    });
    workers::map(strips, |(strip, prefetcher, values)| add(&prefetcher, strip, Target { values, stride }));
}

kernel! {
    /// The target holds output rows `strip` only, which starts at a multiple of the tile.
    fn add_strip(simd, panel: &Tiled, prefetcher: &Prefetcher, strip: Range<usize>, target: Target) {
        match panel.precision {
            Precision::Exact => add_bands::<S, false>(simd, panel, prefetcher, strip, target),
            Precision::Rough => add_bands::<S, true>(simd, panel, prefetcher, strip, target),
        }
    }
}

#[inline(always)]
fn add_bands<S: Simd, const ROUGH: bool>(
    simd: S,
    panel: &Tiled,
    prefetcher: &Prefetcher,
    strip: Range<usize>,
    target: Target,
) {
    let band = (BAND_BYTES / (8 * panel.rows.max(1))).next_multiple_of(TILE).max(TILE);
    for first in (0..strip.end).step_by(band) {
        for i in (strip.start.max(first)..strip.end).step_by(TILE) {
            let mut out = Target { values: &mut target.values[(i - strip.start) * target.stride..], ..target };
            let across = first..(first + band).min(i + 1);
            match strip.end - i {
                1 => add_tile_row::<S, ROUGH, 1>(simd, panel, i, across, prefetcher, &mut out),
                2 => add_tile_row::<S, ROUGH, 2>(simd, panel, i, across, prefetcher, &mut out),
                3 => add_tile_row::<S, ROUGH, 3>(simd, panel, i, across, prefetcher, &mut out),
                _ => add_tile_row::<S, ROUGH, 4>(simd, panel, i, across, prefetcher, &mut out),
            }
        }
    }
}

#[inline(always)]
fn add_tile_row<S: Simd, const ROUGH: bool, const ROWS: usize>(
    simd: S,
    panel: &Tiled,
    i: usize,
    across: Range<usize>,
    prefetcher: &Prefetcher,
    out: &mut Target,
) {
    // Sixteen sums and their operands need 32 registers, which x86 has only with AVX-512.
    let roomy = S::f64s::LEN == 8 || cfg!(target_arch = "aarch64");
    for j in across.step_by(TILE) {
        if j == i {
            add_tile::<S, ROUGH, ROWS, ROWS, true>(simd, panel, i, j, prefetcher, out);
        } else if roomy || ROWS < 4 {
            add_tile::<S, ROUGH, ROWS, TILE, false>(simd, panel, i, j, prefetcher, out);
        } else {
            add_tile::<S, ROUGH, ROWS, 2, false>(simd, panel, i, j, prefetcher, out);
            add_tile::<S, ROUGH, ROWS, 2, false>(simd, panel, i, j + 2, prefetcher, out);
        }
    }
}

#[inline(always)]
fn add_tile<S: Simd, const ROUGH: bool, const ROWS: usize, const COLUMNS: usize, const DIAGONAL: bool>(
    simd: S,
    panel: &Tiled,
    i: usize,
    j: usize,
    prefetcher: &Prefetcher,
    out: &mut Target,
) {
    assert!(
        i + ROWS <= panel.columns
            && j + COLUMNS <= panel.columns
            && i % TILE + ROWS <= TILE
            && j % TILE + COLUMNS <= TILE
    );
    // Where a column's first vector lies. Those to the end of its tile follow it.
    let start = |j: usize| panel.values.as_ptr().wrapping_add(j / TILE * TILE * panel.rows + j % TILE * S::f64s::LEN);
    let lefts = start(i);
    let rights = start(j);
    let mut sums = [splat(simd, 0.0); TILE * TILE];
    let packed = if ROUGH { 2 } else { 1 };
    let products = if DIAGONAL { ROWS * (ROWS + 1) / 2 } else { ROWS * COLUMNS };
    let prefetcher = prefetcher.share::<1>(packed * panel.rows, 1 + products / (2 * packed), panel.values.as_ptr());
    for at in vectors::<S>(panel.rows) {
        for k in 0..packed {
            prefetcher.fetch(packed * at + k * S::f64s::LEN);
        }
        let mut right = [splat(simd, 0.0); COLUMNS];
        for (c, vector) in right.iter_mut().enumerate() {
            // SAFETY: the assertion keeps the column inside its tile, and `resize` checked that the tile has this row.
            *vector = unsafe { load_raw(simd, rights.add(TILE * at + c * S::f64s::LEN)) };
        }
        for r in 0..ROWS {
            // SAFETY: as above.
            let left =
                if DIAGONAL { right[r] } else { unsafe { load_raw(simd, lefts.add(TILE * at + r * S::f64s::LEN)) } };
            for c in 0..if DIAGONAL { r + 1 } else { COLUMNS } {
                let sum = &mut sums[r * TILE + c];
                *sum = if ROUGH {
                    pairs::<S>(left).mul_add(pairs::<S>(right[c]), pairs::<S>(*sum)).bitcast()
                } else {
                    left.mul_add(right[c], *sum)
                };
            }
        }
    }
    let totals = sum_lanes::<S, ROUGH>(sums);
    for r in 0..ROWS {
        let row = &mut out.values[r * out.stride + j..][..if DIAGONAL { r + 1 } else { COLUMNS }];
        for (entry, total) in row.iter_mut().zip(&totals[r * TILE..]) {
            *entry += total;
        }
    }
}

#[inline(always)]
fn pairs<S: Simd>(cells: S::f64s) -> S::f32s {
    cells.bitcast()
}

#[inline(always)]
pub(super) fn sum_lanes<S: Simd, const ROUGH: bool>(mut sums: [S::f64s; TILE * TILE]) -> [f64; TILE * TILE] {
    let mut count = sums.len();
    for _ in 0..S::f64s::LEN.ilog2() {
        count /= 2;
        for k in 0..count {
            let (even, odd) = sums[2 * k].deinterleave(sums[2 * k + 1]);
            sums[k] = if ROUGH { (pairs::<S>(even) + pairs::<S>(odd)).bitcast() } else { even + odd };
        }
    }
    let mut totals = [0.0; TILE * TILE];
    for (to, mut vector) in totals.chunks_exact_mut(S::f64s::LEN).zip(sums) {
        if ROUGH {
            let (low, high) = pairs::<S>(vector).widen();
            let (even, odd) = low.deinterleave(high);
            vector = even + odd;
        }
        vector.store_slice(to);
    }
    totals
}
