"""The layout of rows that are scored, and what becomes of those that the model has no value for."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from ..formula.lowering import Expr, Lowering, State, binary, folded, number, unary
from ..formula.spec import Spec
from ..formula.tree import Atom
from ..sources.kinds import ColumnType
from .layout import Layout


class ScoringLayout(Layout):
    """The predictors and the offset."""

    is_scoring = True

    def __init__(self, spec: Spec, types: tuple[ColumnType, ...], screening: Mapping[str, Any] | None = None) -> None:
        roles = {role: atom for role, atom in spec.roles.items() if role == "offset"}
        super().__init__(spec, spec.predictors, types, roles)
        self.screening = screening or {}


@lru_cache(maxsize=64)
def scoring_layout(spec: Spec, types: tuple[ColumnType, ...]) -> Layout:
    return ScoringLayout(spec, types)


def tolerant(layout: Layout, state: State, *, unseen_as_baseline: bool, skip_invalid: bool) -> Layout:
    """The same layout, which reads unseen levels as the baseline, or skips the rows where a number is not finite."""
    screening: dict[str, Any] = {"unseen_as_baseline": unseen_as_baseline}
    if skip_invalid:
        # Zero times a number is NaN unless the number is finite.
        zeros = [binary("multiply", expr, number(0)) for expr in _numbers(layout, layout.lowering_with(state))]
        screening["filter"] = unary("not", unary("is_missing", folded("add", [number(0), *zeros])))
    return ScoringLayout(layout.spec, tuple(layout.types.values()), screening)


def _numbers(layout: Layout, lowering: Lowering) -> Iterator[Expr]:
    """All that must be finite for a row to be scored. No expression can read a sparse matrix."""
    spec = layout.spec
    places = [lowering.index[name] for name in layout.columns[spec.sparse_width :] if layout.types[name].floats]
    for place in (*range(spec.unlisted_width), *places):
        column = {"column": place}
        yield binary("when", unary("not", unary("is_missing", column)), column)
    if offset := layout.role("offset"):
        yield offset
    if spec.arrays:
        return
    for term in spec.terms:
        computed = [atom for atom in term if not _is_plain_text(lowering, atom)]
        if computed:
            yield folded("multiply", [_total(lowering, atom) for atom in computed])


def _is_plain_text(lowering: Lowering, atom: Atom) -> bool:
    return atom.source.op == "column" and lowering.kind(atom.source) == "label"


def _total(lowering: Lowering, atom: Atom) -> Expr:
    """The sum of an atom's columns, or the value that its level is looked up by."""
    if lowering.is_factor(atom.node):
        return lowering.factor(atom.source)
    return folded("add", lowering.columns(atom.node))
