//! `x' M x` and `x' b` for each row of the dense columns.
//!
//! Plainly, each column is multiplied by its row of `M x`. The tricks:
//!
//! - Four rows of `M x`, a tile, are summed at once for a strip of a few vectors of data, in registers.
//! - Symmetry halves the work: a tile meets only itself and the columns after it, the diagonal is halved, and the sum
//!   is doubled.
//! - A leading column of ones is in no tile. Its entries are what the sums start from.
//! - The first tile meets every column, and leaves a compact copy of the strip for the others. The columns themselves
//!   often share their place in a page, and would evict each other from the cache.

use fearless_simd::prelude::*;

use super::{Columns, load, load_raw, splat, store};

const TILE: usize = 4;

kernel! {
    /// `out = x' M x` and `eta += x' b`, the second exactly as `combine` sums it. The `matrix` has a row for each
    /// column. It is symmetric, and its diagonal has been halved. The first column may be known to hold `ones`.
    pub fn quadratic_form(simd, x: &Columns, ones: bool, matrix: &[f64], b: &[f64], out: &mut [f64], eta: &mut [f64]) {
        let columns: Vec<_> = (0..x.width()).map(|j| (x.raw(j).as_ptr(), x.shifts[j], b[j])).collect();
        assert!(matrix.len() == x.width().pow(2) && usize::from(ones) <= x.width());
        let form = Form { x, columns: &columns, matrix, ones };
        // Sixteen sums and their operands need 32 registers.
        let done = if S::f64s::LEN == 8 {
            form.strips::<S, 4>(simd, 0, out, eta)
        } else {
            form.strips::<S, 2>(simd, 0, out, eta)
        };
        form.strips::<S, 1>(simd, done, out, eta);
    }
}

struct Form<'a> {
    x: &'a Columns<'a>,
    /// Each with its shift and its coefficient.
    columns: &'a [(*const f64, f64, f64)],
    matrix: &'a [f64],
    ones: bool,
}

impl Form<'_> {
    /// For the whole strips of `V` vectors from row `start` on. Returns the row after them.
    #[inline(always)]
    fn strips<S: Simd, const V: usize>(&self, simd: S, start: usize, out: &mut [f64], eta: &mut [f64]) -> usize {
        let lanes = S::f64s::LEN;
        let width = self.columns.len();
        let zeros = [splat(simd, 0.0); V];
        let end = self.x.rows() - (self.x.rows() - start) % (V * lanes);
        let corner = if self.ones { self.matrix[0] } else { 0.0 };
        let intercept = if self.ones { self.columns[0].2 } else { 0.0 };
        let mut copy = vec![zeros; if start < end { width } else { 0 }];
        for at in (start..end).step_by(V * lanes) {
            let mut sums = [[splat(simd, corner); V], zeros];
            for (v, linear) in sums[1].iter_mut().enumerate() {
                *linear = load(simd, eta, at + v * lanes) + intercept;
            }
            for first in (usize::from(self.ones)..width).step_by(TILE) {
                match (width - first, first < TILE) {
                    (1, true) => self.add_tile::<S, V, 1, true>(at, first, &mut copy, &mut sums),
                    (2, true) => self.add_tile::<S, V, 2, true>(at, first, &mut copy, &mut sums),
                    (3, true) => self.add_tile::<S, V, 3, true>(at, first, &mut copy, &mut sums),
                    (_, true) => self.add_tile::<S, V, TILE, true>(at, first, &mut copy, &mut sums),
                    (1, _) => self.add_tile::<S, V, 1, false>(at, first, &mut copy, &mut sums),
                    (2, _) => self.add_tile::<S, V, 2, false>(at, first, &mut copy, &mut sums),
                    (3, _) => self.add_tile::<S, V, 3, false>(at, first, &mut copy, &mut sums),
                    _ => self.add_tile::<S, V, TILE, false>(at, first, &mut copy, &mut sums),
                }
            }
            for (v, (half, linear)) in sums[0].into_iter().zip(sums[1]).enumerate() {
                store::<S>(half + half, out, at + v * lanes);
                store::<S>(linear, eta, at + v * lanes);
            }
        }
        end
    }

    /// Centres column `j` of the strip at row `at`, and adds its term to the `linear` product.
    #[inline(always)]
    fn centred<S: Simd, const V: usize>(&self, at: usize, j: usize, linear: &mut [S::f64s; V]) -> [S::f64s; V] {
        let (values, shift, coefficient) = self.columns[j];
        let mut column = *linear;
        for v in 0..V {
            // SAFETY: `raw` gave all the rows, and a strip lies inside them.
            column[v] = unsafe { load_raw(linear[0].token(), values.add(at + v * S::f64s::LEN)) } - shift;
            linear[v] = column[v].mul_add(coefficient, linear[v]);
        }
        column
    }

    /// Adds half the terms of `N` columns from `first` on.
    #[inline(always)]
    fn add_tile<S: Simd, const V: usize, const N: usize, const FIRST: bool>(
        &self,
        at: usize,
        first: usize,
        copy: &mut [[S::f64s; V]],
        [forms, linear]: &mut [[S::f64s; V]; 2],
    ) {
        let simd = forms[0].token();
        let lanes = S::f64s::LEN;
        let width = self.columns.len();
        let mut sums = [[splat(simd, 0.0); V]; N];
        let (tile_columns, later) = copy[first..width].split_at_mut(N);
        // SAFETY: the matrix is square, and `j` and the tile are among its rows.
        let entry = |j: usize, n: usize| *unsafe { self.matrix.get_unchecked(j * width + first + n) };
        if self.ones {
            for (n, sums) in sums.iter_mut().enumerate() {
                *sums = [splat(simd, entry(0, n)); V];
            }
        }
        if FIRST {
            for (j, column) in tile_columns.iter_mut().enumerate() {
                *column = self.centred::<S, V>(at, first + j, linear);
            }
        }
        let prefetcher = self.x.prefetcher.share::<2>((N + later.len()) * lanes, 2 * V * N, self.matrix.as_ptr());
        for (k, column) in later.iter_mut().enumerate() {
            prefetcher.fetch(k * lanes);
            if FIRST {
                *column = self.centred::<S, V>(at, first + N + k, linear);
            }
            for (n, sums) in sums.iter_mut().enumerate() {
                for v in 0..V {
                    sums[v] = column[v].mul_add(entry(first + N + k, n), sums[v]);
                }
            }
        }
        // Loops of fixed lengths unroll, which keeps the sums in registers.
        for (n, sums) in sums.into_iter().enumerate() {
            prefetcher.fetch((later.len() + n) * lanes);
            for (v, mut sum) in sums.into_iter().enumerate() {
                for (k, other) in tile_columns[..N].iter().enumerate() {
                    if k <= n {
                        sum = other[v].mul_add(entry(first + k, n), sum);
                    }
                }
                forms[v] = tile_columns[n][v].mul_add(sum, forms[v]);
            }
        }
    }
}
