//! All that scoring needs beside a design: coefficients, and the limits that separation leaves.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::design::{Block, CoefficientIndex, Combination, Directions, Exclusion, Form, Problem, Projector};
use crate::kernel::watch::Watch;
use crate::linalg::cone::Cone;
use crate::workers::Workers;
use crate::{Error, Result};

/// What finite coefficients cannot say.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Limits {
    /// The directions along which the likelihood rises for ever, and the separated rows in their coordinates.
    pub separation: Arc<Directions>,
    pub cone: Cone,
    /// Directions that no row of the fit reached, each with its aliased coefficient: combinations of levels that never
    /// occurred.
    pub inestimable: Directions,
    pub blamed: Vec<CoefficientIndex>,
}

impl Limits {
    /// The rule that sets the separated rows aside.
    pub fn exclusions(&self) -> Vec<Exclusion> {
        if self.separation.is_empty() { Vec::new() } else { vec![Exclusion::Directions(self.separation.clone())] }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Predictor {
    /// In working coordinates.
    pub coefficients: Vec<f64>,
    pub limits: Limits,
}

impl Predictor {
    /// Coefficients with no limits.
    pub fn finite(coefficients: Vec<f64>) -> Arc<Self> {
        Arc::new(Self { coefficients, limits: Limits::default() })
    }

    /// If `lenient`, a row that the fit cannot estimate gets NaN. Otherwise it is an error.
    pub fn scorer<'a>(&'a self, problem: &Problem, lenient: bool, workers: &'a Workers) -> Scorer<'a> {
        let limits = &self.limits;
        let size = problem.design.size();
        Scorer {
            limits,
            lenient,
            workers,
            coefficients: problem.basis.combination(&self.coefficients),
            separation: limits.separation.projector(size),
            inestimable: limits.inestimable.projector(size),
        }
    }
}

pub struct Scorer<'a> {
    limits: &'a Limits,
    lenient: bool,
    workers: &'a Workers<'a>,
    coefficients: Combination,
    separation: Projector<'a>,
    inestimable: Projector<'a>,
}

impl Scorer<'_> {
    /// The linear predictor: infinite for a separated row, and NaN where the limit depends on the path to it.
    pub fn score(&self, block: &Block, eta: &mut [f64]) -> Result<()> {
        self.score_watched(block, eta, None)
    }

    /// The same while a data summary may `watch`.
    pub fn score_watched(&self, block: &Block, eta: &mut [f64], watch: Option<&mut Watch>) -> Result<()> {
        block.watched_predictor(&self.coefficients, eta, watch)?;
        self.take_limits(block, eta)
    }

    /// The same, with each row's quadratic `form`.
    pub fn score_with_form(&self, block: &Block, eta: &mut [f64], form: &Form, out: &mut [f64]) -> Result<()> {
        block.predictor_and_form(&self.coefficients, eta, form, out)?;
        self.take_limits(block, eta)
    }

    fn take_limits(&self, block: &Block, eta: &mut [f64]) -> Result<()> {
        let mut moved = Vec::new();
        let mut known = HashMap::default();
        let mut membership = self.limits.cone.membership(self.workers);
        self.separation.for_each_moved(block, |_| true, |i, products| moved.push((i, products)));
        for (i, products) in moved {
            eta[i] = match known.entry(products.direction_bits()) {
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(place) => *place.insert(membership.limit(&products)?),
            };
        }
        let mut first = None;
        self.inestimable.for_each_moved(
            block,
            |_| true,
            |i, products| {
                eta[i] = f64::NAN;
                first = first.or(products.iter().last().map(|(k, _)| (self.limits.blamed[k], block.row(i))));
            },
        );
        match first {
            Some((coefficient, row)) if !self.lenient => Err(Error::Inestimable { coefficient, row }),
            _ => Ok(()),
        }
    }
}
