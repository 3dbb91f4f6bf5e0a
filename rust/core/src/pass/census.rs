//! Facts about the design that no coefficient affects: totals, ranges, one-sided columns and a fingerprint.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use super::probe::Extent;
use super::{Local, Pass, Plan};
use crate::Result;
use crate::design::{Block, Design, Problem};
use crate::kernel::dense::dot;
use crate::kernel::inspect::{self, Digest};
use crate::kernel::link::Counts;
use crate::workers::Merge;

/// Bits of [`Census::pulls`]: some row's likelihood rises as the coefficient rises, or as it falls.
pub const UP: u8 = 1;
pub const DOWN: u8 = 2;
const MOST_MIDDLES: usize = 128;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Census {
    pub rows: usize,
    /// The rows, each counted by its frequency.
    pub copies: f64,
    /// The sum of frequency times sampling weight, and its least term.
    pub weight: f64,
    pub least_weight: f64,
    pub successes: f64,
    pub failures: f64,
    /// The log-likelihood of the saturated model, and the binomial coefficients that no log-likelihood here includes.
    pub saturated: f64,
    pub binomial: f64,
    /// Whether any row has several trials.
    pub grouped: bool,
    /// For each dense column, uncentred.
    pub digests: Vec<Digest>,
    /// For each other slot: the range of its entries, and the ways that its rows pull it.
    extents: Vec<Extent>,
    pub pulls: Vec<u8>,
    /// Hashes that ignore the rows' order: of whole rows, of the outcomes, and of each factor with the outcomes.
    pub fingerprint: u64,
    pub outcome_hash: u64,
    pub factor_hashes: Vec<u64>,
    /// From some blocks, a middling value of each dense column and of each block of cells.
    middles: Vec<Vec<f64>>,
}

impl Census {
    pub fn zero(problem: &Problem) -> Self {
        let design = &problem.design;
        Self {
            rows: 0,
            copies: 0.0,
            weight: 0.0,
            least_weight: f64::INFINITY,
            successes: 0.0,
            failures: 0.0,
            saturated: 0.0,
            binomial: 0.0,
            grouped: false,
            digests: vec![Digest::EMPTY; design.dense.len()],
            extents: vec![Extent::EMPTY; design.size()],
            pulls: vec![0; design.size()],
            fingerprint: 0,
            outcome_hash: 0,
            factor_hashes: vec![0; design.factors.len()],
            middles: Vec::new(),
        }
    }

    /// A rough median of each dense column and of each block of cells. One wild value would ruin a mean.
    pub fn medians(&self, design: &Design) -> Vec<f64> {
        let of = |j| median(&mut self.middles.iter().map(|middles: &Vec<f64>| middles[j]).collect::<Vec<_>>());
        (0..design.dense.len() + design.cells.len()).map(of).collect()
    }

    /// The greatest distance of a slot's entries from `centre`.
    pub fn reach(&self, slot: usize, centre: f64) -> f64 {
        let Extent { low, high } =
            self.digests.get(slot).map_or(self.extents[slot], |own| Extent { low: own.low, high: own.high });
        Extent { low: low - centre, high: high - centre }.reach()
    }

    /// Adds a block that has not been centred. `level_keys` comes from [`level_keys`].
    pub fn add(&mut self, block: &Block, level_keys: &[Vec<u64>]) {
        self.add_totals(block);
        let Counts { success, failure } = block.counts();
        let mut keys = vec![0; block.len];
        inspect::keys(success, failure, &mut keys);
        let mut hashes = keys.clone();
        let fold = |hashes: &mut [u64], values: &[f64]| {
            hashes
                .iter_mut()
                .zip(values)
                .for_each(|(hash, x)| *hash = hash.rotate_left(7).wrapping_add((x + 0.0).to_bits()));
        };
        block.offset().into_iter().for_each(|offset| fold(&mut hashes, offset));
        self.outcome_hash = self.outcome_hash.wrapping_add(inspect::sum_mixed(&hashes));
        inspect::digest(&block.dense, &keys, &mut hashes, &mut self.digests);
        for ((levels, table), sum) in block.levels.iter().zip(level_keys).zip(&mut self.factor_hashes) {
            for ((&level, key), hash) in levels.iter().zip(&keys).zip(&mut hashes) {
                *sum = sum.wrapping_add(table[level as usize] ^ key);
                *hash = hash.rotate_left(7).wrapping_add(table[level as usize]);
            }
        }
        if self.digests.len() < self.pulls.len() {
            self.add_entries(block, &mut hashes);
        }
        self.fingerprint = self.fingerprint.wrapping_add(inspect::sum_mixed(&hashes));
    }

    fn add_entries(&mut self, block: &Block, hashes: &mut [u64]) {
        let Counts { success, failure } = block.counts();
        for (i, hash) in hashes.iter_mut().enumerate() {
            let (up, down) = (u8::from(success[i] > 0.0), u8::from(failure[i] > 0.0));
            let (positive, negative) = (up * UP + down * DOWN, up * DOWN + down * UP);
            block.for_each_entry(i, |slot, x| {
                let pulls = (u8::from(x > 0.0) * positive) | (u8::from(x < 0.0) * negative);
                if pulls & !self.pulls[slot] != 0 {
                    self.pulls[slot] |= pulls;
                }
                self.extents[slot].include(x);
                *hash = hash.wrapping_add((x + 0.0).to_bits().rotate_left(32).wrapping_mul(2 * slot as u64 + 1));
            });
        }
    }

    fn add_totals(&mut self, block: &Block) {
        static ONES: [f64; 256] = [1.0; 256];
        let sum = |values: &[f64]| {
            values[..block.len].chunks(ONES.len()).map(|part| dot(part, &ONES[..part.len()])).sum::<f64>()
        };
        let (Counts { success, failure }, weights, outcome) =
            (block.counts(), block.weights(), &block.problem().outcome);
        self.rows += block.len;
        self.copies += sum(block.copies());
        self.weight += sum(weights);
        self.successes += sum(success);
        self.failures += sum(failure);
        let weighted = if outcome.frequency.is_some() || outcome.sampling.is_some() { block.len } else { 1 };
        self.least_weight =
            weights[..weighted].iter().fold(self.least_weight, |least, &w| if w < least { w } else { least });
        for i in 0..if outcome.trials.is_some() { block.len } else { 0 } {
            let [y, rest] = [success[i], failure[i]].map(|count| (count / weights[i] + 0.5) as usize);
            let (saturated, binomial) = binomial_terms(y, rest);
            self.saturated += weights[i] * saturated;
            self.binomial += weights[i] * binomial;
            self.grouped |= y + rest > 1;
        }
    }

    fn add_middles(&mut self, block: &Block) {
        let middle =
            |values: &[f64]| median(&mut std::array::from_fn::<_, 9, _>(|k| values[(2 * k + 1) * block.len / 18]));
        let dense = (0..self.digests.len()).map(|j| middle(block.dense.column(j)));
        self.middles
            .push(dense.chain(block.cells.iter().map(|cells| cells.values.as_deref().map_or(0.0, middle))).collect());
    }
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
    let (few, many) = (a.min(b) as f64, a.max(b) as f64);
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

impl Merge for Census {
    fn merge(&mut self, other: Self) {
        self.rows += other.rows;
        self.copies += other.copies;
        self.weight += other.weight;
        self.least_weight = self.least_weight.min(other.least_weight);
        self.successes += other.successes;
        self.failures += other.failures;
        self.saturated += other.saturated;
        self.binomial += other.binomial;
        self.grouped |= other.grouped;
        self.digests.iter_mut().zip(other.digests).for_each(|(own, other)| own.add(other));
        self.extents.iter_mut().zip(other.extents).for_each(|(own, other)| own.merge(other));
        self.pulls.iter_mut().zip(other.pulls).for_each(|(own, other)| *own |= other);
        self.fingerprint = self.fingerprint.wrapping_add(other.fingerprint);
        self.outcome_hash = self.outcome_hash.wrapping_add(other.outcome_hash);
        self.factor_hashes.iter_mut().zip(other.factor_hashes).for_each(|(own, other)| *own = own.wrapping_add(other));
        self.middles.extend(other.middles);
        if self.middles.len() > MOST_MIDDLES {
            self.middles = std::mem::take(&mut self.middles).into_iter().step_by(2).collect();
        }
    }
}

/// Takes a census, with medians.
#[derive(Serialize, Deserialize)]
pub struct Count;

impl Pass for Count {
    type Sums = Census;

    fn run(&self, problem: &Problem, rows: &Local) -> Result<Census> {
        let keys = level_keys(problem);
        let inspect = |block: &Block, census: &mut Census| {
            census.add(block, &keys);
            if census.middles.len() < MOST_MIDDLES / 8 {
                census.add_middles(block);
            }
        };
        rows.fold_inspecting(problem, Plan::default(), || Ok(Census::zero(problem)), Some(inspect), |_, _, _| Ok(()))
    }
}
