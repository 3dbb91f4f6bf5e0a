//! Rank and conditioning from Gram matrices alone.
//!
//! One Gram matrix cannot tell an aliased column from a nearly aliased one, and loses digits on the second kind. So
//! each doubtful column is replaced, in the rows, by its residual on the earlier columns, and the matrix is summed
//! again. A residual that is mere rounding marks an aliased column; any other is a well-conditioned column that stays.

use super::likelihood::Likelihood;
use crate::design::Shifter;
use crate::linalg::sparse::{CANCELLED, Echelon};
use crate::linalg::{Factorization, Gram, Pivoting, Sparse, plus};
use crate::pass::newton::Cross;
use crate::pass::summary::DataSummary;
use crate::predictor::Limits;
use crate::{Error, Result};

/// A column is doubtful if less than this share of its sum of squares is left after the earlier ones: Cholesky's
/// method would lose five digits on it.
const DOUBTFUL: f64 = 1e-5;
/// Each replaced column costs about one more pass, so where there would be many, only the very doubtful are replaced.
const MANY: usize = 32;
const VERY_DOUBTFUL: f64 = 1e-8;
/// A column is aliased if its residual is this much smaller than the terms that make it up: a few hundred roundings.
const ALIASED: f64 = 1e-13;
/// The rounding in a pivot, as a share of its diagonal entry.
const PIVOT_ROUNDING: f64 = 1e-14;
/// A column plays a real part in a sum if it is at least this share of the largest term.
const REAL_PART: f64 = 1e-7;
/// Relations among dummies have small whole weights.
const MAX_WHOLE_WEIGHT: f64 = 64.0;
/// Each round gains five digits or more on every doubtful column.
const MAX_ROUNDS: usize = 12;

/// Factors a Gram matrix, and passes over the doubtful columns. `floors` and `ridge` are as in [`Pivoting`].
pub fn factor_doubtfully(likelihood: &Likelihood, gram: &Gram, floors: &[f64], ridge: &[f64]) -> Result<Factorization> {
    let factor = |tolerance| {
        let pivoting = Pivoting { dropped: &likelihood.dropped, tolerance, floors, ridge };
        Factorization::new(gram, pivoting, likelihood.runner.workers)
    };
    let factorization = factor(DOUBTFUL)?;
    // A basis needs each residual to rest on earlier columns, or on a tail in which nothing is ever replaced.
    if gram.pattern.layers > 1 && !factorization.skipped.is_empty() {
        return factor_doubtfully(likelihood, &gram.with_one_layer()?, floors, ridge);
    }
    let is_mild = |&&(column, pivot): &&(usize, f64)| pivot > VERY_DOUBTFUL * gram.get(column, column);
    // Their rounding adds up, so the more there are, the fewer can be left.
    let crowding = factorization.skipped.iter().filter(is_mild).count() as f64 / MANY as f64;
    if crowding > 1.0 { factor(DOUBTFUL.min(VERY_DOUBTFUL * crowding)) } else { Ok(factorization) }
}

/// Replaces `doubtful` columns of a weighted factorisation, and surveys the rank if that has not been done.
pub fn mend_basis(likelihood: &mut Likelihood, factorization: Factorization, mut doubtful: Vec<usize>) -> Result<()> {
    if !likelihood.rank_known {
        // The survey settles dummies without replacing them. For a few numbers, replacing now saves it a round.
        let dense = likelihood.problem.design.dense.len();
        doubtful.retain(|&column| column < dense && factorization.skipped.len() <= MANY);
    }
    replace(likelihood, &factorization, &doubtful);
    drop(factorization);
    if likelihood.rank_known { Ok(()) } else { survey(likelihood) }
}

/// The residual of a working column on the earlier ones, as a centred combination.
fn residual(likelihood: &Likelihood, factorization: &Factorization, column: usize) -> Sparse {
    let working = factorization.residual(column).to_dense(likelihood.dropped.len());
    Sparse::from_dense(&likelihood.problem.basis.working_to_centred(&working))
}

fn replace(likelihood: &mut Likelihood, factorization: &Factorization, columns: &[usize]) {
    // All the residuals are in the old basis, so they are found before any is put in.
    let residuals: Vec<Sparse> = columns.iter().map(|&column| residual(likelihood, factorization, column)).collect();
    for (&column, residual) in columns.iter().zip(residuals) {
        likelihood.problem_mut().basis.replace(column, residual);
    }
}

/// Whether some column varies so little beside its size that centring may have left only its rounding.
pub fn has_flat_column(likelihood: &Likelihood) -> bool {
    let centre = &likelihood.problem.basis.centre;
    let size = |column: usize| centre[column].abs() + likelihood.cancelled[column];
    let is_flat = |column: usize| likelihood.max_abs[column] < REAL_PART * size(column);
    (0..centre.len()).any(|column| !likelihood.dropped[column] && is_flat(column))
}

/// The lengths of the columns over the rows in use.
struct Norms<'a> {
    shifter: Shifter<'a>,
    centred: Vec<f64>,
    raw: Vec<f64>,
}

impl<'a> Norms<'a> {
    /// A raw length is taken as the centred one plus that of what was taken off.
    fn new(shifter: Shifter<'a>, gram: &Gram) -> Self {
        let centred: Vec<f64> = gram.original_diagonal().into_iter().map(f64::sqrt).collect();
        let raw_length = |column: usize| {
            let taken_off = shifter.taken_off(column).into_iter().map(|(j, x)| x.abs() * centred[j]);
            centred[column] + taken_off.fold(0.0, f64::hypot)
        };
        let raw = (0..centred.len()).map(raw_length).collect();
        Self { shifter, centred, raw }
    }

    /// The length of a centred combination that would be mere rounding of the raw data.
    fn rounding(&self, vector: &Sparse) -> f64 {
        ALIASED * self.shifter.raw(vector, 0.0).iter().map(|(column, x)| x.abs() * self.raw[column]).sum::<f64>()
    }

    /// The combination that showed `aliased` to be so, without the entries that are only noise.
    fn cleaned(&self, vector: &Sparse, aliased: usize) -> Sparse {
        let length = |(column, x): (usize, f64)| x.abs() * self.centred[column];
        let noise = CANCELLED * vector.iter().map(length).sum::<f64>() + self.rounding(vector);
        vector.iter().filter(|&(column, x)| column == aliased || length((column, x)) > noise).collect()
    }
}

/// Finds every direction that moves none of the rows in use, and drops a column for each.
pub fn survey(likelihood: &mut Likelihood) -> Result<()> {
    for _ in 0..MAX_ROUNDS {
        if survey_once(likelihood)? {
            likelihood.rank_known = true;
            return Ok(());
        }
    }
    Err(Error::Convergence)
}

/// Sums the unweighted `X'X`, since fitted weights can hide a column. Drops the columns that it shows to be aliased and
/// replaces those that stay in doubt. Returns whether none did.
fn survey_once(likelihood: &mut Likelihood) -> Result<bool> {
    let sums = likelihood.ask("rank", Cross::Unit)?;
    let problem = likelihood.problem.clone();
    let gram = sums.gram.settle(&problem);
    let mut norms = Norms::new(problem.basis.shifter(&problem.design, &Echelon::default()), &gram);
    let root_rows = (sums.rows as f64).sqrt().max(1.0);
    norms.raw = plus(&norms.raw, root_rows, &likelihood.cancelled);
    likelihood.column_rms = norms.centred.iter().map(|norm| norm / root_rows).collect();

    let squared_rounding = |vector: &Sparse| norms.rounding(vector).powi(2);
    let floors: Vec<f64> = (0..gram.size()).map(|column| squared_rounding(&problem.basis.column(column))).collect();
    let factorization = factor_doubtfully(likelihood, &gram, &floors, &[])?;

    let mut aliased = Vec::new();
    let mut doubtful = Vec::new();
    for &(column, pivot) in &factorization.skipped {
        let diagonal = gram.get(column, column);
        let vector =
            if diagonal == 0.0 { problem.basis.column(column) } else { residual(likelihood, &factorization, column) };
        if let Some(exact) = whole_combination(likelihood, &gram, &vector) {
            aliased.push((column, exact));
        } else if pivot.max(0.0) + PIVOT_ROUNDING * diagonal <= squared_rounding(&vector) {
            aliased.push((column, vector));
        } else {
            doubtful.push(column);
        }
    }
    replace(likelihood, &factorization, &doubtful);

    // What would be dropped in the order of storage. In term order it may be other columns.
    let mut preferred = likelihood.dropped.clone();
    for (column, _) in &aliased {
        preferred[*column] = true;
    }
    for (column, vector) in aliased {
        insert_null(likelihood, norms.cleaned(&vector, column), &preferred);
    }
    let replaced_may_rest_on_dropped = likelihood.dropped != preferred;
    let replaced = &mut likelihood.problem_mut().basis.replaced;
    replaced.retain(|(column, _)| !replaced_may_rest_on_dropped && !preferred[*column]);
    Ok(doubtful.is_empty())
}

/// The combination rounded to whole numbers, if it is of dummies and vanishes exactly. Counts add without rounding, so
/// nested factors need no second look at the rows.
fn whole_combination(likelihood: &Likelihood, gram: &Gram, vector: &Sparse) -> Option<Sparse> {
    let problem = &likelihood.problem;
    let is_replaced = |column: usize| problem.basis.replaced.iter().any(|(replaced, _)| *replaced == column);
    let is_dummy = |column: usize| problem.design.is_indicator(column) && !is_replaced(column);
    let whole: Sparse = vector.iter().map(|(column, x)| (column, x.round())).collect();
    let is_eligible = whole.iter().all(|(column, x)| is_dummy(column) && x.abs() < MAX_WHOLE_WEIGHT);
    (is_eligible && whole.between(&whole, |i, j| gram.get(i, j)) == 0.0).then_some(whole)
}

/// Adds a null vector and drops its last column in term order, as R does. A column that is not `preferred` must play a
/// real part in the vector to be chosen.
pub fn insert_null(likelihood: &mut Likelihood, vector: Sparse, preferred: &[bool]) {
    let Likelihood { null, dropped, max_abs, problem, .. } = likelihood;
    null.insert(vector, |vector| {
        let size = |(column, x): (usize, f64)| x.abs() * max_abs[column];
        let largest = vector.iter().map(size).fold(0.0, f64::max);
        let candidates =
            vector.iter().filter(|&(column, x)| preferred[column] || size((column, x)) >= REAL_PART * largest);
        candidates.map(|(column, _)| column).max_by_key(|&column| problem.design.precedence(column)).unwrap_or(0)
    });
    if let Some(pivot) = null.pivots().last() {
        dropped[pivot] = true;
    }
}

/// Drops the categorical and sparse columns that are, before centring, zero on every row in use.
pub fn drop_zero_columns(likelihood: &mut Likelihood, is_zero: impl Fn(&DataSummary, usize) -> bool) {
    let Likelihood { null, dropped, summary, problem, .. } = likelihood;
    let candidates = problem.design.dense.len()..dropped.len();
    let zero = candidates.filter(|&column| !dropped[column] && is_zero(summary, column));
    let (uncentred, centred): (Vec<usize>, Vec<usize>) = zero.partition(|&column| problem.basis.centre[column] == 0.0);
    for column in uncentred {
        dropped[column] = true;
        null.0.push((column, Sparse::unit(column)));
    }
    let shifter = problem.basis.shifter(&problem.design, &Echelon::default());
    for column in centred {
        dropped[column] = true;
        null.insert(shifter.centred(&Sparse::unit(column)), |_| column);
    }
}

/// Marks the null vectors that predictions must not reach into. An aliased number is simply left out of the model, but
/// a combination of levels without a coefficient must not be scored as if it were the baseline.
pub fn note_inestimable(likelihood: &Likelihood, limits: &mut Limits) {
    let design = &likelihood.problem.design;
    let categorical = likelihood.null.0.iter().filter(|(pivot, _)| design.block_of(*pivot).is_some());
    let (blamed, vectors) =
        categorical.filter_map(|(pivot, vector)| Some((design.positions[*pivot]?, vector.clone()))).unzip();
    limits.blamed = blamed;
    limits.inestimable = likelihood.directions(vectors);
}
