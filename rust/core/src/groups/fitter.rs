//! Fits the groups of a frame, a batch at a time.

use std::ops::Range;
use std::sync::Arc;

use super::batch::Batch;
use super::general::add_result;
use super::partition::{Partition, Rows, has_key, labels_of};
use crate::design::{Problem, Reader};
use crate::fit::{Options, fit_by_passes};
use crate::inference::covariance::Covariance;
use crate::pass::Local;
use crate::solver::small::{self, Finding, SmallSolver};
use crate::table::{Codes, Dropped, Expr, Frame};
use crate::workers::{self, Workers};
use crate::{Error, Result};

/// A task takes groups until it has this many rows.
const BATCH_ROWS: usize = 1 << 13;

pub(super) fn fit_batches(
    frame: &Frame,
    workers: &Workers,
    problem: &Problem,
    by: &[Expr],
    options: &Options,
) -> Result<Vec<Batch>> {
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
                batches.push(first..end);
                first = end;
            }
        }
        workers::map(batches, |groups| fitter.fit_batch(&partition, groups)).into_iter().collect()
    })
}

/// A group that is yet to be fitted.
struct Member {
    /// A row that has its key.
    first: usize,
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
    /// The most rows that the small solver takes.
    max_small: usize,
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
        let max_small = if options.may_be_small(problem) { small::MAX_ROWS } else { 0 };
        Ok(Self { frame, workers, problem, options, keys, factors, columns, max_small })
    }

    /// None if the group has no key, or only rows that were not selected.
    fn member(&self, mut rows: Rows) -> Result<Option<Member>> {
        let Some(first) = rows.first().filter(|&row| has_key(&self.keys, row)) else { return Ok(None) };
        let unused: Vec<u32> = match &mut rows {
            Rows::Listed(rows) if self.frame.dropped.missing > 0 => {
                rows.extract_if(.., |row| !self.frame.mask.keeps(*row as usize)).collect()
            }
            _ => Vec::new(),
        };
        let dropped = self.frame.dropped_among(&unused, self.workers)?;
        Ok((rows.count() > 0 || dropped.missing > 0).then_some(Member { first, dropped, rows }))
    }

    fn is_small(&self, rows: &Rows) -> bool {
        (1..=self.max_small).contains(&rows.count())
    }

    /// The small groups share one solver, on the frame itself or on one copy of all their rows.
    fn fit_batch(&self, partition: &Partition, groups: Range<usize>) -> Result<Batch> {
        self.workers.check()?;
        let mut members = Vec::with_capacity(groups.len());
        for group in groups {
            members.extend(self.member(partition.rows(group))?);
        }
        let mut capacity = 0;
        let mut listed: Vec<u32> = Vec::new();
        for member in members.iter().filter(|member| self.is_small(&member.rows)) {
            capacity = capacity.max(member.rows.count());
            if let Rows::Listed(rows) = &member.rows {
                listed.extend(rows);
            }
        }
        let copy = (!listed.is_empty()).then(|| self.frame.take(&listed, &self.columns, &self.factors));
        let frame = copy.as_ref().unwrap_or(self.frame);
        let reader = (capacity > 0).then(|| Reader::new(self.problem, frame, self.workers)).transpose()?;
        let mut solver = reader.as_ref().map(|reader| SmallSolver::new(reader, capacity)).transpose()?;

        let mut batch = Batch::new(self.problem, self.keys.len(), members.len());
        let mut copied = 0..0;
        for Member { first, dropped, rows } in members {
            batch.begin(labels_of(&self.keys, first), dropped);
            let Some(solver) = solver.as_mut().filter(|_| self.is_small(&rows)) else {
                self.fit_by_passes(&rows.into_list(), &mut batch)?;
                continue;
            };
            let span = match &rows {
                Rows::Span(span) => span,
                Rows::Listed(rows) => {
                    copied = copied.end..copied.end + rows.len();
                    &copied
                }
            };
            match solver.solve(span.clone()) {
                Some(Finding::Fitted) => batch.add_small(solver)?,
                Some(Finding::NoFit(fault)) => batch.add_failure(fault, solver.observations()),
                None => self.fit_by_passes(&rows.into_list(), &mut batch)?,
            }
        }
        Ok(batch)
    }

    fn fit_by_passes(&self, rows: &[u32], batch: &mut Batch) -> Result<()> {
        let group_frame = self.frame.take(rows, &self.columns, &self.factors);
        let workers = self.workers;
        let mut fit = fit_by_passes(&Local::new(&group_frame, workers), workers, self.problem.clone(), self.options);
        if let Some(row) = fit.as_mut().err().and_then(Error::row_mut) {
            *row = rows[*row] as usize;
        }
        if fit.is_err() {
            // The solver may have stopped before it met a missing value that the screen did not look for.
            for run in rows.chunk_by(|row, next| row + 1 == *next) {
                self.frame.confirm_rows(run[0] as usize..run[0] as usize + run.len())?;
            }
        }
        add_result(
            batch,
            fit,
            || self.lacks_baseline(&group_frame),
            || Ok(frequencies(&group_frame, self.problem)),
            workers,
        )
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
