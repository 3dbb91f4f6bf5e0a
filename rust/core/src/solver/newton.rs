//! Newton's method with a line search (Nocedal and Wright, algorithm 3.2). Every objective is maximised by this loop.

use super::line_search::{line_search, replaces_step};
use super::objective::{Iterate, Objective, Point, Step};
use crate::{Error, Result};

/// A coefficient that only rows with probabilities near 0 or 1 decide advances by about one in each step, and
/// `exp(-eta)` underflows at about 700.
const MAX_ITERATIONS: usize = 1000;

/// Looks for better coefficients than the Newton step would give. It can read the objective and nothing more: a
/// proposal is evaluated like any other point, and is passed over unless it gains.
pub trait Accelerator<O: Objective> {
    fn propose(&mut self, objective: &O, at: &Iterate<O::Curvature>, step: &Step) -> Result<Option<Vec<f64>>>;
}

/// With none, the loop is plain Newton.
impl<O: Objective, A: Accelerator<O>> Accelerator<O> for Option<A> {
    fn propose(&mut self, objective: &O, at: &Iterate<O::Curvature>, step: &Step) -> Result<Option<Vec<f64>>> {
        match self {
            Some(accelerator) => accelerator.propose(objective, at, step),
            None => Ok(None),
        }
    }
}

/// Decides from each Newton step whether to stop.
pub trait ConvergenceTest<O: Objective> {
    fn verdict(&mut self, objective: &O, at: &Iterate<O::Curvature>, step: &Step) -> Result<Verdict>;
}

pub enum Verdict {
    Continue,
    Converged,
    Diverging(Divergence),
    /// No further step can reach the promised accuracy.
    Stalled,
}

/// The objective has all but stopped rising, yet the step still moves some rows: they may be separated.
pub struct Divergence {
    pub largest_move: f64,
    /// Whether the coefficients put every row on the side of its outcome.
    pub separates_all: bool,
}

/// The last point that was evaluated, and the step from there.
pub struct LastStep<C> {
    pub at: Iterate<C>,
    pub step: Step,
}

impl<C> LastStep<C> {
    /// The coefficients after the step.
    pub fn coefficients(&self) -> Vec<f64> {
        self.step.destination(&self.at.point)
    }

    /// The objective after the step, to second order.
    pub fn value(&self) -> f64 {
        self.at.point.value + self.step.decrement / 2.0
    }
}

pub enum Ending<C> {
    Converged(LastStep<C>),
    Diverging(LastStep<C>, Divergence),
    Stalled,
}

impl<C> Ending<C> {
    pub fn converged(self) -> Result<LastStep<C>> {
        match self {
            Self::Converged(optimum) => Ok(optimum),
            Self::Diverging(..) | Self::Stalled => Err(Error::Convergence),
        }
    }
}

/// Climbs from a `start` that the objective has evaluated.
pub fn maximise<O: Objective>(
    objective: &mut O,
    start: (Point, O::Hessian),
    accelerator: &mut impl Accelerator<O>,
    test: &mut impl ConvergenceTest<O>,
) -> Result<Ending<O::Curvature>> {
    let (mut point, mut hessian) = start;
    for _ in 0..MAX_ITERATIONS {
        if !point.value.is_finite() {
            break;
        }
        let at = objective.factor(point, hessian)?;
        let step = Step::new(&at.point, &at.curvature)?;
        if step.decrement.is_nan() {
            break;
        }
        objective.record_step(step.decrement);
        match test.verdict(objective, &at, &step)? {
            Verdict::Converged => return Ok(Ending::Converged(LastStep { at, step })),
            Verdict::Diverging(divergence) => return Ok(Ending::Diverging(LastStep { at, step }, divergence)),
            Verdict::Stalled => break,
            Verdict::Continue => {}
        }
        match advance(objective, accelerator, at, &step)? {
            Some(next) => (point, hessian) = next,
            None => break,
        }
    }
    Ok(Ending::Stalled)
}

/// The next point: the accelerator's if it gains enough, and otherwise one along the Newton step.
fn advance<O: Objective>(
    objective: &O,
    accelerator: &mut impl Accelerator<O>,
    at: Iterate<O::Curvature>,
    step: &Step,
) -> Result<Option<(Point, O::Hessian)>> {
    let proposal = accelerator.propose(objective, &at, step)?;
    // The curvature can be large, so it goes before the next one is summed.
    let Iterate { point: from, curvature, .. } = at;
    drop(curvature);
    if let Some(proposal) = proposal {
        let (to, hessian) = objective.evaluate(proposal)?;
        if replaces_step(&from, &to, step) {
            return Ok(Some((to, hessian)));
        }
    }
    let bound = objective.move_bound(&step.direction);
    line_search(&from, &step.direction, bound, |coefficients| objective.evaluate(coefficients))
}
