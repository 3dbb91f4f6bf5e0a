//! The elastic net's penalty, in the units of the summed log-likelihood.

use crate::linalg::dot;
use crate::solver::objective::Point;

/// A coefficient leaves zero only if its score is above `l1` by this share. Less could be rounding, as it is at the
/// first penalty of a path and for the copy of a column.
pub const ENTRY_MARGIN: f64 = 1e-10;

/// `lasso * sum(|b s|) + ridge * sum((b s)^2) / 2`, for each column's scale `s`.
#[derive(Clone, Copy, Debug)]
pub struct Penalty {
    pub lasso: f64,
    pub ridge: f64,
}

impl Penalty {
    /// Holds every penalised coefficient at zero.
    pub const INFINITE: Self = Self { lasso: f64::INFINITY, ridge: 0.0 };

    /// A `scale` of zero leaves the coefficient free, and an infinite one holds it at zero.
    #[inline]
    pub fn on(self, scale: f64) -> Strength {
        match scale {
            0.0 => Strength { l1: 0.0, l2: 0.0 },
            f64::INFINITY => Strength { l1: f64::INFINITY, l2: 0.0 },
            _ => Strength { l1: self.lasso * scale, l2: self.ridge * scale * scale },
        }
    }
}

/// The penalty on one coefficient: `l1 |b| + l2 b^2 / 2`. Below, `score` is the log-likelihood's derivative at `b`.
#[derive(Clone, Copy, Debug)]
pub struct Strength {
    pub l1: f64,
    pub l2: f64,
}

impl Strength {
    #[inline]
    pub fn value(self, b: f64) -> f64 {
        if b == 0.0 { 0.0 } else { self.l1 * b.abs() + 0.5 * self.l2 * b * b }
    }

    pub fn is_free(self) -> bool {
        self.l1 == 0.0 && self.l2 == 0.0
    }

    /// Whether a coefficient at zero should leave it.
    #[inline]
    pub fn admits(self, score: f64) -> bool {
        score.abs() > self.l1 * (1.0 + ENTRY_MARGIN)
    }

    /// Whether the objective is differentiable in this coefficient.
    #[inline]
    pub fn is_smooth_at(self, b: f64) -> bool {
        b != 0.0 || self.l1 == 0.0
    }

    /// Whether a move passes the kink at zero.
    #[inline]
    pub fn is_crossed(self, from: f64, to: f64) -> bool {
        self.l1 > 0.0 && to != 0.0 && (from > 0.0) != (to > 0.0)
    }

    /// The penalised log-likelihood's subgradient that is nearest to zero. The KKT conditions say that it is zero.
    #[inline]
    pub fn residual(self, b: f64, score: f64) -> f64 {
        if b != 0.0 {
            score - self.l1.copysign(b) - self.l2 * b
        } else if self.admits(score) {
            score - self.l1.copysign(score)
        } else {
            0.0
        }
    }

    /// The best coefficient if the log-likelihood is a parabola with this `curvature`: soft thresholding.
    #[inline]
    pub fn best(self, b: f64, score: f64, curvature: f64) -> f64 {
        let score_at_zero = score + curvature * b;
        if self.admits(score_at_zero) {
            (score_at_zero - self.l1.copysign(score_at_zero)) / (curvature + self.l2)
        } else {
            0.0
        }
    }

    /// The mean slope of `l1 |b|` over a move, with no cancellation.
    #[inline]
    fn chord(self, from: f64, to: f64) -> f64 {
        if from == to {
            0.0
        } else if from * to >= 0.0 {
            self.l1.copysign(from + to)
        } else {
            self.l1 * (to.abs() - from.abs()) / (to - from)
        }
    }

    /// What a move gains on a parabola that has this score halfway.
    #[inline]
    pub fn gain(self, from: f64, to: f64, middle_score: f64) -> f64 {
        (to - from) * (middle_score - self.l2 * 0.5 * (from + to) - self.chord(from, to))
    }
}

pub fn total(strengths: &[Strength], coefficients: &[f64]) -> f64 {
    strengths.iter().zip(coefficients).map(|(strength, &b)| strength.value(b)).sum()
}

/// How much of `step` can be taken before a coefficient meets its kink, and which that is.
pub fn first_kink(moves: impl Iterator<Item = (Strength, f64, f64)>) -> Option<(f64, usize)> {
    let lengths = moves.enumerate().filter_map(|(k, (strength, b, step))| {
        let approaches = strength.l1 > 0.0 && step != 0.0 && (b > 0.0) != (step > 0.0);
        approaches.then(|| (-b / step, k))
    });
    lengths.min_by(|a, b| a.0.total_cmp(&b.0))
}

/// A proximal Newton step. With `|b|` replaced by its chord, the objective is smooth along it, and Armijo's rule is
/// that of Tseng and Yun (2009).
pub struct Segment<'a> {
    pub strengths: &'a [Strength],
    pub from: &'a [f64],
    pub to: &'a [f64],
}

impl Segment<'_> {
    /// The penalised log-likelihood at some `coefficients` on the segment.
    pub fn point(&self, coefficients: &[f64], log_likelihood: f64, score: &[f64], weight: f64) -> Point {
        let slope = |(j, strength): (usize, &Strength)| {
            score[j] - strength.l2 * coefficients[j] - strength.chord(self.from[j], self.to[j])
        };
        Point {
            value: log_likelihood - total(self.strengths, coefficients),
            gradient: self.strengths.iter().enumerate().map(slope).collect(),
            coefficients: coefficients.to_vec(),
            weight,
        }
    }

    pub fn direction(&self) -> Vec<f64> {
        self.to.iter().zip(self.from).map(|(to, from)| to - from).collect()
    }

    /// The first-order gain of the whole step, by the slope at a [`Self::point`].
    pub fn promise(&self, at: &Point) -> f64 {
        dot(&at.gradient, &self.direction())
    }
}
