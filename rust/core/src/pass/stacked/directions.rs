//! The products of the rows' predictors with some directions of a stacked design.

use crate::design::{Block, Directions, Projector, Stack};
use crate::family::levels::Difference;
use crate::linalg::Sparse;
use crate::linalg::sparse::CANCELLED;

/// Directions cut into *parts*, each what one direction does to one predictor.
pub struct PredictorDirections {
    /// Over the base columns.
    parts: Projector<'static>,
    /// Of each direction.
    typical: Vec<f64>,
    /// The direction and the predictor of each part.
    owners: Vec<(usize, usize)>,
}

impl PredictorDirections {
    pub fn new(stack: &Stack, directions: &Directions) -> Self {
        let mut parts = Directions::default();
        let mut owners = Vec::new();
        for (direction, vector) in directions.vectors.iter().enumerate() {
            for (predictor, part) in stack.in_predictors(vector) {
                parts.vectors.push(part);
                parts.typical.push(directions.typical[direction]);
                owners.push((direction, predictor));
            }
        }
        Self { parts: parts.into_projector(stack.base.size()), typical: directions.typical.clone(), owners }
    }

    pub fn is_empty(&self) -> bool {
        self.owners.is_empty()
    }

    /// Each wanted row that some direction moves, with its products with the parts.
    pub fn moved_rows(&self, block: &Block, wanted: impl Fn(usize) -> bool) -> Vec<(usize, Sparse)> {
        let mut moved = Vec::new();
        self.parts.for_each_moved(block, wanted, |i, products| moved.push((i, products)));
        moved
    }

    /// The products of a difference of predictors with the directions, from a row's products with the parts.
    pub fn project(&self, products: &Sparse, difference: Difference) -> Sparse {
        let mut terms = Vec::new();
        for (part, product) in products.iter() {
            let (direction, predictor) = self.owners[part];
            if difference.plus == Some(predictor) {
                terms.push((direction, product));
            }
            if difference.minus == Some(predictor) {
                terms.push((direction, -product));
            }
        }
        let is_real = |&(direction, sum): &(usize, f64)| sum.abs() > CANCELLED * self.typical[direction];
        Sparse::sum(terms, CANCELLED).iter().filter(is_real).collect()
    }

    /// The last of the directions that move a row with these products.
    pub fn last_direction(&self, products: &Sparse) -> Option<usize> {
        products.iter().last().map(|(part, _)| self.owners[part].0)
    }
}
