//! The covariance of some or all of a fit's coefficients.

use crate::Result;
use crate::design::Problem;
use crate::linalg::sparse::{Echelon, combined, transposed};
use crate::linalg::{Inverse, Sparse, Square};

/// The storage columns that have a covariance, and how their raw coefficients follow from the working ones.
///
/// Row `k` of each matrix stands for the `k`th of these columns. If all are covered, that is column `k` itself.
pub struct Coverage {
    /// Ascending.
    columns: Vec<usize>,
    /// Each one's raw coefficient, as a functional over the rows of the matrices.
    back_transform: Vec<Sparse>,
}

impl Coverage {
    pub fn all(problem: &Problem, aliased: &Echelon) -> Self {
        let back_transform = problem.basis.back_transform(&problem.design, aliased);
        Self { columns: (0..problem.design.size()).collect(), back_transform }
    }

    /// Some `columns`, ascending. Their raw coefficients must not depend on the other columns' working ones. That holds
    /// for slopes beside absorbed effects, since centring moves only the effects. The cost does not grow with the
    /// others.
    pub fn of(columns: Vec<usize>, problem: &Problem, aliased: &Echelon) -> Self {
        let shifter = problem.basis.shifter(&problem.design, aliased);
        let raw = columns.iter().map(|&column| {
            let entries = shifter.raw(&problem.basis.column(column), 0.0);
            entries.iter().filter_map(|(other, x)| Some((columns.binary_search(&other).ok()?, x))).collect()
        });
        Self { back_transform: transposed(raw, columns.len()), columns }
    }

    pub fn columns(&self) -> &[usize] {
        &self.columns
    }

    /// The matrices' row for a storage column, if it is covered.
    pub fn row(&self, column: usize) -> Option<usize> {
        self.columns.binary_search(&column).ok()
    }

    /// Each covered raw coefficient, as a functional over the matrices' rows.
    pub fn back_transform(&self) -> &[Sparse] {
        &self.back_transform
    }

    /// A vector over storage columns as one over the matrices' rows, if it involves only covered columns.
    pub fn to_rows(&self, vector: &Sparse) -> Option<Sparse> {
        vector.iter().map(|(column, x)| Some((self.row(column)?, x))).collect()
    }

    /// A raw functional as a working one over the matrices' rows, if it involves only covered columns.
    pub fn working(&self, raw: &Sparse) -> Option<Sparse> {
        Some(combined(&self.to_rows(raw)?, &self.back_transform, 0.0))
    }

    /// The covered entries of a vector with one for each storage column.
    pub fn gather(&self, values: &[f64]) -> Vec<f64> {
        self.columns.iter().map(|&column| values[column]).collect()
    }
}

/// Both matrices are in working coordinates.
pub struct Inference {
    pub coverage: Coverage,
    /// The inverse information.
    pub inverse: Inverse,
    /// The robust or clustered covariance, if one was asked for.
    pub sandwich: Option<Square>,
}

impl Inference {
    /// The covariance that standard errors come from.
    pub fn covariance(&self) -> Result<&Square> {
        match &self.sandwich {
            Some(sandwich) => Ok(sandwich),
            None => Ok(self.inverse.whole()?),
        }
    }

    /// The variance of one of the functionals in [`Coverage::back_transform`]. It does not need the whole inverse.
    pub fn variance(&self, functional: &Sparse) -> f64 {
        match &self.sandwich {
            Some(sandwich) => sandwich.between(functional, functional),
            None => self.inverse.variance(functional),
        }
    }
}

/// The value of a working functional, and its standard error.
pub fn value_and_error(row: &Sparse, coefficients: &[f64], variance: impl Fn(&Sparse) -> f64) -> (f64, f64) {
    (row.dot(coefficients), variance(row).max(0.0).sqrt())
}
