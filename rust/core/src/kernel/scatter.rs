//! Kernels that go through the columns of cells. Their slices may have any length.

kernel! {
    /// [`look_up`] in a table that holds each index less one, wrapping round.
    pub fn less_one(_simd, indices: &[u32], out: &mut [u32]) -> u32 {
        let mut bits = 0;
        for (out, index) in out.iter_mut().zip(indices) {
            *out = index.wrapping_sub(1);
            bits |= *out;
        }
        bits
    }
}

kernel! {
    /// The least index and the greatest.
    pub fn extremes(_simd, indices: &[u32]) -> (u32, u32) {
        let mut least = u32::MAX;
        let mut greatest = 0;
        for &index in indices {
            least = least.min(index);
            greatest = greatest.max(index);
        }
        (least, greatest)
    }
}

// The next are left scalar: on many processors, a vector gather is slower than the loads that it stands for.

/// Replaces each index by its entry in the table.
pub fn renumber(indices: &mut [u32], table: &[u32]) {
    let (groups, rest) = indices.as_chunks_mut::<8>();
    for group in groups {
        for index in group {
            *index = table[*index as usize];
        }
    }
    for index in rest {
        *index = table[*index as usize];
    }
}

/// `out[i] = table[indices[i]]`, for slices of one length. Returns the union of their bits.
pub fn look_up(table: &[u32], indices: &[u32], out: &mut [u32]) -> u32 {
    out.copy_from_slice(indices);
    renumber(out, table);
    out.iter().fold(0, |bits, out| bits | out)
}

/// Calls `visit` with up to five of the `columns` at a time. Nothing is allocated, since this runs for every block.
fn in_fives<'a>(mut columns: impl Iterator<Item = &'a [u32]>, mut visit: impl FnMut(&[&[u32]])) {
    let mut group: [&[u32]; 5] = Default::default();
    loop {
        let mut count = 0;
        for (place, column) in group.iter_mut().zip(&mut columns) {
            *place = column;
            count += 1;
        }
        if count == 0 {
            return;
        }
        visit(&group[..count]);
    }
}

/// `out[i] += table[columns[k][i]]` for every `k`.
pub fn gather_add<'a>(table: &[f64], columns: impl Iterator<Item = &'a [u32]>, out: &mut [f64]) {
    fn side_by_side<const N: usize>(table: &[f64], columns: &[&[u32]], out: &mut [f64]) {
        let columns: [&[u32]; N] = std::array::from_fn(|k| &columns[k][..out.len()]);
        for (i, out) in out.iter_mut().enumerate() {
            *out = columns.iter().fold(*out, |sum, columns| sum + table[columns[i] as usize]);
        }
    }
    in_fives(columns, |columns| {
        let by_count = [side_by_side::<1>, side_by_side::<2>, side_by_side::<3>, side_by_side::<4>, side_by_side::<5>];
        by_count[columns.len() - 1](table, columns, out);
    });
}

/// `sums[columns[k][i]] += values[i]` for every `k`. Taking the factors side by side lets one go ahead while another,
/// with few levels, waits for its last store.
pub fn scatter_add<'a>(columns: impl Iterator<Item = &'a [u32]>, values: &[f64], sums: &mut [f64]) {
    fn side_by_side<const N: usize>(columns: &[&[u32]], values: &[f64], sums: &mut [f64]) {
        let columns: [&[u32]; N] = std::array::from_fn(|k| &columns[k][..values.len()]);
        for (i, &value) in values.iter().enumerate() {
            for columns in &columns {
                sums[columns[i] as usize] += value;
            }
        }
    }
    in_fives(columns, |columns| {
        let by_count = [side_by_side::<1>, side_by_side::<2>, side_by_side::<3>, side_by_side::<4>, side_by_side::<5>];
        by_count[columns.len() - 1](columns, values, sums);
    });
}

kernel! {
    /// Moves each column, or else the `start` that they share, `step` for each level past the first `skipped`. A row at
    /// a skipped level goes to the `reference`, and stays.
    pub fn advance(
        _simd,
        columns: &mut [u32],
        start: Option<u32>,
        levels: &[u32],
        skipped: u32,
        step: u32,
        reference: u32,
    ) {
        for (column, &level) in columns.iter_mut().zip(levels) {
            let distance = level.wrapping_sub(skipped).wrapping_mul(step);
            let moved = start.unwrap_or(*column).wrapping_add(distance);
            *column = if level < skipped { reference } else { reference.min(moved) };
        }
    }
}

kernel! {
    /// Adds one digit of a number in mixed radix: `numbers[i] += (columns[i] - first) * step`.
    pub fn add_place(_simd, numbers: &mut [u32], columns: &[u32], first: u32, step: u32) {
        for (number, &column) in numbers.iter_mut().zip(columns) {
            *number += (column - first) * step;
        }
    }
}
