"""Collecting the fits of groups as they are made, within the memory limit."""

from __future__ import annotations

import bisect
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from ..errors import TooLargeError
from ..records.groups import COUNT_COLUMNS, Figures
from ..sources.labels import Label
from ..sources.spill import SpillFile

_KEY_BYTES = 80
"""About what a label takes as a Python object, in its list and while the groups are sorted."""
_FITS_IN_LIMIT = 8
"""Fits beyond this part of the limit wait in a temporary file."""


class Packed(NamedTuple):
    """The fits of some groups as bytes: group `k` lies between `edges[k]` and `edges[k + 1]`."""

    content: bytes
    edges: np.ndarray


class Parked(NamedTuple):
    """The same in the store's file."""

    edges: np.ndarray


@dataclass
class GroupFigures:
    """The groups of one frame, in the order of their keys."""

    labels: list[list[Label]]
    figures: Figures
    faults: list[dict[str, Any]]
    """What the figures' failures count."""


@dataclass
class SomeGroups(GroupFigures):
    """The same with their estimates."""

    fits: _core.Groups | Packed

    @classmethod
    def of(cls, groups: _core.Groups, key_columns: int, coefficients: int) -> SomeGroups:
        faults, failures = groups.failures()
        params, bse = (values.reshape(-1, coefficients) for values in groups.coefficients())
        figures = Figures(groups.figures().reshape(-1, COUNT_COLUMNS), params, bse, failures)
        return cls([groups.keys(column) for column in range(key_columns)], figures, faults, groups)

    def packed(self) -> Packed:
        return self.fits if isinstance(self.fits, Packed) else Packed(*self.fits.pack())

    def __reduce__(self) -> tuple[Any, ...]:
        return SomeGroups, (self.labels, self.figures, self.faults, self.packed())


class FitStore:
    """The estimate and the dropped rows of each group, by the order in which the groups were added."""

    def __init__(self, problem: _core.Problem, limit: int) -> None:
        self._problem = problem
        self._room = limit // _FITS_IN_LIMIT
        self._parts: list[_core.Groups | Packed | Parked] = []
        self._edges = [0]
        self._file: SpillFile | None = None

    def add(self, groups: SomeGroups) -> None:
        fits = groups.fits
        self._edges.append(self._edges[-1] + len(groups.figures.failures))
        self._room -= len(fits.content) if isinstance(fits, Packed) else fits.nbytes()
        if self._room >= 0 or not self._parts:
            self._parts.append(fits)
            return
        if self._file is None:
            self._file = SpillFile()
            weakref.finalize(self, self._file.close)
        packed = groups.packed()
        start, _ = self._file.append(lambda file: file.write(packed.content))
        self._parts.append(Parked(packed.edges + start))

    def get(self, group: int) -> tuple[_core.Estimate | None, dict[str, Any]]:
        place = bisect.bisect_right(self._edges, group) - 1
        part = self._parts[place]
        index = group - self._edges[place]
        if isinstance(part, _core.Groups):
            return part.get(index)
        start, end = part.edges[index : index + 2].tolist()
        if isinstance(part, Packed):
            return _core.Groups.unpack(self._problem, part.content[start:end])
        assert self._file is not None
        return _core.Groups.unpack(self._problem, self._file.read(start, end - start).to_pybytes())


class GroupTable:
    """The keys and figures of all the groups. They stay in memory, so too many of them are refused."""

    def __init__(self, key_columns: int, limit: int, word: Callable[[dict[str, Any]], str]) -> None:
        self.reasons: dict[str, int] = {}
        """Each reason for a failure, with the number by which the figures know it."""
        self._labels: list[list[Label]] = [[] for _ in range(key_columns)]
        self._figures: list[Figures] = []
        self._word = word
        self._limit = limit
        self._nbytes = 0

    def add(self, groups: GroupFigures) -> None:
        figures = groups.figures
        self._nbytes += sum(values.nbytes for values in figures) + _KEY_BYTES * sum(map(len, groups.labels))
        for labels, more in zip(self._labels, groups.labels, strict=True):
            labels += more
        # Putting the groups in order makes a second copy.
        if 2 * self._nbytes > self._limit:
            raise TooLargeError(
                f"the coefficients of {len(self._labels[0]):,} or more groups exceed the memory_limit of "
                f"{self._limit / 1e6:,.0f} MB; raise it, or fit some of the groups at a time with where="
            )
        numbers = [self.reasons.setdefault(self._word(fault), len(self.reasons)) for fault in groups.faults]
        # The last entry is where -1, for no failure, points.
        self._figures.append(figures._replace(failures=np.array([*numbers, -1], np.int32)[figures.failures]))

    def in_order(self) -> tuple[list[list[Label]], Figures, np.ndarray]:
        """The labels and the figures in the order of the keys, and where each group was added."""
        count = len(self._labels[0])
        if len(self._figures) == 1:
            return self._labels, self._figures[0], np.arange(count)
        order = list(range(count))
        for labels in reversed(self._labels):
            order.sort(key=labels.__getitem__)
        places = np.array(order, np.intp)
        figures = Figures._make(np.concatenate(parts)[places] for parts in zip(*self._figures, strict=True))
        return [[labels[place] for place in order] for labels in self._labels], figures, places
