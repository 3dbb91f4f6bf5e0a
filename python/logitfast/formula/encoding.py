"""A formula with its levels and transform state: the names of the coefficients, and the design that the core builds."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

from .. import _core
from ..errors import DataError, TooLargeError, listing
from ..sources.kinds import ColumnType
from ..sources.labels import Label, tagged
from .coding import Piece, full_rank, with_every_level
from .coefficients import Coefficients, ResponseLevels
from .lowering import Expr, Lowering, State, binary, folded, number
from .names import joined, named, products
from .parser import MAX_COEFFICIENTS
from .spec import MAX_PENALISED, Spec
from .spec import term_name as term_name
from .tree import EXPANSIONS, Atom, Node

_MAX_QUOTED_SIZE = 10**18
"""The product of many factors' levels could fill an error message with digits."""


class Factor(NamedTuple):
    atom: Atom
    levels: Sequence[Label]
    names: Sequence[str]
    baseline: int

    @property
    def order(self) -> Sequence[int]:
        """The levels as the core has them, baseline first."""
        if self.baseline == 0:
            return range(len(self.levels))
        return [self.baseline, *(k for k in range(len(self.levels)) if k != self.baseline)]


class Block(NamedTuple):
    """Columns that are some factors' dummies times one number."""

    term: int
    factors: list[tuple[int, bool]]
    value: Expr | None
    positions: Sequence[int]


def numeric_width(node: Node) -> int:
    """The number of columns of a node that is not a factor."""
    match node.op, node.value:
        case "poly", (_, degree):
            return int(degree)
        case "bs", (_, degree, inner_knots, _):
            return int(degree + inner_knots)
        case "ns", (_, inner_knots, _, _):
            return int(inner_knots + 1)
        case "rcs", (_, knots, _):
            return int(knots - 1)
        case "matrix", width:
            return int(width)
    return 1


def find_levels(lowering: Lowering, atom: Atom, levels: Sequence[Label], wanted: Iterable[Label]) -> list[int | None]:
    """The position among `levels` of each literal, which gives a level's value or its printed name."""
    by_value = {level: k for k, level in enumerate(levels)}
    by_name = {lowering.level_name(atom.source, level): k for k, level in enumerate(levels)}
    return [by_value.get(lowering.level(atom.source, literal), by_name.get(str(literal))) for literal in wanted]


def code_terms(spec: Spec, levels: Mapping[str, int]) -> list[list[Piece]]:
    """The pieces of each term, given each factor's number of levels. Too many coefficients are refused at once."""
    terms = spec.terms
    limit = spec.max_coefficients
    coding: Iterable[list[Piece]]
    if spec.is_conditional or spec.effects:
        coding = itertools.islice(full_rank([(), *terms], levels), 1, None)
    elif spec.free is None:
        coding = full_rank(terms, levels)
    else:
        coding = with_every_level(terms, levels, {term for term in terms if spec.is_free(term)})
    widths = {atom.name: levels.get(atom.name) or numeric_width(atom.node) for term in terms for atom in term}
    sizes = [math.prod(widths[atom.name] for atom in term) for term in terms]
    coded: list[list[Piece]] = []
    if max(sizes, default=0) <= limit:
        sizes = []
        total = 0
        for pieces in coding:
            coded.append(pieces)
            sizes.append(sum(math.prod(widths[name] - reduced for name, reduced in piece) for piece in pieces))
            if (total := total + sizes[-1]) > limit:
                break
        else:
            return coded
    worst = max(range(len(sizes)), key=sizes.__getitem__)
    mend = "leave out an id column, merge rare levels, or use fewer interactions"
    if not spec.is_penalised:
        mend += f"; with penalty=, up to {MAX_PENALISED:,} can be fitted, and as many absorbed, as in y ~ x | id"
    raise TooLargeError(
        f"the model needs more than {limit:,} coefficients, of which {term_name(terms[worst])!r} brings "
        f"{min(sizes[worst], _MAX_QUOTED_SIZE):,} or more; {mend}"
    )


def _dummy_names(factor: Factor, reduced: bool) -> Sequence[str]:
    """In the order of the levels, and without the baseline if `reduced`."""
    if reduced:
        return [f"{factor.atom.name}[T.{name}]" for k, name in enumerate(factor.names) if k != factor.baseline]
    return named(factor.names, lambda name: f"{factor.atom.name}[{name}]")


def _core_levels(factor: Factor) -> Sequence[dict[str, Label]]:
    """A tagged label takes over 200 bytes, so where they are very many, each is made on demand."""
    levels = factor.levels if factor.baseline == 0 else [factor.levels[k] for k in factor.order]
    return named(levels, tagged) if len(levels) > MAX_COEFFICIENTS else list(map(tagged, levels))


def _crossed(cells: Sequence[int], places: Sequence[int], stride: int) -> Sequence[int]:
    """The positions of each of `cells` at each level of one more factor. Consecutive ones stay a range."""
    if cells == range(stride) and places == range(len(places)):
        return range(stride * len(places))
    return [cell + stride * place for place in places for cell in cells]


def _shifted(positions: Sequence[int], shift: int) -> Sequence[int]:
    if isinstance(positions, range):
        return range(positions.start + shift, positions.stop + shift)
    return [position + shift for position in positions]


class Encoding:
    def __init__(
        self,
        spec: Spec,
        types: Mapping[str, ColumnType],
        levels: Mapping[str, Sequence[Label]],
        state: State,
        response_labels: Sequence[Label] = (),
    ) -> None:
        """`types` begins with the spec's predictors, and `levels` has an entry for each atom that is a factor.

        `response_labels` are the outcomes of a multinomial or ordinal model, in order.
        """
        self.spec = spec
        self.types = types
        self.levels = levels
        self.state = state
        self.lowering = Lowering(types, state, spec.sparse_width, spec.unlisted_width)
        self.response = self._response_levels(response_labels)
        coded = code_terms(spec, {name: len(labels) for name, labels in levels.items()})
        self.factors = [self._factor(atom) for atom in spec.atoms if atom.name in levels]
        self._numbers = {factor.atom.name: k for k, factor in enumerate(self.factors)}
        self._size = 0
        self._name_parts: list[Sequence[str]] = []
        self.blocks: list[Block] = []
        self.spans: list[range] = []
        """The positions of each term's columns."""
        for index, (term, pieces) in enumerate(zip(spec.terms, coded, strict=True)):
            first = self._size
            for piece in pieces:
                reduced = dict(piece)
                self._add(index, [(atom, reduced[atom.name]) for atom in term if atom.name in reduced])
            self.spans.append(range(first, self._size))
        self.names: Sequence[str] = joined(self._name_parts)
        """Of the design's columns. Where they are very many, each is made on demand."""
        if self._size <= MAX_COEFFICIENTS:
            self.names = list(self.names)
            if repeated := [name for name, count in Counter(self.names).items() if count > 1]:
                raise DataError(f"two coefficients would be named {listing(repeated)}; rename the column")

    def _response_levels(self, labels: Sequence[Label]) -> ResponseLevels | None:
        spec = self.spec
        if spec.family == "binary" or spec.response is None:
            return None
        values = tuple(self.lowering.shown(spec.response.source, label) for label in labels)
        return ResponseLevels(spec.family, tuple(labels), values)

    @cached_property
    def coefficients(self) -> Coefficients:
        """A binary model has one for each column of the design, which `names` and `spans` describe."""
        return Coefficients.of(self.names, self.spans, self.response, self.spec.is_penalised)

    def problem(self, outcome: Mapping[str, Any], link: str, terms: Iterable[int] | None = None) -> _core.Problem:
        """The core's problem for all the terms, or for some with the same coding."""
        if self.response is None:
            return _core.Problem(self.blueprint(terms), outcome, link)
        family = {"kind": self.response.family, "levels": len(self.response.labels)}
        return _core.Problem(self.blueprint(terms), outcome, link, family)

    def _factor(self, atom: Atom) -> Factor:
        levels = self.levels[atom.name]
        names: Sequence[str] = named(levels, partial(self.lowering.level_name, atom.source))
        if len(levels) <= MAX_COEFFICIENTS:
            names = list(names)
        wanted = atom.coding.reference
        if wanted is None:
            return Factor(atom, levels, names, 0)
        [baseline] = find_levels(self.lowering, atom, levels, [wanted])
        if baseline is None:
            raise DataError(f"{atom.name}: the rows used have no level {wanted!r}; the levels are {listing(names)}")
        return Factor(atom, levels, names, baseline)

    def _sum_contrasts(self, factor: Factor) -> dict[str, Expr]:
        """By name, the columns of sum coding: for each level but the last, its dummy minus the last one's."""
        *dummies, last = (self.lowering.has_level(factor.atom.source, level) for level in factor.levels)
        return {
            f"{factor.atom.name}[S.{name}]": binary("subtract", dummy, last)
            for name, dummy in zip(factor.names, dummies, strict=False)
        }

    def _add(self, term: int, parts: list[tuple[Atom, bool]]) -> None:
        """Add the columns of one product. Its first atom varies fastest."""
        first = self._size
        stride = 1
        labels: list[Sequence[str]] = []
        factors: list[tuple[int, bool]] = []
        cells: Sequence[int] = range(1)
        values: list[list[tuple[int, Expr]]] = []
        for atom, reduced in parts:
            if atom.node.op == "matrix":
                labels.append(self.spec.others)
                values.append([])  # it has no blocks: `blueprint` adds its columns
            elif reduced and atom.coding.sum_to_zero:
                contrasts = self._sum_contrasts(self.factors[self._numbers[atom.name]])
                labels.append(list(contrasts))
                values.append([(stride * k, expr) for k, expr in enumerate(contrasts.values())])
            elif atom.name in self._numbers:
                factor = self.factors[self._numbers[atom.name]]
                labels.append(_dummy_names(factor, reduced))
                places = range(len(labels[-1])) if reduced else factor.order
                factors.append((self._numbers[atom.name], reduced))
                cells = _crossed(cells, places, stride)
            else:
                exprs = self.lowering.columns(atom.node)
                several = atom.node.op in EXPANSIONS
                labels.append([f"{atom.name}[{k + 1}]" for k in range(len(exprs))] if several else [atom.name])
                values.append([(stride * k, expr) for k, expr in enumerate(exprs)])
            stride *= len(labels[-1])
        self._name_parts.append(products(labels))
        self._size += stride
        for choice in itertools.product(*values):
            start = first + sum(shift for shift, _ in choice)
            value = folded("multiply", [expr for _, expr in choice]) if choice else None
            self.blocks.append(Block(term, factors, value, _shifted(cells, start)))

    def blueprint(self, terms: Iterable[int] | None = None) -> dict[str, Any]:
        """The core's design of all the terms, or of some with the same coding."""
        wanted = set(range(len(self.spans)) if terms is None else terms)
        shifts = {}
        size = 0
        for term in sorted(wanted):
            shifts[term] = size - self.spans[term].start
            size += len(self.spans[term])
        blocks = [block for block in self.blocks if block.term in wanted]
        dense = [
            (block.positions[0] + shifts[block.term], block.value or number(1))
            for block in blocks
            if not block.factors and not (self.spec.sparse and block.value)
        ]
        dense += [(self.spans[-1][k], {"column": k}) for k in range(self.spec.unlisted_width)]
        offset = self.spec.roles.get("offset")
        return {
            "dense": dense,
            "cells": [
                {
                    "factors": block.factors,
                    "value": block.value,
                    "positions": _shifted(block.positions, shifts[block.term]),
                }
                for block in blocks
                if block.factors
            ],
            "sparse": len(self.spec.others) if self.spec.sparse else 0,
            "anonymous": self.spec.arrays,
            "factors": self._core_factors,
            "offset": offset and self.lowering.numbers(offset.node),
        }

    @cached_property
    def _core_factors(self) -> list[dict[str, Any]]:
        return [
            {"source": self.lowering.factor(factor.atom.source), "levels": _core_levels(factor)}
            for factor in self.factors
        ]

    @cached_property
    def positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names)}

    @cached_property
    def factorised_size(self) -> int:
        """The number of coefficients outside the widest factor, whose square the solver factorises."""
        widest = max((len(block.positions) for block in self.blocks if block.factors), default=0)
        return len(self.names) - widest
