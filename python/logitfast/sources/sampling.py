"""An evenly spread sample of rows whose number is not known beforehand."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa

from .tables import common_schema, conform, joined, table_of

_RUN = 32
"""The neighbouring rows that are taken together, since single rows are slow to gather."""
_FIRST_PERIOD = 16 * _RUN
_SMALL_DICTIONARY = 1024
"""So many labels take too little room to be worth pruning."""


class Sampler:
    """Keeps a run of rows in every period. Over budget, every other run goes and the period doubles."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._period = _FIRST_PERIOD
        self._pieces: list[pa.Table] = []
        self._seen = 0
        self._nbytes = 0

    def add(self, table: pa.Table) -> None:
        piece = _runs(table, self._seen, self._period)
        self._seen += table.num_rows
        if piece.num_rows == 0:
            return
        self._pieces.append(piece)
        self._nbytes += piece.nbytes
        self.shrink()

    def shrink(self, parts: int = 1) -> None:
        """Thin it until so many like it would fit the budget."""
        while parts * self._nbytes > self._max_bytes and sum(map(len, self._pieces)) > _RUN:
            self._halve()

    def _halve(self) -> None:
        self._pieces = [_runs(self.table(), 0, 2 * _RUN)]
        self._period = 2 * self._period
        self._nbytes = self._pieces[0].nbytes

    def table(self) -> pa.Table:
        self._pieces = [joined(self._pieces)]
        return self._pieces[0]


class Sample(Sampler):
    """At most a sixteenth of some rows. Two samples merge at the lower of their rates."""

    def __init__(self, table: pa.Table, max_bytes: int) -> None:
        super().__init__(max_bytes)
        self._pieces = [table.schema.empty_table()]
        self.add(table.slice(0, table.num_rows - table.num_rows % self._period))

    def merge(self, other: Sample) -> None:
        while self._period != other._period:
            denser = self if self._period < other._period else other
            denser._halve()
        first_schema = self._pieces[0].schema
        other_schema = other._pieces[0].schema
        self._pieces += other._pieces
        if not first_schema.equals(other_schema):
            schema = common_schema(first_schema, other_schema)
            self._pieces = [conform(table, schema, "a partition") for table in self._pieces]
        self._nbytes += other._nbytes
        self.shrink()


def _runs(table: pa.Table, first_row: int, period: int) -> pa.Table:
    """A copy of the rows that begin each period, for a table that starts at `first_row`."""
    starts = np.arange(-(first_row % period), table.num_rows, period, dtype=np.int64)
    rows = (starts[:, None] + np.arange(_RUN)).ravel()
    return take_rows(table, rows[(rows >= 0) & (rows < table.num_rows)])


def take_rows(table: pa.Table, rows: np.ndarray) -> pa.Table:
    """A copy of these rows, which shares no text or large dictionary with the table."""
    rows = np.ascontiguousarray(rows, np.int64)
    indices = pa.Array.from_buffers(pa.int64(), len(rows), [None, pa.py_buffer(rows)])  # pa.array imports pandas
    return table_of([_take(column, indices) for column in table.columns], table.column_names, len(rows))


def _take(column: pa.ChunkedArray, indices: pa.Array) -> Any:
    kind = column.type
    if pa.types.is_string_view(kind):
        return column.cast(pa.large_string()).take(indices).cast(kind)
    taken = column.take(indices)
    if not pa.types.is_dictionary(kind):
        return taken
    return pa.chunked_array([_without_unused_labels(chunk) for chunk in taken.chunks], kind)


def _without_unused_labels(array: pa.DictionaryArray) -> pa.DictionaryArray:
    import pyarrow.compute as pc

    if len(array.dictionary) <= max(len(array), _SMALL_DICTIONARY):
        return array
    used = array.indices.drop_null().unique().sort()
    indices = pc.index_in(array.indices, used).cast(array.type.index_type)
    return pa.DictionaryArray.from_arrays(indices, array.dictionary.take(used), ordered=array.type.ordered)
