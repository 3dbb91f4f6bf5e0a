//! What is asked of the rows besides the fit. Each of these is a few passes.

pub mod effects;
pub mod moments;
mod points;
pub mod ranks;
pub mod refit;
