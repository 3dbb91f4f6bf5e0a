"""Cutting tables into shares by the hash of a key, so that each group of rows lies in one share."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from .. import _core
from ..errors import DataError
from .memory.frames import table_frame
from .sampling import take_rows
from .source import Passes

_HASHES = 1 << 63
"""How many different hashes there are."""
_COUNTED_SHARE = 256
"""Groups are counted in one part in so many of the hashes, which is within 5% from 100,000 groups."""


class Key(NamedTuple):
    """The columns whose values make the groups."""

    columns: tuple[int, ...]
    """Their positions among the columns that were scanned."""

    @property
    def exprs(self) -> list[dict[str, int]]:
        """The columns as the core names them."""
        return [{"column": position} for position in self.columns]

    def hashes(self, frame: _core.Frame) -> np.ndarray:
        """A number for each row that depends only on its key, in any process. It is arbitrary for a missing key."""
        return frame.group_parts(self.exprs, _HASHES)

    def keyed_rows(self, table: pa.Table, threads: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows of a table that have a key, and their hashes."""
        keys = table.select(self.columns)
        hashes = Key(tuple(range(keys.num_columns))).hashes(table_frame(keys, _core.Screen({}), threads))
        has_key = np.ones(len(table), bool)
        for column in keys.columns:
            has_key &= ~column.is_null(nan_is_null=True).to_numpy()
        return np.flatnonzero(has_key), hashes[has_key]

    def count_groups(self, frame: _core.Frame) -> int:
        """Roughly how many groups a frame has, where they are many."""
        hashes = self.hashes(frame)
        return _COUNTED_SHARE * len(np.unique(hashes[hashes % _COUNTED_SHARE == 0]))

    def in_order(self, table: pa.Table, threads: int) -> pa.Table:
        """The rows that have a key, with each group's together and in their first order."""
        rows, hashes = self.keyed_rows(table, threads)
        return take_rows(table, rows[np.argsort(hashes, kind="stable")])


class Shares(NamedTuple):
    """Equal ranges of the hashes, after which each large group has a share of its own."""

    key: Key
    ranges: int
    large: Sequence[int] = ()
    """The hashes of the large groups."""

    def split(self, table: pa.Table, threads: int) -> Iterator[tuple[int, pa.Table]]:
        """Each share that has rows here, with a copy of them in their order. Rows without a key are in no share."""
        rows, shares = self._assign(table, threads)
        rows = rows[np.argsort(shares, kind="stable")]
        start = 0
        for share, count in enumerate(np.bincount(shares).tolist()):
            if count:
                yield share, take_rows(table, rows[start : start + count])
            start += count

    def only(self, share: int, table: pa.Table, threads: int) -> pa.Table:
        """The rows of one share."""
        rows, shares = self._assign(table, threads)
        return take_rows(table, rows[shares == share])

    def _assign(self, table: pa.Table, threads: int) -> tuple[np.ndarray, np.ndarray]:
        rows, hashes = self.key.keyed_rows(table, threads)
        # NumPy sorts integers of up to 16 bits in linear time.
        narrow = np.uint16 if self.ranges + len(self.large) <= 1 << 16 else np.uint32
        range_width = (_HASHES + self.ranges - 1) // self.ranges  # rounded up, so that the last range holds the rest
        shares: np.ndarray = (hashes // np.uint64(range_width)).astype(narrow)
        if self.large:
            large = np.array(self.large, np.uint64)
            places = np.searchsorted(large, hashes).clip(max=len(large) - 1)
            is_large = large[places] == hashes
            shares[is_large] = self.ranges + places[is_large]
        return rows, shares


class LargeGroup(NamedTuple):
    """One group that is too large to hold."""

    key: list[Any]
    """Its labels, as a scan lists them."""
    rows: Passes


def open_large_group(key: Key, screen: _core.Screen, passes: Callable[[_core.Screen], Passes]) -> list[LargeGroup]:
    """The group whose rows `passes` reaches under a screen, or nothing if it turns out to have none."""
    every_label = _core.Request.scan([(expr, _HASHES) for expr in key.exprs])
    tallies = passes(_core.Screen({})).run(every_label).scanned()["tallies"]
    if tallies[0]["count"] == 0:
        return []
    if any(tally["count"] > 1 for tally in tallies):
        raise DataError("two keys have one hash, and together exceed memory_limit; raise it, or recode the keys")
    rows = passes(screen)
    rows.rows = rows.run(_core.Request.scan([])).scanned()["rows"]
    return [LargeGroup([tally["labels"][0] for tally in tallies], rows)]


def large_groups(key: Key, sample: _core.Frame | None, fraction: float) -> list[int]:
    """The hashes, ascending, of the groups that hold more than `fraction` of the rows, going by an even sample."""
    if sample is None:
        return []
    hashes, counts = np.unique(key.hashes(sample), return_counts=True)
    found: list[int] = hashes[counts > fraction * counts.sum()].tolist()
    return found
