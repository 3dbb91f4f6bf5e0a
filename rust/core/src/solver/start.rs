//! Where Newton's method begins: the centre of the columns, the data summary, and coefficients from samples.
//!
//! A start that turns out clearly worse than the overall odds is thrown away.

use std::sync::Arc;

use super::envelope;
use super::fitting::{Fitting, Runner, information_cost};
use super::pace::sketch;
use super::samples::{Guess, fit_samples, sample_sizes, step_from_margins};
use super::stages::{self, Staged};
use super::step::Point;
use crate::design::{Basis, Problem};
use crate::distribution::critical;
use crate::kernel::link::Link;
use crate::linalg::sparse::Echelon;
use crate::linalg::{Sparse, dot};
use crate::pass::Local;
use crate::pass::newton::{Detail, Newton};
use crate::pass::summary::{DataSummary, Summarise};
use crate::{Error, Result};

pub struct Start {
    pub coefficients: Vec<f64>,
    /// The objective there, if it has been evaluated on all the rows.
    pub point: Option<Point>,
    pub guess: Option<Guess>,
}

impl From<Vec<f64>> for Start {
    fn from(coefficients: Vec<f64>) -> Self {
        Self { coefficients, point: None, guess: None }
    }
}

/// The centred coefficients of a model that gives every row the overall odds.
pub fn cold(problem: &Problem, summary: &DataSummary) -> Vec<f64> {
    let mut coefficients = vec![0.0; problem.design.size()];
    coefficients[problem.design.constant.clone()].fill(overall(problem.link, summary));
    coefficients
}

/// The linear predictor of the overall odds.
pub fn overall(link: Link, DataSummary { successes, failures, .. }: &DataSummary) -> f64 {
    match link {
        Link::Logit => successes.ln() - failures.ln(),
        Link::Probit => {
            critical(2.0 * successes.min(*failures) / (successes + failures)).copysign(successes - failures)
        }
    }
}

/// The log-likelihood of the overall odds or, without a `constant`, of even odds.
pub fn plain_log_likelihood(DataSummary { successes, failures, .. }: &DataSummary, constant: bool) -> f64 {
    if !constant {
        return -(successes + failures) * std::f64::consts::LN_2;
    }
    -successes * (failures / successes).ln_1p() - failures * (successes / failures).ln_1p()
}

/// Newton's step from the overall odds is the least-squares fit, which falls short. Dividing by one minus its R squared
/// gives the linear discriminant, which is usually much nearer the optimum. The intercept comes first.
pub fn stretch_to_discriminant(
    step: &mut [f64],
    gradient: &[f64],
    DataSummary { successes, failures, .. }: &DataSummary,
) {
    let decrement = dot(step, gradient);
    let explained = decrement / (successes + failures);
    if explained < 0.6 {
        step[0] -= decrement / 2.0 * (successes.recip() - failures.recip());
        step.iter_mut().for_each(|x| *x /= 1.0 - explained);
    }
}

/// `given` is raw and in term order.
pub fn begin<'a>(mut runner: Runner<'a>, problem: Problem, given: Option<&[f64]>) -> Result<(Fitting<'a>, Start)> {
    let (source, mut problem) = (runner.source, Arc::new(problem));
    let samples: Vec<Local> =
        sample_sizes(source, &problem).into_iter().filter_map(|rows| source.sample(rows)).collect();
    // Whatever is wrong with a sample is left for the data summary of all the rows to report.
    let mut glances =
        samples.iter().enumerate().map(|(k, sample)| (k, runner.ask(Some(sample), "sample", &problem, Summarise)));
    let usable = glances
        .find(|(_, glance)| glance.as_ref().map_or(true, |summary| summary.successes > 0.0 && summary.failures > 0.0));
    let (samples, glance) = match usable {
        Some((k, Ok(glance))) => (&samples[k..], glance),
        _ => (&[][..], runner.ask(None, "summary", &problem, Summarise)?),
    };
    Arc::make_mut(&mut problem).basis = Basis::centred_on(&problem.design, &glance.medians(&problem.design));
    let given = given.map(|raw| {
        let raw = Sparse::from_dense(&problem.design.to_columns(raw));
        problem.basis.shifter(&problem.design, &Echelon::default()).centred(&raw).to_dense(problem.design.size())
    });

    let (mut fit, mut start) = if samples.is_empty() {
        let fit = validated(Fitting::new(runner, problem, glance))?;
        let Some(given) = given else {
            let start = cold(&fit.problem, &fit.summary).into();
            return Ok((fit, start));
        };
        (fit, Start::from(given))
    } else {
        let start = match given {
            Some(given) => Ok(given.into()),
            None if sketch(source, &problem) == Detail::Margins => {
                step_from_margins(&mut runner, &problem, &glance).map(Start::from)
            }
            None => fit_samples(&mut runner, &problem, samples, &glance),
        };
        let start = start.unwrap_or_else(|_| cold(&problem, &glance).into());
        first_pass(runner, problem, start, &glance)?
    };
    let point = match start.point.take() {
        Some(point) => point,
        None => fit.evaluate(start.coefficients.clone(), Detail::Exact)?,
    };
    let start = if is_poor(&mut fit, &point)? {
        cold(&fit.problem, &fit.summary).into()
    } else {
        Start { point: Some(point), ..start }
    };
    Ok((fit, start))
}

/// Takes the data summary while it sums the rows from a `start`.
fn first_pass<'a>(
    mut runner: Runner<'a>,
    problem: Arc<Problem>,
    start: Start,
    glance: &DataSummary,
) -> Result<(Fitting<'a>, Start)> {
    let source = runner.source;
    let scales = start.guess.as_ref().map_or(Vec::new(), |guess| envelope::scales(&problem, guess, glance));
    let rows = start.guess.as_ref().and_then(|guess| stages::suited(source, &problem, guess, glance));
    let staged = rows.map(|rows| Staged::sum(&mut runner, rows, &problem, start.coefficients.clone(), &scales));
    // A fault is left for the plain pass, which names the first row that has it.
    if let Some(Ok((staged, summary))) = staged {
        let mut fit = validated(Fitting::new(runner, problem, summary))?;
        let start = staged.into_start(&mut fit).unwrap_or(start);
        return Ok((fit, start));
    }
    let detail = match start.guess {
        _ if sketch(source, &problem) == Detail::Margins => Detail::Margins,
        // A sample knows too little about rare levels to stand in for the information.
        Some(_) if information_cost(source, &problem) > 0.0 && problem.design.cells.is_empty() => Detail::Score,
        _ => Detail::Exact,
    };
    let pass = Newton {
        coefficients: start.coefficients.clone(),
        detail,
        summary: true,
        scales,
        weighted_columns: detail == Detail::Exact && problem.design.constant.is_empty(),
        ..Newton::default()
    };
    let (point, summary) = runner.evaluate(None, &problem, pass)?;
    let fit = validated(Fitting::new(runner, problem, summary.ok_or(Error::NoRows)?))?;
    Ok((fit, Start { point: Some(point), ..start }))
}

/// Whether a point is clearly worse than the cold start.
fn is_poor(fit: &mut Fitting, point: &Point) -> Result<bool> {
    let mut plain = plain_log_likelihood(&fit.summary, !fit.problem.design.constant.is_empty());
    let worse = |plain: f64| point.value.is_nan() || point.value < 1.25 * plain;
    if fit.problem.design.offset.is_some() && worse(plain) {
        plain = fit.evaluate(cold(&fit.problem, &fit.summary), Detail::Score)?.value;
    }
    Ok(worse(plain))
}

fn validated(fit: Fitting) -> Result<Fitting> {
    let DataSummary { rows, successes, failures, .. } = &fit.summary;
    if *rows == 0 {
        return Err(Error::NoRows);
    }
    if *successes == 0.0 || *failures == 0.0 {
        return Err(Error::OneOutcome { event: *successes > 0.0 });
    }
    for (coefficient, &column) in fit.problem.design.columns.iter().enumerate() {
        let size = fit.summary.max_abs(column, 0.0);
        if size != 0.0 && !(1e-130..1e130).contains(&size) {
            return Err(Error::Magnitude { coefficient });
        }
    }
    Ok(fit)
}
