"""Paths of penalties and their cross-validation, on every source."""

import pickle

import logitfast as lf
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import make_table
from logitfast.sources.files.parts import FilesReader
from optimality import LINKS, assert_optimal, assert_stationary, dummies, scales
from scipy import special
from sklearn import metrics

FORMULA = "y ~ x + z + u + g"


def assert_equal_paths(got, want):
    np.testing.assert_allclose(got.penalties, want.penalties, rtol=1e-10)
    np.testing.assert_allclose(got.params, want.params, rtol=1e-5, atol=1e-7)
    pd.testing.assert_frame_equal(got.cv_table(), want.cv_table(), rtol=1e-6)
    assert got.best.penalty == pytest.approx(want.best.penalty)


@pytest.mark.parametrize("link", LINKS)
def test_every_fit_is_optimal_and_the_first_is_the_last_with_nothing_selected(table, link):
    options = {"link": link, "l1_ratio": 0.7, "freq_weights": "w", "offset": "u", "unpenalized": ["z"]}
    path = lf.fit_path(FORMULA, table, folds=None, **options)
    np.testing.assert_allclose(path.penalties, path.penalties[0] * np.logspace(0, -4, 100))
    design = pd.concat([table[["x", "z", "u"]], dummies(table, "g")], axis=1)
    for fit, (penalty, params) in zip(path, path.params.iterrows(), strict=True):
        np.testing.assert_array_equal(fit.params, params)
        assert_optimal(fit.params, design, table, {**options, "penalty": penalty})
    assert list(path[0].selected.index) == ["z"]
    assert len(lf.fit(FORMULA, table, penalty=0.999 * path.penalties[0], **options).selected) > 1


def test_cross_validation_is_that_of_separate_fits(table):
    table["fold"] = (table.site % 3).map("abc".__getitem__)
    penalties = [0.003, 0.1, 0.02]
    path = lf.fit_path(FORMULA, table, penalties=penalties, folds="fold", l1_ratio=0.5, freq_weights="w")
    means = []
    for fold, rows in table.groupby("fold"):
        fits = [
            lf.fit(FORMULA, table[table.fold != fold], penalty=x, l1_ratio=0.5, freq_weights="w") for x in penalties
        ]
        means.append([2 * metrics.log_loss(rows.y, fit.predict(rows), sample_weight=rows.w) for fit in fits])
    weights = table.groupby("fold").w.sum()
    deviance = np.average(means, 0, weights)
    errors = np.sqrt(np.average((means - deviance) ** 2, 0, weights) / 2)
    nonzero = (path.params.iloc[:, 1:] != 0).sum(axis=1).to_numpy()
    want = pd.DataFrame({"penalty": penalties, "nonzero": nonzero, "deviance": deviance, "std_err": errors})
    pd.testing.assert_frame_equal(path.cv_table(), want, rtol=1e-7)
    best = deviance.argmin()
    assert path.best.penalty == penalties[best]
    assert path.one_se.penalty == want.penalty[deviance <= deviance[best] + errors[best]].max()


def test_arrays_take_an_array_of_folds_and_a_dot_leaves_the_column_out(table):
    table = table[["y", "x", "z"]].assign(fold=table.site % 4)
    path = lf.fit_path("y ~ .", table, folds="fold")
    assert list(path.params) == ["Intercept", "x", "z"]
    assert_equal_paths(lf.fit_path_arrays(table[["x", "z"]], table.y, folds=table.fold), path)
    assert path.best.predict(table[["x", "z"]]).shape == (len(table),)


def test_drawn_folds_depend_on_the_seed_and_not_on_threads():
    table = make_table(10_000)
    first, again, other = (
        lf.fit_path(FORMULA, table, folds=3, penalties=[0.03, 0.001], **settings)
        for settings in ({"threads": 1}, {"threads": 3}, {"seed": 1})
    )
    assert pickle.dumps(first._fields()) == pickle.dumps(again._fields())
    assert not first.cv_table().equals(other.cv_table())


@pytest.mark.parametrize("folds", [10, "h"])
def test_streamed_files_give_the_path_in_memory_in_few_readings(tmp_path, monkeypatch, folds):
    """The limit must leave room for the small matrices of all 1,100 fits. With less, folds take turns."""
    table = make_table(80_000)
    table.loc[::97, "x"] = np.nan
    for start in range(0, len(table), 30_000):
        pq.write_table(pa.table(table[start : start + 30_000]), tmp_path / f"{start:06}.parquet", row_group_size=3_000)
    readings = []

    def counted(*arguments, original=FilesReader.batches, **options):
        readings.append(None)
        return original(*arguments, **options)

    monkeypatch.setattr(FilesReader, "batches", counted)
    got = lf.fit_path("y ~ x + z", tmp_path, folds=folds, where="w < 2", memory_limit="3MB")
    assert 1 < len(readings) <= 30
    assert_equal_paths(got, lf.fit_path("y ~ x + z", table, folds=folds, where="w < 2"))


def test_a_stream_gives_the_path_and_the_groups_in_memory():
    table = make_table(40_000).assign(key=lambda rows: rows.site.mask(rows.index % 4 > 0, -1) % 3)
    got = lf.fit_path(FORMULA, pa.table(table).to_reader(1_234), folds=3, penalties=[0.03, 0.001], memory_limit="1MB")
    assert_equal_paths(got, lf.fit_path(FORMULA, table, folds=3, penalties=[0.03, 0.001]))
    groups = lf.fit_groups(FORMULA, pa.table(table).to_reader(1_234), by="key", penalty=0.01, memory_limit="1MB")
    pd.testing.assert_series_equal(
        groups.params, lf.fit_groups(FORMULA, table, by="key", penalty=0.01).params, rtol=1e-6
    )


@pytest.mark.cluster
@pytest.mark.filterwarnings("ignore:PySpark does not yet fully support pandas")
@pytest.mark.parametrize("engine", ["dask", "spark"])
def test_a_cluster_gives_the_path_in_memory(engine, request):
    table = make_table(9_000)
    table.loc[::50, "x"] = np.nan
    cluster = request.getfixturevalue(engine)
    frame = cluster.frame([table[:1_003], table[1_003:1_003], table[1_003:]])
    got = lf.fit_path(FORMULA, frame)
    want = lf.fit_path(FORMULA, table)
    assert_equal_paths(got, want)
    assert len(got.trace) <= 30
    np.testing.assert_allclose(
        cluster.collect(got.best.predict(frame)).probability, want.best.predict(table), rtol=1e-6
    )
    groups = lf.fit_groups(FORMULA, frame, by="h", penalty=0.01)
    pd.testing.assert_series_equal(groups.params, lf.fit_groups(FORMULA, table, by="h", penalty=0.01).params, rtol=1e-6)


def test_saved_and_pickled_paths_are_the_same(table, tmp_path):
    path = lf.fit_path("y ~ . - site - h", table, folds="site")
    path.save(tmp_path / "path.json")
    for again in lf.load(tmp_path / "path.json"), pickle.loads(pickle.dumps(path)):
        pd.testing.assert_frame_equal(again.params, path.params, check_exact=True)
        pd.testing.assert_frame_equal(again.cv_table(), path.cv_table(), check_exact=True)
        np.testing.assert_array_equal(again.one_se.predict(table), path.one_se.predict(table))
        assert str(again) == str(path)


def test_a_path_is_indexed_like_a_list(table):
    path = lf.fit_path(FORMULA, table, penalties=np.array([0.1, 0.01]), folds=None)
    assert [fit.penalty for fit in path] == [path[0].penalty, path[-1].penalty] == [0.1, 0.01]
    assert "fit 1" in str(path)
    with pytest.raises(IndexError):
        path[2]
    for ask in path.cv_table, lambda: path.best, lambda: path.one_se, lambda: lf.plot.cross_validation(path):
        with pytest.raises(lf.DataError, match="not cross-validated"):
            ask()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"folds": "y"}, "only one outcome"),
        ({"folds": "h", "where": "h == 'p'"}, "two or more folds"),
        ({"folds": 1}, "from 2"),
        ({"folds": 2.5}, "whole number"),
        ({"folds": [0, 1]}, "fit_path_arrays"),
        ({"folds": "absent"}, "no column 'absent'"),
        ({"penalties": 0.1}, "must list"),
        ({"penalties": []}, "must list"),
        ({"penalties": [0.1, -1]}, "not negative"),
        ({"penalty": 0.1}, "penalties="),
        ({"seed": -1}, "whole number"),
        ({"firth": True}, "penalty of its own"),
        ({"cluster": "site"}, "give folds= a column"),
    ],
)
def test_refusals_give_their_reason(table, options, words):
    with pytest.raises(lf.DataError, match=words):
        lf.fit_path(FORMULA, table, **options)


def test_the_plots_draw_the_tables(table):
    plt.switch_backend("agg")
    path = lf.fit_path(FORMULA, table)
    drawn = [line.get_ydata() for line in lf.plot.path(path).get_lines() if len(line.get_ydata()) == len(path)]
    assert any(np.array_equal(values, path.params.x) for values in drawn)
    mean, best, one_se = lf.plot.cross_validation(path).get_lines()
    np.testing.assert_array_equal(mean.get_ydata(), path.cv_table().deviance)
    assert (best.get_xdata()[0], one_se.get_xdata()[0]) == (path.best.penalty, path.one_se.penalty)
    for ax in (
        lf.plot.roc(path.best, table),
        lf.plot.calibration(path.best, table),
        lf.plot.curve(path.best, table, "x"),
    ):
        ax.figure.canvas.draw()
    with pytest.raises(lf.DataError, match="the penalty biases"):
        lf.plot.odds_ratios(path.best)
    plt.close("all")


def with_modes(table):
    return table.assign(mode=np.where(table.y == 1, "bus", np.where(table.u > 1, "car", "walk")))


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_multinomial_fits_are_optimal_for_every_outcome(table, l1_ratio):
    table = with_modes(table)
    path = lf.fit_path(
        "mode ~ x + u + g", table, family="multinomial", l1_ratio=l1_ratio, penalties=[0.05, 0.005], freq_weights="w"
    )
    X = pd.concat([table[["x", "u"]], dummies(table, "g")], axis=1)
    for fit in path:
        predicted = special.softmax(
            np.column_stack([X @ fit.params[k][1:] + fit.params[k].iloc[0] for k in fit.levels]), 1
        )
        np.testing.assert_allclose(fit.predict(table), predicted, rtol=1e-9)
        for level, residuals in zip(fit.levels, (dummies(table, "mode").to_numpy() - predicted).T, strict=True):
            assert np.average(residuals, weights=table.w) == pytest.approx(0, abs=1e-8)
            score = np.average(X.mul(residuals, axis=0), 0, table.w)
            assert_stationary(
                score, fit.params[level].to_numpy()[1:], scales(X.to_numpy(), table.w), fit.penalty, l1_ratio
            )


def test_a_multinomial_fit_prints_saves_and_is_judged(table):
    table = with_modes(table)
    options = {"family": "multinomial", "penalty": 0.02, "l1_ratio": 1}
    fit = pickle.loads(pickle.dumps(lf.fit("mode ~ x + u + g", table, where="w < 3", **options)))
    rows = table[table.w < 3]
    assert "bus: x" in str(fit)
    assert fit.selected["bus", "x"] == fit.params["bus", "x"]
    assert fit.evaluate(table).log_loss == pytest.approx(metrics.log_loss(rows["mode"], fit.predict(rows)))
    assert np.isfinite(fit.predict(table.assign(g="new"))).all(axis=None)
    adjusted = fit.adjusted(rows, at={"x": 1}).probability
    np.testing.assert_allclose(adjusted, np.mean(fit.predict(rows.assign(x=1)), axis=0))
    groups = lf.fit_groups("mode ~ x + u + g", table.assign(key=table.w < 3), by="key", **options)
    np.testing.assert_allclose(groups.predict(rows.assign(key=True)), fit.predict(rows), rtol=1e-6)
    with pytest.raises(lf.DataError, match="lacks that outcome"):
        lf.fit_path("mode ~ x", table, family="multinomial", folds="mode")
    with pytest.raises(lf.DataError, match="cannot go with a penalty"):
        lf.fit("w ~ x", table, family="ordinal", penalty=0.1)
