//! Rows that already lie set by set need no dealing: a bucket is a span of them.

use std::ops::Range;

use foldhash::HashSet;

use super::buckets::{BUCKET_VALUES, BucketIndex, Buckets};
use super::dealing::bucket_of;
use super::reading::{RecordReader, RecordWriter};
use super::records::{Entry, KEY};
use crate::Result;
use crate::pass::summary::DataSummary;
use crate::table::Keys;
use crate::workers;

/// Matched sets have two rows or more, so with more runs of one key for each row the rows are taken to be shuffled.
const MAX_RUN_SHARE: f64 = 0.75;
/// The search for a key that comes back is cut into so many tasks.
const SEARCH_TASKS: usize = 32;
/// So many records are written at a time, which keeps them in the first-level cache from field to field.
const STRIP_ROWS: usize = 64;

/// The runs of rows with one key that begin in some span.
struct Runs {
    first_row: Option<usize>,
    /// As [`Keys::ids`] gives them.
    ids: Vec<u64>,
}

impl Runs {
    /// None if they are too many.
    fn find(sets: &Keys, span: Range<usize>) -> Option<Self> {
        let mut ids = sets.ids(span.clone());
        let mut last = span.start.checked_sub(1).map(|row| sets.ids(row..row + 1)[0]);
        let first_row = ids.iter().position(|&id| Some(id) != last).map(|row| span.start + row);
        let mut count = 0;
        for row in 0..ids.len() {
            let id = ids[row];
            ids[count] = id;
            count += usize::from(last.replace(id) != Some(id));
        }
        // A last span may be too short to tell.
        let are_few = count as f64 <= MAX_RUN_SHARE * span.len() as f64 + 1.0;
        are_few.then(|| Self { first_row, ids: ids[..count].to_vec() })
    }
}

/// Buckets that are yet to be read, if every row is used and each set lies in one piece.
pub fn adjacent_buckets(reader: &RecordReader) -> Result<Option<Buckets>> {
    let Some(spans) = whole_set_spans(reader) else { return Ok(None) };
    let mut buckets = Buckets::new(&reader.fields, spans.iter().map(Range::len))?;
    for (index, span) in buckets.indices.iter_mut().zip(spans) {
        index.span = Some(span);
    }
    Ok(Some(buckets))
}

fn whole_set_spans(reader: &RecordReader) -> Option<Vec<Range<usize>>> {
    let frame = reader.rows.frame;
    if frame.rows == 0 || frame.used_rows() < frame.rows {
        return None;
    }
    let bucket_rows = BUCKET_VALUES.div_ceil(reader.fields.len());
    let runs_from = |start: usize| Runs::find(&reader.sets, start..frame.rows.min(start + bucket_rows));
    // Shuffled rows show at once.
    let first = runs_from(0)?;
    let others = workers::map((bucket_rows..frame.rows).step_by(bucket_rows), runs_from);
    let runs: Vec<Runs> = [Some(first)].into_iter().chain(others).collect::<Option<_>>()?;
    let is_ascending = runs.iter().flat_map(|span_runs| &span_runs.ids).is_sorted();
    if !is_ascending && some_key_returns(&reader.sets, &runs) {
        return None;
    }
    let edges: Vec<usize> = runs.iter().filter_map(|span_runs| span_runs.first_row).chain([frame.rows]).collect();
    Some(edges.windows(2).map(|pair| pair[0]..pair[1]).collect())
}

fn some_key_returns(sets: &Keys, runs: &[Runs]) -> bool {
    let shares = workers::map(runs.chunks(runs.len().div_ceil(SEARCH_TASKS)), |runs| {
        let mut shares = vec![Vec::new(); SEARCH_TASKS];
        for key in runs.iter().flat_map(|span_runs| &span_runs.ids).map(|&id| sets.key(id)) {
            shares[bucket_of(key, SEARCH_TASKS)].push(key);
        }
        shares
    });
    let has_repeat = |share: usize| {
        let mut seen = HashSet::default();
        seen.reserve(shares.iter().map(|task_shares| task_shares[share].len()).sum());
        shares.iter().flat_map(|task_shares| &task_shares[share]).any(|&key| !seen.insert(key))
    };
    workers::map(0..SEARCH_TASKS, has_repeat).contains(&true)
}

/// Reads a bucket into its `home` if it is a span of rows, and returns their summary.
pub fn read_span(reader: &RecordReader, index: &mut BucketIndex, home: &mut [f64]) -> Result<Option<DataSummary>> {
    let Some(span) = index.span.clone() else { return Ok(None) };
    reader.read(span, &mut InOrder { unwritten: home, entries: &mut index.entries }).map(Some)
}

struct InOrder<'a> {
    unwritten: &'a mut [f64],
    entries: &'a mut Vec<Entry>,
}

impl RecordWriter for InOrder<'_> {
    fn write(&mut self, columns: &[&[f64]]) {
        let len = columns.len();
        let records = self.unwritten.split_off_mut(..columns[KEY].len() * len).expect("the rows were counted");
        for (first, strip) in (0..).step_by(STRIP_ROWS).zip(records.chunks_mut(STRIP_ROWS * len)) {
            for (field, column) in columns.iter().enumerate() {
                for (record, &value) in strip.chunks_exact_mut(len).zip(&column[first..]) {
                    record[field] = value;
                }
            }
        }
    }

    fn entries(&mut self, _key: u64) -> &mut Vec<Entry> {
        self.entries
    }
}
