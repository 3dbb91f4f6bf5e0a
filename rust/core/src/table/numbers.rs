//! A column of numbers, dates or booleans, read in place from the chunks that it came in. Only decimals are copied.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, downcast_primitive_array};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_schema::{DataType, TimeUnit};

use super::times::{self, NANOSECONDS_PER_DAY, Nanoseconds, nanoseconds_as_days};
use super::{Label, decimals};
use crate::kernel::prefetch_bytes;
use crate::kernel::strided::{Scalar, Strided};
use crate::{Error, Result};

enum Values {
    Plain(Strided),
    /// Times or durations, as ticks of which so many make a day. They are read as days.
    Ticks(Strided, f64),
    Bits(BooleanBuffer),
}

/// From 2^53 on, an `f64` stands for more than one whole number.
const MIN_AMBIGUOUS: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

impl Values {
    fn plain(&self) -> Option<&Strided> {
        if let Self::Plain(values) = self { Some(values) } else { None }
    }
}

fn divide(values: &mut [f64], divisor: f64) {
    for x in values {
        *x /= divisor;
    }
}

struct Chunk {
    values: Values,
    nulls: Option<NullBuffer>,
}

#[derive(Default)]
pub struct Numbers {
    chunks: Vec<Chunk>,
    /// The row after each chunk.
    ends: Vec<usize>,
    pub(super) has_nulls: bool,
    /// Whether the values are decimals that were rounded to floats.
    rounded: bool,
    /// The times as they came, if they are nanoseconds. A copy of some rows shares them.
    nanoseconds: Option<Arc<Nanoseconds>>,
}

impl From<Strided> for Numbers {
    fn from(values: Strided) -> Self {
        let ends = vec![values.len()];
        let chunks = vec![Chunk { values: Values::Plain(values), nulls: None }];
        Self { chunks, ends, ..Self::default() }
    }
}

/// How an Arrow type is stored, and how many of its ticks make a day if it has any.
fn storage(data_type: &DataType) -> Option<(Scalar, Option<f64>)> {
    use DataType::*;
    Some(match data_type {
        Float64 => (Scalar::F64, None),
        Float32 => (Scalar::F32, None),
        Int8 => (Scalar::I8, None),
        Int16 => (Scalar::I16, None),
        Int32 | Date32 => (Scalar::I32, None),
        Int64 => (Scalar::I64, None),
        UInt8 => (Scalar::U8, None),
        UInt16 => (Scalar::U16, None),
        UInt32 => (Scalar::U32, None),
        UInt64 => (Scalar::U64, None),
        Date64 => (Scalar::I64, Some(times::ticks_per_day(TimeUnit::Millisecond))),
        Time32(unit) => (Scalar::I32, Some(times::ticks_per_day(*unit))),
        Timestamp(unit, _) | Duration(unit) | Time64(unit) => (Scalar::I64, Some(times::ticks_per_day(*unit))),
        _ => return None,
    })
}

impl Numbers {
    pub(super) fn with_capacity(chunks: usize) -> Self {
        Self { chunks: Vec::with_capacity(chunks), ends: Vec::with_capacity(chunks), ..Self::default() }
    }

    /// None if the array holds anything but numbers, dates and booleans.
    pub(super) fn from_arrow(array: &dyn Array) -> Option<Self> {
        let mut numbers = Self::with_capacity(1);
        numbers.push(array).map(|()| numbers)
    }

    pub(super) fn push(&mut self, array: &dyn Array) -> Option<()> {
        if array.is_empty() {
            return Some(());
        }
        let values = if let Some(booleans) = array.as_boolean_opt() {
            Values::Bits(booleans.values().clone())
        } else if let Some(floats) = decimals::to_floats(array) {
            self.rounded = true;
            Values::Plain(Strided::packed(floats.into(), Scalar::F64))
        } else {
            let (scalar, ticks_per_day) = storage(array.data_type())?;
            let buffer = downcast_primitive_array!(array => array.values().inner().clone(), _ => return None);
            let values = Strided::packed(buffer, scalar);
            match ticks_per_day {
                Some(ticks_per_day) => Values::Ticks(values, ticks_per_day),
                None => Values::Plain(values),
            }
        };
        let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0).cloned();
        self.has_nulls |= nulls.is_some();
        if let Values::Ticks(ticks, NANOSECONDS_PER_DAY) = &values {
            Arc::make_mut(self.nanoseconds.get_or_insert_default()).push(ticks.clone(), nulls.clone());
        }
        self.ends.push(self.rows() + array.len());
        self.chunks.push(Chunk { values, nulls });
        Some(())
    }

    pub(super) fn rows(&self) -> usize {
        self.ends.last().copied().unwrap_or(0)
    }

    /// The type of each chunk, if it holds plain numbers.
    fn scalars(&self) -> impl Iterator<Item = Option<Scalar>> {
        self.chunks.iter().map(|chunk| chunk.values.plain().map(Strided::scalar))
    }

    /// Whether a value can be NaN or infinite.
    pub(super) fn has_floats(&self) -> bool {
        !self.rounded && self.scalars().flatten().any(Scalar::is_float)
    }

    /// The type of a column of plain integers, whose values `f64` may not hold exactly.
    pub(super) fn integers(&self) -> Option<Scalar> {
        let first = self.scalars().next()??;
        (!first.is_float() && self.scalars().all(|scalar| scalar == Some(first))).then_some(first)
    }

    /// The values, if they are one plain run.
    pub fn as_strided(&self) -> Option<&Strided> {
        match self.chunks.as_slice() {
            [chunk] => chunk.values.plain(),
            _ => None,
        }
    }

    /// The rows of chunk `k`, and its values if they are plain numbers.
    pub fn chunk(&self, k: usize) -> Option<(Range<usize>, Option<&Strided>)> {
        let values = self.chunks.get(k)?.values.plain();
        Some((chunk_rows(&self.ends, k), values))
    }

    pub fn chunks(&self) -> usize {
        self.chunks.len()
    }

    /// Prefetches what [`Self::chunk`] reads.
    pub fn prefetch_chunk(&self, k: usize) {
        if let Some(chunk) = self.chunks.get(k) {
            prefetch_bytes(chunk, size_of::<Chunk>());
        }
    }

    /// The index and the rows of the chunk that holds `row`.
    pub fn find(&self, row: usize) -> (usize, Range<usize>) {
        let k = self.ends.partition_point(|&end| end <= row);
        (k, chunk_rows(&self.ends, k))
    }

    /// Each chunk that `rows` touch, with the first row's place in it and the part of `rows` that it holds.
    fn pieces(&self, rows: Range<usize>) -> impl Iterator<Item = (&Chunk, usize, Range<usize>)> {
        pieces(&self.ends, rows).map(|(k, skip, part)| (&self.chunks[k], skip, part))
    }

    /// Fills `out` with the values from `first` on. Values under nulls are arbitrary.
    pub fn read(&self, first: usize, out: &mut [f64]) {
        for (chunk, skip, part) in self.pieces(first..first + out.len()) {
            let out = &mut out[part];
            match &chunk.values {
                Values::Plain(values) => values.read(skip, out),
                Values::Ticks(values, NANOSECONDS_PER_DAY) => nanoseconds_as_days(values, skip..skip + out.len(), out),
                Values::Ticks(values, ticks_per_day) => {
                    values.read(skip, out);
                    divide(out, *ticks_per_day);
                }
                Values::Bits(bits) => {
                    let words = bits.inner().bit_chunks(bits.offset() + skip, out.len());
                    for (out, word) in out.chunks_mut(64).zip(words.iter_padded()) {
                        for (i, x) in out.iter_mut().enumerate() {
                            *x = f64::from((word >> i) as u8 & 1);
                        }
                    }
                }
            }
        }
    }

    pub(super) fn read_with_nulls(&self, first: usize, out: &mut [f64]) {
        self.read(first, out);
        self.for_each_null(first..first + out.len(), |i| out[i] = f64::NAN);
    }

    /// For a column of [`Self::integers`].
    pub(super) fn read_integers(&self, first: usize, out: &mut [i64]) {
        for (chunk, skip, part) in self.pieces(first..first + out.len()) {
            if let Values::Plain(values) = &chunk.values {
                values.read_integers(skip, &mut out[part]);
            }
        }
    }

    /// The same as indices. One that does not fit becomes `u32::MAX`.
    pub(super) fn read_indices(&self, first: usize, out: &mut [u32]) {
        for (chunk, skip, part) in self.pieces(first..first + out.len()) {
            if let Values::Plain(values) = &chunk.values {
                values.read_indices(skip, &mut out[part]);
            }
        }
    }

    /// Calls `visit` with each null's position among `rows`.
    pub(super) fn for_each_null(&self, rows: Range<usize>, mut visit: impl FnMut(usize)) {
        if !self.has_nulls {
            return;
        }
        for (chunk, skip, part) in self.pieces(rows) {
            let Some(nulls) = &chunk.nulls else { continue };
            let words = nulls.buffer().bit_chunks(nulls.offset() + skip, part.len());
            for (at, valid) in part.clone().step_by(64).zip(words.iter_padded()) {
                let mut word = !valid & (u64::MAX >> 64usize.saturating_sub(part.end - at));
                while word != 0 {
                    visit(at + word.trailing_zeros() as usize);
                    word &= word - 1;
                }
            }
        }
    }

    /// The label of one value, or none if it is missing.
    pub(super) fn label(&self, row: usize) -> Result<Option<Label>> {
        let mut real = [0.0];
        self.read_with_nulls(row, &mut real);
        Ok(Some(match self.integers() {
            _ if real[0].is_nan() => return Ok(None),
            _ if real[0].is_infinite() => return Err(Error::malformed("a categorical column has an infinite level")),
            Some(scalar) => {
                let mut integer = [0];
                self.read_integers(row, &mut integer);
                integer_label(integer[0], scalar)
            }
            None => self.require_distinct(&real).map(|()| Label::number(real[0]))?,
        }))
    }

    /// Fails if these `values`, which are to serve as labels, may have lost digits that tell them apart as floats.
    pub(super) fn require_distinct(&self, values: &[f64]) -> Result<()> {
        if self.rounded && values.iter().any(|x| x.abs() >= MIN_AMBIGUOUS) {
            return Err(Error::malformed(
                "ids this long cannot be told apart as numbers; cast them to int64 or to text",
            ));
        }
        if self.nanoseconds.as_deref().is_some_and(Nanoseconds::any_merge) {
            return Err(Error::malformed(
                "times under a microsecond apart cannot be told apart as labels; cast them to int64, or round them",
            ));
        }
        Ok(())
    }

    pub(super) fn take(&self, rows: &[u32]) -> Self {
        // Wide integers stay integers, since they may be ids.
        if let Some(scalar @ (Scalar::I64 | Scalar::U64)) = self.integers() {
            let taken = self.gather(rows, |values, inside, out| {
                if let Values::Plain(values) = values {
                    values.gather_integers(inside, out);
                }
            });
            return Strided::packed(taken.into(), scalar).into();
        }
        let taken = self.gather(rows, |values, inside, out| match values {
            Values::Plain(values) => values.gather(inside, out),
            Values::Ticks(values, NANOSECONDS_PER_DAY) => nanoseconds_as_days(values, inside, out),
            Values::Ticks(values, ticks_per_day) => {
                values.gather(inside, out);
                divide(out, *ticks_per_day);
            }
            Values::Bits(bits) => {
                for (row, x) in inside.zip(out) {
                    *x = f64::from(u8::from(bits.value(row)));
                }
            }
        });
        let nanoseconds = self.nanoseconds.clone();
        Self { rounded: self.rounded, nanoseconds, ..Strided::packed(taken.into(), Scalar::F64).into() }
    }

    /// Has `read` fill in each run of `rows` that lies in one chunk.
    fn gather<T: Clone + Default>(&self, rows: &[u32], read: impl Fn(&Values, Inside, &mut [T])) -> Vec<T> {
        let mut taken = vec![T::default(); rows.len()];
        let mut done = 0;
        while let Some(&row) = rows.get(done) {
            let (k, chunk_rows) = self.find(row as usize);
            let outside = |row: &u32| !chunk_rows.contains(&(*row as usize));
            let end = if self.chunks.len() > 1 { rows[done..].iter().position(outside) } else { None };
            let end = end.map_or(rows.len(), |end| done + end);
            let inside = Inside { rows: rows[done..end].iter(), start: chunk_rows.start };
            read(&self.chunks[k].values, inside, &mut taken[done..end]);
            done = end;
        }
        taken
    }
}

/// Rows, counted from the start of their chunk.
#[derive(Clone)]
struct Inside<'a> {
    rows: std::slice::Iter<'a, u32>,
    start: usize,
}

impl Iterator for Inside<'_> {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        self.rows.next().map(|&row| row as usize - self.start)
    }
}

pub(super) fn integer_label(value: i64, scalar: Scalar) -> Label {
    Label::Integer(if scalar == Scalar::U64 { (value as u64).into() } else { value.into() })
}

/// The rows of chunk `k`, for chunks that end at `ends`.
#[inline]
fn chunk_rows(ends: &[usize], k: usize) -> Range<usize> {
    let start = if k == 0 { 0 } else { ends[k - 1] };
    start..ends[k]
}

/// For chunks that end at `ends`: the index of each that `rows` touch, where they enter it, and which of them it holds,
/// counted from the first.
pub(super) fn pieces(ends: &[usize], rows: Range<usize>) -> impl Iterator<Item = (usize, usize, Range<usize>)> {
    (ends.partition_point(|&end| end <= rows.start)..ends.len()).map_while(move |k| {
        let Range { start, end } = chunk_rows(ends, k);
        let from = rows.start.max(start);
        let to = rows.end.min(end);
        (from < rows.end).then(|| (k, from - start, from - rows.start..to - rows.start))
    })
}

pub(super) fn unsupported(data_type: &DataType) -> Error {
    Error::malformed(format!("a column has the unsupported type {data_type}"))
}
