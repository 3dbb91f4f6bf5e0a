//! When a penalised fit is close enough to its minimum.

/// The objective is promised to 1e-8. Where a coefficient runs off to infinity, the gap is twice the Newton gain.
const PROMISED: f64 = 4e-9;
/// The square of about 1e-11, which is as far as rounding lets the coefficients of most problems go.
const ROUNDING: f64 = 1e-22;
/// A gap under this that has stopped falling fast is rounding, or a free coefficient on its way to infinity.
const NEGLIGIBLE: f64 = 1e-15;

/// Gaps are relative to the objective.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tolerance {
    Promised,
    /// As exact as rounding allows.
    Rounding,
}

impl Tolerance {
    /// Without a penalty any coefficient may be on its way to infinity, and its rows are to be at their limit.
    pub fn at(self, penalty: f64) -> Self {
        if penalty == 0.0 { Self::Rounding } else { self }
    }

    pub fn goal(self) -> f64 {
        match self {
            Self::Promised => PROMISED,
            Self::Rounding => ROUNDING,
        }
    }

    pub fn is_met(self, gap: f64, previous_gap: f64) -> bool {
        gap <= self.goal() || gap <= NEGLIGIBLE && gap >= previous_gap / 4.0
    }
}
