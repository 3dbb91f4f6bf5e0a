//! Average marginal effects, with standard errors by the delta method.

use std::sync::Arc;

use crate::Result;
use crate::design::Problem;
use crate::estimate::Estimate;
use crate::linalg::{dot, plus};
use crate::pass::Source;
use crate::pass::effects::{Effect, Effects, Slope};
use crate::table::Expr;

/// The levels that every row is given in turn, baseline first; each a list of factors with their levels.
pub type Levels = Vec<Vec<(usize, u32)>>;

/// The effect and standard error of each variable's slope, and then of each level after each baseline.
pub fn marginal_effects(
    source: &dyn Source,
    problem: &Arc<Problem>,
    estimate: &Estimate,
    slopes: &[Slope],
    factors: &[Levels],
) -> Result<Vec<(f64, f64)>> {
    let (design, basis, covariance) = (&problem.design, &problem.basis, estimate.covariance()?);
    let linear = |slope: &Slope| match slope[..] {
        [(column, Expr::Number(rate))] if design.block_of(column).is_none() => Some((column, rate)),
        _ => None,
    };
    let curved: Vec<Slope> = slopes.iter().filter(|slope| linear(slope).is_none()).cloned().collect();
    let sums =
        source.ask(problem, Effects { model: estimate.model.clone(), slopes: curved, settings: factors.concat() })?;
    let mean = |effect: Effect| {
        let mut gradient = basis.settle(effect.working);
        if !effect.centred.is_empty() {
            gradient.iter_mut().enumerate().for_each(|(column, x)| *x += basis.column(column).dot(&effect.centred));
        }
        gradient.iter_mut().for_each(|x| *x /= sums.trials);
        (effect.value / sums.trials, gradient)
    };
    let mut means = sums.effects.into_iter().map(mean);
    let mut next = || means.next().unwrap_or_default();
    let with_error =
        |(value, gradient): (f64, Vec<f64>)| (value, dot(&gradient, &covariance.times(&gradient)).abs().sqrt());

    let (density, bend) = next();
    let response = covariance.times(&bend);
    let bend_variance = dot(&bend, &response);
    let mut effects = Vec::new();
    for slope in slopes {
        effects.push(match linear(slope) {
            Some((column, rate)) => {
                let row = estimate.back_transform(column);
                let b = row.dot(&estimate.model.coefficients);
                let variance = b * b * bend_variance
                    + 2.0 * b * density * row.dot(&response)
                    + density * density * covariance.between(row, row);
                (rate * b * density, rate.abs() * variance.abs().sqrt())
            }
            None => with_error(next()),
        });
    }
    for levels in factors {
        let baseline = next();
        effects.extend(
            (1..levels.len())
                .map(|_| next())
                .map(|level| with_error((level.0 - baseline.0, plus(&level.1, -1.0, &baseline.1)))),
        );
    }
    Ok(effects)
}
