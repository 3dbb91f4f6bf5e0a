//! The fit of one group that is too large to hold, and so is reached by passes.

use std::sync::Arc;

use crate::design::Problem;
use crate::estimate::Estimate;
use crate::fit::{Options, fit_by_passes};
use crate::groups::{Fitted, Group, Outline};
use crate::pass::Source;
use crate::pass::scan::Scan;
use crate::pass::summary::Summarise;
use crate::table::Label;
use crate::workers::Workers;
use crate::{Error, Result};

impl Group {
    /// Fits all the rows of `source` as the group `key`. None if none of its rows was selected.
    pub fn fit_large(
        source: &dyn Source,
        workers: &Workers,
        problem: &Arc<Problem>,
        key: Vec<Label>,
        options: &Options,
    ) -> Result<Option<Self>> {
        let factors = &problem.design.factors;
        let variables = factors.iter().map(|factor| (factor.source.clone(), usize::MAX)).collect();
        let scanned = source.ask(problem, Scan { variables, quoted: Vec::new() })?;
        if scanned.rows == 0 && scanned.dropped.missing == 0 {
            return Ok(None);
        }
        let lacks_baseline: Vec<bool> =
            factors.iter().zip(&scanned.tallies).map(|(factor, own)| !own.labels.contains(&factor.levels[0])).collect();
        let fit = fit_by_passes(source, workers, (**problem).clone(), options);
        let observations = || Ok(source.ask(problem, Summarise)?.frequencies);
        let (outline, fit) = conclude(fit, || Ok(lacks_baseline), observations, workers)?;
        Ok(Some(Self { key, dropped: scanned.dropped, outline, fit }))
    }
}

/// What is kept of the solver's result. The inner result says why the group has no fit, and the outer one fails all
/// groups. `lacks_baseline` says of each factor whether the group is without its first level.
pub(super) fn conclude(
    fit: Result<Estimate>,
    lacks_baseline: impl FnOnce() -> Result<Vec<bool>>,
    observations: impl FnOnce() -> Result<f64>,
    workers: &Workers,
) -> Result<(Outline, Result<Fitted>)> {
    let mut estimate = match fit {
        Ok(estimate) => estimate,
        Err(error @ (Error::NotFinite { .. } | Error::Counts { .. } | Error::Memory { .. } | Error::Interrupted)) => {
            return Err(error);
        }
        Err(error) => return Ok((Outline::without_fit(observations()?), Err(error))),
    };
    if !estimate.aliased.0.is_empty() {
        estimate.withheld = without_baseline(&estimate, &lacks_baseline()?);
    }
    let (aliased, separated) = estimate.faults();
    let outline = Outline::new(&estimate.statistics, estimate.coefficients(workers)?);
    let outline = Outline { aliased: aliased.len(), separated: separated.len(), ..outline };
    Ok((outline, Ok(Fitted::Whole(Arc::new(estimate)))))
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
