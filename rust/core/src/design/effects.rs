//! Absorbed effects: factors that have a coefficient for each level but no columns.
//!
//! The levels of all the effects are numbered together, one effect after another. The effect with the most levels comes
//! last, and its levels are called *groups*.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Block;
use crate::kernel::padded;
use crate::linalg::modular;
use crate::table::{Frame, LevelFinder, LevelIndex, NO_LEVEL};
use crate::{Error, Result};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Effect {
    pub index: LevelIndex,
    /// The number of its first level.
    pub first: usize,
    /// Its place in the formula.
    pub place: usize,
}

impl Effect {
    pub fn levels(&self) -> Range<usize> {
        self.first..self.first + self.index.count()
    }
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Effects(pub Vec<Effect>);

impl Effects {
    /// From one or more factors in the order of the formula.
    pub fn new(factors: Vec<LevelIndex>) -> Self {
        let mut effects: Vec<Effect> =
            factors.into_iter().enumerate().map(|(place, index)| Effect { index, first: 0, place }).collect();
        effects.sort_by_key(|effect| effect.index.count());
        for k in 1..effects.len() {
            effects[k].first = effects[k - 1].levels().end;
        }
        Self(effects)
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn groups(&self) -> Range<usize> {
        self.0[self.count() - 1].levels()
    }

    /// The number of levels in all.
    pub fn levels(&self) -> usize {
        self.groups().end
    }

    pub fn finders<'a>(&'a self, frame: &'a Frame) -> Vec<LevelFinder<'a>> {
        self.0.iter().map(|effect| effect.index.finder(frame)).collect()
    }

    /// Appends the level of each of the `rows` in each effect, one row after another. An unknown one is [`NO_LEVEL`].
    pub fn push_levels(&self, finders: &[LevelFinder], rows: Range<usize>, levels: &mut Vec<u32>) {
        let count = self.count();
        let start = levels.len();
        levels.resize(start + rows.len() * count, NO_LEVEL);
        for (k, (effect, finder)) in self.0.iter().zip(finders).enumerate() {
            for (row_levels, level) in levels[start..].chunks_exact_mut(count).zip(finder.find(rows.clone())) {
                row_levels[k] = level.saturating_add(effect.first as u32);
            }
        }
    }
}

/// The levels of two effects, split into parts between which no row has a finite prediction.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Partition {
    pub round: u32,
    pub pair: [usize; 2],
    /// The part of each level.
    pub parts: Vec<u32>,
    /// Ascending. With `[a, b]`, a row whose first level is in `a` and whose second is in `b` is a certain success, and
    /// a row with them the other way round a certain failure.
    pub edges: Vec<[u32; 2]>,
}

/// Which rows the effects alone predict perfectly. They are found in rounds, and an earlier round's effects run off
/// faster than a later one's.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct EffectLimits {
    /// For each level, the round in which it was left with successes only, minus that for failures, or else zero.
    pub one_sided: Vec<i32>,
    /// By ascending round.
    pub partitions: Vec<Partition>,
    /// By ascending round, a residue for each level. They add up to zero in just those combinations of levels that the
    /// rows left by then identify. There are none if the partitions show as much.
    pub null_vectors: Vec<(u32, Vec<u64>)>,
}

impl EffectLimits {
    /// The linear predictor of a row with these levels: zero if it is finite, and NaN if the data leaves it open.
    #[inline]
    pub fn limit(&self, levels: &[u32]) -> f64 {
        self.limit_before(u32::MAX, levels)
    }

    /// The same by the rounds before this one.
    #[inline]
    fn limit_before(&self, round: u32, levels: &[u32]) -> f64 {
        let mut limit = 0.0;
        let mut earliest = round;
        for &level in levels {
            let side = self.one_sided[level as usize];
            if side == 0 || side.unsigned_abs() > earliest {
                continue;
            }
            let level_limit = f64::INFINITY.copysign(side.into());
            limit = if side.unsigned_abs() == earliest { limit + level_limit } else { level_limit };
            earliest = side.unsigned_abs();
        }
        for (round, residues) in &self.null_vectors {
            if *round < earliest && modular::sum(levels.iter().map(|&level| residues[level as usize])) != 0 {
                limit = f64::NAN;
                earliest = *round;
            }
        }
        for partition in self.partitions.iter().take_while(|partition| partition.round < earliest) {
            let [first, second] = partition.pair.map(|effect| partition.parts[levels[effect] as usize]);
            if first == second {
                continue;
            }
            let has = |edge: [u32; 2]| partition.edges.binary_search(&edge).is_ok();
            return match (has([first, second]), has([second, first])) {
                (true, _) => f64::INFINITY,
                (_, true) => f64::NEG_INFINITY,
                _ => f64::NAN,
            };
        }
        limit
    }
}

/// A linear function of a row: of its slopes' columns, and of its levels' dummies.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Direction {
    pub slopes: Vec<f64>,
    pub levels: Vec<f64>,
}

impl Direction {
    /// A separating direction is scaled so that it moves the separated rows by more than this, and no others.
    pub const SEPARATING_MOVE: f64 = 1.0;
    /// A direction of aliased columns moves a row that it does move by about one, and the others by 1e-9 or less.
    const INESTIMABLE_MOVE: f64 = 1e-5;

    #[inline]
    pub fn of_levels(&self, levels: &[u32]) -> f64 {
        levels.iter().map(|&level| self.levels[level as usize]).sum()
    }
}

/// What a fit's effects add to the linear predictor.
#[derive(Debug, Serialize, Deserialize)]
pub struct FittedEffects {
    pub effects: Arc<Effects>,
    /// Of each level. NaN if all its rows were dropped.
    pub values: Vec<f64>,
    pub limits: EffectLimits,
    /// Separating directions that need a slope or three effects, each with its round. Slopes are by storage column.
    pub separating: Vec<(u32, Direction)>,
    /// If columns of factors are aliased, a direction that moves just those rows whose prediction needs one of them.
    pub inestimable: Option<Direction>,
}

impl FittedEffects {
    /// The values of the effect at this `place` in the formula, with infinities for the levels that have one outcome.
    pub fn limiting_values(&self, place: usize) -> Vec<f64> {
        let levels = self.effects.0.iter().filter(|effect| effect.place == place).flat_map(Effect::levels);
        let value = |level: usize| match self.limits.one_sided[level] {
            0 => self.values[level],
            side => f64::INFINITY.copysign(side.into()),
        };
        levels.map(value).collect()
    }
}

impl Block<'_> {
    /// Finds the used rows' levels of the effects. False if some had to be left out, and the others must be read again.
    pub(super) fn read_effect_levels(&mut self) -> Result<bool> {
        let Some(fitted) = &self.problem().design.effects else { return Ok(true) };
        let count = fitted.effects.count();
        self.effect_levels.clear();
        fitted.effects.push_levels(&self.reader.effect_finders, self.span.clone(), &mut self.effect_levels);
        for (i, &kept) in self.kept.iter().enumerate() {
            self.effect_levels.copy_within(kept as usize * count..(kept as usize + 1) * count, i * count);
        }
        self.effect_levels.truncate(self.len * count);
        let Some(unseen) = self.effect_levels.iter().position(|&level| level == NO_LEVEL) else { return Ok(true) };
        if !self.reader.lenient {
            let row = self.row(unseen / count);
            let keys = &self.reader.effect_finders[unseen % count].keys;
            self.reader.frame.check_keys(keys, row..row + 1)?;
            let mut labels = Vec::new();
            keys.push_labels(row, &mut labels);
            self.refuse(Error::UnseenEffect { effect: fitted.effects.0[unseen % count].place, labels, row })?;
        }
        let mut keep = vec![0; self.span.len().div_ceil(64)];
        for (i, levels) in self.effect_levels.chunks(count).enumerate() {
            let place = self.row(i) - self.span.start;
            keep[place / 64] |= u64::from(!levels.contains(&NO_LEVEL)) << (place % 64);
        }
        self.keep = keep;
        Ok(false)
    }

    /// Adds `value` to the `sums` of row `i`'s levels, if there are effects.
    #[inline]
    pub fn add_to_levels(&self, i: usize, value: f64, sums: &mut [f64]) {
        let count = self.reader.effect_finders.len();
        for &level in &self.effect_levels[i * count..][..count] {
            sums[level as usize] += value;
        }
    }

    /// Adds up each row's effects. That is infinite for a row that the fit predicts perfectly, and NaN for one that it
    /// cannot estimate.
    pub(super) fn sum_effects(&mut self) {
        let Some(fitted) = &self.problem().design.effects else { return };
        let rows = || self.effect_levels.chunks(fitted.effects.count());
        let mut sums = vec![0.0; padded(self.len)];
        for (sum, levels) in sums.iter_mut().zip(rows()) {
            *sum = fitted.limits.limit(levels);
            if *sum == 0.0 {
                *sum = levels.iter().map(|&level| fitted.values[level as usize]).sum();
            }
        }
        let moves = |direction: &Direction| {
            let mut moves = vec![0.0; padded(self.len)];
            self.centred_product(&direction.slopes, &mut moves);
            for (moved, levels) in moves.iter_mut().zip(rows()) {
                *moved += direction.of_levels(levels);
            }
            moves
        };
        if let Some(direction) = &fitted.inestimable {
            for (sum, moved) in sums[..self.len].iter_mut().zip(moves(direction)) {
                if sum.is_finite() && moved.abs() > Direction::INESTIMABLE_MOVE {
                    *sum = f64::NAN;
                }
            }
        }
        for (round, direction) in fitted.separating.iter().rev() {
            for ((sum, moved), levels) in sums.iter_mut().zip(moves(direction)).zip(rows()) {
                if moved.abs() > Direction::SEPARATING_MOVE && fitted.limits.limit_before(*round, levels) == 0.0 {
                    *sum = f64::INFINITY.copysign(moved);
                }
            }
        }
        self.effects = sums;
    }
}
