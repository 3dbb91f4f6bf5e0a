//! The conditional likelihood of one set with any number of events.
//!
//! Give each row an independent outcome with `p = logistic(eta + shift)`. Given their total these have the wanted
//! distribution, whatever the shift. The recursion for `e_m` then runs on the probabilities of the counts, which cannot
//! overflow, and a shift that makes `m` the expected count keeps `P(m)` large.
//!
//! Let `f(k)` be the probability of `k` events before row `i`, and `g(k)` that after it. Let `F(k)` be the expectation
//! of `sum((y - p) x)` over the rows before it, on the outcomes with `k` events. With `q = 1 - p`:
//!
//! ```text
//! pi     = sum f(k) p g(m - k - 1) / P(m)                                 the probability that row i is an event
//! c      = sum F(k) ((1 - pi) p g(m - k - 1) - pi q g(m - k)) / P(m)      its covariance with the earlier rows' S
//! Var[S] = the sum over rows of  pi (1 - pi) x x' + x c' + c x'
//! f(k)  <- q f(k) + p f(k - 1)
//! F(k)  <- q F(k) + p F(k - 1) + p q (f(k - 1) - f(k)) x
//! ```
//!
//! So `n` rows of `d` columns cost `n (m d + d^2)`, and less where most counts are too unlikely to matter.

use super::Tile;
use super::counts::Counts;
use crate::Result;
use crate::kernel::padded;
use crate::kernel::sets::{RecursionRow, Totals, advance_moments, logistic_pairs, sum_log_logistic};
use crate::linalg::dot;
use crate::workers::Workers;

/// The `g` of so many rows are held at once, or of `sqrt(n)` if that is more. The others are worked out again.
const MIN_SEGMENT: usize = 128;
/// Enough halvings to narrow any bracket of doubles to a point.
const MAX_SHIFT_TRIALS: usize = 2200;

/// The recursion over one set, with its memory. A row takes part as many times as its frequency weight.
#[derive(Default)]
pub struct Recursion {
    events: usize,
    /// For each copy: its row, its linear predictor, one for an event or else minus one, and its `p` and `q`.
    rows: Vec<usize>,
    eta: Vec<f64>,
    signs: Vec<f64>,
    p: Vec<f64>,
    q: Vec<f64>,
    /// The tile's rows less their mean by `p q`, padded. That keeps the terms of `Var[S]` from cancelling.
    centred: Vec<f64>,
    centre: Vec<f64>,
    /// `f` for this row and for the next, and `F`.
    before: [Counts; 2],
    moments: Vec<f64>,
    /// The distribution for the rows from each of a segment on, and for those after it.
    after: Vec<Counts>,
    factors: Vec<[f64; 2]>,
}

impl Recursion {
    /// Fills the set's weighted `score`, and the lower triangle of its `information`, which starts as zeros.
    pub fn evaluate(
        &mut self,
        tile: &Tile,
        coefficients: &[f64],
        score: &mut [f64],
        information: &mut [f64],
        workers: &Workers,
    ) -> Result<Totals> {
        score.fill(0.0);
        self.list_copies(tile, coefficients);
        let size = self.rows.len();
        if !self.eta[..size].iter().all(|eta| eta.is_finite()) {
            return Ok(Totals { log_likelihood: f64::NEG_INFINITY, variance: 0.0 });
        }
        let shift = self.balance();
        self.centre_rows(tile);

        // Backwards, keeping what each segment but the first starts from.
        let segment_len = MIN_SEGMENT.max(size.isqrt());
        let segment = |start: usize| start..size.min(start + segment_len);
        self.after.resize(self.after.len().max(segment(0).len() + 1), Counts::default());
        self.after[segment((size - 1) / segment_len * segment_len).len()].reset();
        let mut checkpoints = Vec::new();
        for start in (0..size).step_by(segment_len).rev() {
            workers.check()?;
            self.count_backwards(segment(start));
            if start > 0 {
                checkpoints.push(self.after[segment(start).len()].clone());
                self.after.swap(0, segment_len);
            }
        }
        let of_total = self.after[0].get(self.events);

        let width = score.len();
        let stride = padded(width);
        self.before[0].reset();
        refill(&mut self.moments, (self.events + 1) * stride, 0.0);
        let mut variance = 0.0;
        for start in (0..size).step_by(segment_len) {
            if start > 0 {
                workers.check()?;
                self.after[segment(start).len()] = checkpoints.pop().expect("each later segment has a checkpoint");
                self.count_backwards(segment(start));
            }
            for copy in segment(start) {
                variance += self.advance(copy, copy - start + 1, of_total.recip(), score, information);
            }
        }

        let weight = tile.weights[0];
        for i in 0..width {
            score[i] *= weight;
            for j in 0..=i {
                information[i * stride + j] = weight * (information[i * stride + j] + information[j * stride + i]);
            }
        }
        let log_likelihood = sum_log_logistic(&self.eta, shift, &self.signs) - of_total.ln();
        Ok(Totals { log_likelihood: weight * log_likelihood, variance: weight * variance })
    }

    fn list_copies(&mut self, tile: &Tile, coefficients: &[f64]) {
        self.rows.clear();
        self.eta.clear();
        self.signs.clear();
        self.events = 0;
        for (row, values) in tile.values.chunks_exact(tile.row_len()).enumerate() {
            let signed_frequency = values[coefficients.len()];
            let eta = dot(values, coefficients);
            for _ in 0..signed_frequency.abs() as usize {
                self.rows.push(row);
                self.eta.push(eta);
                self.signs.push(signed_frequency.signum());
            }
            self.events += signed_frequency.max(0.0) as usize;
        }
        let len = padded(self.rows.len());
        self.eta.resize(len, f64::NEG_INFINITY);
        self.signs.resize(len, -1.0);
        self.p.resize(len, 0.0);
        self.q.resize(len, 0.0);
    }

    /// Finds a shift at which about as many events are expected as there are, and leaves `p` and `q` there. It is
    /// Newton's method, kept in a bracket.
    fn balance(&mut self) -> f64 {
        let eta = &self.eta[..self.rows.len()];
        let events = self.events as f64;
        let log_odds = (events / (eta.len() as f64 - events)).ln();
        let mut low = log_odds - eta.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let mut high = log_odds - eta.iter().copied().fold(f64::INFINITY, f64::min);
        let mut shift = log_odds - eta.iter().sum::<f64>() / eta.len() as f64;
        for trial in 0.. {
            let (mean, variance) = logistic_pairs(&self.eta, shift, &mut self.p, &mut self.q);
            let excess = mean - events;
            // This close to the mean, a count has a good share of the greatest probability.
            if excess.abs() <= 0.25 + variance.sqrt() / 2.0 || trial == MAX_SHIFT_TRIALS {
                break;
            }
            if excess > 0.0 {
                high = shift;
            } else {
                low = shift;
            }
            let newton = shift - excess / variance;
            shift = if low < newton && newton < high { newton } else { low.midpoint(high) };
        }
        shift
    }

    fn centre_rows(&mut self, tile: &Tile) {
        let width = tile.columns.len();
        let row_len = tile.row_len();
        refill(&mut self.centre, width, 0.0);
        let mut total = f64::MIN_POSITIVE;
        for ((&row, p), q) in self.rows.iter().zip(&self.p).zip(&self.q) {
            total += p * q;
            for (centre, x) in self.centre.iter_mut().zip(&tile.values[row * row_len..]) {
                *centre += p * q * x;
            }
        }
        for centre in &mut self.centre {
            *centre /= total;
        }
        refill(&mut self.centred, tile.rows * padded(width), 0.0);
        for (centred, row) in self.centred.chunks_mut(padded(width).max(1)).zip(tile.values.chunks(row_len)) {
            for ((centred, x), centre) in centred.iter_mut().zip(row).zip(&self.centre) {
                *centred = x - centre;
            }
        }
    }

    /// Fills `after` for a segment, from the distribution that follows it there.
    fn count_backwards(&mut self, segment: std::ops::Range<usize>) {
        for (place, copy) in segment.enumerate().rev() {
            let (up_to_place, later) = self.after.split_at_mut(place + 1);
            up_to_place[place].set_after(&later[0], self.p[copy], self.q[copy], self.events);
        }
    }

    /// Adds one copy, whose `g` is at `place` in `after`, and returns its variance. `scale` is `1 / P(m)`.
    fn advance(&mut self, copy: usize, place: usize, scale: f64, score: &mut [f64], half: &mut [f64]) -> f64 {
        let p = self.p[copy];
        let q = self.q[copy];
        let [before, next] = &mut self.before;
        let after = &self.after[place];
        let with_event = |count: usize| scale * p * after.get((self.events - count).wrapping_sub(1));
        let without_event = |count: usize| scale * q * after.get(self.events - count);

        // Both are summed, since either may be too small to be taken from one.
        let mut event = 0.0;
        let mut no_event = 0.0;
        for (count, probability) in (before.first..).zip(&before.probabilities) {
            event += probability * with_event(count);
            no_event += probability * without_event(count);
        }
        let counts = before.first..(before.first + before.probabilities.len()).min(self.events) + 1;
        self.factors.clear();
        self.factors.extend(counts.map(|count| {
            let of_moment = no_event * with_event(count) - event * without_event(count);
            [of_moment, p * q * (before.get(count.wrapping_sub(1)) - before.get(count))]
        }));

        let stride = padded(score.len());
        let x = &self.centred[self.rows[copy] * stride..][..stride];
        let row = RecursionRow { x, p, q, variance: event * no_event, factors: &self.factors };
        advance_moments(&row, &mut self.moments[before.first * stride..], half, score.len());
        let residual = if self.signs[copy] > 0.0 { no_event } else { -event };
        for (score, x) in score.iter_mut().zip(x) {
            *score += residual * x;
        }

        next.set_after(before, p, q, self.events);
        // Counts that were left out at the top may come back, and then start from zero.
        let touched = before.first + self.factors.len();
        self.moments[(next.first + next.probabilities.len()) * stride..touched * stride].fill(0.0);
        std::mem::swap(before, next);
        event * no_event
    }
}

fn refill(values: &mut Vec<f64>, len: usize, value: f64) {
    values.clear();
    values.resize(len, value);
}
