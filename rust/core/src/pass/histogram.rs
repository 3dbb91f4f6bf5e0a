//! Successes and failures by the size of the linear predictor.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::summary::{DataSummary, level_keys};
use super::{Local, Pass, Plan};
use crate::Result;
use crate::design::Problem;
use crate::kernel::bins::{Locator, PARTIAL_TALLIES, Tally, tally};
use crate::kernel::inspect::count_numbers;
use crate::kernel::link::{Counts, Curve, Link, curve};
use crate::kernel::{LANES, Prefetcher, padded, prefetch_bytes};
use crate::predictor::Predictor;
use crate::workers::Merge;

/// Bin `k` holds the values from `edges[k - 1]` up to but not including `edges[k]`. Rows with no value are left out.
#[derive(Serialize, Deserialize)]
pub struct Histogram {
    pub predictor: Arc<Predictor>,
    pub edges: Vec<f64>,
    /// Whether the probabilities are summed.
    pub expected: bool,
    pub kept: Kept,
    /// Whether a data summary is taken too, for its fingerprint.
    pub summary: bool,
}

/// What is kept of the rows, besides the bins' sums.
#[derive(Serialize, Deserialize)]
pub enum Kept {
    Nothing,
    /// How many each bin has.
    Counts,
    /// Those of the marked bins, one by one.
    Points(Vec<bool>),
}

#[derive(Clone, Copy, Default)]
pub struct Bin {
    pub successes: f64,
    pub failures: f64,
    /// Over the trials, the sums of the probability and of the value.
    pub expected: f64,
    pub total: f64,
}

impl Bin {
    pub fn weight(&self) -> f64 {
        self.successes + self.failures
    }
}

impl Merge for Bin {
    fn merge(&mut self, other: Self) {
        self.successes += other.successes;
        self.failures += other.failures;
        self.expected += other.expected;
        self.total += other.total;
    }
}

/// A value with its weight: positive for successes, negative for failures.
pub type Point = (f64, f64);

/// Each list has an entry for each bin, and a last one for the rows with no value.
#[derive(Serialize, Deserialize)]
pub struct Binned {
    tallies: Vec<[Tally; PARTIAL_TALLIES]>,
    /// The rows that have a value.
    pub rows: usize,
    pub counts: Vec<usize>,
    pub points: Vec<Points>,
    pub summary: Option<DataSummary>,
    /// The bin of each row that was last added, and which of those rows are listed.
    #[serde(skip)]
    places: Vec<u64>,
    #[serde(skip)]
    chosen: Vec<u32>,
}

impl Binned {
    fn zero(edges: usize) -> Self {
        Self {
            tallies: vec![Default::default(); edges + 2],
            rows: 0,
            counts: vec![0; edges + 2],
            points: vec![Points::default(); edges + 2],
            summary: None,
            places: Vec::new(),
            chosen: Vec::new(),
        }
    }

    pub fn bins(&self) -> Vec<Bin> {
        let bin = |partials: &[Tally; PARTIAL_TALLIES]| {
            let [successes, failures, expected, total] =
                [0, 1, 2, 3].map(|k| partials.iter().map(|partial| partial[k]).sum());
            Bin { successes, failures, expected, total }
        };
        self.tallies[..self.tallies.len() - 1].iter().map(bin).collect()
    }

    /// `probability` is scratch. Without a `link`, nothing is expected.
    fn add(&mut self, locator: &Locator, link: Option<Link>, eta: &[f64], counts: Counts, probability: &mut [f64]) {
        if let Some(link) = link {
            curve(link, Curve::Probability, eta, counts.prefetcher, probability);
        }
        locator.locate(eta, counts.prefetcher, &mut self.places);
        tally(&self.places, counts, probability, eta, &mut self.tallies);
    }

    /// Of the rows that were last added, lists those in the `listed` bins.
    fn list(&mut self, listed: &[bool], eta: &[f64], Counts { success, failure, prefetcher, .. }: Counts) {
        self.chosen.resize(self.places.len(), 0);
        let chosen = &mut self.chosen[..];
        let mut count = 0;
        let prefetcher = prefetcher.share::<4>(eta.len(), 16, eta.as_ptr());
        for (first, places) in (0..).step_by(LANES).zip(self.places.as_chunks::<LANES>().0) {
            prefetcher.fetch(first);
            for (i, &k) in (first as u32..).zip(places) {
                chosen[count] = i;
                count += usize::from(listed[k as usize]);
            }
        }
        // The padding has no trials.
        for i in chosen[..count].iter().map(|&i| i as usize).filter(|&i| success[i] + failure[i] > 0.0) {
            let points = self.points[self.places[i] as usize].with_room();
            let x = eta[i] + 0.0;
            if success[i] * failure[i] > 0.0 {
                points.extend([(x, success[i]), (x, -failure[i])]);
            } else {
                points.push((x, success[i] - failure[i]));
            }
        }
    }
}

/// Points in no order. They lie in runs, since growing one would copy it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Points {
    open: Vec<Point>,
    closed: Vec<Vec<Point>>,
}

impl Points {
    /// A run with room for two more.
    #[inline]
    fn with_room(&mut self) -> &mut Vec<Point> {
        if self.open.len() + 2 > self.open.capacity() {
            let next = Vec::with_capacity((4 * self.open.capacity()).clamp(32, 256));
            self.closed.push(std::mem::replace(&mut self.open, next));
        }
        // More runs are being written than the processor's prefetcher can follow.
        prefetch_bytes(self.open.as_ptr_range().end.wrapping_add(4), 1);
        &mut self.open
    }

    pub fn count(&self) -> usize {
        self.closed.iter().chain([&self.open]).map(Vec::len).sum()
    }

    pub fn gathered(mut self) -> Vec<Point> {
        self.closed.push(self.open);
        self.closed.concat()
    }
}

impl Merge for Points {
    fn merge(&mut self, other: Self) {
        self.closed.extend(other.closed.into_iter().chain([other.open]));
    }
}

/// The bins of some points that have been listed.
pub fn bins_of(points: &[Point], edges: &[f64], link: Link) -> Vec<Bin> {
    const ROWS: usize = 512;
    let locator = Locator::new(edges);
    let mut sums = Binned::zero(edges.len());
    let [mut eta, mut success, mut failure, mut probability] = [[0.0; ROWS]; 4];
    for points in points.chunks(ROWS) {
        for (i, &(x, weight)) in points.iter().enumerate() {
            let up = if weight > 0.0 { weight } else { 0.0 };
            (eta[i], success[i], failure[i]) = (x, up, up - weight);
        }
        for counts in [&mut success, &mut failure] {
            counts[points.len()..].fill(0.0);
        }
        let counts = Counts { success: &success, failure: &failure, single: false, prefetcher: &Prefetcher::default() };
        sums.add(&locator, Some(link), &eta[..padded(points.len())], counts, &mut probability);
    }
    sums.bins()
}

impl Merge for Binned {
    fn merge(&mut self, other: Self) {
        let tallies = self.tallies.as_flattened_mut().as_flattened_mut();
        crate::workers::add(tallies, other.tallies.as_flattened().as_flattened());
        self.rows += other.rows;
        self.summary.merge(other.summary);
        for (count, other) in self.counts.iter_mut().zip(other.counts) {
            *count += other;
        }
        for (points, other) in self.points.iter_mut().zip(other.points) {
            points.merge(other);
        }
    }
}

impl Pass for Histogram {
    type Sums = Binned;

    fn run(&self, problem: &Problem, rows: &Local) -> Result<Binned> {
        let scorer = self.predictor.scorer(problem, problem.outcome.drop_unseen, rows.workers);
        let locator = Locator::new(&self.edges);
        let listed = if let Kept::Points(listed) = &self.kept { [&listed[..], &[false]].concat() } else { Vec::new() };
        let sums = (self.edges.len() + 1) * if listed.is_empty() { 20 } else { 1000 };
        let plan = Plan { cycles: 20.0, sums, summary: self.summary, ..Plan::default() };
        let keys = if self.summary { level_keys(problem) } else { Vec::new() };
        let zero = || {
            let summary = self.summary.then(|| DataSummary::zero(problem));
            Ok(Binned { summary, ..Binned::zero(self.edges.len()) })
        };
        rows.fold(problem, plan, zero, |block, [eta, probability, ..], sums| {
            let mut watch = sums.summary.as_mut().map(|summary| summary.open(block));
            scorer.score_watched(block, eta, watch.as_mut())?;
            if let Some(summary) = &mut sums.summary {
                summary.close(block, &keys);
            }
            let counts = block.counts();
            sums.add(&locator, self.expected.then_some(problem.link), eta, counts, probability);
            sums.rows += count_numbers(&eta[..block.len]);
            match self.kept {
                Kept::Nothing => {}
                Kept::Counts => {
                    for &k in &sums.places[..block.len] {
                        sums.counts[k as usize] += 1;
                    }
                }
                Kept::Points(_) => sums.list(&listed, eta, counts),
            }
            Ok(())
        })
    }
}
