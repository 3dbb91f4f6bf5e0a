//! Sums of each level's probability and of its slopes under scenarios, by subgroup, with their gradients.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::directions::PredictorDirections;
use super::scorer::LevelScorer;
use crate::Result;
use crate::design::{Adjustment, Block, Directions, Factor, Problem, Scenario};
use crate::family::levels::Family;
use crate::family::probabilities::{Jacobian, Probabilities};
use crate::kernel::Panel;
use crate::kernel::dense::{add_multiple, dot};
use crate::kernel::inspect::all_finite;
use crate::linalg::Sparse;
use crate::linalg::sparse::{CANCELLED, combined};
use crate::pass::averages::{AverageSums, Slope, undetermined_by_column};
use crate::pass::subgroups::{Subgroups, Total};
use crate::pass::{Local, Pass, Plan};
use crate::predictor::Predictor;

/// Each task is a scenario with its summands: the probability for none, and otherwise a slope.
///
/// A summand has a total for each of [`terms`]: the level's value, with its gradient over the base columns in that
/// predictor.
#[derive(Serialize, Deserialize)]
pub struct LevelAverages {
    pub predictor: Arc<Predictor>,
    /// The directions in which the coefficients can move without changing any row of the fit.
    pub aliased: Directions,
    /// The factors whose levels make the subgroups.
    pub by: Vec<Factor>,
    pub tasks: Vec<(Scenario, Vec<Option<Slope>>)>,
}

/// Each level with each predictor that it depends on.
pub fn terms(family: Family) -> impl Iterator<Item = (usize, usize)> {
    (0..family.levels).flat_map(move |level| family.predictors_of(level).map(move |predictor| (level, predictor)))
}

impl LevelAverages {
    fn groups(&self) -> usize {
        self.by.iter().fold(1, |count, factor| count.saturating_mul(factor.levels.len()))
    }

    fn totals(&self, family: Family) -> usize {
        let summands: usize = self.tasks.iter().map(|(_, summands)| summands.len()).sum();
        self.groups().saturating_mul(summands * terms(family).count())
    }

    /// How many numbers the sums hold.
    pub fn sums_len(&self, problem: &Problem) -> Result<usize> {
        let stack = problem.stack()?;
        let each = 2 * stack.base.size() + size_of::<Total>() / size_of::<f64>();
        Ok(self.totals(stack.family).saturating_mul(each))
    }
}

impl Pass for LevelAverages {
    type Sums = AverageSums;

    fn run(&self, problem: &Problem, rows: &Local) -> Result<AverageSums> {
        let scorer = LevelScorer::new(problem, &self.predictor, true, rows.workers)?;
        let family = scorer.stack.family;
        let model = Model {
            aliased: PredictorDirections::new(scorer.stack, &self.aliased),
            undetermined: undetermined_by_column(problem, &self.predictor, &self.aliased),
            is_separated: !self.predictor.limits.separation.is_empty(),
            scorer,
        };
        let mut base = problem.base();
        let factors = &mut Arc::make_mut(&mut base.design).factors;
        let by: Vec<usize> = (factors.len()..).take(self.by.len()).collect();
        factors.extend(self.by.iter().cloned());

        let size = base.design.size();
        let total = Total { gradient: vec![0.0; size], centred: vec![0.0; size], ..Total::default() };
        let zero = || {
            let totals = vec![total.clone(); self.totals(family)];
            Ok(AverageSums { rows: 0, trials: vec![0.0; self.groups()], totals })
        };
        let cycles = (self.totals(family) / self.groups().max(1)) as f64 * rows.cycles(&base).0;
        let plan = Plan { cycles, sums: self.sums_len(problem)?, ..Plan::default() };
        rows.fold(&base, plan, zero, |block, [scratch, ..], sums| {
            let groups = Subgroups::new(block, &by);
            sums.rows += block.len;
            groups.add_trials(&mut sums.trials);
            let own_aliasing = model.aliased.moved_rows(block, |_| true).into_iter().collect();
            let mut totals = sums.totals.chunks_mut(terms(family).count() * groups.count());
            for (scenario, summands) in &self.tasks {
                block.under(scenario, |block, adjustment| {
                    let probabilities = model.probabilities(block, &adjustment, &own_aliasing)?;
                    let jacobian = probabilities.differentiate();
                    let mut adder = Adder { model: &model, block, groups: &groups, adjustment, scratch };
                    for (summand, totals) in summands.iter().zip(&mut totals) {
                        adder.count_certain(&probabilities, &jacobian, totals);
                        match summand {
                            None => adder.add_probabilities(&probabilities, &jacobian, totals),
                            Some(slope) => adder.add_slope(slope, &jacobian, totals)?,
                        }
                    }
                    Ok(())
                })?;
            }
            Ok(())
        })
    }
}

struct Model<'a> {
    scorer: LevelScorer<'a>,
    aliased: PredictorDirections,
    /// For each stacked column, its entries in the aliased directions and in those of separation.
    undetermined: Vec<Sparse>,
    is_separated: bool,
}

impl Model<'_> {
    /// NaN in a row that the scenario takes along an aliased direction, where the prediction would depend on which of
    /// the aliased columns the fit left out. `own` has the rows' products with those directions as they were.
    fn probabilities(
        &self,
        block: &Block,
        change: &Adjustment,
        own: &BTreeMap<usize, Sparse>,
    ) -> Result<Probabilities> {
        let scorer = &self.scorer;
        let mut predictors = scorer.finite_predictors(block)?;
        scorer.add_offset(&change.offset, &mut predictors);
        for (column, changes) in &change.sparse {
            for (predictor, coefficients) in scorer.coefficients.iter().enumerate() {
                let is_determined = self.undetermined[scorer.stack.entry(predictor, *column).0].is_empty();
                let coefficient = if is_determined { coefficients[*column] } else { f64::NAN };
                add_multiple(predictors.column_mut(predictor), coefficient, changes);
            }
        }
        for &i in &change.undefined {
            scorer.undefine(i, &mut predictors);
        }
        for (i, products) in self.aliased.moved_rows(block, |_| true) {
            if products.iter().any(|(part, product)| own.get(&i).is_none_or(|own| own.get(part) != product)) {
                scorer.undefine(i, &mut predictors);
            }
        }
        scorer.probabilities(block, predictors)
    }
}

/// The derivatives of some base columns in one variable, each with a column that [`Slope::columns`] names.
type Derivatives = Vec<(usize, Vec<f64>)>;

/// A block under one scenario.
struct Adder<'a, 'b> {
    model: &'a Model<'a>,
    block: &'a Block<'b>,
    groups: &'a Subgroups,
    adjustment: Adjustment,
    scratch: &'a mut [f64],
}

impl Adder<'_, '_> {
    fn family(&self) -> Family {
        self.model.scorer.stack.family
    }

    /// Counts the trials in which separation rules a level out, or all the others.
    fn count_certain(&self, probabilities: &Probabilities, jacobian: &Jacobian, totals: &mut [Total]) {
        if !self.model.is_separated {
            return;
        }
        for ((level, _), totals) in terms(self.family()).zip(totals.chunks_mut(self.groups.count())) {
            let complement = jacobian.complement(level);
            for (i, &group) in self.groups.of_row.iter().enumerate() {
                if probabilities.values.column(level)[i] == 0.0 {
                    totals[group].non_finite.failures += self.groups.trials[i];
                } else if complement[i] == 0.0 {
                    totals[group].non_finite.successes += self.groups.trials[i];
                }
            }
        }
    }

    fn add_probabilities(&mut self, probabilities: &Probabilities, jacobian: &Jacobian, totals: &mut [Total]) {
        for ((level, predictor), totals) in terms(self.family()).zip(totals.chunks_mut(self.groups.count())) {
            self.add(probabilities.values.column(level).to_vec(), jacobian.derivative(level, predictor), totals);
        }
    }

    /// Adds values, and their derivatives in one predictor. A row with NaN is counted, and spoils no other subgroup.
    fn add(&mut self, mut values: Vec<f64>, mut derivatives: Vec<f64>, totals: &mut [Total]) {
        let groups = self.groups;
        if !all_finite(&values) || !all_finite(&derivatives) {
            for (i, (value, derivative)) in values.iter_mut().zip(&mut derivatives).enumerate() {
                if !(*value + *derivative).is_finite() {
                    *value = 0.0;
                    *derivative = 0.0;
                    if let Some(&group) = groups.of_row.get(i) {
                        totals[group].non_finite.unidentified += groups.trials[i];
                    }
                }
            }
        }
        groups.add(self.block, &values, &derivatives, self.scratch, totals);
        for (column, changes) in &self.adjustment.sparse {
            for (i, &group) in groups.of_row.iter().enumerate() {
                totals[group].add_entry(self.block, *column, groups.trials[i] * derivatives[i] * changes[i]);
            }
        }
    }

    /// With `d` the derivative of the row, predictor `j` moves at the rate `d'b_j`. So besides its part through the
    /// predictors, the gradient of a level's slope has the part `d dp / dt_j`.
    fn add_slope(&mut self, slope: &Slope, jacobian: &Jacobian, totals: &mut [Total]) -> Result<()> {
        let (rates, derivatives) = self.rates(slope, jacobian)?;
        let slopes = jacobian.slopes(&rates);
        for ((level, predictor), totals) in terms(self.family()).zip(totals.chunks_mut(self.groups.count())) {
            self.add(slopes.value(level), slopes.derivative(level, predictor), totals);
            let rows = jacobian.derivative(level, predictor).into_iter().zip(&self.groups.trials);
            let weighted: Vec<f64> =
                rows.map(|(rise, trials)| if rise.is_nan() { 0.0 } else { rise * trials }).collect();
            for (first, derivative) in &derivatives {
                if let [total] = totals
                    && self.block.problem().design.block_of(*first).is_none()
                {
                    total.centred[*first] += dot(&weighted, derivative);
                    continue;
                }
                let column = self.columns(*first);
                for (i, &group) in self.groups.of_row.iter().enumerate() {
                    totals[group].centred[column(i)] += weighted[i] * derivative[i];
                }
            }
        }
        Ok(())
    }

    /// Each row's column, for one that may stand for its categorical block.
    fn columns(&self, first: usize) -> impl Fn(usize) -> usize {
        let cells = self.block.problem().design.block_of(first).map(|k| &self.block.cells[k].columns);
        move |i| cells.map_or(first, |columns| columns[i] as usize)
    }

    /// How fast each predictor moves with the variable. It is NaN in a row where a derivative is not finite, or where
    /// it takes an aliased or infinite coefficient that matters there.
    fn rates(&self, slope: &Slope, jacobian: &Jacobian) -> Result<(Panel, Derivatives)> {
        let Model { scorer, undetermined, .. } = self.model;
        let block = self.block;
        let mut undefined = Vec::new();
        let mut derivatives = Vec::new();
        for (first, expr) in &slope.columns {
            derivatives.push((*first, block.evaluate_where_defined(expr, &mut undefined)?));
        }
        let mut rates = Panel::new(block.len, scorer.coefficients.len())?;
        if let Some(offset) = &slope.offset {
            scorer.add_offset(&block.evaluate_where_defined(offset, &mut undefined)?, &mut rates);
        }
        let has_undetermined = self.model.is_separated || !self.model.aliased.is_empty();
        for (predictor, coefficients) in scorer.coefficients.iter().enumerate() {
            let mut doubtful: BTreeMap<usize, Vec<(usize, f64)>> = BTreeMap::new();
            for (first, derivative) in &derivatives {
                let column = self.columns(*first);
                for (i, rate) in rates.column_mut(predictor)[..block.len].iter_mut().enumerate() {
                    *rate += derivative[i] * coefficients[column(i)];
                }
                for i in (0..block.len).filter(|_| has_undetermined) {
                    let (stacked, sign) = scorer.stack.entry(predictor, column(i));
                    if !undetermined[stacked].is_empty() {
                        doubtful.entry(i).or_default().push((stacked, sign * derivative[i]));
                    }
                }
            }
            if !doubtful.is_empty() {
                let rise = jacobian.derivative(predictor + 1, predictor);
                for (i, entries) in doubtful {
                    if rise[i] != 0.0 && !combined(&entries.into_iter().collect(), undetermined, CANCELLED).is_empty() {
                        undefined.push(i);
                    }
                }
            }
        }
        for i in undefined {
            scorer.undefine(i, &mut rates);
        }
        Ok((rates, derivatives))
    }
}
