//! Up to a thousand or so used rows of the design, held in cache while a pass works on them.

use std::ops::Range;

use super::reader::{UNSEEN, Window};
use super::{Problem, Reader, sparse_columns};
use crate::kernel::cells::ByRow;
use crate::kernel::compact::{compact, kept_indices, positions};
use crate::kernel::gram::Tiled;
use crate::kernel::inspect::all_finite;
use crate::kernel::integer_gram::Packed;
use crate::kernel::scatter::{advance, less_one, look_up};
use crate::kernel::sparse_gram::Sorter;
use crate::kernel::{Buffer, Columns, Panel, padded};
use crate::table::{Expr, SparseRows};
use crate::{Error, Result};

/// The column of each row in one block of cells, and the number that multiplies it.
pub struct CategoricalRows {
    pub columns: Vec<u32>,
    /// Both empty if the cells are dummies.
    pub raw: Buffer,
    pub centred: Buffer,
}

impl CategoricalRows {
    #[inline]
    pub fn values(&self) -> Option<&[f64]> {
        Some(&*self.centred).filter(|values| !values.is_empty())
    }
}

/// The rows of a few columns that stay in the first-level cache together.
pub(super) const STRIP: usize = 128;

/// Scratch for the products. Each part is allocated when it is first needed.
#[derive(Default)]
pub(super) struct Room {
    pub capacity: usize,
    /// A strip of the dense columns row by row, and one scaled by the root weights.
    pub by_row: ByRow,
    pub scaled: Tiled,
    pub packed: Option<Packed>,
    pub sorter: Sorter,
    /// A factor's codes in the rows that are used.
    codes: Vec<u32>,
}

pub struct Block<'a> {
    pub(super) reader: &'a Reader<'a>,
    /// The frame's rows that were read.
    pub span: Range<usize>,
    /// Which of them are used, from the start of the span and as bits. Both are empty if all are.
    pub kept: Vec<u32>,
    pub(super) keep: Vec<u64>,
    pub len: usize,
    pub dense: Columns<'a>,
    /// On this block, and on the rows that are prefetched.
    windows: [Vec<Window<'a>>; 2],
    pub replaced: Panel,
    pub levels: Vec<Vec<u32>>,
    /// Each row's level of each absorbed effect, and the sum of their values. Both are empty if there are none.
    pub effect_levels: Vec<u32>,
    pub(super) effects: Vec<f64>,
    pub cells: Vec<CategoricalRows>,
    /// Each row's combination in each of the design's joints.
    pub(super) combinations: Vec<Vec<u32>>,
    pub sparse: SparseRows<'a>,
    pub(super) outcome: Panel,
    pub(super) single: bool,
    /// Rows that are excluded, with the successes and failures that they had.
    pub excluded: Vec<(usize, f64, f64)>,
    pub(super) room: Room,
}

impl<'a> Block<'a> {
    pub fn new(reader: &'a Reader<'a>, capacity: usize) -> Result<Self> {
        let design = &reader.problem.design;
        let (dense, windows) = reader.dense(capacity)?;
        let cells = design.cells.iter().map(|(_, cells)| {
            let len = if cells.value.is_some() { padded(capacity) } else { 0 };
            Ok(CategoricalRows { columns: Vec::new(), raw: Buffer::new(len)?, centred: Buffer::new(len)? })
        });
        Ok(Self {
            reader,
            span: 0..0,
            kept: Vec::new(),
            keep: Vec::new(),
            len: 0,
            dense,
            windows: [windows.clone(), windows],
            replaced: Panel::new(capacity, reader.replacements.len())?,
            levels: vec![Vec::new(); design.factors.len()],
            effect_levels: Vec::new(),
            effects: Vec::new(),
            cells: cells.collect::<Result<_>>()?,
            combinations: Vec::new(),
            sparse: SparseRows::default(),
            outcome: super::outcome::panel(capacity)?,
            single: false,
            excluded: Vec::new(),
            room: Room { capacity: padded(capacity), ..Room::default() },
        })
    }

    #[inline]
    pub fn problem(&self) -> &'a Problem {
        self.reader.problem
    }

    /// The frame's row that is row `i` here.
    #[inline]
    pub fn row(&self, i: usize) -> usize {
        self.span.start + self.kept.get(i).map_or(i, |&kept| kept as usize)
    }

    /// Calls `visit` with the column and the centred value of each of row `i`'s entries outside the dense columns.
    #[inline]
    pub fn for_each_entry(&self, i: usize, mut visit: impl FnMut(usize, f64)) {
        for cells in &self.cells {
            visit(cells.columns[i] as usize, cells.values().map_or(1.0, |values| values[i]));
        }
        if self.problem().design.sparse > 0 {
            let (indices, values) = self.sparse.row(i);
            let first = self.dense.width();
            for (&j, &x) in indices.iter().zip(values) {
                visit(first + j as usize, x);
            }
        }
    }

    /// Reads the used rows of `span`, which starts at a multiple of 64 unless all rows are used. As many
    /// rows from `next` on are prefetched meanwhile.
    pub fn read(&mut self, span: Range<usize>, next: usize) -> Result<()> {
        self.keep.clear();
        self.keep.extend(
            Some(&span)
                .filter(|span| !span.is_empty())
                .and_then(|span| self.reader.frame.mask.partial(span))
                .unwrap_or_default(),
        );
        self.span = span;
        self.read_levels()?;
        if self.len > 0 {
            let Self { reader, span, dense, windows, .. } = self;
            let [here, later] = windows;
            let next = next.min(reader.frame.rows)..reader.frame.rows.min(next + span.len());
            dense.prefetcher.renew(span.len(), |prefetcher| reader.list(next, later, prefetcher));
            reader.read_dense(span.clone(), (&self.keep, self.len), dense, here);
            self.read_entries()?;
            self.read_outcome()?;
            self.derive();
            self.sum_effects();
            self.exclude_rows();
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
        if self.len < out.len() {
            out[self.len..].fill(0.0);
        }
        self.require_finite(expr, out)
    }

    /// Fails with an `error` about a row, unless that row misses a value which the screen did not look for.
    #[cold]
    pub(super) fn refuse(&self, mut error: Error) -> Result<()> {
        if let Some(&mut row) = error.row_mut() {
            self.reader.frame.confirm_rows(row..row + 1)?;
        }
        Err(error)
    }

    fn require_finite(&self, expr: &Expr, values: &[f64]) -> Result<()> {
        match if all_finite(values) { None } else { values.iter().position(|x| !x.is_finite()) } {
            Some(i) => self.refuse(Error::NotFinite { expr: expr.clone(), row: self.row(i) }),
            None => Ok(()),
        }
    }

    /// Fails if a dense or a sparse entry is not finite. Reading does not look, since any product with them tells.
    pub fn check(&self) -> Result<()> {
        for (column, expr) in self.problem().design.dense.iter().enumerate() {
            self.require_finite(expr, self.dense.raw(column))?;
        }
        match self.sparse.rows().position(|(_, values)| !values.iter().fold(true, |all, x| all & x.is_finite())) {
            Some(i) => {
                let expr = Expr::Column(self.reader.frame.columns.len());
                self.refuse(Error::NotFinite { expr, row: self.row(i) })
            }
            None => Ok(()),
        }
    }

    fn list_kept(&mut self) {
        positions(&self.keep, &mut self.kept);
        self.len = if self.keep.is_empty() { self.span.len() } else { self.kept.len() };
    }

    fn read_levels(&mut self) -> Result<()> {
        self.list_kept();
        for (f, (codes, table)) in self.reader.factors.iter().enumerate() {
            let span_codes = &codes.codes[self.span.clone()];
            let levels = &mut self.levels[f];
            levels.resize(self.len, 0);
            let kept_codes = if self.keep.is_empty() {
                span_codes
            } else {
                kept_indices(span_codes, &self.keep, &mut self.room.codes);
                &self.room.codes
            };
            let bits = match table {
                Some(table) => look_up(table, kept_codes, levels),
                None => less_one(kept_codes, levels),
            };
            if bits == UNSEEN {
                self.drop_unseen(f)?;
                return self.read_levels();
            }
        }
        if self.read_effect_levels()? { Ok(()) } else { self.read_levels() }
    }

    #[cold]
    fn drop_unseen(&mut self, f: usize) -> Result<()> {
        let codes = &self.reader.factors[f].0;
        let expr = &self.problem().design.factors[f].source;
        let mut keep = vec![0; self.span.len().div_ceil(64)];
        for (i, &level) in self.levels[f].iter().enumerate() {
            let row = self.row(i);
            match codes.codes[row] as usize {
                _ if level != UNSEEN => keep[(row - self.span.start) / 64] |= 1 << (row % 64),
                0 => return self.refuse(Error::NotFinite { expr: expr.clone(), row }),
                _ if self.reader.lenient => {}
                code => {
                    return self.refuse(Error::Unseen {
                        expr: expr.clone(),
                        label: codes.labels[code - 1].clone(),
                        row,
                    });
                }
            }
        }
        self.keep = keep;
        Ok(())
    }

    /// Reads the numbers in the cells, and the sparse rows.
    fn read_entries(&mut self) -> Result<()> {
        let Problem { design, basis, .. } = self.problem();
        for (k, (first, cells)) in design.cells.iter().enumerate() {
            if let Some(expr) = &cells.value {
                let mut raw = std::mem::take(&mut self.cells[k].raw);
                self.evaluate(expr, &mut raw)?;
                for (x, raw) in self.cells[k].centred.iter_mut().zip(&*raw) {
                    *x = raw - basis.centre[*first];
                }
                self.cells[k].raw = raw;
            }
        }
        if let Some(matrix) = self.reader.frame.sparse.as_ref().filter(|_| design.sparse > 0) {
            matrix.read(self.span.clone(), &mut self.sparse)?;
            if !self.keep.is_empty() {
                self.sparse.keep(&self.kept);
            }
            if let Some(columns) = &self.problem().sparse_columns {
                sparse_columns::select(&mut self.sparse, columns);
            }
            if !self.reader.sparse_centres.is_empty() {
                sparse_columns::centre(&mut self.sparse, &self.reader.sparse_centres);
            }
        }
        Ok(())
    }

    /// Finds each row's cells from its levels, and then the replaced columns.
    pub fn derive(&mut self) {
        let design = &self.reader.problem.design;
        for ((first, cells), rows) in design.cells.iter().zip(&mut self.cells) {
            let reference = (first + cells.positions.len()) as u32;
            let mut step = 1;
            rows.columns.resize(self.len, *first as u32);
            for (k, &(f, reduced)) in cells.factors.iter().enumerate() {
                advance(
                    &mut rows.columns,
                    (k == 0).then_some(*first as u32),
                    &self.levels[f],
                    u32::from(reduced),
                    step,
                    reference,
                );
                step *= design.factors[f].levels.len() as u32 - u32::from(reduced);
            }
            for &(f, _) in cells.factors.iter().filter(|factor| self.reader.problem.admits_unseen(factor.0)) {
                let unseen = design.factors[f].levels.len() as u32;
                for (column, &level) in rows.columns.iter_mut().zip(&self.levels[f]) {
                    *column = if level == unseen { reference } else { *column };
                }
            }
        }
        design.joints.combine(&self.cells, self.len, &mut self.combinations);
        if !self.reader.replacements.is_empty() {
            let mut replaced = std::mem::take(&mut self.replaced);
            replaced.resize(self.len);
            for (k, vector) in self.reader.replacements.iter().enumerate() {
                self.centred_product(vector, replaced.column_mut(k));
            }
            self.replaced = replaced;
        }
    }
}
