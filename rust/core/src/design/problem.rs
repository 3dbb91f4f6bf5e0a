//! All that a pass needs in order to turn rows into blocks.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Basis, Design, Directions, Factor, Stack};
use crate::kernel::link::Link;
use crate::linalg::Pattern;
use crate::table::Expr;
use crate::{Error, Result};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Outcome {
    /// Without `trials`, zero or one. With none, every row is a failure.
    pub successes: Option<Expr>,
    pub trials: Option<Expr>,
    /// The response of a stacked design, in place of successes and trials.
    pub levels: Option<Factor>,
    /// How many times each row is repeated.
    pub frequency: Option<Expr>,
    pub sampling: Option<Expr>,
    /// Whether rows with a level, or a combination of levels, that the fit never saw are left out instead of refused.
    pub drop_unseen: bool,
}

/// A rule that gives some rows no weight, because they are separated or may be.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Exclusion {
    /// Rows with an entry in a marked column. A stacked design has a mark for each base column and margin.
    Columns(Vec<bool>),
    /// Rows that the centred `step` moves by more than one, or that the centred `coefficients` fit all but perfectly.
    Drifting { coefficients: Vec<f64>, step: Vec<f64> },
    /// Rows that any of these directions moves.
    Directions(Arc<Directions>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Problem {
    pub design: Arc<Design>,
    pub outcome: Arc<Outcome>,
    pub link: Link,
    pub basis: Basis,
    pub exclusions: Vec<Exclusion>,
    /// Whether an unseen level of a factor that has a column for every level is in none of them, as under a penalty.
    pub unseen_adds_nothing: bool,
    /// The ascending columns of the frame's sparse matrix that the design has, unless it has all.
    pub sparse_columns: Option<Vec<u32>>,
}

impl Problem {
    pub fn new(design: Arc<Design>, outcome: Arc<Outcome>, link: Link) -> Self {
        Self {
            basis: Basis::raw(&design),
            design,
            outcome,
            link,
            exclusions: Vec::new(),
            unseen_adds_nothing: false,
            sparse_columns: None,
        }
    }

    /// The pattern of `X'WX` of the working columns. A replaced column meets all others, so it must be in the head.
    pub fn pattern(&self) -> Pattern {
        let pattern = self.design.pattern();
        if self.basis.replaced.is_empty() { pattern } else { pattern.with_one_layer() }
    }

    /// Whether rows may have a level of this factor that is not among the design's. It is then one past the last.
    pub fn admits_unseen(&self, factor: usize) -> bool {
        let uses = || self.design.cells.iter().flat_map(|(_, block)| &block.factors).filter(|used| used.0 == factor);
        self.unseen_adds_nothing && uses().next().is_some() && uses().all(|&(_, reduced)| !reduced)
    }

    /// The numbers that are read beside the dense columns.
    pub fn other_numbers(&self) -> impl Iterator<Item = &Expr> {
        let Outcome { successes, trials, frequency, sampling, .. } = &*self.outcome;
        let roles = [successes, trials, frequency, sampling, &self.design.offset];
        self.design.cells.iter().map(|block| &block.1.value).chain(roles).flatten()
    }

    pub fn stack(&self) -> Result<&Stack> {
        self.design.stack.as_deref().ok_or_else(|| Error::malformed("this model has only two outcomes"))
    }

    /// Fails unless the outcome has the levels of the stacked design.
    pub fn require_response(&self) -> Result<()> {
        let levels = self.outcome.levels.as_ref().map(|response| response.levels.len());
        if levels != Some(self.stack()?.family.levels) || self.outcome.successes.is_some() {
            return Err(Error::malformed("the outcome does not have the family's levels"));
        }
        Ok(())
    }

    /// What the blocks of a stacked design are read by: the centred base columns, with any response as a last factor.
    pub fn base(&self) -> Self {
        let mut design = self.design.base().clone();
        design.factors.extend(self.outcome.levels.clone());
        let mut base = Self::new(Arc::new(design), self.outcome.clone(), self.link);
        base.unseen_adds_nothing = self.unseen_adds_nothing;
        base.sparse_columns.clone_from(&self.sparse_columns);
        for (column, &centre) in self.basis.centre.iter().enumerate() {
            base.basis.centre[self.design.source(column)] = centre;
        }
        base
    }

    /// A problem with no columns, for passes that only need the rows.
    pub fn bare() -> Self {
        Self::new(Arc::new(super::Blueprint::default().into()), Arc::default(), Link::Logit)
    }
}
