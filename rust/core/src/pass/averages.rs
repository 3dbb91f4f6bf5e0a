//! Sums of predictions and of their slopes under scenarios, by subgroup, each with its gradient in the coefficients.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::subgroups::{Room, Subgroups, Total, Totals};
use super::{Local, Pass, Plan};
use crate::Result;
use crate::design::{Adjustment, Block, Combination, Directions, Problem, Projector, Scenario};
use crate::kernel::dense::add_multiple;
use crate::kernel::inspect::all_finite;
use crate::kernel::link::{density_and_slope, probability_and_density};
use crate::kernel::weighing::add_constant;
use crate::kernel::{Prefetcher, padded};
use crate::linalg::Sparse;
use crate::linalg::sparse::{CANCELLED, combined, transposed};
use crate::predictor::{Predictor, Scorer};
use crate::table::Expr;
use crate::workers::Merge;

/// The derivatives of the design in one variable.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Slope {
    /// Any column of a categorical block stands for the number that multiplies it.
    pub columns: Vec<(usize, Expr)>,
    pub offset: Option<Expr>,
}

/// What is summed under one scenario.
#[derive(Serialize, Deserialize)]
pub enum Summands {
    /// The probability, with each of these added to the linear predictor in turn.
    Probabilities(Vec<f64>),
    /// The linear predictor of the finite coefficients.
    LinearPredictor,
    /// The density, which serves every variable that enters linearly, and then the probability's derivative along each.
    Slopes(Vec<Slope>),
    /// For each column of the sparse matrix and value, ascending by column: the probability with the column set to the
    /// value, less that with the value added to it. Only rows with an entry in the column differ.
    SparseCorrections(Vec<(usize, f64)>),
}

impl Summands {
    pub fn count(&self) -> usize {
        match self {
            Self::Probabilities(shifts) => shifts.len(),
            Self::LinearPredictor => 1,
            Self::Slopes(slopes) => 1 + slopes.len(),
            Self::SparseCorrections(settings) => settings.len(),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Averages {
    pub predictor: Arc<Predictor>,
    /// The directions in which the coefficients can move without changing any row of the fit.
    pub aliased: Directions,
    /// The factors whose levels make the subgroups.
    pub by: Vec<usize>,
    pub tasks: Vec<(Scenario, Summands)>,
}

#[derive(Serialize, Deserialize)]
pub struct AverageSums {
    pub rows: usize,
    /// Of each subgroup.
    pub trials: Vec<f64>,
    /// For each summand of each task in turn, a total for each subgroup.
    pub totals: Vec<Total>,
    #[serde(skip)]
    pub room: Room,
}

impl Merge for AverageSums {
    fn merge(&mut self, other: Self) {
        self.rows += other.rows;
        self.trials.merge(other.trials);
        for (total, other) in self.totals.iter_mut().zip(other.totals) {
            total.merge(other);
        }
    }
}

/// For each column, its entries in the aliased directions and then in those of separation.
pub fn undetermined_by_column(problem: &Problem, predictor: &Predictor, aliased: &Directions) -> Vec<Sparse> {
    transposed(aliased.vectors.iter().chain(&predictor.limits.separation.vectors).cloned(), problem.design.size())
}

impl Averages {
    pub fn groups(&self, problem: &Problem) -> usize {
        self.by.iter().fold(1, |count, &factor| count.saturating_mul(problem.design.factors[factor].levels.len()))
    }

    /// How many numbers the sums hold.
    pub fn sums_len(&self, problem: &Problem) -> usize {
        let gradient = problem.basis.sums_len(&problem.design) + problem.design.absorbed_levels();
        let each = gradient + size_of::<Total>() / size_of::<f64>();
        self.groups(problem).saturating_mul(self.summands() * each)
    }

    fn summands(&self) -> usize {
        self.tasks.iter().map(|(_, summands)| summands.count()).sum()
    }

    fn zero(&self, problem: &Problem) -> AverageSums {
        let groups = self.groups(problem);
        let plain = Total {
            gradient: vec![0.0; problem.basis.sums_len(&problem.design)],
            by_level: vec![0.0; problem.design.absorbed_levels()],
            ..Total::default()
        };
        let mut totals = Vec::new();
        for (_, summands) in &self.tasks {
            if let Summands::Slopes(slopes) = summands {
                let slope = Total { centred: vec![0.0; problem.design.size()], ..plain.clone() };
                totals.resize(totals.len() + groups, plain.clone());
                totals.resize(totals.len() + groups * slopes.len(), slope);
            } else {
                totals.resize(totals.len() + groups * summands.count(), plain.clone());
            }
        }
        AverageSums { rows: 0, trials: vec![0.0; groups], totals, room: Room::default() }
    }
}

impl Pass for Averages {
    type Sums = AverageSums;

    fn run(&self, problem: &Problem, rows: &Local) -> Result<AverageSums> {
        let evaluator = Evaluator {
            scorer: self.predictor.scorer(problem, true, rows.workers),
            finite: problem.basis.combination(&self.predictor.coefficients),
            centred: problem.basis.working_to_centred(&self.predictor.coefficients),
            aliased: self.aliased.projector(problem.design.size()),
            undetermined: undetermined_by_column(problem, &self.predictor, &self.aliased),
        };
        let (score, gram) = rows.cycles(problem);
        let cost = |(_, summands): &(Scenario, Summands)| match summands {
            Summands::SparseCorrections(_) => gram,
            _ => summands.count() as f64 * score,
        };
        let cycles = (self.tasks.iter().map(cost).sum::<f64>() - score).max(0.0);
        let plan = Plan { cycles, sums: self.sums_len(problem), ..Plan::default() };
        let zero = || Ok(self.zero(problem));
        rows.fold(problem, plan, zero, |block, [eta, values, derivatives, scratch], sums| {
            let groups = Subgroups::new(block, &self.by);
            sums.rows += block.len;
            groups.add_trials(&mut sums.trials);
            let original_aliasing = evaluator.aliasing(block);
            let mut first = 0;
            for (scenario, summands) in &self.tasks {
                let totals = &mut sums.totals[first..][..summands.count() * groups.count()];
                first += totals.len();
                block.under(scenario, |block, adjustment| {
                    if let Summands::LinearPredictor = summands {
                        evaluator.score_finite(block, &adjustment, eta)?;
                    } else {
                        evaluator.score(block, &adjustment, &original_aliasing, eta)?;
                    }
                    // Corrections go with other totals, which count these rows.
                    let counting = if let Summands::SparseCorrections(_) = summands { 0 } else { totals.len() };
                    set_aside_non_finite(&groups, eta, &mut totals[..counting]);
                    let totals = Totals::new(block, &groups, totals, &mut sums.room)?;
                    let adder = Adder { block, groups: &groups, adjustment, eta, values, derivatives, totals };
                    adder.add_summands(summands, &evaluator, scratch)
                })?;
            }
            Ok(())
        })
    }
}

/// The linear predictor of rows under a scenario.
struct Evaluator<'a> {
    scorer: Scorer<'a>,
    finite: Combination,
    centred: Vec<f64>,
    aliased: Projector<'a>,
    undetermined: Vec<Sparse>,
}

impl Evaluator<'_> {
    /// The rows that have a nonzero product with an aliased direction, with those products.
    fn aliasing(&self, block: &Block) -> BTreeMap<usize, Sparse> {
        let mut moved = BTreeMap::new();
        self.aliased.for_each_moved(block, |_| true, |i, products| drop(moved.insert(i, products)));
        moved
    }

    /// NaN in a row that the scenario takes along an aliased direction, where the prediction would depend on which of
    /// the aliased columns the fit left out. `original` is [`Self::aliasing`] of the rows before the scenario.
    fn score(
        &self,
        block: &Block,
        change: &Adjustment,
        original: &BTreeMap<usize, Sparse>,
        eta: &mut [f64],
    ) -> Result<()> {
        self.scorer.score(block, eta)?;
        self.adjust(change, eta);
        for (i, products) in self.aliasing(block) {
            if products.iter().any(|(k, product)| original.get(&i).is_none_or(|before| before.get(k) != product)) {
                eta[i] = f64::NAN;
            }
        }
        Ok(())
    }

    fn score_finite(&self, block: &Block, adjustment: &Adjustment, eta: &mut [f64]) -> Result<()> {
        block.predictor_without_effects(&self.finite, eta)?;
        self.adjust(adjustment, eta);
        Ok(())
    }

    fn adjust(&self, adjustment: &Adjustment, eta: &mut [f64]) {
        if !adjustment.offset.is_empty() {
            add_multiple(eta, 1.0, &adjustment.offset);
        }
        for (column, changes) in &adjustment.sparse {
            let coefficient = if self.undetermined[*column].is_empty() { self.centred[*column] } else { f64::NAN };
            add_multiple(eta, coefficient, changes);
        }
        for &i in &adjustment.undefined {
            eta[i] = f64::NAN;
        }
    }
}

/// Counts the rows that are not finite in every total, and puts zero in place of NaN so that it spreads to no other
/// subgroup.
fn set_aside_non_finite(groups: &Subgroups, eta: &mut [f64], totals: &mut [Total]) {
    if all_finite(eta) {
        return;
    }
    eta[groups.of_row.len()..].fill(0.0);
    for (i, &group) in groups.of_row.iter().enumerate() {
        if eta[i].is_finite() {
            continue;
        }
        for total in totals.iter_mut().skip(group).step_by(groups.count()) {
            total.non_finite.add(eta[i], groups.trials[i]);
        }
        if eta[i].is_nan() {
            eta[i] = 0.0;
        }
    }
}

/// A scored block under one scenario, with room for each row's value and derivative.
struct Adder<'a, 'b> {
    block: &'a Block<'b>,
    groups: &'a Subgroups,
    adjustment: Adjustment,
    eta: &'a [f64],
    values: &'a mut [f64],
    derivatives: &'a mut [f64],
    totals: Totals<'a, 'b>,
}

impl Adder<'_, '_> {
    fn add_summands(mut self, summands: &Summands, evaluator: &Evaluator, scratch: &mut [f64]) -> Result<()> {
        let link = self.block.problem().link;
        let prefetcher = &self.block.dense.prefetcher;
        match summands {
            Summands::Probabilities(shifts) => {
                for (summand, &shift) in shifts.iter().enumerate() {
                    add_constant(self.eta, shift, scratch);
                    probability_and_density(link, scratch, prefetcher, [self.values, self.derivatives]);
                    self.add(summand);
                }
            }
            Summands::LinearPredictor => {
                self.values.copy_from_slice(self.eta);
                self.derivatives.fill(1.0);
                self.add(0);
            }
            Summands::SparseCorrections(settings) => self.add_corrections(settings, &evaluator.centred),
            Summands::Slopes(slopes) => {
                density_and_slope(link, self.eta, prefetcher, [self.values, self.derivatives]);
                self.add(0);
                if !slopes.is_empty() {
                    let density = self.values.to_vec();
                    let density_derivative = self.derivatives.to_vec();
                    for (summand, slope) in (1..).zip(slopes) {
                        self.add_slope(summand, slope, evaluator, &density, &density_derivative)?;
                    }
                }
            }
        }
        self.totals.finish();
        Ok(())
    }

    fn add(&mut self, summand: usize) {
        self.totals.add(summand, self.values, self.derivatives, &self.adjustment.sparse);
    }

    /// With `v` the value and `x` the row's entry, the linear predictor is `eta + (v - x) b` in place of `eta + v b`.
    fn add_corrections(&mut self, settings: &[(usize, f64)], coefficients: &[f64]) {
        let Self { block, groups, .. } = *self;
        let mut entries = Vec::new();
        let mut eta = Vec::new();
        for i in 0..block.len {
            block.for_each_entry(i, |column, x| {
                let first = settings.partition_point(|&(set_column, _)| set_column < column);
                for (k, &(_, value)) in (first..).zip(&settings[first..]).take_while(|(_, setting)| setting.0 == column)
                {
                    entries.push((i, k, x));
                    eta.extend([value - x, value].map(|change| self.eta[i] + change * coefficients[column]));
                }
            });
        }
        eta.resize(padded(eta.len()), 0.0);
        let mut probability = vec![0.0; eta.len()];
        let mut density = vec![0.0; eta.len()];
        probability_and_density(block.problem().link, &eta, &Prefetcher::default(), [&mut probability, &mut density]);
        for (&(i, k, x), (p, f)) in entries.iter().zip(probability.chunks(2).zip(density.chunks(2))) {
            let (column, value) = settings[k];
            let total = &mut self.totals.of(k)[groups.of_row[i]];
            let trials = groups.trials[i];
            let difference = trials * (f[0] - f[1]);
            total.value += trials * (p[0] - p[1]);
            total.add_row(block, i, difference);
            total.add_entry(block, column, difference * value - trials * f[0] * x);
            for (other, changes) in &self.adjustment.sparse {
                total.add_entry(block, *other, difference * changes[i]);
            }
        }
    }

    /// With `d` the derivative of the row `x`, the slope is `f(eta) d'b`, and its gradient `f'(eta) d'b x + f(eta) d`.
    fn add_slope(
        &mut self,
        summand: usize,
        slope: &Slope,
        evaluator: &Evaluator,
        density: &[f64],
        density_derivative: &[f64],
    ) -> Result<()> {
        let Self { block, groups, .. } = *self;
        let totals = self.totals.of(summand);
        // A column can be finite where its derivative is not, as a root is at zero. That slope has no average.
        let mut undefined = Vec::new();
        let mut rates =
            block.evaluate_where_defined(slope.offset.as_ref().unwrap_or(&Expr::Number(0.0)), &mut undefined)?;
        // The entries of each row's `d` in columns whose coefficients are aliased or infinite.
        let mut doubtful: BTreeMap<usize, Vec<(usize, f64)>> = BTreeMap::new();
        for (first, expr) in &slope.columns {
            let derivatives = block.evaluate_where_defined(expr, &mut undefined)?;
            let cells = block.problem().design.block_of(*first).map(|k| &block.cells[k].columns);
            for (i, &group) in groups.of_row.iter().enumerate() {
                let column = cells.map_or(*first, |columns| columns[i] as usize);
                rates[i] += derivatives[i] * evaluator.centred[column];
                totals[group].centred[column] += groups.trials[i] * density[i] * derivatives[i];
                if !evaluator.undetermined[column].is_empty() && self.eta[i].is_finite() {
                    doubtful.entry(i).or_default().push((column, derivatives[i]));
                }
            }
        }
        for (i, entries) in doubtful {
            if !combined(&entries.into_iter().collect(), &evaluator.undetermined, CANCELLED).is_empty() {
                undefined.push(i);
            }
        }
        for i in undefined {
            totals[groups.of_row[i]].non_finite.unidentified += groups.trials[i];
        }
        for (i, rate) in rates.iter().enumerate() {
            self.values[i] = density[i] * rate;
            self.derivatives[i] = density_derivative[i] * rate;
        }
        self.add(summand);
        Ok(())
    }
}
