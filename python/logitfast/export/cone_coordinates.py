"""The coordinates of a vector along the generators of a cone, by sparse Gaussian elimination.

With independent generators G, a vector s lies in the cone if G c = s has a solution, and c >= 0. A factor may bring
thousands of generators, each with one or two entries.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

Linear = dict[int, float]
"""A linear function: the weight of each entry that it reads."""

_ROUNDING = 1e-10
"""As in the core, a difference this much smaller than its operands is zero."""


class Coordinates(NamedTuple):
    """Linear functions of s."""

    along: list[Linear]
    """Each entry of c."""
    across: list[Linear]
    """These are all zero exactly if s lies in the span of the generators."""


class _Equation(NamedTuple):
    """left(c) = right(s)."""

    left: Linear
    right: Linear

    def eliminate(self, unknown: int, other: _Equation) -> None:
        factor = self.left[unknown] / other.left[unknown]
        for side, other_side in zip(self, other, strict=True):
            for index, weight in other_side.items():
                side[index] = side.get(index, 0.0) - factor * weight
                if abs(side[index]) <= _ROUNDING * abs(factor * weight):
                    del side[index]


def coordinates(dimensions: int, generators: Sequence[Iterable[tuple[int, float]]]) -> Coordinates | None:
    """None if the generators, which have length one, are not independent."""
    equations = [_Equation({}, {index: 1.0}) for index in range(dimensions)]
    for unknown, generator in enumerate(generators):
        for index, value in generator:
            if abs(value) > _ROUNDING:
                equations[index].left[unknown] = value

    # Short equations go first, which keeps the others sparse. Each pivot's equation lacks the earlier pivots.
    pivots: dict[int, _Equation] = {}
    ranks: dict[int, int] = {}
    across = []
    for equation in sorted(equations, key=lambda equation: len(equation.left)):
        while known := sorted(equation.left.keys() & pivots.keys(), key=ranks.__getitem__):
            for unknown in known:
                if unknown in equation.left:
                    equation.eliminate(unknown, pivots[unknown])
        if equation.left:
            _, unknown = max((abs(weight), unknown) for unknown, weight in equation.left.items())
            ranks[unknown] = len(pivots)
            pivots[unknown] = equation
        else:
            across.append(equation.right)
    if len(pivots) < len(generators):
        return None

    along = []
    for unknown, equation in reversed(pivots.items()):
        for later in equation.left.keys() - {unknown}:
            equation.eliminate(later, pivots[later])
        along.append({index: weight / equation.left[unknown] for index, weight in equation.right.items()})
    return Coordinates(along, across)
