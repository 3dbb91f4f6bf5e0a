//! What a pass must sum to answer some questions about averages, where many questions share a few sums.

use std::collections::BTreeMap;

use super::delta::limit;
use super::interpolation::Interpolation;
use super::query::{Measure, Query};
use super::recipe::{Coefficients, Kind, Recipe};
use crate::Result;
use crate::design::{Design, Level, Scenario};
use crate::linalg::Sparse;
use crate::pass::averages::{Slope, Summands};
use crate::pass::encode;
use crate::table::Expr;
use crate::workers::Workers;

/// Interpolation takes up to about this many nodes, so fewer levels are scored one by one.
const MIN_INTERPOLATED_LEVELS: usize = 32;

/// Questions whose scenarios differ only in the level of a factor that is in no interaction.
struct LevelSeries {
    /// Without that factor.
    scenario: Scenario,
    factor: usize,
    linear: bool,
    /// Each question with its level.
    members: Vec<(usize, u32)>,
}

/// A question whose scenario gives one column of a sparse matrix a value.
struct SparseSetting {
    question: usize,
    column: usize,
    value: f64,
}

/// Decides what the pass must sum.
pub(super) struct Planner<'a> {
    pub coefficients: &'a Coefficients<'a>,
    pub tasks: Vec<(Scenario, Summands)>,
    pub summands: usize,
    pub recipes: Vec<Recipe>,
}

impl Planner<'_> {
    /// Returns the index of the task's first summand.
    fn push(&mut self, scenario: Scenario, summands: Summands) -> usize {
        let first = self.summands;
        self.summands += summands.count();
        self.tasks.push((scenario, summands));
        first
    }

    pub fn plan(&mut self, query: &Query, workers: &Workers) -> Result<()> {
        let design = &self.coefficients.problem.design;
        let mut slopes: BTreeMap<usize, Vec<(usize, &Slope)>> = BTreeMap::new();
        let mut series: BTreeMap<Vec<u8>, LevelSeries> = BTreeMap::new();
        let mut sparse: BTreeMap<Vec<u8>, (Scenario, Vec<SparseSetting>)> = BTreeMap::new();
        for (question, (index, measure)) in query.questions.iter().enumerate() {
            if let Measure::Slope(slope) = measure {
                slopes.entry(*index).or_default().push((question, slope));
                continue;
            }
            let linear = matches!(measure, Measure::LinearPredictor);
            let mut scenario = query.scenarios[*index].clone();
            if !linear
                && let Some(&(column, Expr::Number(value))) = scenario.numbers.last()
                && design.is_sparse(column)
            {
                scenario.numbers.pop();
                let entry = sparse.entry(encode(&scenario)?);
                entry.or_insert((scenario, Vec::new())).1.push(SparseSetting { question, column, value });
                continue;
            }
            let Some((factor, level)) = widest_additive_level(design, &scenario) else {
                self.plan_one(question, scenario, linear);
                continue;
            };
            scenario.levels.retain(|(own, _)| *own != factor);
            let entry = series.entry(encode(&(&scenario, factor, linear))?);
            entry
                .or_insert(LevelSeries { scenario, factor, linear, members: Vec::new() })
                .members
                .push((question, level));
        }
        for (index, slopes) in slopes {
            self.plan_slopes(&query.scenarios[index], &slopes);
        }
        for (scenario, settings) in sparse.into_values() {
            self.plan_sparse(scenario, settings);
        }
        for series in series.into_values() {
            if series.members.len() >= MIN_INTERPOLATED_LEVELS {
                self.plan_series(series, workers)?;
                continue;
            }
            for &(question, _) in &series.members {
                self.plan_one(question, query.scenarios[query.questions[question].0].clone(), series.linear);
            }
        }
        Ok(())
    }

    fn plan_one(&mut self, question: usize, scenario: Scenario, linear: bool) {
        let summands = if linear { Summands::LinearPredictor } else { Summands::Probabilities(vec![0.0]) };
        let kind = if linear { Kind::LinearPredictor } else { Kind::Summed };
        let weights = Sparse::unit(self.push(scenario, summands));
        self.recipes[question] = Recipe { weights, moved: Sparse::default(), kind };
    }

    fn plan_slopes(&mut self, scenario: &Scenario, slopes: &[(usize, &Slope)]) {
        let design = &self.coefficients.problem.design;
        let density = self.summands;
        let mut varying = Vec::new();
        for &(question, slope) in slopes {
            self.recipes[question] = match (&slope.columns[..], &slope.offset) {
                (&[(column, Expr::Number(rate))], None) if design.block_of(column).is_none() => {
                    let moved = [(column, rate)].into_iter().collect();
                    Recipe { weights: Sparse::unit(density), moved, kind: Kind::ConstantSlope }
                }
                _ => {
                    varying.push(slope.clone());
                    Recipe { weights: Sparse::unit(density + varying.len()), ..Recipe::default() }
                }
            };
        }
        self.push(scenario.clone(), Summands::Slopes(varying));
    }

    /// In the rows without an entry, setting a column adds a constant to the linear predictor, as a level does in
    /// [`Self::plan_series`]. The few other rows are then corrected.
    fn plan_sparse(&mut self, scenario: Scenario, mut settings: Vec<SparseSetting>) {
        let coefficients = self.coefficients;
        // The others keep the default recipe, which has no answer.
        settings.retain(|setting| coefficients.undetermined[setting.column].is_empty());
        settings.sort_by_key(|setting| setting.column);
        let shifts: Vec<f64> = settings.iter().map(|own| own.value * coefficients.centred[own.column]).collect();
        let Interpolation { nodes, weights } = Interpolation::new(&shifts);
        let first = self.push(scenario.clone(), Summands::Probabilities(nodes));
        let corrections = Summands::SparseCorrections(settings.iter().map(|own| (own.column, own.value)).collect());
        for ((correction, setting), weights) in (self.push(scenario, corrections)..).zip(&settings).zip(weights) {
            self.recipes[setting.question] = Recipe {
                weights: weights
                    .iter()
                    .map(|(node, weight)| (first + node, weight))
                    .chain([(correction, 1.0)])
                    .collect(),
                moved: [(setting.column, setting.value)].into_iter().collect(),
                kind: Kind::Summed,
            };
        }
    }

    /// Each level adds a constant to the linear predictor of the rows at one reference level, and the mean probability
    /// is a smooth function of that constant. So the work grows with the rows plus the levels, and not their product.
    fn plan_series(&mut self, mut series: LevelSeries, workers: &Workers) -> Result<()> {
        let coefficients = self.coefficients;
        let design = &coefficients.problem.design;
        let dummy = |level: u32| additive_dummy(design, series.factor, level).unwrap_or_default();
        // The reference should not be a separated level, whose rows would all be infinite.
        let intercept = design.constant.clone().filter(|_| design.has_intercept()).map(|column| (column, 1.0));
        let open_directions =
            |level: &u32| coefficients.products(&dummy(*level).iter().chain(intercept.clone()).collect()).len();
        let reference = series.members.iter().map(|&(_, level)| level).min_by_key(open_directions).unwrap_or(0);
        series.scenario.levels.push((series.factor, Level::Fixed(reference)));

        let first = self.summands;
        let mut cone = coefficients.predictor.limits.cone.membership(workers);
        let mut finite = Vec::new();
        let mut shifts = Vec::new();
        for &(question, level) in &series.members {
            let mut moved = dummy(level);
            moved.subtract(1.0, &dummy(reference));
            let kind = if series.linear {
                Kind::LinearPredictor
            } else if let Some(limit) = limit(&coefficients.products(&moved), coefficients.aliased, &mut cone)? {
                Kind::Limit(limit)
            } else {
                finite.push(question);
                shifts.push(moved.dot(&coefficients.centred));
                Kind::Summed
            };
            self.recipes[question] = Recipe { weights: Sparse::unit(first), moved, kind };
        }
        let Interpolation { nodes, weights } = Interpolation::new(&shifts);
        for (question, weights) in finite.into_iter().zip(weights) {
            self.recipes[question].weights = weights.iter().map(|(node, weight)| (first + node, weight)).collect();
        }
        self.push(
            series.scenario,
            if series.linear { Summands::LinearPredictor } else { Summands::Probabilities(nodes) },
        );
        Ok(())
    }
}

/// The centred row of a level's dummy, if the factor enters the design by its own dummies alone.
fn additive_dummy(design: &Design, factor: usize, level: u32) -> Option<Sparse> {
    let mut blocks = design.cells.iter().filter(|(_, block)| block.factors.iter().any(|(own, _)| *own == factor));
    let (first, block) = blocks.next()?;
    if blocks.next().is_some() || block.factors.len() > 1 || block.value.is_some() {
        return None;
    }
    let (_, without_baseline) = block.factors[0];
    let cell = (level as usize).checked_sub(usize::from(without_baseline));
    Some(cell.map(|cell| Sparse::unit(first + cell)).unwrap_or_default())
}

/// Of the factors that the scenario fixes and that are in no interaction, the one with most levels, and its level.
fn widest_additive_level(design: &Design, scenario: &Scenario) -> Option<(usize, u32)> {
    let additive = scenario.levels.iter().filter_map(|(factor, level)| match level {
        Level::Fixed(level) => additive_dummy(design, *factor, *level).map(|_| (*factor, *level)),
        Level::Computed(_) => None,
    });
    additive.max_by_key(|(factor, _)| design.factors[*factor].levels.len())
}
