//! Reads a frame's used rows as records, and summarises them meanwhile.

use std::ops::Range;

use super::Matching;
use super::records::{Entry, Fields, MAX_SET_SIZE, packed_counts};
use crate::design::{Block, Problem, Reader};
use crate::error::SetFault;
use crate::kernel::combine::combine_watched;
use crate::kernel::inspect::{folded, mix};
use crate::kernel::padded;
use crate::pass::Local;
use crate::pass::clusters::cluster_ids;
use crate::pass::summary::{DataSummary, level_keys};
use crate::table::Keys;
use crate::{Error, Result};

/// A block of a dozen columns stays in the first-level cache.
pub const BLOCK_ROWS: usize = 512;

/// Where records go.
pub trait RecordWriter {
    /// Takes a block's records, field by field. Only the first of the `columns`, the keys, has no padding.
    fn write(&mut self, columns: &[&[f64]]);

    /// The list for the entries of the set with this key.
    fn entries(&mut self, key: u64) -> &mut Vec<Entry>;
}

/// Differences within sets come first, so the rows are read with no basis and no exclusion.
pub fn raw_problem(problem: &Problem) -> Problem {
    Problem::new(problem.design.clone(), problem.outcome.clone(), problem.link)
}

pub struct RecordReader<'a> {
    reader: Reader<'a>,
    pub rows: &'a Local<'a>,
    pub fields: Fields,
    pub sets: Keys<'a>,
    clusters: Vec<Keys<'a>>,
    level_keys: Vec<Vec<u64>>,
}

impl<'a> RecordReader<'a> {
    /// For a [`raw_problem`].
    pub fn new(raw: &'a Problem, matching: &'a Matching, rows: &'a Local<'a>) -> Result<Self> {
        let frame = rows.frame;
        Ok(Self {
            reader: Reader::new(raw, frame, rows.workers)?,
            rows,
            fields: Fields::new(raw, matching),
            sets: Keys::combined(matching.strata.iter().map(|variable| frame.keys(variable)).collect()),
            clusters: matching.clusters.iter().map(|variable| frame.keys(variable)).collect(),
            level_keys: level_keys(raw),
        })
    }

    /// Returns the summary of the span's used rows. Its hashes take in each row's set.
    pub fn read(&self, span: Range<usize>, writer: &mut impl RecordWriter) -> Result<DataSummary> {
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
            self.write(&mut block, &keys, writer)?;
        }
        Ok(summary)
    }

    /// The key of each used row, as the bits of a number.
    fn keys(&self, keys: &Keys, block: &mut Block) -> Result<Vec<f64>> {
        Ok(cluster_ids(keys, self.rows, block)?.into_iter().map(|id| f64::from_bits(keys.key(id))).collect())
    }

    fn write(&self, block: &mut Block, keys: &[f64], writer: &mut impl RecordWriter) -> Result<()> {
        let fields = &self.fields;
        let clusters = self.clusters.iter().map(|cluster| self.keys(cluster, block)).collect::<Result<Vec<_>>>()?;
        let sampling: Option<Vec<f64>> = fields.sampling.map(|_| {
            block.weights().iter().zip(block.frequencies()).map(|(weight, frequency)| weight / frequency).collect()
        });
        let counts = whole_counts(block, sampling.as_deref())?;
        let entries = fields.entries.map(|_| self.write_entries(block, keys, writer));

        let mut columns = vec![keys, &counts];
        columns.extend((0..fields.dense).map(|column| block.dense.raw(column)));
        columns.extend(block.offset());
        columns.extend(sampling.as_deref());
        columns.extend(fields.frequency.map(|_| block.frequencies()));
        columns.extend(entries.as_deref());
        columns.extend(clusters.iter().map(Vec::as_slice));
        writer.write(&columns);
        Ok(())
    }

    /// Returns how many entries each row has. Reference columns are left out, as they have no coefficient.
    fn write_entries(&self, block: &Block, keys: &[f64], writer: &mut impl RecordWriter) -> Vec<f64> {
        let positions = &block.problem().design.positions;
        let write = |(row, key): (usize, &f64)| {
            let entries = writer.entries(key.to_bits());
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
    let counts = block.counts();
    if counts.single {
        let of_outcome = |&success: &f64| packed_counts(u64::from(success > 0.0), u64::from(success <= 0.0));
        return Ok(counts.success[..block.len].iter().map(of_outcome).collect());
    }
    let of_row = |row: usize| {
        if block.frequencies()[row].fract() != 0.0 {
            return Err(Error::Sets { fault: SetFault::FractionalFrequency });
        }
        let weight = sampling.map_or(1.0, |weights| weights[row]);
        let events = (counts.success[row] / weight).round();
        let non_events = (counts.failure[row] / weight).round();
        if events + non_events > MAX_SET_SIZE as f64 {
            return Err(Error::Sets { fault: SetFault::TooManyCopies });
        }
        Ok(packed_counts(events as u64, non_events as u64))
    };
    (0..block.len).map(of_row).collect()
}
