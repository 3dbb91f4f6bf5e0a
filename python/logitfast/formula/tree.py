"""Parsed expressions, and what can be told of them without any data."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

Literal = str | int | float

COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")
LOGIC = ("and", "or", "not")
EXPANSIONS = ("poly", "bs", "ns", "rcs")
"""The transforms that give several columns."""
STATEFUL = ("center", "scale", *EXPANSIONS)
"""The transforms that learn from the rows of the fit."""


@dataclass(frozen=True, slots=True)
class Node:
    """`op` is "column", "constant", an operator, a function, or "matrix": all of a wide X, whose width is `value`.

    The `value` of a transform is its text and then its options, that of "C" is a `Coding`, and that of "cut" is `Bins`.
    """

    op: str
    args: tuple[Node, ...] = ()
    value: Any = None
    size: int = field(init=False, compare=False)
    """The number of operations in evaluating it."""

    def __post_init__(self) -> None:
        size = 1 + sum(arg.size for arg in self.args)
        if self.op == "ifelse":  # the condition is evaluated for each branch
            size += self.args[0].size
        elif self.op == "cut":
            size *= len(self.value.breaks)
        object.__setattr__(self, "size", size)

    def walk(self) -> Iterator[Node]:
        """Every node, inner ones first."""
        for arg in self.args:
            yield from arg.walk()
        yield self

    def columns(self) -> list[str]:
        if self.op == "column":
            return [self.value]
        return list(dict.fromkeys(node.value for node in self.walk() if node.op == "column"))

    def is_stateful(self) -> bool:
        return self.uses(*STATEFUL)

    def uses(self, *ops: str) -> bool:
        return self.op in ops or any(arg.uses(*ops) for arg in self.args)

    def labels(self) -> tuple[str, ...]:
        """The labels that a `cut`, or an `ifelse` of quoted text, gives. Its values are their positions."""
        if self.op == "cut":
            return tuple(self.value.labels)
        if self.op != "ifelse":
            return ()
        branches = [(arg.value,) if is_text(arg) else arg.labels() for arg in self.args[1:] if arg.op != "cut"]
        return tuple(sorted({*branches[0], *branches[1]})) if len(branches) == 2 and all(branches) else ()


class Coding(NamedTuple):
    """The options of `C()`."""

    reference: Literal | None = None
    levels: tuple[Literal, ...] | None = None
    sum_to_zero: bool = False


class Bins(NamedTuple):
    """The options of `cut()`."""

    breaks: tuple[Literal, ...]
    labels: tuple[str, ...]
    right: bool
    """Whether an interval holds its upper break, and not its lower."""
    closed: bool
    """Whether both outer breaks are inside."""


class Atom(NamedTuple):
    """A column or an expression, under the name that results show."""

    name: str
    node: Node

    @classmethod
    def column(cls, name: str) -> Atom:
        return cls(name, Node("column", value=name))

    @property
    def source(self) -> Node:
        """The values, without a `C()` around them."""
        return self.node.args[0] if self.node.op == "C" else self.node

    @property
    def coding(self) -> Coding:
        coding: Coding = self.node.value if self.node.op == "C" else Coding()
        return coding


def constant(value: Literal) -> Node:
    return Node("constant", value=value)


def is_text(node: Node) -> bool:
    """Whether it is a quoted literal."""
    return node.op == "constant" and isinstance(node.value, str)


def balanced(op: str, nodes: Sequence[Node]) -> Node:
    """An associative operator over any number of operands, as a shallow tree."""
    half = len(nodes) // 2
    return Node(op, (balanced(op, nodes[:half]), balanced(op, nodes[half:]))) if half else nodes[0]


def membership(subject: Node, options: Sequence[Literal]) -> Node:
    """`subject in options`."""
    matches = [Node("equal", (subject, constant(option))) for option in options]
    return balanced("or", matches) if matches else Node("not_equal", (subject, subject))


def outside_bins(cut: Node) -> Node:
    """Whether the argument of a `cut` lies in none of its intervals."""
    bins: Bins = cut.value
    below = "less_equal" if bins.right and not bins.closed else "less"
    above = "greater" if bins.right or bins.closed else "greater_equal"
    ends = [(below, bins.breaks[0]), (above, bins.breaks[-1])]
    return Node("or", tuple(Node(op, (cut.args[0], constant(end))) for op, end in ends))
