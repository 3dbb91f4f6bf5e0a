//! The usual scores of predicted probabilities on some rows.

use serde::Serialize;

use super::ranks::Ranks;
use crate::Result;
use crate::kernel::link::{Counts, Curve, curve};
use crate::kernel::{Prefetcher, padded};
use crate::pass::histogram::Bin;
use crate::pass::scores::{LineSums, Scores};

/// A fit with a maximum needs far fewer. One without, as when the predictions separate the outcomes, uses them all.
const MAX_ITERATIONS: usize = 60;
/// Newton's method squares the error, so a step that moves the typical log odds by less than this leaves about 1e-10.
const LAST_STEP: f64 = 1e-5;
/// Log odds whose variance is below this share of their mean square are constant up to rounding, and have no slope.
const MIN_RELATIVE_VARIANCE: f64 = 1e-12;
/// The intercept and the slope of perfect calibration.
const DIAGONAL: [f64; 2] = [0.0, 1.0];

#[derive(Serialize)]
pub struct Evaluation {
    pub trials: f64,
    pub log_loss: f64,
    pub brier: f64,
    pub auc: f64,
    pub ks: f64,
    /// With the slope held at one.
    pub calibration_intercept: f64,
    pub calibration_slope: f64,
}

pub fn evaluate(ranks: &Ranks) -> Result<Evaluation> {
    let (auc, ks, bins) = ranks.auc_and_ks()?;
    let ask =
        |losses, lines| ranks.source.ask(&ranks.problem, Scores { predictor: ranks.predictor.clone(), losses, lines });
    let mut intercept = Recalibration::from_bins(false, &bins, ranks);
    let mut slope = Recalibration::from_bins(true, &bins, ranks);
    let first = ask(true, vec![intercept.line, slope.line])?;
    // No line fits an outcome that was ruled out, or rows with one outcome. None has a slope if the ranking is perfect.
    if first.impossible == 0.0 && !auc.is_nan() {
        if auc == 0.0 || auc == 1.0 {
            slope.result = Some([f64::NAN; 2]);
        }
        let mut sums = first.lines.clone();
        for _ in 0..MAX_ITERATIONS {
            intercept.advance(&sums[0]);
            slope.advance(&sums[1]);
            if intercept.result.is_some() && slope.result.is_some() {
                break;
            }
            sums = ask(false, vec![intercept.line, slope.line])?.lines;
        }
    }
    Ok(Evaluation {
        trials: first.trials,
        log_loss: if first.impossible > 0.0 { f64::INFINITY } else { -first.log_likelihood / first.trials },
        brier: (first.squared_error + first.impossible) / first.trials,
        auc,
        ks,
        calibration_intercept: intercept.result.map_or(f64::NAN, |[a, _]| a),
        calibration_slope: slope.result.map_or(f64::NAN, |[_, b]| b),
    })
}

/// How many of the rows have a prediction.
pub fn scored_rows(ranks: &Ranks) -> Result<usize> {
    let pass = Scores { predictor: ranks.predictor.clone(), losses: false, lines: Vec::new() };
    Ok(ranks.source.ask(&ranks.problem, pass)?.rows)
}

/// Newton's method with step halving, for the regression of the outcomes on the predicted log odds (Cox, 1958).
struct Recalibration {
    free_slope: bool,
    /// The intercept and the slope whose sums are wanted next.
    line: [f64; 2],
    /// The best line so far, and its log-likelihood.
    best: ([f64; 2], f64),
    result: Option<[f64; 2]>,
}

impl Recalibration {
    /// A step moves the typical log odds by at most this, since one taken from far in a tail would overshoot.
    const MAX_STEP: f64 = 5.0;

    fn new(free_slope: bool, line: [f64; 2]) -> Self {
        Self { free_slope, line, best: (line, f64::NEG_INFINITY), result: None }
    }

    /// Starts from the fit to a histogram's bins, each at its mean, which saves passes over the rows.
    fn from_bins(free_slope: bool, bins: &[Bin], ranks: &Ranks) -> Self {
        let filled: Vec<&Bin> = bins.iter().filter(|bin| (bin.total / bin.weight()).is_finite()).collect();
        let column = |value: fn(&Bin) -> f64| {
            let mut values: Vec<f64> = filled.iter().map(|bin| value(bin)).collect();
            values.resize(padded(filled.len()), 0.0);
            values
        };
        let eta = column(|bin| bin.total / bin.weight());
        let success = column(|bin| bin.successes);
        let failure = column(|bin| bin.failures);
        let prefetcher = &Prefetcher::default();
        let counts = Counts { success: &success, failure: &failure, single: false, prefetcher };
        let [mut z, mut first, mut second, mut third] = std::array::from_fn(|_| vec![0.0; eta.len()]);
        curve(ranks.problem.link, Curve::Logit, &eta, prefetcher, &mut z);
        let mut binned = Self::new(free_slope, DIAGONAL);
        for _ in 0..MAX_ITERATIONS {
            binned.advance(&LineSums::of(binned.line, &z, counts, [&mut first, &mut second, &mut third]));
        }
        Self::new(free_slope, binned.result.filter(|[a, _]| a.is_finite()).unwrap_or(DIAGONAL))
    }

    /// Takes the `sums` at the present line, and moves on or finishes.
    fn advance(&mut self, sums: &LineSums) {
        if self.result.is_some() {
            return;
        }
        let [total, first_moment, second_moment] = sums.information;
        let mean = first_moment / total;
        let variance = second_moment / total - mean * mean;
        // The steps in the line's height at the mean log odds and in its slope are independent.
        let height = sums.score[0] / total;
        let mut slope = 0.0;
        let mut size = height.abs();
        if self.free_slope {
            slope = (sums.score[1] - mean * sums.score[0]) / (total * variance);
            size += slope.abs() * variance.sqrt();
        }
        let [a, b] = self.line;
        let share = (Self::MAX_STEP / size).min(1.0);
        let next = [a + share * (height - mean * slope), b + share * slope];
        let constant = self.free_slope && variance <= MIN_RELATIVE_VARIANCE * second_moment / total;
        let (best, highest) = self.best;
        if size < LAST_STEP && !constant {
            self.result = Some(next);
        } else if sums.log_likelihood < highest {
            self.line = [best[0].midpoint(a), best[1].midpoint(b)];
        } else if constant || !size.is_finite() {
            self.result = Some([f64::NAN; 2]);
        } else {
            self.best = (self.line, sums.log_likelihood);
            self.line = next;
        }
    }
}
