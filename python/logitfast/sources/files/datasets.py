"""pyarrow Datasets.

Arrow's scanner reads far ahead, and silently bends every file to the first one's schema. So a plain dataset of
Parquet or IPC files only supplies its files and keys. The scanner is left for what it alone can read, such as a
dataset with a filter, and a file that it would bend is then refused.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.dataset as ds

from ...errors import DataError
from ..reader import Needs, Reader
from ..streams import failures_of, schema_reader
from ..tables import check_names, delivered, is_text, value_type, widen
from .columnar import IpcPart, ParquetPart, wrapping_columns
from .listing import File
from .parts import FilesReader

_WHAT = "the pyarrow dataset"
_READ_AHEAD = {"batch_readahead": 2, "fragment_readahead": 1}


def scanner_reader(scanner: Any, needs: Needs) -> Reader:
    return schema_reader(_WHAT, scanner.projected_schema, lambda columns: _scanned(scanner, columns), needs)


def _scanned(scanner: Any, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
    """A scanner's batches. Timestamps among the columns are checked in each file."""
    schema = scanner.projected_schema
    times = {name for name in columns if pa.types.is_timestamp(schema.field(name).type)}
    if not times:
        yield from scanner.to_batches()
        return
    checked: set[str] = set()
    for batch, fragment in scanner.scan_batches():
        if isinstance(fragment, ds.ParquetFileFragment) and fragment.path not in checked:
            _refuse_wrapping(fragment, times)
            checked.add(fragment.path)
        yield batch


def _refuse_wrapping(fragment: Any, columns: Collection[str]) -> None:
    for name in wrapping_columns(fragment, columns):
        raise DataError(
            f"pyarrow's scanner would misread column {name!r} of {fragment.path}, which has times outside the years "
            "1677 to 2262; pass the path, and select the rows with where="
        )


def dataset_reader(dataset: Any, needs: Needs) -> Reader:
    files: list[File] = []
    with failures_of(_WHAT):
        if isinstance(dataset, ds.FileSystemDataset) and dataset.filesystem is not None:
            files = [File(dataset.filesystem, info, "") for info in dataset.filesystem.get_file_info(dataset.files)]
        is_columnar = files and isinstance(dataset.format, ds.ParquetFileFormat | ds.IpcFileFormat)
        if is_columnar and _has_types_of(dataset, files[0]):
            fragments = _whole_fragments(dataset)
            if fragments is None:
                return _scan_checked(dataset, files, needs)
            return _read_directly(dataset, files, fragments, needs)

    def run(columns: Sequence[str]) -> Any:
        return _scanned(dataset.scanner(columns=list(columns), **_READ_AHEAD), columns)

    return schema_reader(_WHAT, dataset.schema, run, needs, _local(files))


def _local(files: Sequence[File]) -> list[str]:
    return [path for file in files if (path := file.local_path)]


def _key_names(dataset: Any, stored: pa.Schema) -> set[str]:
    """The partition keys, given one file's schema. With no partitioning, Arrow reports every column as a key."""
    keys = set() if dataset.partitioning is None else set(dataset.partitioning.schema.names)
    return set() if keys >= set(stored.names) else keys


def _has_types_of(dataset: Any, file: File) -> bool:
    """Whether the schema is this file's with partition keys, rather than one that the user gave."""
    stored = dataset.format.inspect(file.name, file.filesystem)
    keys = _key_names(dataset, stored)
    dataset_types = {field.name: field.type for field in dataset.schema if field.name not in keys}
    return dataset_types == {field.name: field.type for field in stored if field.name not in keys}


def _whole_fragments(dataset: Any) -> list[Any] | None:
    """The dataset's fragments, or None if it selects rows within them: by a filter, or by row groups."""
    try:
        fragments = list(dataset.get_fragments())
    except ValueError:  # Arrow's only sign that a dataset has a filter
        return None
    if isinstance(dataset.format, ds.ParquetFileFormat) and any(
        fragment.num_row_groups != fragment.metadata.num_row_groups for fragment in fragments[:1]
    ):
        return None
    return fragments


def _read_directly(dataset: Any, files: list[File], fragments: list[Any], needs: Needs) -> Reader:
    by_path = {file.name: file for file in files}
    chosen = [by_path[fragment.path] for fragment in fragments]
    found = [ds.get_partition_keys(fragment.partition_expression) for fragment in fragments]
    keys = {
        field.name: pa.array([fragment_keys.get(field.name) for fragment_keys in found], value_type(field.type))
        for field in dataset.schema
        if any(field.name in fragment_keys for fragment_keys in found)
    }
    part = ParquetPart if isinstance(dataset.format, ds.ParquetFileFormat) else IpcPart
    return FilesReader(chosen, keys, lambda index: part(chosen[index], needs), needs)


def _scan_checked(dataset: Any, files: list[File], needs: Needs) -> Reader:
    """Arrow's scanner, with each file checked as its first rows arrive."""
    _check_filter(dataset, files)
    schema = dataset.schema
    by_path = {file.name: file for file in files}

    def run(columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        checked: set[str] = set()
        for batch, fragment in dataset.scanner(columns=list(columns), **_READ_AHEAD).scan_batches():
            if batch.num_rows and fragment.path not in checked:
                keys = ds.get_partition_keys(fragment.partition_expression)
                stored = [name for name in columns if name not in keys]
                _check_types(fragment.path, fragment.physical_schema, stored, schema)
                if isinstance(fragment, ds.ParquetFileFragment):
                    _refuse_wrapping(fragment, stored)
                    _check_order(ParquetPart(by_path[fragment.path], needs), fragment, stored, needs)
                checked.add(fragment.path)
            yield batch
        for path in checked:
            by_path[path].check_unchanged()

    return schema_reader(_WHAT, schema, run, needs, _local(files))


def _check_filter(dataset: Any, files: list[File]) -> None:
    """Refuse a file in which the filter would test nulls or bent values, and so leave out rows unseen."""
    first = dataset.format.inspect(files[0].name, files[0].filesystem)
    keys = _key_names(dataset, first)
    columns = [name for name in first.names if name not in keys]
    if not _is_filtered_on(dataset, columns):
        return
    times = {name for name in columns if pa.types.is_timestamp(first.field(name).type)}
    filtered_times = {name for name in times if _is_filtered_on(dataset, [name])}
    if filtered_times and isinstance(dataset.format, ds.ParquetFileFormat):
        for file in files:
            with suppress(OSError, pa.ArrowException):  # as below
                _refuse_wrapping(dataset.format.make_fragment(file.name, file.filesystem), filtered_times)
    for file in files[1:]:
        # The filter may rule out a file that cannot be read. If it does not, the scanner fails on that file.
        with suppress(OSError, pa.ArrowException):
            stored = dataset.format.inspect(file.name, file.filesystem)
            kinds = dict(zip(stored.names, stored.types, strict=True))
            differing = [name for name in columns if kinds.get(name) != first.field(name).type]
            tested = [name for name in differing if _is_filtered_on(dataset, [name])]
            _check_types(file.name, stored, tested, dataset.schema)


def _is_filtered_on(dataset: Any, columns: Sequence[str]) -> bool:
    """Whether the filter names any of the columns. Arrow does not show a filter, but cannot bind it without them."""
    others = pa.schema([field for field in dataset.schema if field.name not in columns])
    try:
        dataset.replace_schema(others).scanner()
    except pa.ArrowInvalid:
        return True
    return False


def _check_types(path: str, stored: pa.Schema, columns: Sequence[str], schema: pa.Schema) -> None:
    """Refuse a file whose columns the scanner would fill with nulls, or convert to a type that may not hold them."""
    check_names(columns, stored.names, path)
    for name in columns:
        file_type = stored.field(name).type
        common = schema.field(name).type
        wide = widen(common, file_type)
        if wide is None or not (is_text(value_type(wide)) or value_type(wide) == value_type(common)):
            raise DataError(
                f"column {name!r} is {file_type} in {path} but {common} in the dataset; "
                "give the dataset a schema that holds both, or select the rows with where= in place of its filter"
            )


def _check_order(part: ParquetPart, fragment: Any, columns: Sequence[str], needs: Needs) -> None:
    """Refuse a file for which the scanner would report an order of levels that was not stored."""
    scanned = delivered(fragment.physical_schema, columns, needs)
    for stored, read in zip(part.schema(columns), scanned, strict=True):
        if pa.types.is_dictionary(read.type) and read.type.ordered and not stored.type.ordered:
            raise DataError(
                f"pyarrow's scanner can misread column {stored.name!r} of {fragment.path}; "
                "pass the dataset without its filter, and select the rows with where="
            )
