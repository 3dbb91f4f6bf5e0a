//! Sorts a bucket's sets by their shape, and puts those that are alike in tiles.

use std::ops::Range;

use super::buckets::{Bucket, Membership};
use super::description::{Description, Outcomes};
use super::records::Record;
use super::separation::keep_overlap;
use super::writer::{Writer, signed_frequencies};
use crate::design::Problem;
use crate::family::conditional::Layout;
use crate::kernel::sets::raise_to_max_abs;
use crate::kernel::{LANES, padded};
use crate::{Error, Result};

/// A tile of about so many rows and a dozen columns stays in the first-level cache.
const TILE_ROWS: usize = 192;
/// Fewer sets of one size would leave most lanes empty.
const MIN_LANES: usize = 2;
/// With more columns besides the dense ones, a tile takes few sets, so that it needs few of those columns.
const FEW_COLUMNS: usize = 32;

/// The tiles of one bucket.
#[derive(Default)]
pub struct Shard {
    pub home: Range<usize>,
    /// The tiles' values, if they do not fit its part of the storage.
    pub overflow: Option<Vec<f64>>,
    pub headers: Vec<Header>,
    pub columns: Vec<usize>,
    /// For each set in turn, its key in each cluster variable.
    pub cluster_keys: Vec<u64>,
    pub rows: usize,
    /// About what a pass costs.
    pub cycles: f64,
}

/// Where a tile lies in its shard.
pub struct Header {
    pub layout: Layout,
    pub columns: Range<usize>,
    pub rows: usize,
    pub sets: usize,
    /// The weights follow the values.
    pub values: Range<usize>,
}

/// A set that has both outcomes.
struct Set {
    /// Its part of the bucket's kept records.
    records: Range<usize>,
    outcomes: Outcomes,
    /// Sets with the same size here can share a tile of [`Layout::OneEvent`]. It is zero for all others.
    lane_size: usize,
}

impl Set {
    fn new(records: Range<usize>, outcomes: Outcomes) -> Self {
        let has_unit_counts = outcomes.size() == records.len();
        let lane_size = if outcomes.rarer() == 1 && has_unit_counts { records.len() } else { 0 };
        Self { records, outcomes, lane_size }
    }

    /// Minus one if the outcomes are swapped, to make the events the rarer.
    fn sign(&self) -> f64 {
        if self.outcomes.events <= self.outcomes.non_events { 1.0 } else { -1.0 }
    }
}

/// Arranges one bucket after another.
pub struct Builder<'a> {
    problem: &'a Problem,
    pub description: Description,
    membership: Membership,
    /// The values of the bucket's tiles so far.
    pub values: Vec<f64>,
    /// The place of each column in the rows of the tile that is being written.
    places: Vec<Option<usize>>,
    room: Vec<f64>,
}

impl<'a> Builder<'a> {
    pub fn new(problem: &'a Problem) -> Self {
        Self {
            problem,
            description: Description::zero(problem.design.size()),
            membership: Membership::default(),
            values: Vec::new(),
            places: vec![None; problem.design.size()],
            room: Vec::new(),
        }
    }

    pub fn arrange(&mut self, bucket: &Bucket) -> Result<Shard> {
        bucket.find_sets(&mut self.membership);
        let mut records: Vec<Record> = self.membership.members.iter().map(|&member| bucket.record(member)).collect();
        let mut sets = Vec::with_capacity(self.membership.ends.len());
        for mut span in self.membership.spans() {
            let mut outcomes = Outcomes::of(&records[span.clone()]);
            self.description.totals.add(&records[span.clone()], outcomes)?;
            if !self.problem.exclusions.is_empty() {
                span.end = span.start + keep_overlap(&self.problem.exclusions, &mut records[span.clone()]);
                outcomes = Outcomes::of(&records[span.clone()]);
            }
            if outcomes.rarer() > 0 {
                sets.push(Set::new(span, outcomes));
            }
        }
        sets.sort_by_key(|set| set.lane_size);

        self.values.clear();
        let design = &self.problem.design;
        let is_narrow = design.size() - design.dense.len() <= FEW_COLUMNS;
        let mut shard = Shard::default();
        for alike in sets.chunk_by(|a, b| a.lane_size == b.lane_size) {
            let size = alike[0].lane_size;
            let (layout, tile_sets) = match size {
                _ if size == 0 || alike.len() < MIN_LANES => (Layout::Single, 1),
                _ if is_narrow => (Layout::OneEvent, padded(TILE_ROWS.div_ceil(size))),
                _ => (Layout::OneEvent, LANES),
            };
            for sets_of_tile in alike.chunks(tile_sets) {
                self.add_tile(&mut shard, layout, sets_of_tile, &records)?;
            }
        }
        Ok(shard)
    }

    fn add_tile(&mut self, shard: &mut Shard, layout: Layout, sets: &[Set], records: &[Record]) -> Result<()> {
        let first_column = shard.columns.len();
        self.list_columns(&mut shard.columns, sets.iter().flat_map(|set| &records[set.records.clone()]));
        let columns = &shard.columns[first_column..];
        let row_len = layout.row_len(columns.len() + usize::from(self.problem.design.offset.is_some()));
        let first_set = &records[sets[0].records.clone()];
        let rows = match layout {
            Layout::OneEvent => first_set.len() - 1,
            Layout::Single => first_set.iter().map(|record| signed_frequencies(record).count()).sum(),
        };
        let lanes = sets.len().next_multiple_of(layout.lanes());
        let start = self.values.len().next_multiple_of(layout.lanes());
        let values = start..start + lanes * rows * row_len;
        let len = values.end + lanes;
        self.values.try_reserve(len - self.values.len()).map_err(|_| Error::Memory { bytes: 8 * len })?;
        self.values.resize(len, 0.0);

        let (tile, weights) = self.values[start..].split_at_mut(values.len());
        let design = &self.problem.design;
        let has_others = !design.is_dense() || design.offset.is_some();
        let writer = Writer { places: &self.places, offset: columns.len(), row_len, has_others };
        for (lane, set) in sets.iter().enumerate() {
            let set_records = &records[set.records.clone()];
            match layout {
                Layout::OneEvent => writer.write_lane(tile, lane, set_records, set.sign()),
                Layout::Single => writer.write_single(tile, set_records, set.sign()),
            }
            weights[lane] = set_records[0].sampling_weight();
            shard.cluster_keys.extend(set_records[0].cluster_keys());
            shard.rows += set_records.len();
            self.description.add_squares(&set_records[0]);
        }
        self.description.uniform_log_likelihood -= weights.iter().sum::<f64>() * sets[0].outcomes.log_arrangements();
        writer.write_replacements(self.problem, tile, layout.lanes());

        self.room.clear();
        self.room.resize(row_len * layout.lanes(), 0.0);
        raise_to_max_abs(&mut self.room, tile);
        self.finish_columns(columns, layout);
        let Set { outcomes, .. } = sets[0];
        shard.cycles += (lanes * outcomes.size() * row_len * (row_len + outcomes.rarer()) / layout.lanes()) as f64;
        shard.headers.push(Header {
            layout,
            columns: first_column..shard.columns.len(),
            rows,
            sets: sets.len(),
            values,
        });
        Ok(())
    }

    /// Widens the spreads of a tile's columns by the largest values in `room`, and frees their places.
    fn finish_columns(&mut self, columns: &[usize], layout: Layout) {
        for (&column, lanes) in columns.iter().zip(self.room.chunks(layout.lanes())) {
            if let Some(spread) = self.description.spreads.get_mut(column) {
                *spread = lanes.iter().fold(*spread, |spread, max_abs| spread.max(2.0 * max_abs));
                self.places[column] = None;
            }
        }
    }

    /// Appends a tile's columns in ascending order: the dense ones, those of its entries, and the replacements.
    fn list_columns<'b>(&mut self, columns: &mut Vec<usize>, records: impl Iterator<Item = &'b Record<'b>>) {
        let design = &self.problem.design;
        let first = columns.len();
        columns.extend(0..design.dense.len());
        if !design.is_dense() {
            for &(column, _) in records.flat_map(|record| record.entries) {
                if self.places[column].replace(0).is_none() {
                    columns.push(column);
                }
            }
            columns[first..].sort_unstable();
        }
        for (place, &column) in columns[first..].iter().enumerate() {
            self.places[column] = Some(place);
        }
        columns.extend(design.size()..self.problem.basis.sums_len(design));
    }
}
