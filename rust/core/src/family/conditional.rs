//! The conditional likelihood of matched sets: the probability of a set's outcomes, given its number of events.
//!
//! With `m` events it is `exp(sum of eta over the events) / e_m(exp(eta))`, for the elementary symmetric polynomial
//! `e_m`. The score is `S - E[S]` and the information is `Var[S]`, where `S` is the sum of `x` over the events.
//! Swapping the outcomes and negating `x` changes nothing, so the events here are whichever outcome is rarer in a set.
//!
//! For one event that is a softmax. For several, give each row an independent outcome with `p = logistic(eta + shift)`.
//! Given their total these have the wanted distribution, whatever the shift. The recursion for `e_m` then runs on the
//! probabilities of the counts, which cannot overflow, and a shift that makes `m` the expected count keeps `P(m)`
//! large.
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

use crate::Result;
use crate::kernel::dense::{Target, sum};
use crate::kernel::gram::{Tiled, add_gram};
use crate::kernel::sets::{
    Lanes, RecursionRow, Totals, advance_moments, logistic_pairs, softmax_sets, sum_log_logistic,
};
use crate::kernel::{LANES, Prefetcher, padded};
use crate::linalg::dot;
use crate::workers::Workers;

/// Counts that are less likely than this are left out. That keeps about 16 standard deviations on either side.
const NEGLIGIBLE: f64 = 1e-60;
/// The `g` of so many rows are held at once, or of `sqrt(n)` if that is more. The others are worked out again.
const MIN_SEGMENT: usize = 128;
/// Enough halvings to narrow any bracket of doubles to a point.
const MAX_SHIFT_TRIALS: usize = 2200;

/// How the sets of a tile are stored.
#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    /// Sets of one size with one event each, as [`Lanes`] describes.
    OneEvent,
    /// One set, row by row. A row ends with its number of copies, which is negative unless they are events.
    Single,
}

/// Some sets, with each column less a value that is constant within a set.
#[derive(Clone, Copy)]
pub struct Tile<'a> {
    pub layout: Layout,
    /// The columns that are stored. All others are zero here.
    pub columns: &'a [usize],
    /// Whether an offset follows them.
    pub has_offset: bool,
    /// The rows that are stored for each set.
    pub rows: usize,
    pub sets: usize,
    pub values: &'a [f64],
    /// One for each set, and zeros for any lanes that are left.
    pub weights: &'a [f64],
}

impl Layout {
    /// The sets that lie side by side.
    pub fn lanes(self) -> usize {
        if self == Self::OneEvent { LANES } else { 1 }
    }

    /// The values in a row of so many `columns`, an offset among them.
    pub fn row_len(self, columns: usize) -> usize {
        columns + usize::from(self == Self::Single)
    }

    /// Where a row of a set begins, in a tile of sets with so many `rows`. Its values are [`Self::lanes`] apart.
    #[inline]
    pub fn row_start(self, set: usize, row: usize, rows: usize, row_len: usize) -> usize {
        match self {
            Self::OneEvent => (set / LANES * rows + row) * row_len * LANES + set % LANES,
            Self::Single => row * row_len,
        }
    }
}

impl Tile<'_> {
    fn row_len(&self) -> usize {
        self.layout.row_len(self.columns.len() + usize::from(self.has_offset))
    }

    /// The rows of each set, with the event that [`Layout::OneEvent`] does not store.
    pub fn size(&self) -> usize {
        self.rows + usize::from(self.layout == Layout::OneEvent)
    }

    /// The value at a `place` in a row, which counts up to [`Self::size`].
    pub fn get(&self, set: usize, row: usize, place: usize) -> f64 {
        if row == self.rows {
            return 0.0;
        }
        self.values[self.layout.row_start(set, row, self.rows, self.row_len()) + place * self.layout.lanes()]
    }

    pub fn is_event(&self, row: usize) -> bool {
        match self.layout {
            Layout::OneEvent => row == self.rows,
            Layout::Single => self.get(0, row, self.row_len() - 1) > 0.0,
        }
    }
}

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
        refill(&mut self.information, self.width * padded(self.width), 0.0);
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

fn refill(values: &mut Vec<f64>, len: usize, value: f64) {
    values.clear();
    values.resize(len, value);
}

/// The distribution of the number of events among some rows, from the count `first` on.
#[derive(Clone, Default)]
struct Counts {
    first: usize,
    probabilities: Vec<f64>,
}

impl Counts {
    /// Makes this the distribution for no rows.
    fn reset(&mut self) {
        self.first = 0;
        refill(&mut self.probabilities, 1, 1.0);
    }

    /// A count that has wrapped below zero has the probability zero, like any other that is not held.
    #[inline]
    fn get(&self, count: usize) -> f64 {
        self.probabilities.get(count.wrapping_sub(self.first)).copied().unwrap_or(0.0)
    }

    /// Makes this the distribution `before` with one more row, for counts up to `max_count`.
    fn set_after(&mut self, before: &Self, p: f64, q: f64, max_count: usize) {
        let old = &before.probabilities;
        let new = &mut self.probabilities;
        new.clear();
        new.push(q * old[0]);
        new.extend(old.iter().zip(&old[1..]).map(|(below, same)| p * below + q * same));
        if before.first + old.len() <= max_count {
            new.push(p * old[old.len() - 1]);
        }
        while new.len() > 1 && new[new.len() - 1] < NEGLIGIBLE {
            new.pop();
        }
        let unlikely = new.iter().position(|&probability| probability >= NEGLIGIBLE).unwrap_or(0);
        if unlikely > 0 {
            new.drain(..unlikely);
        }
        self.first = before.first + unlikely;
    }
}

/// The recursion over one set, with its memory. A row with several copies takes part once for each.
#[derive(Default)]
struct Recursion {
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
    fn evaluate(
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
            let copies = values[coefficients.len()];
            let eta = dot(values, coefficients);
            for _ in 0..copies.abs() as usize {
                self.rows.push(row);
                self.eta.push(eta);
                self.signs.push(copies.signum());
            }
            self.events += copies.max(0.0) as usize;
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
            let (own, later) = self.after.split_at_mut(place + 1);
            own[place].set_after(&later[0], self.p[copy], self.q[copy], self.events);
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
