//! From stacked coefficients to the margins of a block's rows, and from values on the margins back to sums.

use std::sync::{Mutex, PoisonError};

use super::directions::PredictorDirections;
use crate::Result;
use crate::design::{Block, Exclusion, Problem, Stack};
use crate::family::levels::{Derivatives, Kind};
use crate::kernel::dense::{add_multiple, dot};
use crate::kernel::inspect::all_finite;
use crate::kernel::levels::{fill_at_level, margins_over_levels, sums_by_level};
use crate::kernel::link::Totals;
use crate::kernel::{Panel, padded};
use crate::pass::{Local, Plan};
use crate::workers::Merge;

/// Stacked coefficients, laid out for blocks of the base design.
pub struct Coefficients {
    /// Centred, and with the sign that they have in the predictors.
    equations: Vec<Vec<f64>>,
    /// Between two zeros, so that the thresholds around level `y` are at `y` and `y + 1`.
    thresholds: Vec<f64>,
    /// Those of the replaced columns.
    replaced: Vec<f64>,
}

impl Coefficients {
    fn centred(stack: &Stack, centred: &[f64]) -> Self {
        let equation = |equation: usize| {
            let columns = (0..stack.base.size()).map(|base_column| stack.column(equation, base_column));
            columns.map(|column| column.map_or(0.0, |column| stack.sign() * centred[column])).collect()
        };
        let thresholds = (0..stack.thresholds()).map(|level| centred[stack.threshold(level)]);
        Self {
            equations: (0..stack.equations()).map(equation).collect(),
            thresholds: [0.0].into_iter().chain(thresholds).chain([0.0]).collect(),
            replaced: Vec::new(),
        }
    }
}

/// An [`Exclusion`], which here takes single margins out of their rows' likelihoods.
enum Rule<'a> {
    /// For each base column in turn, the margins that its rows lose.
    Columns(&'a [bool]),
    Drifting {
        coefficients: Coefficients,
        step: Coefficients,
    },
    Directions(PredictorDirections),
}

/// A stacked problem, ready for a pass.
pub struct Stacked<'a> {
    pub problem: &'a Problem,
    pub stack: &'a Stack,
    /// What the blocks are read by.
    pub base: Problem,
    replacements: Vec<Coefficients>,
    rules: Vec<Rule<'a>>,
}

/// Scratch for one block at a time. Each panel has a column for each margin.
pub struct Room {
    capacity: usize,
    pub margins: Panel,
    pub derivatives: Derivatives,
    pub moves: Panel,
    pub products: Panel,
    /// For values by equation, which are fewer.
    pub by_equation: [Panel; 2],
}

impl Room {
    fn new(stack: &Stack, capacity: usize) -> Result<Self> {
        let panel = || Panel::new(capacity, stack.family.margins());
        Ok(Self {
            capacity,
            margins: panel()?,
            derivatives: Derivatives::new(stack.family, capacity)?,
            moves: panel()?,
            products: panel()?,
            by_equation: [panel()?, panel()?],
        })
    }

    fn resize(&mut self, rows: usize) {
        for panel in [&mut self.margins, &mut self.moves, &mut self.products].into_iter().chain(&mut self.by_equation) {
            panel.resize(rows);
        }
    }
}

impl<'a> Stacked<'a> {
    pub fn new(problem: &'a Problem) -> Result<Self> {
        let stack = problem.stack()?;
        problem.require_response()?;
        let rule = |exclusion: &'a Exclusion| match exclusion {
            Exclusion::Columns(margins) => Rule::Columns(margins),
            Exclusion::Drifting { coefficients, step } => Rule::Drifting {
                coefficients: Coefficients::centred(stack, coefficients),
                step: Coefficients::centred(stack, step),
            },
            Exclusion::Directions(directions) => Rule::Directions(PredictorDirections::new(stack, directions)),
        };
        let vectors = problem.basis.replaced.iter().map(|(_, vector)| vector.to_dense(problem.design.size()));
        Ok(Self {
            problem,
            stack,
            base: problem.base(),
            replacements: vectors.map(|centred| Coefficients::centred(stack, &centred)).collect(),
            rules: problem.exclusions.iter().map(rule).collect(),
        })
    }

    pub fn coefficients(&self, working: &[f64]) -> Coefficients {
        let mut centred = working.to_vec();
        let columns = self.problem.basis.replaced.iter().map(|(column, _)| *column);
        let replaced = columns.map(|column| std::mem::take(&mut centred[column])).collect();
        Coefficients { replaced, ..Coefficients::centred(self.stack, &centred) }
    }

    /// The length of a sum over the columns, as [`crate::design::Basis::settle`] expects it.
    pub fn sums_len(&self) -> usize {
        self.problem.basis.sums_len(&self.problem.design)
    }

    /// As [`Local::fold`]. The `plan` says what the pass does besides the margins and their derivatives.
    pub fn fold<T: Merge>(
        &self,
        rows: &Local,
        mut plan: Plan,
        zero: impl Fn() -> Result<T> + Sync,
        add: impl Fn(&mut Block, &Margins, &mut Room, &mut T) -> Result<()> + Sync,
    ) -> Result<T> {
        let (score, gram) = rows.cycles(self.problem);
        let equations = self.stack.equations();
        plan.cycles += score * (1 + self.replacements.len()) as f64;
        plan.sums += self.sums_len();
        if plan.gram {
            let base = &self.base.design;
            plan.cycles += gram;
            plan.sums +=
                base.size() * (base.pattern().head * equations * (equations + 1) / 2 + self.stack.thresholds());
        }
        let rooms: Mutex<Vec<Room>> = Mutex::default();
        let rooms = || rooms.lock().unwrap_or_else(PoisonError::into_inner);
        rows.fold(&self.base, plan, zero, |block, _, sums| {
            let left = rooms().pop();
            let mut room = match left.filter(|room| room.capacity >= block.len) {
                Some(room) => room,
                None => Room::new(self.stack, block.span.len())?,
            };
            room.resize(block.len);
            let margins = Margins::new(self, block, &mut room)?;
            add(block, &margins, &mut room, sums)?;
            rooms().push(room);
            Ok(())
        })
    }
}

/// The margins of one block's rows, as a matrix over the stacked columns.
pub struct Margins<'a> {
    pub stack: &'a Stack,
    /// Each row's level, padded with zeros.
    pub levels: Vec<f64>,
    /// The margins of each replaced column.
    pub replaced: Vec<Panel>,
    /// Each row and margin that is excluded, by ascending row.
    pub excluded: Vec<(usize, usize)>,
}

/// Each row's level.
pub fn response<'a>(block: &'a Block) -> &'a [u32] {
    &block.levels[block.levels.len() - 1]
}

/// The padded weights. A base problem has no successes, so they are the failures.
pub fn weights<'a>(block: &'a Block) -> &'a [f64] {
    block.counts().failure
}

impl<'a> Margins<'a> {
    fn new(stacked: &'a Stacked, block: &Block, room: &mut Room) -> Result<Self> {
        let mut levels: Vec<f64> = Vec::with_capacity(padded(block.len));
        levels.extend(response(block).iter().map(|&level| f64::from(level)));
        levels.resize(padded(block.len), 0.0);
        let mut margins = Self { stack: stacked.stack, levels, replaced: Vec::new(), excluded: Vec::new() };
        for replacement in &stacked.replacements {
            let mut panel = Panel::new(block.len, stacked.stack.family.margins())?;
            margins.product(block, replacement, &mut panel);
            margins.replaced.push(panel);
        }
        for rule in &stacked.rules {
            margins.exclude(block, rule, room);
        }
        let family = stacked.stack.family;
        margins.excluded.retain(|&(i, margin)| response(block)[i] as usize != family.level_without(margin));
        margins.excluded.sort_unstable();
        margins.excluded.dedup();
        Ok(margins)
    }

    fn exclude(&mut self, block: &Block, rule: &Rule, room: &mut Room) {
        let family = self.stack.family;
        let count = family.margins();
        match rule {
            Rule::Columns(marked) => {
                let has_any: Vec<bool> = marked.chunks(count).map(|margins| margins.contains(&true)).collect();
                for cells in &block.cells {
                    for (i, &column) in cells.columns.iter().enumerate().filter(|entry| has_any[*entry.1 as usize]) {
                        let lost = (0..count).filter(|margin| marked[column as usize * count + margin]);
                        self.excluded.extend(lost.map(|margin| (i, margin)));
                    }
                }
            }
            Rule::Drifting { coefficients, step } => {
                self.product(block, coefficients, &mut room.margins);
                self.add_offset(block, &mut room.margins);
                self.product(block, step, &mut room.moves);
                let certain = block.problem().link.certain_margin(true);
                for margin in 0..count {
                    let values = room.margins.column(margin);
                    let moves = room.moves.column(margin);
                    let drifting = (0..block.len).filter(|&i| moves[i].abs() > 1.0 || values[i] >= certain);
                    self.excluded.extend(drifting.map(|i| (i, margin)));
                }
            }
            Rule::Directions(directions) => {
                for (i, products) in directions.moved_rows(block, |_| true) {
                    let is_moved = |margin: &usize| {
                        let difference = family.margin(response(block)[i] as usize, *margin);
                        difference.is_some_and(|difference| !directions.project(&products, difference).is_empty())
                    };
                    self.excluded.extend((0..count).filter(is_moved).map(|margin| (i, margin)));
                }
            }
        }
    }

    /// The margins that some coefficients give, without the offset. Those that a row does not have are arbitrary.
    pub fn product(&self, block: &Block, coefficients: &Coefficients, out: &mut Panel) {
        match self.stack.family.kind {
            Kind::Multinomial => {
                out.column_mut(0).fill(0.0);
                for (equation, equation_coefficients) in coefficients.equations.iter().enumerate() {
                    block.centred_product(equation_coefficients, out.column_mut(equation + 1));
                }
                margins_over_levels(&self.levels, out);
            }
            Kind::Ordinal => {
                let [upper, lower] = out.split();
                block.centred_product(&coefficients.equations[0], upper);
                lower[block.len..].fill(0.0);
                for ((upper, lower), &level) in upper.iter_mut().zip(lower).zip(response(block)) {
                    *lower = -(coefficients.thresholds[level as usize] + *upper);
                    *upper += coefficients.thresholds[level as usize + 1];
                }
            }
        }
        for (&coefficient, column) in coefficients.replaced.iter().zip(&self.replaced) {
            for margin in 0..self.stack.family.margins() {
                add_multiple(out.column_mut(margin), coefficient, column.column(margin));
            }
        }
    }

    /// Only an ordinal model has one.
    pub fn add_offset(&self, block: &Block, margins: &mut Panel) {
        if let Some(offset) = block.offset() {
            add_multiple(margins.column_mut(0), -1.0, offset);
            add_multiple(margins.column_mut(1), 1.0, offset);
        }
    }

    /// Puts `value` in the margins that a row does not have, and in those that are excluded.
    pub fn fill_unused(&self, value: f64, panel: &mut Panel) {
        let family = self.stack.family;
        for margin in 0..family.margins() {
            fill_at_level(&self.levels, family.level_without(margin), value, panel.column_mut(margin));
        }
        for &(i, margin) in &self.excluded {
            panel.column_mut(margin)[i] = value;
        }
    }

    /// The rows that have a margin left in use.
    pub fn rows_in_use(&self, block: &Block) -> usize {
        let family = self.stack.family;
        let has_none = |lost: &&[(usize, usize)]| {
            let level = response(block)[lost[0].0] as usize;
            lost.len() == (0..family.margins()).filter(|&margin| family.level_without(margin) != level).count()
        };
        block.len - self.excluded.chunk_by(|a, b| a.0 == b.0).filter(has_none).count()
    }

    /// Leaves the margins and the derivatives in the room. Fails if a value in the design is not finite.
    pub fn evaluate(&self, block: &Block, coefficients: &Coefficients, room: &mut Room) -> Result<Totals> {
        self.product(block, coefficients, &mut room.margins);
        if !all_finite(room.margins.column(1)) {
            block.check()?;
        }
        self.add_offset(block, &mut room.margins);
        self.fill_unused(f64::INFINITY, &mut room.margins);
        Ok(room.derivatives.evaluate(block.problem().link, weights(block), &room.margins))
    }

    /// Turns derivatives in the margins into derivatives in each equation's product with the base columns.
    pub fn by_equation(&self, by_margin: &Panel, out: &mut Panel) {
        match self.stack.family.kind {
            Kind::Multinomial => sums_by_level(&self.levels, by_margin, out),
            Kind::Ordinal => {
                out.column_mut(0).copy_from_slice(by_margin.column(0));
                add_multiple(out.column_mut(0), -1.0, by_margin.column(1));
            }
        }
    }

    /// The transpose of [`Self::product`], added to `sums`. `values` must be zero in the margins that are not in use.
    pub fn add_transposed_product(&self, block: &Block, values: &Panel, scratch: &mut Panel, sums: &mut [f64]) {
        let stack = self.stack;
        self.by_equation(values, scratch);
        let mut base_sums = vec![0.0; stack.base.size()];
        for equation in 0..stack.equations() {
            block.add_transposed_product(scratch.column(equation), &mut base_sums);
            for (base_column, sum) in base_sums.iter_mut().enumerate() {
                if let Some(column) = stack.column(equation, base_column) {
                    sums[column] += stack.sign() * *sum;
                }
                *sum = 0.0;
            }
        }
        if stack.thresholds() > 0 {
            let mut by_level = vec![[0.0; 2]; stack.family.levels];
            for ((&level, upper), lower) in response(block).iter().zip(values.column(0)).zip(values.column(1)) {
                let sums = &mut by_level[level as usize];
                *sums = [sums[0] + upper, sums[1] + lower];
            }
            for (level, pair) in by_level.windows(2).enumerate() {
                sums[stack.threshold(level)] += pair[0][0] - pair[1][1];
            }
        }
        for (sum, column) in sums[stack.sources.len()..].iter_mut().zip(&self.replaced) {
            *sum += (0..stack.family.margins()).map(|k| dot(column.column(k), values.column(k))).sum::<f64>();
        }
    }
}
