//! Columns of one length, with the rows that are used.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use super::{Codes, Column, Csr, Dropped, Expr, Input, Keys, Mask, Screen};
use crate::workers::{self, Workers};
use crate::{Error, Result};

/// Roughly what it costs to call an Arrow chunk's release callback.
const RELEASE_CYCLES_PER_CHUNK: f64 = 500.0;

pub struct Frame {
    pub rows: usize,
    /// How many rows of the source come before these. Drawn folds depend on it.
    pub first_row: u64,
    pub columns: Vec<Column>,
    /// Its entries count as one more column, after the others.
    pub sparse: Option<Csr>,
    pub mask: Mask,
    pub dropped: Dropped,
    screen: Arc<Screen>,
    /// Numeric expressions that have been used as factors.
    coded: Mutex<Vec<(Expr, Arc<Codes>)>>,
}

impl Frame {
    pub fn new(
        rows: usize,
        inputs: Vec<Input>,
        sparse: Option<Csr>,
        screen: Arc<Screen>,
        workers: &Workers,
    ) -> Result<Self> {
        let columns = workers.run(inputs.iter().map(Input::cycles).sum(), || {
            workers::map(inputs, |input| Column::new(input, workers)).into_iter().collect::<Result<Vec<_>>>()
        })?;
        if columns.iter().map(Column::rows).chain(sparse.iter().map(Csr::rows)).any(|len| len != rows) {
            return Err(Error::malformed("the columns differ in length"));
        }
        if let Some(matrix) = &sparse {
            matrix.check(workers)?;
        }
        let has_nan = screen.glimpses_nan(&columns, sparse.as_ref(), rows)?;
        let screen = if has_nan { Arc::new(screen.thorough()) } else { screen };
        let (mask, dropped) = screen.apply(&columns, sparse.as_ref(), rows, workers)?;
        Ok(Self { rows, first_row: 0, columns, sparse, mask, dropped, screen, coded: Mutex::default() })
    }

    /// How many chunks each column has.
    pub fn chunks(&self) -> impl Iterator<Item = usize> {
        self.columns.iter().map(|column| if let Column::Numbers(numbers) = column { numbers.chunks() } else { 1 })
    }

    /// About how many cycles it takes to hand them back.
    pub fn release_cycles(&self) -> f64 {
        RELEASE_CYCLES_PER_CHUNK * self.chunks().sum::<usize>() as f64
    }

    pub fn used_rows(&self) -> usize {
        self.rows - self.dropped.total() as usize
    }

    /// The values of `expr` as levels.
    pub fn codes(&self, expr: &Expr, workers: &Workers) -> Result<Arc<Codes>> {
        if let Some(Column::Labels(codes)) = expr.column().map(|j| &self.columns[j]) {
            return Ok(codes.clone());
        }
        let coded = || self.coded.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, codes)) = coded().iter().find(|(known, _)| known == expr) {
            return Ok(codes.clone());
        }
        let codes = Arc::new(Codes::of_numbers(expr, &self.columns, self.rows, workers)?);
        coded().push((expr.clone(), codes.clone()));
        Ok(codes)
    }

    pub fn keys<'a>(&'a self, expr: &'a Expr) -> Keys<'a> {
        Keys::new(expr, &self.columns)
    }

    /// Why these `rows` were dropped.
    pub fn dropped_among(&self, rows: &[u32], workers: &Workers) -> Result<Dropped> {
        if rows.is_empty() {
            return Ok(Dropped::default());
        }
        let columns: Vec<_> = self.columns.iter().map(|column| column.take_with_nulls(rows)).collect();
        Ok(self.screen.thorough().apply(&columns, None, rows.len(), workers)?.1)
    }

    /// Whether a label that a design does not list is read as the factor's first level.
    pub fn reads_unseen_as_baseline(&self) -> bool {
        self.screen.unseen_as_baseline
    }

    /// Whether the screen left some columns unread, so that a used row may yet prove to miss a value.
    pub fn has_unscreened_columns(&self) -> bool {
        !self.screen.trusted.is_empty()
    }

    /// Fails with [`Error::UnscreenedNan`] if the mask keeps one of `rows` that a thorough screen would drop.
    pub fn confirm_rows(&self, rows: Range<usize>) -> Result<()> {
        let has_nan = self.screen.has_trusted_nan(&self.columns, self.sparse.as_ref(), &self.mask, rows)?;
        if has_nan { Err(Error::UnscreenedNan) } else { Ok(()) }
    }

    /// What to report of an `error` in work on this frame. It stands only if the rows were the right ones.
    pub fn confirmed(&self, mut error: Error) -> Error {
        if matches!(error, Error::Interrupted | Error::Memory { .. } | Error::UnscreenedNan) {
            return error;
        }
        // The row that the error names is the likeliest to hold a NaN, so the search begins there.
        let named = error.row_mut().map_or(0, |row| self.rows.min(*row));
        let search = self.confirm_rows(named..self.rows).and_then(|()| self.confirm_rows(0..named));
        search.err().unwrap_or(error)
    }

    /// A copy of `rows`, which are all used, with the codes that these `factors` have here. Only the `wanted` columns
    /// may be read from it.
    pub fn take(&self, rows: &[u32], wanted: &[usize], factors: &[(Expr, Arc<Codes>)]) -> Self {
        let numeric = factors
            .iter()
            .filter(|(expr, _)| !matches!(expr.column().map(|j| &self.columns[j]), Some(Column::Labels(_))));
        let take = |(j, column): (usize, &Column)| {
            let rows = if wanted.contains(&j) { rows } else { &[] };
            let may_miss = column.has_nulls() && !self.screen.required.contains(&j);
            if may_miss { column.take_with_nulls(rows) } else { column.take(rows) }
        };
        Self {
            rows: rows.len(),
            first_row: 0,
            columns: self.columns.iter().enumerate().map(take).collect(),
            sparse: None,
            mask: Mask::default(),
            dropped: Dropped::default(),
            // Columns that were not wanted are empty here, so they must not be searched.
            screen: if self.has_unscreened_columns() { Arc::new(self.screen.thorough()) } else { self.screen.clone() },
            coded: Mutex::new(numeric.map(|(expr, codes)| (expr.clone(), Arc::new(codes.take(rows)))).collect()),
        }
    }
}
