//! Records in buckets of whole sets. A bucket fits the cache, so finding a set's rows there is quick.

use std::ops::Range;

use foldhash::HashMap;

use super::records::{Entry, Fields, KEY, Record};
use crate::Result;
use crate::kernel::buckets::{advance, counts_to_starts};
use crate::kernel::{Buffer, padded};
use crate::pass::summary::DataSummary;

/// A bucket of so many values takes 512 kB, so it fits the second-level cache.
pub const BUCKET_VALUES: usize = 1 << 16;

/// Every bucket's records, in one allocation.
pub struct Buckets {
    pub storage: Buffer,
    pub indices: Vec<BucketIndex>,
    /// Of the rows that have been read.
    pub summary: Option<DataSummary>,
}

/// A bucket apart from its records.
pub struct BucketIndex {
    /// Its part of the storage.
    pub home: Range<usize>,
    records: usize,
    /// Those of each record in turn.
    pub entries: Vec<Entry>,
    /// If each set's rows are adjacent in the frame, the bucket's rows. They are read just before they are used.
    pub span: Option<Range<usize>>,
}

impl Buckets {
    /// Room for so many records in each bucket.
    pub fn new(fields: &Fields, counts: impl Iterator<Item = usize>) -> Result<Self> {
        let mut indices = Vec::new();
        let mut len = 0;
        for records in counts {
            let home = len..len + padded(records * fields.len());
            len = home.end;
            indices.push(BucketIndex { home, records, entries: Vec::new(), span: None });
        }
        Ok(Self { storage: Buffer::new(len)?, indices, summary: None })
    }
}

/// Each bucket's part of the storage.
pub fn homes<'a>(mut storage: &'a mut [f64], buckets: &[BucketIndex]) -> Vec<&'a mut [f64]> {
    buckets.iter().map(|bucket| storage.split_off_mut(..bucket.home.len()).unwrap_or_default()).collect()
}

/// A bucket's records.
pub struct Bucket<'a> {
    fields: &'a Fields,
    values: &'a [f64],
    entries: &'a [Entry],
    /// Where each record's entries begin, and where the last end. Empty if the design has none.
    entry_starts: Vec<usize>,
    has_adjacent_sets: bool,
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
        Self { fields, values, entries: &index.entries, entry_starts, has_adjacent_sets: index.span.is_some() }
    }

    #[inline]
    pub fn record(&self, record: u32) -> Record<'a> {
        let record = record as usize;
        let entries = match self.entry_starts.get(record..record + 2) {
            Some(&[start, end]) => &self.entries[start..end],
            _ => &[],
        };
        Record::new(self.fields, &self.values[record * self.fields.len()..][..self.fields.len()], entries)
    }

    pub fn find_sets(&self, membership: &mut Membership) {
        if self.has_adjacent_sets {
            self.find_runs(membership);
        } else {
            self.sort_by_set(membership);
        }
    }

    fn keys(&self) -> impl ExactSizeIterator<Item = u64> {
        self.values.chunks_exact(self.fields.len()).map(|record| record[KEY].to_bits())
    }

    fn find_runs(&self, Membership { members, ends, .. }: &mut Membership) {
        members.clear();
        members.extend(0..self.keys().len() as u32);
        ends.resize(members.len(), 0);
        let mut last_key = self.keys().next();
        let mut set = 0;
        for (end, key) in (1..).zip(self.keys()) {
            set += usize::from(last_key.replace(key) != Some(key));
            ends[set] = end;
        }
        ends.truncate(set + 1);
    }

    /// By counting.
    fn sort_by_set(&self, membership: &mut Membership) {
        let Membership { members, ends, numbers, set_of_record } = membership;
        ends.clear();
        numbers.clear();
        set_of_record.clear();
        let mut last = None;
        for key in self.keys() {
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
