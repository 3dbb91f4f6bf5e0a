//! Gathers a fit with absorbed effects in an [`Estimate`] of its slopes.

use std::sync::Arc;

use serde::Deserialize;

use super::covariance::Optimum;
use super::curvature::{Elimination, TIGHT};
use super::normalisation::{anchors, normalise};
use super::null;
use super::objective::Likelihood;
use super::solution::{self, Solution};
use crate::design::{Design, Direction, Effects, FittedEffects, Outcome, Problem};
use crate::estimate::{Estimate, Statistics};
use crate::format::effects::Labels;
use crate::inference::covariance::Covariance;
use crate::inference::sandwich::Clustering;
use crate::inference::variances::{Coverage, Inference};
use crate::inference::wald::each_zero;
use crate::kernel::dense::add_multiple;
use crate::kernel::lanes::per_weight;
use crate::kernel::link::Information;
use crate::linalg::sparse::Echelon;
use crate::linalg::{Sparse, Square};
use crate::pass::absorbed::{Arrangement, BiasTerms, CountLevels, RowCache};
use crate::pass::summary::DataSummary;
use crate::pass::{Runner, Source};
use crate::predictor::{Limits, Predictor};
use crate::solver::convergence::TOLERANCE;
use crate::solver::newton::LastStep;
use crate::solver::objective::Objective;
use crate::table::{Expr, LevelIndex};
use crate::workers::Workers;
use crate::{Error, Result};

/// The levels of all effects together. They are numbered in 32 bits, and memory gives out long before.
const MAX_LEVELS: usize = 20_000_000;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Options {
    /// The variables of each effect.
    pub effects: Vec<Vec<Expr>>,
    pub covariance: Covariance,
    pub bias_correction: bool,
    /// The bytes that a copy of the rows may take, and that the sums of clusters may.
    pub budget: usize,
}

pub struct Absorbed {
    /// Its design has the fitted effects.
    pub estimate: Estimate,
    /// For each effect in the order of the formula, each variable's labels.
    pub labels: Vec<Vec<Labels>>,
}

/// The design of the `problem` has the slopes, and no intercept.
pub fn fit(source: &dyn Source, workers: &Workers, problem: Problem, options: &Options) -> Result<Absorbed> {
    let runner = Runner::new(source, workers);
    let Counted { likelihood, summary, labels } = count_levels(&runner, problem, options)?;
    let (mut estimate, _) = conclude(likelihood, &summary, options, &[])?;
    estimate.trace = runner.take_trace();
    Ok(Absorbed { estimate, labels })
}

/// Whether `source` holds the rows of an estimate, each with the levels that it had.
pub fn holds_rows(
    source: &dyn Source,
    workers: &Workers,
    estimate: &Estimate,
    outcome: Outcome,
    options: &Options,
) -> Result<bool> {
    Ok(count_again(&Runner::new(source, workers), estimate, outcome, options)?.is_some())
}

/// The covariance of an estimate's storage columns and of some `functions` of its effects, each of which has a weight
/// for each level. That takes a new fit. None if `source` does not hold the rows of the first.
pub fn joint_covariance(
    source: &dyn Source,
    workers: &Workers,
    estimate: &Estimate,
    outcome: Outcome,
    options: &Options,
    functions: &[Vec<f64>],
) -> Result<Option<Square>> {
    let runner = Runner::new(source, workers);
    let Some(Counted { likelihood, summary, .. }) = count_again(&runner, estimate, outcome, options)? else {
        return Ok(None);
    };
    let (again, joint) = conclude(likelihood, &summary, options, functions)?;
    // The hashes do not cover the clusters.
    let is_same = estimate.statistics.clustering.counts == again.statistics.clustering.counts;
    Ok(is_same.then_some(joint))
}

/// None unless the rows have the levels and the hashes of the `estimate`'s.
fn count_again<'a>(
    runner: &'a Runner<'a>,
    estimate: &Estimate,
    outcome: Outcome,
    options: &Options,
) -> Result<Option<Counted<'a>>> {
    let fitted = &estimate.problem.design;
    let design = Arc::new(Design { effects: None, ..(**fitted).clone() });
    let problem = Problem::new(design.clone(), Arc::new(outcome), estimate.problem.link);
    let counted = count_levels(runner, problem, options)?;
    let effects = &counted.likelihood.arrangement.effects;
    let has_same_levels = fitted.effects.as_ref().is_some_and(|fitted_effects| fitted_effects.effects == *effects);
    // The hash of whole rows leaves out their levels, which all the others cover.
    let first = &estimate.statistics.fingerprint;
    let second = Statistics::of_rows(&design, &counted.summary).fingerprint;
    let has_same_rows = first.rows == second.rows && first.outcome == second.outcome;
    let has_same_columns = first.dense == second.dense && first.factors == second.factors;
    Ok((has_same_levels && has_same_rows && has_same_columns).then_some(counted))
}

struct Counted<'a> {
    likelihood: Likelihood<'a>,
    summary: DataSummary,
    labels: Vec<Vec<Labels>>,
}

fn count_levels<'a>(runner: &'a Runner<'a>, problem: Problem, options: &Options) -> Result<Counted<'a>> {
    let problem = Arc::new(problem);
    let level_counts = runner.ask("levels", &problem, CountLevels { effects: options.effects.clone() })?;
    let summary = level_counts.summary;
    let (rows, labels): (Vec<_>, Vec<_>) = level_counts.effects.into_iter().map(|levels| levels.sorted()).unzip();
    let levels: usize = rows.iter().map(Vec::len).sum();
    if levels > MAX_LEVELS {
        return Err(Error::TooManyLevels { levels, limit: MAX_LEVELS });
    }
    let indices = options
        .effects
        .iter()
        .zip(&labels)
        .map(|(variables, effect_labels)| LevelIndex::new(variables.clone(), effect_labels));
    let effects = Arc::new(Effects::new(indices.collect()));
    let labels = labels
        .into_iter()
        .zip(&options.effects)
        .map(|(effect_labels, variables)| Labels::columns(&effect_labels, variables.len()));
    let labels = labels.collect();

    let cache = if runner.source.resident().is_some() { RowCache::kept() } else { RowCache::default() };
    let group_rows = &rows[effects.0[effects.count() - 1].place];
    let arrangement = Arrangement::new(effects, group_rows, centres(&problem.design, &summary), options.budget, cache);
    // A sandwich has the inverse information twice, and so twice its error.
    let tolerance = if matches!(options.covariance, Covariance::Nonrobust) { TOLERANCE } else { TOLERANCE / 2.0 };
    let likelihood = Likelihood::new(runner, problem, arrangement, summary.least_weight, tolerance);
    Ok(Counted { likelihood, summary, labels })
}

/// A middling value of each dense column, in term order.
fn centres(design: &Design, summary: &DataSummary) -> Vec<f64> {
    let mut by_column = summary.medians(design);
    by_column.truncate(design.dense.len());
    by_column.resize(design.size(), 0.0);
    design.to_positions(&by_column)
}

/// The expected information at the end of the last step. For the logit it equals the observed information, so the
/// last step's curvature serves if `may_reuse` is set.
fn expected<'a>(
    likelihood: &Likelihood<'a>,
    last: LastStep<Elimination<'a>>,
    may_reuse: bool,
) -> Result<Elimination<'a>> {
    if may_reuse && likelihood.problem.link.is_canonical() {
        return Ok(last.at.curvature);
    }
    let coefficients = last.coefficients();
    likelihood.carry_on(&last.at.curvature, true);
    drop(last);
    let (_, hessian) = likelihood.derivatives(coefficients, Information::Expected, false)?;
    let curvature = likelihood.eliminate(hessian)?;
    curvature.regress(TIGHT)?;
    Ok(curvature)
}

/// The correction of Fernández-Val and Weidner (2016): the slopes gain `S^-1 / 2` times the [`BiasTerms`]. The result
/// is the start from which the effects are fitted again, with the slopes held.
fn corrected(optimum: Optimum) -> Result<Vec<f64>> {
    let Optimum { likelihood, curvature, .. } = &optimum;
    let reciprocals = curvature.reduced.level_weights()?.into_iter().map(|weight| per_weight(0.5, weight)).collect();
    let pass = BiasTerms { projections: optimum.projections(&[])?, reciprocals };
    let terms = likelihood.ask("bias", pass)?;
    let mut change = optimum.inverse()?.times(&terms[..likelihood.slopes()]);
    change.extend(curvature.levels_for(&change, vec![0.0; curvature.reduced.size()], |_, _| 0.0)?);
    add_multiple(&mut change, 1.0, optimum.coefficients);
    likelihood.carry_on(curvature, true);
    Ok(change)
}

/// The estimate, and its covariance together with the `functions` of the effects.
fn conclude(
    mut likelihood: Likelihood,
    summary: &DataSummary,
    options: &Options,
    functions: &[Vec<f64>],
) -> Result<(Estimate, Square)> {
    let Solution { optimum: last, limits, overlap, nullity, separating, aliased, inestimable, infinite } =
        solution::solve(&mut likelihood, summary.weight / summary.frequencies)?;
    let effects = likelihood.arrangement.effects.clone();
    let design = likelihood.problem.design.clone();
    let kept_levels = overlap.count_levels(&effects);
    let rank = likelihood.slopes() - aliased.len() + kept_levels.iter().sum::<usize>() - nullity;

    let mut coefficients = last.coefficients();
    let mut log_likelihood = last.value();
    let mut curvature = expected(&likelihood, last, true)?;
    if options.bias_correction {
        let optimum = Optimum {
            likelihood: &likelihood,
            coefficients: &coefficients,
            curvature,
            kept_levels: &kept_levels,
            rank,
        };
        let start = likelihood.evaluate(corrected(optimum)?)?;
        let every_slope = vec![true; likelihood.slopes()];
        let aliased = std::mem::replace(&mut likelihood.held, every_slope);
        let last = likelihood.maximise(start, true)?.ending.converged()?;
        likelihood.held = aliased;
        coefficients = last.coefficients();
        log_likelihood = last.value();
        curvature = expected(&likelihood, last, false)?;
    }
    let optimum =
        Optimum { likelihood: &likelihood, coefficients: &coefficients, curvature, kept_levels: &kept_levels, rank };
    let mut covariances = optimum.covariances(functions, &options.covariance, options.budget)?;
    let repaired = covariances.repair(likelihood.slopes())?;
    let joint = covariances.sandwich.as_ref().unwrap_or(&covariances.inverse);
    let joint = by_columns(joint, &design, functions.len())?;

    let survey = &likelihood.survey;
    let mean_weight = survey.weight / survey.frequencies;
    let without_error = covariances.without_error(&design, &options.covariance, mean_weight);
    let statistics = Statistics {
        rank,
        has_constant: true,
        iterations: likelihood.steps.get(),
        observations: survey.frequencies,
        mean_weight,
        successes: survey.successes,
        failures: survey.failures,
        log_likelihood,
        null_log_likelihood: null::log_likelihood(&likelihood)?,
        separated_rows: Some(summary.rows - survey.rows),
        clusters: covariances.clusters.iter().copied().min(),
        clustering: Clustering {
            counts: covariances.clusters,
            repaired,
            without_error,
            understated: Vec::new(),
            has_nested_effect: covariances.has_nested_effect,
        },
        // A dropped row has one outcome, and adds nothing to the saturated log-likelihood or the binomial coefficients.
        ..Statistics::of_rows(&design, summary)
    };

    let Direction { slopes, levels: mut values } = likelihood.to_raw(likelihood.to_centred(&coefficients));
    normalise(&mut values, &effects, &overlap, &anchors(&effects, &overlap));
    let by_column = |centred: Direction| {
        let Direction { slopes, levels } = likelihood.to_raw(centred);
        Direction { slopes: design.to_columns(&slopes), levels }
    };
    let separating = separating.into_iter().map(|(round, centred)| (round, by_column(centred))).collect();
    let fitted = FittedEffects { effects, values, limits, separating, inestimable: inestimable.map(by_column) };
    let fitted_design = Arc::new(Design { effects: Some(Arc::new(fitted)), ..(*design).clone() });
    let problem = Problem::new(fitted_design, likelihood.problem.outcome.clone(), likelihood.problem.link);

    let in_columns = |(slope, vector): &(usize, Sparse)| (design.columns[*slope], design.sparse_to_columns(vector));
    let aliased = Echelon(aliased.iter().map(in_columns).collect());
    let mut dropped = design.reference_columns();
    for column in aliased.pivots() {
        dropped[column] = true;
    }
    let inference = Inference {
        coverage: Coverage::all(&problem, &aliased),
        inverse: by_columns(&covariances.inverse, &design, 0)?.into(),
        sandwich: covariances.sandwich.map(|sandwich| by_columns(&sandwich, &design, 0)).transpose()?,
    };
    let predictor = Predictor { coefficients: design.to_columns(&slopes), limits: Limits::default() };
    let mut estimate = Estimate::new(problem, predictor, aliased, dropped, Some(inference), statistics);
    estimate.signs = Some(infinite.into_iter().map(|(slope, limit)| (design.columns[slope], limit)).collect());
    let finite = (0..design.size()).filter(|&column| !estimate.dropped[column]);
    let restrictions = each_zero(finite);
    estimate.statistics.wald = Some(estimate.wald(&restrictions, likelihood.runner.workers)?);
    Ok((estimate, joint))
}

/// A matrix over the slopes in term order as one over the storage columns, followed by so many `more` of its rows.
fn by_columns(matrix: &Square, design: &Design, more: usize) -> Result<Square> {
    let slopes = design.positions.iter().map(|position| position.map(|position| position.0));
    let places: Vec<Option<usize>> = slopes.chain((design.columns.len()..).take(more).map(Some)).collect();
    Square::from_rows(places.len(), |row, entries| {
        for (entry, place) in entries.iter_mut().zip(&places) {
            *entry = places[row].zip(*place).map_or(0.0, |(i, j)| matrix.row(i)[j]);
        }
    })
}
