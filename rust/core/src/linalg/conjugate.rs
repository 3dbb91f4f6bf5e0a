//! Preconditioned conjugate gradients (Nocedal and Wright, algorithm 5.3) for eight right-hand sides at once.
//!
//! The matrix `A` may be singular if the equations are consistent. Rounding makes them slightly inconsistent, so that
//! the residual falls to a floor and then grows. The best iterate is therefore kept.

use crate::Result;
use crate::kernel::LANES;
use crate::kernel::lanes::Lanes;

/// A residual that has reached the rounding is given so many more iterations to improve.
const PATIENCE: usize = 4;

pub trait System {
    /// `A x`.
    fn times(&self, x: &[Lanes]) -> Result<Vec<Lanes>>;

    /// `M^-1 x`, for some `M` that resembles `A`.
    fn precondition(&self, x: &[Lanes]) -> Vec<Lanes>;
}

/// When one right-hand side `b` is solved. The size of a vector `r` is `sqrt(r' M^-1 r)`.
#[derive(Clone, Copy, Default)]
pub struct Target {
    /// The residual's size may be this share of the size of `b`.
    pub tolerance: f64,
    /// A residual of this size may be all rounding, and is accepted if it stops falling.
    pub rounding: f64,
}

pub struct Solved {
    pub solution: Vec<Lanes>,
    /// `b - A x`.
    pub residual: Vec<Lanes>,
    /// Whether every target was met.
    pub converged: bool,
    /// The largest share that is left of a first residual, among those that have not met their targets.
    pub fall: f64,
}

fn dots(a: &[Lanes], b: &[Lanes]) -> [f64; LANES] {
    let mut sums = Lanes::default();
    for (a, b) in a.iter().zip(b) {
        sums.add_product(a, b);
    }
    sums.0
}

/// The progress of one right-hand side, in squared sizes.
struct Progress {
    wanted: f64,
    rounding: f64,
    best: f64,
    stalls: usize,
}

impl Progress {
    fn is_done(&self) -> bool {
        self.best <= self.wanted || self.best <= self.rounding && self.stalls >= PATIENCE
    }
}

pub fn solve(
    system: &impl System,
    right: &[Lanes],
    guess: Option<Vec<Lanes>>,
    targets: &[Target; LANES],
    max_iterations: usize,
) -> Result<Solved> {
    let mut residual = right.to_vec();
    if let Some(guess) = &guess {
        for (residual, product) in residual.iter_mut().zip(system.times(guess)?) {
            residual.add_multiple(-1.0, &product);
        }
    }
    let mut solution = guess.unwrap_or_else(|| vec![Lanes::default(); right.len()]);
    let mut best = Solved { solution: solution.clone(), residual: residual.clone(), converged: false, fall: 0.0 };
    let mut direction = system.precondition(&residual);
    let mut sizes = dots(&residual, &direction);
    let first_sizes = sizes;
    let right_sizes = dots(right, &system.precondition(right));
    let mut progress: [Progress; LANES] = std::array::from_fn(|lane| Progress {
        wanted: targets[lane].tolerance.powi(2) * right_sizes[lane],
        rounding: targets[lane].rounding.powi(2),
        best: sizes[lane],
        stalls: 0,
    });

    for _ in 0..max_iterations {
        if progress.iter().all(Progress::is_done) {
            break;
        }
        let product = system.times(&direction)?;
        let curvatures = dots(&direction, &product);
        let is_active: [bool; LANES] = std::array::from_fn(|lane| !progress[lane].is_done() && curvatures[lane] > 0.0);
        let ratios = |above: [f64; LANES], below: [f64; LANES]| {
            Lanes(std::array::from_fn(|lane| if is_active[lane] { above[lane] / below[lane] } else { 0.0 }))
        };
        let length = ratios(sizes, curvatures);
        let backwards = length.scaled(-1.0);
        for i in 0..right.len() {
            solution[i].add_product(&length, &direction[i]);
            residual[i].add_product(&backwards, &product[i]);
        }

        let mut next_direction = system.precondition(&residual);
        let next_sizes = dots(&residual, &next_direction);
        let memory = ratios(next_sizes, sizes);
        for (next, last) in next_direction.iter_mut().zip(&direction) {
            next.add_product(&memory, last);
        }
        direction = next_direction;
        sizes = next_sizes;

        let mut improved = Vec::with_capacity(LANES);
        for (lane, progress) in progress.iter_mut().enumerate() {
            progress.stalls += 1;
            if sizes[lane] < progress.best {
                progress.best = sizes[lane];
                progress.stalls = 0;
                improved.push(lane);
            }
        }
        copy_lanes(&improved, &solution, &mut best.solution);
        copy_lanes(&improved, &residual, &mut best.residual);
    }
    best.converged = progress.iter().all(Progress::is_done);
    let unfinished = progress.iter().zip(first_sizes).filter(|(progress, _)| !progress.is_done());
    best.fall = unfinished.map(|(progress, first)| (progress.best / first).sqrt()).fold(0.0, f64::max);
    Ok(best)
}

fn copy_lanes(lanes: &[usize], from: &[Lanes], to: &mut [Lanes]) {
    for (to, from) in to.iter_mut().zip(from) {
        for &lane in lanes {
            to.0[lane] = from.0[lane];
        }
    }
}
