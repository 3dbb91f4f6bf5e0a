//! Runs a pass over a frame in memory: blocks are dealt to tasks by the data's shape alone, and added in a fixed order.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use super::selection::Selection;
use super::{Request, Source, Sums};
use crate::Result;
use crate::design::{Block, Problem, Reader};
use crate::kernel::gram::WORTH_STRIPS;
use crate::kernel::sparse_gram::MAX_CACHED_COLUMNS;
use crate::kernel::{Panel, WIDE};
use crate::table::Frame;
use crate::workers::{self, Merge, Workers};

const MAX_TASKS: usize = 256;
/// A sample of so many rows has enough blocks even if they are long.
const AMPLE_SAMPLE: usize = 150_000;
const MIN_TASK_CYCLES: f64 = 3e5;
/// Each task zeroes and merges sums of its own, so it must do this much work for each number in them.
const CYCLES_PER_SUM: f64 = 250.0;
/// That would leave a large machine idle, so less will do for the first few tasks, and still less for the second.
const FIRST_TASKS: [(f64, f64); 2] = [(16.0, 50.0), (2.0, 16.0)];
/// The same for sums by level, which are large on data of any width. Reaching 64 tasks by this rule costs two cores up
/// to 5% of a fit.
const FIRST_TASKS_BY_LEVEL: [(f64, f64); 2] = [(64.0, 25.0), (2.0, 16.0)];
/// Sums by cluster cost twice as much, since each task numbers the clusters anew and a merge must match them.
const FIRST_TASKS_BY_CLUSTER: [(f64, f64); 2] = [(64.0, 50.0), (2.0, 16.0)];
/// Fewer are needed where threads share the strips of each task's `X'WX`.
const FIRST_TASKS_IN_STRIPS: [(f64, f64); 2] = [(4.0, 50.0), (2.0, 16.0)];

/// A frame, or some of its rows.
#[derive(Clone, Copy)]
pub struct Local<'a> {
    pub frame: &'a Frame,
    pub workers: &'a Workers<'a>,
    selection: Selection,
}

/// What a pass does besides reading and a linear predictor.
#[derive(Clone, Copy, Default)]
pub struct Plan {
    /// Whether it sums `X'WX`, and takes a data summary.
    pub gram: bool,
    pub summary: bool,
    /// Any more cycles for each row.
    pub cycles: f64,
    /// The size of its sums, apart from those.
    pub sums: usize,
    /// Whether those are kept by cluster.
    pub by_cluster: bool,
}

/// Four vectors over a block's rows.
pub type Scratch<'a> = [&'a mut [f64]; 4];

/// The blocks and scratch that finished tasks have left for later ones.
type Rooms<'a> = Mutex<Vec<(Block<'a>, Panel)>>;

/// One task's stretch of each output that has a value for every row of the frame.
pub struct RowWriter<'a> {
    /// The row that the stretches begin at.
    first: usize,
    outputs: Vec<&'a mut [f64]>,
}

impl RowWriter<'_> {
    /// Puts the values of a block's rows in one output.
    pub fn write(&mut self, block: &Block, output: usize, values: &[f64]) {
        let output = &mut self.outputs[output];
        if block.kept.is_empty() {
            output[block.span.start - self.first..][..block.len].copy_from_slice(&values[..block.len]);
            return;
        }
        for (i, &value) in values[..block.len].iter().enumerate() {
            output[block.row(i) - self.first] = value;
        }
    }
}

/// How a pass is cut up.
struct Schedule {
    block: usize,
    runs: usize,
    tasks: usize,
    cycles: f64,
}

impl<'a> Local<'a> {
    pub fn new(frame: &'a Frame, workers: &'a Workers<'a>) -> Self {
        Self { frame, workers, selection: Selection::ALL }
    }

    /// The cycles for each row of a pass for the score, and the further cycles for `X'WX`.
    pub fn cycles(&self, problem: &Problem) -> (f64, f64) {
        problem.design.cycles(self.entries())
    }

    fn entries(&self) -> f64 {
        self.frame.sparse.as_ref().map_or(0.0, |matrix| matrix.entries_per_row())
    }

    /// Long blocks stream well and are cheap to set up, but this one and the next must fit the second-level cache. A
    /// sparse `X'WX` too large for the cache needs many rows at once, to have many for each row of the matrix. The
    /// blocks make up a sample, so there they are short unless it is large, and the same in every pass.
    fn block_rows(&self, problem: &Problem, plan: Plan) -> usize {
        let design = &problem.design;
        let whole = self.selection.is_all();
        if design.sparse > 0 {
            let entries = match design.sparse {
                _ if !(plan.gram && whole) => 1 << 11,
                ..=MAX_CACHED_COLUMNS => 1 << 14,
                columns => (columns * columns / 8).min(1 << 22),
            };
            return ((entries as f64 / self.entries().max(8.0)) as usize).next_multiple_of(64).max(64);
        }
        let long = whole || design.cells.is_empty() && self.selection.count(self.frame.rows) >= AMPLE_SAMPLE;
        match design.dense.len() {
            ..24 if long => 1024,
            ..WIDE if long => 512,
            // No `X'WX` is summed for so many columns, and long blocks of them would not fit any cache.
            2048.. if whole && !plan.gram => 64,
            _ => 256,
        }
    }

    fn schedule(&self, problem: &Problem, plan: Plan) -> Schedule {
        let (score, gram) = self.cycles(problem);
        let design = &problem.design;
        let block = self.block_rows(problem, plan);
        let (gram, entries) = if plan.gram { (gram, design.size() * problem.pattern().head) } else { (0.0, 0) };
        let per_row = score * (1 + problem.basis.replaced.len()) as f64 + gram + plan.cycles;
        let cycles = self.selection.count(self.frame.rows) as f64 * per_row;
        let sums = (plan.sums + design.size() * if plan.summary { 4 } else { 1 } + entries) as f64;
        let least = MIN_TASK_CYCLES.max((8 * block * design.dense.len()) as f64);
        let first_tasks = if plan.gram && design.dense.len() >= WORTH_STRIPS {
            FIRST_TASKS_IN_STRIPS
        } else if plan.by_cluster {
            FIRST_TASKS_BY_CLUSTER
        } else if plan.gram && !design.cells.is_empty() {
            FIRST_TASKS_BY_LEVEL
        } else {
            FIRST_TASKS
        };
        let first = first_tasks.map(|(tasks, cycles_per_sum)| (cycles / (cycles_per_sum * sums)).min(tasks));
        let affordable = first.into_iter().fold(cycles / (CYCLES_PER_SUM * sums), f64::max);
        let tasks = 1 << (affordable.min(cycles / least) as usize).clamp(1, MAX_TASKS).ilog2();
        Schedule { block, runs: self.selection.runs(self.frame.rows, block), tasks, cycles }
    }

    #[cfg(test)]
    pub(super) fn tasks(&self, problem: &Problem, plan: Plan) -> usize {
        self.schedule(problem, plan).tasks
    }

    /// Adds each block to sums that start as `zero`.
    pub fn fold<T: Merge>(
        &self,
        problem: &Problem,
        plan: Plan,
        zero: impl Fn() -> Result<T> + Sync,
        add: impl Fn(&mut Block, Scratch, &mut T) -> Result<()> + Sync,
    ) -> Result<T> {
        let reader = Reader::new(problem, self.frame, self.workers)?;
        let schedule = self.schedule(problem, plan);
        let rooms = Rooms::default();
        let task = |runs| {
            let mut sums = zero()?;
            self.visit((&reader, &rooms), &schedule, runs, &mut |block, scratch| add(block, scratch, &mut sums))?;
            Ok(sums)
        };
        self.workers.run(schedule.cycles, || workers::reduce(0..schedule.runs, schedule.tasks, &task))
    }

    /// Fills `outputs`, each a value for every row of the frame, from as many leading scratch vectors. Rows that are
    /// not used get NaN.
    pub fn map_rows(
        &self,
        reader: &Reader,
        plan: Plan,
        outputs: Vec<&mut [f64]>,
        compute: impl Fn(&mut Block, &mut Scratch) -> Result<()> + Sync,
    ) -> Result<()> {
        let count = outputs.len();
        self.write_rows(reader, plan, outputs, |block, mut scratch, writer| {
            compute(block, &mut scratch)?;
            for (output, values) in scratch.iter().enumerate().take(count) {
                writer.write(block, output, values);
            }
            Ok(())
        })
    }

    /// The same for any number of outputs, which `write` fills itself.
    pub fn write_rows(
        &self,
        reader: &Reader,
        plan: Plan,
        outputs: Vec<&mut [f64]>,
        write: impl Fn(&mut Block, Scratch, &mut RowWriter) -> Result<()> + Sync,
    ) -> Result<()> {
        let schedule = self.schedule(reader.problem, plan);
        let rooms = Rooms::default();
        let run = schedule.runs.div_ceil(schedule.tasks).max(1);
        let mut parts: Vec<Vec<&mut [f64]>> = (0..schedule.runs.div_ceil(run)).map(|_| Vec::new()).collect();
        for output in outputs {
            for (part, task_output) in parts.iter_mut().zip(output.chunks_mut(run * schedule.block)) {
                part.push(task_output);
            }
        }
        let task = |(k, outputs): (usize, Vec<&mut [f64]>)| {
            let mut writer = RowWriter { first: k * run * schedule.block, outputs };
            if reader.lenient || self.frame.dropped.total() > 0 {
                for output in &mut writer.outputs {
                    output.fill(f64::NAN);
                }
            }
            let runs = k * run..schedule.runs.min((k + 1) * run);
            self.visit((reader, &rooms), &schedule, runs, &mut |block, scratch| write(block, scratch, &mut writer))
        };
        self.workers.run(schedule.cycles, || workers::map(parts.into_iter().enumerate(), task).into_iter().collect())
    }

    fn visit<'b>(
        &self,
        (reader, rooms): (&'b Reader<'b>, &Rooms<'b>),
        schedule: &Schedule,
        runs: Range<usize>,
        visit: &mut dyn FnMut(&mut Block, Scratch) -> Result<()>,
    ) -> Result<()> {
        let capacity = schedule.block.min(self.frame.rows);
        let rooms = || rooms.lock().unwrap_or_else(PoisonError::into_inner);
        let left = rooms().pop();
        let (mut block, mut scratch) = match left {
            Some(room) => room,
            None => (Block::new(reader, capacity)?, Panel::new(capacity, 4)?),
        };
        // Runs that touch are taken as one.
        let run = |k| self.selection.run(k, schedule.block);
        let joined = if self.selection.is_all() { runs.len().max(1) } else { 1 };
        for k in runs.step_by(joined) {
            let Range { mut start, end } = run(k).start..run(k + joined - 1).end;
            let following = run(k + joined).start;
            let stride = schedule.block.min(end - start);
            let last = end.min(self.frame.rows);
            while start < last {
                self.workers.check()?;
                let span = start..reader.end_of_block(start..last.min(start + stride));
                let next = (start + stride).checked_sub(end).map_or(start + stride, |beyond| following + beyond);
                start = span.end;
                block.read(span, next)?;
                if block.len > 0 {
                    scratch.resize(block.len);
                    visit(&mut block, scratch.split())?;
                }
            }
        }
        rooms().push((block, scratch));
        Ok(())
    }
}

impl Source for Local<'_> {
    fn run(&self, request: Request) -> Result<Sums> {
        request.execute(self)
    }

    fn rows(&self) -> usize {
        self.selection.count(self.frame.used_rows())
    }

    fn resident(&self) -> Option<Local<'_>> {
        Some(*self)
    }

    fn sample(&self, rows: usize) -> Option<Local<'_>> {
        Some(self.thinned(rows))
    }
}

impl Local<'_> {
    /// About `rows` of the used rows, or all if there are fewer than twice as many.
    pub fn thinned(self, rows: usize) -> Self {
        Self { selection: Selection::one_in(self.frame.used_rows() / rows.max(1)), ..self }
    }
}
