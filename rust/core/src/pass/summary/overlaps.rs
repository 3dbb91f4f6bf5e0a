//! Which neighbouring columns of a sparse matrix never share a row, as the dummies of one factor do not.

use std::ops::Range;

use crate::Result;
use crate::design::Problem;
use crate::pass::{Local, Pass, Plan};
use crate::workers::Merge;

/// It is run only on samples, which are in memory, so it need not travel in a request.
pub struct Overlaps;

/// For each sparse column, the first of the columns up to it that share no row with it.
pub struct Disjoint(Vec<u32>);

impl Disjoint {
    /// Cuts the columns into runs, in each of which no row has two entries.
    pub fn runs(&self) -> Vec<Range<usize>> {
        let mut runs: Vec<Range<usize>> = Vec::new();
        for (column, &first) in self.0.iter().enumerate() {
            match runs.last_mut() {
                Some(run) if first as usize <= run.start => run.end += 1,
                _ => runs.push(column..column + 1),
            }
        }
        runs
    }
}

impl Merge for Disjoint {
    fn merge(&mut self, other: Self) {
        for (first, other) in self.0.iter_mut().zip(other.0) {
            *first = other.max(*first);
        }
    }
}

impl Pass for Overlaps {
    type Sums = Disjoint;

    fn run(&self, problem: &Problem, rows: &Local) -> Result<Disjoint> {
        let zero = || Ok(Disjoint(vec![0; problem.design.sparse]));
        rows.fold(problem, Plan::default(), zero, |block, _, Disjoint(firsts)| {
            for (columns, _) in block.sparse.rows() {
                for pair in columns.windows(2) {
                    let first = &mut firsts[pair[1] as usize];
                    *first = (pair[0] + 1).max(*first);
                }
            }
            Ok(())
        })
    }
}
