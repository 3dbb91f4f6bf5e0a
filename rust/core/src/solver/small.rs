//! Whole Newton steps on a small problem that stays in one block.
//!
//! On a few hundred rows, setting up a pass costs several times its arithmetic. So the everyday small fit, of
//! numbers and dummies with an intercept, reads its rows once and allocates nothing between steps. It uses the same
//! kernels and stops by the same rule as the general solver. It can prove that there is one outcome or complete
//! separation, and leaves any other trouble to that solver.

use std::ops::Range;
use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::convergence::{TOLERANCE, is_last_step};
use crate::design::{Block, Design, GramSums, Problem, Reader};
use crate::estimate::{Estimate, Statistics};
use crate::inference::variances::{Coverage, Inference, value_and_error};
use crate::kernel::Panel;
use crate::kernel::gram::Precision;
use crate::kernel::inspect::all_finite;
use crate::kernel::link::{Information, Link, derivatives};
use crate::linalg::cholesky::Cholesky;
use crate::linalg::sparse::Echelon;
use crate::linalg::{Gram, Sparse, Square, dot};
use crate::pass::summary::{DataSummary, Support, level_keys, middle};
use crate::pass::{Local, Step};
use crate::predictor::Predictor;
use crate::{Error, Result};

pub const MAX_ROWS: usize = 2048;
const MAX_COLUMNS: usize = 24;
/// Groups of ten rows are often nearly separated, and then take up to about this many.
const MAX_ITERATIONS: usize = 16;
/// A linear predictor this far from zero has its sign beyond any doubt from rounding.
const CLEAR_MARGIN: f64 = 1e-2;
/// Stricter than what makes the general solver look twice: the share of a column that earlier ones leave, its spread
/// against its size, and that spread itself.
const MIN_PIVOT: f64 = 1e-4;
const MIN_SPREAD: f64 = 1e-6;
const MAGNITUDES: Range<f64> = 1e-100..1e100;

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
    let mut small = SmallSolver::new(&reader, rows.frame.rows).ok()?;
    small.fit(0..rows.frame.rows)?.ok()?;
    Some(small.settled)
}

/// All that an [`Estimate`] is made from.
#[derive(Serialize, Deserialize)]
pub struct SmallFit {
    centre: Vec<f64>,
    coefficients: Vec<f64>,
    inverse: Square,
    pub statistics: Statistics,
    trace: Vec<Step>,
}

impl SmallFit {
    pub fn into_estimate(self, mut problem: Problem) -> Estimate {
        problem.basis.centre = self.centre;
        let coverage = Coverage::all(&problem, &Echelon::default());
        let inference = Inference { coverage, inverse: self.inverse.into(), sandwich: None };
        let predictor = Predictor { coefficients: self.coefficients, ..Predictor::default() };
        let dropped = problem.design.reference_columns();
        let mut estimate =
            Estimate::new(problem, predictor, Echelon::default(), dropped, Some(inference), self.statistics);
        estimate.trace = self.trace;
        estimate
    }

    /// A column's raw coefficient and its standard error. Centring affects only the intercept.
    pub fn coefficient(&self, column: usize) -> (f64, f64) {
        if column > 0 {
            return (self.coefficients[column], self.inverse.row(column)[column].sqrt());
        }
        let shifts = self.centre.iter().map(|centre| -centre).enumerate();
        value_and_error(&shifts.chain([(0, 1.0)]).collect::<Sparse>(), &self.coefficients, |row| {
            self.inverse.between(row, row)
        })
    }
}

/// Why some rows have no estimate.
pub struct NoFit {
    /// The rows, each counted by its frequency.
    pub observations: f64,
    pub error: Box<Error>,
}

/// Room for one fit after another.
pub struct SmallSolver<'a> {
    block: Block<'a>,
    scratch: Panel,
    information: GramSums,
    /// With dummies, the information written out in full.
    full: Option<Gram>,
    level_keys: Vec<Vec<u64>>,
    cholesky: Cholesky,
    gradient: Vec<f64>,
    step: Vec<f64>,
    max_abs: Vec<f64>,
    summary: DataSummary,
    settled: SmallFit,
}

impl<'a> SmallSolver<'a> {
    /// The reader's problem must be one that this [`serves`].
    pub fn new(reader: &'a Reader<'a>, capacity: usize) -> Result<Self> {
        let design = &reader.problem.design;
        let size = design.size();
        let block = Block::new(reader, capacity)?;
        Ok(Self {
            block,
            scratch: Panel::new(capacity, 3)?,
            information: GramSums::zeros(reader.problem, Precision::Exact)?,
            full: (!design.cells.is_empty()).then(|| Gram::zeros(size, size)).transpose()?,
            level_keys: level_keys(reader.problem),
            cholesky: Cholesky::empty(size),
            gradient: vec![0.0; size],
            step: vec![0.0; size],
            max_abs: design.positions.iter().map(|position| f64::from(position.is_some())).collect(),
            summary: DataSummary::zero(reader.problem),
            settled: SmallFit {
                centre: Vec::new(),
                coefficients: vec![0.0; size],
                inverse: Square::zeros(size)?,
                statistics: Statistics::default(),
                trace: Vec::with_capacity(7),
            },
        })
    }

    /// The fit, or why there is none. None if the general solver must decide, as it must on any fault in the rows.
    pub fn fit(&mut self, span: Range<usize>) -> Option<std::result::Result<&SmallFit, NoFit>> {
        let began = Instant::now();
        self.read(span)?;
        if self.summary.successes == 0.0 || self.summary.failures == 0.0 {
            let finite = (0..self.block.dense.width()).all(|j| all_finite(&self.block.dense.raw(j)[..self.block.len]));
            return finite.then(|| Err(self.no_fit(Error::OneOutcome { event: self.summary.successes > 0.0 })));
        }
        // A level that is absent or has one outcome has no finite coefficient.
        let dummies = self.block.dense.width()..self.step.len();
        if dummies.into_iter().any(|column| self.summary.support(column) != Support::TwoSided) {
            return None;
        }
        let null = self.summary.totals().intercept_log_likelihood();
        let mut polishing = false;
        let mut least = null;
        self.settled.trace.clear();
        self.settled.coefficients.fill(0.0);
        self.settled.coefficients[0] = self.summary.totals().intercept(Link::Logit);
        for iteration in 0..MAX_ITERATIONS {
            // A step that loses would need a line search.
            let value = self.newton().filter(|value| *value >= least * (1.0 + 1e-12))?;
            if self.separates_all() {
                return Some(Err(self.no_fit(self.complete_separation())));
            }
            let Self { step, gradient, summary, settled, .. } = self;
            let decrement = dot(step, gradient);
            if iteration == 0 {
                stretch_to_discriminant(step, gradient, summary);
            }
            let moved: f64 = step.iter().zip(&self.max_abs).map(|(x, max_abs)| x.abs() * max_abs).sum();
            for (x, step) in settled.coefficients.iter_mut().zip(&*step) {
                *x += step;
            }
            settled.trace.push(Step { kind: "newton".into(), rows: summary.rows, seconds: 0.0, decrement });
            if is_last_step(moved, TOLERANCE, polishing) {
                return Some(Ok(self.settle(value + decrement / 2.0, null, began)));
            }
            least = value;
            polishing = moved <= TOLERANCE;
        }
        None
    }

    fn no_fit(&self, error: Error) -> NoFit {
        NoFit { observations: self.summary.frequencies, error: Box::new(error) }
    }

    /// Whether the last linear predictor puts every row on the side of its outcome, which proves complete separation
    /// (Albert and Anderson, 1984).
    fn separates_all(&self) -> bool {
        let counts = self.block.counts();
        let eta = &self.scratch.column(0)[..self.block.len];
        let is_right = |i: usize| {
            (counts.success[i] == 0.0 || eta[i] > CLEAR_MARGIN) && (counts.failure[i] == 0.0 || eta[i] < -CLEAR_MARGIN)
        };
        (0..eta.len()).all(is_right)
    }

    /// Names the first number that separates alone. No factor does, since each of its levels has both outcomes.
    fn complete_separation(&self) -> Error {
        let counts = self.block.counts();
        let is_apart = |&column: &usize| {
            let values = &self.block.dense.raw(column)[..self.block.len];
            let range = |counts: &[f64]| {
                let own = values.iter().zip(counts).filter(|(_, count)| **count > 0.0);
                own.fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), (&x, _)| (low.min(x), high.max(x)))
            };
            let successes = range(counts.success);
            let failures = range(counts.failure);
            successes.0 > failures.1 || successes.1 < failures.0
        };
        let dense = &self.block.problem().design.dense;
        Error::Separation { expr: (1..dense.len()).find(is_apart).map(|column| dense[column].clone()) }
    }

    /// The steps all do the same work, and are too short to time one by one.
    fn settle(&mut self, log_likelihood: f64, null_log_likelihood: f64, began: Instant) -> &SmallFit {
        let SmallFit { centre, inverse, statistics, trace, .. } = &mut self.settled;
        let design = &self.block.problem().design;
        *statistics = Statistics {
            rank: design.columns.len(),
            has_constant: true,
            iterations: trace.len(),
            log_likelihood,
            null_log_likelihood,
            ..Statistics::of_rows(design, &self.summary)
        };
        centre.clone_from(&self.block.dense.shifts);
        centre.resize(design.size(), 0.0);
        self.cholesky.invert_by_solves(inverse);
        for column in reference_columns(design) {
            inverse.values[column * design.size() + column] = 0.0;
        }
        let seconds = began.elapsed().as_secs_f64() / trace.len() as f64;
        for step in trace.iter_mut() {
            step.seconds = seconds;
        }
        &self.settled
    }

    /// Reads and centres the rows, unless they are out of the ordinary.
    fn read(&mut self, span: Range<usize>) -> Option<()> {
        let Self { summary, block, .. } = self;
        if block.cells.is_empty() {
            summary.renew();
        } else {
            *summary = DataSummary::zero(block.problem());
        }
        block.read(span.clone(), span.end).ok().filter(|()| block.len > 0)?;
        self.scratch.resize(block.len);
        let [product] = self.scratch.split();
        summary.add(block, &self.level_keys, product);
        for column in 1..block.dense.width() {
            let centre = middle(&block.dense.raw(column)[..block.len]);
            block.dense.shifts[column] = centre;
            self.max_abs[column] = summary.max_abs(column, centre);
            if !(MAGNITUDES.contains(&self.max_abs[column]) && self.max_abs[column] >= MIN_SPREAD * centre.abs()) {
                return None;
            }
        }
        Some(())
    }

    /// Finds the gradient and the Newton step, and returns the log-likelihood. None if the information is doubtful, as
    /// it is if any value is not finite.
    fn newton(&mut self) -> Option<f64> {
        let [eta, score, weight] = self.scratch.split();
        self.block.centred_product(&self.settled.coefficients, eta);
        let totals = derivatives(Link::Logit, Information::Observed, eta, self.block.counts(), score, weight);
        self.gradient.fill(0.0);
        self.information.gram_mut().values.fill(0.0);
        self.block.add_gram(weight, &mut self.information, score, &mut self.gradient).ok()?;
        let design = &self.block.problem().design;
        let mut information = &*self.information.gram_mut();
        if let Some(full) = &mut self.full {
            write_out(design, information, full);
            information = full;
            for column in reference_columns(design) {
                self.gradient[column] = 0.0;
            }
        }
        self.step.copy_from_slice(&self.gradient);
        self.cholesky.renew_and_solve(information, MIN_PIVOT, &mut self.step);
        (!self.cholesky.skipped.contains(&true)).then_some(totals.log_likelihood)
    }
}

/// The last column of each block of dummies, which is no coefficient.
fn reference_columns(design: &Design) -> impl Iterator<Item = usize> {
    design.cells.iter().map(|(first, block)| first + block.positions.len())
}

/// The lower triangle of `X'WX` from its sums. A dummy's diagonal entry is its product with the intercept. A reference
/// column gets a row of the identity, so that its coefficient stays at zero.
fn write_out(design: &Design, sums: &Gram, full: &mut Gram) {
    for i in 0..design.size() {
        for j in 0..=i {
            let is_coefficient = design.positions[i].is_some() && design.positions[j].is_some();
            let at = full.index(i, j);
            full.values[at] = if !is_coefficient {
                f64::from(i == j)
            } else if i == j && i >= design.dense.len() {
                sums.get(i, 0)
            } else {
                sums.get(i, j)
            };
        }
    }
}

/// Newton's step from the overall odds is the least-squares fit, which falls short. Dividing by one minus its R squared
/// gives the linear discriminant, which is usually much nearer the optimum. The intercept comes first.
fn stretch_to_discriminant(step: &mut [f64], gradient: &[f64], summary: &DataSummary) {
    /// Beyond this R squared the outcomes are nearly separated, and the discriminant is no better a start.
    const MAX_EXPLAINED: f64 = 0.6;
    let decrement = dot(step, gradient);
    let explained = decrement / (summary.successes + summary.failures);
    if explained < MAX_EXPLAINED {
        step[0] -= decrement / 2.0 * (summary.successes.recip() - summary.failures.recip());
        for coefficient in step {
            *coefficient /= 1.0 - explained;
        }
    }
}
