"""Average marginal effects that follow the formula."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from ..formula.encoding import Encoding
from ..formula.expression import Node
from ..formula.lowering import Expr, number
from ..formula.spec import columns_of
from ..records.record import Record, critical
from ..sources.source import Settings
from . import tables
from .access import with_outcomes

if TYPE_CHECKING:
    import pandas as pd


def marginal_effects(record: Record, data: Any, settings: Settings, alpha: float) -> pd.DataFrame:
    critical(alpha)
    encoding = record.encoding
    slopes, reached = _slopes(encoding)
    settings_by_factor, level_positions = _levels(encoding)
    found = with_outcomes(
        record,
        data,
        settings,
        lambda seen: record.estimate.marginal_effects(
            seen.rows, seen.outcome, list(slopes.values()), settings_by_factor
        ),
    )
    values, errors = np.array(found, dtype=float).reshape(-1, 2).T.copy()
    aliased, separated = set(record.aliased), set(record.separated)
    for row, positions in enumerate([*reached.values(), *level_positions.values()]):
        if positions & separated:  # a level's limit exists, but has no error; a slope through a step has neither
            errors[row] = math.nan
            values[row] = math.nan if row < len(slopes) and positions <= separated | aliased else values[row]
        elif positions <= (record.redundant if row < len(slopes) else aliased):
            values[row] = errors[row] = math.nan
    wald = tables.wald_columns(values, errors, alpha)
    columns = {"effect": values, **{name: wald[name] for name in ("std_err", "p_value", "lower", "upper")}}
    return tables.frame(columns, [*slopes, *level_positions])


def _slopes(encoding: Encoding) -> tuple[dict[str, list[tuple[int, Expr]]], dict[str, set[int]]]:
    """For each numeric variable: the derivative of each block that holds it, and those blocks' coefficients."""
    from ..formula.derivative import derivative

    spec = encoding.spec
    slopes: dict[str, list[tuple[int, Expr]]] = {name: [] for name in columns_of(spec.atoms)}
    reached: dict[str, set[int]] = {name: set() for name in slopes}
    for block in encoding.blocks:
        for name in columns_of(spec.terms[block.term]) if block.value else ():
            slope = number(1) if spec.arrays else derivative(block.value or {}, encoding.lowering.index[name])
            if slope is not None:
                slopes[name].append((block.positions[0], slope))
                reached[name].update(block.positions)
    return {name: own for name, own in slopes.items() if own}, {name: own for name, own in reached.items() if own}


def _levels(encoding: Encoding) -> tuple[list[list[list[tuple[int, int]]]], dict[str, set[int]]]:
    """Each level as a setting of every factor with the same values; and the coefficients of each contrast."""
    twins: dict[Node, list[int]] = {}
    for index, factor in enumerate(encoding.factors):
        twins.setdefault(factor.atom.source, []).append(index)
    settings, positions = [], {}
    for indices in twins.values():
        first = encoding.factors[indices[0]]
        places = {
            index: {level: place for place, level in enumerate(encoding.factors[index].order)} for index in indices
        }
        settings.append([[(index, places[index][level]) for index in indices] for level in first.order])
        own = {index: _positions_by_level(encoding, index) for index in indices}
        for level in first.order[1:]:
            positions[f"{first.atom.name}[T.{first.names[level]}]"] = {
                k for index in indices for side in (level, first.baseline) for k in own[index][places[index][side]]
            }
    return settings, positions


def _positions_by_level(encoding: Encoding, index: int) -> list[list[int]]:
    """The coefficients that each level of a factor has, baseline first."""
    found: list[list[int]] = [[] for _ in encoding.factors[index].levels]
    for block in encoding.blocks:
        stride = 1
        for factor, reduced in block.factors:
            width = len(encoding.factors[factor].levels) - reduced
            for cell, position in enumerate(block.positions if factor == index else ()):
                found[cell // stride % width + reduced].append(position)
            stride *= width
    return found
