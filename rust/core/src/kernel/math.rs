//! Vector exponential and logarithms, good to about two units in the last place.

use fearless_simd::prelude::*;

use super::{load, splat, store, vectors};

/// ln 2 in two parts; the first has trailing zeros, so its multiples by an exponent are exact.
const LN_2_HIGH: f64 = 0.6931471803691238;
const LN_2_LOW: f64 = 1.9082149292705877e-10;
/// Adding this to a small number rounds it and leaves the integer in the low bits of the sum.
pub(super) const ROUNDER: f64 = 6755399441055744.0;
/// The exponential is taken as zero below this, just before it would lose precision as a subnormal.
pub const UNDERFLOW: f64 = -708.0;

/// The polynomial with these coefficients, highest power first. Odd and even powers run side by side, which halves the
/// chain of dependent operations.
#[inline(always)]
pub(super) fn polynomial<S: Simd, const N: usize>(simd: S, x: S::f64s, coefficients: &[f64; N]) -> S::f64s {
    let square = x * x;
    let mut sums = [splat(simd, coefficients[0]), splat(simd, coefficients[1])];
    for k in 2..N {
        sums[k % 2] = sums[k % 2].mul_add(square, coefficients[k]);
    }
    sums[N % 2].mul_add(x, sums[(N + 1) % 2])
}

/// `exp(x)` for `x <= 709`: write `x = k ln 2 + r`, and scale a Chebyshev fit of `exp(r)` by `2^k`.
#[inline(always)]
pub(super) fn exp<S: Simd>(simd: S, x: S::f64s) -> S::f64s {
    const EXP: [f64; 12] = [
        2.5110037605963777e-08,
        2.763263963904103e-07,
        2.755724091857897e-06,
        2.4801485482328494e-05,
        0.00019841269890047113,
        0.0013888888952314775,
        0.008333333333319601,
        0.0416666666664881,
        0.1666666666666668,
        0.5000000000000019,
        1.0,
        1.0,
    ];
    let shifted = x.mul_add(std::f64::consts::LOG2_E, ROUNDER + 1023.0);
    let k = shifted - (ROUNDER + 1023.0);
    let r = k.mul_add(-LN_2_LOW, k.mul_add(-LN_2_HIGH, x));
    let value = polynomial(simd, r, &EXP) * S::f64s::from_bits(shifted.to_bits() << 52);
    x.simd_lt(UNDERFLOW).select(splat(simd, 0.0), value)
}

/// `2 atanh(s)`, which is `ln((1 + s) / (1 - s))`, for `|s| <= 0.172`.
#[inline(always)]
fn twice_atanh<S: Simd>(simd: S, s: S::f64s) -> S::f64s {
    const SERIES: [f64; 9] = [2. / 19., 2. / 17., 2. / 15., 2. / 13., 2. / 11., 2. / 9., 2. / 7., 2. / 5., 2. / 3.];
    let square = s * s;
    (s * square).mul_add(polynomial(simd, square, &SERIES), s + s)
}

/// `ln(1 + x)` for `0 <= x <= 1`. Above `sqrt(2) - 1` it is `ln 2 + ln((1 + x) / 2)`.
#[inline(always)]
pub(super) fn ln_1p_unit<S: Simd>(simd: S, x: S::f64s) -> S::f64s {
    let halved = x.simd_gt(std::f64::consts::SQRT_2 - 1.0).select(splat(simd, 1.0), splat(simd, 0.0));
    halved.mul_add(std::f64::consts::LN_2, twice_atanh(simd, (x - halved) / (x + halved + 2.0)))
}

/// `ln(x)` for positive, normal `x`: write `x = 2^k m` with `m` between `sqrt(1/2)` and `sqrt(2)`.
#[inline(always)]
pub(super) fn ln<S: Simd>(simd: S, x: S::f64s) -> S::f64s {
    const LOWEST: u64 = std::f64::consts::FRAC_1_SQRT_2.to_bits();
    let bits = x.to_bits() + (1f64.to_bits() - LOWEST);
    let k = S::f64s::from_bits((bits >> 52) + ROUNDER.to_bits()) - (ROUNDER + 1023.0);
    let m = S::f64s::from_bits((bits & ((1 << 52) - 1)) + LOWEST);
    k.mul_add(LN_2_HIGH, k.mul_add(LN_2_LOW, twice_atanh(simd, (m - 1.0) / (m + 1.0))))
}

kernel! {
    /// Replaces each value by its natural logarithm.
    pub fn ln_in_place(simd, values: &mut [f64]) {
        for at in vectors::<S>(values.len()) {
            let x = load(simd, values, at);
            store::<S>(ln(simd, x), values, at);
            if (x.simd_ge(f64::MIN_POSITIVE) & x.simd_le(f64::MAX)).any_false() {
                for lane in 0..S::f64s::LEN {
                    if !(f64::MIN_POSITIVE..=f64::MAX).contains(&x[lane]) {
                        values[at + lane] = x[lane].ln();
                    }
                }
            }
        }
    }
}
