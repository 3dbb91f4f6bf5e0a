//! The rows of a frame as records, dealt into buckets by the hash of their set.
//!
//! A bucket holds whole sets and fits the cache, so finding a set's rows is quick wherever they lay in the frame.

use std::ops::Range;

use foldhash::HashMap;

use super::Matching;
use crate::design::{Block, Problem, Reader};
use crate::error::SetFault;
use crate::kernel::buckets::{advance, counts_to_starts};
use crate::kernel::combine::combine_watched;
use crate::kernel::inspect::{folded, mix};
use crate::kernel::{Buffer, padded, prefetch_bytes};
use crate::pass::Local;
use crate::pass::clusters::cluster_ids;
use crate::pass::summary::{DataSummary, level_keys};
use crate::table::Keys;
use crate::workers::{self, Merge};
use crate::{Error, Result};

/// A bucket of so many values takes 512 kB, so it fits the second-level cache.
const BUCKET_VALUES: usize = 1 << 16;
/// With more, the places that are being written no longer stay in the cache.
const MAX_BUCKETS: usize = 512;
const MIN_TASK_ROWS: usize = 1 << 15;
const MAX_TASKS: usize = 32;
const BLOCK_ROWS: usize = 512;
/// The most rows in a set whose rows have counts. The recursion takes a step for each copy.
pub const MAX_COPIES: usize = 1 << 20;

/// The places in every record of its set's key and its two counts, both as bits, and of its first dense column.
const KEY: usize = 0;
const COUNTS: usize = 1;
const DENSE: usize = 2;

/// A storage column that is not dense, and a row's value there.
pub type Entry = (usize, f64);

/// What follows the dense columns in a record, in this order.
pub struct Fields {
    pub dense: usize,
    offset: Option<usize>,
    sampling: Option<usize>,
    /// Only beside trials. Otherwise the counts tell it.
    frequency: Option<usize>,
    /// The number of entries.
    entries: Option<usize>,
    clusters: Range<usize>,
}

impl Fields {
    pub fn new(problem: &Problem, matching: &Matching) -> Self {
        let dense = problem.design.dense.len();
        let mut len = DENSE + dense;
        let mut place = |is_present: bool| {
            len += usize::from(is_present);
            is_present.then_some(len - 1)
        };
        Self {
            dense,
            offset: place(problem.design.offset.is_some()),
            sampling: place(problem.outcome.sampling.is_some()),
            frequency: place(problem.outcome.trials.is_some()),
            entries: place(!problem.design.is_dense()),
            clusters: len..len + matching.clusters.len(),
        }
    }

    fn len(&self) -> usize {
        self.clusters.end
    }
}

/// One used row.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    fields: &'a Fields,
    values: &'a [f64],
    pub entries: &'a [Entry],
}

impl<'a> Record<'a> {
    #[inline]
    pub fn events(&self) -> usize {
        self.values[COUNTS].to_bits() as u32 as usize
    }

    #[inline]
    pub fn non_events(&self) -> usize {
        (self.values[COUNTS].to_bits() >> 32) as usize
    }

    #[inline]
    pub fn dense(&self) -> &'a [f64] {
        &self.values[DENSE..][..self.fields.dense]
    }

    #[inline]
    pub fn offset(&self) -> Option<f64> {
        self.fields.offset.map(|place| self.values[place])
    }

    #[inline]
    pub fn sampling_weight(&self) -> f64 {
        self.fields.sampling.map_or(1.0, |place| self.values[place])
    }

    /// How many times a row of trials occurs. None if the outcomes are single.
    #[inline]
    pub fn frequency_of_trials(&self) -> Option<f64> {
        self.fields.frequency.map(|place| self.values[place])
    }

    #[inline]
    pub fn cluster_keys(&self) -> impl Iterator<Item = u64> + use<'a> {
        self.values[self.fields.clusters.clone()].iter().map(|key| key.to_bits())
    }
}

/// Every bucket's records, in one allocation.
pub struct Dealt {
    pub storage: Buffer,
    pub buckets: Vec<BucketIndex>,
    /// Of all the used rows. Its hashes take in each row's set.
    pub summary: DataSummary,
}

/// A bucket apart from its records.
pub struct BucketIndex {
    /// Its part of the storage.
    pub home: Range<usize>,
    records: usize,
    /// Those of each record in turn.
    entries: Vec<Entry>,
}

/// One task's part of a bucket.
#[derive(Default)]
struct Piece<'a> {
    unwritten: &'a mut [f64],
    entries: Vec<Entry>,
}

/// Reads the used rows. A bucket's records keep the rows' order, whatever the number of threads.
pub fn deal(problem: &Problem, matching: &Matching, fields: &Fields, rows: &Local) -> Result<Dealt> {
    let frame = rows.frame;
    // Differences within sets come first, so the rows are read with no basis and no exclusion.
    let raw = Problem::new(problem.design.clone(), problem.outcome.clone(), problem.link);
    let dealer = Dealer {
        reader: Reader::new(&raw, frame, rows.workers)?,
        rows,
        fields,
        sets: Keys::combined(matching.strata.iter().map(|variable| frame.keys(variable)).collect()),
        clusters: matching.clusters.iter().map(|variable| frame.keys(variable)).collect(),
        level_keys: level_keys(problem),
        buckets: (frame.used_rows() * fields.len()).div_ceil(BUCKET_VALUES).clamp(1, MAX_BUCKETS),
    };
    let task_rows = frame.rows.div_ceil(MAX_TASKS).max(MIN_TASK_ROWS).next_multiple_of(BLOCK_ROWS);
    let spans = || (0..frame.rows).step_by(task_rows).map(|start| start..frame.rows.min(start + task_rows));
    let counts = workers::map(spans(), |span| dealer.count(span));

    let mut buckets = Vec::new();
    let mut len = 0;
    for bucket in 0..dealer.buckets {
        let records: usize = counts.iter().map(|counts| counts[bucket]).sum();
        let home = len..len + padded(records * fields.len());
        len = home.end;
        buckets.push(BucketIndex { home, records, entries: Vec::new() });
    }
    let mut storage = Buffer::new(len)?;
    let mut pieces: Vec<Vec<Piece>> = counts.iter().map(|_| Vec::new()).collect();
    for (bucket, mut home) in homes(&mut storage, &buckets).into_iter().enumerate() {
        for (own, counts) in pieces.iter_mut().zip(&counts) {
            let unwritten = home.split_off_mut(..counts[bucket] * fields.len()).unwrap_or_default();
            own.push(Piece { unwritten, entries: Vec::new() });
        }
    }

    let mut summary = DataSummary::zero(problem);
    for own in workers::map(spans().zip(&mut pieces), |(span, pieces)| dealer.deal(span, pieces)) {
        summary.merge(own?);
    }
    workers::map(buckets.iter_mut().enumerate(), |(bucket, index)| {
        for own in &pieces {
            index.entries.extend(&own[bucket].entries);
        }
    });
    Ok(Dealt { storage, buckets, summary })
}

/// Each bucket's part of the storage.
pub fn homes<'a>(mut storage: &'a mut [f64], buckets: &[BucketIndex]) -> Vec<&'a mut [f64]> {
    buckets.iter().map(|bucket| storage.split_off_mut(..bucket.home.len()).unwrap_or_default()).collect()
}

struct Dealer<'a> {
    reader: Reader<'a>,
    rows: &'a Local<'a>,
    fields: &'a Fields,
    sets: Keys<'a>,
    clusters: Vec<Keys<'a>>,
    level_keys: Vec<Vec<u64>>,
    buckets: usize,
}

impl Dealer<'_> {
    /// By the key's low bits, since its high ones may have chosen the frame.
    #[inline]
    fn bucket(&self, key: u64) -> usize {
        ((u64::from(key as u32) * self.buckets as u64) >> 32) as usize
    }

    /// The used rows of a span in each bucket.
    fn count(&self, span: Range<usize>) -> Vec<usize> {
        let mut counts = vec![0; self.buckets];
        for start in span.clone().step_by(BLOCK_ROWS) {
            for (row, key) in (start..).zip(self.sets.read(start..span.end.min(start + BLOCK_ROWS))) {
                counts[self.bucket(key)] += usize::from(self.rows.frame.mask.keeps(row));
            }
        }
        counts
    }

    fn deal(&self, span: Range<usize>, pieces: &mut [Piece]) -> Result<DataSummary> {
        let capacity = BLOCK_ROWS.min(span.len());
        let mut block = Block::new(&self.reader, capacity)?;
        let mut product = vec![0.0; padded(capacity)];
        let mut summary = DataSummary::zero(self.reader.problem);
        for start in span.clone().step_by(BLOCK_ROWS) {
            self.rows.workers.check()?;
            let end = span.end.min(start + BLOCK_ROWS);
            block.read(start..end, end)?;
            if block.len == 0 {
                continue;
            }
            let keys = self.keys(&self.sets, &mut block)?;
            let mut watch = summary.open(&block);
            let mut hash: u64 = 0;
            for (row_hash, key) in watch.hashes.iter_mut().zip(&keys) {
                *row_hash = folded(*row_hash, key.to_bits());
                hash = hash.wrapping_add(mix(*row_hash));
            }
            combine_watched(&block.dense, &block.dense.shifts, &mut product, &mut watch);
            summary.close(&block, &self.level_keys);
            summary.outcome_hash = summary.outcome_hash.wrapping_add(hash);
            block.check()?;
            self.write(&mut block, &keys, pieces)?;
        }
        Ok(summary)
    }

    /// The key of each used row, as the bits of a number.
    fn keys(&self, keys: &Keys, block: &mut Block) -> Result<Vec<f64>> {
        Ok(cluster_ids(keys, self.rows, block)?.into_iter().map(|id| f64::from_bits(keys.key(id))).collect())
    }

    fn write(&self, block: &mut Block, keys: &[f64], pieces: &mut [Piece]) -> Result<()> {
        let fields = self.fields;
        let clusters = self.clusters.iter().map(|own| self.keys(own, block)).collect::<Result<Vec<_>>>()?;
        let sampling: Option<Vec<f64>> = fields.sampling.map(|_| {
            block.weights().iter().zip(block.frequencies()).map(|(weight, frequency)| weight / frequency).collect()
        });
        let counts = whole_counts(block, sampling.as_deref())?;
        let entries = fields.entries.map(|_| self.write_entries(block, keys, pieces));

        let mut columns = vec![keys, &counts];
        columns.extend((0..fields.dense).map(|column| block.dense.raw(column)));
        columns.extend(block.offset());
        columns.extend(sampling.as_deref());
        columns.extend(fields.frequency.map(|_| block.frequencies()));
        columns.extend(entries.as_deref());
        columns.extend(clusters.iter().map(Vec::as_slice));
        for (row, key) in keys.iter().enumerate() {
            let unwritten = &mut pieces[self.bucket(key.to_bits())].unwritten;
            let record = unwritten.split_off_mut(..columns.len()).expect("the used rows were counted");
            // The processor cannot follow so many streams itself.
            prefetch_bytes(unwritten.as_ptr().wrapping_add(columns.len()), size_of_val(record));
            for (value, column) in record.iter_mut().zip(&columns) {
                *value = column[row];
            }
        }
        Ok(())
    }

    /// Returns how many entries each row has. Reference columns are left out, as they have no coefficient.
    fn write_entries(&self, block: &Block, keys: &[f64], pieces: &mut [Piece]) -> Vec<f64> {
        let positions = &block.problem().design.positions;
        let write = |(row, key): (usize, &f64)| {
            let entries = &mut pieces[self.bucket(key.to_bits())].entries;
            let before = entries.len();
            block.for_each_entry(row, |column, x| {
                if x != 0.0 && positions[column].is_some() {
                    entries.push((column, x));
                }
            });
            (entries.len() - before) as f64
        };
        keys.iter().enumerate().map(write).collect()
    }
}

/// Each row's events and non-events, with its frequency but not its `sampling` weight, in the bits of one number.
fn whole_counts(block: &Block, sampling: Option<&[f64]>) -> Result<Vec<f64>> {
    let packed = |events: u64, non_events: u64| f64::from_bits(events | non_events << 32);
    let counts = block.counts();
    if counts.single {
        let of_outcome = |&success: &f64| if success > 0.0 { packed(1, 0) } else { packed(0, 1) };
        return Ok(counts.success[..block.len].iter().map(of_outcome).collect());
    }
    let of_row = |row: usize| {
        if block.frequencies()[row].fract() != 0.0 {
            return Err(Error::Sets { fault: SetFault::FractionalFrequency });
        }
        let weight = sampling.map_or(1.0, |weights| weights[row]);
        let events = (counts.success[row] / weight).round();
        let non_events = (counts.failure[row] / weight).round();
        if events + non_events > MAX_COPIES as f64 {
            return Err(Error::Sets { fault: SetFault::TooManyCopies });
        }
        Ok(packed(events as u64, non_events as u64))
    };
    (0..block.len).map(of_row).collect()
}

/// A bucket's records.
pub struct Bucket<'a> {
    fields: &'a Fields,
    values: &'a [f64],
    entries: &'a [Entry],
    /// Where each record's entries begin, and where the last end. Empty if the design has none.
    entry_starts: Vec<usize>,
}

/// The records of a bucket by set. It keeps its memory for the next bucket.
#[derive(Default)]
pub struct Membership {
    /// Records, set by set in order of first appearance.
    pub members: Vec<u32>,
    /// Where each set ends among them.
    pub ends: Vec<u32>,
    numbers: HashMap<u64, u32>,
    set_of_record: Vec<u32>,
}

impl<'a> Bucket<'a> {
    pub fn new(fields: &'a Fields, index: &'a BucketIndex, home: &'a [f64]) -> Self {
        let values = &home[..index.records * fields.len()];
        let mut entry_starts = Vec::new();
        if let Some(place) = fields.entries {
            entry_starts.push(0);
            for (record, values) in values.chunks_exact(fields.len()).enumerate() {
                entry_starts.push(entry_starts[record] + values[place] as usize);
            }
        }
        Self { fields, values, entries: &index.entries, entry_starts }
    }

    #[inline]
    pub fn record(&self, record: u32) -> Record<'a> {
        let record = record as usize;
        let entries = match self.entry_starts.get(record..record + 2) {
            Some(&[start, end]) => &self.entries[start..end],
            _ => &[],
        };
        Record { fields: self.fields, values: &self.values[record * self.fields.len()..][..self.fields.len()], entries }
    }

    /// Sorts the records by set, by counting.
    pub fn find_sets(&self, membership: &mut Membership) {
        let Membership { members, ends, numbers, set_of_record } = membership;
        ends.clear();
        numbers.clear();
        set_of_record.clear();
        let mut last = None;
        for record in self.values.chunks_exact(self.fields.len()) {
            let key = record[KEY].to_bits();
            let set = match last {
                Some((last_key, set)) if last_key == key => set,
                _ => *numbers.entry(key).or_insert_with(|| {
                    ends.push(0);
                    ends.len() as u32 - 1
                }),
            };
            last = Some((key, set));
            ends[set as usize] += 1;
            set_of_record.push(set);
        }
        members.resize(counts_to_starts(ends), 0);
        for (record, &set) in (0..).zip(&*set_of_record) {
            members[advance(&mut ends[set as usize])] = record;
        }
    }
}

impl Membership {
    /// Each set's part of `members`.
    pub fn spans(&self) -> impl Iterator<Item = Range<usize>> {
        let starts = std::iter::once(&0).chain(&self.ends);
        starts.zip(&self.ends).map(|(&start, &end)| start as usize..end as usize)
    }
}
