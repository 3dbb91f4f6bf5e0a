//! A stacked model's results for each row. They are not sums, so they run where the rows are.

use super::scorer::{LevelScorer, products};
use crate::Result;
use crate::design::{Block, Form, Problem, Reader, Stack};
use crate::family::Link;
use crate::family::levels::Family;
use crate::family::probabilities::Probabilities;
use crate::kernel::dense::{add_multiple, add_products};
use crate::kernel::link::{Curve, widen};
use crate::kernel::math::ln_in_place;
use crate::kernel::padded;
use crate::linalg::{SelectedInverse, Square};
use crate::pass::{Local, Plan};
use crate::predictor::Predictor;

#[derive(Clone, Copy)]
pub enum PerLevel<'a> {
    Predictors,
    Probabilities,
    /// The probabilities, then their lower and their upper limits at so many standard errors under this covariance.
    Intervals(&'a Square, f64),
}

impl PerLevel<'_> {
    pub fn outputs(self, family: Family) -> usize {
        match self {
            Self::Predictors => family.predictors(),
            Self::Probabilities => family.levels,
            Self::Intervals(..) => 3 * family.levels,
        }
    }

    /// Fills `out` with one output after another.
    pub fn fill(
        self,
        problem: &Problem,
        model: &Predictor,
        lenient: bool,
        rows: &Local,
        out: &mut [f64],
    ) -> Result<()> {
        let scorer = LevelScorer::new(problem, model, lenient, rows.workers)?;
        let family = scorer.stack.family;
        let base = problem.base();
        let mut reader = Reader::new(&base, rows.frame, rows.workers)?;
        reader.lenient = lenient;
        let (score_cycles, gram_cycles) = rows.cycles(problem);
        let (variances, cycles) = match self {
            Self::Intervals(covariance, z) => (Some((Variances::new(problem, covariance)?, z)), gram_cycles),
            _ => (None, 0.0),
        };
        let plan = Plan { cycles: score_cycles + cycles, ..Plan::default() };
        let outputs = out.chunks_mut(rows.frame.rows.max(1)).collect();
        rows.write_rows(&reader, plan, outputs, |block, _, writer| {
            let mut predictors = scorer.finite_predictors(block)?;
            if let Self::Predictors = self {
                scorer.take_limits(block, &mut predictors)?;
                for predictor in 0..family.predictors() {
                    writer.write(block, predictor, predictors.column(predictor));
                }
                return Ok(());
            }
            let probabilities = scorer.probabilities(block, predictors)?;
            for level in 0..family.levels {
                writer.write(block, level, probabilities.values.column(level));
            }
            if let Some((variances, z)) = &variances {
                for (level, [lower, upper]) in variances.limits(block, &probabilities, *z)?.iter().enumerate() {
                    writer.write(block, family.levels + level, lower);
                    writer.write(block, 2 * family.levels + level, upper);
                }
            }
            Ok(())
        })
    }
}

/// A replaced column, and its row of the covariance, as coefficients of the base columns in each predictor.
struct Replaced {
    column: Vec<Vec<f64>>,
    /// With half of each entry in which it meets a replaced column, since those are met twice.
    covariances: Vec<Vec<f64>>,
}

/// A working covariance, laid out to give each row the covariances of its predictors.
struct Variances<'a> {
    stack: &'a Stack,
    /// For each pair of predictors `a >= b` that some level depends on, the symmetric matrix over the base columns of
    /// which their covariance is the quadratic form. It leaves the replaced columns out.
    pairs: Vec<(usize, usize, SelectedInverse)>,
    replaced: Vec<Replaced>,
}

impl<'a> Variances<'a> {
    fn new(problem: &'a Problem, covariance: &Square) -> Result<Self> {
        let stack = problem.stack()?;
        let basis = &problem.basis;
        let mut is_replaced = vec![false; covariance.size];
        for (column, _) in &basis.replaced {
            is_replaced[*column] = true;
        }
        let between = |(i, i_sign): (usize, f64), (j, j_sign): (usize, f64)| {
            if is_replaced[i] || is_replaced[j] { 0.0 } else { i_sign * j_sign * covariance.row(i)[j] }
        };
        let mut pairs = Vec::new();
        for a in 0..stack.family.predictors() {
            for b in stack.family.predictors_of(a).start..=a {
                let entry = |i: usize, j: usize| {
                    let one_way = between(stack.entry(a, i), stack.entry(b, j));
                    (one_way + between(stack.entry(a, j), stack.entry(b, i))) / 2.0
                };
                pairs.push((a, b, SelectedInverse::from_entries(stack.base.size(), stack.base.head(), entry)?));
            }
        }
        let replaced = basis.replaced.iter().map(|(column, vector)| {
            let entries = covariance.row(*column).iter().zip(&is_replaced);
            let halved: Vec<f64> = entries.map(|(&entry, &twice)| if twice { entry / 2.0 } else { entry }).collect();
            Replaced {
                column: stack.by_predictor(&vector.to_dense(covariance.size)),
                covariances: stack.by_predictor(&basis.working_to_centred(&halved)),
            }
        });
        Ok(Self { stack, pairs, replaced: replaced.collect() })
    }

    /// For each of [`Self::pairs`], each row's covariance.
    fn of_predictors(&self, block: &Block) -> Result<Vec<Vec<f64>>> {
        let base = block.problem();
        let zeros = base.basis.combination(&vec![0.0; base.design.size()]);
        let mut unused = vec![0.0; padded(block.len)];
        let mut covariances = vec![unused.clone(); self.pairs.len()];
        for ((.., matrix), covariance) in self.pairs.iter().zip(&mut covariances) {
            block.predictor_and_form(&zeros, &mut unused, &Form::new(matrix, base), covariance)?;
        }
        for replaced in &self.replaced {
            let column = products(block, &replaced.column)?;
            let partners = products(block, &replaced.covariances)?;
            for (&(a, b, _), covariance) in self.pairs.iter().zip(&mut covariances) {
                add_products(covariance, column.column(a), partners.column(b));
                add_products(covariance, column.column(b), partners.column(a));
            }
        }
        Ok(covariances)
    }

    /// The limits of each level's probability, by the delta method for its log odds, so that they stay within 0 and 1.
    fn limits(&self, block: &Block, probabilities: &Probabilities, z: f64) -> Result<Vec<[Vec<f64>; 2]>> {
        let family = self.stack.family;
        let covariances = self.of_predictors(block)?;
        let jacobian = probabilities.differentiate();
        let limits_of = |level: usize| {
            let probability = probabilities.values.column(level);
            let complement = jacobian.complement(level);
            let predictors = family.predictors_of(level);
            let gradient = |predictor| -> Vec<f64> {
                let rows = jacobian.derivative(level, predictor).into_iter().zip(probability).zip(&complement);
                rows.map(|((derivative, p), q)| derivative / (p * q)).collect()
            };
            let gradients: Vec<Vec<f64>> = predictors.clone().map(gradient).collect();
            let mut upper = vec![0.0; probability.len()];
            for (&(a, b, _), covariance) in self.pairs.iter().zip(&covariances) {
                if predictors.contains(&a) && predictors.contains(&b) {
                    let multiplicity = if a == b { 1.0 } else { 2.0 };
                    let both = gradients[a - predictors.start].iter().zip(&gradients[b - predictors.start]);
                    for ((variance, (left, right)), covariance) in upper.iter_mut().zip(both).zip(covariance) {
                        *variance += multiplicity * left * right * covariance;
                    }
                }
            }
            let mut log_odds = probability.to_vec();
            let mut lower = complement;
            ln_in_place(&mut log_odds);
            ln_in_place(&mut lower);
            add_multiple(&mut log_odds, -1.0, &lower);
            widen(&log_odds, z, &mut lower, &mut upper);
            [lower, upper].map(|limit| Link::Logit.evaluate(Curve::Probability, &limit))
        };
        Ok((0..family.levels).map(limits_of).collect())
    }
}
