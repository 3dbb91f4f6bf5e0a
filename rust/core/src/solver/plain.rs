//! The log-likelihood itself as an objective.

use super::accelerate::QuasiNewton;
use super::convergence::{Measurable, MoveTest};
use super::evaluation::{ExactInformation, Hessian};
use super::information::{FactoredInformation, condition};
use super::likelihood::{FIRST_DAMPED_MOVE, Likelihood, damped_curvature};
use super::newton::{self, Accelerator, Ending, LastStep};
use super::objective::{Conditioning, ExactCurvature, Iterate, Objective, Point, Step};
use super::start::Start;
use crate::Result;
use crate::kernel::link::Information;
use crate::linalg::Gram;
use crate::pass::probe::{Probe, Probed};

/// Damping gives way by this factor for each step that it has held, so that a far optimum is still reached soon.
const LOOSENING: f64 = 1.5;

pub type Optimum = LastStep<FactoredInformation>;

/// Maximises the likelihood of the rows in use. Unless the estimate is known to be finite, it may end as diverging.
pub fn maximise(likelihood: &mut Likelihood, start: Start, is_finite: bool) -> Result<Ending<FactoredInformation>> {
    let mut accelerator = QuasiNewton::new(likelihood);
    let mut test = MoveTest::new(likelihood.scale(), is_finite);
    let first = first_exact_point(likelihood, start, accelerator.as_mut())?;
    let mut objective = Plain { likelihood, max_damped_move: FIRST_DAMPED_MOVE };
    newton::maximise(&mut objective, first, &mut accelerator, &mut test)
}

/// Evaluates the start exactly, or better coefficients if the accelerator finds some.
pub fn first_exact_point(
    likelihood: &Likelihood,
    start: Start,
    accelerator: Option<&mut QuasiNewton>,
) -> Result<(Point, ExactInformation)> {
    let evaluation = match start.evaluation {
        Some(evaluation) if matches!(evaluation.hessian, Hessian::Exact(_)) => return Ok(evaluation.into_exact()),
        other => other,
    };
    if let Some(accelerator) = accelerator
        && let Some(proposal) = accelerator.begin(likelihood, &start.coefficients, evaluation, start.sample_hessian)?
    {
        let (point, information) = evaluate(likelihood, proposal.coefficients)?;
        if point.value >= proposal.value_to_beat {
            return Ok((point, information));
        }
    }
    evaluate(likelihood, start.coefficients)
}

fn evaluate(likelihood: &Likelihood, coefficients: Vec<f64>) -> Result<(Point, ExactInformation)> {
    likelihood.evaluate_exactly(coefficients, Information::Observed)
}

struct Plain<'a, 'b> {
    likelihood: &'a mut Likelihood<'b>,
    max_damped_move: f64,
}

/// What must be added to the diagonal, so that no level or sparse column alone moves its rows by over `max_move`.
fn damping(likelihood: &Likelihood, point: &Point, gram: &Gram, max_move: f64) -> Vec<f64> {
    let mut added = vec![0.0; gram.size()];
    for column in (likelihood.problem.design.dense.len()..gram.size()).filter(|&column| !likelihood.dropped[column]) {
        let least = damped_curvature(point.gradient[column], likelihood.max_abs[column], max_move);
        added[column] = (least - gram.get(column, column)).max(0.0);
    }
    added
}

impl Objective for Plain<'_, '_> {
    type Hessian = ExactInformation;
    type Curvature = FactoredInformation;

    fn evaluate(&self, coefficients: Vec<f64>) -> Result<(Point, ExactInformation)> {
        evaluate(self.likelihood, coefficients)
    }

    fn factor(&mut self, point: Point, information: ExactInformation) -> Result<Iterate<FactoredInformation>> {
        let max_move = self.max_damped_move;
        let damp = |likelihood: &Likelihood, point: &Point, gram: &Gram| damping(likelihood, point, gram, max_move);
        let conditioned = condition(self.likelihood, (point, information), damp, evaluate)?;
        if matches!(conditioned.information.conditioning(), Conditioning::Damped | Conditioning::Singular) {
            self.max_damped_move *= LOOSENING;
        }
        Ok(Iterate { point: conditioned.point, curvature: conditioned.information, rebased: conditioned.rebased })
    }

    fn move_bound(&self, step: &[f64]) -> f64 {
        self.likelihood.move_bound(step)
    }

    fn record_step(&self, decrement: f64) {
        self.likelihood.record_step(decrement);
    }
}

impl Measurable for Plain<'_, '_> {
    fn probe(&self, point: &Point, step: &[f64], margins: bool) -> Result<Probed> {
        let pass = Probe { coefficients: point.coefficients.clone(), step: step.to_vec(), margin: margins };
        self.likelihood.ask("probe", pass)
    }
}

impl Accelerator<Plain<'_, '_>> for QuasiNewton {
    fn propose(&mut self, plain: &Plain, at: &Iterate<FactoredInformation>, step: &Step) -> Result<Option<Vec<f64>>> {
        self.follow(plain.likelihood, at, step)
    }
}
