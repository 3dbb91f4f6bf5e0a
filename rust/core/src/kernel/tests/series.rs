//! Piecewise polynomials.

use super::*;
use crate::kernel::series::Series;

/// The sum of one column's terms at `x`.
fn naive(breaks: &[f64], pieces: &[Vec<f64>], x: f64) -> f64 {
    let piece = breaks[1..pieces.len()].iter().filter(|&&edge| edge <= x).count();
    let t = (2.0 * x - breaks[piece] - breaks[piece + 1]) / (breaks[piece + 1] - breaks[piece]);
    let mut chebyshev = vec![1.0, t];
    while chebyshev.len() < pieces[piece].len() {
        chebyshev.push(2.0 * t * chebyshev[chebyshev.len() - 1] - chebyshev[chebyshev.len() - 2]);
    }
    pieces[piece].iter().zip(chebyshev).map(|(c, term)| c * term).sum()
}

#[test]
fn series() {
    for count in [1, 2, 3, 8, 9, 19] {
        let breaks: Vec<f64> = (0..=count).map(|k| 1.8 * k as f64 / count as f64 - 0.9).collect();
        // Column `k` has `k + 1` terms, and is zero before piece `3 k` and from five pieces later.
        let column = |k: usize| -> Vec<Vec<f64>> {
            let is_zero = |piece: usize| count > 1 && !(3 * k..3 * k + 5).contains(&piece);
            let polynomial = |piece| if is_zero(piece) { vec![0.0] } else { values(k + 1, piece)[..=k].to_vec() };
            (0..count).map(polynomial).collect()
        };
        let columns: Vec<_> = (0..6).map(column).collect();
        let mut series = Series::new(&breaks, &columns[0]);
        for pieces in &columns[1..] {
            series.push(pieces);
        }
        for_each_length(|len| {
            let mut x = values(len, count);
            x[0] = breaks[count / 2];
            x[len / 2] = f64::NAN;
            let mut out = vec![7.0; columns.len() * x.len()];
            series.evaluate(&x, &mut out, x.len());
            for (pieces, got) in columns.iter().zip(out.chunks(x.len())) {
                for (&x, &got) in x.iter().zip(got) {
                    assert_near(got, if x.is_nan() { x } else { naive(&breaks, pieces, x) }, 1e-12, 1e-12);
                }
            }
        });
    }
}
