"""Firth's penalty, against its definition."""

import formulaic
import logitfast as lf
import numpy as np
import pandas as pd
import pytest
from conftest import assert_equal_fits, make_table
from scipy.special import expit


def assert_stationary(fit, X, y, weights=1.0, tolerance=1e-9):
    """The modified score vanishes, and the errors come from the unpenalised information."""
    p = expit(X @ fit.params.to_numpy())
    information = weights * p * (1 - p)
    covariance = np.linalg.inv(X.T @ (X * information[:, None]))
    leverage = information * ((X @ covariance) * X).sum(1)
    errors = np.sqrt(np.diag(covariance))
    np.testing.assert_allclose(
        covariance @ X.T @ (weights * (y - p) + leverage * (0.5 - p)) / errors, 0, atol=tolerance
    )
    np.testing.assert_allclose(fit.bse, errors, rtol=tolerance)


def test_a_two_by_two_table_gains_a_half_in_each_cell():
    fit = lf.fit("hits ~ x", {"x": [0, 1], "hits": [3, 0], "n": [10, 7]}, trials="n", firth=True)
    np.testing.assert_allclose(fit.params, [np.log(3.5 / 7.5), np.log(0.5 / 7.5 * 7.5 / 3.5)], rtol=1e-11)
    assert np.isnan([fit.aic, fit.bic]).all()


@pytest.mark.parametrize("seed", range(40))
def test_small_and_separated_problems_reach_a_stationary_point(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rng.integers(8, 200), rng.integers(1, 6)))
    y = X.sum(1) + rng.choice([0, 0.1, 2]) * rng.normal(size=len(X)) > np.median(X.sum(1))
    assert_stationary(lf.fit_arrays(X, y, firth=True), np.c_[np.ones(len(X)), X], y)


@pytest.mark.parametrize(("rows", "tolerance"), [(300, 1e-9), (150_000, 1e-6)])
def test_factors_and_weights_with_a_level_that_has_no_events(rows, tolerance):
    data = make_table(rows)
    data.loc[data.site == 4, "y"] = 0
    fit = lf.fit("y ~ x * g + C(site)", data, freq_weights="w", firth=True)
    X = formulaic.model_matrix("x * g + C(site)", data).to_numpy(float)
    assert_stationary(fit, X, data.y.to_numpy(), data.w.to_numpy(), tolerance)
    assert_equal_fits(fit, lf.fit("y ~ x * g + C(site)", data.loc[data.index.repeat(data.w)], firth=True), tolerance)


def test_the_penalty_does_not_depend_on_the_basis(table):
    plain = lf.fit("y ~ x * g", table.round(2), firth=True)
    shifted = pd.DataFrame({"y": table.y, "g": table.g, "t": 1.7e9 + (100 * table.x).round()})
    with pytest.warns(lf.AliasWarning):
        fit = lf.fit("y ~ t * g + I(2 * t)", shifted, firth=True)
    np.testing.assert_allclose(fit.predict(shifted), plain.predict(table.round(2)), rtol=1e-7)
    assert fit.llr == pytest.approx(plain.llr, rel=1e-7)
