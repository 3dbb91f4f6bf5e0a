//! The conditional likelihood of matched sets: the probability of a set's outcomes, given its number of events.
//!
//! With `m` events it is `exp(sum of eta over the events) / e_m(exp(eta))`, for the elementary symmetric polynomial
//! `e_m`. The score is `S - E[S]` and the information is `Var[S]`, where `S` is the sum of `x` over the events.
//! Swapping the outcomes and negating `x` changes nothing, so the events here are whichever outcome is rarer in a set.
//!
//! For one event that is a softmax, which takes several sets at once. For several it is a recursion over one set.

mod counts;
mod recursion;
mod tile;

use self::recursion::Recursion;
pub use self::tile::{Layout, Tile};
use crate::Result;
use crate::kernel::dense::{Target, sum};
use crate::kernel::gram::{Tiled, add_gram};
use crate::kernel::sets::{Lanes, Totals, softmax_sets};
use crate::kernel::{LANES, Prefetcher, padded};
use crate::workers::Workers;

/// Works out the likelihood of one tile after another.
#[derive(Default)]
pub struct Evaluator {
    /// Of the tile's columns, and one for an offset.
    coefficients: Vec<f64>,
    /// By column, and then as the tile's weights.
    scores: Vec<f64>,
    /// The lower triangle, with padded rows.
    information: Vec<f64>,
    width: usize,
    room: Vec<f64>,
    deviations: Tiled,
    deviations_width: usize,
    prefetcher: Prefetcher,
    recursion: Recursion,
}

impl Evaluator {
    /// Evaluates a tile, whose scores and information can then be read. `next` is fetched from memory meanwhile.
    pub fn evaluate(&mut self, tile: &Tile, coefficients: &[f64], next: &[f64], workers: &Workers) -> Result<Totals> {
        self.width = tile.columns.len();
        self.coefficients.clear();
        self.coefficients.extend(tile.columns.iter().map(|&column| coefficients[column]));
        if tile.has_offset {
            self.coefficients.push(1.0);
        }
        self.information.clear();
        self.information.resize(self.width * padded(self.width), 0.0);
        self.scores.resize(self.width * tile.weights.len(), 0.0);
        match tile.layout {
            Layout::OneEvent => self.one_event(tile, next),
            Layout::Single => {
                self.recursion.evaluate(tile, &self.coefficients, &mut self.scores, &mut self.information, workers)
            }
        }
    }

    fn one_event(&mut self, tile: &Tile, next: &[f64]) -> Result<Totals> {
        let rows = tile.size() * tile.weights.len();
        if self.deviations.capacity() < rows || self.deviations_width != self.width {
            self.deviations = Tiled::new(rows, self.width)?;
            self.deviations_width = self.width;
        }
        self.room.resize(2 * LANES * tile.size(), 0.0);
        let sets = Lanes {
            differences: tile.values,
            controls: tile.rows,
            weights: tile.weights,
            coefficients: &self.coefficients,
            width: self.width,
        };
        let totals = softmax_sets(&sets, &mut self.room, &mut self.scores, &mut self.deviations);
        self.prefetcher.renew(rows, |prefetcher| prefetcher.push(next.into()));
        let target = Target { values: &mut self.information, stride: padded(self.width) };
        add_gram(&self.deviations, &self.prefetcher, target);
        Ok(totals)
    }

    /// Each set's weighted score in the tile's column at `place`.
    pub fn scores(&self, place: usize) -> &[f64] {
        let sets = self.scores.len() / self.width;
        &self.scores[place * sets..][..sets]
    }

    pub fn total_score(&self, place: usize) -> f64 {
        match self.scores(place) {
            [only] => *only,
            lanes => sum(lanes),
        }
    }

    /// The information of the column at `place` with those up to itself.
    pub fn information(&self, place: usize) -> &[f64] {
        &self.information[place * padded(self.width)..][..=place]
    }
}
