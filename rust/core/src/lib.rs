//! Logistic regression over blocks of rows.
//!
//! A pass maps row blocks to sums, and sums add. The solver asks a [`pass::Source`] for passes and never sees a row, so
//! the same code fits data in memory, in files and on a cluster.
//!
//! ```text
//! table (columns, codes, row mask) -> design (blocks) -> pass (sums) -> solver -> Estimate -> analysis
//! ```

#![deny(unsafe_code)]

pub mod absorbed;
pub mod analysis;
pub mod design;
pub mod distribution;
pub mod error;
pub mod estimate;
pub mod family;
pub mod fit;
pub mod format;
pub mod groups;
pub mod inference;
#[allow(unsafe_code)]
pub mod kernel;
pub mod linalg;
pub mod matched;
pub mod names;
pub mod pass;
pub mod penalised;
pub mod predictor;
pub mod solver;
pub mod table;
pub mod workers;

pub use error::{Error, Result};
