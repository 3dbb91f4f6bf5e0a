//! Successes and failures by the size of the linear predictor.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Local, Pass, Plan};
use crate::Result;
use crate::design::Problem;
use crate::kernel::link::{Counts, Curve, curve};
use crate::model::Model;
use crate::workers::Merge;

/// Bin `k` holds the values from `edges[k - 1]` up to but not including `edges[k]`. Rows with no value are left out.
#[derive(Serialize, Deserialize)]
pub struct Histogram {
    pub model: Arc<Model>,
    pub edges: Vec<f64>,
    /// The bins whose rows are wanted one by one. Empty means none.
    pub listed: Vec<bool>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Bin {
    pub rows: usize,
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

/// A value with its weight: positive for successes, negative for failures.
pub type Point = (f64, f64);

#[derive(Serialize, Deserialize)]
pub struct Binned {
    pub bins: Vec<Bin>,
    /// For each bin, runs of points in no order.
    pub points: Vec<Vec<Vec<Point>>>,
}

impl Merge for Binned {
    fn merge(&mut self, other: Self) {
        for (own, other) in self.bins.iter_mut().zip(other.bins) {
            own.rows += other.rows;
            own.successes += other.successes;
            own.failures += other.failures;
            own.expected += other.expected;
            own.total += other.total;
        }
        self.points
            .iter_mut()
            .zip(other.points)
            .for_each(|(own, other)| own.extend(other.into_iter().filter(|run| !run.is_empty())));
    }
}

/// Finds bins without a branch: a table of equal cells gives the first edge that a value could pass, and a binary search
/// of fixed depth does the rest. The cell is a rising function of the value, so rounding cannot misplace one.
struct Locator {
    low: f64,
    scale: f64,
    /// For each cell, the edges in earlier cells.
    guide: Vec<u32>,
    depth: u32,
    /// Padded with NaN, which no value passes.
    edges: Vec<f64>,
}

impl Locator {
    fn new(edges: &[f64]) -> Self {
        let finite = || edges.iter().copied().filter(|edge| edge.is_finite());
        let (low, high, cells) =
            (finite().next().unwrap_or(0.0), finite().next_back().unwrap_or(0.0), 4 * edges.len() + 1);
        let scale = Some(cells as f64 / (high - low)).filter(|scale| scale.is_normal()).unwrap_or(1.0);
        let mut locator = Self { low, scale, guide: vec![0; cells], depth: 0, edges: edges.to_vec() };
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

    fn locate(&self, values: &[f64], bins: &mut Vec<usize>) {
        bins.clear();
        bins.extend(values.iter().map(|&x| self.guide[self.cell(x)] as usize));
        for half in (0..self.depth).rev().map(|level| 1 << level) {
            bins.iter_mut()
                .zip(values)
                .for_each(|(bin, x)| *bin += half * usize::from(self.edges[*bin + half - 1] <= *x));
        }
    }
}

impl Pass for Histogram {
    type Sums = Binned;

    fn run(&self, problem: &Problem, rows: &Local) -> Result<Binned> {
        let (scorer, locator, count) =
            (self.model.scorer(problem, false), Locator::new(&self.edges), self.edges.len() + 1);
        let zero =
            || Ok(Binned { bins: vec![Bin::default(); count], points: vec![vec![Vec::new()]; self.listed.len()] });
        let plan =
            Plan { cycles: 20.0, sums: count * if self.listed.is_empty() { 20 } else { 200 }, ..Plan::default() };
        rows.fold(problem, plan, zero, |block, [eta, probability, ..], sums| {
            scorer.score(block, eta)?;
            curve(problem.link, Curve::Probability, eta, probability);
            let (Counts { success, failure, .. }, mut places) = (block.counts(), Vec::new());
            locator.locate(&eta[..block.len], &mut places);
            let rows = || places.iter().zip(&*eta).zip(success.iter().zip(failure)).filter(|((_, x), _)| !x.is_nan());
            for (i, (&k, &x)) in places.iter().zip(&*eta).enumerate().filter(|(_, (_, x))| !x.is_nan()) {
                let (bin, trials) = (&mut sums.bins[k], success[i] + failure[i]);
                *bin = Bin {
                    rows: bin.rows + 1,
                    successes: bin.successes + success[i],
                    failures: bin.failures + failure[i],
                    expected: bin.expected + trials * probability[i],
                    total: bin.total + trials * x,
                };
            }
            if !self.listed.is_empty() {
                for ((&k, x), (&success, &failure)) in rows().filter(|((k, _), _)| self.listed[**k]) {
                    if success * failure > 0.0 {
                        sums.points[k][0].extend([(x + 0.0, success), (x + 0.0, -failure)]);
                    } else {
                        sums.points[k][0].push((x + 0.0, success - failure));
                    }
                }
            }
            Ok(())
        })
    }
}
