//! A frame's sets as tiles of differences, which every pass of a fit reads.
//!
//! Only differences within a set matter to the likelihood. Taking them once, before any product, keeps all the digits
//! of a column that varies mostly between sets. A bucket's tiles take the place of its records where they fit.

use std::ops::Range;

use super::Matching;
use super::description::{Description, Outcomes};
use super::records::{Bucket, Dealt, Fields, Membership, Record, deal, homes};
use super::separation::keep_overlap;
use crate::design::Problem;
use crate::family::conditional::{Layout, Tile};
use crate::kernel::sets::raise_to_max_abs;
use crate::kernel::{Buffer, LANES, padded};
use crate::pass::Local;
use crate::workers::{self, Merge};
use crate::{Error, Result};

/// A tile of about so many rows and a dozen columns stays in the first-level cache.
const TILE_ROWS: usize = 192;
/// Fewer sets of one size would leave most lanes empty.
const MIN_LANES: usize = 2;
/// With more columns besides the dense ones, a tile takes few sets, so that it needs few of those columns.
const FEW_COLUMNS: usize = 32;
/// The buckets that one task arranges, with the same scratch.
const TASK_BUCKETS: usize = 8;
/// About what dealing and arranging cost for each value.
const CYCLES_PER_VALUE: f64 = 10.0;

/// The sets that have both outcomes, without the rows that the problem excludes.
pub struct Arrangement {
    storage: Buffer,
    pub shards: Vec<Shard>,
    has_offset: bool,
    /// Of the sets before any exclusion.
    pub description: Description,
}

/// The tiles of one bucket.
#[derive(Default)]
pub struct Shard {
    home: Range<usize>,
    /// The tiles' values, if they do not fit its part of the storage.
    overflow: Option<Vec<f64>>,
    headers: Vec<Header>,
    columns: Vec<usize>,
    /// For each set in turn, its key in each cluster variable.
    pub cluster_keys: Vec<u64>,
    pub rows: usize,
    /// About what a pass costs.
    pub cycles: f64,
}

struct Header {
    layout: Layout,
    columns: Range<usize>,
    rows: usize,
    sets: usize,
    /// The weights follow the values.
    values: Range<usize>,
}

impl Arrangement {
    pub fn new(problem: &Problem, matching: &Matching, rows: &Local) -> Result<Self> {
        let fields = Fields::new(problem, matching);
        let cycles = CYCLES_PER_VALUE * (rows.frame.rows * (LANES + fields.dense)) as f64;
        rows.workers.run(cycles, || {
            let Dealt { mut storage, buckets, summary } = deal(problem, matching, &fields, rows)?;
            let mut homes = homes(&mut storage, &buckets);
            let tasks = buckets.chunks(TASK_BUCKETS).zip(homes.chunks_mut(TASK_BUCKETS));
            let parts = workers::map(tasks, |(buckets, homes)| {
                let mut builder = Builder::new(problem);
                let mut shards = Vec::new();
                for (index, home) in buckets.iter().zip(homes) {
                    rows.workers.check()?;
                    let mut shard = builder.arrange(&Bucket::new(&fields, index, home))?;
                    shard.home = index.home.clone();
                    match home.get_mut(..builder.values.len()) {
                        Some(place) => place.copy_from_slice(&builder.values),
                        None => shard.overflow = Some(std::mem::take(&mut builder.values)),
                    }
                    shards.push(shard);
                }
                Ok((shards, builder.description))
            });

            let mut description = Description::zero(problem.design.size());
            description.all_rows = Some(summary);
            let mut shards = Vec::new();
            for part in parts {
                let (own_shards, own_description) = part?;
                shards.extend(own_shards);
                description.merge(own_description);
            }
            Ok(Self { storage, shards, has_offset: problem.design.offset.is_some(), description })
        })
    }

    /// Each tile of a shard, with the values of the next.
    pub fn tiles<'a>(&'a self, shard: &'a Shard) -> impl Iterator<Item = (Tile<'a>, &'a [f64])> {
        let values = shard.overflow.as_deref().unwrap_or(&self.storage[shard.home.clone()]);
        shard.headers.iter().enumerate().map(move |(k, header)| {
            let tile = Tile {
                layout: header.layout,
                columns: &shard.columns[header.columns.clone()],
                has_offset: self.has_offset,
                rows: header.rows,
                sets: header.sets,
                values: &values[header.values.clone()],
                weights: &values[header.values.end..][..header.sets.next_multiple_of(header.layout.lanes())],
            };
            (tile, shard.headers.get(k + 1).map_or(&[][..], |next| &values[next.values.clone()]))
        })
    }
}

/// A set that has both outcomes.
struct Set {
    /// Its part of the bucket's kept records.
    records: Range<usize>,
    outcomes: Outcomes,
}

impl Set {
    /// Sets with the same size here can share a tile of [`Layout::OneEvent`]. It is zero for all others.
    fn lane_size(&self) -> usize {
        let has_no_copies = self.outcomes.size() == self.records.len();
        if self.outcomes.rarer() == 1 && has_no_copies { self.records.len() } else { 0 }
    }

    /// Minus one if the outcomes are swapped, to make the events the rarer.
    fn sign(&self) -> f64 {
        if self.outcomes.events <= self.outcomes.non_events { 1.0 } else { -1.0 }
    }
}

/// Arranges one bucket after another.
struct Builder<'a> {
    problem: &'a Problem,
    description: Description,
    membership: Membership,
    /// The values of the bucket's tiles so far.
    values: Vec<f64>,
    /// The place of each column in the rows of the tile that is being written.
    places: Vec<Option<usize>>,
    room: Vec<f64>,
}

impl<'a> Builder<'a> {
    fn new(problem: &'a Problem) -> Self {
        Self {
            problem,
            description: Description::zero(problem.design.size()),
            membership: Membership::default(),
            values: Vec::new(),
            places: vec![None; problem.design.size()],
            room: Vec::new(),
        }
    }

    fn arrange(&mut self, bucket: &Bucket) -> Result<Shard> {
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
                sets.push(Set { records: span, outcomes });
            }
        }
        sets.sort_by_key(Set::lane_size);

        self.values.clear();
        let design = &self.problem.design;
        let is_narrow = design.size() - design.dense.len() <= FEW_COLUMNS;
        let mut shard = Shard::default();
        for alike in sets.chunk_by(|a, b| a.lane_size() == b.lane_size()) {
            let size = alike[0].lane_size();
            let (layout, tile_sets) = match size {
                _ if size == 0 || alike.len() < MIN_LANES => (Layout::Single, 1),
                _ if is_narrow => (Layout::OneEvent, padded(TILE_ROWS.div_ceil(size))),
                _ => (Layout::OneEvent, LANES),
            };
            for own in alike.chunks(tile_sets) {
                self.add_tile(&mut shard, layout, own, &records)?;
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
            Layout::Single => first_set.iter().map(|record| copies(record).count()).sum(),
        };
        let lanes = sets.len().next_multiple_of(layout.lanes());
        let start = self.values.len().next_multiple_of(layout.lanes());
        let values = start..start + lanes * rows * row_len;
        let len = values.end + lanes;
        self.values.try_reserve(len - self.values.len()).map_err(|_| Error::Memory { bytes: 8 * len })?;
        self.values.resize(len, 0.0);

        let (tile, weights) = self.values[start..].split_at_mut(values.len());
        let writer = Writer { places: &self.places, offset: columns.len(), row_len };
        for (lane, set) in sets.iter().enumerate() {
            let own = &records[set.records.clone()];
            match layout {
                Layout::OneEvent => writer.write_lane(tile, lane, own, set.sign()),
                Layout::Single => writer.write_single(tile, own, set.sign()),
            }
            weights[lane] = own[0].sampling_weight();
            shard.cluster_keys.extend(own[0].cluster_keys());
            shard.rows += own.len();
            let squares = &mut self.description.squares;
            for (sum, x) in squares.iter_mut().zip(own[0].dense()) {
                *sum += x * x;
            }
            for &(column, x) in own[0].entries {
                squares[column] += x * x;
            }
        }
        self.description.uniform_log_likelihood -= weights.iter().sum::<f64>() * sets[0].outcomes.log_arrangements();
        writer.write_replacements(self.problem, tile, layout.lanes());

        self.room.clear();
        self.room.resize(row_len * layout.lanes(), 0.0);
        raise_to_max_abs(&mut self.room, tile);
        for (&column, lanes) in columns.iter().zip(self.room.chunks(layout.lanes())) {
            if let Some(spread) = self.description.spreads.get_mut(column) {
                *spread = lanes.iter().fold(*spread, |spread, max_abs| spread.max(2.0 * max_abs));
                self.places[column] = None;
            }
        }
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

/// The signed copies of each row that a record gives in [`Layout::Single`]: its events, and its non-events.
fn copies(record: &Record) -> impl Iterator<Item = f64> {
    [record.events() as f64, -(record.non_events() as f64)].into_iter().filter(|&copies| copies != 0.0)
}

/// Writes sets into a tile of zeros.
struct Writer<'a> {
    places: &'a [Option<usize>],
    /// The place of an offset, after the columns.
    offset: usize,
    row_len: usize,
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
    fn write_lane(&self, tile: &mut [f64], lane: usize, set: &[Record], sign: f64) {
        let is_event = |record: &Record| (record.events() == 1) == (sign > 0.0);
        let place = set.iter().position(is_event).expect("the set has one event");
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
            self.add_others(&mut tile[start..], LANES, control, sign);
            self.add_others(&mut tile[start..], LANES, event, -sign);
        }
    }

    fn write_single(&self, tile: &mut [f64], set: &[Record], sign: f64) {
        let rows = set.iter().flat_map(|record| copies(record).map(move |copies| (record, copies)));
        for (row, (record, copies)) in tile.chunks_exact_mut(self.row_len).zip(rows) {
            for (value, x) in row.iter_mut().zip(record.dense()) {
                *value = sign * x;
            }
            self.add_others(row, 1, record, sign);
            row[self.row_len - 1] = sign * copies;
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
    fn write_replacements(&self, problem: &Problem, tile: &mut [f64], lanes: usize) {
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
