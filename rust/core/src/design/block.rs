//! A few hundred used rows of the design, held in cache while a pass works on them.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::{Aside, Problem, Projector};
use crate::kernel::dense::{compact, subtract};
use crate::kernel::inspect::all_finite;
use crate::kernel::link::{Counts, Link};
use crate::kernel::strided::RowMajor;
use crate::kernel::{Buffer, Panel, padded};
use crate::table::{Codes, Column, Expr, Frame, Label, Numbers, SparseRows};
use crate::workers::Workers;
use crate::{Error, Result};

const UNSEEN: u32 = u32::MAX;

/// Where dense columns come from.
enum Run<'a> {
    Plain(&'a Numbers),
    RowMajor(RowMajor<'a>),
    Computed(&'a Expr),
}

/// A problem bound to a frame. One is shared by all the blocks of a pass.
pub struct Reader<'a> {
    pub problem: &'a Problem,
    pub frame: &'a Frame,
    /// Each with its first slot.
    runs: Vec<(usize, Run<'a>)>,
    /// For each factor, the frame's codes and the level of each code.
    factors: Vec<(Arc<Codes>, Vec<u32>)>,
    replacements: Vec<Vec<f64>>,
    projectors: Vec<Projector<'a>>,
    /// Whether a row with an unseen level is dropped. Otherwise it is an error.
    pub lenient: bool,
}

impl<'a> Reader<'a> {
    pub fn new(problem: &'a Problem, frame: &'a Frame, workers: &Workers) -> Result<Self> {
        let (design, mut runs) = (&*problem.design, Vec::new());
        for (slot, expr) in design.dense.iter().enumerate() {
            let Some(Column::Numbers(numbers)) = expr.column().map(|j| &frame.columns[j]) else {
                runs.push((slot, Run::Computed(expr)));
                continue;
            };
            match (numbers.as_strided(), runs.last_mut()) {
                (Some(values), Some((_, Run::RowMajor(run)))) if run.adjoins(values) => run.push(values),
                (Some(values), _) if !values.is_packed() => runs.push((slot, Run::RowMajor(RowMajor::new(values)))),
                _ => runs.push((slot, Run::Plain(numbers))),
            }
        }
        let factors = design.factors.iter().map(|factor| {
            let codes = frame.codes(&factor.source, workers)?;
            let levels: HashMap<&Label, u32> = factor.levels.iter().zip(0..).collect();
            let known = codes.labels.iter().map(|label| *levels.get(label).unwrap_or(&UNSEEN));
            let table = std::iter::once(UNSEEN).chain(known).collect();
            Ok((codes, table))
        });
        let along = problem
            .aside
            .iter()
            .filter_map(|rule| if let Aside::Along(directions) = rule { Some(directions) } else { None });
        Ok(Self {
            problem,
            frame,
            runs,
            factors: factors.collect::<Result<_>>()?,
            replacements: problem.basis.replaced.iter().map(|(_, column)| column.to_dense(design.size())).collect(),
            projectors: along.map(|directions| directions.projector(design.size())).collect(),
            lenient: false,
        })
    }
}

/// The slot of each row in one block of cells, and the number that multiplies it.
pub struct CellRows {
    pub slots: Vec<u32>,
    pub values: Option<Buffer>,
}

pub struct Block<'a> {
    reader: &'a Reader<'a>,
    /// The frame's rows that were read.
    pub span: Range<usize>,
    /// Which of them are used, from the start of the span. Empty if all are.
    pub kept: Vec<u32>,
    keep: Vec<u64>,
    pub len: usize,
    pub dense: Panel,
    pub replaced: Panel,
    pub levels: Vec<Vec<u32>>,
    pub cells: Vec<CellRows>,
    pub sparse: SparseRows,
    /// The columns named below.
    outcome: Panel,
    /// Rows that are set aside, with the successes and failures that they had.
    pub aside: Vec<(usize, f64, f64)>,
    /// Room for the dense columns row by row.
    pub(super) by_row: Buffer,
}

const SUCCESS: usize = 0;
const FAILURE: usize = 1;
const COPIES: usize = 2;
const WEIGHT: usize = 3;
const OFFSET: usize = 4;

impl<'a> Block<'a> {
    pub fn new(reader: &'a Reader<'a>, capacity: usize) -> Result<Self> {
        let design = &reader.problem.design;
        let cells = design.cells.iter().map(|(_, cells)| {
            Ok(CellRows {
                slots: Vec::new(),
                values: cells.value.as_ref().map(|_| Buffer::new(padded(capacity))).transpose()?,
            })
        });
        let mut outcome = Panel::new(capacity, 5)?;
        [COPIES, WEIGHT].into_iter().for_each(|j| outcome.column_mut(j).fill(1.0));
        Ok(Self {
            reader,
            span: 0..0,
            kept: Vec::new(),
            keep: Vec::new(),
            len: 0,
            dense: Panel::new(capacity, design.dense.len())?,
            replaced: Panel::new(capacity, reader.replacements.len())?,
            levels: vec![Vec::new(); design.factors.len()],
            cells: cells.collect::<Result<_>>()?,
            sparse: SparseRows::default(),
            outcome,
            aside: Vec::new(),
            by_row: Buffer::default(),
        })
    }

    pub fn problem(&self) -> &'a Problem {
        self.reader.problem
    }

    /// The frame's row that is row `i` here.
    #[inline]
    pub fn row(&self, i: usize) -> usize {
        self.span.start + self.kept.get(i).map_or(i, |&kept| kept as usize)
    }

    pub fn counts(&self) -> Counts<'_> {
        Counts { success: self.outcome.column(SUCCESS), failure: self.outcome.column(FAILURE) }
    }

    pub fn counts_mut(&mut self) -> [&mut [f64]; 2] {
        self.outcome.split()
    }

    /// How many rows each stands for.
    pub fn copies(&self) -> &[f64] {
        self.outcome.column(COPIES)
    }

    /// What multiplies each row's successes and failures: its copies times its sampling weight.
    pub fn weights(&self) -> &[f64] {
        self.outcome.column(if self.problem().outcome.sampling.is_some() { WEIGHT } else { COPIES })
    }

    pub fn offset(&self) -> Option<&[f64]> {
        self.problem().design.offset.as_ref().map(|_| self.outcome.column(OFFSET))
    }

    /// Calls `visit` with the slot and the value of each of row `i`'s entries outside the dense columns.
    #[inline]
    pub fn for_each_entry(&self, i: usize, mut visit: impl FnMut(usize, f64)) {
        for cells in &self.cells {
            visit(cells.slots[i] as usize, cells.values.as_ref().map_or(1.0, |values| values[i]));
        }
        if self.problem().design.sparse > 0 {
            let ((columns, values), first) = (self.sparse.row(i), self.problem().design.dense.len());
            columns.iter().zip(values).for_each(|(&j, &x)| visit(first + j as usize, x));
        }
    }

    /// Reads the used rows of `span`, which starts at a multiple of 64, with each slot's numbers less its shift.
    pub fn read(&mut self, span: Range<usize>, shifts: &[f64]) -> Result<()> {
        self.keep.clear();
        self.keep.extend(self.reader.frame.mask.partial(&span).unwrap_or_default());
        self.span = span;
        self.read_levels()?;
        if self.len > 0 {
            self.read_dense(shifts);
            self.read_others()?;
            self.shift_cells(shifts);
            self.read_outcome()?;
            self.locate_cells();
        }
        Ok(())
    }

    /// The span's values of `expr` on the used rows, padded with zeros. `out` has room for the whole span.
    pub fn evaluate(&self, expr: &Expr, out: &mut [f64]) -> Result<()> {
        let out = &mut out[..padded(self.span.len())];
        expr.evaluate(&self.reader.frame.columns, self.span.clone(), out);
        if !self.keep.is_empty() {
            compact(out, &self.keep);
        }
        out[self.len..].fill(0.0);
        self.require_finite(expr, out)
    }

    fn require_finite(&self, expr: &Expr, values: &[f64]) -> Result<()> {
        match if all_finite(values) { None } else { values.iter().position(|x| !x.is_finite()) } {
            Some(i) => Err(Error::NotFinite { expr: expr.clone(), row: self.row(i) }),
            None => Ok(()),
        }
    }

    /// Fails if a dense or a sparse entry is not finite. Reading does not look, since one look in a fit is enough.
    pub fn check(&self) -> Result<()> {
        let dense = self.problem().design.dense.iter().enumerate();
        dense.into_iter().try_for_each(|(slot, expr)| self.require_finite(expr, self.dense.column(slot)))?;
        if !self.sparse.values.iter().fold(true, |finite, x| finite & x.is_finite()) {
            let i = self.sparse.rows().position(|(_, values)| values.iter().any(|x| !x.is_finite())).unwrap_or(0);
            return Err(Error::NotFinite { expr: Expr::Column(self.reader.frame.columns.len()), row: self.row(i) });
        }
        Ok(())
    }

    fn list_kept(&mut self) {
        self.kept.clear();
        for (k, mut word) in (0..).zip(self.keep.iter().copied()) {
            while word != 0 {
                self.kept.push(64 * k + word.trailing_zeros());
                word &= word - 1;
            }
        }
        self.len = if self.keep.is_empty() { self.span.len() } else { self.kept.len() };
    }

    fn read_levels(&mut self) -> Result<()> {
        self.list_kept();
        for (f, (codes, table)) in self.reader.factors.iter().enumerate() {
            let (own, levels) = (&codes.codes[self.span.clone()], &mut self.levels[f]);
            levels.clear();
            if self.keep.is_empty() {
                levels.extend(own.iter().map(|&code| table[code as usize]));
            } else {
                levels.extend(self.kept.iter().map(|&i| table[own[i as usize] as usize]));
            }
            if levels.contains(&UNSEEN) {
                self.drop_unseen(f)?;
                return self.read_levels();
            }
        }
        Ok(())
    }

    #[cold]
    fn drop_unseen(&mut self, f: usize) -> Result<()> {
        let (codes, expr) = (&self.reader.factors[f].0, &self.problem().design.factors[f].source);
        let mut keep = vec![0; self.span.len().div_ceil(64)];
        for (i, &level) in self.levels[f].iter().enumerate() {
            let row = self.row(i);
            match codes.codes[row] as usize {
                _ if level != UNSEEN => keep[(row - self.span.start) / 64] |= 1 << (row % 64),
                0 => return Err(Error::NotFinite { expr: expr.clone(), row }),
                _ if self.reader.lenient => {}
                code => return Err(Error::Unseen { expr: expr.clone(), label: codes.labels[code - 1].clone(), row }),
            }
        }
        self.keep = keep;
        Ok(())
    }

    fn read_dense(&mut self, shifts: &[f64]) {
        let (span, dense) = (self.span.clone(), &mut self.dense);
        dense.resize(span.len());
        for (slot, run) in &self.reader.runs {
            let shift = shifts[*slot];
            match run {
                Run::Plain(numbers) => numbers.read(span.start, shift, &mut dense.column_mut(*slot)[..span.len()]),
                Run::RowMajor(run) => run.read(span.clone(), &shifts[*slot..], dense, *slot),
                Run::Computed(expr) => {
                    expr.evaluate(&self.reader.frame.columns, span.clone(), dense.column_mut(*slot));
                    if shift != 0.0 {
                        dense.column_mut(*slot).iter_mut().for_each(|x| *x -= shift);
                    }
                }
            }
        }
        if !self.keep.is_empty() {
            (0..self.reader.problem.design.dense.len()).for_each(|slot| compact(dense.column_mut(slot), &self.keep));
        }
        dense.truncate(self.len);
    }

    fn read_others(&mut self) -> Result<()> {
        let design = &self.problem().design;
        for (k, (_, cells)) in design.cells.iter().enumerate() {
            if let (Some(expr), Some(mut values)) = (&cells.value, self.cells[k].values.take()) {
                self.evaluate(expr, &mut values)?;
                self.cells[k].values = Some(values);
            }
        }
        if let Some(matrix) = self.reader.frame.sparse.as_ref().filter(|_| design.sparse > 0) {
            matrix.read(self.span.clone(), &mut self.sparse)?;
            if !self.keep.is_empty() {
                self.sparse.keep(&self.kept);
            }
        }
        Ok(())
    }

    fn read_outcome(&mut self) -> Result<()> {
        let (problem, mut panel) = (self.problem(), std::mem::take(&mut self.outcome));
        let outcome = &problem.outcome;
        panel.resize(self.span.len());
        let sources =
            [&outcome.successes, &outcome.trials, &outcome.frequency, &outcome.sampling, &problem.design.offset];
        for (column, expr) in sources.into_iter().enumerate() {
            expr.iter().try_for_each(|expr| self.evaluate(expr, panel.column_mut(column)))?;
        }
        panel.resize(self.len);
        let [success, failure, copies, weight] = panel.split();
        if outcome.trials.is_none() {
            failure.iter_mut().zip(&*success).for_each(|(failure, success)| *failure = 1.0 - success);
            failure[self.len..].fill(0.0);
        } else if let Some(i) = success.iter_mut().zip(&mut *failure).position(|(y, trials)| !split_trials(y, trials)) {
            return Err(Error::Counts { row: self.row(i), successes: success[i], trials: failure[i] });
        }
        if outcome.sampling.is_some() {
            weight.iter_mut().zip(&*copies).for_each(|(weight, copies)| *weight *= copies);
        }
        if outcome.sampling.is_some() || outcome.frequency.is_some() {
            let weight = if outcome.sampling.is_some() { &*weight } else { &*copies };
            [success, failure]
                .into_iter()
                .for_each(|counts| counts.iter_mut().zip(weight).for_each(|(count, weight)| *count *= weight));
        }
        self.outcome = panel;
        Ok(())
    }

    /// Finds each row's cell from its levels.
    pub fn locate_cells(&mut self) {
        let design = &self.reader.problem.design;
        for ((first, cells), rows) in design.cells.iter().zip(&mut self.cells) {
            let (sink, mut step) = ((first + cells.positions.len()) as u32, 1);
            rows.slots.clear();
            rows.slots.resize(self.len, *first as u32);
            for &(f, reduced) in &cells.factors {
                let skipped = u32::from(reduced);
                for (slot, &level) in rows.slots.iter_mut().zip(&self.levels[f]) {
                    *slot = if level < skipped { sink } else { sink.min(*slot + (level - skipped) * step) };
                }
                step *= design.factors[f].levels.len() as u32 - skipped;
            }
        }
    }

    /// Computes the replaced columns from the centred ones.
    pub fn derive_replaced(&mut self) {
        let mut replaced = std::mem::take(&mut self.replaced);
        replaced.resize(self.len);
        self.reader
            .replacements
            .iter()
            .enumerate()
            .for_each(|(k, column)| self.centred_product(column, replaced.column_mut(k)));
        self.replaced = replaced;
    }

    /// Takes the weight from the rows that the problem sets aside.
    pub fn set_aside(&mut self) {
        self.aside.clear();
        if self.problem().aside.is_empty() {
            return;
        }
        let (mut marked, centre) = (vec![false; self.len], &self.problem().basis.centre);
        for rule in &self.problem().aside {
            match rule {
                Aside::Slots(slots) => {
                    marked.iter_mut().enumerate().for_each(|(i, mark)| {
                        self.for_each_entry(i, |slot, x| *mark |= slots[slot] && x != -centre[slot])
                    });
                }
                Aside::Drifting { coefficients, step } => {
                    let (mut eta, mut moved) = (vec![0.0; padded(self.len)], vec![0.0; padded(self.len)]);
                    self.centred_product(coefficients, &mut eta);
                    self.add_offset(&mut eta);
                    self.centred_product(step, &mut moved);
                    marked
                        .iter_mut()
                        .enumerate()
                        .for_each(|(i, mark)| *mark |= moved[i].abs() > 1.0 || self.is_perfect(i, eta[i]));
                }
                Aside::Along(_) => {}
            }
        }
        self.reader
            .projectors
            .iter()
            .for_each(|projector| projector.for_each_moved(self, |_| true, |i, _| marked[i] = true));
        let [success, failure] = self.outcome.split();
        let rows = (0..self.len).filter(|&i| marked[i]);
        self.aside.extend(rows.map(|i| (i, std::mem::take(&mut success[i]), std::mem::take(&mut failure[i]))));
    }

    /// Whether row `i` has weight, and a chance of under one in a billion of the outcome that it does not have.
    pub fn is_perfect(&self, i: usize, eta: f64) -> bool {
        (if self.problem().link == Link::Logit { 21.0 } else { 6.0 }..f64::INFINITY).contains(&self.margin(i, eta))
    }

    /// Centres a block that was read without shifts.
    pub fn centre(&mut self) {
        let (design, centre) = (&self.problem().design, &self.problem().basis.centre);
        subtract(&mut self.dense, &centre[..design.dense.len()], self.len);
        self.shift_cells(centre);
    }

    fn shift_cells(&mut self, shifts: &[f64]) {
        for (rows, (first, _)) in self.cells.iter_mut().zip(&self.reader.problem.design.cells) {
            rows.values.iter_mut().flat_map(|values| values.iter_mut()).for_each(|x| *x -= shifts[*first]);
        }
    }

    /// How far `eta` is on the side of row `i`'s outcome. A row with both outcomes has no side.
    #[inline]
    pub fn margin(&self, i: usize, eta: f64) -> f64 {
        let Counts { success, failure } = self.counts();
        f64::min(
            if success[i] > 0.0 { eta } else { f64::INFINITY },
            if failure[i] > 0.0 { -eta } else { f64::INFINITY },
        )
    }
}

/// Turns successes and trials into successes and failures, if they are counts. A proportion times its trials may miss a
/// whole number by rounding.
#[inline]
fn split_trials(successes: &mut f64, trials: &mut f64) -> bool {
    let whole =
        |x: f64| Some((x + 0.5) as i64 as f64).filter(|near| (x - near).abs() <= 1e-9 * near.max(1.0) && *near >= 0.0);
    match (whole(*successes), whole(*trials)) {
        (Some(y), Some(m)) if y <= m => (*successes, *trials) = (y, m - y),
        _ => return false,
    }
    true
}
