//! The design of a model with several linear predictors, which all read the columns of one *base* design.
//!
//! A stacked design has a column for each coefficient: a copy of the base columns for each multinomial equation, or
//! the thresholds and then one copy for an ordinal model. So the solver, the rank survey and the estimate treat it as
//! any other. Only passes know better: they read blocks of the base design.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{CategoricalBlock, CoefficientIndex, Design, Joints};
use crate::family::levels::{Family, Kind};
use crate::linalg::Sparse;
use crate::table::Expr;
use crate::{Error, Result};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stack {
    pub family: Family,
    pub base: Arc<Design>,
    /// For each column, the base column that it reads. A threshold reads the intercept.
    pub sources: Vec<usize>,
    /// For each column, the predictor that it is in, or none for an ordinal slope, which is in all.
    owners: Vec<Option<usize>>,
    /// For each equation and base column, its column. An ordinal model has one equation, without the intercept.
    columns: Vec<Vec<Option<usize>>>,
    /// The column of each ordinal predictor's threshold, ascending. It is its own, unless [`Design::tied`] gave it the
    /// one before.
    thresholds: Vec<usize>,
}

impl Stack {
    /// The products with the base columns that a row needs.
    pub fn equations(&self) -> usize {
        self.columns.len()
    }

    pub fn column(&self, equation: usize, base_column: usize) -> Option<usize> {
        self.columns[equation][base_column]
    }

    /// The thresholds are the first so many columns.
    pub fn thresholds(&self) -> usize {
        self.thresholds.len()
    }

    /// The column of the threshold above a level.
    pub fn threshold(&self, level: usize) -> usize {
        self.thresholds[level]
    }

    /// The sign with which an equation, and the offset, enter the predictors.
    pub fn sign(&self) -> f64 {
        match self.family.kind {
            Kind::Multinomial => 1.0,
            Kind::Ordinal => -1.0,
        }
    }

    /// The column whose coefficient multiplies a base column in a predictor, and the sign that it has there.
    pub fn entry(&self, predictor: usize, base_column: usize) -> (usize, f64) {
        match self.columns[predictor % self.equations()][base_column] {
            Some(column) => (column, self.sign()),
            None => (self.threshold(predictor), 1.0),
        }
    }

    fn predictors_with(&self, column: usize) -> Range<usize> {
        if column < self.thresholds() {
            let first_from =
                |column: usize| self.thresholds.partition_point(|&threshold_column| threshold_column < column);
            return first_from(column)..first_from(column + 1);
        }
        self.owners[column].map_or(0..self.family.predictors(), |owner| owner..owner + 1)
    }

    /// For each predictor, the coefficients of the base columns.
    pub fn by_predictor(&self, coefficients: &[f64]) -> Vec<Vec<f64>> {
        let in_predictor = |predictor: usize| {
            let entries = (0..self.base.size()).map(|base_column| self.entry(predictor, base_column));
            entries.map(|(column, sign)| sign * coefficients[column]).collect()
        };
        (0..self.family.predictors()).map(in_predictor).collect()
    }

    /// The same for each predictor that a sparse vector bears on.
    pub fn in_predictors(&self, vector: &Sparse) -> Vec<(usize, Sparse)> {
        let mut parts = vec![Vec::new(); self.family.predictors()];
        for (column, value) in vector.iter() {
            let source = self.sources[column];
            for predictor in self.predictors_with(column) {
                parts[predictor].push((source, self.entry(predictor, source).1 * value));
            }
        }
        let parts = parts.into_iter().map(Sparse::from_iter).enumerate();
        parts.filter(|(_, part)| !part.is_empty()).collect()
    }

    /// The columns and weights that stand beside `column` as some base columns and weights stand beside its source.
    pub fn beside(&self, column: usize, base_entries: &[(usize, f64)]) -> Vec<(usize, f64)> {
        let mut entries = Vec::new();
        for predictor in self.predictors_with(column) {
            let (_, source_sign) = self.entry(predictor, self.sources[column]);
            for &(base_column, weight) in base_entries {
                let (other, sign) = self.entry(predictor, base_column);
                entries.push((other, source_sign * sign * weight));
            }
        }
        entries.sort_by_key(|&(other, _)| other);
        entries.dedup_by_key(|&mut (other, _)| other);
        entries
    }

    /// The coefficients that add `amounts[j]` times a base `constant` to predictor `j`.
    pub fn constant(&self, constant: &Sparse, amounts: &[f64]) -> Sparse {
        let in_predictor = |(predictor, amount): (usize, &f64)| {
            let entries = constant.iter().map(|(base_column, x)| (self.entry(predictor, base_column).0, amount * x));
            entries.collect::<Vec<_>>()
        };
        let is_tied = |predictor: usize| self.thresholds.get(predictor).is_some_and(|&column| column != predictor);
        amounts.iter().enumerate().filter(|&(predictor, _)| !is_tied(predictor)).flat_map(in_predictor).collect()
    }

    /// The parts of a vector that lie in one predictor each.
    pub fn split(&self, vector: &Sparse) -> Vec<Sparse> {
        let part = |predictor| vector.iter().filter(|&(column, _)| self.owners[column] == Some(predictor)).collect();
        (0..self.family.predictors()).map(part).collect()
    }

    /// As [`Design::cycles`]. Each pair of equations has an `X'WX` of its own.
    pub(super) fn cycles(&self, entries: f64) -> (f64, f64) {
        /// An exponential and a few sweeps over the panels, for each margin.
        const PER_MARGIN: f64 = 6.0;
        /// The weights of a pair, and their roots.
        const PER_PAIR: f64 = 6.0;
        let (score, gram) = self.base.cycles(entries);
        let equations = self.equations() as f64;
        let pairs = equations * (equations + 1.0) / 2.0;
        // Once a block is in the cache, a further equation costs about a quarter of the first.
        (score * (3.0 + equations) / 4.0 + PER_MARGIN * self.family.margins() as f64, pairs * (gram + PER_PAIR))
    }
}

impl Design {
    /// Stacks `base` for a family. Coefficients go equation by equation; an ordinal model's are the slopes, without
    /// the intercept that `base` must begin with, and then the thresholds.
    pub fn stacked(base: Self, family: Family) -> Result<Self> {
        let is_ordinal = family.kind == Kind::Ordinal;
        if family.levels < 2 {
            return Err(Error::malformed("a response needs two levels"));
        }
        if is_ordinal && !(base.has_intercept() && base.positions[base.constant.start] == Some(CoefficientIndex(0))) {
            return Err(Error::malformed("an ordinal design must begin with the intercept"));
        }
        if !is_ordinal && base.offset.is_some() {
            return Err(Error::malformed("a multinomial model has no offset"));
        }
        let equations = if is_ordinal { 1 } else { family.predictors() };
        let omitted = usize::from(is_ordinal);
        let per_equation = base.columns.len() - omitted;

        let base = Arc::new(base);
        let mut stack = Stack {
            family,
            base: base.clone(),
            sources: Vec::new(),
            owners: Vec::new(),
            columns: vec![vec![None; base.size()]; equations],
            thresholds: if is_ordinal { (0..family.predictors()).collect() } else { Vec::new() },
        };
        let mut positions = Vec::new();
        let mut dense = vec![Expr::Number(1.0); stack.thresholds()];
        for threshold in 0..stack.thresholds() {
            stack.sources.push(base.constant.start);
            stack.owners.push(Some(threshold));
            positions.push(Some(CoefficientIndex(per_equation + threshold)));
        }
        let position = |equation: usize, base_position: CoefficientIndex| {
            CoefficientIndex(equation * per_equation + base_position.0 - omitted)
        };
        let mut append = |equation: usize, source: usize| {
            stack.columns[equation][source] = Some(positions.len());
            stack.sources.push(source);
            stack.owners.push((!is_ordinal).then_some(equation));
            positions.push(base.positions[source].map(|base_position| position(equation, base_position)));
            positions.len() - 1
        };

        for equation in 0..equations {
            for source in (0..base.dense.len()).filter(|&source| !is_ordinal || source != base.constant.start) {
                append(equation, source);
                dense.push(base.dense[source].clone());
            }
        }
        let mut cells = Vec::new();
        for (first, block) in &base.cells {
            for equation in 0..equations {
                let start = append(equation, *first);
                for cell in 1..=block.positions.len() {
                    append(equation, first + cell);
                }
                let positions =
                    block.positions.iter().map(|&base_position| position(equation, base_position)).collect();
                cells.push((start, CategoricalBlock { positions, ..block.clone() }));
            }
        }
        for equation in 0..equations {
            for source in base.size() - base.sparse..base.size() {
                append(equation, source);
            }
        }

        let mut columns = vec![0; positions.len() - cells.len()];
        for (column, position) in positions.iter().enumerate() {
            if let Some(position) = position {
                columns[position.0] = column;
            }
        }
        Ok(Self {
            dense,
            cells,
            joints: Joints::default(),
            sparse: equations * base.sparse,
            positions,
            columns,
            constant: 0..0,
            stack: Some(Arc::new(stack)),
            ..Self::clone(&base)
        })
    }

    /// The design for rows whose levels have these `totals`. The thresholds around an inner ordinal level without rows
    /// would cross, so the lower serves for both. That gives the level no probability, and leaves the upper aliased.
    pub fn tied(mut self: Arc<Self>, totals: &[f64]) -> Arc<Self> {
        let thresholds = self.stack.as_ref().map_or(0, |stack| stack.thresholds());
        for level in (1..thresholds).filter(|&level| totals.get(level) == Some(&0.0)) {
            if let Some(stack) = &mut Arc::make_mut(&mut self).stack {
                Arc::make_mut(stack).thresholds[level] = stack.threshold(level - 1);
            }
        }
        self
    }

    /// The design that rows are read by.
    pub fn base(&self) -> &Self {
        self.stack.as_ref().map_or(self, |stack| &stack.base)
    }

    /// The column of [`Self::base`] that a column reads.
    pub fn source(&self, column: usize) -> usize {
        self.stack.as_ref().map_or(column, |stack| stack.sources[column])
    }

    /// Orders columns for aliasing, where the last gives way. That is term order, but with the thresholds first.
    pub fn precedence(&self, column: usize) -> (bool, Option<CoefficientIndex>) {
        let is_threshold = self.stack.as_ref().is_some_and(|stack| column < stack.thresholds());
        (!is_threshold, self.positions[column])
    }

    /// For each equation, the coefficients that add one to it through [`Self::constant`] of the base design, if any.
    pub fn constants(&self) -> Vec<Sparse> {
        let constant: Sparse = self.base().constant.clone().map(|column| (column, 1.0)).collect();
        match &self.stack {
            _ if constant.is_empty() => Vec::new(),
            None => vec![constant],
            Some(stack) => {
                let all = stack.constant(&constant, &vec![1.0; stack.family.predictors()]);
                if stack.thresholds() > 0 { vec![all] } else { stack.split(&all) }
            }
        }
    }
}
