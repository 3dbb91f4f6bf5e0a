//! The passes that fit a stacked design.

use super::gram::StackedGram;
use super::margins::{Room, Stacked};
use crate::kernel::dense::add_multiple;
use crate::kernel::gram::Precision;
use crate::kernel::levels::{RowMatrices, multiply_rows};
use crate::pass::newton::{Cross, CrossSums, Newton, NewtonSums};
use crate::pass::remainder::{Remainder, RemainderSums};
use crate::pass::summary::{DataSummary, level_keys};
use crate::pass::{Local, Plan};
use crate::workers::Merge;
use crate::{Error, Result};

/// Some sums, beside a matrix that is yet to be assembled.
struct WithGram<T> {
    sums: T,
    gram: Option<StackedGram>,
}

impl<T: Merge> Merge for WithGram<T> {
    fn merge(&mut self, other: Self) {
        self.sums.merge(other.sums);
        self.gram.merge(other.gram);
    }
}

/// The information is always the observed one.
pub fn newton(pass: &Newton, stacked: &Stacked, rows: &Local) -> Result<NewtonSums> {
    if pass.penalty.is_some() {
        return Err(Error::malformed("Firth's penalty is for two outcomes"));
    }
    let coefficients = stacked.coefficients(&pass.coefficients);
    let precision = pass.hessian.precision();
    let zero = || {
        let sums = NewtonSums {
            score: vec![0.0; stacked.sums_len()],
            summary: pass.summary.then(|| DataSummary::zero(&stacked.base)),
            ..NewtonSums::default()
        };
        Ok(WithGram { sums, gram: precision.map(|precision| StackedGram::zeros(stacked, precision)).transpose()? })
    };
    let keys = if pass.summary { level_keys(&stacked.base) } else { Vec::new() };
    let plan = Plan { gram: precision.is_some(), summary: pass.summary, ..Plan::default() };
    let WithGram { sums, gram } = stacked.fold(rows, plan, zero, |block, margins, room, WithGram { sums, gram }| {
        if let Some(summary) = &mut sums.summary {
            summary.add(block, &keys, room.moves.column_mut(0));
        }
        let totals = margins.evaluate(block, &coefficients, room)?;
        sums.log_likelihood += totals.log_likelihood;
        sums.weight += totals.weight;
        let Room { derivatives, products, by_equation, .. } = room;
        margins.add_transposed_product(block, &derivatives.scores, products, &mut sums.score);
        match gram {
            Some(gram) => gram.add(block, margins, derivatives.information(), products, by_equation),
            None => Ok(()),
        }
    })?;
    Ok(NewtonSums {
        information: gram.map(|gram| gram.assemble(stacked)).transpose()?,
        summary: sums.summary.map(|summary| summary.stacked(stacked.stack)),
        ..sums
    })
}

/// A matrix, and the rows that have a margin in use.
struct Counted {
    gram: StackedGram,
    rows: usize,
}

impl Merge for Counted {
    fn merge(&mut self, other: Self) {
        self.gram.merge(other.gram);
        self.rows += other.rows;
    }
}

/// [`Cross::Unit`] gives each margin in use the weight one. [`Cross::Scores`] squares each row's score.
pub fn cross(pass: &Cross, stacked: &Stacked, rows: &Local) -> Result<CrossSums> {
    let scores = match pass {
        Cross::Unit => None,
        Cross::Scores { coefficients, unit, leverage: None } => Some((stacked.coefficients(coefficients), *unit)),
        _ => return Err(Error::malformed("leverages and plain cross-products are for two outcomes")),
    };
    let count = stacked.stack.family.margins();
    let zero = || Ok(Counted { gram: StackedGram::zeros(stacked, Precision::Exact)?, rows: 0 });
    let sums = stacked.fold(rows, Plan { gram: true, ..Plan::default() }, zero, |block, margins, room, sums| {
        sums.rows += margins.rows_in_use(block);
        let mut factors = vec![0.0; margins.levels.len()];
        if let Some((coefficients, unit)) = &scores {
            margins.evaluate(block, coefficients, room)?;
            // With frequency weight `f`, the row's score is `f s` and it must add `f s s'`: its square over `f`.
            for (factor, frequency) in factors[..block.len].iter_mut().zip(block.frequencies()) {
                *factor = frequency.recip();
            }
            for margin in 0..count {
                room.margins.column_mut(margin).fill(0.0);
                room.moves.column_mut(margin).fill(0.0);
                add_multiple(room.moves.column_mut(margin), unit.recip(), room.derivatives.scores.column(margin));
            }
        } else {
            for margin in 0..count {
                room.margins.column_mut(margin).fill(0.0);
                room.margins.column_mut(margin)[..block.len].fill(1.0);
                room.moves.column_mut(margin).fill(0.0);
            }
            margins.fill_unused(0.0, &mut room.margins);
        }
        let matrices = RowMatrices { diagonal: &room.margins, vector: &room.moves, factors: &factors };
        sums.gram.add(block, margins, matrices, &mut room.products, &mut room.by_equation)
    })?;
    Ok(CrossSums { gram: sums.gram.assemble(stacked)?, rows: sums.rows })
}

pub fn remainder(pass: &Remainder, stacked: &Stacked, rows: &Local) -> Result<RemainderSums> {
    let coefficients = stacked.coefficients(&pass.coefficients);
    let step = stacked.coefficients(&pass.step);
    let count = stacked.stack.family.margins();
    let zero = || Ok(RemainderSums { gradient: vec![0.0; stacked.sums_len()], weight: 0.0 });
    stacked.fold(rows, Plan::default(), zero, |block, margins, room, sums| {
        sums.weight += margins.evaluate(block, &coefficients, room)?.weight;
        let Room { margins: values, derivatives, moves, products: missed, .. } = room;
        margins.product(block, &step, moves);
        multiply_rows(derivatives.information(), moves, missed);
        for margin in 0..count {
            add_multiple(missed.column_mut(margin), -1.0, derivatives.scores.column(margin));
            add_multiple(values.column_mut(margin), 1.0, moves.column(margin));
        }
        derivatives.evaluate(block.problem().link, super::margins::weights(block), values);
        for margin in 0..count {
            add_multiple(missed.column_mut(margin), 1.0, derivatives.scores.column(margin));
        }
        margins.add_transposed_product(block, missed, moves, &mut sums.gradient);
        Ok(())
    })
}
