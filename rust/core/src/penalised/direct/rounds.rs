//! Takes many fits to their minima side by side: each pass over the rows serves all that have not yet converged.

use std::sync::Arc;

use super::fit::{Evaluation, Fit, Hessian, Solved, Wish};
use crate::design::{GramSums, Problem};
use crate::linalg::{Gram, Square};
use crate::pass::penalised::{Batch, BatchScores, BatchSums, Query, QuerySums, TrainingSet, pairs};
use crate::penalised::Context;
use crate::{Error, Result, workers};

/// Newton's method needs a few dozen passes at the worst. A fit that needs more has no minimum.
const MAX_PASSES: usize = 200;
/// Two fits share a new Hessian if their linear predictors differ by less than this, as a root mean square.
const NEARBY: f64 = 0.2;

/// The solution of each fit. Those of one training set should be adjacent, and in the order of their penalties.
pub fn solve_together(context: Context, fits: Vec<(TrainingSet, Fit)>) -> Result<Vec<Solved>> {
    let mut solved: Vec<Option<Solved>> = fits.iter().map(|_| None).collect();
    let mut pending: Vec<_> =
        fits.into_iter().enumerate().map(|(index, (set, fit))| Pending { index, set, fit }).collect();
    let size = context.size();
    for _ in 0..MAX_PASSES {
        if pending.is_empty() {
            return Ok(solved.into_iter().flatten().collect());
        }
        let (batches, plans): (Vec<_>, Vec<_>) = pending.chunk_by(|a, b| a.set == b.set).map(request).unzip();
        let sums = context.runner.ask("penalised", context.problem, BatchScores { batches })?;
        let mut answers = Vec::with_capacity(pending.len());
        for (plan, sums) in plans.into_iter().zip(sums) {
            answers.extend(plan.answers(context, sums)?);
        }
        let workers = context.runner.workers;
        let advance = |(pending_fit, answer): (&mut Pending, Answer)| {
            workers.check()?;
            let here =
                Evaluation { coefficients: pending_fit.fit.trial.clone(), score: answer.score, sums: answer.sums };
            Ok(pending_fit.fit.advance(here, answer.hessian))
        };
        let results: Vec<Option<Solved>> = workers.run((pending.len() * size.pow(3)) as f64, || {
            workers::map(pending.iter_mut().zip(answers), advance).into_iter().collect()
        })?;
        for (pending_fit, result) in pending.iter().zip(results) {
            solved[pending_fit.index] = result;
        }
        pending.retain(|pending_fit| solved[pending_fit.index].is_none());
    }
    Err(Error::Convergence)
}

struct Pending<'a> {
    index: usize,
    set: TrainingSet,
    fit: Fit<'a>,
}

struct Answer {
    score: Vec<f64>,
    sums: QuerySums,
    hessian: Arc<Hessian>,
}

enum Reference {
    Known(Arc<Hessian>),
    /// The coefficients at which the pass sums a Hessian.
    New(Vec<f64>),
}

/// Which Hessian each fit of a batch will get.
#[derive(Default)]
struct Plan {
    references: Vec<Reference>,
    queries: Vec<Query>,
}

/// What the fits of one training set ask of the next pass.
fn request(pending: &[Pending]) -> (Batch, Plan) {
    let mut plan = Plan::default();
    for Pending { fit, .. } in pending {
        let serves = |reference: &Reference| match (&fit.wish, reference) {
            (Wish::Keep(kept), Reference::Known(other)) => Arc::ptr_eq(kept, other),
            (Wish::Nearby(measure), Reference::New(other)) => measure.distance(&fit.trial, other) < NEARBY,
            _ => false,
        };
        let reference = plan.references.iter().rposition(serves).unwrap_or_else(|| {
            plan.references.push(match &fit.wish {
                Wish::Keep(hessian) => Reference::Known(hessian.clone()),
                Wish::Nearby(_) | Wish::AtTrial => Reference::New(fit.trial.clone()),
            });
            plan.references.len() - 1
        });
        plan.queries.push(Query { reference });
    }
    let mut batch = Batch { set: pending[0].set, queries: plan.queries.clone(), ..Batch::default() };
    for reference in &plan.references {
        batch.references.push(matches!(reference, Reference::New(_)));
        batch.coefficients.extend(match reference {
            Reference::Known(hessian) => &hessian.coefficients,
            Reference::New(coefficients) => coefficients,
        });
    }
    batch.coefficients.extend(pending.iter().flat_map(|pending_fit| &pending_fit.fit.trial));
    (batch, plan)
}

impl Plan {
    fn answers(self, context: Context, sums: BatchSums) -> Result<Vec<Answer>> {
        let hessian = |(reference, summed): (Reference, Option<(Vec<GramSums>, f64)>)| match (reference, summed) {
            (Reference::Known(hessian), _) => Ok(hessian),
            (Reference::New(coefficients), Some((grams, weight))) => Ok(Arc::new(Hessian {
                coefficients,
                matrix: whole_matrix(context.problem, context.equations, grams)?,
                weight,
            })),
            (Reference::New(_), None) => Err(Error::malformed("the sums lack a Hessian")),
        };
        let hessians: Vec<_> = self.references.into_iter().zip(sums.hessians).map(hessian).collect::<Result<_>>()?;
        let scores = sums.scores.chunks(context.size());
        let answers = self.queries.iter().zip(sums.queries).zip(scores).map(|((query, sums), score)| Answer {
            score: score.to_vec(),
            sums,
            hessian: hessians[query.reference].clone(),
        });
        Ok(answers.collect())
    }
}

/// Minus the Hessian in all the equations.
fn whole_matrix(problem: &Problem, equations: usize, sums: Vec<GramSums>) -> Result<Square> {
    let size = problem.design.size();
    let mut matrix = Square::zeros(equations * size)?;
    let mut add_block = |gram: &Gram, top: usize, left: usize, sign: f64| {
        for (i, row) in matrix.values.chunks_mut(equations * size).skip(top * size).take(size).enumerate() {
            for (j, entry) in row[left * size..][..size].iter_mut().enumerate() {
                *entry += sign * gram.get(i, j);
            }
        }
    };
    let grams: Vec<Gram> = sums.into_iter().map(|sums| sums.settle(problem)).collect();
    if equations == 1 {
        add_block(&grams[0], 0, 0, 1.0);
    }
    for ((k, l), gram) in pairs(equations).zip(&grams) {
        add_block(gram, k, k, 1.0);
        add_block(gram, l, l, 1.0);
        add_block(gram, k, l, -1.0);
        add_block(gram, l, k, -1.0);
    }
    Ok(matrix)
}
