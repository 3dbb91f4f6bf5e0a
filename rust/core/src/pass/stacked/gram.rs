//! `M'WM` for the rows' margins `M`, where `W` has a small matrix for each row.
//!
//! Each pair of equations has a block that is an ordinary `X'WX` of the base design. An ordinal row touches two
//! thresholds, so those have a row each against the base columns, and a tridiagonal block among themselves.

use super::margins::{Margins, Stacked, response};
use crate::Result;
use crate::design::{Block, GramSums, Problem};
use crate::family::levels::Kind;
use crate::kernel::cells::{ByRow, Indicators, add_cell_rows};
use crate::kernel::dense::Target;
use crate::kernel::gram::Precision;
use crate::kernel::levels::{RowMatrices, multiply_rows, weights_between_levels};
use crate::kernel::{Buffer, Panel, padded};
use crate::linalg::Gram;
use crate::workers::{self, Merge};

/// The rows that are transposed at a time, and then stay in the first-level cache.
const STRIP: usize = 128;

pub struct StackedGram {
    precision: Precision,
    /// For each pair of equations `a >= b`, the sums of the rows with positive and with negative weights. The kernel
    /// takes their roots, and most pairs have only one sign.
    pairs: Vec<[Option<GramSums>; 2]>,
    /// A padded row against the base columns for each threshold, between two rows that are not used.
    threshold_rows: Buffer,
    /// For each level, the entry between the thresholds around it.
    neighbours: Vec<f64>,
    /// Each replaced column's products with all the columns.
    replaced: Vec<f64>,
    by_row: ByRow,
}

fn pairs(equations: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..equations).flat_map(|a| (0..=a).map(move |b| (a, b)))
}

impl StackedGram {
    pub fn zeros(stacked: &Stacked, precision: Precision) -> Result<Self> {
        let stack = stacked.stack;
        let levels = if stack.thresholds() > 0 { stack.family.levels } else { 0 };
        Ok(Self {
            precision,
            pairs: pairs(stack.equations()).map(|_| [None, None]).collect(),
            threshold_rows: Buffer::new((levels + 1) * padded(stack.base.size()))?,
            neighbours: vec![0.0; levels],
            replaced: vec![0.0; stacked.problem.basis.replaced.len() * stacked.sums_len()],
            by_row: ByRow::default(),
        })
    }

    /// `matrices` must be zero in the margins that are not in use. The last two arguments are scratch.
    pub fn add(
        &mut self,
        block: &mut Block,
        margins: &Margins,
        matrices: RowMatrices,
        products: &mut Panel,
        by_equation: &mut [Panel; 2],
    ) -> Result<()> {
        let [diagonal, vector] = by_equation;
        let len = margins.stack.sources.len() + margins.replaced.len();
        for (column, sums) in margins.replaced.iter().zip(self.replaced.chunks_mut(len.max(1))) {
            multiply_rows(matrices, column, products);
            margins.add_transposed_product(block, products, vector, sums);
        }
        if margins.stack.family.kind == Kind::Ordinal {
            return self.add_ordinal(block, matrices, products, vector.column_mut(0));
        }
        margins.by_equation(matrices.diagonal, diagonal);
        margins.by_equation(matrices.vector, vector);
        let summed = RowMatrices { diagonal, vector, factors: matrices.factors };
        for (pair, (a, b)) in pairs(margins.stack.equations()).enumerate() {
            let [has_positive, has_negative] = weights_between_levels(&margins.levels, summed, a, b, products.split());
            if has_positive {
                self.add_weighted(block, pair, 0, products.column(0))?;
            }
            // On the diagonal, a negative weight is the rounding of zero.
            if has_negative && a != b {
                self.add_weighted(block, pair, 1, products.column(1))?;
            }
        }
        Ok(())
    }

    fn add_weighted(&mut self, block: &mut Block, pair: usize, side: usize, weights: &[f64]) -> Result<()> {
        let sums = match &mut self.pairs[pair][side] {
            Some(sums) => sums,
            empty => empty.insert(GramSums::zeros(block.problem(), self.precision)?),
        };
        let mut unused = vec![0.0; block.problem().design.size()];
        block.add_gram(weights, sums, weights, &mut unused)
    }

    /// A row's margins are `upper threshold + eta` and `-(lower threshold + eta)`. So with `W` its matrix in the
    /// margins, the weights between `eta` and the thresholds are `W00 - W01` and `W11 - W01`, and that of `eta` with
    /// itself is their sum, which goes in `equation_weights`.
    fn add_ordinal(
        &mut self,
        block: &mut Block,
        matrices: RowMatrices,
        room: &mut Panel,
        equation_weights: &mut [f64],
    ) -> Result<()> {
        let RowMatrices { diagonal, vector, factors } = matrices;
        let [upper, lower] = room.split();
        let len = equation_weights.len();
        let [upper_diagonal, lower_diagonal, upper_vector, lower_vector] =
            [diagonal.column(0), diagonal.column(1), vector.column(0), vector.column(1)].map(|column| &column[..len]);
        for i in 0..len {
            let difference = upper_vector[i] - lower_vector[i];
            let scaled = factors[i] * difference;
            upper[i] = upper_diagonal[i] + scaled * upper_vector[i];
            lower[i] = lower_diagonal[i] - scaled * lower_vector[i];
            equation_weights[i] = (upper_diagonal[i] + lower_diagonal[i] + scaled * difference).max(0.0);
        }
        for (i, &level) in response(block).iter().enumerate() {
            self.neighbours[level as usize] -= factors[i] * upper_vector[i] * lower_vector[i];
        }
        self.add_threshold_rows(block, &upper[..block.len], &lower[..block.len])?;
        self.add_weighted(block, 0, 0, equation_weights)
    }

    /// Adds each row, with these weights, to the rows of the thresholds above and below its level.
    fn add_threshold_rows(&mut self, block: &Block, upper: &[f64], lower: &[f64]) -> Result<()> {
        let design = &block.problem().design;
        let stride = padded(design.size());
        let levels = [Indicators::new(response(block), None)];
        for (strip, (upper, lower)) in upper.chunks(STRIP).zip(lower.chunks(STRIP)).enumerate() {
            self.by_row.arrange(&block.dense, strip * STRIP, &[], &mut [0.0; STRIP][..padded(upper.len())])?;
            for (weights, first) in [(upper, stride), (lower, 0)] {
                let target = Target { values: &mut self.threshold_rows[first..], stride };
                add_cell_rows(&self.by_row, weights, &levels, &block.dense.prefetcher, target);
            }
        }
        if !design.is_dense() {
            for (i, &level) in response(block).iter().enumerate() {
                let rows = &mut self.threshold_rows[level as usize * stride..];
                block.for_each_entry(i, |column, x| {
                    rows[column] += lower[i] * x;
                    rows[stride + column] += upper[i] * x;
                });
            }
        }
        Ok(())
    }

    /// The same sums as one matrix over the stacked columns.
    pub fn assemble(self, stacked: &Stacked) -> Result<GramSums> {
        let stack = stacked.stack;
        let mut sums = GramSums::zeros(stacked.problem, self.precision)?;
        sums.replaced_mut().copy_from_slice(&self.replaced);
        let gram = sums.gram_mut();
        for ((a, b), sides) in pairs(stack.equations()).zip(self.pairs) {
            for (side, sign) in sides.into_iter().zip([1.0, -1.0]) {
                let Some(side) = side else { continue };
                for_each_entry(side, &stacked.base, |i, j, value| {
                    add_entry(gram, stack.column(a, i), stack.column(b, j), sign * value);
                    if a != b && i != j {
                        add_entry(gram, stack.column(a, j), stack.column(b, i), sign * value);
                    }
                });
            }
        }
        let rows = self.threshold_rows.chunks(padded(stack.base.size()).max(1)).skip(1);
        for (level, row) in rows.take(stack.thresholds()).enumerate() {
            let threshold = Some(stack.threshold(level));
            for (base_column, value) in row[..stack.base.size()].iter().enumerate() {
                add_entry(gram, stack.column(0, base_column), threshold, stack.sign() * value);
            }
            // The intercept is all the thresholds together, so its entry is the sum of this one's row among them.
            let below = self.neighbours[level];
            add_entry(gram, threshold, threshold, row[stack.base.constant.start] - below - self.neighbours[level + 1]);
            add_entry(gram, threshold, level.checked_sub(1).map(|level| stack.threshold(level)), below);
        }
        Ok(sums)
    }
}

/// Visits the lower triangle, where it is stored.
fn for_each_entry(sums: GramSums, base: &Problem, mut visit: impl FnMut(usize, usize, f64)) {
    let gram = sums.settle(base);
    for i in 0..gram.size() {
        for j in gram.pattern.left_of(i).chain([i]) {
            visit(i, j, gram.get(i, j));
        }
    }
}

fn add_entry(gram: &mut Gram, i: Option<usize>, j: Option<usize>, value: f64) {
    if let (Some(i), Some(j)) = (i, j) {
        let at = gram.index(i.max(j), i.min(j));
        gram.values[at] += value;
    }
}

impl Merge for StackedGram {
    fn merge(&mut self, other: Self) {
        for (gram, other) in self.pairs.iter_mut().flatten().zip(other.pairs.into_iter().flatten()) {
            gram.merge(other);
        }
        workers::add(&mut self.threshold_rows, &other.threshold_rows);
        self.neighbours.merge(other.neighbours);
        self.replaced.merge(other.replaced);
    }
}
