use std::sync::Arc;

use super::format2::{restore, save};
use crate::design::{Blueprint, CoefficientIndex, Problem};
use crate::estimate::{Estimate, Statistics};
use crate::inference::variances::{Coverage, Inference};
use crate::linalg::sparse::Echelon;
use crate::linalg::{Sparse, Square};
use crate::predictor::Predictor;
use crate::table::Expr;
use crate::workers::Workers;

/// `1 + 3 (x - 2)`, perhaps with a variance of 1/4 for the slope alone; and the same after saving.
fn estimates(with_inference: bool) -> [Estimate; 2] {
    let dense = vec![(CoefficientIndex(0), Expr::Number(1.0)), (CoefficientIndex(1), Expr::Column(0))];
    let design = Blueprint { dense, ..Blueprint::default() }.into();
    let mut problem = Problem::new(Arc::new(design), Arc::default(), Problem::bare().link);
    problem.basis.centre[1] = 2.0;
    let inference = with_inference.then(|| Inference {
        coverage: Coverage::of(vec![1], &problem, &Echelon::default()),
        inverse: Square { size: 1, values: vec![0.25] }.into(),
        sandwich: None,
    });
    let predictor = Predictor { coefficients: vec![1.0, 3.0], ..Predictor::default() };
    let fitted =
        Estimate::new(problem, predictor, Echelon::default(), vec![false; 2], inference, Statistics::default());
    let (fields, arrays) = save(&fitted, &Workers::uninterrupted(1)).unwrap();
    let loaded = restore(fitted.problem.design.clone(), fields, arrays, 1).unwrap();
    [fitted, loaded]
}

#[test]
fn an_estimate_without_inference_has_coefficients_alone() {
    for estimate in estimates(false) {
        let pairs = estimate.coefficients(&Workers::uninterrupted(1)).unwrap();
        assert_eq!(format!("{pairs:?}"), "[(-5.0, NaN), (3.0, NaN)]");
        assert!(estimate.inference().is_err());
    }
}

#[test]
fn inference_may_cover_the_slopes_alone() {
    let workers = Workers::uninterrupted(1);
    for estimate in estimates(true) {
        let pairs = estimate.coefficients(&workers).unwrap();
        assert_eq!(format!("{pairs:?}"), "[(-5.0, NaN), (3.0, 0.5)]");
        assert_eq!(estimate.covered(), [CoefficientIndex(1)]);
        assert_eq!(estimate.wald(&[(1, Sparse::unit(1))], &workers).unwrap(), 36.0);
        assert!(estimate.wald(&[(0, Sparse::unit(0))], &workers).unwrap().is_nan());
        assert!(estimate.covariance().is_err());
    }
}
