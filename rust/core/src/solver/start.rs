//! Where Newton's method begins: the centre of the columns, the census, and coefficients fitted on growing samples.
//!
//! A sample only supplies a start. It is fitted under a weak prior, so that it cannot be separated or singular, and a
//! start that turns out clearly worse than the overall odds is thrown away.

use std::sync::Arc;

use super::fitting::{Fitting, Runner, information_cost};
use super::pace::{COSTLY, sketch};
use super::step::{Curvature, Point, line_search};
use crate::algebra::sparse::Echelon;
use crate::algebra::{Factor, Gram, Pivoting, Sparse, dot, plus};
use crate::design::{Basis, Problem};
use crate::distribution::critical;
use crate::kernel::link::Link;
use crate::pass::census::{Census, Count};
use crate::pass::newton::{Detail, Newton};
use crate::pass::{Local, Source};
use crate::{Error, Result};

const LEAST_SAMPLE: usize = 2048;
/// The prior's precision for a change of one in the linear predictor.
const PRIOR: f64 = 0.25;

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

/// A sample's information, which stands in for the whole until that is worth computing.
pub struct Guess {
    factor: Factor,
    /// What was factored, with its ridge.
    information: Gram,
    ridge: Vec<f64>,
    /// The sum of the sample's information.
    weight: f64,
    /// Roughly its relative error.
    pub error: f64,
}

impl Guess {
    pub fn curvature(mut self, fit: &Fitting, at: &Point) -> Result<Curvature> {
        if !fit.null.0.is_empty() {
            let pivoting = Pivoting { ridge: &self.ridge, ..Pivoting::new(&fit.dropped, 1e-12) };
            self.factor = Factor::new(&self.information, pivoting, fit.runner.workers)?;
        }
        Ok(Curvature::new(self.factor, (at.weight / self.weight).max(1.0)))
    }
}

/// The sizes of the samples, smallest first.
fn sample_sizes(source: &dyn Source, problem: &Problem) -> Vec<usize> {
    // A cell's coefficient rests on its own rows, but the dense columns all draw on the same ones.
    let (rows, dense) = (source.rows(), problem.design.dense.len());
    let least = LEAST_SAMPLE.max(8 * dense).max(4 * problem.design.size());
    // Where the last sample's information must stand in for many passes, it pays to make it good.
    let share = if dense > 48 && information_cost(source, problem) >= COSTLY { 4 } else { 10 };
    // Sparse columns start from their margins, and a sample only supplies the odds.
    let last = if sketch(source, problem) == Detail::Margins { least } else { (rows / share).max(least) };
    let last = Some(last).filter(|last| 3 * last <= rows);
    let earlier = |size: &usize| Some(size / 12).filter(|&size| size >= least.max(24 * problem.design.size()));
    let mut sizes: Vec<usize> = std::iter::successors(last, earlier).collect();
    sizes.reverse();
    sizes
}

/// The centred coefficients of a model that gives every row the overall odds.
pub fn cold(problem: &Problem, census: &Census) -> Vec<f64> {
    let mut coefficients = vec![0.0; problem.design.size()];
    coefficients[problem.design.constant.clone()].fill(overall(problem.link, census));
    coefficients
}

/// The linear predictor of the overall odds.
pub fn overall(link: Link, Census { successes, failures, .. }: &Census) -> f64 {
    match link {
        Link::Logit => successes.ln() - failures.ln(),
        Link::Probit => {
            critical(2.0 * successes.min(*failures) / (successes + failures)).copysign(successes - failures)
        }
    }
}

/// The log-likelihood of the overall odds or, without a `constant`, of even odds.
pub fn plain_log_likelihood(Census { successes, failures, .. }: &Census, constant: bool) -> f64 {
    if !constant {
        return -(successes + failures) * std::f64::consts::LN_2;
    }
    -successes * (failures / successes).ln_1p() - failures * (successes / failures).ln_1p()
}

/// `given` is raw and in term order.
pub fn begin<'a>(mut runner: Runner<'a>, problem: Problem, given: Option<&[f64]>) -> Result<(Fitting<'a>, Start)> {
    let (source, mut problem) = (runner.source, Arc::new(problem));
    let samples: Vec<Local> =
        sample_sizes(source, &problem).into_iter().filter_map(|rows| source.sample(rows)).collect();
    // Whatever is wrong with a sample is left for the census of all the rows to report.
    let mut glances =
        samples.iter().enumerate().map(|(k, sample)| (k, runner.ask(Some(sample), "sample", &problem, Count)));
    let usable = glances
        .find(|(_, glance)| glance.as_ref().map_or(true, |census| census.successes > 0.0 && census.failures > 0.0));
    let (samples, glance) = match usable {
        Some((k, Ok(glance))) => (&samples[k..], glance),
        _ => (&[][..], runner.ask(None, "census", &problem, Count)?),
    };
    Arc::make_mut(&mut problem).basis = Basis::centred_on(&problem.design, &glance.medians(&problem.design));
    let given = given.map(|raw| {
        let raw = Sparse::from_dense(&problem.design.to_slots(raw));
        problem.basis.shifter(&problem.design, &Echelon::default()).centred(&raw).to_dense(problem.design.size())
    });

    let (mut fit, mut start) = if samples.is_empty() {
        let fit = validated(Fitting::new(runner, problem, glance))?;
        let Some(given) = given else {
            let start = cold(&fit.problem, &fit.census).into();
            return Ok((fit, start));
        };
        (fit, Start::from(given))
    } else {
        let margins = sketch(source, &problem) == Detail::Margins;
        let mut start = match given {
            Some(given) => given.into(),
            None if margins => cold(&problem, &glance).into(),
            None => {
                fit_samples(&mut runner, &problem, samples, &glance).unwrap_or_else(|_| cold(&problem, &glance).into())
            }
        };
        // A sample knows too little about rare levels to stand in for the information.
        let exact =
            start.guess.is_none() || information_cost(source, &problem) == 0.0 || !problem.design.cells.is_empty();
        let detail = match (margins, exact) {
            (true, _) => Detail::Margins,
            (_, true) => Detail::Exact,
            _ => Detail::Score,
        };
        let pass = Newton {
            coefficients: start.coefficients.clone(),
            detail,
            census: true,
            weighted_columns: detail == Detail::Exact && problem.design.constant.is_empty(),
            ..Newton::default()
        };
        let (point, census) = runner.evaluate(None, &problem, pass)?;
        start.point = Some(point);
        (validated(Fitting::new(runner, problem, census.ok_or(Error::NoRows)?))?, start)
    };
    let point = match start.point.take() {
        Some(point) => point,
        None => fit.evaluate(start.coefficients.clone(), Detail::Exact)?,
    };
    let start = if is_poor(&mut fit, &point)? {
        cold(&fit.problem, &fit.census).into()
    } else {
        Start { point: Some(point), ..start }
    };
    Ok((fit, start))
}

/// Whether a point is clearly worse than the cold start.
fn is_poor(fit: &mut Fitting, point: &Point) -> Result<bool> {
    let mut plain = plain_log_likelihood(&fit.census, !fit.problem.design.constant.is_empty());
    let worse = |plain: f64| point.value.is_nan() || point.value < 1.25 * plain;
    if fit.problem.design.offset.is_some() && worse(plain) {
        plain = fit.evaluate(cold(&fit.problem, &fit.census), Detail::Score)?.value;
    }
    Ok(worse(plain))
}

fn validated(fit: Fitting) -> Result<Fitting> {
    let Census { rows, successes, failures, .. } = &fit.census;
    if *rows == 0 {
        return Err(Error::NoRows);
    }
    if *successes == 0.0 || *failures == 0.0 {
        return Err(Error::OneOutcome { event: *successes > 0.0 });
    }
    for (coefficient, &slot) in fit.problem.design.slots.iter().enumerate() {
        let size = fit.census.reach(slot, 0.0);
        if size != 0.0 && !(1e-130..1e130).contains(&size) {
            return Err(Error::Magnitude { coefficient });
        }
    }
    Ok(fit)
}

fn fit_samples(runner: &mut Runner, problem: &Arc<Problem>, samples: &[Local], glance: &Census) -> Result<Start> {
    let (origin, sinks, workers) = (cold(problem, glance), problem.design.sinks(), runner.workers);
    let (unit, size) = (glance.weight / glance.rows as f64, problem.design.slots.len() as f64);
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
                let reach = |slot: usize| {
                    Some(glance.reach(slot, problem.basis.centre[slot])).filter(|&x| x > 0.0).unwrap_or(1.0)
                };
                let square = |slot| {
                    if slot < problem.design.dense.len() {
                        information.get(slot, slot) / point.weight
                    } else {
                        reach(slot).powi(2)
                    }
                };
                ridge = (0..origin.len()).map(|slot| PRIOR * unit * square(slot)).collect();
            }
            for (slot, (x, origin)) in point.coefficients.iter().zip(&origin).enumerate() {
                point.value -= 0.5 * ridge[slot] * (x - origin).powi(2);
                point.gradient[slot] -= ridge[slot] * (x - origin);
            }
            let pivoting = Pivoting { ridge: &ridge, ..Pivoting::new(&sinks, 1e-12) };
            let factor = point.information.as_ref().map(|gram| Factor::new(gram, pivoting, workers)).transpose()?;
            Ok((point, factor.map(|factor| Curvature::new(factor, 1.0))))
        };
        let (mut at, Some(mut curvature)) = evaluate(coefficients.clone(), true)? else { break };
        let mut last = None;
        for _ in 0..25 {
            let step = curvature.solve(&at.gradient);
            let decrement = dot(&step, &at.gradient) / unit;
            coefficients = plus(&at.coefficients, 1.0, &step);
            last = at.information.take().map(|information| (information, at.weight)).or(last);
            // Stop when what the step leaves is small beside the sample's own noise.
            // The last sample's information is wanted at its optimum, so there the step itself must be small.
            let left = if is_last { decrement } else { decrement * (decrement * unit / at.weight).min(1.0) };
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
            error,
        });
    }
    Ok(Start { coefficients, point: None, guess })
}
