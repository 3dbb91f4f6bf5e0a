//! The solver's passes, as they are for the conditional likelihood.

use super::Matching;
use super::builder::Shard;
use super::tiles::Arrangement;
use crate::design::{GramSums, Problem};
use crate::family::Link;
use crate::family::conditional::{Evaluator, Tile};
use crate::kernel::inspect::mix;
use crate::kernel::math::UNDERFLOW;
use crate::linalg::{Gram, Pattern, Square};
use crate::pass::cluster_sums::ClusterSums;
use crate::pass::clusters::ClusterScores;
use crate::pass::newton::{Cross, CrossSums, Newton, NewtonSums, Variances};
use crate::pass::probe::{Extent, Probe, Probed};
use crate::pass::{Sums, Task};
use crate::table::Keys;
use crate::workers::{self, Merge, Workers};
use crate::{Error, Result};

const MAX_TASKS: usize = 64;
/// Each task zeroes and merges a matrix of its own, so it must do this much work for each number in that.
const CYCLES_PER_SUM: f64 = 100.0;

/// Arranged sets, or a sample of them.
pub struct Answerer<'a> {
    pub problem: &'a Problem,
    pub matching: &'a Matching,
    pub arrangement: &'a Arrangement,
    pub shards: &'a [Shard],
    pub workers: &'a Workers<'a>,
}

impl Answerer<'_> {
    pub fn answer(&self, task: &Task) -> Result<Sums> {
        match task {
            Task::Newton(pass) if pass.penalty.is_none() => self.newton(pass).map(Sums::Newton),
            Task::Cross(Cross::Unit) => self.unit_products().map(Sums::Cross),
            Task::Cross(Cross::Scores { coefficients, unit, leverage: None }) => {
                self.score_products(coefficients, *unit).map(Sums::Cross)
            }
            Task::ClusterScores(pass) if pass.direction.is_none() => self.cluster_scores(pass).map(Sums::ClusterScores),
            Task::Probe(pass) => self.probe(pass).map(Sums::Probe),
            _ => Err(Error::malformed("matched sets have no such pass")),
        }
    }

    /// The number of columns with the replacements that follow them.
    fn width(&self) -> usize {
        self.problem.basis.sums_len(&self.problem.design)
    }

    /// Working coefficients with those of the replacements moved to the end, as the tiles number their columns.
    fn extended(&self, working: &[f64]) -> Vec<f64> {
        let mut extended = working.to_vec();
        for &(column, _) in &self.problem.basis.replaced {
            extended.push(working[column]);
            extended[column] = 0.0;
        }
        extended
    }

    /// Adds each shard to sums that start as `zero`, in an order that the data alone fixes.
    fn fold<T: Merge>(
        &self,
        zero: impl Fn() -> Result<T> + Sync,
        add: impl Fn(&Shard, &mut Evaluator, &mut T) -> Result<()> + Sync,
    ) -> Result<T> {
        let cycles: f64 = self.shards.iter().map(|shard| shard.cycles).sum();
        let tasks = ((cycles / (CYCLES_PER_SUM * self.width().pow(2) as f64)) as usize).clamp(1, MAX_TASKS);
        let task = |shards: std::ops::Range<usize>| {
            let mut sums = zero()?;
            let mut evaluator = Evaluator::default();
            for shard in &self.shards[shards] {
                self.workers.check()?;
                add(shard, &mut evaluator, &mut sums)?;
            }
            Ok(sums)
        };
        self.workers.run(cycles, || workers::reduce(0..self.shards.len(), tasks, &task))
    }

    fn newton(&self, pass: &Newton) -> Result<NewtonSums> {
        let coefficients = self.extended(&pass.coefficients);
        let zero = || Derivatives::zero(self.width());
        let sums = self.fold(zero, |shard, evaluator, sums| {
            for (tile, next) in self.arrangement.tiles(shard) {
                let totals = evaluator.evaluate(&tile, &coefficients, next, self.workers)?;
                sums.log_likelihood += totals.log_likelihood;
                sums.variance += totals.variance;
                for (place, &column) in tile.columns.iter().enumerate() {
                    sums.score[column] += evaluator.total_score(place);
                    add_row(&mut sums.information, column, tile.columns, evaluator.information(place));
                }
            }
            Ok(())
        })?;
        Ok(NewtonSums {
            log_likelihood: sums.log_likelihood,
            weight: sums.variance,
            score: sums.score,
            information: Some(GramSums::of_extended(self.problem, &sums.information)?),
            summary: None,
            weighted_columns: None,
            diagonal: None,
            variances: Variances::default(),
        })
    }

    /// The cross-products of the rows that `list` appends for each tile, in the tile's columns.
    fn products(&self, list: impl Fn(&Tile, &mut Evaluator, &mut Vec<f64>) -> Result<()> + Sync) -> Result<CrossSums> {
        let zero = || Gram::zeros(Pattern::dense(self.width()));
        let gram = self.fold(zero, |shard, evaluator, gram| {
            let mut rows = Vec::new();
            for (tile, _) in self.arrangement.tiles(shard).filter(|(tile, _)| !tile.columns.is_empty()) {
                rows.clear();
                list(&tile, evaluator, &mut rows)?;
                let products = Square::from_outer_products(tile.columns.len(), &rows, tile.columns.len())?;
                for (place, &column) in tile.columns.iter().enumerate() {
                    add_row(gram, column, tile.columns, &products.row(place)[..=place]);
                }
            }
            Ok(())
        })?;
        let rows = self.shards.iter().map(|shard| shard.rows).sum();
        Ok(CrossSums { gram: GramSums::of_extended(self.problem, &gram)?, rows })
    }

    /// Of each row less the last of its set. They are singular in the directions that no set can see.
    fn unit_products(&self) -> Result<CrossSums> {
        self.products(|tile, _, rows| {
            let last = tile.size() - 1;
            for set in 0..tile.sets {
                for row in 0..last {
                    let difference = |place| tile.get(set, row, place) - tile.get(set, last, place);
                    rows.extend((0..tile.columns.len()).map(difference));
                }
            }
            Ok(())
        })
    }

    /// Of the sets' scores, since sets and not rows are independent.
    fn score_products(&self, coefficients: &[f64], unit: f64) -> Result<CrossSums> {
        let coefficients = self.extended(coefficients);
        self.products(|tile, evaluator, rows| {
            evaluator.evaluate(tile, &coefficients, &[], self.workers)?;
            for set in 0..tile.sets {
                rows.extend((0..tile.columns.len()).map(|place| evaluator.scores(place)[set] / unit));
            }
            Ok(())
        })
    }

    fn cluster_scores(&self, pass: &ClusterScores) -> Result<ClusterSums> {
        let coefficients = self.extended(&pass.coefficients);
        let known = &self.matching.clusters;
        let place_of = |variable| known.iter().position(|cluster| cluster == variable);
        let variables: Option<Vec<usize>> = pass.variables.iter().map(place_of).collect();
        let variables = variables.ok_or_else(|| Error::malformed("the sets were arranged for other clusters"))?;
        let key_of = |keys: &[u64]| variables.iter().fold(0, |key: u64, &k| mix(key.wrapping_add(keys[k])));
        // The ids of combinations are their keys.
        let keys = Keys::Combinations(Vec::new());

        // Several tasks hold sums at once, and regrouping them takes a copy.
        let zero = || ClusterSums::new(pass.range, pass.budget / 8, self.problem.design.dense.len());
        let mut sums = self.fold(zero, |shard, evaluator, sums| {
            let mut sets = shard.cluster_keys.chunks(known.len());
            for (tile, next) in self.arrangement.tiles(shard) {
                evaluator.evaluate(&tile, &coefficients, next, self.workers)?;
                let ids: Vec<u64> = sets.by_ref().take(tile.sets).map(key_of).collect();
                sums.add(&ids, &keys, |table, targets| {
                    for (place, &column) in tile.columns.iter().enumerate() {
                        for (&target, &score) in targets.iter().zip(evaluator.scores(place)) {
                            table.add(target, column, score);
                        }
                    }
                    Ok(())
                })?;
            }
            Ok(())
        })?;
        let replaced: Vec<usize> = self.problem.basis.replaced.iter().map(|(column, _)| *column).collect();
        sums.settle(self.problem.design.size(), &replaced);
        sums.consolidate()?;
        Ok(sums)
    }

    /// A set's move is how far the step draws its rows apart. Its margin is its lowest event less its highest
    /// non-event.
    fn probe(&self, pass: &Probe) -> Result<Probed> {
        let coefficients = self.extended(&pass.coefficients);
        let step = self.extended(&pass.step);
        let zero = || Ok(Probed { moves: Extent::EMPTY, margins: Extent::EMPTY, perfect: false });
        self.fold(zero, |shard, _, sums| {
            for (tile, _) in self.arrangement.tiles(shard) {
                for set in 0..tile.sets {
                    probe_set(&tile, set, &coefficients, &step, sums);
                }
            }
            Ok(())
        })
    }
}

fn probe_set(tile: &Tile, set: usize, coefficients: &[f64], step: &[f64], sums: &mut Probed) {
    let product = |vector: &[f64], row: usize| -> f64 {
        tile.columns.iter().enumerate().map(|(place, &column)| vector[column] * tile.get(set, row, place)).sum()
    };
    let offset = |row: usize| if tile.has_offset { tile.get(set, row, tile.columns.len()) } else { 0.0 };

    // Among the non-events and among the events.
    let mut plain = [Extent::EMPTY; 2];
    let mut with_offset = [Extent::EMPTY; 2];
    for row in 0..tile.size() {
        let eta = product(coefficients, row);
        plain[usize::from(tile.is_event(row))].include(eta);
        with_offset[usize::from(tile.is_event(row))].include(eta + offset(row));
    }
    sums.margins.include(plain[1].low - plain[0].high);

    let mut moves = Extent::EMPTY;
    for row in 0..tile.size() {
        let eta = product(coefficients, row) + offset(row);
        let margin = if tile.is_event(row) { eta - with_offset[0].high } else { with_offset[1].low - eta };
        sums.perfect |= margin >= Link::Logit.certain_margin(true);
        let has_weight = -margin > UNDERFLOW;
        if has_weight {
            moves.include(product(step, row));
        }
    }
    sums.moves.include((moves.high - moves.low).max(0.0));
}

/// Adds to one row of a lower triangle, in some ascending `columns`.
fn add_row(gram: &mut Gram, row: usize, columns: &[usize], values: &[f64]) {
    let sums = &mut gram.values[row * gram.stride..];
    for (&column, value) in columns.iter().zip(values) {
        sums[column] += value;
    }
}

/// The log-likelihood and its derivatives, with the replacements as further columns.
struct Derivatives {
    log_likelihood: f64,
    variance: f64,
    score: Vec<f64>,
    information: Gram,
}

impl Derivatives {
    fn zero(width: usize) -> Result<Self> {
        Ok(Self {
            log_likelihood: 0.0,
            variance: 0.0,
            score: vec![0.0; width],
            information: Gram::zeros(Pattern::dense(width))?,
        })
    }
}

impl Merge for Derivatives {
    fn merge(&mut self, other: Self) {
        self.log_likelihood += other.log_likelihood;
        self.variance += other.variance;
        self.score.merge(other.score);
        self.information.merge(other.information);
    }
}
