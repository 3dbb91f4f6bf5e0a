//! The first pass: the levels of each effect, and a summary of the other columns.

use std::ops::Range;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::design::{Block, Problem};
use crate::kernel::inspect::mix;
use crate::pass::summary::{DataSummary, summarise_in_groups};
use crate::pass::{Local, Pass};
use crate::table::{Expr, Keys, Label};
use crate::workers::{self, Merge};

/// Keys are read so many at a time.
const PIECE: usize = 1024;
/// Ids below this, as most are, find their levels without hashing.
const SMALL_IDS: usize = 1 << 20;
/// Hashing a row's key and counting it.
const CYCLES_PER_ROW: f64 = 20.0;
/// Each task may meet every level, so it must have at least so many rows.
const MIN_TASK_ROWS: usize = 1 << 17;

#[derive(Serialize, Deserialize)]
pub struct CountLevels {
    /// The variables of each effect.
    pub effects: Vec<Vec<Expr>>,
}

/// The levels of one effect, in the order in which they were met.
#[derive(Default, Serialize, Deserialize)]
pub struct Levels {
    keys: Vec<u64>,
    /// How many rows each has.
    pub rows: Vec<usize>,
    /// Each one's label in each variable.
    pub labels: Vec<Label>,
    /// The inverse of `keys`. It is rebuilt after a journey.
    #[serde(skip)]
    places: HashMap<u64, u32>,
}

impl Levels {
    /// The place of a level, and whether it is new.
    #[inline]
    fn place(&mut self, key: u64) -> (usize, bool) {
        let next = self.keys.len() as u32;
        let place = *self.places.entry(key).or_insert(next);
        if place == next {
            self.keys.push(key);
            self.rows.push(0);
        }
        (place as usize, place == next)
    }

    fn of_rows(rows: &Local, keys: &Keys, span: Range<usize>) -> Result<Self> {
        let mut levels = Self::default();
        // One more than the place of each small id that has been met.
        let mut by_id = vec![0_u32; span.len().min(SMALL_IDS)];
        for first in span.clone().step_by(PIECE) {
            rows.workers.check()?;
            let piece = first..span.end.min(first + PIECE);
            rows.frame.check_keys(keys, piece.clone())?;
            for (row, id) in piece.clone().zip(keys.ids(piece)).filter(|&(row, _)| rows.frame.mask.keeps(row)) {
                let known = by_id.get_mut(id as usize);
                if let Some(&place) = known.as_deref().filter(|&&place| place > 0) {
                    levels.rows[place as usize - 1] += 1;
                    continue;
                }
                let (place, is_new) = levels.place(keys.key(id));
                if is_new {
                    keys.push_labels(row, &mut levels.labels);
                }
                if let Some(known) = known {
                    *known = place as u32 + 1;
                }
                levels.rows[place] += 1;
            }
        }
        Ok(levels)
    }

    /// The rows and the labels of the levels, in the order of the labels.
    pub fn sorted(self) -> (Vec<usize>, Vec<Label>) {
        let Self { rows, labels, .. } = self;
        let variables = labels.len() / rows.len().max(1);
        let labels_of = |level: usize| &labels[level * variables..][..variables];
        // Most comparisons are settled by the first label as a number, without reaching for the labels themselves.
        let mut order: Vec<(f64, usize)> =
            (0..rows.len()).map(|level| (labels_of(level)[0].as_number(), level)).collect();
        order.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then_with(|| labels_of(a.1).cmp(labels_of(b.1))));
        let mut sorted = Vec::with_capacity(labels.len());
        for &(_, level) in &order {
            sorted.extend_from_slice(labels_of(level));
        }
        (order.iter().map(|&(_, level)| rows[level]).collect(), sorted)
    }
}

impl Merge for Levels {
    fn merge(&mut self, other: Self) {
        if self.places.len() < self.keys.len() {
            self.places = self.keys.iter().copied().zip(0..).collect();
        }
        let variables = other.labels.len() / other.keys.len().max(1);
        for (k, (key, rows)) in other.keys.into_iter().zip(other.rows).enumerate() {
            let (place, is_new) = self.place(key);
            self.rows[place] += rows;
            if is_new {
                self.labels.extend_from_slice(&other.labels[k * variables..][..variables]);
            }
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Counted {
    pub summary: DataSummary,
    pub effects: Vec<Levels>,
}

impl Merge for Counted {
    fn merge(&mut self, other: Self) {
        self.summary.merge(other.summary);
        for (levels, other) in self.effects.iter_mut().zip(other.effects) {
            levels.merge(other);
        }
    }
}

/// A key for each used row's levels of all `effects`. It ignores the order of the effects and of their variables.
fn group_keys(effects: &[Vec<Keys>], block: &Block) -> Vec<u64> {
    let mut groups = vec![0_u64; block.len];
    for variables in effects {
        let mut levels = vec![0_u64; block.span.len()];
        for variable in variables {
            for (level, key) in levels.iter_mut().zip(variable.read(block.span.clone())) {
                *level = level.wrapping_add(key);
            }
        }
        for (i, group) in groups.iter_mut().enumerate() {
            *group = group.wrapping_add(mix(levels[block.row(i) - block.span.start]));
        }
    }
    groups
}

impl Pass for CountLevels {
    type Sums = Counted;

    fn run(&self, problem: &Problem, rows: &Local) -> Result<Counted> {
        let keys: Vec<Vec<Keys>> = self
            .effects
            .iter()
            .map(|effect| effect.iter().map(|variable| rows.frame.keys(variable)).collect())
            .collect();
        // This comes first, since it finds any missing value that the screen did not look for.
        let summary = summarise_in_groups(problem, rows, |block| Some(group_keys(&keys, block)))?;
        let count = rows.frame.rows;
        // Counts are exact, so here the tasks may depend on the threads.
        let tasks = (count / MIN_TASK_ROWS).min(rows.workers.threads);
        let levels_of = |variables: &Vec<Expr>| {
            let keys = rows.frame.combined_keys(variables);
            workers::reduce(0..count, tasks, &|span| Levels::of_rows(rows, &keys, span))
        };
        let cycles = CYCLES_PER_ROW * count as f64;
        let effects = rows.workers.run(cycles, || workers::map(&self.effects, levels_of).into_iter().collect())?;
        Ok(Counted { summary, effects })
    }
}
