//! Labels as small integers.
//!
//! Each thread codes a run of rows with a dictionary of its own; the dictionaries are then merged in order and the runs
//! renumbered. Numbers and short strings are looked up as one 128-bit word, which avoids comparing bytes.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::ByteArrayType;
use arrow_array::{Array, ArrayRef, GenericByteArray};
use arrow_buffer::ArrowNativeType;
use arrow_schema::DataType;
use foldhash::HashMap;

use super::numbers::{integer_label, pieces, unsupported};
use super::{Column, Expr, Label, Numbers};
use crate::kernel::scatter::{extremes, renumber};
use crate::kernel::{padded, zeros};
use crate::workers::{self, Workers};
use crate::{Error, Result};

const PIECE: usize = 1024;
/// Up to so many labels are numbered in order. That is usually the order of the levels, which then need no looking up.
const MOST_SORTED: usize = 1 << 15;
const RECENT: usize = 1 << 13;
const CYCLES_PER_ROW: f64 = 15.0;

pub struct Codes {
    /// Zero for a missing value, else one more than the index of the row's label.
    pub codes: Vec<u32>,
    pub labels: Arc<[Label]>,
    pub has_missing: bool,
}

#[derive(Default)]
struct Coder<'a> {
    words: HashMap<u128, u32>,
    texts: HashMap<&'a [u8], u32>,
    labels: Vec<Label>,
}

/// The top byte of a word: the length of a short string, or the kind of number.
const INTEGER: u128 = 16 << 120;
const REAL: u128 = 17 << 120;

impl<'a> Coder<'a> {
    #[inline]
    fn word(&mut self, word: u128, label: impl FnOnce() -> Label) -> u32 {
        if let Some(&code) = self.words.get(&word) {
            return code;
        }
        let code = self.push(label());
        self.words.insert(word, code);
        code
    }

    /// Codes the first `len` bytes of `rest`. Having the bytes after them lets a short string be read in one load.
    #[inline]
    fn text(&mut self, rest: &'a [u8], len: usize) -> u32 {
        let text = &rest[..len];
        if len < 16 {
            let word =
                rest.first_chunk().copied().unwrap_or_else(|| std::array::from_fn(|i| *text.get(i).unwrap_or(&0)));
            return self
                .word(u128::from_le_bytes(word) & ((1 << (8 * len)) - 1) | (len as u128) << 120, || Label::text(text));
        }
        if let Some(&code) = self.texts.get(text) {
            return code;
        }
        let code = self.push(Label::text(text));
        self.texts.insert(text, code);
        code
    }

    #[cold]
    fn push(&mut self, label: Label) -> u32 {
        self.labels.push(label);
        self.labels.len() as u32
    }

    fn strings<T: ByteArrayType>(
        &mut self,
        array: &'a GenericByteArray<T>,
        skip: usize,
        out: &mut [u32],
    ) -> Result<()> {
        let data = array.value_data();
        for (code, ends) in out.iter_mut().zip(array.value_offsets()[skip..].windows(2)) {
            let (start, end) = (ends[0].as_usize(), ends[1].as_usize());
            if start > end || end > data.len() {
                return Err(Error::malformed("a string lies outside its buffer"));
            }
            *code = self.text(&data[start..], end - start);
        }
        Ok(())
    }

    fn views(
        &mut self,
        array: &'a dyn Array,
        views: &'a [u128],
        data: &'a [arrow_buffer::Buffer],
        skip: usize,
        out: &mut [u32],
    ) -> Result<()> {
        for (row, code) in (skip..).zip(out) {
            let (view, len) = (views[row], views[row] as u32 as usize);
            *code = if len <= 12 {
                let word = view >> 32 & ((1 << (8 * len)) - 1);
                self.word(word | (len as u128) << 120, || Label::text(&word.to_le_bytes()[..len]))
            } else if array.is_null(row) {
                0
            } else {
                let rest = data.get((view >> 64) as u32 as usize).and_then(|data| data.get((view >> 96) as usize..));
                self.text(
                    rest.filter(|rest| len <= rest.len())
                        .ok_or_else(|| Error::malformed("a string lies outside its buffer"))?,
                    len,
                )
            };
        }
        Ok(())
    }

    /// Codes only the entries of the dictionary that these rows use, in its order.
    fn dictionary(&mut self, keys: &dyn Array, values: &'a ArrayRef, skip: usize, out: &mut [u32]) -> Result<()> {
        let keys = Numbers::from_arrow(&keys.slice(skip, out.len())).ok_or_else(|| unsupported(keys.data_type()))?;
        let numbers = Numbers::from_arrow(values);
        // Each row first gets one more than its entry, or zero for a null. The table marks those, and then codes them.
        let (mut table, mut used) = (zeros::<u32>(values.len() + 1)?, Vec::new());
        for (first, out) in (0..).step_by(PIECE).zip(out.chunks_mut(PIECE)) {
            keys.read_indices(first, out);
            out.iter_mut().for_each(|place| *place = place.saturating_add(1));
            keys.for_each_null(first..first + out.len(), |i| out[i] = 0);
            if extremes(out).1 as usize > values.len() {
                return Err(Error::malformed("a dictionary code lies outside its dictionary"));
            }
            for &place in out.iter().take(if used.len() < values.len() { PIECE } else { 0 }) {
                if table[place as usize] == 0 && place > 0 {
                    table[place as usize] = 1;
                    used.push(place as usize);
                }
            }
        }
        used.sort_unstable();
        for &place in &used {
            match &numbers {
                Some(numbers) => table[place] = numbers.label(place - 1)?.map_or(0, |label| self.number(label)),
                None => self.array(values, place - 1, &mut table[place..=place])?,
            }
        }
        if used.iter().any(|&place| table[place] as usize != place) {
            renumber(out, &table);
        }
        Ok(())
    }

    fn number(&mut self, label: Label) -> u32 {
        match label {
            Label::Integer(x) if x.unsigned_abs() >> 100 == 0 => {
                self.word((x + (1 << 100)) as u128 | INTEGER, || label)
            }
            _ => self.word(u128::from(label.as_number().to_bits()) | REAL, || label),
        }
    }

    fn array(&mut self, array: &'a ArrayRef, skip: usize, out: &mut [u32]) -> Result<()> {
        match array.data_type() {
            DataType::Utf8 => self.strings(array.as_string::<i32>(), skip, out)?,
            DataType::LargeUtf8 => self.strings(array.as_string::<i64>(), skip, out)?,
            DataType::Utf8View => {
                let strings = array.as_string_view();
                self.views(strings, strings.views(), strings.data_buffers(), skip, out)?;
            }
            DataType::Dictionary(..) => {
                let dictionary = array.as_any_dictionary();
                return self.dictionary(dictionary.keys(), dictionary.values(), skip, out);
            }
            DataType::Null => out.fill(0),
            other => return Err(unsupported(other)),
        }
        if let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) {
            (skip..).zip(out).for_each(|(row, code)| *code *= u32::from(nulls.is_valid(row)));
        }
        Ok(())
    }
}

impl Codes {
    fn build<'a>(
        rows: usize,
        workers: &Workers,
        fill: impl Fn(&mut Coder<'a>, usize, &mut [u32]) -> Result<()> + Sync,
    ) -> Result<Self> {
        let run = (rows / 64).max(1 << 17);
        let mut codes = zeros(rows)?;
        workers.run(rows as f64 * CYCLES_PER_ROW, || {
            let dictionaries = workers::map(codes.chunks_mut(run).enumerate(), |(k, out)| {
                workers.check()?;
                let mut coder = Coder::default();
                fill(&mut coder, k * run, out).map(|()| (coder.labels, extremes(out).0 == 0))
            });
            let (dictionaries, missing): (Vec<_>, Vec<_>) = dictionaries.into_iter().collect::<Result<_>>()?;
            let (labels, tables) = merged(&dictionaries, workers)?;
            workers::map(codes.chunks_mut(run).zip(tables).zip(dictionaries), |((codes, table), _)| {
                if table.iter().zip(0..).any(|(&new, old)| new != old) {
                    renumber(codes, &table);
                }
            });
            Ok(Self { codes, labels, has_missing: missing.contains(&true) })
        })
    }

    /// Codes strings and dictionaries. Some labels may belong to no row, since a null can hide one.
    pub(super) fn of_arrays(arrays: &[ArrayRef], workers: &Workers) -> Result<Self> {
        let ends: Vec<usize> =
            arrays.iter().scan(0, |end, array| Some(*end + array.len()).inspect(|new| *end = *new)).collect();
        Self::build(*ends.last().unwrap_or(&0), workers, |coder, first, out| {
            pieces(&ends, first..first + out.len())
                .try_for_each(|(k, skip, part)| coder.array(&arrays[k], skip, &mut out[part]))
        })
    }

    /// Codes the values of a numeric expression. One that is not finite counts as missing.
    pub(super) fn of_numbers(expr: &Expr, columns: &[Column], rows: usize, workers: &Workers) -> Result<Self> {
        let integers = exact_integers(expr, columns);
        Self::build(rows, workers, |coder, first, out| {
            let (mut whole, mut real) = ([0; PIECE], [0.0; PIECE]);
            // Most integer levels lie close together, and a table by their low bits is quicker than a hash.
            let size = out.len().next_power_of_two().min(RECENT);
            let mut recent = vec![(0, 0); if integers.is_some() { size } else { 0 }];
            for (first, out) in (first..).step_by(PIECE).zip(out.chunks_mut(PIECE)) {
                if let Some((numbers, scalar)) = integers {
                    numbers.read_integers(first, &mut whole[..out.len()]);
                    for (code, &x) in out.iter_mut().zip(&whole) {
                        let known = &mut recent[x as usize & (size - 1)];
                        if known.1 == 0 || known.0 != x {
                            *known = (x, coder.number(integer_label(x, scalar)));
                        }
                        *code = known.1;
                    }
                    numbers.for_each_null(first..first + out.len(), |i| out[i] = 0);
                } else {
                    expr.evaluate(columns, first..first + out.len(), &mut real[..padded(out.len())]);
                    expr.column().iter().try_for_each(|&j| columns[j].require_distinct(&real[..out.len()]))?;
                    for (code, &x) in out.iter_mut().zip(&real) {
                        *code = if x.is_finite() {
                            coder.word(u128::from(x.to_bits()) | REAL, || Label::number(x))
                        } else {
                            0
                        };
                    }
                }
            }
            Ok(())
        })
    }

    /// Fills `out` with `f` of each row's label, from `first` on; a missing one gives NaN.
    pub(super) fn map(&self, first: usize, out: &mut [f64], f: impl Fn(&Label) -> f64) {
        let value = |code: usize| if code == 0 { f64::NAN } else { f(&self.labels[code - 1]) };
        let codes = &self.codes[first..first + out.len()];
        if self.labels.len() < out.len() {
            let table: Vec<f64> = (0..=self.labels.len()).map(value).collect();
            out.iter_mut().zip(codes).for_each(|(x, &code)| *x = table[code as usize]);
        } else {
            out.iter_mut().zip(codes).for_each(|(x, &code)| *x = value(code as usize));
        }
    }

    pub(super) fn take(&self, rows: &[u32]) -> Self {
        Self { codes: rows.iter().map(|&row| self.codes[row as usize]).collect(), labels: self.labels.clone(), ..*self }
    }
}

/// All the labels, and for each dictionary the new code of each old one. The first dictionary usually has nearly all of
/// them, so only the rest are met on one thread.
fn merged(dictionaries: &[Vec<Label>], workers: &Workers) -> Result<(Arc<[Label]>, Vec<Vec<u32>>)> {
    let mut codes: HashMap<&Label, u32> = dictionaries.iter().take(1).flatten().zip(1..).collect();
    let known = |labels: &Vec<Label>| labels.iter().map(|label| *codes.get(label).unwrap_or(&0)).collect::<Vec<_>>();
    let mut tables = workers::map(dictionaries, known);
    for (labels, table) in dictionaries.iter().zip(&mut tables) {
        workers.check()?;
        for (label, code) in labels.iter().zip(table).filter(|entry| *entry.1 == 0) {
            let next = codes.len() as u32 + 1;
            *code = *codes.entry(label).or_insert(next);
        }
    }
    let mut labels: Vec<(&Label, u32)> = codes.into_iter().collect();
    if labels.len() <= MOST_SORTED {
        labels.sort_unstable();
    } else {
        labels.sort_unstable_by_key(|entry| entry.1);
    }
    let mut ranks = vec![0; labels.len() + 1];
    labels.iter().zip(1..).for_each(|(entry, rank)| ranks[entry.1 as usize] = rank);
    let ranked = |table: Vec<u32>| std::iter::once(0).chain(table).map(|code| ranks[code as usize]).collect();
    Ok((labels.into_iter().map(|entry| entry.0.clone()).collect(), workers::map(tables, ranked)))
}

/// The column behind `expr`, if it is one of plain integers.
pub(super) fn exact_integers<'a>(
    expr: &Expr,
    columns: &'a [Column],
) -> Option<(&'a Numbers, crate::kernel::strided::Scalar)> {
    match expr.column().map(|j| &columns[j]) {
        Some(Column::Numbers(numbers)) => Some((numbers, numbers.integers()?)),
        _ => None,
    }
}
