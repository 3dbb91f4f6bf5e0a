"""Flags and small factors, which the core sums under their combinations, against their dummies written out."""

import logitfast as lf
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import special

FLAGS = " + ".join(f"f{k}" for k in range(7))
FORMULAS = [
    "y ~ x + f0 + f1 + f2",
    f"y ~ x + {FLAGS} + three + five + twenty",
    "y ~ 0 + three + f0 + f1 + five + x",
    "y ~ 0 + f0 + f1 + f2 + twenty",
    "y ~ f0 * f1 + f2 + three * x + five",
    "y ~ f0 + f1 + three + twenty:x",
]


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(3)
    n = 3000
    columns = {f"f{k}": rng.random(n) < 0.15 + 0.1 * k for k in range(7)}
    for name, count in {"three": 3, "five": 5, "twenty": 20}.items():
        columns[name] = rng.choice([f"level{k:02}" for k in range(count)], n)
    x = rng.normal(2, 1, n)
    y = rng.random(n) < special.expit(x - 2 + columns["f0"] - columns["f1"])
    return pd.DataFrame({**columns, "x": np.where(rng.random(n) < 0.05, np.nan, x), "y": y.astype(int)})


def written_out(names, rows):
    """The column of each coefficient, from a name such as `three[T.level01]:x`."""
    matrix = np.ones((len(rows), len(names)))
    for k, name in enumerate(names):
        for part in name.split(":"):
            variable, _, level = part.removesuffix("]").partition("[")
            if level:
                matrix[:, k] *= rows[variable].astype(str) == level.removeprefix("T.")
            elif variable != "Intercept":
                matrix[:, k] *= rows[variable]
    return matrix


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0"])
@pytest.mark.parametrize("formula", FORMULAS)
def test_fits_equal_those_of_the_dummies(table, formula, cov_type):
    fit = lf.fit(formula, table, cov_type=cov_type)
    rows = table.dropna() if "x" in formula else table
    expected = sm.Logit(rows.y.to_numpy(), written_out(fit.params.index, rows)).fit(disp=0, cov_type=cov_type)
    assert_allclose(fit.params, expected.params, rtol=1e-8, atol=1e-10)
    assert_allclose(fit.cov_params(), expected.cov_params(), rtol=1e-7, atol=1e-12)
    assert_allclose(fit.predict(rows), expected.predict(), rtol=1e-9)


def test_a_multinomial_fit_equals_that_of_the_dummies(table):
    rows = table.dropna()
    fit = lf.fit("three ~ x + f0 + f1 + f2 + five", rows, family="multinomial")
    names = fit.params.index.get_level_values("term").unique()
    expected = sm.MNLogit(pd.Categorical(rows.three).codes, written_out(names, rows)).fit(disp=0)
    assert_allclose(fit.params, expected.params.T.ravel(), rtol=1e-7, atol=1e-10)
    assert_allclose(fit.bse, expected.bse.T.ravel(), rtol=1e-7)
