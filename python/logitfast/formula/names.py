"""Lists of names that make each name on demand, for designs with millions of columns."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar, overload

T = TypeVar("T")
U = TypeVar("U")


class OnDemand(Sequence[T]):
    def __init__(self, length: int, item_at: Callable[[int], T], each: Callable[[], Iterator[T]]) -> None:
        """`each` gives all the items in order, which is quicker than asking for each by its position."""
        self._positions = range(length)
        self._item_at = item_at
        self._each = each

    def __len__(self) -> int:
        return len(self._positions)

    @overload
    def __getitem__(self, index: int) -> T: ...

    @overload
    def __getitem__(self, index: slice) -> list[T]: ...

    def __getitem__(self, index: int | slice) -> T | list[T]:
        if isinstance(index, slice):
            return list(map(self._item_at, self._positions[index]))
        return self._item_at(self._positions[index])

    def __iter__(self) -> Iterator[T]:
        return self._each()


def named(items: Sequence[T], name_of: Callable[[T], U]) -> Sequence[U]:
    return OnDemand(len(items), lambda k: name_of(items[k]), lambda: map(name_of, items))


def numbered(width: int) -> Sequence[str]:
    """x1, x2 and so on."""
    return named(range(1, width + 1), "x{}".format)


def joined(parts: Sequence[Sequence[str]]) -> Sequence[str]:
    """One list after another."""
    starts = [0, *itertools.accumulate(map(len, parts))]

    def name_at(position: int) -> str:
        part = bisect.bisect_right(starts, position) - 1
        return parts[part][position - starts[part]]

    return OnDemand(starts[-1], name_at, lambda: itertools.chain.from_iterable(parts))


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

    return OnDemand(math.prod(map(len, parts)), name_at, each)
