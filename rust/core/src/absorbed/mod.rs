//! A binary model with absorbed effects, from start to finish.
//!
//! | Step | Files |
//! |---|---|
//! | Rows that are predicted perfectly | [`dropping`], [`solution`] |
//! | Aliased slopes, and redundant levels | [`rank`], [`redundancy`] |
//! | Newton's method | [`objective`], [`curvature`], [`reduced`] |
//! | What follows from the optimum | [`covariance`], [`normalisation`], [`null`], [`fit`] |
//!
//! The passes are in [`crate::pass::absorbed`], and what scores rows afterwards is in [`crate::design::FittedEffects`].

mod covariance;
mod curvature;
mod dropping;
mod fit;
mod normalisation;
mod null;
mod objective;
mod rank;
mod reduced;
mod redundancy;
mod solution;

pub use fit::{Absorbed, Options, fit, holds_rows, joint_covariance};
