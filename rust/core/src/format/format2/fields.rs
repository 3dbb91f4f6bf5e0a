//! The fields of an estimate in model format 2. These structs are the files that users have: change the conversions,
//! never them. None may hold a type of the rest of the crate.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// A sparse vector, as pairs of an index and a value.
pub type Entries = Vec<(usize, f64)>;

/// The parts that grow with the model, by name. They are written as bytes, not as text.
pub type Arrays = BTreeMap<String, Vec<f64>>;

#[derive(Serialize, Deserialize)]
pub struct Fields {
    pub link: Link,
    pub replaced: Vec<(usize, Entries)>,
    pub dropped: Vec<usize>,
    pub withheld: Vec<usize>,
    pub aliased: Vec<(usize, Entries)>,
    /// Each with its typical size.
    pub separation: Vec<(f64, Entries)>,
    pub cone: Vec<Entries>,
    /// The limit of each separated coefficient. None only in converting format 1, whose cone is whole and gives them.
    pub signs: Option<Entries>,
    /// Each with the coefficient to blame and its typical size.
    pub inestimable: Vec<(usize, f64, Entries)>,
    pub statistics: Statistics,
    pub inference: Option<Inference>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Link {
    Logit,
    Probit,
    Cloglog,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Inference {
    /// The coefficients that have a covariance, unless all do.
    pub covered: Option<Vec<usize>>,
    /// If the inverse information is stored by its root: the root's rows, and the first of them that each column
    /// stores.
    pub root: Option<(usize, Vec<usize>)>,
    /// The places among the covered coefficients, the later first, of each entry that is added off the diagonal.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pairs: Vec<(usize, usize)>,
}

#[derive(Serialize, Deserialize)]
pub struct Statistics {
    pub rank: usize,
    pub has_constant: bool,
    pub iterations: usize,
    pub observations: f64,
    pub mean_weight: f64,
    pub successes: f64,
    pub failures: f64,
    pub levels: Vec<f64>,
    pub grouped: bool,
    pub log_likelihood: f64,
    pub null_log_likelihood: f64,
    pub saturated: f64,
    pub binomial: f64,
    pub penalised: Option<f64>,
    pub penalised_null: Option<f64>,
    pub separated_rows: Option<usize>,
    pub clusters: Option<usize>,
    pub clustering: Clustering,
    pub wald: Option<f64>,
    pub fingerprint: Fingerprint,
    pub binary_columns: Option<Vec<usize>>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Clustering {
    pub counts: Vec<usize>,
    pub repaired: bool,
    pub without_error: Vec<usize>,
    pub understated: Vec<usize>,
    pub has_nested_effect: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Fingerprint {
    pub rows: u64,
    pub outcome: u64,
    pub dense: Vec<(usize, u64)>,
    pub factors: Vec<u64>,
    pub placed: Vec<u64>,
}
