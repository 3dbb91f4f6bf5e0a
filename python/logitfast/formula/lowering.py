"""Expressions as the core takes them: columns by position, transforms with their state, and types checked."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ..errors import DataError
from ..sources.kinds import ColumnType, Kind
from ..sources.labels import days, tagged
from .expression import COMPARISONS, Node

Expr = dict[str, Any]
"""The plain form of the core's `Expr`."""

State = Mapping[str, Mapping[str, Any]]
"""What each transform has learnt, by its text."""

_MIRRORED = dict(
    zip(COMPARISONS, ("greater", "greater_equal", "less", "less_equal", "equal", "not_equal"), strict=True)
)


def number(x: float) -> Expr:
    return {"number": float(x)}


def binary(op: str, left: Expr, right: Expr) -> Expr:
    return {"binary": (op, left, right)}


def series(x: Expr, breaks: Sequence[float], pieces: Sequence[Sequence[float]]) -> Expr:
    return {"series": {"x": x, "breaks": list(breaks), "pieces": [list(piece) for piece in pieces]}}


def folded(op: str, exprs: Sequence[Expr]) -> Expr:
    """An associative operator over one or more operands."""
    half = len(exprs) // 2
    return binary(op, folded(op, exprs[:half]), folded(op, exprs[half:])) if half else exprs[0]


class Lowering:
    def __init__(self, types: Mapping[str, ColumnType], state: State | None = None, sparse: int = 0) -> None:
        """`types` lists the columns in order. The first `sparse` are one matrix, which the core counts last."""
        self.types, self.state = types, {} if state is None else state
        self.index = {name: k - sparse if k >= sparse else len(types) - sparse for k, name in enumerate(types)}

    def kind(self, node: Node) -> Kind:
        if node.op == "column":
            return self.types[node.value].kind
        if node.op == "C":
            return self.kind(node.args[0])
        if node.op == "constant" and isinstance(node.value, str):
            return "label"
        return "boolean" if node.op in (*COMPARISONS, "and", "or", "not") else "number"

    def is_factor(self, node: Node) -> bool:
        categorical = node.op == "C" or (node.op == "column" and self.types[node.value].categorical)
        return categorical or self.kind(node) in ("label", "boolean")

    def values(self, node: Node) -> Expr:
        """A node whose values may be labels."""
        return {"column": self.index[node.value]} if node.op == "column" else self.numbers(node)

    def columns(self, node: Node) -> list[Expr]:
        """The one or more numeric columns of a node."""
        if node.op not in ("poly", "bs"):
            return [self.numbers(node)]
        x, state = self.numbers(node.args[0]), self.state[node.value[0]]
        return [series(x, state["breaks"], pieces) for pieces in state["columns"]]

    def numbers(self, node: Node) -> Expr:
        if self.kind(node) == "label":
            what = f"column {node.value!r} holds text" if node.op == "column" else f"{node.value!r} is text"
            raise DataError(f"{what}, but numbers are needed; convert it, or compare it with a label using ==")
        if node.op == "column":
            return self.values(node)
        if node.op == "constant":
            return number(node.value)
        if node.op in COMPARISONS:
            return self._comparison(node.op, *node.args)
        args = [self.numbers(arg) for arg in node.args]
        if node.op in ("center", "scale"):
            state = self.state[node.value[0]]
            centred = binary("subtract", args[0], number(state["mean"]))
            return binary("divide", centred, number(state["sd"])) if node.op == "scale" else centred
        return binary(node.op, *args) if len(args) == 2 else {"unary": (node.op, args[0])}

    def _comparison(self, op: str, left: Node, right: Node) -> Expr:
        if left.op == "constant" and right.op != "constant":
            return self._comparison(_MIRRORED[op], right, left)
        if left.op == "column" and right.op == "constant":
            name, own, value = left.value, self.types[left.value], right.value
            if own.kind == "date" and isinstance(value, str):
                return binary(op, self.values(left), number(days(value)))
            if (own.kind == "label") != isinstance(value, str) and not own.empty:
                mend = f"write {str(value)!r}" if own.kind == "label" else "write a number without quotes"
                raise DataError(f"column {name!r} cannot be compared with {value!r}, as only one is text; {mend}")
            if own.kind == "label" and own.declared and op not in ("equal", "not_equal"):
                raise DataError(f"the levels of {name!r} are compared by == or by in [...], not by < or >")
            if isinstance(value, str) or (isinstance(value, int) and abs(value) >= 2**53):
                return {"compare": (op, self.index[name], tagged(value))}
        if left.op == right.op == "column" and self.kind(left) == self.kind(right) == "label":
            raise DataError(f"{left.value!r} and {right.value!r} hold text, which is compared only with a quoted label")
        return binary(op, self.numbers(left), self.numbers(right))
