//! The likelihood of a sample under a weak ridge, which keeps it from being separated or singular.

use std::rc::Rc;
use std::sync::Arc;

use super::diagonal::{Diagonal, Intercept, Runs};
use crate::design::Problem;
use crate::linalg::{Factorization, Gram, Pivoting, dot, plus};
use crate::pass::newton::{HessianKind, Newton};
use crate::pass::summary::DataSummary;
use crate::pass::{Local, Runner, Source};
use crate::solver::evaluation::{Hessian, on_sample};
use crate::solver::likelihood::Likelihood;
use crate::solver::newton::{ConvergenceTest, Verdict};
use crate::solver::objective::{Curvature, Iterate, Objective, Point, Step};
use crate::{Error, Result};

/// The ridge is a normal prior that gives each column's effect on the linear predictor a standard deviation of two.
const PRIOR_PRECISION: f64 = 0.25;
/// Under the ridge no pivot is this small, unless single precision has failed.
const MIN_PIVOT: f64 = 1e-12;
/// A sample that needs more steps than this is no good start.
const MAX_STEPS: usize = 25;
/// The Hessian hardly changes over this share of a step.
const SHORT_STEP: f64 = 1e-3;
/// A step on a sample's whole Hessian leaves about this share of its decrement, so a diagonal that leaves more is
/// worse.
const MAX_DIAGONAL_MISFIT: f64 = 0.03;

/// The penalty `sum(precision (b - centre)^2) / 2`.
pub struct Ridge {
    centre: Vec<f64>,
    precision: Vec<f64>,
}

impl Ridge {
    /// A dense column is measured by its weighted mean square, as a first pass gives it, and any other by its largest
    /// value in the `summary`.
    pub fn new(problem: &Problem, summary: &DataSummary, first: &Point, hessian: &Hessian) -> Self {
        let row_weight = summary.weight / summary.rows as f64;
        let precision_of = |column: usize| {
            let largest = summary.max_abs(column, problem.basis.centre[column]);
            let square = match hessian {
                Hessian::Approximate(gram) if column < problem.design.dense.len() => {
                    gram.get(column, column) / first.weight
                }
                _ if largest > 0.0 => largest * largest,
                _ => 1.0,
            };
            PRIOR_PRECISION * row_weight * square
        };
        Self { centre: first.coefficients.clone(), precision: (0..problem.design.size()).map(precision_of).collect() }
    }

    fn apply(&self, point: &mut Point) {
        for (column, precision) in self.precision.iter().enumerate() {
            let distance = point.coefficients[column] - self.centre[column];
            point.value -= precision * distance * distance / 2.0;
            point.gradient[column] -= precision * distance;
        }
    }
}

/// A sample's information with its ridge. It stands in for that of all the rows until that is worth summing.
pub struct SampleHessian {
    form: Form,
    /// The sum of the rows' weights in it, and their number.
    weight: f64,
    rows: usize,
}

enum Form {
    Factored { factorization: Box<Factorization>, information: Gram, ridge: Vec<f64> },
    Diagonal(Diagonal),
}

impl SampleHessian {
    /// About `sqrt(columns / rows)`, as for any sample covariance.
    pub fn relative_error(&self, columns: usize) -> f64 {
        (columns as f64 / self.rows as f64).sqrt()
    }

    /// The runs that it assumes, if it is only a diagonal.
    pub fn runs(&self) -> Option<Runs> {
        match &self.form {
            Form::Factored { .. } => None,
            Form::Diagonal(diagonal) => Some(diagonal.runs.clone()),
        }
    }

    /// Scaled up to the weight of all the rows at a `point`, and without the columns that have been dropped since.
    pub fn for_all_rows(mut self, likelihood: &Likelihood, point: &Point) -> Result<Box<dyn Curvature>> {
        if let Form::Factored { factorization, information, ridge } = &mut self.form
            && !likelihood.null.0.is_empty()
        {
            let pivoting = Pivoting { ridge, ..Pivoting::new(&likelihood.dropped, MIN_PIVOT) };
            **factorization = Factorization::new(information, pivoting, likelihood.runner.workers)?;
        }
        let factor = (point.weight / self.weight).max(1.0);
        Ok(Box::new(Scaled { sample: self, factor }))
    }
}

impl Curvature for SampleHessian {
    fn solve(&self, right: &[f64]) -> Result<Vec<f64>> {
        match &self.form {
            Form::Factored { factorization, .. } => Ok(factorization.solve(right)),
            Form::Diagonal(diagonal) => diagonal.solve(right),
        }
    }
}

struct Scaled {
    sample: SampleHessian,
    factor: f64,
}

impl Curvature for Scaled {
    fn solve(&self, right: &[f64]) -> Result<Vec<f64>> {
        Ok(self.sample.solve(right)?.into_iter().map(|x| x / self.factor).collect())
    }
}

/// A sample's Hessian, as the steps after it share it.
pub struct Shared {
    pub hessian: Rc<SampleHessian>,
    is_stale: bool,
}

impl Curvature for Shared {
    fn solve(&self, right: &[f64]) -> Result<Vec<f64>> {
        self.hessian.solve(right)
    }

    fn is_stale(&self) -> bool {
        self.is_stale
    }
}

pub struct Sampled<'a> {
    pub runner: &'a Runner<'a>,
    pub sample: &'a Local<'a>,
    pub problem: &'a Arc<Problem>,
    pub ridge: &'a Ridge,
    pub runs: &'a Runs,
    /// What each pass sums. With [`HessianKind::None`], the Hessian of the start serves every step.
    pub kind: HessianKind,
    pub last_hessian: Option<Rc<SampleHessian>>,
}

impl Sampled<'_> {
    pub fn evaluate_with(&self, coefficients: Vec<f64>, hessian: HessianKind) -> Result<(Point, Hessian)> {
        let pass = Newton { coefficients, hessian, ..Newton::default() };
        let mut evaluation = on_sample(self.runner, self.sample, self.problem, pass)?;
        self.ridge.apply(&mut evaluation.point);
        Ok((evaluation.point, evaluation.hessian))
    }

    /// Whether sparse columns go together, as words do, so that the `diagonal` at a `point` stands in badly for the
    /// Hessian `H`. Its step `d` would leave the gradient `g - H d`, which a short step along `d` measures.
    pub fn diagonal_misleads(&self, point: &Point, diagonal: &[[f64; 2]]) -> Result<bool> {
        let diagonal = self.diagonal(point, diagonal);
        let step = Step::new(point, &diagonal)?;
        let (near, _) =
            self.evaluate_with(plus(&point.coefficients, SHORT_STEP, &step.direction), HessianKind::None)?;
        let change = plus(&near.gradient, -1.0, &point.gradient);
        let left = plus(&point.gradient, SHORT_STEP.recip(), &change);
        let share_left = dot(&left, &diagonal.solve(&left)?) / step.decrement;
        // Chance correlations in the sample leave about `columns / rows`.
        let sampling_noise = left.len() as f64 / self.sample.rows() as f64;
        Ok(share_left > 2.0 * sampling_noise + MAX_DIAGONAL_MISFIT)
    }

    fn diagonal(&self, point: &Point, columns: &[[f64; 2]]) -> Diagonal {
        let dense = self.problem.design.dense.len();
        let intercept = if dense == 0 { Intercept::Absent } else { Intercept::Free };
        let ridged = columns.iter().zip(&self.ridge.precision[dense..]);
        let columns = ridged.map(|(&[sum, squares], ridge)| [sum, squares + ridge]);
        Diagonal::new(intercept, point.weight, columns, self.runs.clone())
    }

    fn form_of(&self, point: &Point, hessian: Hessian) -> Result<Option<Form>> {
        let design = &self.problem.design;
        let ridge = &self.ridge.precision;
        Ok(match hessian {
            Hessian::None | Hessian::Exact(_) => None,
            Hessian::Approximate(information) => {
                let references = design.reference_columns();
                let pivoting = Pivoting { ridge, ..Pivoting::new(&references, MIN_PIVOT) };
                let factorization = Box::new(Factorization::new(&information, pivoting, self.runner.workers)?);
                Some(Form::Factored { factorization, information, ridge: ridge.clone() })
            }
            Hessian::Diagonal(columns) => Some(Form::Diagonal(self.diagonal(point, &columns))),
        })
    }
}

impl Objective for Sampled<'_> {
    type Hessian = Hessian;
    type Curvature = Shared;

    fn evaluate(&self, coefficients: Vec<f64>) -> Result<(Point, Hessian)> {
        self.evaluate_with(coefficients, self.kind)
    }

    fn factor(&mut self, point: Point, hessian: Hessian) -> Result<Iterate<Shared>> {
        let form = self.form_of(&point, hessian)?;
        let is_stale = form.is_none();
        if let Some(form) = form {
            self.last_hessian = Some(Rc::new(SampleHessian { form, weight: point.weight, rows: self.sample.rows() }));
        }
        let hessian = self.last_hessian.clone().ok_or(Error::Convergence)?;
        Ok(Iterate { point, curvature: Shared { hessian, is_stale }, rebased: false })
    }

    /// The ranges of a sample are not known, and under the ridge no step is absurd.
    fn move_bound(&self, _: &[f64]) -> f64 {
        1.0
    }
}

/// Ends the fit of a sample when what the step leaves is small beside the sample's own noise, which amounts to a
/// decrement of about one for each coefficient.
pub struct NoiseTest {
    pub coefficients: usize,
    pub row_weight: f64,
    /// Whether the Hessian is wanted near the optimum, so that the step itself must be small.
    pub needs_hessian: bool,
    pub steps: usize,
}

impl ConvergenceTest<Sampled<'_>> for NoiseTest {
    fn verdict(&mut self, _: &Sampled, at: &Iterate<Shared>, step: &Step) -> Result<Verdict> {
        self.steps += 1;
        // Newton's method leaves about the square of the typical move of a decrement.
        let share_left = if self.needs_hessian { 0.25 } else { step.typical_move(&at.point).powi(2).min(1.0) };
        let left = share_left * step.decrement / self.row_weight;
        Ok(if !left.is_finite() {
            Verdict::Stalled
        } else if left < 2.0 * self.coefficients as f64 || self.steps >= MAX_STEPS {
            Verdict::Converged
        } else {
            Verdict::Continue
        })
    }
}
