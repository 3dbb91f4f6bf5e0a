//! Which of a frame's blocks a pass visits: all of them, or a sample.

use std::ops::Range;

/// One block from each stretch of so many blocks.
#[derive(Clone, Copy)]
pub struct Selection {
    stretch: usize,
}

impl Selection {
    pub const ALL: Self = Self { stretch: 1 };

    /// One block in every `stretch`.
    pub fn one_in(stretch: usize) -> Self {
        Self { stretch: stretch.max(1) }
    }

    pub fn is_all(self) -> bool {
        self.stretch == 1
    }

    /// About how many of so many `rows` it takes.
    pub fn count(self, rows: usize) -> usize {
        rows / self.stretch
    }

    /// How many blocks it takes from a frame of so many `rows`.
    pub fn runs(self, rows: usize, block_rows: usize) -> usize {
        rows.div_ceil(block_rows).div_ceil(self.stretch)
    }

    /// The rows of the `k`th block that is taken, which may lie beyond the frame.
    pub fn run(self, k: usize, block_rows: usize) -> Range<usize> {
        // The place within the stretch varies by Fibonacci hashing, in case the data has a period.
        let place = k.wrapping_mul(0x9e3779b9) / 256 % self.stretch;
        let start = (k * self.stretch + place) * block_rows;
        start..start + block_rows
    }
}
