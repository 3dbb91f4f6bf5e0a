//! Looks at values without changing them: finiteness, ranges and hashes.

use fearless_simd::prelude::*;

use super::{Panel, load, splat, vectors};

kernel! {
    /// Whether every value is finite. Anything else, times zero, is NaN.
    pub fn all_finite(simd, values: &[f64]) -> bool {
        let mut sums = [splat(simd, 0.0); 4];
        let mut groups = values.chunks_exact(4 * S::f64s::LEN);
        for group in &mut groups {
            for (k, sum) in sums.iter_mut().enumerate() {
                *sum += load(simd, group, k * S::f64s::LEN) * 0.0;
            }
        }
        for vector in groups.remainder().chunks_exact(S::f64s::LEN) {
            sums[0] += load(simd, vector, 0) * 0.0;
        }
        ((sums[0] + sums[1]) + (sums[2] + sums[3])).reduce_sum() == 0.0
    }
}

kernel! {
    /// Sets a bit in `nan` for each NaN, and in `infinite` for each infinity.
    pub fn flag(simd, values: &[f64], nan: &mut [u64], infinite: &mut [u64]) {
        for ((values, nan), infinite) in values.chunks(64).zip(nan).zip(infinite) {
            for at in vectors::<S>(values.len()) {
                let x = load(simd, values, at);
                *nan |= x.is_nan().to_bitmask() << at;
                *infinite |= x.is_infinite().to_bitmask() << at;
            }
        }
    }
}

kernel! {
    /// Whether every value is `a` or `b`. The slice may have any length.
    pub fn all_among(_simd, values: &[f64], a: f64, b: f64) -> bool {
        let mut among = true;
        for &x in values {
            among &= (x == a) | (x == b);
        }
        among
    }
}

/// Spreads each bit of `x` over the whole word, one to one (the finaliser of SplitMix64).
#[inline(always)]
pub fn mix(x: u64) -> u64 {
    let x = (x ^ (x >> 30)).wrapping_mul(0xbf58476d1ce4e5b9);
    let x = (x ^ (x >> 27)).wrapping_mul(0x94d049bb133111eb);
    x ^ (x >> 31)
}

kernel! {
    /// A key for each row's pair of values.
    pub fn keys(_simd, a: &[f64], b: &[f64], keys: &mut [u64]) {
        for ((key, a), b) in keys.iter_mut().zip(a).zip(b) {
            *key = mix(a.to_bits() ^ b.to_bits().rotate_left(32));
        }
    }
}

kernel! {
    /// A hash of a set of rows from the hashes of the rows, in any order.
    pub fn sum_mixed(_simd, hashes: &[u64]) -> u64 {
        let mut sum = 0u64;
        for &hash in hashes {
            sum = sum.wrapping_add(mix(hash));
        }
        sum
    }
}

/// A column's range, and a hash of its values together with their rows' keys, in any order.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Digest {
    pub low: f64,
    pub high: f64,
    pub hash: u64,
}

impl Digest {
    pub const EMPTY: Self = Self { low: f64::INFINITY, high: f64::NEG_INFINITY, hash: 0 };

    #[inline(always)]
    pub fn add(&mut self, other: Self) {
        self.low = self.low.min(other.low);
        self.high = self.high.max(other.high);
        self.hash = self.hash.wrapping_add(other.hash);
    }
}

kernel! {
    /// Adds as many rows as there are keys to each column's digest, and folds each value into its row's hash.
    pub fn digest(simd, panel: &Panel, keys: &[u64], hashes: &mut [u64], digests: &mut [Digest]) {
        let lanes = S::f64s::LEN;
        let whole = keys.len() / lanes * lanes;
        for (j, digest) in digests.iter_mut().enumerate() {
            let column = panel.column(j);
            let (mut low, mut high) = (splat(simd, digest.low), splat(simd, digest.high));
            let mut sum = S::u64s::splat(simd, 0);
            let rows = keys.chunks_exact(lanes).zip(hashes.chunks_exact_mut(lanes));
            for (x, (key, hash)) in column.chunks_exact(lanes).zip(rows) {
                // Adding zero makes -0.0 and 0.0 one value.
                let x = load(simd, x, 0) + 0.0;
                (low, high) = (low.min(x), high.max(x));
                sum += x.to_bits() ^ S::u64s::from_slice(simd, key);
                let old = S::u64s::from_slice(simd, hash);
                (((old << 7) | (old >> 57)) + x.to_bits()).store_slice(hash);
            }
            digest.add(Digest { low: low.reduce_min(), high: high.reduce_max(), hash: sum.reduce_sum() });
            for i in whole..keys.len() {
                let x = column[i] + 0.0;
                digest.add(Digest { low: x, high: x, hash: x.to_bits() ^ keys[i] });
                hashes[i] = hashes[i].rotate_left(7).wrapping_add(x.to_bits());
            }
        }
    }
}
