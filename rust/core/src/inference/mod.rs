//! From an optimum to covariances and tests.

pub mod absent;
mod cluster_dummies;
pub mod clustered;
pub mod covariance;
pub mod sandwich;
pub mod variances;
pub mod wald;
