//! A copy of rows in memory that is arranged by columns, so that work on some columns costs only their entries.

use std::ops::Range;
use std::sync::Arc;

use super::sketch::Sketch;
use crate::design::{Block, Blueprint, CoefficientIndex, Design, Problem, Reader};
use crate::kernel::sparse::for_each_entry;
use crate::kernel::{Buffer, padded, zeros};
use crate::pass::Local;
use crate::pass::penalised::{Folds, TrainingSet};
use crate::{Result, workers};

/// The rows of a block, and the dense columns that are copied together. Such a block stays in the second-level cache.
const BLOCK_ROWS: usize = 512;
const GROUP_COLUMNS: usize = 64;
/// Threads share the rows in parts. Each part has an index over all the columns, so it should have several entries for
/// each, and its piece of a dense column should be long enough to stream.
const MAX_PARTS: usize = 32;
const MIN_ENTRIES_PER_COLUMN: usize = 6;
const MIN_PART_ROWS: usize = 400;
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
}

/// Some rows, with their entries outside the dense columns in compressed sparse columns.
pub struct Part {
    pub rows: Range<usize>,
    starts: Vec<u32>,
    /// Counted from the part's first row.
    entry_rows: Vec<u32>,
    /// Empty if all are one.
    values: Vec<f64>,
}

impl Part {
    /// Visits the row and the value of each entry of a column that is not dense.
    #[inline(always)]
    pub fn for_each(&self, column: usize, mut visit: impl FnMut(usize, f64)) {
        let entries = self.starts[column] as usize..self.starts[column + 1] as usize;
        let rows = &self.entry_rows[entries.clone()];
        if self.values.is_empty() {
            for &row in rows {
                visit(row as usize, 1.0);
            }
        } else {
            for_each_entry((rows, &self.values[entries]), visit);
        }
    }

    /// The product of a column that is not dense with a vector over the part's rows.
    #[inline(always)]
    pub fn dot(&self, column: usize, vector: &[f64]) -> f64 {
        // Four sums, so that each addition need not wait for the last.
        let mut sums = [0.0; 4];
        let entries = self.starts[column] as usize..self.starts[column + 1] as usize;
        let (groups, rest) = self.entry_rows[entries.clone()].as_chunks::<4>();
        if self.values.is_empty() {
            for rows in groups {
                sums = std::array::from_fn(|k| sums[k] + vector[rows[k] as usize]);
            }
            sums[0] += rest.iter().map(|&row| vector[row as usize]).sum::<f64>();
        } else {
            let (values, last) = self.values[entries].as_chunks::<4>();
            for (rows, values) in groups.iter().zip(values) {
                sums = std::array::from_fn(|k| sums[k] + values[k] * vector[rows[k] as usize]);
            }
            sums[0] += rest.iter().zip(last).map(|(&row, x)| x * vector[row as usize]).sum::<f64>();
        }
        (sums[0] + sums[1]) + (sums[2] + sums[3])
    }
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
    pub fn bytes(problem: &Problem, rows: usize, entries: f64) -> Option<usize> {
        /// Counts, offset and fold, and the linear predictor, scores and weights of two points.
        const BYTES_PER_ROW: usize = 100;
        let dense = rows * problem.design.dense.len();
        let others = (entries as usize).saturating_sub(dense);
        (rows.max(others) < i32::MAX as usize).then_some(9 * dense + 13 * others + BYTES_PER_ROW * rows)
    }

    /// With `sketched`, a copy of many dense columns has their sketches.
    pub fn new(problem: &Problem, source: &Local, sets: &[TrainingSet], sketched: bool) -> Result<Self> {
        let design = &problem.design;
        let frame = source.frame;
        let entries = (frame.used_rows() as f64 * crate::penalised::entries_per_row(source, problem)) as usize;
        let affordable = (entries / (MIN_ENTRIES_PER_COLUMN * design.size())).min(frame.used_rows() / MIN_PART_ROWS);
        let part_rows = frame.rows.div_ceil(1 << affordable.clamp(1, MAX_PARTS).ilog2()).next_multiple_of(64);
        let spans: Vec<_> =
            (0..frame.rows).step_by(part_rows).map(|row| row..frame.rows.min(row + part_rows)).collect();
        let folds = sets.iter().find_map(|set| set.held_out).map(|held_out| held_out.0);
        source.workers.run(10.0 * entries as f64, || {
            let mut copy = Self::without_dense(problem, source, &spans, folds)?;
            copy.read_dense(problem, source, &spans, sketched && copy.rows * copy.width >= WORTH_SKETCHING)?;
            Ok(copy)
        })
    }

    #[inline]
    pub fn dense(&self, column: usize) -> &[f64] {
        &self.dense[column * self.rows..][..self.rows]
    }

    /// How many entries these columns have.
    pub fn entries(&self, columns: &[u32]) -> usize {
        let sparse = |j: usize| self.parts.iter().map(|part| (part.starts[j + 1] - part.starts[j]) as usize).sum();
        columns.iter().map(|&j| if (j as usize) < self.width { self.rows } else { sparse(j as usize) }).sum()
    }

    pub fn all_entries(&self) -> usize {
        self.rows * self.width + self.parts.iter().map(|part| part.entry_rows.len()).sum::<usize>()
    }

    fn without_dense(problem: &Problem, source: &Local, spans: &[Range<usize>], folds: Option<Folds>) -> Result<Self> {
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
            single: outcome.trials.is_none() && outcome.sampling.is_none() && outcome.frequency.is_none(),
        };
        for read in workers::map(spans, |span| read_part(&reader, source, span, folds)) {
            let (mut part, rows) = read?;
            part.rows = copy.rows..copy.rows + padded(rows.success.len());
            copy.rows = part.rows.end;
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
            let own = Problem::new(Arc::new(design), Arc::default(), problem.link);
            let reader = Reader::new(&own, source.frame, source.workers)?;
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

/// Sorts the entries by column, with one reading to count them and one to place them.
fn read_part(reader: &Reader, source: &Local, span: &Range<usize>, folds: Option<Folds>) -> Result<(Part, PartRows)> {
    let mut block = Block::new(reader, BLOCK_ROWS)?;
    let mut rows = PartRows::default();
    let mut block_folds = Vec::new();
    // Column `j` is counted at `j + 2`, so that its cursor at `j + 1` ends up as the start of the next.
    let mut starts: Vec<u32> = zeros(reader.problem.design.size() + 2)?;
    let mut all_ones = true;
    for_each_block(&mut block, source, span, |block| {
        rows.success.extend(&block.counts().success[..block.len]);
        rows.failure.extend(&block.counts().failure[..block.len]);
        if let Some(offset) = block.offset() {
            rows.offset.extend(&offset[..block.len]);
        }
        if let Some(folds) = folds {
            folds.assign(block, &mut block_folds);
            rows.folds.extend(&block_folds);
        }
        block.for_each_sparse_entry(|_, column, x| {
            starts[column + 2] += 1;
            all_ones &= x == 1.0;
        });
    })?;
    let mut entries = 0;
    for start in &mut starts {
        entries += *start;
        *start = entries;
    }

    let mut entry_rows: Vec<u32> = zeros(entries as usize)?;
    let mut values: Vec<f64> = zeros(if all_ones { 0 } else { entries as usize })?;
    let mut first_row = 0;
    if entries > 0 {
        for_each_block(&mut block, source, span, |block| {
            block.for_each_sparse_entry(|i, column, x| {
                let at = starts[column + 1] as usize;
                starts[column + 1] += 1;
                entry_rows[at] = (first_row + i) as u32;
                if !all_ones {
                    values[at] = x;
                }
            });
            first_row += block.len;
        })?;
    }
    Ok((Part { rows: 0..0, starts, entry_rows, values }, rows))
}
