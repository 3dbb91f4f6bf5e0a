//! Which blocks of cells are nested in others, as towns are in regions, and an interaction is in its factors.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::design::Problem;
use crate::pass::{Local, Pass, Plan};
use crate::workers::Merge;

#[derive(Serialize, Deserialize)]
pub struct NestedCells {
    /// The indices of an outer block, and of an inner one that may be nested in it.
    pub pairs: Vec<(usize, usize)>,
}

/// For each pair, the outer column of each inner column that occurs. None once an inner column has had two.
#[derive(Serialize, Deserialize)]
pub struct Parents(pub Vec<Option<HashMap<u32, u32>>>);

/// Notes pairs of an inner and an outer column.
fn extend(parents: &mut Option<HashMap<u32, u32>>, mut seen: impl Iterator<Item = (u32, u32)>) {
    if let Some(known) = parents
        && !seen.all(|(inner, outer)| *known.entry(inner).or_insert(outer) == outer)
    {
        *parents = None;
    }
}

impl Merge for Parents {
    fn merge(&mut self, other: Self) {
        for (parents, more) in self.0.iter_mut().zip(other.0) {
            match more {
                Some(more) => extend(parents, more.into_iter()),
                None => *parents = None,
            }
        }
    }
}

impl Pass for NestedCells {
    type Sums = Parents;

    fn run(&self, problem: &Problem, rows: &Local) -> Result<Parents> {
        let plan = Plan { sums: problem.design.size(), ..Plan::default() };
        let zero = || Ok(Parents(vec![Some(HashMap::default()); self.pairs.len()]));
        rows.fold(problem, plan, zero, |block, _, sums| {
            let columns = |k: usize| block.cells[k].columns.iter().copied();
            for (&(outer, inner), parents) in self.pairs.iter().zip(&mut sums.0) {
                extend(parents, columns(inner).zip(columns(outer)));
            }
            Ok(())
        })
    }
}
