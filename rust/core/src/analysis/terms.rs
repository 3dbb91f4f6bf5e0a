//! The hypothesis that some terms can be left out of a model.

use crate::Result;
use crate::estimate::Estimate;
use crate::inference::absent::test_without_absent;
use crate::inference::wald::{Restriction, each_zero};
use crate::linalg::Sparse;
use crate::linalg::sparse::{CANCELLED, Echelon, largest};
use crate::workers::Workers;

/// The Wald chi-square for leaving out these `columns`, and its degrees of freedom.
///
/// An infinite coefficient makes it NaN even if an aliased column would take its place. Whether one would can depend on
/// the separated rows' numbers, which a saved model does not hold.
pub fn wald(estimate: &Estimate, columns: &[usize], workers: &Workers) -> Result<(f64, usize)> {
    let restrictions = restrictions(estimate, columns);
    let zeros = each_zero(columns.iter().copied());
    let zeros = test_without_absent(&estimate.problem.design, &estimate.statistics.levels, zeros);
    let chi_square =
        if estimate.involves_infinite(&zeros) { f64::NAN } else { estimate.wald(&restrictions, workers)? };
    Ok((chi_square, restrictions.len()))
}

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
