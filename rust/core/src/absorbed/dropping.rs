//! Finds the rows that the effects alone predict perfectly, from the outcomes of the cells.
//!
//! A level with one outcome has an infinite effect. Two effects can also separate rows together. Draw an edge from a
//! cell's first level to its second for a success, and back for a failure: raising the first effect and lowering the
//! second by a potential that falls along the edges never fits a row worse. Every cycle holds the potential level, so
//! the separated rows are exactly those between strongly connected components.

use crate::Result;
use crate::design::{EffectLimits, Effects, Partition};
use crate::linalg::components::strong_components;
use crate::pass::absorbed::{FAILURE, SUCCESS, Sides};
use crate::workers::{self, Merge, Workers};

const BOTH: u8 = SUCCESS | FAILURE;
const REACHED: u8 = 1;
const REACHING: u8 = 2;
/// Each task has flags for all the levels.
const TASKS: usize = 8;

/// The levels of two effects that rows connect.
pub struct Connected {
    pub pair: [usize; 2],
    /// For each level, the least one in its part.
    pub parts: Vec<u32>,
    /// Whether the limits have this partition.
    is_listed: bool,
}

/// What is left once every such row is dropped.
pub struct Overlap {
    /// Whether each level still has rows.
    pub is_kept: Vec<bool>,
    /// For each pair of effects.
    pub connected: Vec<Connected>,
}

impl Overlap {
    /// How many levels of each effect have rows.
    pub fn count_levels(&self, effects: &Effects) -> Vec<usize> {
        effects.0.iter().map(|effect| effect.levels().filter(|&level| self.is_kept[level]).count()).collect()
    }

    /// How many connected parts have rows.
    pub fn count_parts(&self, connected: &Connected, effects: &Effects) -> usize {
        let levels = effects.0[connected.pair[0]].levels();
        levels.filter(|&level| self.is_kept[level] && connected.parts[level] as usize == level).count()
    }
}

struct Flags(Vec<u8>);

impl Merge for Flags {
    fn merge(&mut self, other: Self) {
        for (flags, other) in self.0.iter_mut().zip(other.0) {
            *flags |= other;
        }
    }
}

pub struct Dropping<'a> {
    pub effects: &'a Effects,
    /// A dropped cell has seen no outcome.
    pub shards: &'a mut [Sides],
    pub limits: &'a mut EffectLimits,
    /// The last round so far.
    pub round: &'a mut u32,
    pub workers: &'a Workers<'a>,
}

impl Dropping<'_> {
    /// Drops cells until no level has one outcome and no pair of effects separates any.
    pub fn run(mut self) -> Result<Overlap> {
        let pairs: Vec<[usize; 2]> = (0..self.effects.count()).flat_map(|b| (0..b).map(move |a| [a, b])).collect();
        let mut outcomes = self.drop_one_sided()?;
        // The pairs that have been looked at since another last dropped cells.
        let mut connected: Vec<Connected> = Vec::new();
        while let Some(&pair) = pairs.iter().find(|&&pair| connected.iter().all(|done| done.pair != pair)) {
            self.workers.check()?;
            let (parts, edges) = self.components(pair, &outcomes);
            let separates = !edges.is_empty();
            if separates {
                *self.round += 1;
                self.limits.partitions.push(Partition { round: *self.round, pair, parts: parts.clone(), edges });
                self.drop_cells(|levels| parts[levels[pair[0]] as usize] != parts[levels[pair[1]] as usize]);
                connected.clear();
                let round = *self.round;
                outcomes = self.drop_one_sided()?;
                if *self.round > round {
                    continue;
                }
            }
            connected.push(Connected { pair, parts, is_listed: separates });
        }
        connected.sort_by_key(|connection| connection.pair);

        let overlap = Overlap { is_kept: outcomes.iter().map(|&seen| seen == BOTH).collect(), connected };
        // A new row that joins two parts has no prediction.
        for connection in overlap
            .connected
            .iter()
            .filter(|connection| !connection.is_listed && overlap.count_parts(connection, self.effects) > 1)
        {
            *self.round += 1;
            let parts = connection.parts.clone();
            self.limits.partitions.push(Partition {
                round: *self.round,
                pair: connection.pair,
                parts,
                edges: Vec::new(),
            });
        }
        Ok(overlap)
    }

    /// Drops the levels with one outcome, round after round, and returns the outcomes that each level is left with.
    fn drop_one_sided(&mut self) -> Result<Vec<u8>> {
        loop {
            self.workers.check()?;
            let Flags(outcomes) = workers::reduce(0..self.shards.len(), TASKS, &|shards| {
                let mut outcomes = vec![0; self.effects.levels()];
                for Sides { cells, seen, .. } in &self.shards[shards] {
                    for (group, group_cells) in cells.by_group() {
                        outcomes[group] = seen[group_cells].iter().fold(0, |all, seen| all | seen);
                    }
                    for effect in 0..cells.width {
                        for (&level, seen) in cells.levels[effect..].iter().step_by(cells.width).zip(seen) {
                            outcomes[level as usize] |= seen;
                        }
                    }
                }
                Ok(Flags(outcomes))
            })?;
            if outcomes.iter().all(|&seen| seen == 0 || seen == BOTH) {
                return Ok(outcomes);
            }
            *self.round += 1;
            for (side, &seen) in self.limits.one_sided.iter_mut().zip(&outcomes) {
                match seen {
                    SUCCESS => *side = self.round.cast_signed(),
                    FAILURE => *side = -self.round.cast_signed(),
                    _ => {}
                }
            }
            self.drop_cells(|levels| levels.iter().any(|&level| outcomes[level as usize] != BOTH));
        }
    }

    fn drop_cells(&mut self, is_dropped: impl Fn(&[u32]) -> bool + Sync) {
        workers::map(self.shards.iter_mut(), |Sides { cells, seen, .. }| {
            cells.for_each(|cell, levels| {
                if is_dropped(levels) {
                    seen[cell] = 0;
                }
            });
        });
    }

    /// The component of each level of two effects, and the edges between different components.
    fn components(&self, pair: [usize; 2], outcomes: &[u8]) -> (Vec<u32>, Vec<[u32; 2]>) {
        // Most levels usually lie in one component. One sweep finds them for much less than a search would cost, and
        // they then count as the least of them.
        let is_core = self.core(pair, outcomes);
        let least = is_core.iter().position(|&is_core| is_core).unwrap_or(0) as u32;
        let node = |level: u32| if is_core[level as usize] { least } else { level };
        let by_shard = workers::map(self.shards.iter(), |Sides { cells, seen, .. }| {
            let mut edges = Vec::new();
            cells.for_each_pair(pair, |cell, first, second| {
                let (first, second) = (node(first), node(second));
                if first != second {
                    edges.extend((seen[cell] & SUCCESS != 0).then_some([first, second]));
                    edges.extend((seen[cell] & FAILURE != 0).then_some([second, first]));
                }
            });
            edges
        });
        let mut edges = by_shard.concat();
        let components = strong_components(outcomes.len(), &edges);
        for edge in &mut edges {
            *edge = edge.map(|node| components[node as usize]);
        }
        edges.retain(|[from, to]| from != to);
        edges.sort_unstable();
        edges.dedup();
        ((0..outcomes.len() as u32).map(|level| components[node(level) as usize]).collect(), edges)
    }

    /// Some levels that can all reach each other.
    fn core(&self, pair: [usize; 2], outcomes: &[u8]) -> Vec<bool> {
        let mut marks = vec![0; outcomes.len()];
        if let Some(pivot) = self.effects.0[pair[0]].levels().find(|&level| outcomes[level] == BOTH) {
            marks[pivot] = REACHED | REACHING;
        }
        // By a cell's outcomes, the marks that pass from its first level to its second. A success passes on that the
        // pivot reaches a level, and passes back that a level reaches the pivot.
        const ONWARDS: [u8; 4] = [0, REACHED, REACHING, REACHED | REACHING];
        const BACK: [u8; 4] = [0, REACHING, REACHED, REACHED | REACHING];
        for Sides { cells, seen, .. } in self.shards.iter() {
            cells.for_each_pair(pair, |cell, first, second| {
                let (first, second) = (first as usize, second as usize);
                if marks[first] & marks[second] != REACHED | REACHING {
                    marks[second] |= marks[first] & ONWARDS[usize::from(seen[cell] & BOTH)];
                    marks[first] |= marks[second] & BACK[usize::from(seen[cell] & BOTH)];
                }
            });
        }
        marks.into_iter().map(|mark| mark == REACHED | REACHING).collect()
    }
}
