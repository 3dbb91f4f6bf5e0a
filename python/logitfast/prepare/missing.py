"""Which values make a row count as missing. `isna` and `ifelse` see missing values, and `cut` makes some."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from ..formula.tree import Node, balanced, outside_bins


class MissingRules(NamedTuple):
    required: set[str]
    """The columns that must have a value."""
    conditions: dict[str, Node]
    """The columns that count as missing where a condition holds."""


def missing_rules(nodes: Iterable[Node]) -> MissingRules:
    """The rules under which each of `nodes` has a value in every row that is kept."""
    required: set[str] = set()
    conditions: dict[str, list[Node]] = {}

    def add(columns: Iterable[str], condition: Node) -> None:
        for name in columns:
            conditions.setdefault(name, []).append(condition)

    def visit(node: Node) -> None:
        if node.op == "column":
            required.add(node.value)
        elif node.op == "C" or node.op == "clustering" or node.is_stateful():
            for arg in node.args:
                visit(arg)
        elif node.uses("isna", "ifelse"):
            # As in R, a missing value matters only if it leaves the whole expression unknown.
            unknown = Node("isna", (node,))
            for name in node.columns():
                add([name], Node("and", (unknown, Node("isna", (Node("column", value=name),)))))
        else:
            required.update(node.columns())
        if node.op == "cut" and not node.is_stateful():
            add(node.columns(), outside_bins(node))

    for node in nodes:
        visit(node)
    return MissingRules(
        required, {name: balanced("or", column_conditions) for name, column_conditions in conditions.items()}
    )
