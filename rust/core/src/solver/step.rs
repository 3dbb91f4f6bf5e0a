//! Taking one step uphill: a direction from the curvature, and a length from the line search.

use std::collections::VecDeque;

use super::margins::Margins;
use crate::linalg::{Factorization, Gram, dot, plus};
use crate::pass::newton::Detail;
use crate::{Error, Result};

/// An objective at some working coefficients.
pub struct Point {
    pub coefficients: Vec<f64>,
    pub value: f64,
    pub gradient: Vec<f64>,
    /// The sum of the rows' information.
    pub weight: f64,
    /// What was asked for, and so which of the rest are here.
    pub detail: Detail,
    pub information: Option<Gram>,
    pub margins: Option<Vec<f64>>,
    pub weighted_columns: Option<Vec<f64>>,
}

/// The information, or what stands in for it.
enum Base {
    /// With what the factored matrix must be multiplied by: a sample's stands for all the rows.
    Factored(Factorization, f64),
    Margins(Margins),
}

/// An information matrix, perhaps from other rows or other coefficients, corrected by the steps taken since
/// (limited-memory BFGS).
pub struct Curvature {
    base: Base,
    /// Each step, the fall in the gradient over it, and their product.
    pairs: VecDeque<(Vec<f64>, Vec<f64>, f64)>,
}

impl Curvature {
    const MEMORY: usize = 20;

    pub fn new(factor: Factorization, scale: f64) -> Self {
        Self { base: Base::Factored(factor, scale), pairs: VecDeque::new() }
    }

    pub fn from_margins(margins: Margins) -> Self {
        Self { base: Base::Margins(margins), pairs: VecDeque::new() }
    }

    pub fn into_factor(self) -> Option<Factorization> {
        if let Base::Factored(factor, _) = self.base { Some(factor) } else { None }
    }

    /// The inverse curvature times `gradient`.
    pub fn solve(&self, gradient: &[f64]) -> Vec<f64> {
        let (mut right, mut shares) = (gradient.to_vec(), Vec::new());
        for (step, fall, product) in self.pairs.iter().rev() {
            shares.push(dot(step, &right) / product);
            right = plus(&right, -shares[shares.len() - 1], fall);
        }
        let mut solution = match &self.base {
            Base::Factored(factor, scale) => factor.solve(&right).into_iter().map(|x| x / scale).collect(),
            Base::Margins(margins) => margins.solve(&right),
        };
        for ((step, fall, product), share) in self.pairs.iter().zip(shares.into_iter().rev()) {
            solution = plus(&solution, share - dot(fall, &solution) / product, step);
        }
        solution
    }

    pub fn learn(&mut self, from: &Point, to: &Point) {
        let (step, fall) = (plus(&to.coefficients, -1.0, &from.coefficients), plus(&from.gradient, -1.0, &to.gradient));
        let product = dot(&step, &fall);
        if product > 0.0 && product.is_finite() {
            self.pairs.push_back((step, fall, product));
            if self.pairs.len() > Self::MEMORY {
                self.pairs.pop_front();
            }
        }
    }

    pub fn forget(&mut self) {
        self.pairs.clear();
    }
}

/// Halves `step` until it gains enough (Armijo's rule). `bound` limits how far it moves any linear predictor.
///
/// `evaluate` is told whether the step is whole, since only then is the information likely to be of use.
pub fn line_search(
    from: &Point,
    step: &[f64],
    bound: f64,
    mut evaluate: impl FnMut(Vec<f64>, bool) -> Result<Point>,
) -> Result<Point> {
    let (slope, mut length) = (dot(&from.gradient, step), 1.0);
    for _ in 0..200 {
        let to = evaluate(plus(&from.coefficients, length, step), length == 1.0)?;
        let gain = to.value - from.value;
        // Near the top, gains are lost in the rounding of the values, but the slope at the far end still tells. Where
        // that is rounding too, a step that moves little is safe.
        let rounding = 1e-12 * (from.value.abs() + to.weight * length * bound);
        let safe = bound < 1e-6 || slope < 1e-8 * rounding || dot(&to.gradient, step) >= -slope;
        if to.value.is_finite() && (gain >= 1e-4 * length * slope || gain >= -rounding && safe) {
            return Ok(to);
        }
        // An absurd step, from weights that have all but underflowed, loses half its digits instead.
        length *= if length * bound > 1e12 { (length * bound).sqrt().recip() } else { 0.5 };
    }
    Err(Error::Convergence)
}
