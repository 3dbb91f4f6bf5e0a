"""Arrow tables brought to one schema and to an even size."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from ..errors import DataError, unknown_column
from . import periods
from .reader import Needs

LABELS = pa.dictionary(pa.int32(), pa.string())

_MAX_CHUNKS = 1024
"""Each chunk has a fixed cost, which its bytes do not show."""


def is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind))


def value_type(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def visible_names(schema: pa.Schema) -> list[str]:
    """The columns, without the unnamed index that pandas or Dask stores among them."""
    return [name for name in schema.names if not name.startswith(("__index_level_", "__null_dask_index__"))]


def index_names(schema: pa.Schema) -> list[str]:
    """The columns that hold a pandas index. A range is described instead of stored."""
    return [name for name in (schema.pandas_metadata or {}).get("index_columns", []) if isinstance(name, str)]


def check_names(columns: Iterable[str], names: Sequence[str], where: str = "") -> None:
    """Refuse a column that is not among `names` exactly once."""
    counts = Counter(names)
    for column in columns:
        if counts[column] == 0:
            raise unknown_column(column, names, where)
        if counts[column] > 1:
            raise DataError(f"{counts[column]} columns are named {column!r} in {where or 'the data'}; rename one")


def delivered(schema: pa.Schema, columns: Sequence[str], needs: Needs) -> pa.Schema:
    """The types in which stored columns are handed on. A pandas Categorical declares its order, `ordered` or not."""
    categorical: set[str] = set()
    if any(pa.types.is_dictionary(schema.field(name).type) for name in columns):
        described = (schema.pandas_metadata or {}).get("columns", [])
        categorical = {entry.get("field_name") for entry in described if entry.get("pandas_type") == "categorical"}

    def kind(name: str) -> pa.DataType:
        stored = schema.field(name).type
        if name in needs.verbatim and name not in needs.kinds:
            return stored
        if periods.frequency_of(schema.field(name)):
            return periods.STARTS
        # A slice of string views holds on to all the text of its parent, so its size could not be budgeted.
        values = pa.large_string() if pa.types.is_string_view(value_type(stored)) else value_type(stored)
        if pa.types.is_dictionary(stored):
            # Polars before 1.44 marks an Enum by a note on its field, and not as ordered.
            is_enum = any(key.startswith(b"_PL_ENUM_VALUES") for key in schema.field(name).metadata or ())
            is_declared = stored.ordered or is_enum or (name in categorical and name != needs.outcome)
            return pa.dictionary(pa.int32(), values, is_declared)
        return values

    return pa.schema([(name, kind(name)) for name in columns])


def widen(a: pa.DataType, b: pa.DataType) -> pa.DataType | None:
    """A type that holds the values of both, if there is one. `conform` refuses the odd value that it does not."""
    types = pa.types
    if a == b or types.is_null(b):
        return a
    if types.is_null(a):
        return b
    if types.is_dictionary(a) or types.is_dictionary(b):
        values = widen(value_type(a), value_type(b))
        ordered = all(types.is_dictionary(kind) and kind.ordered for kind in (a, b))
        return pa.dictionary(pa.int32(), values, ordered) if values and (ordered or is_text(values)) else values
    if is_text(a) or is_text(b):
        return pa.large_string() if is_text(a) and is_text(b) else None
    for one, other in (a, b), (b, a):
        if types.is_floating(one) and (types.is_floating(other) or types.is_integer(other) or types.is_decimal(other)):
            return pa.float64()
        if types.is_timestamp(one) and types.is_date(other):
            return one
    if types.is_timestamp(a) and types.is_timestamp(b) and a.tz and b.tz:
        b = pa.timestamp(b.unit, a.tz)
    try:
        return pa.unify_schemas([pa.schema([("", a)]), pa.schema([("", b)])], promote_options="permissive").types[0]
    except pa.ArrowException:
        return None


def common_schema(a: pa.Schema, b: pa.Schema, where: tuple[str, str] = ("one partition", "another")) -> pa.Schema:
    """Types that hold the values of both."""
    kinds = list(map(widen, a.types, b.types))
    for name, kind, one, other in zip(a.names, kinds, a.types, b.types, strict=True):
        if kind is None:
            raise DataError(
                f"column {name!r} is {value_type(one)} in {where[0]}, but {value_type(other)} in {where[1]}; "
                "convert it to one type throughout"
            )
    return pa.schema(zip(a.names, kinds, strict=True))


def table_of(columns: Sequence[Any], names: Sequence[str], rows: int) -> pa.Table:
    """A table that keeps its number of rows even without columns."""
    if not names:
        return pa.table([pa.nulls(rows)], names=[""]).select([])
    return pa.table(list(columns), names=list(names))


def conform(table: pa.Table, schema: pa.Schema, where: str) -> pa.Table:
    """The columns of `schema`, in its types."""
    if table.schema.equals(schema):
        return table.replace_schema_metadata() if table.num_columns else table
    columns = []
    for field in schema:
        column = table.column(field.name)
        try:
            if field.type == periods.STARTS:
                column = periods.with_starts(table.select([field.name])).column(0)
            if column.type != field.type:
                column = pa.chunked_array([_cast(chunk, field.type) for chunk in column.chunks], field.type)
        except pa.ArrowException as error:
            raise DataError(
                f"column {field.name!r} of {where} is {column.type}, and cannot be read as {field.type} like the rest "
                f"({error}); store it as one type throughout"
            ) from error
        columns.append(column)
    return table_of(columns, schema.names, table.num_rows)


def _cast(array: pa.Array, kind: pa.DataType) -> pa.Array:
    if pa.types.is_decimal(array.type) and pa.types.is_floating(kind):
        return array.cast(pa.large_string()).cast(kind)  # the direct cast can miss the nearest float
    if not pa.types.is_dictionary(kind) or pa.types.is_null(array.type):
        return array.cast(kind)
    if not pa.types.is_dictionary(array.type):
        array = array.cast(kind.value_type).dictionary_encode()
    indices = array.indices.cast(kind.index_type)
    labels = array.dictionary.cast(kind.value_type)
    return pa.DictionaryArray.from_arrays(indices, labels, ordered=kind.ordered, safe=False)


def joined(tables: Sequence[pa.Table]) -> pa.Table:
    """A copy of the tables end to end, sharing no rows with them, with one chunk a column where possible."""
    whole = pa.concat_tables(tables)
    return table_of([_joined(column) for column in whole.columns], whole.column_names, sum(map(len, tables)))


def _joined(column: pa.ChunkedArray) -> Any:
    chunks = column.chunks
    # Merging dictionaries that differ would put their labels in order of appearance.
    declared = pa.types.is_dictionary(column.type) and column.type.ordered
    if not chunks or (declared and not all(chunk.dictionary.equals(chunks[0].dictionary) for chunk in chunks)):
        return column
    try:
        return pa.concat_arrays(chunks)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):  # more labels or text than one array of this type holds
        return column


def bytes_of(rows: pa.RecordBatch | pa.Table) -> int:
    """Before pyarrow 24, `nbytes` fails on views, so all of their buffers count, even for a slice."""
    return sum(column.get_total_buffer_size() if _has_views(column.type) else column.nbytes for column in rows.columns)


def _has_views(kind: pa.DataType) -> bool:
    if isinstance(kind, pa.BaseExtensionType):
        return _has_views(kind.storage_type)
    if pa.types.is_dictionary(kind):
        return _has_views(kind.value_type)
    if pa.types.is_string_view(kind) or pa.types.is_binary_view(kind):
        return True
    return any(_has_views(kind.field(k).type) for k in range(kind.num_fields))


def evened(batches: Iterable[pa.RecordBatch], batch_bytes: int) -> Iterator[pa.Table]:
    """The same rows in tables of about `batch_bytes`: large batches are sliced, and small ones gathered as chunks."""
    held: list[pa.RecordBatch] = []
    size = 0
    for batch in batches:
        if batch.num_rows == 0:
            continue
        nbytes = max(bytes_of(batch), batch.num_rows)
        slices = math.ceil(nbytes / batch_bytes)
        step = math.ceil(batch.num_rows / slices)
        for start in range(0, batch.num_rows, step):
            held.append(batch.slice(start, step))
            size += nbytes * held[-1].num_rows // batch.num_rows
            if 2 * size >= batch_bytes or len(held) == _MAX_CHUNKS:
                yield pa.Table.from_batches(held)
                held = []
                size = 0
    if held:
        yield pa.Table.from_batches(held)
