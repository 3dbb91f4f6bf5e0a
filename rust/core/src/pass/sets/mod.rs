//! Passes over matched sets. Every frame must hold whole sets, in any order.
//!
//! [`Sets`] is a source that answers the solver's usual requests for the conditional likelihood, so the search for the
//! rank, the limits under separation, the sandwiches and the profile limits all serve that model too.
//!
//! ```text
//! frame -> records, in buckets of whole sets -> tiles of differences -> answers
//! ```

mod adjacent;
mod answers;
mod buckets;
mod builder;
mod dealing;
mod description;
mod reading;
mod records;
mod separation;
mod tiles;
mod writer;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

pub use description::{Description, SetCounts};
use serde::{Deserialize, Serialize};

use self::answers::Answerer;
use self::tiles::Arrangement;
use super::{Local, Pass, Request, Source, Sums, Task, encode};
use crate::Result;
use crate::design::Problem;
use crate::table::Expr;
use crate::workers::Merge;

#[derive(Clone, Serialize, Deserialize)]
pub struct Matching {
    /// The sets are the combinations of these.
    pub strata: Vec<Expr>,
    /// Every variable of the clusters. Each must be constant within a set.
    pub clusters: Vec<Expr>,
}

/// Takes a [`Description`] of the sets.
#[derive(Serialize, Deserialize)]
pub struct DescribeSets(Matching);

impl Pass for DescribeSets {
    type Sums = Description;

    fn run(&self, problem: &Problem, rows: &Local) -> Result<Description> {
        Ok(Arrangement::new(problem, &self.0, rows)?.description)
    }
}

/// Another pass, as it is for matched sets.
#[derive(Serialize, Deserialize)]
pub struct OnSets {
    matching: Matching,
    task: Box<Task>,
}

impl Pass for OnSets {
    type Sums = Box<Sums>;

    fn run(&self, problem: &Problem, rows: &Local) -> Result<Box<Sums>> {
        let matching = &self.matching;
        if let Task::Project(pass) = &*self.task {
            return Ok(Box::new(Sums::Project(separation::project(problem, matching, rows, &pass.0)?)));
        }
        let arrangement = &Arrangement::new(problem, matching, rows)?;
        let answerer = Answerer { problem, matching, arrangement, shards: &arrangement.shards, workers: rows.workers };
        answerer.answer(&self.task).map(Box::new)
    }
}

impl Merge for Box<Sums> {
    fn merge(&mut self, other: Self) {
        Sums::merge(self, *other).expect("the sums answer one request");
    }
}

/// The last arrangement of rows in memory, with the bytes of the problem that it was made for.
type Kept = RefCell<Option<(Vec<u8>, Rc<Arrangement>)>>;

/// The rows of another source as matched sets. Rows in memory are arranged once, and others for each pass.
pub struct Sets<'a> {
    rows: &'a dyn Source,
    matching: &'a Matching,
    kept: Rc<Kept>,
    /// One for all the sets, or else the sample has one in so many.
    thinning: usize,
}

impl<'a> Sets<'a> {
    pub fn new(rows: &'a dyn Source, matching: &'a Matching) -> Self {
        Self { rows, matching, kept: Rc::default(), thinning: 1 }
    }

    /// About one set in `thinning`, chosen a bucket at a time, if the rows are in memory.
    pub fn thinned(&self, thinning: usize) -> Option<Self> {
        self.rows.resident().map(|_| Self { kept: self.kept.clone(), thinning, ..*self })
    }

    pub fn describe(&self, problem: &Arc<Problem>) -> Result<Description> {
        match self.rows.resident() {
            Some(rows) => Ok(self.arranged(problem, &rows)?.description.clone()),
            None => self.rows.ask(problem, DescribeSets(self.matching.clone())),
        }
    }

    fn arranged(&self, problem: &Problem, rows: &Local) -> Result<Rc<Arrangement>> {
        let wanted = encode(problem)?;
        // One for another problem is freed before the new one is made.
        let reusable = self.kept.take().filter(|(made_for, _)| *made_for == wanted);
        let arrangement = match reusable {
            Some((_, arrangement)) => arrangement,
            None => Rc::new(Arrangement::new(problem, self.matching, rows)?),
        };
        self.kept.replace(Some((wanted, arrangement.clone())));
        Ok(arrangement)
    }
}

impl Source for Sets<'_> {
    fn is_matched(&self) -> bool {
        true
    }

    fn run(&self, request: Request) -> Result<Sums> {
        let problem = &request.problem;
        match (&request.task, self.rows.resident()) {
            (Task::Summarise(_), _) => Ok(Sums::Summarise(self.describe(problem)?.summary())),
            // A column that keeps all events apart from all non-events does so within each set.
            (Task::Ranges(_), _) => self.rows.run(request),
            (Task::Project(_), _) | (_, None) => {
                let pass = OnSets { matching: self.matching.clone(), task: Box::new(request.task) };
                Ok(*self.rows.ask(problem, pass)?)
            }
            (task, Some(rows)) => {
                let arrangement = &*self.arranged(problem, &rows)?;
                let shards = &arrangement.shards[..arrangement.shards.len().div_ceil(self.thinning)];
                Answerer { problem, matching: self.matching, arrangement, shards, workers: rows.workers }.answer(task)
            }
        }
    }

    fn rows(&self) -> usize {
        self.rows.rows() / self.thinning
    }

    /// Blocks of rows would cut through sets, so the solver gets none.
    fn resident(&self) -> Option<Local<'_>> {
        None
    }

    fn sample(&self, _rows: usize) -> Option<Local<'_>> {
        None
    }
}
