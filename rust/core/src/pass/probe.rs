//! The passes that look for separation.

use std::sync::Arc;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::{Local, Pass, Plan};
use crate::Result;
use crate::design::{Directions, Problem};
use crate::kernel::inspect::range;
use crate::kernel::link::{Information, derivatives};
use crate::linalg::Sparse;
use crate::linalg::cone::Cone;
use crate::workers::{Merge, Workers};

fn plan() -> Plan {
    Plan { cycles: 4.0, ..Plan::default() }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Extent {
    pub low: f64,
    pub high: f64,
}

impl Extent {
    pub const EMPTY: Self = Self { low: f64::INFINITY, high: f64::NEG_INFINITY };

    #[inline]
    pub fn include(&mut self, x: f64) {
        *self = Self { low: if x < self.low { x } else { self.low }, high: if x > self.high { x } else { self.high } };
    }

    /// The largest absolute value, or zero if there were none.
    pub fn max_abs(self) -> f64 {
        self.high.max(-self.low).max(0.0)
    }
}

impl Merge for Extent {
    fn merge(&mut self, other: Self) {
        *self = Self { low: self.low.min(other.low), high: self.high.max(other.high) };
    }
}

/// What a step does to the rows.
#[derive(Serialize, Deserialize)]
pub struct Probe {
    pub coefficients: Vec<f64>,
    pub step: Vec<f64>,
    /// Whether to look at the margins.
    pub margin: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Probed {
    /// The changes in the linear predictor, on rows that have any weight.
    pub moves: Extent,
    /// How far the coefficients put each row on its own side, without the offset.
    pub margins: Extent,
    /// Whether they fit some row all but perfectly.
    pub perfect: bool,
}

impl Merge for Probed {
    fn merge(&mut self, other: Self) {
        self.moves.merge(other.moves);
        self.margins.merge(other.margins);
        self.perfect |= other.perfect;
    }
}

impl Pass for Probe {
    type Sums = Probed;

    fn run(&self, problem: &Problem, rows: &Local) -> Result<Probed> {
        let [coefficients, step] = [&self.coefficients, &self.step].map(|vector| problem.basis.combination(vector));
        let zero = || Ok(Probed { moves: Extent::EMPTY, margins: Extent::EMPTY, perfect: false });
        rows.fold(problem, plan(), zero, |block, [eta, score, weight, moved], sums| {
            block.product(&step, moved);
            let (low, high) = range(&moved[..block.len]);
            // The weights are needed only where they could excuse a new extreme.
            if !self.margin && sums.moves.low <= low && high <= sums.moves.high {
                return Ok(());
            }
            block.product(&coefficients, eta);
            for i in (0..block.len).filter(|_| self.margin) {
                sums.margins.include(block.margin(i, eta[i]));
            }
            block.add_offset(eta);
            sums.perfect |= self.margin && (0..block.len).any(|i| block.is_perfect(i, eta[i]));
            derivatives(problem.link, Information::Observed, eta, block.counts(), score, weight);
            for i in (0..block.len).filter(|&i| weight[i] > 0.0 || score[i] != 0.0) {
                sums.moves.include(moved[i]);
            }
            Ok(())
        })
    }
}

/// The rows that are excluded, as seen along some directions and signed by their outcomes.
#[derive(Serialize, Deserialize)]
pub struct Project(pub Arc<Directions>);

#[derive(Serialize, Deserialize)]
pub struct Projected {
    pub cone: Cone,
    /// The rows that are not excluded, and those that are but that no direction moves.
    pub kept: usize,
    pub unmoved: usize,
    /// Vectors that are known to be in the cone. Levels of a factor give the same few over and over.
    #[serde(skip)]
    seen: HashSet<Vec<(usize, u64)>>,
}

impl Projected {
    /// Beyond so many vectors, few are met twice.
    const MAX_SEEN: usize = 1 << 16;

    pub fn new(dimensions: usize) -> Self {
        Self { cone: Cone::new(dimensions, Vec::new()), kept: 0, unmoved: 0, seen: HashSet::default() }
    }

    /// Widens the cone to hold a vector of length one.
    pub fn insert(&mut self, unit: Sparse, workers: &Workers) -> Result<()> {
        if self.seen.len() > Self::MAX_SEEN || self.seen.insert(unit.bits()) {
            self.cone.insert(unit, workers)?;
        }
        Ok(())
    }
}

impl Merge for Projected {
    fn merge(&mut self, other: Self) {
        self.cone.merge(other.cone);
        self.kept += other.kept;
        self.unmoved += other.unmoved;
    }
}

impl Pass for Project {
    type Sums = Projected;

    fn run(&self, problem: &Problem, rows: &Local) -> Result<Projected> {
        let projector = self.0.projector(problem.design.size());
        let dimensions = self.0.vectors.len();
        let zero = || Ok(Projected::new(dimensions));
        rows.fold(problem, Plan { sums: 20 * dimensions * dimensions, ..plan() }, zero, |block, _, sums| {
            sums.kept += block.len - block.excluded.len();
            sums.unmoved += block.excluded.len();
            let mut counts = vec![[0.0; 2]; block.len];
            for &(i, success, failure) in &block.excluded {
                counts[i] = [success, failure];
            }
            let mut units = Vec::new();
            projector.for_each_moved(
                block,
                |i| counts[i] != [0.0; 2],
                |i, products| {
                    sums.unmoved -= 1;
                    let sides = counts[i].into_iter().zip([1.0, -1.0]).filter(|side| side.0 > 0.0);
                    units.extend(sides.map(|(_, sign)| products.divided(sign).normalised()));
                },
            );
            for unit in units {
                sums.insert(unit, rows.workers)?;
            }
            Ok(())
        })
    }
}

/// The range of each dense column at each outcome.
#[derive(Serialize, Deserialize)]
pub struct Ranges;

impl Merge for Vec<Vec<Extent>> {
    fn merge(&mut self, other: Self) {
        for (extent, other) in self.iter_mut().flatten().zip(other.into_iter().flatten()) {
            extent.merge(other);
        }
    }
}

impl Pass for Ranges {
    type Sums = Vec<Vec<Extent>>;

    fn run(&self, problem: &Problem, rows: &Local) -> Result<Self::Sums> {
        let response = problem.outcome.levels.as_ref();
        let outcomes = response.map_or(2, |response| response.levels.len());
        let zero = || Ok(vec![vec![Extent::EMPTY; outcomes]; problem.design.dense.len()]);
        rows.fold(problem, plan(), zero, |block, _, ranges| {
            let levels = response.and(block.levels.last());
            for (column, ranges) in ranges.iter_mut().enumerate() {
                for (side, counts) in [block.counts().failure, block.counts().success].into_iter().enumerate() {
                    for i in (0..block.len).filter(|&i| counts[i] > 0.0) {
                        ranges[levels.map_or(side, |levels| levels[i] as usize)].include(block.dense.raw(column)[i]);
                    }
                }
            }
            Ok(())
        })
    }
}
