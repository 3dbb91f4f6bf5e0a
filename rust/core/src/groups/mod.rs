//! One model for each group of rows: the ordinary solver, on the group's rows alone.

mod batch;
mod fitter;
mod general;
mod packing;
mod partition;
mod splitting;

use foldhash::HashMap;

use self::batch::{Batch, Fit};
pub use self::batch::{Group, Outline};
pub use self::packing::unpack;
pub use self::splitting::{members, missing, parts};
use crate::design::Problem;
use crate::fit::Options;
use crate::pass::encode;
use crate::table::{Expr, Frame};
use crate::workers::Workers;
use crate::{Error, Result};

/// The fits of groups, in the order of their keys.
#[derive(Default)]
pub struct Groups {
    batches: Vec<Batch>,
    /// Each group's batch, and its place in that.
    order: Vec<(usize, usize)>,
}

impl Groups {
    /// Fits each group of `by`, which must not be empty. A fault in the data fails them all; a group that has no
    /// estimate only says why.
    pub fn fit(frame: &Frame, workers: &Workers, problem: &Problem, by: &[Expr], options: &Options) -> Result<Self> {
        fitter::fit_batches(frame, workers, problem, by, options).map(Self::of)
    }

    fn of(batches: Vec<Batch>) -> Self {
        let places = batches.iter().enumerate().flat_map(|(k, batch)| (0..batch.len()).map(move |index| (k, index)));
        let mut order: Vec<_> = places.collect();
        order.sort_unstable_by_key(|&(batch, index)| batches[batch].group(index).key());
        Self { batches, order }
    }

    pub fn get(&self, group: usize) -> Option<Group<'_>> {
        self.order.get(group).map(|&(batch, index)| self.batches[batch].group(index))
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Group<'_>> {
        self.order.iter().map(|&(batch, index)| self.batches[batch].group(index))
    }

    /// The different faults of the groups that have no estimate, and the place of each group's among them.
    pub fn faults(&self) -> Result<(Vec<&Error>, Vec<Option<usize>>)> {
        let mut faults = Vec::new();
        let mut known = HashMap::default();
        let mut places_by_batch = vec![Vec::new(); self.batches.len()];
        for (batch, places) in self.batches.iter().zip(&mut places_by_batch) {
            for fault in &batch.faults {
                let place = *known.entry(encode(fault)?).or_insert_with(|| {
                    faults.push(fault);
                    faults.len() - 1
                });
                places.push(place);
            }
        }
        let place = |&(batch, index): &(usize, usize)| match self.batches[batch].group(index).fit() {
            Fit::Failed(fault_index) => Some(places_by_batch[batch][fault_index]),
            Fit::Small(_) | Fit::Whole(_) => None,
        };
        Ok((faults, self.order.iter().map(place).collect()))
    }

    /// Roughly the memory that the fits take.
    pub fn memory(&self) -> usize {
        self.batches.iter().map(Batch::memory).sum()
    }
}
