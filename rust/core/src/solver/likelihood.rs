//! The log-likelihood of a problem on some rows, with what has been learnt about its columns.

use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;

use super::convergence::{Scale, TOLERANCE};
use super::evaluation::{Evaluation, ExactInformation, hessian_cost, on_all_rows};
use super::objective::Point;
use crate::Result;
use crate::design::{Directions, Problem};
use crate::kernel::link::Information;
use crate::linalg::sparse::Echelon;
use crate::linalg::{Factorization, Pivoting, Sparse};
use crate::pass::newton::{HessianKind, Newton};
use crate::pass::summary::DataSummary;
use crate::pass::{Listed, Runner};

/// A matrix is singular to working precision if a pivot falls to this share of its diagonal entry.
pub const SINGULAR_PIVOT: f64 = 1e-13;
/// Rows that are lighter than this share of the mean weight set no scale for the rest.
const NEGLIGIBLE_WEIGHT: f64 = 1e-6;

/// Reading takes `&self`. Changing the basis, the rank or the rows in use takes `&mut self`, which no accelerator gets.
#[derive(Clone)]
pub struct Likelihood<'a> {
    pub runner: &'a Runner<'a>,
    pub problem: Arc<Problem>,
    pub summary: DataSummary,
    /// Centred directions that move none of the rows in use, pivoted on their last coefficients.
    pub null: Echelon,
    /// The reference columns and those pivots.
    pub dropped: Vec<bool>,
    /// Whether `null` is known to be complete.
    pub rank_known: bool,
    /// The root mean square of each centred column, once a survey of the rank has measured it.
    pub column_rms: Vec<f64>,
    /// The largest absolute value in each centred column.
    pub max_abs: Vec<f64>,
    /// For passes that take differences of rows, the size of each column before that, which sets its rounding.
    pub cancelled: Vec<f64>,
    /// [`TOLERANCE`], or less.
    pub tolerance: f64,
    /// Whether accelerators may be used.
    pub accelerated: bool,
    steps: Cell<usize>,
}

impl<'a> Likelihood<'a> {
    pub fn new(runner: &'a Runner<'a>, problem: Arc<Problem>, summary: DataSummary) -> Self {
        let centres = problem.basis.centre.iter().enumerate();
        Self {
            runner,
            max_abs: centres.map(|(column, &centre)| summary.max_abs(column, centre)).collect(),
            null: Echelon::default(),
            dropped: problem.design.reference_columns(),
            rank_known: false,
            cancelled: vec![0.0; problem.design.size()],
            column_rms: vec![0.0; problem.design.size()],
            // Two margins of a row can move apart by twice as much as either moves.
            tolerance: if problem.design.stack.is_some() { TOLERANCE / 2.0 } else { TOLERANCE },
            accelerated: true,
            steps: Cell::new(0),
            problem,
            summary,
        }
    }

    pub fn problem_mut(&mut self) -> &mut Problem {
        Arc::make_mut(&mut self.problem)
    }

    pub fn ask<P: Listed>(&self, kind: &'static str, pass: P) -> Result<P::Sums> {
        self.runner.ask(kind, &self.problem, pass)
    }

    /// The log-likelihood and the score, with so much of the observed information.
    pub fn evaluate(&self, coefficients: Vec<f64>, hessian: HessianKind) -> Result<Evaluation> {
        on_all_rows(self.runner, &self.problem, Newton { coefficients, hessian, ..Newton::default() })
    }

    pub fn evaluate_exactly(&self, coefficients: Vec<f64>, kind: Information) -> Result<(Point, ExactInformation)> {
        let pass = Newton {
            coefficients,
            hessian: HessianKind::Exact,
            information: kind,
            // The null model needs these to tell whether the columns span a constant.
            weighted_columns: self.evident_constant().is_none(),
            ..Newton::default()
        };
        Ok(on_all_rows(self.runner, &self.problem, pass)?.into_exact())
    }

    /// The factorisation of an information matrix, unless it is singular to working precision.
    pub fn factor_strictly(&self, information: &ExactInformation) -> Result<Option<Factorization>> {
        let pivoting = Pivoting::new(&self.dropped, SINGULAR_PIVOT);
        let factorization = Factorization::new(information.gram(), pivoting, self.runner.workers)?;
        Ok(factorization.skipped.is_empty().then_some(factorization))
    }

    /// Counts a step on all the rows, and enters it in the trace.
    pub fn record_step(&self, decrement: f64) {
        self.steps.set(self.steps.get() + 1);
        self.runner.note_decrement(decrement);
    }

    pub fn steps(&self) -> usize {
        self.steps.get()
    }

    /// The number of coefficients that are not aliased, once separation has been settled.
    pub fn rank(&self) -> usize {
        self.problem.design.columns.len() - self.null.0.len()
    }

    pub fn scale(&self) -> Scale {
        let summary = &self.summary;
        Scale {
            rows: summary.rows,
            dense_columns: self.problem.design.dense.len(),
            least_weight: summary.least_weight.max(NEGLIGIBLE_WEIGHT * summary.weight / summary.rows as f64),
            mean_weight: summary.weight / summary.frequencies,
            link: self.problem.link,
            tolerance: self.tolerance,
            hessian_cost: hessian_cost(self.runner.source, &self.problem),
        }
    }

    /// Raw coefficients that give the constant one, where the design or the data summary shows them.
    pub fn evident_constant(&self) -> Option<Sparse> {
        let design = &self.problem.design;
        if !design.constant.is_empty() {
            return Some(design.constant.clone().map(|column| (column, 1.0)).collect());
        }
        (0..design.dense.len()).find_map(|column| {
            let extent = self.summary.extent(column);
            let is_constant = extent.low == extent.high && extent.low != 0.0;
            is_constant.then(|| Sparse::unit(column).divided(extent.low))
        })
    }

    /// An upper bound on how far a working `step` moves any row's linear predictor: `sum(|step_j| max|x_j|)` over as
    /// many columns as can be nonzero in one row.
    pub fn move_bound(&self, step: &[f64]) -> f64 {
        let design = &self.problem.design;
        let centred = self.problem.basis.working_to_centred(step);
        let moves = |columns: Range<usize>| columns.map(|column| centred[column].abs() * self.max_abs[column]);

        let mut bound: f64 = moves(0..design.dense.len()).sum();
        for (first, block) in &design.cells {
            bound += moves(*first..first + block.positions.len()).fold(0.0, f64::max);
        }
        let mut sparse: Vec<f64> = moves(design.size() - design.sparse..design.size()).collect();
        if self.summary.longest < sparse.len() {
            sparse.select_nth_unstable_by(self.summary.longest, |a, b| b.total_cmp(a));
            sparse.truncate(self.summary.longest);
        }
        bound + sparse.iter().sum::<f64>()
    }

    /// The same linear predictor on the rows in use, from centred coefficients, with nothing in the dropped columns.
    pub fn working_from_centred(&self, mut centred: Vec<f64>) -> Vec<f64> {
        for (pivot, vector) in &self.null.0 {
            let coefficient = centred[*pivot];
            vector.add_to(&mut centred, -coefficient);
        }
        for (coefficient, &is_dropped) in centred.iter_mut().zip(&self.dropped) {
            if is_dropped {
                *coefficient = 0.0;
            }
        }
        self.problem.basis.centred_to_working(centred)
    }

    /// The working coefficients of the model that gives every row the overall odds.
    pub fn cold_start(&self) -> Vec<f64> {
        self.working_from_centred(overall_odds(&self.problem, &self.summary))
    }

    pub fn directions(&self, vectors: Vec<Sparse>) -> Directions {
        Directions::new(vectors, &self.column_rms, &self.problem.basis.centre)
    }
}

/// The centred coefficients of the model that gives every row the overall odds, or zeros if it has no constant.
pub fn overall_odds(problem: &Problem, summary: &DataSummary) -> Vec<f64> {
    let constant = problem.design.base().constant.clone().map(|column| (column, 1.0)).collect();
    let coefficients = match &problem.design.stack {
        Some(stack) => stack.constant(&constant, &stack.family.intercepts(problem.link, &summary.levels.totals)),
        None => constant.iter().map(|(column, _)| (column, summary.totals().intercept(problem.link))).collect(),
    };
    coefficients.to_dense(problem.design.size())
}

/// The least curvature at which the `gradient` of a column with this `max_abs` moves no row by more than `max_move`.
///
/// A rare level that is far from its optimum has almost no curvature. A whole Newton step would throw it further off
/// the other way, while the other coefficients' gains hid that from the line search.
pub fn damped_curvature(gradient: f64, max_abs: f64, max_move: f64) -> f64 {
    gradient.abs() * max_abs / max_move
}

/// How far the first damped step may move a rare level: about as far as a quadratic describes a logistic curve.
pub const FIRST_DAMPED_MOVE: f64 = 2.0;
