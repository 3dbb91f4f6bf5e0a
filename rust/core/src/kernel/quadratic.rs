//! `x' M x` for each row of the dense columns.
//!
//! Plainly, each column is multiplied by its row of `M x`. The tricks:
//!
//! - A few vectors of rows are centred into a compact copy. The columns themselves often share their place in a page,
//!   and would then evict each other from the cache.
//! - Four rows of `M x` are summed at once for those vectors, in registers.
//! - Symmetry halves the work: what lies left of the four counts twice.

use fearless_simd::prelude::*;

use super::columns::prefetch_far;
use super::{Columns, Turn, load, splat, store};

const TILE: usize = 4;

kernel! {
    /// `matrix` is symmetric, with a row for each column.
    pub fn quadratic_form(simd, x: &Columns, matrix: &[f64], out: &mut [f64]) {
        let (mut at, mut room) = (0, Vec::with_capacity(4 * x.width()));
        while at < x.rows() {
            at += S::f64s::LEN * match (x.rows() - at) / S::f64s::LEN {
                // Sixteen sums and their operands need 32 registers.
                4.. if S::f64s::LEN == 8 => { forms::<S, 4>(simd, x, matrix, &mut room, at, out); 4 }
                2.. => { forms::<S, 2>(simd, x, matrix, &mut room, at, out); 2 }
                _ => { forms::<S, 1>(simd, x, matrix, &mut room, at, out); 1 }
            };
        }
    }
}

/// For `V` vectors of rows from `at` on.
#[inline(always)]
fn forms<S: Simd, const V: usize>(
    simd: S,
    x: &Columns,
    matrix: &[f64],
    room: &mut Vec<S::f64s>,
    at: usize,
    out: &mut [f64],
) {
    let (lanes, width, mut forms) = (S::f64s::LEN, x.width(), [splat(simd, 0.0); V]);
    room.resize(V * width, splat(simd, 0.0));
    let centred = room.as_chunks_mut::<V>().0;
    for (j, own) in centred.iter_mut().enumerate() {
        let (values, shift) = (&x.raw(j)[at..at + V * lanes], splat(simd, x.shifts[j]));
        for (v, vector) in own.iter_mut().enumerate() {
            *vector = load(simd, values, v * lanes) - shift;
        }
    }
    // Each tile prefetches as many columns as its share of the work.
    let mut fetched = 0;
    for first in (0..width).step_by(TILE) {
        let end = width.min(first + TILE);
        let mut ahead = (x, at, std::mem::replace(&mut fetched, end * end / width)..fetched);
        match end - first {
            1 => add_tile::<S, V, 1>(centred, matrix, first, &mut ahead, &mut forms),
            2 => add_tile::<S, V, 2>(centred, matrix, first, &mut ahead, &mut forms),
            3 => add_tile::<S, V, 3>(centred, matrix, first, &mut ahead, &mut forms),
            _ => add_tile::<S, V, TILE>(centred, matrix, first, &mut ahead, &mut forms),
        }
    }
    for (v, form) in forms.into_iter().enumerate() {
        store::<S>(form, out, at + v * lanes);
    }
}

/// Adds the terms of `N` columns from `first` on, and prefetches some columns from a row on.
#[inline(always)]
fn add_tile<S: Simd, const V: usize, const N: usize>(
    centred: &[[S::f64s; V]],
    matrix: &[f64],
    first: usize,
    (x, at, columns): &mut (&Columns, usize, std::ops::Range<usize>),
    forms: &mut [S::f64s; V],
) {
    let mut sums = [[splat(forms[0].token(), 0.0); V]; N];
    for (k, column) in centred[..first + N].iter().enumerate() {
        if k == first {
            for sum in sums.as_flattened_mut() {
                *sum += *sum;
            }
        }
        for (sums, &entry) in sums.iter_mut().zip(&matrix[k * centred.len() + first..][..N]) {
            for v in 0..V {
                sums[v] = column[v].mul_add(entry, sums[v]);
            }
        }
        if let Some(ahead) = columns.next().and_then(|j| x.ahead_for(j, Turn::Quadratic)) {
            (0..V).for_each(|v| prefetch_far(ahead.wrapping_add(*at + v * S::f64s::LEN)));
        }
    }
    for (own, sums) in centred[first..].iter().zip(sums) {
        for v in 0..V {
            forms[v] = own[v].mul_add(sums[v], forms[v]);
        }
    }
}
