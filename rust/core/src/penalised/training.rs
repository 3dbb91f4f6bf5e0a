//! A training set with its own standardisation.

use super::Options;
use super::penalty::{Penalty, Strength};
use crate::design::{CoefficientIndex, Problem};
use crate::family::binary::Totals;
use crate::pass::penalised::{ColumnMoments, SetMoments, TrainingSet};
use crate::{Error, Result};

/// A variance under this share of the mean square is rounding. Dense columns are measured from one of their own values,
/// so only dummies and sparse columns come near it.
const NO_VARIANCE: f64 = 1e-13;
/// Squares outside this range, or its inverse, leave no room for the sums and products that are made of them.
const MAX_SQUARE: f64 = 1e280;

pub struct Training {
    pub set: TrainingSet,
    pub totals: Totals,
    pub held_weight: f64,
    pub held_saturated: f64,
    /// What multiplies each coefficient in the penalty: zero if it is free, and infinite if it is held at zero.
    pub scales: Vec<f64>,
    /// Equal for two columns if a unit of penalty buys the same linear predictor with either.
    pub fingerprints: Vec<f64>,
    /// The weighted root mean square of each column, about its centre.
    spreads: Vec<f64>,
    /// The penalty for which the caller's number is one.
    unit: Penalty,
}

/// The weighted mean of each dense column if there is an intercept to take it up, and otherwise zero.
pub fn centres(problem: &Problem, moments: &SetMoments) -> Vec<f64> {
    let design = &problem.design;
    let mut centres = vec![0.0; design.size()];
    if design.has_intercept() {
        for (centre, column) in centres.iter_mut().zip(&moments.columns[..design.dense.len()]) {
            *centre = column.pilot + column.sum / moments.weight();
        }
        centres[design.constant.start] = 0.0;
    }
    centres
}

/// Fails unless there are both successes and failures.
pub fn require_outcomes(set: TrainingSet, moments: &SetMoments) -> Result<()> {
    let event = moments.successes > 0.0;
    match set.held_out {
        _ if event && moments.failures > 0.0 => Ok(()),
        None if moments.weight() == 0.0 => Err(Error::NoRows),
        None => Err(Error::OneOutcome { event }),
        Some(_) if moments.weight() == 0.0 => Err(Error::TooFewFolds),
        Some((_, fold)) => Err(Error::FoldOutcome { fold: fold as usize, event }),
    }
}

impl Training {
    pub fn new(problem: &Problem, options: &Options, set: TrainingSet, moments: &SetMoments) -> Result<Self> {
        let design = &problem.design;
        let weight = moments.weight();
        let mut is_free = vec![false; design.size()];
        for &position in &options.unpenalized {
            is_free[design.column(position)] = true;
        }
        let unit = if options.per_weight { weight } else { 1.0 };
        let mut training = Self {
            set,
            totals: Totals { successes: moments.successes, failures: moments.failures },
            held_weight: moments.held_weight,
            held_saturated: moments.held_saturated,
            scales: Vec::with_capacity(design.size()),
            fingerprints: Vec::with_capacity(design.size()),
            spreads: Vec::with_capacity(design.size()),
            unit: Penalty { lasso: unit * options.l1_ratio, ridge: unit * (1.0 - options.l1_ratio) },
        };
        let has_intercept = design.has_intercept();
        for (j, column) in moments.columns.iter().enumerate() {
            let deviation = standard_deviation(column, weight);
            let deviation = deviation
                .ok_or_else(|| Error::Magnitude { coefficient: design.positions[j].unwrap_or(CoefficientIndex(0)) })?;
            let mean = column.pilot + column.sum / weight;
            // Without an intercept, a constant column can take its place, unless its scale would be zero.
            let is_useful_constant = mean != 0.0 && !has_intercept && (is_free[j] || !options.standardize);
            let scale = if has_intercept && j == design.constant.start {
                0.0
            } else if design.positions[j].is_none() || deviation == 0.0 && !is_useful_constant {
                f64::INFINITY
            } else if is_free[j] {
                0.0
            } else if options.standardize {
                deviation
            } else {
                1.0
            };
            let origin = if has_intercept { -column.sum / weight } else { column.pilot };
            let distance = mean - problem.basis.centre[j];
            training.scales.push(scale);
            training.fingerprints.push((column.probe + origin * moments.probe).abs() / scale);
            training.spreads.push((deviation * deviation + distance * distance).sqrt());
        }
        Ok(training)
    }

    pub fn weight(&self) -> f64 {
        self.totals.successes + self.totals.failures
    }

    pub fn penalty(&self, size: f64) -> Penalty {
        Penalty { lasso: size * self.unit.lasso, ridge: size * self.unit.ridge }
    }

    pub fn strengths(&self, penalty: Penalty) -> Vec<Strength> {
        self.scales.iter().map(|&scale| penalty.on(scale)).collect()
    }

    /// The coefficients of the model that has only an intercept and no offset.
    pub fn start(&self, problem: &Problem) -> Vec<f64> {
        let mut coefficients = vec![0.0; self.scales.len()];
        if problem.design.has_intercept() {
            coefficients[problem.design.constant.start] = self.totals.intercept(problem.link);
        }
        coefficients
    }

    /// An upper bound on the root mean square of the rows' moves, for a step in some columns.
    pub fn move_bound(&self, step: impl Iterator<Item = (usize, f64)>) -> f64 {
        step.map(|(j, step)| step.abs() * self.spreads[j]).sum()
    }

    /// The least penalty that would keep every penalised coefficient at zero if it were all lasso.
    pub fn greatest_penalty(&self, null_scores: &[f64]) -> f64 {
        let penalised = null_scores.iter().zip(&self.scales).filter(|&(_, &scale)| scale > 0.0);
        penalised.map(|(score, scale)| score.abs() / scale).fold(0.0, f64::max) / (self.unit.lasso + self.unit.ridge)
    }
}

/// With the divisor `weight`. None if the column's squares overflow or underflow.
fn standard_deviation(column: &ColumnMoments, weight: f64) -> Option<f64> {
    let mean = column.sum / weight;
    let mean_square = column.squares / weight;
    let is_constant = column.sum == 0.0 && column.squares == 0.0 && column.probe == 0.0;
    if !is_constant && !(MAX_SQUARE.recip()..MAX_SQUARE).contains(&mean_square) {
        return None;
    }
    let variance = mean_square - mean * mean;
    Some(if variance > NO_VARIANCE * mean_square { variance.sqrt() } else { 0.0 })
}
