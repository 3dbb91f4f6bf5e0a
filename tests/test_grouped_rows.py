"""Rows grouped by a key, on every source, and what is done with the fits of groups afterwards."""

import pickle

import logitfast as lf
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from conftest import assert_equal_fits, make_table
from logitfast import _core
from logitfast.cli import main
from logitfast.fitting import groups as fitting
from logitfast.sources import grouped
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal


def uneven_table(rows=60_000):
    """Two large groups, of which one lacks a baseline, a large one with no usable row, and many small ones."""
    table = make_table(rows)
    share = np.random.default_rng(1).random(rows)
    small = np.char.add("small", (np.arange(rows) % 40).astype(str))
    table["key"] = np.select([share < 0.3, share < 0.6, share < 0.8], ["large", "no a", "empty"], small)
    table["key"] = table.key.mask(table.index % 101 == 0)
    table["x"] = table.x.mask((table.index % 13 == 0) | (table.key == "empty"))
    return table.query("not (key == 'no a' and g == 'a')")[["y", "x", "g", "site", "key"]].reset_index(drop=True)


def assert_equal_groups(got, want):
    assert_frame_equal(got.status(), want.status(), rtol=1e-7)
    assert_frame_equal(got.coef_table(), want.coef_table(), rtol=1e-4, atol=1e-7)
    for key in list(want)[:4]:
        assert_equal_fits(got[key], want[key])
        assert got[key].missing.equals(want[key].missing)


@pytest.mark.parametrize("options", [{}, {"cluster": "site"}])
def test_a_group_larger_than_the_limit_is_streamed(options, monkeypatch):
    table = uneven_table()
    want = lf.fit_groups("y ~ x + g", table, by="key", **options)
    sizes = []

    def measured(rows, *arguments, original=grouped.table_frame):
        sizes.append(len(rows))
        return original(rows, *arguments)

    monkeypatch.setattr(grouped, "table_frame", measured)
    got = lf.fit_groups("y ~ x + g", pa.table(table).to_reader(2_000), by="key", memory_limit="1MB", **options)
    assert max(sizes) < (table.key == "large").sum() / 2
    assert np.isnan(got["no a"].params["Intercept"])
    assert_equal_groups(got, want)


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("firth", [False, True])
def test_many_groups_are_fitted_in_shares_and_wait_on_disk(streamed, firth):
    table = make_table(60_000).assign(key=lambda rows: rows.index * 7 % 3_000)[["y", "x", "key"]]
    want = lf.fit_groups("y ~ x", table, by="key", firth=firth)
    data = pa.table(table).to_reader(5_000) if streamed else table
    got = lf.fit_groups("y ~ x", data, by="key", firth=firth, memory_limit="1MB")
    assert got._groups.record.store._file is not None
    assert_equal_groups(got, want)
    assert_allclose(got.predict(table, unseen="nan"), want.predict(table, unseen="nan"), rtol=1e-6)


def test_more_groups_than_their_table_has_room_for_are_refused():
    table = make_table(60_000).assign(key=lambda rows: rows.index // 3)
    with pytest.raises(lf.TooLargeError, match="groups exceed the memory_limit"):
        lf.fit_groups("y ~ x", table, by="key", memory_limit="1MB")


def assert_frames_hold_whole_groups(data, table, monkeypatch, **options):
    """A key that lay in two frames would be counted in both, and so twice by a scan that lists no labels."""

    def check(job, learnt):
        grouping = job.grouping(learnt, ["site"])
        with grouped.whole_groups(grouping) as rows:
            for _ in range(2):
                assert rows.run(_core.Request.scan([])).scanned()["rows"] == len(table)
            assert_allclose(learnt.problem.fit(rows, {}).coefficients()[0], lf.fit("y ~ x", table).params, rtol=1e-6)
        count = fitting._FitGroups(learnt.problem, grouping.key, {}, 2)
        found = [label for part in grouped.map_groups(grouping, count, 1) for label in part.labels[0]]
        assert sorted(found) == sorted(table.site.unique())

    monkeypatch.setattr(fitting, "_solve", check)
    lf.fit_groups("y ~ x", data, by="site", **options)


def test_streamed_frames_hold_whole_groups_whose_rows_are_adjacent(monkeypatch):
    table = make_table(40_000)
    assert_frames_hold_whole_groups(pa.table(table).to_reader(3_000), table, monkeypatch, memory_limit="1MB")
    frames = []

    def check(job, learnt):
        with grouped.whole_groups(job.grouping(learnt, ["site"])) as rows:
            frames.extend(part.to_pandas() for part in rows._tables())

    monkeypatch.setattr(fitting, "_solve", check)
    lf.fit_groups("y ~ x", pa.table(table).to_reader(3_000), by="site", memory_limit="1MB")
    rows = pd.concat(frames)
    assert len(frames) > 1
    assert sum(part.site.nunique() for part in frames) == table.site.nunique() == (rows.site != rows.site.shift()).sum()
    assert_allclose(rows.sort_values("site", kind="stable").x, table.sort_values("site", kind="stable").x)


def test_each_row_is_scored_by_its_group_before_and_after_saving(tmp_path):
    table = uneven_table(6_000).assign(day=lambda rows: pd.to_datetime(rows.index % 2, unit="D", utc=True))
    fits = lf.fit_groups("y ~ x + g", table, by=["key", "day"])
    want = np.full(len(table), np.nan)
    for key, rows in table.groupby(["key", "day"]):
        if key in fits:
            want[rows.index] = fits[key].predict(rows, unseen="nan")
    assert_allclose(fits.predict(table, unseen="nan"), want, rtol=1e-12)
    fits.save(tmp_path / "groups.json")
    for restored in lf.load(tmp_path / "groups.json"), pickle.loads(pickle.dumps(fits)):
        assert_equal_groups(restored, fits)
        assert_allclose(restored.predict(table, unseen="nan"), want, rtol=1e-9)


def test_a_group_without_a_model_is_an_unseen_level(table):
    fits = lf.fit_groups("y ~ x + g", table.assign(y=table.y.mask(table.h == "q", 1)), by="h")
    rows = {"x": [0.5] * 4, "g": ["a"] * 4, "h": ["p", None, "new", "q"]}
    assert np.isnan(fits.predict(rows, unseen="nan")).tolist() == [False, True, True, True]
    with pytest.raises(lf.DataError, match=r"h = 'new' has no model \(the fit never saw it"):
        fits.predict(pd.DataFrame(rows)[:3])
    with pytest.raises(lf.DataError, match=r"h = 'q' has no model .* one outcome"):
        fits.predict(pd.DataFrame(rows)[3:])
    with pytest.raises(lf.DataError, match="level 'zz' in row 2"):
        fits.predict({"x": [0.5] * 3, "g": ["a", "a", "zz"], "h": [None, "p", "p"]})


def test_the_command_line_saves_groups_and_scores_with_them(table, tmp_path):
    rows, model, scored = (str(tmp_path / name) for name in ("rows.csv", "groups.json", "scored.parquet"))
    table.to_csv(rows, index=False)
    assert main(["fit", "y ~ x", rows, "--by", "h", "--save", model]) == 0
    assert main(["show", model]) == 0
    assert main(["predict", model, rows, "-o", scored]) == 0
    assert_allclose(pd.read_parquet(scored).probability, lf.fit("y ~ x * h", table).predict(table), rtol=1e-6)


def test_a_continuous_factor_is_refused_only_if_the_rows_used_have_too_many_levels():
    values = np.random.default_rng(0).random(300_000)
    table = pd.DataFrame({"y": np.arange(len(values)) % 2, "x": np.where(values < 0.1, values // 0.05, values)})
    with pytest.raises(lf.TooLargeError, match=r"'C\(x\)' brings"):
        lf.fit("y ~ C(x)", table)
    assert len(lf.fit("y ~ C(x)", table.assign(y=table.y.where(values < 0.1))).params) == 2


@pytest.mark.cluster
@pytest.mark.filterwarnings("ignore:PySpark does not yet fully support pandas")
@pytest.mark.parametrize(("name", "jvm"), [("dask", False), ("spark", True), ("spark", False)])
def test_groups_on_a_cluster_equal_those_in_memory(name, jvm, request, monkeypatch):
    if name == "spark" and not jvm:
        monkeypatch.setattr("logitfast.sources.distributed.spark_jvm.has_jvm", lambda frame: False)
    table = uneven_table(30_000)
    table.loc[:99, "key"] = None
    table["day"] = pd.to_datetime(table.index % 2, unit="D").date
    frame = request.getfixturevalue(name).frame([table[:100], table[100:100], table[100:9_000], table[9_000:]])
    got = lf.fit_groups("y ~ x + g", frame, by=["key", "day"])
    assert_equal_groups(got, lf.fit_groups("y ~ x + g", table, by=["key", "day"]))
    # Under this limit the one large group stays where it is.
    table = make_table(30_000).assign(site=lambda rows: rows.site.mask(rows.index % 3 > 0, -1))
    frame = request.getfixturevalue(name).frame([table[:9_000], table[9_000:]])
    got = lf.fit_groups("y ~ x", frame, by="site", memory_limit="1MB")
    assert_equal_groups(got, lf.fit_groups("y ~ x", table, by="site"))
    assert_frames_hold_whole_groups(frame, table, monkeypatch)
