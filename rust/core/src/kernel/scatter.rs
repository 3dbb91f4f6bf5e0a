//! Kernels that go through indices, for cells and for sparse rows. Their slices may have any length.

use super::columns::prefetch;
use super::dense::Target;
use crate::table::SparseRows;

kernel! {
    /// How many indices are no greater than the one before, and the greatest of all.
    pub fn falls(_simd, indices: &[u32]) -> (usize, u32) {
        let (mut falls, mut greatest) = (0u32, indices.first().copied().unwrap_or(0));
        for (before, &index) in indices.iter().zip(indices.get(1..).unwrap_or_default()) {
            falls += u32::from(index <= *before);
            greatest = greatest.max(index);
        }
        (falls as usize, greatest)
    }
}

// The next two are left scalar: on many processors, a vector gather is slower than the loads that it stands for.

/// `out[i] = table[indices[i]]`, for slices of one length. Returns the union of their bits.
pub fn look_up(table: &[u32], indices: &[u32], out: &mut [u32]) -> u32 {
    let ((groups, rest), (from, tail)) = (out.as_chunks_mut::<8>(), indices.as_chunks::<8>());
    for (out, indices) in groups.iter_mut().zip(from) {
        (0..8).for_each(|k| out[k] = table[indices[k] as usize]);
    }
    rest.iter_mut().zip(tail).for_each(|(out, &index)| *out = table[index as usize]);
    out.iter().fold(0, |bits, out| bits | out)
}

/// `out[i] += table[slots[k][i]]` for every `k`.
pub fn gather_add(table: &[f64], slots: &[&[u32]], out: &mut [f64]) {
    fn side_by_side<const N: usize>(table: &[f64], slots: &[&[u32]], out: &mut [f64]) {
        let slots: [&[u32]; N] = std::array::from_fn(|k| &slots[k][..out.len()]);
        for (i, out) in out.iter_mut().enumerate() {
            *out = slots.iter().fold(*out, |sum, slots| sum + table[slots[i] as usize]);
        }
    }
    for slots in slots.chunks(5) {
        [side_by_side::<1>, side_by_side::<2>, side_by_side::<3>, side_by_side::<4>, side_by_side::<5>]
            [slots.len() - 1](table, slots, out);
    }
}

/// `sums[slots[k][i]] += values[i]` for every `k`. Taking the factors side by side lets one go ahead while another, with
/// few levels, waits for its last store.
pub fn scatter_add(slots: &[&[u32]], values: &[f64], sums: &mut [f64]) {
    fn side_by_side<const N: usize>(slots: &[&[u32]], values: &[f64], sums: &mut [f64]) {
        let slots: [&[u32]; N] = std::array::from_fn(|k| &slots[k][..values.len()]);
        for (i, &value) in values.iter().enumerate() {
            slots.iter().for_each(|slots| sums[slots[i] as usize] += value);
        }
    }
    for slots in slots.chunks(5) {
        [side_by_side::<1>, side_by_side::<2>, side_by_side::<3>, side_by_side::<4>, side_by_side::<5>]
            [slots.len() - 1](slots, values, sums);
    }
}

/// `out[i] += row i' coefficients`.
pub fn sparse_product(rows: &SparseRows, coefficients: &[f64], out: &mut [f64]) {
    for (out, (columns, values)) in out.iter_mut().zip(rows.rows()) {
        *out += columns.iter().zip(values).fold(0.0, |sum, (&j, x)| sum + coefficients[j as usize] * x);
    }
}

/// `sums += rows' v`.
pub fn sparse_transposed_product(rows: &SparseRows, v: &[f64], sums: &mut [f64]) {
    for (v, (columns, values)) in v.iter().zip(rows.rows()) {
        columns.iter().zip(values).for_each(|(&j, x)| sums[j as usize] += v * x);
    }
}

/// One entry of a block of sparse rows: the entries from the start of its row to itself, and its weighted value.
#[derive(Clone, Copy, Default)]
pub struct Entry {
    start: u32,
    end: u32,
    weighted: f64,
}

/// Adds the lower triangle of `rows' W rows` to a target that starts at their first column.
///
/// Row by row, every product would land on a different cache line of a matrix that fits no cache. So the target is cut
/// into bands that do fit, and the entries are dealt to the bands that their products go to.
pub fn sparse_gram(rows: &SparseRows, weight: &[f64], bands: &mut Vec<Vec<Entry>>, target: Target) {
    const AHEAD: usize = 16;
    // Half a megabyte of the triangle to a band.
    let band_of = |j: usize| (j * j) >> 17;
    bands.resize_with(band_of(target.stride) + 1, Vec::new);
    for (i, (w, (columns, values))) in weight.iter().zip(rows.rows()).enumerate() {
        let start = rows.entries(i).start as u32;
        for (end, (&j, x)) in (start + 1..).zip(columns.iter().zip(values)) {
            bands[band_of(j as usize)].push(Entry { start, end, weighted: w * x });
        }
    }
    for band in bands {
        for (at, &Entry { start, end, weighted }) in band.iter().enumerate() {
            if let Some(ahead) = band.get(at + AHEAD) {
                for place in [ahead.start, ahead.end - 1] {
                    prefetch(rows.columns.as_ptr().wrapping_add(place as usize));
                    prefetch(rows.values.as_ptr().wrapping_add(place as usize));
                }
            }
            let (columns, values) =
                (&rows.columns[start as usize..end as usize], &rows.values[start as usize..end as usize]);
            let sums = &mut target.values[columns[columns.len() - 1] as usize * target.stride..];
            columns.iter().zip(values).for_each(|(&k, x)| sums[k as usize] += weighted * x);
        }
        band.clear();
    }
}

kernel! {
    /// Moves each slot `step` for each level past the first `skipped`. A row at a skipped level goes to the `sink`, and stays.
    pub fn advance(_simd, slots: &mut [u32], levels: &[u32], skipped: u32, step: u32, sink: u32) {
        for (slot, &level) in slots.iter_mut().zip(levels) {
            *slot = if level < skipped { sink } else { sink.min(slot.wrapping_add(level.wrapping_sub(skipped).wrapping_mul(step))) };
        }
    }
}
