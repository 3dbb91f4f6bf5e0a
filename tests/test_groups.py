"""Grouped fits: each group equals lf.fit on its rows."""

import datetime
import decimal
import pickle

import logitfast as lf
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from conftest import assert_equal_fits, make_table
from definitions import OPTIONS, prepared
from numpy.testing import assert_allclose

CASES = {
    **OPTIONS,
    "firth": {"firth": True},
    "sampled": {"sampling_weights": "u"},
    "robust": {"cov_type": "HC3"},
    "clustered": {"cluster": "site"},
    "where": {"where": "z > 45"},
    "event": {"event": 0},
}


def with_gaps(table):
    return table.assign(x=table.x.mask(table.index % 13 == 0), h=table.h.mask(table.index % 17 == 0))


def assert_each_group_equals_its_fit(fits, formula, table, by, **options):
    groups = dict(iter(table.groupby(by)))
    assert list(fits) == list(groups)
    for key, rows in groups.items():
        want = lf.fit(formula, rows, **options)
        assert_equal_fits(fits[key], want)
        assert fits[key].missing.equals(want.missing)
        assert_allclose([fits[key].llr, fits[key].llnull], [want.llr, want.llnull], rtol=1e-6)
        assert_allclose(fits.coef_table().loc[key], want.coef_table(), rtol=1e-4, atol=1e-6)
        assert_allclose(fits.status().loc[key][:2].astype(float), [want.nobs, want.deviance], rtol=1e-6)


@pytest.mark.parametrize("options", CASES.values(), ids=CASES)
def test_groups_equal_their_own_fits_under_every_option(options):
    table = with_gaps(prepared(make_table(1200), options))
    fits = lf.fit_groups("y ~ x * g", table, by="h", **options)
    assert_each_group_equals_its_fit(fits, "y ~ x * g", table, "h", **options)


@pytest.mark.parametrize("limit", [None, "2MB"])
def test_uneven_groups_of_several_keys_with_gaps(limit):
    table = with_gaps(make_table(150_000)).assign(big=lambda rows: rows.u > 0.45)
    data, options = pa.table(table).to_reader(8_000) if limit else table, {"where": "z > 35", "cluster": "site"}
    fits = lf.fit_groups("y ~ x + g", data, by=["big", "h"], memory_limit=limit, **options)
    assert_each_group_equals_its_fit(fits, "y ~ x + g", table, ["big", "h"], **options)


@pytest.mark.parametrize(
    "keys",
    [
        pa.array([False, True]),
        pa.array([-3, 7], pa.int8()),
        pa.array([2**62, 2**62 + 1]),
        pa.array([2**64 - 2, 2**64 - 1], pa.uint64()),
        pa.array([0.1, 2.0]),
        pa.array(["", "é"], pa.large_string()),
        pa.array(["a", "b"]).dictionary_encode(),
        pa.array([datetime.date(1960, 1, 1), datetime.date(2024, 2, 29)]),
        pa.array([datetime.datetime(2024, 1, 1), datetime.datetime(2024, 1, 1, 0, 0, 1, 7)]),
        pa.array([datetime.datetime(2024, 1, 1, hour, tzinfo=datetime.UTC) for hour in (0, 5)]),
        pa.array([datetime.timedelta(hours=1), datetime.timedelta(days=2)]),
        pa.array([decimal.Decimal("1.1"), decimal.Decimal("2.0")]),
    ],
    ids=lambda keys: str(keys.type),
)
def test_keys_of_every_type_find_their_groups(table, keys):
    second = (table.h == "q").to_numpy()
    fits = lf.fit_groups("y ~ x", pa.table(table).append_column("key", keys.take(second.astype(int))), by="key")
    assert list(fits) == keys.to_pylist()
    assert [fits[key].nobs for key in keys.to_pylist()] == [(~second).sum(), second.sum()]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_keys_from_files(table, tmp_path, suffix):
    table = table.assign(day=np.where(table.h == "p", datetime.date(2024, 1, 1), datetime.date(2024, 3, 1)))
    getattr(table, f"to_{suffix}")(path := tmp_path / f"rows.{suffix}", index=False)
    assert_each_group_equals_its_fit(lf.fit_groups("y ~ x", path, by=["day", "w"]), "y ~ x", table, ["day", "w"])


def test_nan_among_many_rows_counts_in_its_group():
    table = make_table(30_000).assign(x=lambda rows: rows.x.mask(rows.index % 9_001 == 0))
    assert_each_group_equals_its_fit(lf.fit_groups("y ~ x", table, by="g"), "y ~ x", table, "g")


@pytest.mark.parametrize("options", [{}, {"cov_type": "HC1"}])
@pytest.mark.parametrize("column", ["x", "y"])
def test_nan_among_many_rows_counts_in_a_group_that_has_no_fit(column, options):
    table = make_table(30_000).astype({"y": float}).assign(key=lambda rows: rows.index % 100)
    table.loc[table.key == 7, "y"] = 0.0
    table.loc[207, column] = np.nan
    status = lf.fit_groups("y ~ x", table, by="key", **options).status()
    assert status.nobs.to_dict() == {key: 300 - (key == 7) for key in range(100)}


def test_bad_groups_are_reported_and_stop_no_other(table):
    bad = {
        "empty": table[:5].assign(x=np.nan),
        "one outcome": table[:30].assign(y=1),
        "separated": table[:30].assign(y=(table.x[:30] > 0).astype(int)),
        "tiny": table[:1],
    }
    rows = pd.concat([group_rows.assign(key=key) for key, group_rows in {**bad, "good": table}.items()])
    fits = lf.fit_groups("y ~ x", rows, by="key")
    for result in fits, pickle.loads(pickle.dumps(fits)):
        status = result.status()
        assert list(result) == ["good"]
        assert "tiny" not in result
        assert status.nobs.to_dict() == {"empty": 0, "good": 500, "one outcome": 30, "separated": 30, "tiny": 1}
        assert status.reason.isna().equals(status.deviance.notna())
        for key, word in {"empty": "no rows", "one outcome": "one outcome", "separated": "separat"}.items():
            assert word in status.reason[key]
        assert result.coef_table().drop("good").isna().all(axis=None)
        assert_equal_fits(result["good"], lf.fit("y ~ x", table))
    with pytest.raises(KeyError, match="has no fit"):
        fits["separated"]


def test_separated_level_in_one_group_is_infinite_there(table):
    table = table.assign(y=table.y.mask((table.g == "c") & (table.h == "q"), 0))
    fits = lf.fit_groups("y ~ x + g", table, by="h")
    assert list(fits.status().separated) == [0, 1]
    with pytest.warns(lf.SeparationWarning):
        assert_equal_fits(fits["q"], lf.fit("y ~ x + g", table, where="h == 'q'"))


def test_absent_level_is_nan(table):
    table = table.query("not (g == 'b' and h == 'q')")
    got, want = lf.fit_groups("y ~ x * g", table, by="h")["q"], lf.fit("y ~ x * g", table, where="h == 'q'")
    assert_allclose(got.coef_table(), want.coef_table().reindex(got.params.index), rtol=1e-7)
    with pytest.raises(lf.DataError, match=r"g\[T.b\]"):
        got.predict(table)


@pytest.mark.parametrize("firth", [False, True])
@pytest.mark.parametrize(
    ("terms", "kept"),
    [
        ("z + g", ["z"]),
        ("z + x * g", ["z"]),
        ("z + C(w) * g", ["z"]),
        ("z + g:x", ["Intercept", "z", "g[b]:x", "g[c]:x"]),
    ],
)
def test_coefficients_relative_to_an_absent_baseline_are_nan(terms, kept, firth):
    table = make_table(1500).query("not (g == 'a' and h == 'q')")
    rows, fits = table.query("h == 'q'"), lf.fit_groups(f"y ~ {terms}", table, by="h", firth=firth)
    want = lf.fit(f"y ~ {terms}", rows, firth=firth)
    for got in fits["q"], pickle.loads(pickle.dumps(fits))["q"]:
        assert_allclose(got.coef_table().dropna(how="all"), want.coef_table().loc[kept], rtol=1e-6)
        assert_allclose(got.predict(rows), want.predict(rows), rtol=1e-7)
        assert_allclose(got.wald_tests(), want.wald_tests(), rtol=1e-6)
        assert_allclose(got.lr_tests(rows), want.lr_tests(rows), rtol=1e-6)
        assert_allclose(got.marginal_effects(rows).loc["z"], want.marginal_effects(rows).loc["z"], rtol=1e-6)
        assert got.marginal_effects(rows).loc[["g[T.b]", "g[T.c]"]].isna().all(axis=None)


def test_slope_of_a_group_without_the_baseline_is_still_estimated(table):
    table = table.query("not (g == 'a' and h == 'q')")
    rows = table.query("h == 'q'")
    got = lf.fit_groups("y ~ x * g", table, by="h")["q"].marginal_effects(rows)
    assert_allclose(got.loc["x"], lf.fit("y ~ x * g", rows).marginal_effects(rows).loc["x"], rtol=1e-6)


def test_transforms_are_learnt_from_the_whole_table(table):
    got = lf.fit_groups("y ~ scale(z)", table, by="h")["p"]
    want = lf.fit("y ~ z", table.assign(z=(table.z - table.z.mean()) / table.z.std()), where="h == 'p'")
    assert_allclose(got.coef_table(), want.coef_table(), rtol=1e-7)


def test_group_that_where_leaves_out_is_not_listed(table):
    fits = lf.fit_groups("y ~ x", with_gaps(table), by="g", where="g != 'b'", start=lf.fit("y ~ x", table))
    assert list(fits.status().index) == ["a", "c"]


def test_bits_do_not_depend_on_threads():
    table = make_table(140_000).assign(key=lambda rows: rows.site.clip(upper=5))
    one, many = (lf.fit_groups("y ~ x + g", table, by="key", threads=n).coef_table() for n in (1, 5))
    assert one.equals(many)


@pytest.mark.parametrize("limit", [None, "1MB"])
def test_fault_in_the_data_names_its_row(limit):
    table = make_table(60_000)
    table.loc[41_234, "u"] = -1
    with pytest.raises(lf.DataError, match=r"41,?234"):
        lf.fit_groups("y ~ log(u)", pa.table(table).to_reader(5_000), by="site", memory_limit=limit)


@pytest.mark.parametrize(
    ("formula", "size"),
    [("y ~ x + z", 8), ("y ~ u + I(u ** 2) + x", 12), ("y ~ x + g + h", 40), ("y ~ x + g * h", 150)],
)
def test_tiny_groups_fare_as_they_do_under_the_general_solver(formula, size):
    """A `start` sends every group to the general solver."""
    table = make_table(150 * size).assign(key=lambda rows: rows.index // size)
    got = lf.fit_groups(formula, table, by="key", freq_weights="w")
    want = lf.fit_groups(formula, table, by="key", freq_weights="w", start=lf.Model.from_params({"Intercept": 0}))
    pd.testing.assert_frame_equal(got.status(), want.status(), rtol=1e-6)
    pd.testing.assert_frame_equal(got.coef_table().iloc[:, :2], want.coef_table().iloc[:, :2], rtol=1e-5, atol=1e-6)
