//! Runs a pass over a frame in memory: blocks are dealt to tasks by the data's shape alone, and added in a fixed order.

use std::ops::Range;

use super::{Request, Source, Sums};
use crate::Result;
use crate::design::{Block, Problem, Reader};
use crate::kernel::Panel;
use crate::table::Frame;
use crate::workers::{self, Merge, Workers};

/// A block and its scratch stay in the first-level cache on narrow data, and in the second on wide.
const BLOCK: usize = 256;
const MOST_TASKS: usize = 256;
const LEAST_TASK_CYCLES: f64 = 3e5;
/// Each task zeroes and merges sums of its own, so it must do this much work for each number in them.
const CYCLES_PER_SUM: f64 = 250.0;

/// A frame, or every so many of its blocks.
#[derive(Clone, Copy)]
pub struct Local<'a> {
    pub frame: &'a Frame,
    pub workers: &'a Workers<'a>,
    every: usize,
}

/// What a pass costs beyond a linear predictor, and how it wants its blocks.
#[derive(Clone, Copy, Default)]
pub struct Plan {
    /// Whether it forms `X'WX` or something as costly.
    pub quadratic: bool,
    /// Any more cycles for each row.
    pub cycles: f64,
    /// The size of its sums, apart from `X'WX`.
    pub sums: usize,
    /// Whether the values have been seen to be finite.
    pub checked: bool,
}

/// Four vectors over a block's rows.
pub type Scratch<'a> = [&'a mut [f64]; 4];

impl<'a> Local<'a> {
    pub fn new(frame: &'a Frame, workers: &'a Workers<'a>) -> Self {
        Self { frame, workers, every: 1 }
    }

    /// The cycles for each row of a pass for the score, and the further cycles for `X'WX`.
    pub fn cycles(&self, problem: &Problem) -> (f64, f64) {
        problem.design.cycles(self.frame.sparse.as_ref().map_or(0.0, |matrix| matrix.entries_per_row()))
    }

    fn blocks(&self) -> usize {
        self.frame.rows.div_ceil(BLOCK).div_ceil(self.every)
    }

    /// The rows of block `k`. A sample takes one from each stretch, at a varying place in case the data has a period.
    fn span(&self, k: usize) -> Range<usize> {
        let start = (k * self.every + k.wrapping_mul(0x9e3779b9) / 256 % self.every) * BLOCK;
        start.min(self.frame.rows)..(start + BLOCK).min(self.frame.rows)
    }

    /// The cycles of the whole pass, and the number of tasks to cut it into.
    fn schedule(&self, problem: &Problem, plan: Plan) -> (f64, usize) {
        let ((score, gram), design) = (self.cycles(problem), &problem.design);
        let quadratic = f64::from(u8::from(plan.quadratic));
        let cycles = (self.frame.rows / self.every) as f64
            * (score * (1 + problem.basis.replaced.len()) as f64 + quadratic * gram + plan.cycles);
        let sums = (plan.sums + design.size()) as f64 + quadratic * (design.size() * design.head()) as f64;
        let least = LEAST_TASK_CYCLES.max(8.0 * (BLOCK * design.dense.len()) as f64);
        let affordable = (cycles / (CYCLES_PER_SUM * sums)).max(if cycles > 8.0 * sums { 2.0 } else { 1.0 });
        let tasks = (affordable.min(cycles / least) as usize).clamp(1, MOST_TASKS);
        (cycles, 1 << tasks.ilog2())
    }

    /// Adds each block to sums that start as `zero`.
    pub fn fold<T: Merge>(
        &self,
        problem: &Problem,
        plan: Plan,
        zero: impl Fn() -> Result<T> + Sync,
        add: impl Fn(&mut Block, Scratch, &mut T) -> Result<()> + Sync,
    ) -> Result<T> {
        self.fold_inspecting(problem, plan, zero, None::<fn(&Block, &mut T)>, add)
    }

    /// As [`Self::fold`], but `inspect` sees each block first, before it is centred.
    pub fn fold_inspecting<T: Merge>(
        &self,
        problem: &Problem,
        plan: Plan,
        zero: impl Fn() -> Result<T> + Sync,
        inspect: Option<impl Fn(&Block, &mut T) + Sync>,
        add: impl Fn(&mut Block, Scratch, &mut T) -> Result<()> + Sync,
    ) -> Result<T> {
        let (reader, (cycles, tasks)) = (Reader::new(problem, self.frame, self.workers)?, self.schedule(problem, plan));
        let task = |blocks| {
            let mut sums = zero()?;
            self.visit(&reader, blocks, plan.checked, inspect.as_ref(), &mut sums, &add)?;
            Ok(sums)
        };
        self.workers.run(cycles, || workers::reduce(0..self.blocks(), tasks, &task))
    }

    /// Fills `outputs`, each a value for every row of the frame, from as many leading scratch vectors. Rows that are not
    /// used get NaN.
    pub fn map_rows(
        &self,
        reader: &Reader,
        plan: Plan,
        outputs: Vec<&mut [f64]>,
        compute: impl Fn(&mut Block, &mut Scratch) -> Result<()> + Sync,
    ) -> Result<()> {
        let (cycles, tasks) = self.schedule(reader.problem, Plan { quadratic: false, ..plan });
        let run = self.blocks().div_ceil(tasks).max(1);
        let mut parts: Vec<Vec<&mut [f64]>> = (0..self.blocks().div_ceil(run)).map(|_| Vec::new()).collect();
        outputs.into_iter().for_each(|output| {
            parts.iter_mut().zip(output.chunks_mut(run * BLOCK)).for_each(|(part, own)| part.push(own))
        });
        let task = |(k, mut outputs): (usize, Vec<&mut [f64]>)| {
            let (first, blocks) = (k * run * BLOCK, k * run..self.blocks().min((k + 1) * run));
            let sparse = reader.lenient || self.frame.dropped.total() > 0;
            outputs.iter_mut().filter(|_| sparse).for_each(|output| output.fill(f64::NAN));
            self.visit(
                reader,
                blocks,
                false,
                None::<&fn(&Block, &mut _)>,
                &mut outputs,
                &|block, mut scratch, outputs| {
                    compute(block, &mut scratch)?;
                    for (output, values) in outputs.iter_mut().zip(scratch) {
                        if block.kept.is_empty() {
                            output[block.span.start - first..][..block.len].copy_from_slice(&values[..block.len]);
                        } else {
                            (0..block.len).for_each(|i| output[block.row(i) - first] = values[i]);
                        }
                    }
                    Ok(())
                },
            )
        };
        self.workers.run(cycles, || workers::map(parts.into_iter().enumerate(), task).into_iter().collect())
    }

    fn visit<T>(
        &self,
        reader: &Reader,
        blocks: Range<usize>,
        checked: bool,
        inspect: Option<&impl Fn(&Block, &mut T)>,
        sums: &mut T,
        add: &impl Fn(&mut Block, Scratch, &mut T) -> Result<()>,
    ) -> Result<()> {
        let (capacity, centre) = (BLOCK.min(self.frame.rows), &reader.problem.basis.centre);
        let (mut block, mut scratch) = (Block::new(reader, capacity)?, Panel::new(capacity, 4)?);
        let uncentred = inspect.map(|_| vec![0.0; centre.len()]);
        for span in blocks.map(|k| self.span(k)).filter(|span| !span.is_empty()) {
            self.workers.check()?;
            block.read(span, uncentred.as_ref().unwrap_or(centre))?;
            if block.len == 0 {
                continue;
            }
            if !checked {
                block.check()?;
            }
            if let Some(inspect) = inspect {
                inspect(&block, sums);
                block.centre();
            }
            block.derive_replaced();
            block.set_aside();
            scratch.resize(block.len);
            add(&mut block, scratch.split(), sums)?;
        }
        Ok(())
    }
}

impl Source for Local<'_> {
    fn run(&self, request: Request) -> Result<Sums> {
        request.execute(self)
    }

    fn rows(&self) -> usize {
        self.frame.used_rows() / self.every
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
        Self { every: (self.frame.used_rows() / rows.max(1)).max(1), ..self }
    }
}
