//! The sweeps over rows that an average of predictions takes.

use fearless_simd::prelude::*;

use super::{Prefetcher, load, splat, store, vectors};

kernel! {
    /// `out = values + constant`.
    pub fn add_constant(_simd, values: &[f64], constant: f64, out: &mut [f64]) {
        for (out, value) in out.iter_mut().zip(values) {
            *out = value + constant;
        }
    }
}

kernel! {
    /// The sums of `weights * values` and of `weights * derivatives`. The terms of the latter go to `weighted`.
    pub fn weigh(
        simd,
        weights: &[f64],
        values: &[f64],
        derivatives: &[f64],
        prefetcher: &Prefetcher,
        weighted: &mut [f64],
    ) -> [f64; 2] {
        let prefetcher = prefetcher.share::<2>(weighted.len(), 4, weights.as_ptr());
        let mut value_sum = splat(simd, 0.0);
        let mut derivative_sum = splat(simd, 0.0);
        for at in vectors::<S>(weighted.len()) {
            prefetcher.fetch(at);
            let weight = load(simd, weights, at);
            let term = weight * load(simd, derivatives, at);
            value_sum += weight * load(simd, values, at);
            derivative_sum += term;
            store::<S>(term, weighted, at);
        }
        [value_sum.reduce_sum(), derivative_sum.reduce_sum()]
    }
}
