//! A preconditioner for sparse columns, from the diagonal: the information that they would have if they were
//! uncorrelated, except within *runs* of columns that never share a row, such as the dummies of a factor.
//!
//! With total weight `W`, sums `s = X'w` and sums of squares `D`, the products about the means are then `D - s s' / W`
//! in each run and zero elsewhere, so a solve costs next to nothing. L-BFGS learns the few directions in which that is
//! far off.

use std::ops::Range;
use std::rc::Rc;

use crate::Result;
use crate::linalg::dot;
use crate::solver::objective::Curvature;

/// A run that is nearly constant keeps this share of its uncentred sum of squares.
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

/// They cover the sparse columns.
pub type Runs = Rc<[Range<usize>]>;

/// Each column on its own.
pub fn single_runs(columns: usize) -> Runs {
    (0..columns).map(|column| column..column + 1).collect()
}

pub struct Diagonal {
    intercept: Intercept,
    weight: f64,
    sums: Vec<f64>,
    /// `1 / D`, or zero for a column that is left out.
    inverse: Vec<f64>,
    pub runs: Runs,
}

impl Diagonal {
    /// `columns` has `x'w` and `x'Wx` for each sparse column, with zeros for one that is left out.
    pub fn new(intercept: Intercept, weight: f64, columns: impl Iterator<Item = [f64; 2]>, runs: Runs) -> Self {
        let invert = |[sum, squares]: [f64; 2]| (sum, if squares > VANISHED { squares.recip() } else { 0.0 });
        let (sums, inverse) = columns.map(invert).unzip();
        Self { intercept, weight, sums, inverse, runs }
    }

    /// Solves with the products about the means, by Sherman and Morrison's formula in each run.
    fn solve_centred(&self, right: &[f64]) -> Vec<f64> {
        let divide = |vector: &[f64]| Vec::from_iter(vector.iter().zip(&self.inverse).map(|(x, inverse)| x * inverse));
        let mut solution = divide(right);
        let means = divide(&self.sums);
        for run in self.runs.iter() {
            let sums = &self.sums[run.clone()];
            let means = &means[run.clone()];
            let run_solution = &mut solution[run.clone()];
            // The runs come from a sample, so a rare column may be in one by mistake and make this slightly negative.
            let spread = (self.weight - dot(sums, means)).abs().max(MIN_SPREAD * self.weight);
            let share = dot(sums, run_solution) / spread;
            for (x, mean) in run_solution.iter_mut().zip(means) {
                *x += share * mean;
            }
        }
        solution
    }
}

impl Curvature for Diagonal {
    fn solve(&self, right: &[f64]) -> Result<Vec<f64>> {
        let (constant, slopes) = right.split_at(usize::from(self.intercept != Intercept::Absent));
        let mut solution = self.solve_centred(slopes);
        let response = self.solve_centred(&self.sums);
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
