"""Rows that are needed more than once: kept while they fit the memory limit, and otherwise re-read or spilled."""

from __future__ import annotations

import concurrent.futures
import itertools
import weakref
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from typing import Self, TypeVar

import pyarrow as pa

from ..errors import DataError
from .progress import track
from .reader import Batch, Reader
from .sampling import Sampler
from .spill import Spill

T = TypeVar("T")

_KEPT_IN_LIMIT = 2
_SAMPLES_IN_LIMIT = 8
"""The kept batches may take a half of `memory_limit`, and the sample an eighth."""
_BATCHES_IN_LIMIT = 24
"""Batches in flight get three eighths of `memory_limit`, which is nine of this size."""
_MIN_BATCH_BYTES = 1 << 14
"""Below this, the bookkeeping of batches outweighs their rows."""
_MAX_BATCH_BYTES = 1 << 25
_MAX_STORED_BATCH_BYTES = 1 << 28
"""Whole row groups decode fastest, and a store's batches are kept anyway if there is room."""


def batch_bytes(memory_limit: int, max_bytes: int = _MAX_BATCH_BYTES) -> int:
    """A batch size at which the few batches in flight are a small part of the limit."""
    return min(max(memory_limit // _BATCHES_IN_LIMIT, _MIN_BATCH_BYTES), max_bytes)


def prefetch(items: Iterable[T]) -> Generator[T, None, None]:
    """The same items, each made on another thread while the caller works on the one before."""
    iterator = iter(items)
    pool = None
    threaded = True

    def fetch() -> list[T]:
        return next(([item] for item in iterator), [])

    def begin() -> Callable[[], list[T]]:
        nonlocal pool, threaded
        if threaded:
            try:
                pool = pool or concurrent.futures.ThreadPoolExecutor(1, "logitfast-prefetch")
                return pool.submit(fetch).result
            except RuntimeError:
                # The main script has ended, after which executors take no work, or the one thread could not start.
                # Either way this fetch never runs on the pool, provided that nothing more is submitted.
                threaded = False
        return fetch

    try:
        # With a second fetch queued, the thread never waits for the caller to wake up and ask.
        pending = begin()
        queued = begin()
        while ready := pending():
            pending = queued
            queued = begin()
            yield ready.pop()
    finally:
        if pool is not None:
            pool.shutdown()
        if isinstance(iterator, Generator) and not getattr(iterator, "gi_running", False):
            iterator.close()


def read_once(
    reader: Reader, columns: Sequence[str], size: int, label: str, progress: bool | None
) -> Generator[Batch, None, None]:
    """A reader's batches of about `size` bytes from the start, with a progress bar."""
    batches = reader.batches(columns, size)
    # A stream stays on the caller's thread: its producer may be tied to it, or may block until Ctrl-C.
    with closing(prefetch(batches) if reader.rereadable else (batch for batch in batches)) as source:
        yield from track(source, reader.rows, label, progress)


class Store:
    """Some columns of a reader: first `kept`, in memory, then `rest()`. Call `fill` once, before anything else.

    Of the limit, half goes to kept batches, an eighth to the sample, and the rest to batches in flight.
    """

    def __init__(self, reader: Reader, columns: Sequence[str], memory_limit: int, progress: bool | None) -> None:
        self.kept: list[Batch] = []
        self.complete = True
        self.rows = 0
        self.nbytes = 0
        self.sample: pa.Table | None = None
        self._reader = reader
        self._columns = list(columns)
        self._limit = memory_limit
        self._progress = progress
        self._batch_bytes = batch_bytes(memory_limit, _MAX_STORED_BATCH_BYTES)
        self._cuts: list[tuple[str, int, int]] = []
        self._spill: Spill | None = None
        self._released: Spill | None = None
        """Batches that were once kept, of a stream that cannot be read again."""
        self._readings: weakref.WeakSet[Generator[Batch, None, None]] = weakref.WeakSet()
        self._passes = 1
        self._given_up = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for reading in list(self._readings):
            reading.close()
        for spill in (self._spill, self._released):
            if spill is not None:
                spill.close()

    def fill(self, visit: Callable[[Batch], None]) -> None:
        """Read everything once. If it does not all fit, and only then, `visit` sees every batch in order."""
        sampler = Sampler(self._limit // _SAMPLES_IN_LIMIT)

        def see(batch: Batch) -> None:
            sampler.add(batch.table)
            visit(batch)

        with closing(read_once(self._reader, self._columns, self._batch_bytes, "reading", self._progress)) as batches:
            for batch in batches:
                self.rows += batch.table.num_rows
                self.nbytes += batch.table.nbytes
                if self.nbytes <= self._limit // _KEPT_IN_LIMIT:
                    self.kept.append(batch)
                    continue
                if self.complete:
                    self.complete = False
                    self._spill = None if self._reader.rereadable else Spill()
                    for earlier in self.kept:
                        see(earlier)
                self._cuts.append(_cut(batch))
                if self._spill is not None:
                    self._spill.append(batch)
                see(batch)
        if not self.complete:
            self.sample = sampler.table()

    def release_memory(self) -> None:
        """Free the sample and the kept batches of a store that is not complete. Every batch is then among the rest."""
        self._cuts[:0] = map(_cut, self.kept)
        if self._spill is not None and self.kept:
            self._released = Spill()
            for batch in self.kept:
                self._released.append(batch)
        self.kept.clear()
        self.sample = None
        pa.default_memory_pool().release_unused()

    def give_up(self) -> None:
        """Free the kept batches, once the rows have been copied elsewhere. Nothing can be read afterwards."""
        self._given_up = True
        self.kept.clear()
        pa.default_memory_pool().release_unused()

    def rest(self) -> Iterator[Batch]:
        """The batches after the kept ones, cut as they were the first time."""
        assert not self._given_up
        reading = self._read_again()
        self._readings.add(reading)
        return reading

    def _read_again(self) -> Generator[Batch, None, None]:
        if self.complete:
            return
        self._passes += 1
        source: Iterable[Batch]
        if self._spill is None:
            source = self._reader.batches(self._columns, self._batch_bytes, len(self.kept))
        else:
            source = itertools.chain(self._released or (), self._spill)
        rows = sum(rows for _, _, rows in self._cuts)
        cuts = iter(self._cuts)
        with closing(prefetch(source)) as batches:
            for batch in track(batches, rows, f"pass {self._passes}", self._progress):
                if _cut(batch) != next(cuts, None):
                    raise _changed(batch.origin)
                yield batch
        if missing := next(cuts, None):
            raise _changed(missing[0])


def _cut(batch: Batch) -> tuple[str, int, int]:
    return batch.origin, batch.first_row, batch.table.num_rows


def _changed(origin: str) -> DataError:
    return DataError(f"{origin or 'the data'} changed between two passes; run again once nothing is writing to it")
