//! A finished fit: a predictor, with inference for all, some or none of its coefficients.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::design::{CoefficientIndex, Design, Outcome, Problem};
pub use crate::inference::sandwich::Clustering;
use crate::inference::variances::{Inference, value_and_error};
use crate::inference::wald::{self, Restriction};
use crate::linalg::sparse::{CANCELLED, Echelon, combined, transposed};
use crate::linalg::{Sparse, Square};
use crate::pass::Step;
use crate::pass::summary::DataSummary;
use crate::predictor::Predictor;
use crate::workers::Workers;
use crate::{Error, Result};

/// Hashes of the rows of a fit, which ignore their order.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Fingerprint {
    pub rows: u64,
    pub outcome: u64,
    /// Of the outcome with each dense column, by its coefficient, and with each factor.
    pub dense: Vec<(CoefficientIndex, u64)>,
    pub factors: Vec<u64>,
    /// For arrays, of each dense and then each sparse column with its rows' places. These depend on the order.
    pub placed: Vec<u64>,
}

impl Fingerprint {
    fn new(design: &Design, summary: &DataSummary) -> Self {
        let dense =
            summary.dense_hashes().zip(&design.positions).filter_map(|(hash, position)| Some(((*position)?, hash)));
        Self {
            rows: summary.fingerprint,
            outcome: summary.outcome_hash,
            dense: dense.collect(),
            factors: summary.factor_hashes.clone(),
            placed: summary.placed_hashes.clone(),
        }
    }
}

/// Log-likelihoods are of the trials one by one, and carry the sampling weights as given.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Statistics {
    pub rank: usize,
    pub has_constant: bool,
    pub iterations: usize,
    pub observations: f64,
    /// The mean sampling weight.
    pub mean_weight: f64,
    pub successes: f64,
    pub failures: f64,
    /// In place of those, the weight of each level of a multinomial or an ordinal response.
    pub levels: Vec<f64>,
    pub grouped: bool,
    pub log_likelihood: f64,
    pub null_log_likelihood: f64,
    pub saturated: f64,
    pub binomial: f64,
    /// With Firth's penalty: of the fit, and of the null model under the same penalty.
    pub penalised: Option<f64>,
    pub penalised_null: Option<f64>,
    /// The rows that separation predicts perfectly. Model format 1 does not have their number.
    pub separated_rows: Option<usize>,
    /// The fewest clusters of any way of clustering.
    pub clusters: Option<usize>,
    pub clustering: Clustering,
    /// The omnibus chi-square, where likelihood ratios do not hold.
    pub wald: Option<f64>,
    pub fingerprint: Fingerprint,
    /// The predictors that held only zeros and ones, by their place. None for a model that was saved in format 1.
    pub binary_columns: Option<Vec<usize>>,
}

impl Statistics {
    /// What the data summary settles. The rest is left at its default.
    pub fn of_rows(design: &Design, summary: &DataSummary) -> Self {
        Self {
            observations: summary.frequencies,
            mean_weight: summary.weight / summary.frequencies,
            successes: summary.successes,
            failures: summary.failures,
            levels: summary.levels.totals.clone(),
            grouped: summary.grouped,
            saturated: summary.saturated,
            binomial: summary.binomial,
            fingerprint: Fingerprint::new(design, summary),
            binary_columns: Some(summary.binary.found()),
            ..Self::default()
        }
    }

    /// With sampling weights scaled to a mean of one.
    pub fn deviance(&self) -> f64 {
        (2.0 * (self.saturated - self.log_likelihood) / self.mean_weight).max(0.0)
    }
}

pub struct Estimate {
    pub problem: Problem,
    pub predictor: Arc<Predictor>,
    pub aliased: Echelon,
    /// Columns whose working coefficients are held at zero.
    pub dropped: Vec<bool>,
    /// Columns that are estimated but do not mean what their names say.
    pub withheld: Vec<usize>,
    /// None for a fit without standard errors, such as a penalised one.
    pub inference: Option<Inference>,
    pub statistics: Statistics,
    pub trace: Vec<Step>,
    /// After loading, the limit of each column's separated coefficient, since a saved cone is too small to give them.
    pub signs: Option<BTreeMap<usize, f64>>,
    /// Each raw coefficient's place in the separating directions.
    divergence: Vec<Sparse>,
}

impl Estimate {
    pub fn new(
        mut problem: Problem,
        predictor: Predictor,
        aliased: Echelon,
        dropped: Vec<bool>,
        inference: Option<Inference>,
        statistics: Statistics,
    ) -> Self {
        problem.exclusions.clear();
        problem.design = problem.design.tied(&statistics.levels);
        let separation = &predictor.limits.separation;
        let mut divergence = Vec::new();
        if !separation.is_empty() {
            let shifter = problem.basis.shifter(&problem.design, &aliased);
            divergence = transposed(
                separation.vectors.iter().map(|vector| shifter.raw(vector, CANCELLED)),
                problem.design.size(),
            );
        }
        let predictor = Arc::new(predictor);
        Self {
            problem,
            predictor,
            aliased,
            dropped,
            withheld: Vec::new(),
            inference,
            statistics,
            trace: Vec::new(),
            signs: None,
            divergence,
        }
    }

    /// The fitted design, for rows that have this outcome.
    pub fn problem_for(&self, outcome: Outcome) -> Arc<Problem> {
        Arc::new(Problem { outcome: Arc::new(outcome), ..self.problem.clone() })
    }

    pub fn inference(&self) -> Result<&Inference> {
        self.inference.as_ref().ok_or_else(|| Error::malformed("this fit has no covariance"))
    }

    /// The inference, for a job that needs it to cover every column. Its rows are then the storage columns.
    pub fn whole_inference(&self) -> Result<&Inference> {
        let whole = self
            .inference
            .as_ref()
            .filter(|inference| inference.coverage.columns().len() == self.problem.design.size());
        whole.ok_or_else(|| Error::malformed("this fit has no covariance of all its coefficients"))
    }

    /// The working covariance of every column.
    pub fn covariance(&self) -> Result<&Square> {
        self.whole_inference()?.covariance()
    }

    /// The raw coefficient in `column`, as a working functional. Ask for [`Self::whole_inference`] first.
    pub fn back_transform(&self, column: usize) -> &Sparse {
        &self.whole_inference().expect("the caller has checked").coverage.back_transform()[column]
    }

    /// A raw functional's place in the separating directions, unless it is finite.
    fn divergent(&self, raw: &Sparse) -> Option<Sparse> {
        let along = (!self.divergence.is_empty()).then(|| combined(raw, &self.divergence, CANCELLED));
        along.filter(|along| !along.is_empty())
    }

    /// Whether a raw functional involves a separated slope of a fit with absorbed effects, which keeps no cone.
    fn has_open_limit(&self, raw: &Sparse) -> bool {
        self.problem.design.effects.is_some() && raw.iter().any(|(column, _)| self.is_separated(column))
    }

    /// Which columns have no coefficient to show, since they are aliased or withheld.
    fn absent(&self) -> Vec<bool> {
        let mut absent = vec![false; self.problem.design.size()];
        for column in self.aliased.pivots().chain(self.withheld.iter().copied()) {
            // With absorbed effects, a separated slope is aliased in the rows that are left.
            absent[column] = self.problem.design.effects.is_none() || !self.is_separated(column);
        }
        absent
    }

    fn is_separated(&self, column: usize) -> bool {
        match &self.signs {
            Some(signs) => signs.contains_key(&column),
            None => self.divergence.get(column).is_some_and(|along| !along.is_empty()),
        }
    }

    /// The limit of each column's separated coefficient: infinite, or NaN if it depends on the path.
    pub fn infinite_coefficients(&self, workers: &Workers) -> Result<BTreeMap<usize, f64>> {
        if let Some(signs) = &self.signs {
            return Ok(signs.clone());
        }
        let mut membership = self.predictor.limits.cone.membership(workers);
        let separated = self.divergence.iter().enumerate().filter(|(_, along)| !along.is_empty());
        separated.map(|(column, along)| Ok((column, membership.limit(along)?))).collect()
    }

    /// Each storage column's raw coefficient, and its standard error if it has one, before absence and separation.
    fn finite_coefficients(&self) -> Vec<(f64, f64)> {
        let Problem { design, basis, .. } = &self.problem;
        let mut pairs = vec![(0.0, f64::NAN); design.size()];
        if self.whole_inference().is_err() {
            let centred = Sparse::from_dense(&basis.working_to_centred(&self.predictor.coefficients));
            for (column, value) in basis.shifter(design, &self.aliased).raw(&centred, 0.0).iter() {
                pairs[column].0 = value;
            }
        }
        if let Some(inference) = &self.inference {
            let coverage = &inference.coverage;
            let working = coverage.gather(&self.predictor.coefficients);
            for (&column, functional) in coverage.columns().iter().zip(coverage.back_transform()) {
                pairs[column] = value_and_error(functional, &working, |row| inference.variance(row));
            }
        }
        pairs
    }

    /// Each coefficient and its standard error, in term order. The error is NaN where there is no covariance.
    pub fn coefficients(&self, workers: &Workers) -> Result<Vec<(f64, f64)>> {
        let absent = self.absent();
        let mut pairs = self.finite_coefficients();
        for (column, limit) in self.infinite_coefficients(workers)? {
            pairs[column] = (limit, f64::NAN);
        }
        for &column in &self.statistics.clustering.without_error {
            if let Some((_, error)) = pairs.get_mut(column) {
                *error = f64::NAN;
            }
        }
        let shown = |&column: &usize| if absent[column] { (f64::NAN, f64::NAN) } else { pairs[column] };
        Ok(self.problem.design.columns.iter().map(shown).collect())
    }

    /// The aliased coefficients, and those that separation drives off.
    pub fn faults(&self) -> (Vec<CoefficientIndex>, Vec<CoefficientIndex>) {
        let absent = self.absent();
        let design = &self.problem.design;
        let faulty = design.indices().filter(|&index| {
            let column = design.column(index);
            absent[column] || self.is_separated(column)
        });
        faulty.partition(|&index| absent[design.column(index)])
    }

    /// The coefficients that have a covariance, in term order.
    pub fn covered(&self) -> Vec<CoefficientIndex> {
        let columns = self.inference.iter().flat_map(|inference| inference.coverage.columns());
        let mut indices: Vec<_> = columns.filter_map(|&column| self.problem.design.positions[column]).collect();
        indices.sort_unstable();
        indices
    }

    /// Writes the raw form of a working covariance, for the [`Self::covered`] coefficients, exactly symmetric.
    pub fn raw_covariance(&self, working: &Square, out: &mut [f64]) -> Result<()> {
        let coverage = &self.inference()?.coverage;
        let functionals = coverage.back_transform();
        let absent = self.absent();
        let finite_row = |index| {
            let column = self.problem.design.column(index);
            coverage.row(column).filter(|_| !absent[column] && !self.is_separated(column))
        };
        let rows: Vec<Option<usize>> = self.covered().into_iter().map(finite_row).collect();
        crate::workers::map(out.chunks_mut(rows.len().max(1)).zip(&rows), |(entries, row)| {
            for (entry, other) in entries.iter_mut().zip(&rows) {
                *entry = match row.zip(*other) {
                    Some((i, j)) => working.between(&functionals[i.min(j)], &functionals[i.max(j)]),
                    None => f64::NAN,
                };
            }
        });
        Ok(())
    }

    /// A raw functional's value, and its standard error under a working `covariance`. Aliased coefficients count as
    /// zero.
    pub fn combination(&self, raw: &Sparse, covariance: &Square, workers: &Workers) -> Result<(f64, f64)> {
        if let Some(along) = self.divergent(raw) {
            return Ok((self.predictor.limits.cone.membership(workers).limit(&along)?, f64::NAN));
        }
        if self.has_open_limit(raw) {
            return Ok((f64::NAN, f64::NAN));
        }
        let coverage = &self.inference()?.coverage;
        let row = coverage.working(raw).ok_or_else(|| Error::malformed("a coefficient has no covariance"))?;
        Ok(value_and_error(&row, &coverage.gather(&self.predictor.coefficients), |row| covariance.between(row, row)))
    }

    /// Whether a hypothesis involves an infinite coefficient.
    pub fn involves_infinite(&self, restrictions: &[Restriction]) -> bool {
        restrictions.iter().any(|(_, raw)| self.divergent(raw).is_some() || self.has_open_limit(raw))
    }

    /// The Wald chi-square of a hypothesis. It is NaN if that involves an infinite coefficient.
    pub fn wald(&self, restrictions: &[Restriction], workers: &Workers) -> Result<f64> {
        if self.involves_infinite(restrictions) {
            return Ok(f64::NAN);
        }
        wald::chi_square(self.inference()?, &self.predictor.coefficients, restrictions, workers)
    }
}
