"""One Wald test of several terms, and odds ratios by the profile likelihood."""

import logitfast as lf
import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats


@pytest.mark.parametrize("options", [{}, {"cluster": "site"}])
@pytest.mark.parametrize(
    ("names", "coefficients"),
    [
        ("x", ["x"]),
        (["g", "x:g"], ["g[T.b]", "g[T.c]", "g[T.b]:x", "g[T.c]:x"]),
        (["w", "g[T.b]", "C(w)[T.2]"], ["C(w)[T.2]", "C(w)[T.3]", "g[T.b]"]),
    ],
)
def test_a_joint_test_equals_statsmodels(table, options, names, coefficients):
    clustered = {"cov_type": "cluster", "cov_kwds": {"groups": table.site}} if options else {}
    want = smf.logit("y ~ g * x + C(w)", table).fit(disp=0, **clustered)
    values = want.params[coefficients]
    chi2 = values @ np.linalg.solve(want.cov_params().loc[coefficients, coefficients], values)
    df = len(coefficients)
    p_value = stats.f.sf(chi2 / df, df, 24) if options else stats.chi2.sf(chi2, df)
    assert_allclose(lf.fit("y ~ g * x + C(w)", table, **options).wald_test(names), [chi2, df, p_value], rtol=1e-6)


def test_an_aliased_coefficient_adds_nothing_and_a_separated_one_has_no_test(table):
    table = table.assign(twice=2 * table.x, y=table.y.mask(table.g == "c", 1))
    with pytest.warns((lf.AliasWarning, lf.SeparationWarning)):
        fit = lf.fit("y ~ x + twice + g", table)
    assert_allclose(fit.wald_test(["x", "twice"]), [fit.wald["x"], 1, fit.pvalues["x"]])
    assert np.isnan(fit.wald_test(["x", "g"]).p_value)


@pytest.mark.parametrize(
    ("names", "message"), [([], "name the terms"), (["u"], "the terms are"), (3, "by name"), (["x", "z"], "2 clusters")]
)
def test_a_joint_test_refuses(table, names, message):
    with pytest.raises(lf.DataError, match=message):
        lf.fit("y ~ x + z", table, cluster="h").wald_test(names)


def deviance_holding(table, name, value):
    """Of y ~ x + z, with one coefficient fixed."""
    others = sm.add_constant(table[["x", "z"]].drop(columns=name))
    return sm.GLM(table.y, others, sm.families.Binomial(), offset=value * table[name]).fit(tol=1e-12).deviance


def test_profile_limits_and_p_values_are_those_of_the_likelihood(table):
    fit = lf.fit("y ~ x + z", table)
    got = fit.odds_ratios(0.1, {"z": -10}, method="profile", data=table)
    assert_allclose(got.odds_ratio, fit.odds_ratios(per={"z": -10}).odds_ratio)
    assert (got.lower < got.upper).all()
    for name, change in ("x", 1), ("z", -10):
        for limit in got.loc[name, ["lower", "upper"]]:
            rise = deviance_holding(table, name, np.log(limit) / change) - fit.deviance
            assert rise == pytest.approx(stats.chi2.ppf(0.9, 1), rel=1e-5)
        rise = deviance_holding(table, name, 0) - fit.deviance
        assert got.p_value[name] == pytest.approx(stats.chi2.sf(rise, 1), rel=1e-5)


SEPARATED = {"t": [0] * 30 + [1] * 30, "y": [1] * 6 + [0] * 54}


def test_a_separated_coefficient_has_one_limit_and_a_p_value():
    with pytest.warns(lf.SeparationWarning):
        got = lf.fit("y ~ t", SEPARATED).odds_ratios(method="profile", data=SEPARATED).loc["t"]
    g_test = stats.chi2_contingency([[6, 24], [0, 30]], correction=False, lambda_="log-likelihood")
    assert got.p_value == pytest.approx(g_test.pvalue)
    assert got.odds_ratio == got.lower == 0 < got.upper < 1


def test_a_firth_summary_names_the_penalised_tests():
    fit = lf.fit("y ~ t", SEPARATED, firth=True)
    assert 'odds_ratios(method="profile",' in str(fit)
    got = fit.odds_ratios(method="profile", data=SEPARATED)
    assert got.p_value["t"] == pytest.approx(fit.lr_tests(SEPARATED).p_value["t"])
    assert_allclose(got[["lower", "upper"]], np.exp(fit.profile_conf_int(SEPARATED)))


def test_profile_odds_ratios_refuse(table):
    fit = lf.fit("y ~ x", table)
    for options, message in [
        ({"method": "profile"}, "as data="),
        ({"data": table}, 'add method="profile"'),
        ({"method": "profile", "data": table[1:]}, "not the rows"),
        ({"method": "exact"}, "method must be"),
    ]:
        with pytest.raises(lf.DataError, match=message):
            fit.odds_ratios(**options)
    with pytest.raises(lf.DataError, match="do not hold under cluster"):
        lf.fit("y ~ x", table, cluster="site").odds_ratios(method="profile", data=table)


@pytest.mark.parametrize(
    ("formula", "options"),
    [("g ~ x", {"family": "multinomial"}), ("w ~ x", {"family": "ordinal"}), ("y ~ x", {"strata": "site"})],
)
def test_other_kinds_of_model_have_both(table, formula, options):
    fit = lf.fit(formula, table, **options)
    assert_allclose(fit.wald_test("x"), fit.wald_tests().loc["x"])
    got = fit.odds_ratios(method="profile", data=table)
    assert_allclose(got[["lower", "upper"]], np.exp(fit.profile_conf_int(table).loc[got.index]))
    assert_allclose(np.log(got.p_value), np.log(fit.pvalues[got.index]), rtol=0.2)
