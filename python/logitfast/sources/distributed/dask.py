"""A Dask DataFrame, on whichever scheduler is in use."""

from __future__ import annotations

import operator
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import dask
import dask.bag
import pyarrow as pa
from dask.dataframe.utils import has_known_categories, make_meta

from ...errors import DataError, LogitfastError
from ..kinds import readable
from ..memory.frames import PandasFrame
from ..source import Settings
from ..tables import table_of
from .engine import FAN_IN, Distributed, Scorer
from .pieces import Piece, Question, Shuffle, answered, merged, prepared, total

_SHARES_PER_PARTITION = 4
"""The shuffle deals shares out at random, so several to a partition even their sizes out."""


class DaskFrame(Distributed):
    engine = "Dask"

    def __init__(self, frame: Any, settings: Settings) -> None:
        super().__init__(frame, settings)
        self._cached: dict[tuple[str, ...], tuple[Any, ...]] = {}
        self._shuffled: list[DaskFrame] = []

    def close(self) -> None:
        # A traceback may still refer to these, so dropping them is not enough. None of them is the user's.
        if distributed := sys.modules.get("distributed"):
            for future in distributed.futures_of(list(self._cached.values())):
                future.release()
        self._cached.clear()
        while self._shuffled:
            self._shuffled.pop().close()

    def _selected(self, columns: tuple[str, ...]) -> Any:
        """In the frame's own order, since pandas copies columns to rearrange them."""
        labels = [label for name, label in zip(self.names(), self.frame.columns, strict=True) if name in columns]
        return self.frame if len(labels) == len(self.frame.columns) else self.frame[labels]

    def described(self, columns: tuple[str, ...]) -> pa.Schema:
        meta = make_meta(self._selected(columns))
        kinds = readable(PandasFrame(meta, self.settings).arrow(columns)).schema.types
        for label, values in meta.items():
            if values.dtype == "category" and not has_known_categories(values):
                kinds[columns.index(str(label))] = pa.dictionary(pa.int32(), pa.null(), values.cat.ordered)
        return pa.schema(zip(columns, kinds, strict=True))

    def gather(self, columns: tuple[str, ...], question: Question) -> bytes:
        if columns not in self._cached:
            convert = dask.delayed(_converted, pure=False)
            parts = self._selected(columns).to_delayed()
            self._cached[columns] = dask.persist(*(convert(columns, rows, k) for k, rows in enumerate(parts)))
        tables = self._cached[columns]
        # The request is a task of its own, so that it travels once to each worker and not once for each partition.
        asked = dask.delayed(question, traverse=False, pure=False)
        level = [dask.delayed(_answer, pure=False)(asked, table, k, len(tables)) for k, table in enumerate(tables)]
        while len(level) > 1:
            level = [dask.delayed(merged, pure=False)(level[k : k + FAN_IN]) for k in range(0, len(level), FAN_IN)]
        return bytes(level[0].compute())

    def shuffled(self, columns: tuple[str, ...], shuffle: Shuffle) -> DaskFrame:
        tables = self._cached[columns]
        moving = dask.delayed(shuffle, traverse=False, pure=False)
        count = _SHARES_PER_PARTITION * len(tables)
        pieces = [dask.delayed(_split, pure=False)(moving, table, k, count) for k, table in enumerate(tables)]
        shares = dask.bag.from_delayed(pieces).groupby(operator.itemgetter(0), shuffle="tasks").to_delayed()
        result = DaskFrame(self.frame, self.settings)
        result._cached[columns] = dask.persist(*(dask.delayed(_joined, pure=False)(moving, share) for share in shares))
        self._shuffled.append(result)
        return result

    def with_columns(self, names: Sequence[str], columns: tuple[str, ...], score: Scorer) -> Any:
        meta = make_meta(self.frame).assign(**dict.fromkeys(names, 0.0))
        return self.frame.map_partitions(_scored, tuple(names), columns, score, meta=meta, enforce_metadata=False)


def _arrow(columns: tuple[str, ...], rows: Any, partition: int) -> pa.Table:
    try:
        return PandasFrame(rows, Settings()).arrow(columns) if columns else table_of([], [], len(rows))
    except DataError as error:
        raise type(error)(f"in partition {partition}, {error}") from None


def _converted(columns: tuple[str, ...], rows: Any, partition: int) -> pa.Table | LogitfastError:
    """A bare table, whose size the scheduler knows how to take."""
    try:
        return prepared(_arrow(columns, rows, partition))
    except LogitfastError as error:
        return error


def _answer(question: Question, table: pa.Table | LogitfastError, partition: int, partitions: int) -> bytes:
    piece = table if isinstance(table, LogitfastError) else Piece(table, partition)
    return total([answered(question, piece)], partitions)


def _split(shuffle: Shuffle, table: pa.Table, partition: int, count: int) -> list[tuple[int, int, pa.Table]]:
    return [(share, partition, rows) for share, rows in shuffle.split(table, count)]


def _joined(shuffle: Shuffle, shares: Sequence[tuple[int, list[tuple[int, int, pa.Table]]]]) -> pa.Table:
    pieces = sorted((piece for _, share_pieces in shares for piece in share_pieces), key=operator.itemgetter(0, 1))
    return shuffle.join([rows for _, _, rows in pieces])


def _scored(
    rows: Any,
    names: Sequence[str],
    columns: tuple[str, ...],
    score: Scorer,
    partition_info: Mapping[str, Any] | None = None,
) -> Any:
    partition = partition_info["number"] if partition_info else 0
    scores = score(Piece(prepared(_arrow(columns, rows, partition)), partition))
    return rows.assign(**dict(zip(names, scores, strict=True)))
