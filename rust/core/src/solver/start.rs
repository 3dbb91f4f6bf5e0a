//! Where Newton's method begins: the centre of the columns, the data summary, and the first coefficients.

use std::sync::Arc;

use super::accelerate::{SampleHessian, Samples};
use super::evaluation::{Evaluation, on_all_rows};
use super::likelihood::Likelihood;
use crate::design::{Basis, Problem};
use crate::linalg::Sparse;
use crate::linalg::sparse::Echelon;
use crate::pass::Runner;
use crate::pass::newton::{HessianKind, Newton};
use crate::pass::summary::{DataSummary, Summarise};
use crate::{Error, Result};

/// A start is thrown away if its log-likelihood is this many times that of the overall odds.
const POOR_START: f64 = 1.25;
/// Beyond these sizes, sums of a column's weighted squares could overflow or underflow.
const MAGNITUDES: std::ops::Range<f64> = 1e-130..1e130;

/// Working coefficients, with whatever is known there already.
pub struct Start {
    pub coefficients: Vec<f64>,
    /// On all the rows.
    pub evaluation: Option<Evaluation>,
    pub sample_hessian: Option<SampleHessian>,
}

impl From<Vec<f64>> for Start {
    fn from(coefficients: Vec<f64>) -> Self {
        Self { coefficients, evaluation: None, sample_hessian: None }
    }
}

/// Centres the columns and checks the rows. `given` coefficients are raw and in term order.
pub fn begin<'a>(
    runner: &'a Runner<'a>,
    problem: Problem,
    given: Option<&[f64]>,
    accelerated: bool,
) -> Result<(Likelihood<'a>, Start)> {
    let problem = Arc::new(problem);
    let samples = if accelerated { Samples::draw(runner, &problem)? } else { None };
    let (mut likelihood, start) = match samples {
        Some(samples) => begin_from_samples(runner, problem, given, &samples)?,
        None => begin_from_all_rows(runner, problem, given)?,
    };
    likelihood.accelerated = accelerated;
    if let Some(evaluation) = &start.evaluation
        && is_poor(&likelihood, evaluation.point.value)?
    {
        let cold = likelihood.cold_start().into();
        return Ok((likelihood, cold));
    }
    Ok((likelihood, start))
}

fn begin_from_all_rows<'a>(
    runner: &'a Runner<'a>,
    mut problem: Arc<Problem>,
    given: Option<&[f64]>,
) -> Result<(Likelihood<'a>, Start)> {
    let summary = runner.ask("summary", &problem, Summarise)?;
    // Samples are used only if they have every level, so only here can one be empty.
    Arc::make_mut(&mut problem).design = problem.design.clone().tied(&summary.levels.totals);
    let likelihood = checked(Likelihood::new(runner, centred_on(problem, &summary), summary))?;
    let start = match given {
        Some(raw) => {
            let coefficients = centred_coefficients(&likelihood.problem, raw);
            let evaluation = on_all_rows(
                runner,
                &likelihood.problem,
                first_pass(&likelihood.problem, &coefficients, HessianKind::Exact),
            )?;
            Start { coefficients, evaluation: Some(evaluation), sample_hessian: None }
        }
        None => likelihood.cold_start().into(),
    };
    Ok((likelihood, start))
}

/// A sample supplies the centre and the coefficients, and the first pass over all the rows takes the data summary on
/// its way, which saves a read.
fn begin_from_samples<'a>(
    runner: &'a Runner<'a>,
    problem: Arc<Problem>,
    given: Option<&[f64]>,
    samples: &Samples,
) -> Result<(Likelihood<'a>, Start)> {
    let problem = centred_on(problem, &samples.summary);
    let (coefficients, sample_hessian) = match given {
        Some(raw) => (centred_coefficients(&problem, raw), None),
        None => samples.fit(runner, &problem)?,
    };
    let hessian = Samples::first_hessian_kind(runner.source, &problem, sample_hessian.as_ref());
    let pass = Newton { summary: true, ..first_pass(&problem, &coefficients, hessian) };
    let mut evaluation = on_all_rows(runner, &problem, pass)?;
    let summary = evaluation.summary.take().ok_or(Error::NoRows)?;
    let likelihood = checked(Likelihood::new(runner, problem, summary))?;
    Ok((likelihood, Start { coefficients, evaluation: Some(evaluation), sample_hessian }))
}

fn first_pass(problem: &Problem, coefficients: &[f64], hessian: HessianKind) -> Newton {
    // It may be the last too, and the null model must then be able to tell whether the columns span a constant.
    let weighted_columns = hessian == HessianKind::Exact && problem.design.constant.is_empty();
    Newton { coefficients: coefficients.to_vec(), hessian, weighted_columns, ..Newton::default() }
}

/// The better of some centred coefficients and the cold start. Those of other rows may fit these hopelessly.
pub fn restart(likelihood: &Likelihood, centred: Vec<f64>) -> Result<Start> {
    let warm = likelihood.evaluate(likelihood.working_from_centred(centred), HessianKind::None)?.point;
    let cold = likelihood.evaluate(likelihood.cold_start(), HessianKind::None)?.point;
    let better = if warm.value > cold.value { warm } else { cold };
    Ok(better.coefficients.into())
}

fn centred_on(mut problem: Arc<Problem>, summary: &DataSummary) -> Arc<Problem> {
    Arc::make_mut(&mut problem).basis = Basis::centred_on(&problem.design, &summary.medians(&problem.design));
    problem
}

fn centred_coefficients(problem: &Problem, raw: &[f64]) -> Vec<f64> {
    let design = &problem.design;
    let raw = Sparse::from_dense(&design.to_columns(raw));
    problem.basis.shifter(design, &Echelon::default()).centred(&raw).to_dense(design.size())
}

/// Whether a start with this log-likelihood is clearly worse than the cold one.
fn is_poor(likelihood: &Likelihood, value: f64) -> Result<bool> {
    let Problem { design, link, .. } = &*likelihood.problem;
    let is_worse_than = |cold: f64| value.is_nan() || value < POOR_START * cold;
    let without_offset = likelihood.summary.null_log_likelihood(*link, !design.base().constant.is_empty());
    if design.offset.is_none() || !is_worse_than(without_offset) {
        return Ok(is_worse_than(without_offset));
    }
    let cold = likelihood.evaluate(likelihood.cold_start(), HessianKind::None)?;
    Ok(is_worse_than(cold.point.value))
}

/// Refuses rows that no model can be fitted to.
pub fn checked(likelihood: Likelihood) -> Result<Likelihood> {
    let summary = &likelihood.summary;
    if summary.rows == 0 {
        return Err(Error::NoRows);
    }
    if likelihood.problem.design.stack.is_some() {
        if summary.levels.totals.iter().filter(|&&total| total > 0.0).count() < 2 {
            return Err(Error::OneLevel);
        }
    } else if !summary.has_every_outcome() {
        return Err(Error::OneOutcome { event: summary.successes > 0.0 });
    }
    for coefficient in likelihood.problem.design.indices() {
        let column = likelihood.problem.design.column(coefficient);
        let size = summary.max_abs(column, 0.0);
        if size != 0.0 && !MAGNITUDES.contains(&size) {
            return Err(Error::Magnitude { coefficient });
        }
    }
    Ok(likelihood)
}
