"""A table that lies on a cluster. Each pass is a round: the workers answer for their partitions, and sums come back."""

from __future__ import annotations

import pickle
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa

from ... import _core
from ...errors import DataError
from ..kinds import ColumnType, DeclaredOrder, column_type
from ..memory.frames import table_frame
from ..source import Part, Rows, Scanned, Settings, Source
from ..tables import check_names, table_of, value_type
from .pieces import Answer, Pass, Piece, PieceSource, Question, Shuffle, answered, place, survey

FAN_IN = 16
"""The most answers that one task, or the driver, adds up."""
_MAX_SAMPLE_BYTES = 1 << 26
_MIN_SAMPLE_ROWS = 1024
_ROWS_PER_COLUMN = 5000
_MIN_USEFUL_ROWS = 50_000
_SAMPLES_IN_LIMIT = 8
"""The sample may take this part of `memory_limit`, as it does for streamed rows."""
_FLOAT_BYTES = 8

Scorer = Callable[[Piece], np.ndarray]
"""It gives a row of values for each new column."""


class Distributed(Source):
    """The part that is the same for every engine."""

    engine: str

    def __init__(self, frame: Any, settings: Settings) -> None:
        super().__init__(settings)
        self.frame = frame
        self._schemas: dict[tuple[str, ...], pa.Schema] = {}
        self._orders: list[tuple[str, bytes]] = []

    @abstractmethod
    def described(self, columns: tuple[str, ...]) -> pa.Schema:
        """The types in the frame's metadata: a dictionary for categories, and null where only the rows can tell."""

    @abstractmethod
    def gather(self, columns: tuple[str, ...], question: Question) -> bytes | None:
        """The `total` of all the pieces' answers, if there are any. The first round caches the columns."""

    @abstractmethod
    def shuffled(self, columns: tuple[str, ...], shuffle: Shuffle) -> Distributed:
        """The scanned columns in new partitions, cached until this source is closed. It only serves `ask`."""

    @abstractmethod
    def with_columns(self, names: Sequence[str], columns: tuple[str, ...], score: Scorer) -> Any:
        """The frame, lazily, with more columns, which `score` computes from pieces of `columns`."""

    def names(self) -> Sequence[str]:
        return [str(label) for label in self.frame.columns]

    def outline(self) -> Source:
        """The names without rows or types, for checks that must not start any work."""
        names = self.names()
        return PieceSource(Piece(table_of([pa.nulls(0)] * len(names), names, 0), 0), self.settings)

    def ask(self, columns: tuple[str, ...], question: Question) -> Answer:
        """One round."""
        gathered = self.gather(columns, question)
        answer: Answer
        if gathered:
            answer = pickle.loads(gathered)
        else:
            no_rows = Piece(self.described(columns).empty_table(), 0)
            answer = answered(question, no_rows)
        if answer.fault is not None:
            raise answer.fault
        return answer

    def _schema(self, columns: tuple[str, ...]) -> pa.Schema:
        """The type of each column's values. It takes a round if the metadata leaves any open."""
        if columns not in self._schemas:
            kinds = list(map(value_type, self.described(columns).types))
            if any(map(pa.types.is_null, kinds)):
                found = self.ask(columns, survey).schema
                assert found is not None
                kinds = [value_type(b) if pa.types.is_null(a) else a for a, b in zip(kinds, found.types, strict=True)]
            self._schemas[columns] = pa.schema(zip(columns, kinds, strict=True))
        return self._schemas[columns]

    def types(self, columns: tuple[str, ...]) -> tuple[ColumnType, ...]:
        check_names(columns, self.names())
        types = map(column_type, columns, self._schema(columns).types)
        return tuple(
            found_type._replace(categorical=True, declared=True, ordered=kind.ordered, floats=False)
            if pa.types.is_dictionary(kind)
            else found_type
            for found_type, kind in zip(types, self.described(columns).types, strict=True)
        )

    def scan(self, columns: tuple[str, ...], screen: _core.Screen, request: _core.Request) -> tuple[Rows, Scanned]:
        threads = self.settings.thread_count()
        question = Pass(self._schema(columns), screen, request, self.settings)
        answer = self.ask(columns, replace(question, sample_bytes=self._sample_bytes(columns)))
        assert answer.sums is not None and answer.sample is not None
        scanned = answer.sums.scanned()
        rows = answer.sample.table()
        self._orders = list(answer.orders)
        sample = table_frame(rows, screen, threads) if rows.num_rows >= _MIN_SAMPLE_ROWS else None
        question = replace(question, starts=_starts(answer.results))
        if scanned["dropped"]["missing"] == 0:
            question = replace(question, screen=screen.trusting())
        return Rounds(self, question, scanned["rows"], threads, sample), scanned

    def _sample_bytes(self, columns: tuple[str, ...]) -> int:
        """Moving a sample is dear, and beyond some thousand rows a coefficient it saves no round."""
        labelled = any(found_type.kind == "label" or found_type.categorical for found_type in self.types(columns))
        useful_rows = max(_ROWS_PER_COLUMN * len(columns), _MIN_USEFUL_ROWS)
        useful = _MAX_SAMPLE_BYTES if labelled else _FLOAT_BYTES * len(columns) * useful_rows
        return min(useful, _MAX_SAMPLE_BYTES, self.settings.limit() // _SAMPLES_IN_LIMIT)

    def order(self, column: str) -> DeclaredOrder:
        dictionaries = [pickle.loads(pickled) for name, pickled in self._orders if name == column]
        # Partitions that each sorted the categories they happened to hold mean the sorted order of them all.
        if all(dictionary.equals(dictionary.sort()) for dictionary in dictionaries):
            return DeclaredOrder()
        return DeclaredOrder(dictionaries)

    def stored_type(self, column: str) -> pa.DataType:
        return next(schema.field(column).type for columns, schema in self._schemas.items() if column in columns)

    def locate(self, row: int) -> str:
        return place(row)

    def refuse_rows(self) -> NoReturn:
        self.close()
        raise DataError(
            f"this gives a result for each row, so it cannot run on a {self.engine} DataFrame without collecting the "
            "rows; use predict, which stays on the cluster, or call this on each partition or on rows that you collect"
        )

    def frames(self, columns: tuple[str, ...], screen: _core.Screen, keep: Sequence[str] = ()) -> Iterator[Part]:
        self.refuse_rows()

    def kept_schema(self, keep: Sequence[str]) -> pa.Schema:
        self.refuse_rows()


def _starts(lengths: Sequence[tuple[int, int]]) -> dict[int, int]:
    """The rows before each partition, from the partition and the length of each piece, in order."""
    starts: dict[int, int] = {}
    rows = 0
    for partition, length in lengths:
        starts.setdefault(partition, rows)
        rows += length
    return starts


class Rounds:
    """The passes of a cluster."""

    def __init__(self, source: Distributed, scan: Pass, rows: int, threads: int, sample: _core.Frame | None) -> None:
        self.source = source
        self.scan = scan
        self.rows = rows
        self.threads = threads
        self.sample = sample

    def run(self, request: _core.Request) -> _core.Sums:
        sums = self.source.ask(tuple(self.scan.schema.names), replace(self.scan, request=request)).sums
        assert sums is not None
        return sums
