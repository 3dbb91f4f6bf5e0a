"""A Spark DataFrame whose JVM is within reach, as it is without Spark Connect.

`mapInArrow` copies cached bytes through Spark's rows and back into Arrow in every round. Here the JVM makes the Arrow
batches once and caches them as they are, so a round only writes them to the Python worker.
"""

from __future__ import annotations

import itertools
import math
import pickle
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark import RDD, StorageLevel
from pyspark.serializers import NoOpSerializer

from .engine import FAN_IN
from .pieces import Piece, Question, Shuffle, answered, merged, total
from .spark import SparkFrame, pieces_of

_AS_THEY_ARE = StorageLevel(useDisk=True, useMemory=True, useOffHeap=False, deserialized=True)
_MIN_PIECE_BYTES = 1 << 22
_PIECE_TO_QUESTION = 500
"""A piece this many times the size of the question outweighs its own sums."""

Numbered = tuple[int, bytes]


def has_jvm(frame: Any) -> bool:
    """`toArrowBatchRdd` is what `toArrow` is built on, but Spark does not promise to keep it."""
    return "toArrowBatchRdd" in dir(getattr(frame, "_jdf", None))


class JvmFrame(SparkFrame):
    def gather(self, columns: tuple[str, ...], question: Question) -> bytes | None:
        with _settings_sent(self.frame.sparkSession):
            return self._gather(columns, question)

    def shuffled(self, columns: tuple[str, ...], shuffle: Shuffle) -> SparkFrame:
        rdd = self._cached[columns]
        count = rdd.getNumPartitions()
        pieces = rdd.mapPartitions(partial(_split, shuffle, self._stored(columns), count))
        result = _ShuffledFrame(self.frame, self.settings)
        result._cached[columns] = pieces.groupByKey(count, int).mapValues(partial(_join, shuffle)).persist(_AS_THEY_ARE)
        self._shuffled.append(result)
        return result

    def _answers(self, columns: tuple[str, ...], question: Question) -> Any:
        """An RDD with the number and the answer of each partition that has rows."""
        if columns not in self._cached:
            batches = self._selected(columns)._jdf.toArrowBatchRdd().toJavaRDD()
            rdd = RDD(batches, self.frame.sparkSession.sparkContext, NoOpSerializer())
            self._cached[columns] = rdd.persist(_AS_THEY_ARE)
        rdd = self._cached[columns]
        return rdd.mapPartitionsWithIndex(partial(_ask, question, self._stored(columns), rdd.getNumPartitions()))

    def _gather(self, columns: tuple[str, ...], question: Question) -> bytes | None:
        answers = self._answers(columns, question)
        count = answers.getNumPartitions()
        while count > FAN_IN:
            count = math.ceil(count / FAN_IN)
            answers = answers.keyBy(partial(_branch, FAN_IN)).groupByKey(count, int).mapValues(_in_order)
        gathered = answers.collect()
        return _in_order(gathered) if gathered else None


class _ShuffledFrame(JvmFrame):
    """What is cached is the number and the table of each share."""

    def _answers(self, columns: tuple[str, ...], question: Question) -> Any:
        return self._cached[columns].map(partial(_ask_share, question))


@contextmanager
def _settings_sent(session: Any) -> Iterator[None]:
    """Send the session's settings with the jobs of this thread.

    Executors look up settings, such as how to parse dates, among the local properties of their job. Spark puts them
    there when it runs a query, but not when it runs an RDD.
    """
    context = session.sparkContext
    settings = {key: value for key, value in session.conf.getAll.items() if key.startswith("spark")}
    before = {key: context.getLocalProperty(key) for key in settings}
    try:
        for key, value in settings.items():
            context.setLocalProperty(key, value)
        yield
    finally:
        for key, value in before.items():
            context.setLocalProperty(key, value)


def _ask(
    question: Question, schema: pa.Schema, partitions: int, partition: int, messages: Iterable[bytes]
) -> Iterator[Numbered]:
    # Small pieces reuse their memory. But each has sums of its own, which grow with the model as the question does.
    piece_bytes = max(_MIN_PIECE_BYTES, _PIECE_TO_QUESTION * len(pickle.dumps(question)))
    pieces = pieces_of(_batches(schema, messages), piece_bytes)
    if (first := next(pieces, None)) is not None:
        answers = map(partial(answered, question), itertools.chain([first], pieces))
        yield partition, total(answers, partitions)


def _batches(schema: pa.Schema, messages: Iterable[bytes]) -> Iterator[pa.RecordBatch]:
    return (pa.ipc.read_record_batch(pa.py_buffer(message), schema) for message in messages)


def _split(shuffle: Shuffle, schema: pa.Schema, count: int, messages: Iterable[bytes]) -> Iterator[tuple[int, Piece]]:
    for piece in pieces_of(_batches(schema, messages)):
        for share, rows in shuffle.split(piece.table, count):
            yield share, piece._replace(table=rows)


def _join(shuffle: Shuffle, pieces: Iterable[Piece]) -> pa.Table:
    return shuffle.join([piece.table for piece in sorted(pieces, key=lambda piece: piece.start)])


def _ask_share(question: Question, share: tuple[int, pa.Table]) -> Numbered:
    number, table = share
    return number, total([answered(question, Piece(table, number))])


def _branch(fan_in: int, answer: Numbered) -> int:
    return answer[0] // fan_in


def _in_order(answers: Iterable[Numbered]) -> bytes:
    return merged([answer for _, answer in sorted(answers)])
