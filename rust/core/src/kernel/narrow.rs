//! `X'WX` and `X'v` for a handful of columns, in one loop.
//!
//! All the sums fit in registers, so no scaled copy of the columns is needed, nor the weights' roots.

use fearless_simd::prelude::*;

use super::dense::Target;
use super::gram::sum_lanes;
use super::{Columns, load_raw, splat, vectors};

pub const WIDEST: usize = 6;

kernel! {
    /// Adds the lower triangle of `X'WX` to the target, and `X'v` to `products`.
    pub fn add_narrow_gram(simd, x: &Columns, weight: &[f64], v: &[f64], products: &mut [f64], target: Target) {
        match x.width() {
            0 => {}
            1 => add::<S, 1>(simd, x, weight, v, products, target),
            2 => add::<S, 2>(simd, x, weight, v, products, target),
            3 => add::<S, 3>(simd, x, weight, v, products, target),
            4 => add::<S, 4>(simd, x, weight, v, products, target),
            5 => add::<S, 5>(simd, x, weight, v, products, target),
            _ => add::<S, WIDEST>(simd, x, weight, v, products, target),
        }
    }
}

#[inline(always)]
fn add<S: Simd, const N: usize>(simd: S, x: &Columns, weight: &[f64], v: &[f64], products: &mut [f64], target: Target) {
    assert!(x.width() == N && x.rows() <= weight.len().min(v.len()));
    let prefetcher = x.prefetcher.share::<3>(x.rows(), N * (N + 5) / 4, v.as_ptr());
    let mut columns = [v.as_ptr(); N];
    let mut shifts = [0.0; N];
    for j in 0..N {
        columns[j] = x.raw(j).as_ptr();
        shifts[j] = x.shifts[j];
    }
    // Each column's product with `v`, and then with the columns up to itself.
    let place = |i: usize| i * (i + 3) / 2;
    let mut sums = [[splat(simd, 0.0); 16]; 2];
    for at in vectors::<S>(x.rows()) {
        // SAFETY: `raw` gives all the rows, and the assertion covers the other slices.
        let w = unsafe { load_raw(simd, weight.as_ptr().add(at)) };
        // SAFETY: as above.
        let v = unsafe { load_raw(simd, v.as_ptr().add(at)) };
        let mut centred = [v; N];
        prefetcher.fetch(at);
        for i in 0..N {
            // SAFETY: as above.
            centred[i] = unsafe { load_raw(simd, columns[i].add(at)) } - shifts[i];
            let weighted = centred[i] * w;
            let column_sums = &mut sums.as_flattened_mut()[place(i)..];
            column_sums[0] = centred[i].mul_add(v, column_sums[0]);
            for j in 0..N {
                if j <= i {
                    column_sums[1 + j] = weighted.mul_add(centred[j], column_sums[1 + j]);
                }
            }
        }
    }
    let totals = [sum_lanes::<S, false>(sums[0]), sum_lanes::<S, false>(sums[1])];
    for (i, product) in products[..N].iter_mut().enumerate() {
        let column_totals = &totals.as_flattened()[place(i)..];
        *product += column_totals[0];
        for (entry, total) in target.values[i * target.stride..][..=i].iter_mut().zip(&column_totals[1..]) {
            *entry += total;
        }
    }
}
