"""pyarrow Datasets.

Arrow's scanner reads far ahead, and silently bends every file to the first one's schema. So a plain dataset of
Parquet or IPC files only supplies its files, keys and filter, and the scanner is left for what it alone can read.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.dataset as ds

from ..reader import Batch, Needs, Reader
from ..streams import StreamReader, failures_of
from ..tables import check_names, value_type, visible_names
from .columnar import IpcPart, ParquetPart
from .listing import File
from .parts import FilesReader

_WHAT = "the pyarrow dataset"


def scanner_reader(scanner: Any, needs: Needs) -> Reader:
    schema = scanner.projected_schema
    return StreamReader(_WHAT, visible_names(schema), lambda _: schema, lambda _: scanner.to_batches(), needs)


def dataset_reader(dataset: Any, needs: Needs) -> Reader:
    files: list[File] = []
    with failures_of(_WHAT):
        if isinstance(dataset, ds.FileSystemDataset) and dataset.filesystem is not None:
            files = [File(dataset.filesystem, info, "") for info in dataset.filesystem.get_file_info(dataset.files)]
        if files and (reader := _read_directly(dataset, files, needs)):
            return reader

    def run(columns: Sequence[str]) -> Any:
        return dataset.to_batches(columns=list(columns), batch_readahead=2, fragment_readahead=1)

    local = [path for file in files if (path := file.local_path)]
    return StreamReader(_WHAT, visible_names(dataset.schema), lambda _: dataset.schema, run, needs, local)


def _read_directly(dataset: Any, files: list[File], needs: Needs) -> Reader | None:
    is_parquet = isinstance(dataset.format, ds.ParquetFileFormat)
    # Arrow has no public way to ask a dataset for its filter.
    if not (is_parquet or isinstance(dataset.format, ds.IpcFileFormat)) or not hasattr(dataset, "_scan_options"):
        return None
    condition = dataset._scan_options.get("filter")
    everything = list(dataset._get_fragments(None))
    fragments = (condition is not None and list(dataset._get_fragments(condition))) or everything
    found = [ds.get_partition_keys(fragment.partition_expression) for fragment in everything]
    key_names = [name for name in dataset.schema.names if any(name in keys for keys in found)]
    own = {field.name: field.type for field in dataset.schema if field.name not in key_names}
    if own != {field.name: field.type for field in everything[0].physical_schema if field.name not in key_names}:
        return None  # the user gave a schema
    if is_parquet and fragments[0].num_row_groups != fragments[0].metadata.num_row_groups:
        return None  # the user chose row groups

    by_path = {file.name: file for file in files}
    chosen = [by_path[fragment.path] for fragment in fragments]
    found = [ds.get_partition_keys(fragment.partition_expression) for fragment in fragments]
    keys = {
        name: pa.array([keys.get(name) for keys in found], value_type(dataset.schema.field(name).type))
        for name in key_names
    }
    part = ParquetPart if is_parquet else IpcPart
    reader = FilesReader(chosen, keys, lambda index: part(chosen[index], needs), needs)
    reader.files = [path for file in files if (path := file.local_path)]
    return reader if condition is None else _Filtered(reader, condition, dataset.schema)


class _Filtered:
    """The rows of a reader that meet an Arrow expression."""

    rows = None

    def __init__(self, reader: Reader, condition: Any, schema: pa.Schema) -> None:
        self.names, self.files, self.rereadable, self._reader = reader.names, reader.files, reader.rereadable, reader
        self._condition = condition
        self._tested = [name for name in schema.names if _refers_to(condition, name, schema)]

    def schema(self, columns: Sequence[str]) -> pa.Schema:
        check_names(self._tested, self.names)
        return self._reader.schema(columns)

    def batches(self, columns: Sequence[str], batch_bytes: int, skip: int = 0) -> Iterator[Batch]:
        number = first = 0
        for batch in self._reader.batches(list(dict.fromkeys([*columns, *self._tested])), batch_bytes):
            with failures_of(_WHAT):
                table = batch.table.filter(self._condition).select(columns)
            if table.num_rows:
                if number >= skip:
                    yield Batch(table, "", first)
                number, first = number + 1, first + table.num_rows


def _refers_to(condition: Any, name: str, schema: pa.Schema) -> bool:
    if name not in str(condition):
        return False
    try:
        ds.Scanner.from_batches([], schema=schema.remove(schema.get_field_index(name)), filter=condition)
    except pa.ArrowInvalid:
        return True
    return False
