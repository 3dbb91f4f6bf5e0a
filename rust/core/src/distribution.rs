//! Tail probabilities, accurate far out.

use statrs::function::beta::checked_beta_reg;
use statrs::function::erf::erfc_inv;
use statrs::function::gamma::checked_gamma_ur;

/// From here on, the asymptotic chi-square tail is the more accurate.
const MANY_DEGREES: f64 = 2e5;

/// `P(|Z| > |z|)` for a standard normal.
pub fn two_sided(z: f64) -> f64 {
    libm::erfc(z.abs() * std::f64::consts::FRAC_1_SQRT_2)
}

/// The `z` for which [`two_sided`] is `alpha`, which must lie between zero and two. It is negative above one.
pub fn critical(alpha: f64) -> f64 {
    erfc_inv(alpha) * std::f64::consts::SQRT_2
}

/// `P(|T| > |t|)` for Student's distribution. With infinite `df` it is the normal.
pub fn student_two_sided(t: f64, df: f64) -> f64 {
    if df == f64::INFINITY { two_sided(t) } else { joint_tail(t * t, 1.0, df) }
}

/// The `t` for which [`student_two_sided`] is `alpha`, which must lie between zero and one.
pub fn student_critical(alpha: f64, df: f64) -> f64 {
    if df == f64::INFINITY {
        return critical(alpha);
    }
    if df.is_nan() {
        return f64::NAN;
    }
    // Positive floats are ordered as their bits are, so bisecting the bits ends in 63 steps.
    let mut below = 0.0_f64.to_bits();
    let mut above = f64::MAX.to_bits();
    while above - below > 1 {
        let middle = below.midpoint(above);
        if student_two_sided(f64::from_bits(middle), df) > alpha {
            below = middle;
        } else {
            above = middle;
        }
    }
    f64::from_bits(above)
}

/// `P(F > chi2 / numerator)` on `(numerator, denominator)` degrees of freedom. NaN without degrees of freedom.
pub fn joint_tail(chi2: f64, numerator: f64, denominator: f64) -> f64 {
    if denominator == f64::INFINITY {
        return chi_square(chi2, numerator);
    }
    let odds = chi2 / denominator;
    let a = denominator / 2.0;
    let b = numerator / 2.0;
    // The tail is I_x(a, b) at x = 1 / (1 + odds). Beyond the mean, 1 - x is passed so that it keeps its digits.
    let tail = if odds > (b + 1.0) / (a + 1.0) {
        checked_beta_reg(a, b, 1.0 / (1.0 + odds))
    } else {
        checked_beta_reg(b, a, odds / (1.0 + odds)).map(|rest| 1.0 - rest)
    };
    tail.unwrap_or(f64::NAN)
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
    let a = df / 2.0;
    let excess = (x - df) / df;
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
