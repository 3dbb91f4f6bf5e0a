"""Files, queries and streams: decoded once if they fit the memory limit, and otherwise passed over batch by batch."""

from __future__ import annotations

import bisect
import itertools
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import cached_property

import pyarrow as pa

from .. import _core
from ..errors import DataError
from .kinds import ColumnType, DeclaredOrder, column_type
from .memory.frames import dictionaries, table_frame
from .reader import Batch, Reader
from .source import Part, Rows, Scanned, Settings, Source, added_up, shifted
from .store import Store, batch_bytes, read_once
from .streams import StreamReader


class Batched(Source):
    def __init__(self, reader: Reader, settings: Settings) -> None:
        super().__init__(settings)
        self.reader = reader
        self.files = reader.files
        self.opens_once = not (reader.rereadable or reader.files)
        self.known_rows = reader.rows or 0
        self.store: Store | None = None
        """Set only once every row has been read into it."""
        self._reading_began = False
        self._orders: defaultdict[str, DeclaredOrder] = defaultdict(DeclaredOrder)
        self._starts: list[tuple[int, str, int]] = []
        """For each batch seen: its first row in the source, its file, and its first row there."""
        self._rows = 0

    def close(self) -> None:
        if self.store is not None:
            self.store.close()

    def names(self) -> Sequence[str]:
        return self.reader.names

    def index_names(self) -> Sequence[str]:
        return self.reader.index_names

    def types(self, columns: tuple[str, ...]) -> tuple[ColumnType, ...]:
        return tuple(map(column_type, columns, self.reader.schema(columns).types))

    def kept_schema(self, keep: Sequence[str]) -> pa.Schema:
        return self.reader.schema(keep)

    def order(self, column: str) -> DeclaredOrder:
        return self._orders[column]

    def partition_labels(self, column: str) -> Sequence[str]:
        keys = getattr(self.reader, "partition_keys", {})  # only sets of files have any
        return keys[column].drop_null().unique().to_pylist() if column in keys else ()

    def locate(self, row: int) -> str:
        batches_begun = bisect.bisect_right(self._starts, row, key=lambda entry: entry[0])
        start, origin, first = self._starts[max(batches_begun - 1, 0)]
        location = super().locate(row - start + first)
        return f"{location} of {origin}" if origin else location

    def _note(self, batch: Batch) -> int:
        """Record a batch on its first reading, and return its first row."""
        self._starts.append((self._rows, batch.origin, batch.first_row))
        self._rows += batch.table.num_rows
        for field in batch.table.schema:
            if pa.types.is_dictionary(field.type) and field.type.ordered:
                self._orders[field.name].add(dictionaries(batch.table, field.name))
        return self._starts[-1][0]

    def part(self, table: pa.Table, screen: _core.Screen, first_row: int) -> Part:
        try:
            return Part(table_frame(table, screen, self.settings.thread_count(), first_row), first_row)
        except _core.Fault as fault:
            raise shifted(fault, first_row) from None

    def _fill(self, columns: tuple[str, ...], screen: _core.Screen, request: _core.Request) -> _core.Sums | None:
        """Read everything once into `self.store`. If it does not fit, the result is its answer to the `request`."""
        if self._reading_began:
            raise DataError("the first reading of this data failed part of the way through; open it again")
        self._reading_began = True
        total: _core.Sums | None = None

        def visit(batch: Batch) -> None:
            nonlocal total
            sums = _run(self.part(batch.table, screen, self._note(batch)), request)
            total = sums if total is None else total.merge(sums)

        limit = int(self.share_for_rows * self.settings.limit())
        store = Store(self.reader, columns, limit, self.settings.progress)
        with ExitStack() as on_failure:
            on_failure.enter_context(store)
            store.fill(visit)
            on_failure.pop_all()
        self.store = store
        if store.complete:
            for batch in store.kept:
                self._note(batch)
        return total

    def scan(self, columns: tuple[str, ...], screen: _core.Screen, request: _core.Request) -> tuple[Rows, Scanned]:
        # Only rows that are wholly in memory are taken on trust, since only they are cheap to screen again.
        thorough = screen.thorough()
        sums = self._fill(columns, thorough, request) if self.store is None else None
        assert self.store is not None
        if self.store.complete:
            tables = [batch.table for batch in self.store.kept] or [self.reader.schema(columns).empty_table()]
            frame = self.part(pa.concat_tables(tables), screen, 0).frame
            return frame, frame.run(request).scanned()
        if sums is None:
            sums = Streamed(self, self.store, thorough, 0).run(request)
        scanned = sums.scanned()
        later = thorough.trusting() if scanned["dropped"]["missing"] == 0 else thorough
        return Streamed(self, self.store, later, scanned["rows"]), scanned

    def frames(self, columns: tuple[str, ...], screen: _core.Screen, keep: Sequence[str] = ()) -> Iterator[Part]:
        if self.store is not None:
            yield from (self.part(table, screen, first_row) for table, first_row in stored(self.store))
            return
        with closing(self._read_through(list(dict.fromkeys([*columns, *keep])))) as batches:
            for batch in batches:
                part = self.part(batch.table.select(columns), screen, self._note(batch))
                yield part._replace(kept=batch.table.select(keep).columns)

    def _read_through(self, columns: Sequence[str]) -> Generator[Batch, None, None]:
        """The batches once, for a caller that may run code of its own between them."""
        limit = self.settings.limit()
        if not (isinstance(self.reader, StreamReader) and self.reader.interruptible):
            yield from read_once(self.reader, columns, batch_bytes(limit), "scoring", self.settings.progress)
            return
        with Store(self.reader, columns, limit, self.settings.progress) as store:
            store.fill(lambda batch: None)
            yield from store.kept
            yield from store.rest()


def stored(store: Store, skip_kept: bool = False) -> Iterator[tuple[pa.Table, int]]:
    """Each batch of a filled store, with its first row."""
    first_row = 0
    for index, batch in enumerate(itertools.chain(store.kept, store.rest())):
        if not (skip_kept and index < len(store.kept)):
            yield batch.table, first_row
        first_row += batch.table.num_rows


def _run(part: Part, request: _core.Request) -> _core.Sums:
    try:
        return part.frame.run(request)
    except _core.Fault as fault:
        raise shifted(fault, part.first_row) from None


class Streamed:
    """The passes of data that does not fit: over the batches that were kept, and then over the rest, read again."""

    def __init__(self, source: Batched, store: Store, screen: _core.Screen, rows: int) -> None:
        self.source = source
        self.store = store
        self.screen = screen
        self.rows = rows
        self.threads = source.settings.thread_count()
        self.sample = None if store.sample is None else table_frame(store.sample, screen, self.threads)

    @cached_property
    def _kept(self) -> list[Part]:
        """Made for the first pass. Coding a column of ids takes many times its size, and a refusal needs no pass."""
        kept = [batch.table for batch in self.store.kept]
        return [self.source.part(pa.concat_tables(kept), self.screen, 0)] if kept else []

    def release_memory(self) -> None:
        """Hold no rows from now on, and read all of them again for each pass."""
        self.sample = None
        self._kept = []
        self.store.release_memory()

    def run(self, request: _core.Request) -> _core.Sums:
        tables = stored(self.store, skip_kept=True)
        rest = (self.source.part(table, self.screen, first_row) for table, first_row in tables)
        return added_up(_run(part, request) for part in itertools.chain(self._kept, rest))
