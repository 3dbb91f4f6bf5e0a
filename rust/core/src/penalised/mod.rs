//! Ridge, lasso and elastic net: one penalty or a path of them, with cross-validation.
//!
//! Every fit is by proximal Newton steps, and there are two ways to find a step. [`direct`] holds `X'WX`, and lets all
//! penalties and folds share their passes. [`iterative`] holds nothing but vectors, and serves designs of any width.

mod direct;
mod iterative;
mod penalty;
mod route;
mod separation;
mod solution;
#[cfg(test)]
mod tests;
mod tolerance;
mod training;
mod validation;

use std::sync::Arc;

use iterative::Identities;
use route::{Route, entries_per_row};
pub use separation::Separation;
use serde::Deserialize;
use solution::Finisher;
pub use solution::Solution;
use tolerance::Tolerance;
use training::Training;
pub use validation::Validation;

use crate::design::{Blueprint, CoefficientIndex, Factor, Problem};
use crate::estimate::Statistics;
use crate::family::levels::Kind;
use crate::pass::penalised::{Folds, MomentSums, Response, SetMoments, TrainingSet};
use crate::pass::{Runner, Source, Step};
use crate::table::Expr;
use crate::workers::Workers;
use crate::{Error, Result};

/// The default penalties are glmnet's. They start where an `l1_ratio` of at least this zeroes every coefficient...
const MIN_L1_RATIO: f64 = 1e-3;
/// ...and end at this share of that, or at the next if there are fewer rows than columns.
const LAST_PENALTY: f64 = 1e-4;
const LAST_PENALTY_IF_WIDE: f64 = 1e-2;
/// A design with no more entries is fitted as exactly as rounding allows, which then takes milliseconds more.
const SMALL_DATA: f64 = (1 << 18) as f64;

#[derive(Clone, Debug, Deserialize)]
#[serde(default)]
pub struct Options {
    pub l1_ratio: f64,
    /// In any order. Without them, `count` of the default sequence.
    pub penalties: Option<Vec<f64>>,
    pub count: usize,
    pub standardize: bool,
    /// The positions of the free coefficients, apart from the intercept.
    pub unpenalized: Vec<CoefficientIndex>,
    pub folds: Option<FoldRule>,
    /// The bytes that matrices, or a copy of the columns, may take.
    pub budget: usize,
    /// Whether a penalty stands against the mean log-likelihood. Otherwise it stands against the sum.
    pub per_weight: bool,
    /// Whether to keep the coefficients of the fits that leave out a fold.
    pub keep_folds: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            l1_ratio: 0.0,
            penalties: None,
            count: 100,
            standardize: true,
            unpenalized: Vec::new(),
            folds: None,
            budget: 1 << 30,
            per_weight: true,
            keep_folds: false,
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FoldRule {
    Drawn { count: u32, seed: u64 },
    Column(Factor),
}

pub struct Path {
    pub penalties: Vec<f64>,
    /// The fit on all the rows at each penalty.
    pub solutions: Vec<Solution>,
    /// The same without each fold that has any weight.
    pub folds: Vec<Vec<Solution>>,
    pub validation: Option<Validation>,
    pub separation: Separation,
    pub rows: usize,
    /// What the rows settle, and the null model's log-likelihood. There is no fingerprint.
    pub statistics: Statistics,
    pub trace: Vec<Step>,
}

/// What both solvers work with.
#[derive(Clone, Copy)]
struct Context<'a> {
    runner: &'a Runner<'a>,
    problem: &'a Arc<Problem>,
    /// Empty unless the solver is iterative and has a lasso.
    identities: &'a Identities,
    finisher: Finisher<'a>,
    tolerance: Tolerance,
    budget: usize,
    equations: usize,
}

impl Context<'_> {
    /// The length of a vector of coefficients.
    fn size(&self) -> usize {
        self.equations * self.problem.design.size()
    }
}

/// Fits some training sets. It begins with the null model of each, which has only the free coefficients.
trait Solver {
    /// The score of every column at the null model of the first training set.
    fn null_scores(&self) -> &[f64];

    fn null_log_likelihood(&self) -> f64;

    /// For each training set, its solution at each of the `penalties`, which fall.
    fn paths(&mut self, penalties: &[f64]) -> Result<Vec<Vec<Solution>>>;
}

/// A stacked `problem` must be multinomial. It is fitted in the symmetric form, with an equation for every level.
pub fn fit_path(source: &dyn Source, workers: &Workers, problem: Problem, options: &Options) -> Result<Path> {
    let equations = problem.design.stack.as_ref().map_or(1, |stack| stack.family.levels);
    let route = Route::choose(source, problem.design.base(), equations, options);
    fit_by(route, &Runner::new(source, workers), &problem, options)
}

/// The problem whose blocks the passes read, and any multinomial response among its factors.
fn unstacked(problem: &Problem) -> Result<(Problem, Option<Response>)> {
    let Some(stack) = &problem.design.stack else { return Ok((problem.clone(), None)) };
    if stack.family.kind != Kind::Multinomial {
        return Err(Error::malformed("an ordinal model takes no penalty"));
    }
    problem.require_response()?;
    Ok((problem.base(), Some(Response { factor: stack.base.factors.len(), levels: stack.family.levels })))
}

fn fit_by(route: Route, runner: &Runner, original: &Problem, options: &Options) -> Result<Path> {
    let (mut problem, response) = unstacked(original)?;
    let source = runner.source;
    let sets = training_sets(&mut problem, response, options.folds.as_ref());
    let equations = sets[0].equations();
    let mut groups = sets.chunks(route.sets_at_once(equations * problem.design.size(), options));

    let first_group = groups.next().unwrap_or_default();
    let MomentSums { sets: moments, summary } = training::moments(runner, &problem, first_group)?;
    training::require_outcomes(sets[0], &moments[0])?;
    problem.basis.centre = training::centres(&problem, &moments[0]);
    let problem = Arc::new(problem);
    let mut trainings = standardise(&problem, options, first_group, moments)?;
    let separation = separation::find(runner, original, options)?;

    let is_small = source.rows() as f64 * entries_per_row(source, &problem.design) <= SMALL_DATA;
    let needs_identities = route != Route::Direct && options.l1_ratio > 0.0;
    let identities = if needs_identities { Identities::find(runner, &problem)? } else { Identities::default() };
    let context = Context {
        identities: &identities,
        runner,
        equations,
        problem: &problem,
        finisher: Finisher { problem: &problem, keep_folds: options.keep_folds },
        tolerance: if is_small { Tolerance::Rounding } else { Tolerance::Promised },
        budget: options.budget,
    };
    let copy = match (route, source.resident()) {
        (Route::Copied, Some(rows)) => {
            Some(iterative::ColumnCopy::new(&problem, &rows, &sets, options.l1_ratio > 0.0)?)
        }
        _ => None,
    };

    let mut statistics = Statistics::of_rows(&problem.design, &summary);
    statistics.has_constant = problem.design.has_intercept();
    statistics.levels = trainings[0].levels.clone();
    let mut penalties = options.penalties.clone();
    let mut paths = Vec::new();
    let mut validation = Validation::default();
    loop {
        let mut solver: Box<dyn Solver> = match &copy {
            Some(copy) => Box::new(iterative::OnCopy::new(context, copy, &trainings)?),
            None if route == Route::Direct => Box::new(direct::Direct::new(context, &trainings)?),
            None => Box::new(iterative::OnSource::new(context, &trainings)?),
        };
        if paths.is_empty() {
            statistics.null_log_likelihood = null_log_likelihood(context, options, &trainings[0], &*solver)?;
        }
        let penalties = match &penalties {
            Some(penalties) => penalties,
            None => {
                let greatest = trainings[0].greatest_penalty(solver.null_scores());
                &*penalties.insert(default_penalties(greatest, source.rows(), &problem, options)?)
            }
        };
        for (training, path) in trainings.iter().zip(paths_in_order(&mut *solver, penalties)?) {
            if training.set.held_out.is_some() {
                validation.add_fold(training, &path);
            }
            paths.push(path);
        }
        drop(solver);
        let Some(group) = groups.next() else { break };
        let moments = training::moments(runner, &problem, group)?;
        trainings = standardise(&problem, options, group, moments.sets)?;
    }

    let folds = paths.split_off(1);
    if options.folds.is_some() {
        if folds.len() < 2 {
            return Err(Error::TooFewFolds);
        }
        validation.conclude();
    }
    Ok(Path {
        penalties: penalties.unwrap_or_default(),
        solutions: paths.swap_remove(0),
        folds,
        validation: options.folds.is_some().then_some(validation),
        separation,
        rows: summary.rows,
        statistics,
        trace: runner.take_trace(),
    })
}

/// That of the intercept, if there is one, and the offset.
fn null_log_likelihood(context: Context, options: &Options, training: &Training, solver: &dyn Solver) -> Result<f64> {
    let Problem { design, outcome, link, .. } = &**context.problem;
    if design.offset.is_none() {
        return Ok(training.null_log_likelihood(context.problem));
    }
    if options.unpenalized.is_empty() {
        return Ok(solver.null_log_likelihood());
    }
    let constant = (CoefficientIndex(0), Expr::Number(f64::from(design.has_intercept())));
    let design = Blueprint { dense: vec![constant], offset: design.offset.clone(), ..Blueprint::default() };
    let problem = Problem::new(Arc::new(design.into()), outcome.clone(), *link);
    let options = Options { penalties: Some(Vec::new()), ..Options::default() };
    Ok(fit_path(context.runner.source, context.runner.workers, problem, &options)?.statistics.null_log_likelihood)
}

/// All the rows, and then all but each fold. A column of folds joins the design's factors, so that blocks read it.
fn training_sets(problem: &mut Problem, response: Option<Response>, rule: Option<&FoldRule>) -> Vec<TrainingSet> {
    let mut sets = vec![TrainingSet { held_out: None, response }];
    let (folds, count) = match rule {
        None => return sets,
        Some(&FoldRule::Drawn { count, seed }) => (Folds::Drawn { count, seed }, count),
        Some(FoldRule::Column(factor)) => {
            let factors = &mut Arc::make_mut(&mut problem.design).factors;
            factors.push(factor.clone());
            (Folds::Levels(factors.len() - 1), factor.levels.len() as u32)
        }
    };
    sets.extend((0..count).map(|fold| TrainingSet { held_out: Some((folds, fold)), response }));
    sets
}

/// Passes over the sets whose fold has no weight.
fn standardise(
    problem: &Problem,
    options: &Options,
    sets: &[TrainingSet],
    moments: Vec<SetMoments>,
) -> Result<Vec<Training>> {
    let mut trainings = Vec::new();
    for (&set, moments) in sets.iter().zip(moments) {
        if set.held_out.is_none() || moments.held_weight > 0.0 {
            training::require_outcomes(set, &moments)?;
            trainings.push(Training::new(problem, options, set, &moments)?);
        }
    }
    Ok(trainings)
}

fn default_penalties(greatest_lasso: f64, rows: usize, problem: &Problem, options: &Options) -> Result<Vec<f64>> {
    if greatest_lasso == 0.0 {
        return Err(Error::NothingPenalised);
    }
    let first = greatest_lasso / options.l1_ratio.max(MIN_L1_RATIO);
    let columns = problem.design.columns.len() - usize::from(problem.design.has_intercept());
    let last_share = if rows < columns { LAST_PENALTY_IF_WIDE } else { LAST_PENALTY };
    let steps = options.count.max(2) - 1;
    Ok((0..options.count).map(|k| first * last_share.powf(k as f64 / steps as f64)).collect())
}

/// The solutions for `penalties` in any order, and with any repeats.
fn paths_in_order(solver: &mut dyn Solver, penalties: &[f64]) -> Result<Vec<Vec<Solution>>> {
    let mut falling = penalties.to_vec();
    falling.sort_by(|a, b| b.total_cmp(a));
    falling.dedup();
    let paths = solver.paths(&falling)?;
    if falling == penalties {
        return Ok(paths);
    }
    let place = |penalty: &f64| falling.partition_point(|other| other > penalty);
    Ok(paths.into_iter().map(|path| penalties.iter().map(|penalty| path[place(penalty)].clone()).collect()).collect())
}
