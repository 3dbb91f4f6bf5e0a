//! Limited-memory BFGS (Nocedal and Wright, algorithm 7.4): a curvature corrected by the steps taken since.

use std::collections::VecDeque;

use crate::Result;
use crate::linalg::{dot, plus};
use crate::solver::newton::Accelerator;
use crate::solver::objective::{Curvature, Iterate, Objective, Point, Step};

/// The steps that are remembered. Few fits take as many.
const MEMORY: usize = 20;

/// A step with less than this share of itself in a new direction tells more about the change in the Hessian than of it.
const MIN_NEW_SHARE: f64 = 0.1;

/// A step `s`, the fall `y` of the gradient over it, and `s'y`.
struct Pair {
    step: Vec<f64>,
    fall: Vec<f64>,
    product: f64,
}

#[derive(Default)]
pub struct Lbfgs {
    pairs: VecDeque<Pair>,
}

impl Lbfgs {
    /// Remembers a step, unless the objective did not curve downwards along it. Returns whether it did.
    pub fn learn(&mut self, from: &Point, to: &Point) -> bool {
        let step = plus(&to.coefficients, -1.0, &from.coefficients);
        let fall = plus(&from.gradient, -1.0, &to.gradient);
        let product = dot(&step, &fall);
        let is_concave = product > 0.0 && product.is_finite();
        if is_concave {
            self.pairs.push_back(Pair { step, fall, product });
        }
        if self.pairs.len() > MEMORY {
            self.pairs.pop_front();
        }
        is_concave
    }

    /// Makes the last step conjugate to the one before, as an exact line search would have. On a quadratic the steps
    /// are then those of conjugate gradients, which make short work of a few outlying eigenvalues.
    pub fn conjugate_last(&mut self) {
        let [.., earlier, last] = self.pairs.make_contiguous() else { return };
        let share = dot(&last.step, &earlier.fall) / earlier.product;
        let step = plus(&last.step, -share, &earlier.step);
        let fall = plus(&last.fall, -share, &earlier.fall);
        let product = dot(&step, &fall);
        if product > MIN_NEW_SHARE * last.product {
            *last = Pair { step, fall, product };
        }
    }

    pub fn forget(&mut self) {
        self.pairs.clear();
    }

    /// The step from `point`, by the two-loop recursion on a `base` curvature.
    pub fn step(&self, base: &dyn Curvature, point: &Point) -> Result<Step> {
        let mut right = point.gradient.clone();
        let mut shares = Vec::with_capacity(self.pairs.len());
        for pair in self.pairs.iter().rev() {
            let share = dot(&pair.step, &right) / pair.product;
            right = plus(&right, -share, &pair.fall);
            shares.push(share);
        }
        let mut direction = base.solve(&right)?;
        for (pair, share) in self.pairs.iter().zip(shares.into_iter().rev()) {
            let correction = share - dot(&pair.fall, &direction) / pair.product;
            direction = plus(&direction, correction, &pair.step);
        }
        let decrement = dot(&direction, &point.gradient);
        Ok(Step { direction, decrement })
    }
}

/// Corrects each step by the ones before it, at no cost in passes. It serves an objective whose curvature leaves part
/// of the Hessian out, as Firth's does, or was summed at another point.
#[derive(Default)]
pub struct Secant {
    history: Lbfgs,
    last: Option<Point>,
    proposed: Option<Vec<f64>>,
}

impl Secant {
    /// Far from the top the Hessian changes too fast for earlier steps to tell of it. This is a step of about a tenth
    /// of a standard error.
    const NEAR: f64 = 0.01;
}

impl<O: Objective> Accelerator<O> for Secant {
    fn propose(&mut self, _: &O, at: &Iterate<O::Curvature>, step: &Step) -> Result<Option<Vec<f64>>> {
        let was_refused = self.proposed.take().is_some_and(|proposed| proposed != at.point.coefficients);
        let last = self.last.replace(at.point.clone());
        let Some(last) = last.filter(|_| !at.rebased) else {
            self.history.forget();
            return Ok(None);
        };
        if was_refused || !at.curvature.is_stale() && step.decrement > Self::NEAR {
            self.history.forget();
        }
        let proposal = if self.history.learn(&last, &at.point) {
            self.history.step(&at.curvature, &at.point)?.destination(&at.point)
        } else {
            // The slope has not fallen, so the top lies further than the last step went: take that again, twice over.
            self.history.forget();
            let last_step = plus(&at.point.coefficients, -1.0, &last.coefficients);
            plus(&step.destination(&at.point), 2.0, &last_step)
        };
        self.proposed = Some(proposal.clone());
        Ok(Some(proposal))
    }
}
