//! A problem bound to a frame: where each part of a block is read from. One is shared by all the blocks of a pass.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::{Exclusion, Problem, Projector};
use crate::kernel::compact::compact_columns;
use crate::kernel::strided::{RowMajor, Strided};
use crate::kernel::{Columns, Prefetcher, padded};
use crate::table::{Codes, Column, Expr, Frame, Label, LevelFinder, Numbers, Series};
use crate::workers::Workers;
use crate::{Error, Result};

/// In place of a level: the label is missing, or not among the design's.
pub(super) const UNSEEN: u32 = u32::MAX;

const WORTH_PREFETCHING: usize = 1 << 14;
const MIN_CHUNK: usize = 400;

/// Where dense columns come from.
enum DenseSource<'a> {
    Constant(f64),
    Plain(&'a Numbers),
    RowMajor(RowMajor<'a>),
    Computed(&'a Expr),
    /// Neighbouring columns of one spline or polynomial, with its argument.
    Series(&'a Expr, Series<'a>),
}

/// The chunk of a column that was last read from.
#[derive(Clone, Default)]
pub(super) struct Window<'a> {
    index: usize,
    rows: Range<usize>,
    chunk: Option<&'a Strided>,
    /// Its values, if they need no conversion.
    direct: &'a [f64],
}

impl<'a> Window<'a> {
    /// Moves to the chunk that holds `row`, which is usually this one or the next.
    #[inline]
    fn seek(&mut self, numbers: &'a Numbers, row: usize) {
        if !self.rows.contains(&row) {
            self.shift(numbers, row);
        }
    }

    fn shift(&mut self, numbers: &'a Numbers, row: usize) {
        let next = numbers.chunk(self.index + 1).is_some_and(|(rows, _)| rows.contains(&row));
        let index = if next { self.index + 1 } else { numbers.find(row).0 };
        let (rows, chunk) = numbers.chunk(index).unwrap_or_default();
        numbers.prefetch_chunk(index + 1);
        *self = Self { index, rows, chunk, direct: chunk.and_then(Strided::as_slice).unwrap_or_default() };
    }

    /// Lists where `rows` lie, and moves along with them.
    #[inline]
    fn list(&mut self, numbers: &'a Numbers, mut rows: Range<usize>, prefetcher: &mut Prefetcher) {
        while !rows.is_empty() {
            self.seek(numbers, rows.start);
            let in_chunk = rows.start - self.rows.start..rows.end.min(self.rows.end) - self.rows.start;
            rows.start += in_chunk.len();
            match (self.direct.get(in_chunk.clone()), self.chunk) {
                (Some(values), _) => prefetcher.push(values.into()),
                (_, Some(chunk)) => prefetcher.push(chunk.run(in_chunk)),
                _ => {}
            }
        }
    }

    /// Fills `out` with the values from `first` on, which is in this chunk, and moves along with them.
    fn read(&mut self, numbers: &'a Numbers, mut first: usize, mut out: &mut [f64]) {
        while let Some(piece) =
            out.split_off_mut(..out.len().min(self.rows.end - first)).filter(|piece| !piece.is_empty())
        {
            match self.chunk {
                Some(chunk) => chunk.read(first - self.rows.start, piece),
                None => numbers.read(first, piece),
            }
            first += piece.len();
            if !out.is_empty() {
                self.seek(numbers, first);
            }
        }
    }
}

pub struct Reader<'a> {
    pub problem: &'a Problem,
    pub frame: &'a Frame,
    /// Each with its first column.
    runs: Vec<(usize, DenseSource<'a>)>,
    /// The dense columns that are not constant.
    varying: Vec<usize>,
    /// For each factor, the frame's codes and the level of each code, unless that is the code less one.
    pub(super) factors: Vec<(Arc<Codes>, Option<Vec<u32>>)>,
    /// A dense column in several chunks that are long enough to cut blocks by. The others usually share its edges.
    chunked: Option<&'a Numbers>,
    /// The other numeric columns that are read.
    others: Vec<&'a Numbers>,
    /// Of each absorbed effect.
    pub(super) effect_finders: Vec<LevelFinder<'a>>,
    /// The few columns of the sparse matrix that have a centre, each with it.
    pub(super) sparse_centres: Vec<(u32, f64)>,
    pub(super) replacements: Vec<Vec<f64>>,
    pub(super) projectors: Vec<Projector<'a>>,
    /// Whether a row with an unseen level is dropped. Otherwise it is an error.
    pub lenient: bool,
}

impl<'a> Reader<'a> {
    pub fn new(problem: &'a Problem, frame: &'a Frame, workers: &Workers) -> Result<Self> {
        if problem.design.stack.is_some() {
            return Err(Error::malformed("this needs a model of two outcomes"));
        }
        let design = &*problem.design;
        let mut runs = Vec::with_capacity(problem.design.dense.len());
        for (column, expr) in design.dense.iter().enumerate() {
            if let Expr::Series { x, breaks, pieces, by_clenshaw: false } = expr {
                match runs.last_mut() {
                    Some((_, DenseSource::Series(argument, run))) if **argument == **x && run.has_breaks(breaks) => {
                        run.push(pieces)
                    }
                    _ => runs.push((column, DenseSource::Series(x, Series::new(breaks, pieces)))),
                }
                continue;
            }
            let Some(Column::Numbers(numbers)) = expr.column().map(|j| &frame.columns[j]) else {
                runs.push((
                    column,
                    if let Expr::Number(x) = expr { DenseSource::Constant(*x) } else { DenseSource::Computed(expr) },
                ));
                continue;
            };
            match (numbers.as_strided(), runs.last_mut()) {
                (Some(values), Some((_, DenseSource::RowMajor(run)))) if run.adjoins(values) => run.push(values),
                (Some(values), _) if !values.is_packed() => {
                    runs.push((column, DenseSource::RowMajor(RowMajor::new(values))))
                }
                _ => runs.push((column, DenseSource::Plain(numbers))),
            }
        }
        let factors = design.factors.iter().enumerate().map(|(f, factor)| {
            let codes = frame.codes(&factor.source, workers)?;
            if *codes.labels == *factor.levels {
                return Ok((codes, None));
            }
            let levels: HashMap<&Label, u32> = factor.levels.iter().zip(0..).collect();
            let unlisted = if frame.reads_unseen_as_baseline() { 0 } else { UNSEEN };
            let unlisted = if problem.admits_unseen(f) { factor.levels.len() as u32 } else { unlisted };
            let known = codes.labels.iter().map(|label| *levels.get(label).unwrap_or(&unlisted));
            let table = std::iter::once(UNSEEN).chain(known).collect();
            Ok((codes, Some(table)))
        });
        let projectors = problem.exclusions.iter().filter_map(|rule| match rule {
            Exclusion::Directions(directions) => Some(directions.projector(design.size())),
            _ => None,
        });
        let mut others = Vec::new();
        if frame.rows > WORTH_PREFETCHING {
            let computed = runs.iter().filter_map(|run| match run.1 {
                DenseSource::Computed(expr) | DenseSource::Series(expr, _) => Some(expr),
                _ => None,
            });
            for expr in computed.chain(problem.other_numbers()) {
                expr.list_columns(&mut others);
            }
            others.sort_unstable();
            others.dedup();
        }
        let numbers = |j: usize| if let Column::Numbers(numbers) = &frame.columns[j] { Some(numbers) } else { None };
        let plain =
            runs.iter().filter_map(|run| if let DenseSource::Plain(numbers) = run.1 { Some(numbers) } else { None });
        let chunked = { plain }.find(|numbers| (2..=frame.rows / MIN_CHUNK).contains(&numbers.chunks()));
        let sparse_centres = (0..).zip(problem.basis.centre[design.size() - design.sparse..].iter().copied());
        Ok(Self {
            problem,
            sparse_centres: sparse_centres.filter(|&(_, centre)| centre != 0.0).collect(),
            chunked,
            varying: (0..design.dense.len())
                .filter(|&column| !matches!(design.dense[column], Expr::Number(_)))
                .collect(),
            others: others.into_iter().filter_map(numbers).collect(),
            frame,
            runs,
            factors: factors.collect::<Result<_>>()?,
            effect_finders: design.effects.as_ref().map_or_else(Vec::new, |fitted| fitted.effects.finders(frame)),
            replacements: problem.basis.replaced.iter().map(|(_, vector)| vector.to_dense(design.size())).collect(),
            projectors: projectors.collect(),
            lenient: problem.outcome.drop_unseen,
        })
    }

    /// Where a block should end if it starts `span`, which is at a multiple of 64. Only a short one runs from a chunk
    /// into the next, so that the others are read in place.
    pub fn end_of_block(&self, span: Range<usize>) -> usize {
        let edge = self.chunked.map_or(span.end, |numbers| numbers.find(span.start).1.end);
        if edge < span.end { (edge / 64 * 64).max(span.start + 64).min(span.end) } else { span.end }
    }

    /// Lists where `rows` lie, in the order of their use. The `windows` are kept for this alone.
    pub(super) fn list(&self, rows: Range<usize>, windows: &mut [Window<'a>], prefetcher: &mut Prefetcher) {
        let (dense, others) = windows.split_at_mut(self.runs.len());
        for (codes, _) in &self.factors {
            prefetcher.push(codes.codes[rows.clone()].into());
        }
        for (numbers, window) in self.others.iter().zip(others) {
            window.list(numbers, rows.clone(), prefetcher);
        }
        for ((_, run), window) in self.runs.iter().zip(dense) {
            match run {
                DenseSource::Plain(numbers) => window.list(numbers, rows.clone(), prefetcher),
                DenseSource::RowMajor(run) => prefetcher.push(run.run(rows.clone())),
                DenseSource::Constant(_) | DenseSource::Computed(_) | DenseSource::Series(..) => {}
            }
        }
    }

    /// Room for the dense columns, with the constants filled in, and a window on each and on the other numbers.
    pub(super) fn dense(&self, capacity: usize) -> Result<(Columns<'a>, Vec<Window<'a>>)> {
        let mut dense = Columns::new(capacity, &self.problem.basis.centre[..self.problem.design.dense.len()])?;
        for (column, run) in &self.runs {
            if let DenseSource::Constant(x) = run {
                dense.panel.column_mut(*column).fill(*x);
            }
        }
        Ok((dense, vec![Window::default(); self.runs.len() + self.others.len()]))
    }

    /// Reads the `len` rows of `span` that are in `keep`, or all if that is empty.
    pub(super) fn read_dense(
        &self,
        span: Range<usize>,
        (keep, len): (&[u64], usize),
        dense: &mut Columns<'a>,
        windows: &mut [Window<'a>],
    ) {
        dense.panel.resize(span.len());
        // The padding of a lent column would be other rows, which may not be finite.
        let lendable = !keep.is_empty() || len == padded(len);
        for ((column, run), window) in self.runs.iter().zip(windows) {
            match run {
                DenseSource::Constant(_) => {}
                DenseSource::Plain(numbers) => {
                    window.seek(numbers, span.start);
                    let skip = span.start - window.rows.start;
                    let direct = window.direct.get(skip..skip + padded(span.len())).filter(|_| lendable);
                    dense.lend(*column, direct.unwrap_or_default());
                    if direct.is_none() {
                        window.read(numbers, span.start, &mut dense.panel.column_mut(*column)[..span.len()]);
                    }
                }
                DenseSource::RowMajor(run) => run.read(span.clone(), &mut dense.panel, *column),
                DenseSource::Computed(expr) => {
                    expr.evaluate(&self.frame.columns, span.clone(), dense.panel.column_mut(*column))
                }
                DenseSource::Series(argument, series) => {
                    let mut x = vec![0.0; padded(span.len())];
                    argument.evaluate(&self.frame.columns, span.clone(), &mut x);
                    let (columns, stride) = dense.panel.columns_from_mut(*column);
                    series.evaluate(&x, columns, stride);
                }
            }
        }
        if !keep.is_empty() {
            compact_columns(dense, &self.varying, keep);
        }
        dense.panel.resize(len);
        if len < padded(len) {
            for &column in &self.varying {
                dense.panel.column_mut(column)[len..].fill(0.0);
            }
        }
    }
}
