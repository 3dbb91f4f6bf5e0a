//! Looks at values without changing them: finiteness, ranges and hashes.

use fearless_simd::prelude::*;

use super::{load, splat, vectors};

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
    /// How many values are not NaN. The slice may have any length.
    pub fn count_numbers(_simd, values: &[f64]) -> usize {
        let mut count = 0;
        for x in values {
            count += usize::from(!x.is_nan());
        }
        count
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

kernel! {
    /// Whether every value is finite and above zero. The slice may have any length.
    pub fn all_positive(_simd, values: &[f64]) -> bool {
        let mut positive = true;
        for &x in values {
            positive &= (x > 0.0) & (x < f64::INFINITY);
        }
        positive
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
    /// The sum of the bits of the products. Adding zero makes -0.0 and 0.0 one value.
    pub fn sum_product_bits(_simd, values: &[f64], multipliers: &[f64]) -> u64 {
        let mut sum = 0_u64;
        for (x, multiplier) in values.iter().zip(multipliers) {
            sum = sum.wrapping_add((x * multiplier + 0.0).to_bits());
        }
        sum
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

/// A row's hash with one more value.
#[inline(always)]
pub fn folded(hash: u64, value: u64) -> u64 {
    hash.rotate_left(7).wrapping_add(value)
}

kernel! {
    /// Folds each level's key from the `table` into its row's hash. Returns a hash of the levels with their rows'
    /// `keys`.
    pub fn digest_levels(_simd, levels: &[u32], table: &[u64], keys: &[u64], hashes: &mut [u64]) -> u64 {
        let last = table.len().checked_sub(1).expect("a factor has levels");
        let mut sum = 0u64;
        for ((&level, key), hash) in levels.iter().zip(keys).zip(hashes) {
            let level_key = table[last.min(level as usize)];
            sum = sum.wrapping_add(level_key ^ key);
            *hash = folded(*hash, level_key);
        }
        sum
    }
}

kernel! {
    /// The least and the greatest of some values, none of them NaN. The slice may have any length.
    pub fn range(simd, values: &[f64]) -> (f64, f64) {
        let mut low = splat(simd, f64::INFINITY);
        let mut high = splat(simd, f64::NEG_INFINITY);
        let mut vectors = values.chunks_exact(S::f64s::LEN);
        for vector in &mut vectors {
            let x = load(simd, vector, 0);
            low = low.min(x);
            high = high.max(x);
        }
        for &x in vectors.remainder() {
            low = low.min(x);
            high = high.max(x);
        }
        (low.reduce_min(), high.reduce_max())
    }
}
