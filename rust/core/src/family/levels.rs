//! Responses with several levels: the multinomial and the ordinal model.
//!
//! With `K` levels, a row has `K - 1` linear *predictors* `t`, from which the probability of each level follows. Its
//! likelihood depends on them only through its *margins*, each a difference of two predictors, and rises with each:
//!
//! | | Predictor `j` | Margins of a row at level `y` | Likelihood |
//! |---|---|---|---|
//! | Multinomial | `x'b_j`, for level `j + 1` | its own predictor less each other level's | `1 / (1 + sum(exp(-m)))` |
//! | Ordinal | `threshold_j - x'b - offset` | `t_y` and `-t_(y-1)` | `F(m_0) - F(-m_1)` |
//!
//! A margin is to these models what a row signed by its outcome is to the binary one. Convergence is judged by how far
//! a step moves the margins, and separation is a direction that raises some and lowers none.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Link;
use crate::kernel::Panel;
use crate::kernel::levels::{RowMatrices, multinomial_derivatives, ordinal_derivatives};
use crate::kernel::link::Totals;
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Multinomial,
    Ordinal,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Family {
    pub kind: Kind,
    pub levels: usize,
}

/// One predictor less another. None stands for zero.
#[derive(Clone, Copy)]
pub struct Difference {
    pub plus: Option<usize>,
    pub minus: Option<usize>,
}

impl Difference {
    /// The multinomial log odds of one level against another.
    pub fn log_odds(level: usize, other: usize) -> Self {
        Self { plus: level.checked_sub(1), minus: other.checked_sub(1) }
    }

    pub fn predictor(predictor: usize) -> Self {
        Self { plus: Some(predictor), minus: None }
    }
}

impl Family {
    /// Fails unless the family is defined for this link. The ordinal kernel relies on a symmetric one.
    pub fn require_link(self, link: Link) -> Result<()> {
        match (self.kind, link) {
            (_, Link::Logit) | (Kind::Ordinal, Link::Probit) => Ok(()),
            _ => Err(Error::malformed("the family does not take this link")),
        }
    }

    pub fn predictors(self) -> usize {
        self.levels - 1
    }

    /// The margins that a row may have.
    pub fn margins(self) -> usize {
        match self.kind {
            Kind::Multinomial => self.levels,
            Kind::Ordinal => 2,
        }
    }

    /// The one level whose rows do not have this margin.
    pub fn level_without(self, margin: usize) -> usize {
        match self.kind {
            Kind::Multinomial => margin,
            Kind::Ordinal if margin == 0 => self.levels - 1,
            Kind::Ordinal => 0,
        }
    }

    /// A margin of the rows at `level`, if they have it.
    pub fn margin(self, level: usize, margin: usize) -> Option<Difference> {
        match self.kind {
            _ if level == self.level_without(margin) => None,
            Kind::Multinomial => Some(Difference::log_odds(level, margin)),
            Kind::Ordinal if margin == 0 => Some(Difference::predictor(level)),
            Kind::Ordinal => Some(Difference { plus: None, minus: Some(level - 1) }),
        }
    }

    /// The predictors that a level's probability depends on.
    pub fn predictors_of(self, level: usize) -> Range<usize> {
        match self.kind {
            Kind::Multinomial => 0..self.predictors(),
            Kind::Ordinal => level.saturating_sub(1)..self.predictors().min(level + 1),
        }
    }

    /// Whether a dummy for some rows separates this margin in them, given which levels occur there.
    pub fn is_separated(self, margin: usize, occurs: &[bool]) -> bool {
        let mut present = (0..self.levels).filter(|&level| occurs[level]);
        match self.kind {
            _ if !occurs.contains(&true) => false,
            Kind::Multinomial => !occurs[margin],
            Kind::Ordinal => present.all(|level| level == self.level_without(1 - margin)),
        }
    }

    /// The predictors that give each level its share of the `totals`. An empty level gets half the least of the others.
    pub fn intercepts(self, link: Link, totals: &[f64]) -> Vec<f64> {
        let least = totals.iter().copied().filter(|&total| total > 0.0).fold(f64::INFINITY, f64::min);
        let totals: Vec<f64> = totals.iter().map(|total| total.max(least / 2.0)).collect();
        let intercept = |predictor: usize| match self.kind {
            Kind::Multinomial => totals[predictor + 1].ln() - totals[0].ln(),
            Kind::Ordinal => {
                let (below, above) = totals.split_at(predictor + 1);
                link.of_odds(below.iter().sum(), above.iter().sum())
            }
        };
        (0..self.predictors()).map(intercept).collect()
    }
}

/// The log-likelihood of the null model without an offset: `sum(n_k ln(n_k / n))`, or `-n ln(K)` with no intercepts.
pub fn null_log_likelihood(totals: &[f64], has_constant: bool) -> f64 {
    let all: f64 = totals.iter().sum();
    if !has_constant {
        return -all * (totals.len() as f64).ln();
    }
    totals.iter().filter(|&&total| total > 0.0).map(|total| total * (total / all).ln()).sum()
}

/// The derivatives of some rows' log-likelihoods in their margins.
pub struct Derivatives {
    kind: Kind,
    pub scores: Panel,
    diagonal: Panel,
    factors: Vec<f64>,
}

impl Derivatives {
    pub fn new(family: Family, capacity: usize) -> Result<Self> {
        let diagonal_columns = if family.kind == Kind::Ordinal { family.margins() } else { 0 };
        Ok(Self {
            kind: family.kind,
            scores: Panel::new(capacity, family.margins())?,
            diagonal: Panel::new(capacity, diagonal_columns)?,
            factors: Vec::new(),
        })
    }

    /// Works them out for rows with these padded `weights`.
    pub fn evaluate(&mut self, link: Link, weights: &[f64], margins: &Panel) -> Totals {
        let Self { kind, scores, diagonal, factors } = self;
        scores.resize(weights.len());
        diagonal.resize(weights.len());
        factors.resize(weights.len(), 0.0);
        match kind {
            Kind::Multinomial => multinomial_derivatives(weights, margins, scores, factors),
            Kind::Ordinal => ordinal_derivatives(link, weights, margins, scores, diagonal, factors),
        }
    }

    /// Minus each row's Hessian.
    pub fn information(&self) -> RowMatrices<'_> {
        let diagonal = match self.kind {
            Kind::Multinomial => &self.scores,
            Kind::Ordinal => &self.diagonal,
        };
        RowMatrices { diagonal, vector: &self.scores, factors: &self.factors }
    }
}
