//! Fits with absorbed effects. Levels cross the boundary as arrays, since there may be millions.

use std::sync::Arc;

use logitfast_core::absorbed::{self, Options};
use logitfast_core::design::{self, Design, FittedEffects, Outcome};
use logitfast_core::format::effects::{self, Fields, Labels};
use logitfast_core::table::Expr;
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use crate::convert::{Plain, Vector, fault, to_python};
use crate::estimate::Estimate;
use crate::fitting::Problem;
use crate::source::with_source;

type Integers<'py> = Bound<'py, PyArray1<i64>>;

/// One variable's labels: their kind, a number for each, and any text.
type Column<Array> = (String, Array, String);

/// The fitted effects with their labels.
#[pyclass(frozen, module = "logitfast._core")]
pub struct Absorbed {
    fitted: Arc<FittedEffects>,
    /// For each effect in the order of the formula, each variable's labels.
    labels: Vec<Vec<Labels>>,
}

#[pymethods]
impl Absorbed {
    /// The problem has the slopes, and no intercept.
    #[staticmethod]
    fn fit(problem: &Problem, source: &Bound<PyAny>, options: Plain<Options>) -> PyResult<(Estimate, Self)> {
        let absorbed::Absorbed { estimate, labels } =
            with_source(source, |source, workers| absorbed::fit(source, workers, (*problem.0).clone(), &options.0))?;
        let fitted = estimate.problem.design.effects.clone().expect("the fit has effects");
        Ok((Estimate(Arc::new(estimate)), Self { fitted, labels }))
    }

    /// Whether the `source` holds the rows of the `estimate`, each with the levels that it had.
    #[staticmethod]
    fn holds_rows(
        estimate: &Estimate,
        source: &Bound<PyAny>,
        outcome: Plain<Outcome>,
        options: Plain<Options>,
    ) -> PyResult<bool> {
        with_source(source, |source, workers| absorbed::holds_rows(source, workers, &estimate.0, outcome.0, &options.0))
    }

    /// For each level of the effect at this `place` in the formula: its value, which is infinite if it has one outcome.
    fn values<'py>(&self, py: Python<'py>, place: usize) -> Vector<'py> {
        self.fitted.limiting_values(place).into_pyarray(py)
    }

    /// The labels of those levels in each variable.
    fn labels<'py>(&self, py: Python<'py>, place: usize) -> Vec<Column<Integers<'py>>> {
        let column =
            |labels: &Labels| (labels.kind.clone(), PyArray1::from_slice(py, &labels.numbers), labels.text.clone());
        self.labels[place].iter().map(column).collect()
    }

    /// All but the labels: plain fields, and arrays of floats and of integers.
    fn save<'py>(
        &self,
        py: Python<'py>,
        problem: &Problem,
    ) -> PyResult<(Bound<'py, PyAny>, Vector<'py>, Integers<'py>)> {
        let (fields, floats, integers) = effects::save(&self.fitted, &problem.0.design);
        Ok((to_python(py, &fields)?, floats.into_pyarray(py), integers.into_pyarray(py)))
    }

    /// The inverse of `save` and `labels`. It also gives the `problem` with these effects, for `Estimate.restore`.
    #[staticmethod]
    fn restore(
        py: Python,
        problem: &Problem,
        variables: Plain<Vec<Vec<Expr>>>,
        labels: Vec<Vec<Column<PyReadonlyArray1<i64>>>>,
        saved: (Plain<Fields>, PyReadonlyArray1<f64>, PyReadonlyArray1<i64>),
    ) -> PyResult<(Problem, Self)> {
        let column = |(kind, numbers, text): Column<PyReadonlyArray1<i64>>| Labels {
            kind,
            numbers: numbers.as_array().to_vec(),
            text,
        };
        let labels: Vec<Vec<Labels>> =
            labels.into_iter().map(|effect_labels| effect_labels.into_iter().map(column).collect()).collect();
        let (fields, floats, integers) = saved;
        let base = &problem.0;
        let fitted =
            effects::restore(&base.design, variables.0, &labels, fields.0, floats.as_slice()?, integers.as_slice()?);
        let fitted = Arc::new(fitted.map_err(|error| fault(py, error))?);
        let design = Arc::new(Design { effects: Some(fitted.clone()), ..(*base.design).clone() });
        Ok((Problem(Arc::new(design::Problem::new(design, base.outcome.clone(), base.link))), Self { fitted, labels }))
    }
}
