"""What every source that is read in batches provides."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Literal, NamedTuple, Protocol

import pyarrow as pa

Kind = Literal["number", "boolean", "date", "label"]


class Needs(NamedTuple):
    """What the caller will ask of a source. Sources without types of their own (CSV) are guided by it."""

    columns: Sequence[str]
    """The columns that the formula and the options name. `Reader.names` spells them this way."""
    factors: frozenset[str] = frozenset()
    """Columns used only as categories (`C(zip)`, clusters, groups), where words may stand among numbers."""
    kinds: Mapping[str, Kind] = MappingProxyType({})
    """What each column was when the model was fitted. Empty while fitting."""
    verbatim: frozenset[str] = frozenset()
    """Columns that are only passed through to the output, and must lose nothing on the way ("007")."""
    outcome: str | None = None
    """The response, whose levels a pandas Categorical ranks only if it is `ordered`."""
    may_match: Callable[[pa.Table], Sequence[bool]] | None = None
    """Given partition keys, a row per file, says which files can hold a row that `where` selects."""
    levels: Mapping[str, frozenset[str]] = MappingProxyType({})
    """The labels of each column that the fitted model knows, none of which spells a missing value."""


class Batch(NamedTuple):
    """Consecutive rows of one file or stream."""

    table: pa.Table
    origin: str
    """The file's name, or empty."""
    first_row: int
    """The position of the first row in its file or stream, from 0."""


class Reader(Protocol):
    """A table that is read a batch at a time."""

    @property
    def names(self) -> Sequence[str]:
        """Every column, partition keys included."""

    @property
    def index_names(self) -> Sequence[str]:
        """Those of the columns that hold a stored pandas index."""

    @property
    def rereadable(self) -> bool:
        """Whether `batches` may be called again, and costs no more than reading a spilled copy."""

    @property
    def rows(self) -> int | None:
        """The number of rows, where that is known without reading them."""

    @property
    def files(self) -> Sequence[str]:
        """The local files that are read, which no output may replace."""

    def schema(self, columns: Sequence[str]) -> pa.Schema:
        """The types that every batch of these columns will have. A dictionary is `ordered` if its order is declared."""

    def batches(self, columns: Sequence[str], batch_bytes: int, skip: int = 0) -> Iterator[Batch]:
        """The rows in order, in batches of about `batch_bytes`. A rereadable source can `skip` its first batches."""
