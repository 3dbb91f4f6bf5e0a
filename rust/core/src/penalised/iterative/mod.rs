//! Paths for designs of any width, in memory that grows with the entries plus the columns.
//!
//! Each penalty starts from the solutions before it, on a working set of columns. A Newton step is found by coordinate
//! descent, which decides what is zero, and by conjugate gradients on the other coefficients.

mod columns;
mod coordinate_descent;
mod entries;
mod likelihood;
mod newton;
mod on_columns;
mod preconditioner;
mod shifts;
mod sketch;
mod subproblem;
mod working_set;

pub use columns::ColumnCopy;
use likelihood::ByPasses;
use newton::Follower;
use on_columns::OnColumns;
pub use shifts::Identities;
use shifts::Shifts;

use super::solution::Solution;
use super::training::Training;
use super::{Context, Solver};
use crate::{Result, workers};

/// The training sets of rows in memory, which threads fit side by side.
pub struct OnCopy<'a> {
    context: Context<'a>,
    followers: Vec<Follower<'a, OnColumns<'a>>>,
    /// About what a fit costs.
    cycles: f64,
}

impl<'a> OnCopy<'a> {
    pub fn new(context: Context<'a>, copy: &'a ColumnCopy, trainings: &'a [Training]) -> Result<Self> {
        let Context { runner, problem, identities, .. } = context;
        let workers = runner.workers;
        let rows = runner.source.rows();
        let begin = |training: &'a Training| {
            let likelihood = OnColumns { copy, set: training.set, link: problem.link, workers };
            Follower::new(likelihood, problem, training, Shifts::new(identities, training, problem.design.size()), rows)
        };
        let cycles = 100.0 * (trainings.len() * copy.entries) as f64;
        let followers = workers.run(cycles, || workers::map(trainings, begin).into_iter().collect())?;
        Ok(Self { context, followers, cycles })
    }
}

impl Solver for OnCopy<'_> {
    fn null_scores(&self) -> &[f64] {
        &self.followers[0].scores
    }

    fn null_log_likelihood(&self) -> f64 {
        self.followers[0].null_log_likelihood
    }

    fn paths(&mut self, penalties: &[f64]) -> Result<Vec<Vec<Solution>>> {
        let Context { runner, tolerance, finisher, .. } = self.context;
        let follow = |follower: &mut Follower<OnColumns>| follower.follow(penalties, tolerance, finisher);
        let followers = &mut self.followers;
        runner
            .workers
            .run(self.cycles * penalties.len() as f64, || workers::map(followers, follow).into_iter().collect())
    }
}

/// The training sets of any source.
pub struct OnSource<'a> {
    context: Context<'a>,
    followers: Vec<Follower<'a, ByPasses<'a>>>,
}

impl<'a> OnSource<'a> {
    pub fn new(context: Context<'a>, trainings: &'a [Training]) -> Result<Self> {
        let rows = context.runner.source.rows();
        let begin = |training: &'a Training| {
            let shifts = Shifts::new(context.identities, training, context.problem.design.size());
            Follower::new(ByPasses { context, set: training.set }, context.problem, training, shifts, rows)
        };
        Ok(Self { context, followers: trainings.iter().map(begin).collect::<Result<_>>()? })
    }
}

impl Solver for OnSource<'_> {
    fn null_scores(&self) -> &[f64] {
        &self.followers[0].scores
    }

    fn null_log_likelihood(&self) -> f64 {
        self.followers[0].null_log_likelihood
    }

    fn paths(&mut self, penalties: &[f64]) -> Result<Vec<Vec<Solution>>> {
        let Context { tolerance, finisher, .. } = self.context;
        self.followers.iter_mut().map(|follower| follower.follow(penalties, tolerance, finisher)).collect()
    }
}

/// A vector over all the columns that has these `values` in these `columns`, and zeros elsewhere.
fn scattered(size: usize, columns: &[u32], values: &[f64]) -> Vec<f64> {
    let mut vector = vec![0.0; size];
    for (&j, &value) in columns.iter().zip(values) {
        vector[j as usize] = value;
    }
    vector
}
