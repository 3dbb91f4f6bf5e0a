//! Whole Newton steps on a small problem that stays in the cache.
//!
//! On a few hundred rows, setting up a pass costs several times its arithmetic. So the everyday small fit, of
//! numbers and dummies with an intercept, reads its rows once and allocates nothing between steps. It stops by the same
//! rule as the general solver. It can prove that there is one outcome or complete separation, and leaves any other
//! trouble to that solver.

mod result;
mod rows;

use std::ops::Range;
use std::time::Instant;

pub use self::result::SmallFit;
use self::rows::{SmallRows, storage_columns};
use super::convergence::{FLAT_DECREMENT, TOLERANCE, is_last_step};
use crate::design::{Problem, Reader};
use crate::estimate::Statistics;
use crate::family::binary::Totals;
use crate::kernel::Panel;
use crate::kernel::combine::combine;
use crate::kernel::dense::Target;
use crate::kernel::link::{Information, Link, derivatives};
use crate::kernel::small::add_weighted_gram;
use crate::linalg::cholesky::Cholesky;
use crate::linalg::{Gram, Pattern, dot};
use crate::pass::Local;
use crate::{Error, Result};

pub const MAX_ROWS: usize = 2048;
const MAX_COLUMNS: usize = 24;
/// Groups of ten rows are often nearly separated, and then take up to about this many.
const MAX_EVALUATIONS: usize = 24;
/// The share of a column that earlier ones must leave. It is stricter than what makes the general solver look twice.
const MIN_PIVOT: f64 = 1e-4;
/// A log-likelihood that falls by less than this share has not fallen but for rounding.
const ROUNDING: f64 = 1e-12;
/// Rows that run off move by about one in every step, however flat the likelihood has become.
const MIN_DRIFT: f64 = 0.5;

/// Whether this kind of fit can be quick.
pub fn serves(Problem { design, outcome, link, .. }: &Problem) -> bool {
    let only_dummies = design.cells.iter().all(|(_, block)| block.value.is_none());
    let narrow = design.sparse == 0 && only_dummies && design.size() <= MAX_COLUMNS;
    let intercept_first = design.constant == (0..1) && design.columns[0] == 0;
    narrow && intercept_first && *link == Link::Logit && design.offset.is_none() && outcome.sampling.is_none()
}

/// The fit of a whole frame, if that is quick.
pub fn fit_whole(rows: &Local, problem: &Problem) -> Option<SmallFit> {
    if rows.frame.rows > MAX_ROWS {
        return None;
    }
    let reader = Reader::new(problem, rows.frame, rows.workers).ok()?;
    let mut solver = SmallSolver::new(&reader, rows.frame.rows).ok()?;
    matches!(solver.solve(0..rows.frame.rows)?, Finding::Fitted).then_some(solver.fit)
}

/// What is certain about some rows.
pub enum Finding {
    /// [`SmallSolver::fit`] has their fit.
    Fitted,
    /// They have no estimate, for this reason.
    NoFit(Error),
}

/// Room for one fit after another.
pub struct SmallSolver<'a> {
    rows: SmallRows<'a>,
    /// The matrix's column for each coefficient, in term order.
    term_order: Vec<usize>,
    /// The linear predictor, and each row's score and weight.
    scratch: Panel,
    information: Gram,
    cholesky: Cholesky,
    gradient: Vec<f64>,
    step: Vec<f64>,
    pub fit: SmallFit,
}

impl<'a> SmallSolver<'a> {
    /// The reader's problem must be one that this [`serves`].
    pub fn new(reader: &'a Reader<'a>, capacity: usize) -> Result<Self> {
        let design = &reader.problem.design;
        let columns = storage_columns(design);
        let size = columns.len();
        Ok(Self {
            rows: SmallRows::new(reader, capacity)?,
            term_order: design
                .columns
                .iter()
                .map(|&term_column| columns.partition_point(|&column| column < term_column))
                .collect(),
            scratch: Panel::new(capacity, 3)?,
            information: Gram::zeros(Pattern::dense(size))?,
            cholesky: Cholesky::empty(size),
            gradient: vec![0.0; size],
            step: vec![0.0; size],
            fit: SmallFit {
                coefficients: vec![0.0; size],
                inverse: vec![0.0; size * (size + 1) / 2],
                decrements: Vec::with_capacity(MAX_EVALUATIONS),
                ..SmallFit::default()
            },
        })
    }

    /// None if the general solver must decide, as it must on any fault in the rows.
    pub fn solve(&mut self, span: Range<usize>) -> Option<Finding> {
        let began = Instant::now();
        self.scratch.resize(self.rows.read(span)?);
        let totals = self.rows.summary.totals();
        if totals.successes == 0.0 || totals.failures == 0.0 {
            let error = Error::OneOutcome { event: totals.successes > 0.0 };
            return self.rows.are_finite().then_some(Finding::NoFit(error));
        }
        self.rows.write_matrix()?;

        let null_log_likelihood = totals.intercept_log_likelihood();
        let mut best = null_log_likelihood;
        let mut polishing = false;
        self.fit.decrements.clear();
        self.fit.coefficients.fill(0.0);
        self.fit.coefficients[0] = totals.intercept(Link::Logit);
        for _ in 0..MAX_EVALUATIONS {
            let log_likelihood = self.evaluate();
            if log_likelihood < best * (1.0 + ROUNDING) && !self.fit.decrements.is_empty() {
                self.take_back_half_step();
                polishing = false;
                continue;
            }
            if !log_likelihood.is_finite() {
                return None;
            }
            // At the start, the linear predictor is the same in every row.
            if !self.fit.decrements.is_empty() && self.rows.are_separated_by(self.scratch.column(0)) {
                return Some(Finding::NoFit(self.rows.complete_separation()));
            }
            self.find_step()?;
            let decrement = dot(&self.step, &self.gradient);
            if self.fit.decrements.is_empty() {
                stretch_to_discriminant(&mut self.step, decrement, totals);
            }
            let moved = self.take_step();
            self.fit.decrements.push(decrement);
            if is_last_step(moved, TOLERANCE, polishing) {
                self.settle(log_likelihood + decrement / 2.0, null_log_likelihood, began);
                return Some(Finding::Fitted);
            }
            if decrement < FLAT_DECREMENT && moved > MIN_DRIFT {
                return None;
            }
            best = log_likelihood;
            polishing = moved <= TOLERANCE;
        }
        None
    }

    /// The last rows that were read, each counted by its frequency.
    pub fn observations(&self) -> f64 {
        self.rows.summary.frequencies
    }

    /// Each raw coefficient of the last fit with its standard error, in term order.
    pub fn coefficients(&self) -> impl Iterator<Item = (f64, f64)> {
        self.term_order.iter().map(|&column| self.fit.coefficient(column))
    }

    /// Finds each row's linear predictor, score and weight, and returns the log-likelihood.
    fn evaluate(&mut self) -> f64 {
        let [eta, score, weight] = self.scratch.split();
        // Cleared this early, the sums are ready by the time that they are added to.
        self.gradient.fill(0.0);
        self.information.values.fill(0.0);
        combine(&self.rows.matrix, &self.fit.coefficients, eta);
        derivatives(Link::Logit, Information::Observed, eta, self.rows.counts(), score, weight).log_likelihood
    }

    /// Finds the gradient and the Newton step. None if the information is doubtful, as it is if a value is not finite.
    fn find_step(&mut self) -> Option<()> {
        let [_, score, weight] = self.scratch.split();
        let target = Target { values: &mut self.information.values, stride: self.information.stride };
        add_weighted_gram(&self.rows.matrix, weight, score, &mut self.gradient, target);
        self.step.copy_from_slice(&self.gradient);
        self.cholesky.renew_and_solve(&self.information, MIN_PIVOT, &mut self.step);
        (!self.cholesky.skipped.contains(&true)).then_some(())
    }

    /// Returns a bound on how far that moves any row.
    fn take_step(&mut self) -> f64 {
        for (coefficient, step) in self.fit.coefficients.iter_mut().zip(&self.step) {
            *coefficient += step;
        }
        self.step.iter().zip(&self.rows.max_abs).map(|(step, max_abs)| step.abs() * max_abs).sum()
    }

    fn take_back_half_step(&mut self) {
        for (coefficient, step) in self.fit.coefficients.iter_mut().zip(&mut self.step) {
            *step /= 2.0;
            *coefficient -= *step;
        }
    }

    fn settle(&mut self, log_likelihood: f64, null_log_likelihood: f64, began: Instant) {
        let fit = &mut self.fit;
        fit.statistics = Statistics {
            rank: fit.coefficients.len(),
            has_constant: true,
            iterations: fit.decrements.len(),
            log_likelihood,
            null_log_likelihood,
            ..Statistics::of_rows(self.rows.design(), &self.rows.summary)
        };
        fit.centres.clone_from(&self.rows.centres);
        fit.rows = self.rows.summary.rows;
        self.cholesky.invert_to_triangle(&mut fit.inverse);
        fit.seconds = began.elapsed().as_secs_f64();
    }
}

/// Newton's step from the overall odds is the least-squares fit, which falls short. Dividing by one minus its R squared
/// gives the linear discriminant, which is usually much nearer the optimum. The intercept comes first.
fn stretch_to_discriminant(step: &mut [f64], decrement: f64, totals: Totals) {
    /// Beyond this R squared the outcomes are nearly separated, and the discriminant is no better a start.
    const MAX_EXPLAINED: f64 = 0.6;
    let explained = decrement / (totals.successes + totals.failures);
    if explained < MAX_EXPLAINED {
        step[0] -= decrement / 2.0 * (totals.successes.recip() - totals.failures.recip());
        for coefficient in step {
            *coefficient /= 1.0 - explained;
        }
    }
}
