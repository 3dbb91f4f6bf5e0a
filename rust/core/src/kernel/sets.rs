//! The arithmetic of matched sets. [`crate::family::conditional`] has the formulas.

use fearless_simd::prelude::*;

use super::gram::{Precision, TILE, Tiled};
use super::math::{exp, ln, ln_1p_unit};
use super::{LANES, load, splat, store, vectors};

/// Sets that each have one event and so many `controls`, a set in each lane.
pub struct Lanes<'a> {
    /// Each control less its set's event, by group of [`LANES`] sets, then by control, by column and by lane.
    pub differences: &'a [f64],
    pub controls: usize,
    /// One for each set. A lane without a set has the weight zero.
    pub weights: &'a [f64],
    /// One for each stored column. The first `width` are the design's, and an offset may follow.
    pub coefficients: &'a [f64],
    pub width: usize,
}

/// The weighted totals of some sets.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub log_likelihood: f64,
    /// The variances of the rows' outcomes.
    pub variance: f64,
}

kernel! {
    /// The softmax of each set. `scores` gets each set's score, by column and then by set. `deviations` gets
    /// `sqrt(weight p) (x - mean)` of each row, whose cross-products are the information. `room` has `2 LANES` values
    /// for each row of a set.
    pub fn softmax_sets(simd, sets: &Lanes, room: &mut [f64], scores: &mut [f64], deviations: &mut Tiled) -> Totals {
        let lanes = S::f64s::LEN;
        let count = sets.weights.len();
        let row_len = sets.coefficients.len() * LANES;
        let size = sets.controls + 1;
        deviations.resize(size * count, Precision::Exact);
        let (probabilities, roots) = room.as_chunks_mut::<LANES>().0[..2 * size].split_at_mut(size);
        let panel = &mut deviations.values[..];
        let zero = splat(simd, 0.0);
        let mut log_likelihood = zero;
        let mut variance = zero;

        for first in vectors::<S>(count) {
            let group = &sets.differences[first / LANES * sets.controls * row_len..][..sets.controls * row_len];
            let lane = first % LANES;
            let weight = load(simd, sets.weights, first);

            // The event comes last, with the linear predictor zero.
            store::<S>(zero, &mut probabilities[sets.controls], 0);
            let mut top = zero;
            for (control, place) in probabilities[..sets.controls].iter_mut().enumerate() {
                let row = group[control * row_len..][..row_len].as_chunks::<LANES>().0;
                let mut eta = zero;
                for (column, &coefficient) in row.iter().zip(sets.coefficients) {
                    eta = load(simd, column, lane).mul_add(coefficient, eta);
                }
                top = top.max(eta);
                store::<S>(eta, place, 0);
            }
            let mut total = zero;
            for place in probabilities.iter_mut() {
                let odds = exp(simd, load(simd, place, 0) - top);
                total += odds;
                store::<S>(odds, place, 0);
            }
            log_likelihood -= weight * (top + ln(simd, total));
            let scale = splat(simd, 1.0) / total;
            for (place, root) in probabilities.iter_mut().zip(roots.iter_mut()) {
                let probability = load(simd, place, 0) * scale;
                let weighted = weight * probability;
                variance = weighted.mul_add(splat(simd, 1.0) - probability, variance);
                store::<S>(probability, place, 0);
                store::<S>(weighted.sqrt(), root, 0);
            }

            for column in 0..sets.width {
                let from = column * LANES + lane;
                let mut mean = zero;
                for (control, probability) in probabilities[..sets.controls].iter().enumerate() {
                    mean = load(simd, group, from + control * row_len).mul_add(load(simd, probability, 0), mean);
                }
                store::<S>(-mean * weight, scores, column * count + first);
                let to = TILE * (column / TILE * size * count + first * size) + column % TILE * lanes;
                for (row, root) in roots.iter().enumerate() {
                    let x = if row < sets.controls { load(simd, group, from + row * row_len) } else { zero };
                    store::<S>((x - mean) * load(simd, root, 0), panel, to + TILE * lanes * row);
                }
            }
        }
        Totals { log_likelihood: log_likelihood.reduce_sum(), variance: variance.reduce_sum() }
    }
}

kernel! {
    /// `p = logistic(eta + shift)` and `q = 1 - p`, each with all its digits. Returns the sums of `p` and of `p q`.
    /// The padding of `eta` must be minus infinity.
    pub fn logistic_pairs(simd, eta: &[f64], shift: f64, p: &mut [f64], q: &mut [f64]) -> (f64, f64) {
        let mut mean = splat(simd, 0.0);
        let mut variance = splat(simd, 0.0);
        for at in vectors::<S>(eta.len()) {
            let shifted = load(simd, eta, at) + shift;
            let odds = exp(simd, -shifted.abs());
            let greater = splat(simd, 1.0) / (odds + 1.0);
            let lesser = odds * greater;
            let is_likely = shifted.simd_gt(0.0);
            let probability = is_likely.select(greater, lesser);
            store::<S>(probability, p, at);
            store::<S>(is_likely.select(lesser, greater), q, at);
            mean += probability;
            variance = greater.mul_add(lesser, variance);
        }
        (mean.reduce_sum(), variance.reduce_sum())
    }
}

kernel! {
    /// The sum of `ln logistic(sign (eta + shift))`. The padding is minus infinity in `eta`, and minus one in `signs`.
    pub fn sum_log_logistic(simd, eta: &[f64], shift: f64, signs: &[f64]) -> f64 {
        let mut sum = splat(simd, 0.0);
        for at in vectors::<S>(eta.len()) {
            let margin = (load(simd, eta, at) + shift) * load(simd, signs, at);
            sum += margin.min(splat(simd, 0.0)) - ln_1p_unit(simd, exp(simd, -margin.abs()));
        }
        sum.reduce_sum()
    }
}

/// One row in the recursion over a set with several events.
pub struct RecursionRow<'a> {
    /// Its centred columns, padded.
    pub x: &'a [f64],
    pub p: f64,
    pub q: f64,
    /// The variance of its outcome, given the set's number of events.
    pub variance: f64,
    /// For each count of earlier events `k`: what multiplies `F(k)` in the row's covariance with the earlier rows, and
    /// what multiplies `x` in the new `F(k)`.
    pub factors: &'a [[f64; 2]],
}

kernel! {
    /// Takes the `moments` `F(k)`, a padded vector for each `k`, past one row. Adds `x (variance x / 2 + c)'` to
    /// `half`, which has such a vector for each column, where `c` is the row's covariance with the earlier rows.
    pub fn advance_moments(simd, row: &RecursionRow, moments: &mut [f64], half: &mut [f64], width: usize) {
        let stride = row.x.len();
        for at in vectors::<S>(width) {
            let x = load(simd, row.x, at);
            let mut covariance = x * (row.variance / 2.0);
            let mut below = splat(simd, 0.0);
            for (k, &[of_moment, of_x]) in row.factors.iter().enumerate() {
                let moment = load(simd, moments, k * stride + at);
                covariance = moment.mul_add(of_moment, covariance);
                store::<S>(moment.mul_add(row.q, below.mul_add(row.p, x * of_x)), moments, k * stride + at);
                below = moment;
            }
            for (column, &x_value) in row.x[..width].iter().enumerate() {
                let sum = covariance.mul_add(x_value, load(simd, half, column * stride + at));
                store::<S>(sum, half, column * stride + at);
            }
        }
    }
}

kernel! {
    /// Raises each of `largest` to the absolute values in its column of some `rows`, which have no padding.
    pub fn raise_to_max_abs(_simd, largest: &mut [f64], rows: &[f64]) {
        for row in rows.chunks_exact(largest.len().max(1)) {
            for (largest, x) in largest.iter_mut().zip(row) {
                *largest = if x.abs() > *largest { x.abs() } else { *largest };
            }
        }
    }
}
