//! Absorbed effects in a model file. What grows with the levels goes in one array of floats and one of integers.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::design::{Design, Direction, EffectLimits, Effects, FittedEffects, Partition};
use crate::table::{Expr, Label, LevelIndex};
use crate::{Error, Result};

/// One variable's label in each level.
pub struct Labels {
    /// What the `numbers` are: "int64", the bits of "uint64" or "float64", or for "text" where each label's bytes end.
    pub kind: String,
    pub numbers: Vec<i64>,
    pub text: String,
}

impl Labels {
    /// From each level's label in each of so many `variables`.
    pub fn columns(labels: &[Label], variables: usize) -> Vec<Self> {
        (0..variables).map(|variable| Self::new(labels[variable..].iter().step_by(variables))).collect()
    }

    fn new<'a>(labels: impl Iterator<Item = &'a Label> + Clone) -> Self {
        let integer = |label: &Label| if let Label::Integer(x) = label { Some(*x) } else { None };
        let signed = |label: &Label| i64::try_from(integer(label)?).ok();
        let unsigned = |label: &Label| u64::try_from(integer(label)?).ok().map(u64::cast_signed);
        let mut text = String::new();
        let (kind, numbers) = if let Some(numbers) = labels.clone().map(signed).collect() {
            ("int64", numbers)
        } else if let Some(numbers) = labels.clone().map(unsigned).collect() {
            ("uint64", numbers)
        } else if labels.clone().any(|label| !matches!(label, Label::Text(_))) {
            ("float64", labels.map(|label| label.as_number().to_bits().cast_signed()).collect())
        } else {
            let mut ends = Vec::new();
            for label in labels {
                if let Label::Text(label_text) = label {
                    text.push_str(label_text);
                    ends.push(text.len() as i64);
                }
            }
            ("text", ends)
        };
        Self { kind: kind.into(), numbers, text }
    }

    fn get(&self, level: usize) -> Option<Label> {
        let number = *self.numbers.get(level)?;
        match &*self.kind {
            "int64" => Some(Label::Integer(number.into())),
            "uint64" => Some(Label::Integer(number.cast_unsigned().into())),
            "float64" => Some(Label::number(f64::from_bits(number.cast_unsigned()))),
            "text" => {
                let start = level.checked_sub(1).map_or(0, |earlier| self.numbers[earlier]);
                self.text.get(start as usize..number as usize).map(|text| Label::Text(text.into()))
            }
            _ => None,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Fields {
    /// The round, the pair of effects and the number of edges of each partition.
    partitions: Vec<(u32, [usize; 2], usize)>,
    /// The round of each separating direction.
    separating: Vec<u32>,
    /// The round of each null vector.
    null_vectors: Vec<u32>,
    /// Whether there is a direction of inestimable rows.
    inestimable: bool,
}

/// The floats are the levels' values, and then the slopes and levels of each separating direction and of the
/// inestimable one. The integers are the rounds of the one-sided levels, then each partition's parts and edges, and
/// then each null vector.
pub fn save(fitted: &FittedEffects, design: &Design) -> (Fields, Vec<f64>, Vec<i64>) {
    let mut fields = Fields {
        partitions: Vec::new(),
        separating: fitted.separating.iter().map(|(round, _)| *round).collect(),
        null_vectors: Vec::new(),
        inestimable: fitted.inestimable.is_some(),
    };
    let mut floats = fitted.values.clone();
    for direction in fitted.separating.iter().map(|(_, direction)| direction).chain(&fitted.inestimable) {
        floats.extend(design.to_positions(&direction.slopes));
        floats.extend(&direction.levels);
    }
    let mut integers: Vec<i64> = fitted.limits.one_sided.iter().map(|&round| round.into()).collect();
    for Partition { round, pair, parts, edges } in &fitted.limits.partitions {
        fields.partitions.push((*round, *pair, edges.len()));
        integers.extend(parts.iter().chain(edges.iter().flatten()).map(|&part| i64::from(part)));
    }
    for (round, residues) in &fitted.limits.null_vectors {
        fields.null_vectors.push(*round);
        integers.extend(residues.iter().map(|residue| residue.cast_signed()));
    }
    (fields, floats, integers)
}

fn damaged() -> Error {
    Error::malformed("the effects do not match their levels")
}

fn level_index(variables: Vec<Expr>, columns: &[Labels]) -> Result<LevelIndex> {
    let count = columns.first().filter(|_| columns.len() == variables.len()).ok_or_else(damaged)?.numbers.len();
    let labels = (0..count).flat_map(|level| columns.iter().map(move |column| column.get(level)));
    Ok(LevelIndex::new(variables, &labels.collect::<Option<Vec<_>>>().ok_or_else(damaged)?))
}

/// The inverse of [`save`], given the variables of each effect and their labels.
pub fn restore(
    design: &Design,
    variables: Vec<Vec<Expr>>,
    labels: &[Vec<Labels>],
    fields: Fields,
    mut floats: &[f64],
    mut integers: &[i64],
) -> Result<FittedEffects> {
    if labels.is_empty() || labels.len() != variables.len() {
        return Err(damaged());
    }
    let indices = variables.into_iter().zip(labels).map(|(variables, columns)| level_index(variables, columns));
    let effects = Effects::new(indices.collect::<Result<_>>()?);
    let levels = effects.levels();

    let mut take_floats = |count: usize| floats.split_off(..count).ok_or_else(damaged);
    let values = take_floats(levels)?.to_vec();
    let mut take_direction = || -> Result<Direction> {
        let slopes = design.to_columns(take_floats(design.columns.len())?);
        Ok(Direction { slopes, levels: take_floats(levels)?.to_vec() })
    };
    let mut separating = Vec::new();
    for round in fields.separating {
        separating.push((round, take_direction()?));
    }
    let inestimable = fields.inestimable.then(take_direction).transpose()?;

    let mut take_integers = |count: usize| integers.split_off(..count).ok_or_else(damaged);
    let one_sided = take_integers(levels)?.iter().map(|&round| round as i32).collect();
    let mut partitions = Vec::new();
    for (round, pair, edges) in fields.partitions {
        if pair.iter().any(|&effect| effect >= effects.count()) {
            return Err(damaged());
        }
        let parts = take_integers(levels)?.iter().map(|&part| part as u32).collect();
        let edges =
            take_integers(edges.saturating_mul(2))?.chunks(2).map(|edge| [edge[0] as u32, edge[1] as u32]).collect();
        partitions.push(Partition { round, pair, parts, edges });
    }
    let mut null_vectors = Vec::new();
    for round in fields.null_vectors {
        null_vectors.push((round, take_integers(levels)?.iter().map(|residue| residue.cast_unsigned()).collect()));
    }
    let limits = EffectLimits { one_sided, partitions, null_vectors };
    Ok(FittedEffects { effects: Arc::new(effects), values, limits, separating, inestimable })
}
