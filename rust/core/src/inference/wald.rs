//! Wald tests: `(R b)' (R V R')^-1 (R b)` for the hypothesis `R b = 0`.

use super::variances::Inference;
use crate::Result;
use crate::linalg::cholesky::Cholesky;
use crate::linalg::sparse::{Echelon, combined, largest};
use crate::linalg::{Sparse, Square, dot};
use crate::workers::Workers;

/// `R V R'` is singular if less than this share of a restriction's variance is left after the earlier ones.
const SINGULAR: f64 = 1e-12;
/// A Cholesky factor of order `k` takes `k^3 / 3` operations, at about ten a cycle.
const CYCLES_PER_CUBE: f64 = 1.0 / 30.0;
/// With no more than these, the whole of `R V R'` is as quick as its blocks by level.
const MANY_RESTRICTIONS: usize = 100;

/// A raw functional that a hypothesis sets to zero, with the column that it is mainly about.
pub type Restriction = (usize, Sparse);

/// The hypothesis that the coefficient of each of these `columns` is zero.
pub fn each_zero(columns: impl IntoIterator<Item = usize>) -> Vec<Restriction> {
    columns.into_iter().map(|column| (column, Sparse::unit(column))).collect()
}

/// A hypothesis in working coordinates. Elimination undoes the change of basis exactly where it can, so a test
/// of nearly collinear columns is as well conditioned as the fit.
pub fn working_restrictions(restrictions: &[Restriction], back_transform: &[Sparse]) -> Echelon {
    let working = restrictions.iter().map(|(_, raw)| combined(raw, back_transform, 0.0));
    Echelon::of(working, 0.0, |place, row| {
        let (column, _) = restrictions[place];
        if row.get(column) != 0.0 { column } else { largest(row, |_, x| x.abs()) }
    })
}

/// The chi-square, given the working `coefficients` of every storage column. It is NaN if the hypothesis involves a
/// coefficient that has no covariance, or if the covariance is singular there.
pub fn chi_square(
    inference: &Inference,
    coefficients: &[f64],
    restrictions: &[Restriction],
    workers: &Workers,
) -> Result<f64> {
    let coverage = &inference.coverage;
    let covered = restrictions.iter().map(|(column, raw)| Some((coverage.row(*column)?, coverage.to_rows(raw)?)));
    let Some(restrictions) = covered.collect::<Option<Vec<Restriction>>>() else { return Ok(f64::NAN) };
    let coefficients = coverage.gather(coefficients);
    let echelon = working_restrictions(&restrictions, coverage.back_transform());
    let rows: Vec<&Sparse> = echelon.vectors().collect();
    let root = inference.inverse.root().filter(|_| inference.sandwich.is_none());
    if let Some(root) = root.filter(|root| rows.len() > MANY_RESTRICTIONS.max(2 * root.rows)) {
        let values: Vec<f64> = rows.iter().map(|row| row.dot(&coefficients)).collect();
        let cycles = (rows.len() * root.rows * root.rows) as f64 * CYCLES_PER_CUBE;
        if let Some(form) = workers.run(cycles, || root.inverse_form(&rows, &values))? {
            return Ok(form);
        }
    }
    let working = inference.covariance()?;
    workers.run((rows.len() as f64).powi(3) * CYCLES_PER_CUBE, || quadratic_form(&rows, &coefficients, working))
}

/// The chi-square for the `rows` of `R`, or NaN if `R V R'` is singular.
pub fn quadratic_form(rows: &[&Sparse], coefficients: &[f64], covariance: &Square) -> Result<f64> {
    let restricted = Square::from_rows(rows.len(), |i, out| {
        for (entry, other) in out.iter_mut().zip(rows).skip(i) {
            *entry = covariance.between(rows[i], other);
        }
    })?;
    let floors: Vec<f64> = (0..rows.len()).map(|i| SINGULAR * restricted.row(i)[i]).collect();
    let factor = Cholesky::new(restricted.values, &floors);
    let values: Vec<f64> = rows.iter().map(|row| row.dot(coefficients)).collect();
    let mut solved = values.clone();
    factor.solve(&mut solved);
    Ok(if factor.skipped.contains(&true) { f64::NAN } else { dot(&values, &solved) })
}
