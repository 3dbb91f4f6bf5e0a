//! The passes that fit a model: the fused Newton pass, and `X'WX` under other weights.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::summary::{DataSummary, level_keys};
use super::{Local, Pass, Plan};
use crate::design::{Block, Form, GramSums, Problem};
use crate::kernel::dense::dot;
use crate::kernel::gram::Precision;
use crate::kernel::inspect::range;
use crate::kernel::link::{Information, derivatives};
use crate::kernel::sparse;
use crate::linalg::SelectedInverse;
use crate::workers::Merge;
use crate::{Error, Result};

/// How much of the second derivatives a pass sums.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum HessianKind {
    #[default]
    None,
    /// The weighted sum of each sparse column, and that of its squares.
    Diagonal,
    /// `X'WX` in single precision, for the dense columns.
    Single,
    Exact,
}

impl HessianKind {
    /// That of `X'WX`, if it is summed.
    pub fn precision(self) -> Option<Precision> {
        match self {
            Self::None | Self::Diagonal => None,
            Self::Single => Some(Precision::Rough),
            Self::Exact => Some(Precision::Exact),
        }
    }
}

/// The log-likelihood and its derivatives at some working coefficients.
#[derive(Default, Serialize, Deserialize)]
pub struct Newton {
    pub coefficients: Vec<f64>,
    pub hessian: HessianKind,
    pub information: Information,
    /// Takes a data summary on the way, which saves a read of the rows.
    pub summary: bool,
    /// Also sums `X'w`.
    pub weighted_columns: bool,
    /// The inverse information, for Firth's penalty: each row gains half its leverage in successes and in failures.
    pub penalty: Option<Arc<SelectedInverse>>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct NewtonSums {
    pub log_likelihood: f64,
    /// The sum of the rows' information.
    pub weight: f64,
    pub score: Vec<f64>,
    pub information: Option<GramSums>,
    pub summary: Option<DataSummary>,
    pub weighted_columns: Option<Vec<f64>>,
    /// For each sparse column, `x'w` and `x'Wx`.
    pub diagonal: Option<Vec<f64>>,
    pub variances: Variances,
}

/// Under Firth's penalty, the variances `x' I^-1 x` of the rows' linear predictors.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Variances {
    pub largest: f64,
    /// Each counted by its row's trials.
    pub total: f64,
}

impl Merge for Variances {
    fn merge(&mut self, other: Self) {
        self.largest = self.largest.max(other.largest);
        self.total += other.total;
    }
}

impl Merge for NewtonSums {
    fn merge(&mut self, other: Self) {
        self.log_likelihood += other.log_likelihood;
        self.weight += other.weight;
        self.score.merge(other.score);
        self.information.merge(other.information);
        self.summary.merge(other.summary);
        self.weighted_columns.merge(other.weighted_columns);
        self.diagonal.merge(other.diagonal);
        self.variances.merge(other.variances);
    }
}

impl Pass for Newton {
    type Sums = NewtonSums;

    fn run(&self, problem: &Problem, rows: &Local) -> Result<NewtonSums> {
        let coefficients = problem.basis.combination(&self.coefficients);
        let len = problem.basis.sums_len(&problem.design);
        let precision = self.hessian.precision();
        let zero = || {
            Ok(NewtonSums {
                log_likelihood: 0.0,
                weight: 0.0,
                score: vec![0.0; len],
                information: precision.map(|precision| GramSums::zeros(problem, precision)).transpose()?,
                summary: self.summary.then(|| DataSummary::zero(problem)),
                weighted_columns: self.weighted_columns.then(|| vec![0.0; len]),
                diagonal: (self.hessian == HessianKind::Diagonal).then(|| vec![0.0; 2 * problem.design.sparse]),
                variances: Variances::default(),
            })
        };
        let penalty = self.penalty.as_ref().map(|inverse| Form::new(&**inverse, problem));
        let keys = if self.summary { level_keys(problem) } else { Vec::new() };
        let plan = Plan { gram: precision.is_some(), summary: self.summary, ..Plan::default() };
        rows.fold(problem, plan, zero, |block, [eta, score, weight, variance], sums| {
            if let Some(inverse) = &penalty {
                block.predictor_and_form(&coefficients, eta, inverse, variance)?;
                derivatives(problem.link, self.information, eta, block.counts(), score, weight);
                sums.variances.merge(add_half_leverages(block, weight, variance));
            }

            let mut weigh = |block: &Block, first, eta: &[f64], score: &mut [f64], weight: &mut [f64]| {
                let counts = block.counts().from(first);
                let totals = derivatives(problem.link, self.information, eta, counts, score, weight);
                sums.log_likelihood += totals.log_likelihood;
                sums.weight += totals.weight;
            };
            let mut watch = sums.summary.as_mut().map(|summary| summary.open(block));
            if let Some(gram) = &mut sums.information {
                let products = (gram, &mut sums.score[..]);
                block.add_gram_at(&coefficients, [eta, score, weight], products, watch.as_mut(), weigh)?;
            } else {
                block.watched_predictor(&coefficients, eta, watch.as_mut())?;
                weigh(block, 0, eta, score, weight);
                block.add_transposed_product(score, &mut sums.score);
            }

            if let Some(summary) = &mut sums.summary {
                summary.close(block, &keys);
            }
            if let Some(products) = &mut sums.weighted_columns {
                block.add_transposed_product(weight, products);
            }
            if let Some(diagonal) = &mut sums.diagonal {
                sparse::add_margins(&block.sparse, weight, diagonal.as_chunks_mut().0);
            }
            Ok(())
        })
    }
}

/// Firth's adjustment: each row gains half its leverage, `weight * variance`, in successes and in failures.
fn add_half_leverages(block: &mut Block, weight: &[f64], variance: &[f64]) -> Variances {
    let counts = block.counts();
    let variances = Variances {
        largest: range(&variance[..block.len]).1,
        total: dot(counts.success, variance) + dot(counts.failure, variance),
    };
    for counts in block.counts_mut() {
        for ((count, weight), variance) in counts.iter_mut().zip(weight).zip(variance) {
            *count += 0.5 * weight * variance;
        }
    }
    variances
}

/// `X'WX` for a given `W`.
#[derive(Serialize, Deserialize)]
pub enum Cross {
    /// One for each row that is not excluded. Rank is judged on this, since fitted weights can hide a column.
    Unit,
    /// The rows' frequencies.
    Frequencies,
    /// SelectedInversed scores in some `unit`, the filling of a sandwich. With the inverse information, each is divided by one
    /// minus its leverage to the given power.
    Scores { coefficients: Vec<f64>, unit: f64, leverage: Option<(Arc<SelectedInverse>, i32)> },
}

#[derive(Serialize, Deserialize)]
pub struct CrossSums {
    pub gram: GramSums,
    /// The rows that are not excluded.
    pub rows: usize,
}

impl Merge for CrossSums {
    fn merge(&mut self, other: Self) {
        self.gram.merge(other.gram);
        self.rows += other.rows;
    }
}

impl Pass for Cross {
    type Sums = CrossSums;

    fn run(&self, problem: &Problem, rows: &Local) -> Result<CrossSums> {
        let zero = || Ok(CrossSums { gram: GramSums::zeros(problem, Precision::Exact)?, rows: 0 });
        let plan = Plan { gram: true, ..Plan::default() };
        let scores = match self {
            Self::Scores { coefficients, unit, leverage } => Some((
                problem.basis.combination(coefficients),
                unit.recip(),
                leverage.as_ref().map(|(inverse, power)| (Form::new(&**inverse, problem), *power)),
            )),
            _ => None,
        };
        rows.fold(problem, plan, zero, |block, [eta, score, weight, form], sums| {
            let mut unused = vec![0.0; problem.basis.sums_len(&problem.design)];
            sums.rows += block.len - block.excluded.len();
            let Some((coefficients, scale, leverage)) = &scores else {
                match self {
                    Self::Frequencies => block.check().map(|()| weight.copy_from_slice(block.frequencies()))?,
                    _ => weight.fill(1.0),
                }
                weight[block.len..].fill(0.0);
                for row in &block.excluded {
                    weight[row.0] = 0.0;
                }
                return block.add_gram(weight, &mut sums.gram, weight, &mut unused);
            };
            leverage.iter().try_for_each(|(inverse, _)| block.predictor_and_form(coefficients, eta, inverse, form))?;
            let mut full = None;
            // Rows that are excluded have no counts, and so no score.
            let square = |block: &Block, first: usize, eta: &[f64], score: &mut [f64], weight: &mut [f64]| {
                derivatives(problem.link, Information::Expected, eta, block.counts().from(first), score, weight);
                let frequencies = &block.frequencies()[first..block.len.min(first + eta.len())];
                if let Some((_, power)) = leverage {
                    for (i, frequencies) in frequencies.iter().enumerate() {
                        let room = 1.0 - weight[i] * form[first + i] / frequencies;
                        full = full.or((room < 1e-10).then_some(first + i));
                        score[i] /= if *power == 2 { room } else { room.sqrt() };
                    }
                }
                for (w, score) in weight.iter_mut().zip(&*score) {
                    *w = (score * scale).powi(2);
                }
                if problem.outcome.frequency.is_some() {
                    for (w, frequencies) in weight.iter_mut().zip(frequencies) {
                        *w /= frequencies;
                    }
                }
            };
            block.add_gram_at(coefficients, [eta, score, weight], (&mut sums.gram, &mut unused), None, square)?;
            full.map_or(Ok(()), |i| Err(Error::FullLeverage { row: block.row(i) }))
        })
    }
}
