"""A Spark DataFrame, through the public interface that Spark Connect has too.

Turning Spark's rows into Arrow costs far more than a pass, so it is done once. What Spark caches is a row for each
piece of several megabytes, which holds the piece as an Arrow stream, and beside it the answer to the first question.
"""

from __future__ import annotations

import itertools
import math
import pickle
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import functions, types
from pyspark.sql.pandas.types import to_arrow_type

from ...errors import DataError, LogitfastError
from ..kinds import readable
from ..source import Settings
from ..tables import evened, joined, table_of
from .engine import FAN_IN, Distributed, Scorer
from .pieces import Answer, Piece, Question, Shuffle, answered, merged, prepared, total

_PIECE_BYTES = 1 << 24
_PACKED = "part long, first_row long, piece binary, answer binary"
_MOVING = "share long, part long, first_row long, piece binary"
_SHUFFLED = "part long, first_row long, piece binary"
_PIECES_PER_SHARE = 4
"""A shuffle makes fewer and larger pieces, since each old piece is cut once for every new one."""
_ANSWERS = "part long, answer binary"

Batches = Iterable[pa.RecordBatch]


class SparkFrame(Distributed):
    engine = "Spark"

    def __init__(self, frame: Any, settings: Settings) -> None:
        if frame.isStreaming:
            raise DataError("a streaming Spark DataFrame has no end; pass each of its batches, with foreachBatch")
        super().__init__(frame, settings)
        self._cached: dict[tuple[str, ...], Any] = {}
        self._partitions = 0
        self._shuffled: list[SparkFrame] = []

    def close(self) -> None:
        while self._cached:
            _, cached = self._cached.popitem()
            cached.unpersist()
        while self._shuffled:
            self._shuffled.pop().close()

    def _numbered(self) -> Any:
        """The frame with names that Spark cannot misread: it parses dots and backticks, and ignores letter case."""
        return self.frame.toDF(*(f"c{k}" for k in range(len(self.names()))))

    def _positions(self, columns: tuple[str, ...]) -> list[int]:
        return list(map(self.names().index, columns))

    def _selected(self, columns: tuple[str, ...]) -> Any:
        return self._numbered().select(*(f"c{position}" for position in self._positions(columns)))

    def _stored(self, columns: tuple[str, ...]) -> pa.Schema:
        """The types in which Spark writes the columns."""
        large = self.frame.sparkSession.conf.get("spark.sql.execution.arrow.useLargeVarTypes").lower() == "true"
        zone = self.frame.sparkSession.conf.get("spark.sql.session.timeZone")
        return pa.schema(
            [_arrow_field(self.frame.schema[position], large, zone) for position in self._positions(columns)]
        )

    def described(self, columns: tuple[str, ...]) -> pa.Schema:
        return readable(self._stored(columns).empty_table()).schema

    def gather(self, columns: tuple[str, ...], question: Question) -> bytes | None:
        if columns in self._cached:
            pieces = self._cached[columns].select("part", "first_row", "piece")
            answers = pieces.mapInArrow(partial(_ask, question), _ANSWERS)
        else:
            rows = self._selected(columns)
            packed = rows.mapInArrow(partial(_pack, columns, question), _PACKED).persist()
            self._cached[columns] = packed
            self._partitions = packed.agg(functions.max("part") + 1).first()[0] or 0
            answers = packed.select("part", "answer").mapInArrow(partial(_recall, self._partitions), _ANSWERS)
        count = self._partitions
        while count > FAN_IN:
            groups = answers.withColumn("branch", functions.expr(f"part div {FAN_IN}")).groupBy("branch")
            answers = groups.applyInArrow(_merge_branch, _ANSWERS)
            count = math.ceil(count / FAN_IN)
        table = answers.toArrow()
        return _in_order(table) if table.num_rows else None

    def shuffled(self, columns: tuple[str, ...], shuffle: Shuffle) -> SparkFrame:
        pieces = self._cached[columns].select("part", "first_row", "piece")
        count = max(self._partitions, pieces.count() // _PIECES_PER_SHARE)
        shares = pieces.mapInArrow(partial(_split, shuffle, count), _MOVING).repartition(count, "share")
        joined_shares = shares.groupBy("share").applyInArrow(lambda share: _join(shuffle, share), _SHUFFLED)
        result = SparkFrame(self.frame, self.settings)
        result._cached[columns] = joined_shares.persist()
        result._partitions = count
        self._shuffled.append(result)
        return result

    def with_columns(self, names: Sequence[str], columns: tuple[str, ...], score: Scorer) -> Any:
        rows = self._numbered()
        schema = types.StructType([*rows.schema, *(types.StructField(name, types.DoubleType()) for name in names)])
        scored = rows.mapInArrow(partial(_score, names, columns, self._positions(columns), score), schema)
        return scored.toDF(*self.names(), *names)


def _arrow_field(field: Any, large: bool, zone: str) -> pa.Field:
    """Spark's own conversion takes its time zone under names that vary by version, so timestamps are done here."""
    if isinstance(field.dataType, types.TimestampType):
        return pa.field(field.name, pa.timestamp("us", zone))
    try:
        return pa.field(field.name, to_arrow_type(field.dataType, prefers_large_types=large))
    except (TypeError, AssertionError):
        kind = field.dataType.simpleString()
        raise DataError(
            f"column {field.name!r} has the type {kind}, which is neither a number nor a label; convert it"
        ) from None


def pieces_of(batches: Batches, piece_bytes: int = _PIECE_BYTES) -> Iterator[Piece]:
    partition = TaskContext.get().partitionId()
    first_row = 0
    for table in evened(batches, min(piece_bytes, _PIECE_BYTES)):
        yield Piece(table, partition, first_row)
        first_row += table.num_rows


def _row(**cells: Any) -> pa.RecordBatch:
    kinds = {name: pa.int64() if isinstance(cell, int) else pa.binary() for name, cell in cells.items()}
    return pa.record_batch({name: pa.array([cell], kinds[name]) for name, cell in cells.items()})


def _pack(columns: tuple[str, ...], question: Question, batches: Batches) -> Iterator[pa.RecordBatch]:
    for piece in pieces_of(batches):
        stream = memoryview(b"")
        try:
            table = prepared(joined([piece.table.rename_columns(columns)]))
        except LogitfastError as error:
            answer = Answer(error)
        else:
            answer = answered(question, piece._replace(table=table))
            stream = _written(table)
        yield _row(part=piece.partition, first_row=piece.first_row, piece=stream, answer=total([answer]))


def _written(table: pa.Table) -> memoryview:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return memoryview(sink.getvalue())


def _read(stream: pa.BinaryScalar) -> pa.Table:
    return pa.ipc.open_stream(stream.as_buffer()).read_all()


def _split(shuffle: Shuffle, count: int, batches: Batches) -> Iterator[pa.RecordBatch]:
    for part, first_row, stream in _cells(batches):
        for share, rows in shuffle.split(_read(stream), count):
            yield _row(share=share, part=part.as_py(), first_row=first_row.as_py(), piece=_written(rows))


def _join(shuffle: Shuffle, share: pa.Table) -> pa.Table:
    streams = share.sort_by([("part", "ascending"), ("first_row", "ascending")])["piece"]
    piece = _written(shuffle.join(list(map(_read, streams))))
    return pa.table(_row(part=share["share"][0].as_py(), first_row=0, piece=piece))


def _cells(batches: Batches) -> Iterator[tuple[Any, ...]]:
    for batch in batches:
        yield from zip(*batch.columns, strict=True)


def _totals(answers: Iterable[tuple[int, Answer]], partitions: int = 1) -> Iterator[pa.RecordBatch]:
    for partition, partition_answers in itertools.groupby(answers, key=lambda pair: pair[0]):
        yield _row(part=partition, answer=total((answer for _, answer in partition_answers), partitions))


def _recall(partitions: int, batches: Batches) -> Iterator[pa.RecordBatch]:
    return _totals(((part.as_py(), pickle.loads(answer.as_buffer())) for part, answer in _cells(batches)), partitions)


def _ask(question: Question, batches: Batches) -> Iterator[pa.RecordBatch]:
    pieces = (Piece(_read(stream), part.as_py(), first_row.as_py()) for part, first_row, stream in _cells(batches))
    return _totals((piece.partition, answered(question, piece)) for piece in pieces)


def _in_order(answers: pa.Table) -> bytes:
    return merged([answer.as_buffer() for answer in answers.sort_by("part")["answer"]])


def _merge_branch(answers):  # type: ignore[no-untyped-def]  # Spark would read annotations as the kind of function
    return pa.table(_row(part=answers["branch"][0].as_py(), answer=_in_order(answers)))


def _score(
    names: Sequence[str], columns: tuple[str, ...], positions: list[int], score: Scorer, batches: Batches
) -> Iterator[pa.RecordBatch]:
    for piece in pieces_of(batches):
        used = table_of([piece.table.column(position) for position in positions], columns, piece.table.num_rows)
        table = piece.table
        for name, scores in zip(names, score(piece._replace(table=used)), strict=True):
            # An unscored row is null, since Spark orders NaN above every number.
            table = table.append_column(name, pa.array(scores, from_pandas=True))
        yield from table.to_batches()
