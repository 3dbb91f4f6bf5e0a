//! Exact answers under separation (Albert and Anderson, 1984).
//!
//! Rows that may be separated are excluded until the rest have a finite estimate, which proves that none of the rest is
//! separated. Any separating direction then lies in the null space of the rest, usually a small one, where the cone of
//! the excluded rows decides the matter. Which rows were excluded affects only the time taken.

use std::sync::Arc;

use super::likelihood::Likelihood;
use super::newton::{Divergence, Ending};
use super::plain::{self, Optimum};
use super::rank;
use super::start::{Start, restart};
use crate::design::Exclusion;
use crate::linalg::Sparse;
use crate::linalg::cone::Cone;
use crate::linalg::sparse::{CANCELLED, Echelon, combined, largest};
use crate::pass::probe::{Extent, Project, Ranges};
use crate::pass::summary::Support;
use crate::predictor::Limits;
use crate::{Error, Result};

/// Each round excludes or returns some rows. Only rows that run off at very different rates need more than a few.
const MAX_ROUNDS: usize = 60;
/// A row is excluded if the diverging step moves it by more than this share of the largest move.
const DRIFTING_SHARE: f64 = 0.01;
/// A unit vector adds nothing to the span of others if no more than this is left of it.
const DEPENDENT: f64 = 1e-9;

/// What separation leaves of a fit besides its finite part. The default is none.
#[derive(Default)]
pub struct Separation {
    pub limits: Limits,
    /// The rows that are predicted perfectly.
    pub rows: usize,
}

/// The fit of the rows that are left once every suspect is excluded.
pub enum Overlap {
    Fitted(Box<Optimum>),
    /// Every row is separated.
    Empty,
    /// The promised accuracy was not reached.
    Undecided,
}

/// The optimum of the rows that are not separated. Afterwards the null vectors are the aliased directions alone.
pub fn maximise(likelihood: &mut Likelihood, start: Start) -> Result<(Optimum, Separation)> {
    match fit_overlap(likelihood, start)? {
        Overlap::Fitted(optimum) if likelihood.problem.exclusions.is_empty() => Ok((*optimum, Separation::default())),
        Overlap::Fitted(optimum) => decide(likelihood, *optimum),
        Overlap::Empty => Err(complete_separation(likelihood)?),
        Overlap::Undecided => Err(Error::Convergence),
    }
}

/// Excludes suspect rows until the rest converge.
pub fn fit_overlap(likelihood: &mut Likelihood, start: Start) -> Result<Overlap> {
    let mut start = exclude_one_sided_columns(likelihood, start)?;
    for _ in 0..MAX_ROUNDS {
        let (last, Divergence { largest_move, separates_all }) = match plain::maximise(likelihood, start, false)? {
            Ending::Converged(optimum) => return Ok(Overlap::Fitted(Box::new(optimum))),
            Ending::Diverging(last, divergence) => (last, divergence),
            Ending::Stalled => break,
        };
        // The rows of one-sided columns are sure to be separated, unlike those that were only seen to drift.
        let exclusions = &likelihood.problem.exclusions;
        if separates_all && exclusions.iter().all(|rule| matches!(rule, Exclusion::Columns(_))) {
            return Ok(Overlap::Empty);
        }

        let basis = &likelihood.problem.basis;
        let coefficients = basis.working_to_centred(&last.at.point.coefficients);
        let threshold = DRIFTING_SHARE * largest_move.clamp(likelihood.problem.link.least_drift(), 1.0);
        let step = basis.working_to_centred(&last.step.direction).iter().map(|x| x / threshold).collect();
        drop(last);

        let problem = likelihood.problem_mut();
        problem.exclusions.push(Exclusion::Drifting { coefficients: coefficients.clone(), step });
        problem.basis.replaced.clear();
        rank::survey(likelihood)?;
        start = restart(likelihood, coefficients)?;
    }
    Ok(Overlap::Undecided)
}

/// The everyday case, a level with one outcome only, is known from the data summary and costs no iterations.
fn exclude_one_sided_columns(likelihood: &mut Likelihood, mut start: Start) -> Result<Start> {
    let design = likelihood.problem.design.clone();
    let is_reference = design.reference_columns();
    // A baseline can run off only if the constant can make up for it.
    let can_diverge =
        |column: usize| !is_reference[column] || !design.constant.is_empty() && design.is_indicator(column);
    let is_one_sided = |column: usize| likelihood.summary.support(column) == Support::OneSided && can_diverge(column);
    let one_sided: Vec<bool> = (0..design.size()).map(is_one_sided).collect();
    let baseline_is_one_sided = (0..design.size()).any(|column| one_sided[column] && is_reference[column]);

    rank::drop_zero_columns(likelihood, |summary, column| {
        one_sided[column] || summary.support(column) == Support::Empty
    });
    if one_sided.contains(&true) {
        likelihood.problem_mut().exclusions.push(Exclusion::Columns(one_sided));
        start = start.coefficients.into();
    }
    let margins = design.stack.as_ref().map(|stack| likelihood.summary.levels.separated_margins(stack));
    let margins = margins.filter(|margins| margins.contains(&true));
    let needs_survey = baseline_is_one_sided || margins.is_some();
    likelihood.problem_mut().exclusions.extend(margins.map(Exclusion::Columns));
    if needs_survey || rank::has_flat_column(likelihood) {
        rank::survey(likelihood)?;
        start = start.coefficients.into();
    }
    // Columns that are zero in every row have been dropped, which leaves the evaluation as it was.
    start.coefficients = likelihood.working_from_centred(start.coefficients);
    if let Some(evaluation) = &mut start.evaluation {
        evaluation.point.coefficients.clone_from(&start.coefficients);
    }
    Ok(start)
}

/// Decides which of the excluded rows are separated, given the `optimum` of the rest.
fn decide(likelihood: &mut Likelihood, mut optimum: Optimum) -> Result<(Optimum, Separation)> {
    let sizes: Vec<f64> = likelihood.max_abs.iter().map(|&size| if size > 0.0 { size } else { 1.0 }).collect();
    for _ in 0..MAX_ROUNDS {
        // Scaled so that the rows' products are of order one.
        let scaled = likelihood.null.0.iter().map(|(pivot, vector)| vector.divided(sizes[*pivot]));
        let null = Arc::new(likelihood.directions(scaled.collect()));
        let mut projected = likelihood.ask("separation", Project(null.clone()))?;
        projected.cone.prune(likelihood.runner.workers)?;
        let (separated, balanced) = projected.cone.split(likelihood.runner.workers)?;

        if balanced.is_empty() && projected.unmoved == 0 {
            if projected.kept == 0 {
                return Err(complete_separation(likelihood)?);
            }
            let limits = limits(likelihood, &null.vectors, &separated, &sizes);
            return Ok((optimum, Separation { limits, rows: likelihood.summary.rows - projected.kept }));
        }

        // Some excluded rows are not separated. They return, and the estimate is now known to be finite.
        let centred = likelihood.problem.basis.working_to_centred(&optimum.coefficients());
        set_null(likelihood, annihilate(&null.vectors, &balanced, &sizes).0);
        let remaining = likelihood.directions(likelihood.null.vectors().cloned().collect());
        let problem = likelihood.problem_mut();
        problem.basis.replaced.clear();
        problem.exclusions = vec![Exclusion::Directions(Arc::new(remaining))];
        likelihood.rank_known = true;
        let start = restart(likelihood, centred)?;
        optimum = plain::maximise(likelihood, start, true)?.converged()?;
    }
    Err(Error::Convergence)
}

/// The combinations of `vectors` that are orthogonal to each of `rows`, which are in the vectors' coordinates; and the
/// indices of the vectors that complete them to a basis.
fn annihilate(vectors: &[Sparse], rows: &[Sparse], sizes: &[f64]) -> (Vec<Sparse>, Vec<usize>) {
    let echelon = Echelon::of(rows.iter().cloned(), DEPENDENT, |_, row| largest(row, |_, x| x.abs()));
    let combine = |weights: Sparse| {
        let sum = combined(&weights, vectors, CANCELLED);
        let size = |(column, x): (usize, f64)| x.abs() * sizes[column];
        let noise = CANCELLED * sum.iter().map(size).sum::<f64>();
        sum.iter().filter(|&entry| size(entry) > noise).collect()
    };
    let orthogonal = echelon.complement(vectors.len()).into_iter().map(combine).collect();
    (orthogonal, echelon.pivots().collect())
}

/// Replaces the null vectors, and drops the same columns as before where it can.
fn set_null(likelihood: &mut Likelihood, vectors: Vec<Sparse>) {
    let preferred = std::mem::replace(&mut likelihood.dropped, likelihood.problem.design.reference_columns());
    likelihood.null = Echelon::default();
    for vector in vectors {
        rank::insert_null(likelihood, vector, &preferred);
    }
}

/// Parts the null space into the aliased directions, which stay with the fit, and those that the `separated` rows see.
fn limits(likelihood: &mut Likelihood, null: &[Sparse], separated: &[Sparse], sizes: &[f64]) -> Limits {
    let (aliased, seen) = annihilate(null, separated, sizes);
    // The optimum has no coefficient in any of these columns, whichever part it belongs to.
    let dropped = likelihood.dropped.clone();
    set_null(likelihood, aliased);
    likelihood.dropped = dropped;

    let mut places = vec![None; null.len()];
    for (place, &direction) in seen.iter().enumerate() {
        places[direction] = Some(place);
    }
    let project = |row: &Sparse| row.iter().filter_map(|(k, x)| Some((places[k]?, x))).collect::<Sparse>().normalised();
    let directions = seen.iter().map(|&direction| null[direction].clone()).collect();
    Limits {
        separation: Arc::new(likelihood.directions(directions)),
        cone: Cone::new(seen.len(), separated.iter().map(project).collect()),
        ..Limits::default()
    }
}

/// The error for complete separation, naming a variable that does it alone if there is one.
fn complete_separation(likelihood: &mut Likelihood) -> Result<Error> {
    likelihood.problem_mut().exclusions.clear();
    let design = likelihood.problem.design.base();
    let summary = &likelihood.summary;
    let has_one_outcome = |column: usize| match summary.levels.occurring(column - design.dense.len()) {
        Some(levels) => levels <= 1,
        None => summary.support(column) != Support::TwoSided,
    };

    let are_apart = |mut ranges: Vec<Extent>| {
        ranges.retain(|range| range.low <= range.high);
        ranges.sort_by(|a, b| a.low.total_cmp(&b.low));
        ranges.windows(2).all(|pair| pair[0].high < pair[1].low)
    };
    let apart = likelihood.ask("separation", Ranges)?.into_iter().position(are_apart);
    let number = apart.map(|column| &design.dense[column]);

    let pure = design.cells.iter().find(|(first, block)| {
        let is_main_effect = block.value.is_none() && block.factors.len() == 1;
        let mut levels = *first..=first + block.positions.len();
        is_main_effect && levels.all(has_one_outcome)
    });
    let factor = pure.map(|(_, block)| &design.factors[block.factors[0].0].source);
    Ok(Error::Separation { expr: number.or(factor).cloned() })
}
