//! The passes of a stacked design, whose rows have several linear predictors.
//!
//! The solver asks for the same passes as for a binary model, and gets the same sums, over the stacked columns. They
//! are made from blocks of the base design, with a row's margins in the place of its linear predictor.

pub mod averages;
mod clusters;
pub mod confusion;
mod directions;
mod fitting;
mod gram;
mod margins;
pub mod predictions;
mod probe;
mod scorer;

use self::margins::Stacked;
use super::{Local, Pass, Sums, Task};
use crate::Result;
use crate::design::Problem;

/// Answers a task on a stacked problem. None if the task needs no version of its own.
pub(super) fn execute(task: &Task, problem: &Problem, rows: &Local) -> Result<Option<Sums>> {
    let stacked = || Stacked::new(problem);
    Ok(Some(match task {
        Task::Summarise(pass) => Sums::Summarise(pass.run(&problem.base(), rows)?.stacked(problem.stack()?)),
        Task::Newton(pass) => Sums::Newton(fitting::newton(pass, &stacked()?, rows)?),
        Task::Cross(pass) => Sums::Cross(fitting::cross(pass, &stacked()?, rows)?),
        Task::Remainder(pass) => Sums::Remainder(fitting::remainder(pass, &stacked()?, rows)?),
        Task::Probe(pass) => Sums::Probe(probe::probe(pass, &stacked()?, rows)?),
        Task::Project(pass) => Sums::Project(probe::project(pass, &stacked()?, rows)?),
        Task::Ranges(pass) => Sums::Ranges(pass.run(&problem.base(), rows)?),
        Task::ClusterScores(pass) => Sums::ClusterScores(clusters::scores(pass, &stacked()?, rows)?),
        _ => return Ok(None),
    }))
}
