//! Algebra on coefficients. Nothing here sees a row.

mod block_diagonal;
pub mod cholesky;
pub mod components;
pub mod cone;
pub mod conjugate;
mod factorization;
pub mod graded;
mod gram;
mod inverse;
pub mod laplacian;
mod low_rank;
pub mod modular;
mod nonnegative;
mod root;
mod selected;
pub mod sparse;
mod square;
mod tail;

pub use block_diagonal::BlockDiagonal;
pub use factorization::{Factorization, Pivoting};
pub use gram::{Gram, Pattern};
pub use inverse::{Inverse, Root};
pub use selected::SelectedInverse;
pub use sparse::Sparse;
pub use square::Square;

/// For vectors of coefficients, which are mostly too short to repay a vector kernel.
pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).fold(0.0, |sum, (a, b)| sum + a * b)
}

/// `a + factor * b`.
pub fn plus(a: &[f64], factor: f64, b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a + factor * b).collect()
}
