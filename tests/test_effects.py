"""Average marginal effects against differences of predictions on formulaic's design, as R's margins takes them."""

import pickle

import logitfast as lf
import numpy as np
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from conftest import make_table, outcomes
from definitions import OPTIONS, Glm, prepared, with_separated_level
from numpy.testing import assert_allclose
from scipy import sparse

CASES = {**OPTIONS, "firth": {"firth": True}, "sampled": {"sampling_weights": "u"}}


def by_differences(want, names, kind="nonrobust"):
    """Each effect with its standard error by the delta method."""
    table, weights = want.table, want.weights * want.m

    def mean(**changes):
        X = want.design.model_spec.get_model_matrix(table.assign(**changes)).to_numpy(float)
        eta = X @ want.params + want.offset
        return np.average(np.c_[want.cdf(eta), want.pdf(eta)[:, None] * X], axis=0, weights=weights)

    for name in names:
        if name in table:
            change = (mean(**{name: table[name] + 1e-5}) - mean(**{name: table[name] - 1e-5})) / 2e-5
        else:
            change = mean(**{name[0]: name[-2]}) - mean(**{name[0]: table[name[0]].min()})
        yield change[0], np.sqrt(change[1:] @ want.covariance(kind) @ change[1:])


def assert_effects(got, want, names, kind="nonrobust"):
    assert list(got.index) == names
    assert_allclose(got[["effect", "std_err"]], list(by_differences(want, names, kind)), rtol=1e-6)


@pytest.mark.parametrize("options", CASES.values(), ids=CASES)
def test_effects_follow_the_options(table, options):
    table, terms = prepared(table, options), "g * x + z + I(x ** 2) + h"
    fit = lf.fit(f"y ~ {terms}", table, **options)
    names = ["x", "z", "g[T.b]", "g[T.c]", "h[T.q]"]
    assert_effects(fit.marginal_effects(table), Glm(terms, table, **options), names, fit.cov_type)


@pytest.mark.parametrize(
    ("terms", "names"),
    [
        ("np.log(u) * x + np.sqrt(z)", ["u", "x", "z"]),
        ("poly(x, 3) * h", ["x", "h[T.q]"]),
        ("bs(x, df=5, extrapolation='extend') + scale(z)", ["x", "z"]),
        ("I(x / u) + np.exp(x) + np.abs(x) + I(u ** 0.5)", ["x", "u"]),
        ("0 + g + g:x", ["x", "g[T.b]", "g[T.c]"]),
        ("g:h + center(z):x", ["z", "x", "g[T.b]", "g[T.c]", "h[T.q]"]),
        ("x * g * h", ["x", "g[T.b]", "g[T.c]", "h[T.q]"]),
    ],
)
def test_effects_follow_the_formula(table, terms, names):
    fit = lf.fit("y ~ " + terms.replace(", extrapolation='extend'", ""), table, cluster="site")
    assert_effects(pickle.loads(pickle.dumps(fit)).marginal_effects(table), Glm(terms, table), names, "site")


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_effects_of_arrays_equal_statsmodels(table, form):
    want = smf.logit("y ~ x + z", table).fit(disp=0).get_margeff().summary_frame().drop(columns="z")
    X = form(table[["x", "z"]].to_numpy())
    assert_allclose(lf.fit_arrays(X, table.y).marginal_effects((X, table.y)), want, rtol=1e-7)


def test_effects_of_many_streamed_rows_with_some_dropped():
    table = make_table(130_000).assign(x=lambda rows: rows.x.mask(rows.index % 11 == 0))
    fit = lf.fit("y ~ x * h", table, where="z > 35", memory_limit="8MB")
    want = Glm("x * h", table.dropna().query("z > 35").reset_index())
    assert_effects(fit.marginal_effects(pa.table(table).to_reader(9_000)), want, ["x", "h[T.q]"])


def test_effects_do_not_depend_on_the_origin_of_time(table):
    raw, easy = (
        table.assign(t=1.7e9 + 60 * table.site, v=1950 + table.z),
        table.assign(t=60 * table.site, v=table.z - 50),
    )
    formula = "y ~ t * g + t:x + x + v + I(v**2) + I(v**3)"
    assert_allclose(lf.fit(formula, raw).marginal_effects(raw), lf.fit(formula, easy).marginal_effects(easy), rtol=1e-5)


def test_levels_are_compared_with_the_chosen_baseline(table):
    usual = lf.fit("y ~ g * x", table).marginal_effects(table)
    moved = lf.fit("y ~ C(g, ref='b') * x", table).marginal_effects(table)
    assert_allclose(moved.iloc[1, :2], usual.loc["g[T.b]"][:2] * [-1, 1], rtol=1e-7)


def test_separated_level_has_a_limit_but_no_test(table):
    table = with_separated_level(table)
    with pytest.warns(lf.SeparationWarning):
        got = lf.fit("y ~ x + g", table).marginal_effects(table)
    kept = Glm("x + g", table[table.g != "c"].reset_index())
    [slope] = by_differences(kept, ["x"])
    assert_allclose(got.loc["x"][:2], np.array(slope) * len(kept.y) / len(table), rtol=1e-6)
    assert got.effect["g[T.c]"] == pytest.approx(-kept.cdf(kept.params[0] + kept.params[1] * table.x).mean())
    assert list(got.p_value.isna()) == [False, False, True]


def test_effect_that_needs_an_empty_cell_is_nan(table):
    table = table.query("not (g == 'c' and h == 'q')").assign(twice=2 * table.x)
    with pytest.warns(lf.AliasWarning):
        got = lf.fit("y ~ x + twice + g * h", table).marginal_effects(table)
    assert list(got.index[got.effect.isna()]) == list(got.index[got.std_err.isna()])
    assert list(got.index[got.effect.notna()]) == ["g[T.b]"]


def test_infinite_slope_has_no_average_and_spares_the_others(table):
    got = lf.fit("y ~ sqrt(site) + x", table).marginal_effects(table)
    assert got.loc["site"].isna().all()
    assert_effects(got[1:], Glm("np.sqrt(site) + x", table), ["x"])


def test_model_without_predictors_has_no_effects(table):
    assert lf.fit("y ~ 1", table).marginal_effects(table).shape == (0, 5)


def change(fit, table, name, values=(0, 1)):
    first, second = (fit.predict(table.assign(**{name: value})).mean() for value in values)
    return second - first


@pytest.mark.parametrize("terms", ["t + x", "x + x:t", "g * scale(t)", "x + I(t * x) + I(t > 0)"])
def test_a_number_that_was_0_or_1_in_the_fit_gets_the_change(table, terms):
    table = table.assign(t=(table.h == "q") * 1)
    fit = pickle.loads(pickle.dumps(lf.fit(f"y ~ {terms}", table)))
    new = table.drop(columns="y").assign(t=0.5)
    assert fit.marginal_effects(new).effect["t"] == pytest.approx(change(fit, table, "t"), rel=1e-9)


def test_a_number_that_is_0_or_1_only_in_the_new_rows_keeps_its_slope(table):
    fit = lf.fit("y ~ t", table.assign(t=(table.w - 1) / 2))
    p = fit.predict({"t": [0, 1]})
    assert fit.marginal_effects({"t": [0, 1]}).effect["t"] == pytest.approx(fit.params["t"] * (p * (1 - p)).mean())


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_dummies_in_arrays_equal_statsmodels(table, form):
    table = table.assign(t=(table.h == "q") * 1.0, s=(table.g == "b") * 1.0)
    want = smf.logit("y ~ x + t + s", table).fit(disp=0).get_margeff(dummy=True).summary_frame().drop(columns="z")
    X = form(table[["x", "t", "s"]].to_numpy())
    assert_allclose(lf.fit_arrays(X, table.y).marginal_effects(X), want, rtol=1e-6)


def test_labels_that_are_only_compared_move_in_every_comparison(table):
    fit = lf.fit("y ~ I(g == 'b') + I(x * (g == 'c'))", table)
    assert_allclose(fit.marginal_effects(table, "g").effect, [change(fit, table, "g", ("a", g)) for g in "bc"])


def test_a_slope_runs_through_the_offset(table):
    fit = lf.fit("y ~ x + u", table, offset="log(u)")
    want = change(fit, table, "u", (table.u - 1e-6, table.u + 1e-6)) / 2e-6
    assert fit.marginal_effects(table).effect["u"] == pytest.approx(want, rel=1e-6)


@pytest.mark.parametrize("terms", ["I(z // 10)", "z + I(z > 50)", "I(z > 50)", "I(z * (z > 50))"])
def test_a_variable_that_enters_by_steps_has_a_note(table, terms):
    got = lf.fit(f"y ~ x + {terms}", table).marginal_effects(table)
    assert list(got.index[got.effect.isna()]) == ["z"]
    assert "enters by steps" in str(got)


def test_a_hinge_is_no_step(table):
    fit = lf.fit("y ~ z + I((z - 50) * (z > 50))", table)
    want = change(fit, table, "z", (table.z - 1e-6, table.z + 1e-6)) / 2e-6
    assert fit.marginal_effects(table).effect["z"] == pytest.approx(want, rel=1e-6)


@pytest.mark.parametrize("values", [[0, 1], [20, 31.5]])
def test_a_variable_that_dummies_absorb_has_no_effect(table, values):
    table = table.assign(t=np.array(values)[table.site % 2])
    with pytest.warns(lf.AliasWarning):
        got = lf.fit("y ~ t + x + C(site)", table).marginal_effects(table, ["t", "x"])
    assert list(got.effect.isna()) == [True, False]
    assert_allclose(got[1:], lf.fit("y ~ x + C(site)", table).marginal_effects(table, "x"), rtol=1e-6)


def test_many_sparse_dummies_equal_the_dense_ones():
    rng = np.random.default_rng(4)
    X = np.c_[rng.normal(size=3000), rng.random((3000, 60)) < 0.1]
    y = outcomes(rng, X @ rng.normal(scale=0.6, size=61))
    got, want = (
        lf.fit_arrays(matrix, y).marginal_effects(matrix, at={"x1": 0.5, "x2": 1})
        for matrix in (sparse.csr_array(X), X)
    )
    assert_allclose(got.iloc[:, :2], want.iloc[:, :2], rtol=1e-6)
