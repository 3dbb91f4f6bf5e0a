//! Solves Newton's equations by eliminating the groups exactly, the other effects iteratively, and the slopes last.
//!
//! With `Z`, `D` and `L` as in [`Moments`] and [`Reduced`], the slopes' columns have the coefficients `P = L^-1 D'WZ`
//! on the other effects, and their information is the Schur complement `S = Z'WZ - Z'WD P`.

use std::cell::{Cell, RefCell};

use super::reduced::{LOOSE, Reduced};
use crate::Result;
use crate::kernel::LANES;
use crate::kernel::dense::add_multiple;
use crate::kernel::lanes::{Lanes, per_weight};
use crate::linalg::cholesky::Cholesky;
use crate::linalg::conjugate::Target;
use crate::linalg::{Square, dot};
use crate::pass::absorbed::{Moments, Weights};
use crate::solver::convergence::TOLERANCE;
use crate::solver::objective::{Conditioning, Curvature, ExactCurvature};

/// The residual, relative to its right-hand side, of a solve that a covariance rests on. The solution's relative error
/// is at most this times the root of the preconditioned condition number, so it is within 1e-6 up to a number of 1e8.
pub const TIGHT: f64 = 1e-10;
/// The same for a step that may be the last. Its error is only a share of its own tiny length.
const LAST_STEP: f64 = 1e-6;
/// The same for judging the rank. The error in `S` is of the second order.
pub const ROUGH: f64 = 1e-6;
/// A residual this much smaller than its column may be the rounding of the sums.
const ROUNDING: f64 = 1e-11;
/// A slope has lost its information if this share of its sum of squares within groups is left.
const VANISHED: f64 = 1e-13;
/// A group whose rows are all fitted almost perfectly creeps towards its optimum, by about one in a step. It is left
/// where it is once its score and weight are this share of the flat decrement. Its standard error is then 1e10.
const SETTLED: f64 = 1e-16;

/// The regression of the slopes' columns on the effects.
pub struct Regression {
    /// `P`, by column.
    pub coefficients: Vec<Vec<f64>>,
    /// `S`.
    pub information: Square,
}

/// How accurately to solve, and how far to go.
pub struct Settings {
    /// Slopes whose coefficients do not move.
    pub held: Vec<bool>,
    pub tolerance: f64,
    /// A step with a smaller decrement is solved tightly, since its moves tell whether rows are separated.
    pub flat_decrement: f64,
    /// No group's own part of a step is larger.
    pub max_group_move: f64,
}

pub struct Elimination<'a> {
    pub reduced: Reduced<'a>,
    pub moments: Moments,
    /// Each slope's weighted sum of squares, within and between groups.
    pub squares: Vec<f64>,
    settings: Settings,
    /// The latest, which is the start of the next solve. At first it is that of earlier weights.
    pub regression: RefCell<Option<Regression>>,
    conditioning: Cell<Conditioning>,
}

/// One right-hand side of `L x = b`.
struct Column<'a> {
    right: &'a [f64],
    guess: Option<&'a [f64]>,
    target: Target,
}

/// Eight columns, or fewer, side by side.
pub fn bundled(columns: &[&[f64]], len: usize) -> Vec<Lanes> {
    let mut bundle = vec![Lanes::default(); len];
    for (lane, column) in columns.iter().enumerate() {
        for (lanes, &x) in bundle.iter_mut().zip(*column) {
            lanes.0[lane] = x;
        }
    }
    bundle
}

fn lane_of(bundle: &[Lanes], lane: usize) -> Vec<f64> {
    bundle.iter().map(|lanes| lanes.0[lane]).collect()
}

/// The weighted mean of a slope's column in a shard's group.
#[inline]
fn mean(shard: &Weights, group: usize, slope: usize) -> f64 {
    shard.means[slope / LANES][group].0[slope % LANES]
}

impl<'a> Elimination<'a> {
    pub fn new(reduced: Reduced<'a>, mut moments: Moments, settings: Settings, guess: Option<Regression>) -> Self {
        moments.within.mirror();
        let mut between = vec![Lanes::default(); moments.cross.len()];
        for shard in &reduced.shards {
            for (sum, means) in between.iter_mut().zip(&shard.means) {
                for (mean, &weight) in means.iter().zip(&shard.by_group) {
                    sum.add_product(&mean.scaled(weight), mean);
                }
            }
        }
        let between = between.into_iter().flat_map(|lanes| lanes.0);
        let squares = (0..moments.within.size).zip(between).map(|(j, sum)| moments.within.row(j)[j] + sum).collect();
        Self { reduced, moments, squares, settings, regression: guess.into(), conditioning: Conditioning::Sound.into() }
    }

    pub fn slopes(&self) -> usize {
        self.squares.len()
    }

    /// Each column's solution and residual.
    fn solve_columns(&self, columns: &[Column]) -> Result<Vec<(Vec<f64>, Vec<f64>)>> {
        let size = self.reduced.size();
        let mut results = Vec::new();
        for bundle in columns.chunks(LANES) {
            let rights: Vec<&[f64]> = bundle.iter().map(|column| column.right).collect();
            let guesses: Vec<&[f64]> = bundle.iter().map(|column| column.guess.unwrap_or_default()).collect();
            let guess = bundle.iter().any(|column| column.guess.is_some()).then(|| bundled(&guesses, size));
            let targets =
                std::array::from_fn(|lane| bundle.get(lane).map_or_else(Target::default, |column| column.target));
            let solved = self.reduced.solve(&bundled(&rights, size), guess, &targets)?;
            if !solved.converged {
                self.conditioning.set(Conditioning::Singular);
            }
            results.extend(
                (0..bundle.len()).map(|lane| (lane_of(&solved.solution, lane), lane_of(&solved.residual, lane))),
            );
        }
        Ok(results)
    }

    /// As [`Self::regress`], and solves for one more column on the way.
    fn regress_with(&self, tolerance: f64, more: Option<Column>) -> Result<Option<Vec<f64>>> {
        let slopes = self.slopes();
        let cross: Vec<Vec<f64>> = (0..slopes).map(|j| lane_of(&self.moments.cross[j / LANES], j % LANES)).collect();
        // A guess costs a product, which a loose solve of well-connected effects does not win back.
        let is_guess_useful = tolerance < LOOSE || self.reduced.factors.get().is_some();
        let earlier = self.regression.take().filter(|_| is_guess_useful);
        let column = |j: usize| {
            let target = Target { tolerance, rounding: ROUNDING * self.squares[j].sqrt() };
            if self.settings.held[j] {
                return Column { right: &[], guess: None, target };
            }
            Column { right: &cross[j], guess: earlier.as_ref().map(|earlier| &earlier.coefficients[j][..]), target }
        };
        let mut solved = self.solve_columns(&(0..slopes).map(column).chain(more).collect::<Vec<_>>())?;
        let more = solved.split_off(slopes).pop().map(|(solution, _)| solution);

        // Z'WZ - C'P - P'C + P'LP for C = D'WZ, whose error is of the second order in that of P.
        let entry = |i: usize, j: usize| {
            self.moments.within.row(i)[j] - dot(&cross[i], &solved[j].0) - dot(&solved[i].0, &solved[j].1)
        };
        let mut information = Square::zeros(slopes)?;
        for i in 0..slopes {
            for j in i..slopes {
                information.values[i * slopes + j] = entry(i, j);
            }
        }
        information.mirror();
        let coefficients = solved.into_iter().map(|(solution, _)| solution).collect();
        self.regression.replace(Some(Regression { coefficients, information }));
        Ok(more)
    }

    /// Brings [`Self::regression`] to this `tolerance`.
    pub fn regress(&self, tolerance: f64) -> Result<()> {
        self.regress_with(tolerance, None).map(drop)
    }

    /// Looks at the latest regression.
    pub fn with_regression<T>(&self, look: impl FnOnce(&Regression) -> T) -> T {
        look(self.regression.borrow().as_ref().expect("a solve comes first"))
    }

    /// The factor of `S`. It passes over the held slopes, and those with a pivot at or under their `floor`.
    pub fn factor(&self, floor: impl Fn(usize) -> f64) -> Cholesky {
        let floors: Vec<f64> =
            (0..self.slopes()).map(|j| if self.settings.held[j] { f64::INFINITY } else { floor(j) }).collect();
        self.with_regression(|regression| Cholesky::new(regression.information.values.clone(), &floors))
    }

    /// The same for a step or a covariance, which is not sound if it passes over a slope that is not held.
    pub fn strict_factor(&self) -> Cholesky {
        let factor = self.factor(|j| VANISHED * self.moments.within.row(j)[j]);
        if factor.skipped != self.settings.held {
            self.conditioning.set(Conditioning::Singular);
        }
        factor
    }

    /// The effects that make up for these `slopes` as well as they can, plus the solution for the other levels that is
    /// in `others`, plus `group_part(shard, group)` for each group.
    pub fn levels_for(
        &self,
        slopes: &[f64],
        mut others: Vec<f64>,
        group_part: impl Fn(&Weights, usize) -> f64 + Sync,
    ) -> Result<Vec<f64>> {
        self.with_regression(|regression| {
            for (column, &slope) in regression.coefficients.iter().zip(slopes) {
                add_multiple(&mut others, -slope, column);
            }
        });
        self.reduced.complete_one(others, |shard, group| {
            let explained: f64 = slopes.iter().enumerate().map(|(j, slope)| slope * mean(shard, group, j)).sum();
            group_part(shard, group) - explained
        })
    }

    /// For each bundle of slopes, each level's coefficients in their regressions on all the effects.
    pub fn projections(&self) -> Result<Vec<Vec<Lanes>>> {
        self.with_regression(|regression| {
            let bundles = regression.coefficients.chunks(LANES).enumerate().map(|(b, columns)| {
                let columns: Vec<&[f64]> = columns.iter().map(Vec::as_slice).collect();
                self.reduced.complete(bundled(&columns, self.reduced.size()), |shard, group| shard.means[b][group])
            });
            bundles.collect()
        })
    }

    /// `u = H^-1 right` for the effects' block `H` alone.
    pub fn solve_effects(&self, right: &[f64]) -> Result<Vec<f64>> {
        let weights = self.reduced.level_weights()?;
        let size: f64 = right.iter().zip(weights).map(|(x, weight)| per_weight(x * x, weight)).sum();
        let target = Target { tolerance: TIGHT, rounding: ROUNDING * size.sqrt() };
        let mut solved = self.solve_columns(&[Column { right: &self.reduced.reduce(right)?, guess: None, target }])?;
        self.reduced.complete_one(solved.remove(0).0, |shard, group| {
            per_weight(right[shard.cells.groups[group] as usize], shard.by_group[group])
        })
    }

    /// Finishes a step, given what the groups leave of the right-hand side and `L^-1` of its part for the other levels.
    fn finish_step(&self, right: &[f64], reduced: &[f64], solved: &[f64]) -> Result<Vec<f64>> {
        let (right_slopes, right_levels) = right.split_at(self.slopes());
        let mut explained = vec![Lanes::default(); self.moments.cross.len()];
        let mut is_capped = false;
        let max_move = self.settings.max_group_move;
        let negligible = SETTLED * self.settings.flat_decrement;
        let is_settled = |group_score: f64, weight: f64| group_score.abs().max(weight) < negligible;
        for shard in &self.reduced.shards {
            for (k, &group) in shard.cells.groups.iter().enumerate() {
                let group_score = right_levels[group as usize];
                is_capped |=
                    group_score.abs() > max_move * shard.by_group[k] && !is_settled(group_score, shard.by_group[k]);
                for (sum, means) in explained.iter_mut().zip(&shard.means) {
                    sum.add_multiple(group_score, &means[k]);
                }
            }
        }
        if is_capped && self.conditioning.get() == Conditioning::Sound {
            self.conditioning.set(Conditioning::Damped);
        }

        let mut step: Vec<f64> = self.with_regression(|regression| {
            let by_groups = explained.iter().flat_map(|lanes| lanes.0);
            let by_others = regression.coefficients.iter().map(|column| dot(column, reduced));
            right_slopes.iter().zip(by_groups.zip(by_others)).map(|(right, (a, b))| right - a - b).collect()
        });
        self.strict_factor().solve(&mut step);
        // A group whose weight has all but vanished would be sent far past its optimum. Capping its own part scales one
        // diagonal block of the eliminated system, so the step still climbs.
        let levels = self.levels_for(&step, solved.to_vec(), |shard, group| {
            let group_score = right_levels[shard.cells.groups[group] as usize];
            let weight = shard.by_group[group];
            if is_settled(group_score, weight) {
                return 0.0;
            }
            if group_score.abs() > max_move * weight {
                max_move.copysign(group_score)
            } else {
                per_weight(group_score, weight)
            }
        })?;
        step.extend(levels);
        Ok(step)
    }
}

impl Curvature for Elimination<'_> {
    fn solve(&self, right: &[f64]) -> Result<Vec<f64>> {
        let reduced = self.reduced.reduce(&right[self.slopes()..])?;
        let weight = self.moments.weight;
        let solve = |tolerance: f64, guess: Option<&[f64]>| {
            let target = Target { tolerance: tolerance.max(LAST_STEP), rounding: ROUNDING * weight.sqrt() };
            self.conditioning.set(Conditioning::Sound);
            let solved =
                self.regress_with(tolerance, Some(Column { right: &reduced, guess, target }))?.unwrap_or_default();
            self.finish_step(right, &reduced, &solved).map(|step| (step, solved))
        };
        let (step, solved) = solve(self.settings.tolerance, None)?;

        // The largest move is at least the typical one, `sqrt(decrement / weight)`, so no other step can end the fit.
        let decisive = ((2.0 * TOLERANCE).powi(2) * weight).max(self.settings.flat_decrement);
        if self.settings.tolerance > TIGHT && dot(&step, right) < decisive {
            return Ok(solve(TIGHT, Some(&solved))?.0);
        }
        Ok(step)
    }
}

impl ExactCurvature for Elimination<'_> {
    /// Of the latest solve.
    fn conditioning(&self) -> Conditioning {
        self.conditioning.get()
    }
}
