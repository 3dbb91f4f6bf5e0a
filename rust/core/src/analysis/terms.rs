//! The hypothesis that some terms can be left out of a model.

use crate::estimate::Estimate;
use crate::inference::absent::test_without_absent;
use crate::inference::wald::Restriction;
use crate::linalg::Sparse;
use crate::linalg::sparse::{CANCELLED, Echelon, largest};

/// What leaving out these `columns` would restrict.
///
/// That is less than their coefficients being zero if other columns are aliased with them, since those would take
/// their place: beside a dummy for each person, leaving out sex changes nothing. There is then one restriction for each
/// direction that no other column supplies.
pub fn restrictions(estimate: &Estimate, columns: &[usize]) -> Vec<Restriction> {
    let problem = &estimate.problem;
    let mut is_tested = vec![false; problem.design.size()];
    for &column in columns {
        is_tested[column] = true;
    }
    let others: Vec<&Sparse> =
        estimate.aliased.0.iter().filter(|(pivot, _)| !is_tested[*pivot]).map(|(_, vector)| vector).collect();
    for pivot in estimate.aliased.pivots() {
        is_tested[pivot] = false;
    }
    let shifter = problem.basis.shifter(&problem.design, &Echelon::default());
    let mut supplied = Echelon::default();
    for vector in others {
        let within = shifter.raw(vector, CANCELLED).iter().filter(|&(column, _)| is_tested[column]).collect();
        supplied.insert(within, |vector| largest(vector, |_, x| x.abs()));
    }
    for pivot in supplied.pivots() {
        is_tested[pivot] = false;
    }
    // Each supplied vector is one at its own pivot and zero at the others, so this is orthogonal to them all.
    let restriction = |column: usize| {
        let corrections = supplied.0.iter().map(|(pivot, vector)| (*pivot, -vector.get(column)));
        (column, corrections.chain([(column, 1.0)]).collect())
    };
    let restrictions = columns.iter().copied().filter(|&column| is_tested[column]).map(restriction).collect();
    test_without_absent(&problem.design, &estimate.statistics.levels, restrictions)
}
