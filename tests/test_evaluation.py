"""Which rows a model is judged on, and the scores of `evaluate` against scipy and statsmodels."""

import logitfast as lf
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import statsmodels.api as sm
from conftest import make_table
from numpy.testing import assert_allclose
from scipy import stats

METHODS = {
    "auc": lambda fit, data, **rows: fit.auc(data, **rows),
    "classification": lambda fit, data, **rows: fit.classification(data, **rows),
    "roc": lambda fit, data, **rows: fit.roc(data, **rows),
    "calibration": lambda fit, data, **rows: fit.calibration(data, **rows),
    "hosmer_lemeshow": lambda fit, data, **rows: fit.hosmer_lemeshow(data, **rows),
    "influence": lambda fit, data, **rows: fit.influence(data, **rows),
    "evaluate": lambda fit, data, **rows: fit.evaluate(data, **rows),
    "adjusted": lambda fit, data, **rows: fit.adjusted(data, **rows),
    "compare": lambda fit, data, **rows: fit.compare(data, "g", **rows),
    "marginal_effects": lambda fit, data, **rows: fit.marginal_effects(data, **rows),
}


def counts(result):
    said = getattr(result, "attrs", None) or vars(result)
    return said["n_rows"], said["n_unseen"]


@pytest.mark.parametrize("form", [lambda table: table, lambda table: pa.table(table).to_reader(90)])
@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
def test_the_rows_that_are_used(table, method, form):
    fit = lf.fit("y ~ x + g", table, where="site < 15")
    fitted, held_out, mixed = table.query("site < 15"), table.query("site >= 15"), table.query("site >= 10")
    for data, rows, want in [
        (table, {}, fitted),
        (held_out, {}, held_out),
        (fitted[:100], {}, fitted[:100]),
        (mixed.drop(columns="site"), {}, mixed),
        (mixed, {"where": True}, mixed),
        (table, {"where": "site >= 15"}, held_out),
    ]:
        assert counts(method(fit, form(data), **rows)) == (len(want), 0)
    with pytest.raises(lf.DataError, match="where=True"):
        method(fit, form(mixed))


@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
def test_unseen_levels_are_dropped_and_counted(table, method):
    fit = lf.fit("y ~ x + g", table)
    new = make_table(300, seed=1)
    new.loc[:6, "g"] = "d"
    with pytest.raises(lf.DataError, match="never saw"):
        method(fit, new)
    got, want = method(fit, new, unseen="drop"), method(fit, new[7:])
    assert counts(got) == (293, 7)
    if isinstance(got, pd.DataFrame | pd.Series):
        assert "7 with unseen levels" in repr(got)
        assert_allclose(got.dropna(), want)


def test_partitions_that_the_fit_skipped_are_not_lost(table, tmp_path):
    table.to_parquet(tmp_path / "fitted", partition_cols=["w"])
    make_table(400, seed=1).to_parquet(tmp_path / "new", partition_cols=["w"])
    fit = lf.fit("y ~ x", tmp_path / "fitted", where="w < 3")
    assert fit.auc(tmp_path / "fitted").n_rows == fit.nobs
    assert fit.auc(tmp_path / "new", where=True).n_rows == 400
    with pytest.raises(lf.DataError, match="where=True"):
        fit.auc(tmp_path / "new")


def test_a_missing_response_or_cluster_matters_only_among_the_rows_of_the_fit(table):
    table = table.assign(y=table.y.mask(table.index < 20), site=table.site.mask(table.index >= 490))
    fit = lf.fit("y ~ x", table, cluster="site")
    assert (fit.adjusted(table).attrs["n_rows"], fit.auc(table).n_rows) == (470, 470)
    assert (fit.adjusted(table[:-1].assign(x=0.0)).attrs["n_rows"], fit.auc(table[30:]).n_rows) == (499, 470)


def test_where_after_arrays(table):
    X = table[["x", "z"]]
    fit = lf.fit_arrays(X, table.y)
    want = fit.auc((X[X.z > 50], table.y[X.z > 50]))
    assert fit.auc((X, table.y), where="z > 50") == fit.auc((X, table.y), where=X.z > 50) == want


def test_plots_and_the_report_say_how_many_rows_they_used(table, tmp_path):
    from matplotlib.figure import Figure

    fit = lf.fit("y ~ x + g", table.query("g != 'c'"))
    rows = {"where": "site < 15", "unseen": "drop"}
    said = f"{((table.site < 15) & (table.g != 'c')).sum()} rows used"
    for plot, arguments in [(lf.plot.roc, ()), (lf.plot.calibration, ()), (lf.plot.curve, ("x",))]:
        assert said in plot(fit, table, *arguments, Figure().add_subplot(), **rows).texts[-1].get_text()
    fit.report(table, tmp_path / "report.html", **rows)
    assert said in (tmp_path / "report.html").read_text()


def test_hosmer_lemeshow_spends_degrees_of_freedom_only_on_the_fitted_rows(table):
    fit = lf.fit("y ~ x + z", table)
    assert (fit.hosmer_lemeshow(table[::-1]).df, fit.hosmer_lemeshow(make_table(500, seed=1)).df) == (8, 10)


@pytest.mark.parametrize(
    ("formula", "rows", "options"),
    [
        ("y ~ x + g", 700, {}),
        ("y ~ g + h", 40_000, {}),
        ("y ~ x + g", 40_000, {"link": "probit", "memory_limit": "1MB"}),
        ("y ~ x + g", 700, {"freq_weights": "w"}),
    ],
)
def test_evaluate_equals_the_definitions(table, formula, rows, options):
    fit = lf.fit(formula, table, **options)
    new = make_table(rows, seed=2).assign(x=lambda rows: 2 * rows.x + 1)
    got = fit.evaluate(pa.table(new).to_reader(9_000))
    new = new.loc[new.index.repeat(new.w if "freq_weights" in options else 1)]
    y, p = new.y.to_numpy(), fit.predict(new)
    z, binomial = lf.logit(p), sm.families.Binomial()
    want = [
        len(y),
        -np.log(np.where(y, p, 1 - p)).mean(),
        ((y - p) ** 2).mean(),
        stats.mannwhitneyu(p[y == 1], p[y == 0]).statistic / y.sum() / (1 - y).sum(),
        stats.ks_2samp(p[y == 1], p[y == 0], method="asymp").statistic,
        sm.GLM(y, np.ones(len(y)), binomial, offset=z).fit(tol=1e-12).params[0],
        sm.GLM(y, sm.add_constant(z), binomial).fit(tol=1e-12).params[1],
    ]
    assert_allclose(got, want, rtol=1e-8)


def test_scores_that_the_rows_do_not_define_are_nan(table):
    one_outcome = lf.fit("y ~ x", table).evaluate(table, where="y == 1")
    assert list(one_outcome.dropna().index) == ["n", "log_loss", "brier"]
    constant = lf.fit("y ~ 1", table).evaluate(table)
    assert list(constant.index[constant.isna()]) == ["calibration_slope"]


def test_classification_shows_itself(table):
    result = lf.fit("y ~ x", table).classification(table)
    assert repr(result) == str(result)
    assert "500 rows used" in result._repr_html_()
