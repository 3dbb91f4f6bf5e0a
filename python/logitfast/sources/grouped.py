"""Rows grouped by a key, wherever they lie: frames that each hold whole groups.

Rows in memory are one such frame. Streamed rows are cut into shares by the hash of the key, in one reading, and parked
in a temporary file. A cluster's rows go through its engine's shuffle. Rows with a missing key may be left out.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import NamedTuple, TypeVar

import pyarrow as pa

from .. import _core
from .batched import Batched, Streamed, stored
from .memory.frames import Held, table_frame
from .reader import Batch
from .shares import Key, LargeGroup, Shares, large_groups, open_large_group
from .source import Rows, Source, added_up, shifted
from .spill import Spill
from .tables import evened

T = TypeVar("T")

_SHARES_IN_LIMIT = 24
"""A share is this part of `memory_limit`, like a batch: its pieces, its frame and the work on it are held at once."""
_MIN_SHARE_BYTES = 1 << 16
"""Below this, the bookkeeping of shares outweighs their rows."""
_GROUPS_IN_LIMIT = 8
"""The work on the groups of one frame may take this part of `memory_limit`."""
_MIN_SHARE_GROUPS = 1024
"""Fewer groups at a time would not repay the cost of a frame."""
_MAX_SHARE_GROUPS = 1 << 15
"""Where groups must be shared out, this many keep every thread busy, and more would only take memory."""


class Grouping(NamedTuple):
    """Scanned rows, and the key by which to group them."""

    source: Source
    columns: tuple[str, ...]
    screen: _core.Screen
    """One that looks at every value."""
    rows: Rows
    key: Key
    check: Callable[[Rows], object]
    """Raises any fault in the values, as `Problem.ranges` does. It runs while the rows still have their own numbers."""


def map_groups(
    grouping: Grouping, task: Callable[[_core.Frame | LargeGroup], T], group_bytes: int
) -> Generator[T, None, None]:
    """The results of `task` on parts of the rows, each of which is seen once.

    A part is a frame of whole groups, or else one group that is too large to hold. `task` takes about
    `group_bytes` for each group of a frame. On a cluster it is pickled, and runs on the workers. Streamed rows cannot
    be read again afterwards.
    """
    rows = grouping.rows
    max_groups = max(grouping.source.settings.limit() // (_GROUPS_IN_LIMIT * group_bytes), _MIN_SHARE_GROUPS)
    if isinstance(rows, _core.Frame):
        yield from map(task, _resident_frames(grouping, rows, max_groups))
    elif isinstance(rows, Streamed):
        with closing(Spill()) as spill:
            yield from map(task, _streamed_parts(grouping, rows, spill, max_groups))
    else:
        from .distributed.shuffle import map_shuffled

        grouping.check(rows)
        yield from map_shuffled(rows, grouping.key, task)


@contextmanager
def whole_groups(grouping: Grouping) -> Iterator[Rows]:
    """Rows for repeated passes, in which every frame holds whole groups.

    Rows in memory stay as they are. Elsewhere each group's rows are made adjacent, and keep their order. The result has
    no sample, since that would cut through groups.
    """
    rows = grouping.rows
    if isinstance(rows, _core.Frame):
        yield rows
    elif isinstance(rows, Streamed):
        with closing(Spill()) as ordered:
            with closing(Spill()) as spill:
                shares = Shares(grouping.key, math.ceil(rows.store.nbytes / _share_bytes(grouping)))
                for pieces in _spill_shares(grouping, rows, shares, spill).values():
                    table = pa.concat_tables(_tables(spill, pieces))
                    ordered.append(Batch(grouping.key.in_order(table, rows.threads), "", 0))
            yield _Spilled(lambda: (batch.table for batch in ordered), rows.screen, rows.rows, rows.threads)
    else:
        from .distributed.shuffle import shuffled_rounds

        grouping.check(rows)
        yield shuffled_rounds(rows, grouping.key)


class _Spilled:
    """Passes over tables that are read again for each."""

    sample: _core.Frame | None = None

    def __init__(self, tables: Callable[[], Iterable[pa.Table]], screen: _core.Screen, rows: int, threads: int) -> None:
        self._tables = tables
        self._screen = screen
        self.rows = rows
        self.threads = threads

    def run(self, request: _core.Request) -> _core.Sums:
        return added_up(table_frame(table, self._screen, self.threads).run(request) for table in self._tables())


def _share_bytes(grouping: Grouping) -> int:
    return max(grouping.source.settings.limit() // _SHARES_IN_LIMIT, _MIN_SHARE_BYTES)


def _resident_frames(grouping: Grouping, frame: _core.Frame, max_groups: int) -> Iterator[_core.Frame]:
    """The frame itself, unless it has too many groups to work on at once."""
    source = grouping.source
    rows = source.store.rows if isinstance(source, Batched) and source.store else source.known_rows
    parts = _parts_needed(grouping.key, frame, rows, max_groups)
    if parts == 1:
        yield frame
        return
    grouping.check(frame)
    if isinstance(source, Held):
        table = source.arrow(grouping.columns)
    else:
        assert isinstance(source, Batched) and source.store is not None
        table = pa.concat_tables(table for table, _ in stored(source.store))
    yield from _frames(grouping, table, Shares(grouping.key, parts))


def _parts_needed(key: Key, frame: _core.Frame, rows: int, max_groups: int) -> int:
    groups = rows if rows <= max_groups else key.count_groups(frame)
    return 1 if groups <= max_groups else math.ceil(groups / min(max_groups, _MAX_SHARE_GROUPS))


def _frames(grouping: Grouping, table: pa.Table, shares: Shares) -> Iterator[_core.Frame]:
    threads = grouping.source.settings.thread_count()
    return (table_frame(share, grouping.screen, threads) for _, share in shares.split(table, threads))


def _streamed_parts(
    grouping: Grouping, rows: Streamed, spill: Spill, max_groups: int
) -> Iterator[_core.Frame | LargeGroup]:
    key = grouping.key
    share_bytes = _share_bytes(grouping)
    ranges = math.ceil(rows.store.nbytes / share_bytes)
    shares = Shares(key, ranges, large_groups(key, rows.sample, 1 / ranges))
    places = _spill_shares(grouping, rows, shares, spill)
    rows.store.give_up()
    for share, pieces in places.items():
        if share >= ranges and sum(map(spill.nbytes, pieces)) > 2 * share_bytes:
            yield from _large_group(key, spill, pieces, share_bytes, rows)
            continue
        table = pa.concat_tables(_tables(spill, pieces))
        frame = table_frame(table, rows.screen, rows.threads)
        parts = _parts_needed(key, frame, len(table), max_groups)
        if parts == 1:
            yield frame
        else:
            yield from _frames(grouping, table, Shares(key, ranges * parts))


def _large_group(key: Key, spill: Spill, pieces: Sequence[int], batch_bytes: int, rows: Streamed) -> list[LargeGroup]:
    def tables() -> Iterator[pa.Table]:
        return evened((batch for table in _tables(spill, pieces) for batch in table.to_batches()), batch_bytes)

    return open_large_group(key, rows.screen, lambda screen: _Spilled(tables, screen, 0, rows.threads))


def _spill_shares(grouping: Grouping, rows: Streamed, shares: Shares, spill: Spill) -> dict[int, list[int]]:
    """Check and park all the rows. The result has the places in `spill` of each share's pieces."""
    places: defaultdict[int, list[int]] = defaultdict(list)
    for table, first_row in stored(rows.store):
        frame = rows.source.part(table, rows.screen, first_row).frame
        try:
            grouping.check(frame)
        except _core.Fault as fault:
            raise shifted(fault, first_row) from None
        for share, piece in shares.split(table, rows.threads):
            places[share].append(spill.append(Batch(piece, "", 0)))
    return dict(sorted(places.items()))


def _tables(spill: Spill, places: Sequence[int]) -> Iterator[pa.Table]:
    return (spill[place].table for place in places)
