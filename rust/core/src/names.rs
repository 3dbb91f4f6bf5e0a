//! How callers and errors name things: expressions over columns, labels, and coefficients. These are plain data;
//! [`crate::table`] evaluates them.

use serde::{Deserialize, Serialize};

/// A coefficient's place in term order, by which callers know it. A plain `usize` beside it is a storage column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct CoefficientIndex(pub usize);

/// Whole numbers are always `Integer`, so that 2 and 2.0 are one level.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Label {
    Integer(i128),
    /// Finite, and not a whole number in `Integer`'s range.
    Real(f64),
    Text(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Expr {
    Column(usize),
    Number(f64),
    Unary(Unary, Box<Expr>),
    Binary(Binary, Box<Expr>, Box<Expr>),
    /// A comparison of a column with one label, in the column's own type: text, exact integers or float32.
    Compare(Binary, usize, Label),
    /// A piecewise polynomial: one Chebyshev series between each pair of breaks. The outer pieces go on without end.
    Series {
        x: Box<Expr>,
        breaks: Vec<f64>,
        pieces: Vec<Vec<f64>>,
        /// Whether to round as format 1 did, whose models know their rows by a hash of these values.
        #[serde(default)]
        by_clenshaw: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unary {
    Negate,
    Not,
    Log,
    Log1p,
    Log2,
    Log10,
    Exp,
    Sqrt,
    Abs,
    Sign,
    /// Rounds towards zero.
    Truncate,
    /// Rounds to the nearest float32.
    Float32,
    /// One for NaN, and otherwise zero.
    IsMissing,
    /// Keeps 0 and 1, and turns any other number into NaN.
    Truth,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Binary {
    Add,
    Subtract,
    Multiply,
    Divide,
    FloorDivide,
    Modulo,
    Power,
    Minimum,
    Maximum,
    /// The right operand where the left is true, and zero where it is false, even if the right is then unknown.
    When,
    And,
    Or,
    Less,
    LessEqual,
    Greater,
    GreaterEqual,
    Equal,
    NotEqual,
}
