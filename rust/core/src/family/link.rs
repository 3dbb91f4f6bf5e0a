//! What the solver and the analyses need to know about each link, apart from its kernel.

use super::Link;
use crate::distribution::critical;
use crate::kernel::link::{Curve, curve};
use crate::kernel::{Prefetcher, padded};

impl Link {
    /// The linear predictor at which a success has the odds `successes : failures`.
    pub fn of_odds(self, successes: f64, failures: f64) -> f64 {
        match self {
            Self::Logit => successes.ln() - failures.ln(),
            Self::Probit => {
                // From the smaller tail, which has all its digits.
                let tail = successes.min(failures) / (successes + failures);
                critical(2.0 * tail).copysign(successes - failures)
            }
            // ln(-ln(1 - p)), where 1 / (1 - p) = 1 + successes / failures.
            Self::Cloglog => (successes / failures).ln_1p().ln(),
        }
    }

    /// The linear predictor of a probability: infinite at zero and at one.
    pub fn quantile(self, probability: f64) -> f64 {
        self.of_odds(probability, 1.0 - probability)
    }

    /// A function of each linear predictor, for a few values. Passes call the kernel themselves.
    pub fn evaluate(self, function: Curve, eta: &[f64]) -> Vec<f64> {
        let mut padded_eta = eta.to_vec();
        padded_eta.resize(padded(eta.len()), 0.0);
        let mut values = vec![0.0; padded_eta.len()];
        curve(self, function, &padded_eta, &Prefetcher::default(), &mut values);
        values.truncate(eta.len());
        values
    }

    /// Whether the observed information is the expected one, as it is for the canonical link alone.
    pub fn is_canonical(self) -> bool {
        self == Self::Logit
    }

    /// A bound on `|d ln(w) / d eta|` for the observed weight `w` of a row whose outcome has any doubt left.
    ///
    /// The logit has `|1 - 2p| <= 1`. The others grow without bound on rows that are fitted ever better, as `|eta|` for
    /// the probit and `exp(eta)` for the complementary log-log, and are taken where the weight has fallen to 1e-16.
    pub fn weight_sensitivity(self) -> f64 {
        match self {
            Self::Logit => 1.0,
            Self::Probit => 9.0,
            Self::Cloglog => 45.0,
        }
    }

    /// The distance from zero at which a linear predictor leaves a probability under 1e-9 for the other outcome than a
    /// `success`, or than a failure.
    pub fn certain_margin(self, success: bool) -> f64 {
        match self {
            Self::Probit => 6.0,
            Self::Cloglog if success => 3.04,
            Self::Logit | Self::Cloglog => 21.0,
        }
    }

    /// A Newton step moves a separated row by about `1 / |d ln(w) / d eta|`. This is safely below that.
    pub fn least_drift(self) -> f64 {
        match self {
            Self::Logit | Self::Probit => 0.05,
            Self::Cloglog => 0.01,
        }
    }
}
