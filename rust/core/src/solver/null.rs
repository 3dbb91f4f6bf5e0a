//! The null model: an intercept if the terms span a constant, and otherwise nothing but the offset.

use std::sync::Arc;

use super::information::FactoredInformation;
use super::likelihood::Likelihood;
use super::objective::Point;
use super::restricted::{Penalty, Restricted};
use super::{plain, start};
use crate::Result;
use crate::design::{Blueprint, CoefficientIndex, Problem};
use crate::inference::wald::{Restriction, working_restrictions};
use crate::linalg::sparse::CANCELLED;
use crate::linalg::{Sparse, dot};
use crate::pass::probe::Probe;
use crate::table::Expr;

/// The columns fit the constant perfectly if they miss it by no more than this, which is the rounding of a solve.
const PERFECT_FIT: f64 = 1e-9;

pub struct NullModel {
    pub log_likelihood: f64,
    /// In the working coordinates of the full model.
    pub coefficients: Vec<f64>,
}

/// Raw coefficients that give every row the linear predictor one, if there are any. They are zero in aliased columns.
pub fn constant(likelihood: &Likelihood, point: &Point, information: &FactoredInformation) -> Result<Option<Sparse>> {
    let found = match likelihood.evident_constant() {
        Some(constant) => Some(constant),
        None => hidden_constant(likelihood, point, information)?,
    };
    let Some(mut constant) = found else { return Ok(None) };
    for (pivot, null_vector) in &likelihood.null.0 {
        constant.subtract(constant.get(*pivot), null_vector);
    }
    Ok(Some(constant))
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
    let totals = likelihood.summary.totals();
    let (log_likelihood, intercept) = match &design.offset {
        Some(offset) => fit_with_offset(likelihood, offset, constant.is_some())?,
        None => (totals.null_log_likelihood(*link, constant.is_some()), totals.intercept(*link)),
    };
    let mut centred = vec![0.0; design.size()];
    if let Some(constant) = constant {
        constant.add_to(&mut centred, intercept);
    }
    Ok(NullModel { log_likelihood, coefficients: likelihood.working_from_centred(centred) })
}

/// The log-likelihood and the intercept. Both outcomes occur, so the estimate is finite.
fn fit_with_offset(full: &Likelihood, offset: &Expr, has_constant: bool) -> Result<(f64, f64)> {
    let dense = if has_constant { vec![(CoefficientIndex(0), Expr::Number(1.0))] } else { Vec::new() };
    let design = Blueprint { dense, offset: Some(offset.clone()), ..Blueprint::default() };
    let problem = Problem::new(Arc::new(design.into()), full.problem.outcome.clone(), full.problem.link);

    let first_pass = full.runner.passes();
    let (mut null, start) = start::begin(full.runner, problem, None, full.accelerated)?;
    let optimum = plain::maximise(&mut null, start, true)?.converged()?;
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
    // The constant's first coefficient stays free, and the others are tied to it.
    let anchor = constant.and_then(|constant| constant.iter().next());
    if let Some((column, _)) = anchor {
        is_free[column] = true;
    }
    let restriction = |column: usize| {
        let mut terms = vec![(column, 1.0)];
        if let (Some(constant), Some((anchor, share))) = (constant, anchor) {
            terms.push((anchor, -constant.get(column) / share));
        }
        (column, terms.into_iter().collect())
    };
    (0..is_free.len()).filter(|&column| !is_free[column]).map(restriction).collect()
}
