//! One pass for the log-likelihood and its derivatives, turned into working coordinates.

use std::sync::Arc;

use super::objective::Point;
use crate::Result;
use crate::design::Problem;
use crate::linalg::{Factorization, Gram};
use crate::pass::newton::{HessianKind, Newton, NewtonSums, Variances};
use crate::pass::summary::DataSummary;
use crate::pass::{Local, Runner, Source};

/// `X'WX` over all the rows in double precision. Only [`on_all_rows`] can make one.
pub struct ExactInformation {
    gram: Gram,
    /// `X'w`, if it was asked for.
    pub weighted_columns: Option<Vec<f64>>,
}

impl ExactInformation {
    pub fn gram(&self) -> &Gram {
        &self.gram
    }
}

/// What a pass learnt of the second derivatives.
pub enum Hessian {
    None,
    /// For each sparse column, `x'w` and `x'Wx`.
    Diagonal(Vec<[f64; 2]>),
    /// From a sample, or in single precision.
    Approximate(Gram),
    Exact(ExactInformation),
}

pub struct Evaluation {
    pub point: Point,
    pub hessian: Hessian,
    /// If the pass was asked to take one on the way.
    pub summary: Option<DataSummary>,
    /// What Firth's pass finds of the rows' variances `x' I^-1 x`.
    pub variances: Variances,
}

impl Evaluation {
    /// The result of a pass of [`HessianKind::Exact`] over all the rows.
    pub fn into_exact(self) -> (Point, ExactInformation) {
        match self.hessian {
            Hessian::Exact(information) => (self.point, information),
            _ => unreachable!("the pass was asked for the exact information"),
        }
    }
}

pub fn on_all_rows(runner: &Runner, problem: &Arc<Problem>, pass: Newton) -> Result<Evaluation> {
    let name = match pass.hessian {
        _ if pass.penalty.is_some() => "firth",
        HessianKind::Exact => "newton",
        HessianKind::Single => "rough",
        HessianKind::Diagonal | HessianKind::None => "score",
    };
    let is_exact = pass.hessian == HessianKind::Exact;
    let coefficients = pass.coefficients.clone();
    let sums = runner.ask(name, problem, pass)?;
    Ok(evaluation(problem, coefficients, sums, is_exact))
}

pub fn on_sample(runner: &Runner, sample: &Local, problem: &Arc<Problem>, pass: Newton) -> Result<Evaluation> {
    let coefficients = pass.coefficients.clone();
    let sums = runner.ask_sample(sample, problem, pass)?;
    Ok(evaluation(problem, coefficients, sums, false))
}

fn evaluation(problem: &Problem, coefficients: Vec<f64>, sums: NewtonSums, is_exact: bool) -> Evaluation {
    let basis = &problem.basis;
    let hessian = match (sums.information, sums.diagonal) {
        (Some(gram), _) if is_exact => Hessian::Exact(ExactInformation {
            gram: gram.settle(problem),
            weighted_columns: sums.weighted_columns.map(|sums| basis.settle(sums)),
        }),
        (Some(gram), _) => Hessian::Approximate(gram.settle(problem)),
        (None, Some(diagonal)) => Hessian::Diagonal(diagonal.as_chunks().0.to_vec()),
        (None, None) => Hessian::None,
    };
    let point =
        Point { coefficients, value: sums.log_likelihood, gradient: basis.settle(sums.score), weight: sums.weight };
    Evaluation { point, hessian, summary: sums.summary, variances: sums.variances }
}

/// What summing and factoring `X'WX` adds to a pass for the score, in such passes. It is zero for rows that are not in
/// memory, since reaching them costs more than any arithmetic.
pub fn hessian_cost(source: &dyn Source, problem: &Problem) -> f64 {
    /// The cycles that a pass takes to set up.
    const OVERHEAD: f64 = 5e3;
    let Some(resident) = source.resident() else { return 0.0 };
    let (score_cycles, gram_cycles) = resident.cycles(problem);
    let rows = source.rows() as f64;
    let factoring = Factorization::cycles(problem.pattern());
    (rows * gram_cycles + factoring) / (rows * score_cycles + OVERHEAD)
}
