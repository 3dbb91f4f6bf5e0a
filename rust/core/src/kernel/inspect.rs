//! Looks at values without changing them: finiteness, ranges and hashes.

use fearless_simd::prelude::*;

use super::{Columns, LANES, load, load_raw, splat, store, vectors};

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
    /// A hash of a set of rows from the hashes of the rows, in any order.
    pub fn sum_mixed(_simd, hashes: &[u64]) -> u64 {
        let mut sum = 0u64;
        for &hash in hashes {
            sum = sum.wrapping_add(mix(hash));
        }
        sum
    }
}

/// A column's range, and a hash of its values together with their rows' keys, in any order. Each is kept lane by lane.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct Digest {
    low: [f64; LANES],
    high: [f64; LANES],
    hash: [u64; LANES],
}

impl Digest {
    pub const EMPTY: Self = Self { low: [f64::INFINITY; LANES], high: [f64::NEG_INFINITY; LANES], hash: [0; LANES] };

    #[inline(always)]
    fn include(&mut self, lane: usize, low: f64, high: f64, hash: u64) {
        self.low[lane] = if low < self.low[lane] { low } else { self.low[lane] };
        self.high[lane] = if high > self.high[lane] { high } else { self.high[lane] };
        self.hash[lane] = self.hash[lane].wrapping_add(hash);
    }

    pub fn add(&mut self, other: Self) {
        (0..LANES).for_each(|lane| self.include(lane, other.low[lane], other.high[lane], other.hash[lane]));
    }

    /// The least value, the greatest, and the hash.
    pub fn total(mut self) -> (f64, f64, u64) {
        (1..LANES).for_each(|lane| self.include(0, self.low[lane], self.high[lane], self.hash[lane]));
        (self.low[0], self.high[0], self.hash[0])
    }
}

kernel! {
    /// Adds as many raw rows as there are keys to each column's digest, and folds each value into its row's hash.
    pub fn digest(simd, x: &Columns, keys: &[u64], hashes: &mut [u64], digests: &mut [Digest]) {
        let (mut first, (groups, rest)) = (0, digests.as_chunks_mut::<3>());
        for digests in groups {
            digest_columns(simd, x, first, keys, hashes, digests);
            first += 3;
        }
        for (j, digest) in (first..).zip(rest) {
            digest_columns(simd, x, j, keys, hashes, std::array::from_mut(digest));
        }
    }
}

/// For `N` columns from `first` on.
#[inline(always)]
fn digest_columns<S: Simd, const N: usize>(
    simd: S,
    x: &Columns,
    first: usize,
    keys: &[u64],
    hashes: &mut [u64],
    digests: &mut [Digest; N],
) {
    let (lanes, whole) = (S::f64s::LEN, keys.len() / S::f64s::LEN * S::f64s::LEN);
    let mut columns = [(&[][..], splat(simd, 0.0), splat(simd, 0.0), S::u64s::splat(simd, 0)); N];
    for (k, Digest { low, high, hash }) in digests.iter().enumerate() {
        let sum = S::u64s::from_slice(simd, &hash[..lanes]);
        columns[k] = (&x.raw(first + k)[..keys.len()], load(simd, low, 0), load(simd, high, 0), sum);
    }
    let ahead = x.ahead.share::<2>(whole, 2 * N, columns[0].0.as_ptr());
    for (at, (key, own)) in vectors::<S>(whole).zip(keys.chunks_exact(lanes).zip(hashes.chunks_exact_mut(lanes))) {
        ahead.fetch(at);
        let (key, mut hash) = (S::u64s::from_slice(simd, key), S::u64s::from_slice(simd, own));
        for (values, low, high, sum) in &mut columns {
            // SAFETY: the column has a value for each key.
            let x = unsafe { load_raw(simd, values.as_ptr().add(at)) };
            // Adding zero makes -0.0 and 0.0 one value.
            let x = x + 0.0;
            (*low, *high, *sum) = (low.min(x), high.max(x), *sum + (x.to_bits() ^ key));
            hash = ((hash << 7) | (hash >> 57)) + x.to_bits();
        }
        hash.store_slice(own);
    }
    for (digest, (values, low, high, sum)) in digests.iter_mut().zip(columns) {
        store::<S>(low, &mut digest.low, 0);
        store::<S>(high, &mut digest.high, 0);
        sum.store_slice(&mut digest.hash[..lanes]);
        for i in whole..keys.len() {
            let x = values[i] + 0.0;
            digest.include(0, x, x, x.to_bits() ^ keys[i]);
            hashes[i] = folded(hashes[i], x.to_bits());
        }
    }
}

/// A row's hash with one more value.
#[inline(always)]
pub fn folded(hash: u64, value: u64) -> u64 {
    hash.rotate_left(7).wrapping_add(value)
}

kernel! {
    /// As [`digest`] for a factor whose levels have the keys in `table`. Returns its hash.
    pub fn digest_levels(_simd, levels: &[u32], table: &[u64], keys: &[u64], hashes: &mut [u64]) -> u64 {
        let (last, mut sum) = (table.len().checked_sub(1).expect("a factor has levels"), 0u64);
        for ((&level, key), hash) in levels.iter().zip(keys).zip(hashes) {
            let own = table[last.min(level as usize)];
            (sum, *hash) = (sum.wrapping_add(own ^ key), folded(*hash, own));
        }
        sum
    }
}

kernel! {
    /// The least and the greatest of some values, none of them NaN. The slice may have any length.
    pub fn range(simd, values: &[f64]) -> (f64, f64) {
        let (mut low, mut high) = (splat(simd, f64::INFINITY), splat(simd, f64::NEG_INFINITY));
        let mut vectors = values.chunks_exact(S::f64s::LEN);
        for vector in &mut vectors {
            (low, high) = (low.min(load(simd, vector, 0)), high.max(load(simd, vector, 0)));
        }
        for &x in vectors.remainder() {
            (low, high) = (low.min(x), high.max(x));
        }
        (low.reduce_min(), high.reduce_max())
    }
}
