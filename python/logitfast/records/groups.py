"""What the fits of many groups consist of."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa

from ..formula.encoding import Encoding
from ..sources.kinds import Kind
from ..sources.labels import Label, native

_MICROSECONDS = 86_400_000_000
"""In a day."""

COUNT_COLUMNS = 5
"""The width of `Figures.counts`, which is laid out as the core's `Groups.figures` gives it."""

Stored = Literal["plain", "decimal", "float", "timestamp", "duration"]


class KeyColumn(NamedTuple):
    """A `by` column, with what it takes to turn the core's labels back into its values."""

    name: str
    kind: Kind
    stored: Stored = "plain"
    zone: str | None = None

    @classmethod
    def of_type(cls, name: str, kind: Kind, stored: pa.DataType) -> KeyColumn:
        if pa.types.is_decimal(stored):
            return cls(name, kind, "decimal")
        if pa.types.is_floating(stored):
            return cls(name, kind, "float")
        if pa.types.is_timestamp(stored):
            return cls(name, kind, "timestamp", stored.tz)
        return cls(name, kind, "duration" if pa.types.is_duration(stored) else "plain")

    def values(self, labels: list[Any]) -> list[Any]:
        """The labels as the values that the column holds, so that those find their groups."""
        if self.stored == "decimal":
            return [Decimal(repr(label)) for label in labels]
        if self.stored == "float":
            return list(map(float, labels))
        if self.stored in ("timestamp", "duration"):
            unit = pa.duration("us") if self.stored == "duration" else pa.timestamp("us", self.zone)
            return list(pa.array([round(Fraction(days) * _MICROSECONDS) for days in labels], unit).to_pylist())
        return [native(label, self.kind) for label in labels] if self.kind in ("date", "boolean") else labels


class Figures(NamedTuple):
    """A row for each group, whether or not it has a fit."""

    counts: np.ndarray
    """Its columns are read and written through the properties below, each of which is a view."""
    params: np.ndarray
    bse: np.ndarray
    failures: np.ndarray
    """Which of the reasons says why the group has no fit, or -1 if it has one."""

    @classmethod
    def blank(cls, groups: int, coefficients: int) -> Figures:
        """Figures to be filled in."""
        counts = np.zeros((groups, COUNT_COLUMNS))
        params = np.full((groups, coefficients), np.nan)
        figures = cls(counts, params, params.copy(), np.full(groups, -1, np.int32))
        figures.deviance[:] = np.nan
        figures.df_reference[:] = np.inf
        return figures

    @property
    def nobs(self) -> np.ndarray:
        return self.counts[:, 0]

    @property
    def deviance(self) -> np.ndarray:
        return self.counts[:, 1]

    @property
    def n_aliased(self) -> np.ndarray:
        """How many coefficients are aliased."""
        return self.counts[:, 2]

    @property
    def n_separated(self) -> np.ndarray:
        """How many coefficients are separated."""
        return self.counts[:, 3]

    @property
    def df_reference(self) -> np.ndarray:
        """As `Record.df_reference`."""
        return self.counts[:, 4]


@dataclass(frozen=True, eq=False)
class GroupsRecord:
    """The groups are in the order of their keys."""

    encoding: Encoding
    by: Sequence[KeyColumn]
    labels: Sequence[list[Label]]
    """The keys as the core has them, in a list for each `by` column."""
    figures: Figures
    reasons: Sequence[str]
    record: Callable[[int], Any]
    """The `Record` or `PenalisedRecord` of a group that has a fit. It may be made on request."""

    def __len__(self) -> int:
        return len(self.figures.failures)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.by]

    @cached_property
    def values(self) -> list[list[Any]]:
        """The keys as the data has them, in a list for each `by` column."""
        return [column.values(labels) for column, labels in zip(self.by, self.labels, strict=True)]

    @property
    def keys(self) -> list[tuple[Any, ...]]:
        return list(zip(*self.values, strict=True))

    def reason(self, group: int) -> str | None:
        """Why a group has no fit."""
        failure = self.figures.failures[group]
        return None if failure < 0 else self.reasons[failure]
