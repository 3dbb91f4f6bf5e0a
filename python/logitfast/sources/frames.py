"""Tables that the caller holds in memory. Only the used columns are touched, one by one, and none is changed."""

from __future__ import annotations

import sys
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from .. import _core
from ..errors import DataError
from .kinds import BOOLEAN, FLOATS, INTEGERS, ColumnType, DeclaredOrder, column_type, readable
from .reader import Needs
from .source import Part, Rows, Scanned, Settings, Source
from .tables import check_names, delivered, visible_names

Column = Any
"""A NumPy vector or an Arrow ChunkedArray."""

_NUMPY_TYPES = {np.dtype(code): INTEGERS for code in "bBhHiIlLqQ"} | {np.dtype(code): FLOATS for code in "fd"}
_NUMPY_TYPES[np.dtype(bool)] = BOOLEAN


def as_column(name: str, values: Any) -> Column:
    """A NumPy vector that the core reads in place, or else an Arrow column."""
    if type(values) is np.ndarray and values.ndim == 1 and values.dtype in _NUMPY_TYPES:
        return values
    try:
        return _converted(name, values)
    except DataError:
        raise
    except (pa.ArrowException, ValueError, TypeError, OverflowError) as error:
        raise DataError(f"column {name!r} is not a column of one type ({error}); convert it") from error


def _converted(name: str, values: Any) -> Column:
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(values, pandas.Series | pandas.Index):
        values = values.values
        if type(values) is np.ndarray:
            return as_column(name, values)
    if pandas and isinstance(values, pandas.Categorical):
        labels = values.categories
        as_text = labels.inferred_type in ("interval", "period") or labels.inferred_type.startswith("mixed")
        codes = pa.array(values.codes, mask=values.codes < 0 if values.codes.min(initial=0) < 0 else None)
        labels = pa.array(labels.astype(str) if as_text else labels)
        labels = labels.combine_chunks() if isinstance(labels, pa.ChunkedArray) else labels
        values = pa.DictionaryArray.from_arrays(codes, labels, ordered=values.ordered, safe=False)
    elif pandas and isinstance(values, pandas.arrays.PeriodArray):
        values = values.to_timestamp()
    elif pandas and isinstance(values, pandas.arrays.SparseArray | pandas.arrays.NumpyExtensionArray):
        return as_column(name, np.asarray(values))
    if isinstance(values, np.ndarray):
        if values.ndim != 1:
            raise DataError(f"column {name!r} has the shape {values.shape}; it must have one dimension")
        if values.dtype.kind in "fiub" and not np.ma.isMaskedArray(values):
            return np.asarray(values, values.dtype if values.dtype in _NUMPY_TYPES else np.float64)
        if values.dtype.kind in "mM" and np.datetime_data(values.dtype)[0] not in ("s", "ms", "us", "ns"):
            values = values.astype(f"{values.dtype.kind}8[s]")
    elif isinstance(values, str | bytes | Mapping | set) or not hasattr(values, "__len__"):
        raise DataError(f"column {name!r} must be a sequence of values, not {values!r:.40}; write [value] for one row")
    if hasattr(values, "__arrow_c_stream__"):
        return values if isinstance(values, pa.ChunkedArray) else pa.chunked_array(values)
    array = values if isinstance(values, pa.Array) else pa.array(values, from_pandas=True)
    return array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])


def dictionaries(table: pa.Table, name: str) -> list[pa.Array]:
    return [chunk.dictionary for chunk in readable(table.select([name])).column(0).chunks]


class Held(Source):
    """Rows in memory: one frame, and no copy of the numbers."""

    @abstractmethod
    def parts(self, columns: tuple[str, ...]) -> list[Any]:
        """The columns, whose `types` have been asked for, as arrays and tables that the core reads."""

    def frame(self, columns: tuple[str, ...], screen: _core.Screen) -> _core.Frame:
        return _core.Frame(self.resident_rows, self.parts(columns), screen, self.settings.thread_count())

    @abstractmethod
    def arrow(self, columns: Sequence[str]) -> pa.Table:
        """The columns as Arrow has them."""

    def scan(self, columns: tuple[str, ...], screen: _core.Screen, request: _core.Request) -> tuple[Rows, Scanned]:
        frame = self.frame(columns, screen)
        return frame, frame.run(request).scanned()

    def order(self, column: str) -> DeclaredOrder:
        return DeclaredOrder(dictionaries(self.arrow([column]), column))

    def frames(self, columns: tuple[str, ...], screen: _core.Screen, keep: Sequence[str] = ()) -> Iterator[Part]:
        yield Part(self.frame(columns, screen), 0, self.arrow(keep).columns if keep else ())

    def kept_schema(self, keep: Sequence[str]) -> pa.Schema:
        return self.arrow(keep).schema.remove_metadata()


class ArrowTable(Held):
    def __init__(self, table: pa.Table, settings: Settings) -> None:
        super().__init__(settings)
        self.table, self.resident_rows = table, table.num_rows

    def names(self) -> Sequence[str]:
        return visible_names(self.table.schema)

    def arrow(self, columns: Sequence[str]) -> pa.Table:
        try:
            return self.table.select(columns)
        except KeyError:
            check_names(columns, self.table.column_names)
            raise

    def types(self, columns: tuple[str, ...]) -> tuple[ColumnType, ...]:
        schema = self.arrow(columns).schema
        types = tuple(map(column_type, columns, schema.types))
        if any(own.categorical for own in types) and schema.metadata:
            described = delivered(schema, columns, Needs(columns)).types
            return tuple(
                own._replace(declared=getattr(kind, "ordered", False))
                for own, kind in zip(types, described, strict=True)
            )
        return types

    def parts(self, columns: tuple[str, ...]) -> list[Any]:
        return [readable(self.arrow(columns))] if columns else []


def table_frame(table: pa.Table, screen: _core.Screen, threads: int) -> _core.Frame:
    return _core.Frame(table.num_rows, [readable(table)] if table.num_columns else [], screen, threads)


class Columns(Held):
    """A dict of columns, and the base of the data frames."""

    def __init__(self, data: Any, settings: Settings) -> None:
        super().__init__(settings)
        self.data = data
        self._columns: dict[str, Column] = {}
        self.resident_rows = self._length()

    def _length(self) -> int:
        return next((len(values) for values in self.data.values() if hasattr(values, "__len__")), 0)

    def _labels(self) -> Sequence[Any]:
        return list(self.data)

    def _fetch(self, label: Any) -> Any:
        return self.data[label]

    def names(self) -> Sequence[str]:
        return [str(label) for label in self._labels()]

    def column(self, name: str) -> Column:
        if name not in self._columns:
            try:
                values = self._fetch(name)
            except KeyError:
                values = None
            if values is None or getattr(values, "ndim", 1) != 1:
                names = self.names()
                check_names([name], names)
                values = self._fetch(self._labels()[names.index(name)])
            self._columns[name] = self._convert(name, values)
        return self._columns[name]

    def _convert(self, name: str, values: Any) -> Column:
        return as_column(name, values)

    def type_of(self, name: str) -> ColumnType:
        column = self.column(name)
        if isinstance(column, np.ndarray):
            return _NUMPY_TYPES[column.dtype]
        own = column_type(name, column.type)
        if own.categorical and (pandas := sys.modules.get("pandas")) and name in self.data:
            return own._replace(
                declared=own.declared or isinstance(getattr(self._fetch(name), "dtype", None), pandas.CategoricalDtype)
            )
        return own

    def types(self, columns: tuple[str, ...]) -> tuple[ColumnType, ...]:
        types = tuple(map(self.type_of, columns))
        self.resident_rows = len(self._columns[columns[0]]) if columns else self.resident_rows
        for name in columns:
            if len(self._columns[name]) != self.resident_rows:
                raise DataError(
                    f"the columns differ in length: {columns[0]!r} has {self.resident_rows:,} rows "
                    f"and {name!r} has {len(self._columns[name]):,}"
                )
        return types

    def arrow(self, columns: Sequence[str]) -> pa.Table:
        return pa.table([self.column(name) for name in columns], names=list(columns))

    def parts(self, columns: tuple[str, ...]) -> list[Any]:
        held = [(name, self._columns[name]) for name in columns]
        return [x if isinstance(x, np.ndarray) else readable(pa.Table.from_arrays([x], [name])) for name, x in held]


class PandasFrame(Columns):
    def _length(self) -> int:
        return len(self.data)

    def _labels(self) -> Sequence[Any]:
        return list(self.data.columns)

    def _convert(self, name: str, values: Any) -> Column:
        return as_column(name, values.values)

    def arrow(self, columns: Sequence[str]) -> pa.Table:
        table = super().arrow(columns)
        # The values of a Series drop its time zone, which a column that is passed through must keep.
        for position, name in enumerate(columns):
            if name in self.data and getattr(self.data[name].dtype, "tz", None):
                table = table.set_column(position, name, pa.array(self.data[name]))
        return table


class PolarsFrame(Columns):
    def _length(self) -> int:
        return int(self.data.height)

    def _labels(self) -> Sequence[Any]:
        return list(self.data.columns)

    def _fetch(self, label: Any) -> Any:
        return self.data.get_column(label, default=None)

    def _convert(self, name: str, values: Any) -> Column:
        kind = str(values.dtype)
        if kind == "Object":
            raise DataError(f"column {name!r} holds Python objects; convert it to numbers or text")
        return as_column(name, values.cast(float) if kind in ("Int128", "UInt128") else values)


def hold(data: object, settings: Settings) -> Held | None:
    """The source for a table in memory, or None if `data` is something else."""
    if isinstance(data, pa.Table):
        return ArrowTable(data, settings)
    if isinstance(data, getattr(sys.modules.get("pandas"), "DataFrame", ())):
        return PandasFrame(data, settings)
    if isinstance(data, getattr(sys.modules.get("polars"), "DataFrame", ())):
        return PolarsFrame(data, settings)
    if isinstance(data, pa.RecordBatch):
        return ArrowTable(pa.Table.from_batches([data]), settings)
    return Columns(data, settings) if isinstance(data, Mapping) else None
