//! Averages with their gradients, and the standard errors of weighted sums of them by the delta method.

use foldhash::HashMap;

use crate::Result;
use crate::kernel::dense::add_multiple;
use crate::linalg::cone::Membership;
use crate::linalg::{Sparse, Square, dot};
use crate::predictor::Predictor;
use crate::workers::Workers;

/// A sum of means this much smaller than its terms is rounding. Each mean has a few digits fewer than a float.
pub(super) const MEAN_ROUNDING: f64 = 1e-9;

/// The mean of something over a subgroup's trials.
///
/// Its gradient in the working coefficients is `unshared`, plus the `shared` gradients times these weights.
/// Thousands of levels thus need only a few products with the covariance.
#[derive(Clone, Default)]
pub struct Average {
    pub value: f64,
    pub shared: Sparse,
    pub unshared: Sparse,
    /// The shares of the trials that separation makes certain failures and certain successes.
    pub certain: [f64; 2],
    /// For a mean linear predictor, the mean row's products with the aliased directions and then those of separation.
    pub undetermined: Sparse,
}

impl Average {
    pub fn unidentified() -> Self {
        Self { value: f64::NAN, ..Self::default() }
    }
}

#[derive(Clone)]
pub struct Answers {
    /// How many were averaged over.
    pub rows: usize,
    /// Those that hold any rows, each with an average for every question.
    pub subgroups: Vec<Subgroup>,
    /// The number of aliased directions.
    pub aliased: usize,
    /// With absorbed effects: for each gradient of each subgroup in turn, its part in their levels.
    pub by_level: Vec<Vec<f64>>,
}

impl Answers {
    /// The same answers, for a covariance in which each of [`Self::by_level`] is one more coefficient.
    pub fn with_levels_as_coefficients(&self) -> Self {
        let mut subgroups = self.subgroups.clone();
        for (k, gradient) in subgroups.iter_mut().flat_map(|subgroup| &mut subgroup.gradients).enumerate() {
            gradient.extend((0..self.by_level.len()).map(|other| f64::from(other == k)));
        }
        Self { rows: self.rows, subgroups, aliased: self.aliased, by_level: Vec::new() }
    }
}

/// The answers for one subgroup.
#[derive(Clone)]
pub struct Subgroup {
    /// Its place among the combinations of the grouping factors' levels.
    pub index: usize,
    pub averages: Vec<Average>,
    pub gradients: Vec<Vec<f64>>,
}

/// The limit of a function of the coefficients that has these products with the `aliased` directions and, after them,
/// those of separation. None if the finite coefficients settle it.
pub(super) fn limit(products: &Sparse, aliased: usize, cone: &mut Membership) -> Result<Option<f64>> {
    match products.iter().next() {
        None => Ok(None),
        Some((first, _)) if first < aliased => Ok(Some(f64::NAN)),
        Some(_) => cone.limit(&products.iter().map(|(k, product)| (k - aliased, product)).collect()).map(Some),
    }
}

impl Subgroup {
    /// The value and the standard error of each weighted sum of the averages. With no `covariance` the errors are NaN.
    pub fn combine(
        &self,
        sums: &[Sparse],
        predictor: &Predictor,
        aliased: usize,
        covariance: Option<&Square>,
        workers: &Workers,
    ) -> Result<Vec<(f64, f64)>> {
        let mut cone = predictor.limits.cone.membership(workers);
        let mut variances = covariance.map(|covariance| Variances::new(covariance, &self.gradients));
        let mut results = Vec::with_capacity(sums.len());
        for weights in sums {
            workers.check()?;
            let value: f64 = weights.iter().map(|(k, weight)| weight * self.averages[k].value).sum();
            let undetermined = self.weighted(weights, |average| &average.undetermined, MEAN_ROUNDING);
            if value.is_nan() {
                results.push((f64::NAN, f64::NAN));
            } else if let Some(limit) = limit(&undetermined, aliased, &mut cone)? {
                results.push((limit, f64::NAN));
            } else if let Some(variances) = variances.as_mut().filter(|_| self.is_regular(weights)) {
                let shared = self.weighted(weights, |average| &average.shared, 0.0);
                let unshared = self.weighted(weights, |average| &average.unshared, 0.0);
                results.push((value, variances.of(&shared, &unshared).sqrt()));
            } else {
                results.push((value, f64::NAN));
            }
        }
        Ok(results)
    }

    fn weighted(&self, weights: &Sparse, part: impl Fn(&Average) -> &Sparse, noise: f64) -> Sparse {
        let terms = |(k, weight): (usize, f64)| part(&self.averages[k]).iter().map(move |(j, x)| (j, weight * x));
        Sparse::sum(weights.iter().flat_map(terms).collect(), noise)
    }

    /// Whether the delta method holds. It does not where separation settles every row, or more rows in one scenario
    /// than in another: the value is then a limit along an infinite coefficient.
    fn is_regular(&self, weights: &Sparse) -> bool {
        let Some((first, _)) = weights.iter().next() else { return true };
        let certain = self.averages[first].certain;
        certain[0] + certain[1] < 1.0 - MEAN_ROUNDING
            && weights.iter().all(|(k, _)| self.averages[k].certain == certain)
    }
}

/// Quadratic forms `g'Vg` of gradients `g = G shared + unshared`.
struct Variances<'a> {
    covariance: &'a Square,
    gradients: &'a [Vec<f64>],
    /// The columns of `VG`.
    products: Vec<Vec<f64>>,
    /// The entries of `G'VG` that have been needed.
    known: HashMap<(usize, usize), f64>,
}

impl<'a> Variances<'a> {
    fn new(covariance: &'a Square, gradients: &'a [Vec<f64>]) -> Self {
        // A gradient is zero in the columns of all levels but one of a factor that its scenario sets.
        let product = |gradient: &Vec<f64>| {
            let mut product = vec![0.0; gradient.len()];
            for (j, &x) in gradient.iter().enumerate().filter(|(_, x)| **x != 0.0) {
                add_multiple(&mut product, x, covariance.row(j));
            }
            product
        };
        Self { covariance, gradients, products: crate::workers::map(gradients, product), known: HashMap::default() }
    }

    /// NaN if it is negative beyond rounding, as it can be for absorbed effects under several ways of clusters.
    fn of(&mut self, shared: &Sparse, unshared: &Sparse) -> f64 {
        let mut variance = self.covariance.between(unshared, unshared);
        let mut size = variance.abs();
        for (j, a) in shared.iter() {
            variance += 2.0 * a * unshared.dot(&self.products[j]);
            for (k, b) in shared.iter().take_while(|&(k, _)| k <= j) {
                let entry = self.known.entry((j, k)).or_insert_with(|| dot(&self.gradients[j], &self.products[k]));
                // The sum covers k <= j, so a term off the diagonal counts twice.
                let multiplicity = if j == k { 1.0 } else { 2.0 };
                let term = multiplicity * a * b * *entry;
                variance += term;
                size += term.abs();
            }
        }
        if variance < -MEAN_ROUNDING * size { f64::NAN } else { variance.max(0.0) }
    }
}
