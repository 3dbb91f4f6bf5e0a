//! Arithmetic on columns, a block at a time. Truth is 1 or 0, and NaN is unknown.

use std::cmp::Ordering;
use std::ops::Range;

use super::codes::exact_integers;
use super::numbers::integer_label;
use super::series::clenshaw;
use super::{Column, Label, Numbers, Series};
use crate::kernel::math::ln_in_place;
use crate::kernel::strided::Scalar;
use crate::names::{Binary, Expr, Unary};

fn truth(holds: bool) -> f64 {
    if holds { 1.0 } else { 0.0 }
}

impl Unary {
    fn apply(self, values: &mut [f64]) {
        fn each(values: &mut [f64], f: impl Fn(f64) -> f64) {
            for x in values {
                *x = f(*x);
            }
        }
        match self {
            Self::Negate => each(values, |x| -x),
            Self::Not => each(values, |x| if x.is_nan() { x } else { truth(x == 0.0) }),
            Self::Log => ln_in_place(values),
            Self::Log1p => each(values, f64::ln_1p),
            Self::Log2 => each(values, f64::log2),
            Self::Log10 => each(values, f64::log10),
            Self::Exp => each(values, f64::exp),
            Self::Sqrt => each(values, f64::sqrt),
            Self::Abs => each(values, f64::abs),
            Self::Sign => each(values, |x| if x == 0.0 { 0.0 } else { x.signum() }),
            Self::Truncate => each(values, f64::trunc),
            Self::Float32 => each(values, |x| f64::from(x as f32)),
            Self::IsMissing => each(values, |x| truth(x.is_nan())),
            Self::Truth => each(values, |x| if (x == 0.0) | (x == 1.0) { x } else { f64::NAN }),
        }
    }
}

impl Binary {
    /// Whether a comparison holds for operands that are less, equal and greater.
    fn outcomes(self) -> [bool; 3] {
        match self {
            Self::Less => [true, false, false],
            Self::LessEqual => [true, true, false],
            Self::Greater => [false, false, true],
            Self::GreaterEqual => [false, true, true],
            Self::NotEqual => [true, false, true],
            _ => [false, true, false],
        }
    }

    fn holds(self, order: Ordering) -> f64 {
        truth(self.outcomes()[(order as i8 + 1) as usize])
    }

    fn apply(self, left: &mut [f64], right: &[f64]) {
        fn each(left: &mut [f64], right: &[f64], f: impl Fn(f64, f64) -> f64) {
            for (a, &b) in left.iter_mut().zip(right) {
                *a = f(*a, b);
            }
        }
        let known = |a: f64, b: f64, value: f64| if a.is_nan() | b.is_nan() { f64::NAN } else { value };
        // As in Python, the remainder has the sign of the divisor.
        let modulo = |a: f64, b: f64| if a % b != 0.0 && (a < 0.0) != (b < 0.0) { a % b + b } else { a % b };
        match self {
            Self::Add => each(left, right, |a, b| a + b),
            Self::Subtract => each(left, right, |a, b| a - b),
            Self::Multiply => each(left, right, |a, b| a * b),
            Self::Divide => each(left, right, |a, b| a / b),
            Self::FloorDivide => each(left, right, |a, b| ((a - modulo(a, b)) / b).round()),
            Self::Modulo => each(left, right, modulo),
            Self::Power if right.iter().all(|&b| b == 2.0) => each(left, right, |a, _| a * a),
            Self::Power if right.iter().all(|&b| b == 3.0) => each(left, right, |a, _| a * a * a),
            Self::Power => each(left, right, |a, b| known(a, b, a.powf(b))),
            Self::Minimum => each(left, right, |a, b| known(a, b, a.min(b))),
            Self::Maximum => each(left, right, |a, b| known(a, b, a.max(b))),
            Self::When => each(left, right, |a, b| if a == 0.0 { 0.0 } else { known(a, b, b) }),
            // As in SQL and R, false and unknown is false, and true or unknown is true.
            Self::And => each(left, right, |a, b| if (a == 0.0) | (b == 0.0) { 0.0 } else { known(a, b, 1.0) }),
            Self::Or => {
                each(left, right, |a, b| if (a.abs() > 0.0) | (b.abs() > 0.0) { 1.0 } else { known(a, b, 0.0) })
            }
            _ => {
                let [less, equal, greater] = self.outcomes();
                each(left, right, |a, b| known(a, b, truth(less & (a < b) | equal & (a == b) | greater & (a > b))));
            }
        }
    }
}

impl Expr {
    pub fn column(&self) -> Option<usize> {
        if let Self::Column(j) = self { Some(*j) } else { None }
    }

    /// Adds the columns that this reads to `found`.
    pub fn list_columns(&self, found: &mut Vec<usize>) {
        match self {
            Self::Column(j) | Self::Compare(_, j, _) => found.push(*j),
            Self::Number(_) => {}
            Self::Unary(_, x) | Self::Series { x, .. } => x.list_columns(found),
            Self::Binary(_, a, b) => {
                a.list_columns(found);
                b.list_columns(found);
            }
        }
    }

    /// The number of operations, as a guide to the cost.
    pub fn size(&self) -> usize {
        match self {
            Self::Column(_) | Self::Number(_) => 1,
            Self::Compare(..) => 3,
            Self::Unary(_, x) => 3 + x.size(),
            Self::Binary(_, a, b) => 1 + a.size() + b.size(),
            Self::Series { x, .. } => 3 + x.size(),
        }
    }

    /// Writes the values of `rows` to the start of `out`, which is padded. The padding ends up arbitrary.
    pub fn evaluate(&self, columns: &[Column], rows: Range<usize>, out: &mut [f64]) {
        match self {
            Self::Column(j) => columns[*j].read(rows.start, &mut out[..rows.len()]),
            Self::Number(x) => out.fill(*x),
            Self::Unary(op, x) => {
                x.evaluate(columns, rows, out);
                op.apply(out);
            }
            Self::Binary(op, a, b) => {
                let mut right = vec![0.0; out.len()];
                a.evaluate(columns, rows.clone(), out);
                b.evaluate(columns, rows, &mut right);
                op.apply(out, &right);
            }
            Self::Compare(op, j, label) => compare(*op, columns, *j, label, rows, out),
            Self::Series { x, breaks, pieces, by_clenshaw: true } => {
                x.evaluate(columns, rows, out);
                for value in out {
                    *value = clenshaw(*value, breaks, pieces);
                }
            }
            Self::Series { x, breaks, pieces, by_clenshaw: false } => {
                x.evaluate(columns, rows, out);
                let x = out.to_vec();
                Series::new(breaks, pieces).evaluate(&x, out, x.len());
            }
        }
    }
}

fn compare(op: Binary, columns: &[Column], j: usize, label: &Label, rows: Range<usize>, out: &mut [f64]) {
    let out = &mut out[..rows.len()];
    if let Column::Labels(codes) = &columns[j] {
        codes.map(rows.start, out, |row_label| op.holds(row_label.cmp(label)));
    } else if let Some((numbers, scalar)) = exact_integers(&Expr::Column(j), columns) {
        let mut whole = vec![0; rows.len()];
        numbers.read_integers(rows.start, &mut whole);
        for (x, integer) in out.iter_mut().zip(whole) {
            *x = op.holds(integer_label(integer, scalar).cmp(label));
        }
        numbers.for_each_null(rows, |i| out[i] = f64::NAN);
    } else {
        columns[j].read(rows.start, out);
        let is_float32 = matches!(&columns[j], Column::Numbers(numbers) if holds_float32(numbers));
        let literal = if is_float32 { f64::from(label.as_number() as f32) } else { label.as_number() };
        op.apply(out, &vec![literal; rows.len()]);
    }
}

fn holds_float32(numbers: &Numbers) -> bool {
    numbers.chunk(0).and_then(|(_, values)| values).is_some_and(|values| values.scalar() == Scalar::F32)
}
