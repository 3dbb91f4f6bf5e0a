//! Which outcomes each cell has. That settles which rows the effects predict perfectly.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::sharded::{NoTotals, Shard, Sharded};
use super::{Arrangement, Cells};
use crate::Result;
use crate::design::Problem;
use crate::kernel::lanes::runs;
use crate::pass::{Local, Pass};

pub const SUCCESS: u8 = 1;
pub const FAILURE: u8 = 2;

#[derive(Serialize, Deserialize)]
pub struct Outcomes(pub Arc<Arrangement>);

#[derive(Serialize, Deserialize)]
pub struct Sides {
    pub cells: Arc<Cells>,
    /// For each cell, [`SUCCESS`] and [`FAILURE`] as bits.
    pub seen: Vec<u8>,
    /// For each group: its successes, its failures, and the sum of the offset over both.
    pub totals: Vec<[f64; 3]>,
}

impl Shard for Sides {
    type Totals = NoTotals;

    fn cells(&self) -> &Cells {
        &self.cells
    }

    fn combine(parts: Vec<Self>, _: &mut NoTotals) -> Self {
        let (cells, places) = Cells::union(&parts.iter().map(Self::cells).collect::<Vec<_>>());
        let mut seen = vec![0; cells.count()];
        let mut totals = vec![[0.0; 3]; cells.groups.len()];
        for (part, places) in parts.iter().zip(places) {
            for (cell, part_seen) in places.cells.into_iter().zip(&part.seen) {
                seen[cell] |= part_seen;
            }
            for (group, part_totals) in places.groups.into_iter().zip(&part.totals) {
                totals[group] = std::array::from_fn(|k| totals[group][k] + part_totals[k]);
            }
        }
        Self { cells: Arc::new(cells), seen, totals }
    }
}

impl Pass for Outcomes {
    type Sums = Sharded<Sides, NoTotals>;

    fn run(&self, problem: &Problem, rows: &Local) -> Result<Self::Sums> {
        let zero = || Ok(Sharded::new(NoTotals));
        self.0.fold(problem, rows, 0, zero, |rows, sums| {
            let mut seen = vec![0; rows.cells.count()];
            let mut totals = vec![[0.0; 3]; rows.ends.len()];
            for (group_rows, [successes, failures, offsets]) in runs(rows.ends).zip(&mut totals) {
                for i in group_rows {
                    let success = rows.success[i];
                    let failure = rows.failure[i];
                    seen[rows.row_cells[i] as usize] |=
                        (u8::from(success > 0.0) * SUCCESS) | (u8::from(failure > 0.0) * FAILURE);
                    *successes += success;
                    *failures += failure;
                    *offsets += rows.offset.map_or(0.0, |offset| (success + failure) * offset[i]);
                }
            }
            sums.push(rows.shard, Sides { cells: rows.cells.clone(), seen, totals });
            Ok(())
        })
    }
}
