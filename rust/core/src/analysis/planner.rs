//! What a pass must sum to answer some questions about averages, where many questions share a few sums.

use std::collections::BTreeMap;

use super::delta::limit;
use super::interpolation::Interpolation;
use super::query::{Measure, Query};
use super::recipe::{Coefficients, Kind, Recipe};
use super::shifts::{Columns, Series, nodes_for};
use crate::Result;
use crate::design::Scenario;
use crate::linalg::Sparse;
use crate::pass::averages::{Slope, Summands};
use crate::pass::encode;
use crate::table::Expr;
use crate::workers::Workers;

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
        let coefficients = self.coefficients;
        let design = &coefficients.problem.design;
        let mut slopes: BTreeMap<usize, Vec<(usize, &Slope)>> = BTreeMap::new();
        let mut sparse: BTreeMap<Vec<u8>, (Scenario, Vec<SparseSetting>)> = BTreeMap::new();
        let mut probabilities = Vec::new();
        let mut linear_predictors = Vec::new();
        for (question, (index, measure)) in query.questions.iter().enumerate() {
            let scenario = &query.scenarios[*index];
            match (measure, scenario.numbers.last()) {
                (Measure::Slope(slope), _) => slopes.entry(*index).or_default().push((question, slope)),
                (Measure::LinearPredictor, _) => linear_predictors.push((question, scenario)),
                (Measure::Probability, Some(&(column, Expr::Number(value)))) if design.is_sparse(column) => {
                    let mut rest = scenario.clone();
                    rest.numbers.pop();
                    let entry = sparse.entry(encode(&rest)?);
                    entry.or_insert((rest, Vec::new())).1.push(SparseSetting { question, column, value });
                }
                (Measure::Probability, _) => probabilities.push((question, scenario)),
            }
        }
        for (index, slopes) in slopes {
            self.plan_slopes(&query.scenarios[index], &slopes);
        }
        for (scenario, settings) in sparse.into_values() {
            self.plan_sparse(scenario, settings);
        }
        let open_directions = |row: &Sparse| coefficients.products(row).len();
        let columns = Columns { design, centre: &coefficients.problem.basis.centre, open_directions: &open_directions };
        for series in columns.series(&linear_predictors)? {
            self.plan_linear_predictors(series);
        }
        for series in columns.series(&probabilities)? {
            self.plan_probabilities(series, workers)?;
        }
        Ok(())
    }

    fn plan_linear_predictors(&mut self, series: Series) {
        let summand = self.push(series.scenario, Summands::LinearPredictor);
        for (question, moved) in series.members {
            self.recipes[question] = Recipe { weights: Sparse::unit(summand), moved, kind: Kind::LinearPredictor };
        }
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
    /// [`Self::plan_probabilities`]. The few other rows are then corrected.
    fn plan_sparse(&mut self, scenario: Scenario, mut settings: Vec<SparseSetting>) {
        let coefficients = self.coefficients;
        // The others keep the default recipe, which has no answer.
        settings.retain(|setting| coefficients.undetermined[setting.column].is_empty());
        settings.sort_by_key(|setting| setting.column);
        let shifts: Vec<f64> =
            settings.iter().map(|setting| setting.value * coefficients.centred[setting.column]).collect();
        let Interpolation { nodes, weights } = Interpolation::new(&shifts, coefficients.problem.link);
        let first = self.push(scenario.clone(), Summands::Probabilities(nodes));
        let corrections =
            Summands::SparseCorrections(settings.iter().map(|setting| (setting.column, setting.value)).collect());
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

    /// The mean probability is a smooth function of the constant that a member adds to the linear predictor. So the work
    /// grows with the rows plus the members, and not with their product.
    fn plan_probabilities(&mut self, series: Series, workers: &Workers) -> Result<()> {
        let coefficients = self.coefficients;
        let first = self.summands;
        let mut cone = coefficients.predictor.limits.cone.membership(workers);
        let mut finite = Vec::new();
        let mut shifts = Vec::new();
        for (question, moved) in series.members {
            let limit = limit(&coefficients.products(&moved), coefficients.aliased, &mut cone)?;
            if limit.is_none() {
                finite.push(question);
                shifts.push(moved.dot(&coefficients.centred));
            }
            let kind = limit.map_or(Kind::Summed, Kind::Limit);
            self.recipes[question] = Recipe { weights: Sparse::unit(first), moved, kind };
        }
        let Interpolation { nodes, weights } = nodes_for(&shifts, coefficients.problem.link);
        for (question, weights) in finite.into_iter().zip(weights) {
            self.recipes[question].weights = weights.iter().map(|(node, weight)| (first + node, weight)).collect();
        }
        self.push(series.scenario, Summands::Probabilities(nodes));
        Ok(())
    }
}
