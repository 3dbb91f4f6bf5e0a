//! Model format 1, which is only read. These structs are the files that users have: change the conversion, never them.

use std::sync::Arc;

use serde::Deserialize;

use super::format2::{self, Arrays, fields};
use crate::design::Design;
use crate::estimate::Estimate;
use crate::{Result, pass};

type Entries = Vec<(usize, f64)>;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Link {
    Logit,
    Probit,
}

#[derive(Deserialize)]
struct Fingerprint {
    rows: u64,
    outcome: u64,
    dense: Vec<(usize, u64)>,
    factors: Vec<u64>,
}

#[derive(Deserialize)]
struct Statistics {
    rank: usize,
    has_constant: bool,
    iterations: usize,
    observations: f64,
    mean_weight: f64,
    successes: f64,
    failures: f64,
    grouped: bool,
    log_likelihood: f64,
    null_log_likelihood: f64,
    saturated: f64,
    binomial: f64,
    penalised: Option<f64>,
    penalised_null: Option<f64>,
    clusters: Option<usize>,
    wald: Option<f64>,
    fingerprint: Fingerprint,
}

#[derive(Deserialize)]
struct Step {
    kind: String,
    rows: usize,
    seconds: f64,
    decrement: f64,
}

/// The file's `estimate`.
#[derive(Deserialize)]
pub struct Saved {
    link: Link,
    centre: Vec<f64>,
    replaced: Vec<(usize, Entries)>,
    coefficients: Vec<f64>,
    dropped: Vec<usize>,
    withheld: Vec<usize>,
    aliased: Vec<(usize, Entries)>,
    /// Each with its typical size.
    separation: Vec<(f64, Entries)>,
    /// The separated rows, in the coordinates of `separation`.
    cone: Vec<Entries>,
    /// Each with the coefficient to blame and its typical size.
    inestimable: Vec<(usize, f64, Entries)>,
    statistics: Statistics,
    trace: Vec<Step>,
}

impl Saved {
    /// `inverse` and `sandwich` are the lower triangles of the working covariances.
    pub fn restore(self, design: Arc<Design>, inverse: &[f64], sandwich: Option<&[f64]>) -> Result<Estimate> {
        let mut arrays = Arrays::from([
            ("centre".into(), self.centre),
            ("coefficients".into(), self.coefficients),
            ("inverse".into(), inverse.to_vec()),
        ]);
        arrays.extend(sandwich.map(|triangle| ("sandwich".into(), triangle.to_vec())));
        let fields = format2::Fields {
            link: self.link.into(),
            replaced: self.replaced,
            dropped: self.dropped,
            withheld: self.withheld,
            aliased: self.aliased,
            separation: self.separation,
            cone: self.cone,
            signs: None,
            inestimable: self.inestimable,
            statistics: self.statistics.into(),
            inference: Some(fields::Inference::default()),
        };
        let mut estimate = format2::restore(design, fields, arrays, 1)?;
        estimate.trace = self.trace.into_iter().map(Into::into).collect();
        Ok(estimate)
    }
}

impl From<Link> for fields::Link {
    fn from(old: Link) -> Self {
        match old {
            Link::Logit => Self::Logit,
            Link::Probit => Self::Probit,
        }
    }
}

impl From<Step> for pass::Step {
    fn from(old: Step) -> Self {
        Self { kind: old.kind.into(), rows: old.rows, seconds: old.seconds, decrement: old.decrement }
    }
}

impl From<Statistics> for fields::Statistics {
    fn from(old: Statistics) -> Self {
        let Fingerprint { rows, outcome, dense, factors } = old.fingerprint;
        Self {
            rank: old.rank,
            has_constant: old.has_constant,
            iterations: old.iterations,
            observations: old.observations,
            mean_weight: old.mean_weight,
            successes: old.successes,
            failures: old.failures,
            grouped: old.grouped,
            log_likelihood: old.log_likelihood,
            null_log_likelihood: old.null_log_likelihood,
            saturated: old.saturated,
            binomial: old.binomial,
            penalised: old.penalised,
            penalised_null: old.penalised_null,
            clusters: old.clusters,
            clustering: fields::Clustering::default(),
            separated_rows: None,
            wald: old.wald,
            fingerprint: fields::Fingerprint { rows, outcome, dense, factors, placed: Vec::new() },
            levels: Vec::new(),
            binary_columns: None,
        }
    }
}
