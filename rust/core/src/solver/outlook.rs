//! How large the samples must be that correct a staged pass. Errors are typical moves, and all are estimates.

/// A sample's noise, for a unit move and times the root of its rows, grows by so much with the root of the columns, and
/// with the width of their tails.
const NOISE: [f64; 2] = [0.85, 0.17];
/// A step with a stale information leaves this much of itself, times the typical move since that was summed.
const STALE: f64 = 0.2;
const PROMISING: f64 = 3.3e-4;
const MIN_SHARE: f64 = 1e-3;

/// Whether the corrections are likely to take well under a pass. A row has about this `weight` for each trial, and the
/// furthest value in a sample lies so many spreads out in its column's `tail`.
pub fn is_promising(rows: usize, columns: usize, weight: f64, tail: f64) -> bool {
    tail * columns as f64 / (rows as f64 * weight) < PROMISING
}

/// A slice of the rows, and the step since it was summed.
pub struct Lag {
    /// Its share of all the rows.
    pub size: f64,
    pub typical: f64,
    /// The bound on its change in the information, against that typical move.
    pub width: f64,
}

pub struct Outlook {
    lags: Vec<Lag>,
    noise: f64,
    /// The error from which the next Newton step is the last.
    pub aim: f64,
    /// The share of an error that a step leaves.
    pub rate: f64,
}

impl Outlook {
    pub fn new(lags: Vec<Lag>, rows: usize, columns: usize, tolerance: f64) -> Self {
        let mean = |of: fn(&Lag) -> f64| lags.iter().map(|lag| lag.size * of(lag).powi(2)).sum::<f64>().sqrt();
        let (typical, width) = (mean(|lag| lag.typical), mean(|lag| lag.width));
        let noise = (NOISE[0] * (columns as f64).sqrt() + NOISE[1] * width) / (rows as f64).sqrt();
        Self { lags, noise, aim: tolerance / width, rate: (STALE * typical).clamp(1e-9, 0.6) }
    }

    /// The error from samples of these `shares` of each slice. What a quadratic misses grows with the move's square.
    pub fn noise(&self, shares: &[f64]) -> f64 {
        let variance = |(lag, share): (&Lag, &f64)| lag.size * lag.typical.powi(4) * (share.recip() - 1.0);
        self.noise * self.lags.iter().zip(shares).map(variance).sum::<f64>().sqrt()
    }

    /// The least shares whose noise is within the `goal`, or else the greatest that take a `budget` of all the rows.
    pub fn shares(&self, goal: f64, budget: f64) -> Vec<f64> {
        let furthest = self.lags.iter().map(|lag| lag.typical).fold(0.0, f64::max);
        let at = |effort: f64| {
            Vec::from_iter(
                self.lags.iter().map(|lag| (effort * (lag.typical / furthest).powi(2)).clamp(MIN_SHARE, 1.0)),
            )
        };
        let mut shares = at(0.05);
        for more in (1..100).map(|k| at(0.05 * 1.12f64.powi(k))) {
            if self.noise(&shares) <= goal
                || self.lags.iter().zip(&more).map(|(lag, share)| lag.size * share).sum::<f64>() > budget
            {
                break;
            }
            shares = more;
        }
        shares
    }
}
