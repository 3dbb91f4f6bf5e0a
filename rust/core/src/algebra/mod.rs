//! Algebra on coefficients: nothing here grows with the rows.

pub mod cholesky;
pub mod cone;
mod factor;
mod gram;
pub mod sparse;
mod square;

pub use factor::{Factor, Pivoting};
pub use gram::Gram;
pub use sparse::Sparse;
pub use square::Square;
