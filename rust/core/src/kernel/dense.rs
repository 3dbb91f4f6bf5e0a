//! Products of a panel with a vector, and moves between its column and row layouts.

use fearless_simd::prelude::*;

use super::{LANES, Panel, load, load_raw, padded, splat, store, store_raw, transposed, vectors};

/// `out[at..] = panel * coefficients` for `N` vectors of rows, which stay in registers across the columns.
#[inline(always)]
fn combine_rows<S: Simd, const N: usize>(simd: S, panel: &Panel, coefficients: &[f64], at: usize, out: &mut [f64]) {
    let (lanes, values) = (S::f64s::LEN, panel.values.as_ptr());
    assert!(at + N * lanes <= panel.rows && coefficients.len() <= panel.columns);
    let mut sums = [splat(simd, 0.0); N];
    for (j, &coefficient) in coefficients.iter().enumerate() {
        for (k, sum) in sums.iter_mut().enumerate() {
            // SAFETY: the assertion keeps the rows and the column inside the panel.
            *sum = unsafe { load_raw(simd, values.add(j * panel.stride + at + k * lanes)) }.mul_add(coefficient, *sum);
        }
    }
    for (k, sum) in sums.into_iter().enumerate() {
        store::<S>(sum, out, at + k * lanes);
    }
}

kernel! {
    /// `out = panel * coefficients`, over as many leading columns as there are coefficients.
    pub fn combine(simd, panel: &Panel, coefficients: &[f64], out: &mut [f64]) {
        let wide = 8 * S::f64s::LEN;
        let whole = panel.rows / wide * wide;
        for at in (0..whole).step_by(wide) {
            combine_rows::<S, 8>(simd, panel, coefficients, at, out);
        }
        for at in vectors::<S>(panel.rows - whole) {
            combine_rows::<S, 1>(simd, panel, coefficients, whole + at, out);
        }
    }
}

#[inline(always)]
fn dot_columns<S: Simd, const N: usize>(simd: S, panel: &Panel, first: usize, vector: &[f64], sums: &mut [f64]) {
    assert!(first + N <= panel.columns && panel.rows <= vector.len());
    let mut dots = [splat(simd, 0.0); N];
    let values = panel.values.as_ptr();
    for at in vectors::<S>(panel.rows) {
        // SAFETY: the assertion keeps the rows inside the vector, and the rows and columns inside the panel.
        unsafe {
            let v = load_raw(simd, vector.as_ptr().add(at));
            for (k, dot) in dots.iter_mut().enumerate() {
                *dot = load_raw(simd, values.add((first + k) * panel.stride + at)).mul_add(v, *dot);
            }
        }
    }
    for (sum, dot) in sums[first..].iter_mut().zip(dots) {
        *sum += dot.reduce_sum();
    }
}

kernel! {
    /// `sums += panel' * vector`.
    pub fn dots(simd, panel: &Panel, vector: &[f64], sums: &mut [f64]) {
        let mut first = 0;
        while first < panel.columns {
            first += match panel.columns - first {
                8.. => { dot_columns::<S, 8>(simd, panel, first, vector, sums); 8 }
                4.. => { dot_columns::<S, 4>(simd, panel, first, vector, sums); 4 }
                2.. => { dot_columns::<S, 2>(simd, panel, first, vector, sums); 2 }
                _ => { dot_columns::<S, 1>(simd, panel, first, vector, sums); 1 }
            };
        }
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
    /// Multiplies each row by the square root of its weight, in place.
    pub fn scale_by_root(simd, panel: &mut Panel, weight: &[f64]) {
        assert!(panel.rows <= weight.len());
        let values = panel.values.as_mut_ptr();
        for at in vectors::<S>(panel.rows) {
            let root = load(simd, weight, at).sqrt();
            for j in 0..panel.columns {
                // SAFETY: the rows and the column are the panel's own.
                unsafe {
                    let place = values.add(j * panel.stride + at);
                    store_raw::<S>(load_raw(simd, place) * root, place);
                }
            }
        }
    }
}

kernel! {
    /// Writes the panel row by row, each row times its weight and padded with zeros.
    pub fn weighted_rows(simd, panel: &Panel, weight: &[f64], rows: &mut [f64]) {
        let width = padded(panel.columns);
        for at in vectors::<S>(panel.rows) {
            let w = load(simd, weight, at);
            for first in vectors::<S>(width) {
                let mut square = [splat(simd, 0.0); LANES];
                for (k, vector) in square.iter_mut().enumerate().take(S::f64s::LEN) {
                    if first + k < panel.columns {
                        *vector = load(simd, &panel.values, (first + k) * panel.stride + at) * w;
                    }
                }
                for (k, row) in transposed::<S>(square).into_iter().enumerate().take(S::f64s::LEN) {
                    store::<S>(row, rows, (at + k) * width + first);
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
    /// Adds row `i` of `rows`, times `factors[i]` if given, to the start of the target's row `slots[i]`.
    pub fn scatter_rows(simd, rows: &[f64], width: usize, slots: &[u32], factors: Option<&[f64]>, target: Target) {
        for (i, (row, &slot)) in rows.chunks_exact(width.max(1)).zip(slots).enumerate() {
            let factor = match factors {
                Some(factors) => factors[i],
                None => 1.0,
            };
            let to = &mut target.values[slot as usize * target.stride..][..width];
            for (to, from) in to.chunks_exact_mut(S::f64s::LEN).zip(row.chunks_exact(S::f64s::LEN)) {
                load(simd, from, 0).mul_add(factor, load(simd, to, 0)).store_slice(to);
            }
        }
    }
}

kernel! {
    /// Moves the values whose bits are set in `keep` to the front.
    pub fn compact(simd, values: &mut [f64], keep: &[u64]) {
        let mut kept = 0;
        for at in vectors::<S>(values.len()) {
            let bits = keep[at / 64] >> (at % 64) & ((1 << S::f64s::LEN) - 1);
            store::<S>(load(simd, values, at).compress(S::mask64s::from_bitmask(simd, bits)), values, kept);
            kept += bits.count_ones() as usize;
        }
    }
}

kernel! {
    /// Takes each column's shift from its first `len` rows.
    pub fn subtract(simd, panel: &mut Panel, shifts: &[f64], len: usize) {
        for (j, &shift) in shifts.iter().enumerate() {
            for vector in panel.column_mut(j).chunks_exact_mut(S::f64s::LEN) {
                (load(simd, vector, 0) - shift).store_slice(vector);
            }
        }
        panel.truncate(len);
    }
}
