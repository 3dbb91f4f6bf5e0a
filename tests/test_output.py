"""Output files appear whole or not at all."""

import errno
import os

import pyarrow as pa
import pytest
from logitfast.errors import DataError
from logitfast.export.batches import inert_text, write_batches
from logitfast.export.output import atomic_write
from logitfast.sources.opening import open_reader
from logitfast.sources.reader import Needs


def scored():
    batches = [
        pa.record_batch({"id": pa.array([id]).dictionary_encode(), "p": [p]}) for id, p in [("007", 0.1), ("b", 1 / 3)]
    ]
    return pa.RecordBatchReader.from_batches(batches[0].schema, batches)


@pytest.mark.parametrize("suffix", ["parquet", "arrow", "arrows", "csv", "tsv", "CSV.gz"])
def test_batches_come_back_from_every_format(tmp_path, suffix):
    path = tmp_path / f"out.{suffix}"
    write_batches(scored(), path, [])
    batches = open_reader(path, Needs(["p"], verbatim=frozenset({"id"}))).batches(["id", "p"], 1 << 20)
    assert pa.concat_tables(batch.table for batch in batches).to_pydict() == {"id": ["007", "b"], "p": [0.1, 1 / 3]}
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("fault", "raised"), [(OSError(errno.ENOSPC, "No space left"), DataError), (KeyboardInterrupt(), KeyboardInterrupt)]
)
def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path, fault, raised):
    path = tmp_path / "out.json"
    path.write_text("old")
    with (
        pytest.raises(raised, match=r"out\.json: No space" if raised is DataError else None),
        atomic_write(path) as file,
    ):
        file.write(b"half")
        raise fault
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("suffix", ["parquet", "arrow", "csv"])
def test_a_source_that_fails_midway_leaves_no_output(tmp_path, suffix):
    def failing():
        yield from scored()
        raise DataError("bad row")

    with pytest.raises(DataError, match=r"^bad row$"):
        write_batches(pa.RecordBatchReader.from_batches(scored().schema, failing()), tmp_path / f"out.{suffix}", [])
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_an_input_is_never_replaced(tmp_path, link):
    source = tmp_path / "in.csv"
    source.write_text("rows")
    link(source, tmp_path / "alias.csv")
    for path in source, tmp_path / "alias.csv":
        with pytest.raises(DataError, match="is an input"):
            write_batches(scored(), path, [str(source)])
    assert source.read_text() == "rows"


def test_permissions_are_those_of_an_ordinary_write(tmp_path):
    plain, new, private = tmp_path / "plain.csv", tmp_path / "new.csv", tmp_path / "private.csv"
    plain.touch()
    private.touch(0o600)
    before = private.stat().st_mode
    for path in new, private:
        write_batches(scored(), path, [])
    assert (new.stat().st_mode, private.stat().st_mode) == (plain.stat().st_mode, before)


def test_a_bad_destination_is_named(tmp_path):
    with pytest.raises(DataError, match=r"format of .*out\.xlsx"):
        write_batches(scored(), tmp_path / "out.xlsx", [])
    with pytest.raises(DataError, match=r"cannot write .*absent"):
        write_batches(scored(), tmp_path / "absent" / "out.csv", [])


@pytest.mark.parametrize("kind", [pa.string(), pa.string_view(), pa.dictionary(pa.int32(), pa.string())])
def test_text_that_a_spreadsheet_would_run_stays_text(kind):
    cells = pa.array(["=1+1", " @x", "+A1", "-2+3", "-2.5", "a=b", None], kind)
    assert inert_text(cells).to_pylist() == ["'=1+1", "' @x", "'+A1", "'-2+3", "-2.5", "a=b", None]


def test_csv_output_is_guarded_in_header_and_cells(tmp_path):
    write_batches(pa.table({"=h": ["=1"], "n": [-1]}).to_reader(), tmp_path / "out.csv", [])
    assert (tmp_path / "out.csv").read_text() == '"\'=h","n"\n"\'=1",-1\n'
