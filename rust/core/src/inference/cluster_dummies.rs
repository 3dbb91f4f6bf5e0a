//! Finds the coefficients that can have no clustered error.
//!
//! Suppose that `X v` is zero outside one cluster, as it is for that cluster's dummy. The scores add up to zero, so
//! along `v` every cluster's score is zero, whatever the outcomes, and the sandwich finds no variance there. A
//! coefficient that depends on such directions would get an error that is far too small.
//!
//! If the design spans some cluster's dummy, such errors are withheld. Otherwise, as with a rare level among the other
//! rows of its cluster, they are given as R's `sandwich` gives them, and pointed out.

use super::clustered::{SumWithin, Support, for_each_range};
use crate::Result;
use crate::design::{Design, Problem};
use crate::linalg::{Root, Sparse};
use crate::pass::cluster_sums::Table;
use crate::table::Expr;
use crate::workers::{self, Workers};

/// An error is too small if more than this share of the model-based variance lies in such directions.
const MAX_UNSEEN_SHARE: f64 = 0.01;
/// A column counts as spanned if the design leaves this share of its sum of squares. The information has six digits.
const SPANNED: f64 = 1e-4;
/// A clustered variance this much smaller than the model-based one is what convergence left of zero.
const ROUNDING: f64 = 1e-10;
/// The clusters that one task tests.
const TASK_CLUSTERS: usize = 128;

/// For each of some functionals, the model-based variance that lies where clusters' scores are zero by construction.
pub struct UnseenVariance<'a> {
    /// Of the inverse information.
    root: &'a Root,
    functionals: &'a [&'a Sparse],
    variances: Vec<f64>,
}

impl<'a> UnseenVariance<'a> {
    pub fn new(root: &'a Root, functionals: &'a [&'a Sparse]) -> Self {
        Self { root, functionals, variances: vec![0.0; functionals.len()] }
    }

    /// Adds the columns that lie within one cluster.
    pub fn add_columns(&mut self, support: &Support) {
        for (variance, functional) in self.variances.iter_mut().zip(self.functionals) {
            for (column, weight) in functional.iter().filter(|&(column, _)| support.is_confined(column)) {
                *variance += weight * weight * self.root.variance(&Sparse::unit(column));
            }
        }
    }

    /// Adds each cluster's own part `f` of the column `X z`, where the design spans it, and says if it spans any.
    ///
    /// `information_along` gives `u = X'W f` for each cluster. With `B` the inverse information, `f` is spanned if
    /// `u'B u = f'W f = u'z`, and its direction is then `v = B u`. Those of different clusters are orthogonal.
    pub fn add_parts(
        &mut self,
        direction: &[f64],
        variables: &[Expr],
        support: &Support,
        workers: &Workers,
        information_along: impl SumWithin,
    ) -> Result<bool> {
        let mut spans_any = false;
        for_each_range(variables, workers, &information_along, |tables| {
            let sums: Vec<_> = tables.iter().flat_map(Table::clusters).collect();
            let parts = workers::map(sums.chunks(TASK_CLUSTERS), |sums| {
                let mut variances = vec![0.0; self.functionals.len()];
                let mut is_spanned = false;
                for sum in sums {
                    let has_exclusive_column = sum.nonzero().any(|(column, _)| support.is_confined(column));
                    if !has_exclusive_column && !may_span_all(support) {
                        continue;
                    }
                    let products: Sparse = sum.nonzero().collect();
                    let square = products.dot(direction);
                    if square > 0.0 && self.root.variance(&products) >= (1.0 - SPANNED) * square {
                        is_spanned = true;
                        let unit_direction = self.root.times(&products.divided(square.sqrt()));
                        for (variance, functional) in variances.iter_mut().zip(self.functionals) {
                            *variance += functional.dot(&unit_direction).powi(2);
                        }
                    }
                }
                (variances, is_spanned)
            });
            for (variances, is_spanned) in parts {
                workers::add(&mut self.variances, &variances);
                spans_any |= is_spanned;
            }
            Ok(())
        })?;
        Ok(spans_any)
    }

    /// Whether the clustered variance of functional `k` leaves out a part that matters.
    pub fn matters(&self, k: usize) -> bool {
        self.variances[k] > 0.0 && self.variances[k] > MAX_UNSEEN_SHARE * self.root.variance(self.functionals[k])
    }

    /// Whether functional `k` has none at all. `clustered` is its variance, on the scale of the inverse information.
    pub fn is_zero(&self, k: usize, clustered: f64) -> bool {
        let model_based = self.root.variance(self.functionals[k]);
        model_based > 0.0 && clustered < ROUNDING * model_based
    }
}

/// A design can span the dummies of all clusters only if it has as many columns.
fn may_span_all(support: &Support) -> bool {
    support.clusters <= support.by_column.len()
}

/// The working direction of each equation's constant, whose parts are the clusters' dummies, if the design might span
/// any of them.
pub fn constant_directions(Problem { design, basis, .. }: &Problem, support: &Support) -> Vec<Vec<f64>> {
    let mut columns = design.columns.iter().copied().chain(baselines(design));
    if !(may_span_all(support) || columns.any(|column| support.is_confined(column))) {
        return Vec::new();
    }
    design.constants().iter().map(|constant| basis.centred_to_working(constant.to_dense(design.size()))).collect()
}

/// The working directions of baselines that lie within one cluster, which have no coefficient that would show it.
pub fn baseline_directions(problem: &Problem, support: &Support) -> Vec<Vec<f64>> {
    let design = &problem.design;
    baselines(design)
        .filter(|&reference| support.is_confined(reference))
        .map(|reference| Sparse::unit(reference).to_dense(design.size()))
        .collect()
}

/// The reference columns of the blocks that leave out a baseline.
fn baselines(design: &Design) -> impl Iterator<Item = usize> {
    let reduced = design.cells.iter().filter(|(_, block)| block.factors.iter().any(|&(_, is_reduced)| is_reduced));
    reduced.map(|(first, block)| first + block.positions.len())
}
