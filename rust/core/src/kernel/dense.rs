//! Products of dense columns with a vector, and moves between their column and row layouts.

use fearless_simd::prelude::*;

use super::columns::prefetch;
use super::{Columns, LANES, Panel, Turn, load, load_raw, padded, splat, store, store_raw, transposed, vectors};

/// `out[at..] = X b` for `N` vectors of rows, which stay in registers across the columns.
#[inline(always)]
fn combine_rows<S: Simd, const N: usize>(simd: S, x: &Columns, coefficients: &[f64], at: usize, out: &mut [f64]) {
    let lanes = S::f64s::LEN;
    let mut sums = [splat(simd, 0.0); N];
    for (j, (&coefficient, &shift)) in coefficients.iter().zip(x.shifts).enumerate() {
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

kernel! {
    /// `out = X b`, over as many leading columns as there are coefficients.
    pub fn combine(simd, x: &Columns, coefficients: &[f64], out: &mut [f64]) {
        let mut at = 0;
        while at < x.rows() {
            at += S::f64s::LEN * match (x.rows() - at) / S::f64s::LEN {
                8.. => { combine_rows::<S, 8>(simd, x, coefficients, at, out); 8 }
                4.. => { combine_rows::<S, 4>(simd, x, coefficients, at, out); 4 }
                _ => { combine_rows::<S, 1>(simd, x, coefficients, at, out); 1 }
            };
        }
    }
}

/// What [`dots`] also writes, if asked: the columns with each row times its root weight.
pub struct Scaled<'a> {
    pub roots: &'a [f64],
    pub panel: &'a mut Panel,
}

#[inline(always)]
fn dot_columns<S: Simd, const N: usize, const SCALE: bool>(
    simd: S,
    x: &Columns,
    first: usize,
    vector: &[f64],
    sums: &mut [f64],
    (roots, out, stride): (&[f64], &mut [f64], usize),
) {
    let (rows, mut columns, mut shifts) = (x.rows(), [vector.as_ptr(); N], [splat(simd, 0.0); N]);
    assert!(rows <= vector.len() && (!SCALE || rows <= roots.len() && (first + N - 1) * stride + rows <= out.len()));
    let mut ahead = [vector.as_ptr(); N];
    for k in 0..N {
        (columns[k], shifts[k]) = (x.raw(first + k).as_ptr(), splat(simd, x.shifts[first + k]));
        ahead[k] = x.ahead_for(first + k, Turn::Dots).unwrap_or(ahead[k]);
    }
    let mut dots = [splat(simd, 0.0); N];
    for at in vectors::<S>(rows) {
        // SAFETY: `raw` gives `rows` values, and the assertion covers the other slices.
        unsafe {
            let v = load_raw(simd, vector.as_ptr().add(at));
            let root = if SCALE { load_raw(simd, roots.as_ptr().add(at)) } else { v };
            for k in 0..N {
                let centred = load_raw(simd, columns[k].add(at)) - shifts[k];
                dots[k] = centred.mul_add(v, dots[k]);
                if SCALE {
                    store_raw::<S>(centred * root, out.as_mut_ptr().add((first + k) * stride + at));
                }
                if k % 2 == 1 {
                    prefetch(ahead[k].wrapping_add(at));
                }
            }
        }
    }
    for (sum, dot) in sums[first..].iter_mut().zip(dots) {
        *sum += dot.reduce_sum();
    }
}

#[inline(always)]
fn dot_all<S: Simd, const SCALE: bool>(
    simd: S,
    x: &Columns,
    v: &[f64],
    sums: &mut [f64],
    roots: &[f64],
    out: &mut [f64],
    stride: usize,
) {
    for first in (0..x.width()).step_by(4) {
        match x.width() - first {
            1 => dot_columns::<S, 1, SCALE>(simd, x, first, v, sums, (roots, out, stride)),
            2 => dot_columns::<S, 2, SCALE>(simd, x, first, v, sums, (roots, out, stride)),
            3 => dot_columns::<S, 3, SCALE>(simd, x, first, v, sums, (roots, out, stride)),
            _ => dot_columns::<S, 4, SCALE>(simd, x, first, v, sums, (roots, out, stride)),
        }
    }
}

kernel! {
    /// `sums += X' vector`.
    pub fn dots(simd, x: &Columns, vector: &[f64], sums: &mut [f64], scaled: Option<Scaled>) {
        match scaled {
            Some(Scaled { roots, panel }) => {
                panel.resize(x.rows());
                dot_all::<S, true>(simd, x, vector, sums, roots, &mut panel.values, panel.stride);
            }
            None => dot_all::<S, false>(simd, x, vector, sums, &[], &mut [], 0),
        }
    }
}

kernel! {
    pub fn square_roots(simd, values: &[f64], out: &mut [f64]) {
        for at in vectors::<S>(values.len()) {
            store::<S>(load(simd, values, at).sqrt(), out, at);
        }
    }
}

kernel! {
    pub fn sum(simd, values: &[f64]) -> f64 {
        let mut sum = splat(simd, 0.0);
        for vector in values.chunks_exact(S::f64s::LEN) {
            sum += load(simd, vector, 0);
        }
        sum.reduce_sum()
    }
}

kernel! {
    /// The dot product of two slices of any one length.
    pub fn dot(simd, a: &[f64], b: &[f64]) -> f64 {
        let step = 4 * S::f64s::LEN;
        let whole = a.len() / step * step;
        let mut sums = [splat(simd, 0.0); 4];
        for at in (0..whole).step_by(step) {
            for (k, sum) in sums.iter_mut().enumerate() {
                let at = at + k * S::f64s::LEN;
                *sum = load(simd, a, at).mul_add(load(simd, b, at), *sum);
            }
        }
        let mut sum = ((sums[0] + sums[1]) + (sums[2] + sums[3])).reduce_sum();
        for (a, b) in a[whole..].iter().zip(&b[whole..]) {
            sum += a * b;
        }
        sum
    }
}

kernel! {
    /// `to += factor * from`, for slices of any one length.
    pub fn add_multiple(_simd, to: &mut [f64], factor: f64, from: &[f64]) {
        for (to, from) in to.iter_mut().zip(from) {
            *to += factor * from;
        }
    }
}

kernel! {
    /// `to += a * (b - shift)`, for slices of any one length.
    pub fn add_products(_simd, to: &mut [f64], a: &[f64], b: &[f64], shift: f64) {
        for ((to, a), b) in to.iter_mut().zip(a).zip(b) {
            *to += a * (b - shift);
        }
    }
}

kernel! {
    /// Writes the columns row by row, each row times its weight and padded with zeros.
    pub fn weighted_rows(simd, x: &Columns, weight: &[f64], rows: &mut [f64]) {
        let (width, len) = (padded(x.width()), x.rows());
        assert!(len <= weight.len() && len * width <= rows.len());
        for first in vectors::<S>(width) {
            let live = x.width().saturating_sub(first).min(S::f64s::LEN);
            let (mut columns, mut ahead, mut shifts) = ([weight.as_ptr(); LANES], [weight.as_ptr(); LANES], [0.0; LANES]);
            for k in 0..live {
                (columns[k], shifts[k]) = (x.raw(first + k).as_ptr(), x.shifts[first + k]);
                ahead[k] = x.ahead_for(first + k, Turn::Rows).unwrap_or(ahead[k]);
            }
            for at in vectors::<S>(len) {
                // SAFETY: `raw` gives `len` values, and the assertion covers the other slices.
                unsafe {
                    let (w, mut square) = (load_raw(simd, weight.as_ptr().add(at)), [splat(simd, 0.0); LANES]);
                    for k in 0..S::f64s::LEN {
                        if k < live {
                            square[k] = (load_raw(simd, columns[k].add(at)) - shifts[k]) * w;
                        }
                        if k % 2 == 1 {
                            prefetch(ahead[k].wrapping_add(at));
                        }
                    }
                    for (k, &row) in transposed::<S>(square)[..S::f64s::LEN].iter().enumerate() {
                        store_raw::<S>(row, rows.as_mut_ptr().add((at + k) * width + first));
                    }
                }
            }
        }
    }
}

/// A row-major matrix that is added to.
pub struct Target<'a> {
    pub values: &'a mut [f64],
    pub stride: usize,
}

kernel! {
    /// Moves the values whose bits are set in `keep` to the front: those of `source` if given, and otherwise its own.
    pub fn compact(simd, source: Option<&[f64]>, values: &mut [f64], keep: &[u64]) {
        let mut kept = 0;
        for at in vectors::<S>(values.len()) {
            let bits = keep[at / 64] >> (at % 64) & ((1 << S::f64s::LEN) - 1);
            let vector = load(simd, source.unwrap_or(values), at);
            store::<S>(vector.compress(S::mask64s::from_bitmask(simd, bits)), values, kept);
            kept += bits.count_ones() as usize;
        }
    }
}

kernel! {
    /// `out = 1 - values` on the first `len` rows, and zero in the padding.
    pub fn complement(_simd, values: &[f64], out: &mut [f64], len: usize) {
        for (i, (out, value)) in out.iter_mut().zip(values).enumerate() {
            *out = if i < len { 1.0 - value } else { 0.0 };
        }
    }
}
