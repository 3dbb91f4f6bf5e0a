//! A stacked model's scores, summed within each cluster.

use super::margins::{Margins, Room, Stacked, response};
use crate::Result;
use crate::design::Block;
use crate::kernel::Panel;
use crate::kernel::levels::multiply_rows;
use crate::pass::Local;
use crate::pass::cluster_sums::{ClusterSums, Table};
use crate::pass::clusters::{ClusterScores, cluster_ids};

pub fn scores(pass: &ClusterScores, stacked: &Stacked, rows: &Local) -> Result<ClusterSums> {
    let coefficients = stacked.coefficients(&pass.coefficients);
    let direction = pass.direction.as_ref().map(|direction| stacked.coefficients(direction));
    pass.sum(stacked.problem, rows, |keys, plan, zero| {
        stacked.fold(rows, plan, zero, |block, margins, room, sums| {
            margins.evaluate(block, &coefficients, room)?;
            let Room { derivatives, moves, products, by_equation: [by_equation, _], .. } = room;
            let values = match &direction {
                Some(direction) => {
                    margins.product(block, direction, moves);
                    multiply_rows(derivatives.information(), moves, products);
                    &*products
                }
                None => &derivatives.scores,
            };
            margins.by_equation(values, by_equation);
            sums.add(&cluster_ids(keys, rows, block)?, keys, |table, targets| {
                add_dense(block, margins, by_equation, targets, table);
                add_others(block, margins, values, by_equation, targets, table);
                Ok(())
            })
        })
    })
}

/// Each equation's dense columns lie together, after the thresholds.
fn add_dense(block: &Block, margins: &Margins, by_equation: &Panel, targets: &[u32], table: &mut Table) {
    let stack = margins.stack;
    let stride = table.stride();
    let sources = (0..block.dense.width()).filter(|&column| stack.column(0, column).is_some());
    let columns: Vec<(&[f64], f64)> = sources.map(|j| (block.dense.raw(j), block.dense.shifts[j])).collect();
    let mut row = vec![0.0; columns.len()];
    for (i, &target) in targets.iter().enumerate() {
        for (x, (values, shift)) in row.iter_mut().zip(&columns) {
            *x = values[i] - shift;
        }
        let sums = &mut table.dense_mut()[target as usize * stride + stack.thresholds()..];
        for equation in 0..stack.equations() {
            let factor = stack.sign() * by_equation.column(equation)[i];
            for (sum, x) in sums[equation * row.len()..].iter_mut().zip(&row) {
                *sum += factor * x;
            }
        }
    }
}

/// The thresholds, the categorical and sparse columns, and the replacements.
fn add_others(
    block: &Block,
    margins: &Margins,
    values: &Panel,
    by_equation: &Panel,
    targets: &[u32],
    table: &mut Table,
) {
    let stack = margins.stack;
    for (i, &target) in targets.iter().enumerate() {
        let level = response(block)[i] as usize;
        if level < stack.thresholds() {
            table.add(target, stack.threshold(level), values.column(0)[i]);
        }
        if (1..=stack.thresholds()).contains(&level) {
            table.add(target, stack.threshold(level - 1), -values.column(1)[i]);
        }
        block.for_each_entry(i, |base_column, x| {
            for equation in 0..stack.equations() {
                let (column, sign) = stack.entry(equation, base_column);
                table.add(target, column, sign * by_equation.column(equation)[i] * x);
            }
        });
        for (column, replaced) in (stack.sources.len()..).zip(&margins.replaced) {
            let terms = (0..stack.family.margins()).map(|margin| replaced.column(margin)[i] * values.column(margin)[i]);
            table.add(target, column, terms.sum());
        }
    }
}
