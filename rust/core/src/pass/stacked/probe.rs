//! The passes that look for separation in a stacked design. They treat each margin as a binary pass treats a row.

use super::directions::PredictorDirections;
use super::margins::{Stacked, response};
use crate::Result;
use crate::kernel::inspect::range;
use crate::pass::probe::{Extent, Probe, Probed, Project, Projected};
use crate::pass::{Local, Plan};

pub fn probe(pass: &Probe, stacked: &Stacked, rows: &Local) -> Result<Probed> {
    let coefficients = stacked.coefficients(&pass.coefficients);
    let step = stacked.coefficients(&pass.step);
    let count = stacked.stack.family.margins();
    let certain = stacked.problem.link.certain_margin(true);
    let zero = || Ok(Probed { moves: Extent::EMPTY, margins: Extent::EMPTY, perfect: false });
    stacked.fold(rows, Plan::default(), zero, |block, margins, room, sums| {
        margins.product(block, &step, &mut room.moves);
        margins.fill_unused(0.0, &mut room.moves);
        // The scores are needed only where they could excuse a new extreme.
        let is_within = |margin: usize| {
            let (low, high) = range(&room.moves.column(margin)[..block.len]);
            high.max(-low) <= sums.moves.max_abs()
        };
        if !pass.margin && (0..count).all(is_within) {
            return Ok(());
        }
        margins.evaluate(block, &coefficients, room)?;
        for margin in 0..count {
            let moves = room.moves.column(margin).iter().zip(room.derivatives.scores.column(margin));
            for (&moved, _) in moves.filter(|(_, score)| **score != 0.0) {
                sums.moves.include(moved);
            }
        }
        if pass.margin {
            margins.product(block, &coefficients, &mut room.products);
            for margin in 0..count {
                let values = room.margins.column(margin)[..block.len].iter().zip(room.products.column(margin));
                for (&with_offset, &without) in values.filter(|(value, _)| value.is_finite()) {
                    sums.margins.include(without);
                    sums.perfect |= with_offset >= certain;
                }
            }
        }
        Ok(())
    })
}

/// [`Projected::kept`] counts rows, and [`Projected::unmoved`] margins.
pub fn project(Project(directions): &Project, stacked: &Stacked, rows: &Local) -> Result<Projected> {
    let family = stacked.stack.family;
    let dimensions = directions.vectors.len();
    let directions = PredictorDirections::new(stacked.stack, directions);
    let plan = Plan { sums: 20 * dimensions * dimensions, ..Plan::default() };
    let zero = || Ok(Projected::new(dimensions));
    stacked.fold(rows, plan, zero, |block, margins, _, sums| {
        sums.kept += margins.rows_in_use(block);
        sums.unmoved += margins.excluded.len();
        if margins.excluded.is_empty() {
            return Ok(());
        }
        let excluded_in = |i: usize| {
            let first = margins.excluded.partition_point(|&(row, _)| row < i);
            margins.excluded[first..].iter().take_while(move |&&(row, _)| row == i).map(|&(_, margin)| margin)
        };
        for (i, products) in directions.moved_rows(block, |i| excluded_in(i).next().is_some()) {
            for difference in excluded_in(i).filter_map(|margin| family.margin(response(block)[i] as usize, margin)) {
                let projection = directions.project(&products, difference);
                if !projection.is_empty() {
                    sums.unmoved -= 1;
                    sums.insert(projection.normalised(), rows.workers)?;
                }
            }
        }
        Ok(())
    })
}
