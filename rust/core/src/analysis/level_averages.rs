//! Averages of each level's probability, and of its slopes, for a model with several levels.

use std::sync::Arc;

use super::delta::{Answers, Average, Subgroup};
use super::level_planner::{LevelPlanner, LevelRecipe};
use super::query::Query;
use super::recipe::working_gradient;
use crate::design::{Directions, Problem, Stack};
use crate::linalg::Sparse;
use crate::pass::Source;
use crate::pass::stacked::averages::{LevelAverages, terms};
use crate::pass::subgroups::Total;
use crate::predictor::Predictor;
use crate::workers::Workers;
use crate::{Error, Result};

/// Answers each question for every level in turn. The query names base columns, and its sums may take `budget` bytes.
pub fn average(
    source: &dyn Source,
    problem: &Problem,
    predictor: &Arc<Predictor>,
    aliased: Directions,
    query: Query,
    budget: usize,
    workers: &Workers,
) -> Result<Answers> {
    let stack = problem.stack()?;
    let (tasks, recipes) = LevelPlanner::new(problem, predictor, &aliased)?.plan(&query, workers)?;
    let aliased_count = aliased.vectors.len();
    let pass = LevelAverages { predictor: predictor.clone(), aliased, by: query.by, tasks };
    let bytes = pass.sums_len(problem)?.saturating_mul(size_of::<f64>());
    if bytes > budget {
        return Err(Error::Memory { bytes });
    }
    let sums = source.ask(&Arc::new(problem.clone()), pass)?;

    let mut subgroups = Vec::new();
    for (index, &trials) in sums.trials.iter().enumerate().filter(|(_, trials)| **trials > 0.0) {
        let totals: Vec<&Total> = sums.totals.iter().skip(index).step_by(sums.trials.len()).collect();
        let means = Means::new(problem, stack, &totals, trials);
        let levels = 0..stack.family.levels;
        let averages = recipes.iter().flat_map(|recipe| levels.clone().map(|level| means.average(recipe, level)));
        let averages = averages.collect();
        subgroups.push(Subgroup { index, averages, gradients: means.gradients() });
    }
    Ok(Answers { rows: sums.rows, subgroups, aliased: aliased_count, by_level: Vec::new() })
}

/// One subgroup's sums.
struct Means<'a> {
    problem: &'a Problem,
    stack: &'a Stack,
    /// For each summand and level in turn, the total of each predictor that the level depends on.
    totals: Vec<Vec<(usize, &'a Total)>>,
    trials: f64,
}

impl<'a> Means<'a> {
    fn new(problem: &'a Problem, stack: &'a Stack, flat: &[&'a Total], trials: f64) -> Self {
        let family = stack.family;
        let mut totals = Vec::new();
        for summand in flat.chunks(terms(family).count()) {
            let mut summand_totals = summand.iter().copied();
            totals
                .extend((0..family.levels).map(|level| family.predictors_of(level).zip(&mut summand_totals).collect()));
        }
        Self { problem, stack, totals, trials }
    }

    fn average(&self, recipe: &LevelRecipe, level: usize) -> Average {
        let levels = self.stack.family.levels;
        let shared: Sparse =
            recipe.weights.iter().map(|(summand, weight)| (summand * levels + level, weight)).collect();
        let Some((first, _)) = shared.iter().next() else { return Average::unidentified() };
        if self.totals[first].iter().any(|(_, total)| total.non_finite.unidentified > 0.0) {
            return Average::unidentified();
        }
        let mean = |term: usize, part: fn(&Total) -> f64| {
            shared.iter().map(|(k, weight)| weight * part(self.totals[k][term].1)).sum::<f64>() / self.trials
        };
        let mut centred_gradient = Vec::new();
        for (term, &(predictor, _)) in self.totals[first].iter().enumerate() {
            let derivative = mean(term, |total| total.derivative);
            for (base_column, x) in recipe.moved.iter() {
                let (column, sign) = self.stack.entry(predictor, base_column);
                centred_gradient.push((column, sign * x * derivative));
            }
        }
        let last = self.totals[first].len() - 1;
        let non_finite = self.totals[first][last].1.non_finite;
        Average {
            value: mean(last, |total| total.value),
            unshared: working_gradient(&self.problem.basis, &centred_gradient.into_iter().collect()),
            certain: [non_finite.failures / self.trials, non_finite.successes / self.trials],
            shared,
            undetermined: Sparse::default(),
        }
    }

    /// For each summand and level in turn, the mean's gradient in the working coefficients.
    fn gradients(&self) -> Vec<Vec<f64>> {
        self.totals.iter().map(|totals| self.gradient(totals)).collect()
    }

    fn gradient(&self, totals: &[(usize, &Total)]) -> Vec<f64> {
        let mut gradient = vec![0.0; self.problem.design.size()];
        for &(predictor, total) in totals {
            for (base_column, sum) in total.gradient.iter().enumerate().chain(total.centred.iter().enumerate()) {
                if *sum != 0.0 {
                    let (column, sign) = self.stack.entry(predictor, base_column);
                    gradient[column] += sign * sum / self.trials;
                }
            }
        }
        let replaced = self.problem.basis.replaced.iter();
        let products: Vec<(usize, f64)> = replaced.map(|(column, vector)| (*column, vector.dot(&gradient))).collect();
        for (column, product) in products {
            gradient[column] = product;
        }
        gradient
    }
}
