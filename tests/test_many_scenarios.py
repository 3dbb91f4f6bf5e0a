"""Scenarios that share one scoring of the rows, against predictions on rows that were really changed."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from outcome_tables import make_outcomes, quiet_fit
from scipy import special
from statsmodels.tools.numdiff import approx_fprime

LEVELS = 40
MODELS = {
    "logit": {},
    "probit": {"link": "probit"},
    "cloglog": {"link": "cloglog"},
    "ordinal": {"family": "ordinal"},
    "ordinal-probit": {"family": "ordinal", "link": "probit"},
    "multinomial": {"family": "multinomial"},
}
CDFS = {"logit": special.expit, "probit": special.ndtr, "cloglog": lambda eta: -np.expm1(-np.exp(eta))}


def make(options):
    table = make_outcomes(2400, levels=3 if "family" in options else 2)
    return table.assign(k=pd.Categorical(np.arange(len(table)) % LEVELS))


def columns(table):
    """Of `x + I(x ** 2) + z + k`."""
    return np.c_[np.ones(len(table)), table.x, table.x**2, table.z, np.eye(LEVELS)[np.asarray(table.k), 1:]]


def probabilities(options, params, X):
    cdf = CDFS[options.get("link", "logit")]
    if options.get("family") == "multinomial":
        return special.softmax(np.c_[np.zeros(len(X)), X @ params.reshape(-1, X.shape[1]).T], axis=1)
    if options.get("family") == "ordinal":
        slopes, thresholds = np.split(params, [X.shape[1] - 1])
        return np.diff(cdf(np.r_[-np.inf, thresholds, np.inf] - (X[:, 1:] @ slopes)[:, None]))
    return cdf(X @ params)[:, None]


@pytest.mark.parametrize(
    "at",
    [{"k": range(LEVELS)}, {"x": np.linspace(-4, 5, 50)}, {"z": [-1, 0, 2], "k": range(LEVELS)}, {"x": [0, 1, 3]}],
    ids=["levels", "curve", "both", "few"],
)
@pytest.mark.parametrize("options", MODELS.values(), ids=MODELS)
def test_risks_and_errors_are_those_of_the_delta_method(options, at):
    table = make(options)
    fit = quiet_fit("y ~ x + I(x ** 2) + z + k", table, **options)
    subgroup = table.h.iloc[0]
    got = fit.adjusted(table, at, by="h").reset_index()
    params = fit.params.to_numpy()
    for place in (0, 1, -1):
        setting = {name: values[place] for name, values in at.items()}
        X = columns(table[table.h == subgroup].assign(**setting))

        def means(params, X=X):
            return probabilities(options, params, X).mean(axis=0)

        gradient = np.atleast_2d(approx_fprime(params, means, centered=True))
        errors = np.sqrt(np.diag(gradient @ fit.cov_params().to_numpy() @ gradient.T))
        matching = got[(got.h == subgroup) & (got[list(setting)] == pd.Series(setting)).all(axis=1)]
        assert_allclose(matching.probability, means(params), rtol=1e-9)
        assert_allclose(matching.std_err, errors, rtol=1e-6)


@pytest.mark.parametrize("separated", [[0, 5], [5, 9]])
@pytest.mark.parametrize("family", ["ordinal", "multinomial"])
def test_separated_levels_get_the_limits_that_they_have_alone(family, separated):
    table = make({"family": family})
    table.loc[table.k == separated[0], "y"] = 0
    table.loc[table.k == separated[1], "y"] = 2
    fit = quiet_fit("y ~ x + k", table, family=family)
    every = fit.adjusted(table, {"k": range(LEVELS)})
    for level in (0, 1, 5, 9):
        alone = fit.adjusted(table, {"k": level})
        assert_allclose(every.loc[alone.index], alone, rtol=1e-8)
        assert_allclose(alone.probability, fit.predict(table.assign(k=level)).mean(axis=0))


def test_a_curve_keeps_its_digits_beside_a_far_value():
    table = make({})
    fit = quiet_fit("y ~ x + z", table)
    every = fit.adjusted(table, {"x": [-1e7, *np.linspace(-1, 1, 41)]})
    assert_allclose(every.iloc[[-1]], fit.adjusted(table, {"x": 1.0}), rtol=1e-9)


def test_a_number_that_separates_is_scored_at_each_value():
    table = make({})
    table["dose"] = np.where(table.y == 1, np.maximum(table.z, 0), 0)
    fit = quiet_fit("y ~ x + dose", table)
    doses = np.linspace(-2, 2, 41)
    want = [fit.predict(table.assign(dose=dose)).mean() for dose in doses]
    assert_allclose(fit.adjusted(table, {"dose": doses}).probability, want)
