"""The numbers behind the plots. All come from the engine's passes, so their size does not grow with the rows."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from .. import _core
from ..errors import DataError
from ..formula.lowering import folded, number
from ..records.record import BaseRecord
from ..sources.labels import Label, printed, tagged
from .access import Observed
from .discrimination import area, filled, quantile_bins, roc_points
from .levels import as_binary
from .scenarios import Variables

_GRID = 200
_MAX_LEVELS = 30
_FEW_VALUES = 12
_MAX_OUTCOMES = 10
"""As many as matplotlib has colours."""


class Proportions(NamedTuple):
    """Observed shares of the event. Their limits are NaN where the rows are not independent trials."""

    x: np.ndarray
    share: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


class Curve(NamedTuple):
    name: str
    x: np.ndarray
    fitted: np.ndarray
    """Rows of the probability and of its lower and upper limit."""
    observed: Proportions
    held: Mapping[str, Label]
    levels: Sequence[str] = ()
    """For a factor, the label at each of `x`."""
    omitted: int = 0


class Roc(NamedTuple):
    fpr: np.ndarray
    tpr: np.ndarray
    area: float


def roc(record: BaseRecord, seen: Observed) -> Roc | None:
    """None if the rows have only one outcome."""
    found = roc_points(record, seen)
    return None if found is None else Roc(found.fpr, found.tpr, area(record, seen))


def calibration(record: BaseRecord, seen: Observed, groups: int | None, z: float) -> Proportions:
    bins = quantile_bins(record.scored(seen.outcome), seen, _groups(record, groups))
    return _proportions(record, bins[2] / (bins[0] + bins[1]), bins, z)


def _groups(record: BaseRecord, asked: int | None) -> int:
    """Five trials or more in each."""
    return min(max(int(record.counts.sum() // 5), 2), 10) if asked is None else asked


def _proportions(record: BaseRecord, x: np.ndarray, bins: np.ndarray, z: float) -> Proportions:
    """With Wilson's limits."""
    size = bins[0] + bins[1]
    share = bins[0] / size
    pull = math.nan if record.design_based else z * z / size
    middle = share + pull / 2
    margin = np.sqrt(pull * (share * (1 - share) + pull / 4))
    return Proportions(x, share, (middle - margin) / (1 + pull), (middle + margin) / (1 + pull))


def check_columns(record: BaseRecord, x: str, at: Mapping[str, Any]) -> None:
    Variables(record.encoding).require([x, *at])
    if x in at:
        raise DataError(f"the curve runs along {x!r}, so at= cannot hold it fixed")


def _levels(record: BaseRecord, seen: Observed, name: str) -> list[Label]:
    """The levels of a column, baseline first, or none if it is used as a number."""
    for factor in record.encoding.factors:
        if factor.atom.source.op == "column" and factor.atom.source.value == name:
            return [factor.levels[k] for k in factor.order]
    if record.encoding.types[name].kind not in ("label", "boolean"):
        return []
    return seen.labels(name)


def _column(record: BaseRecord, name: str) -> dict[str, int]:
    return {"column": record.encoding.lowering.index[name]}


def _problem(
    record: BaseRecord, seen: Observed, blueprint: dict[str, Any], outcome: Mapping[str, Any]
) -> _core.Problem:
    """A design of some columns. It also reads the model's factors, if rows with unseen levels are to be dropped."""
    if seen.outcome["drop_unseen"]:
        factors = [*blueprint.get("factors", []), *record.encoding.blueprint()["factors"]]
        blueprint = {**blueprint, "factors": factors}
    return _core.Problem(blueprint, {**outcome, "drop_unseen": seen.outcome["drop_unseen"]}, "logit")


def typical(record: BaseRecord, seen: Observed) -> dict[str, Label]:
    """Each predictor's baseline or its mean over the trials, and zero for the columns of a sparse matrix."""
    spec = record.spec
    held: dict[str, Label] = dict.fromkeys(spec.predictors, 0.0)
    numbers = []
    for name in spec.predictors[spec.sparse_width :]:
        if levels := _levels(record, seen, name):
            held[name] = levels[0]
        else:
            numbers.append(name)
    weights = [seen.outcome[role] for role in ("trials", "frequency", "sampling") if seen.outcome[role]]
    columns = [number(1), *(_column(record, name) for name in numbers)]
    outcome = {"frequency": folded("multiply", weights) if weights else None}
    total, *sums = _problem(record, seen, {"dense": list(enumerate(columns))}, outcome).cross_products(seen.rows)[0]
    return held | {name: own / total for name, own in zip(numbers, sums, strict=True)}


def curve(
    record: BaseRecord,
    seen: Observed,
    name: str,
    values: Mapping[str, Any],
    groups: int | None,
    z: float,
    outcome: int = 0,
) -> Curve:
    """Among several outcomes, `outcome` is the place of the one that `seen` has as its event."""
    variables = Variables(record.encoding)
    held = {other: variables.label(other, value) for other, value in values.items() if other != name}
    if levels := _levels(record, seen, name):
        return _by_level(record, seen, name, levels, held, z, outcome)
    width = record.spec.sparse_width
    place = record.spec.predictors.index(name)
    if place < width:
        blueprint = {"sparse": width}
        unit = [float(k == place) for k in range(width)]
    else:
        blueprint, unit = {"dense": [(0, _column(record, name))]}, [1.0]  # type: ignore[dict-item]
    scored = _core.Scored(_problem(record, seen, blueprint, seen.outcome), unit)
    bins = _few_values(scored, seen) if groups is None else None
    if bins is None:
        bins = quantile_bins(scored, seen, _groups(record, groups))
    low, high = scored.quantiles(seen.rows, [0.0, 1.0], seen.budget)
    grid = np.linspace(low, high, _GRID)
    fitted = _fitted(record, name, grid.tolist(), held, z, outcome)
    return Curve(name, grid, fitted, _proportions(record, _means(bins), bins, z), held)


def outcome_curves(
    record: BaseRecord, seen: Observed, name: str, values: Mapping[str, Any], groups: int | None, z: float
) -> dict[str, Curve]:
    """By name, the curve of each outcome of a multinomial or ordinal model, or of the commonest if there are many."""
    response = record.response
    shown = sorted(np.argsort(-record.counts, kind="stable")[:_MAX_OUTCOMES].tolist())
    return {
        response.names[k]: curve(record, as_binary(seen, [response.labels[k]]), name, values, groups, z, k)
        for k in shown
    }


def _few_values(scored: _core.Scored, seen: Observed) -> np.ndarray | None:
    """A bin for each value, if there are only a few."""
    edges = scored.edges(seen.rows, 1000)
    return filled(scored.bins(seen.rows, edges)) if len(edges) <= _FEW_VALUES else None


def _means(bins: np.ndarray) -> np.ndarray:
    return np.asarray(bins[3] / (bins[0] + bins[1]))


def _by_level(
    record: BaseRecord,
    seen: Observed,
    name: str,
    levels: Sequence[Label],
    held: Mapping[str, Label],
    z: float,
    outcome: int,
) -> Curve:
    """The commonest levels, each binned by a linear predictor that is its number."""
    codes = list(range(len(levels)))
    blueprint = {
        "cells": [{"factors": [(0, False)], "value": None, "positions": codes}],
        "factors": [{"source": _column(record, name), "levels": list(map(tagged, levels))}],
    }
    bins = filled(_core.Scored(_problem(record, seen, blueprint, seen.outcome), codes).bins(seen.rows, codes[1:]))
    shown = bins[:, np.sort(np.argsort(-bins[0] - bins[1], kind="stable")[:_MAX_LEVELS])]
    own = [levels[round(code)] for code in _means(shown)]
    x = np.arange(len(own), dtype=float)
    names = [printed(level, record.encoding.types[name].kind) for level in own]
    fitted = _fitted(record, name, own, held, z, outcome)
    observed = _proportions(record, x, shown, z)
    return Curve(name, x, fitted, observed, held, names, bins.shape[1] - len(own))


def _fitted(
    record: BaseRecord, name: str, x: Sequence[Label], held: Mapping[str, Label], z: float, outcome: int
) -> np.ndarray:
    """The probability and its limits at each `x`, and NaN where a transform is undefined."""
    spec = record.spec
    encoding = record.encoding
    width = spec.sparse_width
    screen = _core.Screen({})

    def frame(x: Sequence[Label]) -> _core.Frame:
        columns = {other: x if other == name else [held[other]] * len(x) for other in spec.predictors}
        dense = [pa.chunked_array([columns[other]]) for other in spec.predictors[width:]]
        if not width:
            return _core.Frame(len(x), dense, screen, 1)
        matrix = np.array([columns[other] for other in spec.predictors[:width]], dtype=float).T
        rows, places = np.nonzero(matrix)
        starts = np.searchsorted(rows, np.arange(len(x) + 1))
        return _core.Frame(len(x), dense, screen, 1, (starts, places.copy(), matrix[rows, places], width))

    whole = frame(x)
    defined = np.ones(len(x), dtype=bool)
    if not spec.arrays:
        for expr in filter(None, [encoding.blueprint()["offset"], *(block.value for block in encoding.blocks)]):
            defined &= np.isfinite(whole.evaluate(expr))
    fitted = np.full((3, len(x)), math.nan)
    if kept := [value for value, keep in zip(x, defined, strict=True) if keep]:
        fitted[:, defined] = record.intervals(frame(kept), z).reshape(3, -1, len(kept))[:, outcome]
    return fitted
