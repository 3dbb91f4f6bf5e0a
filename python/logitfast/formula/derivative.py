"""Derivatives of the core's expressions, for marginal effects."""

from __future__ import annotations

import math

from numpy.polynomial import chebyshev

from .lowering import Expr, binary, number, series, unary

_ONE = number(1)


def derivative(expr: Expr, column: int) -> Expr | None:
    """The derivative in one column, or None where it is zero throughout. Steps, such as comparisons, count as flat."""
    match expr:
        case {"column": index}:
            return _ONE if index == column else None
        case {"unary": (op, x)}:
            return _times(_outer(op, x, expr), derivative(x, column))
        case {"series": {"x": x, "breaks": breaks, "pieces": pieces}}:
            slopes = [
                chebyshev.chebder(piece, scl=2 / (breaks[k + 1] - breaks[k])).tolist() for k, piece in enumerate(pieces)
            ]
            return _times(series(x, breaks, slopes), derivative(x, column))
        case {"binary": ("when", condition, x)}:
            slope = derivative(x, column)
            return slope and binary("when", condition, slope)
        case {"binary": (op, a, b)}:
            by_a, by_b = _partials(op, a, b, expr)
            first = _times(by_a, derivative(a, column))
            second = _times(by_b, derivative(b, column))
            return binary("add", first, second) if first and second else first or second
    return None


def _times(a: Expr | None, b: Expr | None) -> Expr | None:
    if a is None or b is None:
        return None
    if "number" in a and "number" in b:
        return number(a["number"] * b["number"])
    return b if a == _ONE else a if b == _ONE else binary("multiply", a, b)


def _over(a: float, b: Expr) -> Expr:
    return number(a / b["number"]) if b.get("number") else binary("divide", number(a), b)


def _outer(op: str, x: Expr, whole: Expr) -> Expr | None:
    return {
        "negate": number(-1),
        "log": _over(1, x),
        "log1p": _over(1, binary("add", x, _ONE)),
        "log2": _over(1 / math.log(2), x),
        "log10": _over(1 / math.log(10), x),
        "exp": whole,
        "sqrt": _over(0.5, whole),
        "abs": unary("sign", x),
    }.get(op)


def _partials(op: str, a: Expr, b: Expr, whole: Expr) -> tuple[Expr | None, Expr | None]:
    match op:
        case "add":
            return _ONE, _ONE
        case "subtract":
            return _ONE, number(-1)
        case "multiply":
            return b, a
        case "divide":
            return _over(1, b), _times(whole, _over(-1, b))
        case "minimum":
            return binary("less", a, b), binary("greater_equal", a, b)
        case "maximum":
            return binary("greater", a, b), binary("less_equal", a, b)
        case "modulo":
            return _ONE, _times(number(-1), binary("floor_divide", a, b))
        case "power":
            lower = number(b["number"] - 1) if "number" in b else binary("subtract", b, _ONE)
            return _times(b, a if lower == _ONE else binary("power", a, lower)), _times(whole, unary("log", a))
    return None, None
