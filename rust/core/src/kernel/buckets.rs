//! The two steps of a counting sort.

/// Turns the size of each bucket into its start, and returns their total.
pub fn counts_to_starts(counts: &mut [u32]) -> usize {
    let mut start = 0;
    for count in counts {
        let end = start + *count;
        *count = start;
        start = end;
    }
    start as usize
}

/// Takes the next place in a bucket. When all are taken, its start has become its end.
#[inline]
pub fn advance(next: &mut u32) -> usize {
    let place = *next;
    *next += 1;
    place as usize
}
