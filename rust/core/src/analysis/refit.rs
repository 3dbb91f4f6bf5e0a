//! Fits again on the same rows with some coefficients held fixed: profile limits, and tests under Firth's penalty.

use std::sync::Arc;

use crate::design::Problem;
use crate::estimate::{Estimate, Restriction};
use crate::linalg::{Sparse, plus};
use crate::pass::Source;
use crate::pass::summary::Summarise;
use crate::solver::climb::Climber;
use crate::solver::fitting::{Fitting, Runner};
use crate::solver::start::cold;
use crate::workers::Workers;
use crate::{Error, Result};

const MAX_ITERATIONS: usize = 100;

pub struct Refit<'a> {
    estimate: &'a Estimate,
    fit: Fitting<'a>,
}

impl<'a> Refit<'a> {
    /// None if these are not the rows that the estimate came from.
    pub fn new(
        source: &'a dyn Source,
        workers: &'a Workers<'a>,
        problem: Arc<Problem>,
        estimate: &'a Estimate,
    ) -> Result<Option<Self>> {
        let summary = match source.ask(&problem, Summarise) {
            Ok(summary) if summary.fingerprint == estimate.statistics.fingerprint.rows => summary,
            Ok(_) | Err(Error::Unseen { .. }) => return Ok(None),
            Err(error) => return Err(error),
        };
        let fit = Fitting {
            null: estimate.aliased.clone(),
            rank_known: true,
            ..Fitting::new(Runner::new(source, workers), problem, summary)
        };
        Ok(Some(Self { estimate, fit }))
    }

    /// Readies the fit as it ended, or with the separated rows and their columns brought back.
    fn climber(&mut self, with_separated: bool, restrictions: &[Restriction]) -> Climber<'_, 'a> {
        let (estimate, fit) = (self.estimate, &mut self.fit);
        fit.problem_mut().basis = estimate.problem.basis.clone();
        (fit.problem_mut().exclusions, fit.dropped) = (estimate.model.limits.exclusions(), estimate.dropped.clone());
        if with_separated {
            (fit.problem_mut().exclusions, fit.dropped) = (Vec::new(), estimate.problem.design.reference_columns());
            estimate.aliased.pivots().for_each(|pivot| fit.dropped[pivot] = true);
        }
        Climber::restricted(fit, estimate.statistics.penalised.is_some(), restrictions)
    }

    /// The top of the fit's own objective with these columns' raw coefficients at zero.
    pub fn maximum_without(&mut self, columns: &[usize]) -> Result<f64> {
        let restrictions: Vec<Restriction> = columns.iter().map(|&column| (column, Sparse::unit(column))).collect();
        let start = self.fit.working_from_centred(cold(&self.fit.problem, &self.fit.summary));
        let separated = !self.estimate.model.limits.separation.is_empty();
        Ok(self.climber(separated, &restrictions).climb_from(start)?.value)
    }

    /// The values of a coefficient at which the deviance has risen by `z` squared.
    pub fn profile(&mut self, position: usize, value: f64, separated: bool, z: f64) -> Result<[f64; 2]> {
        let (estimate, column) = (self.estimate, self.estimate.problem.design.columns[position]);
        let mut limits = if separated { [f64::NEG_INFINITY, f64::INFINITY] } else { [f64::NAN; 2] };
        let (row, top) = (
            estimate.back_transform(column),
            estimate.statistics.penalised.unwrap_or(estimate.statistics.log_likelihood),
        );
        let (start, scale) = match value.is_finite() {
            true => (estimate.model.coefficients.clone(), z * estimate.inverse.variance(row).sqrt()),
            false => (
                self.fit.working_from_centred(cold(&self.fit.problem, &self.fit.summary)),
                2.0 / self.fit.max_abs(column),
            ),
        };
        // The other coefficients follow this one along its column of the covariance.
        let guide = if value.is_finite() {
            estimate.inverse.whole()?.times(&row.to_dense(start.len()))
        } else {
            Sparse::unit(column).to_dense(start.len())
        };
        let mut climber = self.climber(separated, &[]);
        climber.held = vec![row.clone()];
        for (limit, side) in
            limits.iter_mut().zip([-1.0, 1.0]).filter(|(_, side)| !value.is_nan() && value != side * f64::INFINITY)
        {
            let search = Search { top, z, side, inside: value, scale };
            *limit = search.run(&mut climber, start.clone(), &guide)?;
        }
        Ok(limits)
    }
}

/// The search for one limit: Newton's method on the root of the deviance, which is nearly straight, kept in a bracket.
struct Search {
    top: f64,
    z: f64,
    /// Minus one for the lower limit.
    side: f64,
    /// A value that is within the limits, perhaps infinite.
    inside: f64,
    scale: f64,
}

impl Search {
    fn run(mut self, climber: &mut Climber, mut coefficients: Vec<f64>, guide: &[f64]) -> Result<f64> {
        let (row, mut outside) = (climber.held[0].clone(), self.side * f64::INFINITY);
        let (mut value, mut stride) =
            (if self.inside.is_finite() { self.inside + self.side * self.scale } else { 0.0 }, self.scale);
        for _ in 0..MAX_ITERATIONS {
            let point =
                climber.climb_from(plus(&coefficients, (value - row.dot(&coefficients)) / row.dot(guide), guide))?;
            let root = (2.0 * (self.top - point.value)).max(0.0).sqrt();
            let newton = value + (root - self.z) * root / climber.multipliers[0];
            if (root - self.z).abs() < 2e-4 * self.z {
                return Ok(newton);
            }
            *(if root < self.z { &mut self.inside } else { &mut outside }) = value;
            stride *= 2.0;
            value = if (newton - self.inside) * (outside - newton) > 0.0 && (newton - value).abs() < stride {
                newton
            } else if (outside - self.inside).is_finite() {
                (self.inside + outside) / 2.0
            } else {
                value + stride.copysign(self.side * (self.z - root))
            };
            coefficients = point.coefficients;
        }
        Err(Error::Convergence)
    }
}
