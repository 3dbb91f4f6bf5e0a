"""What a worker of any engine does with the rows that it holds, and how the workers' answers add up."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import pyarrow as pa

from ... import _core
from ...errors import LogitfastError
from ..kinds import readable
from ..memory.frames import ArrowTable, table_frame
from ..sampling import Sample
from ..source import Settings, shifted
from ..tables import common_schema, conform, is_text, table_of
from ..threads import asked_threads

_STRIDE = 1 << 48
"""Rows are numbered as if every partition had this many, so that no worker needs the lengths of the others."""


def place(row: int) -> str:
    return f"row {row % _STRIDE} of partition {row // _STRIDE} (counting from 0)"


def on_worker(settings: Settings) -> Settings:
    """The engine runs a task on each core, so a task has one thread unless `OMP_NUM_THREADS` grants it more."""
    granted = Settings().thread_count() if asked_threads() else 1
    return settings._replace(threads=min(granted, settings.threads or granted))


class Piece(NamedTuple):
    """Consecutive rows of one partition."""

    table: pa.Table
    partition: int
    first_row: int = 0

    @property
    def start(self) -> int:
        return self.partition * _STRIDE + self.first_row


class Shuffle(NamedTuple):
    """How rows move to new partitions."""

    split: Callable[[pa.Table, int], list[tuple[int, pa.Table]]]
    """From a piece and a number of shares to the rows of each share."""
    join: Callable[[Sequence[pa.Table]], pa.Table]
    """From the rows that have come together, in the order of their pieces, to one piece."""


class PieceSource(ArrowTable):
    """A piece as a source of its own, whose faults still name the partition."""

    def __init__(self, piece: Piece, settings: Settings) -> None:
        super().__init__(piece.table, settings)
        self._start = piece.start

    def locate(self, row: int) -> str:
        return place(self._start + row)


def prepared(table: pa.Table) -> pa.Table:
    """The table as it is cached. Text is coded once, and only a dictionary that came with the data is `ordered`."""
    return table_of(list(map(_prepared, readable(table).columns)), table.column_names, table.num_rows)


def _prepared(column: pa.ChunkedArray) -> Any:
    # pandas gives a column without values whatever type comes to hand, so that type must not count.
    if all(rows.is_null(nan_is_null=True).to_numpy().all() for rows in (column[:1], column)):
        return pa.nulls(len(column))
    if pa.types.is_dictionary(column.type):
        kind = pa.dictionary(pa.int32(), column.type.value_type, ordered=True)
        return conform(pa.table([column], [""]), pa.schema([("", kind)]), "").column(0)
    return column.dictionary_encode() if is_text(column.type) else column


@dataclass
class Answer:
    """What some pieces have to say in one round. A fault travels as a value, so no engine retries it or wraps it."""

    fault: Exception | None = None
    sums: _core.Sums | None = None
    schema: pa.Schema | None = None
    sample: Sample | None = None
    orders: dict[tuple[str, bytes], None] = field(default_factory=dict)
    """Each column with each different dictionary that declares its order, pickled."""
    results: list[Any] = field(default_factory=list)
    """Whatever is wanted of each piece apart, in order."""

    def merge(self, other: Answer) -> Self:
        if other.fault is not None:
            raise other.fault
        if self.sums is not None and other.sums is not None:
            self.sums.merge(other.sums)
        if self.schema is not None:
            self.schema = common_schema(self.schema, other.schema)
        if self.sample is not None and other.sample is not None:
            self.sample.merge(other.sample)
        self.orders |= other.orders
        self.results += other.results
        return self


Question = Callable[[Piece], Answer]


def answered(question: Question, piece: Piece | LogitfastError) -> Answer:
    """`piece` is an error if its partition could not be converted."""
    if isinstance(piece, LogitfastError):
        return Answer(piece)
    try:
        return question(piece)
    except _core.Fault as fault:
        return Answer(shifted(fault, piece.start))
    except LogitfastError as error:
        return Answer(error)


def total(answers: Iterable[Answer], partitions: int = 1) -> bytes:
    """The sum of one or more answers in order, or their first fault. A sample is cut to one partition's share.

    Merging uses its operands up, and an engine may run a task twice, so answers pass between tasks as bytes.
    """
    answers = iter(answers)
    result = next(answers)
    try:
        if result.fault is None:
            for answer in answers:
                result.merge(answer)
    except (_core.Fault, LogitfastError) as fault:
        result = Answer(fault)
    if result.sample is not None:
        result.sample.shrink(partitions)
    return pickle.dumps(result, protocol=5)


def merged(answers: Sequence[bytes]) -> bytes:
    return total(map(pickle.loads, answers))


def survey(piece: Piece) -> Answer:
    return Answer(schema=piece.table.schema)


@dataclass(frozen=True)
class Pass:
    """A request as a question. The scan also asks for lengths, declared orders and a sample of up to `sample_bytes`."""

    schema: pa.Schema
    screen: _core.Screen
    request: _core.Request
    settings: Settings
    sample_bytes: int | None = None
    select: Callable[[pa.Table], pa.Table] | None = None
    """Keeps the rows that are asked, if not all are."""
    starts: Mapping[int, int] = field(default_factory=dict)
    """For each partition, how many rows the earlier ones have. The scan finds that out."""

    def checked_table(self, piece: Piece) -> pa.Table:
        table = piece.table
        common_schema(table.schema, self.schema, (f"partition {piece.partition}", "the frame's metadata"))
        for position, expected in enumerate(self.schema):
            if pa.types.is_null(table.field(position).type):
                table = table.set_column(position, expected, pa.nulls(table.num_rows, expected.type))
        return table if self.select is None else self.select(table)

    def frame(self, table: pa.Table, first_row: int = 0) -> _core.Frame:
        return table_frame(table, self.screen, on_worker(self.settings).thread_count(), first_row)

    def __call__(self, piece: Piece) -> Answer:
        table = self.checked_table(piece)
        first_row = self.starts.get(piece.partition, 0) + piece.first_row
        answer = Answer(sums=self.frame(table, first_row).run(self.request))
        if self.sample_bytes is not None:
            answer.results = [(piece.partition, table.num_rows)]
            answer.sample = Sample(table, self.sample_bytes)
            for name, column in zip(table.column_names, table.columns, strict=True):
                if getattr(column.type, "ordered", False):
                    answer.orders |= {(name, pickle.dumps(chunk.dictionary)): None for chunk in column.chunks}
        return answer
