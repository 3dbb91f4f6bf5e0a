//! Chooses, pass by pass, between the score alone and the information too.

use super::fitting::Fitting;
use super::newton::{POLISHED, TOLERANCE};

/// Newton's method leaves about this much of a step, times its typical move.
const LEFT: f64 = 0.4;

pub struct Pace {
    /// What the information costs, in passes for the score.
    pub cost: f64,
    tolerance: f64,
    /// How many times the typical move the largest is taken to be, at most. Rare levels move furthest.
    widest: f64,
    /// By how much a step is expected to shrink the next.
    rate: f64,
    /// Whether the coming step has been refined, and so leaves less.
    pub refined: bool,
    last: Option<f64>,
    /// Passes for the score since the last with the information.
    spent: f64,
}

impl Pace {
    pub fn new(fit: &Fitting, rate: f64) -> Self {
        let cost = Some(fit.information_cost()).filter(|&cost| cost > 1.5 || !fit.is_small()).unwrap_or(0.0);
        Self {
            cost,
            tolerance: if fit.is_small() { POLISHED } else { TOLERANCE },
            widest: if fit.is_small() || !fit.problem.design.cells.is_empty() { 500.0 } else { 30.0 },
            rate,
            refined: false,
            last: None,
            spent: 0.0,
        }
    }

    /// `typical` is the root mean square of the coming step's moves, and `exact` says whether that is Newton's own.
    pub fn wants_information(&mut self, typical: f64, bound: f64, exact: bool) -> bool {
        if self.cost == 0.0 {
            return true;
        }
        (self.rate, self.spent) = match self.last {
            _ if exact => (LEFT * typical / if self.refined { 6.0 } else { 1.0 }, 0.0),
            Some(last) => (typical / last, self.spent + 1.0),
            None => (self.rate.max(LEFT * typical), 1.0),
        };
        self.last = Some(typical);
        let rate = self.rate.clamp(1e-9, 0.6);
        let next = typical * rate;
        let aim = self.tolerance / (bound / typical).min(self.widest);
        let passes = |rate: f64| ((aim / next).ln() / rate.ln()).ceil();
        let wanted = next <= aim
            || self.spent > 4.0 + 2.0 * self.cost
            || passes(rate) > self.cost + passes(rate.min(LEFT * next));
        wanted || typical.is_nan()
    }
}
