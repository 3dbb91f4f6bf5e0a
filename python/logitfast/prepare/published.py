"""The design of a model that is known only by its named coefficients."""

from __future__ import annotations

import math
import numbers
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any, NamedTuple

from .. import _core
from ..errors import DataError, FormulaError, TooLargeError, listing
from ..formula.expression import METHOD, NAME, Atom, parse_expression, pointing
from ..formula.lowering import Lowering, folded, number
from ..formula.parser import MAX_COEFFICIENTS, call_end
from ..formula.spec import Spec
from ..sources.labels import Label, tagged, untagged

_MAX_CELLS = 20_000_000
"""An interaction has a coefficient for every combination of its levels, which is zero unless it is named."""

_INTERCEPTS = ("intercept", "(intercept)", "const", "constant", "_cons")
_CALL = re.compile(rf"(?:(?:`[^`]*`)?{NAME})?(?=\()")
_COLUMN = re.compile(r"`([^`]*)`|([^:\[]+)")
_LEVEL = re.compile(r"(?:\[(T\.)?(.*?)\])?(?::(?!\Z)|\Z)", re.DOTALL)


class _Part(NamedTuple):
    """A number, or the dummy of a `level`. `contrast` says that a baseline was left out, which may be `reference`."""

    atom: Atom
    level: str | None = None
    contrast: bool = False
    reference: str | None = None


def _parts(name: str) -> Iterator[_Part]:
    """The factors of the product that a coefficient's name describes."""
    start = 0
    unreadable = "a coefficient is named like x, log(x), g[T.b] or x:g[a], with awkward names in backticks"
    while True:
        if (call := _CALL.match(name, start)) and (call[0] or METHOD.search(name, start)):
            end = call_end(name, call.end())
            while method := METHOD.match(name, end):
                end = call_end(name, method.end())
            atom = parse_expression(name, start, end)
        elif column := _COLUMN.match(name, start):
            end = column.end()
            atom = Atom.column(column[2] or column[1])
        else:
            raise pointing(unreadable, name, start)
        if atom.node.is_stateful():
            raise FormulaError(f"{atom.name} needs the means or knots of the original data; write it out with I(...)")
        if (level := _LEVEL.match(name, end)) is None or (atom.node.op == "C" and level[2] is None):
            raise pointing(unreadable, name, end)
        if atom.coding.sum_to_zero and (level[2] or "").startswith("S."):
            raise FormulaError(f"{atom.name} has sum coding, whose names omit its last level; give each level's effect")
        baseline = atom.coding.reference
        if baseline is None and atom.coding.levels:
            baseline = atom.coding.levels[0]
        reference = None if baseline is None else str(baseline)
        yield _Part(Atom(atom.name, atom.source), level[2], bool(level[1]), reference)
        if (start := level.end()) == len(name):
            return


def _coefficient(name: str, value: Any) -> float:
    with suppress(OverflowError, ValueError):
        if isinstance(value, numbers.Real | Decimal) and math.isfinite(value):
            return float(value)
    raise DataError(f"every coefficient must be a finite number, unlike {name!r}")


class PublishedTerms:
    """Coefficients, with the products of numbers and levels that their names describe."""

    def __init__(self, params: Mapping[str, Any]) -> None:
        if not 0 < len(params) <= MAX_COEFFICIENTS:
            raise DataError(f"a model has from 1 to {MAX_COEFFICIENTS:,} coefficients, not {len(params):,}")
        self._terms = [[] if name.casefold() in _INTERCEPTS else list(_parts(name)) for name in params]
        self.params = {name: _coefficient(name, value) for name, value in params.items()}
        self.spec = Spec("", None, tuple(tuple(part.atom for part in term) for term in self._terms))

        named: dict[Atom, dict[str, None]] = {}
        contrasted: dict[Atom, set[str]] = {}
        for part in (part for term in self._terms for part in term):
            if part.level is not None:
                names = [name for name in (part.reference, part.level) if name is not None]
                named.setdefault(part.atom, {}).update(dict.fromkeys(names))
                if part.contrast:
                    contrasted.setdefault(part.atom, set()).add(part.level)
        self.levels = {atom: list(names) for atom, names in named.items()}
        """The levels of each factor that the names mention. A baseline among them comes first."""
        self.unnamed_baselines = [atom for atom, names in named.items() if contrasted.get(atom) == set(names)]
        """The factors whose baseline is none of those."""

    def design(self, lowering: Lowering, baselines: Mapping[Atom, Label]) -> tuple[dict[str, Any], list[float]]:
        """The core's blueprint and its coefficients. A factor in `baselines` has that as its first level."""
        places: dict[Atom, dict[Label, int]] = {}
        for atom in self.levels:
            labels = ([baselines[atom]] if atom in baselines else []) + self._labels(lowering, atom)
            places[atom] = {label: place for place, label in enumerate(labels)}
        factor_numbers = {atom: index for index, atom in enumerate(places)}
        factors = [
            {"source": lowering.factor(atom.node), "levels": [tagged(label) for label in labels]}
            for atom, labels in places.items()
        ]
        blueprint: dict[str, Any] = {"dense": [], "cells": [], "factors": factors}
        coefficients: list[float] = []
        starts: dict[tuple[tuple[Atom, ...], tuple[Atom, ...]], int] = {}
        for term, coefficient in zip(self._terms, self.params.values(), strict=True):
            levels = [(part.atom, part.level) for part in term if part.level is not None]
            term_factors = tuple(atom for atom, _ in levels)
            term_numbers = tuple(part.atom for part in term if part.level is None)
            if (term_factors, term_numbers) not in starts:
                start = len(coefficients)
                starts[term_factors, term_numbers] = start
                end = start + math.prod(len(places[atom]) for atom in term_factors)
                if end > _MAX_CELLS:
                    raise TooLargeError(f"the interactions have more than {_MAX_CELLS:,} combinations of levels")
                coefficients += [0.0] * (end - start)
                exprs = [lowering.numbers(atom.node) for atom in term_numbers]
                value = folded("multiply", exprs) if exprs else None
                if term_factors:
                    coding = [(factor_numbers[atom], False) for atom in term_factors]
                    blueprint["cells"].append({"factors": coding, "value": value, "positions": [*range(start, end)]})
                else:
                    blueprint["dense"].append((start, value or number(1)))
            # The first factor varies fastest.
            cell = 0
            for atom, level in reversed(levels):
                cell = cell * len(places[atom]) + places[atom][_label(lowering, atom, level)]
            coefficients[starts[term_factors, term_numbers] + cell] += coefficient
        return blueprint, coefficients

    def find_baselines(self, lowering: Lowering, frame: _core.Frame, found: Mapping[Atom, Label]) -> dict[Atom, Label]:
        """The baselines `found` so far, and those in this frame: the one level of a factor that has no coefficient."""
        baselines = dict(found)
        for atom in self.unnamed_baselines:
            request = _core.Request.scan([(lowering.factor(atom.node), MAX_COEFFICIENTS + 2)])
            present = set(map(untagged, frame.run(request).scanned()["tallies"][0]["labels"]))
            others = present - set(self._labels(lowering, atom))
            if atom in found:
                others.add(found[atom])
            if len(others) > 1:
                raise DataError(
                    f"{atom.name!r} has no coefficient for {listing(sorted(others, key=str))}; "
                    "only the baseline can lack one: name it, as in C(g, ref='a')[T.b], drop such rows, "
                    'or predict with unseen="baseline"'
                )
            if others:
                baselines[atom] = others.pop()
        return baselines

    def _labels(self, lowering: Lowering, atom: Atom) -> list[Label]:
        return list(dict.fromkeys(_label(lowering, atom, level) for level in self.levels[atom]))


def _label(lowering: Lowering, atom: Atom, level: str) -> Label:
    """The level of a coefficient's name, as the column holds it."""
    kind = lowering.kind(atom.node)
    if kind in ("label", "date") or (atom.node.op == "column" and lowering.types[atom.node.value].empty):
        return lowering.level(atom.node, level)
    try:
        value = {"True": 1, "False": 0}[level] if level.isalpha() else int(level) if level.isdecimal() else float(level)
    except (KeyError, ValueError):
        raise DataError(f"{atom.name!r} holds numbers, but a coefficient is for its level {level!r}") from None
    return lowering.level(atom.node, value)
