//! Sorts values into bins, and sums their rows there. Bin `k` holds the values that are at or above `k` of the edges.
//! One more bin, after the last, takes the NaN.

use fearless_simd::f64x4;
use fearless_simd::prelude::*;

use super::buckets::counts_to_starts;
use super::link::Counts;
use super::math::ROUNDER;
use super::{LANES, Prefetcher, load, padded, splat, vectors};

/// Up to so many edges, comparing a vector with each is quicker than a search.
const FEW: usize = 40;

/// So many that two edges seldom share one.
const CELLS_PER_EDGE: usize = 16;

/// Finds bins without a branch. Among many edges, a table of equal cells gives the first that a value could pass, and a
/// binary search of fixed depth does the rest. The cell is a rising function of the value, so rounding cannot misplace
/// one.
pub struct Locator {
    count: usize,
    grid: Grid,
    /// For each cell, the edges in earlier cells. The last is for NaN.
    guide: Vec<u32>,
    depth: u32,
    /// Padded with NaN, which no value passes.
    edges: Vec<f64>,
}

impl Locator {
    pub fn new(edges: &[f64]) -> Self {
        let finite = || edges.iter().copied().filter(|edge| edge.is_finite());
        let count = edges.len();
        let cells = if count > FEW { CELLS_PER_EDGE * count } else { 1 };
        let grid = Grid::new(finite().next().unwrap_or(0.0), finite().next_back().unwrap_or(0.0), cells);
        let mut edges = edges.to_vec();
        edges.resize(padded(count), f64::NAN);
        let mut places = Vec::new();
        grid.place(&edges, &Prefetcher::default(), &mut places);
        let mut guide = vec![0u32; cells + 1];
        for &cell in &places[..count] {
            guide[cell as usize] += 1;
        }
        let depth = (guide.iter().max().unwrap_or(&0) + 1).next_power_of_two().ilog2();
        counts_to_starts(&mut guide);
        guide[cells] = count as u32 + 1;
        edges.resize(count + 1 + (1 << depth), f64::NAN);
        Self { count, grid, guide, depth, edges }
    }

    pub fn locate(&self, values: &[f64], prefetcher: &Prefetcher, bins: &mut Vec<u64>) {
        if self.count <= FEW {
            bins.resize(values.len(), 0);
            return count_edges(&self.edges[..self.count], values, prefetcher, bins);
        }
        self.grid.place(values, prefetcher, bins);
        let guide = &self.guide[..];
        for bin in bins.iter_mut() {
            *bin = guide[*bin as usize].into();
        }
        let edges = &self.edges[..];
        for half in (0..self.depth).rev().map(|level| 1 << level) {
            for (bin, &x) in bins.iter_mut().zip(values) {
                let passes = edges[(*bin + half - 1) as usize] <= x;
                *bin += half * u64::from(passes);
            }
        }
    }
}

/// Equal cells between two values. What lies beyond them is in the first or the last, and NaN comes after that.
#[derive(Clone, Copy)]
struct Grid {
    low: f64,
    scale: f64,
    cells: usize,
}

impl Grid {
    fn new(low: f64, high: f64, cells: usize) -> Self {
        let scale = cells as f64 / (high - low);
        Self { low, scale: if scale.is_normal() { scale } else { 1.0 }, cells }
    }

    fn place(self, values: &[f64], prefetcher: &Prefetcher, cells: &mut Vec<u64>) {
        cells.resize(values.len(), 0);
        place(self, values, prefetcher, cells);
    }
}

kernel! {
    fn place(simd, grid: Grid, values: &[f64], prefetcher: &Prefetcher, cells: &mut [u64]) {
        let last = grid.cells as f64 - 1.0;
        let beyond = splat(simd, grid.cells as f64);
        let prefetcher = prefetcher.share::<4>(values.len(), 12, values.as_ptr());
        for (at, cells) in vectors::<S>(values.len()).zip(cells.chunks_exact_mut(S::f64s::LEN)) {
            prefetcher.fetch(at);
            let x = load(simd, values, at);
            let cell = x.is_nan().select(beyond, ((x - grid.low) * grid.scale).max(0.0).min(last));
            ((cell + ROUNDER).to_bits() - ROUNDER.to_bits()).store_slice(cells);
        }
    }
}

kernel! {
    fn count_edges(simd, edges: &[f64], values: &[f64], prefetcher: &Prefetcher, bins: &mut [u64]) {
        let lanes = S::f64s::LEN;
        let prefetcher = prefetcher.share::<4>(values.len(), 2 + edges.len(), values.as_ptr());
        let mut at = 0;
        while at < values.len() {
            for row in (0..4 * lanes).step_by(LANES) {
                prefetcher.fetch(at + row);
            }
            if values.len() - at >= 4 * lanes {
                count_for::<S, 4>(simd, edges, &values[at..], &mut bins[at..]);
                at += 4 * lanes;
            } else {
                count_for::<S, 1>(simd, edges, &values[at..], &mut bins[at..]);
                at += lanes;
            }
        }
    }
}

#[inline(always)]
fn count_for<S: Simd, const V: usize>(simd: S, edges: &[f64], values: &[f64], bins: &mut [u64]) {
    let lanes = S::f64s::LEN;
    let zero = S::u64s::splat(simd, 0);
    let mut x = [splat(simd, 0.0); V];
    let mut counts = [zero; V];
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
pub const PARTIAL_TALLIES: usize = 2;

/// Successes and failures and, over the trials, the sums of the probability and of the value.
pub type Tally = [f64; 4];

/// Up to so many bins are summed one after another, by vectors. Rows would otherwise queue for the same few sums.
const FEW_BINS: usize = 3;

/// What a vector of rows adds to its tallies.
#[inline(always)]
fn parts<S: Simd>(simd: S, counts: Counts, probability: &[f64], values: &[f64], at: usize) -> [S::f64s; 4] {
    let success = load(simd, counts.success, at);
    let failure = load(simd, counts.failure, at);
    let trials = success + failure;
    // The padding has no trials, but may have any value.
    let value = trials.simd_gt(0.0).select(load(simd, values, at), trials);
    [success, failure, trials * load(simd, probability, at), trials * value]
}

kernel! {
    /// Adds each row to a copy of its bin's tally.
    pub fn tally(
        simd,
        bins: &[u64],
        counts: Counts,
        probability: &[f64],
        values: &[f64],
        tallies: &mut [[Tally; PARTIAL_TALLIES]],
    ) {
        if tallies.len() <= FEW_BINS {
            tally_by_bin(simd, bins, counts, probability, values, tallies);
        } else {
            tally_by_row(simd, bins, counts, probability, values, tallies);
        }
    }
}

#[inline(always)]
fn tally_by_bin<S: Simd>(
    simd: S,
    bins: &[u64],
    counts: Counts,
    probability: &[f64],
    values: &[f64],
    tallies: &mut [[Tally; PARTIAL_TALLIES]],
) {
    for (bin, [tally, ..]) in (0..).zip(tallies) {
        let prefetcher = counts.prefetcher.share::<1>(bins.len(), 3, values.as_ptr());
        let mut sums = [splat(simd, 0.0); 4];
        for (at, bins) in vectors::<S>(bins.len()).zip(bins.chunks_exact(S::f64s::LEN)) {
            prefetcher.fetch(at);
            let inside = S::u64s::from_slice(simd, bins).simd_eq(bin);
            for (sum, part) in sums.iter_mut().zip(parts(simd, counts, probability, values, at)) {
                *sum = inside.select(*sum + part, *sum);
            }
        }
        for (total, sum) in tally.iter_mut().zip(sums) {
            *total += sum.reduce_sum();
        }
    }
}

#[inline(always)]
fn tally_by_row<S: Simd>(
    simd: S,
    bins: &[u64],
    counts: Counts,
    probability: &[f64],
    values: &[f64],
    tallies: &mut [[Tally; PARTIAL_TALLIES]],
) {
    let lanes = S::f64s::LEN;
    let prefetcher = counts.prefetcher.share::<6>(bins.len(), 24, values.as_ptr());
    let mut rows = [[0.0; 4]; LANES];
    for at in vectors::<S>(bins.len()) {
        prefetcher.fetch(at);
        // Two rounds of interleaving put each row's four parts side by side.
        let [success, failure, expected, total] = parts(simd, counts, probability, values, at);
        let (a, b) = success.interleave(expected);
        let (c, d) = failure.interleave(total);
        let by_row = [a.zip_low(c), a.zip_high(c), b.zip_low(d), b.zip_high(d)];
        for (vector, to) in by_row.iter().zip(rows.as_flattened_mut().chunks_exact_mut(lanes)) {
            vector.store_slice(to);
        }
        for (k, (&bin, row)) in bins[at..at + lanes].iter().zip(&rows).enumerate() {
            let sums = &mut tallies[bin as usize][k % PARTIAL_TALLIES];
            *sums = (f64x4::load_array(simd, *sums) + f64x4::load_array(simd, *row)).to_array();
        }
    }
}
