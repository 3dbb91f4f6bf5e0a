//! Ranges and cross-products of expressions, from which transforms learn their state.

use std::sync::Arc;

use crate::Result;
use crate::design::Problem;
use crate::pass::Source;
use crate::pass::newton::Cross;
use crate::pass::summary::Summarise;

/// The least value, a rough median and the greatest value of each column.
pub fn ranges(source: &dyn Source, problem: &Arc<Problem>) -> Result<Vec<[f64; 3]>> {
    let summary = source.ask(problem, Summarise)?;
    let medians = summary.medians(&problem.design).into_iter().enumerate();
    Ok(medians.map(|(column, median)| [summary.extent(column).low, median, summary.extent(column).high]).collect())
}

/// The rows of `X'X`, with each row counted by its frequency.
pub fn cross_products(source: &dyn Source, problem: &Arc<Problem>) -> Result<Vec<Vec<f64>>> {
    let gram = source.ask(problem, Cross::Frequencies)?.gram.settle(problem);
    Ok((0..gram.size()).map(|i| (0..gram.size()).map(|j| gram.get(i, j)).collect()).collect())
}
