//! Rows as the caller holds them: columns read in place, labels as codes, and which rows are used.

mod coder;
mod codes;
mod column;
mod decimals;
mod expr;
mod frame;
mod keys;
mod label;
mod levels;
mod mask;
mod numbers;
mod screen;
mod series;
mod sparse;
mod times;

pub use codes::Codes;
pub use column::{Column, Input};
pub use frame::Frame;
pub use keys::Keys;
pub use levels::{LevelFinder, LevelIndex, NO_LEVEL};
pub use mask::Mask;
pub use numbers::Numbers;
pub use screen::{Dropped, Screen};
pub use series::Series;
pub use sparse::Csr;

pub use crate::kernel::SparseRows;
pub use crate::names::{Binary, Expr, Label, Unary};
