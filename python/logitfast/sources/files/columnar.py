"""One Parquet or Arrow IPC file, read in bounded memory."""

from __future__ import annotations

import base64
import math
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import pyarrow as pa

from ...errors import DataError
from ..reader import Needs
from ..tables import LABELS, delivered, evened, index_names, is_text, joined, value_type, visible_names
from .formats import FEATHER_V1_MAGIC, IPC_FILE_MAGIC
from .listing import File

_INT96_UNIT = "us"
"""Spark and Hive store timestamps as INT96. In Arrow's default of nanoseconds, years outside 1677 to 2262 wrap."""
_MAX_MICROSECONDS = 2**63 // 1000
"""The distance from 1970 at which nanoseconds wrap."""
_MIN_BUFFER_BYTES = 1 << 14
_MAX_BUFFER_BYTES = 1 << 18
"""Of the buffer through which one column is read."""
_MIN_THREADED_BYTES = 1 << 18
"""Less than this is decoded sooner than threads are woken."""
_MIN_ROW_BYTES = 8
"""Rows count as at least this wide, so that a batch of few or no columns still has a bounded length."""
_CODE_BYTES = 4
_TEXT_OVERHEAD_BYTES = 24
_ASSUMED_TEXT_BYTES = 40
"""Rough sizes in memory: of a dictionary's code, of a text beyond its encoded bytes, and of one of unknown length."""
_STREAM_END = b"\xff\xff\xff\xff\0\0\0\0"
"""A message of length zero, which ends an Arrow stream."""


class ParquetPart:
    rereadable = True

    def __init__(self, file: File, needs: Needs) -> None:
        import pyarrow.parquet as pq

        self.file = file
        self._needs = needs
        with file.opened() as handle:
            parquet = pq.ParquetFile(handle, coerce_int96_timestamp_unit=_INT96_UNIT)
            self.stored = parquet.schema_arrow
            self._categories = _categories(parquet.metadata, self.stored)
            self.rows: int | None = _declared_rows(parquet.metadata)
            self.names = visible_names(self.stored)
            self.index_names: Sequence[str] = index_names(self.stored)
            self._text_bytes = _text_bytes(parquet.metadata, self.stored)
            needed = set(needs.columns)
            labels = {field.name for field in self.stored if field.name in needed and is_text(value_type(field.type))}
            self._dictionary_coded = _dictionary_coded(parquet.metadata, labels)

    def schema(self, columns: Sequence[str]) -> pa.Schema:
        coded = dict.fromkeys(self._coded(columns), LABELS)
        coded |= {name: kind for name, kind in self._categories.items() if name not in self._needs.verbatim}
        fields = delivered(self.stored, columns, self._needs)
        for field in fields:
            # The order of levels is kept only in dictionary pages. Without them Arrow lists labels as they appear.
            is_modelled = field.name in self._needs.columns
            if is_modelled and pa.types.is_dictionary(field.type) and field.name not in self._dictionary_coded:
                coded[field.name] = pa.dictionary(field.type.index_type, field.type.value_type)
        return pa.schema([field.with_type(coded.get(field.name, field.type)) for field in fields])

    def tables(self, columns: Sequence[str], batch_bytes: int, start: int) -> Iterator[tuple[int, pa.Table]]:
        import pyarrow.parquet as pq

        coded = self._coded(columns)
        row_bytes = sum(_CODE_BYTES if name in coded else self._width(name) for name in columns)
        batch_rows = max(1, batch_bytes // max(row_bytes, _MIN_ROW_BYTES))
        column_bytes = batch_bytes // max(len(columns), 1)
        with self.file.opened() as handle:
            # Buffered reads hold a page of each column at a time, however large the row group.
            parquet = pq.ParquetFile(
                handle,
                pre_buffer=False,
                buffer_size=min(max(column_bytes, _MIN_BUFFER_BYTES), _MAX_BUFFER_BYTES),
                read_dictionary=coded,
                page_checksum_verification=True,
                coerce_int96_timestamp_unit=_INT96_UNIT,
            )
            if _declared_rows(parquet.metadata) != self.rows:
                raise self.file.changed()
            for first, end, groups in _runs(parquet.metadata, batch_rows):
                if end <= start:
                    continue
                threads = (end - first) * row_bytes > _MIN_THREADED_BYTES
                if len(groups) > 1:
                    tables = iter([joined([parquet.read_row_groups(groups, columns, use_threads=threads)])])
                else:
                    batch_count = math.ceil((end - first) / batch_rows)
                    even_rows = math.ceil((end - first) / batch_count)
                    batches = parquet.iter_batches(even_rows, groups, columns, use_threads=threads)
                    tables = (pa.Table.from_batches([batch]) for batch in batches)
                for table in tables:
                    yield first, table
                    first += table.num_rows
                if first != end:
                    raise DataError(f"{self.file.name} is corrupt: it holds other rows than its footer counts")

    def _coded(self, columns: Sequence[str]) -> list[str]:
        """The text columns that repeat enough to be read faster as dictionaries."""
        coded = [name for name in columns if name in self._dictionary_coded]
        repetitive = [name for name in coded if self._text_bytes.get(name, _CODE_BYTES) < _CODE_BYTES]
        return [name for name in repetitive if name not in self._needs.verbatim]

    def _width(self, name: str) -> int:
        try:
            return max(1, int(self.stored.field(name).type.bit_width) // 8)
        except ValueError:
            return _TEXT_OVERHEAD_BYTES + int(self._text_bytes.get(name, _ASSUMED_TEXT_BYTES))


def wrapping_columns(fragment: Any, columns: Collection[str]) -> Iterator[str]:
    """Those of the columns in a dataset's Parquet fragment that hold an INT96 time which its scanner would wrap."""
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    stored = fragment.metadata.schema
    for field in fragment.physical_schema:
        if field.type != pa.timestamp("ns") or field.name not in columns:
            continue
        if not any(column.path == field.name and column.physical_type == "INT96" for column in stored):
            continue
        with fragment.open() as handle:
            batches = pq.ParquetFile(handle, coerce_int96_timestamp_unit=_INT96_UNIT).iter_batches(columns=[field.name])
            largest = (pc.max(pc.abs(batch.column(0).cast(pa.int64()))).as_py() or 0 for batch in batches)
            if max(largest, default=0) >= _MAX_MICROSECONDS:
                yield field.name


def _declared_rows(metadata: Any) -> int:
    """The rows in the row groups. Some writers leave the footer's own total at 0."""
    return sum(metadata.row_group(group).num_rows for group in range(metadata.num_row_groups))


def _dictionary_coded(metadata: Any, names: set[str]) -> set[str]:
    """Those of the columns that have a dictionary page wherever they have values, and no DELTA-encoded text.

    Arrow cannot read the DELTA encodings as dictionaries.
    """
    if not names:
        return set()
    paths = [metadata.schema.column(position).path for position in range(metadata.num_columns)]
    positions = [position for position, path in enumerate(paths) if path in names]
    coded = set(names)
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        for chunk in map(group.column, positions):
            encodings = set(chunk.encodings)
            has_delta = encodings & {"DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"}
            has_dictionary = encodings & {"PLAIN_DICTIONARY", "RLE_DICTIONARY"}
            if has_delta or (not has_dictionary and _has_values(chunk)):
                coded.discard(chunk.path_in_schema)
    return coded


def _has_values(chunk: Any) -> bool:
    nulls = chunk.statistics.null_count if chunk.is_stats_set else 0
    return bool(chunk.num_values != (nulls or 0))


def _categories(metadata: Any, read: pa.Schema) -> dict[str, pa.DataType]:
    """Columns that were dictionaries of numbers or dates. Parquet keeps their values, but not the order of levels."""
    if (written := (metadata.metadata or {}).get(b"ARROW:schema")) is None:
        return {}
    fields = zip(pa.ipc.read_schema(pa.py_buffer(base64.b64decode(written))), read, strict=False)
    return {
        now.name: pa.dictionary(pa.int32(), now.type)
        for was, now in fields
        if was.name == now.name and pa.types.is_dictionary(was.type) and pa.types.is_primitive(now.type)
    }


def _text_bytes(metadata: Any, schema: pa.Schema) -> dict[str, float]:
    """The encoded bytes a row of each text column, judged by the first row group."""
    text = {field.name for field in schema if is_text(field.type)}
    if not text or metadata.num_row_groups == 0:
        return {}
    group = metadata.row_group(0)
    chunks = map(group.column, range(group.num_columns))
    rows = max(group.num_rows, 1)
    return {
        chunk.path_in_schema: chunk.total_uncompressed_size / rows for chunk in chunks if chunk.path_in_schema in text
    }


def _runs(metadata: Any, batch_rows: int) -> Iterator[tuple[int, int, list[int]]]:
    """First row, end and members of each run of row groups: as many as fit a batch, or else one."""
    first = 0
    end = 0
    groups: list[int] = []
    for group in range(metadata.num_row_groups):
        rows = metadata.row_group(group).num_rows
        if groups and end + rows - first > batch_rows:
            yield first, end, groups
            first = end
            groups = []
        if rows:
            groups.append(group)
            end += rows
    if groups:
        yield first, end, groups


class IpcPart:
    rereadable = True
    rows: int | None = None

    def __init__(self, file: File, needs: Needs) -> None:
        self.file = file
        self._needs = needs
        with file.opened() as handle:
            head = handle.read(len(IPC_FILE_MAGIC))
            if head.startswith(FEATHER_V1_MAGIC):
                raise DataError(
                    f"{file.name} is in the Feather V1 format, which Arrow has retired; load it with "
                    "pyarrow.feather.read_table and pass the table, or save it again as Feather V2 or Parquet"
                )
            self._is_stream = head != IPC_FILE_MAGIC
            self.stored = self._open(handle, []).schema
            self.names = visible_names(self.stored)
            self.index_names: Sequence[str] = index_names(self.stored)
            # A stream that is cut between two batches reads without complaint.
            if self._is_stream and handle.read_at(len(_STREAM_END), handle.size() - len(_STREAM_END)) != _STREAM_END:
                raise DataError(f"{file.name} is truncated: the Arrow stream has no end marker")

    def schema(self, columns: Sequence[str]) -> pa.Schema:
        return delivered(self.stored, columns, self._needs)

    def tables(self, columns: Sequence[str], batch_bytes: int, start: int) -> Iterator[tuple[int, pa.Table]]:
        with self.file.opened() as handle:
            reader = self._open(handle, [self.stored.get_field_index(name) for name in columns] or [0])
            batches = reader if self._is_stream else map(reader.get_batch, range(reader.num_record_batches))
            first = 0
            for table in evened((batch.select(columns) for batch in batches), batch_bytes):
                if first >= start:
                    table.validate(full=True)  # the format's offsets and codes are taken from the file unchecked
                    yield first, joined([table])
                first += table.num_rows

    def _open(self, handle: pa.NativeFile, fields: list[int]) -> Any:
        handle.seek(0)
        options = pa.ipc.IpcReadOptions(included_fields=fields)
        if self._is_stream:
            return pa.ipc.open_stream(handle, options=options)
        return pa.ipc.open_file(handle, options=options)
