//! Storage for the kernels: aligned to cache lines, and allocated without aborting.

use std::alloc::{Layout, alloc_zeroed};
use std::ops::{Deref, DerefMut};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{LANES, padded};
use crate::{Error, Result};

/// # Safety
/// All-zero bytes must be a valid value, and the type must not be empty.
pub unsafe trait Zeroable: Copy {}
// SAFETY: for each of these they are the number zero.
unsafe impl Zeroable for f64 {}
unsafe impl Zeroable for u32 {}
unsafe impl Zeroable for u64 {}

/// `len` zeros, or an error where `vec!` would abort the process. Pages that are never touched cost nothing.
pub fn zeros<T: Zeroable>(len: usize) -> Result<Vec<T>> {
    if len == 0 {
        return Ok(Vec::new());
    }
    let refused = || Error::Memory { bytes: len.saturating_mul(size_of::<T>()) };
    let layout = Layout::array::<T>(len).map_err(|_| refused())?;
    // SAFETY: the layout is not empty.
    let start = unsafe { alloc_zeroed(layout) }.cast::<T>();
    if start.is_null() {
        return Err(refused());
    }
    // Faulting in small pages would cost more than most uses of a large vector.
    #[cfg(target_os = "linux")]
    if layout.size() >= 4 << 20 {
        let skip = start.cast::<u8>().align_offset(1 << 16);
        // SAFETY: the range is inside the allocation, and this advice changes no contents.
        unsafe { libc::madvise(start.byte_add(skip).cast(), layout.size() - skip, libc::MADV_HUGEPAGE) };
    }
    // SAFETY: the global allocator gave room for exactly `len` values, and zero bytes are valid values of `T`.
    Ok(unsafe { Vec::from_raw_parts(start, len, len) })
}

/// Hands freed memory back to the system. The GNU allocator otherwise keeps whatever lies between blocks in use.
pub fn release_freed() {
    // SAFETY: it touches no block that is in use, and may be called from any thread.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Values that start on a cache line, unless they were deserialised. Only speed depends on that.
#[derive(Default)]
pub struct Buffer {
    storage: Vec<f64>,
    start: usize,
    len: usize,
}

impl Buffer {
    pub fn new(len: usize) -> Result<Self> {
        if len == 0 {
            return Ok(Self::default());
        }
        let storage: Vec<f64> = zeros(len + LANES)?;
        Ok(Self { start: storage.as_ptr().align_offset(64).min(LANES), storage, len })
    }

    /// Makes room for `len` values, and for a few more if that takes a move.
    pub fn reserve(&mut self, len: usize) -> Result<()> {
        if self.start + len > self.storage.len() {
            let mut larger = Self::new((len + len / 8).max(2 * self.len))?;
            larger[..self.len].copy_from_slice(self);
            *self = Self { len: self.len, ..larger };
        }
        Ok(())
    }

    /// Changes the length; new values are zero.
    pub fn resize(&mut self, len: usize) -> Result<()> {
        self.reserve(len)?;
        self.storage[self.start + self.len.min(len)..self.start + len].fill(0.0);
        self.len = len;
        Ok(())
    }

    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }
}

impl Serialize for Buffer {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        (**self).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Buffer {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        Vec::deserialize(deserializer).map(|storage| Self { start: 0, len: storage.len(), storage })
    }
}

impl Deref for Buffer {
    type Target = [f64];

    #[inline]
    fn deref(&self) -> &[f64] {
        &self.storage[self.start..self.start + self.len]
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [f64] {
        &mut self.storage[self.start..self.start + self.len]
    }
}

/// A column-major matrix whose number of rows, a multiple of [`LANES`], can change up to its capacity.
#[derive(Default)]
pub struct Panel {
    pub(super) values: Buffer,
    pub(super) stride: usize,
    pub(super) rows: usize,
    pub(super) columns: usize,
}

impl Panel {
    pub fn new(capacity: usize, columns: usize) -> Result<Self> {
        // An odd number of cache lines between columns spreads them over the cache's sets.
        let stride = padded(capacity) | LANES;
        Ok(Self { values: Buffer::new(stride * columns)?, stride, rows: padded(capacity), columns })
    }

    /// Makes room for `len` rows, whose values are left as they were.
    pub fn resize(&mut self, len: usize) {
        assert!(padded(len) <= self.stride);
        self.rows = padded(len);
    }

    #[inline]
    pub fn column(&self, j: usize) -> &[f64] {
        &self.values[j * self.stride..][..self.rows]
    }

    #[inline]
    pub fn column_mut(&mut self, j: usize) -> &mut [f64] {
        &mut self.values[j * self.stride..][..self.rows]
    }

    /// The columns from `j` on, and the distance between the starts of two.
    pub fn columns_from_mut(&mut self, j: usize) -> (&mut [f64], usize) {
        (&mut self.values[j * self.stride..], self.stride)
    }

    /// Where column `j` starts. Unlike a slice, this stays usable while other columns' places are taken.
    #[inline]
    pub(super) fn place_mut(&mut self, j: usize) -> *mut f64 {
        assert!(j < self.columns);
        self.values.storage.as_mut_ptr().wrapping_add(self.values.start + j * self.stride)
    }

    /// The first `N` columns, to be written together.
    pub fn split<const N: usize>(&mut self) -> [&mut [f64]; N] {
        let rows = self.rows;
        let mut columns = self.values.chunks_exact_mut(self.stride);
        std::array::from_fn(|_| &mut columns.next().expect("the panel has N columns")[..rows])
    }
}
