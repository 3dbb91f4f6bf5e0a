//! One shard of rows in the order of their groups, with its products and derivatives.

use std::sync::Arc;

use super::Cells;
use crate::design::Problem;
use crate::family::Link;
use crate::kernel::lanes::{Bundle, Lanes, RowLevels, add_row_products, runs};
use crate::kernel::link::{Counts, Information, Totals, derivatives};
use crate::kernel::{LANES, MemorySpan, Prefetcher, padded};
use crate::workers;

/// The link's kernel takes so many rows at once, which stay in the first-level cache.
const BLOCK_ROWS: usize = 512;

/// One shard's rows. Those that were dropped are still here, with no successes and no failures. Columns are padded.
pub(super) struct Rows<'a> {
    pub problem: &'a Problem,
    pub shard: usize,
    pub len: usize,
    pub slopes: usize,
    pub values: &'a [f64],
    pub success: &'a [f64],
    pub failure: &'a [f64],
    pub offset: Option<&'a [f64]>,
    pub frequencies: Option<&'a [f64]>,
    /// Frequencies times sampling weights.
    pub weights: Option<&'a [f64]>,
    pub cells: &'a Arc<Cells>,
    /// Where each group's rows end.
    pub ends: &'a [u32],
    pub row_cells: &'a [u32],
    pub origins: &'a [u32],
    pub section_start: usize,
    /// The numbers of the next shard, roughly.
    pub upcoming: MemorySpan,
}

/// The derivatives of each row's log-likelihood in its linear predictor.
pub(super) struct RowDerivatives {
    pub scores: Vec<f64>,
    pub weights: Vec<f64>,
    pub totals: Totals,
}

impl Rows<'_> {
    #[inline]
    pub fn is_kept(&self, i: usize) -> bool {
        self.success[i] + self.failure[i] > 0.0
    }

    /// Row `i` of the working columns.
    #[inline]
    pub fn row(&self, i: usize) -> &[f64] {
        &self.values[i * self.slopes..][..self.slopes]
    }

    /// The frame's row that is row `i` here.
    #[inline]
    pub fn origin(&self, i: usize) -> usize {
        self.section_start + self.origins[i] as usize
    }

    #[inline]
    pub fn levels(&self) -> RowLevels<'_> {
        RowLevels { cells: self.row_cells, levels: &self.cells.levels, width: self.cells.width }
    }

    /// The sum of a vector's entries for each row's levels, with padding.
    pub fn sum_levels(&self, by_level: &[f64]) -> Vec<f64> {
        let levels = self.levels();
        let mut sums = vec![0.0; padded(self.len)];
        for (group_rows, &group) in runs(self.ends).zip(&self.cells.groups) {
            let of_group = by_level[group as usize];
            for (i, sum) in group_rows.clone().zip(&mut sums[group_rows]) {
                let mut total = of_group;
                levels.for_each(i, |level| total += by_level[level]);
                *sum = total;
            }
        }
        sums
    }

    /// The columns from `first` on.
    pub fn bundle(&self, first: usize) -> Bundle<'_> {
        Bundle { values: &self.values[first..], width: self.slopes, ends: self.ends }
    }

    pub fn bundles(&self) -> Vec<Bundle<'_>> {
        (0..self.slopes).step_by(LANES).map(|first| self.bundle(first)).collect()
    }

    /// Each row's product with a vector of coefficients.
    pub fn product(&self, coefficients: &[f64]) -> Vec<f64> {
        let (slopes, levels) = coefficients.split_at(self.slopes);
        let mut products = self.sum_levels(levels);
        for (bundle, slopes) in self.bundles().into_iter().zip(slopes.chunks(LANES)) {
            add_row_products(bundle, &Lanes::leading(slopes), &mut products[..self.len]);
        }
        products
    }

    pub fn linear_predictor(&self, coefficients: &[f64]) -> Vec<f64> {
        let mut eta = self.product(coefficients);
        if let Some(offset) = self.offset {
            workers::add(&mut eta, offset);
        }
        eta
    }

    /// The derivative of each row's weight in its linear predictor: `w (1 - 2p)` for the logit, and zero for others.
    pub fn weight_growths(&self, RowDerivatives { scores, weights, .. }: &RowDerivatives) -> Vec<f64> {
        if self.problem.link != Link::Logit {
            return vec![0.0; weights.len()];
        }
        let rows = self.success.iter().zip(self.failure).zip(scores.iter().zip(weights));
        let growth = |((success, failure), (score, weight)): ((&f64, &f64), (&f64, &f64))| {
            weight * ((failure - success + 2.0 * score) / (success + failure + f64::MIN_POSITIVE))
        };
        rows.map(growth).collect()
    }

    pub fn derivatives(&self, eta: &[f64], information: Information) -> RowDerivatives {
        let outcome = &self.problem.outcome;
        let single = outcome.trials.is_none() && self.weights.is_none();
        let counts =
            Counts { success: self.success, failure: self.failure, single, prefetcher: &Prefetcher::default() };
        let mut scores = vec![0.0; eta.len()];
        let mut weights = vec![0.0; eta.len()];
        let mut totals = Totals::default();
        for first in (0..eta.len()).step_by(BLOCK_ROWS) {
            let block = first..eta.len().min(first + BLOCK_ROWS);
            let link = self.problem.link;
            let block_totals = derivatives(
                link,
                information,
                &eta[block],
                counts.from(first),
                &mut scores[first..],
                &mut weights[first..],
            );
            totals.log_likelihood += block_totals.log_likelihood;
            totals.weight += block_totals.weight;
        }
        RowDerivatives { scores, weights, totals }
    }
}
