//! The probability of each level, and its derivatives in the linear predictors.

use super::Link;
use super::levels::{Family, Kind};
use crate::Result;
use crate::kernel::dense::add_products;
use crate::kernel::levels::softmax;
use crate::kernel::link::{Curve, curve};
use crate::kernel::{Panel, Prefetcher};

/// The probabilities of some rows, with a column for each level.
pub struct Probabilities {
    family: Family,
    link: Link,
    pub values: Panel,
    /// An ordinal model's predictors.
    predictors: Panel,
}

impl Probabilities {
    /// From a linear predictor for every level, the baseline too. Minus infinity gives a probability of zero.
    pub fn multinomial(family: Family, mut by_level: Panel) -> Self {
        let mut ln_totals = vec![0.0; by_level.column(0).len()];
        softmax(&mut by_level, &mut ln_totals);
        Self { family, link: Link::Logit, values: by_level, predictors: Panel::default() }
    }

    /// `F(t_k) - F(t_(k-1))`, from the tail in which the difference keeps its digits.
    pub fn ordinal(family: Family, link: Link, predictors: Panel) -> Result<Self> {
        let rows = predictors.column(0).len();
        let mut values = Panel::new(rows, family.levels)?;
        let mut last_below = vec![0.0; rows];
        let mut last_above = vec![1.0; rows];
        for predictor in 0..family.predictors() {
            let negated: Vec<f64> = predictors.column(predictor).iter().map(|t| -t).collect();
            let below = evaluate(link, Curve::Probability, predictors.column(predictor));
            let above = evaluate(link, Curve::Probability, &negated);
            for (i, value) in values.column_mut(predictor).iter_mut().enumerate() {
                *value = if last_below[i] > 0.5 { last_above[i] - above[i] } else { below[i] - last_below[i] };
            }
            last_below = below;
            last_above = above;
        }
        values.column_mut(family.levels - 1).copy_from_slice(&last_above);
        Ok(Self { family, link, values, predictors })
    }

    /// What the derivatives need besides the probabilities.
    pub fn differentiate(&self) -> Jacobian<'_> {
        let rows = self.values.column(0).len();
        let mut unlikely = vec![0.0; rows];
        for level in 0..self.family.levels {
            for (sum, &probability) in unlikely.iter_mut().zip(self.values.column(level)) {
                *sum += if probability > 0.5 { 0.0 } else { probability };
            }
        }
        let count = if self.family.kind == Kind::Ordinal { self.family.predictors() } else { 0 };
        let of_each = |function| (0..count).map(|j| evaluate(self.link, function, self.predictors.column(j))).collect();
        Jacobian {
            probabilities: self,
            unlikely,
            densities: of_each(Curve::Density),
            density_slopes: of_each(Curve::DensitySlope),
        }
    }
}

fn evaluate(link: Link, function: Curve, predictor: &[f64]) -> Vec<f64> {
    let mut values = vec![0.0; predictor.len()];
    curve(link, function, predictor, &Prefetcher::default(), &mut values);
    values
}

/// The derivatives of [`Probabilities`]. A level's are asked for only in [`Family::predictors_of`] it.
pub struct Jacobian<'a> {
    probabilities: &'a Probabilities,
    /// The sum of each row's probabilities of at most a half.
    unlikely: Vec<f64>,
    /// For each ordinal predictor, `F'` and `F''`.
    densities: Vec<Vec<f64>>,
    density_slopes: Vec<Vec<f64>>,
}

impl Jacobian<'_> {
    /// One minus a level's probability, with all its digits.
    pub fn complement(&self, level: usize) -> Vec<f64> {
        let rows = self.probabilities.values.column(level).iter().zip(&self.unlikely);
        rows.map(|(&probability, &unlikely)| if probability > 0.5 { unlikely } else { 1.0 - probability }).collect()
    }

    /// `dp_k / dt_j`: `p_k ([k = j + 1] - p_(j+1))` for the multinomial, and `F'(t_j)` or minus that for the ordinal.
    pub fn derivative(&self, level: usize, predictor: usize) -> Vec<f64> {
        let Probabilities { family, values, .. } = self.probabilities;
        let level_probabilities = values.column(level).iter();
        match family.kind {
            Kind::Multinomial if level == predictor + 1 => {
                level_probabilities.zip(self.complement(level)).map(|(p, q)| p * q).collect()
            }
            Kind::Multinomial => {
                level_probabilities.zip(values.column(predictor + 1)).map(|(p, other)| -p * other).collect()
            }
            Kind::Ordinal => self.densities[predictor].iter().map(|density| side(level, predictor) * density).collect(),
        }
    }

    /// The derivatives of each level's probability in a variable that moves the predictors at these `rates`.
    pub fn slopes<'a>(&'a self, rates: &'a Panel) -> Slopes<'a> {
        let Probabilities { family, values, .. } = self.probabilities;
        let mut mean_rate = vec![0.0; self.unlikely.len()];
        if family.kind == Kind::Multinomial {
            for predictor in 0..family.predictors() {
                add_products(&mut mean_rate, values.column(predictor + 1), rates.column(predictor));
            }
        }
        Slopes { jacobian: self, rates, mean_rate }
    }
}

/// One for the threshold above an ordinal level, and minus one for that below.
fn side(level: usize, predictor: usize) -> f64 {
    if predictor == level { 1.0 } else { -1.0 }
}

/// `s_k = sum_j(r_j dp_k / dt_j)` for some rates `r`.
pub struct Slopes<'a> {
    jacobian: &'a Jacobian<'a>,
    rates: &'a Panel,
    /// For the multinomial, `sum_j(p_(j+1) r_j)`.
    mean_rate: Vec<f64>,
}

impl Slopes<'_> {
    /// A multinomial level's rate less the mean rate.
    fn excess(&self, level: usize) -> Vec<f64> {
        match level.checked_sub(1) {
            Some(predictor) => {
                self.rates.column(predictor).iter().zip(&self.mean_rate).map(|(rate, mean)| rate - mean).collect()
            }
            None => self.mean_rate.iter().map(|mean| -mean).collect(),
        }
    }

    pub fn value(&self, level: usize) -> Vec<f64> {
        let Probabilities { family, values, .. } = self.jacobian.probabilities;
        let mut slope = vec![0.0; self.mean_rate.len()];
        match family.kind {
            Kind::Multinomial => add_products(&mut slope, values.column(level), &self.excess(level)),
            Kind::Ordinal => {
                for predictor in family.predictors_of(level) {
                    add_products(&mut slope, &self.jacobian.derivative(level, predictor), self.rates.column(predictor));
                }
            }
        }
        slope
    }

    /// `ds_k / dt_j` at fixed rates.
    pub fn derivative(&self, level: usize, predictor: usize) -> Vec<f64> {
        let Probabilities { family, values, .. } = self.jacobian.probabilities;
        if family.kind == Kind::Ordinal {
            let rows = self.jacobian.density_slopes[predictor].iter().zip(self.rates.column(predictor));
            return rows.map(|(density_slope, rate)| side(level, predictor) * density_slope * rate).collect();
        }
        // s_k = p_k e_k for the excess e, and de_k / dt_j = -p_(j+1) e_(j+1).
        let mut derivative = self.jacobian.derivative(level, predictor);
        let level_excess = self.excess(level);
        let other_excess = self.excess(predictor + 1);
        let level_probabilities = values.column(level);
        let other = values.column(predictor + 1);
        for (i, value) in derivative.iter_mut().enumerate() {
            *value = *value * level_excess[i] - level_probabilities[i] * other[i] * other_excess[i];
        }
        derivative
    }
}
