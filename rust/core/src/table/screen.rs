//! Which rows are used: those that the filter selects, that miss nothing, and that have some weight.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::mask::{BLOCK_ROWS, Bits, Mask, bits_where, both, count, first, without};
use super::{Column, Csr, Expr, SparseRows};
use crate::kernel::inspect::{all_positive, flag};
use crate::kernel::{padded, zeros};
use crate::workers::{self, Merge, Workers};
use crate::{Error, Result};

/// Enough tasks to share among many threads, each long enough to be worth starting.
const MAX_TASKS: usize = 256;
const MIN_TASK_ROWS: usize = 1 << 15;
/// A glance at so many rows at each end nearly always finds a NaN that one row in 300 has. Each further place would
/// cost a page fault for every column of a batch that is mapped from a file.
const GLANCE_ROWS: usize = 512;
/// Keeps the sum of a sparse row's finite entries from overflowing, however many it has.
const ENTRY_SCALE: f64 = 1e-9;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Screen {
    pub filter: Option<Expr>,
    /// The columns in which a missing value drops the row. Others are read by the filter, or by `missing_where`.
    pub required: Vec<usize>,
    /// Columns that count as missing where a condition holds, such as one that only a branch of `ifelse` reads.
    pub missing_where: Vec<(usize, Expr)>,
    /// Required columns that are not searched for NaN, which saves a read of them. They must be known to have none,
    /// or enter the design as they are, so that a pass stops at one with [`Error::UnscreenedNan`].
    pub trusted: Vec<usize>,
    /// Weights and trials: zero drops the row, and a negative value is an error.
    pub weights: Vec<Expr>,
    /// Whether a label that a design does not list is read as the factor's first level.
    pub unseen_as_baseline: bool,
}

/// The rows that were not used, and why.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Dropped {
    pub missing: u64,
    /// Missing values among the selected rows. A sparse matrix counts as one last column.
    pub by_column: Vec<u64>,
    pub unselected: u64,
    pub weightless: u64,
}

impl Merge for Dropped {
    fn merge(&mut self, other: Self) {
        self.missing += other.missing;
        self.unselected += other.unselected;
        self.weightless += other.weightless;
        self.by_column.resize(self.by_column.len().max(other.by_column.len()), 0);
        for (count, more) in self.by_column.iter_mut().zip(other.by_column) {
            *count += more;
        }
    }
}

impl Dropped {
    pub fn total(&self) -> u64 {
        self.missing + self.unselected + self.weightless
    }
}

struct Screening<'a> {
    screen: &'a Screen,
    columns: &'a [Column],
    sparse: Option<&'a Csr>,
    /// For each column, and then the sparse matrix.
    roles: Vec<Role>,
}

#[derive(Clone, Copy, Default)]
struct Role {
    required: bool,
    trusted: bool,
}

impl Screen {
    /// The same screen, but looking at every value.
    pub fn thorough(&self) -> Self {
        Self { trusted: Vec::new(), ..self.clone() }
    }

    /// Whether a glance at a frame of so many `rows` shows a NaN in a trusted column. Trust would then be wasted.
    pub(super) fn glimpses_nan(&self, columns: &[Column], sparse: Option<&Csr>, rows: usize) -> Result<bool> {
        let glance = |rows: Range<usize>| self.has_trusted_nan(columns, sparse, &Mask::default(), rows);
        Ok(glance(0..rows.min(GLANCE_ROWS))? || glance(rows.saturating_sub(GLANCE_ROWS)..rows)?)
    }

    /// Whether a trusted column holds a NaN in one of `rows` that the `mask` keeps. Nulls do not count, since
    /// every screen finds them.
    pub(super) fn has_trusted_nan(
        &self,
        columns: &[Column],
        sparse: Option<&Csr>,
        mask: &Mask,
        rows: Range<usize>,
    ) -> Result<bool> {
        if self.trusted.is_empty() {
            return Ok(false);
        }
        let screening = Screening { screen: self, columns, sparse, roles: Vec::new() };
        let mut values = vec![0.0; padded(rows.len().min(BLOCK_ROWS))];
        for start in rows.clone().step_by(BLOCK_ROWS) {
            let block = start..rows.end.min(start + BLOCK_ROWS);
            for &j in &self.trusted {
                let (absent, _) = screening.flags(j, block.clone(), true, &mut values[..padded(block.len())])?;
                if first(&absent).is_none() {
                    continue;
                }
                let (nulls, _) = screening.flags(j, block.clone(), false, &mut values)?;
                let nans = without(&absent, &nulls);
                let is_nan = |i: usize| nans[i / 64] >> (i % 64) & 1 == 1;
                if first(&nans).is_some() && (0..block.len()).any(|i| is_nan(i) && mask.keeps(start + i)) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    pub(super) fn apply(
        &self,
        columns: &[Column],
        sparse: Option<&Csr>,
        rows: usize,
        workers: &Workers,
    ) -> Result<(Mask, Dropped)> {
        let mut roles = vec![Role::default(); columns.len() + usize::from(sparse.is_some())];
        for &j in &self.required {
            roles[j].required = true;
        }
        for &j in &self.trusted {
            roles[j].trusted = true;
        }
        let clean = |(column, role): (Option<&Column>, &Role)| {
            column.map_or(role.trusted, |column| !column.has_nulls() && (role.trusted || !column.has_floats()))
        };
        let unconditional = self.filter.is_none() && self.weights.is_empty() && self.missing_where.is_empty();
        if unconditional && (0..).map(|j| columns.get(j)).zip(&roles).all(clean) {
            return Ok((Mask::default(), Dropped { by_column: vec![0; roles.len()], ..Dropped::default() }));
        }
        let screening = Screening { screen: self, columns, sparse, roles };
        let mut words: Vec<u64> = zeros(rows.div_ceil(64))?;
        let run = (rows / MAX_TASKS).max(MIN_TASK_ROWS).next_multiple_of(BLOCK_ROWS);
        let dropped = workers.run((rows * (1 + self.required.len() - self.trusted.len())) as f64, || {
            let parts = workers::map(words.chunks_mut(run / 64).enumerate(), |(k, words)| {
                let mut dropped = Dropped { by_column: vec![0; screening.roles.len()], ..Dropped::default() };
                let mut values = vec![0.0; padded(rows.min(BLOCK_ROWS))];
                for (first, words) in (k * run..).step_by(BLOCK_ROWS).zip(words.chunks_mut(BLOCK_ROWS / 64)) {
                    workers.check()?;
                    let block = first..rows.min(first + BLOCK_ROWS);
                    let keep = screening.block(block.clone(), &mut values[..padded(block.len())], &mut dropped)?;
                    words.copy_from_slice(&keep[..words.len()]);
                }
                Ok(dropped)
            });
            let mut dropped = Dropped::default();
            for part in parts {
                dropped.merge(part?);
            }
            Ok(dropped)
        })?;
        Ok((Mask((dropped.total() > 0).then_some(words)), dropped))
    }
}

impl Screening<'_> {
    /// Which of a block's `rows` are used. The others are counted in `dropped`, and `values` is scratch space.
    fn block(&self, rows: Range<usize>, values: &mut [f64], dropped: &mut Dropped) -> Result<Bits> {
        let len = rows.len();
        let mut selected: Bits =
            std::array::from_fn(|k| u64::MAX.unbounded_shr((64 * k + 64).saturating_sub(len) as u32));
        let mut unknown = Bits::default();
        if let Some(filter) = &self.screen.filter {
            filter.evaluate(self.columns, rows.clone(), values);
            unknown = bits_where(&values[..len], f64::is_nan);
            selected = bits_where(&values[..len], |x| x != 0.0);
            dropped.unselected += len as u64 - count(&selected);
        }
        let mut keep = selected;
        let mut infinities = Vec::new();
        let irregular_weight = self.has_irregular_weight(&rows, values);
        let mut counted = Vec::with_capacity(self.screen.missing_where.len());
        for (j, condition) in &self.screen.missing_where {
            condition.evaluate(self.columns, rows.clone(), values);
            let absent = both(&selected, &bits_where(&values[..len], |x| x == 1.0));
            dropped.by_column[*j] += count(&absent);
            keep = without(&keep, &absent);
            counted.push((*j, absent));
        }
        for trusted in [false, true] {
            // Trusted columns are searched too where a row is dropped, since no pass will see it to count its NaN,
            // and where a row is about to be refused, since a NaN would drop it instead.
            let irregular = keep != selected || irregular_weight || !infinities.is_empty() || first(&unknown).is_some();
            let search = !trusted || irregular;
            for (j, &Role { required, .. }) in self.roles.iter().enumerate().filter(|(_, role)| role.trusted == trusted)
            {
                if !search && self.columns.get(j).is_none_or(|column| !column.has_nulls()) {
                    continue;
                }
                let (absent, infinite) = self.flags(j, rows.clone(), search, values)?;
                let absent = both(&absent, if required { &selected } else { &unknown });
                let earlier = counted.iter().find(|entry| entry.0 == j);
                dropped.by_column[j] += count(&earlier.map_or(absent, |entry| without(&absent, &entry.1)));
                keep = without(&keep, &absent);
                if required && first(&infinite).is_some() {
                    infinities.push((Expr::Column(j), infinite));
                }
            }
        }
        dropped.missing += count(&selected) - count(&keep);
        if let Some(filter) = &self.screen.filter
            && first(&unknown).is_some()
        {
            infinities.push((filter.clone(), unknown));
        }
        if irregular_weight {
            let weighted = self.with_weight(&rows, keep, values)?;
            dropped.weightless += count(&keep) - count(&weighted);
            keep = weighted;
        }
        match infinities.into_iter().find_map(|(expr, bits)| Some((expr, first(&both(&bits, &keep))?))) {
            Some((expr, i)) => Err(Error::NotFinite { expr, row: rows.start + i }),
            None => Ok(keep),
        }
    }

    /// Those of the rows to `keep` whose weights are not zero. A weight that is negative or not finite is an error.
    fn with_weight(&self, rows: &Range<usize>, mut keep: Bits, values: &mut [f64]) -> Result<Bits> {
        for expr in &self.screen.weights {
            expr.evaluate(self.columns, rows.clone(), values);
            let weights = &values[..rows.len()];
            let invalid = both(&keep, &bits_where(weights, |x| !(0.0..f64::INFINITY).contains(&x)));
            if let Some(i) = first(&invalid) {
                let expr = expr.clone();
                let row = rows.start + i;
                return Err(if weights[i].is_finite() {
                    Error::Negative { expr, row }
                } else {
                    Error::NotFinite { expr, row }
                });
            }
            keep = without(&keep, &bits_where(weights, |x| x == 0.0));
        }
        Ok(keep)
    }

    /// Whether any weight is zero, negative or not finite.
    fn has_irregular_weight(&self, rows: &Range<usize>, values: &mut [f64]) -> bool {
        self.screen.weights.iter().any(|expr| {
            expr.evaluate(self.columns, rows.clone(), values);
            !all_positive(&values[..rows.len()])
        })
    }

    /// Which values of column `j` are missing, and which infinite. Only nulls are found unless it may `search`.
    fn flags(&self, j: usize, rows: Range<usize>, search: bool, values: &mut [f64]) -> Result<(Bits, Bits)> {
        let mut absent = Bits::default();
        let mut infinite = Bits::default();
        match (self.columns.get(j), self.sparse) {
            (Some(column), _) if search && column.has_floats() => {
                column.read(rows.start, &mut values[..rows.len()]);
                flag(values, &mut absent, &mut infinite);
            }
            (Some(column), _) => column.flag_nulls(rows, &mut absent),
            (None, Some(sparse)) if search => {
                let mut block = SparseRows::default();
                sparse.read(rows, &mut block)?;
                // A row's sum is NaN or infinite if an entry is.
                for (sum, (_, row)) in values.iter_mut().zip(block.rows()) {
                    *sum = row.iter().map(|v| v.abs() * ENTRY_SCALE).sum();
                }
                flag(values, &mut absent, &mut infinite);
            }
            (None, _) => {}
        }
        Ok((absent, infinite))
    }
}
