//! The values of a smooth function at many points, as weighted sums of its values at a few.
//!
//! The function is a mean probability, or its gradient, as a constant is added to the linear predictor. Each link is
//! analytic and moderate within a [`strip`] of the real axis, so on a panel of half-width `h` the polynomial through `n`
//! Chebyshev points errs by about `rho^-n`, with `rho = r + sqrt(1 + r^2)` and `r = strip / h` (Trefethen,
//! Approximation Theory and Approximation Practice, chapters 5 and 8).

use std::f64::consts::{FRAC_PI_2, PI};

use crate::family::Link;
use crate::linalg::Sparse;

const TOLERANCE: f64 = 1e-10;
/// A rare event's probability changes by the exponential of this across a panel, so wider ones would cost it digits.
const MAX_WIDTH: f64 = 4.0;

pub struct Interpolation {
    pub nodes: Vec<f64>,
    /// For each point, the weights of the nodes.
    pub weights: Vec<Sparse>,
}

/// The logistic function has its poles at `i pi`. Beyond `pi / 2` the complementary log-log grows doubly exponentially,
/// and the probit is no longer moderate.
fn strip(link: Link) -> f64 {
    if link == Link::Logit { 0.9 * PI } else { FRAC_PI_2 }
}

impl Interpolation {
    /// Each point is a node.
    pub fn exact(points: &[f64]) -> Self {
        Self { nodes: points.to_vec(), weights: (0..points.len()).map(Sparse::unit).collect() }
    }

    /// There are never more nodes than `points`, which must be finite.
    pub fn new(points: &[f64], link: Link) -> Self {
        let mut order: Vec<usize> = (0..points.len()).collect();
        order.sort_by(|&a, &b| points[a].total_cmp(&points[b]));
        let mut nodes = Vec::new();
        let mut weights = vec![Sparse::default(); points.len()];
        let mut rest = &order[..];
        while let Some(&lowest) = rest.first() {
            let low = points[lowest];
            let panel;
            (panel, rest) = rest.split_at(rest.partition_point(|&k| points[k] <= low + MAX_WIDTH));
            let first = nodes.len();
            let chebyshev = chebyshev_points(low, points[panel[panel.len() - 1]], link);
            if panel.len() <= chebyshev.len() {
                for &k in panel {
                    weights[k] = Sparse::unit(nodes.len());
                    nodes.push(points[k]);
                }
            } else {
                for &k in panel {
                    weights[k] = (first..).zip(barycentric_weights(&chebyshev, points[k])).collect();
                }
                nodes.extend(chebyshev);
            }
        }
        Self { nodes, weights }
    }
}

/// Enough Chebyshev points of the second kind to reach the tolerance.
fn chebyshev_points(low: f64, high: f64, link: Link) -> Vec<f64> {
    let half = (high - low) / 2.0;
    let ln_rho = (strip(link) / half).asinh();
    let degree = (-TOLERANCE.ln() / ln_rho).ceil().max(1.0);
    (0..=degree as usize).map(|k| low + half * (1.0 - (k as f64 * PI / degree).cos())).collect()
}

fn barycentric_weights(nodes: &[f64], x: f64) -> Vec<f64> {
    let mut weights = vec![0.0; nodes.len()];
    if let Some(k) = nodes.iter().position(|&node| node == x) {
        weights[k] = 1.0;
        return weights;
    }
    for (k, weight) in weights.iter_mut().enumerate() {
        let sign = if k % 2 == 0 { 1.0 } else { -1.0 };
        let size = if k == 0 || k + 1 == nodes.len() { 0.5 } else { 1.0 };
        *weight = sign * size / (x - nodes[k]);
    }
    let total: f64 = weights.iter().sum();
    weights.iter().map(|weight| weight / total).collect()
}
