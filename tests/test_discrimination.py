"""AUC, ROC and classification against scikit-learn; calibration against groups cut at R's default quantiles."""

import logitfast as lf
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from conftest import make_table
from definitions import OPTIONS, one_row_per_trial, prepared, repeated, with_separated_level
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn import metrics

FORMULAS = ["y ~ x + z + g", "y ~ g * h + w", "y ~ I(x * (u > 2)) + h"]
"""Without ties, with few values, and with two heavy ties among distinct values."""


def written_out(table, options):
    table = repeated(table) if "freq_weights" in options else table
    return one_row_per_trial(table) if "trials" in options else table


def binned(y, p, groups=10):
    """A quantile lies from the row at the floor of its place up to the next, so that row closes the group."""
    edges = np.unique(np.sort(p)[np.arange(1, groups) * (len(p) - 1) // groups])
    rows = pd.DataFrame({"n": 1, "events": np.asarray(y), "expected": p})
    return rows.groupby(np.searchsorted(edges, p)).sum()


def assert_diagnostics(fit, data, y, p):
    assert fit.auc(data()) == pytest.approx(metrics.roc_auc_score(y, p), rel=1e-12)
    assert_allclose(fit.calibration(data())[["n", "events", "expected"]], binned(y, p), rtol=1e-10)
    assert_allclose(fit.classification(data(), 0.45).table, metrics.confusion_matrix(y, p >= 0.45))
    curve, (fpr, tpr, thresholds) = fit.roc(data()), metrics.roc_curve(y, p, drop_intermediate=False)
    assert min(len(fpr), 10) <= len(curve) <= 1000
    places = np.searchsorted(-thresholds, -curve.threshold * (1 - 1e-13), side="right") - 1
    assert_allclose(curve[["fpr", "tpr"]], np.c_[fpr, tpr][places], rtol=1e-12)
    assert places[[0, -1]].tolist() == [0, len(fpr) - 1]
    assert len(curve) == len(fpr) or len(fpr) > 999


@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)
def test_diagnostics_are_those_of_the_trials_written_out(table, options, formula):
    table = prepared(table, options)
    fit, rows = lf.fit(formula, table, **options), written_out(table, options)
    assert_diagnostics(fit, lambda: table, rows.y, fit.predict(rows))


@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize("limit", [None, "4MB"])
def test_diagnostics_of_many_rows_are_exact(formula, limit):
    table = make_table(120_001)
    fit, arrow = lf.fit(formula, table, memory_limit=limit), pa.table(table)
    assert_diagnostics(fit, lambda: arrow.to_reader(7_001) if limit else table, table.y, fit.predict(table))


def test_diagnostics_leave_out_what_the_fit_would(table):
    table = with_separated_level(table).assign(x=table.x.mask(table.index % 7 == 0))
    with pytest.warns(lf.SeparationWarning):
        fit = lf.fit("y ~ x + g", table, where="z > 40")
    rows = table.dropna().query("z > 40")
    assert_diagnostics(fit, lambda: table, rows.y, fit.predict(rows))


def test_diagnostics_of_new_sparse_rows(table):
    fit, new = lf.fit_arrays(sparse.csr_array(table[["x", "u"]]), table.y), make_table(300, seed=5)
    X = sparse.csr_array(new[["x", "u"]])
    assert_diagnostics(fit, lambda: (X, new.y), new.y, fit.predict(X))


def test_roc_of_frequencies_equals_that_of_repeated_rows():
    table = make_table(3_000)
    rows = repeated(table)
    assert_allclose(lf.fit("y ~ x", table, freq_weights="w").roc(table), lf.fit("y ~ x", rows).roc(rows), rtol=1e-9)


def test_sampling_weights_weigh_the_rows(table):
    fit = lf.fit("y ~ x + g", table, sampling_weights="u")
    p, classes = fit.predict(table), fit.classification(table)
    assert fit.auc(table) == pytest.approx(metrics.roc_auc_score(table.y, p, sample_weight=table.u))
    assert classes.accuracy == pytest.approx(metrics.accuracy_score(table.y, p >= 0.5, sample_weight=table.u))
    assert_allclose(fit.calibration(table, 4).n, len(table) / 4, atol=table.u.max() / table.u.mean())


@pytest.mark.parametrize("rows", [91, 171, 500])
def test_hosmer_lemeshow_follows_its_definition(rows):
    table = make_table(rows)
    fit = lf.fit("y ~ x + z", table)
    n, events, expected = binned(table.y, fit.predict(table)).to_numpy().T
    want = stats.chisquare(np.r_[events, n - events], np.r_[expected, n - expected]).statistic
    assert_allclose(fit.hosmer_lemeshow(table), [want, 8, stats.chi2.sf(want, 8)], rtol=1e-9)


def test_classification_rates(table):
    fit = lf.fit("y ~ x", table.assign(y=np.where(table.y, "yes", "no")))
    got, guess = fit.classification(table.assign(y=np.where(table.y, "yes", "no"))), fit.predict(table) >= 0.5
    assert list(got.table.index) == list(got.table.columns) == ["no", "yes"]
    assert_allclose([got.specificity, got.sensitivity], metrics.recall_score(table.y, guess, average=None))
    assert got.baseline_accuracy == pytest.approx(table.y.value_counts(normalize=True).max())


def test_constant_prediction_ranks_nothing(table):
    fit = lf.fit("y ~ 1", table)
    assert fit.auc(table) == 0.5
    assert list(fit.calibration(table).n) == [500]
    assert np.isnan(fit.hosmer_lemeshow(table)["p_value"])


def test_bad_requests_are_refused(table):
    fit = lf.fit("y ~ x", table)
    for method in fit.auc, fit.roc:
        with pytest.raises(lf.DataError, match="one outcome"):
            method(table[table.y == 1])
    for bad in 50, np.nan, "half", None:
        with pytest.raises(lf.DataError, match="cutoff"):
            fit.classification(table, bad)
    for bad in 1, 2.5, 10**9:
        with pytest.raises(lf.DataError, match="groups"):
            fit.calibration(table, bad)


@pytest.mark.parametrize("groups", [2, 10, 50])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("order", ["random", "sorted", "in runs"])
def test_quantile_groups_are_exact_however_the_sample_misleads(order, weighted, groups):
    table = make_table(200_000)
    if order == "sorted":
        table = table.sort_values("x")
    elif order == "in runs":
        table = table.assign(x=np.repeat(table.x[:100].to_numpy(), 2_000) + 0.01 * table.x)
    table = table.assign(w=np.where(table.index % 5_000 == 0, 900, table.w))
    fit = lf.fit("y ~ x", table, freq_weights="w" if weighted else None)
    rows = repeated(table) if weighted else table
    want = binned(rows.y, fit.predict(rows), groups)
    assert_allclose(fit.calibration(table, groups)[["n", "events", "expected"]], want, rtol=1e-10)


@pytest.mark.parametrize("rows", [400, 70_001])
@pytest.mark.parametrize("limit", [None, "1MB"])
def test_certain_rows_keep_a_group_of_their_own_at_either_end(rows, limit):
    table = make_table(rows).assign(y=lambda rows: rows.y.mask(rows.g == "c", 1))
    for event, end in (1, -1), (0, 0):
        with pytest.warns(lf.SeparationWarning):
            groups = lf.fit("y ~ x + g", table, event=event, memory_limit=limit).calibration(table)
        assert groups[["n", "predicted"]].iloc[end].tolist() == [(table.g == "c").sum(), event]


def test_a_row_that_weighs_less_than_one_falls_on_its_side_of_the_quantile():
    rows = {"x": np.arange(8.0), "y": [0, 1, 0, 0, 1, 0, 1, 1], "w": [2, 2, 1, 0.2, 0.2, 0.2, 2, 2.4]}
    # The fifth and the sixth of ten repeats are at x = 2 and x = 5, so the median is 3.5.
    assert_allclose(lf.fit("y ~ x", rows, freq_weights="w").calibration(rows, 2).n, [5.2, 4.8])
