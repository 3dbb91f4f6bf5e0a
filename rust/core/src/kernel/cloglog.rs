//! The complementary log-log link, `p = 1 - exp(-u)` with `u = exp(eta)`.
//!
//! It has no symmetry to use. A failure is simple, with `ln(1 - p) = -u`. A success needs care where `u` is small and
//! `1 - exp(-u)` would cancel: there `p = u (1 - u s)`, with the series `s = 1/2! - u/3! + u^2/4! - ...`.

use fearless_simd::prelude::*;

use super::math::{exp, ln_1p_unit, polynomial};
use super::splat;

/// `exp(eta)` stays finite up to here, and the probability has long been one.
const MAX_ETA: f64 = 700.0;

/// The series `s`, highest power first. Below `u = ln 2` the next term is under 1e-17.
const SERIES: [f64; 15] = {
    let mut terms = [0.0; 15];
    let mut term = 0.5;
    let mut power = 0;
    while power < terms.len() {
        terms[terms.len() - 1 - power] = term;
        term /= -(power as f64 + 3.0);
        power += 1;
    }
    terms
};

/// The two outcomes at some linear predictors.
pub(super) struct Outcomes<S: Simd> {
    /// `u`, which is also the density over the probability of a failure, and a failure's observed information.
    pub rate: S::f64s,
    pub success: S::f64s,
    pub failure: S::f64s,
    pub ln_success: S::f64s,
    /// The density over the probability of a success, `h = u (1 - p) / p`.
    pub hazard: S::f64s,
    /// A success's observed information, `h (h + u - 1) = h (u - p) / p`.
    pub information: S::f64s,
}

#[inline(always)]
pub(super) fn outcomes<S: Simd>(simd: S, eta: S::f64s) -> Outcomes<S> {
    let one = splat(simd, 1.0);
    let rate = exp(simd, eta.min(MAX_ETA));
    let failure = exp(simd, -rate);
    let is_rare = rate.simd_lt(std::f64::consts::LN_2);

    // 1 - p / u, where a success is the rarer outcome.
    let shortfall = rate * polynomial(simd, rate.min(1.0), &SERIES);
    // p / u there, and p elsewhere. Both lie between 1/2 and 1.
    let divisor = is_rare.select(one - shortfall, one - failure);
    let inverse = one / divisor;
    let ln_divisor = -ln_1p_unit(simd, is_rare.select(shortfall, failure) * inverse);

    let hazard = is_rare.select(failure, rate * failure) * inverse;
    Outcomes {
        rate,
        success: is_rare.select(rate * divisor, divisor),
        failure,
        ln_success: is_rare.select(eta + ln_divisor, ln_divisor),
        hazard,
        information: hazard * is_rare.select(shortfall, rate - divisor) * inverse,
    }
}
