//! Runs core work without the GIL, on rows that are either a [`Frame`] or a source written in Python.

use std::sync::{Mutex, PoisonError};

use logitfast_core::pass::sets::{self, Matching};
use logitfast_core::pass::{self, Local, Source};
use logitfast_core::workers::Workers;
use logitfast_core::{Error, Result};
use pyo3::prelude::*;

use crate::convert::fault;
use crate::frame::{Frame, Request, Sums};

/// The rough cost of a pass, which only decides whether a job is worth the pool: the link, and reading each value.
const CYCLES_PER_ROW: f64 = 32.0;
const CYCLES_PER_VALUE: f64 = 4.0;

/// The Python exception that stopped the core, which only knows that it was interrupted.
#[derive(Default)]
struct Raised(Mutex<Option<PyErr>>);

impl Raised {
    fn keep(&self, error: PyErr) -> Error {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(error);
        Error::Interrupted
    }
}

fn detached<T: Send>(
    py: Python,
    threads: usize,
    job: impl FnOnce(&Workers, &Raised) -> Result<T> + Send,
) -> PyResult<T> {
    let raised = Raised::default();
    let poll = || Python::attach(|py| py.check_signals()).map_err(|error| raised.keep(error)).is_err();
    let result = py.detach(|| job(&Workers::new(threads, &poll), &raised));
    match raised.0.into_inner().unwrap_or_else(PoisonError::into_inner) {
        Some(error) => Err(error),
        None => result.map_err(|error| fault(py, error)),
    }
}

/// Runs `job` without the GIL, and stops it on Ctrl-C.
pub fn with_workers<T: Send>(
    py: Python,
    threads: usize,
    job: impl FnOnce(&Workers) -> Result<T> + Send,
) -> PyResult<T> {
    detached(py, threads, |workers, _| job(workers))
}

/// Runs `job` on the rows of a frame, as [`with_workers`] does.
pub fn with_frame<T: Send>(
    py: Python,
    frame: &Frame,
    job: impl FnOnce(&Local, &Workers) -> Result<T> + Send,
) -> PyResult<T> {
    let Frame { frame, threads } = frame;
    with_workers(py, *threads, |workers| {
        job(&Local::new(frame, workers), workers).map_err(|error| frame.confirmed(error))
    })
}

/// An object with `run(request)`, `rows`, `threads` and a `sample` that is a frame or None.
struct Foreign<'a> {
    object: &'a Py<PyAny>,
    rows: usize,
    sample: Option<Local<'a>>,
    raised: &'a Raised,
}

impl Source for Foreign<'_> {
    fn run(&self, request: pass::Request) -> Result<pass::Sums> {
        let ask = |py: Python| {
            self.object.bind(py).call_method1("run", (Request(request),))?.cast::<Sums>()?.borrow_mut().take()
        };
        Python::attach(ask).map_err(|error| self.raised.keep(error))
    }

    fn rows(&self) -> usize {
        self.rows
    }

    fn resident(&self) -> Option<Local<'_>> {
        None
    }

    fn sample(&self, rows: usize) -> Option<Local<'_>> {
        self.sample.map(|sample| sample.thinned(rows))
    }
}

/// Other rows as matched sets. Passes over them are those of the conditional likelihood.
#[pyclass(frozen, module = "logitfast._core")]
pub struct Sets {
    pub rows: Py<PyAny>,
    pub matching: Matching,
}

pub fn with_source<T: Send>(
    source: &Bound<PyAny>,
    job: impl FnOnce(&dyn Source, &Workers) -> Result<T> + Send,
) -> PyResult<T> {
    let Ok(sets) = source.cast::<Sets>() else { return with_rows(source, job) };
    let Sets { rows, matching } = sets.get();
    with_rows(rows.bind(source.py()), |rows, workers| job(&sets::Sets::new(rows, matching), workers))
}

fn with_rows<T: Send>(
    source: &Bound<PyAny>,
    job: impl FnOnce(&dyn Source, &Workers) -> Result<T> + Send,
) -> PyResult<T> {
    if let Ok(frame) = source.cast::<Frame>() {
        let held = frame.get();
        let frame = &held.frame;
        // Entering the pool once, rather than for each pass, keeps its threads awake between passes.
        let cycles = frame.rows as f64 * (CYCLES_PER_ROW + CYCLES_PER_VALUE * frame.columns.len() as f64);
        return with_frame(source.py(), held, |rows, workers| workers.run(cycles, || job(rows, workers)));
    }
    let object = source.as_unbound();
    let rows = source.getattr("rows")?.extract()?;
    let sample: Option<Py<Frame>> = source.getattr("sample")?.extract()?;
    detached(source.py(), source.getattr("threads")?.extract()?, |workers, raised| {
        let sample = sample.as_ref().map(|sample| Local::new(&sample.get().frame, workers));
        job(&Foreign { object, rows, sample, raised }, workers)
    })
}
