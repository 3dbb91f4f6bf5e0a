//! What can go wrong, as data. The caller knows the names of things and does the wording.

use serde::Serialize;

use crate::names::{CoefficientIndex, Expr, Label};

pub type Result<T> = std::result::Result<T, Error>;

/// Rows count from the start of the frame that the pass ran on; coefficients are in term order.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Error {
    /// A value is infinite, or a transform made a NaN.
    NotFinite {
        expr: Expr,
        row: usize,
    },
    /// A weight or a number of trials is below zero.
    Negative {
        expr: Expr,
        row: usize,
    },
    /// Successes and trials are not whole numbers with `0 <= successes <= trials`.
    Counts {
        row: usize,
        successes: f64,
        trials: f64,
    },
    /// A level that the design does not have.
    Unseen {
        expr: Expr,
        label: Label,
        row: usize,
    },
    /// The same for the absorbed effect at this place in the formula, with the row's label in each of its variables.
    UnseenEffect {
        effect: usize,
        labels: Vec<Label>,
        row: usize,
    },
    /// A row needs a coefficient that the fit could not estimate.
    Inestimable {
        coefficient: CoefficientIndex,
        row: usize,
    },
    /// The squares of a column overflow or underflow.
    Magnitude {
        coefficient: CoefficientIndex,
    },
    /// A path has no default penalties, since every penalised coefficient is zero at any.
    NothingPenalised,
    /// A sparse row's indices are out of range.
    SparseIndices {
        row: usize,
    },
    /// Not a fault in the data: a sparse row's indices are out of order or repeated, so the caller must sort them.
    UnsortedIndices,
    /// Not a fault in the data: a column that the screen trusted holds a NaN, so the caller must screen in full.
    UnscreenedNan,
    /// Input that breaks the rules of its own format.
    Malformed {
        what: String,
    },
    NoRows,
    OneOutcome {
        event: bool,
    },
    /// All the rows are at one level of a response that has several.
    OneLevel,
    /// Complete separation, with the variable that does it alone if there is one.
    Separation {
        expr: Option<Expr>,
    },
    /// The absorbed effects alone predict every row perfectly.
    NoOverlap,
    /// Slopes and absorbed effects together separate the rows, wholly or in a way that could not be told apart.
    SeparatedWithEffects,
    TooManyLevels {
        levels: usize,
        limit: usize,
    },
    Convergence,
    Sets {
        fault: SetFault,
    },
    /// Without this fold, every row is an event or none is.
    FoldOutcome {
        fold: usize,
        event: bool,
    },
    /// Without this fold, no row has this level of the response.
    FoldLevel {
        fold: usize,
        level: usize,
    },
    /// Fewer than two folds have any weight.
    TooFewFolds,
    OneCluster,
    NoResidualFreedom,
    /// HC2 and HC3 divide by one minus the leverage.
    FullLeverage {
        row: usize,
    },
    Memory {
        bytes: usize,
    },
    /// The caller, or a source that it implements, asked to stop.
    Interrupted,
}

/// Why matched sets cannot be fitted.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SetFault {
    /// No set has both outcomes.
    NoMixedSet,
    /// No column varies within those that do.
    NoVariation,
    SplitByClusters,
    /// The sampling weights differ within a set.
    UnequalWeights,
    FractionalFrequency,
    /// The frequencies or trials of a set add up to more than the recursion takes.
    TooManyCopies,
}

impl Error {
    pub fn malformed(what: impl ToString) -> Self {
        Self::Malformed { what: what.to_string() }
    }

    /// The row that the error is about, if it is about one.
    pub fn row_mut(&mut self) -> Option<&mut usize> {
        match self {
            Self::NotFinite { row, .. }
            | Self::Negative { row, .. }
            | Self::Counts { row, .. }
            | Self::Unseen { row, .. }
            | Self::UnseenEffect { row, .. }
            | Self::Inestimable { row, .. }
            | Self::SparseIndices { row }
            | Self::FullLeverage { row } => Some(row),
            _ => None,
        }
    }
}
