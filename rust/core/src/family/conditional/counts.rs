//! The Poisson binomial distribution, built up a row at a time.

/// Counts that are less likely than this are left out. That keeps about 16 standard deviations on either side.
const NEGLIGIBLE: f64 = 1e-60;

/// The distribution of the number of events among some rows, from the count `first` on.
#[derive(Clone, Default)]
pub struct Counts {
    pub first: usize,
    pub probabilities: Vec<f64>,
}

impl Counts {
    /// Makes this the distribution for no rows.
    pub fn reset(&mut self) {
        self.first = 0;
        self.probabilities.clear();
        self.probabilities.push(1.0);
    }

    /// A count that has wrapped below zero has the probability zero, like any other that is not held.
    #[inline]
    pub fn get(&self, count: usize) -> f64 {
        self.probabilities.get(count.wrapping_sub(self.first)).copied().unwrap_or(0.0)
    }

    /// Makes this the distribution `before` with one more row, for counts up to `max_count`.
    pub fn set_after(&mut self, before: &Self, p: f64, q: f64, max_count: usize) {
        let old = &before.probabilities;
        let new = &mut self.probabilities;
        new.clear();
        new.push(q * old[0]);
        new.extend(old.iter().zip(&old[1..]).map(|(below, same)| p * below + q * same));
        if before.first + old.len() <= max_count {
            new.push(p * old[old.len() - 1]);
        }
        while new.len() > 1 && new[new.len() - 1] < NEGLIGIBLE {
            new.pop();
        }
        let unlikely = new.iter().position(|&probability| probability >= NEGLIGIBLE).unwrap_or(0);
        if unlikely > 0 {
            new.drain(..unlikely);
        }
        self.first = before.first + unlikely;
    }
}
