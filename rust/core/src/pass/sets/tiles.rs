//! A frame's sets as tiles of differences, which every pass of a fit reads.
//!
//! Only differences within a set matter to the likelihood. Taking them once, before any product, keeps all the digits
//! of a column that varies mostly between sets. A bucket's tiles take the place of its records where they fit.

use super::Matching;
use super::adjacent::{adjacent_buckets, read_span};
use super::buckets::{Bucket, BucketIndex, Buckets, homes};
use super::builder::{Builder, Shard};
use super::dealing::deal;
use super::description::Description;
use super::reading::{RecordReader, raw_problem};
use crate::Result;
use crate::design::Problem;
use crate::family::conditional::Tile;
use crate::kernel::inspect::mix;
use crate::kernel::{Buffer, LANES};
use crate::pass::Local;
use crate::pass::summary::DataSummary;
use crate::workers::{self, Merge};

/// The buckets that one task arranges, with the same scratch.
const TASK_BUCKETS: usize = 8;
/// About what dealing and arranging cost for each value.
const CYCLES_PER_VALUE: f64 = 10.0;

/// The sets that have both outcomes, without the rows that the problem excludes.
pub struct Arrangement {
    storage: Buffer,
    /// In no order of the rows, so that the first few are a fair sample.
    pub shards: Vec<Shard>,
    has_offset: bool,
    /// Of the sets before any exclusion.
    pub description: Description,
}

impl Arrangement {
    pub fn new(problem: &Problem, matching: &Matching, rows: &Local) -> Result<Self> {
        let cycles = CYCLES_PER_VALUE * (rows.frame.rows * (LANES + problem.design.dense.len())) as f64;
        rows.workers.run(cycles, || {
            let raw = raw_problem(problem);
            let reader = RecordReader::new(&raw, matching, rows)?;
            let Buckets { mut storage, mut indices, summary } = match adjacent_buckets(&reader)? {
                Some(buckets) => buckets,
                None => deal(&reader)?,
            };
            let mut homes = homes(&mut storage, &indices);
            let tasks = indices.chunks_mut(TASK_BUCKETS).zip(homes.chunks_mut(TASK_BUCKETS));
            let parts = workers::map(tasks, |(indices, homes)| arrange_buckets(problem, &reader, indices, homes));

            let mut description = Description::zero(problem.design.size());
            description.all_rows = Some(summary.unwrap_or_else(|| DataSummary::zero(problem)));
            let mut shards = Vec::new();
            for part in parts {
                let (task_shards, task_description) = part?;
                shards.extend(task_shards);
                description.merge(task_description);
            }
            shards.sort_by_key(|shard: &Shard| mix(shard.home.start as u64));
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

/// Turns the records of some buckets into tiles.
fn arrange_buckets(
    problem: &Problem,
    reader: &RecordReader,
    indices: &mut [BucketIndex],
    homes: &mut [&mut [f64]],
) -> Result<(Vec<Shard>, Description)> {
    let mut builder = Builder::new(problem);
    let mut shards = Vec::new();
    for (index, home) in indices.iter_mut().zip(homes) {
        reader.rows.workers.check()?;
        builder.description.all_rows.merge(read_span(reader, index, home)?);
        let mut shard = builder.arrange(&Bucket::new(&reader.fields, index, home))?;
        index.entries = Vec::new();
        shard.home = index.home.clone();
        match home.get_mut(..builder.values.len()) {
            Some(place) => place.copy_from_slice(&builder.values),
            None => shard.overflow = Some(std::mem::take(&mut builder.values)),
        }
        shards.push(shard);
    }
    Ok((shards, builder.description))
}
