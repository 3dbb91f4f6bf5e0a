//! The covariances that a fit can be asked for.

use serde::Deserialize;

use super::clustered::Way;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Covariance {
    /// The inverse information.
    #[default]
    Nonrobust,
    /// HC0 to HC3.
    Robust(u8),
    /// By one or more ways of clustering.
    Clustered(Vec<Way>),
}
