//! Sums over a block's rows, kept apart by subgroup.

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::design::Block;
use crate::kernel::dense::{add_multiple, dots, sum};
use crate::kernel::matrix::{SIDE_BY_SIDE, transposed_products};
use crate::kernel::weighing::weigh;
use crate::kernel::{Panel, padded};
use crate::workers::Merge;

/// Up to this many groups each get a product over the whole block, which vectors make about eight times as quick as
/// adding the rows one by one.
const MAX_WHOLE_BLOCK_GROUPS: usize = 8;

/// The trials whose linear predictor is not finite.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct NonFinite {
    /// Separation predicts a failure, or a success, with certainty.
    pub failures: f64,
    pub successes: f64,
    /// The fit does not determine the prediction.
    pub unidentified: f64,
}

impl NonFinite {
    pub fn add(&mut self, eta: f64, trials: f64) {
        match eta {
            f64::NEG_INFINITY => self.failures += trials,
            f64::INFINITY => self.successes += trials,
            _ => self.unidentified += trials,
        }
    }
}

/// A sum over one subgroup's trials, with its gradient in the coefficients.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Total {
    pub value: f64,
    /// The derivative of the value in a constant that is added to every linear predictor.
    pub derivative: f64,
    /// As [`Block::add_transposed_product`] lays it out.
    pub gradient: Vec<f64>,
    /// A further part of the gradient, in centred coordinates. Only slopes have one.
    pub centred: Vec<f64>,
    /// The gradient in the levels of any absorbed effects.
    pub by_level: Vec<f64>,
    pub non_finite: NonFinite,
}

impl Total {
    /// Adds a multiple of the block's row `i` to the gradient.
    pub fn add_row(&mut self, block: &Block, i: usize, factor: f64) {
        let (plain, replaced) = self.gradient.split_at_mut(block.problem().design.size());
        for (column, sum) in plain[..block.dense.width()].iter_mut().enumerate() {
            *sum += factor * block.dense.centred(column, i);
        }
        block.for_each_entry(i, |column, x| plain[column] += factor * x);
        block.add_to_levels(i, factor, &mut self.by_level);
        for (k, sum) in replaced.iter_mut().enumerate() {
            *sum += factor * block.replaced.column(k)[i];
        }
    }

    /// Adds to the gradient a row whose only entry is `x`, in `column`.
    pub fn add_entry(&mut self, block: &Block, column: usize, x: f64) {
        let problem = block.problem();
        let (plain, replaced) = self.gradient.split_at_mut(problem.design.size());
        plain[column] += x;
        for (sum, (_, vector)) in replaced.iter_mut().zip(&problem.basis.replaced) {
            *sum += x * vector.get(column);
        }
    }
}

impl Merge for Total {
    fn merge(&mut self, other: Self) {
        self.value += other.value;
        self.derivative += other.derivative;
        self.gradient.merge(other.gradient);
        self.centred.merge(other.centred);
        self.by_level.merge(other.by_level);
        self.non_finite.failures += other.non_finite.failures;
        self.non_finite.successes += other.non_finite.successes;
        self.non_finite.unidentified += other.non_finite.unidentified;
    }
}

/// The subgroup and the weight of each row of a block.
pub struct Subgroups {
    pub of_row: Vec<usize>,
    /// Padded with zeros.
    pub trials: Vec<f64>,
    count: usize,
    /// If there are several groups but few: for each one, the trials with zeros in the others' rows.
    masked: Vec<Vec<f64>>,
}

impl Subgroups {
    /// The groups are the combinations of the levels of `factors`, with the last varying fastest.
    pub fn new(block: &Block, factors: &[usize]) -> Self {
        let counts = block.counts();
        let mut trials = counts.success.to_vec();
        add_multiple(&mut trials, 1.0, counts.failure);
        let mut of_row = vec![0; block.len];
        let mut count = 1;
        for &factor in factors {
            let levels = block.problem().design.factors[factor].levels.len();
            for (group, &level) in of_row.iter_mut().zip(&block.levels[factor]) {
                *group = *group * levels + level as usize;
            }
            count *= levels;
        }
        let mut masked = Vec::new();
        if (2..=MAX_WHOLE_BLOCK_GROUPS).contains(&count) {
            masked.resize(count, vec![0.0; padded(block.len)]);
            for (i, &group) in of_row.iter().enumerate() {
                masked[group][i] = trials[i];
            }
        }
        Self { of_row, trials, count, masked }
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn add_trials(&self, totals: &mut [f64]) {
        if self.count == 1 {
            totals[0] += sum(&self.trials);
            return;
        }
        for (&group, trials) in self.of_row.iter().zip(&self.trials) {
            totals[group] += trials;
        }
    }

    fn add_row_by_row(&self, block: &Block, values: &[f64], derivatives: &[f64], totals: &mut [Total]) {
        for (i, &group) in self.of_row.iter().enumerate() {
            let total = &mut totals[group];
            let weighted = derivatives[i] * self.trials[i];
            total.value += values[i] * self.trials[i];
            total.derivative += weighted;
            total.add_row(block, i, weighted);
        }
    }
}

/// Room that [`Totals`] uses for one block after another.
#[derive(Default)]
pub struct Room {
    weighted: Panel,
    rows: usize,
    columns: usize,
}

/// Adds summands over a block to their totals, of which each summand has one for each subgroup.
///
/// The products with the dense columns wait until several can share one reading of them, or until [`Self::finish`].
pub struct Totals<'a, 'b> {
    block: &'a Block<'b>,
    groups: &'a Subgroups,
    totals: &'a mut [Total],
    /// The weighted derivatives that wait, and the index of each one's total.
    weighted: &'a mut Panel,
    waiting: Vec<usize>,
}

impl<'a, 'b> Totals<'a, 'b> {
    pub fn new(
        block: &'a Block<'b>,
        groups: &'a Subgroups,
        totals: &'a mut [Total],
        room: &'a mut Room,
    ) -> Result<Self> {
        let columns = totals.len().clamp(room.columns, SIDE_BY_SIDE);
        if room.rows < block.len || room.columns < columns {
            *room = Room { weighted: Panel::new(block.len, columns)?, rows: block.len, columns };
        }
        room.weighted.resize(block.len);
        Ok(Self { block, groups, totals, weighted: &mut room.weighted, waiting: Vec::new() })
    }

    /// A summand's total in each subgroup.
    pub fn of(&mut self, summand: usize) -> &mut [Total] {
        &mut self.totals[summand * self.groups.count..][..self.groups.count]
    }

    /// Adds each row's value, and its derivative in the linear predictor times the row. `sparse` has the changes that a
    /// scenario makes in columns of the sparse matrix.
    pub fn add(&mut self, summand: usize, values: &[f64], derivatives: &[f64], sparse: &[(usize, Vec<f64>)]) {
        let Self { block, groups, .. } = *self;
        for (column, changes) in sparse {
            for (i, &group) in groups.of_row.iter().enumerate() {
                self.of(summand)[group].add_entry(block, *column, groups.trials[i] * derivatives[i] * changes[i]);
            }
        }
        if groups.count > MAX_WHOLE_BLOCK_GROUPS {
            return groups.add_row_by_row(block, values, derivatives, self.of(summand));
        }
        for group in 0..groups.count {
            let index = summand * groups.count + group;
            let total = &mut self.totals[index];
            let trials = groups.masked.get(group).unwrap_or(&groups.trials);
            let weighted = self.weighted.column_mut(self.waiting.len());
            let [value, derivative] = weigh(trials, values, derivatives, &block.dense.prefetcher, weighted);
            total.value += value;
            total.derivative += derivative;
            block.add_other_products(weighted, &mut total.gradient);
            if !total.by_level.is_empty() {
                for (i, &weighted) in weighted[..block.len].iter().enumerate() {
                    block.add_to_levels(i, weighted, &mut total.by_level);
                }
            }
            self.waiting.push(index);
            if self.waiting.len() == SIDE_BY_SIDE {
                self.add_dense_products();
            }
        }
    }

    pub fn finish(mut self) {
        self.add_dense_products();
    }

    fn add_dense_products(&mut self) {
        let dense = &self.block.dense;
        let width = dense.width();
        if let [index] = self.waiting[..] {
            dots(dense, self.weighted.column(0), &mut self.totals[index].gradient);
        } else if width > 0 && !self.waiting.is_empty() {
            let mut products = vec![0.0; self.waiting.len() * width];
            transposed_products(dense, self.weighted, width, &mut products);
            for (&index, products) in self.waiting.iter().zip(products.chunks(width)) {
                add_multiple(&mut self.totals[index].gradient[..width], 1.0, products);
            }
        }
        self.waiting.clear();
    }
}
