//! Well-conditioned columns with the same span as the design's.
//!
//! There are three coordinate systems, each with one coordinate per slot:
//!
//! - *raw*: the columns as the user wrote them;
//! - *centred*: each dense column less a typical value, where the design spans a constant;
//! - *working*: centred, but with each nearly dependent column replaced by its residual on earlier ones.
//!
//! Passes and the solver use working coordinates. Ordinary data has no replaced columns.

use serde::{Deserialize, Serialize};

use super::Design;
use crate::algebra::Sparse;
use crate::algebra::sparse::Echelon;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Basis {
    /// For each dense column.
    pub centre: Vec<f64>,
    /// By ascending slot: the centred combination that stands in it, which is one there and zero in later replaced slots.
    pub replaced: Vec<(usize, Sparse)>,
}

/// Working coefficients, split for a block: those of the centred columns, and those of the replacements.
pub struct Combination {
    pub(super) centred: Vec<f64>,
    pub(super) replaced: Vec<f64>,
}

impl Basis {
    pub fn raw(design: &Design) -> Self {
        Self { centre: vec![0.0; design.dense.len()], replaced: Vec::new() }
    }

    /// Centres the columns that come after the constant, so that the span of each leading set of columns is kept.
    pub fn centred_on(design: &Design, typical: &[f64]) -> Self {
        let last = design.constant.clone().map(|slot| design.positions[slot]).max();
        let centre = typical
            .iter()
            .zip(&design.positions)
            .map(|(&x, position)| if last.is_some_and(|last| last < *position) { x } else { 0.0 });
        Self { centre: centre.collect(), replaced: Vec::new() }
    }

    pub fn combination(&self, working: &[f64]) -> Combination {
        let mut centred = working.to_vec();
        Combination {
            replaced: self.replaced.iter().map(|(slot, _)| std::mem::take(&mut centred[*slot])).collect(),
            centred,
        }
    }

    /// The length of a block's sums over columns: one per slot, then one per replacement.
    pub fn sums_len(&self, design: &Design) -> usize {
        design.size() + self.replaced.len()
    }

    /// Moves the replacements' sums into their slots.
    pub fn settle(&self, mut sums: Vec<f64>) -> Vec<f64> {
        let size = sums.len() - self.replaced.len();
        self.replaced.iter().enumerate().for_each(|(k, (slot, _))| sums[*slot] = sums[size + k]);
        sums.truncate(size);
        sums
    }

    /// The working column in `slot`, as a centred combination.
    pub fn column(&self, slot: usize) -> Sparse {
        self.replaced
            .binary_search_by_key(&slot, |entry| entry.0)
            .map_or_else(|_| Sparse::unit(slot), |k| self.replaced[k].1.clone())
    }

    pub fn replace(&mut self, slot: usize, centred: Sparse) {
        match self.replaced.binary_search_by_key(&slot, |entry| entry.0) {
            Ok(k) => self.replaced[k].1 = centred,
            Err(k) => self.replaced.insert(k, (slot, centred)),
        }
    }

    pub fn working_to_centred(&self, working: &[f64]) -> Vec<f64> {
        let Combination { mut centred, replaced } = self.combination(working);
        self.replaced.iter().zip(replaced).for_each(|((_, column), x)| column.add_to(&mut centred, x));
        centred
    }

    pub fn centred_to_working(&self, mut values: Vec<f64>) -> Vec<f64> {
        for (slot, column) in self.replaced.iter().rev() {
            let own = values[*slot];
            column.add_to(&mut values, -own);
            values[*slot] = own;
        }
        values
    }

    pub fn centred_to_raw(&self, design: &Design, centred: &Sparse) -> Sparse {
        self.shifted(design, centred, -1.0)
    }

    pub fn raw_to_centred(&self, design: &Design, raw: &Sparse) -> Sparse {
        self.shifted(design, raw, 1.0)
    }

    fn shifted(&self, design: &Design, vector: &Sparse, sign: f64) -> Sparse {
        let shift: f64 =
            vector.iter().zip(0..).map_while(|((slot, value), _)| Some(self.centre.get(slot)? * value)).sum();
        if shift == 0.0 {
            vector.clone()
        } else {
            vector.iter().chain(design.constant.clone().map(|slot| (slot, sign * shift))).collect()
        }
    }

    /// Each raw coefficient as a linear function of the working ones, in the solution that is zero where `aliased` pivots.
    pub fn readout(&self, design: &Design, aliased: &Echelon) -> Vec<Sparse> {
        let mut rows = vec![Vec::new(); design.size()];
        for slot in 0..design.size() {
            let mut raw = self.centred_to_raw(design, &self.column(slot));
            aliased.0.iter().for_each(|(pivot, null)| raw.subtract(raw.get(*pivot), null));
            raw.iter().for_each(|(row, value)| rows[row].push((slot, value)));
        }
        rows.into_iter().map(Sparse::from_iter).collect()
    }
}
