//! The covariance of the slopes, and of any linear functions of the effects.
//!
//! By the theorem of Frisch, Waugh and Lovell, the slopes' block of a sandwich is the sandwich of their columns'
//! residuals on the effects, so nothing here grows with the square of the levels.

use std::sync::Arc;

use super::curvature::{Elimination, bundled};
use super::objective::Likelihood;
use crate::design::Design;
use crate::inference::clustered::{self, Filling, Support, Way};
use crate::inference::covariance::Covariance;
use crate::kernel::dense::add_multiple;
use crate::kernel::{LANES, padded};
use crate::linalg::{Sparse, Square, dot};
use crate::pass::absorbed::{Nesting, Projections, ResidualClusters, ResidualGroups, ResidualProducts};
use crate::pass::cluster_sums::KeyRange;
use crate::solver::objective::{Conditioning, ExactCurvature};
use crate::table::Expr;
use crate::{Error, Result};

/// A clustered variance this much smaller than the model-based one is what convergence left of zero.
const ROUNDING: f64 = 1e-10;

/// A fit at its optimum.
pub struct Optimum<'a, 'b> {
    pub likelihood: &'b Likelihood<'a>,
    /// Working coefficients.
    pub coefficients: &'b [f64],
    /// The expected information there, after a tight solve.
    pub curvature: Elimination<'a>,
    /// How many levels of each effect have rows.
    pub kept_levels: &'b [usize],
    /// Of the slopes and the effects together.
    pub rank: usize,
}

/// Covariances of the raw slopes in term order, and then of any functions of the effects.
pub struct Covariances {
    pub inverse: Square,
    pub sandwich: Option<Square>,
    /// The clusters of each way of clustering.
    pub clusters: Vec<usize>,
    /// Whether each level of some effect lies within a cluster.
    pub has_nested_effect: bool,
}

/// `A M A'`, exactly symmetric. `rows` holds the rows of `A`.
fn transformed(rows: &[Vec<f64>], middle: &Square) -> Result<Square> {
    // Each has entries for the slopes, and at most one more.
    let rows: Vec<Sparse> = rows.iter().map(|row| Sparse::from_dense(row)).collect();
    let mut transformed = Square::from_rows(rows.len(), |i, out| {
        let mut product = vec![0.0; middle.size];
        for (k, weight) in rows[i].iter() {
            add_multiple(&mut product, weight, middle.row(k));
        }
        for (entry, other) in out.iter_mut().zip(&rows).skip(i) {
            *entry = other.dot(&product);
        }
    })?;
    transformed.mirror();
    Ok(transformed)
}

impl Optimum<'_, '_> {
    /// The regressions of the slopes' columns on the effects, followed by some `more` coefficients of the levels.
    pub fn projections(&self, more: &[Vec<f64>]) -> Result<Arc<Projections>> {
        let slopes = self.likelihood.slopes();
        let arrangement = self.likelihood.arrangement.clone();
        let columns = slopes + more.len();
        let mut levels = self.curvature.projections()?;
        levels.resize_with(columns.div_ceil(LANES), || bundled(&[], arrangement.effects.levels()));
        for (column, values) in (slopes..).zip(more) {
            for (lanes, &value) in levels[column / LANES].iter_mut().zip(values) {
                lanes.0[column % LANES] = value;
            }
        }
        Ok(Arc::new(Projections { arrangement, coefficients: self.coefficients.to_vec(), columns, levels }))
    }

    /// `S^-1` for the working slopes, with zeros for the held ones.
    pub fn inverse(&self) -> Result<Square> {
        let factor = self.curvature.strict_factor();
        if self.curvature.conditioning() == Conditioning::Singular {
            return Err(Error::Convergence);
        }
        let mut inverse = Square::from_rows(factor.size, |i, row| {
            row[i] = 1.0;
            factor.solve(row);
        })?;
        inverse.mirror();
        Ok(inverse)
    }

    /// Each of the `functions` has a weight for each level. The sums of clusters may take `budget` bytes.
    pub fn covariances(self, functions: &[Vec<f64>], kind: &Covariance, budget: usize) -> Result<Covariances> {
        let likelihood = self.likelihood;
        let slopes = likelihood.slopes();
        let size = slopes + functions.len();
        let working_inverse = self.inverse()?;

        // To first order, the working slopes err by S^-1 sum(r z) for scores r and residuals z. A function g of the
        // effects errs by sum(r d'u) for dummies d and u = H^-1 g, plus what the slopes' errors pass on to it. The two
        // sums are uncorrelated under the model, and their covariance is the `middle`.
        let solved: Vec<Vec<f64>> = functions.iter().map(|g| self.curvature.solve_effects(g)).collect::<Result<_>>()?;
        let mut middle = Square::zeros(size)?;
        middle.add_leading(1.0, &working_inverse);
        // An average over a small subgroup depends on few levels.
        let sparse_functions: Vec<Sparse> = functions.iter().map(|g| Sparse::from_dense(g)).collect();
        for (i, u) in solved.iter().enumerate() {
            likelihood.runner.workers.check()?;
            for (j, g) in sparse_functions.iter().enumerate() {
                middle.values[(slopes + i) * size + slopes + j] = g.dot(u);
            }
        }
        let outputs = self.outputs(functions)?;
        let inverse = transformed(&outputs, &middle)?;
        if matches!(kind, Covariance::Nonrobust) {
            return Ok(Covariances { inverse, sandwich: None, clusters: Vec::new(), has_nested_effect: false });
        }

        let survey = &likelihood.survey;
        // Scores are squared in units of a typical weight, which could overflow otherwise.
        let unit = (survey.weight / survey.rows as f64).log2().round().exp2();
        // The pass takes each level's coefficients from the columns, which here are zero.
        let negated: Vec<Vec<f64>> = solved.into_iter().map(|u| u.into_iter().map(|x| -x).collect()).collect();
        let projections = self.projections(&negated)?;
        let Self { curvature, kept_levels, rank, .. } = self;
        drop(curvature);
        let mut has_nested_effect = false;
        let (filling, factor, clusters) = match kind {
            Covariance::Clustered(ways) => {
                let nested = nested_effects(likelihood, ways)?;
                has_nested_effect = nested.contains(&true);
                let parameters = counted_parameters(likelihood, kept_levels, &nested);
                require_freedom(survey.frequencies, parameters)?;
                let filling = match &ways[..] {
                    [way] if are_groups(likelihood, way) => by_groups(likelihood, projections, unit, kept_levels)?,
                    _ => by_clusters(likelihood, &projections, unit, ways, budget)?,
                };
                let factor = clustered::small_sample_factor(&filling.ways, survey.frequencies, parameters as f64);
                (filling.matrix, factor, filling.ways.iter().map(|way| way.clusters).collect())
            }
            Covariance::Robust(kind @ (0 | 1)) => {
                require_freedom(survey.frequencies, rank)?;
                let filling = likelihood.ask("sandwich", ResidualProducts { projections, unit })?;
                let factor = if *kind == 1 { survey.frequencies / (survey.frequencies - rank as f64) } else { 1.0 };
                (filling, factor, Vec::new())
            }
            _ => return Err(Error::malformed("leverages are not known with absorbed effects")),
        };
        let bread = |output: &Vec<f64>| {
            let (of_slopes, of_functions) = output.split_at(slopes);
            let row = working_inverse.times(of_slopes).into_iter().chain(of_functions.iter().copied());
            row.map(|x| x * unit * factor.sqrt()).collect()
        };
        let sandwich = transformed(&outputs.iter().map(bread).collect::<Vec<_>>(), &filling)?;
        Ok(Covariances { inverse, sandwich: Some(sandwich), clusters, has_nested_effect })
    }

    /// The error in each raw slope and in each function, as a combination of the errors in the working slopes and of
    /// those that the functions would have if the slopes were known.
    fn outputs(&self, functions: &[Vec<f64>]) -> Result<Vec<Vec<f64>>> {
        let slopes = self.likelihood.slopes();
        let size = slopes + functions.len();
        let mut outputs = vec![vec![0.0; size]; size];
        for slope in (0..slopes).filter(|&slope| !self.likelihood.held[slope]) {
            let mut working = Sparse::unit(slope).to_dense(slopes);
            for (output, raw) in outputs.iter_mut().zip(self.likelihood.centred_slopes(&working)) {
                output[slope] = raw;
            }
            if !functions.is_empty() {
                let others = vec![0.0; self.curvature.reduced.size()];
                working.extend(self.curvature.levels_for(&working, others, |_, _| 0.0)?);
                let raw = self.likelihood.to_raw(self.likelihood.to_centred(&working));
                for (output, function) in outputs[slopes..].iter_mut().zip(functions) {
                    output[slope] = dot(function, &raw.levels);
                }
            }
        }
        for (k, output) in outputs.iter_mut().enumerate().skip(slopes) {
            output[k] = 1.0;
        }
        Ok(outputs)
    }
}

/// Whether the clusters are the levels of the largest effect.
fn are_groups(likelihood: &Likelihood, way: &Way) -> bool {
    let effects = &likelihood.arrangement.effects;
    let variables = &effects.0[effects.count() - 1].index.variables;
    way.iter().all(|variable| variables.contains(variable)) && variables.iter().all(|variable| way.contains(variable))
}

/// The filling for such clusters. Their sums take no more memory than the groups' means did.
fn by_groups(
    likelihood: &Likelihood,
    projections: Arc<Projections>,
    unit: f64,
    kept_levels: &[usize],
) -> Result<Filling> {
    let clusters = kept_levels[kept_levels.len() - 1];
    if clusters < 2 {
        return Err(Error::OneCluster);
    }
    let size = projections.columns;
    let (_, shards) = likelihood.ask("sandwich", ResidualGroups { projections, unit })?.finish();
    let mut matrix = Square::zeros(size)?;
    for shard in shards {
        matrix.add_leading(1.0, &Square::from_outer_products(size, &shard.sums, padded(size))?);
    }
    Ok(Filling { matrix, ways: vec![Support { clusters, by_column: vec![clusters; size] }] })
}

/// The filling for any clusters. Their sums may take `budget` bytes.
fn by_clusters(
    likelihood: &Likelihood,
    projections: &Arc<Projections>,
    unit: f64,
    ways: &[Way],
    budget: usize,
) -> Result<Filling> {
    let sum_within = |variables: &[Expr], range: KeyRange| {
        let pass = ResidualClusters { projections: projections.clone(), variables: variables.to_vec(), range, budget };
        likelihood.ask("sandwich", pass)
    };
    Filling::new(ways, projections.columns, unit, likelihood.runner.workers, sum_within)
}

fn require_freedom(observations: f64, parameters: usize) -> Result<()> {
    if observations > parameters as f64 { Ok(()) } else { Err(Error::NoResidualFreedom) }
}

/// `K` in the clustered factor, as in fixest: the slopes, plus one, plus each effect's levels less one. An effect whose
/// levels each lie within a cluster is left out, since the clusters already pay for it.
fn counted_parameters(likelihood: &Likelihood, kept_levels: &[usize], nested: &[bool]) -> usize {
    let slopes = likelihood.held.iter().filter(|&&held| !held).count();
    let crossed = kept_levels.iter().zip(nested).filter(|&(_, &is_nested)| !is_nested);
    1 + slopes + crossed.map(|(levels, _)| levels - 1).sum::<usize>()
}

/// For each effect, whether its levels each lie within a cluster of one of the `ways`.
fn nested_effects(likelihood: &Likelihood, ways: &[Way]) -> Result<Vec<bool>> {
    let arrangement = &likelihood.arrangement;
    let mut nested = Vec::new();
    for (effect, absorbed_effect) in arrangement.effects.0.iter().enumerate() {
        let mut is_nested =
            ways.iter().any(|way| way.iter().all(|variable| absorbed_effect.index.variables.contains(variable)));
        for way in ways {
            if !is_nested {
                let pass = Nesting { arrangement: arrangement.clone(), effect, variables: way.clone() };
                is_nested = !likelihood.ask("nesting", pass)?.is_crossed;
            }
        }
        nested.push(is_nested);
    }
    Ok(nested)
}

impl Covariances {
    /// With several ways, sets the negative eigenvalues of the sandwich of the `slopes` to zero, and says whether there
    /// were any. The functions take no part, or each one's error would depend on which others were asked for.
    pub fn repair(&mut self, slopes: usize) -> Result<bool> {
        let Some(sandwich) = self.sandwich.as_mut().filter(|_| self.clusters.len() > 1) else { return Ok(false) };
        let units: Vec<Sparse> = (0..slopes).map(Sparse::unit).collect();
        let size = sandwich.size;
        let padded = |root: &[f64]| Sparse::from_dense(root).to_dense(size);
        clustered::repair(sandwich, &units.iter().collect::<Vec<_>>(), padded)
    }

    /// The storage columns whose clustered variance is zero by construction, such as the dummies of the clusters.
    pub fn without_error(&self, design: &Design, kind: &Covariance, mean_weight: f64) -> Vec<usize> {
        let (Covariance::Clustered(ways), Some(sandwich)) = (kind, &self.sandwich) else { return Vec::new() };
        let is_within_cluster = |column: usize| {
            let Some(block) = design.block_of(column) else { return false };
            let factors = &design.cells[block].1.factors;
            let is_factor =
                |variable: &Expr| factors.iter().any(|&(factor, _)| design.factors[factor].source == *variable);
            ways.iter().any(|way| way.iter().all(is_factor))
        };
        let has_vanished = |j: usize| sandwich.row(j)[j] / mean_weight < ROUNDING * self.inverse.row(j)[j];
        let lacks_error =
            |&column: &usize| design.positions[column].is_some_and(|j| has_vanished(j.0) || is_within_cluster(column));
        (0..design.size()).filter(lacks_error).collect()
    }
}
