//! Asks a source for passes, and keeps a trace of them.

use std::borrow::Cow;
use std::cell::RefCell;
use std::sync::Arc;
use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::{Listed, Local, Source};
use crate::Result;
use crate::design::Problem;
use crate::workers::Workers;

/// The kind of every pass over a sample.
const SAMPLE: &str = "sample";

/// One pass of a fit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    pub kind: Cow<'static, str>,
    pub rows: usize,
    pub seconds: f64,
    /// The Newton decrement, where the pass led to a step. NaN otherwise.
    pub decrement: f64,
}

/// Passes only read, so they need no more than a shared reference to this.
pub struct Runner<'a> {
    pub source: &'a dyn Source,
    pub workers: &'a Workers<'a>,
    trace: RefCell<Vec<Step>>,
}

impl<'a> Runner<'a> {
    pub fn new(source: &'a dyn Source, workers: &'a Workers<'a>) -> Self {
        Self { source, workers, trace: RefCell::default() }
    }

    /// Runs a pass over all the rows. `kind` names it in the trace.
    pub fn ask<P: Listed>(&self, kind: &'static str, problem: &Arc<Problem>, pass: P) -> Result<P::Sums> {
        self.ask_of(self.source, kind, problem, pass)
    }

    pub fn ask_sample<P: Listed>(&self, sample: &Local, problem: &Arc<Problem>, pass: P) -> Result<P::Sums> {
        self.ask_of(sample, SAMPLE, problem, pass)
    }

    fn ask_of<P: Listed>(
        &self,
        source: &dyn Source,
        kind: &'static str,
        problem: &Arc<Problem>,
        pass: P,
    ) -> Result<P::Sums> {
        let began = Instant::now();
        let sums = source.ask(problem, pass)?;
        let seconds = began.elapsed().as_secs_f64();
        self.trace.borrow_mut().push(Step { kind: kind.into(), rows: source.rows(), seconds, decrement: f64::NAN });
        Ok(sums)
    }

    /// Records the decrement of the step that the last pass over all the rows led to.
    pub fn note_decrement(&self, decrement: f64) {
        if let Some(step) = self.trace.borrow_mut().iter_mut().rfind(|step| step.kind != SAMPLE) {
            step.decrement = decrement;
        }
    }

    /// The number of passes so far.
    pub fn passes(&self) -> usize {
        self.trace.borrow().len()
    }

    /// Gives the passes from `first` on another `kind`, as for those of an auxiliary fit.
    pub fn relabel(&self, first: usize, kind: &'static str) {
        for step in &mut self.trace.borrow_mut()[first..] {
            step.kind = kind.into();
        }
    }

    pub fn take_trace(&self) -> Vec<Step> {
        self.trace.take()
    }
}
