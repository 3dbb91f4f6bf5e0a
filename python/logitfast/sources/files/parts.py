"""Many files read as one table."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Protocol

import pyarrow as pa

from ...errors import DataError
from ..reader import Batch, Needs
from ..tables import LABELS, bytes_of, check_names, conform, is_text, joined, table_of, widen
from .listing import File

# Above this many files, small ones share a batch, at the price of a vaguer origin in messages.
_MANY_FILES = 256


class Part(Protocol):
    """One file of any format."""

    file: File
    names: list[str]
    index_names: Sequence[str]
    rows: int | None
    rereadable: bool

    def schema(self, columns: Sequence[str]) -> pa.Schema: ...

    def tables(self, columns: Sequence[str], batch_bytes: int, start: int) -> Iterator[tuple[int, pa.Table]]:
        """Tables, each after the position of its first row. Those before row `start` may be left out."""


class FilesReader:
    """A `Reader` of files with partition keys (a value per file). Files that `where` rules out are never opened."""

    def __init__(
        self, files: Sequence[File], keys: Mapping[str, pa.Array], open_part: Callable[[int], Part], needs: Needs
    ) -> None:
        matching = needs.may_match(pa.table(dict(keys))) if keys and needs.may_match else [True] * len(files)
        self._parts = {index: open_part(index) for index, matches in enumerate(matching) if matches}
        self._described = list(self._parts.values()) or [open_part(0)]
        self.partition_keys = keys
        self._needs = needs
        self._schemas: dict[tuple[str, ...], pa.Schema] = {}
        self._starts: dict[tuple[object, ...], list[tuple[int, int]]] = {}
        self.files = [path for file in files if (path := file.local_path)]
        self.names = list(dict.fromkeys([*(name for part in self._described for name in part.names), *keys]))
        self.index_names = list({name for part in self._described for name in part.index_names})
        self.rereadable = all(part.rereadable for part in self._described)
        counts = [part.rows for part in self._parts.values()]
        self.rows = None if None in counts else sum(filter(None, counts))

    def schema(self, columns: Sequence[str]) -> pa.Schema:
        if (wanted := tuple(columns)) not in self._schemas:
            self._schemas[wanted] = self._common_schema(wanted)
        return self._schemas[wanted]

    def batches(self, columns: Sequence[str], batch_bytes: int, skip: int = 0) -> Iterator[Batch]:
        # An earlier reading tells in which file and row each batch starts, so skipping need not decode.
        starts = self._starts.setdefault((batch_bytes, *columns), [])
        resumed = max(min(skip, len(starts) - 1), 0)
        pieces = self._pieces(columns, batch_bytes, starts[resumed] if starts else (0, 0))
        if len(self._parts) > _MANY_FILES:
            pieces = _gathered(pieces, batch_bytes)

        def noted() -> Iterator[Batch]:
            for number, (index, batch) in enumerate(pieces, resumed):
                if number == len(starts):
                    starts.append((index, batch.first_row))
                yield batch

        yield from islice(noted(), skip - resumed, None)

    def _common_schema(self, columns: Sequence[str]) -> pa.Schema:
        parts = [part for part in self._described if part.rows != 0] or self._described[:1]
        check_names(columns, self.names, parts[0].file.name if len(self._described) == 1 else "")
        for part in parts:
            check_names(
                (name for name in columns if name not in self.partition_keys or name in part.names),
                part.names,
                part.file.name,
            )
        kinds: dict[str, tuple[pa.DataType, str]] = {}
        for part in parts:
            for field in part.schema(_stored(part, columns)):
                kind, source = kinds.get(field.name, (field.type, part.file.name))
                if (wide := widen(kind, field.type)) is None:
                    raise DataError(
                        f"column {field.name!r} is {field.type} in {part.file.name} but {kind} in {source}; "
                        "store it as one type throughout"
                    )
                if pa.types.is_null(kind):
                    source = part.file.name
                kinds[field.name] = wide, source
        return pa.schema([(name, kinds[name][0] if name in kinds else self._key_type(name)) for name in columns])

    def _key_type(self, name: str) -> pa.DataType:
        kind = self.partition_keys[name].type
        return LABELS if is_text(kind) and name not in self._needs.verbatim else kind

    def _pieces(self, columns: Sequence[str], batch_bytes: int, start: tuple[int, int]) -> Iterator[tuple[int, Batch]]:
        schema = self.schema(columns)
        start_index, start_row = start
        for index, part in self._parts.items():
            if index < start_index or part.rows == 0:
                continue
            stored = _stored(part, columns)
            name = part.file.name
            keys = [column for column in columns if column not in stored]
            for first, table in part.tables(stored, batch_bytes, start_row if index == start_index else 0):
                if (index, first) < start or table.num_rows == 0:
                    continue
                if keys:
                    constants = [self._key_column(key, index, table.num_rows) for key in keys]
                    table = table_of([*table.columns, *constants], [*table.column_names, *keys], table.num_rows)
                yield index, Batch(conform(table, schema, name), name, first)

    def _key_column(self, name: str, index: int, rows: int) -> pa.Array:
        value = self.partition_keys[name].slice(index, 1)
        if self._key_type(name) != LABELS:
            return pa.repeat(value[0], rows)
        coded = value.dictionary_encode()
        return pa.DictionaryArray.from_arrays(pa.repeat(coded.indices[0], rows), coded.dictionary)


def _stored(part: Part, columns: Sequence[str]) -> list[str]:
    names = set(part.names)
    return [name for name in columns if name in names]


def _gathered(pieces: Iterable[tuple[int, Batch]], batch_bytes: int) -> Iterator[tuple[int, Batch]]:
    """Consecutive small pieces as one batch, whose rows count on from the first."""
    held: list[tuple[int, Batch]] = []
    size = 0

    def merged() -> tuple[int, Batch]:
        index, first = held[0]
        more = len({index for index, _ in held}) - 1
        origin = f"{first.origin} and the {more} files after it" if more else first.origin
        table = joined([batch.table for _, batch in held]) if len(held) > 1 else first.table
        return index, Batch(table, origin, first.first_row)

    for index, batch in pieces:
        nbytes = bytes_of(batch.table)
        if held and size + nbytes > batch_bytes // 2:
            yield merged()
            held = []
            size = 0
        held.append((index, batch))
        size += nbytes
    if held:
        yield merged()
