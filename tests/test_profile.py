"""Profile limits against root finding on the profile deviance, penalised as in R's logistf for a Firth fit."""

import logitfast as lf
import numpy as np
import pytest
from conftest import make_table
from definitions import OPTIONS, Glm, prepared, with_separated_level
from numpy.testing import assert_allclose
from scipy import optimize, sparse, stats

CASES = {**OPTIONS, "firth": {"firth": True}, "firth counts": {"firth": True, "trials": "m", "offset": "o"}}


@pytest.mark.parametrize("terms", ["z + x * h", "0 + x"])
@pytest.mark.parametrize("options", CASES.values(), ids=CASES)
def test_limits_are_where_the_deviance_has_risen_enough(options, terms):
    table = prepared(make_table(90), options)
    want = Glm(terms, table, **options)
    got = lf.fit(f"y ~ {terms}", table, **options).profile_conf_int(table, alpha=0.1)
    assert_allclose(got, [want.profile(k, 0.1) for k in range(len(got))], rtol=1e-6, atol=1e-7)


def test_firth_limits_of_completely_separated_rows():
    table = make_table(24).assign(y=lambda rows: (rows.h == "q").astype(int))
    want = Glm("h", table, firth=True)
    got = lf.fit("y ~ h", table, firth=True).profile_conf_int(table)
    for k, limits in enumerate(got.to_numpy()):
        assert limits[0] < want.params[k] < limits[1]
        assert_allclose([2 * (want.top - want.maximum({k: x})[1]) for x in limits], stats.chi2.isf(0.05, 1), rtol=1e-6)


def test_separated_coefficient_has_one_finite_limit():
    table = with_separated_level(make_table(120))
    with pytest.warns(lf.SeparationWarning):
        got = lf.fit("y ~ x + g", table).profile_conf_int(table)
    kept = Glm("x + g", table[table.g != "c"])
    assert_allclose(got[:3], [kept.profile(k) for k in range(3)], rtol=1e-6)

    def excess(value):
        rest = Glm("x + I(1.0 * (g == 'b'))", table.assign(o=value * (table.g == "c")), offset="o")
        return 2 * (kept.top - rest.top) - stats.chi2.isf(0.05, 1)

    assert_allclose(got.loc["g[T.c]"], [-np.inf, optimize.brentq(excess, -9, 0)], rtol=1e-6)


def test_limit_of_one_separated_level_ignores_another(table):
    table = with_separated_level(table)
    more = table.assign(g=table.g.mask((table.index < 40) & (table.g == "a") & (table.y == 1), "d"))
    with pytest.warns(lf.SeparationWarning):
        both, one = lf.fit("y ~ x + g", more), lf.fit("y ~ x + g", more, where="g != 'd'")
    assert_allclose(both.profile_conf_int(more)[:4], one.profile_conf_int(more), rtol=1e-6)


def test_limits_under_a_separated_baseline(table):
    table = with_separated_level(table)
    with pytest.warns(lf.SeparationWarning):
        ordinary, moved = lf.fit("y ~ x + g", table), lf.fit("y ~ x + C(g, ref='c')", table)
    want, got = ordinary.profile_conf_int(table).to_numpy(), moved.profile_conf_int(table).to_numpy()
    assert_allclose(got[1:3], [want[1], -want[3, ::-1]], rtol=1e-6)


def test_aliased_coefficient_has_no_limits(table):
    with pytest.warns(lf.AliasWarning):
        got = lf.fit("y ~ x + I(2 * x) + h", table).profile_conf_int(table)
    want = Glm("x + h", table)
    assert_allclose(got, [want.profile(0), want.profile(1), [np.nan] * 2, want.profile(2)], rtol=1e-6)


def test_limits_of_a_raw_cubic_in_year(table):
    table = table.assign(t=table.site - 12.0, year=table.site + 1995.0)
    got = lf.fit("y ~ year + I(year**2) + I(year**3)", table).profile_conf_int(table)
    assert_allclose(got.iloc[3], Glm("t + I(t**2) + I(t**3)", table).profile(3), rtol=1e-5)
    assert (got.lower < got.upper).all()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_limits_of_many_rows_from_arrays(form):
    table = make_table(105_000)
    X, want = form(table[["x"]].to_numpy()), Glm("x", table)
    [limits] = lf.fit_arrays(X, table.y).profile_conf_int((X, table.y), terms="x1").to_numpy()
    assert_allclose([2 * (want.top - want.maximum({1: x})[1]) for x in limits], stats.chi2.isf(0.05, 1), rtol=1e-5)


def test_terms_name_coefficients_or_whole_terms(table):
    fit = lf.fit("y ~ x + g", table)
    assert list(fit.profile_conf_int(table, terms=["g", "x"]).index) == ["g[T.b]", "g[T.c]", "x"]
    assert list(fit.profile_conf_int(table, terms="g[T.c]").index) == ["g[T.c]"]
    with pytest.raises(lf.DataError, match="no term or coefficient is named 'q'"):
        fit.profile_conf_int(table, terms="q")
