//! Labels as small integers.
//!
//! Each thread codes a run of rows with a dictionary of its own; the dictionaries are then merged in order and the runs
//! renumbered.

use std::sync::Arc;

use arrow_array::ArrayRef;
use foldhash::HashMap;

use super::coder::{Coder, PIECE};
use super::numbers::{integer_label, pieces};
use super::{Column, Expr, Label, Numbers};
use crate::Result;
use crate::kernel::scatter::{extremes, renumber};
use crate::kernel::{padded, zeros};
use crate::workers::{self, Workers};

/// Up to so many labels are numbered in order. That is usually the order of the levels, which then need no looking up.
const MAX_SORTED: usize = 1 << 15;
/// The labels that the first dictionary lacks may be the same in all the others, so room is made for only so many.
const MAX_RESERVED: usize = 1 << 20;
const RECENT: usize = 1 << 13;
const CYCLES_PER_ROW: f64 = 15.0;

pub struct Codes {
    /// Zero for a missing value, else one more than the index of the row's label.
    pub codes: Vec<u32>,
    pub labels: Arc<[Label]>,
    pub has_missing: bool,
}

impl Codes {
    fn build<'a>(
        rows: usize,
        workers: &Workers,
        fill: impl Fn(&mut Coder<'a>, usize, &mut [u32]) -> Result<()> + Sync,
    ) -> Result<Self> {
        let run = (rows / 64).max(1 << 17);
        let mut codes = zeros(rows)?;
        workers.run(rows as f64 * CYCLES_PER_ROW, || {
            let dictionaries = workers::map(codes.chunks_mut(run).enumerate(), |(k, out)| {
                workers.check()?;
                let mut coder = Coder::default();
                fill(&mut coder, k * run, out).map(|()| (coder.labels, extremes(out).0 == 0))
            });
            let (mut dictionaries, missing): (Vec<_>, Vec<_>) = dictionaries.into_iter().collect::<Result<_>>()?;
            let (labels, tables) = merged(&mut dictionaries, workers)?;
            workers::map(codes.chunks_mut(run).zip(tables).zip(dictionaries), |((codes, table), _)| {
                if table.iter().zip(0..).any(|(&new, old)| new != old) {
                    renumber(codes, &table);
                }
            });
            Ok(Self { codes, labels: labels.into(), has_missing: missing.contains(&true) })
        })
    }

    /// Codes strings and dictionaries. Some labels may belong to no row, since a null can hide one.
    pub(super) fn of_arrays(arrays: &[ArrayRef], workers: &Workers) -> Result<Self> {
        let ends: Vec<usize> =
            arrays.iter().scan(0, |end, array| Some(*end + array.len()).inspect(|new| *end = *new)).collect();
        Self::build(*ends.last().unwrap_or(&0), workers, |coder, first, out| {
            pieces(&ends, first..first + out.len())
                .try_for_each(|(k, skip, part)| coder.array(&arrays[k], skip, &mut out[part]))
        })
    }

    /// Codes the values of a numeric expression. One that is not finite counts as missing.
    pub(super) fn of_numbers(expr: &Expr, columns: &[Column], rows: usize, workers: &Workers) -> Result<Self> {
        let integers = exact_integers(expr, columns);
        Self::build(rows, workers, |coder, first, out| {
            let mut whole = [0; PIECE];
            let mut real = [0.0; PIECE];
            // Most integer levels lie close together, and a table by their low bits is quicker than a hash.
            let size = out.len().next_power_of_two().min(RECENT);
            let mut recent = vec![(0, 0); if integers.is_some() { size } else { 0 }];
            for (first, out) in (first..).step_by(PIECE).zip(out.chunks_mut(PIECE)) {
                if let Some((numbers, scalar)) = integers {
                    numbers.read_integers(first, &mut whole[..out.len()]);
                    for (code, &x) in out.iter_mut().zip(&whole) {
                        let known = &mut recent[x as usize & (size - 1)];
                        if known.1 == 0 || known.0 != x {
                            *known = (x, coder.number(integer_label(x, scalar)));
                        }
                        *code = known.1;
                    }
                    numbers.for_each_null(first..first + out.len(), |i| out[i] = 0);
                } else {
                    expr.evaluate(columns, first..first + out.len(), &mut real[..padded(out.len())]);
                    expr.column().iter().try_for_each(|&j| columns[j].require_distinct(&real[..out.len()]))?;
                    for (code, &x) in out.iter_mut().zip(&real) {
                        *code = if x.is_finite() { coder.real(x) } else { 0 };
                    }
                }
            }
            Ok(())
        })
    }

    /// Fills `out` with `f` of each row's label, from `first` on; a missing one gives NaN.
    pub(super) fn map(&self, first: usize, out: &mut [f64], f: impl Fn(&Label) -> f64) {
        let value = |code: usize| if code == 0 { f64::NAN } else { f(&self.labels[code - 1]) };
        let codes = &self.codes[first..first + out.len()];
        if self.labels.len() < out.len() {
            let table: Vec<f64> = (0..=self.labels.len()).map(value).collect();
            for (x, &code) in out.iter_mut().zip(codes) {
                *x = table[code as usize];
            }
        } else {
            for (x, &code) in out.iter_mut().zip(codes) {
                *x = value(code as usize);
            }
        }
    }

    pub(super) fn take(&self, rows: &[u32]) -> Self {
        Self { codes: rows.iter().map(|&row| self.codes[row as usize]).collect(), labels: self.labels.clone(), ..*self }
    }
}

/// Moves all the different labels out of the dictionaries, and gives for each dictionary the new code of each old one.
/// The first dictionary usually has nearly all of them, so only the rest are met on one thread.
fn merged(dictionaries: &mut [Vec<Label>], workers: &Workers) -> Result<(Vec<Label>, Vec<Vec<u32>>)> {
    let mut codes: HashMap<&Label, u32> = dictionaries.iter().take(1).flatten().zip(1..).collect();
    let known = |labels: &Vec<Label>| labels.iter().map(|label| *codes.get(label).unwrap_or(&0)).collect::<Vec<_>>();
    let mut tables = workers::map(&*dictionaries, known);
    // Growing the map would hash every label again.
    codes.reserve(tables.iter().flatten().filter(|&&code| code == 0).count().min(MAX_RESERVED));
    // The dictionary that each label first appears in, its place there, and its code so far.
    let mut origins: Vec<(usize, usize, u32)> = (0..codes.len()).map(|place| (0, place, place as u32 + 1)).collect();
    for (k, (labels, table)) in dictionaries.iter().zip(&mut tables).enumerate() {
        workers.check()?;
        for (place, code) in table.iter_mut().enumerate().filter(|entry| *entry.1 == 0) {
            *code = *codes.entry(&labels[place]).or_insert_with(|| {
                origins.push((k, place, origins.len() as u32 + 1));
                origins.len() as u32
            });
        }
    }
    if origins.len() <= MAX_SORTED {
        origins.sort_unstable_by_key(|&(k, place, _)| &dictionaries[k][place]);
    }
    let mut ranks = vec![0; origins.len() + 1];
    let mut labels = Vec::with_capacity(origins.len());
    for ((k, place, code), rank) in origins.into_iter().zip(1..) {
        ranks[code as usize] = rank;
        labels.push(std::mem::replace(&mut dictionaries[k][place], Label::Integer(0)));
    }
    let ranked = |table: Vec<u32>| std::iter::once(0).chain(table).map(|code| ranks[code as usize]).collect();
    Ok((labels, workers::map(tables, ranked)))
}

/// The column behind `expr`, if it is one of plain integers.
pub(super) fn exact_integers<'a>(
    expr: &Expr,
    columns: &'a [Column],
) -> Option<(&'a Numbers, crate::kernel::strided::Scalar)> {
    match expr.column().map(|j| &columns[j]) {
        Some(Column::Numbers(numbers)) => Some((numbers, numbers.integers()?)),
        _ => None,
    }
}
