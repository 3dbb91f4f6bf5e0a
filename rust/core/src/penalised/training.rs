//! A training set with its own standardisation.

use std::sync::Arc;

use super::Options;
use super::penalty::{Penalty, Strength};
use crate::design::{Basis, CoefficientIndex, Problem};
use crate::family::binary::Totals;
use crate::family::levels::{self, Family, Kind};
use crate::pass::Runner;
use crate::pass::penalised::{ColumnMoments, MomentSums, Moments, Response, SetMoments, TrainingSet};
use crate::{Error, Result};

/// A variance under this share of the mean square is rounding. Dense columns are measured from one of their own values,
/// so only dummies and sparse columns come near it.
const NO_VARIANCE: f64 = 1e-13;
/// Centring fills a sparse column in, so it is done only if the variance is under this share of the mean's square. The
/// column is then all but full anyway, and would lose four digits or more.
const MIN_SPARSE_VARIANCE: f64 = 1e-4;
/// The most that rounding moves a constant column's probe, as a share of the column's sum.
const PROBE_ROUNDING: f64 = 1e-14;
/// Squares outside this range, or its inverse, leave no room for the sums and products that are made of them.
const MAX_SQUARE: f64 = 1e280;

/// A hundred times the rounding of a column's curvature, as a share of it.
const DAMPING: f64 = 1e-14;

/// Its vectors have a value for each column, equation by equation.
pub struct Training {
    pub set: TrainingSet,
    totals: Totals,
    /// The weight of each level of a multinomial response.
    pub levels: Vec<f64>,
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

/// The moments of some training sets. A sparse column that varies little beside its mean, as a timestamp does, is
/// summed again about that mean, which becomes its pilot.
pub fn moments(runner: &Runner, problem: &Problem, sets: &[TrainingSet]) -> Result<MomentSums> {
    let design = &problem.design;
    let ask = |problem: &Arc<Problem>| runner.ask("moments", problem, Moments { sets: sets.to_vec() });
    let mut problem = Arc::new(Problem { basis: Basis::raw(design), ..problem.clone() });
    let mut sums = ask(&problem)?;
    let sparse = design.size() - design.sparse..design.size();
    let centres: Vec<(usize, f64)> =
        sparse.filter_map(|j| sums.sets.iter().find_map(|set| needed_centre(set, j)).map(|mean| (j, mean))).collect();
    if !centres.is_empty() {
        for (j, mean) in centres {
            Arc::make_mut(&mut problem).basis.centre[j] = mean;
        }
        sums.sets = ask(&problem)?.sets;
    }
    Ok(sums)
}

/// The mean of a sparse column, if that swamps its variance.
fn needed_centre(moments: &SetMoments, j: usize) -> Option<f64> {
    let column = &moments.columns[j];
    let mean = column.sum / moments.weight();
    let is_swamped = column.squares < (1.0 + MIN_SPARSE_VARIANCE) * mean * column.sum;
    // The probe is linear in the column, so it still shows a spread that the squares have lost.
    let varies = (column.probe - mean * moments.probe).abs() > PROBE_ROUNDING * column.sum.abs();
    (is_swamped && varies).then_some(mean)
}

/// The weighted mean of each column that is dense or has a pilot, if there is an intercept to take it up.
/// Otherwise zero.
pub fn centres(problem: &Problem, moments: &SetMoments) -> Vec<f64> {
    let design = &problem.design;
    let mut centres = vec![0.0; design.size()];
    if design.has_intercept() {
        for (j, column) in moments.columns.iter().enumerate() {
            if j < design.dense.len() || column.pilot != 0.0 {
                centres[j] = column.pilot + column.sum / moments.weight();
            }
        }
        centres[design.constant.start] = 0.0;
    }
    centres
}

/// Fails unless all the rows have two outcomes or more, and a training set has every one.
pub fn require_outcomes(set: TrainingSet, moments: &SetMoments) -> Result<()> {
    let event = moments.successes > 0.0;
    let outcomes = match set.response {
        None => &[moments.successes, moments.failures][..],
        Some(_) => &moments.levels,
    };
    let present = outcomes.iter().filter(|&&total| total > 0.0).count();
    let absent = outcomes.iter().position(|&total| total == 0.0);
    match (set.held_out, absent) {
        (None, _) if present == 0 => Err(Error::NoRows),
        (None, _) if present == 1 => Err(Error::OneOutcome { event }),
        (None, _) | (_, None) => Ok(()),
        (Some(_), _) if present == 0 => Err(Error::TooFewFolds),
        (Some((_, fold)), Some(level)) if set.response.is_some() => {
            Err(Error::FoldLevel { fold: fold as usize, level })
        }
        (Some((_, fold)), _) => Err(Error::FoldOutcome { fold: fold as usize, event }),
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
            levels: moments.levels.clone(),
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
        if set.response.is_some() {
            training.stack();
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

    /// Copies what is known of the columns for each further equation of a multinomial model.
    fn stack(&mut self) {
        let size = self.scales.len();
        for equation in 1..self.set.equations() {
            self.scales.extend_from_within(..size);
            self.spreads.extend_from_within(..size);
            // A column is no copy of itself in another equation.
            self.fingerprints.extend_from_within(..size);
            for fingerprint in &mut self.fingerprints[equation * size..] {
                *fingerprint *= 1.0 + equation as f64 / std::f64::consts::PI;
            }
        }
        // Only differences between a free column's coefficients matter, so the first equation's is held at zero.
        for scale in self.scales[..size].iter_mut().filter(|scale| **scale == 0.0) {
            *scale = f64::INFINITY;
        }
    }

    /// The coefficients of the model that has only intercepts and no offset.
    pub fn start(&self, problem: &Problem) -> Vec<f64> {
        let design = &problem.design;
        let mut coefficients = vec![0.0; self.scales.len()];
        if design.has_intercept() {
            let intercepts = match self.set.response {
                None => vec![self.totals.intercept(problem.link)],
                Some(Response { levels, .. }) => {
                    Family { kind: Kind::Multinomial, levels }.intercepts(problem.link, &self.levels)
                }
            };
            for (equation, intercept) in coefficients.rchunks_mut(design.size()).zip(intercepts.into_iter().rev()) {
                equation[design.constant.start] = intercept;
            }
        }
        coefficients
    }

    /// That of the same model.
    pub fn null_log_likelihood(&self, problem: &Problem) -> f64 {
        let has_intercept = problem.design.has_intercept();
        match self.set.response {
            None => self.totals.null_log_likelihood(problem.link, has_intercept),
            Some(_) => levels::null_log_likelihood(&self.levels, has_intercept),
        }
    }

    /// An upper bound on the root mean square of the rows' moves, for a step in some columns.
    pub fn move_bound(&self, step: impl Iterator<Item = (usize, f64)>) -> f64 {
        step.map(|(j, step)| step.abs() * self.spreads[j]).sum()
    }

    /// What a step adds to the curvature of column `j` if that is free, where the rows' weights add up to `weight`.
    ///
    /// Free columns can separate rows or repeat each other, and the curvature along them then vanishes. A Newton step
    /// there would be rounding divided by rounding. Damping keeps it short, and does not move the minimum.
    pub fn damping(&self, j: usize, weight: f64) -> f64 {
        DAMPING * weight * self.spreads[j].powi(2)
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
