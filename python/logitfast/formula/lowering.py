"""Expressions as the core takes them: columns by position, transforms with their state, and types checked."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from ..errors import DataError
from ..sources.kinds import ColumnType, Kind
from ..sources.labels import Label, days, native, rounded, shortest, tagged
from .tree import COMPARISONS, EXPANSIONS, LOGIC, Node, constant, is_text, outside_bins

Expr = dict[str, Any]
"""The plain form of the core's `Expr`."""

State = Mapping[str, Mapping[str, Any]]
"""What each transform has learnt, by its text."""

_EXACT_INTEGERS = 2**53
"""From here on a float64 cannot hold every integer."""

_MIRRORED = dict(
    zip(COMPARISONS, ("greater", "greater_equal", "less", "less_equal", "equal", "not_equal"), strict=True)
)


def number(x: float) -> Expr:
    return {"number": float(x)}


def unary(op: str, x: Expr) -> Expr:
    return {"unary": (op, x)}


def binary(op: str, left: Expr, right: Expr) -> Expr:
    return {"binary": (op, left, right)}


def choice(condition: Expr, yes: Expr, no: Expr) -> Expr:
    """`yes` where the condition holds and `no` where it does not. The other branch may be unknown there."""
    return binary("add", binary("when", condition, yes), binary("when", unary("not", condition), no))


def series(x: Expr, breaks: Sequence[float], pieces: Sequence[Sequence[float]], by_clenshaw: bool = False) -> Expr:
    coefficients = [list(piece) for piece in pieces]
    return {"series": {"x": x, "breaks": list(breaks), "pieces": coefficients, "by_clenshaw": by_clenshaw}}


def folded(op: str, exprs: Sequence[Expr]) -> Expr:
    """An associative operator over one or more operands."""
    half = len(exprs) // 2
    return binary(op, folded(op, exprs[:half]), folded(op, exprs[half:])) if half else exprs[0]


class Lowering:
    def __init__(
        self, types: Mapping[str, ColumnType], state: State | None = None, sparse: int = 0, unlisted: int = 0
    ) -> None:
        """`types` lists the columns in order, after some `unlisted` ones. The first `sparse` are one matrix, which the
        core counts last."""
        self.types = types
        self.state = {} if state is None else state
        self._is_format_1 = any(column_type.format_1 for column_type in types.values())
        self.index = {
            name: unlisted + k - sparse if k >= sparse else len(types) - sparse for k, name in enumerate(types)
        }

    def column_type(self, node: Node) -> ColumnType | None:
        """The type of the column whose values a node has, but perhaps for their signs."""
        if node.op in ("C", "negate", "abs"):
            return self.column_type(node.args[0])
        return self.types[node.value] if node.op == "column" else None

    def kind(self, node: Node) -> Kind:
        if node.op == "column":
            return self.types[node.value].kind
        if node.op == "C":
            return self.kind(node.args[0])
        if is_text(node) or node.labels():
            return "label"
        if node.op == "ifelse" and all(self.kind(branch) == "boolean" for branch in node.args[1:]):
            return "boolean"
        return "boolean" if node.op in (*COMPARISONS, *LOGIC, "isna") else "number"

    def is_factor(self, node: Node) -> bool:
        categorical = node.op == "C" or (node.op == "column" and self.types[node.value].categorical)
        return categorical or self.kind(node) in ("label", "boolean")

    def values(self, node: Node) -> Expr:
        """A node whose values may be labels."""
        if node.op == "column":
            return {"column": self.index[node.value]}
        labels = node.labels()
        return self._label_positions(node, labels) if labels else self.numbers(node)

    def factor(self, node: Node) -> Expr:
        """The values that a factor's levels are looked up by. Those of float32 are found in float64 data too."""
        column_type = self.column_type(node)
        return unary("float32", self.values(node)) if column_type and column_type.bits == 32 else self.values(node)

    def level(self, node: Node, literal: Label) -> Label:
        """The value that `node` has where it equals what the user wrote."""
        if labels := node.labels():
            return labels.index(str(literal)) if str(literal) in labels else str(literal)
        column_type = self.column_type(node)
        if column_type is None:
            return literal
        if self.kind(node) == "date":
            if isinstance(literal, str):
                return days(literal, column_type.zone)
            self._refuse_date_with_number(node)
        return literal if isinstance(literal, str) else rounded(literal, column_type.bits)

    def level_name(self, node: Node, level: Label) -> str:
        return str(self.shown(node, level))

    def shown(self, node: Node, level: Label) -> Any:
        """A level as the value that the user knows."""
        if labels := node.labels():
            return labels[int(level)]
        column_type = self.column_type(node) or ColumnType("number")
        return native(shortest(level, column_type.bits), self.kind(node), column_type.zone)

    def has_level(self, node: Node, level: Label) -> Expr:
        """One where `node` has this value, which is in its own type, and otherwise zero."""
        if node.op == "column" and (isinstance(level, str) or abs(level) >= _EXACT_INTEGERS):
            return {"compare": ("equal", self.index[node.value], tagged(level))}
        return number(0) if isinstance(level, str) else binary("equal", self.factor(node), number(level))

    def columns(self, node: Node) -> list[Expr]:
        """The one or more numeric columns of a node."""
        if node.op not in EXPANSIONS:
            return [self.numbers(node)]
        x = self.numbers(node.args[0])
        state = self.state[node.value[0]]
        return [series(x, state["breaks"], pieces, by_clenshaw=self._is_format_1) for pieces in state["columns"]]

    def numbers(self, node: Node) -> Expr:
        if self.kind(node) == "label":
            if node.labels():
                raise DataError(f"{node.op}() gives labels here, but numbers are needed; use it as a term of its own")
            what = f"column {node.value!r} holds text" if node.op == "column" else f"{node.value!r} is text"
            raise DataError(f"{what}, but numbers are needed; convert it, or compare it with a label using ==")
        if node.op == "column":
            return self.values(node)
        if node.op == "constant":
            return number(node.value)
        if node.op in COMPARISONS:
            return self._comparison(node.op, *node.args)
        if node.op == "isna":
            return self._is_missing(node.args[0])
        if node.op == "ifelse":
            return choice(self.condition(node.args[0]), *map(self.numbers, node.args[1:]))
        args = list(map(self.condition if node.op in LOGIC else self.numbers, node.args))
        if node.op == "as_number":
            return args[0]
        if node.op in ("center", "scale"):
            state = self.state[node.value[0]]
            centred = binary("subtract", args[0], number(state["mean"]))
            return binary("divide", centred, number(state["sd"])) if node.op == "scale" else centred
        return binary(node.op, *args) if len(args) == 2 else unary(node.op, args[0])

    def condition(self, node: Node) -> Expr:
        """A node that must be true or false. Any number but 0 and 1 becomes NaN, which the core then refuses."""
        values = self.numbers(node)
        return values if self.kind(node) == "boolean" or self._is_format_1 else unary("truth", values)

    def _is_missing(self, node: Node) -> Expr:
        is_text_column = node.op == "column" and (self.kind(node) == "label" or self.types[node.value].empty)
        # Text reads as NaN, but comparing it gives NaN only where it is missing.
        return unary("is_missing", self.has_level(node, "") if is_text_column else self.values(node))

    def _label_positions(self, node: Node, labels: Sequence[str]) -> Expr:
        if is_text(node):
            return number(labels.index(node.value))
        if node.op == "ifelse":
            branches = [self._label_positions(branch, labels) for branch in node.args[1:]]
            return choice(self.condition(node.args[0]), *branches)
        op = "greater" if node.value.right else "greater_equal"
        passed = [self._comparison(op, node.args[0], constant(edge)) for edge in node.value.breaks[1:-1]]
        return choice(self.numbers(outside_bins(node)), number(math.nan), folded("add", passed))

    def _refuse_date_with_number(self, node: Node) -> None:
        if not self._is_format_1:
            raise DataError(
                f"column {node.columns()[0]!r} holds dates, which cannot be compared with a number; "
                "a date goes in quotes, as in '2020-01-31'"
            )

    def _comparison(self, op: str, left: Node, right: Node) -> Expr:
        if left.op == "constant" and right.op != "constant":
            return self._comparison(_MIRRORED[op], right, left)
        for date, other in (left, right), (right, left):
            if self.kind(date) == "date" and not is_text(other):
                types = [self.types[name] for name in other.columns()]
                if not any(column_type.kind == "date" or column_type.empty for column_type in types):
                    self._refuse_date_with_number(date)
        if left.op == "column" and right.op == "constant":
            return self._column_with_literal(op, left, right.value)
        if left.op == right.op == "column" and self.kind(left) == self.kind(right) == "label":
            raise DataError(f"{left.value!r} and {right.value!r} hold text, which is compared only with a quoted label")
        if right.op == "constant" and not is_text(right) and self.kind(left) == "number":
            return binary(op, self.factor(left), number(float(self.level(left, right.value))))
        return binary(op, self.numbers(left), self.numbers(right))

    def _column_with_literal(self, op: str, column: Node, literal: Label) -> Expr:
        name = column.value
        column_type = self.types[name]
        if (
            column_type.kind != "date"
            and (column_type.kind == "label") != isinstance(literal, str)
            and not column_type.empty
        ):
            mend = f"write {str(literal)!r}" if column_type.kind == "label" else "write a number without quotes"
            raise DataError(f"column {name!r} cannot be compared with {literal!r}, as only one is text; {mend}")
        if column_type.kind == "label" and column_type.declared and op not in ("equal", "not_equal"):
            raise DataError(f"the levels of {name!r} are compared by == or by in [...], not by < or >")
        value = self.level(column, literal)
        is_long_integer = isinstance(value, int) and abs(value) >= _EXACT_INTEGERS
        # The core compares in the type that it finds, and a model may be given float32 where its fit had float64.
        needs_type = column_type.kind == "number" and column_type.bits == 64 and not self._is_format_1
        if isinstance(value, str) or is_long_integer or (needs_type and rounded(value, 32) != value):
            return {"compare": (op, self.index[name], tagged(value))}
        return binary(op, self.factor(column), number(value))
