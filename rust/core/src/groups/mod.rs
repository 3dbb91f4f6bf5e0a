//! One model for each group of a frame's rows: the ordinary solver, on the group's rows alone.

mod large;
mod packing;
mod partition;
mod splitting;

use std::ops::Range;
use std::sync::Arc;

use self::large::conclude;
use self::partition::{Partition, Rows, key_of};
use crate::design::{Problem, Reader};
use crate::estimate::{Estimate, Statistics};
use crate::fit::{Options, fit_by_passes};
use crate::inference::covariance::Covariance;
use crate::kernel::inspect::mix;
use crate::pass::{Local, decode, encode_into};
use crate::solver::small::{self, NoFit, SmallFit, SmallSolver};
use crate::table::{Codes, Dropped, Expr, Frame, Label};
use crate::workers::{self, Workers};
use crate::{Error, Result};

/// A task takes groups until it has this many rows.
const BATCH_ROWS: usize = 1 << 13;

pub struct Group {
    pub key: Vec<Label>,
    pub dropped: Dropped,
    pub outline: Outline,
    pub fit: Result<Fitted>,
}

/// What tables of all the groups show of one.
#[derive(Default)]
pub struct Outline {
    /// The rows used, each counted by its frequency.
    pub observations: f64,
    pub deviance: f64,
    pub aliased: usize,
    pub separated: usize,
    /// The fewest clusters of any way of clustering.
    pub clusters: Option<usize>,
    /// Each with its standard error, in term order. Empty if there is no fit.
    pub coefficients: Vec<(f64, f64)>,
}

impl Outline {
    fn new(statistics: &Statistics, coefficients: Vec<(f64, f64)>) -> Self {
        Self {
            observations: statistics.observations,
            deviance: statistics.deviance(),
            clusters: statistics.clusters,
            coefficients,
            ..Self::default()
        }
    }

    fn without_fit(observations: f64) -> Self {
        Self { observations, deviance: f64::NAN, ..Self::default() }
    }
}

pub enum Fitted {
    /// An encoded [`SmallFit`]. Most are never opened, and keeping and freeing their parts would cost a third of a fit.
    Packed(Vec<u8>),
    Whole(Arc<Estimate>),
}

impl Fitted {
    /// `problem` is the one that all the groups share.
    pub fn estimate(&self, problem: &Problem) -> Result<Arc<Estimate>> {
        Ok(match self {
            Self::Packed(bytes) => Arc::new(decode::<SmallFit>(bytes)?.into_estimate(problem.clone())),
            Self::Whole(estimate) => estimate.clone(),
        })
    }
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
    workers.run(100.0 * frame.rows as f64, || {
        let fitter = Fitter::new(frame, workers, problem, by, options)?;
        let partition = Partition::new(frame, &fitter.keys);
        let mut batches = Vec::new();
        let mut first = 0;
        for end in 1..=partition.groups() {
            if end == partition.groups() || partition.before(end) - partition.before(first) >= BATCH_ROWS {
                batches.push(std::mem::replace(&mut first, end)..end);
            }
        }
        let mut groups = Vec::with_capacity(partition.groups());
        for batch in workers::map(batches, |batch| fitter.fit_batch(&partition, batch)) {
            groups.extend(batch?);
        }
        Ok(groups)
    })
}

/// A group that is yet to be fitted.
struct Member {
    key: Vec<Label>,
    dropped: Dropped,
    /// Those that are used.
    rows: Rows,
}

struct Fitter<'a> {
    frame: &'a Frame,
    workers: &'a Workers<'a>,
    problem: &'a Problem,
    options: &'a Options,
    keys: Vec<Arc<Codes>>,
    factors: Vec<(Expr, Arc<Codes>)>,
    /// The frame's columns that a fit reads.
    columns: Vec<usize>,
}

impl<'a> Fitter<'a> {
    fn new(
        frame: &'a Frame,
        workers: &'a Workers,
        problem: &'a Problem,
        by: &[Expr],
        options: &'a Options,
    ) -> Result<Self> {
        let keys = by.iter().map(|expr| frame.codes(expr, workers)).collect::<Result<_>>()?;
        let sources = problem.design.factors.iter().chain(&problem.outcome.levels).map(|factor| &factor.source);
        let factors =
            sources.clone().map(|expr| Ok((expr.clone(), frame.codes(expr, workers)?))).collect::<Result<_>>()?;
        let ways = if let Covariance::Clustered(ways) = &options.covariance { &ways[..] } else { &[] };
        let mut columns = Vec::new();
        let exprs =
            problem.design.dense.iter().chain(problem.other_numbers()).chain(sources).chain(ways.iter().flatten());
        for expr in exprs {
            expr.list_columns(&mut columns);
        }
        Ok(Self { frame, workers, problem, options, keys, factors, columns })
    }

    /// None if the group has no key, or only rows that were not selected.
    fn member(&self, mut rows: Rows) -> Result<Option<Member>> {
        let Some(first) = rows.first() else { return Ok(None) };
        let unused: Vec<u32> = match &mut rows {
            Rows::Listed(rows) if self.frame.dropped.missing > 0 => {
                rows.extract_if(.., |row| !self.frame.mask.keeps(*row as usize)).collect()
            }
            _ => Vec::new(),
        };
        let dropped = self.frame.dropped_among(&unused, self.workers)?;
        let key = key_of(&self.keys, first);
        Ok(key.filter(|_| rows.count() > 0 || dropped.missing > 0).map(|key| Member { key, dropped, rows }))
    }

    /// The small groups share one quick solver, on the frame itself or on one copy of all their rows.
    fn fit_batch(&self, partition: &Partition, groups: Range<usize>) -> Result<Vec<Group>> {
        self.workers.check()?;
        let members = groups.filter_map(|group| self.member(partition.rows(group)).transpose());
        let members = members.collect::<Result<Vec<_>>>()?;
        let most = if self.options.may_be_small(self.problem) { small::MAX_ROWS } else { 0 };
        let is_small = |rows: &Rows| (1..=most).contains(&rows.count());
        let small = || members.iter().map(|member| &member.rows).filter(|rows| is_small(rows));
        let listed: Vec<&[u32]> =
            small().filter_map(|rows| if let Rows::Listed(rows) = rows { Some(&rows[..]) } else { None }).collect();
        let copy = (!listed.is_empty()).then(|| self.frame.take(&listed.concat(), &self.columns, &[]));
        let capacity = small().map(Rows::count).max();
        let reader = capacity
            .map(|_| Reader::new(self.problem, copy.as_ref().unwrap_or(self.frame), self.workers))
            .transpose()?;
        let mut solver =
            reader.as_ref().zip(capacity).map(|(reader, capacity)| SmallSolver::new(reader, capacity)).transpose()?;
        let mut copied = 0;
        let mut bytes = Vec::new();
        let fit = |Member { key, dropped, rows }| {
            let settled = solver.as_mut().filter(|_| is_small(&rows)).and_then(|solver| match &rows {
                Rows::Span(span) => solver.fit(span.clone()),
                Rows::Listed(rows) => {
                    copied += rows.len();
                    solver.fit(copied - rows.len()..copied)
                }
            });
            let (outline, fit) = match settled {
                Some(Err(NoFit { observations, error })) => (Outline::without_fit(observations), Err(*error)),
                Some(Ok(settled)) => {
                    let coefficients =
                        self.problem.design.columns.iter().map(|&column| settled.coefficient(column)).collect();
                    bytes = encode_into(settled, std::mem::take(&mut bytes))?;
                    (Outline::new(&settled.statistics, coefficients), Ok(Fitted::Packed(bytes.clone())))
                }
                None => self.fit_by_passes(&rows.into_list())?,
            };
            Ok(Group { key, dropped, outline, fit })
        };
        members.into_iter().map(fit).collect()
    }

    /// The inner result says why the group has no fit, and the outer one fails all groups.
    fn fit_by_passes(&self, rows: &[u32]) -> Result<(Outline, Result<Fitted>)> {
        let own = self.frame.take(rows, &self.columns, &self.factors);
        let workers = self.workers;
        let mut fit = fit_by_passes(&Local::new(&own, workers), workers, self.problem.clone(), self.options);
        if let Some(row) = fit.as_mut().err().and_then(Error::row_mut) {
            *row = rows[*row] as usize;
        }
        conclude(fit, || self.lacks_baseline(&own), || Ok(frequencies(&own, self.problem)), workers)
    }

    /// For each factor, whether no row of `frame` has its first level.
    fn lacks_baseline(&self, frame: &Frame) -> Result<Vec<bool>> {
        let lacks = self.problem.design.factors.iter().map(|factor| {
            let codes = frame.codes(&factor.source, self.workers)?;
            Ok(codes.codes.iter().all(|&code| codes.labels[code as usize - 1] != factor.levels[0]))
        });
        lacks.collect()
    }
}

fn frequencies(frame: &Frame, problem: &Problem) -> f64 {
    let mut values = vec![1.0; crate::kernel::padded(frame.rows)];
    if let Some(expr) = &problem.outcome.frequency {
        expr.evaluate(&frame.columns, 0..frame.rows, &mut values);
    }
    values[..frame.rows].iter().sum()
}

/// Which of `parts` each row's group belongs to, so that groups can be loaded and fitted a part at a time.
pub fn parts(frame: &Frame, by: &[Expr], parts: u64) -> Vec<u64> {
    let keys = by.iter().map(|expr| frame.keys(expr).read(0..frame.rows));
    let combined = keys.reduce(|a, b| a.into_iter().zip(b).map(|(a, b)| mix(a).wrapping_add(b)).collect());
    combined.unwrap_or_default().into_iter().map(|key| mix(key) % parts).collect()
}
