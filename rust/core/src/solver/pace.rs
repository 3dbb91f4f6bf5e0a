//! Chooses, pass by pass, how much to learn of the curvature.

use super::fitting::{Fitting, SMALL, information_cost};
use super::newton::POLISHED;
use crate::design::Problem;
use crate::pass::Source;
use crate::pass::newton::Detail;

/// The information is costly if it takes this many passes for the score.
pub const COSTLY: f64 = 6.0;
/// Newton's method leaves about this much of a step, times its typical move.
const LEFT: f64 = 0.4;
/// From this many dense columns on, single precision saves more than it costs. It then takes this share of the time.
const WORTH_ROUGH: usize = 16;
const ROUGH_SHARE: f64 = 0.35;
/// With fewer rows for each column, chance alone makes the columns far from independent.
const ROWS_PER_MARGIN: usize = 20;
/// Margins are summed afresh while steps typically move the rows by more than this.
const STALE_MARGINS: f64 = 0.1;

/// The cheapest detail that serves steps before the last.
pub fn sketch(source: &dyn Source, problem: &Problem) -> Detail {
    let (design, cost) = (&problem.design, information_cost(source, problem));
    let sparse = design.sparse > 0 && design.dense.len() == design.constant.len() && problem.basis.replaced.is_empty();
    if sparse && cost >= COSTLY && source.rows() >= SMALL.max(ROWS_PER_MARGIN * design.sparse) {
        Detail::Margins
    } else if design.dense.len() == design.size() && design.size() >= WORTH_ROUGH && cost > 0.0 {
        Detail::Rough
    } else {
        Detail::Exact
    }
}

pub struct Pace {
    /// What the information costs, in passes for the score.
    cost: f64,
    sketch: Detail,
    tolerance: f64,
    /// How many times the typical move the largest is taken to be, at most. Rare levels move furthest.
    widest: f64,
    /// By how much a step is expected to shrink the next.
    rate: f64,
    /// The least that can be, given how far the coefficients have moved since the last information.
    staleness: f64,
    last: Option<f64>,
    /// Passes since the last with the information.
    spent: f64,
}

impl Pace {
    pub fn new(fit: &Fitting, rate: f64) -> Self {
        let cost = Some(fit.information_cost()).filter(|&cost| cost > 1.5 || !fit.is_small()).unwrap_or(0.0);
        Self {
            cost,
            sketch: sketch(fit.runner.source, &fit.problem),
            tolerance: if fit.is_small() { POLISHED } else { fit.runner.tolerance },
            widest: if fit.is_small() || fit.problem.design.dense.len() < fit.dropped.len() { 500.0 } else { 30.0 },
            rate,
            staleness: 0.0,
            last: None,
            spent: 0.0,
        }
    }

    /// The detail of the first pass, with or without a sample's `guess` at the information.
    pub fn first(&self, guess: bool) -> Detail {
        match self.sketch {
            _ if self.cost == 0.0 => Detail::Exact,
            _ if guess => Detail::Score,
            sketch => sketch,
        }
    }

    /// The columns are in doubt, so from now on the information must be exact.
    pub fn give_up_sketches(&mut self) -> Detail {
        self.sketch = Detail::Exact;
        Detail::Exact
    }

    /// The detail of the pass after one that had `detail`. `typical` is the root mean square of the coming step's
    /// moves, and `bound` limits the change in the information. A `refined` step leaves less. A `damped` one comes from
    /// a curvature that was raised to hold it back, which corrections from later steps would undo.
    pub fn next(&mut self, detail: Detail, typical: f64, bound: f64, refined: bool, damped: bool) -> Detail {
        if self.cost == 0.0 || typical.is_nan() {
            return Detail::Exact;
        }
        (self.rate, self.spent) = match (detail, self.last) {
            (Detail::Exact | Detail::Rough, _) => {
                self.staleness = LEFT * typical;
                (self.staleness / if refined { 6.0 } else { 1.0 }, 0.0)
            }
            (Detail::Margins, _) => (0.15, self.spent + 1.0),
            // One slow step says little where a wrong choice is costly.
            (_, Some(last)) if self.cost >= COSTLY && self.spent > 0.0 => {
                ((self.rate * typical / last).sqrt(), self.spent + 1.0)
            }
            (_, Some(last)) => (self.staleness.max(typical / last), self.spent + 1.0),
            (_, None) => (self.rate.max(LEFT * typical), 1.0),
        };
        // Rough steps that fail to shrink may be running off, which only an exact pass can tell.
        if detail == Detail::Exact && self.sketch == Detail::Margins
            || detail == Detail::Rough && self.last.is_some_and(|last| typical > 0.5 * last)
        {
            self.give_up_sketches();
        }
        self.last = Some(typical);
        let rate = self.rate.clamp(1e-9, 0.6);
        let next = typical * rate;
        let aim = self.tolerance / (bound / typical).min(self.widest);
        let passes = |rate: f64| ((aim / next).ln() / rate.ln()).ceil();
        let (informed, cost) = match self.sketch {
            Detail::Rough => (Detail::Rough, ROUGH_SHARE * self.cost),
            _ => (Detail::Exact, self.cost),
        };
        if detail == Detail::Margins && (damped || typical > STALE_MARGINS) && self.spent < 8.0 {
            Detail::Margins
        } else if damped || next <= aim || self.spent > 4.0 + 2.0 * self.cost {
            Detail::Exact
        } else if passes(rate.max(self.staleness.min(0.6))) > cost + passes(rate.min(LEFT * next)) {
            informed
        } else {
            Detail::Score
        }
    }
}
