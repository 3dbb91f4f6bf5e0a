//! Vector kernels, and the crate's only unsafe code.
//!
//! Each kernel is written once, generic over the instruction set, and dispatched when it is called. Everything that it
//! calls must be `#[inline(always)]`, or it is compiled without the vector instructions; closures are avoided for the
//! same reason. Unless a kernel says otherwise, its row vectors are padded with zeros to a multiple of [`LANES`].

// Plain indices keep arrays in registers, where iterators over them may not.
#![allow(clippy::needless_range_loop)]

/// Defines `name(arguments)`, whose body sees the instruction set `S` and its token.
macro_rules! kernel {
    (
        $(#[$doc:meta])*
        $vis:vis fn $name:ident($simd:ident $(, $arg:ident: $type:ty)* $(,)?) $(-> $out:ty)? $body:block
    ) => {
        $(#[$doc])*
        $vis fn $name($($arg: $type),*) $(-> $out)? {
            #[inline(always)]
            fn generic<S: fearless_simd::Simd>($simd: S, $($arg: $type),*) $(-> $out)? $body
            fearless_simd::dispatch!($crate::kernel::level(), simd => generic(simd, $($arg),*))
        }
    };
}

pub mod bins;
pub mod buckets;
pub mod cells;
mod cloglog;
mod columns;
pub mod combine;
pub mod compact;
pub mod dense;
pub mod gram;
pub mod inspect;
#[cfg_attr(not(target_arch = "x86_64"), path = "integer_gram_absent.rs")]
pub mod integer_gram;
pub mod lanes;
pub mod levels;
pub mod link;
pub mod margins;
pub mod math;
pub mod matrix;
mod memory;
pub mod narrow;
mod prefetcher;
pub mod quadratic;
pub mod rounded;
pub mod rows;
pub mod scatter;
pub mod series;
pub mod sets;
pub mod small;
pub mod sparse;
pub mod sparse_gram;
mod sparse_rows;
pub mod strided;
#[cfg(test)]
mod tests;
pub mod watch;
pub mod weighing;

pub use columns::Columns;
use fearless_simd::{Level, prelude::*};
pub use memory::{Buffer, Panel, release_freed, zeros};
pub use prefetcher::{MemorySpan, Prefetcher, prefetch_bytes};
pub use sparse_rows::SparseRows;

/// The lanes of the widest vector.
pub const LANES: usize = 8;

/// From so many dense columns on, a block outgrows the first-level cache whatever its length.
pub const WIDE: usize = 48;

pub fn padded(len: usize) -> usize {
    len.next_multiple_of(LANES)
}

#[inline]
fn level() -> Level {
    #[cfg(test)]
    if let Some(level) = tests::FORCED.get() {
        return level;
    }
    Level::new()
}

#[inline(always)]
fn splat<S: Simd>(simd: S, value: f64) -> S::f64s {
    S::f64s::splat(simd, value)
}

#[inline(always)]
fn load<S: Simd>(simd: S, values: &[f64], at: usize) -> S::f64s {
    S::f64s::from_slice(simd, &values[at..at + S::f64s::LEN])
}

#[inline(always)]
fn store<S: Simd>(vector: S::f64s, values: &mut [f64], at: usize) {
    vector.store_slice(&mut values[at..at + S::f64s::LEN]);
}

/// # Safety
/// A whole vector must be readable at `at`.
#[inline(always)]
unsafe fn load_raw<S: Simd>(simd: S, at: *const f64) -> S::f64s {
    // SAFETY: the caller's promise.
    S::f64s::from_slice(simd, unsafe { std::slice::from_raw_parts(at, S::f64s::LEN) })
}

/// # Safety
/// A whole vector must be writable at `at`.
#[inline(always)]
unsafe fn store_raw<S: Simd>(vector: S::f64s, at: *mut f64) {
    // SAFETY: the caller's promise.
    vector.store_slice(unsafe { std::slice::from_raw_parts_mut(at, S::f64s::LEN) });
}

/// The start of each vector in `len` values.
#[inline(always)]
fn vectors<S: Simd>(len: usize) -> std::iter::StepBy<std::ops::Range<usize>> {
    (0..len).step_by(S::f64s::LEN)
}

/// Transposes the square made of the first `LEN` vectors.
#[inline(always)]
fn transposed<S: Simd>(mut rows: [S::f64s; LANES]) -> [S::f64s; LANES] {
    let half = S::f64s::LEN / 2;
    for _ in 0..S::f64s::LEN.ilog2() {
        let from = rows;
        for i in 0..half {
            (rows[2 * i], rows[2 * i + 1]) = from[i].interleave(from[i + half]);
        }
    }
    rows
}
