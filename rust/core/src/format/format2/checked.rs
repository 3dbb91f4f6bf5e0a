//! Turns a file's indices into storage columns, and checks all that could index out of bounds or poison a result.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::fields::{Arrays, Entries, Fields};
use crate::design::{Basis, CoefficientIndex, Design, Directions};
use crate::linalg::Sparse;
use crate::linalg::cone::Cone;
use crate::predictor::Limits;
use crate::{Error, Result};

pub fn take(arrays: &mut Arrays, name: &str) -> Result<Vec<f64>> {
    arrays.remove(name).ok_or_else(|| Error::malformed(format!("the estimate has no {name}")))
}

pub fn require(holds: bool) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::malformed("the estimate does not match its terms")) }
}

/// Reads the fields of an estimate of this design.
pub struct Checked<'a>(pub &'a Design);

impl Checked<'_> {
    pub fn column(&self, index: usize) -> Result<usize> {
        require(index < self.0.columns.len())?;
        Ok(self.0.columns[index])
    }

    pub fn coefficient(&self, index: usize) -> Result<CoefficientIndex> {
        self.column(index)?;
        Ok(CoefficientIndex(index))
    }

    pub fn ascending_columns(&self, indices: &[usize]) -> Result<Vec<usize>> {
        let mut columns = indices.iter().map(|&index| self.column(index)).collect::<Result<Vec<_>>>()?;
        columns.sort_unstable();
        Ok(columns)
    }

    pub fn dense(&self, values: &[f64]) -> Result<Vec<f64>> {
        require(values.len() == self.0.columns.len() && values.iter().all(|x| x.is_finite()))?;
        Ok(self.0.to_columns(values))
    }

    fn vector(&self, entries: &Entries) -> Result<Sparse> {
        Ok(self.0.sparse_to_columns(&sparse(entries, self.0.columns.len())?))
    }

    pub fn pivoted(&self, rows: &[(usize, Entries)]) -> Result<Vec<(usize, Sparse)>> {
        rows.iter().map(|(pivot, entries)| Ok((self.column(*pivot)?, self.vector(entries)?))).collect()
    }

    pub fn basis(&self, fields: &Fields, centre: Option<Vec<f64>>) -> Result<Basis> {
        let replaced = self.pivoted(&fields.replaced)?;
        require(replaced.is_sorted_by(|a, b| a.0 < b.0) && replaced.iter().all(|entry| entry.0 < self.0.head()))?;
        let centre = match centre {
            Some(centre) => self.dense(&centre)?,
            None => vec![0.0; self.0.size()],
        };
        Ok(Basis { centre, replaced })
    }

    pub fn limits(&self, Fields { separation, cone, inestimable, .. }: &Fields) -> Result<Limits> {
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
            blamed: inestimable.iter().map(|&(blamed, ..)| self.coefficient(blamed)).collect::<Result<_>>()?,
        })
    }

    pub fn signs(&self, signs: &Entries) -> Result<BTreeMap<usize, f64>> {
        require(signs.iter().all(|(_, limit)| !limit.is_finite()))?;
        signs.iter().map(|&(index, limit)| Ok((self.column(index)?, limit))).collect()
    }
}

fn sparse(entries: &Entries, len: usize) -> Result<Sparse> {
    require(entries.iter().all(|&(index, x)| index < len && x.is_finite()))?;
    Ok(entries.iter().copied().collect())
}
