//! The covariances of an estimate in a file: as lower triangles, or by the root of the inverse information.

use std::collections::BTreeMap;

use super::checked::{Checked, require, take};
use super::fields::{self, Arrays};
use crate::Result;
use crate::design::{CoefficientIndex, Design, Problem};
use crate::estimate::Estimate;
use crate::inference::variances::{Coverage, Inference};
use crate::linalg::sparse::Echelon;
use crate::linalg::{BlockDiagonal, Inverse, Root, Square};
use crate::workers::Workers;

/// The matrices' row for each of the `covered` coefficients.
fn rows_of(covered: &[CoefficientIndex], coverage: &Coverage, design: &Design) -> Vec<usize> {
    covered.iter().filter_map(|&index| coverage.row(design.column(index))).collect()
}

/// The inverse of [`rows_of`], for matrices of this `size`.
fn places_in(order: &[usize], size: usize) -> Vec<Option<usize>> {
    let mut places = vec![None; size];
    for (k, &row) in order.iter().enumerate() {
        places[row] = Some(k);
    }
    places
}

pub fn save(estimate: &Estimate, arrays: &mut Arrays) -> Result<Option<fields::Inference>> {
    let Some(Inference { coverage, inverse, sandwich }) = &estimate.inference else { return Ok(None) };
    let covered = estimate.covered();
    let order = rows_of(&covered, coverage, &estimate.problem.design);
    let mut saved = fields::Inference::default();
    if estimate.whole_inference().is_err() {
        saved.covered = Some(covered.iter().map(|index| index.0).collect());
    }
    if let Some(sandwich) = sandwich {
        arrays.insert("sandwich".into(), triangle(sandwich, &order));
    }
    if let Some(root) = inverse.root() {
        arrays.insert("root".into(), order.iter().flat_map(|&j| root.column(j)).copied().collect());
        arrays.insert("diagonal".into(), order.iter().map(|&j| root.blocks.diagonal[j]).collect());
        let (pairs, values): (Vec<_>, Vec<_>) = off_diagonal(&root.blocks, &order).into_iter().unzip();
        if !pairs.is_empty() {
            arrays.insert("off_diagonal".into(), values);
        }
        saved.pairs = pairs;
        saved.root = Some((root.rows, order.iter().map(|&j| root.starts[j]).collect()));
    } else {
        arrays.insert("inverse".into(), triangle(inverse.whole()?, &order));
    }
    Ok(Some(saved))
}

/// The inverse of [`save`].
pub fn restore(
    saved: fields::Inference,
    arrays: &mut Arrays,
    problem: &Problem,
    aliased: &Echelon,
    threads: usize,
) -> Result<Inference> {
    let design = &*problem.design;
    let (covered, coverage): (Vec<_>, _) = match saved.covered {
        None => (design.indices().collect(), Coverage::all(problem, aliased)),
        Some(indices) => {
            require(indices.is_sorted_by(|a, b| a < b))?;
            let coverage = Coverage::of(Checked(design).ascending_columns(&indices)?, problem, aliased);
            (indices.into_iter().map(CoefficientIndex).collect(), coverage)
        }
    };
    let order = rows_of(&covered, &coverage, design);
    let size = coverage.columns().len();
    let inverse = match saved.root {
        Some((rows, starts)) => {
            let mut root = root(rows, &starts, arrays, &order, size)?;
            root.blocks = blocks(&saved.pairs, arrays, &order, size)?;
            Inverse::new(root, coverage.back_transform(), &Workers::uninterrupted(threads))?
        }
        None => square(&take(arrays, "inverse")?, &order, size)?.into(),
    };
    let sandwich = arrays.remove("sandwich").map(|triangle| square(&triangle, &order, size)).transpose()?;
    Ok(Inference { coverage, inverse, sandwich })
}

/// The lower triangle, row by row, of the rows and columns in `order`.
fn triangle(square: &Square, order: &[usize]) -> Vec<f64> {
    let mut values = Vec::with_capacity(order.len() * (order.len() + 1) / 2);
    for (k, &i) in order.iter().enumerate() {
        values.extend(order[..=k].iter().map(|&j| square.row(i)[j]));
    }
    values
}

/// The inverse of [`triangle`], with zeros in the rest of a matrix of this `size`.
fn square(triangle: &[f64], order: &[usize], size: usize) -> Result<Square> {
    require(triangle.len() == order.len() * (order.len() + 1) / 2)?;
    let places = places_in(order, size);
    Square::from_rows(size, |row, entries| {
        for (entry, place) in entries.iter_mut().zip(&places) {
            if let (Some(i), Some(j)) = (places[row], *place) {
                *entry = triangle[i.max(j) * (i.max(j) + 1) / 2 + i.min(j)];
            }
        }
    })
}

fn root(rows: usize, starts: &[usize], arrays: &mut Arrays, order: &[usize], size: usize) -> Result<Root> {
    let values = take(arrays, "root")?;
    require(rows <= size && starts.len() == order.len())?;
    require(starts.iter().all(|&start| start <= rows))?;
    require(values.len() == starts.iter().map(|start| rows - start).sum::<usize>())?;
    let mut root = Root::zeros(rows, size)?;
    let mut rest = &values[..];
    for (k, &j) in order.iter().enumerate() {
        let (column, later) = rest.split_at(rows - starts[k]);
        root.set_column(j, column);
        rest = later;
    }
    Ok(root)
}

/// The entries below the diagonal, by their ascending places in `order`.
fn off_diagonal(blocks: &BlockDiagonal, order: &[usize]) -> BTreeMap<(usize, usize), f64> {
    let places = places_in(order, blocks.size());
    let mut entries = BTreeMap::new();
    for (k, &row) in order.iter().enumerate() {
        for &(column, value) in blocks.off_diagonal(row) {
            if let Some(earlier) = places[column].filter(|&place| place < k) {
                entries.insert((k, earlier), value);
            }
        }
    }
    entries
}

fn blocks(pairs: &[(usize, usize)], arrays: &mut Arrays, order: &[usize], size: usize) -> Result<BlockDiagonal> {
    let diagonal = take(arrays, "diagonal")?;
    let off_diagonal = arrays.remove("off_diagonal").unwrap_or_default();
    require(diagonal.len() == order.len() && off_diagonal.len() == pairs.len())?;
    require(pairs.is_sorted_by(|a, b| a < b) && pairs.iter().all(|&(i, j)| j < i && i < order.len()))?;
    let mut blocks = BlockDiagonal::zeros(size);
    for (&row, value) in order.iter().zip(diagonal) {
        blocks.insert(row, row, value);
    }
    for (&(i, j), value) in pairs.iter().zip(off_diagonal) {
        blocks.insert(order[i], order[j], value);
    }
    Ok(blocks)
}
