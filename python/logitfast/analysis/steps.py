"""Whether an expression jumps as one column changes, so that its slope would not tell the column's effect."""

from __future__ import annotations

import numpy as np

from .. import _core
from ..formula.lowering import Expr
from ..formula.tree import COMPARISONS
from .scenarios import reads, subexpressions

_JUMPING = frozenset({"floor_divide", "modulo", "sign", "truncate"})

_PROBE = 1e-3
"""The relative distance from a threshold at which the expression's ordinary change is measured."""

_MAX_GAP = {np.float64: 1e-6, np.float32: 1e-3}
"""A change across a threshold that is under this share of the ordinary change is rounding. For float32 it is about
eight times the spacing of its numbers, over `_PROBE`."""

_Precision = type[np.float64] | type[np.float32]


def has_steps(expr: Expr, column: int, width: int) -> bool:
    """`width` is the number of columns. A comparison is no step if both sides meet, as in `(x - 5) * (x > 5)`."""
    if "column" in expr:
        return False
    thresholds: list[tuple[float, _Precision]] = []
    other_tests = False
    for part in subexpressions(expr):
        match part:
            case {"binary": (op, {"column": compared_column}, {"number": threshold})} if (
                op in COMPARISONS and compared_column == column
            ):
                thresholds.append((threshold, np.float64))
            case {"binary": (op, {"unary": ("float32", {"column": compared_column})}, {"number": threshold})} if (
                op in COMPARISONS and compared_column == column
            ):
                thresholds.append((threshold, np.float32))
            case {"compare": (_, compared_column, {"real": threshold})} if compared_column == column:
                thresholds.append((threshold, np.float64))
            case {"binary": (op, *_)} | {"unary": (op, _)} | {"compare": (op, *_)} if op in {*COMPARISONS, *_JUMPING}:
                if reads(part, column):
                    return True
                other_tests = True
    # Another column's test could hide a jump from the probe.
    return any(other_tests or _jumps(expr, column, width, *threshold) for threshold in thresholds)


def _jumps(expr: Expr, column: int, width: int, threshold: float, precision: _Precision) -> bool:
    """`precision` is that in which the column is compared."""
    reach = _PROBE * max(abs(threshold), 1.0)
    below, above = np.nextafter(precision(threshold), np.array([-np.inf, np.inf], precision))
    points = np.array([threshold - reach, below, threshold, above, threshold + reach], np.float64)
    # The other columns take values that no formula is likely to single out.
    columns = [points if k == column else np.full(len(points), np.pi + k) for k in range(width)]
    values = _core.Frame(len(points), columns, _core.Screen({}), 1).evaluate(expr)
    return not np.ptp(values[1:-1]) <= _MAX_GAP[precision] * np.ptp(values)
