//! Two outcomes and one linear predictor: `P(success) = F(x'b + offset)`.

use super::Link;
use crate::kernel::link::Curve;

/// The weighted numbers of successes and of failures in some rows.
#[derive(Clone, Copy, Debug)]
pub struct Totals {
    pub successes: f64,
    pub failures: f64,
}

impl Totals {
    /// The intercept of the model that has nothing else.
    pub fn intercept(self, link: Link) -> f64 {
        link.of_odds(self.successes, self.failures)
    }

    /// The log-likelihood of that model, `s ln(s / n) + f ln(f / n)`, whatever the link.
    pub fn intercept_log_likelihood(self) -> f64 {
        let Self { successes, failures } = self;
        -successes * (failures / successes).ln_1p() - failures * (successes / failures).ln_1p()
    }

    /// The log-likelihood of a linear predictor that is zero in every row.
    pub fn zero_log_likelihood(self, link: Link) -> f64 {
        let ln_success = link.evaluate(Curve::LogProbability, &[0.0])[0];
        let ln_failure = link.evaluate(Curve::LogComplement, &[0.0])[0];
        self.successes * ln_success + self.failures * ln_failure
    }

    /// The log-likelihood of the null model without an offset.
    pub fn null_log_likelihood(self, link: Link, has_constant: bool) -> f64 {
        if has_constant { self.intercept_log_likelihood() } else { self.zero_log_likelihood(link) }
    }
}
