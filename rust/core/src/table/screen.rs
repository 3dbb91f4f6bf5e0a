//! Which rows are used: those that the filter selects, that miss nothing, and that have some weight.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Column, Csr, Expr, SparseRows};
use crate::kernel::inspect::{all_positive, flag};
use crate::kernel::{padded, zeros};
use crate::workers::{self, Merge, Workers};
use crate::{Error, Result};

const ROWS: usize = 1024;
type Bits = [u64; ROWS / 64];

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
        for (own, more) in self.by_column.iter_mut().zip(other.by_column) {
            *own += more;
        }
    }
}

impl Dropped {
    pub fn total(&self) -> u64 {
        self.missing + self.unselected + self.weightless
    }
}

/// A bit for each row that is used, or nothing if all are.
#[derive(Default)]
pub struct Mask(Option<Vec<u64>>);

impl Mask {
    /// The bits of `rows`, which start at a multiple of 64, or none if they are all set.
    pub fn partial(&self, rows: &Range<usize>) -> Option<&[u64]> {
        let words = &self.0.as_ref()?[rows.start / 64..rows.end.div_ceil(64)];
        (count(words) < rows.len() as u64).then_some(words)
    }

    #[inline]
    pub fn keeps(&self, row: usize) -> bool {
        self.0.as_ref().is_none_or(|words| words[row / 64] >> (row % 64) & 1 == 1)
    }
}

fn count(words: &[u64]) -> u64 {
    words.iter().map(|word| u64::from(word.count_ones())).sum()
}

fn bits_where(values: &[f64], test: impl Fn(f64) -> bool) -> Bits {
    let mut bits = Bits::default();
    for (word, values) in bits.iter_mut().zip(values.chunks(64)) {
        *word = values.iter().enumerate().fold(0, |word, (i, &x)| word | u64::from(test(x)) << i);
    }
    bits
}

fn both(a: &Bits, b: &Bits) -> Bits {
    std::array::from_fn(|k| a[k] & b[k])
}

fn without(a: &Bits, b: &Bits) -> Bits {
    std::array::from_fn(|k| a[k] & !b[k])
}

fn first(bits: &Bits) -> Option<usize> {
    bits.iter().position(|&word| word != 0).map(|k| 64 * k + bits[k].trailing_zeros() as usize)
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

    /// Fails with [`Error::UnscreenedNan`] if a trusted column holds a NaN in one of `rows` that the `mask` keeps.
    pub(super) fn confirm(
        &self,
        columns: &[Column],
        sparse: Option<&Csr>,
        mask: &Mask,
        rows: Range<usize>,
    ) -> Result<()> {
        if self.trusted.is_empty() {
            return Ok(());
        }
        let screening = Screening { screen: self, columns, sparse, roles: Vec::new() };
        let mut values = vec![0.0; padded(rows.len().min(ROWS))];
        for start in rows.clone().step_by(ROWS) {
            let block = start..rows.end.min(start + ROWS);
            for &j in &self.trusted {
                let (absent, _) = screening.flags(j, block.clone(), true, &mut values[..padded(block.len())])?;
                let is_absent = |i: usize| absent[i / 64] >> (i % 64) & 1 == 1;
                if first(&absent).is_some() && (0..block.len()).any(|i| is_absent(i) && mask.keeps(start + i)) {
                    return Err(Error::UnscreenedNan);
                }
            }
        }
        Ok(())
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
        let run = (rows / 256).max(1 << 15).next_multiple_of(ROWS);
        let dropped = workers.run((rows * (1 + self.required.len() - self.trusted.len())) as f64, || {
            let parts = workers::map(words.chunks_mut(run / 64).enumerate(), |(k, words)| {
                let mut dropped = Dropped { by_column: vec![0; screening.roles.len()], ..Dropped::default() };
                let mut values = vec![0.0; padded(rows.min(ROWS))];
                for (first, words) in (k * run..).step_by(ROWS).zip(words.chunks_mut(ROWS / 64)) {
                    workers.check()?;
                    let block = first..rows.min(first + ROWS);
                    let keep = screening.block(block.clone(), &mut values[..padded(block.len())], &mut dropped)?;
                    words.copy_from_slice(&keep[..words.len()]);
                }
                Ok(dropped)
            });
            parts
                .into_iter()
                .try_fold(Dropped::default(), |mut all, part| part.map(|part| all.merge(part)).map(|()| all))
        })?;
        Ok((Mask((dropped.total() > 0).then_some(words)), dropped))
    }
}

impl Screening<'_> {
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
        let odd_weight = self.has_odd_weight(&rows, values);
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
            let irregular = keep != selected || odd_weight || !infinities.is_empty() || first(&unknown).is_some();
            let search = !trusted || irregular;
            for (j, &Role { required, .. }) in self.roles.iter().enumerate().filter(|(_, own)| own.trusted == trusted) {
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
        infinities.extend(
            self.screen.filter.iter().filter(|_| first(&unknown).is_some()).map(|filter| (filter.clone(), unknown)),
        );
        for expr in self.screen.weights.iter().filter(|_| odd_weight) {
            expr.evaluate(self.columns, rows.clone(), values);
            let odd = both(&keep, &bits_where(&values[..len], |x| !(x > 0.0 && x < f64::INFINITY)));
            if let Some(i) = first(&odd).and_then(|_| first(&both(&odd, &bits_where(&values[..len], |x| x != 0.0)))) {
                let expr = expr.clone();
                let row = rows.start + i;
                return Err(if values[i].is_finite() {
                    Error::Negative { expr, row }
                } else {
                    Error::NotFinite { expr, row }
                });
            }
            dropped.weightless += count(&odd);
            keep = without(&keep, &odd);
        }
        match infinities.into_iter().find_map(|(expr, bits)| Some((expr, first(&both(&bits, &keep))?))) {
            Some((expr, i)) => Err(Error::NotFinite { expr, row: rows.start + i }),
            None => Ok(keep),
        }
    }

    /// Whether any weight is zero, negative or not finite.
    fn has_odd_weight(&self, rows: &Range<usize>, values: &mut [f64]) -> bool {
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
                // A row's sum is NaN or infinite if an entry is. The scale keeps finite entries from overflowing it.
                for (sum, (_, row)) in values.iter_mut().zip(block.rows()) {
                    *sum = row.iter().map(|v| v.abs() * 1e-9).sum();
                }
                flag(values, &mut absent, &mut infinite);
            }
            (None, _) => {}
        }
        Ok((absent, infinite))
    }
}
