//! The levels of a factor that may have millions. Rows find theirs by [`Keys`], so the column is never coded.

use std::ops::Range;
use std::sync::OnceLock;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::numbers::integer_label;
use super::{Expr, Frame, Keys, Label};
use crate::kernel::padded;
use crate::{Error, Result};

/// In place of a level: the row's labels are not among the factor's.
pub const NO_LEVEL: u32 = u32::MAX;
/// Integer ids mostly count from about zero, or are years. A table of them pays if there are so many rows for each.
const MIN_SMALL_IDS: usize = 1 << 12;
const ROWS_PER_SMALL_ID: usize = 4;

/// A factor whose levels are combinations of one or more variables.
#[derive(Debug, Serialize, Deserialize)]
pub struct LevelIndex {
    pub variables: Vec<Expr>,
    /// The key of each level.
    keys: Vec<u64>,
    /// The inverse of `keys`, made on first use.
    #[serde(skip)]
    levels: OnceLock<HashMap<u64, u32>>,
}

impl PartialEq for LevelIndex {
    fn eq(&self, other: &Self) -> bool {
        self.variables == other.variables && self.keys == other.keys
    }
}

impl LevelIndex {
    /// `labels` holds each level's label in each variable, one level after another.
    pub fn new(variables: Vec<Expr>, labels: &[Label]) -> Self {
        let key = |level_labels: &[Label]| match level_labels {
            [label] => label.key(),
            _ => level_labels.iter().fold(0, |key, label| Keys::combine(key, label.key())),
        };
        Self { keys: labels.chunks(variables.len()).map(key).collect(), variables, levels: OnceLock::new() }
    }

    pub fn count(&self) -> usize {
        self.keys.len()
    }

    pub fn finder<'a>(&'a self, frame: &'a Frame) -> LevelFinder<'a> {
        let levels = self.levels.get_or_init(|| self.keys.iter().copied().zip(0..).collect());
        let mut finder = LevelFinder { keys: frame.combined_keys(&self.variables), levels, by_id: Vec::new() };
        let small_ids = match &finder.keys {
            Keys::Labels(_, keys) => keys.len(),
            Keys::Integers(_) => (2 * self.count()).max(MIN_SMALL_IDS).min(frame.rows / ROWS_PER_SMALL_ID),
            Keys::Reals(..) | Keys::Combinations(_) => 0,
        };
        finder.by_id = (0..small_ids as u64).map(|id| finder.look_up(id)).collect();
        finder
    }
}

/// Finds the levels of one frame's rows.
pub struct LevelFinder<'a> {
    pub keys: Keys<'a>,
    levels: &'a HashMap<u64, u32>,
    /// The level of each small id, which then needs no hashing.
    by_id: Vec<u32>,
}

impl LevelFinder<'_> {
    #[inline]
    fn look_up(&self, id: u64) -> u32 {
        self.levels.get(&self.keys.key(id)).copied().unwrap_or(NO_LEVEL)
    }

    /// The level of each of the `rows`, or [`NO_LEVEL`].
    #[inline]
    pub fn find(&self, rows: Range<usize>) -> impl Iterator<Item = u32> {
        self.keys
            .ids(rows)
            .into_iter()
            .map(|id| self.by_id.get(id as usize).copied().unwrap_or_else(|| self.look_up(id)))
    }
}

impl Frame {
    /// The keys of the combinations of some variables.
    pub fn combined_keys<'a>(&'a self, variables: &'a [Expr]) -> Keys<'a> {
        Keys::combined(variables.iter().map(|variable| self.keys(variable)).collect())
    }

    /// Fails if a used row among `rows` has a value that cannot serve as a label.
    pub fn check_keys(&self, keys: &Keys, rows: Range<usize>) -> Result<()> {
        for expr in keys.reals() {
            let mut values = vec![0.0; padded(rows.len())];
            expr.evaluate(&self.columns, rows.clone(), &mut values);
            for (row, &x) in rows.clone().zip(&values).filter(|&(row, _)| self.mask.keeps(row)) {
                if !x.is_finite() {
                    return Err(Error::NotFinite { expr: expr.clone(), row });
                }
                if let Some(column) = expr.column() {
                    self.columns[column].require_distinct(&[x])?;
                }
            }
        }
        Ok(())
    }
}

impl Keys<'_> {
    /// Appends the label that a used `row` has in each variable.
    pub fn push_labels(&self, row: usize, labels: &mut Vec<Label>) {
        match self {
            Self::Labels(codes, _) => labels.push(codes.labels[codes.codes[row] as usize - 1].clone()),
            Self::Integers(numbers) => {
                let mut whole = [0];
                numbers.read_integers(row, &mut whole);
                labels.extend(numbers.integers().map(|scalar| integer_label(whole[0], scalar)));
            }
            Self::Reals(expr, columns) => {
                let mut real = vec![0.0; padded(1)];
                expr.evaluate(columns, row..row + 1, &mut real);
                labels.push(Label::number(real[0]));
            }
            Self::Combinations(variables) => {
                for variable in variables {
                    variable.push_labels(row, labels);
                }
            }
        }
    }
}
