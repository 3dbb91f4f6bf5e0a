//! A column of numbers, dates or booleans, read in place from the chunks that it came in.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, downcast_primitive_array};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_schema::{DataType, TimeUnit};

use super::Label;
use crate::kernel::prefetch_bytes;
use crate::kernel::strided::{Scalar, Strided};
use crate::{Error, Result};

enum Values {
    /// The column's numbers are these divided by the second field: days for dates, units for decimals.
    Fixed(Strided, f64),
    Bits(BooleanBuffer),
}

struct Chunk {
    values: Values,
    nulls: Option<NullBuffer>,
}

pub struct Numbers {
    chunks: Vec<Chunk>,
    /// The row after each chunk.
    ends: Vec<usize>,
    pub(super) has_nulls: bool,
}

impl From<Strided> for Numbers {
    fn from(values: Strided) -> Self {
        let ends = vec![values.len()];
        Self { chunks: vec![Chunk { values: Values::Fixed(values, 1.0), nulls: None }], ends, has_nulls: false }
    }
}

/// How an Arrow type is stored, and what to divide it by.
fn storage(data_type: &DataType) -> Option<(Scalar, f64)> {
    use DataType::*;
    let per_day = |unit: &TimeUnit| match unit {
        TimeUnit::Second => 86_400.0,
        TimeUnit::Millisecond => 86_400e3,
        TimeUnit::Microsecond => 86_400e6,
        TimeUnit::Nanosecond => 86_400e9,
    };
    let per_unit = |scale: &i8| 10f64.powi((*scale).into());
    Some(match data_type {
        Float64 => (Scalar::F64, 1.0),
        Float32 => (Scalar::F32, 1.0),
        Int8 => (Scalar::I8, 1.0),
        Int16 => (Scalar::I16, 1.0),
        Int32 | Date32 => (Scalar::I32, 1.0),
        Int64 => (Scalar::I64, 1.0),
        UInt8 => (Scalar::U8, 1.0),
        UInt16 => (Scalar::U16, 1.0),
        UInt32 => (Scalar::U32, 1.0),
        UInt64 => (Scalar::U64, 1.0),
        Date64 => (Scalar::I64, per_day(&TimeUnit::Millisecond)),
        Time32(unit) => (Scalar::I32, per_day(unit)),
        Timestamp(unit, _) | Duration(unit) | Time64(unit) => (Scalar::I64, per_day(unit)),
        Decimal32(_, scale) => (Scalar::I32, per_unit(scale)),
        Decimal64(_, scale) => (Scalar::I64, per_unit(scale)),
        Decimal128(_, scale) => (Scalar::I128, per_unit(scale)),
        _ => return None,
    })
}

impl Numbers {
    pub(super) fn with_capacity(chunks: usize) -> Self {
        Self { chunks: Vec::with_capacity(chunks), ends: Vec::with_capacity(chunks), has_nulls: false }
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
        } else {
            let (scalar, divisor) = storage(array.data_type())?;
            let buffer = downcast_primitive_array!(array => array.values().inner().clone(), _ => return None);
            Values::Fixed(Strided::packed(buffer, scalar), divisor)
        };
        let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0).cloned();
        self.has_nulls |= nulls.is_some();
        self.ends.push(self.rows() + array.len());
        self.chunks.push(Chunk { values, nulls });
        Some(())
    }

    pub(super) fn rows(&self) -> usize {
        self.ends.last().copied().unwrap_or(0)
    }

    pub(super) fn scalars(&self) -> impl Iterator<Item = Scalar> {
        self.chunks.iter().map(|chunk| match &chunk.values {
            Values::Fixed(values, divisor) if *divisor == 1.0 => values.scalar(),
            _ => Scalar::I128,
        })
    }

    /// The type of a column of plain integers, whose values `f64` may not hold exactly.
    pub(super) fn integers(&self) -> Option<Scalar> {
        let first = self.scalars().next()?;
        (!first.is_float() && first != Scalar::I128 && self.scalars().all(|scalar| scalar == first)).then_some(first)
    }

    /// The values, if they are one plain run.
    pub fn as_strided(&self) -> Option<&Strided> {
        match self.chunks.as_slice() {
            [Chunk { values: Values::Fixed(values, 1.0), .. }] => Some(values),
            _ => None,
        }
    }

    /// The rows of chunk `k`, and its values if they are plain numbers.
    pub fn chunk(&self, k: usize) -> Option<(Range<usize>, Option<&Strided>)> {
        let values = if let Values::Fixed(values, 1.0) = &self.chunks.get(k)?.values { Some(values) } else { None };
        Some((if k == 0 { 0 } else { self.ends[k - 1] }..self.ends[k], values))
    }

    pub fn chunks(&self) -> usize {
        self.chunks.len()
    }

    /// Prefetches what [`Self::chunk`] reads.
    pub fn prefetch_chunk(&self, k: usize) {
        self.chunks.get(k).into_iter().for_each(|chunk| prefetch_bytes(chunk, size_of::<Chunk>()));
    }

    /// The index and the rows of the chunk that holds `row`.
    pub fn find(&self, row: usize) -> (usize, Range<usize>) {
        let k = self.ends.partition_point(|&end| end <= row);
        (k, if k == 0 { 0 } else { self.ends[k - 1] }..self.ends[k])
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
                Values::Fixed(values, 1.0) => values.read(skip, out),
                Values::Fixed(values, divisor) => {
                    values.read(skip, out);
                    out.iter_mut().for_each(|x| *x /= divisor);
                }
                Values::Bits(bits) => {
                    let words = bits.inner().bit_chunks(bits.offset() + skip, out.len());
                    for (out, word) in out.chunks_mut(64).zip(words.iter_padded()) {
                        out.iter_mut().enumerate().for_each(|(i, x)| *x = f64::from((word >> i) as u8 & 1));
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
            if let Values::Fixed(values, _) = &chunk.values {
                values.read_integers(skip, &mut out[part]);
            }
        }
    }

    /// The same as indices. One that does not fit becomes `u32::MAX`.
    pub(super) fn read_indices(&self, first: usize, out: &mut [u32]) {
        for (chunk, skip, part) in self.pieces(first..first + out.len()) {
            if let Values::Fixed(values, _) = &chunk.values {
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
        let (mut real, mut integer) = ([0.0], [0]);
        self.read_with_nulls(row, &mut real);
        Ok(Some(match self.integers() {
            _ if real[0].is_nan() => return Ok(None),
            _ if real[0].is_infinite() => return Err(Error::malformed("a categorical column has an infinite level")),
            Some(scalar) => {
                self.read_integers(row, &mut integer);
                integer_label(integer[0], scalar)
            }
            None => self.require_distinct(&real).map(|()| Label::number(real[0]))?,
        }))
    }

    /// Fails if these `values` of a decimal column, which are to serve as labels, may have lost digits as floats.
    pub(super) fn require_distinct(&self, values: &[f64]) -> Result<()> {
        if self.scalars().next() == Some(Scalar::I128) && values.iter().any(|x| x.abs() >= 2f64.powi(53)) {
            return Err(Error::malformed("decimal ids this long cannot be told apart; cast them to int64 or to text"));
        }
        Ok(())
    }

    pub(super) fn take(&self, rows: &[u32]) -> Self {
        // Wide integers stay integers, since they may be ids.
        if let Some(scalar @ (Scalar::I64 | Scalar::U64)) = self.integers() {
            let taken = self.gather(rows, |values, inside, out| {
                if let Values::Fixed(values, _) = values {
                    values.gather_integers(inside, out);
                }
            });
            return Strided::packed(taken.into(), scalar).into();
        }
        let taken = self.gather(rows, |values, inside, out| match values {
            Values::Fixed(values, divisor) => {
                values.gather(inside, out);
                out.iter_mut().filter(|_| *divisor != 1.0).for_each(|x| *x /= divisor);
            }
            Values::Bits(bits) => inside.zip(out).for_each(|(row, x)| *x = f64::from(u8::from(bits.value(row)))),
        });
        Strided::packed(taken.into(), Scalar::F64).into()
    }

    /// Has `read` fill in each run of `rows` that lies in one chunk.
    fn gather<T: Clone + Default>(&self, rows: &[u32], read: impl Fn(&Values, Inside, &mut [T])) -> Vec<T> {
        let (mut taken, mut done) = (vec![T::default(); rows.len()], 0);
        while let Some(&row) = rows.get(done) {
            let (k, own) = self.find(row as usize);
            let outside = |row: &u32| !own.contains(&(*row as usize));
            let end = if self.chunks.len() > 1 { rows[done..].iter().position(outside) } else { None };
            let end = end.map_or(rows.len(), |end| done + end);
            let inside = Inside { rows: rows[done..end].iter(), start: own.start };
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

/// For chunks that end at `ends`: the index of each that `rows` touch, where they enter it, and which of them it holds,
/// counted from the first.
pub(super) fn pieces(ends: &[usize], rows: Range<usize>) -> impl Iterator<Item = (usize, usize, Range<usize>)> {
    (ends.partition_point(|&end| end <= rows.start)..ends.len()).map_while(move |k| {
        let start = if k == 0 { 0 } else { ends[k - 1] };
        let (from, to) = (rows.start.max(start), rows.end.min(ends[k]));
        (from < rows.end).then(|| (k, from - start, from - rows.start..to - rows.start))
    })
}

pub(super) fn unsupported(data_type: &DataType) -> Error {
    Error::malformed(format!("a column has the unsupported type {data_type}"))
}
