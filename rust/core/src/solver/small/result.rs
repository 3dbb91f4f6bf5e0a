//! The result of a small fit, which is cheap to make and to store, and the estimate that follows from it.

use serde::{Deserialize, Serialize};

use super::rows::storage_columns;
use crate::Result;
use crate::design::Problem;
use crate::estimate::{Estimate, Statistics};
use crate::inference::variances::{Coverage, Inference, value_and_error};
use crate::linalg::sparse::Echelon;
use crate::linalg::{Sparse, Square};
use crate::pass::Step;
use crate::predictor::Predictor;

/// Vectors are indexed by the storage columns without the reference columns.
#[derive(Default, Serialize, Deserialize)]
pub struct SmallFit {
    /// Of the dense columns.
    pub(super) centres: Vec<f64>,
    pub(super) coefficients: Vec<f64>,
    /// The lower triangle of the inverse information, row by row.
    pub(super) inverse: Vec<f64>,
    pub statistics: Statistics,
    pub(super) rows: usize,
    /// Of each Newton step.
    pub(super) decrements: Vec<f64>,
    /// Of all the steps, which do the same work and are too short to time one by one.
    pub(super) seconds: f64,
}

impl SmallFit {
    pub fn into_estimate(self, mut problem: Problem) -> Result<Estimate> {
        let size = problem.design.size();
        let columns = storage_columns(&problem.design);
        let mut coefficients = vec![0.0; size];
        let mut inverse = Square::zeros(size)?;
        for (i, &row) in columns.iter().enumerate() {
            coefficients[row] = self.coefficients[i];
            for (j, &column) in columns.iter().enumerate() {
                inverse.values[row * size + column] = self.covariance(i, j);
            }
        }
        problem.basis.centre = self.centres;
        problem.basis.centre.resize(size, 0.0);
        let coverage = Coverage::all(&problem, &Echelon::default());
        let inference = Inference { coverage, inverse: inverse.into(), sandwich: None };
        let predictor = Predictor { coefficients, ..Predictor::default() };
        let dropped = problem.design.reference_columns();
        let mut estimate =
            Estimate::new(problem, predictor, Echelon::default(), dropped, Some(inference), self.statistics);
        let seconds = self.seconds / self.decrements.len() as f64;
        let step = |&decrement| Step { kind: "newton".into(), rows: self.rows, seconds, decrement };
        estimate.trace = self.decrements.iter().map(step).collect();
        Ok(estimate)
    }

    /// A raw coefficient and its standard error. Centring affects only the intercept.
    pub(super) fn coefficient(&self, column: usize) -> (f64, f64) {
        if column > 0 {
            return (self.coefficients[column], self.covariance(column, column).sqrt());
        }
        let weights = [1.0].into_iter().chain(self.centres[1..].iter().map(|centre| -centre));
        let intercept: Sparse = weights.enumerate().collect();
        value_and_error(&intercept, &self.coefficients, |row| row.between(row, |i, j| self.covariance(i, j)))
    }

    fn covariance(&self, i: usize, j: usize) -> f64 {
        self.inverse[i.max(j) * (i.max(j) + 1) / 2 + i.min(j)]
    }
}
