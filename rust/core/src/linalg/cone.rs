//! The cone of all non-negative combinations of some vectors.
//!
//! Separated rows, signed by their outcomes, span a cone. By Farkas' lemma, `z'd >= 0` for every separating direction
//! `d` exactly when `z` lies in that cone. So one routine, the distance to the cone, settles which rows are separated,
//! the sign of each infinite coefficient, and the limit of each prediction.

use std::sync::OnceLock;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::Sparse;
use super::nonnegative::{RESOLUTION, norm, residual};
use crate::Result;
use crate::workers::{Merge, Workers};

/// A vector of length one that comes this close to the cone is in it.
const INSIDE: f64 = 1e-10;
/// One that lies this far beyond a plane that bounds the cone is not.
const CLEAR: f64 = 1e-3;
/// Setting generators aside costs a look at each of them a round. Crossed factors are done in two or three.
const MAX_SIFTS: usize = 8;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Cone {
    dimensions: usize,
    /// Each of length one.
    generators: Vec<Sparse>,
    /// How many generators there were when redundant ones were last removed.
    pruned: usize,
    /// The bits of the generators, once limits are asked for. A separated level's rows and coefficient are among them.
    #[serde(skip)]
    known: OnceLock<HashSet<Vec<(usize, u64)>>>,
    /// Of the generators, once they are first changed.
    #[serde(skip)]
    signs: Option<Signs>,
}

/// For each coordinate, how many of some vectors are negative there, and how many positive.
#[derive(Clone, Debug)]
struct Signs(Vec<[usize; 2]>);

impl Signs {
    fn of(dimensions: usize, vectors: &[Sparse]) -> Self {
        let mut signs = Self(vec![[0; 2]; dimensions]);
        for vector in vectors {
            signs.add(vector);
        }
        signs
    }

    fn add(&mut self, vector: &Sparse) {
        for (j, x) in vector.iter() {
            self.0[j][usize::from(x > 0.0)] += 1;
        }
    }

    fn remove(&mut self, vector: &Sparse) {
        for (j, x) in vector.iter() {
            self.0[j][usize::from(x > 0.0)] -= 1;
        }
    }

    /// Whether `vector` goes where none of them does, as a separated level's does. It is then outside their cone.
    fn lacks(&self, vector: &Sparse) -> bool {
        vector.iter().any(|(j, x)| x.abs() > CLEAR && self.0[j][usize::from(x > 0.0)] == 0)
    }
}

impl Cone {
    pub fn new(dimensions: usize, generators: Vec<Sparse>) -> Self {
        Self { dimensions, pruned: generators.len(), generators, known: OnceLock::new(), signs: None }
    }

    pub fn generators(&self) -> &[Sparse] {
        &self.generators
    }

    /// Widens the cone to hold `vector`, which has length one.
    pub fn insert(&mut self, vector: Sparse, workers: &Workers) -> Result<()> {
        if self.signs().lacks(&vector) || !self.is_redundant(&vector, workers)? {
            self.signs().add(&vector);
            self.generators.push(vector);
        }
        if self.generators.len() > 2 * self.pruned + 8 { self.prune(workers) } else { Ok(()) }
    }

    pub fn prune(&mut self, workers: &Workers) -> Result<()> {
        let mut signs = Signs::of(self.dimensions, &self.generators);
        for k in (0..self.generators.len()).rev() {
            signs.remove(&self.generators[k]);
            if !signs.lacks(&self.generators[k]) {
                let generator = self.generators.remove(k);
                if self.is_redundant(&generator, workers)? {
                    continue;
                }
                self.generators.insert(k, generator);
            }
            signs.add(&self.generators[k]);
        }
        self.signs = Some(signs);
        self.pruned = self.generators.len();
        Ok(())
    }

    fn signs(&mut self) -> &mut Signs {
        self.signs.get_or_insert_with(|| Signs::of(self.dimensions, &self.generators))
    }

    /// Whether a short search finds `vector` inside. Keeping it does no harm, so the search is as long as the
    /// generators are a burden.
    fn is_redundant(&self, vector: &Sparse, workers: &Workers) -> Result<bool> {
        let target = vector.to_dense(self.dimensions);
        let steps = 16 + self.generators.len() / 16;
        let (usable, _) = sift(&self.generators, &target);
        let (gap, _) = residual(&usable, &target, steps, workers)?;
        Ok(norm(&gap) <= INSIDE)
    }

    pub fn membership<'a>(&'a self, workers: &'a Workers) -> Membership<'a> {
        Membership { cone: self, workers, planes: Vec::new() }
    }

    /// The generators that some direction makes positive while none goes negative, and then the others.
    ///
    /// A generator that can have no part in a sum to zero is separable. If minus the sum of the rest is in the cone,
    /// they all cancel with positive weights and none is separable.
    /// Otherwise the way from there to the cone separates some, and the rest are asked again.
    pub fn split(&self, workers: &Workers) -> Result<(Vec<Sparse>, Vec<Sparse>)> {
        let (mut rest, mut separable) = sift(&self.generators, &vec![0.0; self.dimensions]);
        loop {
            let mut opposite = vec![0.0; self.dimensions];
            for generator in &rest {
                generator.add_to(&mut opposite, -1.0);
            }
            let gap = residual(&rest, &opposite, usize::MAX, workers)?.0;
            let distance = norm(&gap);
            let apart = |generator: &mut &Sparse| distance > INSIDE && generator.dot(&gap) < -INSIDE * distance;
            let found = separable.len();
            separable.extend(rest.extract_if(.., apart));
            if separable.len() == found {
                return Ok((separable.into_iter().cloned().collect(), rest.into_iter().cloned().collect()));
            }
        }
    }
}

/// The generators that may have a part in a sum to `target`, and then those that cannot: each of these has a coordinate
/// in which the target does not share its sign, and nothing can cancel it. With a factor, that is nearly all of them.
fn sift<'a>(generators: &'a [Sparse], target: &[f64]) -> (Vec<&'a Sparse>, Vec<&'a Sparse>) {
    let mut usable: Vec<&Sparse> = generators.iter().collect();
    let mut useless = Vec::new();
    for _ in 0..MAX_SIFTS {
        // Whether each coordinate is anywhere negative, and anywhere positive.
        let mut signs = vec![[false; 2]; target.len()];
        for generator in &usable {
            for (j, x) in generator.iter() {
                signs[j][usize::from(x > 0.0)] = true;
            }
        }
        let is_stray = |(j, x): (usize, f64)| x.abs() > CLEAR && x * target[j] <= 0.0 && signs[j] != [true; 2];
        let found = useless.len();
        useless.extend(usable.extract_if(.., |generator| generator.iter().any(is_stray)));
        if useless.len() == found {
            break;
        }
    }
    (usable, useless)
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
        let cone = self.cone;
        let known = cone.known.get_or_init(|| cone.generators.iter().map(Sparse::bits).collect());
        // No two separated rows are opposite, so a generator's opposite is never in the cone.
        if let Some(sign) = [1.0, -1.0].into_iter().find(|&sign| known.contains(&unit.divided(sign).bits())) {
            return Ok(sign * f64::INFINITY);
        }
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
        let (usable, useless) = sift(&self.cone.generators, &target);
        let (gap, nearest) = residual(&usable, &target, usize::MAX, self.workers)?;
        let distance = norm(&gap);
        let bounds_cone = nearest && useless.iter().all(|generator| generator.dot(&gap) <= RESOLUTION * distance);
        // A plane along an axis rules out little, and a factor could bring thousands of them.
        if bounds_cone && distance > CLEAR && gap != target {
            self.planes.push(gap.iter().map(|x| x / distance).collect());
        }
        Ok(distance <= INSIDE)
    }
}
