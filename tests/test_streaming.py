import tempfile

import duckdb
import logitfast as lf
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from conftest import assert_equal_fits, make_table

FRAME = make_table(24_000).sort_values("y", ignore_index=True)
FRAME = FRAME.assign(x=FRAME.x.mask(FRAME.site == 3), year=2018 + FRAME.site % 4, id=FRAME.index)
FRAME.loc[FRAME.index >= 23_900, "h"] = "late"
FRAME.loc[FRAME.index >= 23_950, "y"] = 0
TABLE, TIGHT = pa.table(FRAME), "300KB"
FORMULA = "y ~ center(x) * g + h + poly(z, 2)"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    (root / "parts").mkdir()
    for k in range(4):
        pq.write_table(TABLE.slice(6000 * k, 6000), root / "parts" / f"{k}.parquet", row_group_size=2500)
    for name, writer in {"file.arrow": pa.ipc.new_file, "stream.arrows": pa.ipc.new_stream}.items():
        with writer(root / name, TABLE.schema) as file:
            file.write_table(TABLE, 1000)
    pq.write_to_dataset(TABLE, root / "hive", partition_cols=["year", "g"])
    FRAME.to_csv(root / "all.csv", index=False)
    return root


class Capsule:
    def __arrow_c_stream__(self, requested_schema=None):
        return TABLE.to_reader(1000).__arrow_c_stream__(requested_schema)


IN_ORDER = {
    "folder": lambda root: root / "parts",
    "glob": lambda root: f"{root}/parts/*.parquet",
    "list": lambda root: sorted((root / "parts").iterdir()),
    "uri": lambda root: (root / "parts").as_uri(),
    "ipc file": lambda root: root / "file.arrow",
    "ipc stream": lambda root: root / "stream.arrows",
    "csv": lambda root: root / "all.csv",
    "dataset": lambda root: ds.dataset(root / "parts"),
    "lazy": lambda root: pl.scan_parquet(root / "parts"),
    "duckdb": lambda root: duckdb.read_parquet(f"{root}/parts/*.parquet"),
    "reader": lambda _: TABLE.to_reader(1000),
    "capsule": lambda _: Capsule(),
}
SOURCES = IN_ORDER | {
    "hive": lambda root: root / "hive",
    "hive dataset": lambda root: ds.dataset(root / "hive", partitioning="hive"),
}


@pytest.fixture(scope="module")
def want():
    return lf.fit(FORMULA, FRAME)


@pytest.mark.parametrize("limit", [None, TIGHT])
@pytest.mark.parametrize("source", SOURCES)
def test_a_streamed_fit_equals_the_fit_in_memory(root, want, source, limit):
    assert_equal_fits(lf.fit(FORMULA, SOURCES[source](root), memory_limit=limit), want)


@pytest.mark.parametrize(
    "options",
    [
        {"freq_weights": "w", "offset": "log(u)"},
        {"trials": "w", "link": "probit"},
        {"cluster": "site"},
        {"cov_type": "HC3"},
        {"firth": True},
        {"where": "year >= 2020 & (z > 45 | g == 'a')"},
    ],
    ids=lambda options: next(iter(options)),
)
def test_options_hold_when_streamed(root, options):
    formula = "y ~ bs(x, df=4) + g + C(year)"
    assert_equal_fits(lf.fit(formula, root / "hive", memory_limit=TIGHT, **options), lf.fit(formula, FRAME, **options))


@pytest.mark.parametrize("source", ["folder", "reader", "lazy", "duckdb", "csv"])
def test_a_dot_reads_the_source_once(root, source):
    formula = "y ~ . - id - h"
    assert_equal_fits(lf.fit(formula, SOURCES[source](root), where="z > 40"), lf.fit(formula, FRAME, where="z > 40"))


def test_where_skips_partitions(tmp_path):
    pq.write_to_dataset(TABLE, tmp_path, partition_cols=["year"])
    next((tmp_path / "year=2018").iterdir()).write_bytes(b"PAR1 cut short")
    for formula, where in [("y ~ x", "year > 2018 & z > 40"), ("y ~ . - id", "year in [2019, 2021]")]:
        got, want = lf.fit(formula, tmp_path, where=where), lf.fit(formula, FRAME, where=where)
        assert_equal_fits(got, want)
        assert got.auc(tmp_path) == pytest.approx(want.auc(FRAME))
    with pytest.raises(lf.DataError, match="year=2018"):
        lf.fit("y ~ x", tmp_path, where="year > 2018 | z > 40")


@pytest.mark.parametrize("limit", [None, TIGHT])
@pytest.mark.parametrize(
    ("formula", "message"), [("y ~ z", "'z' is infinite"), ("y ~ log(u)", r"'log\(u\)' is not a finite number")]
)
def test_a_bad_value_is_named_by_file_and_row(tmp_path, limit, formula, message):
    spoilt = FRAME.copy()
    spoilt.loc[7000, ["z", "u"]] = [np.inf, -1]
    for name, frame in {"a": FRAME, "b": spoilt, "c": FRAME}.items():
        frame.to_parquet(tmp_path / f"{name}.parquet", row_group_size=3000)
    fit = lf.fit(formula, FRAME)
    for call in (lambda *args, **options: lf.fit(formula, *args, **options), fit.predict):
        with pytest.raises(lf.DataError, match=rf"{message} in row 7000 .*b\.parquet"):
            call(tmp_path, memory_limit=limit)


def test_a_spilled_stream_leaves_no_file_and_cannot_be_read_again(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    stream = TABLE.to_reader(1000)
    fit = lf.fit("y ~ x + z + g", stream, memory_limit=TIGHT)
    with pytest.raises(lf.SeparationError):
        lf.fit("I(z > 50) ~ x + z", TABLE.to_reader(1000), memory_limit=TIGHT)
    assert list(tmp_path.iterdir()) == []
    with pytest.raises(lf.DataError, match="exhausted"):
        fit.predict(stream)


@pytest.mark.parametrize("source", IN_ORDER)
def test_batches_of_predictions_keep_their_columns_and_order(root, want, source):
    batches = list(want.predict_batches(IN_ORDER[source](root), keep=["id", "g"], kind="logit", memory_limit=TIGHT))
    scored = pa.Table.from_batches(batches)
    assert len(batches) > 1
    assert scored.column_names == ["id", "g", "logit"]
    assert scored["id"].cast(pa.int64()).to_pylist() == list(FRAME.id)
    assert scored["g"].to_pylist() == list(FRAME.g)
    np.testing.assert_allclose(scored["logit"], want.predict(FRAME, kind="logit"), rtol=1e-10)
