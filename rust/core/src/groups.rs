//! One model for each group of a frame's rows: the ordinary solver, on a copy of the group's rows.

use std::sync::Arc;

use foldhash::HashMap;

use crate::algebra::Sparse;
use crate::design::Problem;
use crate::estimate::Estimate;
use crate::kernel::inspect::mix;
use crate::pass::Local;
use crate::solver::{self, Options};
use crate::table::{Codes, Dropped, Expr, Frame, Label};
use crate::workers::{self, Workers};
use crate::{Error, Result};

pub struct Group {
    pub key: Vec<Label>,
    /// The rows used, each counted by its frequency.
    pub observations: f64,
    pub dropped: Dropped,
    pub fit: Result<Arc<Estimate>>,
}

/// The rows of each group, in ascending pieces. Rows with a missing value are included, so that they can be counted.
fn partition(frame: &Frame, keys: &[Arc<Codes>]) -> Vec<Vec<Vec<u32>>> {
    let (mut ids, mut count) = (std::borrow::Cow::from(&keys[0].codes[..]), keys[0].labels.len() + 1);
    for key in &keys[1..] {
        let mut pairs = HashMap::default();
        let id = |pair| {
            let next = pairs.len() as u32;
            *pairs.entry(pair).or_insert(next)
        };
        ids = ids.iter().copied().zip(key.codes.iter().copied()).map(id).collect();
        count = pairs.len();
    }
    // Each task sorts a run of rows by counting. A group is then its piece of every run.
    let run = (frame.rows / 16).max(1 << 16).max(64 * count);
    let runs = workers::map(ids.chunks(run).enumerate(), |(k, ids)| {
        let used = || (k * run..).zip(ids).filter(|entry| frame.dropped.missing > 0 || frame.mask.keeps(entry.0));
        let mut sizes = vec![0; count];
        used().for_each(|(_, &id)| sizes[id as usize] += 1);
        let mut pieces: Vec<Vec<u32>> = sizes.into_iter().map(Vec::with_capacity).collect();
        used().for_each(|(row, &id)| pieces[id as usize].push(row as u32));
        pieces
    });
    let mut groups = vec![Vec::new(); count];
    runs.into_iter().for_each(|pieces| {
        groups.iter_mut().zip(pieces).filter(|entry| !entry.1.is_empty()).for_each(|(group, piece)| group.push(piece))
    });
    groups.retain(|group| !group.is_empty());
    groups
}

/// Fits each group of `by`, which must not be empty. A fault in the data fails them all; a group that has no estimate
/// only says why.
pub fn fit_groups(
    frame: &Frame,
    workers: &Workers,
    problem: &Problem,
    by: &[Expr],
    options: &Options,
) -> Result<Vec<Group>> {
    if frame.rows > u32::MAX as usize {
        return Err(Error::Memory { bytes: 4 * frame.rows });
    }
    let keys = by.iter().map(|expr| frame.codes(expr, workers)).collect::<Result<Vec<_>>>()?;
    let factors =
        problem.design.factors.iter().map(|factor| Ok((factor.source.clone(), frame.codes(&factor.source, workers)?)));
    let factors = factors.collect::<Result<Vec<_>>>()?;
    let fit_one = |pieces: Vec<Vec<u32>>| {
        let mut rows = pieces.concat();
        let first = rows[0] as usize;
        let unused: Vec<u32> = rows.extract_if(.., |row| !frame.mask.keeps(*row as usize)).collect();
        let key = keys
            .iter()
            .map(|codes| Some(codes.labels[(codes.codes[first] as usize).checked_sub(1)?].clone()))
            .collect();
        let dropped = frame.dropped_among(&unused, workers)?;
        let Some(key) = Option::filter(key, |_| !rows.is_empty() || dropped.missing > 0) else { return Ok(None) };
        let own = frame.take(&rows, &factors);
        let mut fit = solver::fit(&Local::new(&own, workers), workers, problem.clone(), options);
        if let Err(error) = &mut fit {
            error.row_mut().into_iter().for_each(|row| *row = rows[*row] as usize);
            if matches!(
                error,
                Error::NotFinite { .. } | Error::Counts { .. } | Error::Memory { .. } | Error::Interrupted
            ) {
                return Err(error.clone());
            }
        }
        let fit = fit.and_then(|estimate| withhold_without_baseline(estimate, &own, workers));
        let observations =
            fit.as_ref().map_or_else(|_| copies(&own, problem), |estimate| estimate.statistics.observations);
        Ok(Some(Group { key, observations, dropped, fit: fit.map(Arc::new) }))
    };
    workers.run(100.0 * frame.rows as f64, || {
        workers::map(partition(frame, &keys), fit_one).into_iter().filter_map(Result::transpose).collect()
    })
}

fn copies(frame: &Frame, problem: &Problem) -> f64 {
    let mut values = vec![1.0; crate::kernel::padded(frame.rows)];
    problem.outcome.frequency.iter().for_each(|expr| expr.evaluate(&frame.columns, 0..frame.rows, &mut values));
    values[..frame.rows].iter().sum()
}

/// In a group that lacks a factor's baseline, another level takes its place, and the coefficients relative to it would
/// not compare with other groups'.
fn withhold_without_baseline(mut estimate: Estimate, frame: &Frame, workers: &Workers) -> Result<Estimate> {
    if estimate.aliased.0.is_empty() {
        return Ok(estimate);
    }
    let design = estimate.problem.design.clone();
    let lacks = design.factors.iter().map(|factor| {
        let codes = frame.codes(&factor.source, workers)?;
        Ok(codes.codes.iter().all(|&code| codes.labels[code as usize - 1] != factor.levels[0]))
    });
    let lacks = lacks.collect::<Result<Vec<bool>>>()?;
    let relative = |slot: usize| {
        design.block_of(slot).is_some_and(|k| design.cells[k].1.factors.iter().any(|&(f, reduced)| reduced && lacks[f]))
    };
    let unanchored: Vec<&Sparse> =
        estimate.aliased.vectors().filter(|vector| vector.iter().any(|entry| relative(entry.0))).collect();
    estimate.withheld = unanchored.iter().flat_map(|vector| vector.iter().map(|entry| entry.0)).collect();
    Ok(estimate)
}

/// Which of `parts` each row's group belongs to, so that groups can be loaded and fitted a part at a time.
pub fn parts(frame: &Frame, by: &[Expr], parts: u64) -> Vec<u64> {
    let keys = by.iter().map(|expr| frame.keys(expr).read(0..frame.rows));
    let combined = keys.reduce(|a, b| a.into_iter().zip(b).map(|(a, b)| mix(a).wrapping_add(b)).collect());
    combined.unwrap_or_default().into_iter().map(|key| mix(key) % parts).collect()
}
