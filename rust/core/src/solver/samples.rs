//! Coefficients fitted on growing samples.
//!
//! A sample only supplies a start. It is fitted under a weak prior, so that it cannot be separated or singular.

use std::sync::Arc;

use super::fitting::{Fitting, Runner, information_cost};
use super::margins::Margins;
use super::pace::{COSTLY, sketch};
use super::stages;
use super::start::{Start, cold, stretch_to_discriminant};
use super::step::{Curvature, Point, line_search};
use crate::design::Problem;
use crate::kernel::link::Link;
use crate::linalg::{Factorization, Gram, Pivoting, dot, plus};
use crate::pass::newton::{Detail, Newton};
use crate::pass::summary::DataSummary;
use crate::pass::{Local, Source};
use crate::{Error, Result};

const MIN_SAMPLE: usize = 2048;
/// The prior's precision for a change of one in the linear predictor.
const PRIOR: f64 = 0.25;

/// A sample's information, which stands in for the whole until that is worth computing.
pub struct Guess {
    pub factor: Factorization,
    /// What was factored, with its ridge.
    pub information: Gram,
    pub ridge: Vec<f64>,
    /// The sum of the sample's information, and its rows.
    pub weight: f64,
    pub rows: usize,
    /// Roughly its relative error.
    pub error: f64,
}

impl Guess {
    /// The root mean square of a centred column.
    pub fn spread(&self, column: usize) -> f64 {
        (self.information.get(column, column) / self.weight).sqrt()
    }

    pub fn curvature(mut self, fit: &Fitting, at: &Point) -> Result<Curvature> {
        if !fit.null.0.is_empty() {
            let pivoting = Pivoting { ridge: &self.ridge, ..Pivoting::new(&fit.dropped, 1e-12) };
            self.factor = Factorization::new(&self.information, pivoting, fit.runner.workers)?;
        }
        Ok(Curvature::new(self.factor, (at.weight / self.weight).max(1.0)))
    }
}

/// The sizes of the samples, smallest first.
pub fn sample_sizes(source: &dyn Source, problem: &Problem) -> Vec<usize> {
    // A cell's coefficient rests on its own rows, but the dense columns all draw on the same ones.
    let (rows, dense) = (source.rows(), problem.design.dense.len());
    let least = MIN_SAMPLE.max(8 * dense).max(4 * problem.design.size());
    // Where the last sample's information must stand in for many passes, it pays to make it good.
    let share = if dense > 48 && information_cost(source, problem) >= COSTLY { 4 } else { 10 };
    // Sparse columns start from their margins, and this sample only supplies the odds.
    let last = if sketch(source, problem) == Detail::Margins { least } else { (rows / share).max(least) };
    let last = Some(last).filter(|last| 3 * last <= rows);
    // The last sample follows one that is nearly as good, so that a single step on it is enough.
    let ratio = |size: usize| if Some(size) == last { 4 } else { 12 };
    let earlier =
        |&size: &usize| Some(size / ratio(size)).filter(|&size| size >= least.max(24 * problem.design.size()));
    let mut sizes: Vec<usize> = std::iter::successors(last, earlier).collect();
    sizes.reverse();
    sizes
}

pub fn fit_samples(
    runner: &mut Runner,
    problem: &Arc<Problem>,
    samples: &[Local],
    glance: &DataSummary,
) -> Result<Start> {
    let (origin, reference_columns, workers) =
        (cold(problem, glance), problem.design.reference_columns(), runner.workers);
    let (unit, size) = (glance.weight / glance.rows as f64, problem.design.columns.len() as f64);
    // Where the information is costly, a sample computes it only once.
    let detail = if sketch(runner.source, problem) == Detail::Rough { Detail::Rough } else { Detail::Exact };
    let costly = samples.last().is_some_and(|sample| information_cost(sample, problem) >= COSTLY);
    let (mut coefficients, mut ridge, mut guess) = (origin.clone(), Vec::new(), None);
    for (k, sample) in samples.iter().enumerate() {
        let is_last = k + 1 == samples.len() && (costly || problem.design.cells.is_empty());
        let mut evaluate = |coefficients, informed: bool| {
            let pass =
                Newton { coefficients, detail: if informed { detail } else { Detail::Score }, ..Newton::default() };
            let mut point = runner.evaluate(Some(sample), problem, pass)?.0;
            if let (true, Some(information)) = (ridge.is_empty(), &point.information) {
                let max_abs = |column: usize| {
                    Some(glance.max_abs(column, problem.basis.centre[column])).filter(|&x| x > 0.0).unwrap_or(1.0)
                };
                let square = |column| {
                    if column < problem.design.dense.len() {
                        information.get(column, column) / point.weight
                    } else {
                        max_abs(column).powi(2)
                    }
                };
                ridge = (0..origin.len()).map(|column| PRIOR * unit * square(column)).collect();
            }
            for (column, (x, origin)) in point.coefficients.iter().zip(&origin).enumerate() {
                point.value -= 0.5 * ridge[column] * (x - origin).powi(2);
                point.gradient[column] -= ridge[column] * (x - origin);
            }
            let pivoting = Pivoting { ridge: &ridge, ..Pivoting::new(&reference_columns, 1e-12) };
            let factor =
                point.information.as_ref().map(|gram| Factorization::new(gram, pivoting, workers)).transpose()?;
            Ok((point, factor.map(|factor| Curvature::new(factor, 1.0))))
        };
        let (mut at, Some(mut curvature)) = evaluate(coefficients.clone(), true)? else { break };
        let mut last = None;
        for _ in 0..25 {
            let step = curvature.solve(&at.gradient);
            let decrement = dot(&step, &at.gradient) / unit;
            // Single precision has overflowed.
            if !(at.value + decrement).is_finite() {
                return Err(Error::Convergence);
            }
            coefficients = plus(&at.coefficients, 1.0, &step);
            last = at.information.take().map(|information| (information, at.weight)).or(last);
            // Stop when what the step leaves is small beside the sample's own noise.
            // The last sample's information is wanted near its optimum, so there the step itself must be small.
            let left = if is_last { decrement / 4.0 } else { decrement * (decrement * unit / at.weight).min(1.0) };
            if left < 2.0 * size {
                break;
            }
            let mut fresh = None;
            let to = line_search(&at, &step, 0.0, |coefficients, _| {
                evaluate(coefficients, !costly).map(|(point, curvature)| (fresh = curvature, point).1)
            })?;
            match fresh {
                Some(fresh) => curvature = fresh,
                None => curvature.learn(&at, &to),
            }
            at = to;
        }
        let error = (size / sample.rows() as f64).sqrt();
        let found = last.zip(curvature.into_factor());
        guess = found.map(|((information, weight), factor)| Guess {
            factor,
            information,
            ridge: ridge.clone(),
            weight,
            rows: sample.rows(),
            error,
        });
        // A staged pass does the last sample's work as it goes.
        if k + 2 == samples.len()
            && guess.as_ref().is_some_and(|guess| stages::suited(runner.source, problem, guess, glance).is_some())
        {
            break;
        }
    }
    Ok(Start { coefficients, point: None, guess })
}

/// One step from the overall odds, on the margins of a quarter of the rows.
pub fn step_from_margins(runner: &mut Runner, problem: &Arc<Problem>, glance: &DataSummary) -> Result<Vec<f64>> {
    let sample = runner.source.sample(runner.source.rows() / 4).ok_or(Error::NoRows)?;
    let pass =
        Newton { coefficients: cold(problem, glance), detail: Detail::Margins, summary: true, ..Newton::default() };
    let (mut at, summary) = runner.evaluate(Some(&sample), problem, pass)?;
    let mut fit = Fitting::new(Runner::new(&sample, runner.workers), problem.clone(), summary.ok_or(Error::NoRows)?);
    let (mut margins, unit) = (at.margins.take().unwrap_or_default(), fit.summary.weight / fit.summary.rows as f64);
    let (margins, max_abs) = (margins.as_chunks_mut().0, &fit.max_abs[problem.design.dense.len()..]);
    margins.iter_mut().zip(max_abs).for_each(|([_, squares], max_abs)| *squares += PRIOR * unit * max_abs * max_abs);
    let mut step = Margins::new(&mut fit, &at, margins, 0)?.solve(&at.gradient);
    if problem.design.has_intercept() && problem.link == Link::Logit && problem.design.offset.is_none() {
        stretch_to_discriminant(&mut step, &at.gradient, &fit.summary);
    }
    let start = plus(&at.coefficients, 1.0, &step);
    if start.iter().all(|x| x.is_finite()) { Ok(start) } else { Err(Error::Convergence) }
}
