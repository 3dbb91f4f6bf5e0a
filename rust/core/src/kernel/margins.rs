//! Sums over whole columns, one or a few at a time, and a comparison of two vectors of weights.

use fearless_simd::prelude::*;

use super::{load, splat, store, vectors};

kernel! {
    /// `x'v`, `x'w` and `x'Wx`, for `x = values - shift`.
    pub fn shifted_margins(simd, values: &[f64], shift: f64, v: &[f64], w: &[f64]) -> [f64; 3] {
        let lanes = S::f64s::LEN;
        let mut sums = [splat(simd, 0.0); 3];
        for ((values, v), w) in values.chunks_exact(lanes).zip(v.chunks_exact(lanes)).zip(w.chunks_exact(lanes)) {
            let x = load(simd, values, 0) - shift;
            let weighted = x * load(simd, w, 0);
            sums[0] = x.mul_add(load(simd, v, 0), sums[0]);
            sums[1] += weighted;
            sums[2] = x.mul_add(weighted, sums[2]);
        }
        [sums[0].reduce_sum(), sums[1].reduce_sum(), sums[2].reduce_sum()]
    }
}

kernel! {
    /// The greatest `above / below` of numbers that are not negative, leaving out `0 / 0`.
    pub fn greatest_ratio(simd, above: &[f64], below: &[f64]) -> f64 {
        let mut greatest = splat(simd, 0.0);
        for at in vectors::<S>(above.len()) {
            let ratio = load(simd, above, at) / load(simd, below, at).abs();
            greatest = ratio.simd_gt(greatest).select(ratio, greatest);
        }
        greatest.as_slice().iter().copied().fold(0.0, f64::max)
    }
}

kernel! {
    /// `to += factor * w * x`, for slices of any one length.
    pub fn add_weighted(_simd, to: &mut [f64], factor: f64, w: &[f64], x: &[f64]) {
        for ((to, w), x) in to.iter_mut().zip(w).zip(x) {
            *to += factor * w * x;
        }
    }
}

/// Adds the lower triangle of `X'WX`, row by row in a square, for a few columns that each come with their shift.
pub fn add_small_gram(columns: &[(&[f64], f64)], w: &[f64], gram: &mut [f64]) {
    let mut weighted = vec![0.0; w.len()];
    for (i, &(values, shift)) in columns.iter().enumerate() {
        for ((weighted, w), x) in weighted.iter_mut().zip(w).zip(values) {
            *weighted = w * (x - shift);
        }
        for (entry, &(values, shift)) in gram[i * columns.len()..].iter_mut().zip(&columns[..=i]) {
            *entry += shifted_margins(values, shift, &weighted, w)[0];
        }
    }
}

/// The columns that [`add_four`] and [`dot_four`] take. They read that many streams from memory at once.
pub const FOUR: usize = 4;

kernel! {
    /// `out += sum(factors[k] * columns[k])`.
    pub fn add_four(simd, columns: [&[f64]; FOUR], factors: [f64; FOUR], out: &mut [f64]) {
        let [a, b, c, d] = columns.map(|column| &column[..out.len()]);
        for at in vectors::<S>(out.len()) {
            let first = load(simd, a, at).mul_add(factors[0], load(simd, b, at) * factors[1]);
            let second = load(simd, c, at).mul_add(factors[2], load(simd, d, at) * factors[3]);
            store::<S>(load(simd, out, at) + (first + second), out, at);
        }
    }
}

kernel! {
    /// The product of each column with a vector.
    pub fn dot_four(simd, columns: [&[f64]; FOUR], vector: &[f64]) -> [f64; FOUR] {
        let [a, b, c, d] = columns.map(|column| &column[..vector.len()]);
        let mut sums = [splat(simd, 0.0); FOUR];
        for at in vectors::<S>(vector.len()) {
            let v = load(simd, vector, at);
            sums[0] = load(simd, a, at).mul_add(v, sums[0]);
            sums[1] = load(simd, b, at).mul_add(v, sums[1]);
            sums[2] = load(simd, c, at).mul_add(v, sums[2]);
            sums[3] = load(simd, d, at).mul_add(v, sums[3]);
        }
        [sums[0].reduce_sum(), sums[1].reduce_sum(), sums[2].reduce_sum(), sums[3].reduce_sum()]
    }
}
