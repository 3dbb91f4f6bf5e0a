"""The figures that need no rows, against statsmodels, and their tail probabilities against mpmath and SciPy."""

import logitfast as lf
import mpmath
import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from definitions import OPTIONS, Glm, one_row_per_trial, prepared, repeated
from logitfast import _core
from numpy.testing import assert_allclose
from scipy import sparse, special, stats

FIGURES = ["llf", "llnull", "llr", "llr_pvalue", "deviance", "null_deviance", "aic", "bic", "nobs", "df_resid"]


def test_tables_equal_statsmodels(table):
    fit, want = lf.fit("y ~ g + x", table), smf.logit("y ~ g + x", table).fit(disp=0)
    for name in ["params", "bse", "tvalues", "pvalues", "llf", "llr", "llr_pvalue", "aic", "bic", "df_model"]:
        assert_allclose(getattr(fit, name), getattr(want, name), rtol=1e-7, err_msg=name)
    limits, ratios = want.conf_int(0.1), np.exp(want.params)
    assert_allclose(fit.conf_int(0.1), limits)
    columns = np.c_[ratios, ratios * want.bse, np.exp(limits), 100 * (ratios - 1), want.pvalues]
    assert_allclose(fit.odds_ratios(0.1), columns, rtol=1e-7)
    cox_snell = 1 - np.exp(-want.llr / 500)
    assert_allclose(fit.pseudo_r2, [want.prsquared, cox_snell, cox_snell / (1 - np.exp(want.llnull / 250))], rtol=1e-7)


def test_counts_with_an_offset_equal_statsmodels(table):
    table = prepared(table, {"trials"})
    fit = lf.fit("y ~ x", table, trials="m", offset="o")
    counts, family = np.c_[table.y, table.m - table.y], sm.families.Binomial()
    full, null = (sm.GLM(counts, X, family, offset=table.o).fit() for X in (sm.add_constant(table.x), np.ones(500)))
    assert_allclose([fit.llf, fit.llnull, fit.aic, fit.bic], [full.llf, null.llf, full.aic, full.bic_llf])
    drop = null.deviance - full.deviance
    want = [
        [drop, 1, stats.chi2.sf(drop, 1)],
        [full.deviance, 498, stats.chi2.sf(full.deviance, 498)],
        [null.deviance, 499, np.nan],
    ]
    assert_allclose(fit.deviance_table(), want, rtol=1e-6)


@pytest.mark.parametrize("options", [*OPTIONS.values(), {"firth": True}, {"sampling_weights": "u"}])
def test_frequencies_equal_repeated_rows_in_every_figure(table, options):
    table, options = prepared(table, options), {**options, "freq_weights": None}
    got = lf.fit("y ~ x + g", table, **options | {"freq_weights": "w"})
    want = lf.fit("y ~ x + g", repeated(table), **options)
    for name in [*FIGURES, "params", "bse", "pseudo_r2"]:
        assert_allclose(getattr(got, name), getattr(want, name), rtol=1e-7, err_msg=name)


def test_pseudo_r2_of_counts_is_that_of_single_trials(table):
    table = prepared(table, {"trials"})
    assert_allclose(lf.fit("y ~ x", table, trials="m").pseudo_r2, lf.fit("y ~ x", one_row_per_trial(table)).pseudo_r2)


@pytest.mark.parametrize(("terms", "free"), [("x + g", [0]), ("0 + x + z", [])])
@pytest.mark.parametrize("options", [{}, {"offset": "o"}, {"firth": True}, {"firth": True, "offset": "o"}])
def test_omnibus_test_frees_only_a_constant(table, options, terms, free):
    table = prepared(table, options)
    fit, want = lf.fit(f"y ~ {terms}", table, **options), Glm(terms, table, **options)
    held = {k: 0.0 for k in range(len(want.params)) if k not in free}
    assert_allclose([fit.llr, fit.df_model], [2 * (want.top - want.maximum(held)[1]), len(held)], rtol=1e-7)
    assert np.isnan(fit.aic) == np.isnan(fit.bic) == ("firth" in options)


def test_odds_ratio_for_a_negative_change_keeps_its_limits_in_order(table):
    got = lf.fit("y ~ z + g", table).odds_ratios(per={"z": -10})
    assert_allclose(got, lf.fit("y ~ I(z / -10) + g", table).odds_ratios(), rtol=1e-7)


def test_odds_ratio_per_change_of_a_sparse_column(table):
    fit = lf.fit_arrays(sparse.csr_array(table[["x", "z"]]), table.y)
    assert fit.odds_ratios(per={"x2": 10}).odds_ratio["x2"] == pytest.approx(np.exp(10 * fit.params["x2"]))


@pytest.mark.parametrize(
    ("per", "reason"),
    [
        ({"x": 2}, "also in 'x:g'"),
        ({"z": 2}, "also in 'log"),
        ({"g": 2}, "not a numeric term"),
        ({"u": 0}, "other than zero"),
        ({"u": "ten"}, "finite"),
        (10, "per"),
    ],
)
def test_change_without_one_odds_ratio_is_refused(table, per, reason):
    with pytest.raises(lf.DataError, match=reason):
        lf.fit("y ~ x * g + z + log(z) + u", table).odds_ratios(per=per)


def test_probit_has_no_odds_ratios(table):
    with pytest.raises(lf.DataError, match="probit"):
        lf.fit("y ~ x", table, link="probit").odds_ratios()


@pytest.mark.parametrize("alpha", [0, 1, 95, np.nan, "5%", None])
def test_bad_alpha_is_refused(table, alpha):
    with pytest.raises(lf.DataError, match="alpha"):
        lf.fit("y ~ x", table).conf_int(alpha)


def test_normal_tails_are_accurate_to_the_end():
    z = np.linspace(0, 37, 75)
    assert_allclose(_core.two_sided(z), [float(mpmath.erfc(x / mpmath.sqrt(2))) for x in z], rtol=1e-12)
    alphas = [1e-300, 1e-100, 1e-20, 1e-8, 0.001, 0.05, 0.5, 0.99]
    critical = [_core.student_critical(alpha, np.inf) for alpha in alphas]
    assert_allclose(critical, stats.norm.isf(np.array(alphas) / 2), rtol=1e-13)


@pytest.mark.parametrize("df", [1, 2, 2.5, 7, 100, 5e3, 1.9e5, 2.1e5, 1e7, 1e10])
def test_chi_square_tails_are_accurate_to_the_end(df):
    x = stats.chi2.isf([0.999, 0.6, 0.5, 0.05, 1e-5, 1e-30, 1e-150, 1e-300], df)
    assert_allclose([_core.chi_square(statistic, df) for statistic in x], stats.chi2.sf(x, df), rtol=2e-9)


@pytest.mark.parametrize("df", [1e7, 1e18, 1e300])
def test_chi_square_tail_at_any_degrees_of_freedom(df):
    assert [_core.chi_square(df * share, df) for share in (1e-300, 0.5, 2, 1e8)] == [1, 1, 0, 0]
    assert _core.chi_square(df, df) == pytest.approx(0.5 - 1 / (3 * np.sqrt(np.pi * df)), abs=1e-10)


def test_helpers_without_data():
    p = np.array([0, 1e-300, 0.2, 0.5 + 1e-12, 1])
    assert_allclose(lf.logit(p), special.logit(p), rtol=1e-12)
    assert_allclose(lf.expit(lf.logit(p)), p, rtol=1e-12)
    assert lf.odds(0.75) == 3
    want = sm.stats.Table2x2([[40, 108], [130, 140]])
    got = lf.odds_ratio([[40, 108], [130, 140]])
    assert_allclose(got, [want.oddsratio, *want.oddsratio_confint(), want.oddsratio_pvalue()])
