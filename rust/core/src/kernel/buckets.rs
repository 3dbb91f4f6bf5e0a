//! The two steps of a counting sort.

/// Turns the size of each bucket into its start, and returns their total.
pub fn counts_to_starts(counts: &mut [u32]) -> usize {
    counts.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start)) as usize
}

/// Takes the next place in a bucket. When all are taken, its start has become its end.
#[inline]
pub fn advance(next: &mut u32) -> usize {
    std::mem::replace(next, *next + 1) as usize
}
