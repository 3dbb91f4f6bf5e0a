//! Numbers in someone else's memory, of any type and stride, read as `f64`.

use std::sync::Arc;

use fearless_simd::prelude::*;

use super::prefetcher::{prefetch, prefetch_far};
use super::{LANES, MemorySpan, Panel, prefetch_bytes, splat, store_raw, transposed};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar {
    F64,
    F32,
    I8,
    I16,
    I32,
    I64,
    I128,
    U8,
    U16,
    U32,
    U64,
}

/// Expands `$body` with `$T` as the Rust type of `$scalar`.
macro_rules! with_type {
    ($scalar:expr, $T:ident => $body:expr) => {
        with_type!(
            $scalar, $T, $body,
            F64 f64 F32 f32 I8 i8 I16 i16 I32 i32 I64 i64 I128 i128 U8 u8 U16 u16 U32 u32 U64 u64
        )
    };
    ($scalar:expr, $T:ident, $body:expr, $($name:ident $type:ident)*) => {
        match $scalar {
            $(Scalar::$name => {
                type $T = $type;
                $body
            })*
        }
    };
}

impl Scalar {
    pub fn size(self) -> usize {
        with_type!(self, T => size_of::<T>())
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F64 | Self::F32)
    }
}

#[derive(Clone)]
pub struct Strided {
    start: *const u8,
    len: usize,
    /// In bytes.
    stride: isize,
    scalar: Scalar,
    owner: Arc<dyn Send + Sync>,
}

// SAFETY: the memory is only read, and the owner keeps it alive on any thread.
unsafe impl Send for Strided {}
// SAFETY: as above.
unsafe impl Sync for Strided {}

/// Writes `$convert` of each value from `$first` on to `$out`. Packed values get a loop of their own, which vectorises.
macro_rules! convert {
    ($from:expr, $first:expr, $out:expr, $x:ident => $convert:expr) => {{
        let at = $from.address($first, $out.len());
        with_type!($from.scalar, T => {
            if $from.stride == size_of::<T>() as isize {
                for (i, out) in $out.iter_mut().enumerate() {
                    // SAFETY: `address` checked the range.
                    let $x = unsafe { at.cast::<T>().add(i).read_unaligned() };
                    *out = $convert;
                }
            } else {
                for (i, out) in $out.iter_mut().enumerate() {
                    // SAFETY: as above.
                    let $x = unsafe { at.offset(i as isize * $from.stride).cast::<T>().read_unaligned() };
                    *out = $convert;
                }
            }
        })
    }};
}

kernel! {
    #[allow(clippy::unnecessary_cast)]
    fn read_floats(_simd, from: &Strided, first: usize, out: &mut [f64]) {
        convert!(from, first, out, x => x as f64)
    }
}

kernel! {
    #[allow(clippy::unnecessary_cast)]
    fn read_integers(_simd, from: &Strided, first: usize, out: &mut [i64]) {
        convert!(from, first, out, x => x as i64)
    }
}

kernel! {
    #[allow(clippy::unnecessary_cast)]
    fn read_indices(_simd, from: &Strided, first: usize, out: &mut [u32]) {
        convert!(from, first, out, x => (x as i64 as u64).min(u32::MAX.into()) as u32)
    }
}

impl Strided {
    /// # Safety
    /// For as long as `owner` lives, a `scalar` must be readable at `start + i * stride` for each `i < len`.
    pub unsafe fn new(
        start: *const u8,
        len: usize,
        stride: isize,
        scalar: Scalar,
        owner: Arc<dyn Send + Sync>,
    ) -> Self {
        Self { start, len, stride, scalar, owner }
    }

    /// The packed values of an Arrow buffer.
    pub fn packed(buffer: arrow_buffer::Buffer, scalar: Scalar) -> Self {
        let start = buffer.as_ptr();
        let len = buffer.len() / scalar.size();
        // SAFETY: the buffer holds `len` whole values, and its memory does not move with it.
        unsafe { Self::new(start, len, scalar.size() as isize, scalar, Arc::new(buffer)) }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn scalar(&self) -> Scalar {
        self.scalar
    }

    #[inline(always)]
    fn address(&self, first: usize, len: usize) -> *const u8 {
        assert!(first <= self.len && len <= self.len - first);
        self.start.wrapping_offset(first as isize * self.stride)
    }

    /// Fills `out`, of any length, with the values from `first` on.
    pub fn read(&self, first: usize, out: &mut [f64]) {
        read_floats(self, first, out);
    }

    /// As [`Self::read`], exactly for integers of up to 64 bits; unsigned ones wrap.
    pub fn read_integers(&self, first: usize, out: &mut [i64]) {
        read_integers(self, first, out);
    }

    /// The values at `rows`.
    #[allow(clippy::unnecessary_cast)]
    pub fn gather(&self, rows: impl Iterator<Item = usize> + Clone, out: &mut [f64]) {
        const AHEAD: usize = 128;
        let mut later_rows = rows.clone().skip(AHEAD);
        with_type!(self.scalar, T => for (row, out) in rows.zip(out) {
            if let Some(later) = later_rows.next() {
                prefetch_far(self.place(later));
            }
            // SAFETY: `address` checks the row.
            *out = unsafe { self.address(row, 1).cast::<T>().read_unaligned() } as f64;
        })
    }

    /// As [`Self::gather`], in the manner of [`Self::read_integers`].
    #[allow(clippy::unnecessary_cast)]
    pub fn gather_integers(&self, rows: impl Iterator<Item = usize>, out: &mut [i64]) {
        with_type!(self.scalar, T => for (row, out) in rows.zip(out) {
            // SAFETY: `address` checks the row.
            *out = unsafe { self.address(row, 1).cast::<T>().read_unaligned() } as i64;
        })
    }

    /// The values themselves, if they are packed and aligned `f64`.
    #[inline]
    pub fn as_slice(&self) -> Option<&[f64]> {
        self.in_place().filter(|_| self.scalar == Scalar::F64)
    }

    /// The same for 32-bit indices. A negative one reads as a large one.
    pub fn as_indices(&self) -> Option<&[u32]> {
        self.in_place().filter(|_| matches!(self.scalar, Scalar::I32 | Scalar::U32))
    }

    #[inline]
    fn in_place<T: arrow_buffer::ArrowNativeType>(&self) -> Option<&[T]> {
        let fits = self.scalar.size() == size_of::<T>() && self.start.cast::<T>().is_aligned() && self.len > 0;
        // SAFETY: `new` was promised that these bytes can be read, and any bytes are a value of a native type.
        (fits && self.is_packed()).then(|| unsafe { std::slice::from_raw_parts(self.start.cast(), self.len) })
    }

    /// Where `row` lies, or would. This is only fit for a prefetch.
    #[inline]
    pub fn place(&self, row: usize) -> *const f64 {
        self.start.wrapping_offset(row as isize * self.stride).cast()
    }

    /// The same for `rows` of packed values.
    #[inline]
    pub fn run(&self, rows: std::ops::Range<usize>) -> MemorySpan {
        MemorySpan::of_bytes(self.place(rows.start), rows.len() * self.scalar.size())
    }

    /// Prefetches `rows`, which need not exist, if they are packed.
    #[inline]
    pub fn prefetch(&self, rows: std::ops::Range<usize>) {
        if self.is_packed() {
            prefetch_bytes(self.place(rows.start), rows.len() * self.stride as usize);
        }
    }

    /// As [`Self::read`], for indices. One that does not fit becomes `u32::MAX`.
    pub fn read_indices(&self, first: usize, out: &mut [u32]) {
        read_indices(self, first, out);
    }

    pub fn is_packed(&self) -> bool {
        self.stride == self.scalar.size() as isize
    }
}

/// Neighbouring columns of a row-major matrix, which are read together by transposing squares in registers.
pub struct RowMajor<'a>(Vec<&'a Strided>);

impl<'a> RowMajor<'a> {
    pub fn new(first: &'a Strided) -> Self {
        Self(vec![first])
    }

    /// Whether each of `next`'s values lies directly after the last column's.
    pub fn adjoins(&self, next: &Strided) -> bool {
        let last = self.0[self.0.len() - 1];
        last.scalar.is_float()
            && (last.scalar, last.stride, last.len) == (next.scalar, next.stride, next.len)
            && last.start.wrapping_add(last.scalar.size()) == next.start
            && Arc::ptr_eq(&last.owner, &next.owner)
    }

    pub fn push(&mut self, next: &'a Strided) {
        assert!(self.adjoins(next));
        self.0.push(next);
    }

    pub fn width(&self) -> usize {
        self.0.len()
    }

    /// Where `rows` lie.
    pub fn run(&self, rows: std::ops::Range<usize>) -> MemorySpan {
        MemorySpan::of_bytes(self.0[0].place(rows.start), rows.len() * self.width() * self.0[0].scalar.size())
    }

    /// Reads `rows` into the panel's columns from `column` on.
    pub fn read(&self, rows: std::ops::Range<usize>, panel: &mut Panel, column: usize) {
        let done = transpose(self, rows.start, rows.len(), panel, column);
        if done < rows.len() {
            for (k, values) in self.0.iter().enumerate() {
                values.read(rows.start + done, &mut panel.column_mut(column + k)[done..rows.len()]);
            }
        }
    }
}

kernel! {
    /// Returns how many rows it read: as many as fill whole squares.
    fn transpose(simd, from: &RowMajor, first: usize, len: usize, panel: &mut Panel, column: usize) -> usize {
        let whole = if from.width() < S::f64s::LEN { 0 } else { len / S::f64s::LEN * S::f64s::LEN };
        match from.0[0].scalar {
            Scalar::F32 => transpose_as::<S, f32>(simd, from, first..first + whole, panel, column),
            _ => transpose_as::<S, f64>(simd, from, first..first + whole, panel, column),
        }
        whole
    }
}

#[inline(always)]
fn transpose_as<S: Simd, T: Copy + Into<f64>>(
    simd: S,
    from: &RowMajor,
    rows: std::ops::Range<usize>,
    panel: &mut Panel,
    column: usize,
) {
    let lanes = S::f64s::LEN;
    let width = from.width();
    let stride = from.0[0].stride;
    let start = from.0[0].address(rows.start, rows.len());
    assert!(rows.len() <= panel.rows && column + width <= panel.columns);
    let out = panel.values.as_mut_ptr();
    for i in (0..rows.len()).step_by(lanes) {
        for j in (0..width).step_by(lanes) {
            // The last square overlaps the one before it rather than run past the edge.
            let j = j.min(width - lanes);
            let mut square = [splat(simd, 0.0); LANES];
            for (k, vector) in square.iter_mut().enumerate().take(lanes) {
                // A square reads several rows at once, which the processor's prefetcher follows badly.
                prefetch(start.wrapping_offset((i + k + 6 * LANES) as isize * stride).cast::<T>().wrapping_add(j));
                let mut row = [0.0; LANES];
                for (lane, value) in row.iter_mut().enumerate().take(lanes) {
                    // SAFETY: `address` checked the rows, and `push` that all `width` columns adjoin.
                    *value =
                        unsafe { start.offset((i + k) as isize * stride).cast::<T>().add(j + lane).read_unaligned() }
                            .into();
                }
                *vector = super::load(simd, &row, 0);
            }
            let columns = transposed::<S>(square);
            for k in 0..lanes {
                // SAFETY: the assertion keeps these rows and columns inside the panel.
                unsafe { store_raw::<S>(columns[k], out.add((column + j + k) * panel.stride + i)) };
            }
        }
    }
}
