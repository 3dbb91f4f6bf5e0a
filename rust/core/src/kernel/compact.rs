//! Moves the rows whose bits are set to the front. What follows them is left arbitrary.

use fearless_simd::prelude::*;

use super::{Columns, LANES, load_raw, store_raw, vectors};

/// The columns that share each mask.
const SWEPT: usize = 4;

kernel! {
    pub fn compact(simd, values: &mut [f64], keep: &[u64]) {
        let start = values.as_mut_ptr();
        // SAFETY: these are its values.
        unsafe { sweep(simd, [(start.cast_const(), start)], values.len(), keep) }
    }
}

kernel! {
    /// The same for some of the columns, which end up in the panel.
    pub fn compact_columns(simd, x: &mut Columns, columns: &[usize], keep: &[u64]) {
        let (groups, rest) = columns.as_chunks::<SWEPT>();
        for &group in groups {
            let places = group.map(|j| x.reclaim(j));
            // SAFETY: `reclaim` gives all the rows.
            unsafe { sweep(simd, places, x.rows(), keep) }
        }
        for &j in rest {
            let place = x.reclaim(j);
            // SAFETY: as above.
            unsafe { sweep(simd, [place], x.rows(), keep) }
        }
    }
}

/// # Safety
/// Each pair is a source and a target of `rows` values, which are the same or do not overlap.
#[inline(always)]
unsafe fn sweep<S: Simd, const N: usize>(simd: S, places: [(*const f64, *mut f64); N], rows: usize, keep: &[u64]) {
    assert!(rows.is_multiple_of(LANES));
    let mut kept = 0;
    for at in vectors::<S>(rows) {
        let bits = keep[at / 64] >> (at % 64) & ((1 << S::f64s::LEN) - 1);
        let mask = S::mask64s::from_bitmask(simd, bits);
        for (from, to) in places {
            // SAFETY: the caller's promise, and `kept` is at most `at`.
            unsafe { store_raw::<S>(load_raw(simd, from.add(at)).compress(mask), to.add(kept)) };
        }
        kept += bits.count_ones() as usize;
    }
}

kernel! {
    /// Lists the bits that are set.
    pub fn positions(simd, keep: &[u64], out: &mut Vec<u32>) {
        let lanes = S::u32s::LEN;
        let mut kept = 0;
        let first = S::u32s::from_fn(simd, |lane| lane as u32);
        out.resize(64 * keep.len(), 0);
        for at in (0..out.len()).step_by(lanes) {
            let bits = keep[at / 64] >> (at % 64) & ((1 << lanes) - 1);
            let set = (first + at as u32).compress(S::mask32s::from_bitmask(simd, bits));
            set.store_slice(&mut out[kept..kept + lanes]);
            kept += bits.count_ones() as usize;
        }
        out.truncate(kept);
    }
}

kernel! {
    /// Lists those of the `indices` whose bits are set. They may have any length.
    pub fn kept_indices(simd, indices: &[u32], keep: &[u64], out: &mut Vec<u32>) {
        let lanes = S::u32s::LEN;
        let whole = indices.len() / lanes * lanes;
        let mut kept = 0;
        out.resize(indices.len(), 0);
        for at in (0..whole).step_by(lanes) {
            let bits = keep[at / 64] >> (at % 64) & ((1 << lanes) - 1);
            let mask = S::mask32s::from_bitmask(simd, bits);
            let vector = S::u32s::from_slice(simd, &indices[at..at + lanes]);
            vector.compress(mask).store_slice(&mut out[kept..kept + lanes]);
            kept += bits.count_ones() as usize;
        }
        for (at, &index) in indices.iter().enumerate().skip(whole) {
            out[kept] = index;
            kept += (keep[at / 64] >> (at % 64) & 1) as usize;
        }
        out.truncate(kept);
    }
}
