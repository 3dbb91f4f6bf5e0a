//! Takes the separated rows' numbers out of an estimate before it is saved.
//!
//! They are held in three places: the cone is those rows themselves; each separating direction is scaled by the largest
//! of them; and a coefficient that is aliased only because a level has too few rows gives the plane through them.
//!
//! The space of directions that move no ordinary row depends on the ordinary rows alone, and so does its reduced
//! echelon basis in raw coordinates. That basis is saved. The cone is replaced by a smaller one, spanned by the signs
//! of the infinite coefficients and by the levels with one outcome. Each limit that it gives is therefore the fit's
//! own, and the others become NaN.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::Result;
use crate::design::{Design, Directions, Shifter};
use crate::estimate::Estimate;
use crate::linalg::Sparse;
use crate::linalg::cone::Cone;
use crate::linalg::sparse::{CANCELLED, Echelon, combined, transposed};
use crate::predictor::Limits;
use crate::workers::Workers;

/// What is left of a sum that should be zero, relative to its terms: a few units in the last place.
const ROUNDING: f64 = 4.0 * f64::EPSILON;

/// The parts of an estimate that separated rows bear on.
pub struct Redacted {
    pub aliased: Echelon,
    pub withheld: Vec<usize>,
    pub limits: Limits,
    /// The limit of each column's separated coefficient.
    pub signs: BTreeMap<usize, f64>,
}

pub fn redacted(estimate: &Estimate, workers: &Workers) -> Result<Redacted> {
    let limits = &estimate.predictor.limits;
    let mut result = Redacted {
        aliased: estimate.aliased.clone(),
        withheld: estimate.withheld.clone(),
        limits: limits.clone(),
        signs: estimate.infinite_coefficients(workers)?,
    };
    if limits.separation.is_empty() || estimate.signs.is_some() {
        return Ok(result);
    }
    let design = &*estimate.problem.design;
    let basis = &estimate.problem.basis;
    let shifter = basis.shifter(design, &Echelon::default());

    // The separating directions, and then the aliased ones that depend on the separated rows' numbers.
    let mut old: Vec<Sparse> = limits.separation.vectors.iter().map(|vector| shifter.raw(vector, CANCELLED)).collect();
    let aliased: Vec<Sparse> = estimate.aliased.vectors().map(|vector| shifter.raw(vector, CANCELLED)).collect();
    let revealing = revealing(estimate, &old, &aliased);
    let mut spanning_constant = Vec::new();
    for (pivot, raw) in estimate.aliased.pivots().zip(aliased) {
        if revealing.contains(&pivot) {
            old.push(raw);
        } else if follows_constant(design, &raw, pivot) {
            spanning_constant.push(raw);
        }
    }
    let of_levels: Vec<bool> = old.iter().map(|raw| moves_whole_levels(design, raw, &spanning_constant)).collect();
    let echelon = reduced(estimate, old.iter());

    let vectors: Vec<Sparse> = echelon.vectors().map(|raw| centred(&shifter, raw)).collect();
    let mut separation = Directions::new(vectors, &vec![0.0; design.size()], &basis.centre);
    // A direction keeps the tolerance of the old one that it came from, at its new scale.
    for (k, pivot) in echelon.pivots().enumerate().take(limits.separation.typical.len()) {
        if old[k].get(pivot) != 0.0 {
            separation.typical[k] = separation.typical[k].max(limits.separation.typical[k] / old[k].get(pivot).abs());
        }
    }

    result.aliased.0.retain(|(pivot, _)| !revealing.contains(pivot));
    for &pivot in &revealing {
        match echelon.pivots().position(|echelon_pivot| echelon_pivot == pivot) {
            Some(k) => result.aliased.0.push((pivot, separation.vectors[k].clone())),
            None => result.withheld.push(pivot),
        }
    }
    let kept: Vec<usize> =
        (0..limits.blamed.len()).filter(|&k| !revealing.contains(&design.column(limits.blamed[k]))).collect();
    let generators = smaller_cone(estimate, &old, &of_levels, &echelon, &result.signs, workers)?;

    // The order in which the directions were found depends on the separated rows too.
    let mut order: Vec<usize> = (0..echelon.0.len()).collect();
    order.sort_by_key(|&k| echelon.0[k].0);
    let mut places = vec![0; order.len()];
    for (place, &k) in order.iter().enumerate() {
        places[k] = place;
    }
    let reordered = |generator: &Sparse| generator.iter().map(|(k, x)| (places[k], x)).collect();
    let mut generators: Vec<Sparse> = generators.iter().map(reordered).collect();
    generators.sort_by_cached_key(Sparse::bits);
    generators.dedup();

    result.limits = Limits {
        separation: Arc::new(separation.select(&order)),
        cone: Cone::new(order.len(), generators),
        inestimable: limits.inestimable.select(&kept),
        blamed: kept.iter().map(|&k| limits.blamed[k]).collect(),
    };
    Ok(result)
}

/// The reduced echelon basis of raw directions that move no ordinary row. Its pivots are dropped columns.
fn reduced<'a>(estimate: &Estimate, directions: impl Iterator<Item = &'a Sparse>) -> Echelon {
    let design = &estimate.problem.design;
    let mut echelon = Echelon::default();
    for direction in directions {
        echelon.insert(direction.clone(), |vector| {
            let columns = vector.iter().map(|(column, _)| column);
            columns.max_by_key(|&column| (estimate.dropped[column], design.precedence(column))).unwrap_or(0)
        });
    }
    echelon
}

/// The pivots of the `aliased` directions that hold separated rows' numbers. All directions are raw.
///
/// The ordinary rows fix a direction once its entries in the dropped columns are given. With one such entry they fix
/// it up to scale; with more, the separated rows chose the ratios. A level that has no ordinary row is not counted if
/// it only takes its part in the constant, since the other levels then give its entry.
fn revealing(estimate: &Estimate, separating: &[Sparse], aliased: &[Sparse]) -> BTreeSet<usize> {
    let design = &*estimate.problem.design;
    let without_ordinary_rows = LazyCell::new(|| -> BTreeSet<usize> {
        let null_space = reduced(estimate, separating.iter().chain(aliased));
        null_space.0.iter().filter(|(_, vector)| vector.len() == 1).map(|(pivot, _)| *pivot).collect()
    });
    let is_revealing = |raw: &Sparse| {
        let dropped: Vec<usize> = raw.iter().map(|(column, _)| column).filter(|&j| estimate.dropped[j]).collect();
        if dropped.len() <= 1 || is_of_levels(design, raw) {
            return false;
        }
        let is_implied =
            |column: usize| follows_constant(design, raw, column) && without_ordinary_rows.contains(&column);
        dropped.into_iter().filter(|&column| !is_implied(column)).nth(1).is_some()
    };
    estimate.aliased.pivots().zip(aliased).filter(|(_, raw)| is_revealing(raw)).map(|(pivot, _)| pivot).collect()
}

/// Whether `column` is one of the dummies that add up to the constant, and a raw direction is the same in them all.
fn follows_constant(design: &Design, raw: &Sparse, column: usize) -> bool {
    let constant = &design.base().constant;
    if !constant.contains(&design.source(column)) {
        return false;
    }
    let mut dummies: Vec<(usize, f64)> = constant.clone().map(|dummy| (dummy, 1.0)).collect();
    if let Some(stack) = &design.stack {
        dummies = stack.beside(column, &dummies);
    }
    let entry = raw.get(column);
    dummies.into_iter().all(|(dummy, sign)| (raw.get(dummy) - sign * entry).abs() <= CANCELLED * entry.abs())
}

/// Whether a raw direction involves only dummies and the intercept.
fn is_of_levels(design: &Design, raw: &Sparse) -> bool {
    raw.iter().all(|(column, _)| design.is_indicator(column))
}

/// The same, once its numbers are taken out by one of the aliased directions in which numbers add up to the constant.
fn moves_whole_levels(design: &Design, raw: &Sparse, spanning_constant: &[Sparse]) -> bool {
    let Some((number, entry)) = raw.iter().find(|&(column, _)| !design.is_indicator(column)) else { return true };
    spanning_constant.iter().filter(|aliased| aliased.get(number) != 0.0).any(|aliased| {
        let mut rest = raw.clone();
        rest.subtract(entry / aliased.get(number), aliased);
        is_of_levels(design, &rest)
    })
}

fn centred(shifter: &Shifter, raw: &Sparse) -> Sparse {
    let shifts = raw.iter().flat_map(|(column, x)| shifter.taken_off(column).into_iter().map(move |(j, y)| (j, x * y)));
    Sparse::sum(raw.iter().chain(shifts).collect(), ROUNDING)
}

/// Vectors in the fit's cone that hold no row's numbers, in the coordinates of `new`.
/// The fit's cone is in the coordinates of the first of the `old` directions, and is zero in the rest.
/// `of_levels` says which of those move every row of a level alike.
fn smaller_cone(
    estimate: &Estimate,
    old: &[Sparse],
    of_levels: &[bool],
    new: &Echelon,
    signs: &BTreeMap<usize, f64>,
    workers: &Workers,
) -> Result<Vec<Sparse>> {
    let design = &*estimate.problem.design;
    let limits = &estimate.predictor.limits;
    let pivots: Vec<usize> = new.pivots().collect();

    let by_column = transposed(new.vectors().cloned(), design.size());
    let infinite = signs.iter().filter(|(_, limit)| limit.is_infinite());
    let mut candidates: Vec<Sparse> = infinite.map(|(&column, _)| by_column[column].clone()).collect();

    // A separated row with its numbers set to zero. Its products with directions of dummies are small whole numbers.
    for generator in limits.cone.generators() {
        let levels = generator.iter().filter(|&(k, _)| of_levels[k] && k < pivots.len());
        let products: Sparse = levels.map(|(k, x)| (k, x / old[k].get(pivots[k]))).collect();
        let least = products.iter().fold(f64::INFINITY, |least, (_, x)| x.abs().min(least));
        candidates.push(products.iter().map(|(k, x)| (k, (x / least).round())).collect());
    }
    candidates.retain(|candidate| !candidate.is_empty() && candidate.iter().all(|(_, x)| x.is_finite()));
    candidates.sort_by_cached_key(Sparse::bits);
    candidates.dedup();

    let old_by_column = transposed(old.iter().cloned(), design.size());
    let mut membership = limits.cone.membership(workers);
    let mut generators = Vec::new();
    for candidate in candidates {
        let functional = candidate.iter().map(|(k, x)| (pivots[k], x)).collect();
        let along = combined(&functional, &old_by_column, CANCELLED);
        if along.is_empty() || along.iter().any(|(k, _)| k >= limits.separation.vectors.len()) {
            continue;
        }
        let limit = membership.limit(&along)?;
        if limit.is_infinite() {
            generators.push(candidate.normalised().divided(limit.signum()));
        }
    }
    Ok(generators)
}
