//! Piecewise polynomials of one variable, such as the columns of a spline, evaluated together.
//!
//! Between breaks `a` and `b` a column is `sum_j c_j T_j(t)`, with Chebyshev's `T_j` and `t = (2 x - a - b) / (b - a)`.
//! The outer pieces go on without end. Two things save time: all columns share a row's piece and its `T_j(t)`, and a
//! column that is zero on a piece, as most B-splines are, is not computed there.

use fearless_simd::{Level, dispatch};

use crate::kernel::LANES;

/// The terms of a cubic, which splines usually are. Lower degrees are padded to it.
const CUBIC: usize = 4;
/// The rows that are worked on at a time, few enough for their sums to stay in registers.
const STRIP: usize = 4 * LANES;

type Strip = [f64; STRIP];

pub struct Series<'a> {
    breaks: &'a [f64],
    /// For each column, the coefficients on each piece.
    columns: Vec<&'a [Vec<f64>]>,
    /// The most coefficients on any piece.
    terms: usize,
    /// For each piece, the columns that are not zero there, with their first coefficients.
    nonzero: Vec<Vec<(usize, [f64; CUBIC])>>,
}

impl<'a> Series<'a> {
    pub fn new(breaks: &'a [f64], pieces: &'a [Vec<f64>]) -> Self {
        let mut series = Self { breaks, columns: Vec::new(), terms: CUBIC, nonzero: vec![Vec::new(); pieces.len()] };
        series.push(pieces);
        series
    }

    pub fn has_breaks(&self, breaks: &[f64]) -> bool {
        self.breaks == breaks
    }

    /// Adds a column with the same breaks.
    pub fn push(&mut self, pieces: &'a [Vec<f64>]) {
        let column = self.columns.len();
        self.columns.push(pieces);
        for (index, (nonzero, piece)) in self.nonzero.iter_mut().zip(pieces).enumerate() {
            self.terms = self.terms.max(piece.len());
            // An unknown `x` falls in the first piece, and must give NaN in every column.
            if index == 0 || piece.iter().any(|&c| c != 0.0) {
                nonzero.push((column, std::array::from_fn(|j| piece.get(j).copied().unwrap_or(0.0))));
            }
        }
    }

    pub fn width(&self) -> usize {
        self.columns.len()
    }

    /// Writes column `k` at each of `x` to `out[k * stride..]`.
    pub fn evaluate(&self, x: &[f64], out: &mut [f64], stride: usize) {
        if self.nonzero.len() > 1 {
            for column in 0..self.width() {
                out[column * stride..][..x.len()].fill(0.0);
            }
        }
        dispatch!(Level::new(), _simd => self.evaluate_strips(x, out, stride));
    }

    #[inline(always)]
    fn evaluate_strips(&self, x: &[f64], out: &mut [f64], stride: usize) {
        let mut chebyshev = vec![[1.0; STRIP]; self.terms];
        for (index, values) in x.chunks(STRIP).enumerate() {
            let pieces = self.locate(values, &mut chebyshev);
            let pieces = &pieces[..values.len()];
            let out = &mut out[index * STRIP..];
            if self.nonzero.len() == 1 {
                self.sum_polynomials(&chebyshev, values.len(), out, stride);
            } else if self.terms == CUBIC {
                self.sum_cubics(&chebyshev, pieces, out, stride);
            } else {
                self.sum_pieces(&chebyshev, pieces, out, stride);
            }
        }
    }

    /// Each row's piece. `chebyshev[j]` gets `T_j(t)`, by `T_j = 2 t T_{j-1} - T_{j-2}`.
    #[inline(always)]
    fn locate(&self, values: &[f64], chebyshev: &mut [Strip]) -> [usize; STRIP] {
        let mut x = [0.0; STRIP];
        x[..values.len()].copy_from_slice(values);
        let mut pieces = [0; STRIP];
        for &edge in &self.breaks[1..self.nonzero.len()] {
            for i in 0..STRIP {
                pieces[i] += usize::from(edge <= x[i]);
            }
        }
        let mut low = [self.breaks[0]; STRIP];
        let mut high = [self.breaks[1]; STRIP];
        if self.nonzero.len() > 1 {
            for i in 0..STRIP {
                low[i] = self.breaks[pieces[i]];
                high[i] = self.breaks[pieces[i] + 1];
            }
        }
        let mut t = [0.0; STRIP];
        for i in 0..STRIP {
            t[i] = ((x[i] - low[i]) - (high[i] - x[i])) / (high[i] - low[i]);
        }
        chebyshev[1] = t;
        for j in 2..chebyshev.len() {
            let mut next = [0.0; STRIP];
            for i in 0..STRIP {
                next[i] = 2.0 * t[i] * chebyshev[j - 1][i] - chebyshev[j - 2][i];
            }
            chebyshev[j] = next;
        }
        pieces
    }

    /// With one piece, all rows have the same coefficients.
    #[inline(always)]
    fn sum_polynomials(&self, chebyshev: &[Strip], rows: usize, out: &mut [f64], stride: usize) {
        for (column, pieces) in self.columns.iter().enumerate() {
            let mut sum = [0.0; STRIP];
            for (c, term) in pieces[0].iter().zip(chebyshev) {
                for i in 0..STRIP {
                    sum[i] += c * term[i];
                }
            }
            let out = &mut out[column * stride..][..rows];
            match <&mut Strip>::try_from(&mut *out) {
                Ok(whole) => *whole = sum,
                Err(_) => out.copy_from_slice(&sum[..rows]),
            }
        }
    }

    #[inline(always)]
    fn sum_cubics(&self, chebyshev: &[Strip], pieces: &[usize], out: &mut [f64], stride: usize) {
        for (i, &piece) in pieces.iter().enumerate() {
            let terms = [chebyshev[1][i], chebyshev[2][i], chebyshev[3][i]];
            for (column, c) in &self.nonzero[piece] {
                out[column * stride + i] = c[0] + c[1] * terms[0] + c[2] * terms[1] + c[3] * terms[2];
            }
        }
    }

    #[inline(always)]
    fn sum_pieces(&self, chebyshev: &[Strip], pieces: &[usize], out: &mut [f64], stride: usize) {
        for (i, &piece) in pieces.iter().enumerate() {
            for &(column, _) in &self.nonzero[piece] {
                let terms = self.columns[column][piece].iter().zip(chebyshev);
                out[column * stride + i] = terms.map(|(c, term)| c * term[i]).sum();
            }
        }
    }
}

/// One column at `x`, by Clenshaw's recurrence `b_j = c_j + 2 t b_{j+1} - b_{j+2}`, whose sum is `b_0 - t b_1`.
///
/// Models of format 1 depend on every bit of the result, so the order of operations must stay.
pub fn clenshaw(x: f64, breaks: &[f64], pieces: &[Vec<f64>]) -> f64 {
    let piece = breaks[1..pieces.len()].partition_point(|&edge| edge <= x);
    let low = breaks[piece];
    let high = breaks[piece + 1];
    let t = ((x - low) - (high - x)) / (high - low);
    let mut last = 0.0;
    let mut before = 0.0;
    for c in pieces[piece].iter().rev() {
        let next = c + 2.0 * t * last - before;
        before = last;
        last = next;
    }
    last - t * before
}
