//! Facts about the design that no coefficient affects: totals, ranges, one-sided columns and a fingerprint.

pub mod overlaps;

use std::mem::take;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use super::binary::BinaryColumns;
use super::level_summary::LevelSummary;
use super::placed::add_placed_hashes;
use super::probe::Extent;
use super::{Local, Pass, Plan};
use crate::Result;
use crate::design::{Block, Design, Problem, Stack};
use crate::family::binary::Totals;
use crate::family::{Link, levels};
use crate::kernel::combine::combine_watched;
use crate::kernel::dense::sum;
use crate::kernel::inspect::{self, folded};
use crate::kernel::link::Counts;
use crate::kernel::sparse::for_each_entry;
use crate::kernel::watch::{Digest, Watch};
use crate::workers::Merge;

const EXPONENT_BITS: u64 = 0x7ff << 52;
const MAX_MIDDLES: usize = 128;

/// Which ways the rows push a column's coefficient.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Support {
    /// The column is zero.
    Empty,
    /// The coefficient has no finite optimum, as for a level with one outcome.
    OneSided,
    TwoSided,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct DataSummary {
    pub rows: usize,
    /// The rows, each counted by its frequency.
    pub frequencies: f64,
    /// The sum of frequency times sampling weight, and its least term.
    pub weight: f64,
    pub least_weight: f64,
    pub successes: f64,
    pub failures: f64,
    /// In place of those, for a response with several levels.
    pub levels: LevelSummary,
    /// The log-likelihood of the saturated model, and the binomial coefficients that no log-likelihood here includes.
    pub saturated: f64,
    pub binomial: f64,
    /// Whether any row has several trials.
    pub grouped: bool,
    /// For each dense column, uncentred.
    digests: Vec<Digest>,
    /// For each other column, the range of its raw entries among the failures and among the successes.
    extents: Vec<[Extent; 2]>,
    /// The most entries in a sparse row.
    pub longest: usize,
    /// Hashes that ignore the rows' order: of whole rows, of the outcomes, and of each factor with the outcomes.
    pub fingerprint: u64,
    pub outcome_hash: u64,
    pub factor_hashes: Vec<u64>,
    pub binary: BinaryColumns,
    /// If the design is anonymous, a hash of each column's values with their rows' places.
    pub placed_hashes: Vec<u64>,
    /// From some blocks, a middling value of each dense column and of each block of cells.
    middles: Vec<Vec<f64>>,
    #[serde(skip)]
    room: Vec<u64>,
}

impl DataSummary {
    pub fn zero(problem: &Problem) -> Self {
        let design = &problem.design;
        Self {
            least_weight: f64::INFINITY,
            digests: vec![Digest::EMPTY; design.dense.len()],
            extents: vec![[Extent::EMPTY; 2]; design.size() - design.dense.len()],
            factor_hashes: vec![0; design.factors.len()],
            levels: LevelSummary::zero(problem),
            ..Self::default()
        }
    }

    /// Turns the summary of a base problem into that of the stacked one. No column is one-sided there, since
    /// [`LevelSummary`] tells that by margin.
    pub fn stacked(mut self, stack: &Stack) -> Self {
        let dense = self.digests.len();
        let sources = stack.sources.iter();
        self.digests = sources.clone().filter_map(|&source| self.digests.get(source).cloned()).collect();
        self.extents = sources.filter_map(|source| Some([self.extents[source.checked_sub(dense)?][0]; 2])).collect();
        self.longest *= stack.equations();
        self.outcome_hash = self.outcome_hash.wrapping_add(self.factor_hashes.pop().unwrap_or(0));
        self
    }

    pub fn has_every_outcome(&self) -> bool {
        match &self.levels.totals[..] {
            [] => self.successes > 0.0 && self.failures > 0.0,
            totals => !totals.contains(&0.0),
        }
    }

    /// The log-likelihood of the null model without an offset.
    pub fn null_log_likelihood(&self, link: Link, has_constant: bool) -> f64 {
        match &self.levels.totals[..] {
            [] => self.totals().null_log_likelihood(link, has_constant),
            totals => levels::null_log_likelihood(totals, has_constant),
        }
    }

    /// Forgets the rows of a model of two outcomes, and keeps the memory.
    pub fn renew(&mut self) {
        self.digests.fill(Digest::EMPTY);
        self.extents.fill([Extent::EMPTY; 2]);
        self.factor_hashes.fill(0);
        *self = Self {
            digests: take(&mut self.digests),
            extents: take(&mut self.extents),
            factor_hashes: take(&mut self.factor_hashes),
            room: take(&mut self.room),
            least_weight: f64::INFINITY,
            ..Self::default()
        };
    }

    /// A rough median of each dense column and of each block of cells. One wild value would ruin a mean.
    pub fn medians(&self, design: &Design) -> Vec<f64> {
        let of = |j| median(&mut self.middles.iter().map(|middles: &Vec<f64>| middles[j]).collect::<Vec<_>>());
        (0..design.base().dense.len() + design.base().cells.len()).map(of).collect()
    }

    /// The range of a column's raw entries.
    pub fn extent(&self, column: usize) -> Extent {
        let Some(other) = column.checked_sub(self.digests.len()) else {
            let (low, high, _) = self.digests[column].total();
            return Extent { low, high };
        };
        let [mut extent, successes] = self.extents[other];
        extent.merge(successes);
        extent
    }

    /// The greatest distance of a column's entries from `centre`.
    pub fn max_abs(&self, column: usize, centre: f64) -> f64 {
        let Extent { low, high } = self.extent(column);
        Extent { low: low - centre, high: high - centre }.max_abs()
    }

    /// A hash of each dense column together with the outcomes.
    pub fn dense_hashes(&self) -> impl Iterator<Item = u64> {
        self.digests.iter().map(|digest| digest.total().2)
    }

    pub fn totals(&self) -> Totals {
        Totals { successes: self.successes, failures: self.failures }
    }

    /// Which ways the rows push a column's raw coefficient. A dense column is not looked at, and counts as two-sided.
    pub fn support(&self, column: usize) -> Support {
        let Some(other) = column.checked_sub(self.digests.len()) else { return Support::TwoSided };
        let [failures, successes] = self.extents[other];
        let up = successes.high > 0.0 || failures.low < 0.0;
        let down = successes.low < 0.0 || failures.high > 0.0;
        match (up, down) {
            (true, true) => Support::TwoSided,
            (false, false) => Support::Empty,
            _ => Support::OneSided,
        }
    }

    /// `level_keys` comes from [`level_keys`], and `product` is scratch.
    pub fn add(&mut self, block: &Block, level_keys: &[Vec<u64>], product: &mut [f64]) {
        combine_watched(&block.dense, &block.dense.shifts, product, &mut self.open(block));
        self.close(block, level_keys);
    }

    /// The same for rows that each have the key of a group.
    fn add_in_groups(&mut self, block: &Block, level_keys: &[Vec<u64>], product: &mut [f64], groups: &[u64]) {
        self.open(block);
        let (keys, hashes) = self.room.split_at_mut(block.len);
        for (key, &group) in keys.iter_mut().zip(groups) {
            *key = inspect::mix(folded(*key, group));
        }
        self.outcome_hash = self.outcome_hash.wrapping_add(inspect::sum_mixed(keys));
        let mut watch = Watch { keys, hashes, digests: &mut self.digests };
        combine_watched(&block.dense, &block.dense.shifts, product, &mut watch);
        self.close(block, level_keys);
    }

    /// Begins [`Self::add`], for a pass that has a product of its own for this to watch.
    pub fn open<'a>(&'a mut self, block: &Block) -> Watch<'a> {
        self.add_totals(block);
        self.binary.add(block);
        self.levels.add(block);
        let Counts { success, failure, .. } = block.counts();
        self.room.resize(2 * block.len, 0);
        let (keys, hashes) = self.room.split_at_mut(block.len);
        inspect::keys(success, failure, keys);
        self.levels.mix_into(block, keys);
        hashes.copy_from_slice(keys);
        if let Some(offset) = block.offset() {
            fold(hashes, offset);
        }
        self.outcome_hash = self.outcome_hash.wrapping_add(inspect::sum_mixed(hashes));
        Watch { keys, hashes, digests: &mut self.digests }
    }

    /// Ends it.
    pub fn close(&mut self, block: &Block, level_keys: &[Vec<u64>]) {
        let mut room = take(&mut self.room);
        let (keys, hashes) = room.split_at_mut(block.len);
        for ((levels, table), sum) in block.levels.iter().zip(level_keys).zip(&mut self.factor_hashes) {
            *sum = sum.wrapping_add(inspect::digest_levels(levels, table, keys, hashes));
        }
        for cells in &block.cells {
            fold(hashes, &cells.raw);
        }
        self.add_sparse(block, hashes);
        self.fingerprint = self.fingerprint.wrapping_add(inspect::sum_mixed(hashes));
        self.room = room;
        if block.problem().design.anonymous {
            add_placed_hashes(block, &mut self.placed_hashes);
        }
        if !block.cells.is_empty() {
            self.add_cells(block);
        }
    }

    fn add_cells(&mut self, block: &Block) {
        let Counts { success, failure, .. } = block.counts();
        let first = self.digests.len();
        let mut both = false;
        let side = |(success, failure): (&f64, &f64)| (both |= success * failure > 0.0, u8::from(*success > 0.0)).1;
        let sides: Vec<u8> = success.iter().zip(failure).map(side).collect();
        for cells in &block.cells {
            let extents = &mut self.extents[..];
            let places =
                cells.columns.iter().zip(&sides).map(|(&column, &side)| (column as usize - first, usize::from(side)));
            if cells.values().is_some() {
                for ((other, side), &x) in places.zip(&*cells.raw) {
                    extents[other][side].include(x);
                }
            } else {
                for (other, side) in places {
                    extents[other][side] = Extent { low: 1.0, high: 1.0 };
                }
            }
            for i in (0..if both { block.len } else { 0 }).filter(|&i| success[i] * failure[i] > 0.0) {
                extents[cells.columns[i] as usize - first][0].include(cells.raw.get(i).copied().unwrap_or(1.0));
            }
        }
    }

    /// Adds the sparse entries, and folds them into their rows' hashes.
    fn add_sparse(&mut self, block: &Block, hashes: &mut [u64]) {
        let Counts { success, failure, .. } = block.counts();
        let extents = &mut self.extents[..block.problem().design.sparse];
        for (i, (hash, row)) in hashes.iter_mut().zip(block.sparse.rows()).enumerate() {
            let side = usize::from(success[i] > 0.0);
            let mut row_hash = *hash;
            for_each_entry(row, |j, x| {
                extents[j][side].include(x);
                row_hash = if x == 0.0 { row_hash } else { folded(row_hash, x.to_bits() ^ j as u64) };
            });
            if success[i] * failure[i] > 0.0 {
                for_each_entry(row, |j, x| extents[j][0].include(x));
            }
            *hash = row_hash;
            self.longest = self.longest.max(row.0.len());
        }
    }

    pub(super) fn add_totals(&mut self, block: &Block) {
        let Counts { success, failure, .. } = block.counts();
        let weights = block.weights();
        let outcome = &block.problem().outcome;
        let weighted = outcome.frequency.is_some() || outcome.sampling.is_some();
        self.rows += block.len;
        self.frequencies += if outcome.frequency.is_some() { sum(block.frequencies()) } else { block.len as f64 };
        self.weight += if weighted { sum(weights) } else { block.len as f64 };
        self.successes += sum(success);
        self.failures += sum(failure);
        self.least_weight = self.least_weight.min(if weighted { inspect::range(&weights[..block.len]).0 } else { 1.0 });
        for i in 0..if outcome.trials.is_some() { block.len } else { 0 } {
            let [y, rest] = [success[i], failure[i]].map(|count| (count / weights[i] + 0.5) as usize);
            let (saturated, binomial) = binomial_terms(y, rest);
            self.saturated += weights[i] * saturated;
            self.binomial += weights[i] * binomial;
            self.grouped |= y + rest > 1;
        }
    }

    fn add_middles(&mut self, block: &Block) {
        let middle = |values: &[f64]| middle(&values[..block.len]);
        let dense = (0..self.digests.len()).map(|j| middle(block.dense.raw(j)));
        self.middles.push(
            dense.chain(block.cells.iter().map(|cells| cells.values().map_or(0.0, |_| middle(&cells.raw)))).collect(),
        );
    }
}

/// Folds a value into each row's hash.
fn fold(hashes: &mut [u64], values: &[f64]) {
    for (hash, x) in hashes.iter_mut().zip(values) {
        *hash = folded(*hash, (x + 0.0).to_bits());
    }
}

/// A middling value to centre a column on: the median of nine of its `values`, rounded to a multiple of a power of two
/// near half their median absolute deviation. Centres are saved with a model, so one must not be a row's own value.
pub fn middle(values: &[f64]) -> f64 {
    let sample: [f64; 9] = std::array::from_fn(|k| values[(2 * k + 1) * values.len() / 18]);
    let centre = median_of_nine(sample);
    let spread = median_of_nine(sample.map(|x| (x - centre).abs()));
    let grid = f64::from_bits((spread / 2.0).to_bits() & EXPONENT_BITS);
    let rounded = (centre / grid).round() * grid;
    // With no spread, most of the rows share the value.
    if rounded.is_finite() { rounded } else { centre }
}

/// With each triple in order, it is the median of the greatest low, the median middle and the least high. That takes no
/// branch, and a fit of ten rows needs two for each column.
fn median_of_nine(values: [f64; 9]) -> f64 {
    let ordered = |a: f64, b: f64| (if a < b { a } else { b }, if a > b { a } else { b });
    let sorted = |[a, b, c]: [f64; 3]| {
        let (a, b) = ordered(a, b);
        let (b, high) = ordered(b, c);
        let (low, middle) = ordered(a, b);
        [low, middle, high]
    };
    let triple = |first: usize| sorted([values[first], values[first + 1], values[first + 2]]);
    let triples = [triple(0), triple(3), triple(6)];
    let of_rank = |rank: usize| sorted([triples[0][rank], triples[1][rank], triples[2][rank]]);
    sorted([of_rank(0)[2], of_rank(1)[1], of_rank(2)[0]])[1]
}

fn median(values: &mut [f64]) -> f64 {
    if values.is_empty() { 0.0 } else { *values.select_nth_unstable_by(values.len() / 2, f64::total_cmp).1 }
}

/// The saturated log-likelihood of `a` successes and `b` failures, and the logarithm of their binomial coefficient.
fn binomial_terms(a: usize, b: usize) -> (f64, f64) {
    let ln_factorial = |k: f64| libm::lgamma(k + 1.0);
    static SMALL: LazyLock<Vec<(f64, f64)>> =
        LazyLock::new(|| (0..1024).map(f64::from).map(|k| (k * k.max(1.0).ln(), libm::lgamma(k + 1.0))).collect());
    if let Some(all) = SMALL.get(a + b) {
        return (SMALL[a].0 + SMALL[b].0 - all.0, all.1 - SMALL[a].1 - SMALL[b].1);
    }
    let few = a.min(b) as f64;
    let many = a.max(b) as f64;
    let share = few / (few + many);
    let saturated = if few == 0.0 { 0.0 } else { few * share.ln() + many * (-share).ln_1p() };
    // Stirling's series for the two large factorials, whose leading terms would otherwise cancel.
    let correction = |k: f64| (1.0 - 1.0 / (30.0 * k * k)) / (12.0 * k);
    let falling =
        few * ((few + many).ln() - 1.0) - (many + 0.5) * (-share).ln_1p() + correction(few + many) - correction(many);
    (saturated, falling - ln_factorial(few))
}

pub fn level_keys(problem: &Problem) -> Vec<Vec<u64>> {
    problem.design.factors.iter().map(|factor| factor.levels.iter().map(|label| label.key()).collect()).collect()
}

impl Merge for DataSummary {
    fn merge(&mut self, other: Self) {
        self.rows += other.rows;
        self.frequencies += other.frequencies;
        self.weight += other.weight;
        self.least_weight = self.least_weight.min(other.least_weight);
        self.successes += other.successes;
        self.failures += other.failures;
        self.saturated += other.saturated;
        self.binomial += other.binomial;
        self.grouped |= other.grouped;
        self.binary.merge(other.binary);
        self.levels.merge(other.levels);
        for (digest, other) in self.digests.iter_mut().zip(other.digests) {
            digest.add(other);
        }
        for (extent, other) in self.extents.iter_mut().flatten().zip(other.extents.into_iter().flatten()) {
            extent.merge(other);
        }
        self.longest = self.longest.max(other.longest);
        self.fingerprint = self.fingerprint.wrapping_add(other.fingerprint);
        self.outcome_hash = self.outcome_hash.wrapping_add(other.outcome_hash);
        self.placed_hashes.resize(self.placed_hashes.len().max(other.placed_hashes.len()), 0);
        for (hash, other) in self.placed_hashes.iter_mut().zip(other.placed_hashes) {
            *hash = hash.wrapping_add(other);
        }
        for (hash, other) in self.factor_hashes.iter_mut().zip(other.factor_hashes) {
            *hash = hash.wrapping_add(other);
        }
        self.middles.extend(other.middles);
        if self.middles.len() > MAX_MIDDLES {
            self.middles = take(&mut self.middles).into_iter().step_by(2).collect();
        }
    }
}

/// Takes a data summary, with medians.
#[derive(Serialize, Deserialize)]
pub struct Summarise;

impl Pass for Summarise {
    type Sums = DataSummary;

    fn run(&self, problem: &Problem, rows: &Local) -> Result<DataSummary> {
        summarise_in_groups(problem, rows, |_| None)
    }
}

/// The same where `groups` may give a key for each row of a block. The hashes of the outcomes and of each column then
/// take in the rows' groups. That of whole rows does not, so any pass can check it.
pub fn summarise_in_groups(
    problem: &Problem,
    rows: &Local,
    groups: impl Fn(&Block) -> Option<Vec<u64>> + Sync,
) -> Result<DataSummary> {
    let keys = level_keys(problem);
    let plan = Plan { summary: true, ..Plan::default() };
    let zero = || Ok(DataSummary::zero(problem));
    rows.fold(problem, plan, zero, |block, [product, ..], summary| {
        match groups(block) {
            Some(groups) => summary.add_in_groups(block, &keys, product, &groups),
            None => summary.add(block, &keys, product),
        }
        if summary.middles.len() < MAX_MIDDLES / 8 {
            summary.add_middles(block);
        }
        block.check()
    })
}
