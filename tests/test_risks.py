"""Adjusted risks and comparisons, against predictions on changed rows with the delta method written out."""

import logitfast as lf
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from conftest import make_table, outcomes
from definitions import OPTIONS, Glm, prepared, with_separated_level
from numpy.testing import assert_allclose
from scipy import sparse


def mean_and_gradient(want, rows=slice(None), **changes):
    X = want.design.model_spec.get_model_matrix(want.table.assign(**changes)).to_numpy(float)
    eta = X @ want.params + want.offset
    weights = np.asarray(want.weights * want.m * np.ones(len(X)))
    return np.average(np.c_[want.cdf(eta), want.pdf(eta)[:, None] * X][rows], axis=0, weights=weights[rows])


def with_error(want, mean):
    return mean[0], np.sqrt(mean[1:] @ want.covariance("nonrobust") @ mean[1:])


@pytest.mark.parametrize("by", ["h", "site"])
@pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)
def test_adjusted_risks_by_subgroup(table, options, by):
    table = prepared(table, options)
    terms = "g * x + I(x ** 2) + h"
    want = Glm(terms, table, **options)
    got = lf.fit(f"y ~ {terms}", table, **options).adjusted(table.drop(columns="y"), {"g": ["c", "a"], "x": 1}, by)
    groups = sorted(set(table[by]))
    assert list(got.index) == [(group, g, 1) for group in groups for g in "ca"]
    means = [
        mean_and_gradient(want, (want.table[by] == key).to_numpy(), g=g, x=1.0) for key in groups[:2] for g in "ca"
    ]
    assert_allclose(got.iloc[:4, :2], [with_error(want, mean) for mean in means], rtol=1e-6)


@pytest.mark.parametrize("link", ["logit", "probit"])
@pytest.mark.parametrize("terms", ["x + h + k", "0 + k + x"])
def test_many_levels_are_interpolated_exactly(link, terms):
    rng = np.random.default_rng(3)
    table = make_table(24_000).assign(k=pd.Categorical(rng.integers(0, 120, 24_000)))
    table["y"] = outcomes(rng, (1.5 * table.x + np.linspace(-3, 3, 120)[table.k.cat.codes]).to_numpy())
    fit = lf.fit(f"y ~ {terms}", table, link=link)
    every = fit.compare(table, "k", by="h")
    for level in (1, 57, 119):
        one = fit.compare(table, "k", [0, level], by="h")
        assert_allclose(every.loc[one.index], one, rtol=1e-9, atol=1e-12)
    assert_allclose(fit.adjusted(table, {"k": range(120)}).probability[7], fit.predict(table.assign(k=7)).mean())


@pytest.mark.parametrize("scale", ["difference", "odds_ratio"])
@pytest.mark.parametrize("separated", [[0, 5], [5, 9]])
def test_many_levels_with_some_separated(scale, separated):
    table = make_table(4000).assign(k=np.arange(4000) % 50)
    table.loc[table.k == separated[0], "y"] = 0
    table.loc[table.k == separated[1], "y"] = 1
    with pytest.warns(lf.SeparationWarning):
        fit = lf.fit("y ~ x + C(k)", table)
    every = fit.compare(table, "k", scale=scale)
    for level in (1, 5, 9):
        assert_allclose(every.iloc[[level - 1]], fit.compare(table, "k", [0, level], scale), rtol=1e-8)


def test_a_variable_is_set_in_every_role(table):
    fit = lf.fit("y ~ log(u) + I(u > 1) + I(g == 'a'):x + I(u > x)", table, offset="0.3 * u")
    got = fit.adjusted(table, {"u": [0.5, 2], "g": ["a", "b"]})
    assert_allclose(got.probability, [fit.predict(table.assign(u=u, g=g)).mean() for u, g in got.index])
    assert np.isnan(fit.adjusted(table, {"u": 0}).probability).all()


def test_an_empty_cell_is_nan_and_spares_the_rest(table):
    table = table.query("not (g == 'c' and h == 'q')")
    with pytest.warns(lf.AliasWarning):
        fit = lf.fit("y ~ x + g * h", table)
    assert list(fit.adjusted(table, {"g": "c"}, by="h").probability.isna()) == [False, True]
    for scale in ("ratio", "odds_ratio"):
        got = fit.compare(table, "g", scale=scale, at={"h": ["p", "q"]})
        assert list(got.estimate.isna()) == [False, False, False, True]
        assert "cannot identify" in repr(got)


def test_separation_elsewhere_leaves_an_odds_ratio_finite(table):
    table = with_separated_level(table)
    with pytest.warns(lf.SeparationWarning):
        fit = lf.fit("y ~ g + h", table)
    got = fit.compare(table, "h", scale="odds_ratio")
    assert_allclose(got.iloc[0, :2], fit.odds_ratios().loc["h[T.q]"][:2])
    assert fit.compare(table, "g", scale="odds_ratio").estimate["c vs a"] == 0


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_arrays_equal_the_formula(table, form):
    table = table.assign(t=(table.h == "q") * 1.0)
    X = form(table[["x", "t"]].to_numpy())
    got = lf.fit_arrays(X, table.y).compare(X, "x2", scale="ratio", at={"x1": [0, 1]})
    assert_allclose(got, lf.fit("y ~ x + t", table).compare(table, "t", scale="ratio", at={"x": [0, 1]}), rtol=1e-7)


def test_a_stream_equals_the_table_and_a_missing_value_counts_although_it_is_set():
    table = make_table(60_000)
    fit = lf.fit("y ~ x + g", table, memory_limit="2MB")
    table.loc[59_000, "x"] = np.nan
    want = fit.adjusted(table, {"x": [0, 1]}, ["h", "w"])
    assert want.attrs["n_rows"] == 59_999
    pd.testing.assert_frame_equal(fit.adjusted(pa.table(table).to_reader(7_000), {"x": [0, 1]}, ["h", "w"]), want)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit, data: fit.adjusted(data, {"z": 1}), "not a column that the model"),
        (lambda fit, data: fit.adjusted(data, {"g": "d"}), "no level 'd'"),
        (lambda fit, data: fit.adjusted(data, {"x": []}), "no value"),
        (lambda fit, data: fit.adjusted(data, by="absent"), "no column 'absent'"),
        (lambda fit, data: fit.compare(data, "x"), "two or more values"),
        (lambda fit, data: fit.compare(data, "g", at={"g": "a"}), "values="),
        (lambda fit, data: fit.compare(data, "g", scale="odds"), "scale must be"),
        (lambda fit, data: fit.marginal_effects(data, 0.1), "alpha=0.1"),
    ],
)
def test_bad_requests_name_their_cause(table, call, message):
    with pytest.raises(lf.DataError, match=message):
        call(lf.fit("y ~ x + g", table), table)
