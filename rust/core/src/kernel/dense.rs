//! Products of vectors with dense columns and with each other.

use fearless_simd::prelude::*;

use super::gram::{Precision, TILE, Tiled};
use super::{Columns, LANES, load, load_raw, splat, store_raw, vectors};

/// Rows from `first` on, each with a value and a weight.
pub struct Weighted<'a> {
    pub first: usize,
    /// Whether [`super::combine::stage`] has put them in the panel.
    pub staged: bool,
    pub vector: &'a [f64],
    pub weights: &'a [f64],
}

/// Where scaled columns go: room for the weights' roots, the panel's values, and the cells of one column there.
type Scaled<'a> = (&'a mut [f64], &'a mut [f64], usize);

/// `PACKED` rows go to each cell of the panel: none, one exactly, or two roughly. Staged rows are overwritten only
/// after they have been read.
#[inline(always)]
fn dot_columns<S: Simd, const N: usize, const PACKED: usize, const STAGED: bool>(
    simd: S,
    x: &Columns,
    first: usize,
    rows: &Weighted,
    sums: &mut [f64],
    (roots, out, stride): Scaled,
) {
    let len = rows.vector.len();
    let lanes = S::f64s::LEN;
    assert!(len.is_multiple_of(LANES));
    assert!(PACKED == 0 || len <= rows.weights.len().min(roots.len()).min(PACKED * stride));
    assert!(PACKED == 0 || (first + TILE) * len.max(stride) <= out.len());
    let panel = out.as_mut_ptr();
    let mut columns = [std::ptr::null(); N];
    let mut shifts = [0.0; N];
    for k in 0..N {
        if STAGED {
            columns[k] = panel.wrapping_add(first * len + k * lanes).cast_const();
        } else {
            columns[k] = x.raw(first + k)[rows.first..][..len].as_ptr();
            shifts[k] = x.shifts[first + k];
        }
    }
    let prefetcher = x.prefetcher.share::<2>(len, N, rows.vector.as_ptr());
    let mut dots = [splat(simd, 0.0); N];
    for at in vectors::<S>(len) {
        prefetcher.fetch(at);
        // SAFETY: each column has `len` values, and the assertions cover the other slices.
        unsafe {
            let v = load_raw(simd, rows.vector.as_ptr().add(at));
            // The first columns take the roots, whose slow unit then works beside the others.
            if PACKED > 0 && first == 0 {
                store_raw::<S>(load_raw(simd, rows.weights.as_ptr().add(at)).sqrt(), roots.as_mut_ptr().add(at));
            }
            let root = if PACKED > 0 { load_raw(simd, roots.as_ptr().add(at)) } else { v };
            for k in 0..N {
                let centred = if STAGED {
                    load_raw(simd, columns[k].add(TILE * at))
                } else {
                    load_raw(simd, columns[k].add(at)) - shifts[k]
                };
                dots[k] = centred.mul_add(v, dots[k]);
                let scaled = centred * root;
                let column = panel.wrapping_add(first * stride + k * lanes);
                if PACKED == 1 {
                    store_raw::<S>(scaled, column.add(TILE * at));
                } else if PACKED == 2 {
                    let singles = scaled.narrow(scaled);
                    let to = column.cast::<f32>().add(TILE * at - (TILE - 1) * (at & lanes));
                    std::ptr::copy_nonoverlapping(singles.as_slice().as_ptr(), to, lanes);
                }
            }
        }
    }
    for (sum, dot) in sums[first..].iter_mut().zip(dots) {
        *sum += dot.reduce_sum();
    }
}

#[inline(always)]
fn dot_all<S: Simd, const PACKED: usize, const STAGED: bool>(
    simd: S,
    x: &Columns,
    rows: &Weighted,
    sums: &mut [f64],
    (roots, out, stride): Scaled,
) {
    for first in (0..x.width()).step_by(TILE) {
        match x.width() - first {
            1 => dot_columns::<S, 1, PACKED, STAGED>(simd, x, first, rows, sums, (roots, out, stride)),
            2 => dot_columns::<S, 2, PACKED, STAGED>(simd, x, first, rows, sums, (roots, out, stride)),
            3 => dot_columns::<S, 3, PACKED, STAGED>(simd, x, first, rows, sums, (roots, out, stride)),
            _ => dot_columns::<S, 4, PACKED, STAGED>(simd, x, first, rows, sums, (roots, out, stride)),
        }
    }
}

kernel! {
    /// `sums += X' vector`.
    pub fn dots(simd, x: &Columns, vector: &[f64], sums: &mut [f64]) {
        let rows = Weighted { first: 0, staged: false, vector: &vector[..x.rows()], weights: &[] };
        dot_all::<S, 0, false>(simd, x, &rows, sums, (&mut [], &mut [], 0));
    }
}

kernel! {
    /// [`dots`] for some rows, which also go to the panel, each times the root of its weight.
    pub fn dots_and_scale(
        simd,
        x: &Columns,
        rows: &Weighted,
        sums: &mut [f64],
        panel: &mut Tiled,
        precision: Precision,
    ) {
        panel.resize(rows.vector.len(), precision);
        let scaled = (&mut panel.roots[..], &mut panel.values[..], panel.rows);
        match (precision, rows.staged) {
            (Precision::Exact, false) => dot_all::<S, 1, false>(simd, x, rows, sums, scaled),
            (Precision::Exact, true) => dot_all::<S, 1, true>(simd, x, rows, sums, scaled),
            (Precision::Rough, false) => dot_all::<S, 2, false>(simd, x, rows, sums, scaled),
            (Precision::Rough, true) => dot_all::<S, 2, true>(simd, x, rows, sums, scaled),
        }
        panel.clear_padding::<S>(rows.vector.len());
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
    /// `to += a * b`, for slices of any one length.
    pub fn add_products(_simd, to: &mut [f64], a: &[f64], b: &[f64]) {
        for ((to, a), b) in to.iter_mut().zip(a).zip(b) {
            *to += a * b;
        }
    }
}

/// A row-major matrix that is added to.
pub struct Target<'a> {
    pub values: &'a mut [f64],
    pub stride: usize,
}

kernel! {
    /// `out = 1 - values` on the first `len` rows, and zero in the padding.
    pub fn complement(_simd, values: &[f64], out: &mut [f64], len: usize) {
        for (i, (out, value)) in out.iter_mut().zip(values).enumerate() {
            *out = if i < len { 1.0 - value } else { 0.0 };
        }
    }
}
