//! From the rows to the optimum: dropping, rank, Newton's method, and separation that needs a slope.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::curvature::Elimination;
use super::dropping::{Dropping, Overlap};
use super::normalisation::anchors;
use super::objective::{Climb, Likelihood};
use super::rank::{self, Rank};
use super::redundancy::{self, Redundancy};
use crate::design::{Direction, EffectLimits};
use crate::family::Link;
use crate::linalg::Sparse;
use crate::pass::absorbed::{Outcomes, Sides, Split};
use crate::solver::newton::{Ending, LastStep};
use crate::solver::objective::Objective;
use crate::{Error, Result};

/// Each separating direction takes a round. Only rows that run off at very different rates need more than one.
const MAX_ROUNDS: usize = 30;
/// A group starts from its own odds, after this many typical trials are added to each outcome.
const SMOOTHING: f64 = 0.5;

pub struct Solution<'a> {
    pub optimum: LastStep<Elimination<'a>>,
    pub limits: EffectLimits,
    pub overlap: Overlap,
    /// What the dummies of the levels that are kept lack of full rank.
    pub nullity: usize,
    /// Separating directions in centred coordinates, each with its round.
    pub separating: Vec<(u32, Direction)>,
    /// As in [`Rank`], for the rows that are left.
    pub aliased: Vec<(usize, Sparse)>,
    /// As in [`Rank`], before any slope was found to separate.
    pub inestimable: Option<Direction>,
    /// The limit of each slope that separation drives off. NaN if no direction that was found moves it.
    pub infinite: BTreeMap<usize, f64>,
}

pub fn solve<'a>(likelihood: &mut Likelihood<'a>, mean_weight: f64) -> Result<Solution<'a>> {
    let effects = likelihood.arrangement.effects.clone();
    let workers = likelihood.runner.workers;
    let mut limits = EffectLimits { one_sided: vec![0; effects.levels()], ..EffectLimits::default() };
    let mut round = 0;
    let mut separating = Vec::new();
    let mut first_rank: Option<(Vec<bool>, Option<Direction>, Vec<f64>)> = None;
    for _ in 0..MAX_ROUNDS {
        let pass = Outcomes(likelihood.arrangement.clone());
        let (_, mut shards) = likelihood.ask("dropping", pass)?.finish();
        let cycles = shards.iter().map(|shard| shard.seen.len() as f64).sum::<f64>() * 20.0;
        let dropping =
            Dropping { effects: &effects, shards: &mut shards, limits: &mut limits, round: &mut round, workers };
        let overlap = workers.run(cycles, || dropping.run())?;
        if !overlap.is_kept.contains(&true) {
            return Err(if separating.is_empty() { Error::NoOverlap } else { Error::SeparatedWithEffects });
        }
        Arc::make_mut(&mut likelihood.arrangement).limits = Some(Arc::new(limits.clone()));

        let (mut start, offsets) = start(likelihood, shards, &overlap, mean_weight);
        let Rank { aliased, inestimable, sizes, point, curvature } = rank::survey(likelihood, &start)?;
        let Redundancy { nullity, null_vector } =
            redundancy::find(&curvature.reduced, &overlap.is_kept, &anchors(&effects, &overlap), workers)?;
        if let Some(null_vector) = null_vector {
            round += 1;
            limits.null_vectors.push((round, null_vector));
        }
        let mut first = (point, likelihood.reuse(curvature));
        let (aliased_at_first, inestimable, sizes) =
            first_rank.get_or_insert((likelihood.held.clone(), inestimable, sizes));
        if likelihood.problem.design.offset.is_some() {
            drop(first);
            for (group, offset) in offsets {
                start[likelihood.slopes() + group] -= offset;
            }
            first = likelihood.evaluate(start)?;
        }

        let Climb { ending, separates_all } = likelihood.maximise(first, false)?;
        let last = match ending {
            Ending::Converged(optimum) => {
                let infinite = infinite_slopes(&aliased, aliased_at_first, &separating, sizes);
                let inestimable = inestimable.take();
                return Ok(Solution { optimum, limits, overlap, nullity, separating, aliased, inestimable, infinite });
            }
            Ending::Diverging(last, _) => last,
            Ending::Stalled if separates_all => return Err(Error::SeparatedWithEffects),
            Ending::Stalled => break,
        };
        // Midway, in orders of magnitude, between the rows that move and those that do not.
        let threshold = (Split::STILL * Split::CLEAR).sqrt() / Direction::SEPARATING_MOVE;
        let direction = likelihood.to_centred(&last.step.direction.iter().map(|x| x / threshold).collect::<Vec<_>>());
        round += 1;
        separating.push((round, direction.clone()));
        let arrangement = likelihood.rearrange();
        arrangement.separating.push(Arc::new(direction));
        arrangement.replaced.clear();
        likelihood.held.fill(false);
    }
    Err(Error::Convergence)
}

/// Coefficients that give each group about its own odds; and the mean offset of each group, if there is one.
fn start(
    likelihood: &Likelihood,
    shards: Vec<Sides>,
    overlap: &Overlap,
    mean_weight: f64,
) -> (Vec<f64>, Vec<(usize, f64)>) {
    let link: Link = likelihood.problem.link;
    let added = SMOOTHING * mean_weight;
    let mut coefficients = vec![0.0; likelihood.slopes() + overlap.is_kept.len()];
    let mut offsets = Vec::new();
    for Sides { cells, totals, .. } in shards {
        for ((group, _), [successes, failures, offset]) in cells.by_group().zip(totals) {
            if !overlap.is_kept[group] {
                continue;
            }
            coefficients[likelihood.slopes() + group] = link.of_odds(successes + added, failures + added);
            if offset != 0.0 {
                offsets.push((group, offset / (successes + failures)));
            }
        }
    }
    (coefficients, offsets)
}

/// The slopes that only the separated rows had anything to say about, each with its limit.
fn infinite_slopes(
    aliased: &[(usize, Sparse)],
    aliased_at_first: &[bool],
    separating: &[(u32, Direction)],
    sizes: &[f64],
) -> BTreeMap<usize, f64> {
    let limit = |slope: usize| {
        let mut steps = separating.iter().map(|(_, direction)| direction.slopes[slope]);
        let step = steps.find(|step| step.abs() * sizes[slope] > Direction::SEPARATING_MOVE);
        step.map_or(f64::NAN, |step| f64::INFINITY.copysign(step))
    };
    let lost = aliased.iter().filter(|(slope, _)| !aliased_at_first[*slope]);
    lost.flat_map(|(_, slopes)| slopes.iter()).map(|(slope, _)| (slope, limit(slope))).collect()
}
