//! Brant's (1990) test of proportional odds: do binary logits at each cut of the response have the same slopes?

use std::sync::Arc;

use crate::design::{CoefficientIndex, Outcome, Problem};
use crate::estimate::Estimate;
use crate::fit::{Options, fit};
use crate::inference::wald::{each_zero, quadratic_form, working_restrictions};
use crate::kernel::link::Link;
use crate::linalg::{Factorization, Gram, Pivoting, Sparse, Square, dot};
use crate::pass::Source;
use crate::pass::cuts::CutCovariances;
use crate::solver::likelihood::SINGULAR_PIVOT;
use crate::workers::Workers;
use crate::{Error, Result};

/// The chi-square and its degrees of freedom for each set of an `ordinal` problem's slopes. `cuts` has the binary
/// outcome "above this cut" for each, from the lowest. The chi-square is NaN if one of them is separated.
pub fn brant(
    source: &dyn Source,
    workers: &Workers,
    ordinal: &Problem,
    cuts: Vec<Outcome>,
    sets: &[Vec<CoefficientIndex>],
) -> Result<Vec<(f64, usize)>> {
    let stack = ordinal.stack()?;
    if ordinal.link != Link::Logit || cuts.len() != stack.thresholds() {
        return Err(Error::malformed("Brant's test needs an ordinal logit and each of its cuts"));
    }
    let differences = cuts.len() - 1;
    let mut fits = Vec::new();
    for cut in cuts {
        let problem = Problem::new(stack.base.clone(), Arc::new(cut), Link::Logit);
        match fit(source, workers, problem, &Options::default()) {
            Ok(estimate) if estimate.predictor.limits.separation.is_empty() => fits.push(estimate),
            Ok(_) | Err(Error::Separation { .. }) => {
                return Ok(sets.iter().map(|set| (f64::NAN, set.len() * differences)).collect());
            }
            Err(error) => return Err(error),
        }
    }
    let joint = JointFit::new(source, workers, &fits)?;
    let first = &fits[0];
    let back_transform = first.problem.basis.back_transform(&first.problem.design, &first.aliased);
    let test = |set: &Vec<CoefficientIndex>| {
        let columns = set.iter().map(|&index| ordinal.design.source(ordinal.design.column(index)));
        let slopes = each_zero(columns.filter(|&column| !first.dropped[column]));
        let functionals = working_restrictions(&slopes, &back_transform);
        let functionals: Vec<&Sparse> = functionals.vectors().collect();
        Ok((joint.test(&functionals, workers)?, functionals.len() * differences))
    };
    sets.iter().map(test).collect()
}

/// The binary fits in the working coordinates of the first. Those of cuts `j` and `l` have the covariance
/// `I_j^-1 C_jl I_l^-1`, where `C_jl` is that of their scores and `I_j = C_jj`.
struct JointFit {
    coefficients: Vec<Vec<f64>>,
    /// The lower triangle of `C`, row by row.
    covariances: Vec<Gram>,
    information: Vec<Factorization>,
}

fn place(j: usize, l: usize) -> usize {
    j.max(l) * (j.max(l) + 1) / 2 + j.min(l)
}

impl JointFit {
    fn new(source: &dyn Source, workers: &Workers, fits: &[Estimate]) -> Result<Self> {
        let first = &fits[0];
        let problem = Arc::new(first.problem.clone());
        let Problem { design, basis, .. } = &*problem;
        let shifter = basis.shifter(design, &first.aliased);
        let in_first_basis = |fit: &Estimate| {
            let fit_basis = &fit.problem.basis;
            let mut centred = Sparse::from_dense(&fit_basis.working_to_centred(&fit.predictor.coefficients));
            if fit_basis.centre != basis.centre {
                centred = shifter.centred(&fit_basis.shifter(design, &fit.aliased).raw(&centred, 0.0));
            }
            basis.centred_to_working(centred.to_dense(design.size()))
        };
        let coefficients: Vec<Vec<f64>> = fits.iter().map(in_first_basis).collect();
        let sums = source.ask(&problem, CutCovariances { coefficients: coefficients.clone() })?;
        let covariances: Vec<Gram> = sums.0.into_iter().map(|sums| sums.settle(&problem)).collect();
        let pivoting = Pivoting::new(&first.dropped, SINGULAR_PIVOT);
        let factor = |cut: usize| Factorization::new(&covariances[place(cut, cut)], pivoting, workers);
        let information = (0..fits.len()).map(factor).collect::<Result<_>>()?;
        Ok(Self { coefficients, covariances, information })
    }

    /// The Wald chi-square for each functional being the same at neighbouring cuts.
    fn test(&self, functionals: &[&Sparse], workers: &Workers) -> Result<f64> {
        let size = self.coefficients[0].len();
        let count = functionals.len();
        let cuts = self.coefficients.len();
        // Estimate `k` is functional `k % count` at cut `k / count`, and is `I^-1` times that functional in the scores.
        let estimates = cuts * count;
        let functional = |k: usize| functionals[k % count];
        let value = |k: usize| functional(k).dot(&self.coefficients[k / count]);
        workers.run((estimates * cuts * size * size) as f64, || {
            let solve = |k: usize| self.information[k / count].solve(&functional(k).to_dense(size));
            let solved: Vec<Vec<f64>> = (0..estimates).map(solve).collect();
            let covariance = Square::from_rows(estimates, |k, row| {
                for (cut, entries) in row.chunks_mut(count.max(1)).enumerate() {
                    let product = self.covariances[place(k / count, cut)].times(&solved[k]);
                    for (entry, other) in entries.iter_mut().zip(&solved[cut * count..]) {
                        *entry = dot(&product, other);
                    }
                }
            })?;
            let difference = |k: usize| -> Sparse { [(k, -1.0), (k + count, 1.0)].into_iter().collect() };
            let differences: Vec<Sparse> = (0..estimates - count).map(difference).collect();
            let values: Vec<f64> = (0..estimates).map(value).collect();
            quadratic_form(&differences.iter().collect::<Vec<_>>(), &values, &covariance)
        })
    }
}
