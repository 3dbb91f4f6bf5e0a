//! The cone of all non-negative combinations of some vectors.
//!
//! Separated rows, signed by their outcomes, span a cone. By Farkas' lemma, `z'd >= 0` for every separating direction
//! `d` exactly when `z` lies in that cone. So one routine, the distance to the cone, settles which rows are separated,
//! the sign of each infinite coefficient, and the limit of each prediction.

use serde::{Deserialize, Serialize};

use super::Sparse;
use super::nonnegative::{norm, residual};
use crate::Result;
use crate::workers::{Merge, Workers};

/// A vector of length one that comes this close to the cone is in it.
const INSIDE: f64 = 1e-10;
/// One that lies this far beyond a plane that bounds the cone is not.
const CLEAR: f64 = 1e-3;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Cone {
    dimensions: usize,
    /// Each of length one.
    generators: Vec<Sparse>,
    /// How many generators there were when redundant ones were last removed.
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
    pub fn insert(&mut self, vector: Sparse, workers: &Workers) -> Result<()> {
        if !self.is_redundant(&vector, workers)? {
            self.generators.push(vector);
        }
        if self.generators.len() > 2 * self.pruned + 8 { self.prune(workers) } else { Ok(()) }
    }

    pub fn prune(&mut self, workers: &Workers) -> Result<()> {
        for k in (0..self.generators.len()).rev() {
            let generator = self.generators.remove(k);
            if !self.is_redundant(&generator, workers)? {
                self.generators.insert(k, generator);
            }
        }
        self.pruned = self.generators.len();
        Ok(())
    }

    /// Whether a short search finds `vector` inside. Keeping it does no harm, so the search is as long as the generators
    /// are a burden.
    fn is_redundant(&self, vector: &Sparse, workers: &Workers) -> Result<bool> {
        let target = vector.to_dense(self.dimensions);
        let steps = 16 + self.generators.len() / 16;
        Ok(norm(&residual(&self.generators, &target, steps, workers)?.0) <= INSIDE)
    }

    pub fn membership<'a>(&'a self, workers: &'a Workers) -> Membership<'a> {
        Membership { cone: self, workers, planes: Vec::new() }
    }

    /// The generators that some direction makes positive while none goes negative, and then the others.
    ///
    /// If minus the sum of the generators is in the cone, they all cancel with positive weights and none is separable.
    /// Otherwise the way from there to the cone separates some, and the rest are asked again.
    pub fn split(&self, workers: &Workers) -> Result<(Vec<Sparse>, Vec<Sparse>)> {
        let mut separable = Vec::new();
        let mut rest = self.generators.clone();
        loop {
            let mut opposite = vec![0.0; self.dimensions];
            for generator in rest.iter() {
                generator.add_to(&mut opposite, -1.0);
            }
            let gap = residual(&rest, &opposite, usize::MAX, workers)?.0;
            let distance = norm(&gap);
            let apart = |generator: &mut Sparse| distance > INSIDE && generator.dot(&gap) < -INSIDE * distance;
            let found = separable.len();
            separable.extend(rest.extract_if(.., apart));
            if separable.len() == found {
                return Ok((separable, rest));
            }
        }
    }
}

impl Merge for Cone {
    fn merge(&mut self, other: Self) {
        let workers = Workers::uninterrupted(1);
        for generator in other.generators {
            self.insert(generator, &workers).expect("nothing can interrupt these workers");
        }
    }
}

/// Finds the limits of one vector after another.
pub struct Membership<'a> {
    cone: &'a Cone,
    workers: &'a Workers<'a>,
    /// The outward normals that earlier searches ended on. Most vectors that are outside lie beyond one of them.
    planes: Vec<Vec<f64>>,
}

impl Membership<'_> {
    /// Infinity if `vector` is in the cone, minus infinity if its opposite is, and otherwise NaN.
    pub fn limit(&mut self, vector: &Sparse) -> Result<f64> {
        let unit = vector.normalised();
        for sign in [1.0, -1.0] {
            if self.contains(&unit.divided(sign))? {
                return Ok(sign * f64::INFINITY);
            }
        }
        Ok(f64::NAN)
    }

    fn contains(&mut self, unit: &Sparse) -> Result<bool> {
        if self.planes.iter().any(|plane| unit.dot(plane) > CLEAR) {
            return Ok(false);
        }
        let target = unit.to_dense(self.cone.dimensions);
        let (gap, nearest) = residual(&self.cone.generators, &target, usize::MAX, self.workers)?;
        let distance = norm(&gap);
        // A plane along an axis rules out little, and a factor could bring thousands of them.
        if nearest && distance > CLEAR && gap != target {
            self.planes.push(gap.iter().map(|x| x / distance).collect());
        }
        Ok(distance <= INSIDE)
    }
}
