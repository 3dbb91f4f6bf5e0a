//! Tail probabilities, accurate far out.

use statrs::function::erf::erfc_inv;
use statrs::function::gamma::checked_gamma_ur;

const MANY_DEGREES: f64 = 2e5;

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
        _ if df > MANY_DEGREES => chi_square_asymptotic(x, df),
        _ => checked_gamma_ur(df / 2.0, x / 2.0).unwrap_or(f64::NAN),
    }
}

/// Temme's uniform expansion (DLMF 8.12). The incomplete gamma function's series would lose a digit for each digit of
/// `df`, and take as many terms as its root.
fn chi_square_asymptotic(x: f64, df: f64) -> f64 {
    let (a, excess) = (df / 2.0, (x - df) / df);
    let exponent = (excess - excess.ln_1p()).max(0.0);
    if a * exponent > 750.0 {
        return if excess < 0.0 { 1.0 } else { 0.0 };
    }
    // Here `eta` is within 0.13 of zero, where these Taylor series hold.
    let eta = (2.0 * exponent).sqrt().copysign(excess);
    let series = |terms: &[f64]| terms.iter().rfold(0.0, |sum, term| sum * eta + term);
    let first = series(&[-1.0 / 3.0, 1.0 / 12.0, -2.0 / 135.0, 1.0 / 864.0, 1.0 / 2835.0, -139.0 / 777_600.0]);
    let second = series(&[-1.0 / 540.0, -1.0 / 288.0, 1.0 / 378.0]);
    libm::erfc(eta * (a / 2.0).sqrt()) / 2.0
        + (-a * exponent).exp() / (std::f64::consts::TAU * a).sqrt() * (first + second / a)
}
