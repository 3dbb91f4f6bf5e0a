"""Firth's penalty, against its definition."""

import formulaic
import logitfast as lf
import numpy as np
import pandas as pd
import pytest
from conftest import assert_equal_fits, make_table, outcomes
from scipy import sparse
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


def penalised(X, y, coefficients):
    eta = X @ coefficients
    weights = expit(eta) * expit(-eta)
    return -np.logaddexp(0, (1 - 2 * y) * eta).sum() + np.linalg.slogdet((X.T * weights) @ X)[1] / 2


def with_a_missing_code(seed, rows, code):
    """One row holds a code such as 999 in place of its value, and lies on the side of its own outcome."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 2))
    y = outcomes(rng, X @ [1.5, 0.5] - 2)
    odd = rng.integers(rows)
    X[odd, 0] = code
    y[odd] = 1
    return X, y


@pytest.mark.parametrize(("rows", "code"), [(500, 999), (500, 99), (60, 9999), (5000, 999_999), (100_000, 999_999)])
@pytest.mark.parametrize("seed", range(3))
def test_the_estimate_is_never_below_the_plain_one_in_any_row_order(seed, rows, code):
    X, y = with_a_missing_code(seed, rows, code)
    fit = lf.fit_arrays(X, y, firth=True)
    design = np.c_[np.ones(rows), X]
    plain = lf.fit_arrays(X, y).params.to_numpy()
    assert penalised(design, y, fit.params.to_numpy()) >= penalised(design, y, plain) - 1e-9
    reversed_fit = lf.fit_arrays(X[::-1], y[::-1], firth=True)
    assert_equal_fits(reversed_fit, fit, 2e-6)


def test_a_missing_code_does_not_flatten_the_slope_beside_a_level_without_events():
    X, y = with_a_missing_code(2, 500, 999)
    group = np.where((y == 0) & (np.arange(500) < 12), "rare", "usual")
    fit = lf.fit("y ~ x + z + g", {"y": y, "x": X[:, 0], "z": X[:, 1], "g": group}, firth=True)
    assert 1 < fit.params["x"] < 2


@pytest.mark.parametrize(("rows", "boundary"), [(20_000, 0), (50_000, 0), (50_000, 1.3), (150_000, -0.7)])
def test_large_separated_data_has_a_finite_peak(rows, boundary):
    x = np.random.default_rng(rows).normal(size=rows) - boundary
    y = (x > 0) * 1
    fit = lf.fit_arrays(x[:, None], y, firth=True)
    design = np.c_[np.ones(rows), x]
    found = fit.params.to_numpy()
    top = penalised(design, y, found)
    for change in [0.05, 0], [-0.05, 0], 0.01 * found, -0.01 * found:
        assert penalised(design, y, found + change) < top
    assert fit.params["x1"] > rows / 100


@pytest.mark.parametrize("seed", range(3))
def test_sparse_rows_with_a_constant_total_give_the_dense_fit(seed):
    rng = np.random.default_rng(seed)
    shares = np.arange(1, 101) ** -1.3
    counts = rng.multinomial(rng.poisson(10, 500) + 1, shares / shares.sum())
    X = counts / counts.sum(1, keepdims=True)
    y = rng.random(500) < 0.2
    with pytest.warns(lf.AliasWarning):
        fits = [lf.fit_arrays(matrix, y, firth=True) for matrix in (sparse.csr_array(X), X)]
    assert_equal_fits(*fits)


@pytest.mark.parametrize("code", [99, 999, 9999])
@pytest.mark.parametrize("seed", range(4))
def test_a_missing_code_does_not_flatten_the_slope_of_separated_data(seed, code):
    X = np.random.default_rng(seed).normal(size=(80, 2))
    X[0, 0] = code
    y = (X @ [1, 0.5] > 0.3) * 1
    design = np.c_[np.ones(80), X]
    without_code = lf.fit_arrays(X[1:], y[1:], firth=True).params.to_numpy()
    found = lf.fit_arrays(X, y, firth=True).params.to_numpy()
    assert penalised(design, y, found) >= penalised(design, y, without_code) - 1e-9
