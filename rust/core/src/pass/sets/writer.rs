//! Writes the differences within sets into a tile.

use super::records::Record;
use crate::design::Problem;
use crate::family::conditional::Layout;
use crate::kernel::LANES;

/// The frequency weight of each row that a record gives in [`Layout::Single`]: `events` and `-non_events`, unless zero.
pub fn signed_frequencies(record: &Record) -> impl Iterator<Item = f64> {
    [record.events() as f64, -(record.non_events() as f64)].into_iter().filter(|&frequency| frequency != 0.0)
}

/// Writes sets into a tile of zeros.
pub struct Writer<'a> {
    pub places: &'a [Option<usize>],
    /// The place of an offset, after the columns.
    pub offset: usize,
    pub row_len: usize,
    /// Whether a record may have entries or an offset.
    pub has_others: bool,
}

impl Writer<'_> {
    /// Adds a multiple of a record's entries and offset to a row whose values are `lanes` apart.
    #[inline]
    fn add_others(&self, row: &mut [f64], lanes: usize, record: &Record, factor: f64) {
        for &(column, x) in record.entries {
            row[self.places[column].expect("the tile lists its entries' columns") * lanes] += factor * x;
        }
        if let Some(offset) = record.offset() {
            row[self.offset * lanes] += factor * offset;
        }
    }

    #[inline]
    pub fn write_lane(&self, tile: &mut [f64], lane: usize, set: &[Record], sign: f64) {
        let is_event = |record: &Record| (record.events() == 1) == (sign > 0.0);
        // A search that stopped at the one event would be mispredicted in most sets.
        let place: usize = set.iter().enumerate().map(|(row, record)| row * usize::from(is_event(record))).sum();
        let event = &set[place];
        let controls = set.len() - 1;
        if self.row_len == 0 {
            return;
        }
        for row in 0..controls {
            let control = &set[row + usize::from(row >= place)];
            let start = Layout::OneEvent.row_start(lane, row, controls, self.row_len);
            let group = tile[start - lane % LANES..].as_chunks_mut::<LANES>().0;
            for ((lanes, x), of_event) in group.iter_mut().zip(control.dense()).zip(event.dense()) {
                lanes[lane % LANES] = sign * (x - of_event);
            }
            if self.has_others {
                self.add_others(&mut tile[start..], LANES, control, sign);
                self.add_others(&mut tile[start..], LANES, event, -sign);
            }
        }
    }

    pub fn write_single(&self, tile: &mut [f64], set: &[Record], sign: f64) {
        let rows = set.iter().flat_map(|record| signed_frequencies(record).map(move |frequency| (record, frequency)));
        for (row, (record, frequency)) in tile.chunks_exact_mut(self.row_len).zip(rows) {
            for (value, x) in row.iter_mut().zip(record.dense()) {
                *value = sign * x;
            }
            self.add_others(row, 1, record, sign);
            row[self.row_len - 1] = sign * frequency;
        }
        // Each column is less a median of three, since a wild value would take the others' digits.
        let rows = tile.len() / self.row_len;
        for place in 0..self.row_len - 1 {
            let [a, b, c] = [0, rows / 2, rows - 1].map(|row| tile[row * self.row_len + place]);
            let median = a.min(b).max(a.max(b).min(c));
            for value in tile[place..].iter_mut().step_by(self.row_len) {
                *value -= median;
            }
        }
    }

    /// Fills the last columns with the combinations that the basis puts in place of nearly dependent ones.
    pub fn write_replacements(&self, problem: &Problem, tile: &mut [f64], lanes: usize) {
        let replaced = &problem.basis.replaced;
        for (target, (_, combination)) in (self.offset - replaced.len()..).zip(replaced) {
            for (place, factor) in combination.iter().filter_map(|(column, x)| Some((self.places[column]?, x))) {
                for row in tile.chunks_exact_mut(self.row_len * lanes) {
                    for lane in 0..lanes {
                        row[target * lanes + lane] += factor * row[place * lanes + lane];
                    }
                }
            }
        }
    }
}
