"""Files, datasets, queries and streams, read as one table."""

import os

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.fs as pafs
import pyarrow.parquet as pq
import pytest
from logitfast.errors import DataError, UnknownColumnError
from logitfast.sources.opening import open_reader
from logitfast.sources.reader import Needs

TABLE = pa.table({"x": [i / 2 for i in range(1000)], "g": ["a", "b", None, "c"] * 250, "unused": [[1]] * 1000})
USED = TABLE.select(["g", "x"]).to_pydict()


def read(data, columns=("g", "x"), batch_bytes=2000, **needs):
    reader = open_reader(data, Needs(columns, **needs))
    tables = [batch.table for batch in reader.batches(columns, batch_bytes)]
    return pa.concat_tables([reader.schema(columns).empty_table(), *tables])


def save(path, table=TABLE, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix in (".arrow", ".arrows"):
        with (pa.ipc.new_file if path.suffix == ".arrow" else pa.ipc.new_stream)(path, table.schema) as writer:
            writer.write_table(table, max_chunksize=300)
    else:
        pq.write_table(table, path, **options)
    return path


@pytest.fixture
def hive(tmp_path):
    for x, folder in enumerate(
        ["year=2020/code=007", "year=2021/code=7", "year=__HIVE_DEFAULT_PARTITION__/code=a%2Fb"]
    ):
        save(tmp_path / folder / "part.parquet", pa.table({"x": [x, x + 10], "z": [0, 1]}))
    return tmp_path


@pytest.mark.parametrize("name", ["t.parquet", "t.PARQUET", "no_suffix", "t [1].parquet", "t.arrow", "t.arrows"])
def test_a_file_gives_its_used_columns(tmp_path, name):
    path = save(tmp_path / name)
    assert read(path).to_pydict() == read(path.as_uri()).to_pydict() == USED
    assert open_reader(str(path), Needs([])).files == [path.as_posix()]
    assert sum(len(batch.table) for batch in open_reader(path, Needs([])).batches([], 2000)) == 1000


def test_folders_globs_and_lists_pass_over_markers(tmp_path):
    paths = [save(tmp_path / "a.parquet", TABLE[:400]), save(tmp_path / "sub" / "b.arrow", TABLE[400:])]
    for marker in "_SUCCESS", ".a.parquet.crc", "_common_metadata.parquet":
        (tmp_path / marker).write_text("no data")
    for data in tmp_path, paths, tmp_path / "*", f"{tmp_path}/**/?.*", f"file://{tmp_path}/*":
        assert read(data).to_pydict() == USED


@pytest.mark.parametrize("files", [1, 3, 300])
@pytest.mark.parametrize("group_rows", [7, 1000])
def test_skipping_gives_the_same_later_batches(tmp_path, files, group_rows):
    step = -(-1200 // files)
    table = pa.table({"x": range(1200)})
    for number in range(files):
        save(tmp_path / f"{number:03}.parquet", table.slice(number * step, step), row_group_size=group_rows)
    reader = open_reader(tmp_path, Needs(["x"]))
    unprimed = list(reader.batches(["x"], 800, 2))
    batches = list(reader.batches(["x"], 800))
    assert reader.rows == 1200 and 12 <= len(batches) <= 30 and unprimed == batches[2:]
    assert pa.concat_tables(batch.table for batch in batches) == table
    for skip in 1, 5, len(batches):
        assert list(reader.batches(["x"], 800, skip)) == batches[skip:]


def test_partition_keys_are_columns(hive):
    assert read(hive, ["year", "code"]).to_pydict() == {
        "year": [2020, 2020, 2021, 2021, None, None],
        "code": ["007", "007", "7", "7", "a/b", "a/b"],
    }
    assert open_reader(hive / "year=2020", Needs([])).names == ["x", "z", "code"]
    assert read(hive / "year=2020", ["year"])["year"].to_pylist() == [2020, 2020]


def test_pruned_files_are_not_read(hive):
    assert read(hive, ["x", "year"], may_match=lambda keys: [False] * len(keys)).shape == (0, 2)
    (hive / "year=2020/code=007/part.parquet").write_text("corrupt")
    table = read(hive, ["x"], may_match=lambda keys: [year == 2021 for year in keys["year"].to_pylist()])
    assert table["x"].to_pylist() == [1, 11]


def test_a_dataset_keeps_its_filter_and_file_system(hive):
    filesystem = pafs.SubTreeFileSystem(str(hive.parent), pafs.LocalFileSystem())
    dataset = ds.dataset(hive.name, filesystem=filesystem, partitioning="hive")
    filtered = dataset.filter((pc.field("year") > 2020) & (pc.field("z") == 1))
    assert read(filtered, ["x", "code"]).to_pydict() == {"x": [11], "code": ["7"]}
    assert read(dataset.filter(pc.field("year") > 3000), ["x"]).num_rows == 0
    assert all(map(os.path.isfile, open_reader(filtered, Needs([])).files))
    assert read(dataset.scanner(columns={"w": pc.field("x") * 2}), ["w"])["w"].to_pylist() == [0, 20, 2, 22, 4, 24]
    assert read(ds.dataset(TABLE)).to_pydict() == USED


@pytest.mark.parametrize("wrap", [str, ds.dataset])
def test_files_that_disagree_are_widened_or_named(tmp_path, wrap):
    save(tmp_path / "a.parquet", pa.table({"x": pa.array([0.5], pa.float32()), "g": [None], "n": [1], "only": [1]}))
    save(tmp_path / "b.parquet", pa.table({"n": ["one"], "g": pa.array(["a"]).dictionary_encode(), "x": [0.1]}))
    assert read(wrap(tmp_path)).to_pydict() == {"g": [None, "a"], "x": [0.5, 0.1]}
    with pytest.raises(DataError, match=r"'n' is string in .*b\.parquet but int64 in .*a\.parquet"):
        read(wrap(tmp_path), ["n"])
    with pytest.raises(UnknownColumnError, match=r"no column 'only' in .*b\.parquet"):
        read(wrap(tmp_path), ["only"])
    save(tmp_path / "c.parquet", pa.table({"x": [2**53 + 1]}))
    with pytest.raises(DataError, match=r"'x' of .*c\.parquet"):
        read(wrap(tmp_path), ["x"])


@pytest.mark.parametrize("name", ["t.parquet", "t.arrow", "t.arrows"])
@pytest.mark.parametrize("lost", [8, 500, 10**6])
def test_a_truncated_file_is_named(tmp_path, name, lost):
    path = save(tmp_path / name)
    path.write_bytes(path.read_bytes()[:-lost])
    with pytest.raises(DataError, match=name):
        read(path)


def test_a_corrupt_page_is_named(tmp_path):
    path = save(tmp_path / "t.parquet")
    path.write_bytes(b"PAR1" + b"\xff" * 100 + path.read_bytes()[104:])
    with pytest.raises(DataError, match=r"t\.parquet.*corrupt"):
        read(path)


def test_a_file_that_changes_between_passes_is_named(tmp_path):
    reader = open_reader(save(tmp_path / "t.parquet"), Needs(["x"]))
    list(reader.batches(["x"], 2000))
    save(tmp_path / "t.parquet", TABLE[:10])
    with pytest.raises(DataError, match=r"t\.parquet changed"):
        list(reader.batches(["x"], 2000))


@pytest.mark.parametrize(
    ("marker", "mend"), [("_delta_log/0.json", "scan_delta"), ("metadata/v1.metadata.json", "iceberg")]
)
def test_table_formats_are_refused_with_the_mend(tmp_path, marker, mend):
    save(tmp_path / ("data/k=1/t.parquet" if mend == "iceberg" else "k=1/t.parquet"))
    save(tmp_path / marker)
    for data in tmp_path, tmp_path / "**" / "*.parquet":
        with pytest.raises(DataError, match=mend):
            read(data)


def test_declared_order_survives(tmp_path):
    order, values = ["low", "mid", "high"], ["high", "mid", "mid", "low"]
    frame = pd.DataFrame({"g": pd.Categorical(values, order)}, index=[3, 1, 4, 1])
    frame.to_parquet(tmp_path / "pandas.parquet", row_group_size=2)
    enum = pl.DataFrame({"g": pl.Series(values, dtype=pl.Enum(order))})
    enum.write_parquet(tmp_path / "polars.parquet", row_group_size=2)
    enum.write_ipc(tmp_path / "polars.arrow")
    for data in [*tmp_path.iterdir(), enum.lazy(), pa.Table.from_pandas(frame).to_reader()]:
        column = read(data, ["g"])["g"]
        assert column.type.ordered and column.to_pylist() == values
        assert all(chunk.dictionary.to_pylist() == order for chunk in column.chunks if len(chunk))
    assert open_reader(tmp_path / "pandas.parquet", Needs([])).names == ["g"]


def test_text_is_coded_unless_it_is_passed_through(tmp_path):
    path = save(tmp_path / "t.parquet")
    assert pa.types.is_dictionary(read(path)["g"].type)
    assert read(path, verbatim={"g"})["g"].type == pa.string()


def test_queries_are_projected_and_run_once():
    calls = []
    counted = pl.col("x").map_batches(lambda x: calls.append(len(x)) or x, pl.Float64, is_elementwise=True)
    lazy = pl.from_arrow(TABLE).lazy().with_columns(counted, bad=pl.col("g").cast(pl.Int8))
    assert read(lazy).to_pydict() == USED and sum(calls) == 1000
    relation = duckdb.from_arrow(TABLE).project('x, g, g::int as bad, x as "a ""b"".c"')
    assert read(relation).to_pydict() == USED
    assert read(relation, ['a "b".c']).column(0).to_pylist() == USED["x"]
    for query in lazy, relation:
        with pytest.raises(DataError, match=r"cannot read the \w+ query"):
            read(query, ["bad"])


@pytest.mark.skipif(pl.__version__.startswith("1.2"), reason="it reads the name as a pattern even by position")
def test_a_name_in_a_query_is_no_pattern():
    assert read(pl.LazyFrame({"^a.*$": [1], "ab": [2]}), ["^a.*$"]).to_pydict() == {"^a.*$": [1]}


def test_a_stream_is_evened_out_and_read_once():
    stream = TABLE.to_reader(max_chunksize=1)
    batches = list(open_reader(stream, Needs(["x"])).batches(["x"], 4000))
    assert [(batch.first_row, batch.table["x"].num_chunks) for batch in batches] == [(i, 1) for i in (0, 250, 500, 750)]
    with pytest.raises(DataError, match="exhausted"):
        read(stream)


def test_ctrl_c_inside_a_stream_stops_the_reading():
    def interrupted():
        yield from TABLE.to_batches()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        read(pa.RecordBatchReader.from_batches(TABLE.schema, interrupted()))
    with pytest.raises(DataError, match="KeyboardInterrupt"):  # the C stream interface carries only a message
        read(pa.RecordBatchReader.from_stream(pa.RecordBatchReader.from_batches(TABLE.schema, interrupted())))


def test_what_cannot_be_read_is_explained(tmp_path):
    twice = pa.table([[1], [2], [3]], names=["x", "x", "g"])
    for data, message in [
        (42, "type int; pass a pandas"),
        ([], "list of files is empty"),
        (tmp_path / "absent.parquet", "no file or folder"),
        (tmp_path / "*.csv", "no Parquet, Arrow or CSV files"),
        (save(tmp_path / "twice.parquet", twice), "2 columns are named 'x'"),
        (TABLE.rename_columns(["X", "g", "u"]).to_reader(), "did you mean 'X'"),
    ]:
        with pytest.raises(DataError, match=message):
            read(data)
