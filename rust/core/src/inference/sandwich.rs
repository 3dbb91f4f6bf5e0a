//! Robust and clustered covariances.

use std::sync::Arc;

use super::covariance::Covariance;
use crate::design::Problem;
use crate::linalg::{Inverse, Square};
use crate::pass::Runner;
use crate::pass::clusters::{ClusterScores, KeyRange};
use crate::pass::newton::Cross;
use crate::pass::summary::DataSummary;
use crate::table::Expr;
use crate::workers::Merge;
use crate::{Error, Result};

/// The rows of a fit, and the working coefficients at which their scores are taken.
pub struct Scores<'a> {
    pub runner: &'a Runner<'a>,
    pub problem: &'a Arc<Problem>,
    pub summary: &'a DataSummary,
    pub rank: usize,
    pub coefficients: &'a [f64],
}

/// The working covariance, unless it is the `inverse` information itself; and the number of clusters, if any.
pub fn covariance(
    fit: &Scores,
    inverse: &Inverse,
    kind: &Covariance,
    budget: usize,
) -> Result<(Option<Square>, Option<usize>)> {
    let coefficients = fit.coefficients;
    let (n, k, size) = (fit.summary.frequencies, fit.rank as f64, coefficients.len());
    // Scores are squared in units of a typical weight, which could overflow otherwise. A power of two divides exactly.
    let unit = (fit.summary.weight / fit.summary.rows as f64).log2().round().exp2();
    let (filling, correction, clusters) = match kind {
        Covariance::Nonrobust => return Ok((None, None)),
        _ if n <= k => return Err(Error::NoResidualFreedom),
        Covariance::Robust(kind) => {
            let leverage = if *kind >= 2 { Some((inverse.whole()?.clone(), i32::from(*kind) - 1)) } else { None };
            let gram = fit
                .runner
                .ask("sandwich", fit.problem, Cross::Scores { coefficients: coefficients.to_vec(), unit, leverage })?
                .gram
                .settle(fit.problem);
            let filling =
                Square::from_rows(size, |i, row| row.iter_mut().enumerate().for_each(|(j, x)| *x = gram.get(i, j)))?;
            (filling, if *kind == 1 { n / (n - k) } else { 1.0 }, None)
        }
        Covariance::Clustered(cluster) => {
            let (filling, count) = clustered(fit, (coefficients, unit), cluster, budget)?;
            let g = count as f64;
            (filling, g / (g - 1.0) * (n - 1.0) / (n - k), Some(count))
        }
    };
    let covariance =
        fit.runner.workers.run((size as f64).powi(3) / 4.0, || inverse.whole()?.sandwich(unit, filling, correction))?;
    Ok((Some(covariance), clusters))
}

/// The sum of the outer products of the clusters' scores in some `unit`, and their number.
fn clustered(
    fit: &Scores,
    (coefficients, unit): (&[f64], f64),
    cluster: &Expr,
    budget: usize,
) -> Result<(Square, usize)> {
    let (size, problem) = (coefficients.len(), fit.problem.clone());
    // Several tasks hold sums at once, and a growing vector briefly holds two copies.
    let most_clusters = budget / (8 * (8 * fit.problem.basis.sums_len(&fit.problem.design) + 100));
    let (mut filling, mut count, mut next) = (None, 0, Some(KeyRange::default()));
    while let Some(range) = next {
        let mut sums = fit.runner.ask(
            "sandwich",
            fit.problem,
            ClusterScores { cluster: cluster.clone(), coefficients: coefficients.to_vec(), range, most_clusters },
        )?;
        if sums.exhausted {
            return Err(Error::Memory { bytes: budget });
        }
        (count, next) = (count + sums.keys.len(), sums.range.next());
        let part = fit.runner.workers.run((sums.scores.len() * size) as f64 / 8.0, || {
            sums.scores.chunks_mut(sums.width).for_each(|row| problem.basis.settle_in_place(row, size));
            sums.scores.iter_mut().for_each(|score| *score *= unit.recip());
            Square::from_outer_products(size, &sums.scores[sums.width..], sums.width)
        });
        filling.merge(Some(part?));
    }
    filling.filter(|_| count > 1).map(|filling| (filling, count)).ok_or(Error::OneCluster)
}
