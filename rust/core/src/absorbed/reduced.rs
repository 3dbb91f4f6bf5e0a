//! The information about the effects, with the groups eliminated.
//!
//! The groups' block is diagonal. What it leaves of the other effects' dummies `D` is `L = D'W (D - M)`, where `M`
//! holds their weighted means in each group. `L` is never formed: conjugate gradients need only its products, which
//! take one sweep over the cells. Each effect's own block of `L` is the Laplacian of the graph in which groups join its
//! levels.

use std::sync::{Arc, OnceLock};

use crate::Result;
use crate::design::Effects;
use crate::kernel::LANES;
use crate::kernel::lanes::{Lanes, add_within_product, per_weight, runs, subtract_group_means};
use crate::linalg::conjugate::{self, Solved, System, Target};
use crate::linalg::laplacian::{ApproximateCholesky, Graph};
use crate::pass::absorbed::Weights;
use crate::workers::{self, Merge, Workers};

/// The diagonal is preconditioner enough for well-connected effects, which take under ten iterations. A factor costs
/// about as much as a hundred. It is made if the first ones leave more than this share of the residual, or if all fail.
const TRIAL_ITERATIONS: usize = 10;
const SLOW_FALL: f64 = 3e-3;
const DIAGONAL_ITERATIONS: usize = 100;
/// With two effects a factor leaves a condition number of some tens, so the residual may be this much larger.
const FACTOR_SLACK: f64 = 100.0;
/// With a factor for each effect, only two poorly connected effects besides the largest come near this.
const MAX_ITERATIONS: usize = 20_000;
/// The residual, relative to its right-hand side, that is enough for a step far from the optimum.
pub const LOOSE: f64 = 1e-3;
const CYCLES_PER_CELL: f64 = 8.0;
/// A task has sums for all the other levels, so it must have so many cells for each, and so many in all.
const CELLS_PER_LEVEL: usize = 8;
const MIN_TASK_CELLS: usize = 1 << 15;
const MAX_TASKS: usize = 64;

/// An approximate factor of each effect's block of `L`.
pub type Factors = Arc<Vec<ApproximateCholesky>>;

pub struct Reduced<'a> {
    pub effects: Arc<Effects>,
    pub shards: Vec<Weights>,
    workers: &'a Workers<'a>,
    cells: usize,
    /// One over each diagonal entry of `L`, or zero. They too may be those of earlier weights.
    pub reciprocals: OnceLock<Vec<f64>>,
    /// Once the diagonal has proved too weak. They may be those of earlier weights.
    pub factors: OnceLock<Factors>,
}

impl Merge for Vec<Lanes> {
    fn merge(&mut self, other: Self) {
        for (sum, other) in self.iter_mut().zip(&other) {
            sum.add_multiple(1.0, other);
        }
    }
}

impl<'a> Reduced<'a> {
    pub fn new(effects: Arc<Effects>, shards: Vec<Weights>, workers: &'a Workers<'a>) -> Self {
        let cells = shards.iter().map(|shard| shard.by_cell.len()).sum();
        Self { effects, shards, workers, cells, reciprocals: OnceLock::new(), factors: OnceLock::new() }
    }

    /// The number of levels besides the groups.
    pub fn size(&self) -> usize {
        self.effects.groups().start
    }

    fn cycles(&self) -> f64 {
        CYCLES_PER_CELL * self.cells as f64
    }

    /// Adds each shard to a vector over the other levels.
    fn sum<T: Clone + Default>(&self, add: impl Fn(&Weights, &mut [T]) + Sync) -> Result<Vec<T>>
    where
        Vec<T>: Merge,
    {
        let tasks = (self.cells / (CELLS_PER_LEVEL * self.size()).max(MIN_TASK_CELLS)).clamp(1, MAX_TASKS);
        let task = |shards: std::ops::Range<usize>| {
            let mut sums = vec![T::default(); self.size()];
            for shard in &self.shards[shards] {
                add(shard, &mut sums);
            }
            Ok(sums)
        };
        self.workers.run(self.cycles(), || workers::reduce(0..self.shards.len(), 1 << tasks.ilog2(), &task))
    }

    /// Adds `value(group, share)` to the sums of each cell's levels, given the cell's share of its group's weight.
    #[inline]
    fn spread(shard: &Weights, sums: &mut [f64], value: impl Fn(usize, f64) -> f64) {
        for (group, cells) in runs(&shard.cells.ends).enumerate() {
            let reciprocal = per_weight(1.0, shard.by_group[group]);
            for cell in cells {
                let value = value(group, shard.by_cell[cell] * reciprocal);
                shard.cells.for_each_level(cell, |level| sums[level] += value);
            }
        }
    }

    /// The weight of each level's rows.
    pub fn level_weights(&self) -> Result<Vec<f64>> {
        let mut weights =
            self.sum(|shard, sums| Self::spread(shard, sums, |group, share| share * shard.by_group[group]))?;
        weights.resize(self.effects.levels(), 0.0);
        for shard in &self.shards {
            for (&group, &weight) in shard.cells.groups.iter().zip(&shard.by_group) {
                weights[group as usize] = weight;
            }
        }
        Ok(weights)
    }

    /// What eliminating the groups leaves of a right-hand side over all the levels.
    pub fn reduce(&self, right: &[f64]) -> Result<Vec<f64>> {
        if self.size() == 0 {
            return Ok(Vec::new());
        }
        let mut reduced = self.sum(|shard, sums| {
            Self::spread(shard, sums, |group, share| -share * right[shard.cells.groups[group] as usize]);
        })?;
        workers::add(&mut reduced, &right[..self.size()]);
        Ok(reduced)
    }

    /// Appends a value for each group to `others`, which has one for each other level: `group_part(shard, group)`,
    /// less the weighted mean of the others' values in that group.
    pub fn complete(
        &self,
        others: Vec<Lanes>,
        group_part: impl Fn(&Weights, usize) -> Lanes + Sync,
    ) -> Result<Vec<Lanes>> {
        let mut levels = others;
        levels.resize(self.effects.levels(), Lanes::default());
        self.fill_groups(&mut levels, |shard, others, groups, first| {
            let mut values: Vec<Lanes> = (0..shard.by_group.len()).map(|group| group_part(shard, group)).collect();
            subtract_group_means(shard.weighted_cells(), others, &mut values);
            for (&group, value) in shard.cells.groups.iter().zip(values) {
                groups[group as usize - first] = value;
            }
        })?;
        Ok(levels)
    }

    /// The same for one column.
    pub fn complete_one(
        &self,
        others: Vec<f64>,
        group_part: impl Fn(&Weights, usize) -> f64 + Sync,
    ) -> Result<Vec<f64>> {
        let mut levels = others;
        levels.resize(self.effects.levels(), 0.0);
        self.fill_groups(&mut levels, |shard, others, groups, first| {
            for (k, (group, cells)) in shard.cells.by_group().enumerate() {
                let mut sum = 0.0;
                for cell in cells {
                    shard.cells.for_each_level(cell, |level| sum += shard.by_cell[cell] * others[level]);
                }
                groups[group - first] = group_part(shard, k) - per_weight(sum, shard.by_group[k]);
            }
        })?;
        Ok(levels)
    }

    /// Calls `fill` with each shard, the other levels' entries, the entries of its own groups, and the first of those.
    fn fill_groups<T: Send + Sync>(
        &self,
        levels: &mut [T],
        fill: impl Fn(&Weights, &[T], &mut [T], usize) + Sync,
    ) -> Result<()> {
        let (others, mut groups) = levels.split_at_mut(self.size());
        let mut first = self.size();
        let mut tasks = Vec::new();
        for shard in &self.shards {
            let end = shard.cells.groups.last().map_or(first, |&last| last as usize + 1);
            let shard_groups;
            (shard_groups, groups) = groups.split_at_mut(end - first);
            tasks.push((shard, shard_groups, first));
            first = end;
        }
        let others = &*others;
        self.workers.run(self.cycles(), || {
            workers::map(tasks, |(shard, shard_groups, first)| fill(shard, others, shard_groups, first));
            Ok(())
        })
    }

    /// Makes the factors from the present weights, unless there are some.
    pub fn factor(&self) -> Result<()> {
        let factor_effect = |effect: usize| {
            let levels = self.effects.0[effect].levels();
            let mut graph = Graph::new(levels.len());
            let mut star = Vec::new();
            for shard in &self.shards {
                self.workers.check()?;
                for cells in runs(&shard.cells.ends).filter(|cells| cells.len() > 1) {
                    let link = |cell| (shard.cells.levels_of(cell)[effect] - levels.start as u32, shard.by_cell[cell]);
                    star.clear();
                    star.extend(cells.map(link));
                    graph.add_eliminated(&mut star);
                }
            }
            Ok(graph.factor())
        };
        if self.factors.get().is_none() {
            let others = 0..self.effects.count() - 1;
            let factors =
                self.workers.run(self.cycles(), || workers::map(others, factor_effect).into_iter().collect())?;
            self.factors.get_or_init(|| Arc::new(factors));
        }
        Ok(())
    }

    /// Solves `L x = right` for eight right-hand sides.
    pub fn solve(&self, right: &[Lanes], mut guess: Option<Vec<Lanes>>, targets: &[Target; LANES]) -> Result<Solved> {
        if self.size() == 0 {
            return Ok(Solved { solution: Vec::new(), residual: Vec::new(), converged: true, fall: 0.0 });
        }
        let iterate = |guess, targets: &[Target; LANES], limit| {
            self.workers.run(self.cycles(), || conjugate::solve(self, right, guess, targets, limit))
        };
        if self.factors.get().is_none() {
            if self.reciprocals.get().is_none() {
                let diagonal = self.diagonal()?;
                self.reciprocals.get_or_init(|| diagonal.into_iter().map(|entry| per_weight(1.0, entry)).collect());
            }
            let mut solved = iterate(guess, targets, TRIAL_ITERATIONS)?;
            if !solved.converged && solved.fall < SLOW_FALL {
                solved = iterate(Some(solved.solution), targets, DIAGONAL_ITERATIONS)?;
            }
            if solved.converged {
                return Ok(solved);
            }
            guess = Some(solved.solution);
            self.factor()?;
        }
        let slack = if self.effects.count() == 2 { FACTOR_SLACK } else { 1.0 };
        let slacker = |target: Target| Target { tolerance: (slack * target.tolerance).min(LOOSE), ..target };
        iterate(guess, &targets.map(slacker), MAX_ITERATIONS)
    }

    /// Exact for two effects. With more, cells of one group may share a level, and this is too large.
    fn diagonal(&self) -> Result<Vec<f64>> {
        // A cell that has all of its group's weight, but for rounding, adds nothing.
        let rest = |share: f64| if share < 1.0 - 8.0 * f64::EPSILON { 1.0 - share } else { 0.0 };
        self.sum(|shard, sums| Self::spread(shard, sums, |group, share| shard.by_group[group] * share * rest(share)))
    }
}

impl System for Reduced<'_> {
    fn times(&self, x: &[Lanes]) -> Result<Vec<Lanes>> {
        self.sum(|shard, sums| add_within_product(shard.weighted_cells(), x, sums))
    }

    fn precondition(&self, x: &[Lanes]) -> Vec<Lanes> {
        let Some(factors) = self.factors.get() else {
            let reciprocals = self.reciprocals.get().into_iter().flatten();
            return x.iter().zip(reciprocals).map(|(x, &reciprocal)| x.scaled(reciprocal)).collect();
        };
        let mut solved = x.to_vec();
        for (factor, effect) in factors.iter().zip(&self.effects.0) {
            factor.solve(&mut solved[effect.levels()]);
        }
        solved
    }
}
