//! The averages that a caller asks for.

use serde::Deserialize;

use crate::design::{Design, Factor, Scenario};
use crate::pass::averages::Slope;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    Probability,
    LinearPredictor,
    /// The derivative of the probability in one variable.
    Slope(Slope),
}

#[derive(Deserialize)]
pub struct Query {
    pub scenarios: Vec<Scenario>,
    /// Each average that is wanted: a scenario's index, and what is measured under it.
    pub questions: Vec<(usize, Measure)>,
    /// The combinations of these factors' levels are the subgroups.
    pub by: Vec<Factor>,
}

impl Query {
    /// Names by their columns what was named by its coefficients' positions.
    pub fn in_columns(mut self, design: &Design) -> Self {
        let slopes = self.questions.iter_mut().filter_map(|(_, measure)| match measure {
            Measure::Slope(slope) => Some(&mut slope.columns),
            _ => None,
        });
        for (place, _) in self.scenarios.iter_mut().map(|scenario| &mut scenario.numbers).chain(slopes).flatten() {
            *place = design.columns[*place];
        }
        self
    }
}
