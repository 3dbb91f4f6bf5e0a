//! The seam: a [`Request`] goes to the rows, wherever they are, and [`Sums`] come back. Both serialise, and sums merge.

pub mod absorbed;
pub mod averages;
pub mod binary;
pub mod cluster_sums;
pub mod clusters;
pub mod cuts;
pub mod histogram;
mod level_summary;
mod local;
pub mod newton;
pub mod penalised;
mod placed;
pub mod probe;
pub mod remainder;
pub mod rows;
mod runner;
pub mod scan;
pub mod scores;
mod selection;
pub mod sets;
pub mod stacked;
pub mod subgroups;
pub mod summary;

use std::sync::Arc;

pub use local::{Local, Plan};
pub use runner::{Runner, Step};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use self::stacked::{averages as level_averages, confusion};
use crate::design::Problem;
use crate::workers::Merge;
use crate::{Error, Result};

/// Rows that can answer requests.
pub trait Source {
    fn run(&self, request: Request) -> Result<Sums>;

    /// The number of rows used.
    fn rows(&self) -> usize;

    /// The rows themselves, if they are in memory. Otherwise reaching them is taken to cost more than any arithmetic.
    fn resident(&self) -> Option<Local<'_>>;

    /// Roughly this many rows, from all over the input.
    fn sample(&self, rows: usize) -> Option<Local<'_>>;

    /// Whether the rows form matched sets, whose passes sum nothing for a factor's baseline.
    fn is_matched(&self) -> bool {
        false
    }
}

impl dyn Source + '_ {
    pub fn ask<P: Listed>(&self, problem: &Arc<Problem>, pass: P) -> Result<P::Sums> {
        P::answer(self.run(Request { problem: problem.clone(), task: pass.into() })?)
    }
}

/// A map from rows to sums.
pub trait Pass {
    type Sums: Merge;

    fn run(&self, problem: &Problem, rows: &Local) -> Result<Self::Sums>;
}

/// A pass that can travel in a [`Request`].
pub trait Listed: Pass + Into<Task> {
    fn answer(sums: Sums) -> Result<Self::Sums>;
}

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub problem: Arc<Problem>,
    pub task: Task,
}

macro_rules! passes {
    ($($module:ident::$name:ident),* $(,)?) => {
        #[derive(Serialize, Deserialize)]
        pub enum Task {
            $($name($module::$name)),*
        }

        #[derive(Serialize, Deserialize)]
        #[allow(clippy::large_enum_variant)]
        pub enum Sums {
            $($name(<$module::$name as Pass>::Sums)),*
        }

        impl Request {
            pub fn execute(&self, rows: &Local) -> Result<Sums> {
                if self.problem.design.stack.is_some()
                    && let Some(sums) = stacked::execute(&self.task, &self.problem, rows)?
                {
                    return Ok(sums);
                }
                match &self.task {
                    $(Task::$name(pass) => pass.run(&self.problem, rows).map(Sums::$name)),*
                }
            }
        }

        impl Sums {
            pub fn merge(&mut self, other: Self) -> Result<()> {
                match (self, other) {
                    $((Self::$name(sums), Self::$name(other)) => sums.merge(other),)*
                    _ => return Err(mismatch()),
                }
                Ok(())
            }
        }

        $(impl From<$module::$name> for Task {
            fn from(pass: $module::$name) -> Self {
                Self::$name(pass)
            }
        }

        impl Listed for $module::$name {
            fn answer(sums: Sums) -> Result<Self::Sums> {
                if let Sums::$name(sums) = sums { Ok(sums) } else { Err(mismatch()) }
            }
        })*
    };
}

passes! {
    scan::Scan,
    absorbed::CountLevels,
    absorbed::Outcomes,
    absorbed::Derivatives,
    absorbed::Moves,
    absorbed::Nesting,
    absorbed::ResidualProducts,
    absorbed::ResidualClusters,
    absorbed::ResidualGroups,
    absorbed::BiasTerms,
    summary::Summarise,
    newton::Newton,
    newton::Cross,
    remainder::Remainder,
    probe::Probe,
    probe::Project,
    probe::Ranges,
    clusters::ClusterScores,
    sets::DescribeSets,
    sets::OnSets,
    histogram::Histogram,
    level_averages::LevelAverages,
    confusion::Confusion,
    cuts::CutCovariances,
    averages::Averages,
    scores::Scores,
    penalised::Moments,
    penalised::BatchScores,
    penalised::Margins,
    penalised::NestedCells,
    penalised::HessianProduct,
}

fn mismatch() -> Error {
    Error::malformed("the sums answer another request")
}

/// The bytes of a request or of sums. Only the same version of this crate can read them.
pub fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    postcard::to_extend(value, Vec::new()).map_err(Error::malformed)
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(Error::malformed)
}
