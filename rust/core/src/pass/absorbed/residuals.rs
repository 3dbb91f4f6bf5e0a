//! Sums over the slopes' columns less their projections on the effects: the fillings of sandwiches, and the bias.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::rows::Rows;
use super::sharded::{NoTotals, Shard, Sharded};
use super::{Arrangement, Cells};
use crate::Result;
use crate::design::Problem;
use crate::kernel::lanes::{Fitted, Lanes, add_residual_rows, per_weight, runs};
use crate::kernel::link::{Curve, Information};
use crate::kernel::{LANES, padded};
use crate::linalg::Square;
use crate::pass::cluster_sums::{ClusterSums, KeyRange};
use crate::pass::{Local, Pass};
use crate::table::{Expr, Frame, Keys};
use crate::workers::{self, Merge};

/// A fit, and the regressions of some columns on its effects. The columns are its slopes', and then any that are zero.
#[derive(Serialize, Deserialize)]
pub struct Projections {
    pub arrangement: Arc<Arrangement>,
    pub coefficients: Vec<f64>,
    pub columns: usize,
    /// For each bundle of columns, each level's coefficients.
    pub levels: Vec<Vec<Lanes>>,
}

impl Projections {
    /// Adds each row's residuals, times its factor, to the row `targets(i)` of a matrix with padded rows.
    fn scatter(&self, rows: &Rows, factors: &[f64], targets: impl Fn(usize) -> usize, matrix: &mut [f64]) {
        let places: Vec<usize> = (0..rows.len).map(|i| targets(i) * padded(self.columns)).collect();
        for (first, by_level) in (0..).step_by(LANES).zip(&self.levels) {
            let mask = Lanes(std::array::from_fn(|lane| f64::from(first + lane < rows.slopes)));
            let fitted = Fitted { mask, by_level, groups: &rows.cells.groups, levels: rows.levels() };
            add_residual_rows(rows.bundle(first.min(rows.slopes)), fitted, factors, &places, &mut matrix[first..]);
        }
    }

    fn scores(&self, rows: &Rows) -> Vec<f64> {
        rows.derivatives(&rows.linear_predictor(&self.coefficients), Information::Expected).scores
    }
}

/// The sum of the outer products of the rows' scores, which are first divided by `unit`.
#[derive(Serialize, Deserialize)]
pub struct ResidualProducts {
    pub projections: Arc<Projections>,
    pub unit: f64,
}

impl Pass for ResidualProducts {
    type Sums = Square;

    fn run(&self, problem: &Problem, rows: &Local) -> Result<Square> {
        let projections = &self.projections;
        let columns = projections.columns;
        let zero = || Square::zeros(columns);
        projections.arrangement.fold(problem, rows, columns, zero, |rows, sums| {
            // A row that is repeated f times has a score of f s, and adds f s s'.
            let mut factors = projections.scores(rows);
            for (i, factor) in factors[..rows.len].iter_mut().enumerate() {
                *factor /= self.unit * rows.frequencies.map_or(1.0, |frequencies| frequencies[i].sqrt());
            }
            let mut scores = vec![0.0; rows.len * padded(columns)];
            projections.scatter(rows, &factors, |i| i, &mut scores);
            sums.merge(Square::from_outer_products(columns, &scores, padded(columns))?);
            Ok(())
        })
    }
}

/// The scores summed within groups, for clusters that are the groups. The rows are in that order already.
#[derive(Serialize, Deserialize)]
pub struct ResidualGroups {
    pub projections: Arc<Projections>,
    /// The scores are divided by this.
    pub unit: f64,
}

#[derive(Serialize, Deserialize)]
pub struct GroupScores {
    cells: Cells,
    /// A padded row for each group.
    pub sums: Vec<f64>,
}

impl Shard for GroupScores {
    type Totals = NoTotals;

    fn cells(&self) -> &Cells {
        &self.cells
    }

    fn combine(parts: Vec<Self>, _: &mut NoTotals) -> Self {
        let (cells, places) = Cells::union(&parts.iter().map(Self::cells).collect::<Vec<_>>());
        let stride = parts[0].sums.len() / parts[0].cells.groups.len();
        let mut sums = vec![0.0; cells.groups.len() * stride];
        for (part, places) in parts.iter().zip(places) {
            for (group, part_sums) in places.groups.into_iter().zip(part.sums.chunks(stride.max(1))) {
                workers::add(&mut sums[group * stride..][..stride], part_sums);
            }
        }
        Self { cells, sums }
    }
}

impl Pass for ResidualGroups {
    type Sums = Sharded<GroupScores, NoTotals>;

    fn run(&self, problem: &Problem, rows: &Local) -> Result<Self::Sums> {
        let projections = &self.projections;
        let zero = || Ok(Sharded::new(NoTotals));
        projections.arrangement.fold(problem, rows, 0, zero, |rows, all| {
            let mut groups = vec![0; rows.len];
            for (group, group_rows) in runs(rows.ends).enumerate() {
                groups[group_rows].fill(group);
            }
            let mut factors = projections.scores(rows);
            for factor in &mut factors {
                *factor /= self.unit;
            }
            let mut sums = vec![0.0; rows.ends.len() * padded(projections.columns)];
            projections.scatter(rows, &factors, |i| groups[i], &mut sums);
            all.push(rows.shard, GroupScores { cells: rows.cells.of_groups(), sums });
            Ok(())
        })
    }
}

/// Finds [`Keys::ids`] for rows in any order.
struct ClusterIds<'a> {
    keys: Keys<'a>,
    ids: Vec<u64>,
}

impl<'a> ClusterIds<'a> {
    fn new(frame: &'a Frame, variables: &'a [Expr]) -> Result<Self> {
        let keys = frame.combined_keys(variables);
        frame.check_keys(&keys, 0..frame.rows)?;
        Ok(Self { ids: keys.ids(0..frame.rows), keys })
    }
}

/// The scores of the rows that are kept, summed within clusters.
#[derive(Serialize, Deserialize)]
pub struct ResidualClusters {
    pub projections: Arc<Projections>,
    /// The clusters are the combinations of these.
    pub variables: Vec<Expr>,
    pub range: KeyRange,
    /// The bytes that the sums may take.
    pub budget: usize,
}

impl Pass for ResidualClusters {
    type Sums = ClusterSums;

    fn run(&self, problem: &Problem, rows: &Local) -> Result<ClusterSums> {
        let projections = &self.projections;
        let ClusterIds { keys, ids } = ClusterIds::new(rows.frame, &self.variables)?;
        let size = keys.spread(rows.frame.rows).clusters as usize;
        // Several tasks hold sums at once, and regrouping them takes a copy.
        let zero = || ClusterSums::new(self.range, self.budget / 4, projections.columns);
        projections.arrangement.fold(problem, rows, size, zero, |rows, sums| {
            let mut kept = Vec::with_capacity(rows.len);
            kept.extend((0..rows.len).filter(|&i| rows.is_kept(i)));
            let kept_ids: Vec<u64> = kept.iter().map(|&i| ids[rows.origin(i)]).collect();
            sums.add(&kept_ids, &keys, |table, kept_targets| {
                let mut targets = vec![0; rows.len];
                for (&i, &target) in kept.iter().zip(kept_targets) {
                    targets[i] = target;
                }
                projections.scatter(rows, &projections.scores(rows), |i| targets[i] as usize, table.dense_mut());
                Ok(())
            })
        })
    }
}

/// Whether all the kept rows of each level of an effect lie in one cluster.
#[derive(Serialize, Deserialize)]
pub struct Nesting {
    pub arrangement: Arc<Arrangement>,
    pub effect: usize,
    /// The clusters are the combinations of these.
    pub variables: Vec<Expr>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Nested {
    pub is_crossed: bool,
    /// Until then, the key of each level's cluster.
    clusters: foldhash::HashMap<u32, u64>,
}

impl Nested {
    fn add(&mut self, pairs: impl Iterator<Item = (u32, u64)>) {
        let mut last = None;
        for (level, cluster) in pairs {
            if self.is_crossed {
                break;
            }
            if last.replace((level, cluster)) != Some((level, cluster)) {
                self.is_crossed = *self.clusters.entry(level).or_insert(cluster) != cluster;
            }
        }
    }
}

impl Merge for Nested {
    fn merge(&mut self, other: Self) {
        self.is_crossed |= other.is_crossed;
        self.add(other.clusters.into_iter());
    }
}

impl Pass for Nesting {
    type Sums = Nested;

    fn run(&self, problem: &Problem, rows: &Local) -> Result<Nested> {
        let ClusterIds { keys, ids } = ClusterIds::new(rows.frame, &self.variables)?;
        let size = self.arrangement.effects.0[self.effect].index.count();
        let zero = || Ok(Nested::default());
        self.arrangement.fold(problem, rows, size, zero, |rows, nested| {
            for (group_rows, &group) in runs(rows.ends).zip(&rows.cells.groups) {
                let others = |i: usize| rows.cells.levels_of(rows.row_cells[i] as usize);
                let level_of = |i: usize| others(i).get(self.effect).copied().unwrap_or(group);
                nested
                    .add(group_rows.filter(|&i| rows.is_kept(i)).map(|i| (level_of(i), keys.key(ids[rows.origin(i)]))));
                if nested.is_crossed {
                    break;
                }
            }
            Ok(())
        })
    }
}

/// The sum over rows of `z w (f' / f) sum(1 / W)`, for residuals `z`, expected weights `w`, the link's density `f`, and
/// the weights `W` of the row's levels. For the logit, `f' / f = 1 - 2p`.
#[derive(Serialize, Deserialize)]
pub struct BiasTerms {
    pub projections: Arc<Projections>,
    /// `1 / W` for each level.
    pub reciprocals: Vec<f64>,
}

impl Pass for BiasTerms {
    type Sums = Vec<f64>;

    fn run(&self, problem: &Problem, rows: &Local) -> Result<Vec<f64>> {
        let projections = &self.projections;
        let zero = || Ok(vec![0.0; padded(projections.columns)]);
        projections.arrangement.fold(problem, rows, 0, zero, |rows, sums| {
            let eta = rows.linear_predictor(&projections.coefficients);
            let densities = problem.link.evaluate(Curve::Density, &eta);
            let slopes = problem.link.evaluate(Curve::DensitySlope, &eta);
            let reciprocals = rows.sum_levels(&self.reciprocals);
            let mut factors = rows.derivatives(&eta, Information::Expected).weights;
            for i in 0..rows.len {
                factors[i] *= per_weight(slopes[i], densities[i]) * reciprocals[i];
            }
            let mut shard_sums = vec![0.0; sums.len()];
            projections.scatter(rows, &factors, |_| 0, &mut shard_sums);
            workers::add(sums, &shard_sums);
            Ok(())
        })
    }
}
