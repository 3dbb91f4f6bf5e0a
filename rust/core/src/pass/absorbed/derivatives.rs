//! The log-likelihood, its gradient, and its information with the groups already eliminated from the slopes.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::rows::{RowDerivatives, Rows};
use super::sharded::{Shard, Sharded};
use super::{Arrangement, Cells};
use crate::Result;
use crate::design::Problem;
use crate::kernel::LANES;
use crate::kernel::lanes::{Lanes, WeightedCells, WeightedRows, centre_groups, centred_products, per_weight, runs};
use crate::kernel::link::Information;
use crate::linalg::Square;
use crate::pass::{Local, Pass};
use crate::workers::Merge;

#[derive(Serialize, Deserialize)]
pub struct Derivatives {
    pub arrangement: Arc<Arrangement>,
    pub coefficients: Vec<f64>,
    pub information: Information,
    /// Also takes a [`Survey`], and leaves out the offset, which could hide rows by giving them no weight.
    pub survey: bool,
}

/// Facts about the rows that are kept.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Survey {
    pub rows: usize,
    /// The rows by their frequencies, and by those times their sampling weights.
    pub frequencies: f64,
    pub weight: f64,
    pub successes: f64,
    pub failures: f64,
    /// Of each working column.
    pub max_abs: Vec<f64>,
}

impl Survey {
    fn add(&mut self, rows: &Rows) {
        let mut shard_survey = Self { max_abs: vec![0.0; rows.slopes], ..Self::default() };
        for i in (0..rows.len).filter(|&i| rows.is_kept(i)) {
            shard_survey.rows += 1;
            shard_survey.frequencies += rows.frequencies.map_or(1.0, |frequencies| frequencies[i]);
            shard_survey.weight += rows.weights.map_or(1.0, |weights| weights[i]);
            shard_survey.successes += rows.success[i];
            shard_survey.failures += rows.failure[i];
            for (largest, x) in shard_survey.max_abs.iter_mut().zip(rows.row(i)) {
                *largest = if x.abs() > *largest { x.abs() } else { *largest };
            }
        }
        self.merge(shard_survey);
    }
}

impl Merge for Survey {
    fn merge(&mut self, other: Self) {
        self.rows += other.rows;
        self.frequencies += other.frequencies;
        self.weight += other.weight;
        self.successes += other.successes;
        self.failures += other.failures;
        for (largest, other) in self.max_abs.iter_mut().zip(other.max_abs) {
            *largest = largest.max(other);
        }
    }
}

/// Sums over all groups. Below, `Z` is the slopes' columns less their weighted means in each group, and `D` the dummies
/// of the other effects.
#[derive(Serialize, Deserialize)]
pub struct Moments {
    pub log_likelihood: f64,
    pub weight: f64,
    /// The gradient in the slopes, and in the other effects' levels.
    pub scores: Vec<f64>,
    /// `Z'WZ`. Only its upper triangle is complete.
    pub within: Square,
    /// `D'WZ`, in bundles of columns.
    pub cross: Vec<Vec<Lanes>>,
    pub survey: Survey,
}

/// Adds a block of `Z'WZ`, for columns from these bundles.
fn add_block(within: &mut Square, bundles: [usize; 2], products: &[Lanes; LANES]) {
    let size = within.size;
    for (i, row) in (bundles[0] * LANES..size).zip(products) {
        for (j, product) in (bundles[1] * LANES..size).zip(row.0) {
            within.values[i * size + j] += product;
        }
    }
}

impl Merge for Moments {
    fn merge(&mut self, other: Self) {
        self.log_likelihood += other.log_likelihood;
        self.weight += other.weight;
        self.scores.merge(other.scores);
        self.within.merge(other.within);
        for (sum, other) in self.cross.iter_mut().flatten().zip(other.cross.iter().flatten()) {
            sum.add_multiple(1.0, other);
        }
        self.survey.merge(other.survey);
    }
}

/// The sums of one shard's cells and groups.
#[derive(Serialize, Deserialize)]
pub struct Weights {
    pub cells: Arc<Cells>,
    pub by_cell: Vec<f64>,
    pub by_group: Vec<f64>,
    /// The gradient in each group's effect.
    pub scores: Vec<f64>,
    /// How fast each group's weight grows with its effect. It is left at zero for all links but the logit.
    pub growths: Vec<f64>,
    /// For each bundle of slopes, each group's weighted mean.
    pub means: Vec<Vec<Lanes>>,
}

impl Weights {
    fn zeros(cells: Arc<Cells>, bundles: usize) -> Self {
        let groups = cells.groups.len();
        Self {
            by_cell: vec![0.0; cells.count()],
            by_group: vec![0.0; groups],
            scores: vec![0.0; groups],
            growths: vec![0.0; groups],
            means: vec![vec![Lanes::default(); groups]; bundles],
            cells,
        }
    }

    pub fn weighted_cells(&self) -> WeightedCells<'_> {
        let Cells { ends, width, levels, .. } = &*self.cells;
        WeightedCells {
            ends,
            width: *width,
            levels,
            weights: &self.by_cell,
            totals: &self.by_group,
            joining: self.cells.joining(),
        }
    }

    fn of_rows(rows: &Rows, derivatives: &RowDerivatives, moments: &mut Moments) -> Self {
        let RowDerivatives { scores, weights, totals } = derivatives;
        moments.log_likelihood += totals.log_likelihood;
        moments.weight += totals.weight;
        let bundles = rows.bundles();
        let mut sums = Self::zeros(rows.cells.clone(), bundles.len());
        let levels = rows.levels();
        let growths = rows.weight_growths(derivatives);
        let (slope_scores, level_scores) = moments.scores.split_at_mut(rows.slopes);
        let by_cell = &mut sums.by_cell[..];
        for (group, group_rows) in runs(rows.ends).enumerate() {
            let mut weight = 0.0;
            let mut score = 0.0;
            let mut growth = 0.0;
            for i in group_rows {
                weight += weights[i];
                score += scores[i];
                growth += growths[i];
                by_cell[levels.cells[i] as usize] += weights[i];
                levels.for_each(i, |level| level_scores[level] += scores[i]);
            }
            sums.by_group[group] = weight;
            sums.scores[group] = score;
            sums.growths[group] = growth;
        }

        let weighted = WeightedRows { weights, scores, totals: &sums.by_group, levels, upcoming: rows.upcoming };
        for (b, &bundle) in bundles.iter().enumerate() {
            let (gradient, products) = centre_groups(bundle, weighted, &mut sums.means[b], &mut moments.cross[b]);
            for (total, score) in slope_scores[b * LANES..].iter_mut().zip(gradient.0) {
                *total += score;
            }
            add_block(&mut moments.within, [b, b], &products);
            for (a, &earlier) in bundles[..b].iter().enumerate() {
                let products = centred_products(earlier, &sums.means[a], bundle, &sums.means[b], weights);
                add_block(&mut moments.within, [a, b], &products);
            }
        }
        sums
    }
}

impl Shard for Weights {
    type Totals = Moments;

    fn cells(&self) -> &Cells {
        &self.cells
    }

    /// Each part's rows were centred on its own means, so the totals gain the parts' deviations from the common means
    /// (Chan, Golub and LeVeque, 1983).
    fn combine(parts: Vec<Self>, moments: &mut Moments) -> Self {
        let (cells, places) = Cells::union(&parts.iter().map(Self::cells).collect::<Vec<_>>());
        let mut whole = Self::zeros(Arc::new(cells), moments.cross.len());
        for (part, places) in parts.iter().zip(&places) {
            for (&cell, weight) in places.cells.iter().zip(&part.by_cell) {
                whole.by_cell[cell] += weight;
            }
            for (part_group, &group) in places.groups.iter().enumerate() {
                whole.by_group[group] += part.by_group[part_group];
                whole.scores[group] += part.scores[part_group];
                whole.growths[group] += part.growths[part_group];
            }
        }
        for (part, places) in parts.iter().zip(&places) {
            for (means, part_means) in whole.means.iter_mut().zip(&part.means) {
                for (part_group, &group) in places.groups.iter().enumerate() {
                    means[group].add_multiple(
                        per_weight(part.by_group[part_group], whole.by_group[group]),
                        &part_means[part_group],
                    );
                }
            }
        }

        for (mut part, places) in parts.into_iter().zip(&places) {
            for (deviations, means) in part.means.iter_mut().zip(&whole.means) {
                for (deviation, &group) in deviations.iter_mut().zip(&places.groups) {
                    deviation.add_multiple(-1.0, &means[group]);
                }
            }
            part.add_deviations(moments);
        }
        whole
    }
}

impl Weights {
    /// Adds the moments that the rows would have if each lay at its group's entry of `means`.
    fn add_deviations(&self, moments: &mut Moments) {
        for (b, deviations) in self.means.iter().enumerate() {
            for (a, earlier) in self.means[..=b].iter().enumerate() {
                let mut products = [Lanes::default(); LANES];
                for ((left, right), weight) in earlier.iter().zip(deviations).zip(&self.by_group) {
                    for (product, x) in products.iter_mut().zip(left.0) {
                        product.add_multiple(weight * x, right);
                    }
                }
                add_block(&mut moments.within, [a, b], &products);
            }
            for (cells, deviation) in runs(&self.cells.ends).zip(deviations) {
                for cell in cells {
                    for &level in self.cells.levels_of(cell) {
                        moments.cross[b][level as usize].add_multiple(self.by_cell[cell], deviation);
                    }
                }
            }
        }
    }
}

impl Pass for Derivatives {
    type Sums = Sharded<Weights, Moments>;

    fn run(&self, problem: &Problem, rows: &Local) -> Result<Self::Sums> {
        let slopes = self.arrangement.slopes();
        let others = self.arrangement.effects.groups().start;
        let zero = || {
            Ok(Sharded::new(Moments {
                log_likelihood: 0.0,
                weight: 0.0,
                scores: vec![0.0; slopes + others],
                within: Square::zeros(slopes)?,
                cross: vec![vec![Lanes::default(); others]; slopes.div_ceil(LANES)],
                survey: Survey { max_abs: vec![0.0; slopes], ..Survey::default() },
            }))
        };
        self.arrangement.fold(problem, rows, LANES * others + slopes, zero, |rows, sums: &mut Self::Sums| {
            let eta = if self.survey {
                sums.totals.survey.add(rows);
                rows.product(&self.coefficients)
            } else {
                rows.linear_predictor(&self.coefficients)
            };
            let weights = Weights::of_rows(rows, &rows.derivatives(&eta, self.information), &mut sums.totals);
            sums.push(rows.shard, weights);
            Ok(())
        })
    }
}
