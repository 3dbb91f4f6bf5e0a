//! Which free coefficients have no finite optimum.
//!
//! A penalty keeps its coefficients bounded, so the objective falls for ever only along free columns. Those separate
//! rows exactly if they do so in a model of their own, which the solver of plain fits decides.

use std::sync::Arc;

use serde::Serialize;

use super::Options;
use crate::design::{Blueprint, CategoricalBlock, CoefficientIndex, Design, Problem};
use crate::pass::Runner;
use crate::{Error, Result, fit};

/// A plain fit that factorises a matrix of more columns takes many seconds.
const MAX_FACTORISED: usize = 4096;
/// The copies of that matrix that a plain fit holds.
const MATRICES: usize = 4;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Separation {
    /// The positions of the columns whose coefficients are infinite at some penalty.
    pub columns: Vec<usize>,
    /// Whether there may be such columns, though none is listed, since the free ones are too many to fit on their own.
    pub is_undecided: bool,
}

/// Fails if the free columns separate every row. A penalty of zero leaves all of them free.
pub fn find(runner: &Runner, problem: &Problem, options: &Options) -> Result<Separation> {
    let design = problem.design.base();
    let has_zero_penalty = options.penalties.as_ref().is_some_and(|penalties| penalties.contains(&0.0));
    if options.unpenalized.is_empty() && !has_zero_penalty {
        return Ok(Separation::default());
    }
    let mut is_free = vec![has_zero_penalty; design.columns.len()];
    let intercept = design.has_intercept().then(|| design.positions[design.constant.start]).flatten();
    for position in options.unpenalized.iter().chain(&intercept) {
        is_free[position.0] = true;
    }
    let free: Vec<usize> = (0..is_free.len()).filter(|&position| is_free[position]).collect();
    let free_problem = of_columns(problem, &free)?;

    let undecided = Separation { columns: Vec::new(), is_undecided: true };
    let factorised =
        if free_problem.design.stack.is_some() { free_problem.design.size() } else { free_problem.design.head() };
    if factorised > MAX_FACTORISED
        || MATRICES * size_of::<f64>() * factorised * free_problem.design.size() > options.budget
    {
        return Ok(undecided);
    }
    let plain = fit::Options { budget: options.budget, ..fit::Options::default() };
    let estimate = match fit::fit(runner.source, runner.workers, free_problem, &plain) {
        Err(Error::Convergence) => return Ok(undecided),
        other => other?,
    };
    let fitted = &estimate.problem.design;
    let position = |column: usize| Some(free[fitted.base().positions[fitted.source(column)]?.0]);
    let mut columns: Vec<usize> =
        estimate.infinite_coefficients(runner.workers)?.into_keys().filter_map(position).collect();
    columns.sort_unstable();
    columns.dedup();
    Ok(Separation { columns, is_undecided: false })
}

/// The model of the columns at these ascending `positions`, which take in a block of cells whole or not at all. It has
/// no offset, which has no bearing on separation.
fn of_columns(problem: &Problem, positions: &[usize]) -> Result<Problem> {
    let design = problem.design.base();
    let renumbered = |position: &CoefficientIndex| positions.binary_search(&position.0).ok().map(CoefficientIndex);
    let dense = design.positions.iter().flatten().zip(&design.dense);
    let cells = design.cells.iter().filter_map(|(_, block)| {
        let positions = block.positions.iter().map(renumbered).collect::<Option<_>>()?;
        Some(CategoricalBlock { positions, factors: block.factors.clone(), value: block.value.clone() })
    });
    let first_sparse = design.columns.len() - design.sparse;
    let in_matrix = positions.iter().filter_map(|position| position.checked_sub(first_sparse));
    let sparse_columns: Vec<u32> = in_matrix.map(|column| column as u32).collect();
    let mut subdesign = Design::from(Blueprint {
        dense: dense.filter_map(|(position, expr)| Some((renumbered(position)?, expr.clone()))).collect(),
        cells: cells.collect(),
        sparse: sparse_columns.len(),
        factors: design.factors.clone(),
        offset: None,
        anonymous: design.anonymous,
    });
    if let Some(stack) = &problem.design.stack {
        subdesign = Design::stacked(subdesign, stack.family)?;
    }
    let sparse_columns = (sparse_columns.len() < design.sparse).then_some(sparse_columns);
    Ok(Problem { sparse_columns, ..Problem::new(Arc::new(subdesign), problem.outcome.clone(), problem.link) })
}
