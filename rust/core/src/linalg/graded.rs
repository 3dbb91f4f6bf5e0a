//! The negative part of `T V T'`, for functionals `T` that are nearly parallel or differ widely in scale.
//!
//! Beside a column whose mean is `m` times its spread, the intercept is almost a multiple of the slope, and forming
//! `T V T'` would lose a factor of `m^2` in precision. So `T = Q R` is factored first, with sorted rows and pivoted
//! columns (Cox and Higham, 1998). The rows of `R` then differ widely only in scale, `R V R'` keeps its digits, and `Q`
//! rotates its eigenvectors back.
//!
//! An eigensolver's errors are relative to the largest eigenvalue, so they can swamp the small rows. Only the large
//! eigenpairs are then taken, and the problem is solved again in the space orthogonal to them.

use std::collections::BTreeSet;

use faer::linalg::matmul::matmul;
use faer::{Accum, Col, Mat, MatMut, MatRef, Par, Side};

use super::components::sharing;
use super::{Sparse, Square};
use crate::kernel::zeros;
use crate::{Error, Result};

/// An eigenvalue is resolved, to about ten digits, if it is at least this share of the largest.
const RESOLVED: f64 = 1e-6;

/// `Q R` for some functionals that share no column with the others.
struct Group {
    /// The functional of each row of `Q`.
    members: Vec<usize>,
    /// The column of `V` for each column of `R`.
    columns: Vec<usize>,
    q: Mat<f64>,
    r: Mat<f64>,
}

impl Group {
    /// Sizes are compared in units of each column's `scale`.
    fn new(mut members: Vec<usize>, functionals: &[&Sparse], scales: &[f64]) -> Self {
        let size = |i: usize| functionals[i].iter().fold(0.0, |most, (j, x)| (x * scales[j]).abs().max(most));
        members.sort_by(|&a, &b| size(b).total_cmp(&size(a)));
        let columns: BTreeSet<usize> = members.iter().flat_map(|&i| functionals[i].iter().map(|(j, _)| j)).collect();
        let columns: Vec<usize> = columns.into_iter().collect();
        let entry = |i: usize, k: usize| functionals[members[i]].get(columns[k]) * scales[columns[k]];
        let factors = Mat::from_fn(members.len(), columns.len(), entry).col_piv_qr();

        let (pivots, _) = factors.P().arrays();
        let columns: Vec<usize> = pivots.iter().map(|&k| columns[k]).collect();
        let scaled = factors.thin_R();
        let r = Mat::from_fn(scaled.nrows(), scaled.ncols(), |i, k| scaled[(i, k)] / scales[columns[k]]);
        Self { members, columns, q: factors.compute_thin_Q(), r }
    }
}

/// `sqrt(-value) * vector` for each eigenvector of `T V T'` with a negative eigenvalue.
pub fn negative_part(functionals: &[&Sparse], covariance: &Square) -> Result<Vec<Vec<f64>>> {
    let size = covariance.size;
    let spreads = (0..size).map(|j| covariance.row(j)[j].abs().sqrt());
    let scales: Vec<f64> = spreads.map(|spread| if spread > 0.0 { spread } else { 1.0 }).collect();
    let reads = functionals.iter().map(|functional| functional.iter().map(|(column, _)| column));
    let groups: Vec<Group> =
        sharing(reads, size).into_iter().map(|members| Group::new(members, functionals, &scales)).collect();

    let rank = groups.iter().map(|group| group.r.nrows()).sum();
    let half = times_transposed(MatRef::from_column_major_slice(&covariance.values, size, size), &groups, rank)?;
    let values = times_transposed(MatRef::from_row_major_slice(&half, rank, size), &groups, rank)?;
    drop(half);
    let roots = negative_roots(MatRef::from_column_major_slice(&values, rank, rank))?;
    Ok(roots.iter().map(|root| rotated_back(root, &groups, functionals.len())).collect())
}

/// `matrix * R'`, column-major, where `R` has `rank` rows.
fn times_transposed(matrix: MatRef<f64>, groups: &[Group], rank: usize) -> Result<Vec<f64>> {
    let height = matrix.nrows();
    let mut values = zeros(height * rank)?;
    let mut rest = MatMut::from_column_major_slice_mut(&mut values, height, rank);
    for group in groups {
        let gathered = Mat::from_fn(height, group.columns.len(), |i, k| matrix[(i, group.columns[k])]);
        let (product, later) = rest.split_at_col_mut(group.r.nrows());
        matmul(product, Accum::Replace, &gathered, group.r.transpose(), 1.0, Par::Seq);
        rest = later;
    }
    Ok(values)
}

/// `Q * vector`, which has `len` entries.
fn rotated_back(mut vector: &[f64], groups: &[Group], len: usize) -> Vec<f64> {
    let mut rotated = vec![0.0; len];
    for group in groups {
        let (part, later) = vector.split_at(group.q.ncols());
        for (column, weight) in group.q.col_iter().zip(part) {
            for (&member, x) in group.members.iter().zip(column.iter()) {
                rotated[member] += weight * x;
            }
        }
        vector = later;
    }
    rotated
}

/// `sqrt(-value) * vector` for each eigenvector of `matrix` with a negative eigenvalue.
fn negative_roots(matrix: MatRef<f64>) -> Result<Vec<Vec<f64>>> {
    // Householder reflections keep the digits of small rows if those come last.
    let size = matrix.nrows();
    let mut order: Vec<usize> = (0..size).collect();
    order.sort_by(|&i, &j| matrix[(j, j)].abs().total_cmp(&matrix[(i, i)].abs()));
    let sorted = Mat::from_fn(size, size, |i, j| matrix[(order[i], order[j])]);
    let unsorted = |root: Col<f64>| {
        let mut entries = vec![0.0; size];
        for (&i, &x) in order.iter().zip(root.iter()) {
            entries[i] = x;
        }
        entries
    };
    Ok(sorted_roots(&sorted)?.into_iter().map(unsorted).collect())
}

/// The same for a matrix whose diagonal descends in size.
fn sorted_roots(matrix: &Mat<f64>) -> Result<Vec<Col<f64>>> {
    let size = matrix.nrows();
    let eigen = matrix.self_adjoint_eigen(Side::Lower).map_err(|_| Error::Convergence)?;
    let values = eigen.S().column_vector();
    let floor = RESOLVED * values.norm_max();
    if (0..size).all(|i| matrix[(i, i)].abs() >= floor) {
        let negative = (0..size).filter(|&k| values[k] < 0.0);
        return Ok(negative.map(|k| eigen.U().col(k) * (-values[k]).sqrt()).collect());
    }

    // `u = A u / value` gives the small rows of an eigenvector from its large ones, which are accurate.
    let resolved: Vec<usize> = (0..size).filter(|&k| values[k].abs() >= floor).collect();
    let vectors = matrix * Mat::from_fn(size, resolved.len(), |i, k| eigen.U()[(i, resolved[k])] / values[resolved[k]]);
    let negative = resolved.iter().zip(vectors.col_iter()).filter(|&(&k, _)| values[k] < 0.0);
    let mut roots: Vec<Col<f64>> = negative.map(|(&k, vector)| vector * (-values[k]).sqrt()).collect();
    drop(eigen);

    if resolved.len() < size {
        let orthogonal = vectors.qr().compute_Q();
        let complement = orthogonal.get(.., resolved.len()..);
        let rest = complement.transpose() * (matrix * complement);
        let later = negative_roots(rest.as_ref())?;
        let later = complement * Mat::from_fn(rest.nrows(), later.len(), |i, k| later[k][i]);
        roots.extend(later.col_iter().map(|root| root.to_owned()));
    }
    Ok(roots)
}
