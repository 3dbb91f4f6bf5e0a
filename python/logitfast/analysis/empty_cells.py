"""The commonest cause of separation among several outcomes: a level of a factor in which some outcome never occurs."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from ..errors import listing
from ..formula.coefficients import ResponseLevels
from ..formula.expression import Atom
from ..formula.lowering import number
from ..prepare.layout import Layout
from ..prepare.levels import level_outcome
from ..records.record import Record
from ..sources.labels import tagged
from ..sources.source import Rows

_MAX_CAUSES = 8
"""A message names no more than so many."""


class _Margin(NamedTuple):
    """One direction of a contingency table."""

    conditions: Sequence[str]
    """Each level in words, such as "plan = pro"."""
    factor: dict[str, Any]
    """The same levels, as the core takes them."""


def separation_causes(record: Record, layout: Layout, rows: Rows) -> list[str]:
    """In words, the cells that lack an outcome, in each term of factors that has a separated coefficient."""
    response = record.encoding.response
    assert response is not None
    outcomes = level_outcome(layout, response)["levels"]
    separated = set(record.separated)
    causes: list[str] = []
    for term, span in zip(record.spec.terms, record.coefficients.spans, strict=True):
        margins = [margin for atom in term if (margin := _margin(record, atom))]
        if not term or len(margins) < len(term) or separated.isdisjoint(span):
            continue
        occurs = _occurs(rows, [margin.factor for margin in margins], outcomes)
        cells = map(" and ".join, itertools.product(*(margin.conditions for margin in margins)))
        for cell, present in zip(cells, occurs, strict=True):
            causes += (f"{cause} where {cell}" for cause in _lacks(response, present))
    if len(causes) > _MAX_CAUSES:
        return [*causes[:_MAX_CAUSES], f"and likewise in {len(causes) - _MAX_CAUSES:,} more cells"]
    return causes


def _margin(record: Record, atom: Atom) -> _Margin | None:
    """The levels of a factor, or of a column of zeros and ones. None for any other number."""
    lowering = record.encoding.lowering
    for factor in record.encoding.factors:
        if factor.atom == atom:
            conditions = [f"{atom.name} = {name}" for name in factor.names]
            levels = list(map(tagged, factor.levels))
            return _Margin(conditions, {"source": lowering.factor(atom.source), "levels": levels})
    if atom.node.op == "column" and atom.node.value in (record.binary_columns or ()) and not record.spec.sparse:
        conditions = [f"{atom.name} = 0", f"{atom.name} = 1"]
        return _Margin(conditions, {"source": lowering.values(atom.node), "levels": [tagged(0), tagged(1)]})
    return None


def _occurs(rows: Rows, factors: Sequence[dict[str, Any]], outcomes: dict[str, Any]) -> np.ndarray:
    """Whether each outcome (a column) occurs in each combination of the factors (a row, the last varying fastest).

    It takes one pass: the histogram of a linear predictor that is the number of a row's cell.
    """
    # The core's first factor varies fastest.
    crossed = [outcomes, *reversed(factors)]
    cells = list(range(math.prod(len(factor["levels"]) for factor in crossed)))
    block = {"factors": [(k, False) for k in range(len(crossed))], "value": None, "positions": cells}
    problem = _core.Problem({"cells": [block], "factors": crossed}, {"successes": number(1)}, "logit")
    counts = np.array(_core.Scored(problem, cells).bins(rows, cells[1:]))[:, 0]
    return np.asarray(counts.reshape(-1, len(outcomes["levels"])) > 0)


def _lacks(response: ResponseLevels, present: np.ndarray) -> Iterator[str]:
    """What is amiss in a cell that holds these outcomes. An ordinal cell is separated only at an end of the scale."""
    found = [value for value, occurs in zip(response.values, present, strict=True) if occurs]
    absent = [value for value, occurs in zip(response.values, present, strict=True) if not occurs]
    if len(found) == 1 and (response.family == "multinomial" or present[0] or present[-1]):
        yield f"only {found[0]!r} occurs" if len(absent) > 1 else f"{absent[0]!r} never occurs"
    elif found and absent and response.family == "multinomial":
        yield f"{listing(absent)} never {'occurs' if len(absent) == 1 else 'occur'}"
