//! Tail probabilities, accurate far out.

use statrs::function::erf::erfc_inv;
use statrs::function::gamma::checked_gamma_ur;

/// `P(|Z| > |z|)` for a standard normal.
pub fn two_sided(z: f64) -> f64 {
    libm::erfc(z.abs() * std::f64::consts::FRAC_1_SQRT_2)
}

/// The `z` for which [`two_sided`] is `alpha`, which must lie between zero and two. It is negative above one.
pub fn critical(alpha: f64) -> f64 {
    erfc_inv(alpha) * std::f64::consts::SQRT_2
}

/// `P(X > x)` for a chi-square variable. NaN without degrees of freedom.
pub fn chi_square(x: f64, df: f64) -> f64 {
    match x {
        _ if x.is_nan() || df.is_nan() || df <= 0.0 => f64::NAN,
        ..=0.0 => 1.0,
        f64::INFINITY => 0.0,
        _ if df == 1.0 => two_sided(x.sqrt()),
        _ => checked_gamma_ur(df / 2.0, x / 2.0).unwrap_or(f64::NAN),
    }
}
