//! The fits of some groups, in a few long vectors.
//!
//! Most groups are never opened. Giving each its own allocations would cost as much as fitting ten rows.

use std::ops::Range;
use std::sync::Arc;

use crate::design::Problem;
use crate::estimate::{Estimate, Statistics};
use crate::pass::decode;
use crate::solver::small::{SmallFit, SmallSolver};
use crate::table::{Dropped, Label};
use crate::workers::Workers;
use crate::{Error, Result};

/// About what a group takes beside its matrices: its key, its outline and its places in the vectors.
const GROUP_BYTES: usize = 400;
/// The same for an [`Estimate`].
const ESTIMATE_BYTES: usize = 2000;

/// What tables of all the groups show of one.
#[derive(Clone, Copy, Default)]
pub struct Outline {
    /// The rows used, each counted by its frequency.
    pub observations: f64,
    pub deviance: f64,
    pub aliased: usize,
    pub separated: usize,
    /// The fewest clusters of any way of clustering.
    pub clusters: Option<usize>,
}

impl Outline {
    fn new(statistics: &Statistics) -> Self {
        Self {
            observations: statistics.observations,
            deviance: statistics.deviance(),
            clusters: statistics.clusters,
            ..Self::default()
        }
    }
}

enum Stored {
    /// Where an encoded [`SmallFit`] lies in the batch's bytes.
    Small(Range<usize>),
    Whole(Arc<Estimate>),
    /// The place of its fault among the batch's.
    Failed(usize),
}

/// Each group is added by [`Self::begin`] and then one of the `add` methods.
#[derive(Default)]
pub(super) struct Batch {
    key_len: usize,
    /// The number of coefficients of a group.
    size: usize,
    keys: Vec<Label>,
    outlines: Vec<Outline>,
    coefficients: Vec<(f64, f64)>,
    fits: Vec<Stored>,
    bytes: Vec<u8>,
    /// The different reasons why groups have no fit.
    pub faults: Vec<Error>,
    /// The groups that lost rows, ascending.
    dropped: Vec<(usize, Dropped)>,
}

impl Batch {
    /// With room for so many `groups`.
    pub fn new(problem: &Problem, key_len: usize, groups: usize) -> Self {
        let size = problem.design.columns.len();
        Self {
            key_len,
            size,
            keys: Vec::with_capacity(groups * key_len),
            outlines: Vec::with_capacity(groups),
            coefficients: Vec::with_capacity(groups * size),
            fits: Vec::with_capacity(groups),
            ..Self::default()
        }
    }

    pub fn len(&self) -> usize {
        self.fits.len()
    }

    pub fn begin(&mut self, key: impl IntoIterator<Item = Label>, dropped: Dropped) {
        self.keys.extend(key);
        if dropped.total() > 0 {
            self.dropped.push((self.len(), dropped));
        }
    }

    /// Adds the solver's last fit.
    pub fn add_small(&mut self, solver: &SmallSolver) -> Result<()> {
        let start = self.bytes.len();
        self.bytes = postcard::to_extend(&solver.fit, std::mem::take(&mut self.bytes)).map_err(Error::malformed)?;
        if start == 0 {
            // The others will be about as long.
            self.bytes.reserve(self.bytes.len() * (self.fits.capacity() - self.len()));
        }
        self.outlines.push(Outline::new(&solver.fit.statistics));
        self.coefficients.extend(solver.coefficients());
        self.fits.push(Stored::Small(start..self.bytes.len()));
        Ok(())
    }

    pub fn add_estimate(&mut self, estimate: Estimate, workers: &Workers) -> Result<()> {
        let (aliased, separated) = estimate.faults();
        let outline = Outline::new(&estimate.statistics);
        self.outlines.push(Outline { aliased: aliased.len(), separated: separated.len(), ..outline });
        self.coefficients.extend(estimate.coefficients(workers)?);
        self.fits.push(Stored::Whole(Arc::new(estimate)));
        Ok(())
    }

    pub fn add_failure(&mut self, fault: Error, observations: f64) {
        let place = self.faults.iter().position(|known| *known == fault).unwrap_or(self.faults.len());
        if place == self.faults.len() {
            self.faults.push(fault);
        }
        self.outlines.push(Outline { observations, deviance: f64::NAN, ..Outline::default() });
        self.coefficients.extend(std::iter::repeat_n((f64::NAN, f64::NAN), self.size));
        self.fits.push(Stored::Failed(place));
    }

    /// Roughly the memory that this takes.
    pub fn memory(&self) -> usize {
        let estimates = self.fits.iter().filter(|fit| matches!(fit, Stored::Whole(_))).count();
        let of_estimate = ESTIMATE_BYTES + 2 * size_of::<f64>() * self.size * self.size;
        self.len() * GROUP_BYTES + self.bytes.len() + estimates * of_estimate
    }

    pub fn group(&self, index: usize) -> Group<'_> {
        Group { batch: self, index }
    }
}

/// One group of a batch.
#[derive(Clone, Copy)]
pub struct Group<'a> {
    batch: &'a Batch,
    index: usize,
}

pub(super) enum Fit<'a> {
    /// An encoded [`SmallFit`].
    Small(&'a [u8]),
    Whole(&'a Arc<Estimate>),
    /// The place of its fault among the batch's.
    Failed(usize),
}

impl Fit<'_> {
    /// `problem` is the one that all the groups share.
    pub fn estimate(&self, problem: &Problem) -> Result<Option<Arc<Estimate>>> {
        Ok(match *self {
            Self::Small(bytes) => Some(Arc::new(decode::<SmallFit>(bytes)?.into_estimate(problem.clone())?)),
            Self::Whole(estimate) => Some(estimate.clone()),
            Self::Failed(_) => None,
        })
    }
}

impl<'a> Group<'a> {
    pub fn key(self) -> &'a [Label] {
        &self.batch.keys[self.index * self.batch.key_len..][..self.batch.key_len]
    }

    pub fn outline(self) -> Outline {
        self.batch.outlines[self.index]
    }

    /// Each with its standard error, in term order. They are NaN if there is no fit.
    pub fn coefficients(self) -> &'a [(f64, f64)] {
        &self.batch.coefficients[self.index * self.batch.size..][..self.batch.size]
    }

    pub fn dropped(self) -> Dropped {
        let dropped = &self.batch.dropped;
        let place = dropped.binary_search_by_key(&self.index, |(group, _)| *group);
        place.map_or_else(|_| Dropped::default(), |place| dropped[place].1.clone())
    }

    /// None if there is no fit. `problem` is the one that all the groups share.
    pub fn estimate(self, problem: &Problem) -> Result<Option<Arc<Estimate>>> {
        self.fit().estimate(problem)
    }

    pub(super) fn fit(self) -> Fit<'a> {
        match &self.batch.fits[self.index] {
            Stored::Small(span) => Fit::Small(&self.batch.bytes[span.clone()]),
            Stored::Whole(estimate) => Fit::Whole(estimate),
            Stored::Failed(place) => Fit::Failed(*place),
        }
    }
}
