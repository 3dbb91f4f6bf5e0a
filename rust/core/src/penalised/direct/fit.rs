//! Proximal Newton for one penalty on one training set, taken a pass at a time so that many fits can share each pass.

use std::sync::Arc;

use super::active_set::{ProximalStep, proximal_step};
use crate::kernel::dense::add_multiple;
use crate::linalg::{Square, dot, plus};
use crate::pass::penalised::QuerySums;
use crate::penalised::penalty::{self, Segment, Strength};
use crate::penalised::solution::Minimum;
use crate::penalised::tolerance::Tolerance;
use crate::penalised::training::Training;
use crate::solver::line_search::is_acceptable;

/// Under this relative gain, the weights are about what they will be at the minimum.
const NEAR: f64 = 1e-4;
/// A step should cut the gain to this share, when near and when not. If it does not, the Hessian is too stale.
const CONTRACTION_NEAR: f64 = 0.05;
const CONTRACTION_FAR: f64 = 0.3;
/// A borrowed Hessian that overstates some row's information by more than this makes the gap's bound too loose.
const MAX_SLACK: f64 = 30.0;
/// A fit that has taken so many passes sums its own Hessian in each further one.
const PATIENCE: usize = 7;

/// `X'WX` of a training set at some coefficients.
pub struct Hessian {
    pub coefficients: Vec<f64>,
    pub matrix: Square,
    /// The sum of `W`.
    pub weight: f64,
}

impl Hessian {
    /// The weighted root mean square of the differences between two linear predictors.
    pub fn distance(&self, a: &[f64], b: &[f64]) -> f64 {
        let difference = plus(a, -1.0, b);
        (dot(&difference, &self.matrix.times(&difference)) / self.weight).abs().sqrt()
    }
}

/// The sums of a pass at some coefficients.
#[derive(Clone)]
pub struct Evaluation {
    pub coefficients: Vec<f64>,
    pub score: Vec<f64>,
    pub sums: QuerySums,
}

/// Which Hessian a fit wants from the next pass.
#[derive(Clone)]
pub enum Wish {
    Keep(Arc<Hessian>),
    /// A new one, at its own coefficients or at others that are near by this one's measure.
    Nearby(Arc<Hessian>),
    AtTrial,
}

/// A converged fit.
pub struct Solved {
    pub last: Evaluation,
    pub step: ProximalStep,
    pub hessian: Arc<Hessian>,
}

impl Solved {
    /// The last step is taken, though no pass has seen its end.
    pub fn minimum(&self) -> Minimum {
        let step = plus(&self.step.destination, -1.0, &self.last.coefficients);
        let change = 0.5 * (dot(&step, &self.last.score) + dot(&step, &self.step.score));
        Minimum {
            coefficients: self.step.destination.clone(),
            log_likelihood: self.last.sums.log_likelihood + change,
            held_log_likelihood: self.last.sums.held_log_likelihood,
        }
    }
}

pub struct Fit<'a> {
    training: &'a Training,
    strengths: Vec<Strength>,
    tolerance: Tolerance,
    /// Whether it sums a Hessian of its own in every pass.
    is_lavish: bool,
    /// The coefficients for the next pass.
    pub trial: Vec<f64>,
    pub wish: Wish,
    /// Where the step to the trial began.
    base: Option<Evaluation>,
    /// The steps since the Hessian was summed, each with the fall of the score over it.
    secants: Vec<(Vec<f64>, Vec<f64>)>,
    last_gain: f64,
    passes: usize,
    has_renewed: bool,
}

impl<'a> Fit<'a> {
    pub fn new(training: &'a Training, strengths: Vec<Strength>, tolerance: Tolerance, trial: Vec<f64>) -> Self {
        Self {
            training,
            strengths,
            tolerance,
            is_lavish: true,
            trial,
            wish: Wish::AtTrial,
            base: None,
            secants: Vec::new(),
            last_gain: f64::INFINITY,
            passes: 0,
            has_renewed: false,
        }
    }

    /// Takes a first step from the trial, where the score and the sum of the weights are about as given.
    pub fn predict(&mut self, score: &[f64], weight: f64, hessian: &Hessian) {
        self.trial = proximal_step(&self.curvature(hessian, weight), score, &self.trial, &self.strengths).destination;
    }

    /// The same from a point that a pass has seen, to which the fit can fall back.
    pub fn step_from(&mut self, base: &Evaluation, hessian: &Hessian) {
        self.predict(&base.score, base.sums.weight, hessian);
        self.base = Some(base.clone());
    }

    /// Has the fit use this Hessian for as long as it serves.
    pub fn borrow(&mut self, hessian: Arc<Hessian>) {
        self.is_lavish = false;
        self.wish = Wish::Keep(hessian);
    }

    /// Takes in a pass at the trial. The result is the solution, or else there is a new trial.
    pub fn advance(&mut self, here: Evaluation, hessian: Arc<Hessian>) -> Option<Solved> {
        self.passes += 1;
        if !self.accepts(&here) {
            let origin = self.base.as_ref().map_or(vec![0.0; here.score.len()], |base| base.coefficients.clone());
            self.trial = plus(&origin, 0.5, &plus(&self.trial, -1.0, &origin));
            self.wish = Wish::AtTrial;
            return None;
        }
        let objective = penalty::total(&self.strengths, &here.coefficients) - here.sums.log_likelihood;
        let mut matrix = self.curvature(&hessian, here.sums.weight);
        let step = proximal_step(&matrix, &here.score, &here.coefficients, &self.strengths);
        let gain = step.gain / objective;
        // The true Hessian is at least the scaled one over this slack, so the true Newton gain is at most their
        // product.
        let slack = here.sums.greatest_fall * here.sums.weight / hessian.weight;
        if self.tolerance.is_met(gain * slack, self.last_gain) {
            return Some(Solved { last: here, step, hessian });
        }

        match (&self.wish, &self.base) {
            (Wish::Keep(_), Some(base)) => {
                let step = plus(&here.coefficients, -1.0, &base.coefficients);
                self.secants.push((step, plus(&base.score, -1.0, &here.score)));
            }
            _ => self.secants.clear(),
        }
        self.trial = if self.secants.is_empty() {
            step.destination
        } else {
            for (step, fall) in &self.secants {
                update_by_bfgs(&mut matrix, step, fall);
            }
            proximal_step(&matrix, &here.score, &here.coefficients, &self.strengths).destination
        };
        self.wish = self.next_wish(gain, slack, hessian);
        self.last_gain = gain;
        self.base = Some(here);
        None
    }

    /// The Hessian at other coefficients if all the weights changed by one factor, damped.
    fn curvature(&self, hessian: &Hessian, weight: f64) -> Square {
        let size = hessian.matrix.size;
        let factor = weight / hessian.weight;
        let mut values: Vec<f64> = hessian.matrix.values.iter().map(|entry| factor * entry).collect();
        for j in (0..size).filter(|&j| self.strengths[j].is_free()) {
            values[j * size + j] += self.training.damping(j, weight);
        }
        Square { size, values }
    }

    fn accepts(&self, here: &Evaluation) -> bool {
        let Some(base) = &self.base else { return here.sums.log_likelihood.is_finite() };
        let segment = Segment { strengths: &self.strengths, from: &base.coefficients, to: &here.coefficients };
        let point =
            |at: &Evaluation| segment.point(&at.coefficients, at.sums.log_likelihood, &at.score, at.sums.weight);
        let start = point(base);
        let end = point(here);
        let bound = self.training.move_bound(segment.direction().into_iter().enumerate());
        is_acceptable(&start, &end, segment.promise(&start), segment.promise(&end), bound)
    }

    fn next_wish(&mut self, gain: f64, slack: f64, hessian: Arc<Hessian>) -> Wish {
        let is_stale = if gain < NEAR {
            gain > CONTRACTION_NEAR * self.last_gain || slack > MAX_SLACK
        } else {
            gain > CONTRACTION_FAR * self.last_gain
        };
        if self.is_lavish || self.passes >= PATIENCE || is_stale && self.has_renewed {
            Wish::AtTrial
        } else if is_stale {
            self.has_renewed = true;
            Wish::Nearby(hessian)
        } else {
            Wish::Keep(hessian)
        }
    }
}

/// Makes `matrix * step` equal to `fall` (Nocedal and Wright, equation 6.19).
fn update_by_bfgs(matrix: &mut Square, step: &[f64], fall: &[f64]) {
    let image = matrix.times(step);
    let old_curvature = dot(step, &image);
    let new_curvature = dot(step, fall);
    if old_curvature > 0.0 && new_curvature > 0.0 {
        for (j, row) in matrix.values.chunks_mut(step.len()).enumerate() {
            add_multiple(row, -image[j] / old_curvature, &image);
            add_multiple(row, fall[j] / new_curvature, fall);
        }
    }
}
