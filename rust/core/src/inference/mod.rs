//! From an optimum to covariances and tests.

pub mod covariance;
pub mod sandwich;
