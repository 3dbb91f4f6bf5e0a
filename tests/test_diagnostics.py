"""Influence, intervals of predictions and variance inflation, against statsmodels and their definitions in R."""

import logitfast as lf
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from conftest import make_table
from definitions import OPTIONS, Glm, prepared, with_separated_level
from numpy.testing import assert_allclose
from scipy import sparse, special, stats

CASES = {**OPTIONS, "firth": {"firth": True}, "sampled": {"sampling_weights": "u"}}


def influence_of(want):
    """As R's residuals, hatvalues and cooks.distance."""
    y, m, p, h = want.y, want.m, want.p, want.leverage
    pearson = (y - m * p) * np.sqrt(want.weights / (m * p * (1 - p)))
    deviance = 2 * want.weights * (special.rel_entr(y, m * p) + special.rel_entr(m - y, m - m * p))
    return np.c_[pearson, np.sign(pearson) * np.sqrt(deviance), h, (pearson / (1 - h)) ** 2 * h / len(want.params)]


def inflation_of(want, terms):
    """Fox and Monette's generalised factor, as R's car::vif."""
    covariance = want.inverse[1:, 1:]
    for term in terms:
        in_term = np.isin(np.arange(1, len(want.params)), want.positions(term))
        yield (
            np.linalg.det(covariance[in_term][:, in_term])
            * np.linalg.det(covariance[~in_term][:, ~in_term])
            / np.linalg.det(covariance)
        )


@pytest.mark.parametrize("options", CASES.values(), ids=CASES)
def test_rowwise_figures_follow_their_definitions(table, options):
    table = prepared(table, options)
    fit, want = lf.fit("y ~ z + x * g", table, **options), Glm("z + x * g", table, **options)
    copies = table.w if "freq_weights" in options else 1
    assert_allclose(np.repeat(fit.influence(table).to_numpy(), copies, axis=0), influence_of(want), rtol=1e-6)
    spread = stats.norm.isf(0.1) * np.sqrt((want.X @ want.covariance(fit.cov_type) * want.X).sum(1))
    limits = want.cdf((want.X @ want.params + want.offset)[:, None] + np.outer(spread, [0, -1, 1]))
    assert_allclose(np.repeat(fit.predict_interval(table, 0.2).to_numpy(), copies, axis=0), limits, rtol=1e-7)
    assert_allclose(fit.vif(), list(inflation_of(want, ["z", "x", "g", "x:g"])), rtol=1e-7)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_rowwise_figures_of_arrays_equal_statsmodels(table, form):
    want = smf.glm("y ~ x + z", table, family=sm.families.Binomial()).fit(tol=1e-13)
    X, influence = form(table[["x", "z"]].to_numpy()), want.get_influence()
    fit = lf.fit_arrays(X, table.y)
    columns = want.resid_pearson, want.resid_deviance, influence.hat_matrix_diag, influence.cooks_distance[0]
    assert_allclose(fit.influence((X, table.y)), np.column_stack(columns), rtol=1e-6)
    assert_allclose(fit.predict_interval(X), want.get_prediction().summary_frame().drop(columns="mean_se"), rtol=1e-6)


@pytest.mark.parametrize("streamed", [False, True])
def test_unused_rows_keep_their_places(streamed):
    table = make_table(30_000).assign(x=lambda rows: rows.x.mask(rows.index % 7 == 0))
    fit = lf.fit("y ~ x + g", table, where="z > 40", memory_limit="4MB")
    got = fit.influence(pa.table(table).to_reader(999) if streamed else table)
    used = table.x.notna() & (table.z > 40)
    assert got[~used].isna().all(axis=None)
    assert_allclose(got[used], influence_of(Glm("x + g", table[used])), rtol=1e-6)
    assert fit.predict_interval(table).lower.isna().equals(table.x.isna())


def test_influence_of_files_keeps_the_rows_that_where_skips(table, tmp_path):
    table = table.sort_values("h", ignore_index=True)
    pq.write_to_dataset(pa.table(table), tmp_path, partition_cols=["h"])
    fit = lf.fit("y ~ x", tmp_path, where="h == 'q'")
    assert_allclose(fit.influence(tmp_path), fit.influence(table))


def test_separated_rows_are_fitted_exactly_and_have_no_interval(table):
    table = with_separated_level(table)
    with pytest.warns(lf.SeparationWarning):
        fit = lf.fit("y ~ x + g", table)
    got, apart = fit.influence(table), table.g == "c"
    assert_allclose(got[~apart], influence_of(Glm("x + g", table[~apart])) * [1, 1, 1, 3 / 4], rtol=1e-6)
    assert_allclose(got[apart], [[0, 0, np.nan, np.nan]] * apart.sum())
    assert_allclose(fit.predict_interval(table)[apart], [[0, np.nan, np.nan]] * apart.sum())


def test_row_of_full_leverage_has_no_cooks_distance():
    counts = {"y": [3, 5], "x": [0, 1], "m": [9, 9]}
    assert_allclose(lf.fit("y ~ x", counts, trials="m").influence(counts), [[0, 0, 1, np.nan]] * 2, atol=1e-7)


def test_rowwise_figures_of_a_raw_cubic_in_year(table):
    table = table.assign(t=table.site - 12.0, year=table.site + 1995.0)
    fit, want = lf.fit("y ~ x + year + I(year**2) + I(year**3)", table), Glm("x + t + I(t**2) + I(t**3)", table)
    assert_allclose(fit.influence(table), influence_of(want), rtol=1e-6)
    assert fit.vif()["x"] == pytest.approx(next(inflation_of(want, ["x"])), rel=1e-6)


def test_inflation_in_an_interaction_with_epoch_seconds(table):
    got = lf.fit("y ~ x + t * h", table.assign(t=1.7e9 + 86_400 * table.site)).vif()
    assert got["x"] == pytest.approx(next(inflation_of(Glm("x + site * h", table), ["x"])), rel=1e-6)
    assert (got[["h", "t:h"]] > 1e6).all()


def test_aliased_term_has_no_inflation(table):
    with pytest.warns(lf.AliasWarning):
        got = lf.fit("y ~ x + I(2 * x) + g", table).vif()
    x, g = inflation_of(Glm("x + g", table), ["x", "g"])
    assert_allclose(got, [x, np.nan, g])
    assert lf.fit("y ~ 1", table).vif().empty
