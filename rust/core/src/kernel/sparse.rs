//! Products of sparse rows with a vector. Their slices may have any length.

use super::SparseRows;
use super::prefetcher::prefetch;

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

/// Prefetches a row's worth of the next `block` or, in a large block, of later rows. A row is taken to fill up to two
/// cache lines.
#[inline(always)]
fn prefetch_later<T>(row: &[T], block: &[T]) {
    let later = row.as_ptr().wrapping_add(block.len().min(1 << 12));
    prefetch(later);
    prefetch(later.wrapping_add(row.len() / 2));
}

/// Visits a row's columns and values. A loop this short would run at the mercy of its alignment unless unrolled.
#[inline(always)]
pub fn for_each_entry((columns, values): (&[u32], &[f64]), mut visit: impl FnMut(usize, f64)) {
    let ((groups, rest), (numbers, last)) = (columns.as_chunks::<4>(), values.as_chunks::<4>());
    for (columns, values) in groups.iter().zip(numbers) {
        columns.iter().zip(*values).for_each(|(&j, x)| visit(j as usize, x));
    }
    rest.iter().zip(last).for_each(|(&j, &x)| visit(j as usize, x));
}

/// `out[i] += row i' coefficients`.
pub fn product(rows: &SparseRows, coefficients: &[f64], out: &mut [f64]) {
    for (out, row) in out.iter_mut().zip(rows.rows()) {
        prefetch_later(row.0, &rows.columns);
        let mut sum = *out;
        for_each_entry(row, |j, x| sum += coefficients[j] * x);
        *out = sum;
    }
}

/// `sums += rows' v`.
pub fn transposed_product(rows: &SparseRows, v: &[f64], sums: &mut [f64]) {
    for (&v, row) in v.iter().zip(rows.rows()) {
        prefetch_later(row.1, &rows.values);
        for_each_entry(row, |j, x| sums[j] += v * x);
    }
}

/// Adds each column's weighted sum, and its weighted sum of squares.
pub fn add_margins(rows: &SparseRows, weight: &[f64], sums: &mut [[f64; 2]]) {
    for (&w, row) in weight.iter().zip(rows.rows()) {
        for_each_entry(row, |j, x| sums[j] = [sums[j][0] + w * x, sums[j][1] + w * x * x]);
    }
}
