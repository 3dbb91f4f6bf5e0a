//! Maximises the likelihood with Firth's penalty, under linear restrictions, or both.
//!
//! Neither needs a proof of overlap: the penalised estimate is always finite, and of a restricted fit only the value is
//! wanted, which converges even where the coefficients do not.

use std::sync::Arc;

use super::fitting::Fitting;
use super::newton::{Optimum, TOLERANCE};
use super::rank;
use super::start::{Start, cold};
use super::step::{Curvature, Point, line_search};
use crate::estimate::{Restriction, working_restrictions};
use crate::linalg::cholesky::Cholesky;
use crate::linalg::{Factorization, Pivoting, Sparse, dot, plus};
use crate::pass::newton::{Detail, Newton};
use crate::{Error, Result};

const MAX_ITERATIONS: usize = 500;

pub struct Climber<'a, 'b> {
    pub fit: &'a mut Fitting<'b>,
    penalised: bool,
    /// Columns that no step changes.
    pinned: Vec<bool>,
    /// Working functionals that no step changes.
    pub held: Vec<Sparse>,
    pub curvature: Option<Curvature>,
    /// How the top rises with each of `held`.
    pub multipliers: Vec<f64>,
    /// Whether the coefficients are wanted, and not only the value.
    precise: bool,
    /// The unpenalised objective at the last point.
    plain: Option<Optimum>,
    /// What puts a start on the restrictions.
    zeros: Vec<(usize, Sparse)>,
}

impl<'a, 'b> Climber<'a, 'b> {
    /// A climber that keeps each of the raw `restrictions` at zero.
    pub fn restricted(fit: &'a mut Fitting<'b>, penalised: bool, restrictions: &[Restriction]) -> Self {
        let zeros =
            working_restrictions(restrictions, &fit.problem.basis.back_transform(&fit.problem.design, &fit.null)).0;
        let mut pinned = fit.dropped.clone();
        zeros.iter().filter(|row| row.1.len() == 1).for_each(|row| pinned[row.0] = true);
        let held = zeros.iter().filter(|row| row.1.len() > 1).map(|row| row.1.clone()).collect();
        Self {
            fit,
            penalised,
            pinned,
            held,
            curvature: None,
            multipliers: Vec::new(),
            precise: false,
            plain: None,
            zeros,
        }
    }

    fn evaluate(&mut self, coefficients: Vec<f64>, exact: bool) -> Result<Point> {
        let mut plain =
            self.fit.evaluate(coefficients, if exact || self.penalised { Detail::Exact } else { Detail::Score })?;
        if !self.penalised {
            return Ok(plain);
        }
        self.plain = None;
        let Some(factor) = self.fit.strict_factor(plain.information.take().as_ref())? else {
            return Ok(Point { value: f64::NEG_INFINITY, ..plain });
        };
        let penalty = Some(Arc::new(factor.root(self.fit.runner.workers)?.inverse(self.fit.runner.workers)?));
        let pass =
            Newton { coefficients: plain.coefficients.clone(), detail: Detail::Exact, penalty, ..Newton::default() };
        let point = Point {
            value: plain.value + 0.5 * factor.log_determinant(),
            ..self.fit.runner.evaluate(None, &self.fit.problem, pass)?.0
        };
        self.plain = Some(Optimum { point: plain, factor });
        Ok(point)
    }

    /// The Newton step among the directions that are free.
    fn step(&mut self, curvature: &Curvature, gradient: &[f64]) -> Vec<f64> {
        let free = curvature.solve(gradient);
        let responses: Vec<Vec<f64>> =
            self.held.iter().map(|row| curvature.solve(&row.to_dense(gradient.len()))).collect();
        let products = responses.iter().flat_map(|response| self.held.iter().map(|row| row.dot(response)));
        self.multipliers = self.held.iter().map(|row| row.dot(&free)).collect();
        Cholesky::new(products.collect(), &vec![0.0; self.held.len()]).solve(&mut self.multipliers);
        responses
            .iter()
            .zip(&self.multipliers)
            .fold(free, |step, (response, multiplier)| plus(&step, -multiplier, response))
    }

    /// Climbs from the nearest point of the restrictions to working `coefficients`.
    pub fn climb_from(&mut self, mut coefficients: Vec<f64>) -> Result<Point> {
        self.zeros.iter().for_each(|(pivot, row)| coefficients[*pivot] -= row.dot(&coefficients));
        let cheap = self.fit.is_small() || self.fit.information_cost() < 0.3;
        let mut at = self.evaluate(coefficients, cheap || self.curvature.is_none())?;
        let (mut previous, unit) = (f64::INFINITY, self.fit.summary.weight / self.fit.summary.frequencies);
        let mut stalls = 0;
        for iteration in 0..MAX_ITERATIONS {
            // Firth's matrix leaves out part of the penalty's curvature, which the last few steps supply.
            if let Some(information) =
                at.information.take().filter(|_| !self.penalised || previous > 0.01 || iteration % 12 == 0)
            {
                let factor =
                    Factorization::new(&information, Pivoting::new(&self.pinned, 1e-13), self.fit.runner.workers)?;
                self.curvature = Some(Curvature::new(factor, 1.0));
            }
            let mut curvature = self.curvature.take().filter(|_| at.value.is_finite()).ok_or(Error::Convergence)?;
            let step = self.step(&curvature, &at.gradient);
            let (decrement, bound) = (dot(&step, &at.gradient) / unit, self.fit.bound(&step));
            self.fit.runner.note_decrement(decrement);
            self.fit.iterations += 1;
            // Progress is uneven, so it takes several steps without any to show that only rounding is left.
            stalls += usize::from(decrement < 1e-14 && decrement > 0.5 * previous);
            let settled =
                decrement < 1e-24 || stalls > 6 || decrement < 1e-14 && !self.fit.is_small() && bound < TOLERANCE;
            if if self.precise {
                settled
            } else {
                decrement < 1e-10 || decrement < 1e-8 && decrement < 1e-3 * previous && iteration > 0
            } {
                curvature.forget();
                self.curvature = Some(curvature);
                return Ok(Point { value: at.value + decrement * unit / 2.0, ..at });
            }
            let to = line_search(&at, &step, bound, |coefficients, _| {
                self.evaluate(coefficients, cheap || iteration % 4 == 3)
            })?;
            curvature.learn(&at, &to);
            (self.curvature, at, previous) = (Some(curvature), to, decrement);
        }
        Err(Error::Convergence)
    }
}

/// Firth's estimate, and the penalised log-likelihood there.
pub fn firth(fit: &mut Fitting, start: Start) -> Result<(Optimum, f64)> {
    rank::drop_zero_columns(fit, |fit, column| fit.summary.pulls(column) == 0);
    if rank::has_flat_column(fit) {
        rank::survey(fit)?;
    }
    let start = if fit.is_small() { cold(&fit.problem, &fit.summary) } else { start.coefficients };
    let mut coefficients = fit.working_from_centred(start);
    for repairs in 0.. {
        let mut at = fit.evaluate(coefficients, Detail::Exact)?;
        let rebased = rank::condition(fit, &mut at, 0, repairs < 3)?.is_none();
        coefficients = at.coefficients;
        if !rebased {
            break;
        }
    }
    let mut climber = Climber { precise: true, ..Climber::restricted(fit, true, &[]) };
    let top = climber.climb_from(coefficients)?;
    Ok((climber.plain.ok_or(Error::Convergence)?, top.value))
}
