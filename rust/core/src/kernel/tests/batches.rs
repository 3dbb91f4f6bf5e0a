//! The kernels that serve several vectors or columns at once, and rounded columns.

use super::*;
use crate::kernel::{margins, matrix, rounded};

#[test]
fn products_with_a_matrix() {
    for_each_length(|len| {
        for (width, count) in [(0, 1), (1, 2), (3, 3), (4, 4), (7, 5), (18, matrix::SIDE_BY_SIDE)] {
            let x = columns(len, width);
            let stride = width + 2;
            let b = &values(stride * count, 77)[..stride * count];
            let v = panel(len, count);
            let mut eta = panel(len, count);
            let mut sums = vec![1.0; stride * count];
            matrix::products(&x, b, stride, &mut eta);
            matrix::transposed_products(&x, &v, stride, &mut sums);
            for k in 0..count {
                for i in 0..len {
                    assert_near(eta.column(k)[i], total(width, |j| x.centred(j, i) * b[k * stride + j]), 0.0, 1e-13);
                }
                for j in 0..width {
                    let product = total(len, |i| x.centred(j, i) * v.column(k)[i]);
                    assert_near(sums[k * stride + j], 1.0 + product, 0.0, 1e-13);
                }
            }
        }
    });
}

#[test]
fn sums_over_columns() {
    for_each_length(|len| {
        let x = panel(len, margins::FOUR);
        let four = std::array::from_fn(|k| x.column(k));
        let factors = [1.0, -2.0, 0.5, 3.0];
        let v = values(len, 88);
        let w = weights(len);
        let mut out = v.clone();
        margins::add_four(four, factors, &mut out);
        margins::add_weighted(&mut out, 2.0, &w, &v);
        for i in 0..len {
            assert_near(out[i], v[i] + total(4, |k| factors[k] * four[k][i]) + 2.0 * w[i] * v[i], 0.0, 1e-14);
        }
        for (got, column) in margins::dot_four(four, &v).into_iter().zip(four) {
            assert_near(got, total(len, |i| column[i] * v[i]), 0.0, 1e-13);
        }
        let shifted = |i: usize| four[0][i] - 0.25;
        let [product, sum, squares] = margins::shifted_margins(four[0], 0.25, &v, &w);
        assert_near(product, total(len, |i| shifted(i) * v[i]), 0.0, 1e-13);
        assert_near(sum, total(len, |i| shifted(i) * w[i]), 0.0, 1e-13);
        assert_near(squares, total(len, |i| shifted(i).powi(2) * w[i]), 0.0, 1e-13);
        let roots: Vec<f64> = w.iter().map(|w| w.sqrt()).collect();
        assert_eq!(margins::greatest_ratio(&w, &roots), (0..len).map(|i| w[i] / roots[i]).fold(0.0, f64::max));
    });
}

#[test]
fn rounding_to_bytes_reports_what_it_loses() {
    for_each_length(|len| {
        let x = values(len, 5);
        let mut bytes = vec![0; x.len()];
        let (unit, lost) = rounded::round_to_bytes(&x, &mut bytes);
        let error = |i: usize| x[i] - unit * f64::from(bytes[i]);
        assert!((0..len).all(|i| error(i).abs() <= 0.500001 * unit));
        assert_near(lost, total(len, |i| error(i).powi(2)).sqrt(), 0.0, 1e-14);
        let factors: Vec<i16> = values(len, 6).iter().map(|v| (v * rounded::MAX_FACTOR) as i16).collect();
        let product = total(len, |i| f64::from(bytes[i]) * f64::from(factors[i]));
        assert_eq!(rounded::rounded_dot(&bytes, &factors) as f64, product);
    });
}
