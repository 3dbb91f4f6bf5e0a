"""A formula with its levels and transform state: the names of the coefficients, and the design that the core builds."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from ..errors import DataError, TooLargeError, listing
from ..sources.kinds import ColumnType
from ..sources.labels import Label, printed, tagged
from .coding import Piece, full_rank
from .expression import Atom, Node
from .lowering import Expr, Lowering, State, folded, number
from .parser import MAX_COEFFICIENTS, Term
from .spec import Spec


class Factor(NamedTuple):
    atom: Atom
    levels: Sequence[Label]
    names: Sequence[str]
    baseline: int

    @property
    def order(self) -> list[int]:
        """The levels as the core has them, baseline first."""
        return [self.baseline, *(k for k in range(len(self.levels)) if k != self.baseline)]


class Block(NamedTuple):
    """Columns that are some factors' dummies times one number."""

    term: int
    factors: list[tuple[int, bool]]
    value: Expr | None
    positions: list[int]


def term_name(term: Term) -> str:
    return ":".join(atom.name for atom in term) or "Intercept"


def numeric_width(node: Node) -> int:
    return int(node.value[1] + node.value[2] if node.op == "bs" else node.value[1] if node.op == "poly" else 1)


def code_terms(terms: Sequence[Term], levels: Mapping[str, int]) -> list[list[Piece]]:
    """The pieces of each term, given each factor's number of levels. Too many coefficients are refused at once."""
    widths = {atom.name: levels.get(atom.name) or numeric_width(atom.node) for term in terms for atom in term}
    sizes = [math.prod(widths[atom.name] for atom in term) for term in terms]
    coded: list[list[Piece]] = []
    if max(sizes) <= MAX_COEFFICIENTS:
        sizes, total = [], 0
        for pieces in full_rank(terms, levels):
            coded.append(pieces)
            sizes.append(sum(math.prod(widths[name] - reduced for name, reduced in piece) for piece in pieces))
            if (total := total + sizes[-1]) > MAX_COEFFICIENTS:
                break
        else:
            return coded
    worst = max(range(len(sizes)), key=sizes.__getitem__)
    raise TooLargeError(
        f"the model needs more than {MAX_COEFFICIENTS:,} coefficients, of which {term_name(terms[worst])!r} brings "
        f"{min(sizes[worst], 10**18):,} or more; leave out an id column, merge rare levels, or use fewer interactions"
    )


class Encoding:
    def __init__(
        self, spec: Spec, types: Mapping[str, ColumnType], levels: Mapping[str, Sequence[Label]], state: State
    ) -> None:
        """`types` begins with the spec's predictors, and `levels` has an entry for each atom that is a factor."""
        self.spec, self.types, self.levels, self.state = spec, types, levels, state
        self.lowering = Lowering(types, state, spec.sparse_width)
        coded = code_terms(spec.terms, {name: len(own) for name, own in levels.items()})
        self.factors = [self._factor(atom) for atom in spec.atoms if atom.name in levels]
        self._numbers = {factor.atom.name: k for k, factor in enumerate(self.factors)}
        self.names: list[str] = []
        self.blocks: list[Block] = []
        self.spans: list[range] = []
        """The positions of each term's coefficients."""
        for index, (term, pieces) in enumerate(zip(spec.terms, coded, strict=True)):
            first = len(self.names)
            for piece in pieces:
                reduced = dict(piece)
                self._add(index, [(atom, reduced[atom.name]) for atom in term if atom.name in reduced])
            self.spans.append(range(first, len(self.names)))
        if repeated := [name for name, count in Counter(self.names).items() if count > 1]:
            raise DataError(f"two coefficients would be named {listing(repeated)}; rename the column")

    def _factor(self, atom: Atom) -> Factor:
        levels, kind = self.levels[atom.name], self.lowering.kind(atom.node)
        names = [printed(level, kind) for level in levels]
        wanted = atom.node.value if atom.node.op == "C" else None
        if wanted is not None and wanted not in levels and str(wanted) not in names:
            raise DataError(f"{atom.name}: the rows used have no level {wanted!r}; the levels are {listing(names)}")
        baseline = 0 if wanted is None else levels.index(wanted) if wanted in levels else names.index(str(wanted))
        return Factor(atom, levels, names, baseline)

    def _add(self, term: int, parts: list[tuple[Atom, bool]]) -> None:
        """Add the columns of one product. Its first atom varies fastest."""
        first, stride = len(self.names), 1
        labels: list[list[str]] = []
        factors: list[tuple[int, bool]] = []
        cells, values = [0], []
        for atom, reduced in parts:
            if atom.name in self._numbers:
                factor = self.factors[self._numbers[atom.name]]
                shown = sorted(factor.order[reduced:])
                places = range(len(shown)) if reduced else factor.order
                labels.append([f"{atom.name}[{'T.' * reduced}{factor.names[k]}]" for k in shown])
                factors.append((self._numbers[atom.name], reduced))
                cells = [cell + stride * place for place in places for cell in cells]
            else:
                exprs = self.lowering.columns(atom.node)
                several = atom.node.op in ("poly", "bs")
                labels.append([f"{atom.name}[{k + 1}]" for k in range(len(exprs))] if several else [atom.name])
                values.append([(stride * k, expr) for k, expr in enumerate(exprs)])
            stride *= len(labels[-1])
        self.names += [":".join(reversed(names)) or "Intercept" for names in itertools.product(*reversed(labels))]
        for choice in itertools.product(*values):
            start = first + sum(shift for shift, _ in choice)
            value = folded("multiply", [expr for _, expr in choice]) if choice else None
            self.blocks.append(Block(term, factors, value, [start + cell for cell in cells]))

    def blueprint(self, terms: Iterable[int] | None = None) -> dict[str, Any]:
        """The core's design of all the terms, or of some with the same coding."""
        wanted = set(range(len(self.spans)) if terms is None else terms)
        moved = {old: new for new, old in enumerate(k for term in sorted(wanted) for k in self.spans[term])}
        blocks = [block for block in self.blocks if block.term in wanted]
        offset = self.spec.roles.get("offset")
        return {
            "dense": [
                (moved[block.positions[0]], block.value or number(1))
                for block in blocks
                if not block.factors and not (self.spec.sparse and block.value)
            ],
            "cells": [
                {"factors": block.factors, "value": block.value, "positions": [moved[k] for k in block.positions]}
                for block in blocks
                if block.factors
            ],
            "sparse": self.spec.sparse_width,
            "factors": self._core_factors,
            "offset": offset and self.lowering.numbers(offset.node),
        }

    @cached_property
    def _core_factors(self) -> list[dict[str, Any]]:
        return [
            {
                "source": self.lowering.values(factor.atom.source),
                "levels": [tagged(factor.levels[k]) for k in factor.order],
            }
            for factor in self.factors
        ]

    @cached_property
    def positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names)}

    @cached_property
    def head(self) -> int:
        """The coefficients outside the widest factor, whose square the solver factorises."""
        return len(self.names) - max(len(block.positions) * bool(block.factors) for block in self.blocks)
