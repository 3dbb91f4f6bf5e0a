//! A rough lower triangle of `X'WX` for many columns, in 16-bit integers. It needs AVX-512, where one instruction
//! multiplies 32 pairs of those, against 8 of doubles.
//!
//! Plainly, each row of `X`, times the root of its weight, adds its outer product to the matrix. The tricks:
//!
//! - Each column of a block is scaled to the length [`NORM`] and rounded. By Cauchy and Schwarz's inequality no sum
//!   then overflows, and every error is small beside the diagonal, whatever the columns' scales and tails.
//! - The rows are packed so that a vector holds two rows of 16 columns. A tile of the matrix stays in 24 registers
//!   while all the rows go by, and nothing is summed across lanes, as it must be in [`super::gram`].

use std::arch::x86_64::{_mm512_cvtepi32_pd, _mm512_dpwssd_epi32};
use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Avx512, f64x8, i32x16, u64x8};

use super::dense::{Target, Weighted};
use super::gram::share_strips;
use super::math::ROUNDER;
use super::{Buffer, Columns, LANES, Prefetcher, load, load_raw, prefetch_bytes, splat, store, transposed};
use crate::Result;

type Vector = f64x8<Avx512>;

/// The most rows that are packed at once.
pub const DEPTH: usize = 256;
/// The columns in a vector, and those that are measured and rounded together.
const GROUP: usize = 16;
const QUARTET: usize = 4;
/// A tile has this many rows of the matrix, and up to this many vectors of each.
const TILE_ROWS: usize = 8;
const TILE_VECTORS: usize = 3;
/// With fewer columns, single precision is as quick.
const MIN_COLUMNS: usize = 96;
/// Just under `2^15`, to leave room for rounding. That adds `DEPTH / 12 / NORM^2 = 2e-8` of itself to the diagonal.
const NORM: f64 = 32_000.0;

/// Whether the processor has this kernel, and there are enough `columns` for it.
pub fn serves(columns: usize) -> bool {
    columns >= MIN_COLUMNS && super::level().as_avx512().is_some()
}

/// Some rows, each times the root of its weight, as integers.
pub struct Packed {
    simd: Avx512,
    /// For each group of columns, a vector for each step of two rows.
    cells: Buffer,
    steps: usize,
    /// Padded with zeros.
    roots: Buffer,
    /// What the integer one stands for in each column.
    units: Buffer,
    columns: usize,
}

impl Packed {
    /// For a number of `columns` that this kernel [`serves`].
    pub fn new(columns: usize) -> Result<Self> {
        let simd = super::level().as_avx512().expect("the processor has AVX-512");
        let groups = columns.div_ceil(GROUP);
        let cells = Buffer::new(groups * LANES * DEPTH / 2)?;
        Ok(Self { simd, cells, steps: 0, roots: Buffer::new(DEPTH)?, units: Buffer::new(groups * GROUP)?, columns })
    }

    /// For up to [`DEPTH`] rows, adds the lower triangle of `X'WX` to the target and, exactly, `X'v` to `products`.
    pub fn add_gram(&mut self, x: &Columns, rows: &Weighted, products: &mut [f64], target: Target) {
        assert!(x.width() == self.columns && rows.vector.len() <= DEPTH && rows.vector.len().is_multiple_of(LANES));
        pack(self.simd, x, rows, &mut products[..self.columns], self);
        share_strips(self.columns, self.steps.div_ceil(GROUP), &x.prefetcher, target, |prefetcher, strip, target| {
            add_strip(self.simd, self, prefetcher, strip, target);
        });
    }
}

/// Neighbouring columns of some rows. Beyond the last column it is repeated, and nothing that comes of that is kept.
struct Quartet {
    starts: [*const f64; QUARTET],
    shifts: [f64; QUARTET],
}

impl Quartet {
    #[inline(always)]
    fn new(x: &Columns, rows: &Weighted, first: usize) -> Self {
        let mut quartet = Self { starts: [std::ptr::null(); QUARTET], shifts: [0.0; QUARTET] };
        for k in 0..QUARTET {
            let j = (first + k).min(x.width() - 1);
            quartet.starts[k] = x.raw(j)[rows.first..][..rows.vector.len()].as_ptr();
            quartet.shifts[k] = x.shifts[j];
        }
        quartet
    }

    /// # Safety
    /// The rows must include a whole vector from `at` on.
    #[inline(always)]
    unsafe fn centred(&self, simd: Avx512, k: usize, at: usize) -> Vector {
        // SAFETY: the caller's promise, as `new` checked that each column has all the rows.
        unsafe { load_raw(simd, self.starts[k].add(at)) - self.shifts[k] }
    }
}

/// The 64-bit cells of two columns: each has two rows of the one, and then of the other.
type Pair = [f64; DEPTH / 2];

fearless_simd::kernel!(
    fn pack(simd: Avx512, x: &Columns, rows: &Weighted, products: &mut [f64], packed: &mut Packed) {
        let len = rows.vector.len();
        let (roots, padding) = packed.roots.split_at_mut(len);
        for (root, weight) in roots.iter_mut().zip(rows.weights) {
            *root = weight.sqrt();
        }
        padding.fill(0.0);
        packed.steps = len.next_multiple_of(2 * LANES) / 2;

        let mut pairs: [Pair; GROUP / 2] = [[0.0; DEPTH / 2]; GROUP / 2];
        let groups = products.chunks_mut(GROUP).zip(packed.cells.chunks_exact_mut(LANES * packed.steps));
        for (group, (products, cells)) in groups.enumerate() {
            let quartets = products.chunks_mut(QUARTET).zip(pairs.as_chunks_mut().0);
            for (quartet, (products, pairs)) in quartets.enumerate() {
                let first = group * GROUP + quartet * QUARTET;
                let columns = Quartet::new(x, rows, first);
                let sums = measure(simd, &columns, rows.vector, &packed.roots, &x.prefetcher);
                for (product, dot) in products.iter_mut().zip(&sums.as_slice()[QUARTET..]) {
                    *product += dot;
                }
                let units = sums.sqrt() * NORM.recip();
                packed.units[first..][..QUARTET].copy_from_slice(&units.as_slice()[..QUARTET]);
                // A column of zeros stays one.
                let scales = units.simd_gt(0.0).select(splat(simd, 1.0) / units, splat(simd, 0.0));
                round(simd, &columns, len, scales, &packed.roots, &x.prefetcher, pairs);
            }
            transpose(simd, &pairs, cells);
        }
    }
);

/// Writes a group's vectors, each with a cell of every pair.
#[inline(always)]
fn transpose(simd: Avx512, pairs: &[Pair; LANES], cells: &mut [f64]) {
    for (at, cells) in (0..).step_by(LANES).zip(cells.chunks_exact_mut(LANES * LANES)) {
        let mut by_pair = [splat(simd, 0.0); LANES];
        for k in 0..LANES {
            by_pair[k] = load(simd, &pairs[k], at);
        }
        let by_step = transposed::<Avx512>(by_pair);
        for k in 0..LANES {
            store::<Avx512>(by_step[k], cells, k * LANES);
        }
    }
}

/// `x'Wx` for each of four columns, and then `x'v` for each.
#[inline(always)]
fn measure(simd: Avx512, columns: &Quartet, v: &[f64], roots: &[f64], prefetcher: &Prefetcher) -> Vector {
    let prefetcher = prefetcher.share::<1>(v.len(), 2 * QUARTET, v.as_ptr());
    let mut sums = [splat(simd, 0.0); LANES];
    for (at, (v, roots)) in (0..).step_by(LANES).zip(v.chunks_exact(LANES).zip(roots.chunks_exact(LANES))) {
        prefetcher.fetch(at);
        for k in 0..QUARTET {
            // SAFETY: the columns have as many rows as `v`.
            let centred = unsafe { columns.centred(simd, k, at) };
            let scaled = centred * load(simd, roots, 0);
            sums[k] = scaled.mul_add(scaled, sums[k]);
            sums[QUARTET + k] = centred.mul_add(load(simd, v, 0), sums[QUARTET + k]);
        }
    }
    let [a, b, c, d, e, f, g, h] = transposed::<Avx512>(sums);
    ((a + b) + (c + d)) + ((e + f) + (g + h))
}

/// Rounds the `len` rows of four columns, each times its row's root and its column's scale, to 16-bit integers.
#[inline(always)]
fn round(
    simd: Avx512,
    columns: &Quartet,
    len: usize,
    scales: Vector,
    roots: &[f64],
    prefetcher: &Prefetcher,
    pairs: &mut [Pair; 2],
) {
    let prefetcher = prefetcher.share::<1>(len, 2 * QUARTET, roots.as_ptr());
    for at in (0..len).step_by(2 * LANES) {
        let mut cells = [u64x8::splat(simd, 0); 2];
        for half in 0..2 {
            let first_row = at + half * LANES;
            prefetcher.fetch(first_row);
            let root = load(simd, roots, first_row);
            for k in 0..QUARTET {
                // SAFETY: this stops at the last vector of rows. If that is read twice, its second roots are zero.
                let centred = unsafe { columns.centred(simd, k, first_row.min(len - LANES)) };
                let integers = (centred * root).mul_add(scales[k], ROUNDER).to_bits() & 0xffff;
                cells[k / 2] |= integers << (32 * (k % 2) + 16 * half) as u32;
            }
        }
        for k in 0..2 {
            store::<Avx512>(cells[k].bitcast(), &mut pairs[k], at / 2);
        }
    }
}

fearless_simd::kernel!(
    /// The target holds only the matrix's rows `strip`, which starts at a multiple of a tile's rows.
    fn add_strip(simd: Avx512, packed: &Packed, prefetcher: &Prefetcher, strip: Range<usize>, target: Target) {
        for j in (0..strip.end).step_by(TILE_VECTORS * GROUP) {
            for i in (strip.start.max(j)..strip.end).step_by(TILE_ROWS) {
                let tile = Target { values: &mut target.values[(i - strip.start) * target.stride..], ..target };
                match (i - j) / GROUP {
                    0 => add_tile::<1>(simd, packed, i, j, prefetcher, tile),
                    1 => add_tile::<2>(simd, packed, i, j, prefetcher, tile),
                    _ => add_tile::<TILE_VECTORS>(simd, packed, i, j, prefetcher, tile),
                }
            }
        }
    }
);

fearless_simd::kernel!(
    /// Adds the tile that begins at entry `(i, j)`, as far as it lies in the triangle. The target begins at row `i`.
    #[inline]
    fn add_tile<const VECTORS: usize>(
        simd: Avx512,
        packed: &Packed,
        i: usize,
        j: usize,
        prefetcher: &Prefetcher,
        target: Target,
    ) {
        /// The steps that take a vector's worth of rows.
        const STRETCH: usize = LANES / 2;
        let run = LANES * packed.steps;
        let lefts = packed.cells[i / GROUP * run..][..run].as_ptr();
        let rights = packed.cells[j / GROUP * run..][..VECTORS * run].as_ptr();
        for r in 0..TILE_ROWS {
            let row = target.values.as_ptr().wrapping_add(r * target.stride + j);
            prefetch_bytes(row, size_of::<f64>() * VECTORS * GROUP);
        }
        let prefetcher = prefetcher.share::<4>(2 * packed.steps, STRETCH * TILE_ROWS * VECTORS / 2, lefts);
        let mut sums = [[i32x16::splat(simd, 0); VECTORS]; TILE_ROWS];
        for step in 0..packed.steps {
            if step % STRETCH == 0 {
                prefetcher.fetch(2 * step);
            }
            let mut right = [i32x16::splat(simd, 0); VECTORS];
            for c in 0..VECTORS {
                // SAFETY: `rights` has so many runs, each with a vector for each step.
                right[c] = unsafe { load_raw(simd, rights.add(c * run + step * LANES)) }.bitcast();
            }
            for r in 0..TILE_ROWS {
                // SAFETY: `lefts` has a vector for each step, and the tile's rows are one half of its lanes.
                let left = i32x16::splat(simd, unsafe { *lefts.add(step * LANES).cast::<i32>().add(i % GROUP + r) });
                for c in 0..VECTORS {
                    sums[r][c] = _mm512_dpwssd_epi32(sums[r][c].into(), left.into(), right[c].into()).simd_into(simd);
                }
            }
        }

        let units = &packed.units[j..][..VECTORS * GROUP];
        // Rows are picked from a copy, or the sums themselves could not stay in registers.
        for (r, sums) in { sums }.iter().enumerate().take(packed.columns - i) {
            let row = &mut target.values[r * target.stride..][j..=i + r];
            let unit = packed.units[i + r];
            for c in 0..VECTORS {
                let (low, high) = sums[c].split();
                for (first, half) in [(c * GROUP, low), (c * GROUP + LANES, high)] {
                    let totals: Vector = _mm512_cvtepi32_pd(half.into()).simd_into(simd);
                    add_within(simd, row, first, totals * unit * load(simd, units, first));
                }
            }
        }
    }
);

/// Adds the `totals` to the entries of a `row` from `first` on, as far as it goes.
#[inline(always)]
fn add_within(simd: Avx512, row: &mut [f64], first: usize, totals: Vector) {
    if first + LANES <= row.len() {
        store::<Avx512>(load(simd, row, first) + totals, row, first);
    } else {
        for (entry, total) in row.iter_mut().skip(first).zip(totals.as_slice()) {
            *entry += total;
        }
    }
}
