//! The passes of a model with absorbed effects.
//!
//! A frame's rows are copied in the order of their groups, the levels of the largest effect. Sums over a group are then
//! sums over a run, and can be centred without losing digits. Besides totals, a pass returns a weight for each *cell*,
//! a combination of levels that occurs. That is all that solving for the effects needs, so it asks for no rows.
//!
//! Vectors of coefficients hold the slopes in term order, and then the levels.

mod arrangement;
mod cells;
mod counts;
mod derivatives;
mod moves;
mod outcomes;
mod residuals;
mod rows;
mod sharded;

pub use arrangement::{Arrangement, RowCache};
pub use cells::Cells;
pub use counts::{CountLevels, Levels};
pub use derivatives::{Derivatives, Moments, Survey, Weights};
pub use moves::{Moves, Split};
pub use outcomes::{FAILURE, Outcomes, SUCCESS, Sides};
pub use residuals::{BiasTerms, Nesting, Projections, ResidualClusters, ResidualGroups, ResidualProducts};
