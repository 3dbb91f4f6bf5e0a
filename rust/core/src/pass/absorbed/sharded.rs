//! Sums by group and by cell, kept in shards: fixed ranges of the groups.
//!
//! One frame gives each shard at most once. Several frames may each give a part of it, and the parts are combined
//! whenever they have grown by a quarter, so that the work stays in proportion to the rows.

use serde::{Deserialize, Serialize};

use super::Cells;
use crate::kernel::release_freed;
use crate::workers::Merge;

/// A group's sums take about as much memory as so many cells'.
const CELLS_PER_GROUP: usize = 8;

/// The sums of some rows in one shard.
pub trait Shard: Sized + Send {
    /// The sums over all shards that go with these.
    type Totals: Merge;

    fn cells(&self) -> &Cells;

    /// The sums of all the rows of the `parts`.
    fn combine(parts: Vec<Self>, totals: &mut Self::Totals) -> Self;
}

#[derive(Serialize, Deserialize)]
pub struct NoTotals;

impl Merge for NoTotals {
    fn merge(&mut self, _: Self) {}
}

#[derive(Serialize, Deserialize)]
pub struct Sharded<S, T> {
    pub(super) totals: T,
    /// Each with the number of its shard.
    parts: Vec<(usize, S)>,
    /// The memory that the parts take, in cells; and what they took when they were last combined.
    size: usize,
    combined_size: usize,
}

impl<S: Shard> Sharded<S, S::Totals> {
    pub(super) fn new(totals: S::Totals) -> Self {
        Self { totals, parts: Vec::new(), size: 0, combined_size: 0 }
    }

    pub(super) fn push(&mut self, shard: usize, part: S) {
        self.size += part.cells().count() + CELLS_PER_GROUP * part.cells().groups.len();
        self.parts.push((shard, part));
    }

    fn combine(&mut self) {
        let mut parts = std::mem::take(&mut self.parts);
        parts.sort_by_key(|(shard, _)| *shard);
        self.size = 0;
        let count = parts.len();
        let mut parts = parts.into_iter().peekable();
        while let Some((shard, first)) = parts.next() {
            let mut same = vec![first];
            while let Some((_, part)) = parts.next_if(|(other, _)| *other == shard) {
                same.push(part);
            }
            let whole = if same.len() == 1 { same.remove(0) } else { S::combine(same, &mut self.totals) };
            self.push(shard, whole);
        }
        self.combined_size = self.size;
        if self.parts.len() < count {
            release_freed();
        }
    }

    /// The totals, and shards of whole groups in ascending order.
    pub fn finish(mut self) -> (S::Totals, Vec<S>) {
        self.combine();
        (self.totals, self.parts.into_iter().map(|(_, part)| part).collect())
    }
}

impl<S: Shard> Merge for Sharded<S, S::Totals> {
    fn merge(&mut self, other: Self) {
        self.totals.merge(other.totals);
        self.parts.extend(other.parts);
        self.size += other.size;
        if 4 * self.size > 5 * self.combined_size {
            self.combine();
        }
    }
}
