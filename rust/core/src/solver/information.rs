//! The exact information as a curvature: its factorisation, and the repairs that a doubtful one needs.

use super::evaluation::ExactInformation;
use super::likelihood::Likelihood;
use super::objective::{Conditioning, Curvature, ExactCurvature, Point};
use super::rank;
use crate::Result;
use crate::linalg::{Factorization, Gram, Pivoting, Sparse};

/// Each change of basis gains about five digits, so three at one point leave nothing to gain.
const MAX_REBASINGS: usize = 3;
/// A diagonal entry below this has underflowed, and no change of basis brings it back.
const VANISHED: f64 = 1e-250;
/// Rounding in a replaced column acts like a small change in the data, which can outweigh rows with this little weight.
const FRAGILE: f64 = 1e-11;
/// The ridge on a singular information: a share of each diagonal entry, and a weight for columns that have none left.
const RIDGE_SHARE: f64 = 1e-9;
const RIDGE_WEIGHT: f64 = 1e-30;

/// The factorisation of an [`ExactInformation`].
pub struct FactoredInformation {
    pub factorization: Factorization,
    pub weighted_columns: Option<Vec<f64>>,
    conditioning: Conditioning,
}

impl Curvature for FactoredInformation {
    fn solve(&self, right: &[f64]) -> Result<Vec<f64>> {
        Ok(self.factorization.solve(right))
    }
}

impl ExactCurvature for FactoredInformation {
    fn conditioning(&self) -> Conditioning {
        self.conditioning
    }
}

impl FactoredInformation {
    /// Factors the information in the basis that it has. A column with no pivot left is passed over.
    pub fn as_it_is(likelihood: &Likelihood, information: ExactInformation, pivoting: Pivoting) -> Result<Self> {
        let factorization = Factorization::new(information.gram(), pivoting, likelihood.runner.workers)?;
        let conditioning = if factorization.skipped.is_empty() { Conditioning::Sound } else { Conditioning::Singular };
        Ok(Self { factorization, weighted_columns: information.weighted_columns, conditioning })
    }

    /// The same, but no column is passed over unless it is `fixed`: a singular information gets a ridge. Under a
    /// constraint, the direction that has no weight may be the very one that frees the other coefficients.
    pub fn in_every_column(likelihood: &Likelihood, information: ExactInformation, fixed: &[bool]) -> Result<Self> {
        let gram = information.gram();
        let mut factorization = Factorization::new(gram, Pivoting::new(fixed, RIDGE_SHARE), likelihood.runner.workers)?;
        let mut conditioning = Conditioning::Sound;
        if !factorization.skipped.is_empty() {
            factorization = factor_with_ridge(likelihood, gram, fixed, &[])?;
            conditioning = Conditioning::Singular;
        }
        Ok(Self { factorization, weighted_columns: information.weighted_columns, conditioning })
    }
}

/// The result of [`condition`].
pub struct Conditioned {
    pub point: Point,
    pub information: FactoredInformation,
    pub rebased: bool,
}

/// Factors the information at a point. Where it is doubtful, mends the basis or drops aliased columns, and has
/// `evaluate` sum it again. `damping` gives what is added to the diagonal, and may be empty.
pub fn condition(
    likelihood: &mut Likelihood,
    (mut point, mut information): (Point, ExactInformation),
    damping: impl Fn(&Likelihood, &Point, &Gram) -> Vec<f64>,
    evaluate: impl Fn(&Likelihood, Vec<f64>) -> Result<(Point, ExactInformation)>,
) -> Result<Conditioned> {
    let mut rebasings = 0;
    loop {
        let gram = information.gram();
        let ridge = damping(likelihood, &point, gram);
        let mut factorization = rank::factor_doubtfully(likelihood, gram, &[], &ridge)?;

        let doubtful = factorization.skipped.iter().map(|&(column, _)| column);
        let mendable: Vec<usize> = doubtful.filter(|&column| gram.get(column, column) > VANISHED).collect();
        let may_mend = !likelihood.rank_known || rebasings < MAX_REBASINGS && !mendable.is_empty();
        let conditioning = if factorization.skipped.is_empty() {
            conditioning_of(likelihood, gram, &ridge)
        } else if may_mend {
            let centred = likelihood.problem.basis.working_to_centred(&point.coefficients);
            rank::mend_basis(likelihood, factorization, mendable)?;
            drop(information);
            (point, information) = evaluate(likelihood, likelihood.working_from_centred(centred))?;
            rebasings += 1;
            continue;
        } else {
            // The columns are independent, so it is the weights that have vanished.
            factorization = factor_with_ridge(likelihood, gram, &likelihood.dropped, &ridge)?;
            Conditioning::Singular
        };
        let information =
            FactoredInformation { factorization, weighted_columns: information.weighted_columns, conditioning };
        return Ok(Conditioned { point, information, rebased: rebasings > 0 });
    }
}

fn conditioning_of(likelihood: &Likelihood, gram: &Gram, damping: &[f64]) -> Conditioning {
    if damping.iter().any(|&added| added > 0.0) {
        Conditioning::Damped
    } else if is_fragile(likelihood, gram) {
        Conditioning::Fragile
    } else {
        Conditioning::Sound
    }
}

/// Whether some replaced column is, under these weights, tiny beside the terms that make it up.
fn is_fragile(likelihood: &Likelihood, gram: &Gram) -> bool {
    let replaced = &likelihood.problem.basis.replaced;
    if replaced.is_empty() {
        return false;
    }
    let diagonal = gram.original_diagonal();
    let terms = |vector: &Sparse| vector.iter().map(|(column, x)| x.abs() * diagonal[column].sqrt()).sum::<f64>();
    replaced.iter().any(|(column, vector)| gram.get(*column, *column) < FRAGILE * terms(vector).powi(2))
}

fn factor_with_ridge(likelihood: &Likelihood, gram: &Gram, fixed: &[bool], damping: &[f64]) -> Result<Factorization> {
    let weight = RIDGE_WEIGHT * likelihood.summary.least_weight;
    let ridge_of = |column: usize| {
        let undamped = RIDGE_SHARE * gram.get(column, column) + weight * likelihood.max_abs[column].powi(2);
        undamped + damping.get(column).unwrap_or(&0.0)
    };
    let ridge: Vec<f64> = (0..gram.size()).map(ridge_of).collect();
    let pivoting = Pivoting { ridge: &ridge, ..Pivoting::new(fixed, 0.0) };
    Factorization::new(gram, pivoting, likelihood.runner.workers)
}
