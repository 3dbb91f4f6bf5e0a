//! From the linear predictor to probabilities, scores, weights and the log-likelihood.
//!
//! The logit and the probit are symmetric, so everything follows from the two tails at `|eta|`. Neither tail is ever
//! found by subtracting the other from one where that would cancel, so nothing needs clamping.

use fearless_simd::prelude::*;
use serde::{Deserialize, Serialize};

use super::math::{exp, ln, ln_1p_unit, polynomial};
use super::{Prefetcher, cloglog, load, splat, store, vectors};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Link {
    #[default]
    Logit,
    Probit,
    /// The complementary log-log.
    Cloglog,
}

/// The curvature that the weights measure. They are the same for the logit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Information {
    #[default]
    Observed,
    Expected,
}

/// One outcome: its probability, the logarithm of that, and the density divided by it.
pub(super) struct Tail<S: Simd> {
    pub mass: S::f64s,
    pub ln_mass: S::f64s,
    pub hazard: S::f64s,
}

/// Writes the exponential that each row's tails rest on. Its long chain of operations gets a loop to itself, so that
/// the processor can keep more rows in flight.
#[inline(always)]
fn decays<S: Simd, const PROBIT: bool>(simd: S, eta: &[f64], prefetcher: &Prefetcher, out: &mut [f64]) {
    let prefetcher = prefetcher.share::<3>(eta.len(), 10, eta.as_ptr());
    for (k, (eta, out)) in eta.chunks_exact(S::f64s::LEN).zip(out.chunks_exact_mut(S::f64s::LEN)).enumerate() {
        prefetcher.fetch(k * S::f64s::LEN);
        let eta = load(simd, eta, 0);
        exp(simd, if PROBIT { eta * eta * -0.5 } else { -eta.abs() }).store_slice(out);
    }
}

/// The likelier and the rarer outcome at `a = |eta|`.
#[inline(always)]
pub(super) fn tails<S: Simd, const PROBIT: bool>(simd: S, a: S::f64s, decay: S::f64s) -> (Tail<S>, Tail<S>) {
    if !PROBIT {
        let odds = decay;
        let likely = splat(simd, 1.0) / (odds + 1.0);
        let rare = odds * likely;
        let ln_likely = -ln_1p_unit(simd, odds);
        return (
            Tail { mass: likely, ln_mass: ln_likely, hazard: rare },
            Tail { mass: rare, ln_mass: ln_likely - a, hazard: likely },
        );
    }
    // A Chebyshev fit of (a + 5) exp(a^2 / 2) P(Z > a) in t = (a - 5) / (a + 5), good to 3e-18 for all a >= 0.
    const SCALED_TAIL: [f64; 25] = [
        1.293585043172264e-10,
        -1.3257025388451077e-10,
        -1.5616328191231981e-09,
        1.2682007125726964e-09,
        1.1312676436572751e-08,
        -6.932887246302887e-09,
        -7.048962494230879e-08,
        3.856007040219001e-08,
        4.364151268952791e-07,
        -3.3353249867432987e-07,
        -2.770734796050303e-06,
        3.979355531855443e-06,
        1.6681634711293694e-05,
        -4.976232562740196e-05,
        -5.937580520734689e-05,
        0.0005448989678067301,
        -0.0007978693896214666,
        -0.0029933767588929696,
        0.02079506679927978,
        -0.0691186387070788,
        0.16502036617040705,
        -0.3135331566712811,
        0.4953056159699761,
        -0.665382502890057,
        0.769193049750063,
    ];
    const PEAK_DENSITY: f64 = 0.3989422804014327;
    let inverse = splat(simd, 1.0) / (a + 5.0);
    let scaled = polynomial(simd, inverse.mul_add(-10.0, 1.0), &SCALED_TAIL) * inverse;
    let exponent = a * a * -0.5;
    let bell = decay;
    let rare = bell * scaled;
    let likely = -rare + 1.0;
    (
        Tail { mass: likely, ln_mass: -ln_1p_unit(simd, rare / likely), hazard: bell * PEAK_DENSITY / likely },
        Tail { mass: rare, ln_mass: exponent + ln(simd, scaled), hazard: splat(simd, PEAK_DENSITY) / scaled },
    )
}

/// The weighted successes and failures of each row.
#[derive(Clone, Copy)]
pub struct Counts<'a> {
    pub success: &'a [f64],
    pub failure: &'a [f64],
    /// Whether each row's two counts add up to one or to zero.
    pub single: bool,
    pub prefetcher: &'a Prefetcher,
}

impl Counts<'_> {
    /// Without the rows before `first`.
    #[inline]
    pub fn from(self, first: usize) -> Self {
        Self { success: &self.success[first..], failure: &self.failure[first..], ..self }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    pub log_likelihood: f64,
    pub weight: f64,
}

/// A product of this many factors between one and two is finite.
const MAX_FACTORS: usize = 1000;

/// With `SINGLE` trials and the logit, each row's likelihood has the divisor `1 + exp(-|eta|)`. These are multiplied,
/// and one logarithm is taken at the end. What is kept is the product's excess over one, so that small terms keep their
/// digits.
#[inline(always)]
fn derivatives_for<S: Simd, const PROBIT: bool, const SINGLE: bool>(
    simd: S,
    observed: bool,
    eta: &[f64],
    counts: Counts,
    score: &mut [f64],
    weight: &mut [f64],
) -> Totals {
    let mut log_likelihood = splat(simd, 0.0);
    let mut total = splat(simd, 0.0);
    let mut excess = splat(simd, 0.0);
    let len = eta.len();
    let successes = &counts.success[..len];
    let failures = &counts.failure[..len];
    let score = &mut score[..len];
    let weight = &mut weight[..len];
    decays::<S, PROBIT>(simd, eta, counts.prefetcher, weight);
    let prefetcher = counts.prefetcher.share::<3>(len, if SINGLE { 12 } else { 24 }, eta.as_ptr());
    for at in (0..len / S::f64s::LEN).map(|k| k * S::f64s::LEN) {
        prefetcher.fetch(at);
        let eta = load(simd, eta, at);
        let success = load(simd, successes, at);
        let failure = load(simd, failures, at);
        let up = eta.simd_ge(0.0);
        let a = eta.abs();
        let decay = load(simd, weight, at);
        let (likely, rare) = tails::<S, PROBIT>(simd, a, decay);
        let hits = up.select(success, failure);
        let misses = up.select(failure, success);
        if SINGLE {
            let odds = decay * (success + failure);
            excess = excess.mul_add(odds, excess + odds);
            log_likelihood -= misses * a;
        } else {
            log_likelihood += hits.mul_add(likely.ln_mass, misses * rare.ln_mass);
        }
        let outward = hits * likely.hazard - misses * rare.hazard;
        let w = if PROBIT && observed {
            // The second factor lies between 0.6 and 1, but cancels when `a` is in the millions.
            hits * likely.hazard * (likely.hazard + a) + misses * (rare.hazard * (rare.hazard - a)).clamp(0.5, 1.0)
        } else {
            (hits + misses) * likely.hazard * rare.hazard
        };
        total += w;
        store::<S>(up.select(outward, -outward), score, at);
        store::<S>(w, weight, at);
    }
    if SINGLE {
        log_likelihood -= excess.simd_le(1.0).select(ln_1p_unit(simd, excess), ln(simd, excess + 1.0));
    }
    Totals { log_likelihood: log_likelihood.reduce_sum(), weight: total.reduce_sum() }
}

#[inline(always)]
fn cloglog_derivatives<S: Simd>(
    simd: S,
    observed: bool,
    eta: &[f64],
    counts: Counts,
    score: &mut [f64],
    weight: &mut [f64],
) -> Totals {
    let mut log_likelihood = splat(simd, 0.0);
    let mut total = splat(simd, 0.0);
    let prefetcher = counts.prefetcher.share::<6>(eta.len(), 48, eta.as_ptr());
    for at in vectors::<S>(eta.len()) {
        prefetcher.fetch(at);
        let success = load(simd, counts.success, at);
        let failure = load(simd, counts.failure, at);
        let row = cloglog::outcomes(simd, load(simd, eta, at));
        log_likelihood += success * row.ln_success - failure * row.rate;
        let w = if observed {
            success * row.information + failure * row.rate
        } else {
            (success + failure) * (row.hazard * row.rate)
        };
        total += w;
        store::<S>(success * row.hazard - failure * row.rate, score, at);
        store::<S>(w, weight, at);
    }
    Totals { log_likelihood: log_likelihood.reduce_sum(), weight: total.reduce_sum() }
}

kernel! {
    /// Each row's first derivative of the log-likelihood in `eta`, and its information.
    pub fn derivatives(
        simd,
        link: Link,
        information: Information,
        eta: &[f64],
        counts: Counts,
        score: &mut [f64],
        weight: &mut [f64],
    ) -> Totals {
        let observed = information == Information::Observed;
        match link {
            Link::Logit if counts.single && eta.len() <= MAX_FACTORS * S::f64s::LEN => {
                derivatives_for::<S, false, true>(simd, observed, eta, counts, score, weight)
            }
            Link::Logit => derivatives_for::<S, false, false>(simd, observed, eta, counts, score, weight),
            Link::Probit => derivatives_for::<S, true, false>(simd, observed, eta, counts, score, weight),
            Link::Cloglog => cloglog_derivatives(simd, observed, eta, counts, score, weight),
        }
    }
}

/// A function of the linear predictor.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Curve {
    Probability,
    /// The first derivative of the probability.
    Density,
    /// Its second derivative.
    DensitySlope,
    LogProbability,
    /// The logarithm of one minus the probability.
    LogComplement,
    Odds,
    /// The log odds, whatever the link.
    Logit,
}

/// Several curves, each with the room for its values.
type Outputs<'a, const N: usize> = [(Curve, &'a mut [f64]); N];

#[inline(always)]
fn symmetric_curves<S: Simd, const PROBIT: bool, const N: usize>(
    simd: S,
    eta: &[f64],
    prefetcher: &Prefetcher,
    mut outputs: Outputs<N>,
) {
    decays::<S, PROBIT>(simd, eta, prefetcher, outputs[0].1);
    let prefetcher = prefetcher.share::<2>(eta.len(), 6, eta.as_ptr());
    for at in vectors::<S>(eta.len()) {
        prefetcher.fetch(at);
        let eta = load(simd, eta, at);
        let up = eta.simd_ge(0.0);
        let (likely, rare) = tails::<S, PROBIT>(simd, eta.abs(), load(simd, outputs[0].1, at));
        let density = likely.mass * likely.hazard;
        for (curve, out) in &mut outputs {
            let value = match curve {
                Curve::Probability => up.select(likely.mass, rare.mass),
                Curve::Density => density,
                Curve::DensitySlope if PROBIT => density * -eta.clamp(-40.0, 40.0),
                Curve::DensitySlope => density * (likely.mass - rare.mass).copysign(-eta),
                Curve::LogProbability => up.select(likely.ln_mass, rare.ln_mass),
                Curve::LogComplement => up.select(rare.ln_mass, likely.ln_mass),
                Curve::Odds => up.select(likely.mass, rare.mass) / up.select(rare.mass, likely.mass),
                Curve::Logit if PROBIT => (likely.ln_mass - rare.ln_mass).copysign(eta),
                Curve::Logit => eta,
            };
            store::<S>(eta.is_nan().select(eta, value), out, at);
        }
    }
}

#[inline(always)]
fn cloglog_curves<S: Simd, const N: usize>(simd: S, eta: &[f64], prefetcher: &Prefetcher, mut outputs: Outputs<N>) {
    let prefetcher = prefetcher.share::<5>(eta.len(), 40, eta.as_ptr());
    for at in vectors::<S>(eta.len()) {
        prefetcher.fetch(at);
        let eta = load(simd, eta, at);
        let row = cloglog::outcomes(simd, eta);
        let density = row.rate * row.failure;
        let ln_failure = eta.simd_eq(f64::INFINITY).select(-eta, -row.rate);
        for (curve, out) in &mut outputs {
            let value = match curve {
                Curve::Probability => row.success,
                Curve::Density => density,
                Curve::DensitySlope => density * (-row.rate + 1.0),
                Curve::LogProbability => row.ln_success,
                Curve::LogComplement => ln_failure,
                Curve::Odds => row.success / row.failure,
                Curve::Logit => row.ln_success - ln_failure,
            };
            store::<S>(eta.is_nan().select(eta, value), out, at);
        }
    }
}

#[inline(always)]
fn curves<S: Simd, const N: usize>(simd: S, link: Link, eta: &[f64], prefetcher: &Prefetcher, outputs: Outputs<N>) {
    match link {
        Link::Logit => symmetric_curves::<S, false, N>(simd, eta, prefetcher, outputs),
        Link::Probit => symmetric_curves::<S, true, N>(simd, eta, prefetcher, outputs),
        Link::Cloglog => cloglog_curves(simd, eta, prefetcher, outputs),
    }
}

kernel! {
    /// Evaluates `curve`. An infinite `eta` gives the limit and NaN gives NaN.
    pub fn curve(simd, link: Link, curve: Curve, eta: &[f64], prefetcher: &Prefetcher, out: &mut [f64]) {
        if link == Link::Logit && curve == Curve::Probability {
            // Constants let the compiler drop the logarithm from the everyday case.
            return curves(simd, Link::Logit, eta, prefetcher, [(Curve::Probability, out)]);
        }
        curves(simd, link, eta, prefetcher, [(curve, out)]);
    }
}

kernel! {
    /// The probability and its derivative, from one exponential.
    pub fn probability_and_density(simd, link: Link, eta: &[f64], prefetcher: &Prefetcher, out: [&mut [f64]; 2]) {
        let [probability, density] = out;
        curves(simd, link, eta, prefetcher, [(Curve::Probability, probability), (Curve::Density, density)]);
    }
}

kernel! {
    /// The density and its derivative, from one exponential.
    pub fn density_and_slope(simd, link: Link, eta: &[f64], prefetcher: &Prefetcher, out: [&mut [f64]; 2]) {
        let [density, density_slope] = out;
        curves(simd, link, eta, prefetcher, [(Curve::Density, density), (Curve::DensitySlope, density_slope)]);
    }
}

kernel! {
    /// The limits at `z` standard errors from each `eta`, or NaN where that is not finite. `upper` comes in with the
    /// variances.
    pub fn widen(simd, eta: &[f64], z: f64, lower: &mut [f64], upper: &mut [f64]) {
        for at in vectors::<S>(eta.len()) {
            let eta = load(simd, eta, at);
            let spread = eta.is_finite().select(load(simd, upper, at).max(0.0).sqrt() * z, splat(simd, f64::NAN));
            store::<S>(eta - spread, lower, at);
            store::<S>(eta + spread, upper, at);
        }
    }
}
