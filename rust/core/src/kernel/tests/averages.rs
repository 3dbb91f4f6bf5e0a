//! The sweeps that averages take, and sums of rows.

use super::*;
use crate::kernel::rows::add_rows;
use crate::kernel::weighing::weigh;

#[test]
fn pairs_of_curves_are_the_curves_alone() {
    let prefetcher = Prefetcher::default;
    for link in [Link::Logit, Link::Probit, Link::Cloglog] {
        for_each_length(|len| {
            let eta: Vec<f64> = values(len, 1).iter().map(|x| 9.0 * x).collect();
            let alone = |function| {
                let mut out = vec![0.0; eta.len()];
                link::curve(link, function, &eta, &prefetcher(), &mut out);
                out
            };
            let mut value = vec![0.0; eta.len()];
            let mut derivative = vec![0.0; eta.len()];
            link::probability_and_density(link, &eta, &prefetcher(), [&mut value, &mut derivative]);
            assert!(value == alone(Curve::Probability) && derivative == alone(Curve::Density));
            link::density_and_slope(link, &eta, &prefetcher(), [&mut value, &mut derivative]);
            assert!(value == alone(Curve::Density) && derivative == alone(Curve::DensitySlope));
        });
    }
}

#[test]
fn weighing() {
    for_each_length(|len| {
        let weights = weights(len);
        let terms = [values(len, 1), values(len, 2)];
        let mut weighted = vec![0.0; padded(len)];
        let sums = weigh(&weights, &terms[0], &terms[1], &Prefetcher::default(), &mut weighted);
        for (sum, term) in sums.into_iter().zip(&terms) {
            assert_near(sum, total(len, |i| weights[i] * term[i]), 1e-13, 1e-13);
        }
        assert!((0..len).all(|i| weighted[i] == weights[i] * terms[1][i]));
    });
}

#[test]
fn sums_of_rows() {
    for_each_length(|rows| {
        let stride = 16;
        let from = values(rows * stride, 1);
        let mut got = values(rows * stride, 2);
        let mut want = got.clone();
        let pairs: Vec<(u32, u32)> = (0..rows as u32).map(|j| (j * j % rows as u32, j)).collect();
        add_rows(&mut got, &from, stride, &pairs);
        for &(i, j) in &pairs {
            for k in 0..stride {
                want[i as usize * stride + k] += from[j as usize * stride + k];
            }
        }
        assert_eq!(got, want);
    });
}
