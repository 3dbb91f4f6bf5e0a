//! What a pass must sum to answer some questions about the averages of a model with several levels.

use std::collections::BTreeMap;

use super::delta::limit;
use super::interpolation::Interpolation;
use super::query::{Measure, Query};
use super::shifts::{Columns, Series, nodes_for};
use crate::design::{Directions, Problem, Scenario, Stack};
use crate::family::levels::Kind;
use crate::linalg::Sparse;
use crate::linalg::sparse::{CANCELLED, combined};
use crate::pass::averages::{Slope, undetermined_by_column};
use crate::pass::stacked::averages::Summands;
use crate::predictor::Predictor;
use crate::workers::Workers;
use crate::{Error, Result};

/// How a question's answers follow from the pass's summands. The default has none.
#[derive(Clone, Default)]
pub(super) struct LevelRecipe {
    /// Each level's answer is this weighted sum of them.
    pub weights: Sparse,
    /// In the base columns, what the scenario adds to every row that was summed.
    pub moved: Sparse,
}

type Tasks = Vec<(Scenario, Summands)>;

pub(super) struct LevelPlanner<'a> {
    problem: &'a Problem,
    stack: &'a Stack,
    predictor: &'a Predictor,
    /// For each predictor, the centred coefficients of the base columns.
    coefficients: Vec<Vec<f64>>,
    /// By column. The first `aliased` directions are aliased, and the rest are those of separation.
    undetermined: Vec<Sparse>,
    aliased: usize,
    tasks: Tasks,
    summands: usize,
    recipes: Vec<LevelRecipe>,
}

impl<'a> LevelPlanner<'a> {
    pub fn new(problem: &'a Problem, predictor: &'a Predictor, aliased: &Directions) -> Result<Self> {
        let stack = problem.stack()?;
        Ok(Self {
            problem,
            stack,
            predictor,
            coefficients: stack.by_predictor(&problem.basis.working_to_centred(&predictor.coefficients)),
            undetermined: undetermined_by_column(problem, predictor, aliased),
            aliased: aliased.vectors.len(),
            tasks: Vec::new(),
            summands: 0,
            recipes: Vec::new(),
        })
    }

    /// The tasks of the pass, and a recipe for each question.
    pub fn plan(mut self, query: &Query, workers: &Workers) -> Result<(Tasks, Vec<LevelRecipe>)> {
        self.recipes = vec![LevelRecipe::default(); query.questions.len()];
        let mut slopes: BTreeMap<usize, Vec<(usize, &Slope)>> = BTreeMap::new();
        let mut probabilities = Vec::new();
        for (question, (index, measure)) in query.questions.iter().enumerate() {
            match measure {
                Measure::Probability => probabilities.push((question, &query.scenarios[*index])),
                Measure::Slope(slope) => slopes.entry(*index).or_default().push((question, slope)),
                Measure::LinearPredictor => return Err(Error::malformed("this model has no single linear predictor")),
            }
        }
        for (index, slopes) in slopes {
            let summands = Summands::Slopes(slopes.iter().map(|&(_, slope)| slope.clone()).collect());
            for (summand, (question, _)) in (self.push(query.scenarios[index].clone(), summands)..).zip(slopes) {
                self.recipes[question].weights = Sparse::unit(summand);
            }
        }
        let base = self.problem.base();
        let open_directions = |row: &Sparse| self.open_directions(row);
        let columns = Columns { design: &base.design, centre: &base.basis.centre, open_directions: &open_directions };
        for series in columns.series(&probabilities)? {
            match self.stack.family.kind {
                Kind::Ordinal => self.plan_ordinal(series, workers)?,
                Kind::Multinomial => self.plan_multinomial(series, query),
            }
        }
        Ok((self.tasks, self.recipes))
    }

    /// Returns the index of the task's first summand.
    fn push(&mut self, scenario: Scenario, summands: Summands) -> usize {
        let first = self.summands;
        self.summands += summands.count();
        self.tasks.push((scenario, summands));
        first
    }

    /// The products with the undetermined directions of what a base row adds to one predictor.
    fn products(&self, row: &Sparse, predictor: usize) -> Sparse {
        let stacked = row.iter().map(|(base_column, x)| {
            let (column, sign) = self.stack.entry(predictor, base_column);
            (column, sign * x)
        });
        combined(&stacked.collect(), &self.undetermined, CANCELLED)
    }

    fn open_directions(&self, row: &Sparse) -> usize {
        (0..self.coefficients.len()).map(|predictor| self.products(row, predictor).len()).sum()
    }

    /// A member moves each predictor by its own amount, so it needs a summand to itself. It needs a scenario too if the
    /// finite coefficients do not settle that move.
    fn plan_multinomial(&mut self, series: Series, query: &Query) {
        let mut members = series.members;
        let open: Vec<_> = members.extract_if(.., |(_, moved)| self.open_directions(moved) > 0).collect();
        let shifts = |moved: &Sparse| {
            self.coefficients.iter().map(|predictor_coefficients| moved.dot(predictor_coefficients)).collect()
        };
        let summands = Summands::Probabilities(members.iter().map(|(_, moved)| shifts(moved)).collect());
        for (summand, (question, moved)) in (self.push(series.scenario, summands)..).zip(members) {
            self.recipes[question] = LevelRecipe { weights: Sparse::unit(summand), moved };
        }
        for (question, _) in open {
            let scenario = query.scenarios[query.questions[question].0].clone();
            let unshifted = Summands::Probabilities(vec![vec![0.0; self.coefficients.len()]]);
            self.recipes[question].weights = Sparse::unit(self.push(scenario, unshifted));
        }
    }

    /// A member moves all predictors alike, and the means are smooth functions of that one shift. The members that
    /// separation drives off share the two infinite shifts.
    fn plan_ordinal(&mut self, series: Series, workers: &Workers) -> Result<()> {
        let mut cone = self.predictor.limits.cone.membership(workers);
        let mut finite = Vec::new();
        let mut infinite = Vec::new();
        for (question, moved) in series.members {
            match limit(&self.products(&moved, 0), self.aliased, &mut cone)? {
                None => finite.push((question, moved)),
                Some(shift) if shift.is_nan() => {}
                Some(shift) => infinite.push((question, shift)),
            }
        }
        let shifts: Vec<f64> = finite.iter().map(|(_, moved)| moved.dot(&self.coefficients[0])).collect();
        let Interpolation { mut nodes, weights } = nodes_for(&shifts, self.problem.link);
        let first = self.summands;
        for ((question, moved), weights) in finite.into_iter().zip(weights) {
            let weights = weights.iter().map(|(node, weight)| (first + node, weight)).collect();
            self.recipes[question] = LevelRecipe { weights, moved };
        }
        for (question, shift) in infinite {
            let node = nodes.iter().position(|&node| node == shift).unwrap_or(nodes.len());
            nodes.resize(nodes.len().max(node + 1), shift);
            self.recipes[question].weights = Sparse::unit(first + node);
        }
        let shifts = nodes.iter().map(|&node| vec![node; self.coefficients.len()]).collect();
        self.push(series.scenario, Summands::Probabilities(shifts));
        Ok(())
    }
}
