//! Exact order statistics of a linear predictor, in bounded memory: quantiles and the area under the ROC curve.
//!
//! A sample supplies the edges of a histogram, a pass fills it exactly, and only the bins that the answer depends on
//! are then listed, as many at a time as the budget allows. Where memory is no concern, the first pass already lists
//! the bins that the sample expects to matter, and is usually the only one.

use std::sync::Arc;

use super::points::{concordant, select, sort, sweep, weight};
use crate::Result;
use crate::design::Problem;
use crate::pass::Source;
use crate::pass::histogram::{Bin, Binned, Histogram, Kept, Point, bins_of};
use crate::predictor::Predictor;
use crate::workers::{self, Merge, Workers};

const SAMPLE: usize = 1 << 15;
const EDGES: usize = 255;
/// A quantile is looked for within so many standard errors of the sample's, if there are no more than so many.
const BRACKET: f64 = 3.5;
const MAX_BRACKETS: usize = 20;

pub struct Ranks<'a> {
    pub source: &'a dyn Source,
    pub workers: &'a Workers<'a>,
    pub problem: Arc<Problem>,
    pub predictor: Arc<Predictor>,
    /// In bytes.
    pub budget: usize,
}

/// What a pass finds besides the successes and the failures in each bin.
#[derive(Clone, Copy, PartialEq)]
enum Extra {
    Nothing,
    Expected,
    ExpectedAndFingerprint,
}

/// The rows between quantiles.
pub struct Groups {
    pub bins: Vec<Bin>,
    /// Of all the rows, if it was asked for.
    pub fingerprint: Option<u64>,
}

/// A filled histogram. Some of its bins may have been listed.
struct Filled {
    edges: Vec<f64>,
    bins: Vec<Bin>,
    listed: Vec<bool>,
    sums: Binned,
    /// Whether the weights are sampling weights.
    sampled: bool,
}

impl Filled {
    /// Whether bin `k` can hold only one value.
    fn is_single(&self, k: usize) -> bool {
        is_single(&self.edges, k)
    }

    /// Where each share falls among the rows repeated by their weights, as R's default has it, and the weight of one
    /// repeat. None if no row has a value.
    fn places(&self, shares: &[f64]) -> Option<(Vec<f64>, f64)> {
        let rows = self.sums.rows as f64;
        let total: f64 = self.bins.iter().map(Bin::weight).sum();
        // Sampling weights have no scale of their own, and frequencies under one repeat nothing.
        let unit = if self.sampled || total < rows { total / rows } else { 1.0 };
        // The nudge keeps a whole place, such as 0.7 of 90, from rounding down into the gap before its row.
        let place = |share: &f64| share * (total / unit - 1.0) * (1.0 + 4.0 * f64::EPSILON);
        (rows > 0.0).then(|| (shares.iter().map(place).collect(), unit))
    }
}

fn is_single(edges: &[f64], k: usize) -> bool {
    k > 0 && edges.get(k).copied().unwrap_or(f64::INFINITY) == edges[k - 1].next_up()
}

fn running_totals(values: impl Iterator<Item = f64>) -> Vec<f64> {
    values.scan(0.0, |end, x| Some(*end + x).inspect(|new| *end = *new)).collect()
}

impl Ranks<'_> {
    fn pass(&self, edges: &[f64], extra: Extra, kept: Kept) -> Histogram {
        let expected = extra != Extra::Nothing;
        let summary = extra == Extra::ExpectedAndFingerprint;
        Histogram { predictor: self.predictor.clone(), edges: edges.to_vec(), expected, kept, summary }
    }

    /// Without the expected successes.
    pub fn bins(&self, edges: &[f64]) -> Result<Vec<Bin>> {
        Ok(self.source.ask(&self.problem, self.pass(edges, Extra::Nothing, Kept::Nothing))?.bins())
    }

    fn fill(&self, edges: Vec<f64>, extra: Extra, listed: impl Fn(&[f64], usize) -> bool) -> Result<Filled> {
        let listed: Vec<bool> =
            (0..=edges.len()).map(|k| self.all_fit() && listed(&edges, k) && !is_single(&edges, k)).collect();
        // Unless all the rows fit, the counts say how many bins can be listed at once.
        let kept = if self.all_fit() { Kept::Points(listed.clone()) } else { Kept::Counts };
        let sums = self.source.ask(&self.problem, self.pass(&edges, extra, kept))?;
        Ok(Filled { edges, bins: sums.bins(), listed, sums, sampled: self.problem.outcome.sampling.is_some() })
    }

    fn sample(&self, rows: usize) -> Result<Vec<Point>> {
        let ask =
            |source: &dyn Source| source.ask(&self.problem, self.pass(&[], Extra::Nothing, Kept::Points(vec![true])));
        // A fault in a sample is left for the pass over all the rows to report.
        let listed = self.source.sample(rows).and_then(|sample| ask(&sample).ok());
        Ok(listed.map_or_else(|| ask(self.source), Ok)?.points.swap_remove(0).gathered())
    }

    /// Up to `most` values that cut the rows about evenly, ascending: every value, if there are no more than that. With
    /// `isolate`, a value that fills a whole bin is followed by its successor, and so gets a bin to itself.
    pub fn edges(&self, most: usize, isolate: bool) -> Result<Vec<f64>> {
        let mut points = self.sample(SAMPLE / 2)?;
        sort(&mut points);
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

    /// A histogram that is fit for finding these shares in.
    fn fill_around(&self, shares: &[f64], extra: Extra) -> Result<Filled> {
        if self.source.rows() <= SAMPLE {
            return self.fill(Vec::new(), extra, |_, _| true);
        }
        if !self.all_fit() || shares.len() > MAX_BRACKETS {
            return self.fill(self.edges(EDGES, true)?, extra, |_, _| false);
        }
        let mut points = self.sample(SAMPLE)?;
        let total = weight(&points);
        let count = points.len() as f64;
        let bracket =
            |share: &f64| [-BRACKET, BRACKET].map(|z| total * (share + z * (share * (1.0 - share) / count).sqrt()));
        let mut ends: Vec<f64> = shares.iter().flat_map(bracket).filter(|_| count > 0.0).collect();
        ends.sort_unstable_by(f64::total_cmp);
        select(&mut points, &mut ends);
        let brackets = ends.as_chunks::<2>().0;
        let mut edges: Vec<f64> = brackets.iter().flat_map(|&[low, high]| [low, high.next_up()]).collect();
        edges.sort_unstable_by(f64::total_cmp);
        edges.dedup();
        let inside = |x: f64| brackets.iter().any(|&[low, high]| low <= x && x <= high);
        self.fill(edges, extra, |edges, k| k > 0 && inside(edges[k - 1]))
    }

    /// Returns `visit` of the points of each `wanted` bin in order, listing those that have not been.
    fn visit<T: Send>(
        &self,
        filled: &mut Filled,
        wanted: &[usize],
        visit: impl Fn(usize, Vec<Point>) -> T + Sync,
    ) -> Result<Vec<T>> {
        let mut results = Vec::new();
        let mut rest = wanted;
        while !rest.is_empty() {
            let mut rows = 0;
            let fit = rest.iter().take_while(|&&k| (rows += filled.sums.counts[k], rows).1 <= self.capacity()).count();
            let now;
            (now, rest) = rest.split_at(fit.max(1));
            if !now.iter().all(|&k| filled.listed[k]) {
                filled.listed = (0..filled.bins.len()).map(|k| now.contains(&k)).collect();
                let pass = self.pass(&filled.edges, Extra::Nothing, Kept::Points(filled.listed.clone()));
                filled.sums.points = self.source.ask(&self.problem, pass)?.points;
            }
            let runs: Vec<_> = now.iter().map(|&k| (k, std::mem::take(&mut filled.sums.points[k]))).collect();
            let points: usize = runs.iter().map(|bin| bin.1.count()).sum();
            results.extend(
                self.workers
                    .run(30.0 * points as f64, || Ok(workers::map(runs, |(k, runs)| visit(k, runs.gathered()))))?,
            );
        }
        Ok(results)
    }

    /// How many rows may be listed at once.
    fn capacity(&self) -> usize {
        (self.budget / (3 * size_of::<Point>())).max(SAMPLE)
    }

    fn all_fit(&self) -> bool {
        self.source.rows() <= self.capacity()
    }

    /// For ascending `targets` of weight: the value at each, and the rows above one such value and up to the next.
    fn cut(&self, mut filled: Filled, targets: &[f64]) -> Result<(Vec<f64>, Vec<Bin>)> {
        let edges = filled.edges.clone();
        let bins = filled.bins.clone();
        let ends = running_totals(bins.iter().map(Bin::weight));
        let last = bins.iter().rposition(|bin| bin.weight() > 0.0).unwrap_or(0);
        let homes: Vec<usize> =
            targets.iter().map(|target| ends.partition_point(|end| end <= target).min(last)).collect();
        let within =
            |k: usize| &targets[homes.partition_point(|&home| home < k)..homes.partition_point(|&home| home <= k)];
        let wanted: Vec<usize> = (0..=last).filter(|&k| !within(k).is_empty() && !filled.is_single(k)).collect();
        let link = self.problem.link;
        let split = |k: usize, mut points: Vec<Point>| {
            let mut values: Vec<f64> = within(k).iter().map(|target| target - (ends[k] - bins[k].weight())).collect();
            if points.is_empty() {
                return Err(crate::Error::malformed("the rows changed between two readings"));
            }
            select(&mut points, &mut values);
            // Infinity is its own successor, so rows that are certain stay apart at the top as they do at the bottom.
            let above: Vec<f64> = values.iter().map(|x| x.next_up()).collect();
            Ok((bins_of(&points, &above, link), values))
        };
        let mut found = self.visit(&mut filled, &wanted, split)?.into_iter().peekable();
        let mut values = Vec::new();
        let mut pieces = vec![Bin::default(); targets.len() + 1];
        for (k, &bin) in bins.iter().enumerate() {
            let (parts, cut_values) = match found.next_if(|_| wanted.contains(&k)) {
                Some(split) => split?,
                None if within(k).is_empty() || edges[k - 1] < f64::INFINITY => {
                    (vec![bin], within(k).iter().map(|_| edges[k - 1]).collect())
                }
                None => (vec![Bin::default(), bin], vec![f64::INFINITY; within(k).len()]),
            };
            for (piece, part) in pieces[values.len()..].iter_mut().zip(parts) {
                piece.merge(part);
            }
            values.extend(cut_values);
        }
        Ok((values, pieces))
    }

    /// Quantiles as R's default has them, of the rows repeated by their weights. NaN if no row has a value.
    pub fn quantiles(&self, shares: &[f64]) -> Result<Vec<f64>> {
        let filled = self.fill_around(shares, Extra::Nothing)?;
        let Some((places, unit)) = filled.places(shares) else { return Ok(vec![f64::NAN; shares.len()]) };
        let around = |place: &f64| [0.5, 1.5].map(|past| (place.floor() + past) * unit);
        let mut targets: Vec<f64> = places.iter().flat_map(around).collect();
        targets.sort_unstable_by(f64::total_cmp);
        let values = self.cut(filled, &targets)?.0;
        let between = |place: &f64| {
            let [low, high] = around(place).map(|target| values[targets.partition_point(|&other| other < target)]);
            match place.fract() {
                share if share == 0.0 || low == high || low.is_infinite() => low,
                share => low + share * (high - low).min(f64::MAX),
            }
        };
        Ok(places.iter().map(between).collect())
    }

    /// The rows between quantiles that make so many `groups`, some perhaps empty. A value equal to a quantile is in the
    /// lower group.
    pub fn groups(&self, groups: usize, with_fingerprint: bool) -> Result<Groups> {
        let shares: Vec<f64> = (1..groups).map(|k| k as f64 / groups as f64).collect();
        let extra = if with_fingerprint { Extra::ExpectedAndFingerprint } else { Extra::Expected };
        let fingerprint_of = |sums: &Binned| sums.summary.as_ref().map(|summary| summary.fingerprint);
        if self.problem.outcome.frequency.is_some() || self.problem.outcome.sampling.is_some() {
            let mut edges: Vec<f64> = self.quantiles(&shares)?.into_iter().map(f64::next_up).collect();
            edges.retain(|edge| !edge.is_nan());
            edges.sort_unstable_by(f64::total_cmp);
            let sums = self.source.ask(&self.problem, self.pass(&edges, extra, Kept::Nothing))?;
            return Ok(Groups { bins: sums.bins(), fingerprint: fingerprint_of(&sums) });
        }
        let filled = self.fill_around(&shares, extra)?;
        let fingerprint = fingerprint_of(&filled.sums);
        let Some((places, unit)) = filled.places(&shares) else {
            return Ok(Groups { bins: vec![Bin::default(); groups], fingerprint });
        };
        // Where no row weighs less than one, none lies between a quantile and the value below it.
        let targets: Vec<f64> = places.iter().map(|place| (place.floor() + 0.5) * unit).collect();
        Ok(Groups { bins: self.cut(filled, &targets)?.1, fingerprint })
    }

    /// The probability that a success outranks a failure, with ties counted half.
    pub fn auc(&self) -> Result<f64> {
        Ok(self.concordance(&mut self.fill_evenly()?, |_, _| ())?.0)
    }

    /// That, the Kolmogorov-Smirnov distance between the successes and the failures, and the bins that both came from.
    pub fn auc_and_ks(&self) -> Result<(f64, f64, Vec<Bin>)> {
        let mut filled = self.fill_evenly()?;
        let bins = filled.bins.clone();
        let successes: f64 = bins.iter().map(|bin| bin.successes).sum();
        let failures: f64 = bins.iter().map(|bin| bin.failures).sum();
        // The gap between the two distribution functions at the end of each bin.
        let gaps = running_totals(bins.iter().map(|bin| bin.failures / failures - bin.successes / successes));
        let at_edges = gaps.iter().fold(0.0, |widest, gap| gap.abs().max(widest));
        let widest_within = |k: usize, points: &mut [Point]| {
            let mut gap = if k == 0 { 0.0 } else { gaps[k - 1] };
            let mut widest = at_edges;
            if gap + bins[k].failures / failures <= widest && bins[k].successes / successes - gap <= widest {
                return widest;
            }
            sort(points);
            for tied in points.chunk_by(|a, b| a.0 == b.0) {
                gap -= tied.iter().map(|&(_, w)| if w > 0.0 { w / successes } else { w / failures }).sum::<f64>();
                widest = widest.max(gap.abs());
            }
            widest
        };
        let (auc, within) = self.concordance(&mut filled, widest_within)?;
        let ks = if auc.is_nan() { f64::NAN } else { within.into_iter().fold(at_edges, f64::max) };
        Ok((auc, ks, bins))
    }

    fn fill_evenly(&self) -> Result<Filled> {
        let edges = if self.source.rows() > SAMPLE { self.edges(EDGES, true)? } else { Vec::new() };
        self.fill(edges, Extra::Nothing, |_, _| true)
    }

    /// The area under the ROC curve, and `also` of the points of each bin that has both outcomes and several values.
    fn concordance<T: Send>(
        &self,
        filled: &mut Filled,
        also: impl Fn(usize, &mut [Point]) -> T + Sync,
    ) -> Result<(f64, Vec<T>)> {
        let pairs: Vec<f64> = filled.bins.iter().map(|bin| bin.successes * bin.failures).collect();
        let (tied, wanted): (Vec<usize>, _) = (0..pairs.len()).partition(|&k| filled.is_single(k) || pairs[k] == 0.0);
        let visit = |k, mut points: Vec<Point>| {
            let other = also(k, &mut points);
            (concordant(points), other)
        };
        let (within, others): (Vec<f64>, Vec<T>) = self.visit(filled, &wanted, visit)?.into_iter().unzip();
        let within: f64 = tied.into_iter().map(|k| pairs[k] / 2.0).chain(within).sum();
        let (across, successes, failures) = sweep(filled.bins.iter().map(|bin| (bin.successes, bin.failures)), 0.0);
        Ok(((across + within) / (successes * failures), others))
    }
}
