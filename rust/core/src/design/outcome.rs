//! A block's successes, failures, weights and offset, and the rows whose weight is taken away.

use super::{Block, Exclusion};
use crate::kernel::dense::complement;
use crate::kernel::link::Counts;
use crate::kernel::{Panel, padded};
use crate::{Error, Result};

const SUCCESS: usize = 0;
const FAILURE: usize = 1;
const FREQUENCY: usize = 2;
const WEIGHT: usize = 3;
const OFFSET: usize = 4;

pub(super) fn panel(capacity: usize) -> Result<Panel> {
    let mut panel = Panel::new(capacity, 5)?;
    panel.column_mut(FREQUENCY).fill(1.0);
    Ok(panel)
}

impl Block<'_> {
    #[inline]
    pub fn counts(&self) -> Counts<'_> {
        Counts {
            success: self.outcome.column(SUCCESS),
            failure: self.outcome.column(FAILURE),
            single: self.single,
            prefetcher: &self.dense.prefetcher,
        }
    }

    pub fn counts_mut(&mut self) -> [&mut [f64]; 2] {
        self.single = false;
        self.outcome.split()
    }

    /// How many rows each stands for.
    #[inline]
    pub fn frequencies(&self) -> &[f64] {
        self.outcome.column(FREQUENCY)
    }

    /// What multiplies each row's successes and failures: its frequency weight times its sampling weight.
    pub fn weights(&self) -> &[f64] {
        self.outcome.column(if self.problem().outcome.sampling.is_some() { WEIGHT } else { FREQUENCY })
    }

    pub fn offset(&self) -> Option<&[f64]> {
        self.problem().design.offset.as_ref().map(|_| self.outcome.column(OFFSET))
    }

    pub(super) fn read_outcome(&mut self) -> Result<()> {
        let problem = self.problem();
        let mut panel = std::mem::take(&mut self.outcome);
        let outcome = &problem.outcome;
        panel.resize(self.span.len());
        let sources =
            [&outcome.successes, &outcome.trials, &outcome.frequency, &outcome.sampling, &problem.design.offset];
        for (column, expr) in sources.into_iter().enumerate() {
            if let Some(expr) = expr {
                self.evaluate(expr, panel.column_mut(column))?;
            }
        }
        panel.resize(self.len);
        let [success, failure, frequencies, weight] = panel.split();
        if outcome.trials.is_none() {
            complement(success, failure, self.len);
        } else if let Some(i) = success.iter_mut().zip(&mut *failure).position(|(y, trials)| !split_trials(y, trials)) {
            return Err(Error::Counts { row: self.row(i), successes: success[i], trials: failure[i] });
        }
        let scale = |values: &mut [f64], by: &[f64]| {
            for (x, by) in values.iter_mut().zip(by) {
                *x *= by;
            }
        };
        if outcome.sampling.is_some() {
            scale(weight, frequencies);
        }
        if outcome.sampling.is_some() || outcome.frequency.is_some() {
            let weight = if outcome.sampling.is_some() { &*weight } else { &*frequencies };
            for counts in [success, failure] {
                scale(counts, weight);
            }
        }
        self.single = outcome.trials.is_none() && outcome.sampling.is_none() && outcome.frequency.is_none();
        self.outcome = panel;
        Ok(())
    }

    /// Takes the weight from the rows that the problem sets aside.
    pub(super) fn exclude_rows(&mut self) {
        self.excluded.clear();
        if self.problem().exclusions.is_empty() {
            return;
        }
        let mut marked = vec![false; self.len];
        for rule in &self.problem().exclusions {
            match rule {
                Exclusion::Columns(columns) => self.mark_entries(columns, &mut marked),
                Exclusion::Drifting { coefficients, step } => {
                    let mut eta = vec![0.0; padded(self.len)];
                    let mut moved = vec![0.0; padded(self.len)];
                    self.centred_product(coefficients, &mut eta);
                    self.add_offset(&mut eta);
                    self.centred_product(step, &mut moved);
                    for (i, mark) in marked.iter_mut().enumerate() {
                        *mark |= moved[i].abs() > 1.0 || self.is_perfect(i, eta[i]);
                    }
                }
                Exclusion::Directions(_) => {}
            }
        }
        for projector in &self.reader.projectors {
            projector.for_each_moved(self, |_| true, |i, _| marked[i] = true);
        }
        let [success, failure] = self.outcome.split();
        let rows = (0..self.len).filter(|&i| marked[i]);
        self.excluded.extend(rows.map(|i| (i, std::mem::take(&mut success[i]), std::mem::take(&mut failure[i]))));
    }

    /// Marks the rows that have an entry, other than a raw zero, in one of the `columns`.
    fn mark_entries(&self, columns: &[bool], marked: &mut [bool]) {
        for cells in &self.cells {
            let hits = cells.columns.iter().enumerate().filter(|entry| columns[*entry.1 as usize]);
            for (i, _) in hits {
                marked[i] |= cells.raw.get(i) != Some(&0.0);
            }
        }
        for (mark, (indices, values)) in marked.iter_mut().zip(self.sparse.rows()) {
            *mark |= indices.iter().zip(values).any(|(&j, &x)| columns[self.dense.width() + j as usize] && x != 0.0);
        }
    }

    /// Whether row `i` has weight, and a probability under 1e-9 of the outcome that it does not have.
    pub fn is_perfect(&self, i: usize, eta: f64) -> bool {
        let certain = self.problem().link.certain_margin(eta > 0.0);
        (certain..f64::INFINITY).contains(&self.margin(i, eta))
    }

    /// How far `eta` is on the side of row `i`'s outcome. A row with both outcomes has no side.
    #[inline]
    pub fn margin(&self, i: usize, eta: f64) -> f64 {
        let Counts { success, failure, .. } = self.counts();
        f64::min(
            if success[i] > 0.0 { eta } else { f64::INFINITY },
            if failure[i] > 0.0 { -eta } else { f64::INFINITY },
        )
    }
}

/// Turns successes and trials into successes and failures, if they are counts. A proportion times its trials may miss a
/// whole number by rounding.
#[inline]
fn split_trials(successes: &mut f64, trials: &mut f64) -> bool {
    let whole =
        |x: f64| Some((x + 0.5) as i64 as f64).filter(|near| (x - near).abs() <= 1e-9 * near.max(1.0) && *near >= 0.0);
    match (whole(*successes), whole(*trials)) {
        (Some(y), Some(m)) if y <= m => (*successes, *trials) = (y, m - y),
        _ => return false,
    }
    true
}
