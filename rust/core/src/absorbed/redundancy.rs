//! The rank of the dummies of three or more effects, which can be redundant in ways that no pair of them shows.
//!
//! A *null vector* has a value for each level, and they add up to zero in every cell. Most levels can be shown cheaply
//! to be *tied*: to have equal values in every null vector. Each tie adds one to the rank, and what is left goes to
//! exact elimination.

use super::normalisation::Anchor;
use super::reduced::Reduced;
use crate::Result;
use crate::kernel::LANES;
use crate::kernel::inspect::mix;
use crate::kernel::lanes::Lanes;
use crate::linalg::conjugate::{System, Target};
use crate::linalg::modular::{self, Equations, Solved};
use crate::pass::absorbed::Weights;
use crate::workers::Workers;

/// Ties lead to more ties, but so many sweeps over the cells find nearly all.
const MAX_SWEEPS: usize = 4;
/// Elimination may touch so many terms for each that the equations have, which costs about as much as an iterative
/// solve, and so many more, which take a fraction of a second.
const WORK_PER_TERM: usize = 2;
const FREE_WORK: usize = 1 << 21;
/// Null vectors are found to this residual, from starting values between zero and one.
const NULL_TOLERANCE: f64 = 1e-12;
/// Values that differ by less in all of them are equal. A trend over a million levels has steps of thirty times this.
const TIED: f64 = 1e-10;

/// What the effects' dummies lack of full rank, on the rows that are kept.
pub struct Redundancy {
    /// The dimension of the null vectors.
    pub nullity: usize,
    /// A random one, modulo a prime, if pairs of effects do not account for them all.
    pub null_vector: Option<Vec<u64>>,
}

/// The levels besides the groups, in classes that are tied.
struct Ties {
    /// A forest, in which each class has one root.
    parents: Vec<u32>,
    /// How many times two classes were joined.
    count: usize,
}

impl Ties {
    fn class(&mut self, mut level: u32) -> u32 {
        while self.parents[level as usize] != level {
            let grandparent = self.parents[self.parents[level as usize] as usize];
            self.parents[level as usize] = grandparent;
            level = grandparent;
        }
        level
    }

    fn join(&mut self, levels: [u32; 2]) {
        let [first, second] = levels.map(|level| self.class(level));
        if first != second {
            self.parents[first.max(second) as usize] = first.min(second);
            self.count += 1;
        }
    }

    /// Two cells of a group that are tied in all effects but one are tied in that too. Stops at `enough` ties.
    fn add_from_cells(&mut self, shards: &[Weights], enough: usize) {
        for _ in 0..MAX_SWEEPS {
            let earlier = self.count;
            for shard in shards {
                if self.count == enough {
                    return;
                }
                for (_, cells) in shard.cells.by_group() {
                    for (cell, next) in kept_cells(shard, cells.clone()).zip(kept_cells(shard, cells).skip(1)) {
                        self.compare(cell, next);
                    }
                }
            }
            if self.count == earlier {
                return;
            }
        }
    }

    fn compare(&mut self, cell: &[u32], other: &[u32]) {
        let mut untied = cell.iter().zip(other).filter(|&(&a, &b)| self.class(a) != self.class(b));
        if let (Some((&a, &b)), None) = (untied.next(), untied.next()) {
            self.join([a, b]);
        }
    }

    /// Ties the levels that are equal in eight random null vectors `z - L^-1 L z`. Many large effects that cross at
    /// random fill an elimination, and are just what an iterative solve does well. A poor solve only finds fewer ties.
    fn add_from_solve(&mut self, reduced: &Reduced, is_kept: &[bool]) -> Result<()> {
        let uniform = |draw: usize| mix(draw as u64 + 1) as f64 / u64::MAX as f64;
        let random = |level: usize| Lanes(std::array::from_fn(|lane| uniform(level * LANES + lane)));
        let mut vectors: Vec<Lanes> = (0..reduced.size()).map(random).collect();
        let weight: f64 = reduced.shards.iter().flat_map(|shard| &shard.by_group).sum();
        let target = Target { tolerance: NULL_TOLERANCE, rounding: NULL_TOLERANCE * weight.sqrt() };
        let solved = reduced.solve(&reduced.times(&vectors)?, None, &[target; LANES])?;
        for (values, solution) in vectors.iter_mut().zip(&solved.solution) {
            values.add_multiple(-1.0, solution);
        }

        for effect in &reduced.effects.0[..reduced.effects.count() - 1] {
            let mut levels: Vec<usize> = effect.levels().filter(|&level| is_kept[level]).collect();
            levels.sort_by(|&a, &b| vectors[a].0[0].total_cmp(&vectors[b].0[0]));
            for pair in levels.windows(2) {
                if vectors[pair[0]].0.iter().zip(vectors[pair[1]].0).all(|(a, b)| (a - b).abs() < TIED) {
                    self.join([pair[0] as u32, pair[1] as u32]);
                }
            }
        }
        Ok(())
    }

    /// The rank that the cells add to the ties, and a random null vector. None if that takes too much work.
    fn eliminate(&mut self, reduced: &Reduced, is_limited: bool, workers: &Workers) -> Result<Option<Solved>> {
        let classes: Vec<u32> = (0..reduced.size() as u32).map(|level| self.class(level)).collect();
        let effects = &reduced.effects;
        let mut equations = Equations { variables: effects.levels(), width: effects.count(), members: Vec::new() };
        // A group whose cells are all tied follows from them, and says nothing more.
        let mut followers = Vec::new();
        let mut of_group = Vec::new();
        for shard in &reduced.shards {
            workers.check()?;
            for (group, cells) in shard.cells.by_group() {
                of_group.clear();
                for levels in kept_cells(shard, cells) {
                    of_group.extend(levels.iter().map(|&level| classes[level as usize]));
                    of_group.push(group as u32);
                }
                let mut distinct: Vec<&[u32]> = of_group.chunks(effects.count()).collect();
                distinct.sort_unstable();
                distinct.dedup();
                let list = if distinct.len() == 1 { &mut followers } else { &mut equations.members };
                list.extend(distinct.into_iter().flatten());
            }
        }

        let max_work = if is_limited { FREE_WORK + WORK_PER_TERM * equations.members.len() } else { usize::MAX };
        let Some(Solved { mut rank, mut solution }) = equations.solve(max_work, workers)? else { return Ok(None) };
        for (level, &class) in classes.iter().enumerate() {
            solution[level] = solution[class as usize];
        }
        for (&group, others) in followers.chunks(effects.count()).filter_map(<[u32]>::split_last) {
            let others = others.iter().map(|&level| solution[level as usize]);
            solution[group as usize] = modular::negative(modular::sum(others));
            rank += 1;
        }
        Ok(Some(Solved { rank, solution }))
    }
}

/// The other effects' levels in those of the `cells` that have not been dropped.
fn kept_cells(shard: &Weights, cells: std::ops::Range<usize>) -> impl Iterator<Item = &[u32]> {
    cells.filter(|&cell| shard.by_cell[cell] > 0.0).map(|cell| shard.cells.levels_of(cell))
}

/// The weights in `reduced` must be positive for just the cells that are kept, as they are at the start of a fit.
pub fn find(reduced: &Reduced, is_kept: &[bool], anchors: &[Anchor], workers: &Workers) -> Result<Redundancy> {
    let effects = &reduced.effects;
    let others = effects.count() - 1;
    let by_pairs = Redundancy { nullity: anchors.iter().map(|anchor| anchor.parts).sum(), null_vector: None };
    let contained: Vec<usize> =
        anchors.iter().filter_map(Anchor::contained).filter(|&effect| effect < others).collect();
    if others - contained.len() < 2 {
        return Ok(by_pairs);
    }

    // An effect that another contains adds nothing to the rank, so it may as well be a constant.
    let mut ties = Ties { parents: (0..reduced.size() as u32).collect(), count: 0 };
    for effect in contained {
        let levels = effects.0[effect].levels();
        ties.parents[levels.clone()].fill(levels.start as u32);
    }
    let kept = is_kept.iter().filter(|&&is_kept| is_kept).count();
    let kept_groups = is_kept[effects.groups()].iter().filter(|&&is_kept| is_kept).count();
    let max_rank = kept - by_pairs.nullity;

    let mut is_first_try = true;
    loop {
        ties.add_from_cells(&reduced.shards, max_rank - kept_groups);
        if ties.count + kept_groups == max_rank {
            return Ok(by_pairs);
        }
        if let Some(Solved { rank, solution }) = ties.eliminate(reduced, is_first_try, workers)? {
            let nullity = kept - ties.count - rank;
            return Ok(Redundancy { nullity, null_vector: (nullity > by_pairs.nullity).then_some(solution) });
        }
        ties.add_from_solve(reduced, is_kept)?;
        is_first_try = false;
    }
}
