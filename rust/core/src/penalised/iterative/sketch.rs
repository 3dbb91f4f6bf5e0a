//! Screens very many dense columns in an eighth of the time that reading them would take.

use crate::kernel::dense::dot;
use crate::kernel::rounded::{MAX_FACTOR, round_to_bytes, rounded_dot};

/// A column as bytes.
pub struct Sketch {
    bytes: Vec<i8>,
    unit: f64,
    /// The Euclidean lengths of the column, and of what rounding took from it.
    length: f64,
    lost: f64,
}

/// The rows' scores as small whole numbers.
pub struct RoundedScores {
    values: Vec<i16>,
    unit: f64,
    /// The Euclidean lengths of the rounded scores, and of what rounding took from them.
    length: f64,
    lost: f64,
}

impl Sketch {
    pub fn new(column: &[f64]) -> Self {
        let mut bytes = vec![0; column.len()];
        let (unit, lost) = round_to_bytes(column, &mut bytes);
        Self { bytes, unit, length: dot(column, column).sqrt(), lost }
    }

    /// The column's product with the scores, and a bound on its error by the Cauchy-Schwarz inequality.
    pub fn score(&self, scores: &RoundedScores) -> (f64, f64) {
        let estimate = rounded_dot(&self.bytes, &scores.values) as f64 * self.unit * scores.unit;
        (estimate, self.lost * scores.length + self.length * scores.lost)
    }
}

impl RoundedScores {
    pub fn new(scores: &[f64]) -> Self {
        let unit = scores.iter().fold(f64::MIN_POSITIVE, |greatest, score| score.abs().max(greatest)) / MAX_FACTOR;
        let values: Vec<i16> = scores.iter().map(|score| (score / unit).round() as i16).collect();
        let rounded = || values.iter().map(|&value| f64::from(value) * unit);
        let length = rounded().map(|value| value * value).sum::<f64>().sqrt();
        let lost = rounded().zip(scores).map(|(value, score)| (value - score).powi(2)).sum::<f64>().sqrt();
        Self { values, unit, length, lost }
    }
}
