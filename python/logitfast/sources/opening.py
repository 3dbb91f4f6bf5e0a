"""The reader for whatever was passed as `data`, other than a frame in memory."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

from ..errors import DataError
from . import streams
from .csv.options import Csv
from .memory.frames import is_from
from .reader import Needs, Reader
from .tables import value_type
from .versions import require_supported

if TYPE_CHECKING:
    from .csv.part import CsvPart
    from .files.listing import File
    from .files.parts import Part

_ACCEPTED = (
    "a pandas or Polars frame, a pyarrow Table, Dataset or RecordBatchReader, a dict of columns, a Polars LazyFrame, "
    "a DuckDB relation, a Dask or Spark DataFrame, an object with __arrow_c_stream__, lf.csv(...), "
    "or a path, folder, glob or list of Parquet, Arrow or CSV files"
)


def open_reader(data: object, needs: Needs) -> Reader:
    """A reader of files, a dataset, a query or a stream. No rows are read yet."""
    if isinstance(data, str | os.PathLike | Csv):
        return _open_files([data], needs)
    if isinstance(data, list | tuple) and all(isinstance(item, str | os.PathLike | Csv) for item in data):
        return _open_files(data, needs)
    if is_from(data, "polars", "LazyFrame"):
        require_supported("polars")
        return streams.polars_query(data, sys.modules["polars"], needs)
    if is_from(data, "duckdb", "DuckDBPyRelation"):
        require_supported("duckdb")
        return streams.duckdb_query(data, needs)
    if is_from(data, "pyarrow.dataset", "Dataset") or is_from(data, "pyarrow.dataset", "Scanner"):
        from .files.datasets import dataset_reader, scanner_reader

        if is_from(data, "pyarrow.dataset", "Dataset"):
            return dataset_reader(data, needs)
        return scanner_reader(data, needs)
    if hasattr(data, "__arrow_c_stream__"):
        return streams.arrow_stream(data, needs)
    raise DataError(f"cannot read data of type {type(data).__name__}; pass {_ACCEPTED}")


def _open_files(items: Sequence[str | os.PathLike[str] | Csv], needs: Needs) -> Reader:
    from .files.columnar import IpcPart, ParquetPart
    from .files.foreign import refuse_foreign
    from .files.listing import list_files
    from .files.partitions import keys_in_paths, typed_key
    from .files.parts import FilesReader

    listed: list[tuple[File, Csv | None]] = []
    for item in items:
        options = item if isinstance(item, Csv) else None
        locations = item.paths if isinstance(item, Csv) else [os.fsdecode(item)]
        for location in locations:
            listed += [(file, options) for file in list_files(location, any_text=options is not None)]
    if not listed:
        raise DataError("the list of files is empty")
    files = [file for file, _ in listed]
    found = keys_in_paths(files, needs)
    key_names = list(dict.fromkeys(name for keys in found for name in keys))
    text_parts: list[CsvPart] = []

    @cache
    def open_part(index: int) -> Part:
        file, options = listed[index]
        part: Part
        form = file.format() if options is None else "csv"
        if form == "parquet":
            part = ParquetPart(file, needs)
        elif form == "ipc":
            part = IpcPart(file, needs)
        else:
            from .csv.part import CsvPart

            if options is None:
                refuse_foreign(file.name)
            part = CsvPart(file, options or Csv(()), needs, text_parts)
        for name in {*needs.columns, *needs.verbatim}.intersection(key_names):
            if name not in found[index] and name not in part.names:
                raise DataError(f"{file.name} is in no {name}=... folder, unlike the other files; move or remove it")
        return part

    stored = {}
    if key_names and listed[0][1] is None and files[0].format() in ("parquet", "ipc"):
        with suppress(DataError):  # the first file may yet be pruned
            first = open_part(0)
            stored_keys = [name for name in key_names if name in first.names]
            stored = {field.name: value_type(field.type) for field in first.schema(stored_keys)}
    keys = {name: typed_key([keys.get(name) for keys in found], stored.get(name), needs, name) for name in key_names}
    return FilesReader(files, keys, open_part, needs)
