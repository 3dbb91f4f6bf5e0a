//! Sorts values into bins, and sums their rows there. Bin `k` holds the values that are at or above `k` of the edges.
//! One more bin, after the last, takes the NaN.

use fearless_simd::prelude::*;

use super::link::Counts;
use super::{LANES, load, splat, vectors};

/// Up to so many edges, comparing a vector with each is quicker than a search.
const FEW: usize = 40;

/// Finds bins without a branch. Among many edges, a table of equal cells gives the first that a value could pass, and a
/// binary search of fixed depth does the rest. The cell is a rising function of the value, so rounding cannot misplace one.
pub struct Locator {
    count: usize,
    low: f64,
    scale: f64,
    /// For each cell, the edges in earlier cells.
    guide: Vec<u32>,
    depth: u32,
    /// Padded with NaN, which no value passes.
    edges: Vec<f64>,
}

impl Locator {
    pub fn new(edges: &[f64]) -> Self {
        let finite = || edges.iter().copied().filter(|edge| edge.is_finite());
        let (low, high, cells) =
            (finite().next().unwrap_or(0.0), finite().next_back().unwrap_or(0.0), 4 * edges.len() + 1);
        let scale = Some(cells as f64 / (high - low)).filter(|scale| scale.is_normal()).unwrap_or(1.0);
        let mut locator =
            Self { count: edges.len(), low, scale, guide: vec![0; cells], depth: 0, edges: edges.to_vec() };
        let mut counts = vec![0u32; cells];
        edges.iter().for_each(|&edge| counts[locator.cell(edge)] += 1);
        (1..cells).for_each(|cell| locator.guide[cell] = locator.guide[cell - 1] + counts[cell - 1]);
        locator.depth = (counts.into_iter().max().unwrap_or(0) + 1).next_power_of_two().ilog2();
        locator.edges.resize(edges.len() + (1 << locator.depth), f64::NAN);
        locator
    }

    #[inline]
    fn cell(&self, x: f64) -> usize {
        (((x - self.low) * self.scale) as u32 as usize).min(self.guide.len() - 1)
    }

    pub fn locate(&self, values: &[f64], bins: &mut Vec<u64>) {
        bins.resize(values.len(), 0);
        if self.count <= FEW {
            return count_edges(&self.edges[..self.count], values, bins);
        }
        for (bin, &x) in bins.iter_mut().zip(values) {
            *bin = if x.is_nan() { self.count as u64 + 1 } else { self.guide[self.cell(x)].into() };
        }
        for half in (0..self.depth).rev().map(|level| 1 << level) {
            let passes = |bin: u64, x: f64| self.edges.get((bin + half - 1) as usize).is_some_and(|&edge| edge <= x);
            bins.iter_mut().zip(values).for_each(|(bin, &x)| *bin += half * u64::from(passes(*bin, x)));
        }
    }
}

kernel! {
    fn count_edges(simd, edges: &[f64], values: &[f64], bins: &mut [u64]) {
        let mut at = 0;
        while at < values.len() {
            at += S::f64s::LEN * match (values.len() - at) / S::f64s::LEN {
                4.. => { count_for::<S, 4>(simd, edges, &values[at..], &mut bins[at..]); 4 }
                _ => { count_for::<S, 1>(simd, edges, &values[at..], &mut bins[at..]); 1 }
            };
        }
    }
}

#[inline(always)]
fn count_for<S: Simd, const V: usize>(simd: S, edges: &[f64], values: &[f64], bins: &mut [u64]) {
    let (lanes, zero) = (S::f64s::LEN, S::u64s::splat(simd, 0));
    let (mut x, mut counts) = ([splat(simd, 0.0); V], [zero; V]);
    for v in 0..V {
        x[v] = load(simd, values, v * lanes);
        counts[v] = x[v].is_nan().select(zero + (edges.len() as u64 + 1), zero);
    }
    for &edge in edges {
        for v in 0..V {
            counts[v] = x[v].simd_ge(edge).select(counts[v] + 1, counts[v]);
        }
    }
    for (count, bins) in counts.iter().zip(bins.chunks_exact_mut(lanes)) {
        count.store_slice(bins);
    }
}

/// Rows take turns among this many copies of a bin's sums, so that one need not wait for the last.
pub const COPIES: usize = 2;

/// Successes and failures and, over the trials, the sums of the probability and of the value.
pub type Tally = [f64; 4];

kernel! {
    /// Adds each row to a copy of its bin's tally.
    pub fn tally(simd, bins: &[u64], counts: Counts, probability: &[f64], values: &[f64], tallies: &mut [[Tally; COPIES]]) {
        let mut rows = [[0.0; 4]; LANES];
        for at in vectors::<S>(bins.len()) {
            let (success, failure) = (load(simd, counts.success, at), load(simd, counts.failure, at));
            let trials = success + failure;
            // The padding has no trials, but may have any value.
            let value = trials.simd_gt(0.0).select(load(simd, values, at), trials);
            let (a, b) = success.interleave(trials * load(simd, probability, at));
            let (c, d) = failure.interleave(trials * value);
            for (vector, to) in [a.zip_low(c), a.zip_high(c), b.zip_low(d), b.zip_high(d)].iter().zip(rows.as_flattened_mut().chunks_exact_mut(S::f64s::LEN)) {
                vector.store_slice(to);
            }
            for (k, (&bin, row)) in bins[at..at + S::f64s::LEN].iter().zip(&rows).enumerate() {
                let sums = &mut tallies[bin as usize][k % COPIES];
                *sums = (fearless_simd::f64x4::load_array(simd, *sums) + fearless_simd::f64x4::load_array(simd, *row)).to_array();
            }
        }
    }
}
