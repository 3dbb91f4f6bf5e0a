//! What is asked of the rows besides the fit. Each of these is a few passes.

pub mod averages;
pub mod brant;
pub mod delta;
pub mod evaluation;
mod interpolation;
mod level_averages;
mod level_planner;
pub mod moments;
mod planner;
mod points;
pub mod query;
pub mod ranks;
mod recipe;
pub mod refit;
mod shifts;
pub mod terms;
