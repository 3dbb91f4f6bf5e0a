//! Sums of each level's probability and of its slopes under scenarios, by subgroup, with their gradients.

use std::borrow::Cow;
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
use crate::pass::subgroups::{Room, Subgroups, Total, Totals};
use crate::pass::{Local, Pass, Plan};
use crate::predictor::Predictor;

/// What is summed for each level under one scenario.
#[derive(Serialize, Deserialize)]
pub enum Summands {
    /// The probability, with each of these in turn added to the predictors.
    Probabilities(Vec<Vec<f64>>),
    Slopes(Vec<Slope>),
}

impl Summands {
    pub fn count(&self) -> usize {
        match self {
            Self::Probabilities(shifts) => shifts.len(),
            Self::Slopes(slopes) => slopes.len(),
        }
    }
}

/// Each task is a scenario with its summands.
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
    pub tasks: Vec<(Scenario, Summands)>,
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
        let summands: usize = self.tasks.iter().map(|(_, summands)| summands.count()).sum();
        self.groups().saturating_mul(summands * terms(family).count())
    }

    /// How many numbers the sums hold.
    pub fn sums_len(&self, problem: &Problem) -> Result<usize> {
        let stack = problem.stack()?;
        let of_task = |(_, summands): &(Scenario, Summands)| {
            let vectors = if let Summands::Slopes(_) = summands { 2 } else { 1 };
            summands.count() * (vectors * stack.base.size() + size_of::<Total>() / size_of::<f64>())
        };
        let of_term: usize = self.tasks.iter().map(of_task).sum();
        Ok(self.groups().saturating_mul(of_term * terms(stack.family).count()))
    }

    /// For a base design with `size` columns.
    fn zero(&self, family: Family, size: usize) -> AverageSums {
        let mut totals = Vec::new();
        for (_, summands) in &self.tasks {
            let centred = if let Summands::Slopes(_) = summands { vec![0.0; size] } else { Vec::new() };
            let total = Total { gradient: vec![0.0; size], centred, ..Total::default() };
            totals.resize(totals.len() + summands.count() * terms(family).count() * self.groups(), total);
        }
        AverageSums { rows: 0, trials: vec![0.0; self.groups()], totals, room: Room::default() }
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

        let zero = || Ok(self.zero(family, base.design.size()));
        let cycles = (self.totals(family) / self.groups().max(1)) as f64 * rows.cycles(&base).0;
        let plan = Plan { cycles, sums: self.sums_len(problem)?, ..Plan::default() };
        rows.fold(&base, plan, zero, |block, _, sums| {
            let groups = Subgroups::new(block, &by);
            sums.rows += block.len;
            groups.add_trials(&mut sums.trials);
            let original_aliasing = model.aliased.moved_rows(block, |_| true).into_iter().collect();
            let mut first = 0;
            for (scenario, summands) in &self.tasks {
                let totals = &mut sums.totals[first..][..summands.count() * terms(family).count() * groups.count()];
                first += totals.len();
                block.under(scenario, |block, adjustment| {
                    let predictors = model.predictors(block, &adjustment, &original_aliasing)?;
                    let totals = Totals::new(block, &groups, totals, &mut sums.room)?;
                    Adder { model: &model, block, groups: &groups, adjustment, totals }
                        .add_summands(summands, predictors)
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
    /// [`LevelScorer::with_limits`] under a scenario.
    ///
    /// NaN in a row that the scenario takes along an aliased direction, where the prediction would depend on which of
    /// the aliased columns the fit left out. `original` has the rows' products with those directions as they were.
    fn predictors(&self, block: &Block, change: &Adjustment, original: &BTreeMap<usize, Sparse>) -> Result<Panel> {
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
            if products.iter().any(|(part, product)| original.get(&i).is_none_or(|before| before.get(part) != product))
            {
                scorer.undefine(i, &mut predictors);
            }
        }
        scorer.with_limits(block, predictors)
    }
}

/// The derivatives of some base columns in one variable, each with a column that [`Slope::columns`] names.
type Derivatives = Vec<(usize, Vec<f64>)>;

/// Each row's column, for one that may stand for its categorical block.
fn columns<'a>(block: &'a Block, first: usize) -> impl Fn(usize) -> usize + 'a {
    let cells = block.problem().design.block_of(first).map(|k| &block.cells[k].columns);
    move |i| cells.map_or(first, |columns| columns[i] as usize)
}

/// A block under one scenario.
struct Adder<'a, 'b> {
    model: &'a Model<'a>,
    block: &'a Block<'b>,
    groups: &'a Subgroups,
    adjustment: Adjustment,
    totals: Totals<'a, 'b>,
}

impl Adder<'_, '_> {
    fn family(&self) -> Family {
        self.model.scorer.stack.family
    }

    fn add_summands(mut self, summands: &Summands, predictors: Panel) -> Result<()> {
        let scorer = &self.model.scorer;
        let first_terms = (0..).step_by(terms(self.family()).count());
        match summands {
            Summands::Probabilities(shifts) => {
                for (first, shifts) in first_terms.zip(shifts) {
                    let probabilities = scorer.shifted_probabilities(self.block, &predictors, shifts)?;
                    let jacobian = probabilities.differentiate();
                    self.count_certain(first, &probabilities, &jacobian);
                    self.add_probabilities(first, &probabilities, &jacobian);
                }
            }
            Summands::Slopes(slopes) => {
                let probabilities = scorer.linked(self.block, predictors)?;
                let jacobian = probabilities.differentiate();
                for (first, slope) in first_terms.zip(slopes) {
                    self.count_certain(first, &probabilities, &jacobian);
                    self.add_slope(first, slope, &jacobian)?;
                }
            }
        }
        self.totals.finish();
        Ok(())
    }

    /// Counts the trials in which separation rules a level out, or all the others. `first` is the summand's first term.
    fn count_certain(&mut self, first: usize, probabilities: &Probabilities, jacobian: &Jacobian) {
        if !self.model.is_separated {
            return;
        }
        let groups = self.groups;
        // Only a level's last term is read.
        let last_terms: BTreeMap<usize, usize> = terms(self.family()).map(|(level, _)| level).zip(first..).collect();
        for (level, term) in last_terms {
            let totals = self.totals.of(term);
            let rows = probabilities.values.column(level).iter().zip(jacobian.complement(level));
            for ((&probability, complement), (&group, trials)) in rows.zip(groups.of_row.iter().zip(&groups.trials)) {
                if probability == 0.0 {
                    totals[group].non_finite.failures += trials;
                } else if complement == 0.0 {
                    totals[group].non_finite.successes += trials;
                }
            }
        }
    }

    fn add_probabilities(&mut self, first: usize, probabilities: &Probabilities, jacobian: &Jacobian) {
        for (term, (level, predictor)) in (first..).zip(terms(self.family())) {
            self.add(term, probabilities.values.column(level), jacobian.derivative(level, predictor));
        }
    }

    /// Adds values, and their derivatives in one predictor. A row with NaN is counted, and spoils no other subgroup.
    fn add(&mut self, term: usize, values: &[f64], mut derivatives: Vec<f64>) {
        let groups = self.groups;
        let mut values = Cow::Borrowed(values);
        if !all_finite(&values) || !all_finite(&derivatives) {
            let totals = self.totals.of(term);
            for (i, (value, derivative)) in values.to_mut().iter_mut().zip(&mut derivatives).enumerate() {
                if !(*value + *derivative).is_finite() {
                    *value = 0.0;
                    *derivative = 0.0;
                    if let Some(&group) = groups.of_row.get(i) {
                        totals[group].non_finite.unidentified += groups.trials[i];
                    }
                }
            }
        }
        self.totals.add(term, &values, &derivatives, &self.adjustment.sparse);
    }

    /// With `d` the derivative of the row, predictor `j` moves at the rate `d'b_j`. So besides its part through the
    /// predictors, the gradient of a level's slope has the part `d dp / dt_j`.
    fn add_slope(&mut self, first_term: usize, slope: &Slope, jacobian: &Jacobian) -> Result<()> {
        let (rates, derivatives) = self.rates(slope, jacobian)?;
        let slopes = jacobian.slopes(&rates);
        for (term, (level, predictor)) in (first_term..).zip(terms(self.family())) {
            self.add(term, &slopes.value(level), slopes.derivative(level, predictor));
            let totals = self.totals.of(term);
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
                let column = columns(self.block, *first);
                for (i, &group) in self.groups.of_row.iter().enumerate() {
                    totals[group].centred[column(i)] += weighted[i] * derivative[i];
                }
            }
        }
        Ok(())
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
                let column = columns(block, *first);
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
