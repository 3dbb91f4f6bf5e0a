//! Groups that the general solver fits, among them one that is too large to hold and so is reached by passes.

use std::sync::Arc;

use super::Groups;
use super::batch::Batch;
use crate::design::Problem;
use crate::estimate::Estimate;
use crate::fit::{Options, fit_by_passes};
use crate::pass::Source;
use crate::pass::scan::Scan;
use crate::pass::summary::Summarise;
use crate::table::Label;
use crate::workers::Workers;
use crate::{Error, Result};

impl Groups {
    /// Fits all the rows of `source` as the group `key`. There is no group if none of its rows was selected.
    pub fn fit_large(
        source: &dyn Source,
        workers: &Workers,
        problem: &Arc<Problem>,
        key: Vec<Label>,
        options: &Options,
    ) -> Result<Self> {
        let factors = &problem.design.factors;
        let variables = factors.iter().map(|factor| (factor.source.clone(), usize::MAX)).collect();
        let scanned = source.ask(problem, Scan { variables, quoted: Vec::new() })?;
        if scanned.rows == 0 && scanned.dropped.missing == 0 {
            return Ok(Self::default());
        }
        let lacks_baseline: Vec<bool> = factors
            .iter()
            .zip(&scanned.tallies)
            .map(|(factor, tally)| !tally.labels.contains(&factor.levels[0]))
            .collect();
        let fit = fit_by_passes(source, workers, (**problem).clone(), options);
        let observations = || Ok(source.ask(problem, Summarise)?.frequencies);
        let mut batch = Batch::new(problem, key.len(), 1);
        batch.begin(key, scanned.dropped);
        add_result(&mut batch, fit, || Ok(lacks_baseline), observations, workers)?;
        Ok(Self::of(vec![batch]))
    }
}

/// Adds the solver's result to a batch, unless it is a fault that fails all groups. `lacks_baseline` says of each
/// factor whether the group is without its first level.
pub(super) fn add_result(
    batch: &mut Batch,
    fit: Result<Estimate>,
    lacks_baseline: impl FnOnce() -> Result<Vec<bool>>,
    observations: impl FnOnce() -> Result<f64>,
    workers: &Workers,
) -> Result<()> {
    match fit {
        Ok(mut estimate) => {
            if !estimate.aliased.0.is_empty() {
                estimate.withheld = without_baseline(&estimate, &lacks_baseline()?);
            }
            batch.add_estimate(estimate, workers)
        }
        Err(error @ (Error::NotFinite { .. } | Error::Counts { .. } | Error::Memory { .. } | Error::Interrupted)) => {
            Err(error)
        }
        Err(fault) => {
            batch.add_failure(fault, observations()?);
            Ok(())
        }
    }
}

/// The columns to withhold. In a group that lacks a factor's baseline, another level takes its place, and the
/// coefficients relative to it would not compare with other groups'.
fn without_baseline(estimate: &Estimate, lacks_baseline: &[bool]) -> Vec<usize> {
    let design = &estimate.problem.design;
    let is_relative = |column: usize| {
        let factors = design.block_of(column).map_or(&[][..], |k| &design.cells[k].1.factors);
        factors.iter().any(|&(factor, reduced)| reduced && lacks_baseline[factor])
    };
    let unanchored = estimate.aliased.vectors().filter(|vector| vector.iter().any(|entry| is_relative(entry.0)));
    unanchored.flat_map(|vector| vector.iter().map(|entry| entry.0)).collect()
}
