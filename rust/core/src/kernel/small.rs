//! Kernels for a matrix that is small enough to stay in the cache, and is centred once and for all.
//!
//! Entry `(i, j)` of `X'WX` is plainly the sum of `w x_i x_j`. A tile of up to 4 x 4 entries is summed at once, as in
//! [`super::gram`]. But the weights are applied as the columns are loaded, since at this size a scaled copy and the
//! weights' roots would cost as much as the products.

use fearless_simd::prelude::*;

use super::dense::Target;
use super::gram::{TILE, sum_lanes};
use super::{Columns, load, load_raw, narrow, splat, vectors};

kernel! {
    /// `out = values - centre`.
    pub fn centre(_simd, values: &[f64], centre: f64, out: &mut [f64]) {
        for (out, x) in out.iter_mut().zip(values) {
            *out = x - centre;
        }
    }
}

kernel! {
    /// Writes the dummy of one of the rows' `columns`, which are not padded. The padding of `out` is left as it is.
    pub fn indicate(_simd, columns: &[u32], column: u32, out: &mut [f64]) {
        for (out, &row_column) in out.iter_mut().zip(columns) {
            *out = if row_column == column { 1.0 } else { 0.0 };
        }
    }
}

kernel! {
    /// Whether `eta` is above the `margin` in all rows with successes, and below minus that in all with failures.
    pub fn is_separated(simd, eta: &[f64], successes: &[f64], failures: &[f64], margin: f64) -> bool {
        for at in vectors::<S>(eta.len()) {
            let eta = load(simd, eta, at);
            let is_low = load(simd, successes, at).simd_gt(0.0) & eta.simd_le(margin);
            let is_high = load(simd, failures, at).simd_gt(0.0) & eta.simd_ge(-margin);
            if (is_low | is_high).any_true() {
                return false;
            }
        }
        true
    }
}

kernel! {
    /// Whether the `values` of the rows with successes all lie on one side of those of the rows with failures.
    pub fn is_apart(simd, values: &[f64], successes: &[f64], failures: &[f64]) -> bool {
        let (success_low, success_high) = range_among(simd, values, successes);
        let (failure_low, failure_high) = range_among(simd, values, failures);
        success_low > failure_high || success_high < failure_low
    }
}

/// The least and the greatest value of the rows with positive `counts`.
#[inline(always)]
fn range_among<S: Simd>(simd: S, values: &[f64], counts: &[f64]) -> (f64, f64) {
    let mut low = splat(simd, f64::INFINITY);
    let mut high = splat(simd, f64::NEG_INFINITY);
    for at in vectors::<S>(values.len()) {
        let x = load(simd, values, at);
        let is_counted = load(simd, counts, at).simd_gt(0.0);
        low = is_counted.select(low.min(x), low);
        high = is_counted.select(high.max(x), high);
    }
    (low.reduce_min(), high.reduce_max())
}

/// Adds the lower triangle of `X'WX` to the target, and `X'v` to `products`. The shifts of `x` must be zero.
pub fn add_weighted_gram(x: &Columns, weight: &[f64], v: &[f64], products: &mut [f64], target: Target) {
    if x.width() <= narrow::WIDEST {
        narrow::add_narrow_gram(x, weight, v, products, target);
    } else {
        add_tiles(x, weight, v, products, target);
    }
}

kernel! {
    fn add_tiles(simd, x: &Columns, weight: &[f64], v: &[f64], products: &mut [f64], target: Target) {
        for i in (0..x.width()).step_by(TILE) {
            let out = Target { values: &mut target.values[i * target.stride..], ..target };
            let products = &mut products[i..];
            match x.width() - i {
                1 => add_tile_row::<S, 1>(simd, x, i, weight, v, products, out),
                2 => add_tile_row::<S, 2>(simd, x, i, weight, v, products, out),
                3 => add_tile_row::<S, 3>(simd, x, i, weight, v, products, out),
                _ => add_tile_row::<S, TILE>(simd, x, i, weight, v, products, out),
            }
        }
    }
}

/// For so many `ROWS` of the result from row `i` on, at which `products` and `out` begin.
#[inline(always)]
fn add_tile_row<S: Simd, const ROWS: usize>(
    simd: S,
    x: &Columns,
    i: usize,
    weight: &[f64],
    v: &[f64],
    products: &mut [f64],
    out: Target,
) {
    for j in (0..i).step_by(TILE) {
        let totals = tile::<S, ROWS>(simd, x, i, j, weight);
        for r in 0..ROWS {
            for (entry, total) in out.values[r * out.stride + j..][..TILE].iter_mut().zip(&totals[r * TILE..]) {
                *entry += total;
            }
        }
    }
    let totals = diagonal_tile::<S, ROWS>(simd, x, i, weight, v);
    for r in 0..ROWS {
        let column_totals = &totals[diagonal_place(r)..];
        products[r] += column_totals[0];
        for (entry, total) in out.values[r * out.stride + i..][..=r].iter_mut().zip(&column_totals[1..]) {
            *entry += total;
        }
    }
}

/// Where `N` columns begin, from column `first` on.
#[inline(always)]
fn starts<const N: usize>(x: &Columns, first: usize) -> [*const f64; N] {
    let mut starts = [std::ptr::null(); N];
    for (k, start) in starts.iter_mut().enumerate() {
        *start = x.raw(first + k).as_ptr();
    }
    starts
}

/// The weighted products of the columns from `i` on with a whole tile of those from `j` on, row by row.
#[inline(always)]
fn tile<S: Simd, const ROWS: usize>(simd: S, x: &Columns, i: usize, j: usize, weight: &[f64]) -> [f64; TILE * TILE] {
    assert!(x.rows() <= weight.len());
    let lefts = starts::<ROWS>(x, i);
    let rights = starts::<TILE>(x, j);
    let mut sums = [splat(simd, 0.0); TILE * TILE];
    for at in vectors::<S>(x.rows()) {
        // SAFETY: `raw` gives all the rows, and the assertion covers the weights.
        unsafe {
            let w = load_raw(simd, weight.as_ptr().add(at));
            for r in 0..ROWS {
                let weighted = load_raw(simd, lefts[r].add(at)) * w;
                for c in 0..TILE {
                    sums[r * TILE + c] = weighted.mul_add(load_raw(simd, rights[c].add(at)), sums[r * TILE + c]);
                }
            }
        }
    }
    sum_lanes::<S, false>(sums)
}

/// Where the sums of a row begin in a [`diagonal_tile`].
#[inline(always)]
fn diagonal_place(row: usize) -> usize {
    row * (row + 3) / 2
}

/// For each column from `i` on: its product with `v`, and then its weighted products with the columns up to itself.
#[inline(always)]
fn diagonal_tile<S: Simd, const ROWS: usize>(
    simd: S,
    x: &Columns,
    i: usize,
    weight: &[f64],
    v: &[f64],
) -> [f64; TILE * TILE] {
    assert!(x.rows() <= weight.len().min(v.len()));
    let columns = starts::<ROWS>(x, i);
    let mut sums = [splat(simd, 0.0); TILE * TILE];
    for at in vectors::<S>(x.rows()) {
        // SAFETY: `raw` gives all the rows, and the assertion covers the other slices.
        unsafe {
            let w = load_raw(simd, weight.as_ptr().add(at));
            let v = load_raw(simd, v.as_ptr().add(at));
            for r in 0..ROWS {
                let x_r = load_raw(simd, columns[r].add(at));
                let place = diagonal_place(r);
                sums[place] = x_r.mul_add(v, sums[place]);
                for c in 0..ROWS {
                    if c <= r {
                        sums[place + 1 + c] =
                            (x_r * w).mul_add(load_raw(simd, columns[c].add(at)), sums[place + 1 + c]);
                    }
                }
            }
        }
    }
    sum_lanes::<S, false>(sums)
}
