//! A start from growing samples of the rows.

use std::rc::Rc;
use std::sync::Arc;

use super::diagonal::Runs;
use super::lbfgs::Secant;
use super::sampled::{NoiseTest, Ridge, SampleHessian, Sampled};
use super::schedule::{COSTLY, cheap_passes_pay, cheapest_kind};
use crate::Result;
use crate::design::Problem;
use crate::kernel::WIDE;
use crate::pass::newton::{HessianKind, Newton};
use crate::pass::summary::overlaps::Overlaps;
use crate::pass::summary::{DataSummary, Summarise};
use crate::pass::{Local, Pass, Runner, Source};
use crate::solver::convergence::MIN_LARGE_ROWS;
use crate::solver::evaluation::{Hessian, hessian_cost, on_sample};
use crate::solver::likelihood::overall_odds;
use crate::solver::newton::{self, Ending};

/// The fewest rows in a sample: in all, for each dense column, and for each column of any kind.
const MIN_ROWS: usize = 2048;
const MIN_ROWS_PER_DENSE_COLUMN: usize = 8;
const MIN_ROWS_PER_COLUMN: usize = 4;
/// A sample before the last is worth fitting only with so many rows for each column.
const MIN_EARLY_ROWS_PER_COLUMN: usize = 24;
/// The last sample is one in so many of the rows; or more of them, where its Hessian must stand in for many passes.
const LAST_SHARE: usize = 10;
const COSTLY_LAST_SHARE: usize = 4;
/// A sample's error goes with `sqrt(columns / rows)`, so that of wide data grows to this share for so many rows a
/// column.
const WIDE_LAST_SHARE: usize = 6;
const AMPLE_ROWS_PER_COLUMN: usize = 600;
/// The last sample follows one that is nearly as good, so that a single step on it is enough. Earlier ones grow faster.
const LAST_GROWTH: usize = 4;
const EARLY_GROWTH: usize = 12;

/// Samples from all over the input, smallest first, each with every outcome.
pub struct Samples<'a> {
    samples: Vec<Local<'a>>,
    /// Of the first.
    pub summary: DataSummary,
}

/// A sample numbers its rows in its own way, so a fault in one is left for the pass over all the rows to report.
fn unless_faulty<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(mut error) => {
            if error.row_mut().is_some() {
                Ok(None)
            } else {
                Err(error)
            }
        }
    }
}

impl<'a> Samples<'a> {
    /// None if the rows are too few for samples to pay.
    pub fn draw(runner: &'a Runner<'a>, problem: &Arc<Problem>) -> Result<Option<Self>> {
        let source = runner.source;
        let mut samples: Vec<Local> =
            sizes(source, problem).into_iter().filter_map(|rows| source.sample(rows)).collect();
        while let Some(first) = samples.first() {
            let Some(summary) = unless_faulty(runner.ask_sample(first, problem, Summarise))? else { break };
            if summary.has_every_outcome() {
                return Ok(Some(Self { samples, summary }));
            }
            samples.remove(0);
        }
        Ok(None)
    }

    /// Centred coefficients, and the Hessian of the last sample. If the samples have no fit, these are the overall
    /// odds.
    pub fn fit(&self, runner: &Runner, problem: &Arc<Problem>) -> Result<(Vec<f64>, Option<SampleHessian>)> {
        let fitted = unless_faulty(self.fit_each(runner, problem))?.flatten();
        Ok(fitted.unwrap_or_else(|| (overall_odds(problem, &self.summary), None)))
    }

    fn fit_each(&self, runner: &Runner, problem: &Arc<Problem>) -> Result<Option<(Vec<f64>, Option<SampleHessian>)>> {
        let mut kind = cheapest_kind(runner.source, problem);
        let Some(largest) = self.samples.last() else { return Ok(None) };
        // Where the Hessian is costly, each sample sums it only once.
        let is_costly = hessian_cost(largest, problem) >= COSTLY;
        let runs: Runs = match kind {
            HessianKind::Diagonal => Overlaps.run(problem, largest)?.runs().into(),
            _ => Runs::default(),
        };

        let pass = Newton { coefficients: overall_odds(problem, &self.summary), hessian: kind, ..Newton::default() };
        let first = on_sample(runner, &self.samples[0], problem, pass)?;
        let ridge = Ridge::new(problem, &self.summary, &first.point, &first.hessian);
        let objective_on = |sample, kind| {
            let kind = if is_costly { HessianKind::None } else { kind };
            Sampled { runner, sample, problem, ridge: &ridge, runs: &runs, kind, last_hessian: None }
        };
        let mut start = (first.point, first.hessian);
        if let (point, Hessian::Diagonal(columns)) = &start {
            let objective = objective_on(&self.samples[0], kind);
            if objective.diagonal_misleads(point, columns)? {
                kind = HessianKind::Exact;
                start = objective.evaluate_with(point.coefficients.clone(), kind)?;
            }
        }

        let mut samples = self.samples.iter().peekable();
        while let Some(sample) = samples.next() {
            let mut objective = objective_on(sample, kind);
            let mut test = NoiseTest {
                coefficients: problem.design.columns.len(),
                row_weight: self.summary.weight / self.summary.rows as f64,
                needs_hessian: samples.peek().is_none() && (is_costly || problem.design.cells.is_empty()),
                steps: 0,
            };
            let ending = newton::maximise(&mut objective, start, &mut is_costly.then(Secant::default), &mut test)?;
            let Ending::Converged(last) = ending else { break };
            let coefficients = last.coefficients();
            let Some(next) = samples.peek() else {
                drop(objective);
                return Ok(Some((coefficients, Rc::into_inner(last.at.curvature.hessian))));
            };
            start = objective_on(next, kind).evaluate_with(coefficients, kind)?;
        }
        Ok(None)
    }

    /// What the first pass over all the rows should sum.
    pub fn first_hessian_kind(source: &dyn Source, problem: &Problem, sample: Option<&SampleHessian>) -> HessianKind {
        let has_whole_hessian = sample.is_some_and(|sample| sample.runs().is_none());
        if cheapest_kind(source, problem) == HessianKind::Diagonal && !has_whole_hessian {
            return HessianKind::Diagonal;
        }
        // A sample knows too little about rare levels to stand in for their information.
        let sample_serves = has_whole_hessian && problem.design.cells.is_empty();
        let pays = cheap_passes_pay(hessian_cost(source, problem), source.rows() < MIN_LARGE_ROWS);
        if sample_serves && pays { HessianKind::None } else { HessianKind::Exact }
    }
}

/// The sizes of the samples, smallest first.
fn sizes(source: &dyn Source, problem: &Problem) -> Vec<usize> {
    let design = &problem.design;
    let dense = design.dense.len();
    let least = MIN_ROWS.max(MIN_ROWS_PER_DENSE_COLUMN * dense).max(MIN_ROWS_PER_COLUMN * design.size());
    let rows = source.rows();
    let wanted = if dense <= WIDE {
        rows / LAST_SHARE
    } else if hessian_cost(source, problem) >= COSTLY {
        rows / COSTLY_LAST_SHARE
    } else {
        (AMPLE_ROWS_PER_COLUMN * dense).clamp(rows / LAST_SHARE, rows / WIDE_LAST_SHARE)
    };
    let last = wanted.max(least);
    // Fitting a sample takes several passes over it, which must cost less than one over all the rows.
    if 3 * last > rows {
        return Vec::new();
    }
    let mut sizes = vec![last];
    let mut earlier = last / LAST_GROWTH;
    while earlier >= least.max(MIN_EARLY_ROWS_PER_COLUMN * design.size()) {
        sizes.insert(0, earlier);
        earlier /= EARLY_GROWTH;
    }
    sizes
}
