//! Families: what the outcome of a row is, and how its probability follows from the row's linear predictors.
//!
//! The solver knows a family only through an objective's value, gradient and information. The arithmetic for each row
//! is in [`crate::kernel`].

pub mod binary;
pub mod conditional;
pub mod levels;
mod link;
pub mod probabilities;

pub use crate::kernel::link::Link;
