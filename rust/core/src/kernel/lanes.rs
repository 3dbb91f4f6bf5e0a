//! Kernels on grouped rows that treat eight columns at once, one in each lane of a vector.
//!
//! Rows are stored one after another, and a group is a run of them. Eight values are always loaded, so the lanes past a
//! row's end hold the start of the next row. Results in those lanes mean nothing, and the rows end with [`LANES`] spare
//! values.

use std::ops::Range;

use fearless_simd::f64x8;
use fearless_simd::prelude::*;
use serde::{Deserialize, Serialize};

use super::prefetcher::prefetch_far;
use super::{LANES, MemorySpan};

/// A value for each of eight columns, in one cache line.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[repr(align(64))]
pub struct Lanes(pub [f64; LANES]);

impl Lanes {
    /// The first eight `values`, or all of them and then zeros.
    pub fn leading(values: &[f64]) -> Self {
        Self(std::array::from_fn(|lane| values.get(lane).copied().unwrap_or(0.0)))
    }

    /// `self += factor * other`.
    #[inline(always)]
    pub fn add_multiple(&mut self, factor: f64, other: &Self) {
        for lane in 0..LANES {
            self.0[lane] += factor * other.0[lane];
        }
    }

    /// `self += a * b`, lane by lane.
    #[inline(always)]
    pub fn add_product(&mut self, a: &Self, b: &Self) {
        for lane in 0..LANES {
            self.0[lane] += a.0[lane] * b.0[lane];
        }
    }

    #[inline(always)]
    pub fn scaled(&self, factor: f64) -> Self {
        let mut scaled = *self;
        for lane in 0..LANES {
            scaled.0[lane] *= factor;
        }
        scaled
    }

    #[inline(always)]
    fn load<S: Simd>(&self, simd: S) -> f64x8<S> {
        f64x8::from_slice(simd, &self.0)
    }

    #[inline(always)]
    fn of<S: Simd>(vector: f64x8<S>) -> Self {
        let mut lanes = Self([0.0; LANES]);
        vector.store_slice(&mut lanes.0);
        lanes
    }
}

/// The runs that stop at `ends`.
#[inline(always)]
pub fn runs(ends: &[u32]) -> impl Iterator<Item = Range<usize>> {
    ends.iter().scan(0, |start, &end| Some(std::mem::replace(start, end as usize)..end as usize))
}

/// `sum / weight`, or zero for a group whose weight has vanished.
#[inline(always)]
pub fn per_weight(sum: f64, weight: f64) -> f64 {
    if weight >= f64::MIN_POSITIVE { sum / weight } else { 0.0 }
}

/// Eight neighbouring columns of grouped rows.
#[derive(Clone, Copy)]
pub struct Bundle<'a> {
    /// From the first of these columns in the first row.
    pub values: &'a [f64],
    /// The length of a whole row.
    pub width: usize,
    pub ends: &'a [u32],
}

impl Bundle<'_> {
    #[inline(always)]
    fn row<S: Simd>(&self, simd: S, i: usize) -> f64x8<S> {
        f64x8::from_slice(simd, &self.values[i * self.width..][..LANES])
    }
}

/// Each row's level of `width` factors besides its group.
#[derive(Clone, Copy)]
pub struct RowLevels<'a> {
    /// Each row's cell, and each cell's levels.
    pub cells: &'a [u32],
    pub levels: &'a [u32],
    pub width: usize,
}

impl RowLevels<'_> {
    /// Calls `visit` with each level of row `i`. The everyday case of one has no loop.
    #[inline(always)]
    pub fn for_each(&self, i: usize, mut visit: impl FnMut(usize)) {
        let cell = self.cells[i] as usize;
        if self.width == 1 {
            return visit(self.levels[cell] as usize);
        }
        for &level in &self.levels[cell * self.width..][..self.width] {
            visit(level as usize);
        }
    }
}

kernel! {
    /// `out += X b`.
    pub fn add_row_products(simd, x: Bundle, coefficients: &Lanes, out: &mut [f64]) {
        let coefficients = coefficients.load(simd);
        for (i, out) in out.iter_mut().enumerate() {
            *out += (x.row(simd, i) * coefficients).reduce_sum();
        }
    }
}

/// Single values are read back from a strip of so many rows, which is quicker than taking them out of a vector.
const STRIP: usize = 32;

/// What is known of some grouped rows at the current coefficients.
#[derive(Clone, Copy)]
pub struct WeightedRows<'a> {
    pub weights: &'a [f64],
    pub scores: &'a [f64],
    /// The weight of each group.
    pub totals: &'a [f64],
    pub levels: RowLevels<'a>,
    /// The rows that will be worked on next, which are fetched meanwhile.
    pub upcoming: MemorySpan,
}

kernel! {
    /// Writes each group's weighted mean. With `Z` for the rows less those means, adds each row of `WZ` to the `sums`
    /// of its levels, and returns `X' scores` and `Z'WZ`.
    pub fn centre_groups(
        simd,
        x: Bundle,
        rows: WeightedRows,
        means: &mut [Lanes],
        sums: &mut [Lanes],
    ) -> (Lanes, [Lanes; LANES]) {
        let stride = (rows.upcoming.len / rows.weights.len()).min(LANES);
        let mut gradient = f64x8::splat(simd, 0.0);
        let mut products = [f64x8::splat(simd, 0.0); LANES];
        let mut left = [Lanes::default(); STRIP];
        let mut right = [Lanes::default(); STRIP];
        let mut filled = 0;
        for ((group_rows, &total), mean) in runs(x.ends).zip(rows.totals).zip(means) {
            let mut sum = f64x8::splat(simd, 0.0);
            for i in group_rows.clone() {
                let row = x.row(simd, i);
                sum = row.mul_add(f64x8::splat(simd, rows.weights[i]), sum);
                gradient = row.mul_add(f64x8::splat(simd, rows.scores[i]), gradient);
            }
            let centre = sum * per_weight(1.0, total);
            *mean = Lanes::of(centre);
            for i in group_rows {
                prefetch_far(rows.upcoming.start.wrapping_add(i * stride));
                let centred = x.row(simd, i) - centre;
                let weighted = centred * rows.weights[i];
                rows.levels.for_each(
                    i,
                    #[inline(always)]
                    |level| sums[level] = Lanes::of(sums[level].load(simd) + weighted),
                );
                left[filled] = Lanes::of(weighted);
                right[filled] = Lanes::of(centred);
                filled += 1;
                if filled == STRIP {
                    add_outer_products(simd, &left, &right, &mut products);
                    filled = 0;
                }
            }
        }
        add_outer_products(simd, &left[..filled], &right, &mut products);
        (Lanes::of(gradient), stored(products))
    }
}

kernel! {
    /// `A'WB` for two bundles less their groups' means. Row `j` of the result is for column `j` of `a`.
    pub fn centred_products(
        simd,
        a: Bundle,
        a_means: &[Lanes],
        b: Bundle,
        b_means: &[Lanes],
        weights: &[f64],
    ) -> [Lanes; LANES] {
        let mut sums = [f64x8::splat(simd, 0.0); LANES];
        let mut left = [Lanes::default(); STRIP];
        let mut right = [Lanes::default(); STRIP];
        let mut filled = 0;
        for ((rows, a_mean), b_mean) in runs(a.ends).zip(a_means).zip(b_means) {
            for i in rows {
                left[filled] = Lanes::of((a.row(simd, i) - a_mean.load(simd)) * weights[i]);
                right[filled] = Lanes::of(b.row(simd, i) - b_mean.load(simd));
                filled += 1;
                if filled == STRIP {
                    add_outer_products(simd, &left, &right, &mut sums);
                    filled = 0;
                }
            }
        }
        add_outer_products(simd, &left[..filled], &right, &mut sums);
        stored(sums)
    }
}

#[inline(always)]
fn add_outer_products<S: Simd>(simd: S, left: &[Lanes], right: &[Lanes], sums: &mut [f64x8<S>; LANES]) {
    for (left, right) in left.iter().zip(right) {
        let right = right.load(simd);
        for (sum, &value) in sums.iter_mut().zip(&left.0) {
            *sum = right.mul_add(f64x8::splat(simd, value), *sum);
        }
    }
}

#[inline(always)]
fn stored<S: Simd>(vectors: [f64x8<S>; LANES]) -> [Lanes; LANES] {
    let mut lanes = [Lanes::default(); LANES];
    for (lanes, vector) in lanes.iter_mut().zip(vectors) {
        *lanes = Lanes::of(vector);
    }
    lanes
}

/// Where [`add_residual_rows`] finds what to take from each row.
#[derive(Clone, Copy)]
pub struct Fitted<'a> {
    /// One in the lanes that are columns of the rows, and zero in the others.
    pub mask: Lanes,
    pub by_level: &'a [Lanes],
    /// The level that each group is.
    pub groups: &'a [u32],
    pub levels: RowLevels<'a>,
}

kernel! {
    /// Adds each row, less the entries of its levels and times its factor, to `sums` from its place on.
    pub fn add_residual_rows(simd, x: Bundle, fitted: Fitted, factors: &[f64], places: &[usize], sums: &mut [f64]) {
        let mask = fitted.mask.load(simd);
        for (rows, &group) in runs(x.ends).zip(fitted.groups) {
            let of_group = fitted.by_level[group as usize].load(simd);
            for i in rows {
                let mut residuals = x.row(simd, i) * mask - of_group;
                fitted.levels.for_each(
                    i,
                    #[inline(always)]
                    |level| residuals -= fitted.by_level[level].load(simd),
                );
                let sum = &mut sums[places[i]..][..LANES];
                residuals.mul_add(f64x8::splat(simd, factors[i]), f64x8::from_slice(simd, sum)).store_slice(sum);
            }
        }
    }
}

/// Grouped cells, each with a weight and one level of each of `width` factors.
#[derive(Clone, Copy)]
pub struct WeightedCells<'a> {
    pub ends: &'a [u32],
    pub width: usize,
    pub levels: &'a [u32],
    pub weights: &'a [f64],
    /// The weight of each group.
    pub totals: &'a [f64],
    /// The groups that have several cells, in any order.
    pub joining: &'a [u32],
}

impl WeightedCells<'_> {
    /// The sum of the vector's entries for the levels of a cell.
    #[inline(always)]
    fn gather<S: Simd>(&self, simd: S, width: usize, cell: usize, vector: &[Lanes]) -> f64x8<S> {
        let mut sum = vector[self.levels[cell * width] as usize].load(simd);
        for k in 1..width {
            sum += vector[self.levels[cell * width + k] as usize].load(simd);
        }
        sum
    }

    #[inline(always)]
    fn mean<S: Simd>(&self, simd: S, width: usize, cells: Range<usize>, total: f64, vector: &[Lanes]) -> f64x8<S> {
        let mut sum = f64x8::splat(simd, 0.0);
        for cell in cells {
            sum = self.gather(simd, width, cell, vector).mul_add(f64x8::splat(simd, self.weights[cell]), sum);
        }
        sum * per_weight(1.0, total)
    }

    #[inline(always)]
    fn add_within<S: Simd>(&self, simd: S, width: usize, vector: &[Lanes], out: &mut [Lanes]) {
        for &group in self.joining {
            let start = if group == 0 { 0 } else { self.ends[group as usize - 1] };
            let cells = start as usize..self.ends[group as usize] as usize;
            let mean = self.mean(simd, width, cells.clone(), self.totals[group as usize], vector);
            for cell in cells {
                let deviation = (self.gather(simd, width, cell, vector) - mean) * self.weights[cell];
                for k in 0..width {
                    let sum = &mut out[self.levels[cell * width + k] as usize];
                    *sum = Lanes::of(sum.load(simd) + deviation);
                }
            }
        }
    }
}

kernel! {
    /// `out += D'W (D v - m)`, where `D` holds the cells' dummies and `m` is the weighted mean of `D v` in each group.
    pub fn add_within_product(simd, cells: WeightedCells, vector: &[Lanes], out: &mut [Lanes]) {
        match cells.width {
            0 => {}
            // A constant removes the loops over factors from the everyday case.
            1 => cells.add_within(simd, 1, vector, out),
            width => cells.add_within(simd, width, vector, out),
        }
    }
}

kernel! {
    /// Takes the weighted mean of `D v` in each group from its entry of `out`.
    pub fn subtract_group_means(simd, cells: WeightedCells, vector: &[Lanes], out: &mut [Lanes]) {
        if cells.width > 0 {
            for ((group_cells, &total), out) in runs(cells.ends).zip(cells.totals).zip(out) {
                *out = Lanes::of(out.load(simd) - cells.mean(simd, cells.width, group_cells, total, vector));
            }
        }
    }
}

/// A column of `L` in a factor `L D L'`, whose diagonal is one and whose other entries are minus its shares.
pub struct Pivot {
    pub node: usize,
    /// Of its entry in `D`.
    pub reciprocal: f64,
    pub shares: Range<usize>,
}

kernel! {
    /// `x = (L D L')^-1 x`, by forward and back substitution. Each of the `shares` has the number of its row.
    pub fn substitute(simd, pivots: &[Pivot], shares: &[(u32, f64)], x: &mut [Lanes]) {
        for pivot in pivots {
            let pivot_value = x[pivot.node].load(simd);
            for &(other, share) in &shares[pivot.shares.clone()] {
                let sum = &mut x[other as usize];
                *sum = Lanes::of(pivot_value.mul_add(f64x8::splat(simd, share), sum.load(simd)));
            }
        }
        for pivot in pivots.iter().rev() {
            let mut solution = x[pivot.node].load(simd) * pivot.reciprocal;
            for &(other, share) in &shares[pivot.shares.clone()] {
                solution = x[other as usize].load(simd).mul_add(f64x8::splat(simd, share), solution);
            }
            x[pivot.node] = Lanes::of(solution);
        }
    }
}
