//! Inexact proximal Newton on a working set, for one penalty after another (as in Yuan, Ho and Lin, 2012).

use super::likelihood::{Evaluation, Likelihood};
use super::scattered;
use super::shifts::Shifts;
use super::subproblem::Subproblem;
use super::working_set::{Screen, WorkingSet};
use crate::design::Problem;
use crate::penalised::penalty::{self, Penalty, Segment};
use crate::penalised::solution::{Finisher, Minimum, Solution};
use crate::penalised::tolerance::Tolerance;
use crate::penalised::training::Training;
use crate::solver::line_search::line_search;
use crate::{Error, Result};

/// Most steps are cheap, and a lasso with nearly as many coefficients as rows takes hundreds.
const MAX_STEPS: usize = 5000;
/// A subproblem's residual is cut to this share or less. Near the minimum it is cut by the root of the relative gap,
/// which makes convergence superlinear (Nocedal and Wright, theorem 7.2).
const FORCING: f64 = 0.03;
/// A fit that has taken so many steps is creeping along directions that change almost no prediction. Those show only in
/// a subproblem that is solved more exactly, by this further factor.
const PATIENCE: usize = 20;
const STALLED_FORCING: f64 = 1e-4;
/// The gap is the residual times a factor that the earlier steps have measured. This is the margin on that factor.
const SAFETY: f64 = 8.0;
/// The share of that factor that is remembered from one step to the next.
const MEMORY: f64 = 0.8;
/// All the columns are checked when the residual has fallen to this share, if that is cheap or the set is a poor guess.
const RECHECK: f64 = 0.03;
/// A check is cheap if a step's work on the set is more than this share of it.
const CHEAP_CHECK: f64 = 0.3;

/// One training set's way along the path.
pub struct Follower<'a, L: Likelihood> {
    likelihood: L,
    problem: &'a Problem,
    training: &'a Training,
    shifts: Shifts,
    rows: usize,
    /// Of every column, at the last solution. The scores are up to date only while some column has a lasso penalty.
    coefficients: Vec<f64>,
    pub scores: Vec<f64>,
    pub null_log_likelihood: f64,
    /// What steps have lately gained, over the residuals from which they began.
    amplification: f64,
    has_stepped: bool,
}

/// A working set's coefficients, and the derivatives there.
struct Iterate<S> {
    set: WorkingSet,
    at: Evaluation<S>,
    margins: Vec<[f64; 3]>,
}

impl<'a, L: Likelihood> Follower<'a, L> {
    /// Begins at the null model.
    pub fn new(
        likelihood: L,
        problem: &'a Problem,
        training: &'a Training,
        shifts: Shifts,
        rows: usize,
    ) -> Result<Self> {
        let coefficients = training.start(problem);
        let scores = vec![0.0; coefficients.len()];
        let mut follower = Self {
            likelihood,
            problem,
            training,
            shifts,
            rows,
            coefficients,
            scores,
            null_log_likelihood: 0.0,
            amplification: 1.0,
            has_stepped: true,
        };
        let at = follower.minimise(Penalty::INFINITE, Tolerance::Rounding)?;
        follower.scores = follower.likelihood.scores(&at.state, |_| Penalty::INFINITE.on(0.0));
        follower.null_log_likelihood = at.log_likelihood;
        follower.has_stepped = false;
        Ok(follower)
    }

    pub fn follow(&mut self, penalties: &[f64], tolerance: Tolerance, finisher: Finisher) -> Result<Vec<Solution>> {
        let mut solutions = Vec::with_capacity(penalties.len());
        let mut earlier = Vec::new();
        for (k, &size) in penalties.iter().enumerate() {
            let last = self.coefficients.clone();
            if k >= 2 {
                self.extrapolate(&earlier, (size / penalties[k - 1]).ln() / (penalties[k - 1] / penalties[k - 2]).ln());
            }
            earlier = last;
            let penalty = self.training.penalty(size);
            let at = self.minimise(penalty, tolerance.at(size))?;
            let minimum = Minimum {
                coefficients: self.coefficients.clone(),
                log_likelihood: at.log_likelihood,
                held_log_likelihood: self.likelihood.held_log_likelihood(&at.state),
            };
            solutions.push(finisher.finish(self.training, penalty, minimum));
        }
        Ok(solutions)
    }

    /// Goes on as from the `earlier` solution to the last, for this share of the way, but not through zero.
    fn extrapolate(&mut self, earlier: &[f64], share: f64) {
        for (b, earlier) in self.coefficients.iter_mut().zip(earlier) {
            let next = *b + share.min(1.0) * (*b - earlier);
            *b = if next * *b > 0.0 { next } else { 0.0 };
        }
    }

    /// Takes the coefficients to the minimum for this penalty.
    fn minimise(&mut self, penalty: Penalty, tolerance: Tolerance) -> Result<Evaluation<L::State>> {
        let screen = Screen { training: self.training, penalty, rows: self.rows };
        let needs_checks = penalty.lasso > 0.0 && penalty.lasso.is_finite();
        let set = screen.choose(&self.coefficients, &self.scores);
        let at = self.likelihood.evaluate(&set.columns, &set.coefficients)?;
        let mut iterate = Iterate { margins: self.likelihood.margins(&at.state, &set.columns), set, at };
        let mut steps = 0;
        loop {
            let zeros = iterate.set.coefficients.iter().filter(|&&b| b == 0.0).count();
            let checks_early = needs_checks
                && (2 * zeros > iterate.set.columns.len() + self.rows / 8
                    || self.likelihood.relative_cost(&iterate.set.columns) > CHEAP_CHECK);
            let has_converged =
                self.improve(&mut iterate, tolerance, if checks_early { RECHECK } else { 0.0 }, &mut steps)?;
            self.coefficients = scattered(self.coefficients.len(), &iterate.set.columns, &iterate.set.coefficients);
            if !needs_checks {
                return Ok(iterate.at);
            }
            self.scores = self.likelihood.scores(&iterate.at.state, |j| screen.strength(j));
            let mut wider = screen.choose(&self.coefficients, &self.scores);
            if screen.finds_violators(&iterate.set, &wider, &self.scores) {
                if has_converged {
                    // Nothing is dropped now, so that the sets cannot go round in a circle.
                    wider = screen.joined(&iterate.set, &wider, &self.coefficients);
                }
                iterate.margins = self.likelihood.margins(&iterate.at.state, &wider.columns);
                iterate.set = wider;
            } else if has_converged {
                return Ok(iterate.at);
            }
        }
    }

    /// Takes Newton steps until the fit has converged on its working set, which it returns, or until the residual has
    /// fallen to a `share` of what it was.
    fn improve(
        &mut self,
        iterate: &mut Iterate<L::State>,
        tolerance: Tolerance,
        share: f64,
        steps: &mut usize,
    ) -> Result<bool> {
        let mut first_residual = None;
        let mut last_gap = f64::INFINITY;
        while *steps < MAX_STEPS {
            let Iterate { set, at, margins } = &*iterate;
            let design = &self.problem.design;
            let subproblem = Subproblem::new(
                &self.likelihood,
                design,
                self.training,
                at,
                margins,
                (&set.columns, &set.strengths),
                &set.coefficients,
            );
            let residual = subproblem.residual();
            let objective = penalty::total(&set.strengths, &set.coefficients) - at.log_likelihood;
            let gap = (SAFETY * self.amplification * residual + subproblem.penalty_gap()) / objective;
            if !gap.is_finite() {
                break;
            }
            // Until a step has measured the amplification, only a residual that is rounding will do.
            if (if self.has_stepped { tolerance } else { Tolerance::Rounding }).is_met(gap, last_gap) {
                return Ok(true);
            }
            if residual < share * *first_residual.get_or_insert(residual) {
                return Ok(false);
            }
            let enough = 0.2 * residual * tolerance.goal() / gap;
            let goal = (residual * FORCING.min((residual / objective).sqrt())).max(enough).min(0.5 * residual);
            let is_stalled = *steps >= PATIENCE;
            let goal = if is_stalled { goal * STALLED_FORCING } else { goal };
            let destination =
                subproblem.solve(goal, is_stalled, |coefficients| self.shifts.apply(set, coefficients))?;
            drop(subproblem);
            *steps += 1;
            last_gap = gap;
            let Some(promise) = self.step(iterate, &destination)? else {
                return if gap <= Tolerance::Promised.goal() { Ok(true) } else { Err(Error::Convergence) };
            };
            self.amplification = (0.5 * promise / residual).max(MEMORY * self.amplification).max(1.0);
            self.has_stepped = true;
        }
        Err(Error::Convergence)
    }

    /// Moves towards the destination, if that gains anything. Returns the first-order gain of the whole step.
    fn step(&self, iterate: &mut Iterate<L::State>, destination: &[f64]) -> Result<Option<f64>> {
        let set = &iterate.set;
        let segment = Segment { strengths: &set.strengths, from: &set.coefficients, to: destination };
        let point = |coefficients: &[f64], at: &Evaluation<L::State>, margins: &[[f64; 3]]| {
            let score: Vec<f64> = margins.iter().map(|margins| margins[0]).collect();
            segment.point(coefficients, at.log_likelihood, &score, at.weight)
        };
        let start = point(&set.coefficients, &iterate.at, &iterate.margins);
        let promise = segment.promise(&start);
        if promise <= 0.0 {
            return Ok(None);
        }
        let direction = segment.direction();
        let bound = self.training.move_bound(set.columns.iter().map(|&j| j as usize).zip(direction.iter().copied()));
        let found = line_search(&start, &direction, bound, |coefficients| {
            let at = self.likelihood.evaluate(&set.columns, &coefficients)?;
            let margins = self.likelihood.margins(&at.state, &set.columns);
            Ok((point(&coefficients, &at, &margins), (at, margins)))
        })?;
        let Some((end, (at, margins))) = found else { return Ok(None) };
        iterate.set.coefficients = end.coefficients;
        iterate.at = at;
        iterate.margins = margins;
        Ok(Some(promise))
    }
}
