//! From a pass's totals to an average with its gradient.

use super::delta::{Average, MEAN_ROUNDING};
use crate::design::{Basis, Problem};
use crate::linalg::Sparse;
use crate::linalg::sparse::{CANCELLED, combined};
use crate::pass::subgroups::Total;
use crate::predictor::Predictor;

/// How an average follows from the pass's summands.
#[derive(Clone, Default)]
pub(super) struct Recipe {
    /// Its value is this weighted sum of them.
    pub weights: Sparse,
    /// In centred coordinates, what the scenario adds to every row that was summed.
    pub moved: Sparse,
    pub kind: Kind,
}

#[derive(Clone, Copy, Default)]
pub(super) enum Kind {
    /// The summands already allow for `moved`.
    #[default]
    Summed,
    /// `moved` has this limit, which becomes every row's linear predictor.
    Limit(f64),
    LinearPredictor,
    /// The mean density times the coefficients of `moved`, here the derivative of every row.
    ConstantSlope,
}

/// A gradient in the centred coefficients, as one in the working coefficients.
pub(super) fn working_gradient(basis: &Basis, centred: &Sparse) -> Sparse {
    let replaced = &basis.replaced;
    let kept =
        centred.iter().filter(|(column, _)| replaced.iter().all(|(replaced_column, _)| replaced_column != column));
    let product = |vector: &Sparse| centred.iter().map(|(column, x)| x * vector.get(column)).sum();
    kept.chain(replaced.iter().map(|(column, vector)| (*column, product(vector)))).collect()
}

/// The model in centred coordinates, with the directions that its finite coefficients leave open.
pub(super) struct Coefficients<'a> {
    pub problem: &'a Problem,
    pub predictor: &'a Predictor,
    pub centred: Vec<f64>,
    /// By column. The first `aliased` directions are aliased, and the rest are those of separation.
    pub undetermined: Vec<Sparse>,
    pub typical: Vec<f64>,
    pub aliased: usize,
}

impl Coefficients<'_> {
    pub fn products(&self, centred: &Sparse) -> Sparse {
        combined(centred, &self.undetermined, CANCELLED)
    }

    fn working(&self, centred: &Sparse) -> Sparse {
        working_gradient(&self.problem.basis, centred)
    }

    pub fn mean_gradient(&self, total: &Total, trials: f64) -> Vec<f64> {
        let mut gradient = self.problem.basis.settle(total.gradient.clone());
        self.working(&Sparse::from_dense(&total.centred)).add_to(&mut gradient, 1.0);
        gradient.iter().map(|x| x / trials).collect()
    }

    /// The products of the mean row with the undetermined directions, from the total of a linear predictor.
    fn mean_products(&self, total: &Total, trials: f64, moved: &Sparse) -> Sparse {
        if self.typical.is_empty() {
            return Sparse::default();
        }
        let mean = Sparse::from_dense(&total.gradient[..self.centred.len()]).divided(trials);
        let products = combined(&mean.iter().chain(moved.iter()).collect(), &self.undetermined, MEAN_ROUNDING);
        products.iter().filter(|&(k, product)| product.abs() > MEAN_ROUNDING * self.typical[k]).collect()
    }

    pub fn average(&self, recipe: &Recipe, totals: &[&Total], trials: f64) -> Average {
        let Recipe { weights, moved, kind } = recipe;
        let Some((first, _)) = weights.iter().next().filter(|(k, _)| totals[*k].non_finite.unidentified == 0.0) else {
            return Average::unidentified();
        };
        let mean = |part: fn(&Total) -> f64| weights.iter().map(|(k, w)| w * part(totals[k])).sum::<f64>() / trials;
        let times = |factor: f64, vector: &Sparse| vector.iter().map(|(k, x)| (k, factor * x)).collect();
        let non_finite = totals[first].non_finite;
        let summed = Average {
            value: mean(|total| total.value),
            shared: weights.clone(),
            unshared: times(mean(|total| total.derivative), &self.working(moved)),
            certain: [non_finite.failures / trials, non_finite.successes / trials],
            undetermined: Sparse::default(),
        };
        match *kind {
            Kind::Summed => summed,
            Kind::Limit(f64::NEG_INFINITY) if non_finite.successes == 0.0 => {
                Average { value: 0.0, certain: [1.0, 0.0], ..Average::default() }
            }
            Kind::Limit(f64::INFINITY) if non_finite.failures == 0.0 => {
                Average { value: 1.0, certain: [0.0, 1.0], ..Average::default() }
            }
            Kind::Limit(_) => Average::unidentified(),
            Kind::LinearPredictor => Average {
                value: summed.value + moved.dot(&self.centred),
                undetermined: self.mean_products(totals[first], trials, moved),
                ..summed
            },
            Kind::ConstantSlope if self.products(moved).is_empty() => {
                let rate = moved.dot(&self.centred);
                let unshared = times(summed.value, &self.working(moved));
                Average { value: rate * summed.value, shared: times(rate, weights), unshared, ..summed }
            }
            Kind::ConstantSlope => Average::unidentified(),
        }
    }
}
