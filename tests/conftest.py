from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from engines import dask, spark  # noqa: F401

CASES = Path(__file__).parent / "cases"


def outcomes(rng, eta):
    """Draws from the logistic model."""
    return (rng.random(len(eta)) < 1 / (1 + np.exp(-eta))).astype(np.int64)


def assert_equal_fits(got, want, tolerance=1e-6):
    """Coefficients within `tolerance` standard errors, and standard errors and the deviance within that share."""
    assert list(got.params.index) == list(want.params.index)
    finite = np.isfinite(want.params)
    np.testing.assert_array_equal(got.params[~finite], want.params[~finite])
    np.testing.assert_allclose((got.params - want.params)[finite] / want.bse[finite], 0, atol=tolerance)
    np.testing.assert_allclose(got.bse, want.bse, rtol=tolerance)
    assert got.deviance == pytest.approx(want.deviance, rel=tolerance)
    assert (got.nobs, got.n_missing) == (want.nobs, want.n_missing)


def make_table(rows, seed=0):
    """Numbers x, z and positive u, factors g and h, integer weights w, clusters site, and the outcome y."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "x": rng.normal(size=rows),
            "z": 50 + 10 * rng.normal(size=rows),
            "u": rng.lognormal(sigma=0.5, size=rows),
            "g": rng.choice(["a", "b", "c"], rows),
            "h": rng.choice(["p", "q"], rows),
            "w": rng.integers(1, 4, rows),
            "site": rng.integers(0, 25, rows),
        }
    )
    eta = 0.6 * table.x - 0.03 * (table.z - 50) + 0.5 * (table.g == "b") - 0.4 * (table.h == "q")
    return table.assign(y=outcomes(rng, eta.to_numpy()))


@pytest.fixture
def table():
    return make_table(500)
