//! Row arithmetic for a response with several levels. See [`crate::family::levels`] for what a row's margins are.
//!
//! A panel has a column for each margin or linear predictor. `levels` holds each row's level as a number. A margin of
//! plus infinity takes no part: it gets no score and no curvature.

use fearless_simd::prelude::*;

use super::link::{Link, Totals, tails};
use super::math::{exp, ln, ln_1p_unit};
use super::{Panel, load, splat, store, vectors};

/// Both links have tails of exactly zero long before this margin, and its square is still finite.
const REMOTE_MARGIN: f64 = 1e100;

kernel! {
    /// Replaces each row's linear predictors by `exp(eta) / sum(exp(eta))`, and writes `ln(sum(exp(eta)))`. A predictor
    /// of minus infinity gets zero, and a NaN spreads over its row.
    pub fn softmax(simd, predictors: &mut Panel, ln_totals: &mut [f64]) {
        for at in vectors::<S>(predictors.rows) {
            let mut largest = splat(simd, f64::NEG_INFINITY);
            for k in 0..predictors.columns {
                largest = largest.max(load(simd, predictors.column(k), at));
            }
            let mut total = splat(simd, 0.0);
            for k in 0..predictors.columns {
                let odds = exp(simd, load(simd, predictors.column(k), at) - largest);
                store::<S>(odds, predictors.column_mut(k), at);
                total += odds;
            }
            let share = splat(simd, 1.0) / total;
            for k in 0..predictors.columns {
                store::<S>(load(simd, predictors.column(k), at) * share, predictors.column_mut(k), at);
            }
            store::<S>(total.is_nan().select(total, largest + ln(simd, total)), ln_totals, at);
        }
    }
}

kernel! {
    /// Turns the linear predictor of each level into the margin of the row's own level over it.
    pub fn margins_over_levels(simd, levels: &[f64], predictors: &mut Panel) {
        for at in vectors::<S>(predictors.rows) {
            let level = load(simd, levels, at);
            let mut observed_eta = splat(simd, 0.0);
            for k in 0..predictors.columns {
                observed_eta = level.simd_eq(k as f64).select(load(simd, predictors.column(k), at), observed_eta);
            }
            for k in 0..predictors.columns {
                store::<S>(observed_eta - load(simd, predictors.column(k), at), predictors.column_mut(k), at);
            }
        }
    }
}

kernel! {
    /// The transpose of [`margins_over_levels`], without the baseline: column `k` of `out` is for level `k + 1`.
    pub fn sums_by_level(simd, levels: &[f64], by_margin: &Panel, out: &mut Panel) {
        for at in vectors::<S>(by_margin.rows) {
            let level = load(simd, levels, at);
            let mut total = splat(simd, 0.0);
            for k in 0..by_margin.columns {
                total += load(simd, by_margin.column(k), at);
            }
            for k in 1..by_margin.columns {
                let value = level.simd_eq(k as f64).select(total, -load(simd, by_margin.column(k), at));
                store::<S>(value, out.column_mut(k - 1), at);
            }
        }
    }
}

kernel! {
    /// Puts `value` in the rows that are at `level`.
    pub fn fill_at_level(simd, levels: &[f64], level: usize, value: f64, out: &mut [f64]) {
        for at in vectors::<S>(out.len()) {
            let is_at_level = load(simd, levels, at).simd_eq(level as f64);
            store::<S>(is_at_level.select(splat(simd, value), load(simd, out, at)), out, at);
        }
    }
}

/// `sign / weight`, or zero where there is no weight.
#[inline(always)]
fn over_weight<S: Simd>(simd: S, sign: f64, weight: S::f64s) -> S::f64s {
    weight.simd_gt(0.0).select(splat(simd, sign) / weight, splat(simd, 0.0))
}

kernel! {
    /// For the log-likelihood `-w ln(1 + sum(exp(-m)))`: the scores `s = w p`, where `p` holds the probabilities of the
    /// other levels, and the factor `-1 / w`. The information is `diag(s) + factor s s'`.
    pub fn multinomial_derivatives(
        simd,
        weights: &[f64],
        margins: &Panel,
        scores: &mut Panel,
        factors: &mut [f64],
    ) -> Totals {
        let mut log_likelihood = splat(simd, 0.0);
        let mut information = splat(simd, 0.0);
        for at in vectors::<S>(margins.rows) {
            // All odds are taken against the likeliest level, so none overflows.
            let mut least = splat(simd, 0.0);
            for k in 0..margins.columns {
                least = least.min(load(simd, margins.column(k), at));
            }
            let mut others = splat(simd, 0.0);
            for k in 0..margins.columns {
                let odds = exp(simd, least - load(simd, margins.column(k), at));
                store::<S>(odds, scores.column_mut(k), at);
                others += odds;
            }
            let total = others + exp(simd, least);
            let is_likely = least.simd_eq(0.0) & others.simd_le(1.0);
            let ln_total = is_likely.select(ln_1p_unit(simd, others), ln(simd, total));
            let weight = load(simd, weights, at);
            log_likelihood += weight * total.is_nan().select(total, least - ln_total);

            let share = splat(simd, 1.0) / total;
            for k in 0..margins.columns {
                let probability = load(simd, scores.column(k), at) * share;
                let score = weight * probability;
                information += score - score * probability;
                store::<S>(score, scores.column_mut(k), at);
            }
            store::<S>(over_weight(simd, -1.0, weight), factors, at);
        }
        Totals { log_likelihood: log_likelihood.reduce_sum(), weight: information.reduce_sum() }
    }
}

/// With `a <= b` the two margins, the row's probability is `F(a) - F(-b) = F(a) (1 - ratio)`. Both terms come from the
/// side on which they have all their digits, and their ratio from logarithms, so nothing underflows.
#[inline(always)]
fn ordinal_derivatives_for<S: Simd, const PROBIT: bool>(
    simd: S,
    weights: &[f64],
    margins: &Panel,
    scores: &mut Panel,
    diagonal: &mut Panel,
    factors: &mut [f64],
) -> Totals {
    let mut log_likelihood = splat(simd, 0.0);
    let mut information = splat(simd, 0.0);
    for at in vectors::<S>(margins.rows) {
        let upper = load(simd, margins.column(0), at);
        let lower = load(simd, margins.column(1), at);
        let is_ordered = (upper + lower).simd_gt(0.0);
        let upper_is_near = upper.simd_le(lower);
        let near = upper.min(lower).min(REMOTE_MARGIN);
        let far = upper.max(lower).min(REMOTE_MARGIN).abs();

        let near_decay = exp(simd, if PROBIT { near * near * -0.5 } else { -near.abs() });
        let far_decay = exp(simd, if PROBIT { far * far * -0.5 } else { -far });
        let (likely, rare) = tails::<S, PROBIT>(simd, near.abs(), near_decay);
        let (within, beyond) = tails::<S, PROBIT>(simd, far, far_decay);
        let is_inside = near.simd_ge(0.0);
        let ln_near = is_inside.select(likely.ln_mass, rare.ln_mass);
        let ratio = exp(simd, (beyond.ln_mass - ln_near).min(0.0));
        let rest = -ratio + 1.0;
        let gain = splat(simd, 1.0) / rest;
        let ln_rest = ratio.simd_le(0.5).select(-ln_1p_unit(simd, ratio * gain), ln(simd, rest));
        let is_possible = is_ordered & rest.simd_gt(0.0);
        let weight = load(simd, weights, at);
        log_likelihood += is_possible.select(weight * (ln_near + ln_rest), splat(simd, f64::NEG_INFINITY));

        // The scores are `w f(m) / P`, and the diagonal is `-w f'(m) / P`.
        let near_slope = is_inside.select(likely.hazard, rare.hazard) * gain;
        let far_slope = beyond.hazard * ratio * gain;
        let near_score = weight * near_slope;
        let far_score = weight * far_slope;
        let near_diagonal = near_score * if PROBIT { near } else { (likely.mass - rare.mass).copysign(near) };
        let far_diagonal = far_score * if PROBIT { far } else { within.mass - beyond.mass };
        information += near_diagonal + far_diagonal + (near_score - far_score) * (near_slope - far_slope);

        store::<S>(upper_is_near.select(near_score, far_score), scores.column_mut(0), at);
        store::<S>(upper_is_near.select(far_score, near_score), scores.column_mut(1), at);
        store::<S>(upper_is_near.select(near_diagonal, far_diagonal), diagonal.column_mut(0), at);
        store::<S>(upper_is_near.select(far_diagonal, near_diagonal), diagonal.column_mut(1), at);
        store::<S>(over_weight(simd, 1.0, weight), factors, at);
    }
    Totals { log_likelihood: log_likelihood.reduce_sum(), weight: information.reduce_sum() }
}

kernel! {
    /// For the log-likelihood `w ln(F(m0) - F(-m1))` of a symmetric link: the scores `s`, and the parts of the observed
    /// information `diag(diagonal) + factor s s'`. It is minus infinity if some row's thresholds are out of order.
    pub fn ordinal_derivatives(
        simd,
        link: Link,
        weights: &[f64],
        margins: &Panel,
        scores: &mut Panel,
        diagonal: &mut Panel,
        factors: &mut [f64],
    ) -> Totals {
        if link == Link::Probit {
            ordinal_derivatives_for::<S, true>(simd, weights, margins, scores, diagonal, factors)
        } else {
            ordinal_derivatives_for::<S, false>(simd, weights, margins, scores, diagonal, factors)
        }
    }
}

/// For each row, the matrix `diag(diagonal) + factor vector vector'`.
#[derive(Clone, Copy)]
pub struct RowMatrices<'a> {
    pub diagonal: &'a Panel,
    pub vector: &'a Panel,
    pub factors: &'a [f64],
}

kernel! {
    /// `out = W values`, with each row's own matrix `W`.
    pub fn multiply_rows(simd, matrices: RowMatrices, values: &Panel, out: &mut Panel) {
        for at in vectors::<S>(values.rows) {
            let mut product = splat(simd, 0.0);
            for k in 0..values.columns {
                product += load(simd, matrices.vector.column(k), at) * load(simd, values.column(k), at);
            }
            product *= load(simd, matrices.factors, at);
            for k in 0..values.columns {
                let diagonal_term = load(simd, matrices.diagonal.column(k), at) * load(simd, values.column(k), at);
                store::<S>(diagonal_term + load(simd, matrices.vector.column(k), at) * product, out.column_mut(k), at);
            }
        }
    }
}

kernel! {
    /// Entry `(a, b)` of `J' W J`, where `J` is the map of [`margins_over_levels`] and the parts of `W` have been
    /// through [`sums_by_level`]. Its positive and its negative part go to `parts`; returns whether each has anything.
    pub fn weights_between_levels(
        simd,
        levels: &[f64],
        summed: RowMatrices,
        a: usize,
        b: usize,
        parts: [&mut [f64]; 2],
    ) -> [bool; 2] {
        let [positive, negative] = parts;
        let zero = splat(simd, 0.0);
        let mut highest = zero;
        let mut lowest = zero;
        for at in vectors::<S>(summed.vector.rows) {
            let level = load(simd, levels, at);
            let diagonal_a = load(simd, summed.diagonal.column(a), at);
            let diagonal_b = load(simd, summed.diagonal.column(b), at);
            let from_diagonal = if a == b {
                diagonal_a.abs()
            } else {
                level.simd_eq((a + 1) as f64).select(diagonal_b, level.simd_eq((b + 1) as f64).select(diagonal_a, zero))
            };
            let scaled = load(simd, summed.vector.column(a), at) * load(simd, summed.factors, at);
            let weight = scaled.mul_add(load(simd, summed.vector.column(b), at), from_diagonal);
            highest = highest.max(weight);
            lowest = lowest.min(weight);
            store::<S>(weight.max(zero), positive, at);
            store::<S>((-weight).max(zero), negative, at);
        }
        [highest.simd_gt(0.0).any_true(), lowest.simd_lt(0.0).any_true()]
    }
}
