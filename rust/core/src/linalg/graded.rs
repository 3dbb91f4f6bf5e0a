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
use faer::{Accum, Mat, MatMut, MatRef, Par, Side};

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
    let roots = rotated_back(roots.as_ref(), &groups, functionals.len());
    Ok((0..roots.ncols()).map(|k| roots.col_as_slice(k).to_vec()).collect())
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

/// `Q * matrix`, which has `height` rows.
fn rotated_back(mut matrix: MatRef<f64>, groups: &[Group], height: usize) -> Mat<f64> {
    let mut rotated = Mat::zeros(height, matrix.ncols());
    for group in groups {
        let (part, later) = matrix.split_at_row(group.q.ncols());
        place_rows(&(&group.q * part), &group.members, &mut rotated);
        matrix = later;
    }
    rotated
}

/// Copies each of the `rows` to its place in `out`.
fn place_rows(rows: &Mat<f64>, places: &[usize], out: &mut Mat<f64>) {
    for (row, &place) in rows.row_iter().zip(places) {
        out.row_mut(place).copy_from(row);
    }
}

/// A column `sqrt(-value) * vector` for each eigenvector of `matrix` with a negative eigenvalue.
fn negative_roots(matrix: MatRef<f64>) -> Result<Mat<f64>> {
    // Householder reflections keep the digits of small rows if those come last.
    let size = matrix.nrows();
    let mut order: Vec<usize> = (0..size).collect();
    order.sort_by(|&i, &j| matrix[(j, j)].abs().total_cmp(&matrix[(i, i)].abs()));
    let sorted = sorted_roots(&Mat::from_fn(size, size, |i, j| matrix[(order[i], order[j])]))?;
    let mut roots = Mat::zeros(size, sorted.ncols());
    place_rows(&sorted, &order, &mut roots);
    Ok(roots)
}

/// The same for a matrix whose diagonal descends in size.
fn sorted_roots(matrix: &Mat<f64>) -> Result<Mat<f64>> {
    let size = matrix.nrows();
    let eigen = matrix.self_adjoint_eigen(Side::Lower).map_err(|_| Error::Convergence)?;
    let values: Vec<f64> = eigen.S().column_vector().iter().copied().collect();
    let floor = RESOLVED * eigen.S().column_vector().norm_max();
    let resolved: Vec<usize> = (0..size).filter(|&k| values[k].abs() >= floor).collect();
    let has_small_row = (0..size).any(|i| matrix[(i, i)].abs() < floor);
    if !has_small_row || resolved.len() == size {
        return Ok(roots_of(eigen.U(), &values));
    }

    // `u = A u / value` gives the small rows of an eigenvector from its large ones, which are accurate.
    let values: Vec<f64> = resolved.iter().map(|&k| values[k]).collect();
    let vectors = matrix * Mat::from_fn(size, resolved.len(), |i, k| eigen.U()[(i, resolved[k])] / values[k]);
    drop(eigen);

    let orthogonal = vectors.qr().compute_Q();
    let complement = orthogonal.get(.., resolved.len()..);
    let rest = complement.transpose() * (matrix * complement);
    let later = complement * negative_roots(rest.as_ref())?;
    Ok(faer::concat![[roots_of(vectors.as_ref(), &values), later]])
}

/// A column `sqrt(-value) * vector` for each of the ascending `values` that is negative.
fn roots_of(vectors: MatRef<f64>, values: &[f64]) -> Mat<f64> {
    let negative = values.partition_point(|&value| value < 0.0);
    Mat::from_fn(vectors.nrows(), negative, |i, k| vectors[(i, k)] * (-values[k]).sqrt())
}
