//! A used row as a record: a short run of numbers that holds all that matched sets need of it.

use std::ops::Range;

use super::Matching;
use crate::design::Problem;

/// The most events plus non-events in a set whose rows have counts. The recursion takes a step for each of them.
pub const MAX_SET_SIZE: usize = 1 << 20;

/// The places in every record of its set's key and its two counts, both as bits, and of its first dense column.
pub const KEY: usize = 0;
const COUNTS: usize = 1;
const DENSE: usize = 2;

/// A storage column that is not dense, and a row's value there.
pub type Entry = (usize, f64);

/// What follows the dense columns in a record, in this order.
pub struct Fields {
    pub dense: usize,
    offset: Option<usize>,
    pub sampling: Option<usize>,
    /// Only beside trials. Otherwise the counts tell it.
    pub frequency: Option<usize>,
    /// The number of entries.
    pub entries: Option<usize>,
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

    pub fn len(&self) -> usize {
        self.clusters.end
    }

    /// Whether a record has a weight, a frequency or a cluster, which must suit the others of its set.
    fn has_set_roles(&self) -> bool {
        self.sampling.is_some() || self.frequency.is_some() || !self.clusters.is_empty()
    }
}

/// One used row.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    fields: &'a Fields,
    values: &'a [f64],
    pub entries: &'a [Entry],
}

/// A row's events and non-events in the bits of one number.
#[inline]
pub fn packed_counts(events: u64, non_events: u64) -> f64 {
    f64::from_bits(events | non_events << 32)
}

impl<'a> Record<'a> {
    #[inline]
    pub fn new(fields: &'a Fields, values: &'a [f64], entries: &'a [Entry]) -> Self {
        Self { fields, values, entries }
    }

    /// See [`Fields::has_set_roles`].
    #[inline]
    pub fn has_set_roles(&self) -> bool {
        self.fields.has_set_roles()
    }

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
