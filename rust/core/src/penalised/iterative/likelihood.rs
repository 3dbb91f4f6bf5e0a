//! What the iterative solver needs of a training set, and how any source supplies it by passes.

use super::subproblem::Subproblem;
use crate::Result;
use crate::pass::penalised::{HessianProduct, MarginSums, Margins, TrainingSet};
use crate::penalised::Context;
use crate::penalised::penalty::Strength;

/// The log-likelihood at some coefficients, with whatever its derivatives there are made from.
pub struct Evaluation<S> {
    pub log_likelihood: f64,
    /// The sum of the rows' information `w`.
    pub weight: f64,
    pub state: S,
}

/// A training set's log-likelihood. Lists of `columns` ascend, and vectors have a value for each of them.
pub trait Likelihood: Sized {
    type State;

    /// The linear predictors of a row. Column `j` of equation `k` is listed as `k * size + j`.
    fn equations(&self) -> usize;

    /// All the other coefficients are zero.
    fn evaluate(&self, columns: &[u32], coefficients: &[f64]) -> Result<Evaluation<Self::State>>;

    fn held_log_likelihood(&self, at: &Self::State) -> f64;

    /// Each column's score, `x'w` and `x'Wx`.
    fn margins(&self, at: &Self::State, columns: &[u32]) -> Vec<[f64; 3]>;

    /// The lower triangle of `X'WX` for the dense columns, or nothing if there are many.
    fn dense_gram(&self, at: &Self::State) -> Vec<f64>;

    /// The score of every column in the design. It may be rough if it is surely within the column's lasso penalty.
    fn scores(&self, at: &Self::State, strength: impl Fn(usize) -> Strength + Sync) -> Vec<f64>;

    /// The cost of work on these columns, as a share of the cost of [`Self::scores`].
    fn relative_cost(&self, columns: &[u32]) -> f64;

    /// `X'WX vector` for these columns.
    fn hessian_product(&self, at: &Self::State, columns: &[u32], vector: &[f64]) -> Result<Vec<f64>>;

    /// Improves `coefficients`, which come in as the subproblem's start, in a way that can move them to and from zero.
    /// Returns whether less than `goal` seems left to gain.
    fn descend(&self, subproblem: &Subproblem<Self>, coefficients: &mut [f64], goal: f64) -> Result<bool>;
}

/// Asks the source for a pass whenever it needs the rows.
pub struct ByPasses<'a> {
    pub context: Context<'a>,
    pub set: TrainingSet,
}

pub struct Summed {
    coefficients: Vec<f64>,
    sums: MarginSums,
}

impl ByPasses<'_> {
    fn scattered(&self, columns: &[u32], values: &[f64]) -> Vec<f64> {
        super::scattered(self.context.size(), columns, values)
    }
}

impl Likelihood for ByPasses<'_> {
    type State = Summed;

    fn equations(&self) -> usize {
        self.set.equations()
    }

    fn evaluate(&self, columns: &[u32], coefficients: &[f64]) -> Result<Evaluation<Summed>> {
        let coefficients = self.scattered(columns, coefficients);
        let pass = Margins { set: self.set, coefficients: coefficients.clone() };
        let sums = self.context.runner.ask("penalised", self.context.problem, pass)?;
        Ok(Evaluation {
            log_likelihood: sums.log_likelihood,
            weight: sums.weight,
            state: Summed { coefficients, sums },
        })
    }

    fn held_log_likelihood(&self, at: &Summed) -> f64 {
        at.sums.held_log_likelihood
    }

    fn margins(&self, at: &Summed, columns: &[u32]) -> Vec<[f64; 3]> {
        let margins = at.sums.columns.as_chunks::<3>().0;
        columns.iter().map(|&j| margins[j as usize]).collect()
    }

    fn dense_gram(&self, at: &Summed) -> Vec<f64> {
        at.sums.dense_gram.clone()
    }

    fn scores(&self, at: &Summed, _: impl Fn(usize) -> Strength + Sync) -> Vec<f64> {
        at.sums.columns.iter().step_by(3).copied().collect()
    }

    fn relative_cost(&self, _: &[u32]) -> f64 {
        f64::INFINITY
    }

    fn hessian_product(&self, at: &Summed, columns: &[u32], vector: &[f64]) -> Result<Vec<f64>> {
        let direction = self.scattered(columns, vector);
        let pass = HessianProduct { set: self.set, coefficients: at.coefficients.clone(), direction };
        let product = self.context.runner.ask("product", self.context.problem, pass)?;
        Ok(columns.iter().map(|&j| product[j as usize]).collect())
    }

    fn descend(&self, subproblem: &Subproblem<Self>, coefficients: &mut [f64], _: f64) -> Result<bool> {
        subproblem.move_all_at_once(coefficients).map(|()| false)
    }
}
