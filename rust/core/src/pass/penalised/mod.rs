//! The passes of penalised fits. Each can leave out a fold, and one pass serves many penalties and folds.

mod folds;
mod moments;
mod multinomial;
mod nesting;
mod products;
mod scores;

pub use folds::{Folds, Response, Split, TrainingSet};
pub use moments::{ColumnMoments, MomentSums, Moments, SetMoments};
pub use multinomial::pairs;
pub use nesting::NestedCells;
pub use products::{HessianProduct, MAX_SMALL_GRAM, MarginSums, Margins};
pub use scores::{Batch, BatchScores, BatchSums, Query, QuerySums};
