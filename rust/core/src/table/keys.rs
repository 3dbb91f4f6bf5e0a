//! Labels as hashes, for clusters.

use std::ops::Range;

use foldhash::HashMap;

use super::codes::exact_integers;
use super::{Codes, Column, Expr, Label, Numbers};
use crate::kernel::inspect::mix;
use crate::kernel::padded;

/// The rows that [`Keys::spread`] looks at. Among them, keys recur unless there are about a million.
const MAX_LOOKS: usize = 1024;
/// Looking at more of a small frame would cost a real part of a pass over it.
const MIN_ROWS_PER_LOOK: usize = 32;

/// Estimates of how a frame's rows fall into clusters.
pub struct Spread {
    pub clusters: f64,
    /// The stretches of rows with one key.
    pub runs: f64,
}

/// Reads [`Label::key`] of each row without coding the column, which may have millions of labels.
pub enum Keys<'a> {
    Labels(&'a Codes, Vec<u64>),
    Integers(&'a Numbers),
    Reals(&'a Expr, &'a [Column]),
    Combinations(Vec<Keys<'a>>),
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

    /// The keys of the combinations of one or more variables.
    pub fn combined(mut variables: Vec<Self>) -> Self {
        if variables.len() == 1 { variables.remove(0) } else { Self::Combinations(variables) }
    }

    /// The key of a combination, from that of its earlier variables, which starts at zero, and that of the next.
    #[inline]
    pub(super) fn combine(earlier: u64, next: u64) -> u64 {
        mix(earlier.wrapping_add(next))
    }

    /// The variables that are read as floats, whose values need checking.
    pub fn reals(&self) -> Vec<&'a Expr> {
        match self {
            Self::Reals(expr, _) => vec![expr],
            Self::Combinations(variables) => variables.iter().flat_map(Self::reals).collect(),
            _ => Vec::new(),
        }
    }

    /// From pairs of neighbours all over the `rows`. The clusters are counted by Chao's (1984) estimator.
    pub fn spread(&self, rows: usize) -> Spread {
        let looks = (rows / MIN_ROWS_PER_LOOK).min(MAX_LOOKS);
        if looks == 0 {
            return Spread { clusters: rows as f64, runs: rows as f64 };
        }
        let mut counts: HashMap<u64, usize> = HashMap::default();
        let mut changes = 0;
        for look in 0..looks {
            let row = mix(look as u64) as usize % (rows - 1);
            let pair = self.ids(row..row + 2);
            *counts.entry(pair[0]).or_default() += 1;
            changes += usize::from(pair[0] != pair[1]);
        }
        let seen = |times: usize| counts.values().filter(|&&count| count == times).count() as f64;
        let unseen = seen(1) * (seen(1) - 1.0) / (2.0 * (seen(2) + 1.0));
        Spread {
            clusters: (counts.len() as f64 + unseen).min(rows as f64),
            runs: (rows * changes) as f64 / looks as f64,
        }
    }

    /// A number for each row that tells its label from the others: a code or an integer as it is, or else its key.
    pub fn ids(&self, rows: Range<usize>) -> Vec<u64> {
        match self {
            Self::Labels(codes, _) => codes.codes[rows].iter().map(|&code| code.into()).collect(),
            Self::Integers(numbers) => {
                let mut whole = vec![0; rows.len()];
                numbers.read_integers(rows.start, &mut whole);
                if let Some(values) = numbers.as_strided() {
                    values.prefetch(rows.end..rows.end + rows.len());
                }
                whole.into_iter().map(|x| x as u64).collect()
            }
            Self::Reals(expr, columns) => {
                let mut real = vec![0.0; padded(rows.len())];
                expr.evaluate(columns, rows.clone(), &mut real);
                real[..rows.len()].iter().map(|&x| Label::number(x).key()).collect()
            }
            Self::Combinations(variables) => {
                let mut keys = vec![0_u64; rows.len()];
                for variable in variables {
                    for (key, variable_key) in keys.iter_mut().zip(variable.read(rows.clone())) {
                        *key = Self::combine(*key, variable_key);
                    }
                }
                keys
            }
        }
    }

    #[inline]
    pub fn key(&self, id: u64) -> u64 {
        match self {
            Self::Labels(_, keys) => keys[id as usize],
            Self::Integers(_) => mix(id),
            Self::Reals(..) | Self::Combinations(_) => id,
        }
    }

    pub fn read(&self, rows: Range<usize>) -> Vec<u64> {
        self.ids(rows).into_iter().map(|id| self.key(id)).collect()
    }
}
