"""Type II tests as R's car::Anova defines them, nested comparisons and contrasts."""

import pickle

import logitfast as lf
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from conftest import make_table
from definitions import OPTIONS, Glm, prepared, with_separated_level
from numpy.testing import assert_allclose
from scipy import linalg, sparse, stats

CASES = {**OPTIONS, "firth": {"firth": True}, "firth counts": {"firth": True, "trials": "m", "freq_weights": "w"}}
RELATIVES = {
    "z + x * g": {"z": [], "x": ["x:g"], "g": ["x:g"], "x:g": []},
    "0 + g + x": {"g": [], "x": []},
    "0 + x": {"x": []},
    "g + g:x + g:h": {"g": ["g:x", "g:h"], "g:x": [], "g:h": []},
}


def likelihood_ratios(want, relatives):
    def without(*terms):
        return want.maximum(dict.fromkeys(want.positions(*terms), 0.0))[1]

    return [2 * (without(*others) - without(term, *others)) for term, others in relatives.items()]


def wald_statistics(want, relatives, kind):
    """The hypothesis of a term is the complement of its relatives', orthogonal under the covariance."""
    covariance, unit = want.covariance(kind), np.eye(len(want.params))
    for term, others in relatives.items():
        both, rest = unit[want.positions(term, *others)], unit[want.positions(*others)]
        rows = linalg.null_space(rest @ covariance @ both.T).T @ both if others else both
        yield rows @ want.params @ np.linalg.solve(rows @ covariance @ rows.T, rows @ want.params)


@pytest.mark.parametrize("terms", RELATIVES)
@pytest.mark.parametrize("options", CASES.values(), ids=CASES)
def test_term_tests_follow_their_definitions(table, options, terms):
    table = prepared(table, options)
    fit, want, relatives = lf.fit(f"y ~ {terms}", table, **options), Glm(terms, table, **options), RELATIVES[terms]
    df = [len(want.positions(term)) for term in relatives]
    for got, chi2 in [
        (fit.lr_tests(table[::-1]), likelihood_ratios(want, relatives)),
        (fit.wald_tests(), list(wald_statistics(want, relatives, "nonrobust"))),
    ]:
        assert list(got.index) == list(relatives)
        assert_allclose(got, np.c_[chi2, df, stats.chi2.sf(chi2, df)], rtol=1e-6)


def test_wald_tests_use_the_covariance_of_the_fit(table):
    want = wald_statistics(Glm("z + x * g", table), RELATIVES["z + x * g"], "site")
    assert_allclose(lf.fit("y ~ z + x * g", table, cluster="site").wald_tests().chi2, list(want), rtol=1e-6)


@pytest.mark.parametrize("firth", [False, True])
def test_term_tests_of_many_streamed_rows(firth):
    table = make_table(110_000)
    fit = lf.fit("y ~ u + h", table, firth=firth, memory_limit="8MB")
    want = likelihood_ratios(Glm("u + h", table, firth=firth), {"u": [], "h": []})
    assert_allclose(fit.lr_tests(pa.table(table).to_reader(7_000)).chi2, want, rtol=1e-6, atol=1e-8)


def test_reduced_models_keep_the_rows_of_the_fit(table):
    table = table.assign(x=table.x.mask(table.index % 7 == 0))
    fit = pickle.loads(pickle.dumps(lf.fit("y ~ scale(x) + g", table, where="z > 42")))
    want = likelihood_ratios(Glm("x + g", table.dropna().query("z > 42")), {"x": [], "g": []})
    assert_allclose(fit.lr_tests(table).chi2, want, rtol=1e-7)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("firth", [False, True])
def test_term_tests_of_arrays(table, form, firth):
    X, want, relatives = form(table[["x", "z"]].to_numpy()), Glm("x + z", table, firth=firth), {"x": [], "z": []}
    fit = lf.fit_arrays(X, table.y, firth=firth)
    assert_allclose(fit.lr_tests((X, table.y)).chi2, likelihood_ratios(want, relatives), rtol=1e-7)
    assert_allclose(fit.wald_tests().chi2, list(wald_statistics(want, relatives, "nonrobust")), rtol=1e-7)


def test_separated_term_has_a_likelihood_ratio_but_no_wald_test(table):
    table = with_separated_level(table)
    with pytest.warns(lf.SeparationWarning):
        fit = lf.fit("y ~ x + g", table)
    kept = table[table.g != "c"]
    top = Glm("x + g", kept).top
    want = [2 * (top - Glm("g", kept).top), 2 * (top - Glm("x", table).top)]
    assert_allclose(fit.lr_tests(table)[["chi2", "df"]], np.c_[want, [1, 2]], rtol=1e-7)
    assert list(fit.wald_tests().chi2.isna()) == [False, True]


def test_a_level_of_one_row_has_no_wald_test_before_or_after_saving(table):
    """Its coefficient is infinite, and its slope is aliased with that."""
    rows = pd.concat([table, table.iloc[:1].assign(g="single")])
    with pytest.warns((lf.SeparationWarning, lf.AliasWarning)):
        fit = lf.fit("y ~ x * g", rows)
    loaded = pickle.loads(pickle.dumps(fit))
    assert np.isnan(fit.wald_test("g").chi2)
    assert np.isnan(loaded.wald_test("g").chi2)
    assert_allclose(loaded.wald_test("x:g"), lf.fit("y ~ x * g", table).wald_test("x:g"), rtol=1e-5)


def test_aliased_cells_cost_their_degrees_of_freedom(table):
    table = table.query("not (g == 'c' and h == 'q')")
    with pytest.warns(lf.AliasWarning):
        fit = lf.fit("y ~ g * h", table)
    assert list(fit.lr_tests(table).df) == list(fit.wald_tests().df) == [2, 1, 1]
    cells = Glm("cell", table.assign(cell=table.g + table.h))
    assert fit.lr_tests(table).chi2["g:h"] == pytest.approx(2 * (cells.top - Glm("g + h", table).top))


@pytest.mark.parametrize("step", [86_400, 60])
def test_term_tests_do_not_depend_on_the_origin_of_time(table, step):
    raw, easy = table.assign(t=1.7e9 + step * table.site), table.assign(t=table.site)
    got, want = lf.fit("y ~ t * g + t * x", raw), lf.fit("y ~ t * g + t * x", easy)
    assert_allclose(got.wald_tests(), want.wald_tests(), rtol=1e-6)
    assert_allclose(got.lr_tests(raw), want.lr_tests(easy), rtol=1e-6)


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: rows[1:],
        lambda rows: rows.assign(x=rows.x[::-1].to_numpy()),
        lambda rows: rows.assign(y=1 - rows.y),
        lambda rows: rows.assign(g=rows.g.replace("c", "d")),
        lambda rows: rows.assign(w=rows.w + 1),
    ],
)
def test_refits_refuse_other_rows(table, change):
    fit = lf.fit("y ~ x + g", table, freq_weights="w")
    for method in fit.lr_tests, fit.profile_conf_int:
        with pytest.raises(lf.DataError, match="not the rows"):
            method(change(table))


def test_refit_on_an_exhausted_stream_is_refused(table):
    stream = pa.table(table).to_reader(100)
    with pytest.raises(lf.DataError, match=r"exhausted|already"):
        lf.fit("y ~ x", stream).lr_tests(stream)


@pytest.mark.parametrize(
    ("larger", "smaller", "df"),
    [
        ("x * g", "g + x", 2),
        ("x + g", "1", 3),
        ("x + g", "0 + x", 3),
        ("0 + g + x", "x", 2),
        ("g:h", "g + h", 2),
        ("x + C(g, ref='b')", "g", 1),
        ("poly(x, 3)", "x + I(x ** 2)", 1),
        ("bs(x, df=5)", "scale(x)", 4),
        ("C(w)", "w", 1),
        ("C(w) * x", "log(w) * x", 2),
        ("g + x", "I(g == 'b') + x", 1),
        ("x + u", "I(x + 2 * u)", 1),
        ("x * u", "I(x * u)", 2),
        ("scale(x) * g + z", "x * g", 1),
        ("x * g + z", "center(x) * g", 1),
        ("poly(x, 2) * g", "x * g", 3),
        ("I(x / 10) + g", "x", 2),
        ("bs(x, df=6)", "bs(x, df=4)", 2),
        ("bs(x, knots=[0, 1])", "bs(x, knots=[1])", 1),
        ("x + z + I(x**2) + I(z**2) + x:z", "I((x - z) ** 2)", 4),
        ("0 + center(x) + z", "0 + scale(x)", 1),
    ],
)
def test_nested_fits_are_compared_by_deviance(table, larger, smaller, df):
    big, small = lf.fit(f"y ~ {larger}", table), lf.fit(f"y ~ {smaller}", table[::-1])
    chi2 = small.deviance - big.deviance
    assert_allclose(big.lr_test(small), [chi2, df, stats.chi2.sf(chi2, df)], rtol=1e-7)


@pytest.mark.parametrize(
    ("larger", "smaller"),
    [
        ("x", "x + g"),
        ("x + g", "z"),
        ("0 + x + z", "1"),
        ("0 + x + z", "0 + center(x)"),
        ("0 + center(x) + z", "0 + x"),
        ("x:g", "g"),
        ("0 + center(x):g", "0 + x"),
        ("I(x + u) + g", "x"),
        ("w + x + z", "C(w)"),
        ("I(g == 'b') + x + z", "g"),
        ("I(x ** 2) + z", "x"),
        ("bs(x, df=6)", "bs(x, df=5)"),
        ("bs(x, df=4, degree=1)", "I(x ** 2)"),
        ("x + g", "g + x"),
    ],
)
def test_fits_that_are_not_nested_are_refused(table, larger, smaller):
    with pytest.raises(lf.DataError, match="nested"):
        lf.fit(f"y ~ {larger}", table).lr_test(lf.fit(f"y ~ {smaller}", table))


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"where": "z > 40"}, "different rows"),
        ({"offset": "u"}, "offsets"),
        ({"link": "probit"}, "links"),
        ({"firth": True}, "penalties"),
    ],
)
def test_fits_of_other_likelihoods_are_refused(table, options, reason):
    with pytest.raises(lf.DataError, match=reason):
        lf.fit("y ~ x + g", table).lr_test(lf.fit("y ~ x", table, **options))


def test_columns_of_arrays_are_matched_by_their_values(table):
    X = table[["x", "z", "u"]].to_numpy()
    big, small = lf.fit_arrays(X, table.y), lf.fit_arrays(X[:, [2, 0]], table.y)
    assert big.lr_test(small)["chi2"] == pytest.approx(small.deviance - big.deviance)
    with pytest.raises(lf.DataError, match="not nested"):
        big.lr_test(lf.fit_arrays(X[:, :1] ** 2, table.y))


def test_term_tests_of_a_separated_sparse_matrix(table):
    table = with_separated_level(table)
    X = np.c_[table.x, table.g == "b", table.g == "c"]
    with pytest.warns(lf.SeparationWarning):
        got, want = (lf.fit_arrays(matrix, table.y).lr_tests((matrix, table.y)) for matrix in (sparse.csr_array(X), X))
    assert_allclose(got, want, rtol=1e-6)


def test_fits_of_other_values_are_refused(table):
    for smaller in "x", "scale(x)":
        with pytest.raises(lf.DataError, match=r"different rows|not nested"):
            lf.fit("y ~ x + u", table.assign(x=table.x[::-1].to_numpy())).lr_test(lf.fit(f"y ~ {smaller}", table))


@pytest.mark.parametrize("form", [dict, pd.Series])
def test_contrast_equals_statsmodels(table, form):
    want = smf.logit("y ~ g + x", table).fit(disp=0).t_test([0, 1, -1, 0.5]).summary_frame(alpha=0.1).iloc[0]
    got = lf.fit("y ~ g + x", table).contrast(form({"g[T.b]": 1, "g[T.c]": -1, "x": 0.5}), alpha=0.1)
    assert_allclose(got[["coef", "std_err", "z", "p_value", "lower", "upper"]], want, rtol=1e-7)
    assert_allclose(got[["odds_ratio", "odds_ratio_lower", "odds_ratio_upper"]], np.exp(want.iloc[[0, 4, 5]]))


def test_contrast_of_infinite_coefficients_can_be_finite(table):
    with pytest.warns(lf.SeparationWarning, match="ref="):
        fit = lf.fit("y ~ C(g, ref='c') + x", with_separated_level(table))
    a, b = fit.params.index[1:3]
    want = Glm("g + x", table[table.g != "c"])
    assert_allclose(fit.contrast({b: 1, a: -1})[:2], [want.params[1], np.sqrt(want.inverse[1, 1])], rtol=1e-7)
    assert np.isnan(fit.contrast({b: 1})["p_value"])


@pytest.mark.parametrize("weights", [{}, {"x": 0}, {"x": np.nan}, {"x": "one"}, {"q": 1}, [0, 1], "x"])
def test_bad_contrast_is_refused(table, weights):
    with pytest.raises(lf.DataError, match=r"contrast|no coefficient"):
        lf.fit("y ~ x", table).contrast(weights)
