//! Piecewise polynomials of one variable, such as the columns of a spline, evaluated together.
//!
//! Between breaks `a` and `b` a column is `sum_j c_j T_j(t)`, with Chebyshev's `T_j` and `t = (2 x - a - b) / (b - a)`.
//! The outer pieces go on without end. Plainly, each row looks up its piece and sums that piece's terms. Here:
//!
//! - all columns share a row's piece and its `T_j(t)`;
//! - a coefficient's values on a *run* of neighbouring pieces fill one vector, from which a shuffle picks each row's;
//! - a column that is zero on a run, as most B-splines are, is not computed there.
//!
//! No multiplication is fused with an addition, so that a saved model's hash of these values holds on every machine.

// Plain indices keep a strip in registers, where iterators over arrays of vectors may not.
#![allow(clippy::needless_range_loop)]

use std::ops::Range;

use fearless_simd::prelude::*;

use super::{load, padded, splat, store};

/// The vectors of rows that are worked on at a time, enough to hide the latency of a multiplication.
const DEPTH: usize = 4;
/// The indices of the bytes of a vector's first lane, and what moves them on to the next lane.
const FIRST_LANE: u64 = 0x0706_0504_0302_0100;
const NEXT_LANE: u64 = 0x0808_0808_0808_0808;

/// Tables have an entry for each piece, and are padded.
pub struct Series<'a> {
    breaks: &'a [f64],
    lows: Vec<f64>,
    highs: Vec<f64>,
    columns: Vec<Column>,
    /// The most coefficients of any column, and at least two.
    terms: usize,
}

struct Column {
    /// A table for each `c_j` in turn.
    coefficients: Vec<f64>,
    /// The pieces outside of which it is zero.
    support: Range<usize>,
}

impl<'a> Series<'a> {
    /// With one column, which has these coefficients on each piece.
    pub fn new(breaks: &'a [f64], pieces: &[Vec<f64>]) -> Self {
        let table = |values: &[f64]| {
            let mut table = values.to_vec();
            table.resize(padded(values.len()), 0.0);
            table
        };
        let lows = table(&breaks[..breaks.len() - 1]);
        let highs = table(&breaks[1..]);
        let mut series = Self { breaks, lows, highs, columns: Vec::new(), terms: 2 };
        series.push(pieces);
        series
    }

    pub fn has_breaks(&self, breaks: &[f64]) -> bool {
        self.breaks == breaks
    }

    /// Adds a column with the same breaks.
    pub fn push(&mut self, pieces: &[Vec<f64>]) {
        let terms = pieces.iter().map(Vec::len).max().unwrap_or(0);
        let mut coefficients = vec![0.0; terms * self.lows.len()];
        for (piece, polynomial) in pieces.iter().enumerate() {
            for (table, &c) in coefficients.chunks_mut(self.lows.len()).zip(polynomial) {
                table[piece] = c;
            }
        }
        let is_nonzero = |polynomial: &Vec<f64>| polynomial.iter().any(|&c| c != 0.0);
        let start = pieces.iter().position(is_nonzero).unwrap_or(0);
        let end = pieces.iter().rposition(is_nonzero).map_or(0, |last| last + 1);
        self.columns.push(Column { coefficients, support: start..end });
        self.terms = self.terms.max(terms);
    }

    pub fn width(&self) -> usize {
        self.columns.len()
    }

    /// Writes column `k` at each of `x` to `out[k * stride..]`. Every column is NaN where `x` is not finite.
    pub fn evaluate(&self, x: &[f64], out: &mut [f64], stride: usize) {
        evaluate(self, x, out, stride);
    }

    fn pieces(&self) -> usize {
        self.breaks.len() - 1
    }
}

kernel! {
    fn evaluate(simd, series: &Series, x: &[f64], out: &mut [f64], stride: usize) {
        let rows = DEPTH * S::f64s::LEN;
        let whole = x.len() / rows * rows;
        evaluate_strips::<S, DEPTH>(simd, series, &x[..whole], out, stride);
        if whole < x.len() {
            evaluate_strips::<S, 1>(simd, series, &x[whole..], &mut out[whole..], stride);
        }
    }
}

/// Where `N` vectors of rows lie in one run of pieces.
#[derive(Clone, Copy)]
struct Places<S: Simd, const N: usize> {
    is_inside: [S::mask64s; N],
    /// The bytes of each row's lane, in a vector that holds the run.
    lanes: [S::u8s; N],
}

#[inline(always)]
fn evaluate_strips<S: Simd, const N: usize>(simd: S, series: &Series, x: &[f64], out: &mut [f64], stride: usize) {
    let lanes = S::f64s::LEN;
    let zeros = [splat(simd, 0.0); N];
    let mut runs = vec![locate(simd, series, 0, zeros); series.pieces().div_ceil(lanes)];
    let mut chebyshev = vec![[splat(simd, 1.0); N]; series.terms];
    for (strip, values) in x.chunks_exact(N * lanes).enumerate() {
        let mut x = zeros;
        for d in 0..N {
            x[d] = load(simd, values, d * lanes);
        }
        let mut low = zeros;
        let mut high = zeros;
        for (run, places) in runs.iter_mut().enumerate() {
            *places = locate(simd, series, run, x);
            let lows = load(simd, &series.lows, run * lanes);
            let highs = load(simd, &series.highs, run * lanes);
            for d in 0..N {
                low[d] = places.is_inside[d].select(lows.swizzle_dyn(places.lanes[d]), low[d]);
                high[d] = places.is_inside[d].select(highs.swizzle_dyn(places.lanes[d]), high[d]);
            }
        }
        let mut t = zeros;
        let mut zero_or_nan = zeros;
        for d in 0..N {
            t[d] = ((x[d] - low[d]) - (high[d] - x[d])) / (high[d] - low[d]);
            zero_or_nan[d] = t[d].abs() * 0.0;
        }
        fill_chebyshev::<S, N>(simd, t, &mut chebyshev);

        for (k, column) in series.columns.iter().enumerate() {
            let mut values = zero_or_nan;
            for run in column.support.start / lanes..column.support.end.div_ceil(lanes) {
                let sums = sum_terms(simd, series, column, run, &runs[run], &chebyshev, zero_or_nan);
                for d in 0..N {
                    values[d] = runs[run].is_inside[d].select(sums[d], values[d]);
                }
            }
            let out = &mut out[k * stride + strip * N * lanes..][..N * lanes];
            for d in 0..N {
                store::<S>(values[d], out, d * lanes);
            }
        }
    }
}

#[inline(always)]
fn locate<S: Simd, const N: usize>(simd: S, series: &Series, run: usize, x: [S::f64s; N]) -> Places<S, N> {
    let first = run * S::f64s::LEN;
    let end = series.pieces().min(first + S::f64s::LEN);
    let mut lanes = [S::u64s::splat(simd, FIRST_LANE); N];
    for &edge in &series.breaks[first + 1..end] {
        for d in 0..N {
            lanes[d] = x[d].simd_ge(edge).select(lanes[d] + NEXT_LANE, lanes[d]);
        }
    }
    let from = if first == 0 { f64::NEG_INFINITY } else { series.breaks[first] };
    let to = if end == series.pieces() { f64::INFINITY } else { series.breaks[end] };
    let mut places = Places { is_inside: [x[0].simd_ge(from); N], lanes: [lanes[0].to_bytes(); N] };
    for d in 0..N {
        places.is_inside[d] = x[d].simd_ge(from) & x[d].simd_lt(to);
        places.lanes[d] = lanes[d].to_bytes();
    }
    places
}

/// `T_j = 2 t T_{j-1} - T_{j-2}`. `T_0` is there already.
#[inline(always)]
fn fill_chebyshev<S: Simd, const N: usize>(simd: S, t: [S::f64s; N], chebyshev: &mut [[S::f64s; N]]) {
    let mut before = [splat(simd, 1.0); N];
    let mut last = t;
    for term in &mut chebyshev[1..] {
        for d in 0..N {
            term[d] = last[d];
            last[d] = t[d] * 2.0 * last[d] - before[d];
            before[d] = term[d];
        }
    }
}

/// Adds a column's terms to `sums`, for the rows that lie in this `run`. The others get arbitrary values.
#[inline(always)]
fn sum_terms<S: Simd, const N: usize>(
    simd: S,
    series: &Series,
    column: &Column,
    run: usize,
    places: &Places<S, N>,
    chebyshev: &[[S::f64s; N]],
    mut sums: [S::f64s; N],
) -> [S::f64s; N] {
    let mut at = run * S::f64s::LEN;
    for term in chebyshev {
        if at >= column.coefficients.len() {
            break;
        }
        if series.pieces() == 1 {
            for d in 0..N {
                sums[d] += term[d] * column.coefficients[at];
            }
        } else {
            let by_piece = load(simd, &column.coefficients, at);
            for d in 0..N {
                sums[d] += term[d] * by_piece.swizzle_dyn(places.lanes[d]);
            }
        }
        at += series.lows.len();
    }
    sums
}
