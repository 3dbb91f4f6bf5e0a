//! Kernels on grouped rows that treat eight columns at once, one in each lane of a vector.
//!
//! Rows are stored one after another, and a group is a run of them. Eight values are always loaded, so the lanes past a
//! row's end hold the start of the next row. Results in those lanes mean nothing, and the rows end with [`LANES`] spare
//! values.

use std::ops::Range;

use fearless_simd::f64x8;
use fearless_simd::prelude::*;
use serde::{Deserialize, Serialize};

use super::LANES;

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

kernel! {
    /// `out += X b`.
    pub fn add_row_products(simd, x: Bundle, coefficients: &Lanes, out: &mut [f64]) {
        let coefficients = coefficients.load(simd);
        for (i, out) in out.iter_mut().enumerate() {
            *out += (x.row(simd, i) * coefficients).reduce_sum();
        }
    }
}

kernel! {
    /// Writes each group's weighted mean, given its total weight, and returns `X' scores`.
    pub fn group_means(simd, x: Bundle, weights: &[f64], scores: &[f64], totals: &[f64], means: &mut [Lanes]) -> Lanes {
        let mut products = f64x8::splat(simd, 0.0);
        for ((rows, &total), mean) in runs(x.ends).zip(totals).zip(means) {
            let mut sum = f64x8::splat(simd, 0.0);
            for i in rows {
                let row = x.row(simd, i);
                sum = row.mul_add(f64x8::splat(simd, weights[i]), sum);
                products = row.mul_add(f64x8::splat(simd, scores[i]), products);
            }
            *mean = Lanes::of(sum * per_weight(1.0, total));
        }
        Lanes::of(products)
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
        // Single values are read back from a strip in memory, which is quicker than taking them out of a vector.
        const STRIP: usize = 32;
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
        let mut products = [Lanes::default(); LANES];
        for (product, sum) in products.iter_mut().zip(sums) {
            *product = Lanes::of(sum);
        }
        products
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

kernel! {
    /// Adds each row, less its group's mean and times its weight, to the `sums` of its level.
    pub fn add_centred_rows(simd, x: Bundle, means: &[Lanes], weights: &[f64], levels: &[u32], sums: &mut [Lanes]) {
        for (rows, mean) in runs(x.ends).zip(means) {
            let mean = mean.load(simd);
            for i in rows {
                let sum = &mut sums[levels[i] as usize];
                *sum = Lanes::of((x.row(simd, i) - mean).mul_add(f64x8::splat(simd, weights[i]), sum.load(simd)));
            }
        }
    }
}

/// Where [`add_residual_rows`] finds what to take from each row.
#[derive(Clone, Copy)]
pub struct Fitted<'a> {
    /// One in the lanes that are columns of the rows, and zero in the others.
    pub mask: Lanes,
    pub by_level: &'a [Lanes],
    /// The level that each group is.
    pub groups: &'a [u32],
    /// Each row's cell, and each cell's level of `width` more factors.
    pub cells: &'a [u32],
    pub levels: &'a [u32],
    pub width: usize,
}

kernel! {
    /// Adds each row, less the entries of its levels and times its factor, to `sums` from its place on.
    pub fn add_residual_rows(simd, x: Bundle, fitted: Fitted, factors: &[f64], places: &[usize], sums: &mut [f64]) {
        let mask = fitted.mask.load(simd);
        for (rows, &group) in runs(x.ends).zip(fitted.groups) {
            let of_group = fitted.by_level[group as usize].load(simd);
            for i in rows {
                let mut residuals = x.row(simd, i) * mask - of_group;
                for &level in &fitted.levels[fitted.cells[i] as usize * fitted.width..][..fitted.width] {
                    residuals -= fitted.by_level[level as usize].load(simd);
                }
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
        for (cells, &total) in runs(self.ends).zip(self.totals) {
            if cells.len() < 2 {
                continue;
            }
            let mean = self.mean(simd, width, cells.clone(), total, vector);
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
            for ((own, &total), out) in runs(cells.ends).zip(cells.totals).zip(out) {
                *out = Lanes::of(out.load(simd) - cells.mean(simd, cells.width, own, total, vector));
            }
        }
    }
}
