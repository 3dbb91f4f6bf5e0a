//! What makes a fit quick. All of it reads rows and proposes coefficients, and can do nothing else: it gets only shared
//! references, and nothing in it is an [`ExactCurvature`](super::objective::ExactCurvature).

mod chebyshev;
mod diagonal;
mod lbfgs;
mod quasi_newton;
mod sampled;
mod schedule;
mod warm_start;

pub use lbfgs::{Lbfgs, Secant};
pub use quasi_newton::QuasiNewton;
pub use sampled::SampleHessian;
pub use warm_start::Samples;
