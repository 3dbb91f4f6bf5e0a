//! A training set's log-likelihood on a copy of the columns. Threads share the parts, whose sums add in order.

use super::columns::{ColumnCopy, Part};
use super::coordinate_descent;
use super::likelihood::{Evaluation, Likelihood};
use super::sketch::RoundedScores;
use super::subproblem::Subproblem;
use crate::kernel::dense::dot;
use crate::kernel::link::{Counts, Information, Link, Totals, derivatives};
use crate::kernel::margins::{FOUR, add_four, add_small_gram, dot_four, shifted_margins};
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
/// Reaching a column of a part, with the branch that its end mispredicts, costs as much as so many entries of a tile.
const COLUMN_OVERHEAD: usize = 16;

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

/// A list of columns, split by kind.
#[derive(Clone, Copy)]
struct Selection<'a> {
    dense: &'a [u32],
    others: &'a [u32],
    /// Whether going through all the entries is quicker than finding those of the `others`.
    by_tiles: bool,
}

impl Selection<'_> {
    /// For each of the `others`, appends its sums of `terms` on the rows of a part.
    fn append_sums<const N: usize>(self, part: &Part, terms: impl Fn(usize, f64) -> [f64; N], out: &mut Vec<f64>) {
        if self.by_tiles {
            return part.tiles.append_sums(self.others, terms, out);
        }
        for &j in self.others {
            out.extend_from_slice(&part.by_column.sums(j as usize, &terms));
        }
    }
}

impl OnColumns<'_> {
    fn map_parts<T: Send, R: Send>(
        &self,
        items: impl Iterator<Item = T>,
        work: impl Fn(T) -> R + Sync + Send,
    ) -> Vec<R> {
        if self.copy.entries < WORTH_SHARING { items.map(work).collect() } else { workers::map(items, work) }
    }

    /// Adds up a vector from each part.
    fn sum_parts(&self, work: impl Fn(&Part) -> Vec<f64> + Sync + Send) -> Vec<f64> {
        let sums = self.map_parts(self.copy.parts.iter(), work).into_iter().reduce(|mut sums, more| {
            workers::add(&mut sums, &more);
            sums
        });
        sums.unwrap_or_default()
    }

    fn select<'c>(&self, columns: &'c [u32]) -> Selection<'c> {
        let copy = self.copy;
        let (dense, others) = columns.split_at(columns.partition_point(|&j| (j as usize) < copy.width));
        let all_entries = copy.entries - copy.rows * copy.width;
        let cost = || copy.entries_of(others) + COLUMN_OVERHEAD * copy.parts.len() * others.len();
        Selection { dense, others, by_tiles: !copy.is_for_lasso || cost() > all_entries }
    }

    /// The part's rows of up to four dense columns. The last is repeated if there are fewer.
    fn four(&self, part: &Part, columns: &[u32]) -> [&[f64]; FOUR] {
        std::array::from_fn(|k| &self.copy.dense(columns[k.min(columns.len() - 1)] as usize)[part.rows.clone()])
    }

    /// `out += X vector` on the rows of a part.
    fn add_product(&self, part: &Part, columns: Selection, vector: &[f64], out: &mut [f64]) {
        let (dense_factors, factors) = vector.split_at(columns.dense.len());
        let nonzero = columns.dense.iter().zip(dense_factors).filter(|entry| *entry.1 != 0.0);
        let (dense, mut dense_factors): (Vec<u32>, Vec<f64>) = nonzero.unzip();
        dense_factors.resize(dense.len().next_multiple_of(FOUR), 0.0);
        for (dense, &factors) in dense.chunks(FOUR).zip(dense_factors.as_chunks().0) {
            add_four(self.four(part, dense), factors, out);
        }
        if columns.by_tiles {
            return part.tiles.add_product(columns.others, factors, out);
        }
        for (&j, &factor) in columns.others.iter().zip(factors).filter(|entry| *entry.1 != 0.0) {
            part.by_column.for_each(j as usize, |i, x| out[i] += factor * x);
        }
    }

    /// `X' vector` on the rows of a part.
    fn transposed_product(&self, part: &Part, columns: Selection, vector: &[f64]) -> Vec<f64> {
        let mut products = Vec::with_capacity(columns.dense.len() + columns.others.len());
        for dense in columns.dense.chunks(FOUR) {
            products.extend(&dot_four(self.four(part, dense), vector)[..dense.len()]);
        }
        columns.append_sums(part, |i, x| [x * vector[i]], &mut products);
        products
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

    fn equations(&self) -> usize {
        1
    }

    fn evaluate(&self, columns: &[u32], coefficients: &[f64]) -> Result<Evaluation<Rows>> {
        self.workers.check()?;
        let columns = self.select(columns);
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
        let count = columns.len();
        let columns = self.select(columns);
        let sums = self.sum_parts(|part| {
            let score = &at.score[part.rows.clone()];
            let weight = &at.weight[part.rows.clone()];
            let mut margins = Vec::with_capacity(3 * count);
            for &j in columns.dense {
                margins.extend(shifted_margins(&self.copy.dense(j as usize)[part.rows.clone()], 0.0, score, weight));
            }
            columns.append_sums(part, |i, x| [x * score[i], x * weight[i], x * x * weight[i]], &mut margins);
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
        let mut scores = vec![0.0; sketched];
        if sketched > 0 {
            self.screen_dense(at, strength, &mut scores);
        }
        let rest: Vec<u32> = (sketched as u32..self.copy.size as u32).collect();
        let (dense, others) = rest.split_at(self.copy.width - sketched);
        let columns = Selection { dense, others, by_tiles: true };
        scores.extend(self.sum_parts(|part| self.transposed_product(part, columns, &at.score[part.rows.clone()])));
        scores
    }

    fn relative_cost(&self, columns: &[u32]) -> f64 {
        // A check visits every column, even an empty one.
        self.copy.entries_of(columns) as f64 / (self.copy.entries + self.copy.size) as f64
    }

    fn hessian_product(&self, at: &Rows, columns: &[u32], vector: &[f64]) -> Result<Vec<f64>> {
        self.workers.check()?;
        let columns = self.select(columns);
        Ok(self.sum_parts(|part| {
            let mut moves = vec![0.0; part.rows.len()];
            self.add_product(part, columns, vector, &mut moves);
            for (moved, weight) in moves.iter_mut().zip(&at.weight[part.rows.clone()]) {
                *moved *= weight;
            }
            self.transposed_product(part, columns, &moves)
        }))
    }

    fn descend(&self, subproblem: &Subproblem<Self>, coefficients: &mut [f64], goal: f64) -> Result<bool> {
        coordinate_descent::descend(subproblem, coefficients, goal)
    }
}
