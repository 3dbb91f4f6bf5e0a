"""Columnar files and queries give the fit of the table that was written to them."""

import datetime as dt
import signal
import subprocess
import sys

import duckdb
import logitfast as lf
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from logitfast.export.batches import write_batches

rng = np.random.default_rng(0)
X = rng.normal(size=600)
K = rng.integers(0, 3, 600)
Y = (rng.logistic(size=600) < X + 0.5 * K - 0.5).astype(int)


def assert_same_fit(formula, data, table, **options):
    fit, expected = (lf.fit(formula, given, **options) for given in (data, table))
    assert fit.nobs == expected.nobs
    pd.testing.assert_series_equal(fit.params, expected.params, rtol=1e-6)


def filtered(path):
    return ds.dataset(path).filter(ds.field("y") >= 0)


def test_int96_timestamps_do_not_wrap(tmp_path):
    table = pa.table({"y": Y, "x": X, "end": [dt.datetime(9999 if k else 2020, 12, 31) for k in K]})
    pq.write_table(table, tmp_path / "t.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    for data in tmp_path, ds.dataset(tmp_path):
        assert_same_fit("y ~ x", data, table, where="end < '2024-01-01'")
    dataset = ds.dataset(tmp_path)
    retyped = ds.dataset(tmp_path, schema=table.schema)
    for data in filtered(tmp_path), dataset.scanner(), retyped:
        with pytest.raises(lf.DataError, match=r"misread column 'end'|would lose data"):
            lf.fit("y ~ x", data, where="end < '2024-01-01'")
    with pytest.raises(lf.DataError, match="misread column 'end'"):
        lf.fit("y ~ x", dataset.filter(ds.field("end") > dt.datetime(2000, 1, 1)))
    assert_same_fit("y ~ x", dataset.scanner(), table)


def test_scanners_read_timestamps_that_cannot_wrap(tmp_path):
    table = pa.table({"y": Y, "x": X, "end": [dt.datetime(2020 + k, 12, 31) for k in K]})
    pq.write_table(table, tmp_path / "t.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    from_batches = ds.Scanner.from_batches(table.to_reader())
    for data in filtered(tmp_path), ds.dataset(tmp_path).scanner(), ds.dataset(table).scanner(), from_batches:
        assert_same_fit("y ~ x", data, table, where="end < '2022-01-01'")


def test_a_named_index_is_no_part_of_the_dot(tmp_path):
    frame = pd.DataFrame({"y": Y, "x": X, "site id": K}).set_index("site id")
    frame.to_parquet(tmp_path / "t.parquet")
    table = pa.table(frame)
    for data in tmp_path, table, table.to_reader(), ds.dataset(tmp_path), filtered(tmp_path):
        assert_same_fit("y ~ .", data, frame)
    assert list(lf.fit("y ~ . + `site id`", tmp_path).params.index) == ["Intercept", "x", "site id"]
    assert_same_fit("y ~ .", tmp_path, frame.reset_index(), cluster="site id")


def test_an_order_that_parquet_did_not_store_is_not_invented(tmp_path):
    outcome = pd.Categorical.from_codes(np.r_[1, Y[1:]], ["mild", "severe"], ordered=True)
    frame = pd.DataFrame({"r": outcome, "x": X})
    frame.to_parquet(tmp_path / "t.parquet", use_dictionary=False)
    with pytest.raises(lf.DataError, match="event="):
        lf.fit("r ~ x", tmp_path)
    assert_same_fit("r ~ x", tmp_path, frame, event="severe")


def test_a_categorical_of_numbers_stays_a_factor(tmp_path):
    frame = pd.DataFrame({"y": Y, "g": pd.Categorical(K)})
    frame.to_parquet(tmp_path / "t.parquet")
    assert_same_fit("y ~ g", tmp_path, frame)


@pytest.mark.parametrize("encoding", ["DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
def test_delta_encoded_text(tmp_path, encoding):
    table = pa.table({"y": Y, "g": np.array(["F", "M", "X"])[K]})
    pq.write_table(table, tmp_path / "t.parquet", use_dictionary=False, column_encoding={"g": encoding})
    assert_same_fit("y ~ g", tmp_path, table)


def test_feather_v1_is_refused_by_name(tmp_path):
    (tmp_path / "t.feather").write_bytes(b"FEA1" + bytes(32) + b"FEA1")
    with pytest.raises(lf.DataError, match="Feather V1"):
        lf.fit("y ~ x", tmp_path)


@pytest.mark.parametrize(
    ("values", "null"),
    [
        (["", "a", "b"], None),
        (["NULL", "3E2", "1E1"], None),
        ([1e-7, 0.5, 1.0], None),
        ([float("nan"), 0.5, 1.0], None),
        ([None, 2020, 2021], "NULL"),
        ([None, 2020, 2021], ""),
        (pd.to_datetime([1, 2, 3], unit="D", utc=True), None),
        (pd.to_datetime([1, 2, 3], unit="D").as_unit("ns"), None),
    ],
)
def test_hive_keys_keep_their_meaning(tmp_path, values, null):
    table = pa.table({"y": Y, "key": pa.array(values).take(K)})
    pq.write_to_dataset(table, tmp_path, partition_cols=["key"])
    if null is not None:
        (tmp_path / "key=__HIVE_DEFAULT_PARTITION__").rename(tmp_path / f"key={null}")
    assert_same_fit("y ~ key", tmp_path, table)


def test_the_index_that_dask_stores_is_no_predictor(tmp_path):
    frame = pd.DataFrame({"y": Y, "x": X})
    frame.rename_axis("__null_dask_index__").to_parquet(tmp_path / "t.parquet", index=True)
    assert_same_fit("y ~ .", tmp_path, frame)


def test_a_duckdb_enum_keeps_its_order():
    relation = duckdb.from_arrow(pa.table({"y": Y, "k": K}))
    relation = relation.project("y, (['low', 'mid', 'high'])[k + 1]::enum('low', 'mid', 'high') as g")
    assert list(lf.fit("y ~ g", relation).params.index) == ["Intercept", "g[T.mid]", "g[T.high]"]


@pytest.mark.parametrize("narrow", [pa.float32(), pa.int8()])
def test_a_filtered_dataset_never_narrows_a_file(tmp_path, narrow):
    pq.write_table(pa.table({"y": Y, "x": pa.array(K).cast(narrow)}), tmp_path / "b.parquet")
    pq.write_table(pa.table({"y": Y, "x": X}), tmp_path / "a.parquet")
    table = pa.table({"y": np.r_[Y, Y], "x": np.r_[X, K]})
    condition = ds.field("x") < 1.5
    dataset = ds.dataset(tmp_path).filter(condition)
    fit = lf.fit("y ~ x", table)
    np.testing.assert_allclose(fit.predict(dataset), fit.predict(table.filter(condition)), rtol=1e-13)
    narrow_first = ds.dataset([tmp_path / "b.parquet", tmp_path / "a.parquet"])
    assert_same_fit("y ~ x", narrow_first, table)
    with pytest.raises(lf.DataError):
        lf.fit("y ~ x", narrow_first.filter(condition))


@pytest.mark.parametrize("other", [{"z": X}, {"x": K.astype(str)}])
def test_a_filtered_dataset_names_a_file_that_does_not_match(tmp_path, other):
    pq.write_table(pa.table({"y": Y, "x": X}), tmp_path / "a.parquet")
    pq.write_table(pa.table({"y": Y, **other}), tmp_path / "b.parquet")
    with pytest.raises(lf.DataError, match=r"b\.parquet"):
        lf.fit("y ~ x", filtered(tmp_path))


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGTERM to handle")
def test_sigterm_leaves_no_partial_file(tmp_path):
    script = """
import signal
from logitfast.export.output import atomic_write
with atomic_write("scores.csv") as file:
    file.write(b"0.5")
    signal.raise_signal(signal.SIGTERM)
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == -signal.SIGTERM
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("other", [{"z": K}, {"k": K + 0.1}])
def test_a_filter_does_not_silently_drop_a_file_that_differs_in_its_column(tmp_path, other):
    pq.write_table(pa.table({"y": Y, "x": X, "k": K.astype(np.float32)}), tmp_path / "a.parquet")
    pq.write_table(pa.table({"y": Y, "x": X, **other}), tmp_path / "b.parquet")
    with pytest.raises(lf.DataError, match=r"b\.parquet"):
        lf.fit("y ~ x", ds.dataset(tmp_path).filter(ds.field("k") > 0))
    assert lf.fit("y ~ x", filtered(tmp_path)).nobs == 2 * len(Y)


def test_unscored_rows_are_null_in_arrow_and_keep_their_line_in_csv(tmp_path):
    fit = lf.fit("y ~ x", {"y": Y, "x": X})
    for name in "p.parquet", "p.arrow", "p.csv":
        write_batches(fit.predict_batches({"x": np.array([0.0, np.nan, 1.0])}), tmp_path / name)
    for table in pq.read_table(tmp_path / "p.parquet"), pa.ipc.open_file(tmp_path / "p.arrow").read_all():
        assert table["probability"].is_null().to_pylist() == [False, True, False]
    assert pd.read_csv(tmp_path / "p.csv")["probability"].isna().tolist() == [False, True, False]
