//! What a data summary learns of the dense columns, while [`super::combine`] has their values in registers.

use fearless_simd::prelude::*;

use super::inspect::folded;
use super::{LANES, load, splat, store};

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
        for lane in 0..LANES {
            self.include(lane, other.low[lane], other.high[lane], other.hash[lane]);
        }
    }

    /// The least value, the greatest, and the hash.
    pub fn total(mut self) -> (f64, f64, u64) {
        for lane in 1..LANES {
            self.include(0, self.low[lane], self.high[lane], self.hash[lane]);
        }
        (self.low[0], self.high[0], self.hash[0])
    }
}

/// Each raw value goes into its column's digest and its row's hash.
pub struct Watch<'a> {
    /// These two are not padded.
    pub keys: &'a [u64],
    pub hashes: &'a mut [u64],
    pub digests: &'a mut [Digest],
}

/// A [`Watch`] on `N` columns and some of the rows.
pub(super) struct Watching<'a, S: Simd, const N: usize> {
    window: Watch<'a>,
    columns: [Column<S>; N],
}

/// A digest's three parts.
type Column<S> = (<S as Simd>::f64s, <S as Simd>::f64s, <S as Simd>::u64s);

impl<'a, S: Simd, const N: usize> Watching<'a, S, N> {
    /// On `len` rows, with the padding, from `row` on, and on the columns from `first` on.
    #[inline(always)]
    pub fn new(simd: S, watch: &'a mut Watch, (row, first): (usize, usize), len: usize) -> Self {
        let rows = row..watch.keys.len().min(row + len);
        let window = Watch {
            keys: &watch.keys[rows.clone()],
            hashes: &mut watch.hashes[rows],
            digests: &mut watch.digests[first..][..N],
        };
        let mut columns = [(splat(simd, 0.0), splat(simd, 0.0), S::u64s::splat(simd, 0)); N];
        for (k, Digest { low, high, hash }) in window.digests.iter().enumerate() {
            let sum = S::u64s::from_slice(simd, &hash[..S::f64s::LEN]);
            columns[k] = (load(simd, low, 0), load(simd, high, 0), sum);
        }
        Self { window, columns }
    }

    /// Adds the vector of rows from `at` on, unless some of them are padding.
    #[inline(always)]
    pub fn add(&mut self, simd: S, at: usize, raw: [S::f64s; N]) {
        let rows = at..at + S::f64s::LEN;
        if let (Some(keys), Some(hashes)) = (self.window.keys.get(rows.clone()), self.window.hashes.get_mut(rows)) {
            let key = S::u64s::from_slice(simd, keys);
            let mut hash = S::u64s::from_slice(simd, hashes);
            for k in 0..N {
                let (low, high, sum) = &mut self.columns[k];
                // Adding zero makes -0.0 and 0.0 one value.
                let x = raw[k] + 0.0;
                *low = low.min(x);
                *high = high.max(x);
                *sum += x.to_bits() ^ key;
                hash = ((hash << 7) | (hash >> 57)) + x.to_bits();
            }
            hash.store_slice(hashes);
        }
    }

    /// Adds the rows that do not fill a vector, from the columns' `raw` values.
    #[inline(always)]
    pub fn finish(self, raw: [&[f64]; N]) {
        let Watch { keys, hashes, digests } = self.window;
        let lanes = S::f64s::LEN;
        for k in 0..N {
            let (low, high, sum) = self.columns[k];
            store::<S>(low, &mut digests[k].low, 0);
            store::<S>(high, &mut digests[k].high, 0);
            sum.store_slice(&mut digests[k].hash[..lanes]);
        }
        for i in keys.len() / lanes * lanes..keys.len() {
            for (digest, values) in digests.iter_mut().zip(raw) {
                let x = values[i] + 0.0;
                digest.include(0, x, x, x.to_bits() ^ keys[i]);
                hashes[i] = folded(hashes[i], x.to_bits());
            }
        }
    }
}
