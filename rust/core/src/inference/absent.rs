//! Outcomes that never occur, as in a group that lacks some of the whole data's.
//!
//! In the limit such an outcome has no probability, and the fit is that of the model without it. So its coefficients
//! count neither as parameters nor in a test.

use super::wald::Restriction;
use crate::design::{Design, Stack};
use crate::family::levels::Kind;
use crate::linalg::Sparse;

/// The rank of the model of only those levels whose `totals` are positive, given that of the whole `design`.
pub fn rank_without_absent(design: &Design, totals: &[f64], rank: usize) -> usize {
    let Some(stack) = design.stack.as_ref().filter(|_| totals.contains(&0.0)) else { return rank };
    match stack.family.kind {
        // Every equation has the same rank.
        Kind::Multinomial => {
            let present = totals.iter().filter(|&&total| total > 0.0).count();
            rank / stack.equations() * present.saturating_sub(1)
        }
        // The threshold of an inner level is aliased already. See `Design::tied`.
        Kind::Ordinal => rank - [totals[0], totals[totals.len() - 1]].iter().filter(|&&total| total == 0.0).count(),
    }
}

/// A hypothesis about a multinomial model, as it bears on the levels whose `totals` are positive. If the baseline is
/// absent, the first level that occurs takes its place, for coefficients that are tested in that level too.
pub fn test_without_absent(design: &Design, totals: &[f64], restrictions: Vec<Restriction>) -> Vec<Restriction> {
    let is_affected = |stack: &&Stack| stack.family.kind == Kind::Multinomial && totals.contains(&0.0);
    let Some(stack) = design.stack.as_deref().filter(is_affected) else { return restrictions };
    let baseline = totals.iter().position(|&total| total > 0.0).unwrap_or(0);
    let mut kept = Vec::new();
    for (column, raw) in &restrictions {
        // Equation `j` compares level `j + 1` with level zero.
        let level = stack.in_predictors(&Sparse::unit(*column))[0].0 + 1;
        if totals[level] == 0.0 || level == baseline {
            continue;
        }
        let counterpart = baseline.checked_sub(1).and_then(|equation| stack.column(equation, stack.sources[*column]));
        let mut raw = raw.clone();
        if let Some((_, of_baseline)) = restrictions.iter().find(|(other, _)| Some(*other) == counterpart) {
            raw.subtract(1.0, of_baseline);
        }
        kept.push((*column, raw));
    }
    kept
}
