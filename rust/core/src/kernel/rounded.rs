//! Columns rounded to one byte for each value, which tell cheaply that a product is small.

use fearless_simd::prelude::*;

kernel! {
    /// Writes each value as a whole number of units. Returns the unit, and the Euclidean length of what is lost.
    pub fn round_to_bytes(simd, values: &[f64], bytes: &mut [i8]) -> (f64, f64) {
        /// Adding this leaves the nearest whole number in the lowest bits.
        const ROUNDER: f64 = (3u64 << 51) as f64;
        let mut greatest = super::splat(simd, f64::MIN_POSITIVE * 128.0);
        for vector in values.chunks_exact(S::f64s::LEN) {
            greatest = greatest.max(super::load(simd, vector, 0).abs());
        }
        let unit = greatest.as_slice().iter().copied().fold(0.0, f64::max) / f64::from(i8::MAX);
        let per_unit = unit.recip();
        for (byte, value) in bytes.iter_mut().zip(values) {
            *byte = (value * per_unit + ROUNDER).to_bits() as i8;
        }
        let mut lost = super::splat(simd, 0.0);
        for vector in values.chunks_exact(S::f64s::LEN) {
            let units = super::load(simd, vector, 0) * per_unit;
            let error = units - ((units + ROUNDER) - ROUNDER);
            lost = error.mul_add(error, lost);
        }
        (unit, unit * lost.reduce_sum().sqrt())
    }
}

kernel! {
    /// The exact dot product of two slices of any one length.
    pub fn rounded_dot(_simd, bytes: &[i8], other: &[i16]) -> i64 {
        /// So many products of a byte with a number under 2^12 cannot overflow 32 bits.
        const RUN: usize = 1 << 12;
        let mut total = 0;
        for (bytes, other) in bytes.chunks(RUN).zip(other.chunks(RUN)) {
            let mut sum = 0i32;
            for (&byte, &other) in bytes.iter().zip(other) {
                sum = sum.wrapping_add(i32::from(byte) * i32::from(other));
            }
            total += i64::from(sum);
        }
        total
    }
}

/// The greatest size of the numbers that [`rounded_dot`] multiplies by bytes.
pub const MAX_FACTOR: f64 = 4095.0;
