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

    /// A number for each row that tells its label from the others: a code or an integer as it is, and otherwise its key.
    pub fn ids(&self, rows: Range<usize>) -> Vec<u64> {
        match self {
            Self::Labels(codes, _) => codes.codes[rows].iter().map(|&code| code.into()).collect(),
            Self::Integers(numbers) => {
                let mut whole = vec![0; rows.len()];
                numbers.read_integers(rows.start, &mut whole);
                numbers.as_strided().into_iter().for_each(|values| values.prefetch(rows.end..rows.end + rows.len()));
                whole.into_iter().map(|x| x as u64).collect()
            }
            Self::Reals(expr, columns) => {
                let mut real = vec![0.0; padded(rows.len())];
                expr.evaluate(columns, rows.clone(), &mut real);
                real[..rows.len()].iter().map(|&x| Label::number(x).key()).collect()
            }
        }
    }

    #[inline]
    pub fn key(&self, id: u64) -> u64 {
        match self {
            Self::Labels(_, keys) => keys[id as usize],
            Self::Integers(_) => mix(id),
            Self::Reals(..) => id,
        }
    }

    pub fn read(&self, rows: Range<usize>) -> Vec<u64> {
        self.ids(rows).into_iter().map(|id| self.key(id)).collect()
    }
}
