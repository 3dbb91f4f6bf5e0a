//! `X b` for the dense columns.
//!
//! This is a pass's first reading of a block, so its order decides how fast memory delivers. Few columns are swept four
//! at a time, in long runs. Many columns have runs too short for that, and some rows are taken across them all.

use fearless_simd::prelude::*;

use super::gram::{TILE, Tiled};
use super::{Columns, LANES, WIDE, load, load_raw, splat, store, store_raw, vectors};

kernel! {
    /// `out = X b`.
    pub fn combine(simd, x: &Columns, coefficients: &[f64], out: &mut [f64]) {
        if (1..WIDE).contains(&x.width()) {
            return sweep::<S, false>(simd, x, 0, coefficients, &mut out[..x.rows()], &mut []);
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

kernel! {
    /// `out += X b` for as many rows from `first` on, which are also copied, centred, to the panel.
    pub fn stage(simd, x: &Columns, first: usize, coefficients: &[f64], out: &mut [f64], panel: &mut Tiled) {
        sweep::<S, true>(simd, x, first, coefficients, out, &mut panel.values);
    }
}

/// For `N` vectors of rows from `at` on, which stay in registers.
#[inline(always)]
fn across<S: Simd, const N: usize>(simd: S, x: &Columns, coefficients: &[f64], at: usize, out: &mut [f64]) {
    let lanes = S::f64s::LEN;
    let mut sums = [splat(simd, 0.0); N];
    for (j, (&coefficient, &shift)) in coefficients.iter().zip(&x.shifts).enumerate() {
        let values = &x.raw(j)[at..at + N * lanes];
        let ahead = x.ahead.share::<1>(N * lanes, 2, values.as_ptr());
        for (k, sum) in sums.iter_mut().enumerate() {
            *sum = (load(simd, values, k * lanes) - shift).mul_add(coefficient, *sum);
            ahead.fetch(k * lanes);
        }
    }
    for (k, sum) in sums.into_iter().enumerate() {
        store::<S>(sum, out, at + k * lanes);
    }
}

#[inline(always)]
fn sweep<S: Simd, const STAGE: bool>(simd: S, x: &Columns, row: usize, b: &[f64], out: &mut [f64], panel: &mut [f64]) {
    for first in (0..x.width()).step_by(TILE) {
        let tile = if STAGE { &mut panel[first * out.len()..][..TILE * out.len()] } else { &mut [] };
        match x.width() - first {
            1 => add_columns::<S, 1, STAGE>(simd, x, (row, first), b, out, tile),
            2 => add_columns::<S, 2, STAGE>(simd, x, (row, first), b, out, tile),
            3 => add_columns::<S, 3, STAGE>(simd, x, (row, first), b, out, tile),
            _ => add_columns::<S, TILE, STAGE>(simd, x, (row, first), b, out, tile),
        }
    }
}

/// Adds `N` columns from `first` on to `out`. Unless they are staged, the very first overwrite it.
#[inline(always)]
fn add_columns<S: Simd, const N: usize, const STAGE: bool>(
    simd: S,
    x: &Columns,
    (row, first): (usize, usize),
    coefficients: &[f64],
    out: &mut [f64],
    tile: &mut [f64],
) {
    assert!(out.len().is_multiple_of(LANES) && (!STAGE || TILE * out.len() <= tile.len()));
    // Prefetches would take the buffers that staging needs for its own loads and stores.
    let ahead = (!STAGE).then(|| x.ahead.share::<N>(out.len(), 2 * N, out.as_ptr()));
    let mut columns = [(out.as_ptr(), 0.0, 0.0); N];
    for (j, column) in (first..).zip(&mut columns) {
        *column = (x.raw(j)[row..][..out.len()].as_ptr(), x.shifts[j], coefficients[j]);
    }
    for at in vectors::<S>(out.len()) {
        if let Some(ahead) = ahead {
            ahead.fetch(at);
        }
        // SAFETY: each column has as many values as `out`, and the assertion covers the rest.
        unsafe {
            let mut sum = if STAGE || first > 0 { load_raw(simd, out.as_ptr().add(at)) } else { splat(simd, 0.0) };
            for (k, (values, shift, coefficient)) in columns.into_iter().enumerate() {
                let centred = load_raw(simd, values.add(at)) - shift;
                sum = centred.mul_add(coefficient, sum);
                if STAGE {
                    store_raw::<S>(centred, tile.as_mut_ptr().add(TILE * at + k * S::f64s::LEN));
                }
            }
            store_raw::<S>(sum, out.as_mut_ptr().add(at));
        }
    }
}
