//! A group's fit as bytes, to leave a worker or to wait on disk. Only the same version of this crate can read them.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::batch::{Fit, Group};
use crate::Result;
use crate::design::{Basis, Problem};
use crate::estimate::{Estimate, Statistics};
use crate::inference::variances::{Coverage, Inference};
use crate::linalg::Square;
use crate::linalg::sparse::Echelon;
use crate::pass::{Step, decode, encode};
use crate::predictor::Predictor;
use crate::table::Dropped;

#[derive(Serialize, Deserialize)]
enum PackedFit<'a> {
    Failed,
    Small(Cow<'a, [u8]>),
    Whole(Box<PackedEstimate>),
}

/// An estimate without the design, which all groups share.
#[derive(Serialize, Deserialize)]
struct PackedEstimate {
    basis: Basis,
    predictor: Arc<Predictor>,
    aliased: Echelon,
    dropped: Vec<bool>,
    withheld: Vec<usize>,
    inverse: Square,
    sandwich: Option<Square>,
    statistics: Statistics,
    trace: Vec<Step>,
}

impl PackedEstimate {
    fn new(estimate: &Estimate) -> Result<Self> {
        let inference = estimate.whole_inference()?;
        Ok(Self {
            basis: estimate.problem.basis.clone(),
            predictor: estimate.predictor.clone(),
            aliased: estimate.aliased.clone(),
            dropped: estimate.dropped.clone(),
            withheld: estimate.withheld.clone(),
            inverse: Square::clone(inference.inverse.whole()?),
            sandwich: inference.sandwich.clone(),
            statistics: estimate.statistics.clone(),
            trace: estimate.trace.clone(),
        })
    }

    fn into_estimate(self, problem: &Problem) -> Estimate {
        let problem = Problem { basis: self.basis, ..problem.clone() };
        let predictor = Arc::unwrap_or_clone(self.predictor);
        let coverage = Coverage::all(&problem, &self.aliased);
        let inference = Inference { coverage, inverse: self.inverse.into(), sandwich: self.sandwich };
        let mut estimate =
            Estimate::new(problem, predictor, self.aliased, self.dropped, Some(inference), self.statistics);
        estimate.withheld = self.withheld;
        estimate.trace = self.trace;
        estimate
    }
}

impl Group<'_> {
    /// The estimate and the dropped rows.
    pub fn pack(self) -> Result<Vec<u8>> {
        let fit = match self.fit() {
            Fit::Failed(_) => PackedFit::Failed,
            Fit::Small(bytes) => PackedFit::Small(bytes.into()),
            Fit::Whole(estimate) => PackedFit::Whole(Box::new(PackedEstimate::new(estimate)?)),
        };
        encode(&(fit, self.dropped()))
    }
}

/// The inverse of [`Group::pack`]. `problem` is the one that all the groups share.
pub fn unpack(bytes: &[u8], problem: &Problem) -> Result<(Option<Arc<Estimate>>, Dropped)> {
    let (fit, dropped) = decode(bytes)?;
    let estimate = match fit {
        PackedFit::Failed => None,
        PackedFit::Small(bytes) => Fit::Small(&bytes).estimate(problem)?,
        PackedFit::Whole(packed) => Some(Arc::new(packed.into_estimate(problem))),
    };
    Ok((estimate, dropped))
}
