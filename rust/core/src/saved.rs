//! An estimate as plain data in term order, which does not depend on how columns are laid out.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::design::{Basis, Design, Directions, Problem};
use crate::estimate::{Estimate, Statistics};
use crate::kernel::link::Link;
use crate::linalg::cone::Cone;
use crate::linalg::sparse::Echelon;
use crate::linalg::{Sparse, Square};
use crate::model::{Limits, Model};
use crate::solver::Step;
use crate::{Error, Result};

type Entries = Vec<(usize, f64)>;

/// The fields are those of model format 1.
#[derive(Serialize, Deserialize)]
pub struct Saved {
    link: Link,
    centre: Vec<f64>,
    replaced: Vec<(usize, Entries)>,
    coefficients: Vec<f64>,
    dropped: Vec<usize>,
    withheld: Vec<usize>,
    aliased: Vec<(usize, Entries)>,
    /// Each with its typical size.
    separation: Vec<(f64, Entries)>,
    cone: Vec<Entries>,
    /// Each with the coefficient to blame and its typical size.
    inestimable: Vec<(usize, f64, Entries)>,
    statistics: Statistics,
    trace: Vec<Step>,
}

/// A working covariance's lower triangle, row by row.
pub fn triangle(design: &Design, square: &Square) -> Vec<f64> {
    design
        .columns
        .iter()
        .enumerate()
        .flat_map(|(k, &i)| design.columns[..=k].iter().map(move |&j| square.row(i)[j]))
        .collect()
}

fn square(design: &Design, triangle: &[f64]) -> Result<Square> {
    require(triangle.len() == design.columns.len() * (design.columns.len() + 1) / 2)?;
    Square::from_rows(design.size(), |column, row| {
        for (entry, position) in row.iter_mut().zip(&design.positions) {
            if let (Some(i), Some(j)) = (design.positions[column], *position) {
                *entry = triangle[i.max(j) * (i.max(j) + 1) / 2 + i.min(j)];
            }
        }
    })
}

fn require(holds: bool) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::malformed("the estimate does not match its terms")) }
}

impl Saved {
    pub fn new(estimate: &Estimate) -> Self {
        let Estimate { problem: Problem { design, basis, link, .. }, model, .. } = estimate;
        let entries = |vector: &Sparse| design.sparse_to_positions(vector).iter().collect::<Entries>();
        let pivoted = |(column, vector): &(usize, Sparse)| Some((design.positions[*column]?, entries(vector)));
        let sized = |directions: &Directions| {
            directions.typical.iter().copied().zip(directions.vectors.iter().map(entries)).collect::<Vec<_>>()
        };
        let inestimable = model.limits.blamed.iter().zip(sized(&model.limits.inestimable));
        Self {
            link: *link,
            centre: design.to_positions(&basis.centre),
            replaced: basis.replaced.iter().filter_map(pivoted).collect(),
            coefficients: design.to_positions(&model.coefficients),
            dropped: (0..design.columns.len()).filter(|&position| estimate.dropped[design.columns[position]]).collect(),
            withheld: estimate.withheld.iter().filter_map(|&column| design.positions[column]).collect(),
            aliased: estimate.aliased.0.iter().filter_map(pivoted).collect(),
            separation: sized(&model.limits.separation),
            cone: model.limits.cone.generators().iter().map(|generator| generator.iter().collect()).collect(),
            inestimable: inestimable.map(|(&blamed, (typical, vector))| (blamed, typical, vector)).collect(),
            statistics: estimate.statistics.clone(),
            trace: estimate.trace.clone(),
        }
    }

    /// Checks everything that could index out of bounds or poison a result.
    pub fn restore(self, design: Arc<Design>, inverse: &[f64], sandwich: Option<&[f64]>) -> Result<Estimate> {
        let count = design.columns.len();
        require(self.centre.len() == count && self.coefficients.len() == count && self.statistics.rank <= count)?;
        require(self.centre.iter().chain(&self.coefficients).all(|x| x.is_finite()))?;
        let column = |position: &usize| require(*position < count).map(|()| design.columns[*position]);
        let checked = |entries: &Entries, len: usize| {
            require(entries.iter().all(|&(index, x)| index < len && x.is_finite()))
                .map(|()| entries.iter().copied().collect::<Sparse>())
        };
        let vector = |entries: &Entries| checked(entries, count).map(|vector| design.sparse_to_columns(&vector));
        let pivoted = |rows: &[(usize, Entries)]| {
            rows.iter().map(|(pivot, entries)| Ok((column(pivot)?, vector(entries)?))).collect::<Result<Vec<_>>>()
        };

        let replaced = pivoted(&self.replaced)?;
        require(replaced.is_sorted_by(|a, b| a.0 < b.0) && replaced.iter().all(|entry| entry.0 < design.head()))?;
        let basis = Basis { centre: design.to_columns(&self.centre), replaced };
        let generators =
            self.cone.iter().map(|entries| checked(entries, self.separation.len())).collect::<Result<_>>()?;
        let limits = Limits {
            separation: Arc::new(Directions {
                vectors: self.separation.iter().map(|row| vector(&row.1)).collect::<Result<_>>()?,
                typical: self.separation.iter().map(|row| row.0).collect(),
            }),
            cone: Cone::new(self.separation.len(), generators),
            inestimable: Directions {
                vectors: self.inestimable.iter().map(|row| vector(&row.2)).collect::<Result<_>>()?,
                typical: self.inestimable.iter().map(|row| row.1).collect(),
            },
            blamed: self.inestimable.iter().map(|row| column(&row.0).map(|_| row.0)).collect::<Result<_>>()?,
        };
        let mut dropped = design.reference_columns();
        self.dropped.iter().try_for_each(|position| column(position).map(|column| dropped[column] = true))?;
        let (model, aliased) =
            (Model { coefficients: design.to_columns(&self.coefficients), limits }, Echelon(pivoted(&self.aliased)?));
        let (inverse, sandwich) =
            (square(&design, inverse)?.into(), sandwich.map(|triangle| square(&design, triangle)).transpose()?);
        let withheld = self.withheld.iter().map(column).collect::<Result<_>>()?;
        let problem = Problem { basis, ..Problem::new(design, Arc::default(), self.link) };
        let mut estimate = Estimate::new(problem, model, aliased, dropped, inverse, sandwich, self.statistics);
        (estimate.trace, estimate.withheld) = (self.trace, withheld);
        Ok(estimate)
    }
}
