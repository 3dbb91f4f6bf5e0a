//! A diagonal preconditioner for sparse columns: the information that they would have if they were uncorrelated.
//!
//! With total weight `W`, sums `s = X'w` and centred sums of squares `D`, that is `D + s s' / W`, so a solve costs next
//! to nothing. L-BFGS learns the few directions in which it is far off.

use crate::Result;
use crate::linalg::dot;
use crate::solver::objective::Curvature;

/// A column that is nearly constant keeps this share of its uncentred sum of squares.
const MIN_SPREAD: f64 = 1e-4;
/// A sum of squares below this has underflowed.
const VANISHED: f64 = 1e-250;

/// The first column of the design, if it is the intercept.
#[derive(Clone, Copy, PartialEq)]
pub enum Intercept {
    Absent,
    Free,
    Dropped,
}

pub struct Diagonal {
    intercept: Intercept,
    weight: f64,
    sums: Vec<f64>,
    /// `1 / D`, or zero for a column that is left out.
    inverse: Vec<f64>,
}

impl Diagonal {
    /// `columns` has `x'w` and `x'Wx` for each sparse column, with zeros for one that is left out.
    pub fn new(intercept: Intercept, weight: f64, columns: impl Iterator<Item = [f64; 2]>) -> Self {
        let invert = |[sum, squares]: [f64; 2]| {
            let centred = (squares - sum * sum / weight).max(MIN_SPREAD * squares);
            (sum, if squares > VANISHED { centred.recip() } else { 0.0 })
        };
        let (sums, inverse) = columns.map(invert).unzip();
        Self { intercept, weight, sums, inverse }
    }

    fn divide(&self, vector: &[f64]) -> Vec<f64> {
        vector.iter().zip(&self.inverse).map(|(x, inverse)| x * inverse).collect()
    }
}

impl Curvature for Diagonal {
    fn solve(&self, right: &[f64]) -> Result<Vec<f64>> {
        let (constant, slopes) = right.split_at(usize::from(self.intercept != Intercept::Absent));
        let mut solution = self.divide(slopes);
        let response = self.divide(&self.sums);
        // The mean move of the rows: an intercept settles it, and otherwise Sherman and Morrison's formula does.
        let mean_move = match self.intercept {
            Intercept::Free => constant[0] / self.weight,
            _ => dot(&self.sums, &solution) / (self.weight + dot(&self.sums, &response)),
        };
        for (x, response) in solution.iter_mut().zip(response) {
            *x -= mean_move * response;
        }
        match self.intercept {
            Intercept::Absent => {}
            Intercept::Free => solution.insert(0, mean_move - dot(&self.sums, &solution) / self.weight),
            Intercept::Dropped => solution.insert(0, 0.0),
        }
        Ok(solution)
    }
}
