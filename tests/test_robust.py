"""Sandwich covariances against their definitions in R's sandwich package, and against statsmodels."""

import logitfast as lf
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from conftest import assert_equal_fits, make_table
from definitions import OPTIONS, Glm, prepared, with_separated_level
from numpy.testing import assert_allclose
from scipy import sparse, stats

KINDS = ["HC0", "HC1", "HC2", "HC3", "site"]
CASES = {
    **OPTIONS,
    "firth": {"firth": True},
    "sampled": {"sampling_weights": "u"},
    "sampled frequencies": {"sampling_weights": "u", "freq_weights": "w", "trials": "m"},
}


def asking(kind):
    return {"cluster": kind} if kind == "site" else {"cov_type": kind}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("options", CASES.values(), ids=CASES)
def test_sandwich_follows_its_definition(table, options, kind):
    table = prepared(table, options)
    fit, want = lf.fit("y ~ z + x * g", table, **options, **asking(kind)), Glm("z + x * g", table, **options)
    assert_allclose(fit.params, want.params, rtol=1e-7)
    assert_allclose(fit.cov_params(), want.covariance(kind), rtol=1e-6, atol=1e-11)


@pytest.mark.parametrize("kind", ["HC0", "HC3", "site"])
def test_many_uncentred_columns_cost_a_sandwich_no_digits(kind):
    """Without an intercept the numbers cannot be centred, but the model is the same."""
    rng, data = np.random.default_rng(0), make_table(3000)[["y", "g", "site"]]
    data = data.join(pd.DataFrame(rng.normal(1000, 1, (3000, 130))).add_prefix("x"))
    terms = " + ".join(data.columns[3:])
    want, got = (lf.fit(f"y ~ {terms} + g{end}", data, **asking(kind)) for end in ("", " - 1"))
    assert_allclose(got.predict_interval(data), want.predict_interval(data), rtol=1e-6)
    assert_allclose(got.marginal_effects(data).std_err, want.marginal_effects(data).std_err, rtol=1e-6)
    assert_allclose(got.contrast({"g[b]": 1, "g[a]": -1}).std_err, want.bse["g[T.b]"], rtol=1e-6)


def test_clustered_errors_equal_statsmodels(table):
    model = smf.glm("y ~ g + x", table, family=sm.families.Binomial())
    want = model.fit(cov_type="cluster", cov_kwds={"groups": table.site}, tol=1e-13)
    assert_allclose(lf.fit("y ~ g + x", table, cluster="site").bse, want.bse, rtol=1e-7)


@pytest.mark.parametrize("kind", ["HC3", "site"])
@pytest.mark.parametrize("rows", [25_000, 110_000])
def test_sandwich_of_many_rows(rows, kind):
    table = make_table(rows)
    want = np.sqrt(np.diag(Glm("x + z + g", table).covariance(kind)))
    assert_allclose(lf.fit("y ~ x + z + g", table, **asking(kind)).bse, want, rtol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_separated_term_has_no_p_value_and_the_rest_are_limits(table, kind):
    table = with_separated_level(table)
    with pytest.warns(lf.SeparationWarning):
        fit = lf.fit("y ~ x + g", table, **asking(kind))
    assert fit.coef_table().loc["g[T.c]"].drop("coef").isna().all()
    assert np.isnan(fit.wald_tests().p_value["g"])
    kept = table[table.g != "c"].reset_index()
    n, m = len(table), len(kept)
    counted = {"HC1": n / (n - 4) * (m - 3) / m, "site": (n - 1) / (n - 4) * (m - 3) / (m - 1)}.get(kind, 1)
    assert_allclose(fit.bse[:3] ** 2, counted * np.diag(Glm("x + g", kept).covariance(kind)), rtol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_aliased_and_dropped_rows_leave_the_sandwich_of_the_rest(table, kind):
    table = table.assign(twice=2 * table.x, x=table.x.mask(table.index % 9 == 0))
    with pytest.warns(lf.AliasWarning):
        fit = lf.fit("y ~ 0 + x + twice + g", table, where="z > 40", **asking(kind))
    want = Glm("0 + x + g", table.dropna().query("z > 40").reset_index())
    assert_allclose(fit.bse.drop("twice") ** 2, np.diag(want.covariance(kind)), rtol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_ill_conditioned_columns_keep_their_errors(table, kind):
    table = table.assign(t=table.z.round() - 50, year=table.z.round() + 1950, epoch=1.7e9 + table.site * 60.0)
    raw = lf.fit("y ~ year + I(year**2) + I(year**3) + epoch * g", table, **asking(kind))
    want = np.sqrt(np.diag(Glm("t + I(t**2) + I(t**3) + site * g", table).covariance(kind)))
    assert_allclose(raw.bse.iloc[[3, -2, -1]], want[[3, -2, -1]] / [1, 60, 60], rtol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_arrays_give_the_same_sandwich(table, form, kind):
    options = {"cluster": table.site.to_numpy()} if kind == "site" else {"cov_type": kind}
    fit = lf.fit_arrays(form(table[["x", "z"]].to_numpy()), table.y, **options)
    assert_allclose(fit.cov_params(), Glm("x + z", table).covariance(kind), rtol=1e-6)


@pytest.mark.parametrize("label", [lambda ids: ids + 2**62, lambda ids: "site " + ids.astype(str), lambda ids: ids / 7])
def test_streamed_clusters_are_summed_in_several_key_ranges(label):
    table = make_table(40_000)
    table["site"] = np.random.default_rng(2).integers(0, 9_000, len(table))
    stream = pa.table(table.assign(site=label(table.site))).to_reader(3_000)
    fit = lf.fit("y ~ x + g", stream, cluster="site", memory_limit="8MB")
    assert (fit.trace.kind == "sandwich").sum() > 1
    assert_allclose(fit.cov_params(), Glm("x + g", table).covariance("site"), rtol=1e-6, atol=1e-11)


@pytest.mark.parametrize("limit", [None, "16MB"])
def test_clustered_bits_do_not_depend_on_threads(limit):
    table = make_table(120_000).assign(site=lambda rows: rows.index % 30_011)
    one, many = (lf.fit("y ~ x + g", table, cluster="site", threads=n, memory_limit=limit) for n in (1, 5))
    assert one.cov_params().equals(many.cov_params())


def test_sampling_weights_imply_hc1_and_have_no_scale(table):
    fit = lf.fit("y ~ x + g", table, sampling_weights="u")
    assert_equal_fits(lf.fit("y ~ x + g", table, sampling_weights="u * 1e9", cov_type="HC1"), fit)
    assert np.isnan([fit.aic, fit.bic]).all()


@pytest.mark.parametrize("terms", ["x + g", "0 + x + z"])
@pytest.mark.parametrize(("options", "kind"), [({"cluster": "site"}, "site"), ({"sampling_weights": "u"}, "HC1")])
def test_omnibus_is_a_wald_test_where_likelihood_ratios_fail(table, terms, options, kind):
    fit, want = lf.fit(f"y ~ {terms}", table, **options), Glm(terms, table, **options)
    tested = slice(0 if terms.startswith("0") else 1, None)
    chi2 = want.params[tested] @ np.linalg.solve(want.covariance(kind)[tested, tested], want.params[tested])
    df = len(want.params[tested])
    p_value = stats.f.sf(chi2 / df, df, table.site.nunique() - 1) if kind == "site" else stats.chi2.sf(chi2, df)
    assert_allclose([fit.llr, fit.llr_pvalue], [chi2, p_value], rtol=1e-6)
    assert fit.deviance_table().p_value.isna().all()
    assert "Wald" in str(fit)
    for refused in (fit.lr_tests, fit.profile_conf_int, fit.hosmer_lemeshow, lambda _: fit.lr_test(fit)):
        with pytest.raises(lf.DataError, match=next(iter(options))):
            refused(table)


def test_sandwich_without_enough_units_is_refused(table):
    with pytest.raises(lf.DataError, match="cluster"):
        lf.fit("y ~ x", table.assign(site=1), cluster="site")
    with pytest.raises(lf.DataError, match="degrees of freedom"):
        lf.fit("y ~ x", {"y": [3, 5], "x": [0, 1], "m": [9, 9]}, trials="m", cov_type="HC0")


def test_wald_test_on_as_many_degrees_as_clusters_is_refused(table):
    fit = lf.fit("y ~ x + g", table, cluster="h")
    assert np.isnan([fit.llr, fit.llr_pvalue]).all()
    with pytest.raises(lf.DataError, match=r"'g'.*2 clusters"):
        fit.wald_tests()


def test_cluster_ids_that_floats_cannot_tell_apart_are_refused(table):
    import decimal

    ids = table.assign(long=[decimal.Decimal(10**17 + site) for site in table.site])
    with pytest.raises(lf.DataError, match="int64 or to text"):
        lf.fit("y ~ x", ids, cluster="long")
    with pytest.raises(lf.DataError, match="int64 or to text"):
        lf.fit("y ~ C(long)", ids)
    with pytest.raises(lf.DataError, match="not a finite number"):
        lf.fit("y ~ x", table, cluster="log(site - 3)")
    with pytest.raises(lf.DataError, match="infinite level"):
        lf.fit("y ~ level", table.assign(level=table.w.replace(3, np.inf).astype("category")))


@pytest.mark.parametrize("memory_limit", [None, "2MB"])
def test_clusters_do_not_depend_on_how_their_ids_are_written(memory_limit):
    table = make_table(60_000).assign(id=np.random.default_rng(0).integers(9000, size=60_000))
    want = lf.fit("y ~ x + z", table.assign(id=table.id + 0.5), cluster="id")
    for ids in [table.id, table.id - 4000, table.id * 40, table.id * 2**40, table.id.astype(str)]:
        fit = lf.fit("y ~ x + z", table.assign(id=ids), cluster="id", memory_limit=memory_limit)
        assert_allclose(fit.bse, want.bse, rtol=1e-12)


@pytest.mark.parametrize("seed", range(25, 65))
def test_a_sandwich_on_a_rare_dummy_has_six_digits(seed):
    """A 2 x 2 table has closed forms, and there the sandwich is the plain covariance."""
    rng = np.random.default_rng(seed)
    x = rng.random(250_000) < 0.002
    y = rng.random(len(x)) < stats.logistic.cdf(x * rng.normal() - rng.choice([1, 3]))
    inverses = 1 / np.bincount(2 * x + y)
    fit = lf.fit_arrays(x[:, None], y, cov_type="HC0")
    assert_allclose(fit.bse, np.sqrt([inverses[:2].sum(), inverses.sum()]), rtol=1e-6)


@pytest.mark.parametrize("scale", [1e-200, 1e170])
@pytest.mark.parametrize("options", [{}, {"cov_type": "HC3"}, {"cluster": "g"}])
def test_sampling_weights_of_any_size_give_the_same_errors(table, scale, options):
    table = table.assign(scaled=table.w * scale)
    fit, want = (lf.fit("y ~ x + z", table, sampling_weights=name, **options) for name in ("scaled", "w"))
    assert_allclose([fit.params, fit.bse], [want.params, want.bse], rtol=1e-9)
