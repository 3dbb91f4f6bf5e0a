//! Successes and failures by the size of the linear predictor.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Local, Pass, Plan};
use crate::Result;
use crate::design::Problem;
use crate::kernel::bins::{COPIES, Locator, Tally, tally};
use crate::kernel::link::{Counts, Curve, Link, curve};
use crate::kernel::padded;
use crate::model::Model;
use crate::workers::Merge;

/// Bin `k` holds the values from `edges[k - 1]` up to but not including `edges[k]`. Rows with no value are left out.
#[derive(Serialize, Deserialize)]
pub struct Histogram {
    pub model: Arc<Model>,
    pub edges: Vec<f64>,
    /// Whether the probabilities are summed.
    pub expected: bool,
    /// The bins whose rows are wanted one by one. Empty means none, and that the rows need no counting.
    pub listed: Vec<bool>,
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
    tallies: Vec<[Tally; COPIES]>,
    pub rows: Vec<usize>,
    /// Runs of points in no order.
    pub points: Vec<Vec<Vec<Point>>>,
    /// The bin of each row that was last added, and which of those rows are listed.
    #[serde(skip)]
    places: Vec<u64>,
    #[serde(skip)]
    chosen: Vec<u32>,
}

impl Binned {
    fn zero(edges: usize, listing: bool) -> Self {
        let listed = if listing { edges + 2 } else { 0 };
        Self {
            tallies: vec![Default::default(); edges + 2],
            rows: vec![0; listed],
            points: vec![vec![Vec::new()]; listed],
            places: Vec::new(),
            chosen: Vec::new(),
        }
    }

    pub fn bins(&self) -> Vec<Bin> {
        let bin = |copies: &[Tally; COPIES]| {
            let [successes, failures, expected, total] = [0, 1, 2, 3].map(|k| copies.iter().map(|own| own[k]).sum());
            Bin { successes, failures, expected, total }
        };
        self.tallies[..self.tallies.len() - 1].iter().map(bin).collect()
    }

    /// `probability` is scratch. Without a `link`, nothing is expected.
    fn add(&mut self, locator: &Locator, link: Option<Link>, eta: &[f64], counts: Counts, probability: &mut [f64]) {
        link.into_iter().for_each(|link| curve(link, Curve::Probability, eta, probability));
        locator.locate(eta, &mut self.places);
        tally(&self.places, counts, probability, eta, &mut self.tallies);
    }

    /// Counts the rows that were last added, and lists those in the `listed` bins.
    fn list(&mut self, listed: &[bool], eta: &[f64], Counts { success, failure, .. }: Counts) {
        self.chosen.resize(eta.len(), 0);
        let (rows, chosen, mut count) = (&mut self.rows[..listed.len()], &mut self.chosen[..], 0);
        for (i, &k) in self.places[..eta.len()].iter().enumerate() {
            rows[k as usize] += 1;
            chosen[count] = i as u32;
            count += usize::from(listed[k as usize]);
        }
        for i in chosen[..count].iter().map(|&i| i as usize) {
            let (points, x) = (&mut self.points[self.places[i] as usize][0], eta[i] + 0.0);
            if success[i] * failure[i] > 0.0 {
                points.extend([(x, success[i]), (x, -failure[i])]);
            } else {
                points.push((x, success[i] - failure[i]));
            }
        }
    }
}

/// The bins of some points that have been listed.
pub fn bins_of(points: &[Point], edges: &[f64], link: Link) -> Vec<Bin> {
    const ROWS: usize = 512;
    let (locator, mut sums) = (Locator::new(edges), Binned::zero(edges.len(), false));
    let [mut eta, mut success, mut failure, mut probability] = [[0.0; ROWS]; 4];
    for points in points.chunks(ROWS) {
        for (i, &(x, weight)) in points.iter().enumerate() {
            let up = if weight > 0.0 { weight } else { 0.0 };
            (eta[i], success[i], failure[i]) = (x, up, up - weight);
        }
        [&mut success, &mut failure].into_iter().for_each(|counts| counts[points.len()..].fill(0.0));
        let counts = Counts { success: &success, failure: &failure, single: false, ahead: &[] };
        sums.add(&locator, Some(link), &eta[..padded(points.len())], counts, &mut probability);
    }
    sums.bins()
}

impl Merge for Binned {
    fn merge(&mut self, other: Self) {
        let tallies = self.tallies.as_flattened_mut().as_flattened_mut();
        crate::workers::add(tallies, other.tallies.as_flattened().as_flattened());
        self.rows.iter_mut().zip(other.rows).for_each(|(own, other)| *own += other);
        self.points
            .iter_mut()
            .zip(other.points)
            .for_each(|(own, other)| own.extend(other.into_iter().filter(|run| !run.is_empty())));
    }
}

impl Pass for Histogram {
    type Sums = Binned;

    fn run(&self, problem: &Problem, rows: &Local) -> Result<Binned> {
        let (scorer, locator) = (self.model.scorer(problem, false), Locator::new(&self.edges));
        let (listing, listed) = (!self.listed.is_empty(), [&self.listed[..], &[false]].concat());
        let sums = (self.edges.len() + 1) * if listing { 200 } else { 20 };
        let plan = Plan { cycles: 20.0, sums, ..Plan::default() };
        rows.fold(
            problem,
            plan,
            || Ok(Binned::zero(self.edges.len(), listing)),
            |block, [eta, probability, ..], sums| {
                scorer.score(block, eta)?;
                sums.add(&locator, self.expected.then_some(problem.link), eta, block.counts(), probability);
                if listing {
                    sums.list(&listed, &eta[..block.len], block.counts());
                }
                Ok(())
            },
        )
    }
}
