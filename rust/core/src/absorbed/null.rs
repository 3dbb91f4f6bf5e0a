//! The model with an intercept and the offset alone, on the rows that are kept.

use super::objective::Likelihood;
use crate::Result;
use crate::family::binary::Totals;
use crate::kernel::link::Information;
use crate::solver::convergence::ValueTest;
use crate::solver::newton::{self, Accelerator};
use crate::solver::objective::{Conditioning, Curvature, ExactCurvature, Iterate, Objective, Point, Step};

pub fn log_likelihood(likelihood: &Likelihood) -> Result<f64> {
    let totals = Totals { successes: likelihood.survey.successes, failures: likelihood.survey.failures };
    if likelihood.problem.design.offset.is_none() {
        return Ok(totals.intercept_log_likelihood());
    }
    let first_pass = likelihood.runner.passes();
    let mut objective = Intercept(likelihood);
    let start = objective.evaluate(vec![totals.intercept(likelihood.problem.link)])?;
    let ending = newton::maximise(&mut objective, start, &mut Plain, &mut ValueTest::new(likelihood.scale(), true))?;
    likelihood.runner.relabel(first_pass, "null");
    Ok(ending.converged()?.value())
}

/// The likelihood with the same effect in every group, and nothing else.
struct Intercept<'a, 'b>(&'b Likelihood<'a>);

struct Weight(f64);

impl Curvature for Weight {
    fn solve(&self, right: &[f64]) -> Result<Vec<f64>> {
        Ok(vec![right[0] / self.0.max(f64::EPSILON * right[0].abs()).max(f64::MIN_POSITIVE)])
    }
}

impl ExactCurvature for Weight {
    fn conditioning(&self) -> Conditioning {
        Conditioning::Sound
    }
}

impl Objective for Intercept<'_, '_> {
    type Hessian = ();
    type Curvature = Weight;

    fn evaluate(&self, coefficients: Vec<f64>) -> Result<(Point, ())> {
        let groups = self.0.arrangement.effects.groups();
        let first = self.0.slopes() + groups.start;
        let mut all = vec![0.0; first];
        all.resize(first + groups.len(), coefficients[0]);
        let (point, _) = self.0.derivatives(all, Information::Observed, false)?;
        let gradient = vec![point.gradient[first..].iter().sum()];
        Ok((Point { coefficients, gradient, ..point }, ()))
    }

    fn factor(&mut self, point: Point, (): ()) -> Result<Iterate<Weight>> {
        Ok(Iterate { curvature: Weight(point.weight), point, rebased: false })
    }

    fn move_bound(&self, step: &[f64]) -> f64 {
        step[0].abs()
    }
}

struct Plain;

impl<O: Objective> Accelerator<O> for Plain {
    fn propose(&mut self, _: &O, _: &Iterate<O::Curvature>, _: &Step) -> Result<Option<Vec<f64>>> {
        Ok(None)
    }
}
