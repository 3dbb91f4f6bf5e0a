//! The null model: an intercept if the terms span a constant, and otherwise nothing but the offset.

use std::sync::Arc;

use super::fitting::{Fitting, Runner};
use super::newton::Optimum;
use super::start::{overall, plain_log_likelihood};
use crate::Result;
use crate::design::{Blueprint, Problem};
use crate::estimate::Restriction;
use crate::linalg::{Sparse, dot};
use crate::pass::probe::Probe;
use crate::table::Expr;

/// Raw coefficients that give every row the linear predictor one, if there are any.
pub fn constant(fit: &mut Fitting, optimum: &Optimum) -> Result<Option<Sparse>> {
    let mut constant = fit.evident_constant();
    if let (None, Some(products)) = (&constant, &optimum.point.weighted_columns) {
        // Regress the constant on the columns. The sums can only suggest a perfect fit, so the rows confirm it.
        let step = optimum.factor.solve(products);
        if optimum.point.weight - dot(&step, products) < 1e-9 * optimum.point.weight {
            let centred = Sparse::from_dense(&fit.problem.basis.working_to_centred(&step));
            let moves = fit
                .ask("probe", Probe { coefficients: optimum.point.coefficients.clone(), step, margin: false })?
                .moves;
            let real = centred.iter().filter(|&(column, x)| x.abs() * fit.max_abs(column) > 1e-10);
            constant = (moves.high - moves.low < 1e-9).then(|| real.collect());
        }
    }
    constant
        .iter_mut()
        .for_each(|constant| fit.null.0.iter().for_each(|(pivot, null)| constant.subtract(constant.get(*pivot), null)));
    Ok(constant)
}

/// The null model's log-likelihood, and the same model in the fit's working coordinates.
pub fn fit(fit: &mut Fitting, constant: Option<&Sparse>) -> Result<(f64, Vec<f64>)> {
    let Problem { design, outcome, link, .. } = &*fit.problem;
    let (value, intercept) = match &design.offset {
        None => (plain_log_likelihood(&fit.summary, constant.is_some()), overall(*link, &fit.summary)),
        Some(offset) => {
            let dense = constant.map(|_| (0, Expr::Number(1.0))).into_iter().collect();
            let design = Arc::new(Blueprint { dense, offset: Some(offset.clone()), ..Blueprint::default() }.into());
            let runner = Runner::new(fit.runner.source, fit.runner.workers);
            let (null, optimum) = super::maximise_finite(runner, Problem::new(design, outcome.clone(), *link))?;
            fit.runner
                .trace
                .extend(null.runner.trace.into_iter().map(|step| super::Step { kind: "null".into(), ..step }));
            (optimum.point.value, optimum.point.coefficients.first().copied().unwrap_or(0.0))
        }
    };
    let mut centred = vec![0.0; design.size()];
    constant.iter().for_each(|constant| constant.add_to(&mut centred, intercept));
    Ok((value, fit.working_from_centred(centred)))
}

/// What the null model sets to zero.
pub fn restrictions(fit: &Fitting, constant: Option<&Sparse>) -> Vec<Restriction> {
    let mut free = fit.problem.design.reference_columns();
    let anchor = constant.and_then(|constant| constant.iter().next());
    fit.null.pivots().chain(anchor.map(|anchor| anchor.0)).for_each(|column| free[column] = true);
    let tie =
        |column: usize| anchor.zip(constant).map(|((anchor, own), constant)| (anchor, -constant.get(column) / own));
    (0..free.len())
        .filter(|&column| !free[column])
        .map(|column| (column, tie(column).into_iter().chain([(column, 1.0)]).collect()))
        .collect()
}
