//! Which slopes the effects and the earlier slopes leave nothing of.
//!
//! Sums of squares cannot tell an aliased column from a nearly aliased one. So, as in [`crate::solver::rank`], a
//! doubtful column is replaced in the rows by its residual, and the sums are taken again.

use std::sync::Arc;

use super::curvature::{Elimination, ROUGH, TIGHT};
use super::objective::Likelihood;
use crate::design::{CoefficientIndex, Direction};
use crate::kernel::inspect::mix;
use crate::kernel::link::Information;
use crate::linalg::Sparse;
use crate::solver::objective::{Conditioning, ExactCurvature, Point};
use crate::{Error, Result};

/// A column is doubtful if less than this share of its sum of squares within groups is left. A loose solve errs by a
/// hundredth of that.
const DOUBTFUL: f64 = 1e-4;
/// It is also doubtful if less than this share of its whole sum of squares is left: it was rounded at that size.
const DOUBTFUL_OF_WHOLE: f64 = 1e-8;
/// A column is aliased if its residual is this much smaller than the terms that make it up. That is the accuracy of the
/// iterative solve, with a margin.
const ALIASED: f64 = 1e-9;
/// A column was rounded before it was centred, so this share of its centre counts among its terms.
const CENTRE_SHARE: f64 = 1e-4;
/// A column plays a real part in a sum if it is at least this share of the terms.
const REAL_PART: f64 = 1e-6;
/// Each round gains four digits or more on every doubtful column.
const MAX_ROUNDS: usize = 12;
/// Beyond these sizes the squares of a column could overflow or underflow.
const MAGNITUDES: std::ops::RangeInclusive<f64> = 1e-130..=1e130;

pub struct Rank<'a> {
    /// Each aliased slope, with slopes that the effects can make up for and that are one there.
    pub aliased: Vec<(usize, Sparse)>,
    /// As in [`crate::design::FittedEffects`], in centred coordinates.
    pub inestimable: Option<Direction>,
    /// The root mean square of each centred column.
    pub sizes: Vec<f64>,
    /// The evaluation at the start, without the offset.
    pub point: Point,
    pub curvature: Elimination<'a>,
}

/// Holds the aliased slopes at zero, and gives the others well-conditioned columns. The `start` has no slopes.
pub fn survey<'a>(likelihood: &mut Likelihood<'a>, start: &[f64]) -> Result<Rank<'a>> {
    let slopes = likelihood.slopes();
    let mut aliased = Vec::new();
    let mut sizes = Vec::new();
    for round in 0..MAX_ROUNDS {
        let (point, hessian) = likelihood.derivatives(start.to_vec(), Information::Observed, true)?;
        let curvature = likelihood.eliminate(hessian)?;
        likelihood.survey = curvature.moments.survey.clone();
        check_magnitudes(likelihood, round)?;
        let typical = |squares: f64| (squares / point.weight).sqrt();
        if round == 0 {
            let centres = likelihood.arrangement.centres.iter();
            sizes =
                curvature.squares.iter().zip(centres).map(|(&sum, c)| typical(sum) + CENTRE_SHARE * c.abs()).collect();
        }

        for slope in 0..slopes {
            let terms = likelihood.centred_slopes(&Sparse::unit(slope).to_dense(slopes));
            let size: f64 = terms.iter().zip(&sizes).map(|(x, size)| x.abs() * size).sum();
            if !likelihood.held[slope] && typical(curvature.moments.within.row(slope)[slope].max(0.0)) <= ALIASED * size
            {
                likelihood.held[slope] = true;
                let is_real = |&(j, x): &(usize, f64)| j == slope || x.abs() * sizes[j] > REAL_PART * size;
                aliased.push((slope, terms.into_iter().enumerate().filter(is_real).collect()));
            }
        }
        let curvature = likelihood.eliminate(likelihood.reuse(curvature))?;
        // A residual that replaces a column must be exact, and most fits have none.
        curvature.regress(if round == 0 { ROUGH } else { TIGHT })?;
        if curvature.conditioning() != Conditioning::Sound {
            break;
        }
        let within = |j: usize| curvature.moments.within.row(j)[j];
        let factor = curvature.factor(|j| (DOUBTFUL * within(j)).max(DOUBTFUL_OF_WHOLE * curvature.squares[j]));

        let mut replacements = Vec::new();
        for slope in (0..slopes).filter(|&j| factor.skipped[j] && !likelihood.held[j]) {
            let mut residual: Vec<f64> = factor.regression(slope).iter().map(|x| -x).chain([1.0]).collect();
            residual.resize(slopes, 0.0);
            let levels = curvature.levels_for(&residual, vec![0.0; curvature.reduced.size()], |_, _| 0.0)?;
            residual.extend(levels);
            replacements.push((slope, Arc::new(likelihood.to_centred(&residual))));
        }
        if replacements.is_empty() {
            aliased.sort_by_key(|(slope, _)| *slope);
            let inestimable = inestimable(likelihood, &curvature, &aliased, &sizes)?;
            return Ok(Rank { aliased, inestimable, sizes, point, curvature });
        }
        likelihood.carry_on(&curvature, true);
        let replaced = &mut likelihood.rearrange().replaced;
        replaced.retain(|(slope, _)| replacements.iter().all(|(other, _)| other != slope));
        replaced.extend(replacements);
    }
    Err(Error::Convergence)
}

/// A sum of the null vectors of the aliased columns of factors. One vector for each would hold a number for every
/// level; with weights that are as good as random, their sum moves the same rows. An aliased number has no part, since
/// it is simply left out of the model.
fn inestimable(
    likelihood: &Likelihood,
    curvature: &Elimination,
    aliased: &[(usize, Sparse)],
    sizes: &[f64],
) -> Result<Option<Direction>> {
    let design = &likelihood.problem.design;
    let mut weights = vec![0.0; likelihood.slopes()];
    for (slope, terms) in aliased.iter().filter(|(slope, _)| design.block_of(design.columns[*slope]).is_some()) {
        let size: f64 = terms.iter().map(|(j, x)| x.abs() * sizes[j]).sum();
        let draw = 1.0 + mix(*slope as u64 + 1) as f64 / u64::MAX as f64;
        weights[*slope] = if size > 0.0 { draw / size } else { draw };
    }
    if weights.iter().all(|&weight| weight == 0.0) {
        return Ok(None);
    }
    // An aliased working column is constant within groups, so their means complete its null vector.
    let levels = curvature.levels_for(&weights, vec![0.0; curvature.reduced.size()], |_, _| 0.0)?;
    weights.extend(levels);
    Ok(Some(likelihood.to_centred(&weights)))
}

fn check_magnitudes(likelihood: &Likelihood, round: usize) -> Result<()> {
    let is_extreme = |size: &f64| round == 0 && *size != 0.0 && !MAGNITUDES.contains(size);
    match likelihood.survey.max_abs.iter().position(is_extreme) {
        Some(slope) => Err(Error::Magnitude { coefficient: CoefficientIndex(slope) }),
        None => Ok(()),
    }
}
