"""Conditioning, aliasing and awkward starts, against exact arithmetic and against algebra."""

import json
import warnings

import logitfast as lf
import mpmath
import numpy as np
import pandas as pd
import pytest
from conftest import CASES, assert_equal_fits, make_table, outcomes

NUMERIC = [path for path in sorted((CASES / "numeric").iterdir()) if path.name != "firth"]


def exact_fit(X, y, start, offset=0.0):
    """Three Newton steps in 60 digits, which settle a `start` that is nearly right and expose one that is not."""
    with mpmath.workdps(60):
        X, b = mpmath.matrix(X.tolist()), mpmath.matrix(list(start))
        for _ in range(3):
            p = [1 / (1 + mpmath.exp(-eta - o)) for eta, o in zip(X * b, np.broadcast_to(offset, len(y)), strict=True)]
            weighted = mpmath.matrix([[x * q * (1 - q) for x in row] for row, q in zip(X.tolist(), p, strict=True)])
            information = X.T * weighted
            scales = mpmath.diag([information[j, j] ** -0.5 for j in range(X.cols)])
            covariance = scales * (scales * information * scales) ** -1 * scales
            b += covariance * (X.T * mpmath.matrix([int(hit) - q for hit, q in zip(y, p, strict=True)]))
        return np.array(b, dtype=float).ravel(), np.array([float(covariance[j, j] ** 0.5) for j in range(X.cols)])


@pytest.mark.parametrize("folder", NUMERIC, ids=lambda path: path.name)
def test_hard_cases_hold_with_a_million_rows_sorted_by_the_response(folder):
    case, data = json.loads((folder / "case.json").read_text()), pd.read_parquet(folder / "data.parquet")
    copies = 1_000_000 // len(data)
    data = data.iloc[np.tile(np.arange(len(data)), copies)].sort_values("y", kind="stable")
    if "error" in case:
        with pytest.raises(lf.SeparationError, match=case["mentions"][0]):
            lf.fit(case["formula"], data)
        return
    with warnings.catch_warnings(record=True, action="always") as caught:
        fit = lf.fit(case["formula"], data, **case["options"])
    assert [warning.category.__name__ for warning in caught] == ([case["warns"]] if "warns" in case else [])
    params, bse = (pd.Series(case["expect"][name]).astype(float) for name in ("params", "bse"))
    finite = np.isfinite(params)
    np.testing.assert_array_equal(fit.params[~finite], params[~finite])
    np.testing.assert_allclose(((fit.params - params) / fit.bse)[finite], 0, atol=1e-6)
    np.testing.assert_allclose(fit.bse * copies**0.5, bse, rtol=1e-6)
    assert fit.deviance == pytest.approx(case["expect"]["deviance"] * copies, rel=1e-9)


def hard_designs():
    rng = np.random.default_rng(3)
    a, b, c = rng.normal(size=(3, 120))
    ones, dummy = np.ones(120), (c > 0) * 1.0
    yield "quintic", np.vander(rng.uniform(1, 2, 120), 6, increasing=True), a
    yield "chain of near copies", np.c_[ones, a, a + 1e-5 * b, a + 1e-5 * b + 1e-7 * c], a + b + c
    yield "two epochs", np.c_[ones, 1.7e9 + 1e4 * a, 1.7e9 + 1e4 * a + 30 * b], b
    yield "epoch before its constant", np.c_[1.7e9 + 100 * a, dummy, 1 - dummy], a
    yield "outliers in one row", np.c_[ones, np.r_[1e12, a[1:]], np.r_[-1e12, b[1:]]], np.r_[50, a[1:] - b[1:]]
    yield "heavy tails", np.c_[ones, np.exp(6 * a), b / c], np.exp(6 * a) + b / c - 1
    yield "extreme scales", np.c_[ones, 1e-100 * a, 1e100 * b], a - b


@pytest.mark.parametrize(("X", "eta"), [pytest.param(X, eta, id=name) for name, X, eta in hard_designs()])
def test_ill_conditioned_designs_match_sixty_digit_arithmetic(X, eta):
    y = outcomes(np.random.default_rng(0), eta.clip(-50, 50))
    intercept = bool((X[:, 0] == 1).all())
    fit = lf.fit_arrays(X[:, intercept:], y, intercept=intercept)
    params, bse = exact_fit(X, y, fit.params)
    np.testing.assert_allclose((fit.params - params) / bse, 0, atol=1e-7)
    np.testing.assert_allclose(fit.bse, bse, rtol=1e-7)


@pytest.mark.parametrize("spread", [10, 100, 1000])
def test_huge_offsets_reach_the_optimum(spread):
    rng = np.random.default_rng(spread)
    X, offset, y = rng.normal(size=(150, 2)), rng.normal(0, spread, 150), rng.integers(0, 2, 150)
    fit = lf.fit_arrays(X, y, offset=offset)
    params, bse = exact_fit(np.c_[np.ones(150), X], y, fit.params, offset)
    np.testing.assert_allclose((fit.params - params) / bse, 0, atol=1e-8)
    np.testing.assert_allclose(fit.bse, bse, rtol=1e-8)


@pytest.mark.parametrize("seed", range(30))
def test_rescaling_and_shifting_columns_changes_the_fit_as_algebra_says(seed):
    rng = np.random.default_rng(seed)
    rows = rng.choice([200, 3000, 120_000], p=[0.5, 0.4, 0.1])
    # On this grid and with these factors, the new columns are exact.
    X = np.round(rng.normal(size=(rows, 4)) @ (np.eye(4) + 0.5) * 256) / 256
    y = outcomes(rng, X @ rng.normal(0, 0.3, 4))
    scales, shifts = rng.choice([-1, 1], 4) * 2.0 ** rng.integers(-60, 60, 4), np.round(10 ** rng.uniform(0, 9, 4))
    plain, moved = lf.fit_arrays(X, y), lf.fit_arrays((X + shifts) * scales, y)
    mapping = np.diag(np.r_[1, 1 / scales])
    mapping[0, 1:] = -shifts
    errors = np.sqrt(np.diag(mapping @ plain.cov_params().to_numpy() @ mapping.T))
    np.testing.assert_allclose((moved.params - mapping @ plain.params) / errors, 0, atol=1e-8)
    np.testing.assert_allclose(moved.bse, errors, rtol=1e-9 if rows < 100_000 else 1e-6)
    np.testing.assert_allclose(moved.predict((X + shifts) * scales), plain.predict(X), rtol=1e-8)


@pytest.mark.parametrize("rows", [400, 130_000])
@pytest.mark.parametrize(
    ("formula", "aliased", "without"),
    [
        ("x + z + I(0.1 * x - 0.7 * z)", ["I(0.1 * x - 0.7 * z)"], "x + z"),
        ("x + I(x + 1700000000.0)", ["I(x + 1700000000.0)"], "x"),
        ("x + I(0.3 * u / u) + z", ["I(0.3 * u / u)"], "x + z"),
        ("g + of_g + x", ["of_g"], "g + x"),
        ("C(site) + of_site", ["of_site"], "C(site)"),
        ("C(site) + region", ["region[T.True]"], "C(site)"),
        ("0 + g + I(0 * x + 2) + x", ["I(0 * x + 2)"], "0 + g + x"),
    ],
)
def test_the_later_of_dependent_columns_is_aliased(rows, formula, aliased, without):
    data = make_table(rows)
    data = data.assign(of_g=data.g.map({"a": 0.1, "b": 7.3, "c": -2}), of_site=data.site**0.5, region=data.site > 11)
    with pytest.warns(lf.AliasWarning):
        fit = lf.fit(f"y ~ {formula}", data)
    expected = lf.fit(f"y ~ {without}", data)
    assert list(fit.params.index[fit.params.isna()]) == aliased
    np.testing.assert_allclose((fit.params.dropna() - expected.params) / expected.bse, 0, atol=1e-6)
    np.testing.assert_allclose(fit.bse.dropna(), expected.bse, rtol=1e-6)
    np.testing.assert_allclose(fit.predict(data), expected.predict(data), rtol=1e-6)
    assert fit.df_model == expected.df_model


def test_a_slope_in_epoch_seconds_for_each_of_many_levels():
    data = make_table(20_000).assign(k=lambda d: np.arange(len(d)) % 100, t=lambda d: (1000 * d.x).round())
    for formula in "C(k) * t", "C(k) / t", "0 + C(k) * t":
        plain, shifted = lf.fit(f"y ~ {formula}", data), lf.fit(f"y ~ {formula}", data.assign(t=data.t + 1.7e9))
        np.testing.assert_allclose(shifted.params[100:], plain.params[100:], rtol=1e-9)
        np.testing.assert_allclose(shifted.bse[100:], plain.bse[100:], rtol=1e-9)
        assert "rank" not in set(shifted.trace.kind)


def test_a_number_before_the_factor_that_determines_it_aliases_the_last_level(table):
    table["of_g"] = table.g.map({"a": 0.1, "b": 7.3, "c": -2})
    with pytest.warns(lf.AliasWarning, match=r"g\[T\.c\]"):
        fit = lf.fit("y ~ of_g + g + x", table)
    np.testing.assert_allclose(fit.params.dropna(), lf.fit("y ~ of_g + I(g == 'b') + x", table).params, rtol=1e-9)


def test_a_column_that_differs_from_another_in_two_rows_of_many_is_kept():
    data = make_table(200_000).assign(near=lambda d: d.x)
    data.loc[[77_777, 77_778], ["near", "y"]] = np.c_[data.x[[77_777, 77_778]] + 2**-10, [0, 1]]
    fit, plain = lf.fit("y ~ x + near", data), lf.fit("y ~ x + I(near - x)", data)
    assert fit.params["near"] == pytest.approx(plain.params.iloc[2], abs=1e-6 * plain.bse.iloc[2])
    assert fit.bse["near"] == pytest.approx(plain.bse.iloc[2], rel=1e-6)


@pytest.mark.parametrize("rows", [300, 150_000])
def test_a_start_changes_the_time_and_never_the_answer(rows):
    data = make_table(rows)
    fit = lf.fit("y ~ x + z + g", data)
    for start in fit, lf.Model.from_params({"Intercept": 500, "z": 40}), lf.fit("y ~ x", data):
        assert_equal_fits(lf.fit("y ~ x + z + g", data, start=start), fit)
    assert lf.fit("y ~ x + z + g", data, start=fit).n_iter <= 2


def test_a_misleading_sample_costs_only_time():
    """Rows sorted by level, rare levels and rare events: samples miss levels and are separated."""
    rng = np.random.default_rng(1)
    level = np.sort(rng.zipf(1.5, 300_000) % 200)
    x = rng.normal(size=len(level))
    data = pd.DataFrame({"level": level, "x": x, "y": outcomes(rng, x + rng.normal(-3, 2, 200)[level])})
    counts = data.groupby("level").y.agg(["sum", "size"])
    data = data[data.level.isin(counts.index[(counts["sum"] > 0) & (counts["sum"] < counts["size"])])]
    fit = lf.fit("y ~ x + C(level)", data)
    residuals = data.y - fit.predict(data)
    np.testing.assert_allclose(residuals.groupby(data.level).sum(), 0, atol=1e-7)
    assert_equal_fits(lf.fit("y ~ x + C(level)", data.sample(frac=1, random_state=0)), fit)
