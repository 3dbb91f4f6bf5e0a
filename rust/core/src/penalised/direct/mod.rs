//! Paths for designs that are narrow enough to hold `X'WX`, in a few passes over the rows.
//!
//! A path is filled in from coarse to fine. Every sixteenth penalty starts from the null model. Each of the others
//! starts from scores that are interpolated between solved neighbours, and borrows a neighbour's Hessian, so that one
//! pass is usually enough to show that it has converged. All the fits of a stage, in all the folds, share their passes.

pub(super) mod active_set;
mod fit;
mod rounds;

use fit::{Fit, Solved};
use rounds::solve_together;

use super::penalty::Penalty;
use super::solution::Solution;
use super::tolerance::Tolerance;
use super::training::Training;
use super::{Context, Solver};
use crate::kernel::dense::add_multiple;
use crate::{Result, workers};

/// The distance between the penalties of each stage.
const STRIDES: [usize; 3] = [16, 4, 1];
/// Interpolating with weights whose sizes add up to more than this would magnify the errors. Even spacing gives 1.7.
const MAX_MAGNIFICATION: f64 = 4.0;
/// A fit may hold a Hessian while the tasks of a pass sum the next, and its step needs some copies.
const MATRICES_PER_FIT: usize = 8;

/// How many fits of so many columns can be under way within the `budget` of bytes.
pub fn fits_at_once(size: usize, budget: usize) -> usize {
    budget / (MATRICES_PER_FIT * size_of::<f64>() * size * size).max(1)
}

pub struct Direct<'a> {
    context: Context<'a>,
    trainings: &'a [Training],
    nulls: Vec<Solved>,
}

impl<'a> Direct<'a> {
    pub fn new(context: Context<'a>, trainings: &'a [Training]) -> Result<Self> {
        let null = |training: &'a Training| {
            let strengths = training.strengths(Penalty::INFINITE);
            (training.set, Fit::new(training, strengths, Tolerance::Rounding, training.start(context.problem)))
        };
        let nulls = solve_together(context, trainings.iter().map(null).collect())?;
        Ok(Self { context, trainings, nulls })
    }
}

impl Solver for Direct<'_> {
    fn null_scores(&self) -> &[f64] {
        &self.nulls[0].step.score
    }

    fn null_log_likelihood(&self) -> f64 {
        self.nulls[0].last.sums.log_likelihood
    }

    fn paths(&mut self, penalties: &[f64]) -> Result<Vec<Vec<Solution>>> {
        let Context { runner, finisher, tolerance, budget, .. } = self.context;
        let size = self.context.size();
        let mut paths = vec![vec![Solution::default(); penalties.len()]; self.trainings.len()];
        let track = |(training, null)| Track { training, null, penalties, tolerance, anchors: Vec::new() };
        let mut tracks: Vec<Track> = self.trainings.iter().zip(&self.nulls).map(track).collect();

        for (stage, places) in stages(penalties.len()).into_iter().enumerate() {
            let jobs: Vec<(usize, usize)> =
                (0..tracks.len()).flat_map(|track| places.iter().map(move |&place| (track, place))).collect();
            let mut anchors = Vec::new();
            for jobs in jobs.chunks(fits_at_once(size, budget).max(1)) {
                let start = |&(track, place): &(usize, usize)| (tracks[track].training.set, tracks[track].start(place));
                let fits = runner.workers.run((jobs.len() * size.pow(3)) as f64, || Ok(workers::map(jobs, start)))?;
                for (&(track, place), solved) in jobs.iter().zip(solve_together(self.context, fits)?) {
                    let training = tracks[track].training;
                    paths[track][place] =
                        finisher.finish(training, training.penalty(penalties[place]), solved.minimum());
                    if stage + 1 < STRIDES.len() {
                        anchors.push((track, place, solved));
                    }
                }
            }
            for (track, place, solved) in anchors {
                let anchors = &mut tracks[track].anchors;
                anchors.insert(anchors.partition_point(|anchor| anchor.0 < place), (place, solved));
            }
        }
        Ok(paths)
    }
}

/// The places in the path that each stage solves. The first stage has both ends.
fn stages(count: usize) -> [Vec<usize>; STRIDES.len()] {
    let mut stages = STRIDES.map(|_| Vec::new());
    for place in 0..count {
        let stage = STRIDES.iter().position(|&stride| place.is_multiple_of(stride) || place + 1 == count);
        stages[stage.unwrap_or_default()].push(place);
    }
    stages
}

/// The path of one training set, as far as it is known.
struct Track<'a> {
    training: &'a Training,
    null: &'a Solved,
    penalties: &'a [f64],
    tolerance: Tolerance,
    /// The fits of earlier stages, by ascending place.
    anchors: Vec<(usize, Solved)>,
}

impl<'a> Track<'a> {
    fn start(&self, place: usize) -> Fit<'a> {
        let strengths = self.training.strengths(self.training.penalty(self.penalties[place]));
        let tolerance = self.tolerance.at(self.penalties[place]);
        let (mut fit, hessian);
        if self.anchors.is_empty() {
            hessian = &self.null.hessian;
            fit = Fit::new(self.training, strengths, tolerance, self.null.last.coefficients.clone());
            fit.step_from(&self.null.last, hessian);
        } else {
            // The score is nearly linear in the coefficients, so any weighted mean of known scores is nearly the score
            // at that mean of their coefficients.
            let mut coefficients = vec![0.0; strengths.len()];
            let mut score = vec![0.0; strengths.len()];
            let mut weight = 0.0;
            let next = self.anchors.partition_point(|anchor| anchor.0 < place);
            for (share, solved) in self.shares(place, next) {
                add_multiple(&mut coefficients, share, &solved.last.coefficients);
                add_multiple(&mut score, share, &solved.last.score);
                weight += share * solved.last.sums.weight.ln();
            }
            let [before, after] = [next - 1, next].map(|anchor| &self.anchors[anchor].1.hessian);
            let distance = |other: &[f64]| before.distance(&coefficients, other);
            hessian = if distance(&before.coefficients) < distance(&after.coefficients) { before } else { after };
            fit = Fit::new(self.training, strengths, tolerance, coefficients);
            fit.predict(&score, weight.exp(), hessian);
        }
        if tolerance == Tolerance::Promised && self.penalties.len() > 1 {
            fit.borrow(hessian.clone());
        }
        fit
    }

    /// Lagrange's weights for the four anchors around a place, or for the two beside it. The `next` anchor follows it.
    fn shares(&self, place: usize, next: usize) -> Vec<(f64, &Solved)> {
        let lagrange = |anchors: std::ops::Range<usize>, scale: fn(f64) -> f64| -> Vec<(f64, &Solved)> {
            let anchors = &self.anchors[anchors];
            let at = |place: usize| scale(self.penalties[place]);
            let share = |node: usize| -> f64 {
                let others = anchors.iter().map(|anchor| anchor.0).filter(|&other| other != node);
                others.map(|other| (at(place) - at(other)) / (at(node) - at(other))).product()
            };
            anchors.iter().map(|(node, solved)| (share(*node), solved)).collect()
        };
        let end = (next + 2).max(4).min(self.anchors.len());
        let cubic = lagrange(end.saturating_sub(4)..end, f64::ln);
        let magnification: f64 = cubic.iter().map(|share| share.0.abs()).sum();
        if magnification <= MAX_MAGNIFICATION { cubic } else { lagrange(next - 1..next + 1, |penalty| penalty) }
    }
}
