"""Each row is used, counted as missing, or left out by `where`; anything else is an error."""

import functools
import itertools
import warnings

import duckdb
import logitfast as lf
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.csv as pacsv
import pyarrow.dataset as ds
import pyarrow.feather as feather
import pyarrow.parquet as pq
import pytest
import scipy.sparse
from logitfast.sources import opening

ROWS, PARTS = 24_000, 4
"""Enough rows that their floats are first taken to hold no NaN."""
rng = np.random.default_rng(14)
X = rng.normal(size=ROWS)
TABLE = pa.table({"x": X, "k": rng.integers(0, 3, ROWS), "y": (rng.logistic(size=ROWS) < X).astype(int)})
LIMITS = [None, 600_000]
FITS = {limit: lf.fit("y ~ x", TABLE, memory_limit=limit) for limit in LIMITS}


def write_parts(folder, table=TABLE, suffix="parquet"):
    write = {"parquet": pq.write_table, "arrow": feather.write_feather, "csv": pacsv.write_csv}[suffix]
    folder.mkdir(exist_ok=True)
    for part in range(PARTS):
        write(table.slice(part * ROWS // PARTS, ROWS // PARTS), folder / f"part-{part}.{suffix}")
    return folder


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("rows")
    for suffix in "parquet", "arrow", "csv":
        write_parts(root / suffix, suffix=suffix)
    return root


SOURCES = {
    "parquet": lambda root: root / "parquet",
    "arrow": lambda root: root / "arrow",
    "csv": lambda root: root / "csv",
    "dataset": lambda root: ds.dataset(root / "parquet"),
    "filtered dataset": lambda root: ds.dataset(root / "parquet").filter(ds.field("k") >= 0),
    "scanner": lambda root: ds.dataset(root / "parquet").scanner(),
    "stream": lambda root: TABLE.to_reader(max_chunksize=5000),
    "polars": lambda root: pl.from_arrow(TABLE).lazy(),
    "duckdb": lambda root: duckdb.from_arrow(TABLE),
}
METHODS = {
    "fit": lambda data, limit: lf.fit("y ~ x", data, memory_limit=limit).params,
    "fit_groups": lambda data, limit: lf.fit_groups("y ~ x", data, by="k", memory_limit=limit).status()["nobs"],
    "predict": lambda data, limit: FITS[limit].predict(data),
    "predict_batches": lambda data, limit: FITS[limit].predict_batches(data).read_all().column(0),
    "predict_interval": lambda data, limit: FITS[limit].predict_interval(data),
    "influence": lambda data, limit: FITS[limit].influence(data),
    "auc": lambda data, limit: FITS[limit].auc(data),
    "roc": lambda data, limit: FITS[limit].roc(data)["tpr"].max(),
    "classification": lambda data, limit: FITS[limit].classification(data).table,
    "calibration": lambda data, limit: FITS[limit].calibration(data),
    "hosmer_lemeshow": lambda data, limit: FITS[limit].hosmer_lemeshow(data)["chi2"],
    "marginal_effects": lambda data, limit: FITS[limit].marginal_effects(data)["effect"],
    "lr_tests": lambda data, limit: FITS[limit].lr_tests(data),
    "profile_conf_int": lambda data, limit: FITS[limit].profile_conf_int(data, terms="x"),
}


@functools.cache
def in_memory(name):
    return np.asarray(METHODS[name](TABLE, None), float)


class Faulty:
    """A reader that fails once, in place of its `at`-th batch over all readings. A retry would find it healthy."""

    def __init__(self, reader, counter, at, error):
        self.reader, self.counter, self.at, self.error = reader, counter, at, error

    def __getattr__(self, name):
        return getattr(self.reader, name)

    def batches(self, *arguments):
        for batch in self.reader.batches(*arguments):
            if next(self.counter) == self.at:
                raise self.error
            yield batch


@pytest.mark.parametrize("limit", LIMITS)
@pytest.mark.parametrize("source", SOURCES)
def test_an_error_at_any_batch_reaches_the_caller_or_every_row_is_used(root, monkeypatch, source, limit):
    draw = np.random.default_rng([list(SOURCES).index(source), limit or 0])
    open_reader = opening.open_reader

    def attempt(method, at, error=None):
        counter = itertools.count()
        monkeypatch.setattr(opening, "open_reader", lambda *given: Faulty(open_reader(*given), counter, at, error))
        return method(SOURCES[source](root), limit), next(counter)

    for name, method in METHODS.items():
        result, batches = attempt(method, None)
        np.testing.assert_allclose(np.asarray(result, float), in_memory(name), rtol=1e-5, atol=1e-9, err_msg=name)
        # As often in the first reading as in any of them.
        at = draw.integers(draw.choice([min(batches, PARTS), batches]))
        error = draw.choice([lf.DataError, OSError, MemoryError, RuntimeError])("injected")
        with pytest.raises((type(error), lf.LogitfastError), match=r"injected|memory"):
            attempt(method, at, error)


@pytest.mark.parametrize("limit", LIMITS)
@pytest.mark.parametrize("suffix", [".parquet", ""])
def test_a_damaged_part_is_named(tmp_path, limit, suffix):
    damaged = (write_parts(tmp_path) / "part-2.parquet").rename(tmp_path / f"part-2{suffix}")
    with damaged.open("r+b") as file:
        file.write(bytes(4096))
    for method in METHODS.values():
        with pytest.raises(lf.DataError, match="part-2"):
            method(tmp_path, limit)


@pytest.mark.parametrize("limit", LIMITS)
def test_a_part_replaced_during_the_fit_is_named(tmp_path, monkeypatch, limit):
    open_reader = opening.open_reader

    def open_then_replace(*given):
        reader = open_reader(*given)
        pq.write_table(TABLE.slice(0, 10), tmp_path / "part-2.parquet")
        return reader

    monkeypatch.setattr(opening, "open_reader", open_then_replace)
    with pytest.raises(lf.DataError, match=r"part-2\.parquet changed"):
        lf.fit("y ~ x", write_parts(tmp_path), memory_limit=limit)


def test_a_value_that_the_common_type_cannot_hold_is_named(tmp_path):
    pq.write_table(pa.table({"x": [2**60 + 1], "y": [1]}), write_parts(tmp_path) / "part-2.parquet")
    with pytest.raises(lf.DataError, match="part-2"):
        lf.fit("y ~ x", tmp_path)


def test_a_footer_that_counts_no_rows_loses_none(tmp_path):
    path = write_parts(tmp_path) / "part-2.parquet"
    # In Thrift's compact form: field 3 of the footer, 6,000 as a zigzag varint, and then the list of row groups.
    before, total, after = path.read_bytes().rpartition(b"\x16\xe0\x5d\x19\x1c")
    assert total
    path.write_bytes(before + b"\x16\x80\x00\x19\x1c" + after)
    assert pq.read_metadata(path).num_rows == 0
    assert lf.fit("y ~ x", tmp_path).nobs == ROWS


def test_another_duckdb_query_does_not_end_the_predictions_early():
    connection = duckdb.connect()
    batches = FITS[None].predict_batches(
        connection.sql("select range / 1e6 as x from range(300000)"), memory_limit="2MB"
    )
    rows = batches.read_next_batch().num_rows
    try:
        connection.sql("select 1").fetchall()
    except duckdb.Error:
        assert not duckdb.__version__.startswith("1.")  # later versions refuse the second query
    assert rows + batches.read_all().num_rows == 300_000


@pytest.mark.parametrize("row", [0, 12_345, ROWS - 1])
@pytest.mark.parametrize(
    "odd", [{"y": 2}, {"g": "rare"}, {"z": -1.0}, {"z": np.inf}, {"w": -1.0}, {"g": "rare", "y": 7, "z": 0.0}]
)
def test_nothing_else_in_a_row_with_a_nan_matters(row, odd):
    columns = {
        "x": X.copy(),
        "y": TABLE["y"].to_numpy().copy(),
        "g": np.array(["a", "b", "c"], object)[TABLE["k"]],
        "z": np.linspace(1, 2, ROWS),
        "w": np.ones(ROWS),
    }
    columns["x"][row] = np.nan
    for name, value in odd.items():
        columns[name][row] = value
    complete = {name: np.delete(values, row) for name, values in columns.items()}
    with warnings.catch_warnings(action="error"):
        fit, expected = (lf.fit("y ~ x + g + log(z)", data, freq_weights="w") for data in (columns, complete))
    assert (fit.nobs, fit.n_missing) == (ROWS - 1, 1)
    assert fit.params.to_dict() == pytest.approx(expected.params.to_dict(), abs=1e-7)
    assert np.flatnonzero(np.isnan(fit.predict(columns))).tolist() == [row]
    assert fit.auc(columns) == pytest.approx(fit.auc(complete))


def test_unsorted_and_repeated_sparse_indices_are_added_up():
    values = np.random.default_rng(1).normal(size=(ROWS, 3))
    values[5, 0] = np.nan
    matrix = scipy.sparse.csr_array((values.ravel(), np.tile([1, 0, 1], ROWS), 3 * np.arange(ROWS + 1)), (ROWS, 2))
    dense = np.column_stack([values[:, 1], values[:, 0] + values[:, 2]])
    fit, expected = (lf.fit_arrays(given, TABLE["y"].to_numpy()) for given in (matrix, dense))
    np.testing.assert_allclose(fit.params, expected.params, atol=1e-7)
    np.testing.assert_allclose(fit.predict(matrix), expected.predict(dense), atol=1e-7)
    assert fit.n_missing == 1 and matrix.indices[:3].tolist() == [1, 0, 1]
