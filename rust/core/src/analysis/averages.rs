//! Averages of a prediction over rows under scenarios, by subgroup, in one pass.
//!
//! Adjusted risks, comparisons and marginal effects are all weighted sums of these averages.

use std::sync::Arc;

use super::delta::{Answers, Subgroup};
use super::level_averages;
use super::planner::Planner;
use super::query::Query;
use super::recipe::{Coefficients, Recipe};
use crate::design::{Directions, Problem};
use crate::linalg::sparse::Echelon;
use crate::pass::Source;
use crate::pass::averages::{Averages, undetermined_by_column};
use crate::pass::subgroups::Total;
use crate::predictor::Predictor;
use crate::workers::Workers;
use crate::{Error, Result};

/// Answers `query` on the rows of `source`. Its sums may take `budget` bytes.
pub fn average(
    source: &dyn Source,
    problem: &Problem,
    predictor: &Arc<Predictor>,
    aliased: &Echelon,
    query: Query,
    budget: usize,
    workers: &Workers,
) -> Result<Answers> {
    let mut design = (*problem.design).clone();
    let by = (design.factors.len()..).take(query.by.len()).collect();
    design.factors.extend(query.by.iter().cloned());
    let scales: Vec<f64> = (0..design.size()).map(|column| f64::from(design.is_indicator(column))).collect();
    let aliased = Directions::new(aliased.vectors().cloned().collect(), &scales, &problem.basis.centre);
    if design.stack.is_some() {
        return level_averages::average(source, problem, predictor, aliased, query, budget, workers);
    }
    let problem = Arc::new(Problem { design: Arc::new(design), ..problem.clone() });
    let coefficients = Coefficients {
        problem: &problem,
        predictor,
        centred: problem.basis.working_to_centred(&predictor.coefficients),
        undetermined: undetermined_by_column(&problem, predictor, &aliased),
        typical: aliased.typical.iter().chain(&predictor.limits.separation.typical).copied().collect(),
        aliased: aliased.vectors.len(),
    };

    let mut planner = Planner {
        coefficients: &coefficients,
        tasks: Vec::new(),
        summands: 0,
        recipes: vec![Recipe::default(); query.questions.len()],
    };
    planner.plan(&query, workers)?;
    let pass = Averages { predictor: predictor.clone(), aliased, by, tasks: planner.tasks };
    let bytes = pass.sums_len(&problem).saturating_mul(size_of::<f64>());
    if bytes > budget {
        return Err(Error::Memory { bytes });
    }
    let sums = source.ask(&problem, pass)?;

    let mut subgroups = Vec::new();
    let mut by_level = Vec::new();
    for (index, &trials) in sums.trials.iter().enumerate().filter(|(_, trials)| **trials > 0.0) {
        let totals: Vec<&Total> = sums.totals.iter().skip(index).step_by(sums.trials.len()).collect();
        let with_levels = totals.iter().filter(|total| !total.by_level.is_empty());
        by_level.extend(with_levels.map(|total| total.by_level.iter().map(|x| x / trials).collect()));
        subgroups.push(Subgroup {
            index,
            averages: planner.recipes.iter().map(|recipe| coefficients.average(recipe, &totals, trials)).collect(),
            gradients: totals.iter().map(|total| coefficients.mean_gradient(total, trials)).collect(),
        });
    }
    Ok(Answers { rows: sums.rows, subgroups, aliased: coefficients.aliased, by_level })
}
