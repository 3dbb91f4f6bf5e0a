//! Newton's method for the log-likelihood, with cheap quasi-Newton steps where `X'WX` is the main cost.

use super::fitting::Fitting;
use super::margins::Margins;
use super::pace::Pace;
use super::rank::{self, Health};
use super::start::Start;
use super::step::{Curvature, Point, line_search};
use crate::linalg::{Factorization, Pivoting, dot, plus};
use crate::pass::along::Along;
use crate::pass::newton::Detail;
use crate::pass::probe::Probe;
use crate::{Error, Result};

/// The fit is done when the Newton step changes the information by no more than this share, as it must if it moves no
/// linear predictor by more. The standard errors then change by half of it, so the last pass supplies the covariance.
/// So small a step also proves that the outcomes overlap, and so that the estimate is finite.
pub const TOLERANCE: f64 = 1.8e-6;
/// The same for small data, unless one more step has been taken from within [`TOLERANCE`].
pub const POLISHED: f64 = 1e-11;
/// Where only rows with chances near 0 or 1 decide a coefficient, it advances by one per step, and may go to 700.
const MAX_ITERATIONS: usize = 1000;
const SUSPICIOUS_ITERATIONS: usize = 200;
/// A refined step leaves at most about this much of itself, times its typical move and the root of columns over rows.
const NOISE: f64 = 6.0;

/// A pass that only measures a step pays if the information costs this many passes for the score.
const WORTH_A_PROBE: f64 = 0.5;

pub struct Optimum {
    pub point: Point,
    /// Of the information there.
    pub factor: Factorization,
}

pub enum Ending {
    Optimum(Box<Optimum>),
    /// The likelihood has all but stopped rising, yet the working `step` still moves some rows, by up to `moved`.
    /// If `split`, the coefficients put every row on its own side.
    Drifting {
        coefficients: Vec<f64>,
        step: Vec<f64>,
        moved: f64,
        split: bool,
    },
}

/// If the estimate is known to be `finite`, drifting is only slow progress.
pub fn maximise(fit: &mut Fitting, start: Start, finite: bool) -> Result<Ending> {
    let mut pace = Pace::new(fit, start.guess.as_ref().map_or(1.0, |guess| guess.error));
    let mut at = match start.point {
        Some(point) => point,
        None => fit.evaluate(start.coefficients, pace.first(start.guess.is_some()))?,
    };
    let guess = start.guess.filter(|_| at.detail == Detail::Score);
    let mut curvature = guess.map(|guess| guess.curvature(fit, &at)).transpose()?;
    let (mut judge, mut repairs) = (Judge { finite, previous: f64::INFINITY, polishing: false }, 0);
    let mut loosened = 0;
    for iteration in 0..MAX_ITERATIONS {
        let (mut health, mut damped) = (None, false);
        if let Some(margins) = at.margins.take() {
            let margins = Margins::new(fit, &at, margins.as_chunks().0, loosened)?;
            (damped, curvature) = (margins.braked, Some(Curvature::from_margins(margins)));
        } else if at.detail == Detail::Rough {
            curvature = rough_curvature(fit, &mut at)?;
        } else if at.information.is_some() {
            drop(curvature.take());
            let conditioned = rank::condition(fit, &mut at, loosened, repairs < 3)?;
            (curvature, health) = conditioned.map(|(factor, health)| (Curvature::new(factor, 1.0), health)).unzip();
            (damped, repairs) = (matches!(health, Some(Health::Braked | Health::Damped)), repairs + 1);
        }
        let Some(mut known) = curvature.take() else {
            at = fit.evaluate(at.coefficients, pace.give_up_sketches())?;
            continue;
        };
        let mut step = known.solve(&at.gradient);
        let decrement = dot(&step, &at.gradient);
        fit.runner.note_decrement(decrement);
        fit.iterations += 1;
        let change = fit.change(|right| known.solve(right))(&step);
        match health.map(|health| judge.verdict(fit, &at, (&step, change), health, iteration)).transpose()? {
            Some(Verdict::Converged) => {
                let (coefficients, value) = (plus(&at.coefficients, 1.0, &step), at.value + decrement / 2.0);
                let factor = known.into_factor().ok_or(Error::Convergence)?;
                return Ok(Ending::Optimum(Box::new(Optimum { point: Point { coefficients, value, ..at }, factor })));
            }
            Some(Verdict::Drifting { moved, split }) => {
                return Ok(Ending::Drifting { coefficients: at.coefficients, step, moved, split });
            }
            Some(Verdict::Continue) | None => {}
        }
        let sound = health == Some(Health::Sound) || at.detail == Detail::Rough;
        let refined = sound && refine(fit, &at, &known, &mut step, (decrement, change))?;
        let (typical, bound) = ((decrement / at.weight).abs().sqrt(), fit.rein_in(&mut step, &at.coefficients));
        let wanted = if judge.polishing {
            Detail::Exact
        } else {
            pace.next(at.detail, typical, bound.min(change), refined, damped)
        };
        let to = line_search(&at, &step, bound, |coefficients, whole| {
            fit.evaluate(coefficients, if whole { wanted } else { Detail::Score })
        })?;
        // A step from the margins that had to be halved shows the columns to be far from independent.
        if wanted != Detail::Exact && (at.detail != Detail::Margins || to.detail == wanted) {
            known.learn(&at, &to);
            curvature = Some(known);
        }
        (at, repairs, loosened) = (to, 0, loosened + usize::from(damped));
    }
    Err(Error::Convergence)
}

/// The curvature from a rough information, unless too few of its digits are left.
fn rough_curvature(fit: &Fitting, at: &mut Point) -> Result<Option<Curvature>> {
    let gram = at.information.take().ok_or(Error::Convergence)?;
    let factor = Factorization::new(&gram, Pivoting::new(&fit.dropped, 1e-4), fit.runner.workers)?;
    Ok(factor.skipped.is_empty().then(|| Curvature::new(factor, 1.0)))
}

/// Adds the next term of the series to a Newton step (Chebyshev's method), as a sample estimates it. That often saves a
/// pass, and like any sample it can only affect the time.
fn refine(
    fit: &mut Fitting,
    at: &Point,
    curvature: &Curvature,
    step: &mut Vec<f64>,
    (decrement, change): (f64, f64),
) -> Result<bool> {
    let (source, size) = (fit.runner.source, fit.problem.design.size());
    let typical = (decrement / at.weight).sqrt();
    // Rare cells and sparse columns need more rows each than dense ones.
    let least = if fit.problem.design.dense.len() == size { (150 * size).max(6000) } else { 1500 * size };
    let usual = (source.rows() / 24).min(1500 * size);
    if usual < least || !(TOLERANCE..0.1).contains(&typical) {
        return Ok(false);
    }
    // The sample's noise is what the step then leaves. Where so many rows would make the next step the last, they pay.
    let enough = (size as f64 * (NOISE * typical * change / fit.runner.tolerance).powi(2)) as usize;
    let wanted = if enough < source.rows() / 2 { enough.clamp(least, least.max(source.rows() / 8)) } else { usual };
    let wanted = if source.resident().is_some() { wanted } else { source.rows() };
    let Some(sample) = source.sample(wanted) else { return Ok(false) };
    let pass = Along { coefficients: at.coefficients.clone(), step: step.clone(), bend: true };
    let bend = fit.runner.along(&sample, &fit.problem, pass, at.weight)?;
    let refined = plus(step, 1.0, &curvature.solve(&bend));
    let credible = (dot(&refined, &at.gradient) / decrement - 1.0).abs() < 0.1;
    if credible {
        *step = refined;
    }
    Ok(credible)
}

/// Whether a Newton step that `moved` the rows so far is the last, given whether the `tolerance` is `enough`.
pub fn is_converged(moved: f64, tolerance: f64, enough: bool) -> bool {
    moved <= POLISHED || moved <= tolerance && enough
}

enum Verdict {
    Continue,
    Converged,
    Drifting { moved: f64, split: bool },
}

/// Decides from each exact Newton step whether to stop.
struct Judge {
    finite: bool,
    /// The last decrement.
    previous: f64,
    /// Whether the last step was within the tolerance.
    polishing: bool,
}

impl Judge {
    fn verdict(
        &mut self,
        fit: &mut Fitting,
        at: &Point,
        (step, change): (&[f64], f64),
        health: Health,
        iteration: usize,
    ) -> Result<Verdict> {
        let (decrement, tolerance) = (dot(step, &at.gradient), fit.runner.tolerance);
        // Rows that are running off have chances of about the decrement, in units of a row's weight.
        let flat = 1e-4 * fit.summary.least_weight.max(1e-6 * fit.summary.weight / fit.summary.rows as f64);
        let stalling = decrement < flat && (decrement > 0.05 * self.previous || health != Health::Sound);
        let suspect = !self.finite && (stalling || iteration > SUSPICIOUS_ITERATIONS);
        // The data summary bounds the step's effect for nothing. A pass measures it, where that may change the verdict.
        let promising =
            decrement < at.weight * (tolerance / 3.0).powi(2) && !fit.is_small() || decrement < 1e-16 * flat;
        // Where reading is the main cost, another step costs little more than that pass and is sure to help.
        let promising = promising && (fit.information_cost() > WORTH_A_PROBE || self.previous < flat * 1e-6);
        let bound = fit.bound(step);
        let mut moved = if suspect { bound } else { bound.min(change + bound * bound) };
        if suspect && health != Health::Sound || moved > tolerance && (suspect || promising) {
            let probe = Probe { coefficients: at.coefficients.clone(), step: step.to_vec(), margin: suspect };
            let probed = fit.ask("probe", probe)?;
            moved = probed.moves.max_abs();
            let split = probed.margins.low > 1e-3;
            if suspect && (moved > 0.05 || split || probed.perfect && health != Health::Sound) {
                return Ok(Verdict::Drifting { moved, split });
            }
        }
        // The step misses by that share of itself, which counts where great weights make it many standard errors long.
        let enough = self.polishing || !fit.is_small() && decrement < 0.25;
        let converged = is_converged(moved, tolerance, enough);
        (self.previous, self.polishing) = (decrement, moved <= tolerance);
        match (converged, health) {
            (false, _) | (_, Health::Braked) => Ok(Verdict::Continue),
            (true, Health::Damped) => Err(Error::Convergence),
            (true, Health::Sound | Health::Fragile) => Ok(Verdict::Converged),
        }
    }
}
