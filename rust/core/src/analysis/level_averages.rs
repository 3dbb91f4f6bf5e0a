//! Averages of each level's probability, and of its slopes, for a model with several levels.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::delta::{Answers, Average, Subgroup};
use super::query::{Measure, Query};
use crate::design::{Directions, Problem};
use crate::linalg::Sparse;
use crate::pass::Source;
use crate::pass::averages::Slope;
use crate::pass::stacked::averages::{LevelAverages, terms};
use crate::pass::subgroups::Total;
use crate::predictor::Predictor;
use crate::{Error, Result};

/// Answers each question for every level in turn. The query names base columns, and its sums may take `budget` bytes.
pub fn average(
    source: &dyn Source,
    problem: &Problem,
    predictor: &Arc<Predictor>,
    aliased: Directions,
    query: Query,
    budget: usize,
) -> Result<Answers> {
    let family = problem.stack()?.family;
    let mut by_scenario: BTreeMap<usize, Vec<(usize, Option<Slope>)>> = BTreeMap::new();
    for (question, (scenario, measure)) in query.questions.into_iter().enumerate() {
        let summand = match measure {
            Measure::Probability => None,
            Measure::Slope(slope) => Some(slope),
            Measure::LinearPredictor => return Err(Error::malformed("this model has no single linear predictor")),
        };
        by_scenario.entry(scenario).or_default().push((question, summand));
    }
    let mut questions = Vec::new();
    let mut tasks = Vec::new();
    for (scenario, own) in by_scenario {
        questions.extend(own.iter().map(|(question, _)| *question));
        tasks.push((query.scenarios[scenario].clone(), own.into_iter().map(|(_, summand)| summand).collect()));
    }
    let aliased_count = aliased.vectors.len();
    let pass = LevelAverages { predictor: predictor.clone(), aliased, by: query.by, tasks };
    let bytes = pass.sums_len(problem)?.saturating_mul(size_of::<f64>());
    if bytes > budget {
        return Err(Error::Memory { bytes });
    }
    let sums = source.ask(&Arc::new(problem.clone()), pass)?;

    let mut subgroups = Vec::new();
    for (index, &trials) in sums.trials.iter().enumerate().filter(|(_, trials)| **trials > 0.0) {
        let mut totals = sums.totals.iter().skip(index).step_by(sums.trials.len());
        let count = questions.len() * family.levels;
        let mut averages = vec![Average::default(); count];
        let mut gradients = vec![vec![0.0; problem.design.size()]; count];
        for question in &questions {
            for ((level, predictor), total) in terms(family).zip(&mut totals) {
                let answer = question * family.levels + level;
                if !averages[answer].value.is_nan() {
                    averages[answer] = mean(total, trials, answer);
                }
                add_gradient(problem, predictor, total, trials, &mut gradients[answer])?;
            }
        }
        for gradient in &mut gradients {
            let replaced = problem.basis.replaced.iter();
            let products: Vec<(usize, f64)> =
                replaced.map(|(column, vector)| (*column, vector.dot(gradient))).collect();
            for (column, product) in products {
                gradient[column] = product;
            }
        }
        subgroups.push(Subgroup { index, averages, gradients });
    }
    Ok(Answers { rows: sums.rows, subgroups, aliased: aliased_count, by_level: Vec::new() })
}

/// The average whose gradient has the index `answer`.
fn mean(total: &Total, trials: f64, answer: usize) -> Average {
    let non_finite = total.non_finite;
    if non_finite.unidentified > 0.0 {
        return Average::unidentified();
    }
    Average {
        value: total.value / trials,
        shared: Sparse::unit(answer),
        certain: [non_finite.failures / trials, non_finite.successes / trials],
        ..Average::default()
    }
}

/// Adds one predictor's part of a mean's gradient in the centred coefficients.
fn add_gradient(problem: &Problem, predictor: usize, total: &Total, trials: f64, gradient: &mut [f64]) -> Result<()> {
    let stack = problem.stack()?;
    for (base_column, (through_predictor, direct)) in total.gradient.iter().zip(&total.centred).enumerate() {
        let (column, sign) = stack.entry(predictor, base_column);
        gradient[column] += sign * (through_predictor + direct) / trials;
    }
    Ok(())
}
