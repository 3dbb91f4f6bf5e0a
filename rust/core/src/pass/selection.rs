//! Which of a frame's rows a pass visits: all of them, a sample, or one of the slices that share them out.

use std::ops::Range;

/// Slices share out each stretch of so many rows.
pub const STRETCH: usize = 1 << 14;
/// A sample takes runs of at least so many rows from a slice.
const MIN_RUN: usize = 256;

/// One run of rows from every so many stretches. Both vary in place, in case the data has a period.
#[derive(Clone, Copy)]
pub struct Selection {
    every: f64,
    /// Without one, a stretch is a block, and all of it is taken.
    slice: Option<Slice>,
}

#[derive(Clone, Copy)]
struct Slice {
    start: usize,
    len: usize,
    /// The leading rows of it that are visited.
    taken: usize,
}

impl Selection {
    pub const ALL: Self = Self { every: 1.0, slice: None };

    /// These `places` in each stretch. Their number must be a power of two from 64, which divides the first. Slices
    /// whose places do not overlap have no row in common.
    pub fn slice(places: Range<usize>) -> Self {
        let Range { start, end } = places;
        assert!((end - start).is_power_of_two() && start.is_multiple_of(end - start) && end <= STRETCH);
        Self { every: 1.0, slice: Some(Slice { start, len: end - start, taken: end - start }) }
    }

    /// About one in `ratio` of the frame's rows, or of the slice's.
    pub fn thinned(self, ratio: f64) -> Self {
        let Some(slice) = self.slice else { return Self { every: ratio.floor().max(1.0), slice: None } };
        let wanted = slice.len as f64 / ratio.max(1.0);
        let taken = (wanted.ceil() as usize).next_power_of_two().max(MIN_RUN).min(slice.len);
        Self { every: taken as f64 / wanted, slice: Some(Slice { taken, ..slice }) }
    }

    pub fn is_all(self) -> bool {
        self.every == 1.0 && self.slice.is_none()
    }

    /// Whether blocks of any size give the same rows.
    pub fn ignores_blocks(self) -> bool {
        self.every == 1.0 || self.slice.is_some()
    }

    /// About how many of so many `rows` it takes.
    pub fn count(self, rows: usize) -> usize {
        (rows as f64 * self.slice.map_or(1.0, |slice| slice.taken as f64 / STRETCH as f64) / self.every) as usize
    }

    /// How many runs a frame of so many `rows` has.
    pub fn runs(self, rows: usize, block: usize) -> usize {
        (rows.div_ceil(self.slice.map_or(block, |_| STRETCH)) as f64 / self.every).ceil() as usize
    }

    /// The rows of run `k`, which may lie beyond the frame.
    pub fn run(self, k: usize, block: usize) -> Range<usize> {
        let scramble = |k: usize| k.wrapping_mul(0x9e3779b9) / 256;
        let stretch = (k as f64 * self.every) as usize + scramble(k) % self.every as usize;
        let (start, len) = self.slice.map_or((stretch * block, block), |Slice { start, len, taken }| {
            // The same leading bits are flipped in every slice, so that they keep apart.
            (stretch * STRETCH + (start ^ (scramble(stretch) / 1024 % STRETCH / len * len)), taken)
        });
        start..start + len
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slices_share_out_the_rows_and_their_samples_stay_inside() {
        let rows = 37 * STRETCH + 1001;
        let list =
            |own: Selection| (0..own.runs(rows, 256)).flat_map(move |k| own.run(k, 256)).filter(|&row| row < rows);
        let mut owners = vec![None; rows];
        for edges in [0, 64, 128, 256, 512, 1024, 2048, 4096, 6144, 8192, STRETCH].windows(2) {
            let slice = Selection::slice(edges[0]..edges[1]);
            list(slice).for_each(|row| assert!(owners[row].replace(edges[0]).is_none()));
            for sample in [1.0, 1.3, 2.0, 7.5, 900.0].map(|ratio| slice.thinned(ratio)) {
                let taken: Vec<usize> = list(sample).collect();
                assert!(taken.is_sorted_by(|a, b| a < b) && taken.iter().all(|&row| owners[row] == Some(edges[0])));
                assert!(taken.len().abs_diff(sample.count(rows)) <= edges[1] - edges[0]);
            }
        }
        assert!(!owners.contains(&None));
    }
}
