//! Products of sparse rows with a vector. Their slices may have any length.
//!
//! Plainly, these loop over each row's entries. If the rows differ in length, the end of each such loop is
//! mispredicted, which takes longer than the arithmetic. A ragged block therefore has one loop over all its entries,
//! and a row's part is a [`WINDOW`] of fixed length on a value for each entry. Both ways give the same bits.

use fearless_simd::f64x4;
use fearless_simd::prelude::*;

use super::SparseRows;
use super::prefetcher::prefetch;

/// The entries that few rows exceed.
const WINDOW: usize = 32;
/// A row's terms are dealt in turn to so many sums.
const PARTS: usize = 4;
/// A value for each entry must stay in the second-level cache.
const MAX_RAGGED_ENTRIES: usize = 1 << 15;
/// How far ahead entries are prefetched, unless the block is shorter.
const AHEAD: usize = 1 << 12;

kernel! {
    /// How many indices are no greater than the one before, and the greatest of all.
    pub fn falls(_simd, indices: &[u32]) -> (usize, u32) {
        let mut falls = 0u32;
        let mut greatest = indices.first().copied().unwrap_or(0);
        for (before, &index) in indices.iter().zip(indices.get(1..).unwrap_or_default()) {
            falls += u32::from(index <= *before);
            greatest = greatest.max(index);
        }
        (falls as usize, greatest)
    }
}

kernel! {
    /// Whether one loop over all the entries beats a loop for each row.
    fn is_ragged(_simd, rows: &SparseRows) -> bool {
        let [_, first_length, ..] = rows.starts[..] else { return false };
        let lengths = rows.starts[1..].iter().zip(&rows.starts).map(|(end, start)| end - start);
        let others = lengths.filter(|&length| length != first_length).count();
        rows.values.len() <= MAX_RAGGED_ENTRIES && 4 * others > rows.len()
    }
}

/// Prefetches a row's worth of the next `block` or, in a large block, of later rows. A row is taken to fill up to two
/// cache lines.
#[inline(always)]
pub(super) fn prefetch_later<T>(row: &[T], block: &[T]) {
    let later = row.as_ptr().wrapping_add(block.len().min(AHEAD));
    prefetch(later);
    prefetch(later.wrapping_add(row.len() / 2));
}

/// Visits a row's columns and values. A loop this short would run at the mercy of its alignment unless unrolled.
#[inline(always)]
pub fn for_each_entry(row: (&[u32], &[f64]), mut visit: impl FnMut(usize, f64)) {
    for_each_part(row, |_, j, x| visit(j, x));
}

/// The same, with each entry's place in the row modulo [`PARTS`].
#[inline(always)]
fn for_each_part((columns, values): (&[u32], &[f64]), mut visit: impl FnMut(usize, usize, f64)) {
    let (column_groups, last_columns) = columns.as_chunks::<PARTS>();
    let (value_groups, last_values) = values[..columns.len()].as_chunks::<PARTS>();
    for (columns, values) in column_groups.iter().zip(value_groups) {
        for (part, (&j, &x)) in columns.iter().zip(values).enumerate() {
            visit(part, j as usize, x);
        }
    }
    for part in 0..PARTS - 1 {
        if let (Some(&j), Some(&x)) = (last_columns.get(part), last_values.get(part)) {
            visit(part, j as usize, x);
        }
    }
}

#[inline(always)]
fn total([a, b, c, d]: [f64; PARTS]) -> f64 {
    (a + c) + (b + d)
}

/// `out[i] += row i' coefficients`.
pub fn product(rows: &SparseRows, coefficients: &[f64], out: &mut [f64]) {
    if is_ragged(rows) {
        return add_row_sums(rows, &terms(rows, coefficients), out);
    }
    for (out, row) in out.iter_mut().zip(rows.rows()) {
        prefetch_later(row.0, &rows.columns);
        let mut parts = [0.0; PARTS];
        for_each_part(row, |part, j, x| parts[part] += coefficients[j] * x);
        *out += total(parts);
    }
}

/// Each entry times its coefficient, and then a window of zeros.
fn terms(rows: &SparseRows, coefficients: &[f64]) -> Vec<f64> {
    let mut terms = vec![0.0; rows.values.len() + WINDOW];
    let (column_groups, last_columns) = rows.columns.as_chunks::<8>();
    let (value_groups, last_values) = rows.values.as_chunks::<8>();
    let (term_groups, last_terms) = terms[..rows.values.len()].as_chunks_mut::<8>();
    let multiply = |terms: &mut [f64], columns: &[u32], values: &[f64]| {
        for ((term, &j), x) in terms.iter_mut().zip(columns).zip(values) {
            *term = coefficients[j as usize] * x;
        }
    };
    for ((terms, columns), values) in term_groups.iter_mut().zip(column_groups).zip(value_groups) {
        prefetch_later(&columns[..1], &rows.columns);
        multiply(terms, columns, values);
    }
    multiply(last_terms, last_columns, last_values);
    terms
}

kernel! {
    /// Adds the sum of each row's `terms` to `out`.
    fn add_row_sums(simd, rows: &SparseRows, terms: &[f64], out: &mut [f64]) {
        /// The window that starts `n` before the middle keeps `n` terms.
        static MASKS: [[u64; WINDOW]; 2] = [[u64::MAX; WINDOW], [0; WINDOW]];
        for (out, ends) in out.iter_mut().zip(rows.starts.windows(2)) {
            let end = ends[1] as usize;
            let mut parts = f64x4::splat(simd, 0.0);
            for start in (ends[0] as usize..end).step_by(WINDOW) {
                let masks = &MASKS.as_flattened()[WINDOW.saturating_sub(end - start)..][..WINDOW];
                for (terms, masks) in terms[start..][..WINDOW].chunks_exact(PARTS).zip(masks.chunks_exact(PARTS)) {
                    let kept = f64x4::from_slice(simd, terms).to_bits() & fearless_simd::u64x4::from_slice(simd, masks);
                    parts += kept.bitcast::<f64x4<S>>();
                }
            }
            *out += total(parts.into());
        }
    }
}

kernel! {
    /// The number of each entry's row, and then a window of others.
    fn spread(_simd, rows: &SparseRows, numbers: &[f64]) -> Vec<f64> {
        let mut spread = vec![0.0; rows.values.len() + WINDOW];
        // What a window writes beyond its row, the next rows overwrite.
        for (&number, ends) in numbers[..rows.len()].iter().zip(rows.starts.windows(2)) {
            for start in (ends[0] as usize..ends[1] as usize).step_by(WINDOW) {
                spread[start..][..WINDOW].fill(number);
            }
        }
        spread
    }
}

/// Visits each entry's column and value, with its row's one of the `numbers`.
#[inline(always)]
pub fn for_each_with(rows: &SparseRows, numbers: &[f64], mut visit: impl FnMut(usize, f64, f64)) {
    if !is_ragged(rows) {
        for (&number, row) in numbers.iter().zip(rows.rows()) {
            prefetch_later(row.1, &rows.values);
            for_each_entry(row, |j, x| visit(j, x, number));
        }
        return;
    }
    let spread = spread(rows, numbers);
    let (column_groups, last_columns) = rows.columns.as_chunks::<8>();
    let (value_groups, last_values) = rows.values.as_chunks::<8>();
    let (number_groups, last_numbers) = spread[..rows.values.len()].as_chunks::<8>();
    for ((columns, values), numbers) in column_groups.iter().zip(value_groups).zip(number_groups) {
        prefetch_later(&values[..1], &rows.values);
        for ((&j, &x), &number) in columns.iter().zip(values).zip(numbers) {
            visit(j as usize, x, number);
        }
    }
    for ((&j, &x), &number) in last_columns.iter().zip(last_values).zip(last_numbers) {
        visit(j as usize, x, number);
    }
}

/// `sums += rows' v`.
pub fn transposed_product(rows: &SparseRows, v: &[f64], sums: &mut [f64]) {
    for_each_with(rows, v, |j, x, v| sums[j] += v * x);
}

/// Adds each column's weighted sum, and its weighted sum of squares.
pub fn add_margins(rows: &SparseRows, weight: &[f64], sums: &mut [[f64; 2]]) {
    for_each_with(rows, weight, |j, x, w| sums[j] = [sums[j][0] + w * x, sums[j][1] + w * x * x]);
}
