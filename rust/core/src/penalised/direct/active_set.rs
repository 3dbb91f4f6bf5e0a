//! The exact proximal Newton step, by an active-set method on `X'WX` (as in Lee, Battle, Raina and Ng, 2007).
//!
//! Coordinate descent guesses which coefficients are zero and the signs of the others. Given those the problem is a
//! linear system, and where its solution changes a sign the guess is corrected.

use crate::kernel::dense::add_multiple;
use crate::linalg::Square;
use crate::linalg::cholesky::Cholesky;
use crate::penalised::penalty::{Strength, first_kink};

/// A column with less than this share of its squares left after the earlier ones depends on them.
const DEPENDENT: f64 = 1e-12;
/// Along a direction that changes no prediction, a slope under this share of its terms is rounding.
const TIE: f64 = 1e-8;
/// This many sweeps cost about as much as factoring a matrix of a few hundred columns.
const MAX_SWEEPS: usize = 30;
/// Each guess gains, so none comes twice. Few steps need more than three.
const MAX_GUESSES: usize = 1000;

pub struct ProximalStep {
    pub destination: Vec<f64>,
    /// What the penalised quadratic gains.
    pub gain: f64,
    /// The quadratic's score at the destination.
    pub score: Vec<f64>,
}

/// Maximises `score'd - d'Hd / 2 - penalty(start + d)`. The columns that it leaves with a lasso penalty and a
/// coefficient are linearly independent, and of two that would do equally well it uses the earlier.
pub fn proximal_step(hessian: &Square, score: &[f64], start: &[f64], strengths: &[Strength]) -> ProximalStep {
    let mut quadratic = Quadratic { hessian, strengths, coefficients: start.to_vec(), score: score.to_vec() };
    let origin = quadratic.clone();
    let mut last_signs = Vec::new();
    for _ in 0..MAX_GUESSES {
        for _ in 0..MAX_SWEEPS {
            if !quadratic.sweep() {
                break;
            }
        }
        while !quadratic.solve_face() {}
        let signs: Vec<_> = quadratic.coefficients.iter().map(|b| b.partial_cmp(&0.0)).collect();
        if !quadratic.has_violators() || signs == last_signs {
            break;
        }
        last_signs = signs;
    }
    ProximalStep { gain: quadratic.gain_over(&origin), destination: quadratic.coefficients, score: quadratic.score }
}

#[derive(Clone)]
struct Quadratic<'a> {
    hessian: &'a Square,
    strengths: &'a [Strength],
    coefficients: Vec<f64>,
    /// At the coefficients, without the penalty.
    score: Vec<f64>,
}

impl Quadratic<'_> {
    fn set(&mut self, j: usize, value: f64) {
        let change = value - self.coefficients[j];
        if change != 0.0 {
            add_multiple(&mut self.score, -change, self.hessian.row(j));
            self.coefficients[j] = value;
        }
    }

    fn gain_over(&self, origin: &Self) -> f64 {
        let gain = |(j, strength): (usize, &Strength)| {
            strength.gain(origin.coefficients[j], self.coefficients[j], 0.5 * (origin.score[j] + self.score[j]))
        };
        self.strengths.iter().enumerate().map(gain).sum()
    }

    fn residual(&self, j: usize) -> f64 {
        self.strengths[j].residual(self.coefficients[j], self.score[j])
    }

    fn has_violators(&self) -> bool {
        (0..self.score.len()).any(|j| !self.strengths[j].is_smooth_at(self.coefficients[j]) && self.residual(j) != 0.0)
    }

    /// One cycle of coordinate descent. Returns whether any coefficient left zero, reached it or passed it.
    fn sweep(&mut self) -> bool {
        let mut changed_signs = false;
        for (j, strength) in self.strengths.iter().enumerate() {
            let old = self.coefficients[j];
            let curvature = self.hessian.row(j)[j];
            // A free column at zero may depend on earlier ones, which only the factorisation can tell.
            if curvature + strength.l2 > 0.0 && (strength.l1 > 0.0 || old != 0.0) {
                let new = strength.best(old, self.score[j], curvature);
                changed_signs |= strength.l1 > 0.0 && new.partial_cmp(&0.0) != old.partial_cmp(&0.0);
                self.set(j, new);
            }
        }
        changed_signs
    }

    /// Moves towards the best coefficients that have the present zeros and signs. Returns whether it got there.
    /// Otherwise there is at least one more zero.
    fn solve_face(&mut self) -> bool {
        let mut face: Vec<usize> =
            (0..self.score.len()).filter(|&j| self.strengths[j].is_smooth_at(self.coefficients[j])).collect();
        face.sort_by_key(|&j| self.strengths[j].l1 > 0.0);
        let factor = self.factor(&face);
        if self.drop_dependent(&face, &factor) {
            return false;
        }
        let mut step: Vec<f64> = face.iter().map(|&j| self.residual(j)).collect();
        factor.solve(&mut step);
        let Some(kink) = self.kink(&face, &step).filter(|kink| kink.0 < 1.0) else {
            self.advance(&face, &step, 1.0);
            return true;
        };
        // Going as far as the first kink always gains. Stopping each coefficient at its own may save many rounds.
        let mut projected = self.clone();
        projected.advance(&face, &step, 1.0);
        self.advance_to_kink(&face, &step, kink);
        if projected.gain_over(self) > 0.0 {
            *self = projected;
        }
        face.iter().all(|&j| self.strengths[j].is_smooth_at(self.coefficients[j]))
    }

    fn factor(&self, face: &[usize]) -> Cholesky {
        let size = face.len();
        let mut lower = vec![0.0; size * size];
        let mut floors = Vec::with_capacity(size);
        for (k, &j) in face.iter().enumerate() {
            let row = self.hessian.row(j);
            let column = &mut lower[k * size..][k..size];
            for (entry, &i) in column.iter_mut().zip(&face[k..]) {
                *entry = row[i];
            }
            column[0] += self.strengths[j].l2;
            floors.push(DEPENDENT * column[0]);
        }
        Cholesky::new(lower, &floors)
    }

    /// A dependent column gives a direction that changes no prediction. Follows each such direction, the way that the
    /// penalty falls, until a coefficient is zero. Returns whether there was any.
    fn drop_dependent(&mut self, face: &[usize], factor: &Cholesky) -> bool {
        let mut dropped = false;
        for (k, &dependent) in face.iter().enumerate() {
            if !factor.skipped[k] || self.strengths[dependent].l1 == 0.0 {
                continue;
            }
            let mut direction = factor.regression(k);
            direction.push(-1.0);
            let slope: f64 = direction.iter().zip(face).map(|(z, &j)| z * self.residual(j)).sum();
            let terms: f64 = direction.iter().zip(face).map(|(z, &j)| z.abs() * self.strengths[j].l1).sum();
            let way = if slope.abs() > TIE * terms { slope } else { self.coefficients[dependent] };
            for z in &mut direction {
                *z *= way.signum();
            }
            let Some(kink) = self.kink(face, &direction) else { continue };
            self.advance_to_kink(face, &direction, kink);
            dropped = true;
            if face[..k].iter().zip(&factor.skipped).any(|(&j, &skipped)| !skipped && self.coefficients[j] == 0.0) {
                break;
            }
        }
        dropped
    }

    fn kink(&self, face: &[usize], step: &[f64]) -> Option<(f64, usize)> {
        first_kink(face.iter().zip(step).map(|(&j, &step)| (self.strengths[j], self.coefficients[j], step)))
    }

    fn advance_to_kink(&mut self, face: &[usize], step: &[f64], (length, k): (f64, usize)) {
        self.advance(face, step, length);
        self.set(face[k], 0.0);
    }

    /// A coefficient that would pass its kink stops there.
    fn advance(&mut self, face: &[usize], step: &[f64], length: f64) {
        for (&j, step) in face.iter().zip(step) {
            let old = self.coefficients[j];
            let new = old + length * step;
            self.set(j, if self.strengths[j].is_crossed(old, new) { 0.0 } else { new });
        }
    }
}
