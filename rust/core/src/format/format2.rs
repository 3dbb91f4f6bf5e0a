//! Model format 2. Everything is indexed by coefficient, in term order, so a file does not depend on how columns are
//! stored.
//!
//! To save more, add a field with `#[serde(default)]` or an entry of [`Arrays`], and describe it in
//! docs/model-format.md.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::redaction::{Redacted, redacted};
use crate::design::{Basis, CoefficientIndex, Design, Directions, Problem};
use crate::estimate::{Estimate, Statistics};
use crate::inference::variances::{Coverage, Inference};
use crate::kernel::link::Link;
use crate::linalg::cone::Cone;
use crate::linalg::sparse::Echelon;
use crate::linalg::{Inverse, Root, Sparse, Square};
use crate::predictor::{Limits, Predictor};
use crate::workers::Workers;
use crate::{Error, Result};

type Entries = Vec<(usize, f64)>;

/// The parts that grow with the model, by name. They are written as bytes, not as text.
pub type Arrays = BTreeMap<String, Vec<f64>>;

#[derive(Serialize, Deserialize)]
pub struct Fields {
    pub(super) link: Link,
    pub(super) replaced: Vec<(usize, Entries)>,
    pub(super) dropped: Vec<usize>,
    pub(super) withheld: Vec<usize>,
    pub(super) aliased: Vec<(usize, Entries)>,
    /// Each with its typical size.
    pub(super) separation: Vec<(f64, Entries)>,
    pub(super) cone: Vec<Entries>,
    /// The limit of each separated coefficient. None only in converting format 1, whose cone is whole and gives them.
    pub(super) signs: Option<Entries>,
    /// Each with the coefficient to blame and its typical size.
    pub(super) inestimable: Vec<(usize, f64, Entries)>,
    pub(super) statistics: Statistics,
    pub(super) inference: Option<InferenceFields>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct InferenceFields {
    /// The coefficients that have a covariance, unless all do.
    #[serde(default)]
    covered: Option<Vec<usize>>,
    /// If the inverse information is stored by its root: the root's rows, and the first of them that each column
    /// stores.
    root: Option<(usize, Vec<usize>)>,
}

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
        link: *link,
        replaced: basis.replaced.iter().filter_map(pivoted).collect(),
        dropped: (0..design.columns.len()).filter(|&k| estimate.dropped[design.columns[k]]).collect(),
        withheld: withheld.into_iter().filter_map(index).collect(),
        aliased: aliased.0.iter().filter_map(pivoted).collect(),
        separation: sized(&limits.separation),
        cone: limits.cone.generators().iter().map(|generator| generator.iter().collect()).collect(),
        signs: Some(signs.into_iter().filter_map(|(column, limit)| Some((index(column)?, limit))).collect()),
        inestimable: inestimable.map(|(blamed, (typical, vector))| (blamed.0, typical, vector)).collect(),
        statistics: estimate.statistics.clone(),
        inference: save_inference(estimate, &mut arrays)?,
    };
    Ok((fields, arrays))
}

/// The matrices' row for each of the `covered` coefficients.
fn rows_of(covered: &[CoefficientIndex], coverage: &Coverage, design: &Design) -> Vec<usize> {
    covered.iter().filter_map(|&index| coverage.row(design.column(index))).collect()
}

fn save_inference(estimate: &Estimate, arrays: &mut Arrays) -> Result<Option<InferenceFields>> {
    let Some(Inference { coverage, inverse, sandwich }) = &estimate.inference else { return Ok(None) };
    let covered = estimate.covered();
    let order = rows_of(&covered, coverage, &estimate.problem.design);
    let mut fields = InferenceFields::default();
    if estimate.whole_inference().is_err() {
        fields.covered = Some(covered.iter().map(|index| index.0).collect());
    }
    if let Some(sandwich) = sandwich {
        arrays.insert("sandwich".into(), triangle(sandwich, &order));
    }
    if let Some(root) = inverse.root() {
        arrays.insert("root".into(), order.iter().flat_map(|&j| root.column(j)).copied().collect());
        arrays.insert("diagonal".into(), order.iter().map(|&j| root.diagonal[j]).collect());
        fields.root = Some((root.rows, order.iter().map(|&j| root.starts[j]).collect()));
    } else {
        arrays.insert("inverse".into(), triangle(inverse.whole()?, &order));
    }
    Ok(Some(fields))
}

fn restore_inference(
    fields: InferenceFields,
    arrays: &mut Arrays,
    problem: &Problem,
    aliased: &Echelon,
    threads: usize,
) -> Result<Inference> {
    let design = &*problem.design;
    let (covered, coverage): (Vec<_>, _) = match fields.covered {
        None => (design.indices().collect(), Coverage::all(problem, aliased)),
        Some(indices) => {
            require(indices.is_sorted_by(|a, b| a < b))?;
            let mut columns = indices.iter().map(|&index| Checked(design).column(index)).collect::<Result<Vec<_>>>()?;
            columns.sort_unstable();
            (indices.into_iter().map(CoefficientIndex).collect(), Coverage::of(columns, problem, aliased))
        }
    };
    let order = rows_of(&covered, &coverage, design);
    let size = coverage.columns().len();
    let inverse = match fields.root {
        Some((rows, starts)) => {
            let root = root(rows, &starts, arrays, &order, size)?;
            Inverse::new(root, coverage.back_transform(), &Workers::uninterrupted(threads))?
        }
        None => square(&take(arrays, "inverse")?, &order, size)?.into(),
    };
    let sandwich = arrays.remove("sandwich").map(|triangle| square(&triangle, &order, size)).transpose()?;
    Ok(Inference { coverage, inverse, sandwich })
}

/// The lower triangle, row by row, of the rows and columns in `order`.
fn triangle(square: &Square, order: &[usize]) -> Vec<f64> {
    let mut values = Vec::with_capacity(order.len() * (order.len() + 1) / 2);
    for (k, &i) in order.iter().enumerate() {
        values.extend(order[..=k].iter().map(|&j| square.row(i)[j]));
    }
    values
}

/// The inverse of [`triangle`], with zeros in the rest of a matrix of this `size`.
fn square(triangle: &[f64], order: &[usize], size: usize) -> Result<Square> {
    require(triangle.len() == order.len() * (order.len() + 1) / 2)?;
    let mut places = vec![None; size];
    for (k, &row) in order.iter().enumerate() {
        places[row] = Some(k);
    }
    Square::from_rows(size, |row, entries| {
        for (entry, place) in entries.iter_mut().zip(&places) {
            if let (Some(i), Some(j)) = (places[row], *place) {
                *entry = triangle[i.max(j) * (i.max(j) + 1) / 2 + i.min(j)];
            }
        }
    })
}

fn root(rows: usize, starts: &[usize], arrays: &mut Arrays, order: &[usize], size: usize) -> Result<Root> {
    let values = take(arrays, "root")?;
    let diagonal = take(arrays, "diagonal")?;
    require(rows <= size && starts.len() == order.len() && diagonal.len() == order.len())?;
    require(starts.iter().all(|&start| start <= rows))?;
    require(values.len() == starts.iter().map(|start| rows - start).sum::<usize>())?;
    let mut root = Root::zeros(rows, size)?;
    let mut rest = &values[..];
    for (k, &j) in order.iter().enumerate() {
        let (column, later) = rest.split_at(rows - starts[k]);
        root.set_column(j, column, diagonal[k]);
        rest = later;
    }
    Ok(root)
}

fn take(arrays: &mut Arrays, name: &str) -> Result<Vec<f64>> {
    arrays.remove(name).ok_or_else(|| Error::malformed(format!("the estimate has no {name}")))
}

fn require(holds: bool) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::malformed("the estimate does not match its terms")) }
}

/// Turns a file's indices into storage columns, and checks all that could index out of bounds or poison a result.
struct Checked<'a>(&'a Design);

impl Checked<'_> {
    fn column(&self, index: usize) -> Result<usize> {
        require(index < self.0.columns.len())?;
        Ok(self.0.columns[index])
    }

    fn dense(&self, values: &[f64]) -> Result<Vec<f64>> {
        require(values.len() == self.0.columns.len() && values.iter().all(|x| x.is_finite()))?;
        Ok(self.0.to_columns(values))
    }

    fn vector(&self, entries: &Entries) -> Result<Sparse> {
        Ok(self.0.sparse_to_columns(&sparse(entries, self.0.columns.len())?))
    }

    fn pivoted(&self, rows: &[(usize, Entries)]) -> Result<Vec<(usize, Sparse)>> {
        rows.iter().map(|(pivot, entries)| Ok((self.column(*pivot)?, self.vector(entries)?))).collect()
    }

    fn basis(&self, fields: &Fields, centre: Option<Vec<f64>>) -> Result<Basis> {
        let replaced = self.pivoted(&fields.replaced)?;
        require(replaced.is_sorted_by(|a, b| a.0 < b.0) && replaced.iter().all(|entry| entry.0 < self.0.head()))?;
        let centre = match centre {
            Some(centre) => self.dense(&centre)?,
            None => vec![0.0; self.0.size()],
        };
        Ok(Basis { centre, replaced })
    }

    fn limits(&self, Fields { separation, cone, inestimable, .. }: &Fields) -> Result<Limits> {
        let generators = cone.iter().map(|entries| sparse(entries, separation.len())).collect::<Result<_>>()?;
        Ok(Limits {
            separation: Arc::new(Directions {
                vectors: separation.iter().map(|(_, entries)| self.vector(entries)).collect::<Result<_>>()?,
                typical: separation.iter().map(|(typical, _)| *typical).collect(),
            }),
            cone: Cone::new(separation.len(), generators),
            inestimable: Directions {
                vectors: inestimable.iter().map(|(.., entries)| self.vector(entries)).collect::<Result<_>>()?,
                typical: inestimable.iter().map(|(_, typical, _)| *typical).collect(),
            },
            blamed: inestimable
                .iter()
                .map(|&(blamed, ..)| self.column(blamed).and(Ok(CoefficientIndex(blamed))))
                .collect::<Result<_>>()?,
        })
    }

    fn signs(&self, signs: &Entries) -> Result<BTreeMap<usize, f64>> {
        require(signs.iter().all(|(_, limit)| !limit.is_finite()))?;
        signs.iter().map(|&(index, limit)| Ok((self.column(index)?, limit))).collect()
    }
}

fn sparse(entries: &Entries, len: usize) -> Result<Sparse> {
    require(entries.iter().all(|&(index, x)| index < len && x.is_finite()))?;
    Ok(entries.iter().copied().collect())
}

/// The inverse of [`save`]. The `threads` work out the whole covariance, when that is wanted.
pub fn restore(design: Arc<Design>, fields: Fields, mut arrays: Arrays, threads: usize) -> Result<Estimate> {
    let checked = Checked(&design);
    require(fields.statistics.rank <= design.columns.len() + design.absorbed_levels())?;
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

    let problem = Problem { basis, ..Problem::new(design, Arc::default(), fields.link) };
    let inference = fields.inference.map(|own| restore_inference(own, &mut arrays, &problem, &aliased, threads));
    let mut estimate = Estimate::new(problem, predictor, aliased, dropped, inference.transpose()?, fields.statistics);
    estimate.withheld = withheld;
    estimate.signs = signs;
    Ok(estimate)
}
