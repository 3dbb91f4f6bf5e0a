//! Products of vectors with dense columns and with each other, and moves between their column and row layouts.

use fearless_simd::prelude::*;

use super::columns::prefetch;
use super::gram::{Precision, TILE, Tiled};
use super::{Columns, LANES, Turn, load, load_raw, padded, splat, store, store_raw, transposed, vectors};

/// What [`dots`] also writes, if asked: the columns with each row times its root weight, for [`super::gram`].
pub struct Scaled<'a> {
    pub weights: &'a [f64],
    /// Room for the weights' roots.
    pub roots: &'a mut [f64],
    pub panel: &'a mut Tiled,
}

/// `PACKED` rows go to each cell of `out`: none, one exactly, or two roughly.
#[inline(always)]
fn dot_columns<S: Simd, const N: usize, const PACKED: usize>(
    simd: S,
    x: &Columns,
    first: usize,
    vector: &[f64],
    sums: &mut [f64],
    (weights, roots, out, stride): (&[f64], &mut [f64], &mut [f64], usize),
) {
    let (rows, mut columns, mut shifts) = (x.rows(), [vector.as_ptr(); N], [splat(simd, 0.0); N]);
    assert!(rows <= vector.len());
    assert!(
        PACKED == 0
            || rows <= weights.len().min(roots.len())
                && rows <= PACKED * stride
                && (first + TILE) * stride <= out.len()
    );
    let mut ahead = [vector.as_ptr(); N];
    for k in 0..N {
        (columns[k], shifts[k]) = (x.raw(first + k).as_ptr(), splat(simd, x.shifts[first + k]));
        ahead[k] = x.ahead_for(first + k, Turn::Dots).unwrap_or(ahead[k]);
    }
    let (mut dots, lanes) = ([splat(simd, 0.0); N], S::f64s::LEN);
    for at in vectors::<S>(rows) {
        // SAFETY: `raw` gives `rows` values, and the assertions cover the other slices.
        unsafe {
            let v = load_raw(simd, vector.as_ptr().add(at));
            // The first columns take the roots, whose slow unit then works beside the others.
            if PACKED > 0 && first == 0 {
                store_raw::<S>(load_raw(simd, weights.as_ptr().add(at)).sqrt(), roots.as_mut_ptr().add(at));
            }
            let root = if PACKED > 0 { load_raw(simd, roots.as_ptr().add(at)) } else { v };
            for k in 0..N {
                let centred = load_raw(simd, columns[k].add(at)) - shifts[k];
                dots[k] = centred.mul_add(v, dots[k]);
                let (scaled, column) = (centred * root, out.as_mut_ptr().wrapping_add(first * stride + k * lanes));
                if PACKED == 1 {
                    store_raw::<S>(scaled, column.add(TILE * at));
                } else if PACKED == 2 {
                    let singles = scaled.narrow(scaled);
                    let to = column.cast::<f32>().add(TILE * at - (TILE - 1) * (at & lanes));
                    std::ptr::copy_nonoverlapping(singles.as_slice().as_ptr(), to, lanes);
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
fn dot_all<S: Simd, const PACKED: usize>(
    simd: S,
    x: &Columns,
    v: &[f64],
    sums: &mut [f64],
    (weights, roots, out, stride): (&[f64], &mut [f64], &mut [f64], usize),
) {
    for first in (0..x.width()).step_by(TILE) {
        match x.width() - first {
            1 => dot_columns::<S, 1, PACKED>(simd, x, first, v, sums, (weights, roots, out, stride)),
            2 => dot_columns::<S, 2, PACKED>(simd, x, first, v, sums, (weights, roots, out, stride)),
            3 => dot_columns::<S, 3, PACKED>(simd, x, first, v, sums, (weights, roots, out, stride)),
            _ => dot_columns::<S, 4, PACKED>(simd, x, first, v, sums, (weights, roots, out, stride)),
        }
    }
}

kernel! {
    /// `sums += X' vector`.
    pub fn dots(simd, x: &Columns, vector: &[f64], sums: &mut [f64], scaled: Option<Scaled>) {
        let Some(Scaled { weights, roots, panel }) = scaled else { return dot_all::<S, 0>(simd, x, vector, sums, (&[], &mut [], &mut [], 0)) };
        panel.resize(x.rows());
        match panel.precision {
            Precision::Exact => dot_all::<S, 1>(simd, x, vector, sums, (weights, roots, &mut panel.values, panel.rows)),
            Precision::Rough => dot_all::<S, 2>(simd, x, vector, sums, (weights, roots, &mut panel.values, panel.rows)),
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
    /// `to += a * b`, for slices of any one length.
    pub fn add_products(_simd, to: &mut [f64], a: &[f64], b: &[f64]) {
        for ((to, a), b) in to.iter_mut().zip(a).zip(b) {
            *to += a * b;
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
        // This is the first to read the source, and would otherwise do little but wait for it.
        let ahead = source.map_or(values.as_ptr(), |source| source.as_ptr().wrapping_add(2 * source.len()));
        for at in vectors::<S>(values.len()) {
            prefetch(ahead.wrapping_add(at));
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
