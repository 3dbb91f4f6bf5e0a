//! The cone of all non-negative combinations of some vectors.
//!
//! Separated rows, signed by their outcomes, span a cone. By Farkas' lemma, `z'd >= 0` for every separating direction
//! `d` exactly when `z` lies in that cone. So one routine, the distance to the cone, settles which rows are separated,
//! the sign of each infinite coefficient, and the limit of each prediction.

use serde::{Deserialize, Serialize};

use super::Sparse;
use crate::kernel::dense::{add_multiple, dot};
use crate::workers::Merge;

/// A vector of length one that comes this close to the cone is in it.
const INSIDE: f64 = 1e-10;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Cone {
    dimensions: usize,
    /// Each of length one.
    generators: Vec<Sparse>,
    /// How many generators there were when the redundant ones were last removed.
    pruned: usize,
}

impl Cone {
    pub fn new(dimensions: usize, generators: Vec<Sparse>) -> Self {
        Self { dimensions, pruned: generators.len(), generators }
    }

    pub fn generators(&self) -> &[Sparse] {
        &self.generators
    }

    /// Widens the cone to hold `vector`, which has length one.
    pub fn insert(&mut self, vector: Sparse) {
        if !self.contains(&vector) {
            self.generators.push(vector);
            if self.generators.len() > 2 * self.pruned + 8 {
                self.prune();
            }
        }
    }

    pub fn prune(&mut self) {
        for k in (0..self.generators.len()).rev() {
            let generator = self.generators.remove(k);
            if !self.contains(&generator) {
                self.generators.insert(k, generator);
            }
        }
        self.pruned = self.generators.len();
    }

    fn contains(&self, vector: &Sparse) -> bool {
        norm(&residual(&self.generators, &vector.to_dense(self.dimensions))) <= INSIDE
    }

    /// Infinity if `vector` is in the cone, minus infinity if its opposite is, and otherwise NaN.
    pub fn limit(&self, vector: &Sparse) -> f64 {
        let unit = vector.normalised();
        if self.contains(&unit) {
            f64::INFINITY
        } else if self.contains(&unit.divided(-1.0)) {
            f64::NEG_INFINITY
        } else {
            f64::NAN
        }
    }

    /// The generators that some direction makes positive while none goes negative, and then the others.
    ///
    /// If minus the sum of the generators is in the cone, they all cancel with positive weights and none is separable.
    /// Otherwise the way from there to the cone separates some, and the rest are asked again.
    pub fn split(&self) -> (Vec<Sparse>, Vec<Sparse>) {
        let (mut separable, mut rest) = (Vec::new(), self.generators.clone());
        loop {
            let mut opposite = vec![0.0; self.dimensions];
            rest.iter().for_each(|generator| generator.add_to(&mut opposite, -1.0));
            let gap = residual(&rest, &opposite);
            let distance = norm(&gap);
            let apart = |generator: &mut Sparse| distance > INSIDE && generator.dot(&gap) < -INSIDE * distance;
            let found = separable.len();
            separable.extend(rest.extract_if(.., apart));
            if separable.len() == found {
                return (separable, rest);
            }
        }
    }
}

impl Merge for Cone {
    fn merge(&mut self, other: Self) {
        other.generators.into_iter().for_each(|generator| self.insert(generator));
    }
}

fn norm(a: &[f64]) -> f64 {
    dot(a, a).sqrt()
}

/// A QR factorisation, by Gram-Schmidt, of the generators in use.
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

    /// The residual and the weights of the least-squares fit.
    fn fit(&self, target: &[f64]) -> (Vec<f64>, Vec<f64>) {
        let (residual, mut weights) = self.project(target.to_vec());
        for (k, column) in self.r.iter().enumerate().rev() {
            weights[k] /= column[k];
            (0..k).for_each(|i| weights[i] -= weights[k] * column[i]);
        }
        (residual, weights)
    }
}

/// `target` less the nearest point of the cone: non-negative least squares, by Lawson and Hanson's active set.
fn residual(generators: &[Sparse], target: &[f64]) -> Vec<f64> {
    let (mut span, mut active, mut gap) = (Span::default(), Vec::<(&Sparse, f64)>::new(), target.to_vec());
    for _ in 0..10 * target.len() + 100 {
        let distance = norm(&gap);
        let steepest =
            generators.iter().map(|generator| (generator, generator.dot(&gap))).max_by(|a, b| a.1.total_cmp(&b.1));
        let Some((generator, _)) =
            steepest.filter(|best| distance > 0.01 * INSIDE && best.1 > 0.01 * INSIDE * distance)
        else {
            break;
        };
        span.push(generator.to_dense(target.len()));
        active.push((generator, 0.0));
        loop {
            let weights;
            (gap, weights) = span.fit(target);
            // Go towards the free fit until a weight reaches zero, and let that generator go.
            let blocking = active.iter().zip(&weights).enumerate().filter(|(_, (_, free))| **free < 0.0);
            let stop =
                blocking.map(|(k, (held, free))| (k, held.1 / (held.1 - free))).min_by(|a, b| a.1.total_cmp(&b.1));
            let share = stop.map_or(1.0, |stop| stop.1);
            active.iter_mut().zip(weights).for_each(|(held, free)| held.1 += share * (free - held.1));
            let Some((k, _)) = stop else { break };
            active.remove(k);
            span.q.truncate(k);
            span.r.truncate(k);
            active[k..].iter().for_each(|held| span.push(held.0.to_dense(target.len())));
        }
    }
    gap
}
