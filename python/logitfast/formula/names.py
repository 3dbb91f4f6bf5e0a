"""Lists of names that make each name on demand, for designs with millions of columns."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar, overload

T = TypeVar("T")


class Names(Sequence[str]):
    def __init__(self, length: int, name_at: Callable[[int], str], each: Callable[[], Iterator[str]]) -> None:
        """`each` gives all the names in order, which is quicker than asking for each by its position."""
        self._positions = range(length)
        self._name_at = name_at
        self._each = each

    def __len__(self) -> int:
        return len(self._positions)

    @overload
    def __getitem__(self, index: int) -> str: ...

    @overload
    def __getitem__(self, index: slice) -> list[str]: ...

    def __getitem__(self, index: int | slice) -> str | list[str]:
        if isinstance(index, slice):
            return list(map(self._name_at, self._positions[index]))
        return self._name_at(self._positions[index])

    def __iter__(self) -> Iterator[str]:
        return self._each()


def named(items: Sequence[T], name_of: Callable[[T], str]) -> Names:
    return Names(len(items), lambda k: name_of(items[k]), lambda: map(name_of, items))


def numbered(width: int) -> Names:
    """x1, x2 and so on."""
    return named(range(1, width + 1), "x{}".format)


def joined(parts: Sequence[Sequence[str]]) -> Names:
    """One list after another."""
    starts = [0, *itertools.accumulate(map(len, parts))]

    def name_at(position: int) -> str:
        part = bisect.bisect_right(starts, position) - 1
        return parts[part][position - starts[part]]

    return Names(starts[-1], name_at, lambda: itertools.chain.from_iterable(parts))


def products(parts: Sequence[Sequence[str]]) -> Sequence[str]:
    """Every combination of a name from each part, as in `a:b`. The first part varies fastest."""
    if len(parts) < 2:
        return parts[0] if parts else ["Intercept"]

    def name_at(position: int) -> str:
        chosen = []
        for part in parts:
            position, place = divmod(position, len(part))
            chosen.append(part[place])
        return ":".join(chosen)

    def each() -> Iterator[str]:
        return (":".join(reversed(chosen)) for chosen in itertools.product(*reversed(parts)))

    return Names(math.prod(map(len, parts)), name_at, each)
