//! Moves that change no prediction, such as raising a region's coefficient and lowering those of all its towns.
//!
//! Only the penalty resists them. Under a weak lasso, single coordinates merely creep that way, and conjugate gradients
//! meet a singular matrix. But the best length of such a move is a weighted median, which takes no pass to find.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::working_set::WorkingSet;
use crate::Result;
use crate::design::Problem;
use crate::pass::Runner;
use crate::pass::penalised::NestedCells;
use crate::penalised::penalty::Strength;
use crate::penalised::training::Training;
use crate::table::Expr;

/// Slopes that differ by less than this share of the penalties are equal but for rounding.
const TIE: f64 = 1e-9;
/// One move can open the way for another, but few rounds find nearly all there is to gain.
const MAX_ROUNDS: usize = 8;

/// Columns, each with the rate at which its coefficient moves.
type Direction = Vec<(u32, f64)>;

/// Several ways to write one column.
#[derive(Default)]
struct Identity {
    /// As a column of the design, with the intercept's share if it is centred. Empty if there is no such column.
    whole: Direction,
    /// As sums of cells.
    partitions: Vec<Vec<u32>>,
}

/// The identities that hold among the blocks of cells in all the rows.
#[derive(Default)]
pub struct Identities(Vec<Identity>);

impl Identities {
    pub fn find(runner: &Runner, problem: &Arc<Problem>) -> Result<Self> {
        let mut identities = of_whole_blocks(problem);
        identities.extend(of_nested_blocks(runner, problem)?);
        Ok(Self(identities))
    }
}

/// All the cells of a block without a baseline add up to the number that they multiply.
fn of_whole_blocks(problem: &Problem) -> Vec<Identity> {
    let design = &problem.design;
    let mut by_number: Vec<(Expr, Identity)> = Vec::new();
    for (first, block) in design.cells.iter().filter(|(_, block)| block.factors.iter().all(|factor| !factor.1)) {
        let number = block.value.clone().unwrap_or(Expr::Number(1.0));
        let cells = (*first as u32..(first + block.positions.len()) as u32).collect();
        if let Some((_, identity)) = by_number.iter_mut().find(|(multiplied, _)| *multiplied == number) {
            identity.partitions.push(cells);
            continue;
        }
        let mut whole = Vec::new();
        if let Some(column) = design.dense.iter().position(|expr| *expr == number) {
            whole.push((column as u32, 1.0));
            if problem.basis.centre[column] != 0.0 {
                whole.push((design.constant.start as u32, problem.basis.centre[column]));
            }
        }
        by_number.push((number, Identity { whole, partitions: vec![cells] }));
    }
    by_number.into_iter().map(|(_, identity)| identity).collect()
}

/// The cells of an inner block that lie in one cell of an outer block add up to it.
fn of_nested_blocks(runner: &Runner, problem: &Arc<Problem>) -> Result<Vec<Identity>> {
    let design = &problem.design;
    let blocks = &design.cells;
    let pairs = (0..blocks.len()).flat_map(|inner| (0..inner).map(move |outer| (outer, inner)));
    let pairs: Vec<_> = pairs.filter(|&(outer, inner)| blocks[outer].1.value == blocks[inner].1.value).collect();
    if pairs.is_empty() {
        return Ok(Vec::new());
    }
    let is_reference = |column: u32| design.positions[column as usize].is_none();
    let mut by_parent: BTreeMap<u32, Identity> = BTreeMap::new();
    for parents in runner.ask("nesting", problem, NestedCells { pairs })?.0.into_iter().flatten() {
        let mut links: Vec<(u32, u32)> = parents.into_iter().map(|(inner, outer)| (outer, inner)).collect();
        links.sort_unstable();
        for family in links.chunk_by(|a, b| a.0 == b.0) {
            let parent = family[0].0;
            let cells: Vec<u32> = family.iter().map(|link| link.1).collect();
            if !cells.iter().copied().any(is_reference) {
                let identity = by_parent.entry(parent).or_default();
                identity.whole = vec![(parent, 1.0)];
                identity.partitions.push(cells);
            }
        }
    }
    Ok(by_parent.into_values().collect())
}

/// The directions that change no prediction in one training set.
pub struct Shifts(Vec<Direction>);

impl Shifts {
    /// `size` is the number of columns in an equation.
    pub fn new(identities: &Identities, training: &Training, size: usize) -> Self {
        let mut directions = Vec::new();
        for first in (0..training.scales.len() as u32).step_by(size) {
            let scale = |column: u32| training.scales[column as usize];
            for identity in &identities.0 {
                let whole: Direction = identity.whole.iter().map(|&(j, rate)| (first + j, rate)).collect();
                // A cell that is held at zero beside others that are not has no rows in this set.
                let movable = |cells: &Vec<u32>| -> Direction {
                    cells.iter().map(|j| (first + j, 1.0)).filter(|cell| scale(cell.0).is_finite()).collect()
                };
                let sums: Vec<_> = identity.partitions.iter().map(movable).filter(|sum| !sum.is_empty()).collect();
                if !whole.is_empty() && whole.iter().all(|column| scale(column.0).is_finite()) {
                    directions.extend(sums.iter().map(|sum| difference(sum, &whole)));
                }
                // By way of a free column, one sum can already be traded for another at no cost.
                if whole.first().is_none_or(|column| scale(column.0) > 0.0) {
                    directions.extend(sums.windows(2).map(|pair| difference(&pair[0], &pair[1])));
                }
            }
        }
        Self(directions)
    }

    /// Lowers the penalty of these `coefficients` of a working set, along the directions that lie within the set.
    pub fn apply(&self, set: &WorkingSet, coefficients: &mut [f64]) {
        let by_place = |direction: &Direction| -> Option<Vec<(usize, f64)>> {
            direction.iter().map(|(j, rate)| Some((set.columns.binary_search(j).ok()?, *rate))).collect()
        };
        let directions: Vec<_> = self.0.iter().filter_map(by_place).collect();
        for _ in 0..MAX_ROUNDS {
            let mut has_moved = false;
            for direction in &directions {
                let term = |&(k, rate): &(usize, f64)| Term::new(set.strengths[k], coefficients[k], rate);
                let length = best_length(direction.iter().map(term).collect());
                if length != 0.0 {
                    has_moved = true;
                    for &(k, rate) in direction {
                        coefficients[k] += length * rate;
                    }
                }
            }
            if !has_moved {
                break;
            }
        }
    }
}

fn difference(a: &Direction, b: &Direction) -> Direction {
    a.iter().copied().chain(b.iter().map(|&(j, rate)| (j, -rate))).collect()
}

/// One coefficient's penalty after a move of length `t`: `l1 |t - kink| + l2 (t - kink)^2 / 2`.
struct Term {
    kink: f64,
    l1: f64,
    l2: f64,
}

impl Term {
    fn new(strength: Strength, coefficient: f64, rate: f64) -> Self {
        Self { kink: -coefficient / rate, l1: strength.l1 * rate.abs(), l2: strength.l2 * rate * rate }
    }
}

/// The length that makes the sum of the terms least. Of several, it is one that leaves a coefficient at zero.
fn best_length(mut terms: Vec<Term>) -> f64 {
    terms.retain(|term| term.l1 > 0.0);
    let total: f64 = terms.iter().map(|term| term.l1).sum();
    let curvature: f64 = terms.iter().map(|term| term.l2).sum();
    let pull: f64 = terms.iter().map(|term| term.l2 * term.kink).sum();
    // The slope at `t` is `curvature * t - pull`, plus the `l1` of each kink before `t`, less that of each one after.
    let slope = |t: f64, passed: f64| curvature * t - pull + 2.0 * passed - total;
    let tie = TIE * total;

    let before: f64 = terms.iter().filter(|term| term.kink < 0.0).map(|term| term.l1).sum();
    let here: f64 = terms.iter().filter(|term| term.kink == 0.0).map(|term| term.l1).sum();
    if (here > 0.0 || curvature > 0.0) && slope(0.0, before) <= tie && slope(0.0, before + here) >= -tie {
        return 0.0;
    }
    terms.sort_by(|a, b| a.kink.total_cmp(&b.kink));
    let mut passed = 0.0;
    for term in &terms {
        if slope(term.kink, passed) > tie && curvature > 0.0 {
            return -slope(0.0, passed) / curvature;
        }
        passed += term.l1;
        if slope(term.kink, passed) >= -tie {
            return term.kink;
        }
    }
    0.0
}
