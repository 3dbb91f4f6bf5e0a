//! The predictors and the probabilities of rows under a stacked model, with the limits that separation leaves.

use std::collections::hash_map::Entry;

use foldhash::HashMap;

use super::directions::PredictorDirections;
use crate::design::{Block, Problem, Stack};
use crate::family::levels::{Difference, Kind};
use crate::family::probabilities::Probabilities;
use crate::kernel::Panel;
use crate::kernel::dense::add_multiple;
use crate::kernel::inspect::all_finite;
use crate::kernel::weighing::add_constant;
use crate::linalg::Sparse;
use crate::linalg::cone::Membership;
use crate::predictor::{Limits, Predictor};
use crate::workers::Workers;
use crate::{Error, Result};

pub struct LevelScorer<'a> {
    pub stack: &'a Stack,
    /// For each predictor, the centred coefficients of the base columns.
    pub coefficients: Vec<Vec<f64>>,
    limits: &'a Limits,
    separation: PredictorDirections,
    inestimable: PredictorDirections,
    lenient: bool,
    workers: &'a Workers<'a>,
}

/// The products of a block of the base design with each vector of centred `coefficients`.
pub fn products(block: &Block, coefficients: &[Vec<f64>]) -> Result<Panel> {
    let mut products = Panel::new(block.len, coefficients.len())?;
    for (column, vector) in coefficients.iter().enumerate() {
        block.centred_product(vector, products.column_mut(column));
    }
    Ok(products)
}

impl<'a> LevelScorer<'a> {
    /// If `lenient`, a row that the fit cannot estimate gets NaN. Otherwise it is an error.
    pub fn new(problem: &'a Problem, predictor: &'a Predictor, lenient: bool, workers: &'a Workers) -> Result<Self> {
        let stack = problem.stack()?;
        let limits = &predictor.limits;
        Ok(Self {
            stack,
            coefficients: stack.by_predictor(&problem.basis.working_to_centred(&predictor.coefficients)),
            limits,
            separation: PredictorDirections::new(stack, &limits.separation),
            inestimable: PredictorDirections::new(stack, &limits.inestimable),
            lenient,
            workers,
        })
    }

    /// The predictors that the finite coefficients give, or NaN in a row that the fit cannot estimate.
    pub fn finite_predictors(&self, block: &Block) -> Result<Panel> {
        let mut predictors = products(block, &self.coefficients)?;
        if !all_finite(predictors.column(0)) {
            block.check()?;
        }
        if let Some(offset) = block.offset() {
            self.add_offset(offset, &mut predictors);
        }
        for (i, products) in self.inestimable.moved_rows(block, |_| true) {
            if let Some(direction) = self.inestimable.last_direction(&products).filter(|_| !self.lenient) {
                return Err(Error::Inestimable { coefficient: self.limits.blamed[direction], row: block.row(i) });
            }
            self.undefine(i, &mut predictors);
        }
        Ok(predictors)
    }

    pub fn add_offset(&self, offset: &[f64], predictors: &mut Panel) {
        for predictor in 0..self.coefficients.len() {
            add_multiple(predictors.column_mut(predictor), self.stack.sign(), offset);
        }
    }

    pub fn undefine(&self, row: usize, predictors: &mut Panel) {
        for predictor in 0..self.coefficients.len() {
            predictors.column_mut(predictor)[row] = f64::NAN;
        }
    }

    /// Takes each predictor to its own limit: infinite, or NaN where that depends on the path.
    pub fn take_limits(&self, block: &Block, predictors: &mut Panel) -> Result<()> {
        self.add_limits(block, predictors, |products, cone| {
            (0..self.coefficients.len())
                .map(|predictor| self.limit(products, Difference::predictor(predictor), cone))
                .collect()
        })
    }

    /// The limits of the probabilities, from [`Self::finite_predictors`].
    pub fn probabilities(&self, block: &Block, predictors: Panel) -> Result<Probabilities> {
        self.linked(block, self.with_limits(block, predictors)?)
    }

    /// What the link takes, at its limits: the predictors, and before them the baseline's zero if it is multinomial.
    pub fn with_limits(&self, block: &Block, mut predictors: Panel) -> Result<Panel> {
        let family = self.stack.family;
        if family.kind == Kind::Ordinal {
            self.take_limits(block, &mut predictors)?;
            return Ok(predictors);
        }
        let mut by_level = Panel::new(block.len, family.levels)?;
        for predictor in 0..family.predictors() {
            by_level.column_mut(predictor + 1).copy_from_slice(predictors.column(predictor));
        }
        self.add_limits(block, &mut by_level, |products, cone| self.level_limits(products, cone))?;
        Ok(by_level)
    }

    /// [`Self::linked`], with one of `shifts` added to each predictor.
    pub fn shifted_probabilities(&self, block: &Block, limited: &Panel, shifts: &[f64]) -> Result<Probabilities> {
        let baseline = (self.stack.family.kind == Kind::Multinomial).then_some(0.0);
        let shifts: Vec<f64> = baseline.into_iter().chain(shifts.iter().copied()).collect();
        let mut shifted = Panel::new(block.len, shifts.len())?;
        for (column, &shift) in shifts.iter().enumerate() {
            add_constant(limited.column(column), shift, shifted.column_mut(column));
        }
        self.linked(block, shifted)
    }

    /// The probabilities for [`Self::with_limits`].
    pub fn linked(&self, block: &Block, limited: Panel) -> Result<Probabilities> {
        let family = self.stack.family;
        match family.kind {
            Kind::Ordinal => Probabilities::ordinal(family, block.problem().link, limited),
            Kind::Multinomial => Ok(Probabilities::multinomial(family, limited)),
        }
    }

    /// Adds to each separated row what `limits` gives for its products. Only their direction matters, which the rows of
    /// a level share, and so do those that one number separates.
    fn add_limits(
        &self,
        block: &Block,
        panel: &mut Panel,
        limits: impl Fn(&Sparse, &mut Membership) -> Result<Vec<f64>>,
    ) -> Result<()> {
        let mut cone = self.limits.cone.membership(self.workers);
        let mut known = HashMap::default();
        for (i, products) in self.separation.moved_rows(block, |_| true) {
            let row_limits = match known.entry(products.direction_bits()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(place) => place.insert(limits(&products, &mut cone)?),
            };
            for (column, limit) in row_limits.iter().enumerate() {
                panel.column_mut(column)[i] += limit;
            }
        }
        Ok(())
    }

    /// What separation adds to a difference of predictors: zero, an infinity or NaN.
    fn limit(&self, products: &Sparse, difference: Difference, cone: &mut Membership) -> Result<f64> {
        let projection = self.separation.project(products, difference);
        if projection.is_empty() { Ok(0.0) } else { cone.limit(&projection) }
    }

    /// What separation adds to each multinomial level's predictor, against the level that rises fastest. If there is
    /// none that surely does, the probabilities depend on the path.
    fn level_limits(&self, products: &Sparse, cone: &mut Membership) -> Result<Vec<f64>> {
        let levels = 0..self.stack.family.levels;
        let mut fastest = 0;
        for level in levels.clone() {
            if self.limit(products, Difference::log_odds(level, fastest), cone)? == f64::INFINITY {
                fastest = level;
            }
        }
        levels.map(|level| self.limit(products, Difference::log_odds(level, fastest), cone)).collect()
    }
}
