//! Adds rows of one row-major matrix to rows of another.

use super::prefetcher::prefetch_bytes;
use super::{load, store, vectors};

/// Rows are fetched this many pairs before they are used, which hides about one miss of the second-level cache.
const AHEAD: usize = 8;

kernel! {
    /// For each pair `(i, j)`, adds row `j` of `from` to row `i` of `to`. `stride` is a multiple of the lanes.
    pub fn add_rows(simd, to: &mut [f64], from: &[f64], stride: usize, pairs: &[(u32, u32)]) {
        for (k, &(i, j)) in pairs.iter().enumerate() {
            if let Some(&(i, j)) = pairs.get(k + AHEAD) {
                prefetch_bytes(to.as_ptr().wrapping_add(i as usize * stride), stride * size_of::<f64>());
                prefetch_bytes(from.as_ptr().wrapping_add(j as usize * stride), stride * size_of::<f64>());
            }
            let to = &mut to[i as usize * stride..][..stride];
            let from = &from[j as usize * stride..][..stride];
            for at in vectors::<S>(stride) {
                store::<S>(load(simd, to, at) + load(simd, from, at), to, at);
            }
        }
    }
}
