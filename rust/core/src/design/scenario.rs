//! A block's rows as they would be if some variables had other values.

use serde::{Deserialize, Serialize};

use super::{Block, Design};
use crate::kernel::inspect::all_finite;
use crate::kernel::padded;
use crate::table::{Column, Expr};
use crate::{Error, Result};

/// The level that a factor takes in a scenario.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    /// The same in every row, counted from the baseline.
    Fixed(u32),
    /// The one whose label is each row's value of this expression.
    Computed(Expr),
}

/// The parts of the design that differ from the rows' own. The default leaves the rows as they are.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Scenario {
    /// Columns with their new values. Any column of a categorical block stands for the number that multiplies it.
    pub numbers: Vec<(usize, Expr)>,
    /// Factors with their new levels.
    pub levels: Vec<(usize, Level)>,
    pub offset: Option<Expr>,
}

/// What a scenario does that a block cannot hold.
#[derive(Default)]
pub struct Adjustment {
    /// Rows in which a transform has no value, or a factor takes a level that the design lacks.
    pub undefined: Vec<usize>,
    /// Each row's change in the offset, if the scenario has one.
    pub offset: Vec<f64>,
    /// Columns of the sparse matrix, with each row's change in them.
    pub sparse: Vec<(usize, Vec<f64>)>,
}

impl Design {
    pub fn is_sparse(&self, column: usize) -> bool {
        column >= self.dense.len() && self.sparse > 0
    }
}

impl Block<'_> {
    /// Runs `job` on the rows under `scenario`, and then puts them back as they were.
    pub fn under<T>(&mut self, scenario: &Scenario, job: impl FnOnce(&Self, Adjustment) -> Result<T>) -> Result<T> {
        let design = &self.problem().design;
        let mut adjustment = Adjustment::default();
        let mut original_numbers = Vec::new();
        for (column, expr) in &scenario.numbers {
            let mut values = self.evaluate_where_defined(expr, &mut adjustment.undefined)?;
            if design.is_sparse(*column) {
                self.subtract_sparse(*column, &mut values);
                adjustment.sparse.push((*column, values));
            } else {
                // No product will read the row's own value, which a screen may have left for the pass to check.
                if *column < design.dense.len() && !all_finite(self.dense.raw(*column)) {
                    self.check()?;
                }
                original_numbers.push((*column, self.replace_numbers(*column, &values)));
            }
        }
        let mut original_levels = Vec::new();
        for (factor, level) in &scenario.levels {
            let levels = self.levels_of(*factor, level, &mut adjustment.undefined)?;
            original_levels.push((*factor, std::mem::replace(&mut self.levels[*factor], levels)));
        }
        if let Some(expr) = &scenario.offset {
            adjustment.offset = self.evaluate_where_defined(expr, &mut adjustment.undefined)?;
            for (new, original) in adjustment.offset.iter_mut().zip(self.offset().unwrap_or_default()) {
                *new -= original;
            }
        }
        if original_numbers.is_empty() && original_levels.is_empty() {
            return job(self, adjustment);
        }
        self.derive();
        let result = job(self, adjustment);
        for (column, values) in original_numbers {
            self.replace_numbers(column, &values);
        }
        for (factor, levels) in original_levels {
            self.levels[factor] = levels;
        }
        self.derive();
        result
    }

    /// Whether the frame's column holds numbers, and not labels.
    pub fn holds_numbers(&self, column: usize) -> bool {
        matches!(self.reader.frame.columns[column], Column::Numbers(_))
    }

    /// The padded values of `expr`. A row in which it is not finite gets zero, and is added to `undefined`.
    pub fn evaluate_where_defined(&self, expr: &Expr, undefined: &mut Vec<usize>) -> Result<Vec<f64>> {
        let mut values = vec![0.0; padded(self.span.len())];
        match self.evaluate(expr, &mut values) {
            Err(Error::NotFinite { .. }) => {
                for (i, x) in values.iter_mut().enumerate().filter(|(_, x)| !x.is_finite()) {
                    *x = 0.0;
                    undefined.push(i);
                }
            }
            other => other?,
        }
        values.truncate(padded(self.len));
        Ok(values)
    }

    /// Puts `values` in a dense column or a categorical block, and returns those that were there.
    fn replace_numbers(&mut self, column: usize, values: &[f64]) -> Vec<f64> {
        let problem = self.problem();
        let Some(k) = problem.design.block_of(column) else {
            let previous = self.dense.raw(column).to_vec();
            self.dense.lend(column, &[]);
            self.dense.panel.column_mut(column).copy_from_slice(values);
            return previous;
        };
        let centre = problem.basis.centre[problem.design.cells[k].0];
        let cells = &mut self.cells[k];
        let previous = cells.raw[..values.len()].to_vec();
        cells.raw[..values.len()].copy_from_slice(values);
        for (centred, raw) in cells.centred.iter_mut().zip(values) {
            *centred = raw - centre;
        }
        previous
    }

    fn subtract_sparse(&self, column: usize, values: &mut [f64]) {
        let index = (column - self.dense.width()) as u32;
        for (value, (indices, entries)) in values.iter_mut().zip(self.sparse.rows()) {
            if let Ok(place) = indices.binary_search(&index) {
                *value -= entries[place];
            }
        }
    }

    fn levels_of(&self, factor: usize, level: &Level, undefined: &mut Vec<usize>) -> Result<Vec<u32>> {
        let values = match level {
            Level::Fixed(level) => return Ok(vec![*level; self.len]),
            Level::Computed(expr) => self.evaluate_where_defined(expr, undefined)?,
        };
        let labels = &self.problem().design.factors[factor].levels;
        let mut levels = vec![0; self.len];
        for (i, level) in levels.iter_mut().enumerate() {
            match labels.iter().position(|label| label.as_number() == values[i]) {
                Some(found) => *level = found as u32,
                None => undefined.push(i),
            }
        }
        Ok(levels)
    }
}
