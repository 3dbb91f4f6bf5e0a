//! The likelihood, with or without Firth's penalty, under linear constraints: for profile limits and for tests.
//!
//! Only the maximum is wanted, which converges even where the coefficients do not, so no proof of overlap is needed.

use super::accelerate::{QuasiNewton, Secant};
use super::convergence::ValueTest;
use super::evaluation::ExactInformation;
use super::firth;
use super::information::FactoredInformation;
use super::likelihood::Likelihood;
use super::newton::{self, Accelerator};
use super::objective::{Conditioning, Curvature, ExactCurvature, Iterate, Objective, Point, Step};
use crate::kernel::link::Information;
use crate::linalg::cholesky::Cholesky;
use crate::linalg::sparse::Echelon;
use crate::linalg::{Sparse, plus};
use crate::{Error, Result};

#[derive(Clone, Copy, PartialEq)]
pub enum Penalty {
    None,
    Firth,
}

pub struct Restricted<'a> {
    likelihood: &'a Likelihood<'a>,
    penalty: Penalty,
    /// Working functionals that are put at zero, by pivot.
    zeros: Echelon,
    /// Columns that no step changes.
    fixed: Vec<bool>,
    /// Working functionals that no step changes.
    constraints: Vec<Sparse>,
    /// From the last maximum, which is usually near the next.
    last_curvature: Option<Constrained>,
}

pub struct Maximum {
    pub value: f64,
    pub coefficients: Vec<f64>,
    /// Lagrange's: how fast the maximum rises with the value of each constraint.
    pub multipliers: Vec<f64>,
}

impl<'a> Restricted<'a> {
    /// Keeps each of these working functionals at zero.
    pub fn at_zero(likelihood: &'a Likelihood<'a>, penalty: Penalty, zeros: Echelon) -> Self {
        let mut fixed = likelihood.dropped.clone();
        let mut constraints = Vec::new();
        for (pivot, functional) in &zeros.0 {
            if functional.len() == 1 {
                fixed[*pivot] = true;
            } else {
                constraints.push(functional.clone());
            }
        }
        Self { likelihood, penalty, zeros, fixed, constraints, last_curvature: None }
    }

    /// Keeps one working functional at the value that it has in each start.
    pub fn holding(likelihood: &'a Likelihood<'a>, penalty: Penalty, functional: Sparse) -> Self {
        Self { constraints: vec![functional], ..Self::at_zero(likelihood, penalty, Echelon::default()) }
    }

    /// Climbs from working coefficients, which are first put on the constraints.
    pub fn maximise(&mut self, mut start: Vec<f64>) -> Result<Maximum> {
        for (pivot, functional) in &self.zeros.0 {
            start[*pivot] -= functional.dot(&start);
        }
        let likelihood = self.likelihood;
        let mut test = ValueTest::new(likelihood.scale(), self.penalty == Penalty::None);
        let ending = match self.penalty {
            Penalty::Firth => {
                let first = self.evaluate(start)?;
                newton::maximise(self, first, &mut likelihood.accelerated.then(Secant::default), &mut test)?
            }
            Penalty::None => {
                let mut accelerator = QuasiNewton::constrained(likelihood);
                let first = self.first_exact_point(start, accelerator.as_mut())?;
                newton::maximise(self, first, &mut accelerator, &mut test)?
            }
        };
        let last = ending.converged()?;
        let maximum = Maximum {
            value: last.value(),
            multipliers: last.at.curvature.split(&last.at.point.gradient)?.1,
            coefficients: last.coefficients(),
        };
        self.last_curvature = Some(last.at.curvature);
        Ok(maximum)
    }

    fn first_exact_point(
        &mut self,
        start: Vec<f64>,
        accelerator: Option<&mut QuasiNewton>,
    ) -> Result<(Point, Option<ExactInformation>)> {
        if let (Some(accelerator), Some(curvature)) = (accelerator, self.last_curvature.take())
            && let Some(proposal) = accelerator.resume(self.likelihood, &start, &curvature)?
        {
            let (point, information) = self.evaluate(proposal.coefficients)?;
            if point.value >= proposal.value_to_beat {
                return Ok((point, information));
            }
        }
        self.evaluate(start)
    }
}

impl Objective for Restricted<'_> {
    /// None where Firth's penalty is minus infinity.
    type Hessian = Option<ExactInformation>;
    type Curvature = Constrained;

    fn evaluate(&self, coefficients: Vec<f64>) -> Result<(Point, Self::Hessian)> {
        Ok(match self.penalty {
            Penalty::None => {
                let (point, information) = self.likelihood.evaluate_exactly(coefficients, Information::Observed)?;
                (point, Some(information))
            }
            Penalty::Firth => {
                let (point, hessian) = firth::evaluate(self.likelihood, coefficients)?;
                (point, hessian.adjusted.map(|(information, _)| information))
            }
        })
    }

    fn factor(&mut self, point: Point, information: Self::Hessian) -> Result<Iterate<Constrained>> {
        let information = information.ok_or(Error::Convergence)?;
        let free = FactoredInformation::in_every_column(self.likelihood, information, &self.fixed)?;
        let curvature = Constrained::new(free, self.constraints.clone(), self.fixed.len())?;
        Ok(Iterate { point, curvature, rebased: false })
    }

    fn move_bound(&self, step: &[f64]) -> f64 {
        self.likelihood.move_bound(step)
    }

    fn record_step(&self, decrement: f64) {
        self.likelihood.record_step(decrement);
    }
}

impl Accelerator<Restricted<'_>> for QuasiNewton {
    fn propose(&mut self, objective: &Restricted, at: &Iterate<Constrained>, step: &Step) -> Result<Option<Vec<f64>>> {
        self.follow(objective.likelihood, at, step)
    }
}

/// Solves among the directions `d` with `A d = 0`, by the range-space method (Nocedal and Wright, section 16.2).
pub struct Constrained {
    free: FactoredInformation,
    /// The rows of `A`, and `H^-1` times each.
    constraints: Vec<Sparse>,
    responses: Vec<Vec<f64>>,
    /// Of `A H^-1 A'`.
    schur: Cholesky,
}

impl Constrained {
    fn new(free: FactoredInformation, constraints: Vec<Sparse>, size: usize) -> Result<Self> {
        let responses = constraints.iter().map(|row| free.solve(&row.to_dense(size))).collect::<Result<Vec<_>>>()?;
        let products = responses.iter().flat_map(|response| constraints.iter().map(|row| row.dot(response)));
        let schur = Cholesky::new(products.collect(), &vec![0.0; constraints.len()]);
        Ok(Self { free, constraints, responses, schur })
    }

    /// The step `H^-1 (g - A' m)`, and the multipliers `m = (A H^-1 A')^-1 A H^-1 g`.
    fn split(&self, gradient: &[f64]) -> Result<(Vec<f64>, Vec<f64>)> {
        let mut step = self.free.solve(gradient)?;
        let mut multipliers: Vec<f64> = self.constraints.iter().map(|row| row.dot(&step)).collect();
        self.schur.solve(&mut multipliers);
        for (response, multiplier) in self.responses.iter().zip(&multipliers) {
            step = plus(&step, -multiplier, response);
        }
        Ok((step, multipliers))
    }
}

impl Curvature for Constrained {
    fn solve(&self, right: &[f64]) -> Result<Vec<f64>> {
        Ok(self.split(right)?.0)
    }
}

impl ExactCurvature for Constrained {
    fn conditioning(&self) -> Conditioning {
        self.free.conditioning()
    }
}
