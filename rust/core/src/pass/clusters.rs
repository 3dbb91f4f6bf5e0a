//! A binary model's scores, summed within each cluster.

use serde::{Deserialize, Serialize};

use super::cluster_sums::{ClusterSums, Entry, KeyRange, Table, bytes_per_cluster};
use super::{Local, Pass, Plan};
use crate::Result;
use crate::design::{Block, Problem};
use crate::kernel::dense::Target;
use crate::kernel::link::{Information, derivatives};
use crate::kernel::padded;
use crate::table::{Expr, Keys};

/// Finding a row's cluster and adding to it, beyond reading the row.
const CYCLES_PER_ROW: f64 = 40.0;
/// With no more columns than this besides the dense ones, whole rows of sums cost less than sorting entries.
const FEW_COLUMNS: usize = 16;
/// Tasks are not limited if, however many they are, they hold each cluster at most about so many times.
const MAX_REPEATS: f64 = 4.0;

/// Sums `x_i v_i` within clusters, in working coordinates. `v_i` is the derivative of the row's log-likelihood.
#[derive(Serialize, Deserialize)]
pub struct ClusterScores {
    /// The clusters are the combinations of these.
    pub variables: Vec<Expr>,
    pub coefficients: Vec<f64>,
    /// With a direction `z`, `v_i` is `w_i x_i'z` instead, so that cluster `g` gets its information times `z`.
    pub direction: Option<Vec<f64>>,
    pub range: KeyRange,
    /// The bytes that the sums may take.
    pub budget: usize,
}

/// How the sums of a frame are stored and dealt to tasks.
struct Layout {
    /// The leading columns that are stored whole.
    width: usize,
    plan: Plan,
}

impl Layout {
    fn new(problem: &Problem, rows: &Local, keys: &Keys, max_bytes: usize) -> Self {
        let design = &problem.design;
        let count = rows.frame.rows as f64;
        let spread = keys.spread(rows.frame.rows);
        let sparse_entries = rows.frame.sparse.as_ref().map_or(0.0, |matrix| matrix.entries_per_row());
        let entries = count * ((design.cells.len() + problem.basis.replaced.len()) as f64 + sparse_entries);
        let all_columns = problem.basis.sums_len(design);
        let other_columns = all_columns - design.dense.len();
        let stores_whole = other_columns <= FEW_COLUMNS || spread.clusters * other_columns as f64 <= entries / 2.0;
        let width = if stores_whole { all_columns } else { design.dense.len() };

        // Tasks together hold at most a row for each run of equal keys.
        let entry_bytes = if stores_whole { 0.0 } else { entries * size_of::<Entry>() as f64 };
        let most_bytes = spread.runs * bytes_per_cluster(width) as f64 + entry_bytes;
        let shrinks_with_task = spread.runs <= MAX_REPEATS * spread.clusters && most_bytes <= max_bytes as f64;
        let sums = if shrinks_with_task { 0 } else { spread.clusters as usize * padded(width.max(1)) };
        Self { width, plan: Plan { cycles: CYCLES_PER_ROW, sums, by_cluster: true, ..Plan::default() } }
    }
}

/// The id of each used row of a block. It fails on values that cannot tell clusters apart.
pub fn cluster_ids(keys: &Keys, rows: &Local, block: &mut Block) -> Result<Vec<u64>> {
    for expr in keys.reals() {
        let mut values = vec![0.0; padded(block.span.len())];
        block.evaluate(expr, &mut values)?;
        if let Some(column) = expr.column() {
            rows.frame.columns[column].require_distinct(&values)?;
        }
    }
    let ids = keys.ids(block.span.clone());
    Ok(if block.kept.is_empty() { ids } else { block.kept.iter().map(|&i| ids[i as usize]).collect() })
}

/// Adds `v[i]` times the columns of row `i` that are not dense to row `targets[i]`. Replacements follow the design.
fn add_other_columns(problem: &Problem, block: &Block, v: &[f64], targets: &[u32], table: &mut Table) {
    let size = problem.design.size();
    if problem.basis.sums_len(&problem.design) == problem.design.dense.len() {
        return;
    }
    for (i, &target) in targets.iter().enumerate() {
        block.for_each_entry(i, |column, x| table.add(target, column, v[i] * x));
        for k in 0..problem.basis.replaced.len() {
            table.add(target, size + k, v[i] * block.replaced.column(k)[i]);
        }
    }
}

impl ClusterScores {
    /// Makes the sums ready, has `fold` add the rows to them, given the keys, a plan and empty sums, and settles them.
    pub(super) fn sum(
        &self,
        problem: &Problem,
        rows: &Local,
        fold: impl FnOnce(&Keys, Plan, &(dyn Fn() -> Result<ClusterSums> + Sync)) -> Result<ClusterSums>,
    ) -> Result<ClusterSums> {
        let keys = Keys::combined(self.variables.iter().map(|variable| rows.frame.keys(variable)).collect());
        // Several tasks hold sums at once, and regrouping them takes a copy.
        let max_bytes = self.budget / 8;
        let Layout { width, plan } = Layout::new(problem, rows, &keys, max_bytes);
        let mut sums = fold(&keys, plan, &|| ClusterSums::new(self.range, max_bytes, width))?;
        let replaced: Vec<usize> = problem.basis.replaced.iter().map(|(column, _)| *column).collect();
        rows.workers.run(sums.bytes() as f64, || {
            sums.settle(problem.design.size(), &replaced);
            sums.consolidate()
        })?;
        Ok(sums)
    }
}

impl Pass for ClusterScores {
    type Sums = ClusterSums;

    fn run(&self, problem: &Problem, rows: &Local) -> Result<ClusterSums> {
        let coefficients = problem.basis.combination(&self.coefficients);
        let direction = self.direction.as_ref().map(|direction| problem.basis.combination(direction));
        self.sum(problem, rows, |keys, plan, zero| {
            rows.fold(problem, plan, zero, |block, [eta, v, weight, projections], sums| {
                if let Some(direction) = &direction {
                    block.product(direction, projections);
                }
                let weigh = |block: &Block, first: usize, eta: &[f64], v: &mut [f64]| {
                    derivatives(problem.link, Information::Expected, eta, block.counts().from(first), v, weight);
                    if direction.is_some() {
                        for (i, v) in v.iter_mut().enumerate() {
                            *v = weight[i] * projections[first + i];
                        }
                    }
                };
                sums.add(&cluster_ids(keys, rows, block)?, keys, |table, targets| {
                    let stride = table.stride();
                    let target = Target { values: table.dense_mut(), stride };
                    block.scatter_at(&coefficients, [eta, v], targets, target, weigh)?;
                    add_other_columns(problem, block, v, targets, table);
                    Ok(())
                })
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::design::{Blueprint, CategoricalBlock, CoefficientIndex};
    use crate::family::Link;
    use crate::kernel::inspect::mix;
    use crate::kernel::strided::{Scalar, Strided};
    use crate::table::{Frame, Input};
    use crate::workers::Workers;

    /// The tasks for the scores of 10,000 clusters on 20 numbers, and for `X'WX` of 10 numbers and 5,000 levels.
    fn tasks(rows: usize, threads: usize) -> [usize; 2] {
        let workers = Workers::uninterrupted(threads);
        let ids: Vec<f64> = (0..rows as u64).map(|row| (mix(row + 1) % 10_000) as f64).collect();
        let inputs = vec![Input::Strided(Strided::packed(ids.into(), Scalar::F64))];
        let frame = Frame::new(rows, inputs, None, Arc::default(), &workers).unwrap();
        let local = Local::new(&frame, &workers);
        let problem = |numbers: usize, cells: Vec<CategoricalBlock>| {
            let dense = (0..numbers).map(|position| (CoefficientIndex(position), Expr::Column(0))).collect();
            let design = Blueprint { dense, cells, ..Blueprint::default() }.into();
            Problem::new(Arc::new(design), Arc::default(), Link::Logit)
        };

        let clustered = problem(20, Vec::new());
        let layout = Layout::new(&clustered, &local, &frame.keys(&Expr::Column(0)), usize::MAX);
        let positions = (10..5010).map(CoefficientIndex).collect();
        let with_factor = problem(10, vec![CategoricalBlock { factors: vec![(0, true)], value: None, positions }]);
        [local.tasks(&clustered, layout.plan), local.tasks(&with_factor, Plan { gram: true, ..Plan::default() })]
    }

    #[test]
    fn sums_by_cluster_or_by_level_get_more_tasks_with_more_rows_until_64_cores_are_busy() {
        let by_size = [2_000_000, 8_000_000, 16_000_000].map(|rows| tasks(rows, 1));
        for (found, least) in by_size.iter().zip([[8, 16], [32, 64], [64, 64]]) {
            assert!(found[0] >= least[0] && found[1] >= least[1], "{by_size:?}");
        }
        assert_eq!(tasks(2_000_000, 3), by_size[0]);
    }
}
