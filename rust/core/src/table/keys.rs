//! Labels as hashes, for clusters.

use std::ops::Range;

use super::codes::exact_integers;
use super::{Codes, Column, Expr, Label, Numbers};
use crate::kernel::inspect::mix;
use crate::kernel::padded;

/// Reads [`Label::key`] of each row without coding the column, which may have millions of labels.
pub enum Keys<'a> {
    Labels(&'a Codes, Vec<u64>),
    Integers(&'a Numbers),
    Reals(&'a Expr, &'a [Column]),
}

impl<'a> Keys<'a> {
    pub(super) fn new(expr: &'a Expr, columns: &'a [Column]) -> Self {
        match (expr.column().map(|j| &columns[j]), exact_integers(expr, columns)) {
            (Some(Column::Labels(codes)), _) => {
                Self::Labels(codes, std::iter::once(0).chain(codes.labels.iter().map(Label::key)).collect())
            }
            (_, Some((numbers, _))) => Self::Integers(numbers),
            _ => Self::Reals(expr, columns),
        }
    }

    pub fn read(&self, rows: Range<usize>) -> Vec<u64> {
        match self {
            Self::Labels(codes, keys) => codes.codes[rows].iter().map(|&code| keys[code as usize]).collect(),
            Self::Integers(numbers) => {
                let mut whole = vec![0; rows.len()];
                numbers.read_integers(rows.start, &mut whole);
                numbers.as_strided().into_iter().for_each(|values| values.prefetch(rows.end..rows.end + rows.len()));
                whole.into_iter().map(|x| mix(x as u64)).collect()
            }
            Self::Reals(expr, columns) => {
                let mut real = vec![0.0; padded(rows.len())];
                expr.evaluate(columns, rows.clone(), &mut real);
                real[..rows.len()].iter().map(|&x| Label::number(x).key()).collect()
            }
        }
    }
}
