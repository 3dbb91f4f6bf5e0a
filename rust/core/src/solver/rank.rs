//! Rank and conditioning from Gram matrices alone.
//!
//! One Gram matrix cannot tell an aliased column from a nearly aliased one, and loses digits on the second kind. So each
//! doubtful column is replaced, in the rows, by its residual on the earlier columns, and the matrix is summed again. A
//! residual that is mere rounding marks an aliased column; any other is a well-conditioned column that stays.

use super::fitting::Fitting;
use super::step::Point;
use crate::design::Shifter;
use crate::linalg::sparse::{CANCELLED, Echelon};
use crate::linalg::{Factorization, Gram, Pivoting, Sparse};
use crate::model::Limits;
use crate::pass::newton::Cross;
use crate::{Error, Result};

/// A column is doubtful if less than this share of its sum of squares is left after the earlier ones.
const DOUBTFUL: f64 = 1e-5;
/// Each replaced column costs about one more pass, so where there would be many, only the worst are replaced.
const MANY: usize = 32;
const VERY_DOUBTFUL: f64 = 1e-8;
/// A column is aliased if its residual is this much smaller than the terms that make it up.
const ALIASED: f64 = 1e-13;
/// Rounding in a replaced column acts like a small change in the data, which can outweigh rows with this little weight.
const FRAGILE: f64 = 1e-11;
const MAX_ROUNDS: usize = 12;

#[derive(Clone, Copy, PartialEq)]
pub enum Health {
    Sound,
    /// Sound, unless some rows are separated.
    Fragile,
    /// Some coefficients are held back, less so at each step. The factor gives a safe step, but no covariance.
    Braked,
    /// The same, but by a ridge that stands in for weights that have vanished.
    Damped,
}

fn factor(fit: &Fitting, gram: &Gram, floors: &[f64], ridge: &[f64]) -> Result<Factorization> {
    let attempt = |tolerance| {
        Factorization::new(gram, Pivoting { dropped: &fit.dropped, tolerance, floors, ridge }, fit.runner.workers)
    };
    let factor = attempt(DOUBTFUL)?;
    let mild = factor.skipped.iter().filter(|&&(column, pivot)| pivot > VERY_DOUBTFUL * gram.get(column, column));
    // Their rounding adds up, so the more there are, the fewer can be left.
    let crowding = mild.count() as f64 / MANY as f64;
    if crowding > 1.0 { attempt(DOUBTFUL.min(VERY_DOUBTFUL * crowding)) } else { Ok(factor) }
}

/// The residual of a working column, as a centred combination.
fn residual(fit: &Fitting, factor: &Factorization, column: usize) -> Sparse {
    let basis = &fit.problem.basis;
    Sparse::from_dense(&basis.working_to_centred(&factor.residual(column).to_dense(fit.dropped.len())))
}

fn replace(fit: &mut Fitting, factor: &Factorization, columns: impl Iterator<Item = usize>) {
    let residuals: Vec<_> = columns.map(|column| (column, residual(fit, factor, column))).collect();
    residuals.into_iter().for_each(|(column, vector)| fit.problem_mut().basis.replace(column, vector));
}

/// Whether some column varies so little beside its size that centring may have left only its rounding.
pub fn has_flat_column(fit: &Fitting) -> bool {
    let flat =
        |column: usize| !fit.dropped[column] && fit.max_abs(column) < 1e-7 * fit.problem.basis.centre[column].abs();
    (0..fit.dropped.len()).any(flat)
}

/// Factors the information at a point, taking it from there. If it is doubtful and `may_rebase`, mends the basis
/// instead and returns nothing: the point then has new coefficients and must be evaluated again.
pub fn condition(
    fit: &mut Fitting,
    at: &mut Point,
    loosened: usize,
    may_rebase: bool,
) -> Result<Option<(Factorization, Health)>> {
    let gram = at.information.take().ok_or(Error::Convergence)?;
    let dense = fit.problem.design.dense.len();
    let brake = |column: usize| fit.braked(column, at, gram.get(column, column), loosened) - gram.get(column, column);
    let mut ridge: Vec<f64> = (0..gram.size).map(|column| brake(column).max(0.0)).collect();
    let plain = factor(fit, &gram, &[], &ridge)?;
    if plain.skipped.is_empty() {
        let braked = ridge.iter().any(|&x| x > 0.0);
        let health = if is_fragile(fit, &gram) { Health::Fragile } else { Health::Sound };
        return Ok(Some((plain, if braked { Health::Braked } else { health })));
    }
    let mendable: Vec<usize> =
        plain.skipped.iter().map(|entry| entry.0).filter(|&column| gram.get(column, column) > 1e-250).collect();
    if !fit.rank_known || may_rebase && !mendable.is_empty() {
        let (centred, surveyed) = (fit.problem.basis.working_to_centred(&at.coefficients), fit.rank_known);
        replace(
            fit,
            &plain,
            mendable.into_iter().filter(|&column| surveyed || column < dense && plain.skipped.len() <= MANY),
        );
        if !surveyed {
            survey(fit)?;
        }
        at.coefficients = fit.working_from_centred(centred);
        return Ok(None);
    }
    // The columns are independent, so it is the weights that have vanished.
    let least = 1e-30 * fit.summary.least_weight;
    ridge
        .iter_mut()
        .enumerate()
        .for_each(|(column, x)| *x += 1e-9 * gram.get(column, column) + least * fit.max_abs(column).powi(2));
    Factorization::new(&gram, Pivoting { ridge: &ridge, ..Pivoting::new(&fit.dropped, 0.0) }, fit.runner.workers)
        .map(|factor| Some((factor, Health::Damped)))
}

fn is_fragile(fit: &Fitting, gram: &Gram) -> bool {
    let replaced = &fit.problem.basis.replaced;
    let diagonal = if replaced.is_empty() { Vec::new() } else { gram.original_diagonal() };
    let terms = |vector: &Sparse| vector.iter().map(|(column, x)| x.abs() * diagonal[column].sqrt()).sum::<f64>();
    replaced.iter().any(|(column, vector)| gram.get(*column, *column) < FRAGILE * terms(vector).powi(2))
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
        let raw = |column| {
            centred[column] + shifter.taken_off(column).iter().map(|&(j, x)| x.abs() * centred[j]).fold(0.0, f64::hypot)
        };
        Self { raw: (0..centred.len()).map(raw).collect(), shifter, centred }
    }

    /// The length of a centred combination that would be mere rounding of the raw data.
    fn rounding(&self, vector: &Sparse) -> f64 {
        ALIASED * self.shifter.raw(vector, 0.0).iter().map(|(column, x)| x.abs() * self.raw[column]).sum::<f64>()
    }

    /// The combination that showed `column` to be aliased, without the entries that are only noise.
    fn cleaned(&self, vector: &Sparse, column: usize) -> Sparse {
        let part = |(j, x): (usize, f64)| x.abs() * self.centred[j];
        let noise = CANCELLED * vector.iter().map(part).sum::<f64>() + self.rounding(vector);
        vector.iter().filter(|&entry| entry.0 == column || part(entry) > noise).collect()
    }
}

/// Finds every direction that moves none of the rows in use, and drops a column for each.
pub fn survey(fit: &mut Fitting) -> Result<()> {
    for _ in 0..MAX_ROUNDS {
        let sums = fit.ask("rank", Cross::Unit)?;
        let (gram, root) = (sums.gram.settle(&fit.problem), (sums.rows as f64).sqrt());
        let (design, basis) = (fit.problem.design.clone(), fit.problem.basis.clone());
        let norms = Norms::new(basis.shifter(&design, &Echelon::default()), &gram);
        fit.scales = norms.centred.iter().map(|norm| norm / root.max(1.0)).collect();
        let limit = |vector: &Sparse| norms.rounding(vector).powi(2);
        let floors: Vec<f64> = (0..gram.size).map(|column| limit(&basis.column(column))).collect();
        let factor = factor(fit, &gram, &floors, &[])?;

        let (mut found, mut doubtful) = (Vec::new(), Vec::new());
        for &(column, pivot) in &factor.skipped {
            let vector =
                if gram.get(column, column) == 0.0 { basis.column(column) } else { residual(fit, &factor, column) };
            match whole_combination(fit, &gram, &vector) {
                Some(exact) => found.push((column, exact)),
                None if pivot.max(0.0) + 1e-14 * gram.get(column, column) <= limit(&vector) => {
                    found.push((column, vector))
                }
                None => doubtful.push(column),
            }
        }
        replace(fit, &factor, doubtful.iter().copied());
        let natural: Vec<bool> =
            (0..gram.size).map(|column| fit.dropped[column] || found.iter().any(|entry| entry.0 == column)).collect();
        found.into_iter().for_each(|(column, vector)| insert_null(fit, norms.cleaned(&vector, column), &natural));
        if fit.dropped != natural {
            // The replacements may rest on columns that are now dropped.
            fit.problem_mut().basis.replaced.clear();
        }
        fit.problem_mut().basis.replaced.retain(|entry| !natural[entry.0]);
        if doubtful.is_empty() {
            fit.rank_known = true;
            return Ok(());
        }
    }
    Err(Error::Convergence)
}

/// The combination rounded to whole numbers, if it is of dummies and vanishes exactly. Counts add without rounding, so
/// nested factors need no second look at the rows.
fn whole_combination(fit: &Fitting, gram: &Gram, vector: &Sparse) -> Option<Sparse> {
    let plain = |column| {
        fit.problem.design.is_indicator(column) && fit.problem.basis.replaced.iter().all(|entry| entry.0 != column)
    };
    let whole: Sparse = vector.iter().map(|(column, x)| (column, x.round())).collect();
    let eligible = whole.iter().all(|(column, x)| plain(column) && x.abs() < 64.0);
    let square =
        || whole.iter().map(|(i, a)| whole.iter().map(|(j, b)| a * b * gram.get(i, j)).sum::<f64>()).sum::<f64>();
    (eligible && square() == 0.0).then_some(whole)
}

/// Adds a null vector and drops its last column in term order, as R does. A column that is not `natural` must play
/// a real part in the vector to be chosen.
pub fn insert_null(fit: &mut Fitting, vector: Sparse, natural: &[bool]) {
    let mut null = std::mem::take(&mut fit.null);
    null.insert(vector, |vector| {
        let part = |(column, x): (usize, f64)| x.abs() * fit.max_abs(column);
        let most = vector.iter().map(part).fold(0.0, f64::max);
        let candidates = vector.iter().filter(|&entry| natural[entry.0] || part(entry) >= 1e-7 * most);
        candidates.map(|entry| entry.0).max_by_key(|&column| fit.problem.design.positions[column]).unwrap_or(0)
    });
    null.pivots().last().into_iter().for_each(|pivot| fit.dropped[pivot] = true);
    fit.null = null;
}

/// Drops the cell and sparse columns that are, before centring, zero on every row in use.
pub fn drop_zero_columns(fit: &mut Fitting, is_zero: impl Fn(&Fitting, usize) -> bool) {
    let problem = fit.problem.clone();
    let zero =
        (problem.design.dense.len()..fit.dropped.len()).filter(|&column| !fit.dropped[column] && is_zero(fit, column));
    let (plain, centred): (Vec<usize>, _) = zero.partition(|&column| problem.basis.centre[column] == 0.0);
    plain.iter().chain(&centred).for_each(|&column| fit.dropped[column] = true);
    fit.null.0.extend(plain.into_iter().map(|column| (column, Sparse::unit(column))));
    for column in centred {
        let vector = problem.basis.shifter(&problem.design, &Echelon::default()).centred(&Sparse::unit(column));
        fit.null.insert(vector, |_| column);
    }
}

/// Marks the null vectors that predictions must not reach into. An aliased number is simply left out of the model, but a
/// cell without a coefficient must not be scored as if it were the baseline.
pub fn note_inestimable(fit: &Fitting, limits: &mut Limits) {
    let design = &fit.problem.design;
    let cells = fit.null.0.iter().filter(|(pivot, _)| design.block_of(*pivot).is_some());
    let (blamed, vectors) =
        cells.filter_map(|(pivot, vector)| Some((design.positions[*pivot]?, vector.clone()))).unzip();
    (limits.blamed, limits.inestimable) = (blamed, fit.directions(vectors));
}
