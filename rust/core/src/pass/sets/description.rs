//! Facts about the sets that no coefficient affects.

use serde::{Deserialize, Serialize};

use super::records::{MAX_SET_SIZE, Record};
use crate::error::SetFault;
use crate::pass::summary::DataSummary;
use crate::workers::Merge;
use crate::{Error, Result};

/// Sampling weights that differ by less than this share are equal but for rounding.
const SAME_WEIGHT: f64 = 1e-12;

/// Rows are counted by their frequencies.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct SetCounts {
    /// The sets with both outcomes.
    pub used: usize,
    /// Those with one outcome, and their rows.
    pub dropped: usize,
    pub dropped_rows: f64,
}

/// Totals over the sets with both outcomes, named as in [`DataSummary`].
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Totals {
    pub sets: SetCounts,
    rows: usize,
    frequencies: f64,
    weight: f64,
    /// The reciprocal of the least weight, so that zero stands for no set.
    lightness: f64,
    successes: f64,
    failures: f64,
    binomial: f64,
}

/// The outcomes of one set, with each row counted by its frequency weight.
#[derive(Clone, Copy, Default)]
pub struct Outcomes {
    pub events: usize,
    pub non_events: usize,
}

impl Outcomes {
    #[inline]
    pub fn of(set: &[Record]) -> Self {
        Self { events: set.iter().map(Record::events).sum(), non_events: set.iter().map(Record::non_events).sum() }
    }

    /// The count of the rarer outcome. A set without any says nothing about the slopes.
    #[inline]
    pub fn rarer(self) -> usize {
        self.events.min(self.non_events)
    }

    #[inline]
    pub fn size(self) -> usize {
        self.events + self.non_events
    }

    /// The logarithm of the number of ways to place the events.
    pub fn log_arrangements(self) -> f64 {
        let log_factorial = |count: usize| libm::lgamma(count as f64 + 1.0);
        log_factorial(self.size()) - log_factorial(self.events) - log_factorial(self.non_events)
    }
}

/// A set's sampling weight, its rows counted by their frequencies, and the logarithms of their binomial coefficients.
struct Counted {
    weight: f64,
    frequencies: f64,
    binomial: f64,
}

impl Counted {
    /// Fails unless the rows agree in their weight and their clusters.
    fn checked(set: &[Record]) -> Result<Self> {
        let refuse = |fault| Err(Error::Sets { fault });
        let weight = set[0].sampling_weight();
        let mut frequencies = 0.0;
        let mut binomial = 0.0;
        for record in set {
            if !record.cluster_keys().eq(set[0].cluster_keys()) {
                return refuse(SetFault::SplitByClusters);
            }
            if (record.sampling_weight() - weight).abs() > SAME_WEIGHT * weight {
                return refuse(SetFault::UnequalWeights);
            }
            match record.frequency_of_trials() {
                Some(frequency) => {
                    let whole_frequency = frequency as usize;
                    let unweighted = Outcomes {
                        events: record.events() / whole_frequency,
                        non_events: record.non_events() / whole_frequency,
                    };
                    binomial += frequency * unweighted.log_arrangements();
                    frequencies += frequency;
                }
                None => frequencies += (record.events() + record.non_events()) as f64,
            }
        }
        Ok(Self { weight, frequencies, binomial })
    }
}

impl Totals {
    /// Checks and counts one set.
    #[inline(always)]
    pub fn add(&mut self, set: &[Record], outcomes: Outcomes) -> Result<()> {
        let Counted { weight, frequencies, binomial } = if set[0].has_set_roles() {
            Counted::checked(set)?
        } else {
            Counted { weight: 1.0, frequencies: outcomes.size() as f64, binomial: 0.0 }
        };
        if outcomes.rarer() == 0 {
            self.sets.dropped += 1;
            self.sets.dropped_rows += frequencies;
            return Ok(());
        }
        if outcomes.size() > MAX_SET_SIZE.max(set.len()) {
            return Err(Error::Sets { fault: SetFault::TooManyCopies });
        }
        self.merge(Self {
            sets: SetCounts { used: 1, ..SetCounts::default() },
            rows: set.len(),
            frequencies,
            weight: weight * frequencies,
            lightness: weight.recip(),
            successes: weight * outcomes.events as f64,
            failures: weight * outcomes.non_events as f64,
            binomial: weight * binomial,
        });
        Ok(())
    }
}

impl Merge for Totals {
    #[inline]
    fn merge(&mut self, other: Self) {
        self.sets.used += other.sets.used;
        self.sets.dropped += other.sets.dropped;
        self.sets.dropped_rows += other.sets.dropped_rows;
        self.rows += other.rows;
        self.frequencies += other.frequencies;
        self.weight += other.weight;
        self.lightness = self.lightness.max(other.lightness);
        self.successes += other.successes;
        self.failures += other.failures;
        self.binomial += other.binomial;
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Description {
    /// Of all the used rows. It is absent in the description of some of a frame's sets.
    pub(super) all_rows: Option<DataSummary>,
    pub totals: Totals,
    /// The log-likelihood if every linear predictor is zero.
    pub uniform_log_likelihood: f64,
    /// For each column, a bound on how far two rows of one set differ.
    pub spreads: Vec<f64>,
    /// For each column, the sum of squares over one row of each set.
    squares: Vec<f64>,
}

impl Description {
    pub(super) fn zero(columns: usize) -> Self {
        Self {
            all_rows: None,
            totals: Totals::default(),
            uniform_log_likelihood: 0.0,
            spreads: vec![0.0; columns],
            squares: vec![0.0; columns],
        }
    }

    /// Adds one row of a set.
    #[inline]
    pub(super) fn add_squares(&mut self, record: &Record) {
        for (sum, x) in self.squares.iter_mut().zip(record.dense()) {
            *sum += x * x;
        }
        for &(column, x) in record.entries {
            self.squares[column] += x * x;
        }
    }

    /// The root mean square of each column, before any difference is taken.
    pub fn sizes(&self) -> Vec<f64> {
        self.squares.iter().map(|sum| (sum / self.totals.sets.used as f64).sqrt()).collect()
    }

    /// The summary of the used rows, with the totals of the sets that have both outcomes.
    pub fn summary(&self) -> DataSummary {
        let mut summary = self.all_rows.clone().unwrap_or_default();
        let totals = &self.totals;
        summary.rows = totals.rows;
        summary.frequencies = totals.frequencies;
        summary.weight = totals.weight;
        summary.least_weight = totals.lightness.recip();
        summary.successes = totals.successes;
        summary.failures = totals.failures;
        summary.binomial = totals.binomial;
        // The saturated model gives each set's counts the probability one.
        summary.saturated = -totals.binomial;
        summary.grouped = false;
        // A difference of two rows has the entries of both.
        summary.longest *= 2;
        summary
    }
}

impl Merge for Description {
    fn merge(&mut self, other: Self) {
        self.all_rows.merge(other.all_rows);
        self.totals.merge(other.totals);
        self.uniform_log_likelihood += other.uniform_log_likelihood;
        self.squares.merge(other.squares);
        for (spread, other) in self.spreads.iter_mut().zip(other.spreads) {
            *spread = spread.max(other);
        }
    }
}
