//! What Newton's method needs from a model: an objective, and a curvature that only solves.

use crate::Result;
use crate::linalg::{Factorization, dot, plus};

/// An objective at some coefficients.
#[derive(Clone)]
pub struct Point {
    pub coefficients: Vec<f64>,
    pub value: f64,
    pub gradient: Vec<f64>,
    /// The sum of the rows' weights in the information, which turns a decrement into a typical move.
    pub weight: f64,
}

/// Minus a Hessian, or something that stands in for it. It need not be held as a matrix.
pub trait Curvature {
    /// `H^-1 right`.
    fn solve(&self, right: &[f64]) -> Result<Vec<f64>>;

    /// Whether it was summed at an earlier point than the one that it comes with.
    fn is_stale(&self) -> bool {
        false
    }
}

impl Curvature for Factorization {
    fn solve(&self, right: &[f64]) -> Result<Vec<f64>> {
        Ok(Factorization::solve(self, right))
    }
}

/// A curvature that was summed over all the rows, in double precision, at the point that it comes with.
///
/// The tests in [`super::convergence`] take no other kind, so a sample, single precision or a quasi-Newton update
/// cannot end a fit.
pub trait ExactCurvature: Curvature {
    fn conditioning(&self) -> Conditioning;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Conditioning {
    Sound,
    /// Sound, unless some rows are separated: rounding in a replaced column could outweigh them.
    Fragile,
    /// The diagonal was raised to hold some coefficients back. That gives a safe step, but no covariance.
    Damped,
    /// Weights have vanished, and a ridge stands in for them.
    Singular,
}

/// A point with the curvature there.
pub struct Iterate<C> {
    pub point: Point,
    pub curvature: C,
    /// Whether the objective changed its basis on the way here, which makes earlier vectors meaningless.
    pub rebased: bool,
}

/// A function to maximise.
pub trait Objective {
    /// The second derivatives as a pass sums them.
    type Hessian;
    type Curvature: Curvature;

    fn evaluate(&self, coefficients: Vec<f64>) -> Result<(Point, Self::Hessian)>;

    /// Makes the Hessian ready for solving. Only here may an objective change its basis, and then the iterate is the
    /// same model in new coordinates.
    fn factor(&mut self, point: Point, hessian: Self::Hessian) -> Result<Iterate<Self::Curvature>>;

    /// An upper bound on how far `step` moves any linear predictor of any row.
    fn move_bound(&self, step: &[f64]) -> f64;

    /// Told of each step, for the trace.
    fn record_step(&self, _decrement: f64) {}
}

/// The step `H^-1 g`.
#[derive(Clone)]
pub struct Step {
    pub direction: Vec<f64>,
    /// `g' H^-1 g`: twice the gain that the step promises, and its squared length in standard errors.
    pub decrement: f64,
}

impl Step {
    pub fn new(point: &Point, curvature: &dyn Curvature) -> Result<Self> {
        let direction = curvature.solve(&point.gradient)?;
        let decrement = dot(&direction, &point.gradient);
        Ok(Self { direction, decrement })
    }

    /// The weighted root mean square of the rows' moves.
    pub fn typical_move(&self, point: &Point) -> f64 {
        (self.decrement / point.weight).abs().sqrt()
    }

    /// The coefficients at the end of the whole step.
    pub fn destination(&self, point: &Point) -> Vec<f64> {
        plus(&point.coefficients, 1.0, &self.direction)
    }
}
