//! What a step does to the rows.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Arrangement;
use crate::Result;
use crate::design::Problem;
use crate::pass::probe::{Extent, Probed};
use crate::pass::{Local, Pass};
use crate::workers::Merge;

#[derive(Serialize, Deserialize)]
pub struct Moves {
    pub arrangement: Arc<Arrangement>,
    pub step: Vec<f64>,
    /// The coefficients, if their margins and the [`Split`] are wanted.
    pub coefficients: Option<Vec<f64>>,
}

/// How near a step is to a separating direction, which moves some rows towards their outcomes and leaves the rest.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Split {
    /// The rows that move clearly towards their outcomes, and those that move otherwise.
    pub separated: usize,
    pub doubtful: usize,
}

impl Split {
    /// A row that moves by less stands still. Other rows' moves shrink with the separated rows' weights, and reach this
    /// while those are still well above the rounding.
    pub const STILL: f64 = 1e-7;
    /// Far below [`crate::family::Link::least_drift`].
    pub const CLEAR: f64 = 1e-3;
}

#[derive(Serialize, Deserialize)]
pub struct Moved {
    pub probed: Probed,
    pub split: Split,
}

impl Merge for Moved {
    fn merge(&mut self, other: Self) {
        self.probed.merge(other.probed);
        self.split.separated += other.split.separated;
        self.split.doubtful += other.split.doubtful;
    }
}

impl Pass for Moves {
    type Sums = Moved;

    fn run(&self, problem: &Problem, rows: &Local) -> Result<Moved> {
        let zero = || {
            let probed = Probed { moves: Extent::EMPTY, margins: Extent::EMPTY, perfect: false };
            Ok(Moved { probed, split: Split::default() })
        };
        self.arrangement.fold(problem, rows, 0, zero, |rows, Moved { probed, split }| {
            let moves = rows.product(&self.step);
            let kept = || (0..rows.len).filter(|&i| rows.is_kept(i));
            for i in kept() {
                probed.moves.include(moves[i]);
            }
            let Some(coefficients) = &self.coefficients else { return Ok(()) };
            let products = rows.product(coefficients);
            for i in kept() {
                // A row with both outcomes has no side.
                let towards_outcome = |x: f64| match (rows.success[i] > 0.0, rows.failure[i] > 0.0) {
                    (true, true) => -x.abs(),
                    (true, false) => x,
                    (false, _) => -x,
                };
                probed.margins.include(towards_outcome(products[i]));
                let eta = products[i] + rows.offset.map_or(0.0, |offset| offset[i]);
                probed.perfect |= towards_outcome(eta) >= problem.link.certain_margin(eta > 0.0);
                if towards_outcome(moves[i]) >= Split::CLEAR {
                    split.separated += 1;
                } else if moves[i].abs() > Split::STILL {
                    split.doubtful += 1;
                }
            }
            Ok(())
        })
    }
}
