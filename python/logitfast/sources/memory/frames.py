"""Tables that the caller holds in memory. Only the used columns are touched, one by one, and none is changed."""

from __future__ import annotations

import sys
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from threading import Thread
from typing import Any

import numpy as np
import pyarrow as pa

from ... import _core
from ...errors import DataError
from ..kinds import ColumnType, DeclaredOrder, column_type, readable, readable_column
from ..periods import with_starts
from ..reader import Needs
from ..source import Part, Rows, Scanned, Settings, Source
from ..tables import check_names, delivered, index_names, visible_names
from ..versions import require_supported
from .indexes import index_of, shared_index
from .vectors import NUMPY_TYPES, Column, as_column

_MIN_THREADED_ROWS = 100_000
"""The categoricals of a shorter Polars frame are converted on one thread."""

_MIN_COLUMNS_AT_ONCE = 2
"""A pandas frame's `dtypes` and `to_numpy` together cost about as much as two Series and their arrays."""
_MAX_CELLS_PER_SERIES = 4096
"""Copying so many cells takes about half as long as making a Series."""
_MIN_AMBIGUOUS = 2.0**53
"""From this size on, a float stands for more than one integer."""


def dictionaries(table: pa.Table, name: str) -> list[pa.Array]:
    return [chunk.dictionary for chunk in readable(table.select([name])).column(0).chunks]


class Held(Source):
    """Rows in memory: one frame, and no copy of the numbers."""

    def index(self, columns: Sequence[str]) -> Any:
        """The pandas index of these columns, or None if they have none. Raises if they have several."""
        return None

    @abstractmethod
    def parts(self, columns: tuple[str, ...]) -> list[Any]:
        """The columns, whose `types` have been asked for, as the NumPy and Arrow arrays that the core reads."""

    def frame(self, columns: tuple[str, ...], screen: _core.Screen) -> _core.Frame:
        return _core.Frame(self.known_rows, self.parts(columns), screen, self.settings.thread_count())

    @abstractmethod
    def arrow(self, columns: Sequence[str]) -> pa.Table:
        """The columns as Arrow has them."""

    def scan(self, columns: tuple[str, ...], screen: _core.Screen, request: _core.Request) -> tuple[Rows, Scanned]:
        frame = self.frame(columns, screen)
        return frame, frame.run(request).scanned()

    def scan_head(self, rows: int, columns: tuple[str, ...], screen: _core.Screen, request: _core.Request) -> Scanned:
        """A scan of so many first rows alone."""
        parts = [part[:rows] for part in self.parts(columns)]
        return _core.Frame(rows, parts, screen, self.settings.thread_count()).run(request).scanned()

    def order(self, column: str) -> DeclaredOrder:
        return DeclaredOrder(dictionaries(self.arrow([column]), column))

    def frames(self, columns: tuple[str, ...], screen: _core.Screen, keep: Sequence[str] = ()) -> Iterator[Part]:
        yield Part(self.frame(columns, screen), 0, self.arrow(keep).columns if keep else ())

    def kept_schema(self, keep: Sequence[str]) -> pa.Schema:
        return self.arrow(keep).schema.remove_metadata()


class ArrowTable(Held):
    def __init__(self, table: pa.Table, settings: Settings) -> None:
        super().__init__(settings)
        self.table = table
        self.known_rows = table.num_rows

    def names(self) -> Sequence[str]:
        return visible_names(self.table.schema)

    def index_names(self) -> Sequence[str]:
        return index_names(self.table.schema)

    def arrow(self, columns: Sequence[str]) -> pa.Table:
        try:
            return self.table.select(columns)
        except KeyError:
            check_names(columns, self.table.column_names)
            raise

    def types(self, columns: tuple[str, ...]) -> tuple[ColumnType, ...]:
        schema = self._read(columns).schema
        types = tuple(map(column_type, columns, schema.types))
        if any(found_type.categorical for found_type in types) and schema.metadata:
            described = delivered(schema, columns, Needs(columns)).types
            return tuple(
                found_type._replace(declared=getattr(kind, "ordered", False))
                for found_type, kind in zip(types, described, strict=True)
            )
        return types

    def parts(self, columns: tuple[str, ...]) -> list[Any]:
        return list(readable(self._read(columns)).columns)

    def _read(self, columns: Sequence[str]) -> pa.Table:
        return with_starts(self.arrow(columns))


def table_frame(table: pa.Table, screen: _core.Screen, threads: int, first_row: int = 0) -> _core.Frame:
    """`first_row` is the table's position in its source, by which folds are drawn."""
    return _core.Frame(table.num_rows, readable(table).columns, screen, threads, first_row=first_row)


class Columns(Held):
    """A dict of columns, and the base of the data frames."""

    def __init__(self, data: Any, settings: Settings) -> None:
        super().__init__(settings)
        self.data = data
        self._columns: dict[str, Column] = {}
        self.known_rows = self._length()

    def _length(self) -> int:
        for values in self.data.values():
            try:
                return len(values)
            except TypeError:
                continue
        return 0

    def index(self, columns: Sequence[str]) -> Any:
        wanted = set(columns)
        return shared_index((str(key), index_of(values)) for key, values in self.data.items() if str(key) in wanted)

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
            self._columns[name] = as_column(name, values)
        return self._columns[name]

    def type_of(self, name: str) -> ColumnType:
        column = self.column(name)
        if isinstance(column, np.ndarray):
            return NUMPY_TYPES[column.dtype]
        found_type = column_type(name, column.type)
        if found_type.categorical and (pandas := sys.modules.get("pandas")) and name in self.data:
            if found_type.declared:
                return found_type
            dtype = getattr(self._fetch(name), "dtype", None)
            return found_type._replace(declared=isinstance(dtype, pandas.CategoricalDtype))
        return found_type

    def types(self, columns: tuple[str, ...]) -> tuple[ColumnType, ...]:
        types = tuple(map(self.type_of, columns))
        if columns:
            self.known_rows = len(self._columns[columns[0]])
        for name in columns:
            if len(self._columns[name]) != self.known_rows:
                raise DataError(
                    f"the columns differ in length: {columns[0]!r} has {self.known_rows:,} rows "
                    f"and {name!r} has {len(self._columns[name]):,}"
                )
        self.index(columns)
        return types

    def frames(self, columns: tuple[str, ...], screen: _core.Screen, keep: Sequence[str] = ()) -> Iterator[Part]:
        if keep:
            self.index([*columns, *keep])
        return super().frames(columns, screen, keep)

    def arrow(self, columns: Sequence[str]) -> pa.Table:
        return pa.table([self.column(name) for name in columns], names=list(columns))

    def parts(self, columns: tuple[str, ...]) -> list[Any]:
        parts = []
        for name in columns:
            column = self._columns[name]
            parts.append(column if isinstance(column, np.ndarray) else readable_column(name, column))
        return parts


class PandasFrame(Columns):
    def _length(self) -> int:
        return len(self.data)

    def _labels(self) -> Sequence[Any]:
        return list(self.data.columns)

    def _fetch(self, label: Any) -> Any:
        return self.data[label]

    def index(self, columns: Sequence[str]) -> Any:
        return self.data.index

    def types(self, columns: tuple[str, ...]) -> tuple[ColumnType, ...]:
        wanted = len(columns)
        cells = self.known_rows * len(self.data.columns)
        if wanted >= _MIN_COLUMNS_AT_ONCE and cells <= wanted * _MAX_CELLS_PER_SERIES and not self._columns:
            self._take_numbers(columns)
        return super().types(columns)

    def _take_numbers(self, columns: Sequence[str]) -> None:
        """Take the columns of a small numeric frame in one call: a Series for each would cost more than the fit."""
        dtypes = self.data.dtypes.tolist()
        if not NUMPY_TYPES.keys() >= set(dtypes):
            return
        floats = self.data.to_numpy(np.float64)
        labels = self.data.columns
        for name in columns:
            place = labels.get_loc(name) if name in labels else None
            if type(place) is not int:  # a name that is absent or repeated
                continue
            values = floats[:, place]
            dtype = dtypes[place]
            # No value exceeds the root of the sum of squares, which is quicker to find than the largest.
            if dtype.kind == "f" or values.dot(values) < _MIN_AMBIGUOUS**2:
                self._columns[name] = values.astype(dtype, copy=False)


class PolarsFrame(Columns):
    def _length(self) -> int:
        return int(self.data.height)

    def _labels(self) -> Sequence[Any]:
        return list(self.data.columns)

    def _fetch(self, label: Any) -> Any:
        return self.data.get_column(label, default=None)

    def index(self, columns: Sequence[str]) -> Any:
        return None

    def types(self, columns: tuple[str, ...]) -> tuple[ColumnType, ...]:
        if self.known_rows >= _MIN_THREADED_ROWS:
            self._convert_categoricals(columns)
        return super().types(columns)

    def _convert_categoricals(self, columns: Sequence[str]) -> None:
        """Polars renumbers a Categorical as it hands it over, on the caller's thread, so several callers share them."""
        names = [
            name for name in columns if is_from(getattr(self._fetch(name), "dtype", None), "polars", "Categorical")
        ]
        count = min(len(names), self.settings.thread_count())
        threads = [Thread(target=list, args=[map(self.column, names[k::count])]) for k in range(count)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()


def is_from(data: object, module: str, name: str) -> bool:
    """Whether `data` is of a library's class, which it cannot be unless the library is already imported."""
    return isinstance(data, getattr(sys.modules.get(module), name, ()))


def is_sparse(data: object) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and bool(sparse.issparse(data))


def hold(data: object, settings: Settings) -> Held | None:
    """The source for a table in memory, or None if `data` is something else."""
    if isinstance(data, pa.Table):
        return ArrowTable(data, settings)
    if is_from(data, "pandas", "DataFrame"):
        return PandasFrame(data, settings)
    if is_from(data, "polars", "DataFrame"):
        require_supported("polars")
        return PolarsFrame(data, settings)
    if isinstance(data, pa.RecordBatch):
        return ArrowTable(pa.Table.from_batches([data]), settings)
    # A sparse matrix in DOK form is a dict too.
    return Columns(data, settings) if isinstance(data, Mapping) and not is_sparse(data) else None
