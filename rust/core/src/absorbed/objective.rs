//! The log-likelihood of slopes and effects as an objective.

use std::cell::{Cell, RefCell};
use std::f64::consts::FRAC_PI_8;
use std::sync::Arc;

use super::curvature::{Elimination, Regression, Settings, TIGHT};
use super::reduced::{Factors, LOOSE, Reduced};
use crate::Result;
use crate::design::{Direction, Problem};
use crate::family::Link;
use crate::kernel::dense::add_multiple;
use crate::kernel::lanes::per_weight;
use crate::kernel::link::Information;
use crate::kernel::release_freed;
use crate::linalg::{dot, plus};
use crate::pass::absorbed::{Arrangement, Derivatives, Moments, Moves, Split, Survey, Weights};
use crate::pass::probe::Probed;
use crate::pass::{Listed, Runner};
use crate::solver::convergence::{FLAT_DECREMENT, Measurable, MoveTest, Scale, TOLERANCE};
use crate::solver::likelihood::FIRST_DAMPED_MOVE;
use crate::solver::newton::{self, Accelerator, ConvergenceTest, Ending, Verdict};
use crate::solver::objective::{Conditioning, ExactCurvature, Iterate, Objective, Point, Step};

/// The cap on a group's move gives way by this factor for each step that it has held.
const LOOSENING: f64 = 1.5;
/// The preconditioner is made anew after a step that may have moved some row by more than this.
const STALE_MOVE: f64 = 1.0;
/// So long a step comes from weights that have vanished, as `exp(-eta)` does at about 700. The regression may then be
/// huge along the directions that they leave free, and would cancel the digits of every solve that began from it.
const WILD_MOVE: f64 = 700.0;
/// A first step is lengthened by at most this factor, since the rows need not be spread normally.
const MAX_LENGTH: f64 = 1.5;
/// A group that moves further is far out in a tail, where a cubic is no guide.
const MAX_CORRECTED_MOVE: f64 = 0.9;

/// The sums of a pass.
pub struct Hessian {
    moments: Moments,
    shards: Vec<Weights>,
}

/// What one solve hands on to the next.
#[derive(Default)]
struct Carried {
    regression: Option<Regression>,
    is_poorly_connected: bool,
    factors: Option<Factors>,
    reciprocals: Option<Vec<f64>>,
    /// The square of the last step's typical move, which is about the next one's.
    expected_move: Option<f64>,
    was_capped: bool,
}

pub struct Likelihood<'a> {
    pub runner: &'a Runner<'a>,
    pub problem: Arc<Problem>,
    pub arrangement: Arc<Arrangement>,
    /// Slopes whose coefficients do not move.
    pub held: Vec<bool>,
    pub survey: Survey,
    /// The weight of the lightest row.
    least_weight: f64,
    tolerance: f64,
    max_group_move: f64,
    carried: RefCell<Carried>,
    pub steps: Cell<usize>,
}

impl<'a> Likelihood<'a> {
    pub fn new(
        runner: &'a Runner<'a>,
        problem: Arc<Problem>,
        arrangement: Arrangement,
        least_weight: f64,
        tolerance: f64,
    ) -> Self {
        Self {
            runner,
            problem,
            held: vec![false; arrangement.slopes()],
            arrangement: Arc::new(arrangement),
            survey: Survey::default(),
            least_weight,
            tolerance,
            max_group_move: FIRST_DAMPED_MOVE,
            carried: RefCell::default(),
            steps: Cell::new(0),
        }
    }

    pub fn slopes(&self) -> usize {
        self.held.len()
    }

    /// Runs a pass over all the rows.
    pub fn ask<P: Listed>(&self, kind: &'static str, pass: P) -> Result<P::Sums> {
        // Rows that are not in memory are held to a limit, and the last pass's sums were freed in many small pieces.
        if self.runner.source.resident().is_none() {
            release_freed();
        }
        self.runner.ask(kind, &self.problem, pass)
    }

    /// The arrangement, for a change to the columns or the rows that makes earlier sums useless.
    pub fn rearrange(&mut self) -> &mut Arrangement {
        let carried = self.carried.get_mut();
        *carried = Carried { is_poorly_connected: carried.is_poorly_connected, ..Carried::default() };
        let arrangement = Arc::make_mut(&mut self.arrangement);
        arrangement.cache.renew();
        arrangement
    }

    pub fn scale(&self) -> Scale {
        Scale {
            rows: self.survey.rows,
            dense_columns: self.problem.design.dense.len(),
            least_weight: self.least_weight,
            mean_weight: self.survey.weight / self.survey.frequencies,
            link: self.problem.link,
            tolerance: self.tolerance,
            // A step's solve costs more than its pass.
            hessian_cost: 2.0,
        }
    }

    /// With `survey`, the offset is left out.
    pub fn derivatives(
        &self,
        coefficients: Vec<f64>,
        information: Information,
        survey: bool,
    ) -> Result<(Point, Hessian)> {
        let pass = Derivatives {
            arrangement: self.arrangement.clone(),
            coefficients: coefficients.clone(),
            information,
            survey,
        };
        let (mut moments, shards) = self.ask("newton", pass)?.finish();
        let mut gradient = std::mem::take(&mut moments.scores);
        gradient.resize(coefficients.len(), 0.0);
        for shard in &shards {
            for (&group, &score) in shard.cells.groups.iter().zip(&shard.scores) {
                gradient[self.slopes() + group as usize] = score;
            }
        }
        let point = Point { coefficients, value: moments.log_likelihood, gradient, weight: moments.weight };
        Ok((point, Hessian { moments, shards }))
    }

    /// Makes the sums of a pass ready for solving.
    pub fn eliminate(&self, Hessian { moments, shards }: Hessian) -> Result<Elimination<'a>> {
        let mut carried = self.carried.borrow_mut();
        let reduced = Reduced::new(self.arrangement.effects.clone(), shards, self.runner.workers);
        if let Some(reciprocals) = carried.reciprocals.take() {
            reduced.reciprocals.get_or_init(|| reciprocals);
        }
        if let Some(factors) = carried.factors.take() {
            reduced.factors.get_or_init(|| factors);
        } else if carried.is_poorly_connected {
            reduced.factor()?;
        }
        let settings = Settings {
            held: self.held.clone(),
            // Solving more exactly than Newton's method converges would be wasted (Eisenstat and Walker, 1996).
            tolerance: carried.expected_move.map_or(LOOSE, |expected| expected.clamp(TIGHT, LOOSE)),
            flat_decrement: FLAT_DECREMENT * self.least_weight,
            max_group_move: self.max_group_move,
        };
        Ok(Elimination::new(reduced, moments, settings, carried.regression.take()))
    }

    /// Keeps what the next solve can use of this one. The preconditioner is kept if the weights stay `alike`.
    pub fn carry_on(&self, curvature: &Elimination, alike: bool) {
        let mut carried = self.carried.borrow_mut();
        let factors = curvature.reduced.factors.get();
        carried.regression = curvature.regression.take();
        carried.is_poorly_connected = factors.is_some();
        carried.factors = factors.filter(|_| alike).cloned();
        carried.reciprocals = curvature.reduced.reciprocals.get().filter(|_| alike).cloned();
        carried.was_capped = curvature.conditioning() == Conditioning::Damped;
    }

    /// The sums that `curvature` was made from, for another solve at the same point.
    pub fn reuse(&self, curvature: Elimination) -> Hessian {
        self.carry_on(&curvature, true);
        Hessian { moments: curvature.moments, shards: curvature.reduced.shards }
    }

    /// Working coefficients as a function of the centred row.
    pub fn to_centred(&self, working: &[f64]) -> Direction {
        let (slopes, levels) = working.split_at(self.slopes());
        let mut centred = Direction { slopes: self.centred_slopes(slopes), levels: levels.to_vec() };
        for (slope, direction) in &self.arrangement.replaced {
            add_multiple(&mut centred.levels, slopes[*slope], &direction.levels);
        }
        centred
    }

    /// The same for the slopes alone. Centring does not change those.
    pub fn centred_slopes(&self, working: &[f64]) -> Vec<f64> {
        let mut slopes = working.to_vec();
        for (slope, _) in &self.arrangement.replaced {
            slopes[*slope] = 0.0;
        }
        for (slope, direction) in &self.arrangement.replaced {
            add_multiple(&mut slopes, working[*slope], &direction.slopes);
        }
        slopes
    }

    /// A function of the centred row as one of the raw row.
    pub fn to_raw(&self, mut direction: Direction) -> Direction {
        let shift = dot(&direction.slopes, &self.arrangement.centres);
        for value in &mut direction.levels[self.arrangement.effects.groups()] {
            *value -= shift;
        }
        direction
    }

    fn moves(&self, point: &Point, step: &[f64], margins: bool) -> Result<(Probed, Split)> {
        let coefficients = margins.then(|| point.coefficients.clone());
        let pass = Moves { arrangement: self.arrangement.clone(), step: step.to_vec(), coefficients };
        self.ask("probe", pass).map(|moved| (moved.probed, moved.split))
    }

    /// Climbs from an evaluated `start`. If it ends as diverging, the last step is a separating direction.
    pub fn maximise(&mut self, start: (Point, Hessian), is_finite: bool) -> Result<Climb<'a>> {
        let mut test = SeparationTest { moves: MoveTest::new(self.scale(), is_finite), separates_all: false };
        self.max_group_move = FIRST_DAMPED_MOVE;
        self.carried.get_mut().expected_move = None;
        let mut hand_on = HandOn { is_flat_start: !is_finite };
        let ending = newton::maximise(self, start, &mut hand_on, &mut test)?;
        Ok(Climb { ending, separates_all: test.separates_all })
    }
}

pub struct Climb<'a> {
    pub ending: Ending<Elimination<'a>>,
    /// Whether it stalled because the coefficients put every row on the side of its outcome.
    pub separates_all: bool,
}

impl<'a> Objective for Likelihood<'a> {
    type Hessian = Hessian;
    type Curvature = Elimination<'a>;

    fn evaluate(&self, coefficients: Vec<f64>) -> Result<(Point, Hessian)> {
        self.derivatives(coefficients, Information::Observed, false)
    }

    fn factor(&mut self, point: Point, hessian: Hessian) -> Result<Iterate<Elimination<'a>>> {
        if self.carried.get_mut().was_capped {
            self.max_group_move *= LOOSENING;
        }
        Ok(Iterate { point, curvature: self.eliminate(hessian)?, rebased: false })
    }

    fn move_bound(&self, step: &[f64]) -> f64 {
        let (slopes, levels) = step.split_at(self.slopes());
        let by_slopes: f64 = slopes.iter().zip(&self.survey.max_abs).map(|(x, size)| x.abs() * size).sum();
        let largest = |values: &[f64]| values.iter().fold(0.0, |largest: f64, x| largest.max(x.abs()));
        by_slopes + self.arrangement.effects.0.iter().map(|effect| largest(&levels[effect.levels()])).sum::<f64>()
    }

    fn record_step(&self, decrement: f64) {
        self.steps.set(self.steps.get() + 1);
        self.runner.note_decrement(decrement);
    }
}

impl Measurable for Likelihood<'_> {
    fn probe(&self, point: &Point, step: &[f64], margins: bool) -> Result<Probed> {
        Ok(self.moves(point, step, margins)?.0)
    }
}

/// Starts each solve from the one before, and improves a logit's steps.
struct HandOn {
    is_flat_start: bool,
}

impl<'a> Accelerator<Likelihood<'a>> for HandOn {
    fn propose(&mut self, likelihood: &Likelihood, at: &Iterate<Elimination>, step: &Step) -> Result<Option<Vec<f64>>> {
        let bound = likelihood.move_bound(&step.direction);
        if bound > WILD_MOVE {
            at.curvature.regression.take();
        }
        likelihood.carry_on(&at.curvature, bound < STALE_MOVE);
        let squared_move = step.typical_move(&at.point).powi(2);
        likelihood.carried.borrow_mut().expected_move = Some(squared_move);

        if likelihood.problem.link != Link::Logit || bound < TOLERANCE {
            return Ok(None);
        }
        if std::mem::take(&mut self.is_flat_start) {
            return Ok(Some(plus(&at.point.coefficients, first_length(squared_move), &step.direction)));
        }
        let mut coefficients = step.destination(&at.point);
        correct_groups(&at.curvature.reduced.shards, &mut coefficients[likelihood.slopes()..]);
        Ok(Some(coefficients))
    }
}

/// A first step takes the weights of a flat start, which are too great. If it should spread the rows normally by `s`,
/// it does so by only `m = s / sqrt(1 + pi s^2 / 8)`, by the probit approximation (MacKay, 1992). This is `s / m`.
fn first_length(squared_move: f64) -> f64 {
    (1.0 - FRAC_PI_8 * squared_move).max(MAX_LENGTH.powi(-2)).sqrt().recip()
}

/// Groups with few events converge last. Halley's method turns a group's own move `m` into `m / (1 + m W' / 2W)` for
/// its weight `W`, and so converges cubically. For the logit `|W'| <= W`.
fn correct_groups(shards: &[Weights], levels: &mut [f64]) {
    for shard in shards {
        for (k, &group) in shard.cells.groups.iter().enumerate() {
            let reciprocal = per_weight(1.0, shard.by_group[k]);
            let group_move = shard.scores[k] * reciprocal;
            if group_move.abs() < MAX_CORRECTED_MOVE {
                levels[group as usize] +=
                    group_move / (1.0 + group_move * shard.growths[k] * reciprocal / 2.0) - group_move;
            }
        }
    }
}

/// The usual test, but a fit that seems to diverge goes on until its step moves the separated rows and no others.
/// That has no limit of its own: a group whose optimum is far out in both tails looks alike for dozens of steps.
struct SeparationTest {
    moves: MoveTest,
    separates_all: bool,
}

impl<'a> ConvergenceTest<Likelihood<'a>> for SeparationTest {
    fn verdict(&mut self, likelihood: &Likelihood<'a>, at: &Iterate<Elimination<'a>>, step: &Step) -> Result<Verdict> {
        let verdict = self.moves.verdict(likelihood, at, step)?;
        let Verdict::Diverging(divergence) = &verdict else { return Ok(verdict) };
        if divergence.separates_all {
            self.separates_all = true;
            return Ok(Verdict::Stalled);
        }
        let (_, split) = likelihood.moves(&at.point, &step.direction, true)?;
        Ok(if split.separated > 0 && split.doubtful == 0 { verdict } else { Verdict::Continue })
    }
}
