//! `X b` for the dense columns.
//!
//! This is a pass's first reading of a block, so its order decides how fast memory delivers. Few columns are swept four
//! at a time, in long runs. Many columns have runs too short for that, and some rows are taken across them all.

use fearless_simd::prelude::*;

use super::gram::{TILE, Tiled};
use super::watch::{Watch, Watching};
use super::{Columns, LANES, WIDE, load, load_raw, splat, store, store_raw, vectors};

kernel! {
    /// `out = X b`.
    pub fn combine(simd, x: &Columns, coefficients: &[f64], out: &mut [f64]) {
        if (1..WIDE).contains(&x.width()) {
            return sweep::<S, false>(simd, x, 0, coefficients, (&mut out[..x.rows()], &mut []), None);
        }
        let mut at = 0;
        while at < x.rows() {
            at += match (x.rows() - at) / S::f64s::LEN {
                16.. if S::f64s::LEN == 8 => across::<S, 16>(simd, x, coefficients, at, out),
                8.. => across::<S, 8>(simd, x, coefficients, at, out),
                _ => across::<S, 1>(simd, x, coefficients, at, out),
            };
        }
    }
}

kernel! {
    /// [`combine`] while a data summary watches.
    pub fn combine_watched(simd, x: &Columns, coefficients: &[f64], out: &mut [f64], watch: &mut Watch) {
        if x.width() == 0 {
            out.fill(0.0);
        }
        sweep::<S, false>(simd, x, 0, coefficients, (&mut out[..x.rows()], &mut []), Some(watch));
    }
}

kernel! {
    /// `out += X b` for as many rows from `first` on, which are also copied, centred, to the panel.
    pub fn stage(
        simd,
        x: &Columns,
        first: usize,
        coefficients: &[f64],
        out: &mut [f64],
        panel: &mut Tiled,
        watch: Option<&mut Watch>,
    ) {
        sweep::<S, true>(simd, x, first, coefficients, (out, &mut panel.values), watch);
    }
}

/// For `N` vectors of rows from `at` on, which stay in registers. Returns how many rows that is.
#[inline(always)]
fn across<S: Simd, const N: usize>(simd: S, x: &Columns, coefficients: &[f64], at: usize, out: &mut [f64]) -> usize {
    let lanes = S::f64s::LEN;
    let mut sums = [splat(simd, 0.0); N];
    for (j, (&coefficient, &shift)) in coefficients.iter().zip(&x.shifts).enumerate() {
        let values = &x.raw(j)[at..at + N * lanes];
        let prefetcher = x.prefetcher.share::<1>(N * lanes, 2, values.as_ptr());
        for (k, sum) in sums.iter_mut().enumerate() {
            *sum = (load(simd, values, k * lanes) - shift).mul_add(coefficient, *sum);
            prefetcher.fetch(k * lanes);
        }
    }
    for k in 0..N {
        store::<S>(sums[k], out, at + k * lanes);
    }
    N * lanes
}

#[inline(always)]
fn sweep<S: Simd, const STAGE: bool>(
    simd: S,
    x: &Columns,
    row: usize,
    b: &[f64],
    (out, panel): (&mut [f64], &mut [f64]),
    mut watch: Option<&mut Watch>,
) {
    for first in (0..x.width()).step_by(TILE) {
        let tile = if STAGE { &mut panel[first * out.len()..][..TILE * out.len()] } else { &mut [] };
        let place = (row, first);
        let to = (&mut *out, tile);
        let watch = watch.as_deref_mut();
        match x.width() - first {
            1 => add_tile::<S, 1, STAGE>(simd, x, place, b, to, watch),
            2 => add_tile::<S, 2, STAGE>(simd, x, place, b, to, watch),
            3 => add_tile::<S, 3, STAGE>(simd, x, place, b, to, watch),
            _ => add_tile::<S, TILE, STAGE>(simd, x, place, b, to, watch),
        }
    }
}

/// The loop is compiled apart for a watch and for none.
#[inline(always)]
fn add_tile<S: Simd, const N: usize, const STAGE: bool>(
    simd: S,
    x: &Columns,
    place: (usize, usize),
    b: &[f64],
    (out, tile): (&mut [f64], &mut [f64]),
    watch: Option<&mut Watch>,
) {
    let len = out.len();
    match watch {
        Some(watch) => {
            add_columns::<S, N, STAGE>(simd, x, place, b, (out, tile), Some(Watching::new(simd, watch, place, len)))
        }
        None => add_columns::<S, N, STAGE>(simd, x, place, b, (out, tile), None),
    }
}

/// Adds `N` columns from `first` on to `out`. Unless they are staged, the very first overwrite it.
#[inline(always)]
fn add_columns<S: Simd, const N: usize, const STAGE: bool>(
    simd: S,
    x: &Columns,
    (row, first): (usize, usize),
    coefficients: &[f64],
    (out, tile): (&mut [f64], &mut [f64]),
    mut watching: Option<Watching<S, N>>,
) {
    assert!(out.len().is_multiple_of(LANES) && (!STAGE || TILE * out.len() <= tile.len()));
    // Prefetches would take the buffers that staging needs for its own loads and stores.
    let prefetcher = (!STAGE).then(|| x.prefetcher.share::<N>(out.len(), 2 * N, out.as_ptr()));
    let mut columns = [&[][..]; N];
    let mut shifts = [0.0; N];
    let mut slopes = [0.0; N];
    for k in 0..N {
        columns[k] = &x.raw(first + k)[row..][..out.len()];
        shifts[k] = x.shifts[first + k];
        slopes[k] = coefficients[first + k];
    }
    for at in vectors::<S>(out.len()) {
        if let Some(prefetcher) = prefetcher {
            prefetcher.fetch(at);
        }
        // SAFETY: each column has as many rows as `out`, and the assertion covers the rest.
        unsafe {
            let mut sum = if STAGE || first > 0 { load_raw(simd, out.as_ptr().add(at)) } else { splat(simd, 0.0) };
            let mut raw = [sum; N];
            for k in 0..N {
                raw[k] = load_raw(simd, columns[k].as_ptr().add(at));
                let centred = raw[k] - shifts[k];
                sum = centred.mul_add(slopes[k], sum);
                if STAGE {
                    store_raw::<S>(centred, tile.as_mut_ptr().add(TILE * at + k * S::f64s::LEN));
                }
            }
            store_raw::<S>(sum, out.as_mut_ptr().add(at));
            if let Some(watching) = &mut watching {
                watching.add(simd, at, raw);
            }
        }
    }
    if let Some(watching) = watching {
        watching.finish(columns);
    }
}
