//! Model format 2. Everything is indexed by coefficient, in term order, so a file does not depend on how columns are
//! stored.

mod checked;
mod covariance;
pub(super) mod fields;
mod statistics;

use std::sync::Arc;

use checked::{Checked, take};
use fields::Entries;
pub use fields::{Arrays, Fields};

use super::redaction::{Redacted, redacted};
use crate::Result;
use crate::design::{Design, Directions, Problem};
use crate::estimate::Estimate;
use crate::kernel::link::Link;
use crate::linalg::Sparse;
use crate::linalg::sparse::Echelon;
use crate::predictor::Predictor;
use crate::workers::Workers;

/// The plain fields of an estimate, and its arrays.
pub fn save(estimate: &Estimate, workers: &Workers) -> Result<(Fields, Arrays)> {
    let Problem { design, basis, link, .. } = &estimate.problem;
    let Redacted { aliased, withheld, limits, signs } = redacted(estimate, workers)?;
    let index = |column: usize| design.positions[column].map(|index| index.0);
    let entries = |vector: &Sparse| design.sparse_to_positions(vector).iter().collect::<Entries>();
    let pivoted = |(column, vector): &(usize, Sparse)| Some((index(*column)?, entries(vector)));
    // A typical size only sets a tolerance, so its order of magnitude is enough.
    let sized = |directions: &Directions| -> Vec<(f64, Entries)> {
        let sizes = directions.typical.iter().map(|size| size.log2().ceil().exp2());
        sizes.zip(directions.vectors.iter().map(entries)).collect()
    };
    let inestimable = limits.blamed.iter().zip(sized(&limits.inestimable));

    let mut arrays = Arrays::new();
    arrays.insert("coefficients".into(), design.to_positions(&estimate.predictor.coefficients));
    if basis.centre.iter().any(|&centre| centre != 0.0) {
        arrays.insert("centre".into(), design.to_positions(&basis.centre));
    }
    let fields = Fields {
        link: (*link).into(),
        replaced: basis.replaced.iter().filter_map(pivoted).collect(),
        dropped: (0..design.columns.len()).filter(|&k| estimate.dropped[design.columns[k]]).collect(),
        withheld: withheld.into_iter().filter_map(index).collect(),
        aliased: aliased.0.iter().filter_map(pivoted).collect(),
        separation: sized(&limits.separation),
        cone: limits.cone.generators().iter().map(|generator| generator.iter().collect()).collect(),
        signs: Some(signs.into_iter().filter_map(|(column, limit)| Some((index(column)?, limit))).collect()),
        inestimable: inestimable.map(|(blamed, (typical, vector))| (blamed.0, typical, vector)).collect(),
        statistics: statistics::save(&estimate.statistics, design),
        inference: covariance::save(estimate, &mut arrays)?,
    };
    Ok((fields, arrays))
}

/// The inverse of [`save`]. The `threads` work out the whole covariance, when that is wanted.
pub fn restore(design: Arc<Design>, fields: Fields, mut arrays: Arrays, threads: usize) -> Result<Estimate> {
    let checked = Checked(&design);
    let basis = checked.basis(&fields, arrays.remove("centre"))?;
    let coefficients = checked.dense(&take(&mut arrays, "coefficients")?)?;
    let predictor = Predictor { coefficients, limits: checked.limits(&fields)? };
    let aliased = Echelon(checked.pivoted(&fields.aliased)?);
    let withheld = fields.withheld.iter().map(|&index| checked.column(index)).collect::<Result<_>>()?;
    let signs = fields.signs.as_ref().map(|signs| checked.signs(signs)).transpose()?;
    let mut dropped = design.reference_columns();
    for &index in &fields.dropped {
        dropped[checked.column(index)?] = true;
    }
    let statistics = statistics::restore(fields.statistics, &design)?;

    let problem = Problem { basis, ..Problem::new(design, Arc::default(), fields.link.into()) };
    let inference = fields.inference.map(|saved| covariance::restore(saved, &mut arrays, &problem, &aliased, threads));
    let mut estimate = Estimate::new(problem, predictor, aliased, dropped, inference.transpose()?, statistics);
    estimate.withheld = withheld;
    estimate.signs = signs;
    Ok(estimate)
}

impl From<Link> for fields::Link {
    fn from(link: Link) -> Self {
        match link {
            Link::Logit => Self::Logit,
            Link::Probit => Self::Probit,
            Link::Cloglog => Self::Cloglog,
        }
    }
}

impl From<fields::Link> for Link {
    fn from(link: fields::Link) -> Self {
        match link {
            fields::Link::Logit => Self::Logit,
            fields::Link::Probit => Self::Probit,
            fields::Link::Cloglog => Self::Cloglog,
        }
    }
}
