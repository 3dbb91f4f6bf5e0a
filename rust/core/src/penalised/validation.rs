//! The cross-validated deviance of each penalty, as `cv.glmnet` defines it.

use serde::Serialize;

use super::Solution;
use super::training::Training;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Validation {
    /// For each penalty, the mean of the folds' mean deviances, by their weights.
    pub deviance: Vec<f64>,
    pub std_err: Vec<f64>,
    /// For each fold that has any weight, its mean deviance at each penalty.
    pub fold_deviance: Vec<Vec<f64>>,
    pub fold_weights: Vec<f64>,
}

impl Validation {
    pub(super) fn add_fold(&mut self, training: &Training, path: &[Solution]) {
        let deviance =
            |fit: &Solution| 2.0 * (training.held_saturated - fit.held_log_likelihood) / training.held_weight;
        self.fold_deviance.push(path.iter().map(deviance).collect());
        self.fold_weights.push(training.held_weight);
    }

    /// Sums up the folds, of which there must be two or more.
    pub(super) fn conclude(&mut self) {
        let total_weight: f64 = self.fold_weights.iter().sum();
        let freedom = (self.fold_weights.len() - 1) as f64;
        for k in 0..self.fold_deviance[0].len() {
            let folds =
                || self.fold_deviance.iter().zip(&self.fold_weights).map(|(deviances, weight)| (deviances[k], weight));
            let mean = folds().map(|(deviance, weight)| weight * deviance).sum::<f64>() / total_weight;
            let squares: f64 = folds().map(|(deviance, weight)| weight * (deviance - mean).powi(2)).sum();
            self.deviance.push(mean);
            self.std_err.push((squares / total_weight / freedom).sqrt());
        }
    }
}
