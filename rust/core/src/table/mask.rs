//! Sets of rows, with a bit for each.

use std::ops::Range;

/// The rows that are screened at a time. Their values stay in the first-level cache.
pub(super) const BLOCK_ROWS: usize = 1024;

/// A bit for each row of a block.
pub(super) type Bits = [u64; BLOCK_ROWS / 64];

/// A bit for each row that is used, or nothing if all are.
#[derive(Default)]
pub struct Mask(pub(super) Option<Vec<u64>>);

impl Mask {
    /// The bits of `rows`, which start at a multiple of 64, or none if they are all set.
    pub fn partial(&self, rows: &Range<usize>) -> Option<&[u64]> {
        let words = &self.0.as_ref()?[rows.start / 64..rows.end.div_ceil(64)];
        (count(words) < rows.len() as u64).then_some(words)
    }

    #[inline]
    pub fn keeps(&self, row: usize) -> bool {
        self.0.as_ref().is_none_or(|words| words[row / 64] >> (row % 64) & 1 == 1)
    }
}

#[inline]
pub(super) fn count(words: &[u64]) -> u64 {
    words.iter().map(|word| u64::from(word.count_ones())).sum()
}

#[inline]
pub(super) fn bits_where(values: &[f64], test: impl Fn(f64) -> bool) -> Bits {
    let mut bits = Bits::default();
    for (word, values) in bits.iter_mut().zip(values.chunks(64)) {
        *word = values.iter().enumerate().fold(0, |word, (i, &x)| word | u64::from(test(x)) << i);
    }
    bits
}

#[inline]
pub(super) fn both(a: &Bits, b: &Bits) -> Bits {
    std::array::from_fn(|k| a[k] & b[k])
}

#[inline]
pub(super) fn without(a: &Bits, b: &Bits) -> Bits {
    std::array::from_fn(|k| a[k] & !b[k])
}

/// The first row whose bit is set.
#[inline]
pub(super) fn first(bits: &Bits) -> Option<usize> {
    bits.iter().position(|&word| word != 0).map(|k| 64 * k + bits[k].trailing_zeros() as usize)
}
