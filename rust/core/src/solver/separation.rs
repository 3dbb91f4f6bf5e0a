//! Exact answers under separation.
//!
//! Rows that may be separated are excluded until the rest have a finite estimate, which proves that none of the rest is
//! separated. Any separating direction then lies in the null space of the rest, usually a small one, where the cone of
//! the rows excluded decides the matter. Which rows were excluded affects only the time taken.

use std::sync::Arc;

use super::fitting::Fitting;
use super::newton::{self, Ending, Optimum};
use super::rank;
use super::start::Start;
use crate::design::Exclusion;
use crate::linalg::Sparse;
use crate::linalg::cone::Cone;
use crate::linalg::sparse::{CANCELLED, Echelon, combined, largest};
use crate::model::Limits;
use crate::pass::probe::{Project, Ranges};
use crate::{Error, Result};

const MAX_ROUNDS: usize = 60;

/// Afterwards the fit's null vectors are the aliased directions alone.
pub fn maximise(fit: &mut Fitting, mut start: Start) -> Result<(Optimum, Limits)> {
    exclude_one_sided_cells(fit, &mut start)?;
    for _ in 0..MAX_ROUNDS {
        match newton::maximise(fit, start, false)? {
            Ending::Optimum(optimum) if fit.problem.exclusions.is_empty() => return Ok((*optimum, Limits::default())),
            Ending::Optimum(optimum) => return settle(fit, *optimum),
            Ending::Drifting { split: true, .. }
                if fit.problem.exclusions.iter().all(|rule| matches!(rule, Exclusion::Columns(_))) =>
            {
                return Err(complete(fit)?);
            }
            Ending::Drifting { coefficients, step, moved, .. } => {
                let [coefficients, mut step] =
                    [coefficients, step].map(|vector| fit.problem.basis.working_to_centred(&vector));
                step.iter_mut().for_each(|x| *x /= 0.01 * moved.clamp(0.05, 1.0));
                fit.problem_mut().exclusions.push(Exclusion::Drifting { coefficients: coefficients.clone(), step });
                fit.problem_mut().basis.replaced.clear();
                rank::survey(fit)?;
                start = fit.restart(coefficients)?;
            }
        }
    }
    Err(Error::Convergence)
}

/// The everyday case, a level with one outcome only, is known from the data summary and costs no iterations.
fn exclude_one_sided_cells(fit: &mut Fitting, start: &mut Start) -> Result<()> {
    let design = fit.problem.design.clone();
    let reference_columns = design.reference_columns();
    // A baseline can run off only if the constant can make up for it.
    let free = |column: usize| !reference_columns[column] || !design.constant.is_empty() && design.is_indicator(column);
    let marked: Vec<bool> =
        (0..reference_columns.len()).map(|column| fit.summary.pulls(column) == 1 && free(column)).collect();
    rank::drop_zero_columns(fit, |fit, column| marked[column] || fit.summary.pulls(column) == 0);
    let baseline = marked.iter().zip(&reference_columns).any(|(marked, reference)| *marked && *reference);
    if marked.contains(&true) {
        fit.problem_mut().exclusions.push(Exclusion::Columns(marked));
        (start.point, start.guess) = (None, None);
    }
    if baseline || rank::has_flat_column(fit) {
        rank::survey(fit)?;
        start.point = None;
        start.guess.take_if(|_| !fit.problem.basis.replaced.is_empty());
    }
    start.coefficients = fit.working_from_centred(std::mem::take(&mut start.coefficients));
    start.point.iter_mut().for_each(|point| point.coefficients.clone_from(&start.coefficients));
    Ok(())
}

/// The combinations of `vectors` that are orthogonal to each of `rows`, which are in the vectors' coordinates; and the
/// indices of the vectors that complete them to a basis.
fn annihilate(vectors: &[Sparse], rows: &[Sparse], scales: &[f64]) -> (Vec<Sparse>, Vec<usize>) {
    let mut echelon = Echelon::default();
    rows.iter().for_each(|row| echelon.insert_above(row.clone(), 1e-9, |row| largest(row, |_, x| x.abs())));
    let combine = |weights: Sparse| {
        let sum = combined(&weights, vectors, CANCELLED);
        let part = |(column, x): (usize, f64)| x.abs() * scales[column];
        let noise = CANCELLED * sum.iter().map(part).sum::<f64>();
        sum.iter().filter(|&entry| part(entry) > noise).collect()
    };
    (echelon.complement(vectors.len()).into_iter().map(combine).collect(), echelon.pivots().collect())
}

fn set_null(fit: &mut Fitting, vectors: Vec<Sparse>) {
    let natural = std::mem::replace(&mut fit.dropped, fit.problem.design.reference_columns());
    fit.null = Echelon::default();
    vectors.into_iter().for_each(|vector| rank::insert_null(fit, vector, &natural));
}

/// Decides which of the rows excluded are separated, given the `optimum` of the rest.
fn settle(fit: &mut Fitting, mut optimum: Optimum) -> Result<(Optimum, Limits)> {
    let sizes: Vec<f64> =
        (0..fit.dropped.len()).map(|column| Some(fit.max_abs(column)).filter(|&x| x > 0.0).unwrap_or(1.0)).collect();
    for _ in 0..MAX_ROUNDS {
        // Scaled so that the rows' products are of order one.
        let scaled = |(pivot, vector): &(usize, Sparse)| vector.divided(sizes[*pivot]);
        let null = Arc::new(fit.directions(fit.null.0.iter().map(scaled).collect()));
        let mut projected = fit.ask("separation", Project(null.clone()))?;
        projected.cone.prune(fit.runner.workers)?;
        let (separable, balanced) = projected.cone.split(fit.runner.workers)?;
        if balanced.is_empty() && projected.unmoved == 0 {
            if projected.kept == 0 {
                return Err(complete(fit)?);
            }
            return Ok((optimum, limits(fit, &null.vectors, &separable, &sizes)));
        }
        // Some rows were excluded that are not separated. They return, and the estimate is now known to be finite.
        let centred = fit.problem.basis.working_to_centred(&optimum.point.coefficients);
        set_null(fit, annihilate(&null.vectors, &balanced, &sizes).0);
        let remaining = fit.directions(fit.null.vectors().cloned().collect());
        fit.problem_mut().basis.replaced.clear();
        fit.problem_mut().exclusions = vec![Exclusion::Along(Arc::new(remaining))];
        fit.rank_known = true;
        let start = fit.restart(centred)?;
        match newton::maximise(fit, start, true)? {
            Ending::Optimum(found) => optimum = *found,
            Ending::Drifting { .. } => break,
        }
    }
    Err(Error::Convergence)
}

/// Parts the null space into the aliased directions, which stay with the fit, and those that the `separated` rows see.
fn limits(fit: &mut Fitting, null: &[Sparse], separated: &[Sparse], sizes: &[f64]) -> Limits {
    let (aliased, seen) = annihilate(null, separated, sizes);
    let dropped = fit.dropped.clone();
    set_null(fit, aliased);
    fit.dropped = dropped;
    let mut places = vec![None; null.len()];
    seen.iter().enumerate().for_each(|(place, &k)| places[k] = Some(place));
    let project = |row: &Sparse| row.iter().filter_map(|(k, x)| Some((places[k]?, x))).collect::<Sparse>().normalised();
    Limits {
        separation: Arc::new(fit.directions(seen.iter().map(|&k| null[k].clone()).collect())),
        cone: Cone::new(seen.len(), separated.iter().map(project).collect()),
        ..Limits::default()
    }
}

/// The error for complete separation, naming a variable that does it alone if there is one.
fn complete(fit: &mut Fitting) -> Result<Error> {
    fit.problem_mut().exclusions.clear();
    let (ranges, design) = (fit.ask("separation", Ranges)?, &fit.problem.design);
    let dense =
        ranges.iter().position(|[successes, failures]| successes.low > failures.high || successes.high < failures.low);
    let pure = design.cells.iter().find(|(first, cells)| {
        cells.value.is_none()
            && cells.factors.len() == 1
            && (*first..=first + cells.positions.len()).all(|column| fit.summary.pulls(column) < 2)
    });
    let factor = pure.map(|(_, cells)| &design.factors[cells.factors[0].0].source);
    Ok(Error::Separation { expr: dense.map(|column| &design.dense[column]).or(factor).cloned() })
}
