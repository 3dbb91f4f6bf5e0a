//! A finished fit, and what follows from its coefficients and covariance without the rows.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::design::{Design, Outcome, Problem};
use crate::linalg::cholesky::Cholesky;
use crate::linalg::sparse::{CANCELLED, Echelon, combined, largest, transposed};
use crate::linalg::{Inverse, Sparse, Square, dot};
use crate::model::Model;
use crate::pass::Step;
use crate::pass::summary::DataSummary;
use crate::workers::Workers;

/// Hashes of the rows of a fit, which ignore their order.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Fingerprint {
    pub rows: u64,
    pub outcome: u64,
    /// Of the outcome with each dense column, by its position, and with each factor.
    pub dense: Vec<(usize, u64)>,
    pub factors: Vec<u64>,
    /// For arrays, of each dense and then each sparse column with its rows' places. These depend on the order.
    #[serde(default)]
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

/// What there is to tell about a clustered covariance.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Clustering {
    /// The number of clusters in each way.
    pub counts: Vec<usize>,
    /// Whether negative eigenvalues were set to zero.
    pub repaired: bool,
    /// The columns, ascending, whose coefficients have a variance that the clusters' scores cannot show.
    pub without_error: Vec<usize>,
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
    pub grouped: bool,
    pub log_likelihood: f64,
    pub null_log_likelihood: f64,
    pub saturated: f64,
    pub binomial: f64,
    /// With Firth's penalty: of the fit, and of the null model under the same penalty.
    pub penalised: Option<f64>,
    pub penalised_null: Option<f64>,
    /// The rows that separation predicts perfectly. Model format 1 does not have their number.
    #[serde(default)]
    pub separated_rows: Option<usize>,
    /// The fewest clusters of any way of clustering.
    pub clusters: Option<usize>,
    #[serde(default)]
    pub clustering: Clustering,
    /// The omnibus chi-square, where likelihood ratios do not hold.
    pub wald: Option<f64>,
    pub fingerprint: Fingerprint,
    /// The predictors that held only zeros and ones, by their place. None for a model that was saved in format 1.
    #[serde(default)]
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

/// A raw functional that a hypothesis sets to zero, with the column that it is mainly about.
pub type Restriction = (usize, Sparse);

/// The same hypothesis in working coordinates. Elimination undoes the change of basis exactly where it can, so a test
/// of nearly collinear columns is as well conditioned as the fit.
pub fn working_restrictions(restrictions: &[Restriction], back_transform: &[Sparse]) -> Echelon {
    let mut echelon = Echelon::default();
    for (column, raw) in restrictions {
        echelon.insert(combined(raw, back_transform, 0.0), |row| {
            if row.get(*column) != 0.0 { *column } else { largest(row, |_, x| x.abs()) }
        });
    }
    echelon
}

/// The value of a working functional, and its standard error.
pub fn value_and_error(row: &Sparse, coefficients: &[f64], variance: impl Fn(&Sparse) -> f64) -> (f64, f64) {
    (row.dot(coefficients), variance(row).max(0.0).sqrt())
}

pub struct Estimate {
    pub problem: Problem,
    pub model: Arc<Model>,
    pub aliased: Echelon,
    /// Columns whose working coefficients are held at zero.
    pub dropped: Vec<bool>,
    /// Columns that are estimated but do not mean what their names say.
    pub withheld: Vec<usize>,
    /// Both in working coordinates.
    pub inverse: Inverse,
    pub sandwich: Option<Square>,
    pub statistics: Statistics,
    pub trace: Vec<Step>,
    /// After loading, the limit of each column's separated coefficient, since a saved cone is too small to give them.
    pub signs: Option<BTreeMap<usize, f64>>,
    back_transform: Vec<Sparse>,
    /// Each raw coefficient's place in the separating directions.
    divergence: Vec<Sparse>,
}

impl Estimate {
    pub fn new(
        mut problem: Problem,
        model: Model,
        aliased: Echelon,
        dropped: Vec<bool>,
        inverse: Inverse,
        sandwich: Option<Square>,
        statistics: Statistics,
    ) -> Self {
        problem.exclusions.clear();
        let back_transform = problem.basis.back_transform(&problem.design, &aliased);
        let (separation, mut divergence) = (&model.limits.separation, Vec::new());
        if !separation.is_empty() {
            let shifter = problem.basis.shifter(&problem.design, &aliased);
            divergence = transposed(
                separation.vectors.iter().map(|vector| shifter.raw(vector, CANCELLED)),
                back_transform.len(),
            );
        }
        let model = Arc::new(model);
        Self {
            problem,
            model,
            aliased,
            dropped,
            withheld: Vec::new(),
            inverse,
            sandwich,
            statistics,
            trace: Vec::new(),
            signs: None,
            back_transform,
            divergence,
        }
    }

    /// The fitted design, for rows that have this outcome.
    pub fn problem_for(&self, outcome: Outcome) -> Arc<Problem> {
        Arc::new(Problem { outcome: Arc::new(outcome), ..self.problem.clone() })
    }

    /// The working covariance that standard errors come from.
    pub fn covariance(&self) -> Result<&Square> {
        self.sandwich.as_ref().map_or_else(|| Ok(&**self.inverse.whole()?), Ok)
    }

    /// The raw coefficient in `column`, as a working functional.
    pub fn back_transform(&self, column: usize) -> &Sparse {
        &self.back_transform[column]
    }

    /// A raw functional's place in the separating directions, unless it is finite.
    fn divergent(&self, raw: &Sparse) -> Option<Sparse> {
        let along = (!self.divergence.is_empty()).then(|| combined(raw, &self.divergence, CANCELLED));
        along.filter(|along| !along.is_empty())
    }

    /// Which columns have no coefficient to show, since they are aliased or withheld.
    fn absent(&self) -> Vec<bool> {
        let mut absent = vec![false; self.back_transform.len()];
        self.aliased.pivots().chain(self.withheld.iter().copied()).for_each(|column| absent[column] = true);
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
        let mut membership = self.model.limits.cone.membership(workers);
        let separated = self.divergence.iter().enumerate().filter(|(_, along)| !along.is_empty());
        separated.map(|(column, along)| Ok((column, membership.limit(along)?))).collect()
    }

    /// Each coefficient and its standard error, in term order.
    pub fn coefficients(&self, workers: &Workers) -> Result<Vec<(f64, f64)>> {
        let absent = self.absent();
        let infinite = self.infinite_coefficients(workers)?;
        let variance = |row: &Sparse| match &self.sandwich {
            Some(sandwich) => sandwich.between(row, row),
            None => self.inverse.variance(row),
        };
        let one = |&column: &usize| match infinite.get(&column) {
            _ if absent[column] => (f64::NAN, f64::NAN),
            Some(&limit) => (limit, f64::NAN),
            None if self.statistics.clustering.without_error.binary_search(&column).is_ok() => {
                (self.back_transform[column].dot(&self.model.coefficients), f64::NAN)
            }
            None => value_and_error(&self.back_transform[column], &self.model.coefficients, variance),
        };
        Ok(self.problem.design.columns.iter().map(one).collect())
    }

    /// The positions of the aliased coefficients, and of those that separation drives off.
    pub fn faults(&self) -> (Vec<usize>, Vec<usize>) {
        let absent = self.absent();
        let positions = |test: &dyn Fn(usize) -> bool| {
            self.problem.design.columns.iter().enumerate().filter(|entry| test(*entry.1)).map(|entry| entry.0).collect()
        };
        (positions(&|column| absent[column]), positions(&|column| !absent[column] && self.is_separated(column)))
    }

    /// Writes the raw form of a working covariance in term order, exactly symmetric.
    pub fn raw_covariance(&self, working: &Square, out: &mut [f64]) {
        let (columns, absent) = (&self.problem.design.columns, self.absent());
        crate::workers::map(out.chunks_mut(columns.len().max(1)).zip(columns), |(row, &i)| {
            for (entry, &j) in row.iter_mut().zip(columns) {
                let finite = [i, j].iter().all(|&column| !absent[column] && !self.is_separated(column));
                *entry = if finite {
                    working.between(&self.back_transform[i.min(j)], &self.back_transform[i.max(j)])
                } else {
                    f64::NAN
                };
            }
        });
    }

    /// A raw functional's value, and its standard error under a working `covariance`. Aliased coefficients count as zero.
    pub fn combination(&self, raw: &Sparse, covariance: &Square, workers: &Workers) -> Result<(f64, f64)> {
        if let Some(along) = self.divergent(raw) {
            return Ok((self.model.limits.cone.membership(workers).limit(&along)?, f64::NAN));
        }
        let row = combined(raw, &self.back_transform, 0.0);
        Ok(value_and_error(&row, &self.model.coefficients, |row| covariance.between(row, row)))
    }

    /// The Wald chi-square of a hypothesis. It is NaN if that involves an infinite coefficient, or if the covariance is
    /// singular there.
    pub fn wald(&self, restrictions: &[Restriction], workers: &Workers) -> Result<f64> {
        if restrictions.iter().any(|(_, raw)| self.divergent(raw).is_some()) {
            return Ok(f64::NAN);
        }
        let working = self.covariance()?;
        workers.run((restrictions.len() as f64).powi(3) / 30.0, || {
            let rows = working_restrictions(restrictions, &self.back_transform).0;
            let covariance = Square::from_rows(rows.len(), |i, out| {
                out.iter_mut().zip(&rows).skip(i).for_each(|(x, other)| *x = working.between(&rows[i].1, &other.1));
            })?;
            let floors: Vec<f64> = (0..rows.len()).map(|i| 1e-12 * covariance.row(i)[i]).collect();
            let factor = Cholesky::new(covariance.values, &floors);
            let values: Vec<f64> = rows.iter().map(|row| row.1.dot(&self.model.coefficients)).collect();
            let mut solved = values.clone();
            factor.solve(&mut solved);
            Ok(if factor.skipped.contains(&true) { f64::NAN } else { dot(&values, &solved) })
        })
    }
}
