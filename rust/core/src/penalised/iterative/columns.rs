//! A copy of rows in memory that is arranged by columns, so that work on some columns costs only their entries.

use std::ops::Range;
use std::sync::Arc;

use super::entries::{ByColumn, Tiles};
use super::sketch::Sketch;
use crate::design::{Block, Blueprint, CoefficientIndex, Design, Problem, Reader};
use crate::kernel::{Buffer, padded};
use crate::pass::Local;
use crate::pass::penalised::{Folds, TrainingSet};
use crate::penalised::route::entries_per_row;
use crate::{Result, workers};

/// The rows of a block, and the dense columns that are copied together. Such a block stays in the second-level cache.
const BLOCK_ROWS: usize = 256;
const GROUP_COLUMNS: usize = 128;
/// Threads share the rows in parts. Each part has an index over all the columns, so it should have several entries for
/// each, and its piece of a dense column should be long enough to stream.
const MAX_PARTS: usize = 32;
const MIN_ENTRIES_PER_COLUMN: usize = 6;
const MIN_PART_ROWS: usize = 800;
/// Fewer dense values than this lie in the last-level cache, and need no sketch.
const WORTH_SKETCHING: usize = 1 << 20;

/// The used rows, part after part. Each part is padded with rows that have no weight.
pub struct ColumnCopy {
    pub rows: usize,
    pub width: usize,
    pub size: usize,
    /// The dense columns, centred.
    dense: Buffer,
    /// One for each dense column, or none.
    pub sketches: Vec<Sketch>,
    pub parts: Vec<Part>,
    pub success: Vec<f64>,
    pub failure: Vec<f64>,
    /// Empty without an offset, and without folds.
    pub offset: Vec<f64>,
    pub folds: Vec<u32>,
    pub single: bool,
    /// In all the columns.
    pub entries: usize,
    /// Whether single columns can be reached, and many dense ones screened.
    pub is_for_lasso: bool,
}

/// Some rows, with their entries outside the dense columns. Those count rows from the part's first.
pub struct Part {
    pub rows: Range<usize>,
    pub tiles: Tiles,
    /// Empty unless the copy is for a lasso.
    pub by_column: ByColumn,
}

/// What is read of one part besides its columns.
#[derive(Default)]
struct PartRows {
    success: Vec<f64>,
    failure: Vec<f64>,
    offset: Vec<f64>,
    folds: Vec<u32>,
}

impl ColumnCopy {
    /// About how much memory the copy of so many rows and entries takes, with the vectors of a fit. None if its indices
    /// would not fit 32 bits.
    pub fn bytes(design: &Design, rows: usize, entries: f64) -> Option<usize> {
        /// Counts, offset and fold, and the linear predictor, scores and weights of two points.
        const BYTES_PER_ROW: usize = 100;
        let dense = rows * design.dense.len();
        let others = (entries as usize).saturating_sub(dense);
        (rows.max(others) < i32::MAX as usize).then_some(9 * dense + 28 * others + BYTES_PER_ROW * rows)
    }

    pub fn new(problem: &Problem, source: &Local, sets: &[TrainingSet], is_for_lasso: bool) -> Result<Self> {
        let design = &problem.design;
        let frame = source.frame;
        let entries = (frame.used_rows() as f64 * entries_per_row(source, design)) as usize;
        let affordable = (entries / (MIN_ENTRIES_PER_COLUMN * design.size())).min(frame.used_rows() / MIN_PART_ROWS);
        let part_rows = frame.rows.div_ceil(1 << affordable.clamp(1, MAX_PARTS).ilog2()).next_multiple_of(64);
        let spans: Vec<_> =
            (0..frame.rows).step_by(part_rows).map(|row| row..frame.rows.min(row + part_rows)).collect();
        let folds = sets.iter().find_map(|set| set.held_out).map(|held_out| held_out.0);
        source.workers.run(10.0 * entries as f64, || {
            let mut copy = Self::without_dense(problem, source, &spans, folds, is_for_lasso)?;
            copy.read_dense(problem, source, &spans, is_for_lasso && copy.rows * copy.width >= WORTH_SKETCHING)?;
            Ok(copy)
        })
    }

    #[inline]
    pub fn dense(&self, column: usize) -> &[f64] {
        &self.dense[column * self.rows..][..self.rows]
    }

    /// How many entries these columns have. The copy must be for a lasso.
    pub fn entries_of(&self, columns: &[u32]) -> usize {
        let sparse = |j: usize| self.parts.iter().map(|part| part.by_column.entries(j).len()).sum();
        columns.iter().map(|&j| if (j as usize) < self.width { self.rows } else { sparse(j as usize) }).sum()
    }

    fn without_dense(
        problem: &Problem,
        source: &Local,
        spans: &[Range<usize>],
        folds: Option<Folds>,
        is_for_lasso: bool,
    ) -> Result<Self> {
        let design = &problem.design;
        // Blocks of the whole design would read every dense column for nothing.
        let outcomes_only = design.is_dense().then(|| {
            let blueprint =
                Blueprint { factors: design.factors.clone(), offset: design.offset.clone(), ..Blueprint::default() };
            Problem::new(Arc::new(blueprint.into()), problem.outcome.clone(), problem.link)
        });
        let reader = Reader::new(outcomes_only.as_ref().unwrap_or(problem), source.frame, source.workers)?;
        let outcome = &problem.outcome;
        let mut copy = Self {
            rows: 0,
            width: design.dense.len(),
            size: design.size(),
            dense: Buffer::default(),
            sketches: Vec::new(),
            parts: Vec::new(),
            success: Vec::new(),
            failure: Vec::new(),
            offset: Vec::new(),
            folds: Vec::new(),
            entries: 0,
            is_for_lasso,
            single: outcome.trials.is_none() && outcome.sampling.is_none() && outcome.frequency.is_none(),
        };
        for read in workers::map(spans, |span| read_part(&reader, source, span, folds, is_for_lasso)) {
            let (mut part, rows) = read?;
            part.rows = copy.rows..copy.rows + padded(rows.success.len());
            copy.rows = part.rows.end;
            copy.entries += part.rows.len() * copy.width + part.tiles.count();
            copy.parts.push(part);
            append_padded(&mut copy.success, &rows.success, copy.rows);
            append_padded(&mut copy.failure, &rows.failure, copy.rows);
            append_padded(&mut copy.offset, &rows.offset, if design.offset.is_some() { copy.rows } else { 0 });
            append_padded(&mut copy.folds, &rows.folds, if folds.is_some() { copy.rows } else { 0 });
        }
        Ok(copy)
    }

    fn read_dense(&mut self, problem: &Problem, source: &Local, spans: &[Range<usize>], sketched: bool) -> Result<()> {
        let mut dense = Buffer::new(self.rows * self.width)?;
        let read_group = |(group, values): (usize, &mut [f64])| {
            let first = group * GROUP_COLUMNS;
            let exprs = problem.design.dense[first..].iter().take(GROUP_COLUMNS).cloned();
            let design = Design::from(Blueprint {
                dense: (0..).map(CoefficientIndex).zip(exprs).collect(),
                ..Blueprint::default()
            });
            let group_problem = Problem::new(Arc::new(design), Arc::default(), problem.link);
            let reader = Reader::new(&group_problem, source.frame, source.workers)?;
            let mut block = Block::new(&reader, BLOCK_ROWS)?;
            for (span, part) in spans.iter().zip(&self.parts) {
                let mut row = part.rows.start;
                for_each_block(&mut block, source, span, |block| {
                    for (k, column) in values.chunks_mut(self.rows).enumerate() {
                        let centre = problem.basis.centre[first + k];
                        for (to, x) in column[row..row + block.len].iter_mut().zip(block.dense.raw(k)) {
                            *to = x - centre;
                        }
                    }
                    row += block.len;
                })?;
            }
            Ok(if sketched { values.chunks(self.rows).map(Sketch::new).collect() } else { Vec::new() })
        };
        let groups = workers::map(dense.chunks_mut(GROUP_COLUMNS * self.rows).enumerate(), read_group);
        self.sketches = groups.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
        self.dense = dense;
        Ok(())
    }
}

fn append_padded<T: Copy + Default>(all: &mut Vec<T>, more: &[T], len: usize) {
    all.extend(more);
    all.resize(len, T::default());
}

fn for_each_block(block: &mut Block, source: &Local, span: &Range<usize>, mut visit: impl FnMut(&Block)) -> Result<()> {
    for first in span.clone().step_by(BLOCK_ROWS) {
        source.workers.check()?;
        let end = span.end.min(first + BLOCK_ROWS);
        block.read(first..end, end)?;
        if block.len > 0 {
            visit(block);
        }
    }
    Ok(())
}

fn read_part(
    reader: &Reader,
    source: &Local,
    span: &Range<usize>,
    folds: Option<Folds>,
    by_column: bool,
) -> Result<(Part, PartRows)> {
    let mut block = Block::new(reader, BLOCK_ROWS)?;
    let mut rows = PartRows::default();
    let mut block_folds = Vec::new();
    let mut tiles = Tiles::new(span.len(), reader.problem.design.size());
    for_each_block(&mut block, source, span, |block| {
        let first_row = rows.success.len();
        block.for_each_sparse_entry(|i, column, x| tiles.push(first_row + i, column, x));
        rows.success.extend(&block.counts().success[..block.len]);
        rows.failure.extend(&block.counts().failure[..block.len]);
        if let Some(offset) = block.offset() {
            rows.offset.extend(&offset[..block.len]);
        }
        if let Some(folds) = folds {
            folds.assign(block, &mut block_folds);
            rows.folds.extend(&block_folds);
        }
    })?;
    let by_column = if by_column { ByColumn::new(&tiles)? } else { ByColumn::default() };
    Ok((Part { rows: 0..0, tiles, by_column }, rows))
}
