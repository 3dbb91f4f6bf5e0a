"""Small, wide, sparse and many-levelled fits end at the answer of a plain Newton fit in NumPy."""

import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import formulaic
import logitfast as lf
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from conftest import assert_equal_fits, make_table, outcomes
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special


def newton(X, y, start):
    """Coefficients and standard errors, for a dense or a sparse matrix."""
    b = np.array(start, dtype=float)
    for _ in range(4):
        p = special.expit(X @ b)
        information = X.T @ (X * (p * (1 - p))[:, None])
        information = information.toarray() if sparse.issparse(information) else information
        scale = np.diag(information) ** -0.5
        covariance = np.linalg.inv(information * scale * scale[:, None]) * scale * scale[:, None]
        b += covariance @ (X.T @ (y - p))
    return b, np.sqrt(np.diag(covariance))


def assert_optimum(params, bse, X, y, tolerance):
    b, errors = newton(X, y, params)
    assert_allclose((params - b) / errors, 0, atol=tolerance)
    assert_allclose(bse, errors, rtol=tolerance)


def with_ones(X):
    ones = np.ones((X.shape[0], 1))
    return sparse.hstack([ones, X], "csr") if sparse.issparse(X) else np.hstack([ones, X])


@pytest.mark.parametrize("seed", range(40))
def test_small_plain_fits_are_exact_to_rounding(seed):
    rng = np.random.default_rng(seed)
    width = seed % 10 + seed // 30 * 14
    Z = rng.normal(size=(int(rng.integers(40 * width + 30, 2049)), width))
    X, y = (Z + 1) * 10 ** rng.uniform(-3, 3, width), outcomes(rng, Z @ rng.normal(0, 0.3, width) - 0.5)
    fit = lf.fit_arrays(X, y)
    assert_optimum(fit.params, fit.bse, with_ones(X), y, 1e-10)
    eta = with_ones(X) @ fit.params.to_numpy()
    assert fit.llf == pytest.approx(np.sum(y * eta - np.logaddexp(0, eta)), rel=1e-13)


@pytest.mark.parametrize("options", [{}, {"freq_weights": "w"}, {"where": "z > 45"}, {"trials": "w"}])
def test_a_small_plain_fit_equals_the_same_fit_by_passes(table, options):
    table = table.assign(x=table.x.mask(table.index % 11 == 0))
    fit = lf.fit("y ~ x + log(u) + z", table, **options)
    by_passes = lf.fit("y ~ x + log(u) + z", table, start=fit, **options)
    assert_equal_fits(fit, by_passes, 1e-11)
    assert_allclose(
        [fit.llnull, fit.aic, fit.null_deviance], [by_passes.llnull, by_passes.aic, by_passes.null_deviance]
    )
    pd.testing.assert_frame_equal(fit.lr_tests(table), by_passes.lr_tests(table))


@pytest.mark.parametrize("order", ["together", "shuffled", "chunked", "returning"])
def test_groups_of_plain_numbers_have_the_bits_of_their_own_fits(order):
    sizes = np.r_[np.random.default_rng(0).integers(60, 400, 90), 2048, 2049, 3]
    table = make_table(sizes.sum()).assign(key=np.repeat(np.random.default_rng(1).permutation(len(sizes)), sizes))
    if order == "returning":
        table.loc[len(table) - 1, "key"] = table.key[0]
    table = table if order in ("together", "returning") else table.sample(frac=1, random_state=0)
    data = pa.Table.from_batches(pa.table(table).to_batches(777)) if order == "chunked" else table
    fits = lf.fit_groups("y ~ x + z", data, by="key")
    shown, status = fits.coef_table(), fits.status()
    assert (len(fits), status.nobs.to_dict()) == (len(sizes) - 1, table.key.value_counts().to_dict())
    for key, fit in fits.items():
        want = lf.fit("y ~ x + z", table[table.key == key])
        assert shown.loc[key].to_numpy().tobytes() == fit.coef_table().to_numpy().tobytes()
        assert fit.cov_params().equals(want.cov_params()) and fit.params.equals(want.params)
        assert status.deviance[key] == fit.deviance == want.deviance


@pytest.mark.parametrize("change", ["none", "huge", "tiny", "collinear"])
def test_single_precision_steers_and_never_decides(change):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150_000, 60)) + 0.5 * rng.normal(size=(150_000, 1))
    y = outcomes(rng, X @ rng.normal(0, 0.1, 60))
    X[:, 7] = {"none": X[:, 7], "huge": 1e25 * X[:, 7], "tiny": 1e-25 * X[:, 7], "collinear": X[:, 3] + 4e-3 * X[:, 7]}[
        change
    ]
    fit = lf.fit_arrays(X, y)
    assert_optimum(fit.params, fit.bse, with_ones(X), y, 1e-6)


@pytest.mark.parametrize(("rows", "copies"), [(200_000, 1e170), (700_001, 1e12)])
def test_great_weights_do_not_end_a_fit_early(rows, copies):
    for seed in range(700, 706):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(rows, 1))
        y = outcomes(rng, X @ rng.normal(0, 0.5, 1) - rng.choice([0, 2, 4]))
        fit = lf.fit_arrays(X, y, freq_weights=np.full(rows, copies))
        b, errors = newton(with_ones(X), y, fit.params)
        assert_allclose(fit.params, b, rtol=0, atol=1e-14)
        assert_allclose(fit.bse * copies**0.5, errors, rtol=1e-6)


def sparse_rows(kind, rng, rows=120_000, width=600, entries=12):
    each = width // entries
    if kind in ("dummies", "all dummies"):
        columns = each * np.arange(entries) + rng.integers(each, size=(rows, entries))
    elif kind == "topics":
        columns = each * rng.integers(entries, size=(rows, 1)) + rng.integers(each, size=(rows, entries))
    else:
        columns = (width * rng.random((rows, entries)) ** 2).astype(int)
    values = np.ones(columns.size) if "dummies" in kind else rng.lognormal(0, 0.5, columns.size)
    X = sparse.csr_array((values, (np.repeat(np.arange(rows), entries), columns.ravel())), (rows, width))
    X = X[:, np.arange(width) % each > 0] if kind == "dummies" else X
    return X, outcomes(rng, X @ rng.normal(0, 0.15, X.shape[1]) - 0.5)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("kind", ["independent", "dummies", "topics"])
def test_sparse_fits_reach_the_optimum(kind, intercept):
    X, y = sparse_rows(kind, np.random.default_rng(0))
    fit = lf.fit_arrays(X, y, intercept=intercept)
    assert_optimum(fit.params, fit.bse, with_ones(X) if intercept else X, y, 1e-6)


def test_tall_sparse_fits_find_aliasing_and_separation():
    X, y = sparse_rows("all dummies", np.random.default_rng(0))
    y[X[:, [5]].nonzero()[0]] = 0
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fit = lf.fit_arrays(X, y)
    assert {warning.category for warning in caught} == {lf.AliasWarning, lf.SeparationWarning}
    assert fit.params["x6"] == -np.inf
    assert list(np.flatnonzero(fit.params.isna())) == list(range(50, 601, 50))
    finite, rows = np.isfinite(fit.params).to_numpy(), X[:, [5]].toarray().ravel() == 0
    assert_optimum(fit.params[finite], fit.bse[finite], with_ones(X)[rows][:, finite], y[rows], 1e-6)


@pytest.mark.parametrize("rows", [30_000, 110_000])
@pytest.mark.parametrize("seed", range(3))
def test_wild_sparse_entries_give_the_dense_fit(rows, seed):
    rng = np.random.default_rng(seed)
    X = sparse.random_array((rows, 120), density=0.06, format="csr", rng=rng, data_sampler=rng.standard_normal)
    y = outcomes(rng, X @ rng.normal(0, 0.4, 120))
    X.data[rng.integers(X.nnz, size=5)] = 1e7
    assert_equal_fits(lf.fit_arrays(X, y), lf.fit_arrays(X.toarray(), y), 2e-6)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x + z + C(k)",
        "y ~ 0 + C(k)",
        "y ~ 0 + C(k) + z",
        "y ~ C(k) + C(m) + x",
        "y ~ C(k) * x",
        "y ~ C(m) + C(k) + C(twin)",
    ],
)
@pytest.mark.filterwarnings("ignore::logitfast.AliasWarning")
def test_a_covariance_that_waits_agrees_with_the_errors_that_did_not(formula):
    rng = np.random.default_rng(0)
    table = make_table(40_000).assign(k=rng.integers(300, size=40_000), m=rng.integers(130, size=40_000))
    table["twin"] = table.m // 10
    fit = lf.fit(formula, table)
    with ThreadPoolExecutor(4) as pool:
        covariance, *others = pool.map(lambda _: fit.cov_params(), range(4))
    assert all(other.equals(covariance) for other in others)
    assert_array_equal(np.sqrt(np.diag(covariance)), fit.bse)
    assert_array_equal(pickle.loads(pickle.dumps(lf.fit(formula, table))).bse, fit.bse)

    kept = fit.params.dropna().index
    X = formulaic.model_matrix(formula, table).rhs[kept].to_numpy(float)
    p = special.expit(X @ fit.params[kept].to_numpy())
    X = sparse.csr_array(X)
    want = np.linalg.inv((X.T @ (X * (p * (1 - p))[:, None])).toarray())
    assert_allclose((covariance.loc[kept, kept] - want) / np.sqrt(np.outer(np.diag(want), np.diag(want))), 0, atol=1e-8)
