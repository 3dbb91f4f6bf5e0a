//! The null model: an intercept if the terms span a constant, and otherwise nothing but the offset.

use std::sync::Arc;

use super::information::FactoredInformation;
use super::likelihood::{Likelihood, SINGULAR_PIVOT};
use super::objective::Point;
use super::restricted::{Penalty, Restricted};
use super::{plain, rank, separation, start};
use crate::Result;
use crate::design::{Blueprint, CoefficientIndex, Design, Problem, Stack};
use crate::inference::wald::{Restriction, working_restrictions};
use crate::kernel::link::Information;
use crate::linalg::sparse::CANCELLED;
use crate::linalg::{Pivoting, Sparse, dot};
use crate::pass::probe::Probe;
use crate::pass::summary::Summarise;
use crate::table::Expr;

/// The columns fit the constant perfectly if they miss it by no more than this, which is the rounding of a solve.
const PERFECT_FIT: f64 = 1e-9;

pub struct NullModel {
    pub log_likelihood: f64,
    /// For a binary model, in the working coordinates of the full one.
    pub coefficients: Vec<f64>,
}

/// Raw coefficients that give every row the linear predictor one, if there are any. They are zero in aliased columns.
pub fn constant(likelihood: &Likelihood, point: &Point, information: &FactoredInformation) -> Result<Option<Sparse>> {
    let found = match (&likelihood.problem.design.stack, likelihood.evident_constant()) {
        (Some(stack), _) => stacked_constant(likelihood, stack)?,
        (None, Some(constant)) => Some(constant),
        (None, None) => hidden_constant(likelihood, point, information)?,
    };
    let Some(mut constant) = found else { return Ok(None) };
    for (pivot, null_vector) in &likelihood.null.0 {
        constant.subtract(constant.get(*pivot), null_vector);
    }
    Ok(Some(constant))
}

/// The constant of the base design, in every predictor. Where none is evident, it is sought as for a binary model.
fn stacked_constant(likelihood: &Likelihood, stack: &Stack) -> Result<Option<Sparse>> {
    let in_each = |constant: Sparse| stack.constant(&constant, &vec![1.0; stack.family.predictors()]);
    if !stack.base.constant.is_empty() {
        return Ok(Some(in_each(stack.base.constant.clone().map(|column| (column, 1.0)).collect())));
    }
    let runner = likelihood.runner;
    let problem = Arc::new(likelihood.problem.base());
    let mut base = Likelihood::new(runner, problem.clone(), runner.ask("null", &problem, Summarise)?);
    rank::survey(&mut base)?;
    let (point, information) = base.evaluate_exactly(vec![0.0; problem.design.size()], Information::Observed)?;
    let information = FactoredInformation::as_it_is(&base, information, Pivoting::new(&base.dropped, SINGULAR_PIVOT))?;
    Ok(constant(&base, &point, &information)?.map(in_each))
}

/// Regresses the constant on the columns. The sums can only suggest a perfect fit, so the rows confirm it.
fn hidden_constant(
    likelihood: &Likelihood,
    point: &Point,
    information: &FactoredInformation,
) -> Result<Option<Sparse>> {
    let Some(products) = &information.weighted_columns else { return Ok(None) };
    let regression = information.factorization.solve(products);
    let unexplained = point.weight - dot(&regression, products);
    if unexplained >= PERFECT_FIT * point.weight {
        return Ok(None);
    }
    let centred = Sparse::from_dense(&likelihood.problem.basis.working_to_centred(&regression));
    let probe = Probe { coefficients: point.coefficients.clone(), step: regression, margin: false };
    let fitted = likelihood.ask("probe", probe)?.moves;
    let without_noise = centred.iter().filter(|&(column, x)| x.abs() * likelihood.max_abs[column] > CANCELLED);
    Ok((fitted.high - fitted.low < PERFECT_FIT).then(|| without_noise.collect()))
}

pub fn fit(likelihood: &Likelihood, constant: Option<&Sparse>) -> Result<NullModel> {
    let Problem { design, link, .. } = &*likelihood.problem;
    let summary = &likelihood.summary;
    let (log_likelihood, intercept) = match &design.offset {
        Some(offset) => fit_with_offset(likelihood, offset, constant.is_some())?,
        None => (summary.null_log_likelihood(*link, constant.is_some()), summary.totals().intercept(*link)),
    };
    let mut centred = vec![0.0; design.size()];
    if let Some(constant) = constant.filter(|_| design.stack.is_none()) {
        constant.add_to(&mut centred, intercept);
    }
    Ok(NullModel { log_likelihood, coefficients: likelihood.working_from_centred(centred) })
}

/// The log-likelihood and the intercept. Where every outcome occurs, the estimate is finite.
fn fit_with_offset(full: &Likelihood, offset: &Expr, has_constant: bool) -> Result<(f64, f64)> {
    let dense = if has_constant { vec![(CoefficientIndex(0), Expr::Number(1.0))] } else { Vec::new() };
    let design = Blueprint { dense, offset: Some(offset.clone()), ..Blueprint::default() };
    let design = match &full.problem.design.stack {
        Some(stack) => Design::stacked(design.into(), stack.family)?,
        None => design.into(),
    };
    let problem = Problem::new(Arc::new(design), full.problem.outcome.clone(), full.problem.link);

    let first_pass = full.runner.passes();
    let (mut null, start) = start::begin(full.runner, problem, None, full.accelerated)?;
    let optimum = if null.summary.has_every_outcome() {
        plain::maximise(&mut null, start, true)?.converged()?
    } else {
        separation::maximise(&mut null, start)?.0
    };
    full.runner.relabel(first_pass, "null");
    Ok((optimum.value(), optimum.coefficients().first().copied().unwrap_or(0.0)))
}

/// The null model's maximum under the full model's penalty of Firth.
pub fn penalised(likelihood: &Likelihood, restrictions: &[Restriction], start: Vec<f64>) -> Result<f64> {
    let problem = &likelihood.problem;
    let zeros = working_restrictions(restrictions, &problem.basis.back_transform(&problem.design, &likelihood.null));
    Ok(Restricted::at_zero(likelihood, Penalty::Firth, zeros).maximise(start)?.value)
}

/// What the null model sets to zero: each coefficient, less its part in a multiple of the `constant`.
pub fn restrictions(likelihood: &Likelihood, constant: Option<&Sparse>) -> Vec<Restriction> {
    let mut is_free = likelihood.problem.design.reference_columns();
    for pivot in likelihood.null.pivots() {
        is_free[pivot] = true;
    }
    let constants = match (constant, &likelihood.problem.design.stack) {
        (Some(constant), Some(stack)) => stack.split(constant),
        _ => constant.into_iter().cloned().collect(),
    };
    // The first coefficient of each predictor's constant stays free, and the others are tied to it.
    let anchored: Vec<_> = constants.iter().filter_map(|constant| Some((constant, constant.iter().next()?))).collect();
    for (_, (anchor, _)) in &anchored {
        is_free[*anchor] = true;
    }
    let restriction = |column: usize| {
        let ties = anchored.iter().map(|(constant, (anchor, share))| (*anchor, -constant.get(column) / share));
        (column, ties.chain([(column, 1.0)]).collect())
    };
    (0..is_free.len()).filter(|&column| !is_free[column]).map(restriction).collect()
}
