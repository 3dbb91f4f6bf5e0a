//! Results with a value for each row. They are not sums, so they run where the rows are.

use super::{Local, Plan};
use crate::Result;
use crate::design::{Form, Problem, Reader};
use crate::kernel::link::{Curve, Information, curve, derivatives, widen};
use crate::linalg::Square;
use crate::predictor::Predictor;

#[derive(Clone, Copy)]
pub enum PerRow<'a> {
    Curve(Curve),
    /// The probability, and its limits at so many standard errors under this covariance.
    Interval(&'a Square, f64),
    /// Pearson and deviance residuals, leverage and Cook's distance of one copy of each row, given the inverse
    /// information and the rank, with sampling weights divided by the last field.
    Influence(&'a Square, usize, f64),
}

impl PerRow<'_> {
    pub fn outputs(self) -> usize {
        match self {
            Self::Curve(_) => 1,
            Self::Interval(..) => 3,
            Self::Influence(..) => 4,
        }
    }

    /// Fills `out` with one output after another.
    pub fn fill(
        self,
        problem: &Problem,
        predictor: &Predictor,
        lenient: bool,
        rows: &Local,
        out: &mut [f64],
    ) -> Result<()> {
        let scorer = predictor.scorer(problem, lenient, rows.workers);
        let link = problem.link;
        let mut reader = Reader::new(problem, rows.frame, rows.workers)?;
        reader.lenient = lenient;
        let form = match self {
            Self::Curve(_) => None,
            Self::Interval(matrix, _) | Self::Influence(matrix, ..) => Some(Form::new(matrix, problem)),
        };
        let plan = Plan { cycles: form.as_ref().map_or(0.0, |_| 20.0 + rows.cycles(problem).1), ..Plan::default() };
        rows.map_rows(&reader, plan, out.chunks_mut(rows.frame.rows.max(1)).collect(), |block, [a, b, c, eta]| {
            match &form {
                None => scorer.score(block, eta)?,
                Some(form) => scorer.score_with_form(block, eta, form, c)?,
            }
            let prefetcher = &block.dense.prefetcher;
            match self {
                Self::Curve(kind) => curve(link, kind, eta, prefetcher, a),
                Self::Interval(_, z) => {
                    widen(eta, z, a, c);
                    curve(link, Curve::Probability, a, prefetcher, b);
                    curve(link, Curve::Probability, eta, prefetcher, a);
                    curve(link, Curve::Probability, c, prefetcher, eta);
                    std::mem::swap(c, eta);
                }
                Self::Influence(_, rank, mean_weight) => {
                    let counts = block.counts();
                    let [mut score, mut weight, mut ln_p, mut ln_q] = std::array::from_fn(|_| vec![0.0; eta.len()]);
                    derivatives(link, Information::Expected, eta, counts, &mut score, &mut weight);
                    curve(link, Curve::LogProbability, eta, prefetcher, &mut ln_p);
                    curve(link, Curve::LogComplement, eta, prefetcher, &mut ln_q);
                    for i in 0..block.len {
                        let success = counts.success[i];
                        let failure = counts.failure[i];
                        let frequencies = block.frequencies()[i];
                        let part = |count: f64, other: f64, ln: f64| match (count > 0.0, other > 0.0) {
                            (true, true) => count * ((count / (count + other)).ln() - ln),
                            (true, false) => -count * ln,
                            (false, _) => 0.0,
                        };
                        let scale = frequencies * mean_weight;
                        let finite = eta[i].is_finite();
                        let deviance =
                            2.0 * (part(success, failure, ln_p[i]) + part(failure, success, ln_q[i])) / scale;
                        let fitted = deviance == 0.0 || score[i] == 0.0;
                        a[i] = if fitted { 0.0 } else { score[i] / (weight[i] * scale).sqrt() };
                        b[i] = if eta[i].is_nan() {
                            f64::NAN
                        } else {
                            deviance.max(0.0).sqrt().copysign(if fitted { 1.0 } else { score[i] })
                        };
                        c[i] = if finite { c[i] * weight[i] / frequencies } else { f64::NAN };
                        // Without a row of leverage one, some coefficient has no estimate to compare.
                        let room = 1.0 - c[i];
                        eta[i] = if room < 1e-10 { f64::NAN } else { (a[i] / room).powi(2) * c[i] / rank as f64 };
                    }
                }
            }
            Ok(())
        })
    }
}
