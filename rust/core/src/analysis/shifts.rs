//! Finds the scenarios that differ only by the same change in every row.
//!
//! Setting a factor that is in no interaction, or a dense column, to one value in place of another adds a constant to
//! each linear predictor. The rows are then scored once for all such scenarios.

use std::collections::BTreeMap;

use super::interpolation::Interpolation;
use crate::Result;
use crate::design::{Design, Level, Scenario};
use crate::family::Link;
use crate::kernel::LANES;
use crate::linalg::Sparse;
use crate::pass::encode;
use crate::table::Expr;

/// Among fewer scenarios than this, those that an aliased or infinite coefficient tells apart are scored one by one,
/// which settles a few more limits. Nor are so few interpolated, since that takes up to about as many nodes.
const MIN_LONG_SERIES: usize = 32;

/// Some questions, whose scenarios are one scenario with something added to every row.
pub(super) struct Series {
    pub scenario: Scenario,
    /// Each question, with what is added to the rows for it.
    pub members: Vec<(usize, Sparse)>,
}

impl Series {
    fn alone(question: usize, scenario: &Scenario) -> Self {
        Self { scenario: scenario.clone(), members: vec![(question, Sparse::default())] }
    }
}

/// The shifts to sum at, for a series with these finite ones.
pub(super) fn nodes_for(shifts: &[f64], link: Link) -> Interpolation {
    if shifts.len() < MIN_LONG_SERIES { Interpolation::exact(shifts) } else { Interpolation::new(shifts, link) }
}

/// A question, with the centred entries that its scenario gives to every row alike.
struct Member<'a> {
    question: usize,
    scenario: &'a Scenario,
    entries: Sparse,
}

/// The columns that rows are read by.
pub(super) struct Columns<'a> {
    pub design: &'a Design,
    pub centre: &'a [f64],
    /// How many aliased and separating directions a centred row reaches into.
    pub open_directions: &'a dyn Fn(&Sparse) -> usize,
}

impl Columns<'_> {
    /// Puts each question in one series.
    pub fn series(&self, questions: &[(usize, &Scenario)]) -> Result<Vec<Series>> {
        let mut alike: BTreeMap<Vec<u8>, Vec<Member>> = BTreeMap::new();
        for &(question, scenario) in questions {
            let (rest, entries) = self.split(scenario);
            alike.entry(encode(&rest)?).or_default().push(Member { question, scenario, entries });
        }
        let mut found = Vec::new();
        for members in alike.into_values() {
            let series = self.join(&members);
            let is_open = |(_, moved): &(usize, Sparse)| (self.open_directions)(moved) > 0;
            if members.len() >= MIN_LONG_SERIES || !series.members.iter().any(is_open) {
                found.push(series);
            } else {
                found.extend(members.iter().map(|member| Series::alone(member.question, member.scenario)));
            }
        }
        Ok(found)
    }

    /// The scenario with a placeholder for each value that every row gets alike, and the entries of those values.
    fn split(&self, scenario: &Scenario) -> (Scenario, Sparse) {
        let mut rest = scenario.clone();
        let mut entries = Vec::new();
        for (column, expr) in rest.numbers.iter_mut().filter(|(column, _)| *column < self.design.dense.len()) {
            if let Some(value) = constant(expr).filter(|_| (self.open_directions)(&Sparse::unit(*column)) == 0) {
                entries.push((*column, value - self.centre[*column]));
                *expr = Expr::Number(0.0);
            }
        }
        let additive = rest.levels.iter_mut().filter_map(|(factor, level)| match level {
            Level::Fixed(level) => Some((*factor, additive_dummy(self.design, *factor, *level)?, level)),
            Level::Computed(_) => None,
        });
        if let Some((_, dummy, level)) = additive.max_by_key(|(factor, ..)| self.design.factors[*factor].levels.len()) {
            entries.extend(dummy.iter());
            *level = 0;
        }
        (rest, entries.into_iter().collect())
    }

    /// The scenario that is scored should not be a separated level, whose rows would all be infinite. It lies near the
    /// centre, so that no large shift has to cancel it.
    fn join(&self, members: &[Member]) -> Series {
        let design = self.design;
        let intercept = design.constant.clone().filter(|_| design.has_intercept()).map(|column| (column, 1.0));
        let oddity = |member: &&Member| {
            let open = (self.open_directions)(&member.entries.iter().chain(intercept.clone()).collect());
            let distance: f64 = member.entries.iter().map(|(_, x)| x.abs()).sum();
            // Numbers that are not negative have the order of their bits.
            (open, distance.to_bits())
        };
        let reference = members.iter().min_by_key(oddity).expect("a series has members");
        let moved = |member: &Member| {
            let back = reference.entries.iter().map(|(column, x)| (column, -x));
            (member.question, member.entries.iter().chain(back).collect())
        };
        Series { scenario: reference.scenario.clone(), members: members.iter().map(moved).collect() }
    }
}

/// The value of an expression that reads no column, if it is finite.
fn constant(expr: &Expr) -> Option<f64> {
    let mut read = Vec::new();
    expr.list_columns(&mut read);
    if !read.is_empty() {
        return None;
    }
    let mut values = [0.0; LANES];
    expr.evaluate(&[], 0..1, &mut values);
    Some(values[0]).filter(|value| value.is_finite())
}

/// The row of a level's dummy, if the factor enters the design by its own dummies alone.
fn additive_dummy(design: &Design, factor: usize, level: u32) -> Option<Sparse> {
    let mut blocks =
        design.cells.iter().filter(|(_, block)| block.factors.iter().any(|(block_factor, _)| *block_factor == factor));
    let (first, block) = blocks.next()?;
    if blocks.next().is_some() || block.factors.len() > 1 || block.value.is_some() {
        return None;
    }
    let (_, without_baseline) = block.factors[0];
    let cell = (level as usize).checked_sub(usize::from(without_baseline));
    Some(cell.map(|cell| Sparse::unit(first + cell)).unwrap_or_default())
}
