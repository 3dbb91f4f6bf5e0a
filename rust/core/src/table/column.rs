//! One column. Numbers are read in place; labels are held as codes.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::ArrayRef;

use super::{Codes, Label, Numbers};
use crate::Result;
use crate::kernel::strided::{Scalar, Strided};
use crate::workers::Workers;

/// Roughly what it costs to receive a chunk through Arrow's C interface.
const CYCLES_PER_CHUNK: f64 = 2e3;

/// A column as the caller hands it over.
pub enum Input {
    Strided(Strided),
    /// So many chunks. Receiving one takes work, so that is left to the thread that gets the column.
    Arrow(usize, Box<dyn Iterator<Item = Result<ArrayRef>> + Send>),
}

impl Input {
    /// About how many cycles it takes to receive.
    pub fn cycles(&self) -> f64 {
        if let Self::Arrow(chunks, _) = self { CYCLES_PER_CHUNK * *chunks as f64 } else { 0.0 }
    }
}

pub enum Column {
    Numbers(Numbers),
    Labels(Arc<Codes>),
}

impl Column {
    pub fn new(input: Input, workers: &Workers) -> Result<Self> {
        let (count, mut chunks) = match input {
            Input::Strided(values) => return Ok(Self::Numbers(values.into())),
            Input::Arrow(count, chunks) => (count, chunks),
        };
        let mut numbers = Numbers::with_capacity(count);
        while let Some(chunk) = chunks.next().transpose()? {
            // All chunks have one type, so this happens at the first that has rows, if at all.
            if numbers.push(&chunk).is_none() {
                let chunks = std::iter::once(Ok(chunk)).chain(chunks).collect::<Result<Vec<_>>>()?;
                return Ok(Self::Labels(Arc::new(Codes::of_arrays(&chunks, workers)?)));
            }
        }
        Ok(Self::Numbers(numbers))
    }

    pub fn rows(&self) -> usize {
        match self {
            Self::Numbers(numbers) => numbers.rows(),
            Self::Labels(codes) => codes.codes.len(),
        }
    }

    /// Fills `out` with the values from `first` on; a missing one is NaN.
    pub fn read(&self, first: usize, out: &mut [f64]) {
        match self {
            Self::Numbers(numbers) => numbers.read_with_nulls(first, out),
            Self::Labels(codes) => codes.map(first, out, Label::as_number),
        }
    }

    /// Sets the bit of each null among `rows`. NaN is not looked for.
    pub fn flag_nulls(&self, rows: Range<usize>, bits: &mut [u64]) {
        match self {
            Self::Numbers(numbers) => numbers.for_each_null(rows, |i| bits[i / 64] |= 1 << (i % 64)),
            Self::Labels(codes) if codes.has_missing => {
                for (i, &code) in codes.codes[rows].iter().enumerate() {
                    bits[i / 64] |= u64::from(code == 0) << (i % 64);
                }
            }
            Self::Labels(_) => {}
        }
    }

    /// Fails if `values`, read from here to serve as labels, may stand for several.
    pub fn require_distinct(&self, values: &[f64]) -> Result<()> {
        if let Self::Numbers(numbers) = self { numbers.require_distinct(values) } else { Ok(()) }
    }

    pub fn has_nulls(&self) -> bool {
        match self {
            Self::Numbers(numbers) => numbers.has_nulls,
            Self::Labels(codes) => codes.has_missing,
        }
    }

    /// Whether a value can be NaN or infinite.
    pub fn has_floats(&self) -> bool {
        matches!(self, Self::Numbers(numbers) if numbers.has_floats())
    }

    /// A slower [`Self::take`], which turns nulls into NaN.
    pub fn take_with_nulls(&self, rows: &[u32]) -> Self {
        let Self::Numbers(numbers) = self else { return self.take(rows) };
        let mut taken = vec![0.0; rows.len()];
        for (&row, out) in rows.iter().zip(taken.chunks_mut(1)) {
            numbers.read_with_nulls(row as usize, out);
        }
        Self::Numbers(Strided::packed(taken.into(), Scalar::F64).into())
    }

    /// A copy of `rows`, which have no nulls.
    pub fn take(&self, rows: &[u32]) -> Self {
        match self {
            Self::Numbers(numbers) => Self::Numbers(numbers.take(rows)),
            Self::Labels(codes) => Self::Labels(Arc::new(codes.take(rows))),
        }
    }
}
