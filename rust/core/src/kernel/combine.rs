//! `X b` for the dense columns.
//!
//! This is a pass's first reading of a block, so its order decides how fast memory delivers. Few columns are swept four
//! at a time, in long runs. Many columns have runs too short for that, and some rows are taken across them all.

use fearless_simd::prelude::*;

use super::columns::prefetch;
use super::{Columns, LANES, Turn, WIDE, load, load_raw, splat, store, store_raw, vectors};

const SWEPT: usize = 4;

kernel! {
    /// `out = X b`.
    pub fn combine(simd, x: &Columns, coefficients: &[f64], out: &mut [f64]) {
        if (1..WIDE).contains(&x.width()) {
            return sweep(simd, x, coefficients, out);
        }
        let mut at = 0;
        while at < x.rows() {
            at += S::f64s::LEN * match (x.rows() - at) / S::f64s::LEN {
                16.. if S::f64s::LEN == 8 => { across::<S, 16>(simd, x, coefficients, at, out); 16 }
                8.. => { across::<S, 8>(simd, x, coefficients, at, out); 8 }
                _ => { across::<S, 1>(simd, x, coefficients, at, out); 1 }
            };
        }
    }
}

/// For `N` vectors of rows from `at` on, which stay in registers.
#[inline(always)]
fn across<S: Simd, const N: usize>(simd: S, x: &Columns, coefficients: &[f64], at: usize, out: &mut [f64]) {
    let lanes = S::f64s::LEN;
    let mut sums = [splat(simd, 0.0); N];
    for (j, (&coefficient, &shift)) in coefficients.iter().zip(&x.shifts).enumerate() {
        let values = &x.raw(j)[at..at + N * lanes];
        for (k, sum) in sums.iter_mut().enumerate() {
            *sum = (load(simd, values, k * lanes) - shift).mul_add(coefficient, *sum);
        }
        if let Some(ahead) = x.ahead_for(j, Turn::Combine) {
            for line in 0..N * lanes / LANES {
                prefetch(ahead.wrapping_add(at + line * LANES));
            }
        }
    }
    for (k, sum) in sums.into_iter().enumerate() {
        store::<S>(sum, out, at + k * lanes);
    }
}

#[inline(always)]
fn sweep<S: Simd>(simd: S, x: &Columns, coefficients: &[f64], out: &mut [f64]) {
    for first in (0..x.width()).step_by(SWEPT) {
        let (next, mut ahead) = (if first + SWEPT < x.width() { first + SWEPT } else { 0 }, [out.as_ptr(); SWEPT]);
        for (j, ahead) in (next..).zip(&mut ahead) {
            *ahead = x.ahead_for_combine(j, next > 0).unwrap_or(*ahead);
        }
        match (x.width() - first, first == 0) {
            (1, true) => combine_columns::<S, 1, true>(simd, x, first, coefficients, ahead, out),
            (2, true) => combine_columns::<S, 2, true>(simd, x, first, coefficients, ahead, out),
            (3, true) => combine_columns::<S, 3, true>(simd, x, first, coefficients, ahead, out),
            (_, true) => combine_columns::<S, SWEPT, true>(simd, x, first, coefficients, ahead, out),
            (1, _) => combine_columns::<S, 1, false>(simd, x, first, coefficients, ahead, out),
            (2, _) => combine_columns::<S, 2, false>(simd, x, first, coefficients, ahead, out),
            (3, _) => combine_columns::<S, 3, false>(simd, x, first, coefficients, ahead, out),
            _ => combine_columns::<S, SWEPT, false>(simd, x, first, coefficients, ahead, out),
        }
    }
}

/// Adds `N` columns from `first` on to `out`, or writes them if they are the `FIRST`. Meanwhile it fetches `ahead`.
#[inline(always)]
fn combine_columns<S: Simd, const N: usize, const FIRST: bool>(
    simd: S,
    x: &Columns,
    first: usize,
    coefficients: &[f64],
    ahead: [*const f64; SWEPT],
    out: &mut [f64],
) {
    let (out, mut columns) = (&mut out[..x.rows()], [(ahead[0], 0.0, 0.0); N]);
    for (j, column) in (first..).zip(&mut columns) {
        *column = (x.raw(j).as_ptr(), x.shifts[j], coefficients[j]);
    }
    for at in vectors::<S>(out.len()) {
        // SAFETY: `raw` gives as many values as `out` has, a whole number of vectors.
        unsafe {
            let mut sum = if FIRST { splat(simd, 0.0) } else { load_raw(simd, out.as_ptr().add(at)) };
            for (values, shift, coefficient) in columns {
                sum = (load_raw(simd, values.add(at)) - shift).mul_add(coefficient, sum);
            }
            store_raw::<S>(sum, out.as_mut_ptr().add(at));
        }
        for values in ahead {
            prefetch(values.wrapping_add(at));
        }
    }
}
