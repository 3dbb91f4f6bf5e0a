//! Robust and clustered covariances.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::cluster_dummies::{UnseenVariance, baseline_directions, constant_directions};
use super::clustered::{self, Filling, Way};
use super::covariance::Covariance;
use crate::design::{CoefficientIndex, Problem};
use crate::linalg::sparse::Echelon;
use crate::linalg::{Root, SelectedInverse, Sparse, Square};
use crate::pass::Runner;
use crate::pass::cluster_sums::{ClusterSums, KeyRange};
use crate::pass::clusters::ClusterScores;
use crate::pass::newton::Cross;
use crate::pass::summary::DataSummary;
use crate::table::Expr;
use crate::{Error, Result};

/// What there is to tell about a clustered covariance.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Clustering {
    /// The number of clusters in each way.
    pub counts: Vec<usize>,
    /// Whether negative eigenvalues were set to zero.
    pub repaired: bool,
    /// The columns, ascending, whose coefficients have a variance that the clusters' scores cannot show.
    pub without_error: Vec<usize>,
    /// The other coefficients that rest on rows of one cluster, so that their errors are too small.
    pub understated: Vec<CoefficientIndex>,
    /// Whether each level of some absorbed effect lies within a cluster. Its scores then sum to zero in every cluster.
    pub has_nested_effect: bool,
}

/// The rows of a fit, and the working coefficients at which their scores are taken.
pub struct Scores<'a> {
    pub runner: &'a Runner<'a>,
    pub problem: &'a Arc<Problem>,
    pub summary: &'a DataSummary,
    pub rank: usize,
    /// The centred directions that the design leaves undetermined.
    pub aliased: &'a Echelon,
    pub coefficients: &'a [f64],
}

/// The working covariance, unless it is the inverse information itself, whose `root` is given.
pub fn covariance(fit: &Scores, root: &Root, kind: &Covariance, budget: usize) -> Result<(Option<Square>, Clustering)> {
    match kind {
        Covariance::Nonrobust => Ok((None, Clustering::default())),
        _ if fit.summary.frequencies <= fit.rank as f64 => Err(Error::NoResidualFreedom),
        Covariance::Robust(kind) => Ok((Some(fit.robust(root, *kind)?), Clustering::default())),
        Covariance::Clustered(ways) => {
            let (covariance, clustering) = fit.clustered(root, ways, budget)?;
            Ok((Some(covariance), clustering))
        }
    }
}

impl Scores<'_> {
    /// Scores are squared in units of a typical weight, which could overflow otherwise. A power of two divides exactly.
    fn unit(&self) -> f64 {
        (self.summary.weight / self.summary.rows as f64).log2().round().exp2()
    }

    /// HC0 to HC3 (MacKinnon and White, 1985).
    fn robust(&self, root: &Root, kind: u8) -> Result<Square> {
        let workers = self.runner.workers;
        let unit = self.unit();
        let inverse =
            (kind >= 2).then(|| SelectedInverse::new(root, self.problem.design.head(), workers)).transpose()?;
        let leverage = inverse.map(|inverse| (Arc::new(inverse), i32::from(kind) - 1));
        let pass = Cross::Scores { coefficients: self.coefficients.to_vec(), unit, leverage };
        let gram = self.runner.ask("sandwich", self.problem, pass)?.gram.settle(self.problem);
        let size = self.coefficients.len();
        let fill = |i: usize, row: &mut [f64]| {
            for (j, entry) in row.iter_mut().enumerate() {
                *entry = gram.get(i, j);
            }
        };
        let filling = workers.run((size * size) as f64, || Square::from_rows(size, fill))?;
        let observations = self.summary.frequencies;
        let factor = if kind == 1 { observations / (observations - self.rank as f64) } else { 1.0 };
        root.sandwich(unit, filling, factor, workers)
    }

    /// Asks for the sums of [`ClusterScores`].
    fn summer(&self, direction: Option<Vec<f64>>, budget: usize) -> impl Fn(&[Expr], KeyRange) -> Result<ClusterSums> {
        move |variables, range| {
            let pass = ClusterScores {
                variables: variables.to_vec(),
                coefficients: self.coefficients.to_vec(),
                direction: direction.clone(),
                range,
                budget,
            };
            self.runner.ask("sandwich", self.problem, pass)
        }
    }

    fn clustered(&self, root: &Root, ways: &[Way], budget: usize) -> Result<(Square, Clustering)> {
        let workers = self.runner.workers;
        let Problem { design, basis, .. } = &**self.problem;
        let size = design.size();
        let filling = Filling::new(ways, size, self.unit(), workers, self.summer(None, budget))?;
        let factor = clustered::small_sample_factor(&filling.ways, self.summary.frequencies, self.rank as f64);
        let mut covariance = root.sandwich(self.unit(), filling.matrix, factor, workers)?;

        let back_transform = basis.back_transform(design, self.aliased);
        let columns: Vec<usize> = (0..size)
            .filter(|&column| design.positions[column].is_some() && !back_transform[column].is_empty())
            .collect();
        let functionals: Vec<&Sparse> = columns.iter().map(|&column| &back_transform[column]).collect();
        let mut repaired = false;
        if ways.len() > 1 {
            let shifter = basis.shifter(design, self.aliased);
            let to_working = |raw: &[f64]| {
                let raw = columns.iter().copied().zip(raw.iter().copied()).collect();
                basis.centred_to_working(shifter.centred(&raw).to_dense(size))
            };
            let repair = || clustered::repair(&mut covariance, &functionals, to_working);
            repaired = workers.run((size as f64).powi(3), repair)?;
        }

        let mut unseen = UnseenVariance::new(root, &functionals);
        let mut has_cluster_dummy = false;
        for (way, support) in ways.iter().zip(&filling.ways) {
            unseen.add_columns(support);
            if self.runner.source.is_matched() {
                continue;
            }
            let mut add_parts = |direction: Vec<f64>| {
                unseen.add_parts(&direction, way, support, workers, self.summer(Some(direction.clone()), budget))
            };
            for constant in constant_directions(self.problem, support) {
                has_cluster_dummy |= add_parts(constant)?;
            }
            for baseline in baseline_directions(self.problem, support) {
                add_parts(baseline)?;
            }
        }
        // The inverse information shrinks with the sampling weights, and the sandwich does not.
        let mean_weight = self.summary.weight / self.summary.frequencies;
        let variance = |k: usize| covariance.between(functionals[k], functionals[k]) / mean_weight;
        let mut without_error = Vec::new();
        let mut understated = Vec::new();
        for (k, &column) in columns.iter().enumerate() {
            if unseen.is_zero(k, variance(k)) || (has_cluster_dummy && unseen.matters(k)) {
                without_error.push(column);
            } else if unseen.matters(k) {
                understated.extend(design.positions[column]);
            }
        }
        let counts = filling.ways.iter().map(|way| way.clusters).collect();
        Ok((covariance, Clustering { counts, repaired, without_error, understated, has_nested_effect: false }))
    }
}
