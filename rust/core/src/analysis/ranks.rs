//! Exact order statistics of a linear predictor, in bounded memory: quantiles and the area under the ROC curve.
//!
//! A sample supplies the edges of a histogram, a pass fills it exactly, and only the bins that the answer depends on
//! are then listed and sorted, as many at a time as the budget allows.

use std::sync::Arc;

use crate::Result;
use crate::design::Problem;
use crate::model::Model;
use crate::pass::Source;
use crate::pass::histogram::{Bin, Histogram, Point};
use crate::workers::{self, Workers};

const SAMPLE: usize = 1 << 14;
const EDGES: usize = 255;

pub struct Ranks<'a> {
    pub source: &'a dyn Source,
    pub workers: &'a Workers<'a>,
    pub problem: Arc<Problem>,
    pub model: Arc<Model>,
    /// In bytes.
    pub budget: usize,
}

/// The order of floats as an order of integers.
fn key(point: &Point) -> i64 {
    let bits = point.0.to_bits() as i64;
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}

fn sorted(runs: Vec<Vec<Point>>) -> Vec<Point> {
    let mut points = runs.concat();
    points.sort_unstable_by_key(key);
    points
}

fn running_totals(values: impl Iterator<Item = f64>) -> Vec<f64> {
    values.scan(0.0, |end, x| Some(*end + x).inspect(|new| *end = *new)).collect()
}

impl Ranks<'_> {
    fn pass(&self, edges: &[f64], listed: Vec<bool>) -> Histogram {
        Histogram { model: self.model.clone(), edges: edges.to_vec(), listed }
    }

    pub fn bins(&self, edges: &[f64]) -> Result<Vec<Bin>> {
        Ok(self.source.ask(&self.problem, self.pass(edges, Vec::new()))?.bins)
    }

    /// Up to `most` values that cut the rows about evenly, ascending: every value, if there are no more than that. With
    /// `isolate`, a value that fills a whole bin is followed by its successor, and so gets a bin to itself.
    pub fn edges(&self, most: usize, isolate: bool) -> Result<Vec<f64>> {
        let sample = self.source.sample(SAMPLE);
        // A fault in a sample is left for the pass over all the rows to report.
        let listed =
            sample.and_then(|sample| (&sample as &dyn Source).ask(&self.problem, self.pass(&[], vec![true])).ok());
        let mut listed = listed.map_or_else(|| self.source.ask(&self.problem, self.pass(&[], vec![true])), Ok)?;
        let points = sorted(listed.points.remove(0));
        let mut distinct: Vec<f64> = points.iter().map(|point| point.0).collect();
        distinct.dedup();
        // Bins that are to be listed should hold equally many rows, and the others equal weights.
        let ends = running_totals(points.iter().map(|point| if isolate { 1.0 } else { point.1.abs() }));
        let spaced = (1..=most).filter_map(|k| {
            let target = k as f64 * ends.last()? / (most + 1) as f64;
            Some(points.get(ends.partition_point(|&end| end <= target))?.0)
        });
        let mut edges: Vec<f64> = if distinct.len() <= most && !isolate { distinct } else { spaced.collect() };
        for k in (1..edges.len()).rev().filter(|_| isolate) {
            if edges[k] == edges[k - 1] {
                edges[k] = edges[k].next_up();
            }
        }
        edges.dedup();
        Ok(edges)
    }

    /// Lists the `wanted` bins, and returns `visit` of each one's sorted points in order.
    fn visit<T: Send>(
        &self,
        edges: &[f64],
        bins: &[Bin],
        wanted: &[usize],
        visit: impl Fn(usize, &[Point]) -> T + Sync,
    ) -> Result<Vec<T>> {
        let (mut results, mut rest) = (Vec::new(), wanted);
        while !rest.is_empty() {
            let mut rows = 0;
            let fit = rest.iter().take_while(|&&k| (rows += bins[k].rows, rows).1 <= self.capacity()).count();
            let now;
            (now, rest) = rest.split_at(fit.max(1));
            let listed = (0..=edges.len()).map(|k| now.contains(&k)).collect();
            let mut points = self.source.ask(&self.problem, self.pass(edges, listed))?.points;
            let runs: Vec<_> = now.iter().map(|&k| (k, std::mem::take(&mut points[k]))).collect();
            results.extend(
                self.workers.run(30.0 * rows as f64, || Ok(workers::map(runs, |(k, runs)| visit(k, &sorted(runs)))))?,
            );
        }
        Ok(results)
    }

    /// How many rows may be listed at once.
    fn capacity(&self) -> usize {
        (self.budget / (3 * size_of::<Point>())).max(SAMPLE)
    }

    /// Quantiles as R's default has them, of the rows repeated by their weights. NaN if no row has a value.
    pub fn quantiles(&self, shares: &[f64]) -> Result<Vec<f64>> {
        let edges = if self.source.rows() > SAMPLE { self.edges(EDGES, true)? } else { Vec::new() };
        let bins = self.bins(&edges)?;
        let ends = running_totals(bins.iter().map(Bin::weight));
        let (total, rows) = (ends[edges.len()], bins.iter().map(|bin| bin.rows).sum::<usize>() as f64);
        let Some(last) = bins.iter().rposition(|bin| bin.rows > 0) else { return Ok(vec![f64::NAN; shares.len()]) };
        // Sampling weights have no scale of their own, and frequencies under one repeat nothing.
        let unit = if self.problem.outcome.sampling.is_some() || total < rows { total / rows } else { 1.0 };
        // The nudge keeps a whole place, such as 0.7 of 90, from rounding down into the gap before its row.
        let places: Vec<f64> =
            shares.iter().map(|share| share * (total / unit - 1.0) * (1.0 + 4.0 * f64::EPSILON)).collect();
        let targets: Vec<f64> =
            places.iter().flat_map(|place| [0.5, 1.5].map(|past| (place.floor() + past) * unit)).collect();
        let homes: Vec<usize> =
            targets.iter().map(|target| ends.partition_point(|end| end <= target).min(last)).collect();
        let wanted: Vec<usize> = (0..=last).filter(|k| homes.contains(k) && !is_single(&edges, *k)).collect();
        let found = self.visit(&edges, &bins, &wanted, |k, points| {
            let start = ends[k] - bins[k].weight();
            let at = |target: f64| {
                let mut end = start;
                points
                    .iter()
                    .find(|point| (end += point.1.abs(), end).1 > target)
                    .or(points.last())
                    .map_or(f64::NAN, |point| point.0)
            };
            (0..targets.len()).filter(|&t| homes[t] == k).map(|t| (t, at(targets[t]))).collect::<Vec<_>>()
        })?;
        let mut values: Vec<f64> =
            homes.iter().map(|&k| if is_single(&edges, k) { edges[k - 1] } else { f64::NAN }).collect();
        found.into_iter().flatten().for_each(|(t, value)| values[t] = value);
        let between = |(pair, place): (&[f64], &f64)| match place.fract() {
            share if share == 0.0 || pair[0] == pair[1] || pair[0].is_infinite() => pair[0],
            share => pair[0] + share * (pair[1] - pair[0]).min(f64::MAX),
        };
        Ok(values.chunks(2).zip(&places).map(between).collect())
    }

    /// The chance that a success outranks a failure, with ties counted half.
    pub fn auc(&self) -> Result<f64> {
        let edges = if self.source.rows() > SAMPLE { self.edges(EDGES, true)? } else { Vec::new() };
        let (bins, within) = if self.source.rows() <= self.capacity() {
            let all = self.source.ask(&self.problem, self.pass(&edges, vec![true; edges.len() + 1]))?;
            let within = self.workers.run(30.0 * self.source.rows() as f64, || {
                Ok(workers::map(all.points, |runs| concordant(&sorted(runs))))
            })?;
            (all.bins, within)
        } else {
            let bins = self.bins(&edges)?;
            let (tied, wanted): (Vec<usize>, _) =
                (0..bins.len()).partition(|&k| is_single(&edges, k) || bins[k].successes * bins[k].failures == 0.0);
            let mut within = self.visit(&edges, &bins, &wanted, |_, points| concordant(points))?;
            within.extend(tied.into_iter().map(|k| bins[k].successes * bins[k].failures / 2.0));
            (bins, within)
        };
        let (across, successes, failures) = sweep(bins.iter().map(|bin| (bin.successes, bin.failures)), 0.0);
        Ok((across + within.iter().sum::<f64>()) / (successes * failures))
    }
}

/// Whether bin `k` can hold only one value.
fn is_single(edges: &[f64], k: usize) -> bool {
    k > 0 && edges.get(k).copied().unwrap_or(f64::INFINITY) == edges[k - 1].next_up()
}

/// Over groups of successes and failures in rising order: the pairs with the success higher, with those inside a group
/// counted as `tie`; and the two totals.
fn sweep(groups: impl Iterator<Item = (f64, f64)>, tie: f64) -> (f64, f64, f64) {
    groups.fold((0.0, 0.0, 0.0), |(pairs, successes, below), (up, down)| {
        (pairs + up * (below + tie * down), successes + up, below + down)
    })
}

fn concordant(points: &[Point]) -> f64 {
    let ties = points.chunk_by(|a, b| a.0 == b.0);
    sweep(
        ties.map(|tied| {
            tied.iter().fold((0.0, 0.0), |(up, down), point| (up + point.1.max(0.0), down - point.1.min(0.0)))
        }),
        0.5,
    )
    .0
}
