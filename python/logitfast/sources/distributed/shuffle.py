"""Rows grouped by a key on a cluster, through the engine's own shuffle."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import pyarrow as pa

from ... import _core
from ..shares import Key, LargeGroup, Shares, large_groups, open_large_group
from ..source import Passes
from ..tables import common_schema, conform
from .engine import Rounds
from .pieces import Answer, Pass, Piece, Shuffle

T = TypeVar("T")

_VALUE_BYTES = 8
"""About what a cell takes, with text as codes."""
_MAX_GROUP_BYTES = 1 << 28
"""A larger group is not sent to one worker, whatever the limit: Spark holds a share in a cell of at most 2 GB."""


def shuffled_rounds(rows: Passes, key: Key) -> Rounds:
    """The passes of the same rows, on partitions that hold whole groups."""
    assert isinstance(rows, Rounds)
    return _shuffled(rows, key, ())


def map_shuffled(rows: Passes, key: Key, task: Callable[[_core.Frame | LargeGroup], T]) -> Iterator[T]:
    """`task` of each partition of whole groups, on its worker. A large group stays put, and is reached by rounds."""
    assert isinstance(rows, Rounds)
    source = rows.source
    columns = tuple(rows.scan.schema.names)
    max_bytes = min(source.settings.budget(), _MAX_GROUP_BYTES)
    large = large_groups(key, rows.sample, max_bytes / (_VALUE_BYTES * len(columns) * rows.rows))
    yield from _shuffled(rows, key, large).source.ask(columns, _Task(rows.scan, task)).results
    shares = Shares(key, 1, large)
    for share in range(1, 1 + len(large)):
        scan = replace(rows.scan, select=functools.partial(shares.only, share, threads=1))
        yield from map(task, open_large_group(key, scan.screen, functools.partial(_screened, rows, scan)))


def _screened(rows: Rounds, scan: Pass, screen: _core.Screen) -> Rounds:
    return Rounds(rows.source, replace(scan, screen=screen), 0, rows.threads, None)


def _shuffled(rows: Rounds, key: Key, large: Sequence[int]) -> Rounds:
    shuffle = Shuffle(functools.partial(_split, key, large), functools.partial(_join, key, rows.scan.schema))
    source = rows.source.shuffled(tuple(rows.scan.schema.names), shuffle)
    return Rounds(source, rows.scan, rows.rows, rows.threads, None)


def _split(key: Key, large: Sequence[int], table: pa.Table, count: int) -> list[tuple[int, pa.Table]]:
    return [(share, rows) for share, rows in Shares(key, count, large).split(table, 1) if share < count]


def _join(key: Key, described: pa.Schema, tables: Sequence[pa.Table]) -> pa.Table:
    if not tables:
        return described.empty_table()
    schema = functools.reduce(common_schema, (table.schema for table in tables))
    return key.in_order(pa.concat_tables(conform(table, schema, "a partition") for table in tables), 1)


@dataclass(frozen=True)
class _Task:
    """A task on frames, as a question."""

    scan: Pass
    task: Callable[[_core.Frame], Any]

    def __call__(self, piece: Piece) -> Answer:
        if piece.table.num_rows == 0:
            return Answer()
        return Answer(results=[self.task(self.scan.frame(self.scan.checked_table(piece)))])
