//! Gives labels codes as they are met, and those of an Arrow dictionary in its order.
//!
//! Numbers and short strings are looked up as one 128-bit word, which avoids comparing bytes.

use arrow_array::cast::AsArray;
use arrow_array::types::ByteArrayType;
use arrow_array::{Array, ArrayRef, GenericByteArray};
use arrow_buffer::ArrowNativeType;
use arrow_schema::DataType;
use foldhash::HashMap;

use super::numbers::unsupported;
use super::{Label, Numbers};
use crate::kernel::scatter::{extremes, renumber};
use crate::kernel::zeros;
use crate::{Error, Result};

/// Numbers are read this many at a time.
pub(super) const PIECE: usize = 1024;

#[derive(Default)]
pub(super) struct Coder<'a> {
    words: HashMap<u128, u32>,
    texts: HashMap<&'a [u8], u32>,
    /// No two are equal.
    pub labels: Vec<Label>,
    has_invalid_text: bool,
}

/// The top byte of a word: the length of a short string, or the kind of number.
const INTEGER: u128 = 16 << 120;
const REAL: u128 = 17 << 120;

/// A string of up to so many bytes fits in a word, below its length.
const MAX_SHORT: usize = 15;
/// For each length of a short string, the bits of its bytes.
const BYTE_MASKS: [u128; MAX_SHORT + 1] = {
    let mut masks = [0; MAX_SHORT + 1];
    let mut len = 0;
    while len <= MAX_SHORT {
        masks[len] = (1 << (8 * len)) - 1;
        len += 1;
    }
    masks
};

/// The word of a short string that starts these `bytes`.
#[inline(always)]
fn short_word(bytes: u128, len: usize) -> u128 {
    bytes & BYTE_MASKS[len] | (len as u128) << 120
}

impl<'a> Coder<'a> {
    #[inline(always)]
    fn word(&mut self, word: u128, label: impl FnOnce() -> Option<Label>) -> u32 {
        match self.words.get(&word) {
            Some(&code) => code,
            None => self.new_word(word, label),
        }
    }

    #[cold]
    fn new_word(&mut self, word: u128, label: impl FnOnce() -> Option<Label>) -> u32 {
        let code = self.push(label());
        self.words.insert(word, code);
        code
    }

    /// Codes the first `len` bytes of `rest`. Having the bytes after them lets a short string be read in one load.
    #[inline(always)]
    fn text(&mut self, rest: &'a [u8], len: usize) -> u32 {
        match rest.first_chunk() {
            Some(&bytes) if len <= MAX_SHORT => {
                self.word(short_word(u128::from_le_bytes(bytes), len), || Label::text(&rest[..len]))
            }
            _ => self.other_text(&rest[..len]),
        }
    }

    /// A long string, or one at the very end of its buffer.
    #[inline(never)]
    fn other_text(&mut self, text: &'a [u8]) -> u32 {
        if text.len() <= MAX_SHORT {
            let bytes = std::array::from_fn(|i| *text.get(i).unwrap_or(&0));
            return self.word(short_word(u128::from_le_bytes(bytes), text.len()), || Label::text(text));
        }
        if let Some(&code) = self.texts.get(text) {
            return code;
        }
        let code = self.push(Label::text(text));
        self.texts.insert(text, code);
        code
    }

    /// There is no `label` for bytes that are not text. The error waits for the array's end, to keep its loop short.
    #[cold]
    fn push(&mut self, label: Option<Label>) -> u32 {
        self.has_invalid_text |= label.is_none();
        self.labels.extend(label);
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
            let start = ends[0].as_usize();
            let end = ends[1].as_usize();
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
            let view = views[row];
            let len = views[row] as u32 as usize;
            *code = if len <= 12 {
                let word = short_word(view >> 32, len);
                self.word(word, || Label::text(&word.to_le_bytes()[..len]))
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
        let mut table = zeros::<u32>(values.len() + 1)?;
        let mut used = Vec::new();
        for (first, out) in (0..).step_by(PIECE).zip(out.chunks_mut(PIECE)) {
            keys.read_indices(first, out);
            for place in out.iter_mut() {
                *place = place.saturating_add(1);
            }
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

    #[inline]
    pub fn real(&mut self, x: f64) -> u32 {
        // Adding zero turns -0 into 0, which is the same label.
        self.word(u128::from((x + 0.0).to_bits()) | REAL, || Some(Label::number(x)))
    }

    pub fn number(&mut self, label: Label) -> u32 {
        match label {
            Label::Integer(x) if x.unsigned_abs() >> 100 == 0 => {
                self.word((x + (1 << 100)) as u128 | INTEGER, || Some(label))
            }
            _ => self.word(u128::from(label.as_number().to_bits()) | REAL, || Some(label)),
        }
    }

    pub fn array(&mut self, array: &'a ArrayRef, skip: usize, out: &mut [u32]) -> Result<()> {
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
        if self.has_invalid_text {
            return Err(Error::malformed("a label is not valid UTF-8; decode the text before it is stored"));
        }
        if let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) {
            for (row, code) in (skip..).zip(out) {
                *code *= u32::from(nulls.is_valid(row));
            }
        }
        Ok(())
    }
}
