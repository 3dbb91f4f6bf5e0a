//! Deals rows in any order into buckets, by the hash of their set.

use std::ops::Range;

use super::buckets::{BUCKET_VALUES, Buckets, homes};
use super::reading::{BLOCK_ROWS, RecordReader, RecordWriter};
use super::records::{Entry, KEY};
use crate::Result;
use crate::kernel::prefetch_bytes;
use crate::workers::{self, Merge};

/// With more, the places that are being written no longer stay in the cache.
const MAX_BUCKETS: usize = 512;
/// Each task has a piece of every bucket, and these keep the pieces from being short.
const MIN_TASK_ROWS: usize = 1 << 15;
const MAX_TASKS: usize = 32;

/// One task's part of a bucket.
struct Piece<'a> {
    unwritten: &'a mut [f64],
    entries: Vec<Entry>,
}

/// Reads the used rows. A bucket's records keep the rows' order, whatever the number of threads.
pub fn deal(reader: &RecordReader) -> Result<Buckets> {
    let frame = reader.rows.frame;
    let fields = &reader.fields;
    let bucket_count = (frame.used_rows() * fields.len()).div_ceil(BUCKET_VALUES).clamp(1, MAX_BUCKETS);
    let task_rows = frame.rows.div_ceil(MAX_TASKS).max(MIN_TASK_ROWS).next_multiple_of(BLOCK_ROWS);
    let spans = || (0..frame.rows).step_by(task_rows).map(|start| start..frame.rows.min(start + task_rows));
    let counts = workers::map(spans(), |span| count_by_bucket(reader, span, bucket_count));

    let totals = (0..bucket_count).map(|bucket| counts.iter().map(|counts| counts[bucket]).sum());
    let mut buckets = Buckets::new(fields, totals)?;
    let mut pieces: Vec<Vec<Piece>> = counts.iter().map(|_| Vec::new()).collect();
    for (bucket, mut home) in homes(&mut buckets.storage, &buckets.indices).into_iter().enumerate() {
        for (task_pieces, counts) in pieces.iter_mut().zip(&counts) {
            let unwritten = home.split_off_mut(..counts[bucket] * fields.len()).unwrap_or_default();
            task_pieces.push(Piece { unwritten, entries: Vec::new() });
        }
    }

    for summary in workers::map(spans().zip(&mut pieces), |(span, pieces)| reader.read(span, pieces)) {
        buckets.summary.merge(Some(summary?));
    }
    workers::map(buckets.indices.iter_mut().enumerate(), |(bucket, index)| {
        for task_pieces in &pieces {
            index.entries.extend(&task_pieces[bucket].entries);
        }
    });
    Ok(buckets)
}

/// By the key's low bits, since its high ones may have chosen the frame.
#[inline]
pub fn bucket_of(key: u64, buckets: usize) -> usize {
    ((u64::from(key as u32) * buckets as u64) >> 32) as usize
}

/// The used rows of a span in each bucket.
fn count_by_bucket(reader: &RecordReader, span: Range<usize>, buckets: usize) -> Vec<usize> {
    let mut counts = vec![0; buckets];
    for start in span.clone().step_by(BLOCK_ROWS) {
        for (row, key) in (start..).zip(reader.sets.read(start..span.end.min(start + BLOCK_ROWS))) {
            counts[bucket_of(key, buckets)] += usize::from(reader.rows.frame.mask.keeps(row));
        }
    }
    counts
}

/// A task's piece of every bucket.
impl RecordWriter for Vec<Piece<'_>> {
    fn write(&mut self, columns: &[&[f64]]) {
        let buckets = self.len();
        for (row, key) in columns[KEY].iter().enumerate() {
            let unwritten = &mut self[bucket_of(key.to_bits(), buckets)].unwritten;
            let record = unwritten.split_off_mut(..columns.len()).expect("the used rows were counted");
            // The processor cannot follow so many streams itself.
            prefetch_bytes(unwritten.as_ptr().wrapping_add(columns.len()), size_of_val(record));
            for (value, column) in record.iter_mut().zip(columns) {
                *value = column[row];
            }
        }
    }

    fn entries(&mut self, key: u64) -> &mut Vec<Entry> {
        let bucket = bucket_of(key, self.len());
        &mut self[bucket].entries
    }
}
