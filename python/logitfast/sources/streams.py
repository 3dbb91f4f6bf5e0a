"""Sources that are read once: Arrow streams, and the queries of Polars and DuckDB."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from ..errors import DataError, LogitfastError
from .memory.vectors import beyond_arrow
from .reader import Batch, Needs
from .tables import check_names, conform, delivered, evened, index_names, joined, visible_names

# Fixed, so that the cuts do not depend on how many threads a query engine has.
_QUERY_ROWS = 1 << 15


@dataclass
class StreamReader:
    """A `Reader` whose rows come by only once. `describe` and `run` take the columns to project to."""

    what: str
    names: Sequence[str]
    describe: Callable[[Sequence[str]], pa.Schema]
    run: Callable[[Sequence[str]], Iterable[pa.RecordBatch]]
    needs: Needs
    files: Sequence[str] = ()
    rows: int | None = None
    rereadable: bool = False
    interruptible: bool = False
    """Whether the caller's own code, run between two batches, could end the rows early with no error."""
    index_names: Sequence[str] = ()

    def schema(self, columns: Sequence[str]) -> pa.Schema:
        check_names(columns, self.names)
        with failures_of(self.what):
            return delivered(self.describe(columns or self.names[:1]), columns, self.needs)

    def batches(self, columns: Sequence[str], batch_bytes: int, skip: int = 0) -> Iterator[Batch]:
        schema = self.schema(columns)
        first = 0
        with failures_of(self.what):
            selected = (batch.select(columns) for batch in self.run(columns or self.names[:1]))
            for table in evened(selected, batch_bytes):
                # The copy lets go of the unused columns, which a producer frees only together with the used ones.
                yield Batch(joined([conform(table, schema, self.what)]), "", first)
                first += table.num_rows


@contextmanager
def failures_of(what: str) -> Iterator[None]:
    """Whatever another library raises while it produces rows, as a DataError."""
    try:
        yield
    except (LogitfastError, MemoryError):
        raise
    except Exception as error:
        if isinstance(error.__cause__ or error.__context__, KeyboardInterrupt):  # as DuckDB wraps a Ctrl-C
            raise KeyboardInterrupt from None
        raise DataError(f"cannot read {what}: {error}") from error


def arrow_stream(data: Any, needs: Needs) -> StreamReader:
    what = "the Arrow stream"
    with failures_of(what):
        stream = data if isinstance(data, pa.RecordBatchReader) else pa.RecordBatchReader.from_stream(data)

    def run(_: Sequence[str]) -> Iterator[pa.RecordBatch]:
        batches = iter(stream)
        if (first := next(batches, None)) is None:
            raise DataError(f"{what} is empty or exhausted; a stream can be read only once, so open a new one")
        yield first
        del first
        yield from batches

    return schema_reader(what, stream.schema, run, needs)


def schema_reader(
    what: str,
    schema: pa.Schema,
    run: Callable[[Sequence[str]], Iterable[pa.RecordBatch]],
    needs: Needs,
    files: Sequence[str] = (),
) -> StreamReader:
    """A stream whose Arrow schema is known in advance."""
    names = visible_names(schema)
    return StreamReader(what, names, lambda _: schema, run, needs, files, index_names=index_names(schema))


def polars_query(frame: Any, polars: Any, needs: Needs) -> StreamReader:
    what = "the Polars query"
    with failures_of(what):
        stored = frame.collect_schema()
    positions = {name: position for position, name in enumerate(stored)}
    kinds = {name: polars.Decimal(38, 0) if beyond_arrow(kind) else kind for name, kind in stored.items()}

    def describe(columns: Sequence[str]) -> pa.Schema:
        return polars.DataFrame(schema={name: kinds[name] for name in columns}).to_arrow().schema

    def run(columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        # By position, since Polars reads a name such as "^a.*$" as a pattern.
        query = frame.select(polars.nth(positions[name]).cast(kinds[name]) for name in columns)
        can_stream = hasattr(query, "collect_batches")
        chunks = query.collect_batches(chunk_size=_QUERY_ROWS) if can_stream else [query.collect()]
        for chunk in chunks:
            yield from chunk.rechunk().to_arrow().to_batches()

    return StreamReader(what, list(kinds), describe, run, needs)


def duckdb_query(relation: Any, needs: Needs) -> StreamReader:
    def projected(columns: Sequence[str]) -> Any:
        return relation.project(", ".join('"' + name.replace('"', '""') + '"' for name in columns))

    def describe(columns: Sequence[str]) -> pa.Schema:
        # Only an ENUM comes as a dictionary. It ranks its labels, though DuckDB does not mark it as ordered.
        return pa.schema(map(_ordered, projected(columns).limit(0).to_arrow_table().schema))

    def run(columns: Sequence[str]) -> Any:
        query = projected(columns)
        reader = query.to_arrow_reader if hasattr(type(query), "to_arrow_reader") else query.fetch_arrow_reader
        return reader(_QUERY_ROWS)

    # Before version 2, any other query on the connection ends an open result as if it had no more rows.
    major_version = int(sys.modules["duckdb"].__version__.partition(".")[0])
    return StreamReader("the DuckDB query", relation.columns, describe, run, needs, interruptible=major_version < 2)


def _ordered(field: pa.Field) -> pa.Field:
    if not pa.types.is_dictionary(field.type):
        return field
    return field.with_type(pa.dictionary(field.type.index_type, field.type.value_type, ordered=True))
