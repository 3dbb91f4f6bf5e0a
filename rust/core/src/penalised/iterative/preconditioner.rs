//! The blocks of the Hessian that are cheap to invert: a few dense columns, each factor, and otherwise the diagonal.

use std::ops::Range;

use super::likelihood::Likelihood;
use super::subproblem::{Face, Subproblem};
use crate::kernel::dense::{add_multiple, dot};
use crate::linalg::cholesky::Cholesky;

/// No block is taken to be nearer to singular than this, so that rounding is not magnified into a step.
const MIN_PIVOT: f64 = 1e-10;

pub struct Preconditioner {
    inverse_diagonal: Vec<f64>,
    /// Over the first columns of the face.
    dense: Cholesky,
    /// The inverse of a factor's block is its part of the diagonal, plus the outer product of this vector.
    factors: Vec<(Range<usize>, Vec<f64>)>,
    /// In a multinomial model, the design's column for each of the face, and for each of those one over the curvature
    /// of moving it alike in all the equations. Only the ridge resists that move.
    sources: Vec<usize>,
    common_inverses: Vec<f64>,
}

impl Preconditioner {
    pub fn new<L: Likelihood>(subproblem: &Subproblem<L>, face: &Face) -> Self {
        let design = subproblem.design;
        let place = |column: usize| face.columns.partition_point(|&j| (j as usize) < column);
        let inverses =
            face.diagonal.iter().zip(&face.strengths).map(|(diagonal, strength)| (diagonal + strength.l2).recip());
        let mut preconditioner = Self {
            inverse_diagonal: inverses.collect(),
            dense: dense_block(
                subproblem,
                face,
                if subproblem.dense_gram.is_empty() { 0 } else { place(design.dense.len()) },
            ),
            factors: Vec::new(),
            sources: Vec::new(),
            common_inverses: Vec::new(),
        };
        if subproblem.likelihood.equations() > 1 {
            preconditioner.add_common_moves(face, design.size(), subproblem.likelihood.equations());
        }
        for levels in subproblem.dummies(&face.columns) {
            preconditioner.add_factor(face, levels, subproblem.weight);
        }
        preconditioner
    }

    /// Centred dummies with the weights `w` have the block `D - w w' / weight`, where `D` is `w` plus the ridge. All
    /// the levels together almost repeat the intercept, which would stall conjugate gradients. Sherman and Morrison's
    /// formula inverts the block exactly.
    fn add_factor(&mut self, face: &Face, levels: Range<usize>, weight: f64) {
        let mut vector = Vec::with_capacity(levels.len());
        let mut pivot = weight;
        for k in levels.clone() {
            let level_weight = face.means[k] * weight;
            let inverse = (level_weight.max(face.diagonal[k]) + face.strengths[k].l2).recip();
            self.inverse_diagonal[k] = inverse;
            vector.push(level_weight * inverse);
            pivot -= level_weight * level_weight * inverse;
        }
        // Under a lasso alone the block may be singular, but a kink ends any move of more than about one.
        let lasso: f64 = face.strengths[levels.clone()].iter().map(|strength| strength.l1).sum();
        let scale = pivot.max(lasso).max(MIN_PIVOT * weight).sqrt().recip();
        for entry in &mut vector {
            *entry *= scale;
        }
        self.factors.push((levels, vector));
    }

    fn add_common_moves(&mut self, face: &Face, size: usize, equations: usize) {
        self.sources = face.columns.iter().map(|&j| j as usize % size).collect();
        let mut counts = vec![0; size];
        let mut curvatures = vec![0.0; size];
        for ((&j, strength), diagonal) in self.sources.iter().zip(&face.strengths).zip(&face.diagonal) {
            counts[j] += 1;
            curvatures[j] += if strength.l2 > 0.0 { strength.l2.max(MIN_PIVOT * diagonal) } else { *diagonal };
        }
        let inverse = |(count, curvature): (usize, f64)| if count == equations { curvature.recip() } else { 0.0 };
        self.common_inverses = counts.into_iter().zip(curvatures).map(inverse).collect();
    }

    pub fn solve(&self, right: &[f64], out: &mut [f64]) {
        for ((out, right), inverse) in out.iter_mut().zip(right).zip(&self.inverse_diagonal) {
            *out = right * inverse;
        }
        let dense = &mut out[..self.dense.size];
        dense.copy_from_slice(&right[..self.dense.size]);
        self.dense.solve(dense);
        let mut common = vec![0.0; self.common_inverses.len()];
        for (&j, right) in self.sources.iter().zip(right) {
            common[j] += right * self.common_inverses[j];
        }
        for (&j, out) in self.sources.iter().zip(&mut *out) {
            *out += common[j];
        }
        for (levels, vector) in &self.factors {
            add_multiple(&mut out[levels.clone()], dot(vector, &right[levels.clone()]), vector);
        }
    }
}

/// The factor of the centred block of the first `size` columns of the face. A column that depends on earlier ones stays
/// where it is if it is free. With a lasso penalty it must still move, so its pivot is raised.
fn dense_block<L: Likelihood>(subproblem: &Subproblem<L>, face: &Face, size: usize) -> Cholesky {
    let width = subproblem.design.dense.len();
    let mut lower = vec![0.0; size * size];
    let mut floors = Vec::with_capacity(size);
    for k in 0..size {
        for i in k + 1..size {
            let product = subproblem.dense_gram[face.columns[i] as usize * width + face.columns[k] as usize];
            lower[k * size + i] = product - subproblem.weight * face.means[i] * face.means[k];
        }
        let strength = face.strengths[k];
        let floor = MIN_PIVOT * face.diagonal[k];
        let is_free = strength.is_free();
        lower[k * size + k] = face.diagonal[k] + strength.l2 + if is_free { 0.0 } else { floor };
        floors.push(if is_free { 0.01 * floor } else { 0.0 });
    }
    Cholesky::new(lower, &floors)
}
