//! Products of a block with vectors, each assembled from the dense, cell and sparse columns.

use super::block::STRIP;
use super::{Block, Combination};
use crate::Result;
use crate::kernel::cells::{Indicators, add_cell_rows};
use crate::kernel::combine::{combine, combine_watched};
use crate::kernel::dense::{Target, add_multiple, dot, dots};
use crate::kernel::inspect::all_finite;
use crate::kernel::scatter::{gather_add, scatter_add};
use crate::kernel::sparse;
use crate::kernel::watch::Watch;

impl Block<'_> {
    /// The columns of those blocks of cells that are plain dummies, and in no joint.
    fn dummies(&self) -> impl Iterator<Item = &[u32]> {
        let singles = self.problem().design.joints.singles.iter().map(|&k| &self.cells[k]);
        singles.filter(|cells| cells.values().is_none()).map(|cells| &cells.columns[..])
    }

    /// `out = X b` for the centred columns.
    pub fn centred_product(&self, coefficients: &[f64], out: &mut [f64]) {
        combine(&self.dense, &coefficients[..self.dense.width()], out);
        self.add_entries(coefficients, out);
    }

    /// Adds the part of that product that is not dense.
    pub(super) fn add_entries(&self, coefficients: &[f64], out: &mut [f64]) {
        let others = &coefficients[self.dense.width()..];
        if others.is_empty() {
            return;
        }
        self.problem().design.joints.add_product(&self.combinations, coefficients, &mut out[..self.len]);
        gather_add(coefficients, self.dummies(), &mut out[..self.len]);
        for (columns, values) in self.cells.iter().filter_map(|cells| Some((&cells.columns, cells.values()?))) {
            for ((out, &column), x) in out.iter_mut().zip(columns).zip(values) {
                *out += coefficients[column as usize] * x;
            }
        }
        sparse::product(&self.sparse, others, out);
    }

    /// `out = X b` for the working columns.
    pub fn product(&self, coefficients: &Combination, out: &mut [f64]) {
        self.centred_product(&coefficients.centred, out);
        self.add_replaced(coefficients, out);
    }

    fn add_replaced(&self, coefficients: &Combination, out: &mut [f64]) {
        for (k, &b) in coefficients.replaced.iter().enumerate() {
            add_multiple(out, b, self.replaced.column(k));
        }
    }

    /// Adds the offset, and any absorbed effects.
    pub fn add_offset(&self, eta: &mut [f64]) {
        if !self.effects.is_empty() {
            add_multiple(eta, 1.0, &self.effects);
        }
        if let Some(offset) = self.offset() {
            add_multiple(eta, 1.0, offset);
        }
    }

    /// Fails if a value in the design is not finite.
    pub fn linear_predictor(&self, coefficients: &Combination, eta: &mut [f64]) -> Result<()> {
        self.watched_predictor(coefficients, eta, None)
    }

    /// The same without absorbed effects, which may be infinite, and which drop out of a change in a row.
    pub fn predictor_without_effects(&self, coefficients: &Combination, eta: &mut [f64]) -> Result<()> {
        self.product(coefficients, eta);
        if let Some(offset) = self.offset() {
            add_multiple(eta, 1.0, offset);
        }
        self.check_through(eta)
    }

    /// The same while a data summary may `watch`.
    pub fn watched_predictor(
        &self,
        coefficients: &Combination,
        eta: &mut [f64],
        watch: Option<&mut Watch>,
    ) -> Result<()> {
        let dense = &coefficients.centred[..self.dense.width()];
        match watch {
            Some(watch) => combine_watched(&self.dense, dense, eta, watch),
            None => combine(&self.dense, dense, eta),
        }
        self.add_to_predictor(coefficients, eta);
        self.check_through(eta)
    }

    /// Adds all of the linear predictor but the dense columns.
    pub(super) fn add_to_predictor(&self, coefficients: &Combination, eta: &mut [f64]) {
        self.add_entries(&coefficients.centred, eta);
        self.add_replaced(coefficients, eta);
        self.add_offset(eta);
    }

    /// Fails if a value in the design is not finite, which shows in the linear predictor.
    pub(super) fn check_through(&self, eta: &[f64]) -> Result<()> {
        if all_finite(eta) { Ok(()) } else { self.check() }
    }

    /// `sums += X' v`, laid out as [`super::Basis::settle`] expects.
    pub fn add_transposed_product(&self, v: &[f64], sums: &mut [f64]) {
        dots(&self.dense, v, sums);
        self.add_other_products(v, sums);
    }

    /// The same for the columns that are not dense.
    pub fn add_other_products(&self, v: &[f64], sums: &mut [f64]) {
        if sums.len() == self.dense.width() {
            return;
        }
        let (plain, replaced) = sums.split_at_mut(self.problem().design.size());
        self.problem().design.joints.add_transposed_product(&self.combinations, &v[..self.len], plain);
        scatter_add(self.dummies(), &v[..self.len], plain);
        for (columns, values) in self.cells.iter().filter_map(|cells| Some((&cells.columns, cells.values()?))) {
            for ((&column, v), x) in columns.iter().zip(v).zip(values) {
                plain[column as usize] += v * x;
            }
        }
        sparse::transposed_product(&self.sparse, v, &mut plain[self.dense.width()..]);
        for (k, sum) in replaced.iter_mut().enumerate() {
            *sum += dot(self.replaced.column(k), v);
        }
    }

    /// Adds row `i` of the dense columns, times `v[i]`, to row `targets[i]` of a matrix. `weigh` finds `v` as for
    /// [`Self::add_gram_at`].
    pub fn scatter_at(
        &mut self,
        coefficients: &Combination,
        [eta, v]: [&mut [f64]; 2],
        targets: &[u32],
        Target { values, stride }: Target,
        mut weigh: impl FnMut(&Self, usize, &[f64], &mut [f64]),
    ) -> Result<()> {
        eta.fill(0.0);
        self.add_to_predictor(coefficients, eta);
        let blocks = [Indicators::new(targets, None)];
        for (first, (eta, v)) in (0..).step_by(STRIP).zip(eta.chunks_mut(STRIP).zip(v.chunks_mut(STRIP))) {
            self.room.by_row.arrange(&self.dense, first, &coefficients.centred, eta)?;
            weigh(self, first, eta, v);
            let weights = &v[..v.len().min(self.len - first)];
            add_cell_rows(&self.room.by_row, weights, &blocks, &self.dense.prefetcher, Target { values, stride });
        }
        self.check_through(eta)
    }
}
