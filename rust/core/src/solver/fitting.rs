//! The state that the parts of the solver share, and the record of their passes.

use std::sync::Arc;
use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::envelope::envelope;
use super::newton::TOLERANCE;
use super::start::{Start, cold};
use super::step::Point;
use crate::Result;
use crate::design::{Directions, Problem};
use crate::kernel::link::Information;
use crate::linalg::sparse::Echelon;
use crate::linalg::{Factorization, Gram, Pivoting, Sparse};
use crate::pass::along::Along;
use crate::pass::newton::{Detail, Newton};
use crate::pass::summary::DataSummary;
use crate::pass::{Listed, Local, Source};
use crate::workers::Workers;

/// Below this many rows, a fit goes on until only rounding is left.
pub const SMALL: usize = 100_000;

/// One pass of a fit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    pub kind: std::borrow::Cow<'static, str>,
    pub rows: usize,
    pub seconds: f64,
    /// The Newton decrement, where the pass led to a step. NaN otherwise.
    pub decrement: f64,
}

pub struct Runner<'a> {
    pub source: &'a dyn Source,
    pub workers: &'a Workers<'a>,
    pub trace: Vec<Step>,
    /// [`TOLERANCE`], or less.
    pub tolerance: f64,
}

impl<'a> Runner<'a> {
    pub fn new(source: &'a dyn Source, workers: &'a Workers<'a>) -> Self {
        Self { source, workers, trace: Vec::with_capacity(12), tolerance: TOLERANCE }
    }

    /// Runs a pass over all the rows, or over a `sample`.
    pub fn ask<P: Listed>(
        &mut self,
        sample: Option<&dyn Source>,
        kind: &'static str,
        problem: &Arc<Problem>,
        pass: P,
    ) -> Result<P::Sums> {
        let (source, began) = (sample.unwrap_or(self.source), Instant::now());
        let sums = source.ask(problem, pass)?;
        self.trace.push(Step {
            kind: kind.into(),
            rows: source.rows(),
            seconds: began.elapsed().as_secs_f64(),
            decrement: f64::NAN,
        });
        Ok(sums)
    }

    pub fn evaluate(
        &mut self,
        sample: Option<&dyn Source>,
        problem: &Arc<Problem>,
        pass: Newton,
    ) -> Result<(Point, Option<DataSummary>)> {
        let kind = match (sample, &pass.penalty, pass.detail) {
            (Some(_), ..) => "sample",
            (_, Some(_), _) => "firth",
            (.., Detail::Exact) => "newton",
            (.., Detail::Rough) => "rough",
            _ => "score",
        };
        let (coefficients, detail) = (pass.coefficients.clone(), pass.detail);
        let sums = self.ask(sample, kind, problem, pass)?;
        let point = Point {
            coefficients,
            value: sums.log_likelihood,
            weight: sums.weight,
            gradient: problem.basis.settle(sums.score),
            detail,
            margins: sums.margins,
            information: sums.information.map(|gram| gram.settle(problem)),
            weighted_columns: sums.weighted_columns.map(|sums| problem.basis.settle(sums)),
        };
        Ok((point, sums.summary))
    }

    /// The sum of a `pass` over some rows, as a `sample` of them estimates it. `weight` is their information's sum.
    pub fn along(&mut self, sample: &Local, problem: &Arc<Problem>, pass: Along, weight: f64) -> Result<Vec<f64>> {
        let sums = self.ask(Some(sample), "sample", problem, pass)?;
        let scale = if sums.weight > 0.0 { weight / sums.weight } else { 0.0 };
        Ok(problem.basis.settle(sums.score).into_iter().map(|x| x * scale).collect())
    }

    /// Records the steps from `first` on as one pass over all the rows.
    pub fn join_steps(&mut self, first: usize, kind: &'static str) {
        let seconds = self.trace.drain(first..).map(|step| step.seconds).sum();
        self.trace.push(Step { kind: kind.into(), rows: self.source.rows(), seconds, decrement: f64::NAN });
    }

    pub fn note_decrement(&mut self, decrement: f64) {
        self.trace
            .iter_mut()
            .rfind(|step| step.kind != "sample")
            .into_iter()
            .for_each(|step| step.decrement = decrement);
    }
}

pub struct Fitting<'a> {
    pub runner: Runner<'a>,
    pub problem: Arc<Problem>,
    pub summary: DataSummary,
    /// Centred directions that move none of the rows in use, pivoted on their last coefficients.
    pub null: Echelon,
    /// The reference columns and those pivots.
    pub dropped: Vec<bool>,
    /// Whether `null` is known to be complete.
    pub rank_known: bool,
    /// The root mean square of each centred column, once a survey of the rank has measured it.
    pub scales: Vec<f64>,
    pub iterations: usize,
    /// The largest absolute value in each centred column.
    pub max_abs: Vec<f64>,
}

impl<'a> Fitting<'a> {
    pub fn new(runner: Runner<'a>, problem: Arc<Problem>, summary: DataSummary) -> Self {
        let (dropped, scales) = (problem.design.reference_columns(), vec![0.0; problem.design.size()]);
        let max_abs =
            problem.basis.centre.iter().enumerate().map(|(column, &centre)| summary.max_abs(column, centre)).collect();
        Self {
            max_abs,
            runner,
            problem,
            summary,
            null: Echelon::default(),
            dropped,
            rank_known: false,
            scales,
            iterations: 0,
        }
    }

    pub fn problem_mut(&mut self) -> &mut Problem {
        Arc::make_mut(&mut self.problem)
    }

    pub fn ask<P: Listed>(&mut self, kind: &'static str, pass: P) -> Result<P::Sums> {
        self.runner.ask(None, kind, &self.problem, pass)
    }

    /// The log-likelihood and the score, and the observed information in some `detail`.
    pub fn evaluate(&mut self, coefficients: Vec<f64>, detail: Detail) -> Result<Point> {
        self.evaluate_with(coefficients, detail, Information::Observed)
    }

    pub fn evaluate_with(&mut self, coefficients: Vec<f64>, detail: Detail, information: Information) -> Result<Point> {
        let weighted_columns =
            detail == Detail::Exact && self.problem.design.constant.is_empty() && self.evident_constant().is_none();
        let pass = Newton { coefficients, detail, information, weighted_columns, ..Newton::default() };
        Ok(self.runner.evaluate(None, &self.problem, pass)?.0)
    }

    /// The factor of an information matrix, unless it is singular to working precision.
    pub fn strict_factor(&self, information: Option<&Gram>) -> Result<Option<Factorization>> {
        let factor =
            information.map(|gram| Factorization::new(gram, Pivoting::new(&self.dropped, 1e-13), self.runner.workers));
        Ok(factor.transpose()?.filter(|factor| factor.skipped.is_empty()))
    }

    /// The number of coefficients that are not aliased, once separation has been settled.
    pub fn rank(&self) -> usize {
        self.problem.design.columns.len() - self.null.0.len()
    }

    pub fn is_small(&self) -> bool {
        self.summary.rows < SMALL
    }

    /// Raw coefficients that give the constant one, where the design or the data summary shows them.
    pub fn evident_constant(&self) -> Option<Sparse> {
        let constant = &self.problem.design.constant;
        if !constant.is_empty() {
            return Some(constant.clone().map(|column| (column, 1.0)).collect());
        }
        let ranges = (0..self.problem.design.dense.len()).map(|column| (column, self.summary.extent(column)));
        let (column, range) = ranges.into_iter().find(|(_, range)| range.low == range.high && range.low != 0.0)?;
        Some(Sparse::unit(column).divided(range.low))
    }

    /// The largest absolute value in a centred column.
    pub fn max_abs(&self, column: usize) -> f64 {
        self.max_abs[column]
    }

    /// An upper bound on how far a working `step` moves any row's linear predictor.
    pub fn bound(&self, step: &[f64]) -> f64 {
        let (design, centred) = (&self.problem.design, self.problem.basis.working_to_centred(step));
        let moves =
            |columns: std::ops::Range<usize>| columns.map(|column| centred[column].abs() * self.max_abs(column));
        let cells =
            design.cells.iter().map(|(first, cells)| moves(*first..first + cells.positions.len()).fold(0.0, f64::max));
        let mut sparse: Vec<f64> = moves(design.size() - design.sparse..design.size()).collect();
        if self.summary.longest < sparse.len() {
            sparse.select_nth_unstable_by(self.summary.longest, |a, b| b.abs().total_cmp(&a.abs()));
            sparse.truncate(self.summary.longest);
        }
        moves(0..design.dense.len()).chain(cells).chain(sparse).sum()
    }

    /// For each working step, an upper bound on the share by which it changes the information that `solve` divides by.
    /// That is to first order: the rest is under the square of its [`Self::bound`].
    pub fn change(&self, solve: impl Fn(&[f64]) -> Vec<f64>) -> impl Fn(&[f64]) -> f64 {
        // A small fit goes on to rounding, which only the moves themselves show.
        let measured = self.summary.moment > 0.0 && self.problem.basis.replaced.is_empty() && !self.is_small();
        let first_order = measured.then(|| envelope(&self.summary, solve)).flatten();
        move |step| self.bound(step).min(first_order.as_ref().map_or(f64::INFINITY, |change| change(step)))
    }

    /// Shortens a step that would multiply the linear predictors many times over, and returns its bound. Gains
    /// elsewhere can carry such a step past the line search, and coefficients of 1e15 have no digits left.
    pub fn rein_in(&self, step: &mut [f64], coefficients: &[f64]) -> f64 {
        let bound = self.bound(step);
        let most = if bound > 100.0 { 100.0 + 30.0 * self.bound(coefficients) } else { bound };
        if bound > most {
            step.iter_mut().for_each(|x| *x *= most / bound);
        }
        bound.min(most)
    }

    /// A column's `diagonal` entry of the information, raised if need be. A rare level that is far from its optimum has
    /// almost no curvature, and a whole Newton step would throw it further off the other way while the other
    /// coefficients' gains hid that from the line search. The brake is `loosened` once for each step that it has held.
    pub fn braked(&self, column: usize, at: &Point, diagonal: f64, loosened: usize) -> f64 {
        if column < self.problem.design.dense.len() || self.dropped[column] {
            return diagonal;
        }
        diagonal.max(brake(at.gradient[column], self.max_abs(column), loosened))
    }

    /// What a pass with `X'WX` and its factorisation costs beyond a pass for the score, in such passes.
    pub fn information_cost(&self) -> f64 {
        information_cost(self.runner.source, &self.problem)
    }

    /// The same linear predictor on the rows in use, from centred coefficients, with nothing in the dropped columns.
    pub fn working_from_centred(&self, mut centred: Vec<f64>) -> Vec<f64> {
        for (pivot, vector) in &self.null.0 {
            let own = centred[*pivot];
            vector.add_to(&mut centred, -own);
        }
        centred.iter_mut().zip(&self.dropped).filter(|entry| *entry.1).for_each(|entry| *entry.0 = 0.0);
        self.problem.basis.centred_to_working(centred)
    }

    pub fn directions(&self, vectors: Vec<Sparse>) -> Directions {
        Directions::new(vectors, &self.scales, &self.problem.basis.centre)
    }

    /// The better of some centred coefficients and the cold start. Those of other rows may fit these hopelessly.
    pub fn restart(&mut self, centred: Vec<f64>) -> Result<Start> {
        let [warm, cold] =
            [centred, cold(&self.problem, &self.summary)].map(|centred| self.working_from_centred(centred));
        let (warm, cold) = (self.evaluate(warm, Detail::Score)?, self.evaluate(cold, Detail::Score)?);
        Ok(if warm.value > cold.value { warm } else { cold }.coefficients.into())
    }
}

/// The least curvature at which a `pull` on a column of this `max_abs` moves no row by more than two, or by half as much
/// again each time that it is `loosened`.
pub fn brake(pull: f64, max_abs: f64, loosened: usize) -> f64 {
    pull.abs() * max_abs / (2.0 * 1.5f64.powi(loosened as i32))
}

pub fn information_cost(source: &dyn Source, problem: &Problem) -> f64 {
    source.resident().map_or(0.0, |rows| {
        let ((score, gram), count) = (rows.cycles(problem), source.rows() as f64);
        (count * gram + Factorization::cycles(problem.design.size(), problem.design.head())) / (count * score + 5e3)
    })
}
