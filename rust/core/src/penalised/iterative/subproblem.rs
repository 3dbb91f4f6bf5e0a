//! The penalised quadratic model of one Newton step, and its solution without a matrix.
//!
//! The intercept is eliminated: for any step in the other coefficients it takes its best value. That centres each
//! column on its mean under the rows' weights, though no sparse column is ever filled in. The intercepts of a
//! multinomial model stay among the columns.

use std::ops::Range;

use super::likelihood::{Evaluation, Likelihood};
use super::preconditioner::Preconditioner;
use crate::Result;
use crate::design::Design;
use crate::kernel::dense::{add_multiple, add_products, dot};
use crate::penalised::penalty::{Strength, first_kink};
use crate::penalised::training::Training;

/// Centring cancels a column's curvature at most down to this share, which is its rounding.
const MIN_CURVATURE: f64 = 1e-14;
/// Conjugate gradients then start afresh, from a new Newton step.
const MAX_ITERATIONS: usize = 500;
/// The lengths at which a step is tried, with the coefficients that would change sign set to zero.
const PROJECTED_LENGTHS: [f64; 4] = [1.0, 0.5, 0.2, 0.05];
/// A step is blocked if keeping the signs leaves less than this share of its gain. So many faces are then tried in
/// turn.
const BLOCKED: f64 = 0.25;
const MAX_FACES: usize = 20;
/// A penalty that curves by less than this share of the column's own curvature proves nothing, because of rounding.
const MIN_PENALTY_CURVATURE: f64 = 1e-10;

pub struct Subproblem<'a, L: Likelihood> {
    pub likelihood: &'a L,
    pub design: &'a Design,
    pub state: &'a L::State,
    /// The sum of the rows' weights.
    pub weight: f64,
    pub columns: &'a [u32],
    pub strengths: &'a [Strength],
    start: &'a [f64],
    /// The intercept's place among the columns, and its score.
    intercept: Option<usize>,
    pub intercept_score: f64,
    /// All zero without an intercept.
    pub means: Vec<f64>,
    /// Of the centred columns.
    score: Vec<f64>,
    pub diagonal: Vec<f64>,
    pub dense_gram: Vec<f64>,
    /// The place of each free coefficient, with what is added to its curvature.
    damping: Vec<(usize, f64)>,
}

/// Some of a subproblem's coefficients, which are free to move.
pub struct Face {
    pub places: Vec<usize>,
    pub columns: Vec<u32>,
    pub strengths: Vec<Strength>,
    pub means: Vec<f64>,
    pub diagonal: Vec<f64>,
}

impl<'a, L: Likelihood> Subproblem<'a, L> {
    pub fn new(
        likelihood: &'a L,
        design: &'a Design,
        training: &Training,
        at: &'a Evaluation<L::State>,
        margins: &[[f64; 3]],
        (columns, strengths): (&'a [u32], &'a [Strength]),
        start: &'a [f64],
    ) -> Self {
        let is_centred = design.has_intercept() && likelihood.equations() == 1;
        let intercept = columns.binary_search(&(design.constant.start as u32)).ok().filter(|_| is_centred);
        let intercept_score = intercept.map_or(0.0, |k| margins[k][0]);
        let per_weight = if intercept.is_some() { at.weight.recip() } else { 0.0 };
        let means: Vec<f64> = margins.iter().map(|margins| margins[1] * per_weight).collect();
        let score = margins.iter().zip(&means).map(|(margins, mean)| margins[0] - mean * intercept_score);
        let diagonal = margins.iter().zip(&means).map(|(&[_, sum, squares], mean)| {
            (squares - mean * sum).max(MIN_CURVATURE * squares + f64::MIN_POSITIVE.sqrt())
        });
        let mut diagonal: Vec<f64> = diagonal.collect();
        let free = (0..columns.len()).filter(|&k| strengths[k].is_free());
        let damping: Vec<_> = free.map(|k| (k, training.damping(columns[k] as usize, at.weight))).collect();
        for &(k, added) in &damping {
            diagonal[k] += added;
        }
        Self {
            likelihood,
            design,
            state: &at.state,
            weight: at.weight,
            columns,
            strengths,
            start,
            intercept,
            intercept_score,
            score: score.collect(),
            diagonal,
            damping,
            means,
            dense_gram: likelihood.dense_gram(&at.state),
        }
    }

    /// The places of all the coefficients but the intercept.
    pub fn movable(&self) -> std::iter::Chain<Range<usize>, Range<usize>> {
        let skipped = self.intercept.unwrap_or(self.columns.len());
        (0..skipped).chain(skipped + 1..self.columns.len())
    }

    fn face(&self, is_free: impl Fn(usize) -> bool) -> Face {
        let places: Vec<usize> = self.movable().filter(|&k| is_free(k)).collect();
        Face {
            columns: gathered(self.columns, &places),
            strengths: gathered(self.strengths, &places),
            means: gathered(&self.means, &places),
            diagonal: gathered(&self.diagonal, &places),
            places,
        }
    }

    /// How far the start is from the KKT conditions, as the gain of a step in the preconditioner's metric.
    pub fn residual(&self) -> f64 {
        let residual = |k: usize| self.strengths[k].residual(self.start[k], self.score[k]);
        let face = self.face(|k| self.strengths[k].is_smooth_at(self.start[k]) || residual(k) != 0.0);
        let residuals: Vec<f64> = face.places.iter().map(|&k| residual(k)).collect();
        let mut step = vec![0.0; residuals.len()];
        Preconditioner::new(self, &face).solve(&residuals, &mut step);
        0.5 * (dot(&residuals, &step) + self.intercept_score.powi(2) / self.weight)
    }

    /// What is left to gain if the residuals lie along directions that change no prediction, as they can with dummies
    /// that add up to the intercept. No Newton step shows those, since only the penalty curves there. For a ridge this
    /// is the duality gap. The lasso is given the curvature `l1 / |b|` of the parabola that touches it at `b`.
    pub fn penalty_gap(&self) -> f64 {
        let gap = |k: usize| {
            let strength = self.strengths[k];
            let b = self.start[k];
            let curvature = strength.l2 + if strength.l1 > 0.0 { strength.l1 / b.abs() } else { 0.0 };
            let floor = MIN_PENALTY_CURVATURE * self.diagonal[k];
            if curvature > 0.0 { strength.residual(b, self.score[k]).powi(2) / curvature.max(floor) } else { 0.0 }
        };
        0.5 * self.movable().map(gap).sum::<f64>()
    }

    /// Better coefficients than the start, with a residual of about `goal` or less unless their signs were in the way.
    /// `shift` lowers their penalty without changing any prediction. If the fit `is_stalled`, coordinate descent is not
    /// trusted to finish, and faces are solved until no kink is in the way.
    pub fn solve(&self, goal: f64, is_stalled: bool, shift: impl Fn(&mut [f64])) -> Result<Vec<f64>> {
        let mut coefficients = self.start.to_vec();
        let has_kinks = self.strengths.iter().any(|strength| strength.l1 > 0.0);
        let is_solved = has_kinks && self.likelihood.descend(self, &mut coefficients, goal)?;
        shift(&mut coefficients);
        if !is_solved || is_stalled {
            let enough = if is_stalled { 1.0 } else { BLOCKED };
            for _ in 0..MAX_FACES {
                if self.solve_face(&mut coefficients, goal, enough)? {
                    break;
                }
            }
        }
        if let Some(intercept) = self.intercept {
            let mean_move = dot(&self.means, &difference(&coefficients, self.start));
            coefficients[intercept] += self.intercept_score / self.weight - mean_move;
        }
        Ok(coefficients)
    }

    /// The places of each block of dummies, if they are centred.
    pub fn dummies(&self, columns: &[u32]) -> Vec<Range<usize>> {
        let place = |column: usize| columns.partition_point(|&j| (j as usize) < column);
        let blocks = self.design.cells.iter().filter(|(_, block)| block.value.is_none() && self.intercept.is_some());
        blocks.map(|(first, block)| place(*first)..place(first + block.positions.len())).collect()
    }

    /// The centred `X'WX vector`, with the damping and without the ridge.
    fn product(&self, face: &Face, vector: &[f64]) -> Result<Vec<f64>> {
        let mut product = self.likelihood.hessian_product(self.state, &face.columns, vector)?;
        add_multiple(&mut product, -self.weight * dot(&face.means, vector), &face.means);
        for (place, added) in &self.damping {
            if let Ok(k) = face.places.binary_search(place) {
                product[k] += added * vector[k];
            }
        }
        Ok(product)
    }

    /// Finds each coefficient's best value with the others held, and goes as far towards all of them as is best
    /// (Jacobi's method). It takes one product, where coordinate descent would take a pass for each column.
    pub fn move_all_at_once(&self, coefficients: &mut [f64]) -> Result<()> {
        let face = self.face(|_| true);
        let best = |&k: &usize| self.strengths[k].best(self.start[k], self.score[k], self.diagonal[k]);
        let step = difference(&face.places.iter().map(best).collect::<Vec<_>>(), &gathered(self.start, &face.places));
        let mut slope = 0.0;
        let mut curvature = dot(&step, &self.product(&face, &step)?);
        for (&k, &step) in face.places.iter().zip(&step) {
            let ridge = self.strengths[k].l2 * step * step;
            slope += self.strengths[k].gain(self.start[k], self.start[k] + step, self.score[k]) + 0.5 * ridge;
            curvature += ridge;
        }
        let length = if slope < curvature { slope / curvature } else { 1.0 };
        for (&k, step) in face.places.iter().zip(step) {
            coefficients[k] += length * step;
        }
        Ok(())
    }

    /// Improves the coefficients that are not at a kink, keeping their signs or setting them to zero. Returns false if
    /// kinks left less than `enough` of the gain. The smaller face must then be solved before any coefficient leaves
    /// zero again, or the same ones would block every step.
    fn solve_face(&self, coefficients: &mut [f64], goal: f64, enough: f64) -> Result<bool> {
        let mut score = self.score.clone();
        let moved = self.face(|k| self.strengths[k].is_smooth_at(coefficients[k]) || self.start[k] != 0.0);
        let face = if coefficients == self.start {
            moved
        } else {
            let step: Vec<f64> = moved.places.iter().map(|&k| coefficients[k] - self.start[k]).collect();
            for (&k, product) in moved.places.iter().zip(self.product(&moved, &step)?) {
                score[k] -= product;
            }
            self.face(|k| self.strengths[k].is_smooth_at(coefficients[k]))
        };
        let from = gathered(coefficients, &face.places);
        let score = gathered(&score, &face.places);
        let (step, gain) = self.conjugate_gradients(&face, &from, &score, goal)?;
        let (to, kept_gain) = self.keep_signs(&face, &from, &score, &step, gain)?;
        for (&k, b) in face.places.iter().zip(to) {
            coefficients[k] = b;
        }
        Ok(kept_gain >= enough * gain)
    }

    /// A step on the face as if no sign mattered, and its gain (Nocedal and Wright, algorithm 5.3).
    fn conjugate_gradients(&self, face: &Face, from: &[f64], score: &[f64], goal: f64) -> Result<(Vec<f64>, f64)> {
        let preconditioner = Preconditioner::new(self, face);
        let ridge: Vec<f64> = face.strengths.iter().map(|strength| strength.l2).collect();
        let has_kinks = face.strengths.iter().any(|strength| strength.l1 > 0.0);
        let mut residual: Vec<f64> = (0..from.len()).map(|k| face.strengths[k].residual(from[k], score[k])).collect();
        let mut step = vec![0.0; from.len()];
        let mut scaled = vec![0.0; from.len()];
        preconditioner.solve(&residual, &mut scaled);
        let mut direction = scaled.clone();
        let mut size = dot(&residual, &scaled);
        let mut gain = 0.0;
        for _ in 0..MAX_ITERATIONS {
            if 0.5 * size <= goal {
                break;
            }
            let mut product = self.product(face, &direction)?;
            add_products(&mut product, &ridge, &direction);
            let curvature = dot(&direction, &product);
            // Along a direction that changes no prediction, only a kink ends the way.
            let length = size / curvature.max(MIN_CURVATURE * size);
            add_multiple(&mut step, length, &direction);
            gain += 0.5 * length * size;
            if curvature <= MIN_CURVATURE * size || has_kinks && overshoot(face, from, &step) > 0.5 * gain {
                break;
            }
            add_multiple(&mut residual, -length, &product);
            preconditioner.solve(&residual, &mut scaled);
            let last_size = std::mem::replace(&mut size, dot(&residual, &scaled));
            for (direction, scaled) in direction.iter_mut().zip(&scaled) {
                *direction = scaled + size / last_size * *direction;
            }
        }
        Ok((step, gain))
    }

    /// The end of a `step` that would `gain` this much if no coefficient changed sign, by a projected search (Moré and
    /// Toraldo, 1991), and what it does gain.
    fn keep_signs(&self, face: &Face, from: &[f64], score: &[f64], step: &[f64], gain: f64) -> Result<(Vec<f64>, f64)> {
        let projected = |length: f64| -> Vec<f64> {
            let end = |k: usize| from[k] + length * step[k];
            (0..from.len()).map(|k| if face.strengths[k].is_crossed(from[k], end(k)) { 0.0 } else { end(k) }).collect()
        };
        let moves = (0..from.len()).map(|k| (face.strengths[k], from[k], step[k]));
        let Some((safe_length, first)) = first_kink(moves).filter(|kink| kink.0 < 1.0) else {
            return Ok((projected(1.0), gain));
        };
        let safe_gain = gain * safe_length * (2.0 - safe_length);
        for length in PROJECTED_LENGTHS.into_iter().filter(|&length| length > safe_length) {
            let to = projected(length);
            let product = self.product(face, &difference(&to, from))?;
            let gains = (0..from.len()).map(|k| face.strengths[k].gain(from[k], to[k], score[k] - 0.5 * product[k]));
            let projected_gain: f64 = gains.sum();
            if projected_gain > safe_gain {
                return Ok((to, projected_gain));
            }
        }
        let mut to = projected(safe_length);
        to[first] = 0.0;
        Ok((to, safe_gain))
    }
}

/// About what it would cost to take the coefficients that a step carries past zero back there.
fn overshoot(face: &Face, from: &[f64], step: &[f64]) -> f64 {
    let crossed = (0..from.len()).filter(|&k| face.strengths[k].is_crossed(from[k], from[k] + step[k]));
    crossed.map(|k| 0.5 * face.diagonal[k] * (from[k] + step[k]).powi(2)).sum()
}

fn gathered<T: Copy>(values: &[T], places: &[usize]) -> Vec<T> {
    places.iter().map(|&k| values[k]).collect()
}

fn difference(a: &[f64], b: &[f64]) -> Vec<f64> {
    crate::linalg::plus(a, -1.0, b)
}
