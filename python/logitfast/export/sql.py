"""A model's probability as one SQL expression, from the design and the coefficients that `predict` uses."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import chebyshev
from sqlglot import exp

from ..errors import DataError, listing
from ..formula.lowering import Expr, number, series
from ..formula.spec import Spec
from ..prepare.missing import missing_rules
from ..sources.kinds import ColumnType
from ..sources.labels import untagged
from .cone_coordinates import Linear, coordinates
from .model_file import Fields
from .sql_expressions import ENGINES, Sql, Translator, call, case, double, joined, literal, minus, plus, times
from .sql_links import probability

Weights = Mapping[int, float]
"""A linear combination of the centred columns, by the indices of their coefficients."""

_ROUNDING = 1e-10
"""As in the core, a row's product with a direction is zero if it is this much smaller than its terms."""


class Predictor(NamedTuple):
    """All that scoring needs, as plain data."""

    blueprint: Mapping[str, Any]
    estimate: Fields
    """As in a model file. Only `link` and `coefficients` are needed."""
    spec: Spec
    types: Mapping[str, ColumnType]
    """The columns, in the order that the blueprint counts them."""
    open_factors: Collection[int] = ()
    """The factors in which any level that is not listed adds nothing."""


def to_sql(predictor: Predictor, dialect: str) -> str:
    if not isinstance(dialect, str) or dialect not in ENGINES:
        raise DataError(f"dialect must be one of {listing(list(ENGINES))}, not {dialect!r}")
    if predictor.blueprint.get("sparse"):
        raise DataError("to_sql needs a column for each variable, and this model reads a sparse matrix; use predict")
    translator = Translator(dialect, predictor.types)
    design = _Design(predictor, translator)

    eta = design.combination(_centred_coefficients(predictor.estimate))
    if offset := predictor.blueprint.get("offset"):
        eta = plus(eta, translator.number(offset))
    eta = double(eta)
    value = probability(translator, predictor.estimate["link"], eta)
    if limits := _limits(design, predictor.estimate):
        value = case(limits, value)

    spec = predictor.spec
    atoms = [*spec.atoms, *filter(None, [spec.roles.get("offset")])]
    required = missing_rules(atom.node for atom in atoms).required
    present = [translator.is_usable(k) for k, name in enumerate(predictor.types) if name in required]
    is_scored = joined(exp.And, [*present, *design.known_levels(), call("ABS", eta) < translator.infinity])
    return str(double(case([(is_scored, value)])).sql(dialect=dialect))


def _centred_coefficients(estimate: Fields) -> Weights:
    """A working column that replaces a nearly dependent one is itself a combination of centred columns."""
    working = np.asarray(estimate["coefficients"], float)
    replaced = estimate.get("replaced", [])
    centred = working.copy()
    centred[[index for index, _ in replaced]] = 0
    for index, vector in replaced:
        for other, weight in vector:
            centred[other] += weight * working[index]
    return dict(enumerate(centred.tolist()))


class _Design:
    """The columns of the design, and sums of them."""

    def __init__(self, predictor: Predictor, translator: Translator) -> None:
        self._translator = translator
        self._open_factors = predictor.open_factors
        self._centre = predictor.estimate.get("centre", np.zeros(len(predictor.estimate["coefficients"])))
        self._dense: dict[int, Expr] = dict(predictor.blueprint["dense"])
        self._blocks = predictor.blueprint["cells"]
        self._cells = {
            index: (k, cell) for k, block in enumerate(self._blocks) for cell, index in enumerate(block["positions"])
        }
        self._factors = [
            translator.lookup(factor["source"], [untagged(level) for level in factor["levels"]])
            for factor in predictor.blueprint["factors"]
        ]

    def known_levels(self) -> list[Sql]:
        closed = (factor for k, factor in enumerate(self._factors) if k not in self._open_factors)
        return [exp.In(this=exp.Paren(this=value), expressions=levels) for value, levels in closed]

    def is_indicator(self, index: int) -> bool:
        if index in self._dense:
            return self._dense[index] == number(1)
        return self._blocks[self._cells[index][0]]["value"] is None

    def is_number_by_level(self, index: int) -> bool:
        return index in self._cells and not self.is_indicator(index)

    def combination(self, weights: Weights) -> Sql:
        """A weight of zero stays in the sum if it has a number, so that a number that is not finite spoils the sum."""
        terms = self._dense_terms({index: weight for index, weight in weights.items() if index in self._dense})
        by_block: dict[int, dict[int, float]] = defaultdict(dict)
        for index, weight in weights.items():
            if index in self._cells:
                k, cell = self._cells[index]
                by_block[k][cell] = weight
        for k, by_cell in by_block.items():
            block = self._blocks[k]
            term = self._by_level(block["factors"], {cell: weight for cell, weight in by_cell.items() if weight})
            terms.append(times(term, self._centred(block["value"], block["positions"][0])) if block["value"] else term)
        return joined(exp.Add, terms)

    def _centred(self, expr: Expr, index: int) -> Sql:
        value = self._translator.number(expr)
        return minus(value, literal(self._centre[index])) if self._centre[index] else value

    def _dense_terms(self, weights: Weights) -> list[Sql]:
        """The columns of one spline or polynomial are summed beforehand, into one series."""
        terms = []
        merged: dict[str, Expr] = {}
        for index, weight in weights.items():
            expr = self._dense[index]
            if chebyshev_series := expr.get("series"):
                key = repr((chebyshev_series["x"], chebyshev_series["breaks"]))
                zeros = [[0.0]] * len(chebyshev_series["pieces"])
                earlier = merged[key]["series"]["pieces"] if key in merged else zeros
                pieces = [
                    chebyshev.chebadd(total, weight * chebyshev.chebsub(piece, [self._centre[index]])).tolist()
                    for total, piece in zip(earlier, chebyshev_series["pieces"], strict=True)
                ]
                merged[key] = series(chebyshev_series["x"], chebyshev_series["breaks"], pieces)
            elif expr == number(1):
                terms.append(literal(weight * (1 - self._centre[index])))
            else:
                terms.append(times(literal(weight), self._centred(expr, index)))
        return terms + [self._translator.number(expr) for expr in merged.values()]

    def _by_level(self, factors: Sequence[tuple[int, bool]], by_cell: Mapping[int, float]) -> Sql:
        """The weight of a row's cell. The first factor varies fastest, and a reduced one lacks its baseline."""
        if not by_cell:
            return literal(0)
        if not factors:
            return literal(by_cell[0])
        (factor, reduced), *others = factors
        value, levels = self._factors[factor]
        by_level: dict[int, dict[int, float]] = defaultdict(dict)
        for cell, weight in by_cell.items():
            rest, level = divmod(cell, len(levels) - reduced)
            by_level[level + reduced][rest] = weight
        branches = [(levels[level], self._by_level(others, rest)) for level, rest in by_level.items()]
        return case(branches, literal(0), subject=value)


def _limits(design: _Design, estimate: Fields) -> list[tuple[Sql, Sql]]:
    """The branches for rows that the finite coefficients do not score: inestimable ones, and separated ones."""

    def moves(typical: float, weights: Weights) -> tuple[Sql, Sql]:
        """Whether a row's product with a direction is positive, and whether it is negative."""
        size = max((abs(weight) for index, weight in weights.items() if design.is_indicator(index)), default=0)
        tolerance = _ROUNDING * (typical + size)
        product = design.combination(weights)
        return product > literal(tolerance), product < literal(-tolerance)

    separation = estimate.get("separation", [])
    if any(design.is_number_by_level(index) for _, vector in separation for index, _ in vector):
        raise DataError(
            "to_sql cannot express separation in a level that interacts with a number, where predictions depend on the "
            "separated rows; merge that level with another, or fit with firth=True"
        )
    along, across = _cone_coordinates(separation, estimate.get("cone", []))
    inestimable = [(typical, dict(vector)) for _, typical, vector in estimate.get("inestimable", [])]
    undecided = [condition for direction in inestimable + across for condition in moves(*direction)]
    branches = [(joined(exp.Or, undecided), exp.Null())] if undecided else []
    if along:
        rises, falls = (joined(exp.Or, side) for side in zip(*(moves(*direction) for direction in along), strict=True))
        branches += [(rises, case([(falls, exp.Null())], literal(1))), (falls, literal(0))]
    return branches


Direction = tuple[float, Weights]
"""A combination of columns, after the typical size of its terms."""


def _cone_coordinates(
    separation: Sequence[tuple[float, Iterable[tuple[int, float]]]], cone: Sequence[Iterable[tuple[int, float]]]
) -> tuple[list[Direction], list[Direction]]:
    """A row's coordinates along the cone's generators, and its parts outside their span."""
    found = coordinates(len(separation), cone)
    if found is None:
        raise DataError("to_sql cannot express this fit's pattern of separation; merge rare levels, or use firth=True")

    def direction(function: Linear) -> Direction:
        typical = 0.0
        weights: dict[int, float] = defaultdict(float)
        for k, factor in function.items():
            size, vector = separation[k]
            typical += abs(factor) * size
            for index, weight in vector:
                weights[index] += factor * weight
        return typical, weights

    return list(map(direction, found.along)), list(map(direction, found.across))
