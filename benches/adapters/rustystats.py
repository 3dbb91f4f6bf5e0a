"""rustystats, without its covariance."""

import rustystats
from rustystats._rustystats import fit_glm_py

from benches.adapters import Outcome, with_intercept
from benches.data import Data


def arrays(data: Data):
    """Its native entry point, which skips the building of a design matrix."""
    x, y, weights = data.arrays()
    x = with_intercept(x)
    return lambda tolerance: Outcome(
        fit_glm_py(y, x, "binomial", weights=weights, tol=tolerance, skip_covariance=True).params
    )


def formula(data: Data):
    """It takes terms as a dict, and a Polars frame."""
    terms, frame = {name: {"type": "linear"} for name in data.numeric_names}, data.polars()
    return lambda tolerance: Outcome(
        rustystats.glm_dict("y", terms, frame, family="binomial").fit(tol=tolerance, compute_covariance=False).params
    )
