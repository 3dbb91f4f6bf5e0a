//! Well-conditioned columns with the same span as the design's.
//!
//! There are three coordinate systems, each with one coordinate per column:
//!
//! - *raw*: the columns as the user wrote them;
//! - *centred*: each number less a typical value, where earlier columns span the constant or the dummy that it multiplies;
//! - *working*: centred, but with each nearly dependent column replaced by its residual on earlier ones.
//!
//! Passes and the solver use working coordinates. Ordinary data has no replaced columns.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Design;
use crate::linalg::Sparse;
use crate::linalg::sparse::{CANCELLED, Echelon, transposed};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Basis {
    /// For each column; the same throughout a block of cells.
    pub centre: Vec<f64>,
    /// By ascending column: the centred combination that stands in it, which is one there and zero in later replaced
    /// columns.
    pub replaced: Vec<(usize, Sparse)>,
}

/// Working coefficients, split for a block: those of the centred columns, and those of the replacements.
pub struct Combination {
    pub(super) centred: Vec<f64>,
    pub(super) replaced: Vec<f64>,
}

impl Basis {
    pub fn raw(design: &Design) -> Self {
        Self { centre: vec![0.0; design.size()], replaced: Vec::new() }
    }

    /// `typical` has a value for each dense column and then for each block of cells. Only what comes after its constant
    /// or its dummies is centred, so each leading set of columns keeps its span.
    pub fn centred_on(design: &Design, typical: &[f64]) -> Self {
        if let Some(stack) = &design.stack {
            let base = Self::centred_on(&stack.base, typical);
            let centre = stack.sources.iter().map(|&source| base.centre[source]).collect();
            return Self { centre, replaced: Vec::new() };
        }
        let mut basis = Self::raw(design);
        let (dense, cells) = typical.split_at(design.dense.len());
        if let Some(last) = design.constant.clone().map(|column| design.positions[column]).max() {
            for column in (0..dense.len()).filter(|&column| last < design.positions[column]) {
                basis.centre[column] = dense[column];
            }
        }
        for (k, (first, block)) in design.cells.iter().enumerate().filter(|&(k, _)| design.twin(k).is_some()) {
            basis.centre[*first..first + block.positions.len()].fill(cells[k]);
        }
        basis
    }

    pub fn combination(&self, working: &[f64]) -> Combination {
        let mut centred = working.to_vec();
        Combination {
            replaced: self.replaced.iter().map(|(column, _)| std::mem::take(&mut centred[*column])).collect(),
            centred,
        }
    }

    /// The length of a block's sums over columns: one per column, then one per replacement.
    pub fn sums_len(&self, design: &Design) -> usize {
        design.size() + self.replaced.len()
    }

    /// Moves the replacements' sums into their columns.
    pub fn settle(&self, mut sums: Vec<f64>) -> Vec<f64> {
        let size = sums.len() - self.replaced.len();
        self.settle_in_place(&mut sums, size);
        sums.truncate(size);
        sums
    }

    /// The same for sums over `size` columns, leaving what follows them.
    pub fn settle_in_place(&self, sums: &mut [f64], size: usize) {
        for (k, (column, _)) in self.replaced.iter().enumerate() {
            sums[*column] = sums[size + k];
        }
    }

    /// The working column in `column`, as a centred combination.
    pub fn column(&self, column: usize) -> Sparse {
        self.replaced
            .binary_search_by_key(&column, |entry| entry.0)
            .map_or_else(|_| Sparse::unit(column), |k| self.replaced[k].1.clone())
    }

    pub fn replace(&mut self, column: usize, centred: Sparse) {
        match self.replaced.binary_search_by_key(&column, |entry| entry.0) {
            Ok(k) => self.replaced[k].1 = centred,
            Err(k) => self.replaced.insert(k, (column, centred)),
        }
    }

    pub fn working_to_centred(&self, working: &[f64]) -> Vec<f64> {
        let Combination { mut centred, replaced } = self.combination(working);
        for ((_, vector), x) in self.replaced.iter().zip(replaced) {
            vector.add_to(&mut centred, x);
        }
        centred
    }

    pub fn centred_to_working(&self, mut values: Vec<f64>) -> Vec<f64> {
        for (column, vector) in self.replaced.iter().rev() {
            let coefficient = values[*column];
            vector.add_to(&mut values, -coefficient);
            values[*column] = coefficient;
        }
        values
    }

    /// Converts between raw and centred coordinates, given the centred directions that are `aliased`.
    pub fn shifter<'a>(&'a self, design: &'a Design, aliased: &Echelon) -> Shifter<'a> {
        let twins = (0..design.base().cells.len()).map(|k| design.base().twin(k)).collect();
        let mut shifter = Shifter { design, centre: &self.centre, twins, aliased: BTreeMap::new() };
        let raw = aliased.0.iter().map(|(pivot, vector)| (*pivot, shifter.shifted(vector, -1.0, CANCELLED)));
        shifter.aliased = raw.collect();
        shifter
    }

    /// Each raw coefficient as a linear function of the working ones.
    pub fn back_transform(&self, design: &Design, aliased: &Echelon) -> Vec<Sparse> {
        let shifter = self.shifter(design, aliased);
        transposed((0..design.size()).map(|column| shifter.raw(&self.column(column), 0.0)), design.size())
    }
}

pub struct Shifter<'a> {
    design: &'a Design,
    centre: &'a [f64],
    twins: Vec<Option<usize>>,
    /// Raw, by pivot.
    aliased: BTreeMap<usize, Sparse>,
}

impl Shifter<'_> {
    pub fn centred(&self, raw: &Sparse) -> Sparse {
        self.shifted(raw, 1.0, 0.0)
    }

    /// The raw coefficients that are zero in the aliased columns. Those that cancel to within `noise` become zero.
    pub fn raw(&self, centred: &Sparse, noise: f64) -> Sparse {
        let mut raw = self.shifted(centred, -1.0, noise);
        // Taking out a direction disturbs only earlier coefficients, so the latest goes first.
        let latest = |raw: &Sparse| {
            raw.iter()
                .filter(|entry| self.aliased.contains_key(&entry.0))
                .max_by_key(|entry| self.design.precedence(entry.0))
        };
        for _ in 0..self.aliased.len() {
            let Some((pivot, value)) = latest(&raw) else { break };
            raw.subtract(value, &self.aliased[&pivot]);
        }
        raw
    }

    fn shifted(&self, vector: &Sparse, sign: f64, noise: f64) -> Sparse {
        let shifts = vector
            .iter()
            .flat_map(|(column, x)| self.taken_off(column).into_iter().map(move |(j, y)| (j, sign * x * y)));
        Sparse::sum(vector.iter().chain(shifts).collect(), noise)
    }

    /// What centring takes from the column in `column`, as columns and weights.
    pub fn taken_off(&self, column: usize) -> Vec<(usize, f64)> {
        let centre = self.centre[column];
        if centre == 0.0 {
            return Vec::new();
        }
        let base = self.design.base();
        let source = self.design.source(column);
        let entries: Vec<(usize, f64)> = match base.block_of(source).and_then(|k| Some((k, self.twins[k]?))) {
            Some((k, twin)) => base.dummy(source, k, twin).into_iter().map(|(j, x)| (j, x * centre)).collect(),
            None => base.constant.clone().map(|j| (j, centre)).collect(),
        };
        match &self.design.stack {
            Some(stack) => stack.beside(column, &entries),
            None => entries,
        }
    }
}
