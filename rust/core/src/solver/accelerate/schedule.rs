//! The Hessian schedule: how much of the second derivatives each pass should sum.

use crate::design::Problem;
use crate::kernel::integer_gram;
use crate::pass::Source;
use crate::pass::newton::HessianKind;
use crate::solver::convergence::{MIN_LARGE_ROWS, POLISHED, Scale};
use crate::solver::evaluation::hessian_cost;

/// The Hessian is costly if it takes this many passes for the score.
pub const COSTLY: f64 = 6.0;
/// A small fit goes on to rounding, where Newton's method gains most, so its Hessian must cost this many passes.
pub const MIN_SMALL_COST: f64 = 1.5;
/// A step leaves about this share of itself, times the typical move since the Hessian was summed.
pub const STALENESS: f64 = 0.4;
/// From this many dense columns on, single precision saves more than it costs. It then takes this share of the time.
const MIN_SINGLE_COLUMNS: usize = 16;
const SINGLE_COST: f64 = 0.35;
/// The share where integers stand in for single precision.
const INTEGER_COST: f64 = 0.16;
/// With fewer rows for each sparse column, chance alone makes the columns far from uncorrelated.
const MIN_ROWS_PER_SPARSE_COLUMN: usize = 20;
/// Even steps that barely shrink are taken to shrink by this much, so that the count of passes stays finite.
const SLOWEST_RATE: f64 = 0.6;

/// Whether passes without the exact Hessian save time, given what that adds to a pass.
pub fn cheap_passes_pay(hessian_cost: f64, is_small: bool) -> bool {
    hessian_cost > if is_small { MIN_SMALL_COST } else { 0.0 }
}

/// The cheapest Hessian that serves the steps before the last.
pub fn cheapest_kind(source: &dyn Source, problem: &Problem) -> HessianKind {
    let design = &problem.design;
    let cost = hessian_cost(source, problem);
    let is_sparse =
        design.sparse > 0 && design.dense.len() == design.constant.len() && problem.basis.replaced.is_empty();
    let is_tall = source.rows() >= MIN_LARGE_ROWS.max(MIN_ROWS_PER_SPARSE_COLUMN * design.sparse);
    if is_sparse && design.stack.is_none() && is_tall && cost >= COSTLY {
        HessianKind::Diagonal
    } else if design.is_dense() && design.size() >= MIN_SINGLE_COLUMNS && cost > 0.0 {
        HessianKind::Single
    } else {
        HessianKind::Exact
    }
}

/// A step that is about to be taken.
pub struct Forecast {
    pub typical_move: f64,
    /// How many times that the largest move is.
    pub spread: f64,
    /// The share of itself that it is expected to leave.
    pub rate: f64,
    /// Whether later steps are likely to do far better, so that this rate is no reason for a fresh Hessian.
    pub is_learning: bool,
}

/// What the pass after a step should sum: the exact Hessian if that pass may be the last, a fresh one of the
/// `cheapest` kind if it saves more passes than it costs, and otherwise none.
pub fn next_kind(scale: &Scale, cheapest: HessianKind, forecast: &Forecast) -> HessianKind {
    let tolerance = if scale.is_small() { POLISHED } else { scale.tolerance };
    let goal = tolerance / forecast.spread;
    let rate = forecast.rate.min(SLOWEST_RATE);
    let next_move = forecast.typical_move * rate;
    if next_move <= goal {
        return HessianKind::Exact;
    }
    if forecast.is_learning {
        return HessianKind::None;
    }
    let passes_at = |rate: f64| ((goal / next_move).ln() / rate.ln()).ceil();
    let single_share = if integer_gram::serves(scale.dense_columns) { INTEGER_COST } else { SINGLE_COST };
    let (fresh, cost) = match cheapest {
        HessianKind::Single => (HessianKind::Single, single_share * scale.hessian_cost),
        _ => (HessianKind::Exact, scale.hessian_cost),
    };
    if passes_at(rate) > cost + passes_at(rate.min(STALENESS * next_move)) { fresh } else { HessianKind::None }
}
