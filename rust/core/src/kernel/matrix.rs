//! Products of a block's dense columns with several vectors at once.
//!
//! Plainly, these are [`super::combine::combine`] and [`super::dense::dots`] for one vector after another. Here a tile
//! of sums stays in registers, so that each value that is loaded serves up to [`SIDE_BY_SIDE`] vectors.

use fearless_simd::prelude::*;

use super::{Columns, Panel, load_raw, splat, store_raw, vectors};

/// The vectors in a tile. With four columns, or four vectors of rows, its sums take 24 of AVX-512's 32 registers.
pub const SIDE_BY_SIDE: usize = 6;

/// Whether there are 32 vector registers. Otherwise there are 16, and tiles are half as deep.
#[inline(always)]
fn is_roomy<S: Simd>() -> bool {
    S::f64s::LEN == 8 || cfg!(target_arch = "aarch64")
}

/// Calls a function with the number of vectors as a constant.
macro_rules! with_count {
    ($count:expr, $function:ident $arguments:tt) => {
        match $count {
            1 => $function::<S, 1> $arguments,
            2 => $function::<S, 2> $arguments,
            3 => $function::<S, 3> $arguments,
            4 => $function::<S, 4> $arguments,
            5 => $function::<S, 5> $arguments,
            _ => $function::<S, SIDE_BY_SIDE> $arguments,
        }
    };
}

kernel! {
    /// Column `k` of `out` becomes `X b_k`. The `b_k` lie `stride` apart in `coefficients`.
    pub fn products(simd, x: &Columns, coefficients: &[f64], stride: usize, out: &mut Panel) {
        with_count!(coefficients.len() / stride, products_of(simd, x, coefficients, stride, out))
    }
}

#[inline(always)]
fn products_of<S: Simd, const COUNT: usize>(
    simd: S,
    x: &Columns,
    coefficients: &[f64],
    stride: usize,
    out: &mut Panel,
) {
    assert!(x.width() <= stride && coefficients.len() == COUNT * stride && out.rows == x.rows());
    let mut targets = [std::ptr::null_mut(); COUNT];
    for (k, target) in targets.iter_mut().enumerate() {
        *target = out.place_mut(k);
    }
    let mut first = 0;
    while first < x.rows() {
        let left = (x.rows() - first) / S::f64s::LEN;
        first += if left >= 4 && is_roomy::<S>() {
            product_tile::<S, COUNT, 4>(simd, x, first, coefficients, targets)
        } else if left >= 2 {
            product_tile::<S, COUNT, 2>(simd, x, first, coefficients, targets)
        } else {
            product_tile::<S, COUNT, 1>(simd, x, first, coefficients, targets)
        };
    }
}

/// Takes `DEPTH` vectors of rows from `first` on, and returns how many rows that is.
#[inline(always)]
fn product_tile<S: Simd, const COUNT: usize, const DEPTH: usize>(
    simd: S,
    x: &Columns,
    first: usize,
    coefficients: &[f64],
    targets: [*mut f64; COUNT],
) -> usize {
    let lanes = S::f64s::LEN;
    let stride = coefficients.len() / COUNT;
    let mut sums = [[splat(simd, 0.0); DEPTH]; COUNT];
    for j in 0..x.width() {
        let column = x.raw(j).as_ptr();
        let shift = splat(simd, x.shifts[j]);
        let mut values = [shift; DEPTH];
        for d in 0..DEPTH {
            // SAFETY: the caller left `DEPTH` vectors of rows after `first`.
            values[d] = unsafe { load_raw(simd, column.add(first + d * lanes)) } - shift;
        }
        for k in 0..COUNT {
            // SAFETY: the caller asserted that each of the `COUNT` strides has a coefficient for every column.
            let coefficient = splat(simd, unsafe { *coefficients.as_ptr().add(k * stride + j) });
            for d in 0..DEPTH {
                sums[k][d] = values[d].mul_add(coefficient, sums[k][d]);
            }
        }
    }
    for k in 0..COUNT {
        for d in 0..DEPTH {
            // SAFETY: the caller asserted that the targets have as many rows as the columns.
            unsafe { store_raw::<S>(sums[k][d], targets[k].add(first + d * lanes)) };
        }
    }
    DEPTH * lanes
}

kernel! {
    /// `sums_k += X' v_k`, where `v_k` is column `k` of `v`. The `sums_k` lie `stride` apart.
    pub fn transposed_products(simd, x: &Columns, v: &Panel, stride: usize, sums: &mut [f64]) {
        with_count!(sums.len() / stride, transposed_products_of(simd, x, v, sums))
    }
}

#[inline(always)]
fn transposed_products_of<S: Simd, const COUNT: usize>(simd: S, x: &Columns, v: &Panel, sums: &mut [f64]) {
    assert!(v.rows == x.rows());
    let mut first = 0;
    while first < x.width() {
        let left = x.width() - first;
        first += if left >= 4 && is_roomy::<S>() {
            transposed_tile::<S, COUNT, 4>(simd, x, first, v, sums)
        } else if left >= 2 {
            transposed_tile::<S, COUNT, 2>(simd, x, first, v, sums)
        } else {
            transposed_tile::<S, COUNT, 1>(simd, x, first, v, sums)
        };
    }
}

/// Takes `DEPTH` columns from `first` on, and returns how many that is.
#[inline(always)]
fn transposed_tile<S: Simd, const COUNT: usize, const DEPTH: usize>(
    simd: S,
    x: &Columns,
    first: usize,
    v: &Panel,
    sums: &mut [f64],
) -> usize {
    let mut columns = [(std::ptr::null(), 0.0); DEPTH];
    for (d, column) in columns.iter_mut().enumerate() {
        *column = (x.raw(first + d).as_ptr(), x.shifts[first + d]);
    }
    let mut rights = [std::ptr::null(); COUNT];
    for (k, right) in rights.iter_mut().enumerate() {
        *right = v.column(k).as_ptr();
    }
    let mut dots = [[splat(simd, 0.0); DEPTH]; COUNT];
    for at in vectors::<S>(x.rows()) {
        let mut values = [splat(simd, 0.0); DEPTH];
        for d in 0..DEPTH {
            let (column, shift) = columns[d];
            // SAFETY: every column has `x.rows()` values.
            values[d] = unsafe { load_raw(simd, column.add(at)) } - shift;
        }
        for k in 0..COUNT {
            // SAFETY: the caller asserted that `v` has as many.
            let right = unsafe { load_raw(simd, rights[k].add(at)) };
            for d in 0..DEPTH {
                dots[k][d] = values[d].mul_add(right, dots[k][d]);
            }
        }
    }
    let stride = sums.len() / COUNT;
    for k in 0..COUNT {
        for d in 0..DEPTH {
            sums[k * stride + first + d] += dots[k][d].reduce_sum();
        }
    }
    DEPTH
}
