"""Clustered errors against the textbook formula, and the t and F references that go with them."""

import itertools
import json
import pickle

import logitfast as lf
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from logitfast import _core
from logitfast.cli import main
from numpy.testing import assert_allclose
from scipy import sparse, special, stats


def panel(rows=900, seed=0, levels=3, firms=40):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "x": rng.normal(size=rows),
            "z": 50 + 10 * rng.normal(size=rows),
            "g": rng.integers(0, levels, rows).astype(str),
            "firm": rng.integers(0, firms, rows),
            "year": rng.integers(2001, 2013, rows),
            "region": rng.choice(list("abcdefghi"), rows),
        }
    )
    shocks = rng.normal(size=firms)[table.firm] + rng.normal(size=12)[table.year - 2001]
    return table.assign(y=rng.binomial(1, special.expit(0.5 * table.x + 0.5 * shocks)))


def design(table):
    return np.c_[np.ones(len(table)), pd.get_dummies(table.g, drop_first=True), table.x, table.z].astype(float)


def textbook(X, table, params, ways):
    """Cameron, Gelbach and Miller's covariance, before any repair."""
    p = special.expit(X @ params)
    scores = pd.DataFrame(X * (table.y.to_numpy() - p)[:, None])
    filling = 0
    for size in range(1, len(ways) + 1):
        for subset in itertools.combinations(ways, size):
            sums = scores.groupby([table[name].to_numpy() for way in subset for name in way]).sum().to_numpy()
            filling = filling - (-1) ** size * sums.T @ sums
    bread = np.linalg.inv(X.T @ (X * (p * (1 - p))[:, None]))
    clusters = min(table.groupby(way).ngroups for way in ways)
    return bread @ filling @ bread * clusters / (clusters - 1) * (len(X) - 1) / (len(X) - X.shape[1])


def assert_textbook(fit, X, table, ways):
    values, vectors = np.linalg.eigh(textbook(X, table, fit.params.to_numpy(), ways))
    want = vectors * np.maximum(values, 0) @ vectors.T
    scales = np.sqrt(np.outer(np.diag(want), np.diag(want)))
    assert_allclose(fit.cov_params() / scales, want / scales, atol=1e-5)


@pytest.mark.parametrize(
    ("cluster", "ways"),
    [
        ("firm + year", [["firm"], ["year"]]),
        (["firm", "year"], [["firm"], ["year"]]),
        ("firm:year", [["firm", "year"]]),
        (("firm", "year:region"), [["firm"], ["year", "region"]]),
        ("firm + year + region", [["firm"], ["year"], ["region"]]),
        ("firm + firm", [["firm"]]),
        ("I(firm + year)", [["total"]]),
    ],
)
def test_ways_of_clustering(cluster, ways):
    table = panel().eval("total = firm + year")
    fit = lf.fit("y ~ g + x + z", table, cluster=cluster)
    assert_textbook(fit, design(table), table, ways)
    assert pickle.loads(pickle.dumps(fit)).summary() == fit.summary()


@pytest.mark.parametrize("cluster", ["firm * year", "firm - year", "(firm + year)", "firm +", [], ["firm", 3]])
def test_other_operators_are_refused(cluster):
    with pytest.raises(lf.LogitfastError, match="cluster"):
        lf.fit("y ~ x", panel(), cluster=cluster)


@pytest.mark.parametrize("form", [lambda ids: ids, np.asarray, lambda ids: [ids.firm, ids.year]])
def test_arrays_cluster_in_two_ways(form):
    table = panel()
    X = design(table)[:, 1:]
    fit = lf.fit_arrays(X, table.y, cluster=form(table[["firm", "year"]]))
    assert_textbook(fit, design(table), table, [["firm"], ["year"]])
    assert pickle.loads(pickle.dumps(fit)).coef_table().equals(fit.coef_table())
    assert fit.auc((X, table.y, {"cluster": form(table[["firm", "year"]])})) == fit.auc((X, table.y))


def test_negative_eigenvalues_are_set_to_zero():
    table = panel(levels=25)
    fit = lf.fit("y ~ g + x + z", table, cluster="year + region")
    assert np.linalg.eigvalsh(textbook(design(table), table, fit.params, [["year"], ["region"]])).min() < -1e-3
    assert_textbook(fit, design(table), table, [["year"], ["region"]])
    assert "12 clusters of year and 9 clusters of region; negative eigenvalues set to zero" in fit.summary()


@pytest.mark.parametrize("levels", [25, 150])
@pytest.mark.parametrize("unit", [1e7, 1e18])
def test_the_repair_keeps_the_digits_of_a_column_in_huge_units(levels, unit):
    """As the unit grows, the other coefficients are repaired alone, and the small variance has a closed form."""
    table = panel(15_000, levels=levels)
    fit = lf.fit("y ~ g + x + z", table.assign(z=table.z * unit), cluster="firm + year")
    params = np.r_[fit.params.iloc[:-1], fit.params.z * unit]
    covariance = textbook(design(table), table, params, [["firm"], ["year"]])
    values, vectors = np.linalg.eigh(covariance[:-1, :-1])
    assert values.min() < 0
    shares = (vectors.T @ covariance[:-1, -1]) ** 2 / values
    variance = shares[values > 0].sum() + max(covariance[-1, -1] - shares.sum(), 0)
    assert_allclose(fit.bse.z * unit, np.sqrt(variance), rtol=1e-5)
    assert_allclose(fit.bse.iloc[:-1] ** 2, vectors**2 @ np.maximum(values, 0), rtol=1e-5)


def test_the_repair_keeps_the_digits_of_predictions_far_from_the_origin():
    """As the origin of z recedes, the limits converge."""
    table = panel(levels=25)
    limits = []
    for origin in (1e6, 1e9):
        shifted = table.assign(z=table.z + origin)
        fit = lf.fit("y ~ g + x + z", shifted, cluster="year + region")
        limits.append(fit.predict_interval(shifted))
    assert_allclose(*limits, rtol=1e-3)


@pytest.mark.parametrize("firms", [30, 600, 20_000])
@pytest.mark.parametrize("limit", [None, "12MB"])
def test_many_levels(firms, limit):
    table = panel(30_000, levels=120, firms=firms)
    table["z"] = table.x + 1e-4 * table.z  # nearly dependent, so that the basis replaces it
    data = (lambda: pa.table(table).to_reader(7_000)) if limit else (lambda: table)
    one, many = (lf.fit("y ~ g + x + z", data(), cluster="firm", threads=n, memory_limit=limit) for n in (1, 5))
    assert one.cov_params().equals(many.cov_params())
    assert_allclose(one.bse**2, np.diag(textbook(design(table), table, one.params, [["firm"]])), rtol=1e-4)


def test_sparse_matrix():
    table = panel(6_000, levels=60, firms=2_000)
    fit = lf.fit_arrays(sparse.csr_array(design(table)[:, 1:]), table.y, cluster=table.firm)
    assert_textbook(fit, design(table), table, [["firm"]])


def test_tests_and_limits_come_from_t_and_f():
    table = panel()
    fit = lf.fit("y ~ g + x", table, cluster=["firm", "region"])
    t = stats.t(8)
    assert_allclose(fit.pvalues, 2 * t.sf(abs(fit.tvalues)))
    assert_allclose(fit.conf_int(0.1).upper, fit.params + t.isf(0.05) * fit.bse)
    assert_allclose(fit.odds_ratios().lower, np.exp(fit.conf_int().lower))
    assert_allclose(fit.contrast({"x": 1})[["p_value", "lower"]], fit.coef_table().loc["x", ["p_value", "lower"]])
    tests = fit.wald_tests()
    assert_allclose(tests.p_value, stats.f.sf(tests.chi2 / tests.df, tests.df, 8))
    assert fit.llr_pvalue == pytest.approx(stats.f.sf(fit.llr / 3, 3, 8))
    effects = fit.marginal_effects(table)
    assert_allclose(effects.upper, effects.effect + t.isf(0.025) * effects.std_err)
    origin = fit.predict_interval({"g": ["0"], "x": [0.0]})
    assert_allclose(special.logit(origin[["lower", "upper"]]), fit.conf_int().iloc[:1])


def test_each_group_has_its_own_degrees_of_freedom():
    table = panel().query("g != '0' or year < 2006")
    fits = lf.fit_groups("y ~ x", table, by="g", cluster="firm + year")
    for key, rows in table.groupby("g"):
        want = lf.fit("y ~ x", rows, cluster="firm + year").coef_table()
        assert_allclose(fits.coef_table().loc[key], want, rtol=1e-5)


def test_command_line(tmp_path, capsys):
    table = panel()
    table.to_csv(tmp_path / "panel.csv", index=False)
    main(["fit", "y ~ x", str(tmp_path / "panel.csv"), "--cluster", "firm + year", "--format", "json"])
    got = [row["p_value"] for row in json.loads(capsys.readouterr().out)["coefficients"]]
    assert_allclose(got, lf.fit("y ~ x", table, cluster=["firm", "year"]).pvalues, rtol=1e-6)


@pytest.mark.parametrize("df", [1, 2, 7, 300, 100_000])
def test_distributions_equal_scipy(df):
    t = np.array([0, 1e-6, 0.3, 1.7, 1.8, 5, 30, np.inf, np.nan])
    assert_allclose(_core.student_two_sided(t, np.full(len(t), float(df))), 2 * stats.t.sf(t, df), rtol=1e-8)
    for alpha in 1e-12, 0.05, 0.9:
        assert _core.student_critical(alpha, df) == pytest.approx(stats.t.isf(alpha / 2, df), rel=1e-8)
    for tested, f in itertools.product([1, 4, 3_000], [0.2, 0.99, 1.05, 1.3]):
        assert _core.joint_tail(f * tested, tested, df) == pytest.approx(stats.f.sf(f, tested, df), rel=1e-8)


@pytest.mark.parametrize("options", [{}, {"firth": True}, {"link": "probit"}])
@pytest.mark.parametrize("terms", ["x + region", "x + z * region"])
def test_dummies_of_the_clusters_have_no_errors(terms, options):
    table = panel().eval("z = z - 50")
    with pytest.warns(lf.DataWarning, match="no clustered error"):
        fit = lf.fit(f"y ~ {terms}", table, cluster="region", **options)
    assert list(fit.bse.dropna().index) == list(fit.wald_tests().p_value.dropna().index) == ["x"]
    assert fit.cov_params().notna().sum().sum() == 1
    assert np.isnan([fit.llr, fit.contrast({"x": 1, "region[T.b]": 1}).std_err]).all()
    assert pickle.loads(pickle.dumps(fit)).bse.equals(fit.bse)
    assert list(fit.marginal_effects(table).std_err.filter(like="region").dropna()) == []
    assert fit.compare(table, "region").p_value.isna().all()
    assert fit.predict_interval(table).lower.isna().all()


def test_numbers_that_span_the_clusters_have_no_errors():
    table = panel().assign(site=lambda rows: rows.firm % 3)
    with pytest.warns(lf.DataWarning, match="no clustered error"):
        fit = lf.fit("y ~ x + site + I(site ** 2)", table, cluster="site")
    assert list(fit.bse.dropna().index) == ["x"]


def test_fewer_clusters_than_coefficients_keep_their_errors():
    table = panel(levels=12).assign(site=lambda rows: rows.firm % 4)
    assert_textbook(lf.fit("y ~ g + x + z", table, cluster="site"), design(table), table, [["site"]])


@pytest.mark.parametrize("rare", ["00", "9"])
def test_a_rare_level_within_one_cluster_keeps_its_error_with_a_warning(rare):
    table = panel()
    table.loc[table[table.firm == 5].groupby("y").head(3).index, "g"] = rare
    with pytest.warns(lf.DataWarning, match=rf"error of 'g\[T.{rare}\]' is too small"):
        fit = lf.fit("y ~ g + x + z", table, cluster="firm")
    assert_textbook(fit, design(table), table, [["firm"]])
    assert fit.predict_interval(table).notna().all(axis=None)
    assert fit.marginal_effects(table).notna().all(axis=None)


def test_a_few_treated_clusters_and_a_trait_of_the_clusters_keep_their_errors():
    table = panel().assign(g=lambda rows: rows.firm < 2, z=lambda rows: np.sqrt(rows.firm))
    assert_textbook(lf.fit("y ~ g + x + z", table, cluster="firm"), design(table), table, [["firm"]])


@pytest.mark.parametrize("term", ["I(firm == 5)", "I(firm != 5)", "treated"])
def test_a_single_treated_cluster_has_no_error(term):
    table = panel().assign(treated=lambda rows: (rows.firm == 5) * 1.0)
    with pytest.warns(lf.DataWarning, match="no clustered error"):
        fit = lf.fit(f"y ~ x + {term}", table, cluster="firm")
    assert np.isnan(fit.bse.iloc[2])
    assert fit.bse["x"] > 0


@pytest.mark.parametrize("limit", [None, "1MB"])
def test_two_ways_on_a_stream(limit):
    table = panel(40_000, firms=3_000)
    fit = lf.fit("y ~ g + x + z", pa.table(table).to_reader(3_000), cluster="firm + region", memory_limit=limit)
    assert_textbook(fit, design(table), table, [["firm"], ["region"]])


@pytest.mark.parametrize(("terms", "name"), [("x + treated", "treated[T.True]"), ("z * site + x", "z")])
def test_an_error_is_withheld_even_if_the_one_score_is_exactly_zero(terms, name):
    """That happens by chance in a few fits of a hundred."""
    for seed in range(450):
        rng = np.random.default_rng(seed)
        rows = pd.DataFrame({"z": rng.normal(size=400), "x": rng.normal(size=400)})
        rows["site"] = rng.choice(list("abcdef"), 400)
        rows["treated"] = rows.site == "c"
        rows["y"] = rng.logistic(size=400) < 0.5 * rows.x
        with pytest.warns(lf.DataWarning):
            fit = lf.fit(f"y ~ {terms}", rows, cluster="site")
        assert np.isnan(fit.bse[name]), seed
