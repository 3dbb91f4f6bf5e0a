//! A first pass over dense rows that learns as it goes.
//!
//! The rows are shared among slices, each from all over the input. A slice is summed at the optimum of those before it,
//! and from then on the quadratic with its score and information stands in for it. Most rows are thus met near the
//! optimum, and the pass ends far nearer to it than a Newton step from a sample would.
//!
//! What the quadratics miss is then measured on samples of their slices, the larger the further off a slice was met.
//! Often that leaves only the last pass to be made. All this is a start, so it affects the time and not the answer.

use std::sync::Arc;

use super::fitting::{Fitting, Runner, brake};
use super::outlook::{Lag, Outlook, is_promising};
use super::pace::sketch;
use super::samples::Guess;
use super::start::Start;
use crate::design::Problem;
use crate::linalg::{Factorization, Gram, Pivoting, dot, plus};
use crate::pass::along::Along;
use crate::pass::newton::{Detail, Newton};
use crate::pass::summary::DataSummary;
use crate::pass::{Local, STRETCH, Source};
use crate::workers::{Merge, Workers};
use crate::{Error, Result};

/// Where the slices begin and end, in so many parts of the rows.
const EDGES: [usize; 13] = [0, 2, 4, 6, 8, 12, 16, 20, 24, 32, 40, 48, PARTS];
const PARTS: usize = 64;
/// With fewer rows, so many small passes cost more than they save.
const MIN_ROWS: usize = 500_000;
/// The share of its diagonal that keeps a rough information of dependent columns positive.
const RIDGE: f64 = 1e-7;
/// The shares of the rows that the first round of samples may take, and the second. Beyond that, a pass is as quick.
const BUDGETS: [f64; 2] = [0.08, 0.8];
/// The share of the aim that the first round may leave to the second.
const INHERITED: f64 = 0.15;

/// The rows, if a sample's `guess` and `glance` show that this is the way to begin on them.
pub fn suited<'a>(source: &'a dyn Source, problem: &Problem, guess: &Guess, glance: &DataSummary) -> Option<Local<'a>> {
    let (size, count) = (problem.design.size(), source.rows());
    let rows = source.resident().filter(|_| count >= MIN_ROWS && problem.design.dense.len() == size)?;
    let tails = (0..size).map(|column| glance.max_abs(column, problem.basis.centre[column]) / guess.spread(column));
    let weight = guess.weight / guess.rows as f64 / (glance.weight / glance.rows as f64);
    let promising = is_promising(count, size, weight, tails.fold(1.0, f64::max));
    // Slices leap about, which is slow among small chunks.
    let whole = rows.frame.chunks().all(|chunks| chunks * STRETCH <= rows.frame.rows);
    (promising && whole).then_some(rows)
}

/// A slice, with the coefficients at which it was summed and the sum of its rows' information there.
struct Stage<'a> {
    rows: Local<'a>,
    coefficients: Vec<f64>,
    weight: f64,
}

/// The sum of the slices' quadratics.
pub struct Staged<'a> {
    stages: Vec<Stage<'a>>,
    coefficients: Vec<f64>,
    /// The quadratic's, at the coefficients.
    gradient: Vec<f64>,
    information: Gram,
    weight: f64,
    /// The information with a ridge, as the last step used it.
    factored: Option<(Factorization, Vec<f64>)>,
}

impl<'a> Staged<'a> {
    /// Sums all the `rows`, starting at some `coefficients`, and takes their data summary on these `scales`.
    pub fn sum(
        runner: &mut Runner,
        rows: Local<'a>,
        problem: &Arc<Problem>,
        coefficients: Vec<f64>,
        scales: &[f64],
    ) -> Result<(Self, DataSummary)> {
        let (size, detail, first) = (coefficients.len(), sketch(runner.source, problem), runner.trace.len());
        let (gradient, information) = (vec![0.0; size], Gram::zeros(size, size)?);
        let mut own = Self { stages: Vec::new(), coefficients, gradient, information, weight: 0.0, factored: None };
        let mut summary = DataSummary::zero(problem).scaled(scales);
        for edges in EDGES.windows(2) {
            let rows = rows.slice(edges[0] * STRETCH / PARTS..edges[1] * STRETCH / PARTS);
            let pass = Newton {
                coefficients: own.coefficients.clone(),
                detail,
                summary: true,
                scales: scales.to_vec(),
                ..Newton::default()
            };
            let sums = runner.ask(Some(&rows), "sample", problem, pass)?;
            summary.merge(sums.summary.ok_or(Error::NoRows)?);
            own.information.merge(sums.information.ok_or(Error::Convergence)?.settle(problem));
            own.gradient.merge(sums.score);
            own.weight += sums.weight;
            own.stages.push(Stage { rows, coefficients: own.coefficients.clone(), weight: sums.weight });
            own.step(&vec![0.0; size], problem, &summary, runner.workers)?;
        }
        runner.join_steps(first, "staged");
        Ok((own, summary))
    }

    /// Goes to the top of the quadratic, tilted by what it has `missed`. A rare column, of which the slices so far know
    /// little, is held back as a rare level is. Returns the step.
    fn step(
        &mut self,
        missed: &[f64],
        problem: &Problem,
        summary: &DataSummary,
        workers: &Workers,
    ) -> Result<Vec<f64>> {
        let gradient = plus(&self.gradient, 1.0, missed);
        let ridge = |(column, &pull): (usize, &f64)| {
            let diagonal = self.information.get(column, column);
            (brake(pull, summary.max_abs(column, problem.basis.centre[column]), 0) - diagonal).max(RIDGE * diagonal)
        };
        let (ridge, dropped): (Vec<f64>, _) =
            (gradient.iter().enumerate().map(ridge).collect(), problem.design.reference_columns());
        let factor = Factorization::new(
            &self.information,
            Pivoting { ridge: &ridge, ..Pivoting::new(&dropped, 1e-12) },
            workers,
        )?;
        let step = factor.solve(&gradient);
        // Single precision has overflowed.
        if !(dot(&step, &gradient) + self.weight).is_finite() {
            return Err(Error::Convergence);
        }
        self.gradient = plus(&self.gradient, -1.0, &self.information.times(&step));
        self.coefficients = plus(&self.coefficients, 1.0, &step);
        self.factored = Some((factor, ridge));
        Ok(step)
    }

    /// The root mean square of a step's moves.
    fn typical(&self, step: &[f64]) -> f64 {
        (dot(step, &self.information.times(step)).abs() / self.weight).sqrt()
    }

    /// The step from where a slice was summed to the present coefficients.
    fn since(&self, stage: &Stage) -> Vec<f64> {
        plus(&self.coefficients, -1.0, &stage.coefficients)
    }

    fn outlook(&self, fit: &Fitting) -> Result<Outlook> {
        let (factor, _) = self.factored.as_ref().ok_or(Error::NoRows)?;
        let change = fit.change(|right| factor.solve(right));
        let lag = |(stage, edges): (&Stage, &[usize])| {
            let (step, size) = (self.since(stage), (edges[1] - edges[0]) as f64 / PARTS as f64);
            let typical = self.typical(&step);
            Lag { size, typical, width: change(&step) / typical }
        };
        let lags = self.stages.iter().zip(EDGES.windows(2)).map(lag).collect();
        Ok(Outlook::new(lags, fit.summary.rows, self.gradient.len(), fit.runner.tolerance))
    }

    /// Steps by what the quadratics miss, as so many `shares` of their slices show it. Returns the typical move.
    fn correct(&mut self, fit: &mut Fitting, shares: &[f64]) -> Result<f64> {
        let mut missed = vec![0.0; self.gradient.len()];
        for (stage, &share) in self.stages.iter().zip(shares) {
            let pass = Along { coefficients: stage.coefficients.clone(), step: self.since(stage), bend: true };
            missed.merge(fit.runner.along(&stage.rows.share(share), &fit.problem, pass, stage.weight)?);
        }
        let step = self.step(&missed, &fit.problem, &fit.summary, fit.runner.workers)?;
        Ok(self.typical(&step))
    }

    /// Corrects the coefficients, and makes the next pass in the detail that they then deserve.
    pub fn into_start(mut self, fit: &mut Fitting) -> Result<Start> {
        let outlook @ Outlook { aim, rate, .. } = self.outlook(fit)?;
        // A correction leaves a share of the error before it, so a small one goes first.
        let shares = outlook.shares(INHERITED * aim / rate, BUDGETS[0]);
        let error = outlook.noise(&shares) + rate * self.correct(fit, &shares)?;
        let goal = (aim * aim - (rate * error).powi(2)).sqrt();
        let (shares, passes) = (outlook.shares(goal, BUDGETS[1]), (aim / error).ln() / rate.ln());
        let detail = if error <= aim {
            Detail::Exact
        } else if outlook.noise(&shares) <= goal {
            self.correct(fit, &shares).map(|_| Detail::Exact)?
        } else if passes <= 1.0 {
            Detail::Score
        } else {
            sketch(fit.runner.source, &fit.problem)
        };
        let Self { coefficients, information, weight, factored, .. } = self;
        let guess = factored.map(|(factor, ridge)| Guess {
            factor,
            information,
            ridge,
            weight,
            rows: fit.summary.rows,
            error: rate,
        });
        fit.iterations += 1;
        Ok(Start { point: Some(fit.evaluate(coefficients.clone(), detail)?), coefficients, guess })
    }
}
