//! A training set's log-likelihood on a copy of the columns. Threads share the parts, whose sums add in order.

use super::columns::{ColumnCopy, Part};
use super::coordinate_descent;
use super::likelihood::{Evaluation, Likelihood};
use super::sketch::RoundedScores;
use super::subproblem::Subproblem;
use crate::kernel::dense::{add_multiple, dot};
use crate::kernel::link::{Counts, Information, Link, Totals, derivatives};
use crate::kernel::margins::{add_small_gram, shifted_margins};
use crate::kernel::{Prefetcher, zeros};
use crate::pass::penalised::{MAX_SMALL_GRAM, TrainingSet};
use crate::penalised::penalty::Strength;
use crate::workers::Workers;
use crate::{Result, workers};

/// So many rows of a few vectors stay in the first-level cache.
const STRIP: usize = 1024;
/// The columns that one task screens.
const SCREENED_TOGETHER: usize = 256;
/// Work on fewer entries is not worth waking another thread for.
const WORTH_SHARING: usize = 1 << 16;

pub struct OnColumns<'a> {
    pub copy: &'a ColumnCopy,
    pub set: TrainingSet,
    pub link: Link,
    pub workers: &'a Workers<'a>,
}

/// For each row. The scores and weights of held-out rows are zero.
pub struct Rows {
    eta: Vec<f64>,
    pub score: Vec<f64>,
    pub weight: Vec<f64>,
}

impl OnColumns<'_> {
    /// The dense ones of the columns, and the others.
    pub fn split<'a>(&self, columns: &'a [u32]) -> (&'a [u32], &'a [u32]) {
        columns.split_at(columns.partition_point(|&j| (j as usize) < self.copy.width))
    }

    fn map_parts<T: Send, R: Send>(
        &self,
        items: impl Iterator<Item = T>,
        work: impl Fn(T) -> R + Sync + Send,
    ) -> Vec<R> {
        if self.copy.all_entries() < WORTH_SHARING { items.map(work).collect() } else { workers::map(items, work) }
    }

    /// Adds up a vector from each part.
    fn sum_parts(&self, work: impl Fn(&Part) -> Vec<f64> + Sync + Send) -> Vec<f64> {
        let sums = self.map_parts(self.copy.parts.iter(), work).into_iter().reduce(|mut sums, more| {
            workers::add(&mut sums, &more);
            sums
        });
        sums.unwrap_or_default()
    }

    /// `out += X vector` on the rows of a part.
    fn add_product(&self, part: &Part, columns: &[u32], vector: &[f64], out: &mut [f64]) {
        for (&j, &factor) in columns.iter().zip(vector).filter(|entry| *entry.1 != 0.0) {
            if (j as usize) < self.copy.width {
                add_multiple(out, factor, &self.copy.dense(j as usize)[part.rows.clone()]);
            } else {
                part.for_each(j as usize, |i, x| out[i] += factor * x);
            }
        }
    }

    #[inline(always)]
    fn dot(&self, part: &Part, column: usize, vector: &[f64]) -> f64 {
        if column < self.copy.width {
            dot(&self.copy.dense(column)[part.rows.clone()], vector)
        } else {
            part.dot(column, vector)
        }
    }

    /// The derivatives of the training rows from `first` on or, if `held`, of the held-out rows.
    fn derivatives(&self, first: usize, held: bool, eta: &[f64], score: &mut [f64], weight: &mut [f64]) -> Totals {
        let rows = first..first + eta.len();
        let prefetcher = Prefetcher::default();
        let mut masked = [[0.0; STRIP]; 2];
        let mut counts = [&self.copy.success[rows.clone()], &self.copy.failure[rows.clone()]];
        if let Some((_, held_out)) = self.set.held_out {
            for (masked, counts) in masked.iter_mut().zip(counts) {
                for ((masked, &count), &fold) in masked.iter_mut().zip(counts).zip(&self.copy.folds[rows.clone()]) {
                    *masked = if (fold == held_out) == held { count } else { 0.0 };
                }
            }
            counts = [&masked[0], &masked[1]];
        }
        let counts =
            Counts { success: counts[0], failure: counts[1], single: self.copy.single, prefetcher: &prefetcher };
        derivatives(self.link, Information::Observed, eta, counts, score, weight)
    }

    fn by_part<'v>(&self, mut vector: &'v mut [f64]) -> impl Iterator<Item = &'v mut [f64]> {
        self.copy.parts.iter().map(move |part| vector.split_off_mut(..part.rows.len()).unwrap_or_default())
    }

    /// Only a column whose sketch leaves a doubt is read in full.
    fn screen_dense(&self, at: &Rows, strength: impl Fn(usize) -> Strength + Sync, scores: &mut [f64]) {
        let rounded = RoundedScores::new(&at.score);
        workers::map(scores.chunks_mut(SCREENED_TOGETHER).enumerate(), |(chunk, scores)| {
            for (j, score) in (chunk * SCREENED_TOGETHER..).zip(scores) {
                let (estimate, error) = self.copy.sketches[j].score(&rounded);
                let is_sure = estimate.abs() + error < strength(j).l1;
                *score = if is_sure { estimate } else { dot(self.copy.dense(j), &at.score) };
            }
        });
    }
}

impl Likelihood for OnColumns<'_> {
    type State = Rows;

    fn evaluate(&self, columns: &[u32], coefficients: &[f64]) -> Result<Evaluation<Rows>> {
        self.workers.check()?;
        let mut rows =
            Rows { eta: zeros(self.copy.rows)?, score: zeros(self.copy.rows)?, weight: zeros(self.copy.rows)? };
        let vectors =
            self.by_part(&mut rows.eta).zip(self.by_part(&mut rows.score)).zip(self.by_part(&mut rows.weight));
        let totals = self.map_parts(self.copy.parts.iter().zip(vectors), |(part, ((eta, score), weight))| {
            if let Some(offset) = self.copy.offset.get(part.rows.clone()) {
                eta.copy_from_slice(offset);
            }
            self.add_product(part, columns, coefficients, eta);
            let strips = eta.chunks(STRIP).zip(score.chunks_mut(STRIP)).zip(weight.chunks_mut(STRIP));
            let strips = part.rows.clone().step_by(STRIP).zip(strips);
            strips.map(|(first, ((eta, score), weight))| self.derivatives(first, false, eta, score, weight)).collect()
        });
        let totals: Vec<Totals> = totals.into_iter().flat_map(|totals: Vec<Totals>| totals).collect();
        Ok(Evaluation {
            log_likelihood: totals.iter().map(|totals| totals.log_likelihood).sum(),
            weight: totals.iter().map(|totals| totals.weight).sum(),
            state: rows,
        })
    }

    fn held_log_likelihood(&self, at: &Rows) -> f64 {
        if self.set.held_out.is_none() {
            return 0.0;
        }
        let [mut score, mut weight] = [[0.0; STRIP]; 2];
        let strips = at.eta.chunks(STRIP).enumerate();
        strips.map(|(k, eta)| self.derivatives(k * STRIP, true, eta, &mut score, &mut weight).log_likelihood).sum()
    }

    fn margins(&self, at: &Rows, columns: &[u32]) -> Vec<[f64; 3]> {
        let (dense, others) = self.split(columns);
        let sums = self.sum_parts(|part| {
            let score = &at.score[part.rows.clone()];
            let weight = &at.weight[part.rows.clone()];
            let mut margins = Vec::with_capacity(3 * columns.len());
            for &j in dense {
                margins.extend(shifted_margins(&self.copy.dense(j as usize)[part.rows.clone()], 0.0, score, weight));
            }
            for &j in others {
                let mut sums = [0.0; 3];
                part.for_each(j as usize, |i, x| {
                    sums = [sums[0] + x * score[i], sums[1] + x * weight[i], sums[2] + x * x * weight[i]];
                });
                margins.extend(sums);
            }
            margins
        });
        sums.as_chunks().0.to_vec()
    }

    fn dense_gram(&self, at: &Rows) -> Vec<f64> {
        let width = self.copy.width;
        if width > MAX_SMALL_GRAM {
            return Vec::new();
        }
        self.sum_parts(|part| {
            let mut gram = vec![0.0; width * width];
            for first in part.rows.clone().step_by(STRIP) {
                let rows = first..part.rows.end.min(first + STRIP);
                let columns: Vec<_> = (0..width).map(|j| (&self.copy.dense(j)[rows.clone()], 0.0)).collect();
                add_small_gram(&columns, &at.weight[rows], &mut gram);
            }
            gram
        })
    }

    fn scores(&self, at: &Rows, strength: impl Fn(usize) -> Strength + Sync) -> Vec<f64> {
        let sketched = self.copy.sketches.len();
        let mut scores = self.sum_parts(|part| {
            let score = &at.score[part.rows.clone()];
            let mut scores = vec![0.0; self.copy.size];
            for (j, sum) in scores.iter_mut().enumerate().skip(sketched) {
                *sum = self.dot(part, j, score);
            }
            scores
        });
        if sketched > 0 {
            self.screen_dense(at, strength, &mut scores[..sketched]);
        }
        scores
    }

    fn relative_cost(&self, columns: &[u32]) -> f64 {
        self.copy.entries(columns) as f64 / self.copy.all_entries() as f64
    }

    fn hessian_product(&self, at: &Rows, columns: &[u32], vector: &[f64]) -> Result<Vec<f64>> {
        self.workers.check()?;
        Ok(self.sum_parts(|part| {
            let mut moves = vec![0.0; part.rows.len()];
            self.add_product(part, columns, vector, &mut moves);
            for (moved, weight) in moves.iter_mut().zip(&at.weight[part.rows.clone()]) {
                *moved *= weight;
            }
            // Backwards, since the last columns are still in cache.
            let mut products: Vec<f64> = columns.iter().rev().map(|&j| self.dot(part, j as usize, &moves)).collect();
            products.reverse();
            products
        }))
    }

    fn descend(&self, subproblem: &Subproblem<Self>, coefficients: &mut [f64], goal: f64) -> Result<bool> {
        coordinate_descent::descend(subproblem, coefficients, goal)
    }
}
