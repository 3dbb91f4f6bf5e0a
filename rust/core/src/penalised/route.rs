//! Which solver a problem goes to. That changes nothing but the time, and rounding.

use super::{Options, direct, iterative};
use crate::design::Design;
use crate::pass::Source;

/// For a source that is not in memory, a sparse matrix is taken to be full.
pub fn entries_per_row(source: &dyn Source, design: &Design) -> f64 {
    let matrix = source.resident().and_then(|rows| rows.frame.sparse.as_ref());
    let sparse = matrix.map_or(design.sparse as f64, |matrix| matrix.entries_per_row());
    (design.dense.len() + design.cells.len()) as f64 + sparse
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Route {
    Direct,
    /// Iterative, on a copy of the columns.
    Copied,
    /// Iterative, with a pass for each product.
    Streamed,
}

impl Route {
    /// So few columns are factored in well under a millisecond.
    const FEW_COLUMNS: usize = 160;
    /// One `X'WX` of so many takes 32 MB.
    const MAX_DIRECT_COLUMNS: usize = 2048;
    /// A direct fit takes some `p^3` operations in its factorisations, and an iterative one about this many for each
    /// entry of the design.
    const OPERATIONS_PER_ENTRY: f64 = 200.0;

    pub fn choose(source: &dyn Source, design: &Design, equations: usize, options: &Options) -> Self {
        let size = equations * design.size();
        let entries = source.rows() as f64 * entries_per_row(source, design);
        let can_copy = equations == 1
            && source.resident().is_some()
            && iterative::ColumnCopy::bytes(design, source.rows(), entries)
                .is_some_and(|bytes| bytes <= options.budget);
        let can_hold = size <= Self::MAX_DIRECT_COLUMNS && direct::fits_at_once(size, options.budget) > 0;
        let is_cheap = (size as f64).powi(3) <= Self::OPERATIONS_PER_ENTRY * entries * equations as f64;
        if size <= Self::FEW_COLUMNS || can_hold && (is_cheap || !can_copy) {
            Self::Direct
        } else if can_copy {
            Self::Copied
        } else {
            Self::Streamed
        }
    }

    /// How many training sets are fitted side by side, with so many coefficients in each.
    pub fn sets_at_once(self, size: usize, options: &Options) -> usize {
        /// An iterative fit has some thirty vectors over the columns, counting the moments of its training set.
        const BYTES_PER_COLUMN: usize = 256;
        let penalties = options.penalties.as_ref().map_or(options.count, Vec::len);
        let affordable = match self {
            Self::Direct => direct::fits_at_once(size, options.budget) / penalties.max(1),
            Self::Copied | Self::Streamed => options.budget / (BYTES_PER_COLUMN * size),
        };
        affordable.max(1)
    }
}
