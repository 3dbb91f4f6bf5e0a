"""What fits and analyses ask of data, wherever it lies."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, reduce
from typing import Any, NamedTuple, Protocol, Self

import pyarrow as pa

from .. import _core
from ..errors import DataError
from .kinds import ColumnType, DeclaredOrder
from .limit import limit_bytes
from .threads import asked_threads

_ALLOWED_THREADS = 64
"""So many may be asked for on any machine. Far more threads than CPUs would only take memory."""
_BUDGETS_IN_LIMIT = 4
"""`Settings.budget` is this part of `memory_limit`."""


class Settings(NamedTuple):
    """How to work, as the user gave it. None of this changes a result."""

    threads: int | None = None
    memory_limit: int | str | None = None
    progress: bool | None = None

    def thread_count(self) -> int:
        """By default the CPUs of the process, or `OMP_NUM_THREADS`, which Dask and Spark set for their workers."""
        if self.threads is None:
            return min(asked_threads() or _cpus(), _cpus())
        if isinstance(self.threads, bool) or not hasattr(self.threads, "__index__") or self.threads < 1:
            raise DataError(f"threads must be a whole number from 1, not {self.threads!r}")
        return min(int(self.threads), max(_ALLOWED_THREADS, 2 * _cpus()))

    def limit(self) -> int:
        return limit_bytes(self.memory_limit)

    def budget(self) -> int:
        """The bytes for sums that grow with the rows, such as the scores of clusters."""
        return self.limit() // _BUDGETS_IN_LIMIT

    def overridden(self, other: Settings) -> Settings:
        return Settings._make(old if new is None else new for old, new in zip(self, other, strict=True))


_cpus = cache(_core.cpus)


class Passes(Protocol):
    """Rows that the solver reaches through Python: it sends requests, and gets back sums over all of them."""

    rows: int
    """How many are used."""
    threads: int
    sample: _core.Frame | None
    """Some rows from all over the input, which only supply a start."""

    def run(self, request: _core.Request) -> _core.Sums: ...


def added_up(answers: Iterable[_core.Sums]) -> _core.Sums:
    """The total of one or more answers to a request, in their order."""
    return reduce(_core.Sums.merge, answers)


Rows = _core.Frame | Passes

Scanned = dict[str, Any]
"""The answer to a scan: `rows`, `dropped` and `tallies`."""


class Source(ABC):
    """Opened data. A fault that the core raises on its rows counts them from the start of the source."""

    files: Sequence[str] = ()
    """The local files that are read."""
    opens_once = True
    """Whether opening the data again could lose rows, or would gain nothing."""
    known_rows = 0
    """The number of rows, if that is known unread and they can be scanned again."""
    share_for_rows = 1.0
    """The share of the memory limit that rows may take while they are read. It is set before the first scan."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:  # noqa: B027
        """Release whatever was cached or spilled."""

    @abstractmethod
    def names(self) -> Sequence[str]:
        """Every column."""

    def index_names(self) -> Sequence[str]:
        """Those of the columns that hold a stored pandas index. As in a frame, they are no part of `y ~ .`."""
        return ()

    @abstractmethod
    def types(self, columns: tuple[str, ...]) -> tuple[ColumnType, ...]:
        """Raises if a column is unknown or unusable."""

    @abstractmethod
    def scan(self, columns: tuple[str, ...], screen: _core.Screen, request: _core.Request) -> tuple[Rows, Scanned]:
        """Make the columns ready for passes, and answer a scan on the way."""

    @abstractmethod
    def order(self, column: str) -> DeclaredOrder:
        """The declared order of a column that has been scanned."""

    @abstractmethod
    def frames(self, columns: tuple[str, ...], screen: _core.Screen, keep: Sequence[str] = ()) -> Iterator[Part]:
        """The rows once, in order."""

    def kept_schema(self, keep: Sequence[str]) -> pa.Schema:
        """The types of columns that are passed through."""
        return pa.schema([])

    def stored_type(self, column: str) -> pa.DataType:
        """The Arrow type of a column."""
        return self.kept_schema([column]).field(0).type

    def partition_labels(self, column: str) -> Sequence[str]:
        """The labels that a column has in the paths of files, even of those that `where` leaves unread."""
        return ()

    def locate(self, row: int) -> str:
        return f"row {row} (counting from 0)"


class Part(NamedTuple):
    """Consecutive rows of a source."""

    frame: _core.Frame
    first_row: int
    kept: Sequence[pa.ChunkedArray] = ()


def shifted(fault: _core.Fault, first_row: int) -> _core.Fault:
    """The same fault, with its row counted from `first_row` rows earlier."""
    if "row" in fault.args[0]:
        fault.args[0]["row"] += first_row
    return fault
