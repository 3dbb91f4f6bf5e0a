//! Non-negative least squares, by Lawson and Hanson's active set.

use super::Sparse;
use crate::Result;
use crate::kernel::dense::{add_multiple, dot};
use crate::workers::Workers;

/// The search ends this near the target, or when no generator leans towards it by more than this.
pub const RESOLUTION: f64 = 1e-12;

pub fn norm(a: &[f64]) -> f64 {
    dot(a, a).sqrt()
}

/// `target` less the nearest non-negative combination of the `generators`, which have length one; and whether that was
/// reached within so many `steps`.
pub fn residual(generators: &[&Sparse], target: &[f64], steps: usize, workers: &Workers) -> Result<(Vec<f64>, bool)> {
    let mut span = Span::default();
    let mut held = Vec::new();
    let mut gap = target.to_vec();
    for _ in 0..steps.min(10 * target.len() + 100) {
        workers.check()?;
        let distance = norm(&gap);
        let steepest =
            generators.iter().map(|generator| (generator, generator.dot(&gap))).max_by(|a, b| a.1.total_cmp(&b.1));
        let Some((generator, _)) = steepest.filter(|best| distance > RESOLUTION && best.1 > RESOLUTION * distance)
        else {
            return Ok((gap, true));
        };
        span.push(generator.to_dense(target.len()));
        held.push(0.0);
        loop {
            let weights;
            (gap, weights) = span.fit(target);
            // Go towards the free fit until a weight reaches zero, and let that generator go.
            let blocking = held.iter().zip(&weights).enumerate().filter(|(_, (_, free))| **free < 0.0);
            let stop = blocking.map(|(k, (held, free))| (k, held / (held - free))).min_by(|a, b| a.1.total_cmp(&b.1));
            let share = stop.map_or(1.0, |stop: (usize, f64)| stop.1);
            for (held, free) in held.iter_mut().zip(weights) {
                *held += share * (free - *held);
            }
            let Some((k, _)) = stop else { break };
            held.remove(k);
            span.remove(k);
        }
    }
    Ok((gap, false))
}

/// A QR factorisation of the generators in use, by columns.
#[derive(Default)]
struct Span {
    q: Vec<Vec<f64>>,
    r: Vec<Vec<f64>>,
}

impl Span {
    /// The part of `vector` outside the span, and the coordinates of the rest. Projecting twice removes the rounding.
    fn project(&self, mut vector: Vec<f64>) -> (Vec<f64>, Vec<f64>) {
        let mut coordinates = vec![0.0; self.q.len()];
        for _ in 0..2 {
            for (q, coordinate) in self.q.iter().zip(&mut coordinates) {
                let along = dot(q, &vector);
                add_multiple(&mut vector, -along, q);
                *coordinate += along;
            }
        }
        (vector, coordinates)
    }

    fn push(&mut self, vector: Vec<f64>) {
        let (outside, mut coordinates) = self.project(vector);
        let length = norm(&outside);
        coordinates.push(length);
        self.q.push(outside.iter().map(|x| x / length).collect());
        self.r.push(coordinates);
    }

    /// Each later column is left with an entry under the diagonal, which a Givens rotation clears.
    fn remove(&mut self, k: usize) {
        self.r.remove(k);
        for j in k..self.r.len() {
            let length = self.r[j][j].hypot(self.r[j][j + 1]);
            let cos = self.r[j][j] / length;
            let sin = self.r[j][j + 1] / length;
            let rotated = |a: f64, b: f64| (cos * a + sin * b, cos * b - sin * a);
            for column in &mut self.r[j..] {
                (column[j], column[j + 1]) = rotated(column[j], column[j + 1]);
            }
            self.r[j].pop();
            let (first, second) = self.q[j..].split_at_mut(1);
            for (a, b) in first[0].iter_mut().zip(&mut second[0]) {
                (*a, *b) = rotated(*a, *b);
            }
        }
        self.q.pop();
    }

    /// The residual and the weights of the least-squares fit.
    fn fit(&self, target: &[f64]) -> (Vec<f64>, Vec<f64>) {
        let (residual, mut weights) = self.project(target.to_vec());
        for (k, column) in self.r.iter().enumerate().rev() {
            weights[k] /= column[k];
            let weight = weights[k];
            add_multiple(&mut weights[..k], -weight, column);
        }
        (residual, weights)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::inspect::mix;

    fn vector(seed: u64) -> Vec<f64> {
        (0..12).map(|j| mix(12 * seed + j + 1) as f64 / u64::MAX as f64 - 0.4).collect()
    }

    /// Moreau's theorem: no generator leans towards the residual, which is at right angles to the nearest point.
    #[test]
    fn the_residual_is_normal_to_the_cone() {
        let generators: Vec<Sparse> = (100..130).map(|seed| Sparse::from_dense(&vector(seed)).normalised()).collect();
        let generators: Vec<&Sparse> = generators.iter().collect();
        for target in (0..100).map(vector) {
            let (gap, reached) = residual(&generators, &target, usize::MAX, &Workers::uninterrupted(1)).unwrap();
            assert!(reached && generators.iter().all(|generator| generator.dot(&gap) < 1e-12));
            assert!((dot(&gap, &target) - dot(&gap, &gap)).abs() < 1e-12);
        }
    }

    #[test]
    fn a_search_can_be_interrupted() {
        let workers = Workers::new(1, &|| true);
        let search = || residual(&[&Sparse::unit(0)], &[1.0], usize::MAX, &workers);
        assert!(matches!(std::iter::repeat_with(search).find(Result::is_err), Some(Err(crate::Error::Interrupted))));
    }
}
