//! The Python module `logitfast._core`: arrays and capsules in, the GIL released, faults out. No statistics live here.

mod absorbed;
mod averages;
mod convert;
mod estimate;
mod fitting;
mod frame;
mod groups;
mod input;
mod levels;
mod path;
mod scored;
mod sets;
mod source;

#[pyo3::pymodule]
mod _core {
    use logitfast_core::distribution;
    use logitfast_core::kernel::link::{Curve, Link};
    use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::absorbed::Absorbed;
    #[pymodule_export]
    use crate::averages::Averages;
    #[pymodule_export]
    use crate::convert::Fault;
    use crate::convert::Plain;
    #[pymodule_export]
    use crate::estimate::Estimate;
    #[pymodule_export]
    use crate::fitting::Problem;
    #[pymodule_export]
    use crate::frame::{Frame, Request, Screen, Sums};
    #[pymodule_export]
    use crate::groups::Groups;
    #[pymodule_export]
    use crate::levels::Levels;
    #[pymodule_export]
    use crate::path::Path;
    #[pymodule_export]
    use crate::scored::Scored;
    #[pymodule_export]
    use crate::source::Sets;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// Two-sided normal p-values.
    #[pyfunction]
    fn two_sided<'py>(z: PyReadonlyArray1<'py, f64>) -> Bound<'py, PyArray1<f64>> {
        z.as_array().mapv(distribution::two_sided).into_pyarray(z.py())
    }

    /// Two-sided p-values of t statistics, each with its degrees of freedom.
    #[pyfunction]
    fn student_two_sided<'py>(
        t: PyReadonlyArray1<'py, f64>,
        df: PyReadonlyArray1<'py, f64>,
    ) -> Bound<'py, PyArray1<f64>> {
        let p_value = |(&t, &df): (&f64, &f64)| distribution::student_two_sided(t, df);
        t.as_array().iter().zip(df.as_array()).map(p_value).collect::<Vec<_>>().into_pyarray(t.py())
    }

    /// The t whose two-sided p-value is `alpha`.
    #[pyfunction]
    fn student_critical(alpha: f64, df: f64) -> f64 {
        distribution::student_critical(alpha, df)
    }

    /// The upper tail of F = chi2 / df, which is that of the chi-square if `df_reference` is infinite.
    #[pyfunction]
    fn joint_tail(chi2: f64, df: f64, df_reference: f64) -> f64 {
        distribution::joint_tail(chi2, df, df_reference)
    }

    /// The upper tail of the chi-square distribution.
    #[pyfunction]
    fn chi_square(x: f64, df: f64) -> f64 {
        distribution::chi_square(x, df)
    }

    /// The probability of a success at each linear predictor.
    #[pyfunction]
    fn probabilities<'py>(link: Plain<Link>, eta: PyReadonlyArray1<'py, f64>) -> Bound<'py, PyArray1<f64>> {
        link.0.evaluate(Curve::Probability, &eta.as_array().to_vec()).into_pyarray(eta.py())
    }

    /// The linear predictor at which a success has this probability.
    #[pyfunction]
    fn quantile(link: Plain<Link>, probability: f64) -> f64 {
        link.0.quantile(probability)
    }

    /// The CPUs that this process may use, container quotas included.
    #[pyfunction]
    fn cpus() -> usize {
        std::thread::available_parallelism().map_or(1, usize::from)
    }
}
