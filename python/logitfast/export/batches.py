"""Streams of rows, written as Parquet, Arrow or CSV. Text that a spreadsheet would run is made inert."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, BinaryIO

import pyarrow as pa

from ..errors import DataError
from ..sources.files.formats import SUFFIXES, format_of, is_gzipped
from ..sources.tables import is_text, value_type
from .output import atomic_write

_GZIP_LEVEL = 6
"""The default of the gzip program. Python's 9 is far slower, for a file of about the same size."""


def write_batches(reader: pa.RecordBatchReader, path: str | os.PathLike[str], inputs: Sequence[str] = ()) -> None:
    """Write a stream as Parquet, Arrow IPC or CSV, as the suffix of `path` says, one batch at a time."""
    name = os.fspath(path)
    form = format_of(name)
    if form is None:
        raise DataError(f"cannot tell the format of {name}; end its name in one of {', '.join(SUFFIXES)}")
    with atomic_write(name, inputs) as file, _refusals(name):
        {"parquet": _write_parquet, "ipc": _write_ipc, "csv": _write_csv}[form](reader, file, name.lower())


def write_csv(reader: pa.RecordBatchReader, file: BinaryIO) -> None:
    """Write a stream as CSV to an open file, such as stdout."""
    with _refusals("CSV"):
        _write_csv(reader, file, "")


@contextmanager
def _refusals(name: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError) as error:
        raise DataError(f"cannot write {name}: {error}") from error


def inert_text(array: Any) -> Any:
    """An Arrow array with `'` before each text that a spreadsheet would run as a formula. Numbers are left alone."""
    import pyarrow.compute as pc

    if not is_text(value_type(array.type)):
        return array
    text = _decoded(array).cast(pa.string())
    guarded = pc.replace_substring_regex(text, r"^([\t\r]|\s*[=+\-@])", r"'\1")
    return pc.if_else(pc.match_substring_regex(text, r"^[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"), text, guarded)


def _decoded(array: Any) -> Any:
    if not pa.types.is_dictionary(array.type):
        return array
    values = array.type.value_type
    if pa.types.is_string_view(values):  # Arrow cannot gather views
        return array.cast(pa.dictionary(array.type.index_type, pa.large_string())).cast(pa.large_string()).cast(values)
    return array.cast(values)


def _write_parquet(reader: pa.RecordBatchReader, file: BinaryIO, name: str) -> None:
    import pyarrow.parquet as pq

    repetitive = [field.name for field in reader.schema if not pa.types.is_floating(field.type)]
    with pq.ParquetWriter(file, reader.schema, use_dictionary=repetitive) as writer:
        for batch in reader:
            writer.write_batch(batch)


def _write_ipc(reader: pa.RecordBatchReader, file: BinaryIO, name: str) -> None:
    if name.endswith(".arrows"):
        with pa.ipc.new_stream(file, reader.schema) as writer:
            for batch in reader:
                writer.write_batch(batch)
        return
    # The file format allows a column one dictionary, and each batch may bring its own.
    schema = pa.schema([field.with_type(value_type(field.type)) for field in reader.schema])
    with pa.ipc.new_file(file, schema) as writer:
        for batch in reader:
            writer.write_batch(pa.record_batch([_decoded(column) for column in batch.columns], schema=schema))


def _write_csv(reader: pa.RecordBatchReader, file: BinaryIO, name: str) -> None:
    import gzip

    import pyarrow.csv as pacsv

    names = inert_text(pa.array(reader.schema.names, pa.string())).to_pylist()

    def inert(table: Any) -> pa.Table:
        columns = [inert_text(column) for column in table.columns]
        # A null in a lone column would make a blank line, which readers skip. So a row's one score is never null.
        is_lone_score = len(names) == 1 or names[-1] in ("probability", "logit", "odds")
        if is_lone_score and pa.types.is_floating(columns[-1].type):
            columns[-1] = columns[-1].fill_null(math.nan)
        return pa.table(columns, names=names)

    options = pacsv.WriteOptions(delimiter="\t" if name.removesuffix(".gz").endswith(".tsv") else ",")
    with (
        gzip.GzipFile("", "wb", _GZIP_LEVEL, file) if is_gzipped(name) else nullcontext(file) as sink,
        pacsv.CSVWriter(sink, inert(reader.schema.empty_table()).schema, write_options=options) as writer,
    ):
        for batch in reader:
            writer.write_table(inert(batch))
