//! The statistics of an estimate, to and from a file.

use super::checked::{Checked, require};
use super::fields;
use crate::Result;
use crate::design::{CoefficientIndex, Design};
use crate::estimate::{Clustering, Fingerprint, Statistics};

pub fn save(statistics: &Statistics, design: &Design) -> fields::Statistics {
    fields::Statistics {
        rank: statistics.rank,
        has_constant: statistics.has_constant,
        iterations: statistics.iterations,
        observations: statistics.observations,
        mean_weight: statistics.mean_weight,
        successes: statistics.successes,
        failures: statistics.failures,
        levels: statistics.levels.clone(),
        grouped: statistics.grouped,
        log_likelihood: statistics.log_likelihood,
        null_log_likelihood: statistics.null_log_likelihood,
        saturated: statistics.saturated,
        binomial: statistics.binomial,
        penalised: statistics.penalised,
        penalised_null: statistics.penalised_null,
        separated_rows: statistics.separated_rows,
        clusters: statistics.clusters,
        clustering: save_clustering(&statistics.clustering, design),
        wald: statistics.wald,
        fingerprint: save_fingerprint(&statistics.fingerprint),
        binary_columns: statistics.binary_columns.clone(),
    }
}

fn save_clustering(clustering: &Clustering, design: &Design) -> fields::Clustering {
    let without_error = clustering.without_error.iter().filter_map(|&column| design.positions[column]);
    fields::Clustering {
        counts: clustering.counts.clone(),
        repaired: clustering.repaired,
        without_error: ascending(without_error),
        understated: ascending(clustering.understated.iter().copied()),
        has_nested_effect: clustering.has_nested_effect,
    }
}

fn ascending(coefficients: impl Iterator<Item = CoefficientIndex>) -> Vec<usize> {
    let mut indices: Vec<usize> = coefficients.map(|index| index.0).collect();
    indices.sort_unstable();
    indices
}

fn save_fingerprint(fingerprint: &Fingerprint) -> fields::Fingerprint {
    fields::Fingerprint {
        rows: fingerprint.rows,
        outcome: fingerprint.outcome,
        dense: fingerprint.dense.iter().map(|&(index, hash)| (index.0, hash)).collect(),
        factors: fingerprint.factors.clone(),
        placed: fingerprint.placed.clone(),
    }
}

/// The inverse of [`save`].
pub fn restore(saved: fields::Statistics, design: &Design) -> Result<Statistics> {
    require(saved.rank <= design.columns.len() + design.absorbed_levels())?;
    Ok(Statistics {
        rank: saved.rank,
        has_constant: saved.has_constant,
        iterations: saved.iterations,
        observations: saved.observations,
        mean_weight: saved.mean_weight,
        successes: saved.successes,
        failures: saved.failures,
        levels: saved.levels,
        grouped: saved.grouped,
        log_likelihood: saved.log_likelihood,
        null_log_likelihood: saved.null_log_likelihood,
        saturated: saved.saturated,
        binomial: saved.binomial,
        penalised: saved.penalised,
        penalised_null: saved.penalised_null,
        separated_rows: saved.separated_rows,
        clusters: saved.clusters,
        clustering: restore_clustering(saved.clustering, &Checked(design))?,
        wald: saved.wald,
        fingerprint: restore_fingerprint(saved.fingerprint),
        binary_columns: saved.binary_columns,
    })
}

fn restore_clustering(saved: fields::Clustering, checked: &Checked) -> Result<Clustering> {
    Ok(Clustering {
        counts: saved.counts,
        repaired: saved.repaired,
        without_error: checked.ascending_columns(&saved.without_error)?,
        understated: saved.understated.iter().map(|&index| checked.coefficient(index)).collect::<Result<_>>()?,
        has_nested_effect: saved.has_nested_effect,
    })
}

fn restore_fingerprint(saved: fields::Fingerprint) -> Fingerprint {
    Fingerprint {
        rows: saved.rows,
        outcome: saved.outcome,
        dense: saved.dense.into_iter().map(|(index, hash)| (CoefficientIndex(index), hash)).collect(),
        factors: saved.factors,
        placed: saved.placed,
    }
}
