//! Sparse vectors over coefficients, and Gaussian elimination among them.

use std::collections::BTreeSet;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

/// A difference this much smaller than its operands is rounding, and becomes an exact zero.
pub const CANCELLED: f64 = 1e-10;

/// Indices ascend, and no value is zero.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sparse(Vec<(usize, f64)>);

impl FromIterator<(usize, f64)> for Sparse {
    /// Entries may come in any order; those with one index are added.
    fn from_iter<I: IntoIterator<Item = (usize, f64)>>(entries: I) -> Self {
        Self::sum(entries.into_iter().collect(), 0.0)
    }
}

impl Sparse {
    /// Adds up the terms of each index, and drops a sum that is no more than `noise` times the size of its terms.
    pub fn sum(mut terms: Vec<(usize, f64)>, noise: f64) -> Self {
        terms.sort_by_key(|term| term.0);
        let mut kept = 0;
        let mut next = 0;
        while let Some(&(index, _)) = terms.get(next) {
            let mut sum = 0.0;
            let mut size = 0.0;
            while let Some(&(_, value)) = terms.get(next).filter(|term| term.0 == index) {
                sum += value;
                size += f64::abs(value);
                next += 1;
            }
            terms[kept] = (index, sum);
            kept += usize::from(sum != 0.0 && (noise == 0.0 || f64::abs(sum) > noise * size));
        }
        terms.truncate(kept);
        Self(terms)
    }

    pub fn unit(index: usize) -> Self {
        Self(vec![(index, 1.0)])
    }

    pub fn from_dense(values: &[f64]) -> Self {
        values.iter().copied().enumerate().collect()
    }

    pub fn to_dense(&self, len: usize) -> Vec<f64> {
        let mut values = vec![0.0; len];
        self.add_to(&mut values, 1.0);
        values
    }

    pub fn add_to(&self, values: &mut [f64], factor: f64) {
        for (j, value) in self.iter() {
            values[j] += factor * value;
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, f64)> + Clone + '_ {
        self.0.iter().copied()
    }

    /// The entries in a form that can be hashed.
    pub fn bits(&self) -> Vec<(usize, u64)> {
        self.iter().map(|(j, value)| (j, value.to_bits())).collect()
    }

    /// The same for the vector scaled to a largest entry of one, which most of its positive multiples share.
    pub fn direction_bits(&self) -> Vec<(usize, u64)> {
        let largest = self.iter().fold(0.0, |most, (_, value)| value.abs().max(most));
        self.iter().map(|(j, value)| (j, (value / largest).to_bits())).collect()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, index: usize) -> f64 {
        self.0.binary_search_by_key(&index, |entry| entry.0).map_or(0.0, |at| self.0[at].1)
    }

    /// `self' M other`, for the matrix with each `entry`.
    pub fn between(&self, other: &Self, entry: impl Fn(usize, usize) -> f64) -> f64 {
        self.iter().fold(0.0, |sum, (i, a)| sum + a * other.iter().fold(0.0, |sum, (j, b)| sum + b * entry(i, j)))
    }

    pub fn dot(&self, values: &[f64]) -> f64 {
        self.iter().map(|(j, value)| value * values[j]).fold(0.0, |sum, x| sum + x)
    }

    pub fn divided(&self, divisor: f64) -> Self {
        self.iter().map(|(j, value)| (j, value / divisor)).collect()
    }

    /// The vector of length one in this direction.
    pub fn normalised(&self) -> Self {
        let largest = self.divided(self.iter().fold(0.0, |most, (_, value)| value.abs().max(most)));
        largest.divided(largest.iter().map(|(_, value)| value * value).sum::<f64>().sqrt())
    }

    /// `self -= factor * other`.
    pub fn subtract(&mut self, factor: f64, other: &Self) {
        if factor != 0.0 {
            *self = Self::sum(self.iter().chain(other.iter().map(|(j, x)| (j, -factor * x))).collect(), CANCELLED);
        }
    }
}

/// Vectors in reduced echelon form: each is one at its pivot, where all the others are zero.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Echelon(pub Vec<(usize, Sparse)>);

impl Echelon {
    /// Adds what is new in `vector`, pivoting on the index that `choose` picks from it.
    pub fn insert(&mut self, vector: Sparse, choose: impl FnOnce(&Sparse) -> usize) {
        let every = 0..self.0.len();
        if let Some((pivot, vector)) = self.remainder(vector, every.clone(), 0.0, choose) {
            self.push(pivot, vector, every);
        }
    }

    /// As [`Self::insert`] for each vector in turn, unless nothing new in it is larger than `noise`. `choose` also gets
    /// the vector's place. Only rows that share an index with a vector are visited, so a factor's dummies take linear
    /// time.
    pub fn of(vectors: impl Iterator<Item = Sparse>, noise: f64, choose: impl Fn(usize, &Sparse) -> usize) -> Self {
        let mut echelon = Self::default();
        let mut pivot_rows: HashMap<usize, usize> = HashMap::default();
        // The rows that may have an entry at each index. Some are listed more than once.
        let mut holders: HashMap<usize, Vec<usize>> = HashMap::default();
        for (place, vector) in vectors.enumerate() {
            let reducing: BTreeSet<usize> = vector.iter().filter_map(|(j, _)| pivot_rows.get(&j).copied()).collect();
            let Some((pivot, vector)) =
                echelon.remainder(vector, reducing, noise, |remainder| choose(place, remainder))
            else {
                continue;
            };
            let row = echelon.0.len();
            let changed: BTreeSet<usize> = holders.remove(&pivot).into_iter().flatten().collect();
            for (j, _) in vector.iter().filter(|&(j, _)| j != pivot) {
                let filled = changed.iter().filter(|&&k| echelon.0[k].1.get(j) == 0.0);
                holders.entry(j).or_default().extend(filled.chain([&row]));
            }
            pivot_rows.insert(pivot, row);
            echelon.push(pivot, vector, changed);
        }
        echelon
    }

    /// What some `rows` leave of `vector`, scaled to one at its pivot. None if it is all within `noise`.
    fn remainder(
        &self,
        mut vector: Sparse,
        rows: impl IntoIterator<Item = usize>,
        noise: f64,
        choose: impl FnOnce(&Sparse) -> usize,
    ) -> Option<(usize, Sparse)> {
        for k in rows {
            let (pivot, row) = &self.0[k];
            vector.subtract(vector.get(*pivot), row);
        }
        let is_new = vector.iter().any(|(_, value)| value.abs() > noise);
        is_new.then(|| choose(&vector)).map(|pivot| (pivot, vector.divided(vector.get(pivot))))
    }

    /// Adds a row, and clears its pivot from some earlier `rows`.
    fn push(&mut self, pivot: usize, vector: Sparse, rows: impl IntoIterator<Item = usize>) {
        for k in rows {
            let (_, row) = &mut self.0[k];
            row.subtract(row.get(pivot), &vector);
        }
        self.0.push((pivot, vector));
    }

    pub fn pivots(&self) -> impl Iterator<Item = usize> + '_ {
        self.0.iter().map(|row| row.0)
    }

    pub fn vectors(&self) -> impl Iterator<Item = &Sparse> {
        self.0.iter().map(|row| &row.1)
    }

    /// A basis of the vectors of length `len` that are orthogonal to these.
    pub fn complement(&self, len: usize) -> Vec<Sparse> {
        let mut free = vec![true; len];
        for pivot in self.pivots() {
            free[pivot] = false;
        }
        let vector = |j| self.0.iter().map(|(pivot, row)| (*pivot, -row.get(j))).chain([(j, 1.0)]).collect();
        (0..len).filter(|&j| free[j]).map(vector).collect()
    }
}

/// The `len` rows of the matrix with these columns.
pub fn transposed(columns: impl Iterator<Item = Sparse>, len: usize) -> Vec<Sparse> {
    let mut rows = vec![Sparse::default(); len];
    for (j, column) in columns.enumerate() {
        for (i, value) in column.iter() {
            rows[i].0.push((j, value));
        }
    }
    rows
}

/// The sum of the `vectors` that `weights` picks, without what cancels to within `noise`.
pub fn combined(weights: &Sparse, vectors: &[Sparse], noise: f64) -> Sparse {
    Sparse::sum(
        weights.iter().flat_map(|(k, weight)| vectors[k].iter().map(move |(j, x)| (j, weight * x))).collect(),
        noise,
    )
}

/// The index of the entry for which `size(index, value)` is largest.
pub fn largest(vector: &Sparse, size: impl Fn(usize, f64) -> f64) -> usize {
    vector.iter().max_by(|a, b| size(a.0, a.1).total_cmp(&size(b.0, b.1))).map_or(0, |entry| entry.0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::inspect::mix;

    #[test]
    fn an_echelon_built_at_once_is_the_one_built_by_insertion() {
        for seed in 0..50 {
            let entry = |draw: u64| ((draw % 25) as usize, (draw / 25 % 5) as f64 - 2.0);
            let vector = |k: u64| (0..3).map(|j| entry(mix(1000 * seed + 3 * k + j + 1))).collect::<Sparse>();
            let choose = |remainder: &Sparse| largest(remainder, |_, x| x.abs());
            let mut one_by_one = Echelon::default();
            for k in 0..30 {
                one_by_one.insert(vector(k), choose);
            }
            assert_eq!(Echelon::of((0..30).map(vector), 0.0, |_, remainder| choose(remainder)).0, one_by_one.0);
        }
    }
}
