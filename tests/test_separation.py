"""Separation, against a linear program."""

import pickle
import warnings

import logitfast as lf
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from conftest import assert_equal_fits, make_table, outcomes
from scipy.optimize import linprog
from scipy.special import expit


def separated_rows(signed):
    """The rows that some direction puts strictly on their own side while no row is put on the wrong one."""
    rows, columns = signed.shape
    bounds = [(None, None)] * columns + [(0, 1)] * rows
    best = linprog(
        np.r_[np.zeros(columns), -np.ones(rows)], np.c_[-signed, np.eye(rows)], np.zeros(rows), bounds=bounds
    )
    return best.x[columns:] > 0.5


def limit_along(signed, functional):
    """Where separating directions take a linear function of the coefficients: nowhere (0), one way, or either (NaN)."""
    low, high = (
        sign * linprog(sign * functional, -signed, np.zeros(len(signed)), bounds=(-1, 1)).fun for sign in (1, -1)
    )
    down, up = low < -1e-7, high > 1e-7
    return np.nan if down and up else np.inf if up else -np.inf if down else 0.0


def least_norm_fit(X, y):
    coefficients = np.zeros(X.shape[1])
    for _ in range(60):
        p = expit(X @ coefficients)
        covariance = np.linalg.pinv(X.T @ (X * (p * (1 - p))[:, None]), 1e-12)
        coefficients += covariance @ X.T @ (y - p)
    return coefficients, np.sqrt(abs(np.diag(covariance)))


def random_problem(rng):
    """Few rows on a coarse grid, so that ties, separation and aliasing are all common."""
    rows, columns = rng.integers(4, 30), rng.integers(1, 6)
    X = rng.integers(0, rng.integers(2, 5, columns), (rows, columns)) * (
        rng.random((rows, columns)) < rng.uniform(0.3, 1)
    )
    X = np.c_[np.ones(rows), X] if rng.random() < 0.8 else X - rng.integers(0, 2)
    y = outcomes(rng, (X - X.mean(0)) @ rng.normal(0, rng.choice([0.5, 2]), X.shape[1]))
    y[:2] = (0, 1) if y.min() == y.max() else y[:2]
    return X.astype(float), y


def independent_columns(X):
    ranks = [0] + [np.linalg.matrix_rank(X[:, : j + 1]) for j in range(X.shape[1])]
    return np.diff(ranks) > 0


def check_against_linear_program(X, y, run, predict):
    """Returns which kind of problem it was."""
    kept = independent_columns(X)
    signed = X[:, kept] * (2 * y - 1)[:, None]
    separated = separated_rows(signed)
    if separated.all():
        with pytest.raises(lf.SeparationError):
            run()
        return "complete"
    with warnings.catch_warnings(record=True, action="always") as caught:
        fit = run()
    expected = {lf.AliasWarning: not kept.all(), lf.SeparationWarning: separated.any()}
    assert {warning.category for warning in caught} == {kind for kind, given in expected.items() if given}
    assert fit.params[~kept].isna().all()
    limits = np.array([limit_along(signed, unit) if separated.any() else 0.0 for unit in np.eye(kept.sum())])
    finite, (coefficients, errors) = limits == 0, least_norm_fit(X[~separated][:, kept], y[~separated])
    np.testing.assert_allclose(fit.params[kept], np.where(finite, coefficients, limits), rtol=1e-7, atol=1e-8)
    np.testing.assert_allclose(fit.bse[kept], np.where(finite, errors, np.nan), rtol=1e-7)
    np.testing.assert_allclose(predict(fit), np.where(separated, y, expit(X[:, kept] @ coefficients)), atol=1e-8)
    assert fit.df_resid == len(y) - kept.sum()
    return "quasi" if separated.any() else "overlap"


@pytest.mark.parametrize("seed", range(4))
def test_numeric_designs_agree_with_a_linear_program(seed):
    rng, kinds = np.random.default_rng(seed), set()
    for _ in range(250):
        X, y = random_problem(rng)
        intercept = bool((X[:, 0] == 1).all())
        given = X[:, 1:] if intercept else X
        if X.any():
            run, predict = lambda: lf.fit_arrays(given, y, intercept=intercept), lambda fit: fit.predict(given)  # noqa: B023
            kinds.add(check_against_linear_program(X, y, run, predict))
    assert kinds == {"complete", "quasi", "overlap"}


@pytest.mark.parametrize("seed", range(3))
def test_wide_sparse_designs_agree_with_a_linear_program_on_every_sign(seed):
    rng = np.random.default_rng(seed)
    X = scipy.sparse.random_array((160, 80), density=0.04, rng=rng, data_sampler=rng.standard_normal)
    y = outcomes(rng, X @ rng.normal(size=80))
    with warnings.catch_warnings(action="ignore"):
        fit = lf.fit_arrays(X, y)
    kept = independent_columns(dense := np.c_[np.ones(160), X.toarray()])
    signed = dense[:, kept] * (2 * y - 1)[:, None]
    limits, separated = np.array([limit_along(signed, unit) for unit in np.eye(kept.sum())]), separated_rows(signed)
    assert np.isinf(limits).any() and np.isnan(limits).any()
    np.testing.assert_array_equal(np.where(np.isfinite(fit.params), 0, fit.params)[kept], limits)
    np.testing.assert_array_equal(fit.predict(X)[separated], y[separated])


@pytest.mark.parametrize("formula", ["g + x", "g * x", "g * h", "0 + x + g + h", "g:h + z", "x + g:x + z + h"])
def test_factor_designs_agree_with_a_linear_program(formula):
    import formulaic

    rng, kinds = np.random.default_rng(len(formula)), set()
    for _ in range(30):
        rows = rng.integers(8, 50)
        data = pd.DataFrame({"g": rng.choice(list("abcd"), rows), "h": rng.choice(list("pqr"), rows)})
        data = data.assign(x=rng.integers(-2, 3, rows), z=rng.normal(size=rows).round(2))
        data["y"] = outcomes(rng, 0.5 * data.x.to_numpy() + rng.normal(0, 2, 4)[data.g.factorize()[0]])
        if data[["y", "g", "h"]].nunique().min() > 1:
            X = formulaic.model_matrix(formula, data).to_numpy(float)
            run, predict = lambda: lf.fit(f"y ~ {formula}", data), lambda fit: fit.predict(data)  # noqa: B023
            kinds.add(check_against_linear_program(X, data.y.to_numpy(), run, predict))
    assert "quasi" in kinds


@pytest.mark.parametrize(("shift", "spread"), [(2000, 0), (1.7e9, 0), (0, 3)])
def test_the_separated_rows_do_not_depend_on_shifts_or_weights(shift, spread):
    import formulaic

    rng = np.random.default_rng(0)
    for _ in range(60):
        data = pd.DataFrame({"g": rng.zipf(1.6, 60) % 6, "x": rng.integers(-20, 20, 60), "z": rng.lognormal(size=60)})
        data["y"] = outcomes(rng, rng.choice([0.1, 0.5]) * data.x.to_numpy())
        signed = formulaic.model_matrix("C(g) * x + z", data).to_numpy(float) * (2 * data[["y"]].to_numpy() - 1)
        separated = separated_rows(signed)
        data = data.assign(x=data.x + shift, w=10 ** rng.uniform(0, spread, 60))
        if not separated.all():
            with warnings.catch_warnings(action="ignore"):
                fit = lf.fit("y ~ C(g) * x + z", data, freq_weights="w")
            np.testing.assert_array_equal(np.isinf(fit.predict(data, kind="logit")), separated)


def test_new_rows_get_their_limit_or_nan_where_it_depends_on_the_path():
    data = make_table(300).assign(x=lambda d: d.x.clip(-1, 1))
    data.loc[data.g == "c", "y"] = 0
    with pytest.warns(lf.SeparationWarning, match=r"g\[T\.c\].*firth=True"):
        fit = lf.fit("y ~ g * x", data)
    new = {"g": ["c", "c", "c", "c", "a"], "x": [-1, 0.3, 1.01, -5, 9]}
    overlapping = lf.fit("y ~ g * x", data[data.g != "c"]).predict({"g": ["a"], "x": [9]})
    np.testing.assert_allclose(fit.predict(new), [0, 0, np.nan, np.nan, *overlapping], rtol=1e-9)
    # Only the separated rows' values of x decide the first two, and those are not saved.
    np.testing.assert_allclose(pickle.loads(pickle.dumps(fit)).predict(new), [*[np.nan] * 4, *overlapping], rtol=1e-9)
    assert fit.params["g[T.c]"] == -np.inf
    assert np.isnan(fit.params["g[T.c]:x"])


def test_a_baseline_with_one_outcome_suggests_another(table):
    table.loc[table.g == "a", "y"] = 1
    with pytest.warns(lf.SeparationWarning, match=r"C\(g, ref='b'\)"):
        fit = lf.fit("y ~ g + x", table)
    assert fit.params.tolist()[:3] == [np.inf, -np.inf, -np.inf]
    assert fit.params["x"] == pytest.approx(lf.fit("y ~ g + x", table[table.g != "a"]).params["x"], rel=1e-10)


@pytest.mark.parametrize("link", ["logit", "probit"])
@pytest.mark.parametrize("rows", [400, 150_000])
def test_a_dummy_column_with_one_outcome_leaves_the_fit_of_the_other_rows(link, rows):
    data = make_table(rows).assign(d=lambda d: (d.site == 3) * 1.0)
    data.loc[data.d == 1, "y"] = 0
    with pytest.warns(lf.SeparationWarning):
        fit = lf.fit("y ~ x + d + z", data, link=link)
    rest = lf.fit("y ~ x + z", data[data.d == 0], link=link)
    assert fit.params["d"] == -np.inf
    np.testing.assert_allclose((fit.params - rest.params).dropna() / rest.bse, 0, atol=1e-6)
    np.testing.assert_allclose(fit.bse.dropna(), rest.bse, rtol=1e-6)


@pytest.mark.parametrize("rows", [50, 120_000])
@pytest.mark.parametrize(
    ("outcome", "cause"), [("z > 52", "'z' alone"), ("g == 'b'", "'g' alone"), ("x + z / 10 > 5", "together")]
)
def test_complete_separation_names_what_separates(rows, outcome, cause):
    data = make_table(rows)
    with pytest.raises(lf.SeparationError, match=cause):
        lf.fit("y ~ x + z + g", data.assign(y=data.eval(outcome)))


def test_one_misplaced_pair_in_many_rows_is_no_separation():
    x = np.linspace(-1, 1, 200_001)
    y = (x > 0).astype(int)
    y[[100_000, 100_002]] = 1, 0
    fit = lf.fit_arrays(x[:, None], y)
    middle = slice(99_900, 100_100)
    coefficients, errors = least_norm_fit(np.c_[np.ones(200), x[middle] * 1e5], y[middle])
    np.testing.assert_allclose(fit.params, coefficients * [1, 1e5], rtol=1e-6)
    np.testing.assert_allclose(fit.bse, errors * [1, 1e5], rtol=1e-6)


def test_counts_with_both_outcomes_in_a_row_are_not_separated():
    counts = pd.DataFrame({"x": [0, 1, 2, 3], "hits": [0, 2, 5, 4], "n": [6, 5, 5, 4]})
    with pytest.warns(lf.SeparationWarning):
        fit = lf.fit("hits ~ x", counts, trials="n")
    assert fit.params.tolist() == [-np.inf, np.inf]
    np.testing.assert_allclose(fit.predict({"x": [0.99, 1, 1.01]}), [0, 0.4, 1])


def test_levels_without_events_cost_no_more_iterations():
    data = make_table(150_000).assign(k=lambda d: np.arange(len(d)) % 300)
    clean = lf.fit("y ~ x + C(k)", data)
    data.loc[data.k.isin([7, 8, 250]), "y"] = 0
    with pytest.warns(lf.SeparationWarning):
        fit = lf.fit("y ~ x + C(k)", data)
    assert fit.n_iter <= clean.n_iter + 1
    assert np.isinf(fit.params).sum() == 3
    with pytest.warns(lf.SeparationWarning):
        assert_equal_fits(lf.fit("y ~ x + C(k)", data.sort_values("y")), fit)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.filterwarnings("ignore:.*rows for each level")
def test_a_baseline_with_one_outcome_changes_no_prediction(seed):
    rng = np.random.default_rng(seed)
    firm = np.repeat(np.arange(150), 5)
    x = rng.normal(size=len(firm))
    y = (rng.logistic(size=len(x)) < 0.5 * x + rng.normal(0, 1.5, 150)[firm]) * 1
    data = {"y": y, "x": x, "firm": firm}
    share = np.bincount(firm, y) / 5
    mixed = (share > 0) & (share < 1)

    with pytest.warns(lf.SeparationWarning):
        plain = lf.fit(f"y ~ x + C(firm, ref={np.flatnonzero(mixed)[0]})", data)
    with pytest.warns(lf.SeparationWarning):
        one_sided = lf.fit(f"y ~ x + C(firm, ref={np.flatnonzero(share == 0)[0]})", data)

    assert one_sided.params["x"] == pytest.approx(plain.params["x"], rel=1e-9)
    assert one_sided.predict(data) == pytest.approx(plain.predict(data), abs=1e-9)
    assert np.array_equal(one_sided.predict(data)[~mixed[firm]], y[~mixed[firm]])
    # Against a baseline with no events, a firm with any is infinitely likelier, and one with none cannot be compared.
    assert one_sided.params["Intercept"] == -np.inf
    assert np.isposinf(one_sided.params).sum() == (share > 0).sum()
    assert one_sided.params.isna().sum() == (share == 0).sum() - 1
