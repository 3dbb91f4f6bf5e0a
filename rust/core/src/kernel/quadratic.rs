//! `x' M x` for each row of the dense columns.
//!
//! Plainly, each column is multiplied by its row of `M x`. The tricks:
//!
//! - A few vectors of rows are centred into a compact copy. The columns themselves often share their place in a page,
//!   and would then evict each other from the cache.
//! - Four rows of `M x` are summed at once for those vectors, in registers. Any odd rows are the first, which are short.
//! - Symmetry halves the work: only the lower triangle is used, with its diagonal halved, and the sum is doubled.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::columns::prefetch_far;
use super::{Columns, Turn, load, splat, store};

const TILE: usize = 4;

/// The coefficients of a product with the same rows, and where that goes. Both are empty if none is wanted.
type Linear<'a> = (&'a [f64], &'a mut [f64]);

/// A block, the first row to prefetch of the next, and the columns that are due.
type Ahead<'a, 'b> = (&'a Columns<'b>, usize, Range<usize>);

kernel! {
    /// `matrix` is symmetric, with a row for each column. The same reading can give `X b`, exactly as `combine` does.
    pub fn quadratic_form(simd, x: &Columns, matrix: &[f64], out: &mut [f64], linear: Option<Linear>) {
        let (coefficients, eta) = linear.unwrap_or_default();
        let (mut at, mut room) = (0, Vec::with_capacity(4 * x.width()));
        while at < x.rows() {
            let linear = (coefficients, &mut *eta);
            at += S::f64s::LEN * match (x.rows() - at) / S::f64s::LEN {
                // Sixteen sums and their operands need 32 registers.
                4.. if S::f64s::LEN == 8 => { forms::<S, 4>(simd, x, matrix, &mut room, at, out, linear); 4 }
                2.. => { forms::<S, 2>(simd, x, matrix, &mut room, at, out, linear); 2 }
                _ => { forms::<S, 1>(simd, x, matrix, &mut room, at, out, linear); 1 }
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
    (coefficients, eta): Linear,
) {
    let (lanes, width, [mut sums, mut forms]) = (S::f64s::LEN, x.width(), [[splat(simd, 0.0); V]; 2]);
    room.resize(V * width, splat(simd, 0.0));
    let centred = room.as_chunks_mut::<V>().0;
    for (j, own) in centred.iter_mut().enumerate() {
        let (values, shift) = (&x.raw(j)[at..at + V * lanes], splat(simd, x.shifts[j]));
        let coefficient = coefficients.get(j).copied().unwrap_or(0.0);
        for v in 0..V {
            own[v] = load(simd, values, v * lanes) - shift;
            sums[v] = own[v].mul_add(coefficient, sums[v]);
        }
    }
    let mut ahead = (x, at, 0..0);
    match width % TILE {
        1 => add_tile::<S, V, 1>(centred, matrix, 0, &mut ahead, &mut forms),
        2 => add_tile::<S, V, 2>(centred, matrix, 0, &mut ahead, &mut forms),
        3 => add_tile::<S, V, 3>(centred, matrix, 0, &mut ahead, &mut forms),
        _ => {}
    }
    for first in (width % TILE..width).step_by(TILE) {
        // Each tile prefetches as many columns as its share of the work.
        ahead.2.end = (first + TILE).pow(2) / width;
        add_tile::<S, V, TILE>(centred, matrix, first, &mut ahead, &mut forms);
    }
    ahead.2.end = width;
    while !ahead.2.is_empty() {
        fetch_one::<S, V>(&mut ahead);
    }
    for v in 0..V {
        store::<S>(forms[v] + forms[v], out, at + v * lanes);
        if !eta.is_empty() {
            store::<S>(sums[v], eta, at + v * lanes);
        }
    }
}

/// Adds half the terms of `N` columns from `first` on.
#[inline(always)]
fn add_tile<S: Simd, const V: usize, const N: usize>(
    centred: &[[S::f64s; V]],
    matrix: &[f64],
    first: usize,
    ahead: &mut Ahead,
    forms: &mut [S::f64s; V],
) {
    let (mut sums, own) = ([[splat(forms[0].token(), 0.0); V]; N], &centred[first..][..N]);
    for (column, row) in centred[..first].iter().zip(matrix.chunks_exact(centred.len())) {
        for (sums, &entry) in sums.iter_mut().zip(&row[first..][..N]) {
            for v in 0..V {
                sums[v] = column[v].mul_add(entry, sums[v]);
            }
        }
        fetch_one::<S, V>(ahead);
    }
    let mut corner = [[0.0; N]; N];
    for (k, row) in corner.iter_mut().enumerate() {
        row.copy_from_slice(&matrix[(first + k) * centred.len() + first..][..N]);
        row[k] *= 0.5;
    }
    // Loops of fixed lengths unroll, which keeps the sums in registers.
    for (n, sums) in sums.into_iter().enumerate() {
        for (v, mut sum) in sums.into_iter().enumerate() {
            for k in 0..N {
                if k <= n {
                    sum = own[k][v].mul_add(corner[k][n], sum);
                }
            }
            forms[v] = own[n][v].mul_add(sum, forms[v]);
        }
    }
}

#[inline(always)]
fn fetch_one<S: Simd, const V: usize>((x, at, columns): &mut Ahead) {
    if let Some(ahead) = columns.next().and_then(|j| x.ahead_for(j, Turn::Quadratic)) {
        (0..V).for_each(|v| prefetch_far(ahead.wrapping_add(*at + v * S::f64s::LEN)));
    }
}
