//! The columns that a fit works on. All the others have zero coefficients, which the KKT conditions then confirm.

use crate::penalised::penalty::{Penalty, Strength};
use crate::penalised::training::Training;

/// A column joins if its score is within this share of its lasso penalty, since it may well reach it.
const NEARLY: f64 = 0.9;
/// The set may always grow by so many columns at once.
const MIN_GROWTH: usize = 100;
/// Fingerprints and scores that differ by less than this share are equal but for rounding.
const SAME: f64 = 1e-9;

#[derive(Clone, Default)]
pub struct WorkingSet {
    /// Ascending.
    pub columns: Vec<u32>,
    pub strengths: Vec<Strength>,
    pub coefficients: Vec<f64>,
}

/// Chooses working sets for one penalty.
pub struct Screen<'a> {
    pub training: &'a Training,
    pub penalty: Penalty,
    pub rows: usize,
}

impl Screen<'_> {
    #[inline]
    pub fn strength(&self, column: usize) -> Strength {
        self.penalty.on(self.training.scales[column])
    }

    /// The columns that have a coefficient or no lasso penalty, and the likeliest of the others. Both vectors cover all
    /// the columns.
    pub fn choose(&self, coefficients: &[f64], scores: &[f64]) -> WorkingSet {
        let mut columns = Vec::new();
        let mut candidates = Vec::new();
        for (j, (&b, score)) in coefficients.iter().zip(scores).enumerate() {
            let strength = self.strength(j);
            if strength.is_smooth_at(b) {
                columns.push(j as u32);
            } else if score.abs() > NEARLY * strength.l1 {
                candidates.push(j as u32);
            }
        }
        let pressure = |j: u32| scores[j as usize].abs() / self.strength(j as usize).l1;
        if self.penalty.ridge == 0.0 {
            candidates = self.without_duplicates(&columns, candidates, pressure);
        }
        // The lasso never needs more columns than there are rows.
        let growth = columns.len().max(self.rows / 4).max(MIN_GROWTH);
        if candidates.len() > growth {
            candidates.select_nth_unstable_by(growth, |&a, &b| pressure(b).total_cmp(&pressure(a)).then(a.cmp(&b)));
            candidates.truncate(growth);
        }
        columns.extend(candidates);
        self.set_of(columns, coefficients)
    }

    pub fn joined(&self, a: &WorkingSet, b: &WorkingSet, coefficients: &[f64]) -> WorkingSet {
        self.set_of([&a.columns[..], &b.columns[..]].concat(), coefficients)
    }

    fn set_of(&self, mut columns: Vec<u32>, coefficients: &[f64]) -> WorkingSet {
        columns.sort();
        columns.dedup();
        WorkingSet {
            strengths: columns.iter().map(|&j| self.strength(j as usize)).collect(),
            coefficients: columns.iter().map(|&j| coefficients[j as usize]).collect(),
            columns,
        }
    }

    /// The lasso can share a coefficient among duplicates of a column in any way. Only the first of them is let in. A
    /// column that merely has the same fingerprint gets in as soon as its `pressure` is the greater, so no minimum is
    /// lost.
    fn without_duplicates(&self, members: &[u32], candidates: Vec<u32>, pressure: impl Fn(u32) -> f64) -> Vec<u32> {
        let entry = |j: u32, is_candidate: bool| (self.training.fingerprints[j as usize], is_candidate, j);
        let penalised = members.iter().filter(|&&j| self.strength(j as usize).l1 > 0.0);
        let mut entries: Vec<_> = penalised.map(|&j| entry(j, false)).collect();
        entries.extend(candidates.into_iter().map(|j| entry(j, true)));
        entries.sort_unstable_by_key(|entry| entry.0.to_bits());
        let mut kept = Vec::new();
        for duplicates in entries.chunk_by_mut(|a, b| b.0 - a.0 <= SAME * b.0) {
            duplicates.sort_unstable_by_key(|&(_, is_candidate, j)| (is_candidate, j));
            let mut greatest = 0.0;
            for &(_, is_candidate, j) in &*duplicates {
                if is_candidate && pressure(j) > greatest * (1.0 + SAME) {
                    kept.push(j);
                }
                greatest = pressure(j).max(greatest).max(1.0);
            }
        }
        kept
    }

    /// Whether the `wider` set has a column outside the `present` one whose coefficient should leave zero.
    pub fn finds_violators(&self, present: &WorkingSet, wider: &WorkingSet, scores: &[f64]) -> bool {
        let is_violator = |j: usize| self.strength(j).admits(scores[j]);
        let mut zeros = wider.columns.iter().zip(&wider.coefficients).filter(|entry| *entry.1 == 0.0);
        zeros.any(|(j, _)| is_violator(*j as usize) && present.columns.binary_search(j).is_err())
    }
}
